"""A text file, however it was compressed and encoded, read as UTF-8 with line numbers."""

import codecs
import io
import os
import re
import sys
import tempfile
import weakref
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from functools import cache
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any, BinaryIO

import numpy as np

from ranktrial.core.records import Input
from ranktrial.core.warnings import collecting, note, warn
from ranktrial.errors import InputError, shorten
from ranktrial.formats import limits
from ranktrial.formats.cells import BadValue, Origin
from ranktrial.runtime.files import checksum

_COMPRESSIONS = {"gz": rb"\x1f\x8b", "bz2": rb"BZh\d1AY", "xz": rb"\xfd7zXZ", "lz4": rb'\x04"M\x18'}
_CBOR_MAP = re.compile(rb"(\xd8\x1c)?[\xa1-\xba]")


class _Spool:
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


def _opened(stream: IO[bytes], compression: str) -> Any:
    if compression != "lz4":
        from xopen import xopen

        return xopen(stream, "rb", threads=0, format=compression)  # With threads, it would start a program such as xz.
    import lz4.frame

    return lz4.frame.open(stream)


def decompressed_chunks(stream: IO[bytes], compression: str, size: int = limits.MIB) -> Iterator[bytes]:
    with _opened(stream, compression) as opened:
        try:
            is_twice = compression == "lz4" and compression_of(opened.peek(16)) == "lz4"  # ranx compresses so.
            yield from chunks_of(_opened(opened, "lz4") if is_twice else opened, size)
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


_UTF8 = "utf-8"
_AS_WINDOWS_DOES = "ranktrial-windows-1252"
_CLOSE_CONFIDENCE = 0.015
"""chardet cannot really distinguish two encodings whose confidences differ by less than this."""
_NON_ASCII_WORD = re.compile(rb"[\x80-\xff]{3}")
_OTHER_ALPHABETS = ("cp874", "cp1251", "cp1253", "cp1255", "cp1256", "koi8-r", "koi8-u", "tis-620")
"""Text in these has whole words that are not ASCII. Without one, chardet would read déjà as Cyrillic."""
_SURELY_UTF8_BYTES = 16
"""So many non-ASCII bytes in another encoding are practically never valid UTF-8 by chance."""
_CAPITALS_READ_AS_UTF8 = re.compile("[A-Z][\u0250-\u07ff]")
"""Two accented capitals, as in the Polish RÓŻOWY, can be valid UTF-8 for one letter of another script."""


def _likeliest_encoding(sample: bytes) -> str | None:
    """Return the most likely encoding of the bytes, or None if they are binary."""
    import chardet  # It takes 0.1 s to load, and UTF-8 files do not need it.

    # With the Baltic cp1257 allowed, English text with one accented word is often misread.
    excluded = ["cp1257"] if _NON_ASCII_WORD.search(sample) else ["cp1257", *_OTHER_ALPHABETS]
    era = chardet.EncodingEra.MODERN_WEB
    ranked = chardet.detect_all(sample, ignore_threshold=True, encoding_era=era, exclude_encodings=excluded)
    # A lone accent fits many encodings almost equally well, and Windows-1252 is by far the commonest of them.
    western = [one for one in ranked if one["encoding"] == "Windows-1252"]
    is_close = western and ranked[0]["confidence"] - western[0]["confidence"] <= _CLOSE_CONFIDENCE
    return (western if is_close else ranked)[0]["encoding"]


def _decoder_for(encoding: str) -> codecs.IncrementalDecoder:
    errors = _AS_WINDOWS_DOES if codecs.lookup(encoding).name == "cp1252" else "strict"
    return codecs.getincrementaldecoder(encoding)(errors)


def _as_control_character(error: UnicodeError) -> tuple[str, int]:
    """Read one of the five bytes that Python's cp1252 leaves undefined as Windows and browsers read it."""
    assert isinstance(error, UnicodeDecodeError)
    return chr(error.object[error.start]), error.start + 1


codecs.register_error(_AS_WINDOWS_DOES, _as_control_character)


def _is_wide(encoding: str) -> bool:
    return codecs.lookup(encoding).name.startswith(("utf-16", "utf-32"))


def _may_be_wide(start: bytes) -> bool:
    """Return whether the start of a file has the byte order mark or the NUL bytes of UTF-16 or UTF-32."""
    return b"\0" in start or start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))


def _is_utf8(chunks: Iterable[bytes]) -> bool:
    try:
        return all("\0" not in text for text in codecs.iterdecode(chunks, _UTF8))
    except UnicodeError:
        return False


def _has_utf8_characters(chunk: bytes) -> bool:
    """Return whether the chunk is UTF-8 and more than ASCII. It may end in the middle of a character."""
    try:
        return not _decoder_for(_UTF8).decode(chunk).isascii()
    except UnicodeError:
        return False


def _is_utf8_line(line: bytes, encoding: str) -> bool:
    """Return whether a line is UTF-8, in a file that is supposed to have another encoding."""
    try:
        text = line.decode()
    except UnicodeDecodeError as error:
        return _count_non_ascii(line[: error.start]) >= _SURELY_UTF8_BYTES
    if _count_non_ascii(line) >= _SURELY_UTF8_BYTES:
        return True
    # In a multi-byte encoding such as GBK, a short word is often valid UTF-8 by chance.
    is_single_byte = len(line.decode(encoding, errors="replace")) == len(line)
    return is_single_byte and not _CAPITALS_READ_AS_UTF8.search(text)


def _count_non_ascii(data: bytes) -> int:
    return len(data) - len(data.decode("ascii", errors="ignore"))


PathLike = str | os.PathLike[str]
_STANDARD_INPUT = "-"
_CHOOSE_ENCODING = "name its encoding with --encoding or dataset.encoding"
HEAD_BYTES = 1 << 18
_NOT_TEXT = {
    b"PK\x03\x04": "a zip archive or an Excel workbook. Unpack it, or save it as CSV",
    b"\xd0\xcf\x11\xe0": "an Excel workbook of the old kind, or has a password. Save it as .xlsx or CSV",
    b"%PDF-": "a PDF file. Give its text",
    b"\x1f\x9d": "packed with Unix compress. Unpack it with gunzip",
    b"\x28\xb5\x2f\xfd": "compressed with zstd. Unpack it, or use gzip",
}


class TextFile(Origin):
    """A file whose compression, encoding, byte order marks and old Mac line ends are undone as it is read."""

    def __init__(self, path: PathLike, encoding: str | None = None) -> None:
        """Open the file. If it is not UTF-8, it is read in `encoding`, or else in the one that is detected."""
        self.given = os.fspath(path)
        super().__init__(self.given)
        self.path, self.encoding = Path(path).expanduser(), encoding
        self.is_workbook = False
        self.later_parts: list[tuple[int, str, int]] = []
        """For each further sheet that was joined to the first: its first line here, its name and that line's row."""
        self.is_ascii_so_far = True
        self._spool = _standard_input(sys.stdin.buffer) if self.name == _STANDARD_INPUT else None
        try:
            if self._spool is None and not self.path.is_file():  # A pipe can be read only once, and we read twice.
                with self.path.open("rb") as pipe:
                    self._spool = _Spool(chunks_of(pipe))
            self.path = self._spool.path if self._spool else self.path
            with self.path.open("rb") as file:
                self._magic = file.read(16)
        except FileNotFoundError:
            raise InputError(f"{self.name}: no such file. Check the path; it is read from {Path.cwd()}.") from None
        except (OSError, ValueError) as error:
            raise InputError(f"{self.name}: cannot be read ({error}). Give a readable file.") from None
        self.name = "standard input" if self.given == _STANDARD_INPUT else self.name
        self.unit = "row" if self.is_parquet else "line"
        self._parent: TextFile | None = None
        self._head: str | None = None
        self._read_as: str | None = None
        """The encoding, which is chosen when the first chunk that is not plain ASCII is read."""
        self._encoding_warnings: list[str] = []
        self._first_non_utf8_line: int | None = None
        """The line that made detection necessary. Once it is set, a line of UTF-8 means that the file is mixed."""

    def derived(self, content: Iterable[bytes], name: str | None = None) -> "TextFile":
        """Return a temporary file for a member, a sheet or a fixed copy, with this file's checksum."""
        spool = _Spool(content)
        part = TextFile(spool.path, self.encoding)
        part.name, part.given = name or self.name, self.given
        part._spool, part._parent = spool, self
        return part

    @property
    def is_compressed(self) -> bool:
        return compression_of(self._magic) is not None

    @property
    def is_utf8_so_far(self) -> bool:
        return self._read_as in (None, _UTF8)

    @property
    def is_zip(self) -> bool:
        return self._magic.startswith(b"PK\x03\x04")

    @property
    def is_parquet(self) -> bool:
        return self._magic.startswith(b"PAR1\x15")

    @property
    def is_cbor(self) -> bool:
        if compression_of(self._magic) != "lz4":
            return False
        with closing(self._stored_chunks(16)) as chunks:
            return _CBOR_MAP.match(next(chunks, b"")) is not None

    def place(self, number: int | None) -> str:
        for start, name, first in reversed(self.later_parts):
            if number and number >= start:
                return Origin(name, self.unit).place(number - start + first)
        return super().place(number)

    def sha256(self) -> str:
        return self._parent.sha256() if self._parent else checksum(self.path)

    def as_input(self) -> Input:
        return Input(self.given, self.sha256())

    def head(self) -> str:
        """Return the start of the text, from which its format is recognised."""
        if self._head is None:
            with closing(self._utf8_chunks(HEAD_BYTES)) as chunks:
                first, more = next(chunks, (1, b""))[1], next(chunks, None)
            if not first.strip() and not more:
                raise self.error(None, "the file is empty. Check that whatever wrote it finished.")
            whole_lines = first[: first.rfind(b"\n") + 1] if more else first
            self._head = (whole_lines or first).decode()
        return self._head

    def blocks(self, size: int = limits.MIB, line_limit: int = limits.RECORD_BYTES) -> Iterator[tuple[int, bytes]]:
        """Yield blocks of whole lines in valid UTF-8, each with the number of its first line."""
        unfinished: list[bytes] = []
        unfinished_size, line, chunk = 0, 1, b""
        for line, chunk in self._utf8_chunks(size):
            end = chunk.rfind(b"\n") + 1
            if unfinished_size + (chunk.find(b"\n") if end else len(chunk)) > line_limit:
                raise self.too_long(line, line_limit)
            if end:
                yield line, b"".join([*unfinished, chunk[:end]])
                unfinished, unfinished_size = [], 0
            if end < len(chunk):
                unfinished.append(chunk[end:])
                unfinished_size += len(chunk) - end
        if unfinished:
            yield line + count_lines(chunk), b"".join(unfinished)

    def lines(self, line_limit: int = limits.RECORD_BYTES) -> Iterator[str]:
        """Yield each line with its line end."""
        for _, block in self.blocks(line_limit=line_limit):
            yield from io.StringIO(block.decode(), newline="\n")

    def pieces(self) -> Iterator[str]:
        """Yield the text in pieces that may end anywhere, as JSON that is written on one line needs."""
        return (chunk.decode() for _, chunk in self._utf8_chunks(limits.MIB))

    def whole(self, limit: int, advice: str = "Is this the right file?") -> str:
        """Return the whole text, or refuse a file that is larger than `limit`."""
        pieces, length = [], 0
        stored_size = 0 if self.is_compressed else self.path.stat().st_size
        for piece in self.pieces():
            length += len(piece)
            if max(stored_size, length) > limit:
                raise self.error(None, f"the file is over the limit of {limit // limits.MIB} MiB. {advice}")
            pieces.append(piece)
        return "".join(pieces)

    def whole_bytes(self, limit: int) -> bytes:
        chunks = list(islice(self._stored_chunks(limits.MIB), limit // limits.MIB + 1))
        if sum(map(len, chunks)) > limit:
            raise self.error(None, f"the file is over the limit of {limit // limits.MIB} MiB. Save it as TREC lines.")
        return b"".join(chunks)

    def too_long(self, line: int, limit: int) -> InputError:
        return self.error(line, f"the entry is over the limit of {limit // limits.MIB} MiB. Is this the right file?")

    def _utf8_chunks(self, size: int) -> Generator[tuple[int, bytes], None, None]:
        """Yield chunks of whole characters in UTF-8, each with the number of the line on which it starts."""
        decoder = None
        line, is_first, starts_line, is_old_mac = 1, True, True, False
        for stored in chain(self._stored_chunks(size), [b""]):  # The empty chunk tells the decoder of the end.
            if decoder is None and (not stored.isascii() or (is_first and _may_be_wide(stored))):
                if self._read_as is None:
                    with collecting() as self._encoding_warnings:
                        self._read_as = self._choose_encoding(stored, is_first)
                warn(*self._encoding_warnings)  # Every reading gives them, since the first may have been another job's.
                decoder = _decoder_for(self._read_as)
            chunk = self._decode(decoder, stored, line) if decoder else stored
            if is_first:
                is_first, is_old_mac = False, b"\n" not in chunk
            if is_old_mac and b"\n" not in chunk:
                chunk = chunk.replace(b"\r", b"\n")
            if b"\0" in chunk:
                line += count_lines(chunk[: chunk.index(b"\0")])
                raise self.error(line, "it holds a NUL byte, so it is binary or damaged. Give a text file.")
            if decoder and not chunk.isascii():
                self.is_ascii_so_far = False
                # Files that were joined with cat keep their byte order marks.
                chunk = chunk.removeprefix(codecs.BOM_UTF8) if starts_line else chunk
                chunk = chunk.replace(b"\n" + codecs.BOM_UTF8, b"\n")
            if chunk:
                yield line, chunk
                line, starts_line = line + count_lines(chunk), chunk.endswith(b"\n")

    def _stored_chunks(self, size: int) -> Generator[bytes, None, None]:
        """Yield the file's bytes, decompressed but still in their own encoding."""
        for magic, what in _NOT_TEXT.items():
            if self._magic.startswith(magic):
                raise self.error(None, f"this is {what}.")
        try:
            yield from file_chunks(self.path, size)
        except BadValue as fault:
            raise self.error(None, str(fault)) from None

    def _choose_encoding(self, chunk: bytes, is_first: bool) -> str:
        """Return the file's encoding, given its first chunk that is not plain ASCII."""
        if is_first and _may_be_wide(chunk):
            # Wide text shows itself at once. For a stray NUL further on, chardet may read anything as UTF-16.
            detected = _likeliest_encoding(chunk) if _may_be_wide(chunk[:4]) else None
            if detected and _is_wide(detected):
                note(f"{self.name} was read as {detected.upper()}.")
                return detected
            return self.encoding or _UTF8
        if self.encoding:
            # The whole file is checked, since a short line in another encoding may be valid UTF-8 by chance.
            return _UTF8 if _is_utf8(self._stored_chunks(limits.MIB)) else self.encoding
        return _UTF8 if _has_utf8_characters(chunk) else self._detect_encoding()

    def _detect_encoding(self) -> str:
        """Detect the encoding where the file stops being ASCII, and warn with a word as it is then read."""
        lines = self._first_non_ascii_lines()
        sample = b"".join(lines.values())  # ASCII lines would drown the evidence of the others.
        encoding = None if _has_utf8_characters(sample) else _likeliest_encoding(sample)
        if encoding is None or _is_wide(encoding) or codecs.lookup(encoding).name.startswith(_UTF8):
            return _UTF8  # If it is not, decoding names the line.
        line = next((number for number, stored in lines.items() if not _is_utf8([stored])), min(lines))
        words = re.findall(r'[^\s,;"]+', lines[line].decode(encoding, errors="replace"))
        word = shorten(next((word for word in words if not word.isascii()), ""), 30)
        outcome = f"it is not UTF-8, and was read as {encoding}, so line {line} has {word!r}"
        self.warn(f"{outcome}. If that is wrong, {_CHOOSE_ENCODING}.")
        self._first_non_utf8_line = line
        return encoding

    def _first_non_ascii_lines(self) -> dict[int, bytes]:
        """Return the lines that are not ASCII by their numbers, from the first chunk that has any and the next."""
        chunks, first_line = self._stored_chunks(HEAD_BYTES), 1
        for chunk in chunks:
            if not chunk.isascii():
                lines = (chunk + next(chunks, b"")).splitlines(keepends=True)
                return {number: line for number, line in enumerate(lines, first_line) if not line.isascii()}
            first_line += count_lines(chunk)
        return {}

    def _decode(self, decoder: codecs.IncrementalDecoder, stored: bytes, line: int) -> bytes:
        """Return a chunk that starts on `line` as UTF-8, or refuse it if it has another encoding than the file."""
        encoding, advice = self._read_as or _UTF8, f"Save all of it as UTF-8, or {_CHOOSE_ENCODING}."
        for number, text in enumerate(stored.splitlines() if self._first_non_utf8_line else (), line):
            if not text.isascii() and _is_utf8_line(text, encoding):
                cause = f"line {number} is UTF-8, and line {self._first_non_utf8_line} is not"
                raise self.error(None, f"it mixes encodings: {cause}. {advice}")
        try:
            return decoder.decode(stored, final=not stored).encode()
        except UnicodeError as error:
            if b"\0" in stored and not _is_wide(encoding):
                return stored  # It is refused as binary, since naming an encoding would not help.
            if isinstance(error, UnicodeDecodeError):
                line += count_lines(error.object[: error.start])
            name = "UTF-8" if encoding == _UTF8 and not self.encoding else encoding
            cause = f"the text is not {name} here, so the file mixes encodings, or is damaged or cut short"
            raise self.error(None if _is_wide(encoding) else line, f"{cause}. {advice}") from None


@cache
def _standard_input(stream: BinaryIO) -> _Spool:
    """Return the one copy of standard input, which several readers may ask for."""
    return _Spool(chunks_of(stream))


def check_encoding(name: str | None) -> None:
    try:
        b"x".decode(name or _UTF8, errors="ignore")
    except (LookupError, ValueError):
        raise InputError(f"Unknown encoding '{name}'. Give one such as cp1250, cp1251, shift_jis or gbk.") from None


def count_lines(block: bytes) -> int:
    return int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord("\n")))
