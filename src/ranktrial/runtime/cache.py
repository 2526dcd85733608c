"""Results kept on disk under a hash of all that they depend on."""

import sqlite3
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, closing
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from filelock import FileLock

from ranktrial.runtime.home import ranktrial_home
from ranktrial.runtime.progress import Progress

T = TypeVar("T")
_BUSY_SECONDS = 60


class Cache:
    """With no path it keeps nothing. A damaged or full cache costs time, never the job."""

    def __init__(self, path: Path | None, progress: Progress) -> None:
        self._path = path
        self._progress = progress
        self._lock = threading.Lock()
        self._database: sqlite3.Connection | None = None

    def get(self, keys: Sequence[str]) -> dict[str, Any]:
        def read(database: sqlite3.Connection) -> dict[str, Any]:
            rows = (database.execute("SELECT key, value FROM entries WHERE key = ?", (k,)).fetchone() for k in keys)
            return {row[0]: msgspec.msgpack.decode(row[1]) for row in rows if row}

        return self._attempt(read) or {}

    def put(self, entries: Mapping[str, Any]) -> None:
        def write(database: sqlite3.Connection) -> None:
            rows = [(key, msgspec.msgpack.encode(value)) for key, value in entries.items()]
            with database:
                database.executemany("INSERT OR REPLACE INTO entries VALUES (?, ?)", rows)

        if entries:
            self._attempt(write)

    def close(self) -> None:
        with self._lock:
            self._close()

    def _close(self) -> None:
        if self._database is not None:
            self._database.close()
        self._database = self._path = None

    def _attempt(self, action: Callable[[sqlite3.Connection], T]) -> T | None:
        with self._lock:
            if (path := self._path) is None:
                return None
            try:
                self._database = self._database or _open(path)
                return action(self._database)
            except (sqlite3.OperationalError, OSError) as error:
                self._close()
                self._progress.note(f"Going on without the cache {path}: {error}.")
            except (sqlite3.DatabaseError, msgspec.DecodeError):
                self._close()
                for suffix in ("", "-wal", "-shm"):
                    Path(f"{path}{suffix}").unlink(missing_ok=True)
                self._path = path
                self._progress.note(f"The cache {path} was damaged, and starts anew.")
            return None


def _open(path: Path) -> sqlite3.Connection:
    path.parent.mkdir(parents=True, exist_ok=True)
    # Switching to the write-ahead log does not wait its turn, as other statements do.
    with FileLock(f"{path}.lock"):
        database = sqlite3.connect(path, timeout=_BUSY_SECONDS, check_same_thread=False)
        try:
            database.execute("PRAGMA journal_mode = WAL")
            database.execute("PRAGMA synchronous = NORMAL")
            database.execute("CREATE TABLE IF NOT EXISTS entries (key TEXT PRIMARY KEY, value BLOB)")
        except sqlite3.Error:
            database.close()
            raise
    return database


def cache_folder() -> Path:
    return ranktrial_home() / "cache"


def open_cache(name: str, progress: Progress, wanted: bool = True) -> AbstractContextManager[Cache]:
    return closing(Cache(cache_folder() / f"{name}.sqlite" if wanted else None, progress))
