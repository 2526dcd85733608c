"""The cache: results kept on disk under a hash of all that they depend on."""

import sqlite3
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from filelock import FileLock

from ranktrial.errors import counted
from ranktrial.runtime.cache_repair import delete_database, is_damage, readable_entries, set_aside
from ranktrial.runtime.home import PAID_WORK_FILE, ranktrial_home
from ranktrial.runtime.locks import marked_in_use
from ranktrial.runtime.progress import Progress
from ranktrial.runtime.threads import batched

T = TypeVar("T")
_BUSY_SECONDS = 60
_KEYS_AT_ONCE = 500
_USES_AT_ONCE = 10_000


class Cache:
    """Entries in one SQLite file. With no path, it keeps nothing.

    A damaged or full cache never fails the job, and damage loses only the entries that it hit.
    """

    def __init__(self, path: Path | None, progress: Progress) -> None:
        self._path = path
        self._progress = progress
        self._lock = threading.Lock()
        self._database: sqlite3.Connection | None = None
        self._opened_inode = 0
        """The inode of the open file, which shows whether another process has repaired the cache since."""
        self._used_keys: list[str] = []

    def get(self, keys: Sequence[str], shape: type[T]) -> dict[str, T]:
        """Return the entries that exist, in the order of the keys, leaving out any that is not of this shape."""
        decode = msgspec.msgpack.Decoder(shape).decode

        def read(database: sqlite3.Connection) -> dict[str, T]:
            found: dict[str, T] = {}
            for batch in batched(keys, _KEYS_AT_ONCE):
                select = f"SELECT key, CAST(value AS BLOB) FROM entries WHERE key IN ({','.join('?' * len(batch))})"
                for key, value in database.execute(select, batch):
                    try:
                        found[key] = decode(value or b"")
                    except (msgspec.DecodeError, UnicodeError, RecursionError):
                        continue  # Its work is done again, and the result replaces it.
            self._mark_used(database, found)
            return {key: found[key] for key in keys if key in found}

        return self._attempt(read) or {}

    def put(self, entries: Mapping[str, Any]) -> None:
        def write(database: sqlite3.Connection) -> None:
            rows = [(key, msgspec.msgpack.encode(value)) for key, value in entries.items()]
            with database:
                database.executemany("INSERT OR REPLACE INTO entries VALUES (?, ?)", rows)
            self._mark_used(database, entries)

        if entries:
            self._attempt(write)

    def rename(self, new_by_old: Mapping[str, str]) -> None:
        """Move entries to other keys."""

        def move(database: sqlite3.Connection) -> None:
            rows = [(new, old) for old, new in new_by_old.items()]
            with database:
                database.executemany("UPDATE OR REPLACE entries SET key = ? WHERE key = ?", rows)

        if new_by_old:
            self._attempt(move)

    def close(self) -> None:
        with self._lock:
            if self._database is not None and self._used_keys:
                self._write_uses(self._database)
            self._close()

    def _mark_used(self, database: sqlite3.Connection, keys: Iterable[str]) -> None:
        self._used_keys += keys
        if len(self._used_keys) >= _USES_AT_ONCE:
            self._write_uses(database)

    def _write_uses(self, database: sqlite3.Connection) -> None:
        """Record when the keys were used. A failure is ignored, since a read-only cache is still useful."""
        used, self._used_keys, now = self._used_keys, [], time.time()
        with suppress(sqlite3.Error), database:
            database.executemany("INSERT OR REPLACE INTO uses VALUES (?, ?)", [(key, now) for key in used])

    def _close(self) -> None:
        if self._database is not None:
            self._database.close()
        self._database = self._path = None

    def _attempt(self, action: Callable[[sqlite3.Connection], T]) -> T | None:
        """Run an action on the database, repairing it if needed. After any other failure, go on without it."""
        with self._lock:
            path = self._path
            if path is None:
                return None
            try:
                try:
                    return action(self._connect(path))
                except sqlite3.DatabaseError as error:
                    if not is_damage(error):
                        raise
                self._repair(path)
                return action(self._connect(path))
            except (sqlite3.Error, OSError) as error:
                self._close()
                self._progress.note(f"Continuing without the cache {path}: {error}.")
                return None

    def _connect(self, path: Path) -> sqlite3.Connection:
        if self._database is None:
            try:
                self._database = open_database(path)
            finally:
                self._opened_inode = _inode(path)
        return self._database

    def _repair(self, path: Path) -> None:
        """Start a new file with all that can be read of the damaged one. Paid work is never deleted."""
        if self._database is not None:
            with suppress(sqlite3.Error):  # The latest entries may be only in the write-ahead log.
                self._database.execute("PRAGMA wal_checkpoint")
        self._close()
        self._path = path
        with FileLock(f"{path}.repair.lock"):
            if _inode(path) != self._opened_inode:
                return
            damaged = set_aside(path)
            with self._connect(path) as database:
                rescued = database.executemany("INSERT OR IGNORE INTO entries VALUES (?, ?)", readable_entries(damaged))
        message = (
            f"{path} was damaged. It now holds the {counted(rescued.rowcount, 'entry', 'entries')} that could be read"
        )
        if path.name == PAID_WORK_FILE:
            self._progress.note(f"{message}, and the damaged file is kept as {damaged.name}.")
        else:
            delete_database(damaged)
            self._progress.note(f"{message}.")


def _inode(path: Path) -> int:
    return path.stat().st_ino if path.exists() else 0


def open_database(path: Path) -> sqlite3.Connection:
    path.parent.mkdir(parents=True, exist_ok=True)
    # Unlike other statements, switching to the write-ahead log does not wait while the file is busy.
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
    """Return the file of paid results. It is outside the folder of caches, from which anything may be evicted."""
    return ranktrial_home() / PAID_WORK_FILE


def use_lock() -> Path:
    """Return the lock that every process shares while it uses the caches."""
    return ranktrial_home() / "locks" / "caches.use"


@contextmanager
def open_cache(name: str, progress: Progress, wanted: bool = True) -> Iterator[Cache]:
    """Open the cache of this name and protect it from eviction. Unless it is wanted, it keeps nothing."""
    path = cache_folder() / f"{name}.sqlite" if wanted else None
    with marked_in_use(use_lock()), closing(Cache(path, progress)) as cache:
        yield cache
