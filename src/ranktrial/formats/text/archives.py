"""The files in a zip or tar archive. Nothing is ever unpacked under its own name."""

import io
import lzma
import re
import tarfile
import zipfile
import zlib
from collections import deque
from collections.abc import Callable, Collection, Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial
from pathlib import PurePosixPath
from typing import IO, Any, NamedTuple, Self

from ranktrial.formats.text import limits
from ranktrial.formats.text.cells import BadValue
from ranktrial.formats.text.packing import check_expansion, chunks_of, compression_of, decompressed_chunks, file_chunks
from ranktrial.formats.text.text_file import TextFile

_DAMAGED = (
    EOFError,
    OSError,
    zlib.error,
    lzma.LZMAError,
    zipfile.BadZipFile,
    tarfile.TarError,
    RuntimeError,
    ValueError,
)
_OF_AN_OFFICE_FILE = {"[Content_Types].xml", "META-INF/manifest.xml"}
_NO_DATA = re.compile(r"\.(?!\.$).*|__macosx|_success|(readme|licen[cs]e)(\.(md|txt|rst|html))?", re.IGNORECASE)


class _Member(NamedTuple):
    name: str
    size: int
    open: Callable[[], IO[bytes] | None]


def is_data(name: str) -> bool:
    """False for what merely lies beside data: hidden files, a README, a licence and the like."""
    return not any(map(_NO_DATA.fullmatch, PurePosixPath(name).parts))


def is_office_file(file: TextFile) -> bool:
    return file.is_zip and not _OF_AN_OFFICE_FILE.isdisjoint(member_names(file))


def is_archive(file: TextFile) -> bool:
    if file.is_zip:
        return not is_office_file(file)
    with suppress(BadValue), closing(file_chunks(file.path, 512)) as chunks:  # type: ignore[type-var]
        return next(chunks, b"")[257:263] in (b"ustar\0", b"ustar ")
    return False


def is_container(file: TextFile) -> bool:
    """An archive or an office file, which text must never be written over."""
    return file.is_zip or is_archive(file)


def member_names(archive: TextFile) -> list[str]:
    """It refuses an archive whose files are too large."""
    with _explained(archive):
        return [member.name for member in _members(archive)]


def opened_members(archive: TextFile, names: Collection[str]) -> Iterator[tuple[str, TextFile]]:
    packed, plain = archive.path.stat().st_size, 0

    def content(member: _Member) -> Iterator[bytes]:
        """A compressed member is unpacked here, so that one limit holds for the whole."""
        nonlocal plain
        stream: Any = member.open()
        compression = compression_of(stream.peek(16))
        for chunk in decompressed_chunks(stream, compression) if compression else chunks_of(stream):
            plain += len(chunk)
            check_expansion(packed, plain)
            yield chunk

    wanted = set(names)
    with _explained(archive):
        for member in _members(archive):
            if member.name in wanted:
                yield member.name, archive.derived(content(member), f"{archive.name}: {member.name}")


@contextmanager
def _explained(archive: TextFile) -> Iterator[None]:
    try:
        yield
    except BadValue as fault:
        raise archive.error(None, str(fault)) from None
    except _DAMAGED:
        kind = "zip archive or Excel workbook" if archive.is_zip else "tar archive"
        raise archive.error(None, f"the {kind} is damaged, cut short or has a password. Copy it again.") from None


def _members(archive: TextFile) -> Iterator[_Member]:
    packed, plain = archive.path.stat().st_size, 0
    for count, member in enumerate(_in_zip(archive) if archive.is_zip else _in_tar(archive), 1):
        check_expansion(packed, plain := plain + member.size)
        if count > limits.ARCHIVE_FILES:
            raise BadValue(f"it holds more than the limit of {limits.ARCHIVE_FILES:,} files. Split it.")
        yield member._replace(name=PurePosixPath(member.name).as_posix())


def _in_zip(archive: TextFile) -> Iterator[_Member]:
    with zipfile.ZipFile(archive.path) as opened:
        for info in opened.infolist():
            if not info.filename.endswith("/"):
                yield _Member(info.filename, info.file_size, partial(opened.open, info))


def _in_tar(archive: TextFile) -> Iterator[_Member]:
    chunks = file_chunks(archive.path, limits.MIB)
    with tarfile.open(fileobj=_Chunks(chunks), mode="r|", errors="replace", tarinfo=_WholeHeader) as opened:
        for info in opened:
            if info.isfile():
                yield _Member(info.name, info.size, partial(opened.extractfile, info))
    deque(chunks, 0)  # The checksum of compressed data comes last.


class _WholeHeader(tarfile.TarInfo):
    """tarfile takes a missing or damaged header for the archive's end."""

    @classmethod
    def fromtarfile(cls, opened: tarfile.TarFile) -> Self:
        try:
            return super().fromtarfile(opened)
        except tarfile.HeaderError as error:
            raise (error if type(error).__name__ == "EOFHeaderError" else EOFError()) from None


class _Chunks(io.RawIOBase):
    """An iterator of bytes as a readable stream."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks, self._held = chunks, io.BytesIO()

    def read(self, size: int = -1) -> bytes:
        if not (data := self._held.read(size)):
            self._held = io.BytesIO(next(self._chunks, b""))
            data = self._held.read(size)
        return data
