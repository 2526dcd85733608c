"""The caches: results kept on disk under a hash of all that they depend on, within a limit on their size.

The least recently used entries are evicted first, and paid work never is.

SQLite finds no row at all once a file's header or a root page is damaged, and Python's module lacks its recovery tool.
So a repair reads the rows from the pages themselves, which https://www.sqlite.org/fileformat.html describes.
"""

import heapq
import math
import os
import re
import sqlite3
import struct
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

import msgspec
from filelock import FileLock

from ranktrial.errors import InputError, counted
from ranktrial.runtime.home import PAID_WORK_FILE, alone, marked_in_use, ranktrial_home
from ranktrial.runtime.work import Progress, batched

INDEX_LIMIT, CACHE_LIMIT = "RANKTRIAL_INDEX_LIMIT", "RANKTRIAL_CACHE_LIMIT"
_DEFAULT_LIMITS = {INDEX_LIMIT: "20g", CACHE_LIMIT: "10g"}


def disk_limit(variable: str) -> float:
    """Return the limit that this environment variable sets, in bytes."""
    text = os.environ.get(variable, "").strip().lower() or _DEFAULT_LIMITS[variable]
    if text == "0":
        return 0
    if text == "inf":
        return math.inf
    if size := re.fullmatch(r"(\d+(?:\.\d+)?) ?([kmgt])b?", text):
        return float(size[1]) * 1000.0 ** (1 + "kmgt".index(size[2]))
    raise InputError(f"{variable} is '{os.environ[variable]}'. Give a size with its unit, such as 500m or 20g, or inf.")


T = TypeVar("T")
_BUSY_SECONDS = 60
_KEYS_AT_ONCE = 500
_USES_AT_ONCE = 10_000
_DAMAGE_CODES = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
_FILE_SUFFIXES = ("-wal", "-shm", "")
"""These name a database's side files, and then the database itself."""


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
                    # A lock, a permission or a full disk is no damage. The code's higher bits give the kind of damage.
                    if getattr(error, "sqlite_errorcode", 0) & 0xFF not in _DAMAGE_CODES:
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
                self._database = _open_database(path)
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
            damaged = _set_aside(path)
            with self._connect(path) as database:
                rescued = database.executemany("INSERT OR IGNORE INTO entries VALUES (?, ?)", _whole_entries(damaged))
        entries = counted(rescued.rowcount, "entry", "entries")
        message = f"{path} was damaged. It now holds the {entries} that could be read"
        if path.name == PAID_WORK_FILE:
            self._progress.note(f"{message}, and the damaged file is kept as {damaged.name}.")
        else:
            for suffix in _FILE_SUFFIXES:
                Path(f"{damaged}{suffix}").unlink(missing_ok=True)
            self._progress.note(f"{message}.")


def _inode(path: Path) -> int:
    return path.stat().st_ino if path.exists() else 0


def _open_database(path: Path) -> sqlite3.Connection:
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


def _use_lock() -> Path:
    """Return the lock that every process shares while it uses the caches."""
    return ranktrial_home() / "locks" / "caches.use"


@contextmanager
def open_cache(name: str, progress: Progress, wanted: bool = True) -> Iterator[Cache]:
    """Open the cache of this name and protect it from eviction. Unless it is wanted, it keeps nothing."""
    path = cache_folder() / f"{name}.sqlite" if wanted else None
    with marked_in_use(_use_lock()), closing(Cache(path, progress)) as cache:
        yield cache


_SHARE_KEPT = 0.9
"""Eviction goes below the limit, so that the next command need not evict again."""
_BY_LAST_USE = """
    SELECT coalesce(time, 0), ?, key, length(value) + 3 * length(key) FROM entries LEFT JOIN uses USING (key)
    ORDER BY 1, entries.rowid
"""
"""A key is stored three times: in the entry, its index and its use. An earlier release recorded no uses."""


def cache_sizes() -> dict[Path, int]:
    sizes = {}
    for path in sorted(cache_folder().glob("*.sqlite")):
        with suppress(OSError):
            sizes[path] = path.stat().st_size
    return sizes


@contextmanager
def bounded_caches(progress: Progress) -> Iterator[None]:
    """Run a whole command, and then evict. What it used stays, and nothing goes while another command runs."""
    started = time.time()
    with marked_in_use(_use_lock()):
        yield
    limit = disk_limit(CACHE_LIMIT)
    if sum(cache_sizes().values()) <= limit:
        return
    try:
        with alone(_use_lock()) as is_alone:
            count = _evict(limit * _SHARE_KEPT, started) if is_alone else 0
            if count:
                evicted = counted(count, "cached result")
                progress.note(f"Removed the {evicted} that went unused the longest, to keep within {CACHE_LIMIT}.")
    except (sqlite3.Error, OSError) as error:
        progress.note(f"Could not bring {cache_folder()} within {CACHE_LIMIT}: {error}.")


def _evict(target: float, unused_since: float) -> int:
    """Remove the least recently used entries until the caches fit in `target` bytes, and return their number."""
    sizes = cache_sizes()
    with ExitStack() as opened:
        databases = [opened.enter_context(closing(_open_database(path))) for path in sizes]
        listings = [database.execute(_BY_LAST_USE, (number,)) for number, database in enumerate(databases)]
        excess = sum(sizes.values()) - target
        to_remove: dict[int, list[tuple[str]]] = {}
        for last_use, number, key, size in heapq.merge(*listings):
            if excess <= 0 or last_use >= unused_since:
                break
            to_remove.setdefault(number, []).append((key,))
            excess -= size
        for listing in listings:
            listing.close()
        for number, keys in to_remove.items():
            _remove_entries(databases[number], keys)
    return sum(map(len, to_remove.values()))


def _remove_entries(database: sqlite3.Connection, keys: list[tuple[str]]) -> None:
    with database:
        database.executemany("DELETE FROM entries WHERE key = ?", keys)
        database.executemany("DELETE FROM uses WHERE key = ?", keys)
    if database.execute("PRAGMA auto_vacuum").fetchone() == (0,):  # An earlier release's file never shrinks.
        database.executescript("PRAGMA auto_vacuum = FULL; VACUUM")


_PAGE_BYTES = 4096
_TABLE_LEAF = 0x0D
_MOST_IN_A_LEAF, _LEAST_IN_A_LEAF = _PAGE_BYTES - 35, (_PAGE_BYTES - 12) * 32 // 255 - 23
"""How many bytes of one row a leaf page holds. The rest of a longer row is in a chain of overflow pages."""


def _set_aside(path: Path) -> Path:
    """Rename a database together with its side files, and return its new path."""
    damaged = path.with_name(f"{path.name}.damaged-{time.time_ns()}")
    for suffix in _FILE_SUFFIXES:
        with suppress(FileNotFoundError):
            Path(f"{path}{suffix}").rename(f"{damaged}{suffix}")
    return damaged


def _whole_entries(damaged: Path) -> Iterator[tuple[str, bytes]]:
    """Yield the key and value of each row that is whole."""
    with damaged.open("rb") as file:
        for number in range(2, damaged.stat().st_size // _PAGE_BYTES + 1):  # The first page holds the schema.
            page = _page(file, number)
            cells = int.from_bytes(page[3:5]) if page[0] == _TABLE_LEAF else 0
            for cell in range(cells):
                with suppress(ValueError, IndexError, struct.error):
                    [start] = struct.unpack_from(">H", page, 8 + 2 * cell)
                    yield _key_and_value(_row_at(file, page, start))


def _page(file: BinaryIO, number: int) -> bytes:
    file.seek((number - 1) * _PAGE_BYTES)
    return file.read(_PAGE_BYTES)


def _row_at(file: BinaryIO, page: bytes, start: int) -> bytes:
    """Return the row of the cell that starts here, with its overflow."""
    size, start = _varint(page, start)
    _row_id, start = _varint(page, start)
    if size <= _MOST_IN_A_LEAF:
        return page[start : start + size]
    in_leaf = _LEAST_IN_A_LEAF + (size - _LEAST_IN_A_LEAF) % (_PAGE_BYTES - 4)
    end = start + (in_leaf if in_leaf <= _MOST_IN_A_LEAF else _LEAST_IN_A_LEAF)
    row = bytearray(page[start:end])
    next_page = int.from_bytes(page[end : end + 4])
    seen = {0}  # Page 0 ends the chain, and a damaged chain may loop.
    while next_page not in seen:
        seen.add(next_page)
        overflow = _page(file, next_page)
        row += overflow[4:]
        next_page = int.from_bytes(overflow[:4])
    if next_page or len(row) < size:
        raise ValueError("The chain of overflow pages is broken.")
    return bytes(row[:size])


def _key_and_value(row: bytes) -> tuple[str, bytes]:
    """Split a row. Its header gives each column's type, as twice its length plus 13 for text or 12 for bytes."""
    key_start, at = _varint(row, 0)
    key_type, at = _varint(row, at)
    value_type, at = _varint(row, at)
    columns, key_length = row[key_start:], (key_type - 13) // 2
    key, value = columns[:key_length], columns[key_length:]
    if at != key_start or (key_type, value_type) != (2 * len(key) + 13, 2 * len(value) + 12):
        raise ValueError("This row does not hold a key and a value.")
    return key.decode(), value


def _varint(data: bytes, at: int) -> tuple[int, int]:
    """Return a number of seven bits a byte, and where it ends."""
    number = 0
    while data[at] & 0x80:
        number, at = number << 7 | data[at] & 0x7F, at + 1
    return number << 7 | data[at], at + 1
