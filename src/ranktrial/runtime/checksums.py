"""A file's SHA-256. Light to import, so that it can start before the rest has loaded."""

import hashlib
import os
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

_started: dict[Path, Future[str]] = {}


def _digest(path: Path) -> str:
    # Few large reads: each step must win the interpreter back from the busy main thread.
    digest, buffer = hashlib.sha256(), memoryview(bytearray(min(16 << 20, path.stat().st_size + 1)))
    with path.open("rb", buffering=0) as file:
        while size := file.readinto(buffer):
            digest.update(buffer[:size])
    return digest.hexdigest()


@contextmanager
def started_early(path: Path) -> Iterator[None]:
    """Take a file's checksum on a thread. It is forgotten when the block ends, since the file may then change."""
    if os.path.isfile(path):  # noqa: PTH113 (Path.is_file raises on some bad names)
        pool = ThreadPoolExecutor(1)
        _started[path] = pool.submit(_digest, path)
        pool.shutdown(wait=False)
    try:
        yield
    finally:
        _started.pop(path, None)


def checksum(path: Path) -> str:
    return early.result() if (early := _started.pop(path, None)) else _digest(path)


def has_checksum(path: Path, expected: str) -> bool:
    """Return whether a file has this checksum, or had it before git gave it Windows' line ends."""
    if checksum(path) == expected:
        return True
    digest = hashlib.sha256()
    with path.open("rb") as file:
        for line in file:
            digest.update(line.replace(b"\r\n", b"\n"))
    return digest.hexdigest() == expected
