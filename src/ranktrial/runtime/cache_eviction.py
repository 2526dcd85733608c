"""Keeps the caches within their limit, by evicting the least recently used entries. Paid work is never evicted."""

import heapq
import sqlite3
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

from ranktrial.errors import counted
from ranktrial.runtime.cache import cache_folder, open_database, use_lock
from ranktrial.runtime.disk_limits import CACHE_LIMIT, disk_limit
from ranktrial.runtime.locks import alone, marked_in_use
from ranktrial.runtime.progress import Progress

_SHARE_KEPT = 0.9
"""Eviction goes below the limit, so that the next command need not evict again."""
_BY_LAST_USE = """
    SELECT coalesce(time, 0), ?, key, length(value) + 3 * length(key) FROM entries LEFT JOIN uses USING (key)
    ORDER BY 1, entries.rowid
"""
"""A key is stored three times: in the entry, its index and its use. An earlier release recorded no uses."""


def cache_sizes() -> dict[Path, int]:
    """Return the size in bytes of each cache's file."""
    sizes = {}
    for path in sorted(cache_folder().glob("*.sqlite")):
        with suppress(OSError):
            sizes[path] = path.stat().st_size
    return sizes


@contextmanager
def bounded_caches(progress: Progress) -> Iterator[None]:
    """Run a whole command, and then evict. What it used stays, and nothing goes while another command runs."""
    started = time.time()
    with marked_in_use(use_lock()):
        yield
    limit = disk_limit(CACHE_LIMIT)
    if sum(cache_sizes().values()) <= limit:
        return
    try:
        with alone(use_lock()) as is_alone:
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
        databases = [opened.enter_context(closing(open_database(path))) for path in sizes]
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
