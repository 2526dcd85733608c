"""Results kept on disk under a hash of all that they depend on."""

import sqlite3
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from filelock import FileLock

from ranktrial.runtime.home import PAID_WORK_FILE, ranktrial_home
from ranktrial.runtime.locks import marked_in_use
from ranktrial.runtime.progress import Progress
from ranktrial.runtime.threads import batched

T = TypeVar("T")
_BUSY_SECONDS = 60
_KEYS_AT_ONCE = 500
_USES_AT_ONCE = 10_000


class Cache:
    """With no path it keeps nothing. A damaged or full cache costs time, never the job."""

    def __init__(self, path: Path | None, progress: Progress) -> None:
        self._path = path
        self._progress = progress
        self._lock = threading.Lock()
        self._database: sqlite3.Connection | None = None
        self._used: list[str] = []

    def get(self, keys: Sequence[str]) -> dict[str, Any]:
        def read(database: sqlite3.Connection) -> dict[str, Any]:
            found: dict[str, Any] = {}
            for some in batched(keys, _KEYS_AT_ONCE):
                rows = database.execute(
                    f"SELECT key, value FROM entries WHERE key IN ({','.join('?' * len(some))})", some
                )
                found |= {key: msgspec.msgpack.decode(value) for key, value in rows}
            self._note_use(database, found)
            return {key: found[key] for key in keys if key in found}

        return self._attempt(read) or {}

    def put(self, entries: Mapping[str, Any]) -> None:
        def write(database: sqlite3.Connection) -> None:
            rows = [(key, msgspec.msgpack.encode(value)) for key, value in entries.items()]
            with database:
                database.executemany("INSERT OR REPLACE INTO entries VALUES (?, ?)", rows)
            self._note_use(database, entries)

        if entries:
            self._attempt(write)

    def close(self) -> None:
        with self._lock:
            if self._database is not None and self._used:
                self._write_uses(self._database)
            self._close()

    def _note_use(self, database: sqlite3.Connection, keys: Iterable[str]) -> None:
        self._used += keys
        if len(self._used) >= _USES_AT_ONCE:
            self._write_uses(database)

    def _write_uses(self, database: sqlite3.Connection) -> None:
        """A cache that cannot be written can still be read."""
        used, self._used, now = self._used, [], time.time()
        with suppress(sqlite3.Error), database:
            database.executemany("INSERT OR REPLACE INTO uses VALUES (?, ?)", [(key, now) for key in used])

    def _close(self) -> None:
        if self._database is not None:
            self._database.close()
        self._database = self._path = None

    def _attempt(self, action: Callable[[sqlite3.Connection], T]) -> T | None:
        with self._lock:
            if (path := self._path) is None:
                return None
            try:
                self._database = self._database or open_database(path)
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


def open_database(path: Path) -> sqlite3.Connection:
    path.parent.mkdir(parents=True, exist_ok=True)
    # Switching to the write-ahead log does not wait its turn, as other statements do.
    with FileLock(f"{path}.lock"):
        database = sqlite3.connect(path, timeout=_BUSY_SECONDS, check_same_thread=False)
        try:
            if not path.stat().st_size:
                database.execute("PRAGMA auto_vacuum = FULL")
            database.execute("PRAGMA journal_mode = WAL")
            database.execute("PRAGMA synchronous = NORMAL")
            database.execute("CREATE TABLE IF NOT EXISTS entries (key TEXT PRIMARY KEY, value BLOB)")
            database.execute("CREATE TABLE IF NOT EXISTS uses (key TEXT PRIMARY KEY, time REAL) WITHOUT ROWID")
        except sqlite3.Error:
            database.close()
            raise
    return database


def cache_folder() -> Path:
    return ranktrial_home() / "cache"


def paid_work_file() -> Path:
    """Outside the folder of caches, from which anything may go."""
    return ranktrial_home() / PAID_WORK_FILE


def use_lock() -> Path:
    """Shared by all that are using the caches."""
    return ranktrial_home() / "locks" / "caches.use"


@contextmanager
def open_cache(name: str, progress: Progress, wanted: bool = True) -> Iterator[Cache]:
    path = cache_folder() / f"{name}.sqlite" if wanted else None
    with marked_in_use(use_lock()), closing(Cache(path, progress)) as cache:
        yield cache
