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

_ARCHIVE_ERRORS = (
    EOFError,
    OSError,
    zlib.error,
    lzma.LZMAError,
    zipfile.BadZipFile,
    tarfile.TarError,
    RuntimeError,
    ValueError,
)
_OFFICE_MEMBERS = {"[Content_Types].xml", "META-INF/manifest.xml"}
_NOT_DATA = re.compile(r"\.(?!\.$).*|__macosx|_success|(readme|licen[cs]e)(\.(md|txt|rst|html))?", re.IGNORECASE)


class _Member(NamedTuple):
    name: str
    size: int
    open: Callable[[], IO[bytes] | None]


def is_data(name: str) -> bool:
    """Return False for a file that only lies beside data, such as a hidden file, a README or a licence."""
    return not any(map(_NOT_DATA.fullmatch, PurePosixPath(name).parts))


def is_office_file(file: TextFile) -> bool:
    return file.is_zip and not _OFFICE_MEMBERS.isdisjoint(member_names(file))


def is_archive(file: TextFile) -> bool:
    if file.is_zip:
        return not is_office_file(file)
    with suppress(BadValue), closing(file_chunks(file.path, 512)) as chunks:  # type: ignore[type-var]
        return next(chunks, b"")[257:263] in (b"ustar\0", b"ustar ")
    return False


def is_container(file: TextFile) -> bool:
    """Return whether the file is an archive or an office file, which must never be overwritten with text."""
    return file.is_zip or is_archive(file)


def member_names(archive: TextFile) -> list[str]:
    """Return the names of the archive's files, or refuse it if they are too large."""
    with _archive_errors(archive):
        return [member.name for member in _checked_members(archive)]


def opened_members(archive: TextFile, names: Collection[str]) -> Iterator[tuple[str, TextFile]]:
    """Copy each of the named files to a temporary file, and yield it with its name."""
    packed_size, plain_size = archive.path.stat().st_size, 0

    def content(member: _Member) -> Iterator[bytes]:
        """Yield a member's bytes. A compressed one is unpacked here, so that one limit covers the archive."""
        nonlocal plain_size
        stream: Any = member.open()
        compression = compression_of(stream.peek(16))
        for chunk in decompressed_chunks(stream, compression) if compression else chunks_of(stream):
            plain_size += len(chunk)
            check_expansion(packed_size, plain_size)
            yield chunk

    wanted = set(names)
    with _archive_errors(archive):
        for member in _checked_members(archive):
            if member.name in wanted:
                yield member.name, archive.derived(content(member), f"{archive.name}: {member.name}")


@contextmanager
def _archive_errors(archive: TextFile) -> Iterator[None]:
    """Turn whatever goes wrong in reading the archive into an error that names it."""
    try:
        yield
    except BadValue as fault:
        raise archive.error(None, str(fault)) from None
    except _ARCHIVE_ERRORS:
        kind = "zip archive or Excel workbook" if archive.is_zip else "tar archive"
        raise archive.error(None, f"the {kind} is damaged, cut short or has a password. Copy it again.") from None


def _checked_members(archive: TextFile) -> Iterator[_Member]:
    packed_size, plain_size = archive.path.stat().st_size, 0
    for count, member in enumerate(_zip_members(archive) if archive.is_zip else _tar_members(archive), 1):
        plain_size += member.size
        check_expansion(packed_size, plain_size)
        if count > limits.ARCHIVE_FILES:
            raise BadValue(f"it holds more than the limit of {limits.ARCHIVE_FILES:,} files. Split it.")
        yield member._replace(name=PurePosixPath(member.name).as_posix())


def _zip_members(archive: TextFile) -> Iterator[_Member]:
    with zipfile.ZipFile(archive.path) as opened:
        for info in opened.infolist():
            if not info.filename.endswith("/"):
                yield _Member(info.filename, info.file_size, partial(opened.open, info))


def _tar_members(archive: TextFile) -> Iterator[_Member]:
    chunks = file_chunks(archive.path, limits.MIB)
    with tarfile.open(fileobj=_ChunkStream(chunks), mode="r|", errors="replace", tarinfo=_StrictTarInfo) as opened:
        for info in opened:
            if info.isfile():
                yield _Member(info.name, info.size, partial(opened.extractfile, info))
    deque(chunks, 0)  # Read to the end, where the checksum of compressed data is.


class _StrictTarInfo(tarfile.TarInfo):
    """A tar header that fails if it is missing or damaged, which tarfile takes for the archive's end."""

    @classmethod
    def fromtarfile(cls, opened: tarfile.TarFile) -> Self:
        try:
            return super().fromtarfile(opened)
        except tarfile.HeaderError as error:
            raise (error if type(error).__name__ == "EOFHeaderError" else EOFError()) from None


class _ChunkStream(io.RawIOBase):
    """A readable stream over an iterator of bytes."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks, self._held = chunks, io.BytesIO()

    def read(self, size: int = -1) -> bytes:
        data = self._held.read(size)
        if not data:
            self._held = io.BytesIO(next(self._chunks, b""))
            data = self._held.read(size)
        return data
