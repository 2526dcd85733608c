"""Saves what can still be read from a cache whose file is damaged."""

import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path

_SIDE_FILES = ("-wal", "-shm")
_MOST_LOST_IN_A_ROW = 20_000
_NEXT_ROW = "SELECT rowid, CAST(key AS BLOB), CAST(value AS BLOB) FROM entries WHERE rowid >= ? ORDER BY rowid LIMIT 1"


def is_damage(error: Exception) -> bool:
    """Whether the file itself is at fault, and not a lock, a permission or a full disk."""
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF  # The higher bits tell the kind of damage.
    return code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


def set_aside(path: Path) -> Path:
    """Rename a database together with its side files, and return its new path."""
    damaged = path.with_name(f"{path.name}.damaged-{time.time_ns()}")
    for suffix in (*_SIDE_FILES, ""):
        with suppress(FileNotFoundError):
            Path(f"{path}{suffix}").rename(f"{damaged}{suffix}")
    return damaged


def delete_database(path: Path) -> None:
    for suffix in (*_SIDE_FILES, ""):
        Path(f"{path}{suffix}").unlink(missing_ok=True)


def readable_entries(damaged: Path) -> Iterator[tuple[str, bytes]]:
    """Yield each key and value. They are asked for one by one, since a scan ends at the first bad page."""
    with closing(sqlite3.connect(f"{damaged.absolute().as_uri()}?mode=ro", uri=True)) as database:
        with suppress(sqlite3.Error):
            database.execute("PRAGMA writable_schema = ON")  # Without it, a file that was cut short does not open.
        start, lost_in_a_row = 0, 0
        while lost_in_a_row < _MOST_LOST_IN_A_ROW:
            try:
                row = database.execute(_NEXT_ROW, (start,)).fetchone()
            except (sqlite3.Error, OverflowError):
                start, lost_in_a_row = start + 1, lost_in_a_row + 1
                continue
            if row is None:
                return
            number, key, value = row
            start, lost_in_a_row = max(start, number) + 1, 0
            if key and value:
                yield key.decode(errors="replace"), value
