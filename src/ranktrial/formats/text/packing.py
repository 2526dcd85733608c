"""Compressed data, and the temporary files that hold what was unpacked."""

import io
import os
import re
import tempfile
import weakref
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO

from ranktrial.formats.text import limits
from ranktrial.formats.text.cells import BadValue

_COMPRESSIONS = {"gz": rb"\x1f\x8b", "bz2": rb"BZh\d1AY", "xz": rb"\xfd7zXZ"}


class Spool:
    """A temporary file that is deleted when this object is."""

    def __init__(self, content: Iterable[bytes]) -> None:
        handle, name = tempfile.mkstemp(prefix="ranktrial-")
        self.path = Path(name)
        weakref.finalize(self, self.path.unlink, missing_ok=True)
        with os.fdopen(handle, "wb") as file:
            file.writelines(content)


def chunks_of(stream: IO[bytes], size: int = limits.MIB) -> Iterator[bytes]:
    return iter(lambda: stream.read(size), b"")


def compression_of(start: bytes) -> str | None:
    """Return the compression that a file's first bytes show, if any. xopen alone would go by the file's name."""
    return next((name for name, magic in _COMPRESSIONS.items() if re.match(magic, start)), None)


def decompressed_chunks(stream: IO[bytes], compression: str, size: int = limits.MIB) -> Iterator[bytes]:
    from xopen import xopen

    # Without threads=0, xopen would start a program such as xz.
    with xopen(stream, "rb", threads=0, format=compression) as opened:
        try:
            yield from chunks_of(opened, size)
        except Exception:  # Each library that xopen may choose has errors of its own.
            raise BadValue("the compressed data is damaged or cut short. Copy the file again.") from None


def check_expansion(packed_size: int, plain_size: int) -> None:
    if plain_size > max(limits.EXPANSION_GRACE_BYTES, packed_size * limits.EXPANSION):
        raise BadValue(f"it unpacks past the limit of {limits.EXPANSION} times its size. Unpack it first.")


def file_chunks(path: Path, size: int) -> Iterator[bytes]:
    """Yield the file's bytes, decompressed if need be, in chunks of about `size`."""
    with path.open("rb") as file:
        compression = compression_of(file.peek(16))
        if compression is None:
            yield from iter(lambda: file.read(_size_to_line_end(file, size)), b"")
            return
        plain_size = 0
        for chunk in decompressed_chunks(file, compression, size):
            plain_size += len(chunk)
            check_expansion(file.tell(), plain_size)
            yield chunk


def _size_to_line_end(file: io.BufferedReader, size: int) -> int:
    """Stretch `size` to the next line end if that is near, since a chunk of whole lines needs no copying later."""
    start = file.tell()
    file.seek(start + size)
    rest = file.read(1024).find(b"\n") + 1
    file.seek(start)
    return size + rest
