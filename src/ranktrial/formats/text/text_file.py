"""Any file as people save it, as UTF-8 with line numbers."""

import codecs
import gzip
import io
import os
import re
import shutil
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import numpy as np

from ranktrial.core.records import Input
from ranktrial.errors import InputError
from ranktrial.formats.text import limits
from ranktrial.runtime.checksums import checksum

PathLike = str | os.PathLike[str]
HEAD_BYTES = 1 << 18
_NOT_TEXT = {
    b"PK\x03\x04": "a zip archive or an Excel workbook. Unpack it, or save it as CSV",
    b"\xd0\xcf\x11\xe0": "an Excel workbook. Save it as CSV",
    b"BZh91AY": "compressed with bzip2. Unpack it, or use gzip",
    b"\xfd7zXZ": "compressed with xz. Unpack it, or use gzip",
    b"\x28\xb5\x2f\xfd": "compressed with zstd. Unpack it, or use gzip",
}
_NOT_WESTERN = re.compile(rb"[\x80-\xff]{4}")


class TextFile:
    """Undoes gzip, byte order marks, UTF-16, Windows-1252 and old Mac line ends."""

    def __init__(self, path: PathLike) -> None:
        self.name = os.fspath(path)
        self.path = Path(path).expanduser()
        try:
            with self.path.open("rb") as file:
                if not self.path.is_file():  # A pipe can be read only once, and we read twice.
                    self._spool = tempfile.NamedTemporaryFile()  # noqa: SIM115
                    shutil.copyfileobj(file, self._spool)
                    self._spool.flush()
                    self.path = Path(self._spool.name)
        except FileNotFoundError:
            raise InputError(f"{self.name}: no such file. Check the path; it is read from {Path.cwd()}.") from None
        except (OSError, ValueError) as error:
            raise InputError(f"{self.name}: cannot be read ({error}). Give a readable file.") from None
        with self.path.open("rb") as file:
            self._magic = file.read(8)
        self._head: str | None = None

    @property
    def is_gzip(self) -> bool:
        return self._magic.startswith(b"\x1f\x8b")

    @property
    def is_zip(self) -> bool:
        return self._magic.startswith(b"PK\x03\x04")

    @property
    def is_parquet(self) -> bool:
        return self._magic.startswith(b"PAR1\x15")

    def error(self, line: int | None, message: str) -> InputError:
        return InputError(f"{self.name}, line {line}: {message}" if line else f"{self.name}: {message}")

    def sha256(self) -> str:
        return checksum(self.path).result()

    def as_input(self) -> Input:
        return Input(self.name, self.sha256())

    def head(self) -> str:
        """The start of the text, to tell its format by."""
        if self._head is None:
            with closing(self._chunks(HEAD_BYTES)) as chunks:  # type: ignore[type-var]
                first, more = next(chunks, b""), next(chunks, b"")
            if not first.strip() and not more:
                raise self.error(None, "the file is empty. Check that whatever wrote it finished.")
            whole_lines = first[: first.rfind(b"\n") + 1] if more else first
            self._head = self._as_utf8(whole_lines, 1).decode() or first.decode(errors="replace")
        return self._head

    def blocks(self, size: int = limits.MIB, line_limit: int = limits.RECORD_BYTES) -> Iterator[tuple[int, bytes]]:
        """Whole lines of valid UTF-8, with the number of the first."""
        line, held = 1, 0
        unfinished: list[bytes] = []
        for chunk in self._chunks(size):
            end = chunk.rfind(b"\n") + 1
            if held + (chunk.find(b"\n") if end else len(chunk)) > line_limit:
                raise self.too_long(line, line_limit)
            if end:
                block = b"".join([*filter(None, unfinished), chunk[:end]])
                unfinished, held = [], 0
                yield line, self._as_utf8(block, line)
                line += count_lines(block)
            unfinished.append(chunk[end:])
            held += len(chunk) - end
        if held:
            yield line, self._as_utf8(b"".join(unfinished), line)

    def lines(self, line_limit: int = limits.RECORD_BYTES) -> Iterator[str]:
        """With their line ends."""
        for _, block in self.blocks(line_limit=line_limit):
            yield from io.StringIO(block.decode(), newline="\n")

    def pieces(self) -> Iterator[str]:
        """The text in pieces that may end anywhere, for JSON written on one line."""
        carried, line = b"", 1
        for chunk in self._chunks(limits.MIB):
            data = carried + chunk
            end = len(data.rstrip(bytes(range(0x80, 0x100)))) or len(data)  # Never inside a character.
            yield self._as_utf8(data[:end], line).decode()
            carried, line = data[end:], line + count_lines(chunk)
        yield self._as_utf8(carried, line).decode()

    def too_long(self, line: int, limit: int) -> InputError:
        return self.error(line, f"the entry is over the limit of {limit // limits.MIB} MiB. Is this the right file?")

    def _chunks(self, size: int) -> Iterator[bytes]:
        decoder, old_mac = None, False
        for number, chunk in enumerate(self._decompressed(size)):
            if number == 0 and (encoding := _wide_encoding(chunk)):
                decoder = codecs.getincrementaldecoder(encoding)()
            try:
                text = decoder.decode(chunk, final=len(chunk) < size).encode() if decoder else chunk
            except UnicodeError:
                raise self.error(None, "the UTF-16 text is damaged or cut short. Save it again as UTF-8.") from None
            if number == 0:
                text = text.removeprefix(codecs.BOM_UTF8)
                old_mac = b"\n" not in text
            if old_mac and b"\n" not in text:
                text = text[:-1].replace(b"\r", b"\n") + text[-1:].replace(b"\r", b"\n")
            yield text

    def _decompressed(self, size: int) -> Iterator[bytes]:
        for magic, what in _NOT_TEXT.items():
            if self._magic.startswith(magic):
                raise self.error(None, f"this is {what}.")
        with self.path.open("rb") as raw:
            stream = gzip.GzipFile(fileobj=raw) if self.is_gzip else raw
            try:
                while chunk := stream.read(size if self.is_gzip else _up_to_line_end(raw, size)):
                    if stream.tell() > max(limits.EXPANSION_GRACE_BYTES, raw.tell() * limits.EXPANSION):
                        raise self.error(
                            None,
                            f"it unpacks past the limit of {limits.EXPANSION} times its size. Unpack it first.",
                        )
                    yield chunk
            except (EOFError, zlib.error, gzip.BadGzipFile):
                raise self.error(None, "the gzip data is damaged or cut short. Copy the file again.") from None

    def _as_utf8(self, block: bytes, first_line: int) -> bytes:
        if (zero := block.find(b"\0")) >= 0:
            line = first_line + count_lines(block[:zero])
            raise self.error(line, "it holds a NUL byte, so it is binary or damaged. Give a text file.")
        if block.isascii():
            return block
        try:
            block.decode()
        except UnicodeDecodeError:
            block = b"\n".join(self._mend(line, n) for n, line in enumerate(block.split(b"\n"), first_line))
        # Files joined with cat keep their marks.
        return block.removeprefix(codecs.BOM_UTF8).replace(b"\n" + codecs.BOM_UTF8, b"\n")

    def _mend(self, line: bytes, number: int) -> bytes:
        try:
            line.decode()
        except UnicodeDecodeError:
            partly_utf8 = not line.decode(errors="ignore").isascii()
            text = line.decode("cp1252", errors="replace")
            if partly_utf8 or "\ufffd" in text or _NOT_WESTERN.search(line):
                raise self.error(number, "the text is neither UTF-8 nor Windows-1252. Save it as UTF-8.") from None
            return text.encode()
        return line


def _up_to_line_end(file: io.BufferedReader, size: int) -> int:
    """A read that ends with a line needs no copying afterwards."""
    start = file.tell()
    file.seek(start + size)
    rest = file.read(1024).find(b"\n") + 1
    file.seek(start)
    return size + rest


def count_lines(block: bytes) -> int:
    return int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord("\n")))


def _wide_encoding(start: bytes) -> str | None:
    if start.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return "utf-32"
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    zeros = "".join("0" if byte == 0 else "x" for byte in start[:4])
    return {"x0x0": "utf-16-le", "0x0x": "utf-16-be"}.get(zeros)
