"""A file's SHA-256, taken on another thread. Light to import, so that it can start before the rest has loaded."""

import hashlib
import os
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

_started: dict[Path, Future[str]] = {}


def _digest(path: Path) -> str:
    # Few large reads: each step must win the interpreter back from the busy main thread.
    digest, buffer = hashlib.sha256(), memoryview(bytearray(min(16 << 20, path.stat().st_size + 1)))
    with path.open("rb", buffering=0) as file:
        while size := file.readinto(buffer):
            digest.update(buffer[:size])
    return digest.hexdigest()


def _begin(path: Path) -> Future[str]:
    pool = ThreadPoolExecutor(1)
    future = pool.submit(_digest, path)
    pool.shutdown(wait=False)
    return future


def start_early(path: Path) -> None:
    if os.path.isfile(path):  # noqa: PTH113 (Path.is_file raises on some bad names)
        _started[path] = _begin(path)


def checksum(path: Path) -> Future[str]:
    return _started.pop(path, None) or _begin(path)
