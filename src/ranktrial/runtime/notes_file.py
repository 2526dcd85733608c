"""Lines of a key and a text, each on disk as soon as it is known."""

import time
import zlib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from filelock import FileLock


class NotesFile:
    """One process holds it at a time. A torn line or a full disk costs time, never the job."""

    def __init__(self, path: Path, kept_seconds: float) -> None:
        """Raises OSError if another holds it. Its folder is cleared of what is older than `kept_seconds`."""
        path.parent.mkdir(parents=True, exist_ok=True)
        for other in path.parent.iterdir():
            with suppress(OSError):
                if time.time() - other.stat().st_mtime > kept_seconds:
                    other.unlink()
        self._path = path
        self.has_new = False
        self._lock = FileLock(path.with_suffix(".lock"), timeout=0, thread_local=False)
        self._lock.acquire()
        self._file = path.open("ab", buffering=0)
        with path.open(encoding="ascii", errors="replace") as lines:
            rows = (line.rstrip("\n").split("\t") for line in lines)
            self.earlier = {row[0]: row[1] for row in rows if len(row) == 3 and row[2] == _checksum(row[1])}

    def get(self, keys: Sequence[str], shape: type[str]) -> dict[str, str]:
        """Return the notes under these keys. It takes a shape so that it can stand in for a cache."""
        return {key: self.earlier[key] for key in keys if key in self.earlier}

    def put(self, entries: Mapping[str, str]) -> None:
        """The texts are JSON in ASCII. A line begins with its line end, so that it never joins a torn one."""
        self.has_new = self.has_new or bool(entries)
        with suppress(OSError, ValueError):
            self._file.write("".join(f"\n{key}\t{text}\t{_checksum(text)}" for key, text in entries.items()).encode())

    def clear(self) -> None:
        self.earlier = {}
        self._file.truncate(0)

    def close(self, keep: bool) -> None:
        self._file.close()
        if not keep:
            self._path.unlink(missing_ok=True)
        self._lock.release()


def _checksum(text: str) -> str:
    return f"{zlib.crc32(text.encode()):x}"
