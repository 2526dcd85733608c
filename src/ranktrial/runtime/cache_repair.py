"""Saves what can still be read from a cache whose file is damaged.

SQLite finds no row at all once the header or a root page is bad, and Python's module lacks its recovery tool.
So the rows are read from the pages themselves, which https://www.sqlite.org/fileformat.html describes.
"""

import sqlite3
import struct
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

_SIDE_FILES = ("-wal", "-shm")
_PAGE_BYTES = 4096
_TABLE_LEAF = 0x0D
_MOST_IN_A_LEAF, _LEAST_IN_A_LEAF = _PAGE_BYTES - 35, (_PAGE_BYTES - 12) * 32 // 255 - 23
"""How many bytes of one row a leaf page holds. The rest of a longer row is in a chain of overflow pages."""


def is_damage(error: Exception) -> bool:
    """Return whether the file itself is at fault, and not a lock, a permission or a full disk."""
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF  # The higher bits give the kind of damage.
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
