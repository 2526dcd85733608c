"""Opening a user's input, whatever it is wrapped in, and choosing the reader for its format.

It may be in a zip or tar archive, an Excel workbook, a request pasted from a console, Parquet or a data frame. Nothing
in an archive is ever unpacked under its own name.
"""

import io
import json
import lzma
import re
import tarfile
import zipfile
import zlib
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, islice
from pathlib import PurePosixPath
from typing import IO, Any, Generic, NamedTuple, Self, TypeVar

import msgspec

from ranktrial.core.scale import Scale
from ranktrial.errors import counted, shorten, some_of
from ranktrial.formats import limits
from ranktrial.formats.cells import BadValue, Origin
from ranktrial.formats.columns import Columns
from ranktrial.formats.text_file import (
    PathLike,
    TextFile,
    check_encoding,
    check_expansion,
    chunks_of,
    compression_of,
    decompressed_chunks,
    file_chunks,
)
from ranktrial.options import FileOptions

_ARCHIVE_ERRORS = (
    EOFError, OSError, RuntimeError, ValueError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, tarfile.TarError,
)  # fmt: skip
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
    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks, self._held = chunks, io.BytesIO()

    def read(self, size: int = -1) -> bytes:
        data = self._held.read(size)
        if not data:
            self._held = io.BytesIO(next(self._chunks, b""))
            data = self._held.read(size)
        return data


_REQUEST_LINE = re.compile(
    r"(?>[ \t\r]*+(?:(?:#|//)[^\n]*+)?\n)*+[ \t]*(?P<line>(?:GET|POST|PUT) +(?P<target>\S++))\s*+(?=\{)", re.IGNORECASE
)
_STRING_OR_COMMENT = re.compile(
    r'"""(?P<long>.*?)(?:"""|\Z)|(?P<kept>"(?>[^"\\\n]|\\.)*+"?)|^[ \t]*+(?:#(?!\})|//)[^\n]*|/\*.*?(?:\*/|\Z)',
    re.DOTALL | re.MULTILINE,
)


class Request(NamedTuple):
    """A request as it is copied from the console of Kibana or OpenSearch Dashboards."""

    target: str
    """The path and the query string."""
    body: str
    """The body as JSON. Its lines keep their numbers, so that errors name the right one."""


def pasted_request(text: str) -> Request | None:
    """Parse text that starts with a line such as `GET shop/_search`, and return None for any other."""
    found = _REQUEST_LINE.match(text)
    if found is None:
        return None
    body = _STRING_OR_COMMENT.sub(_as_json, text[found.end() :])
    return Request(found["target"], "\n" * found[0].count("\n") + body)


def _as_json(found: re.Match[str]) -> str:
    """Keep a JSON string, turn a triple-quoted one into JSON, and drop a comment. Line ends are kept."""
    if found["kept"]:
        return found[0]
    return ("" if found["long"] is None else json.dumps(found["long"])) + "\n" * found[0].count("\n")


def frame_rows(source: Any, origin: Origin | None = None) -> Iterator[tuple[int, Any]]:
    """Return the numbered rows of a Parquet file, a Polars or pandas frame, or any iterable of records."""
    rows: Iterable[Any]
    if isinstance(source, TextFile):
        rows = _parquet_rows(source)
    elif hasattr(source, "lazy"):
        rows = source.lazy().collect().iter_rows(named=True)
    elif hasattr(source, "itertuples"):
        names = list(source.columns)
        rows = (dict(zip(names, row, strict=True)) for row in source.itertuples(index=False, name=None))
    elif isinstance(source, Iterable) and not isinstance(source, str | bytes):
        rows = (row._asdict() if hasattr(row, "_asdict") else row for row in source)
    else:
        kind = type(source).__name__
        raise (origin or Origin("the input")).error(None, f"cannot read a {kind}. Give a path, a dict or a frame.")
    return enumerate(rows, 1)


def _parquet_rows(file: TextFile) -> Iterator[dict[str, Any]]:
    import polars as pl

    number = 0
    try:
        for batch in pl.scan_parquet(file.path, glob=False).collect_batches(chunk_size=2000):
            is_large = batch.estimated_size() > limits.RECORD_BYTES
            for row in batch.iter_rows(named=True):
                number += 1
                if is_large and len(msgspec.json.encode(row, enc_hook=str)) > limits.RECORD_BYTES:
                    raise file.too_long(number, limits.RECORD_BYTES)
                yield row
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        cause = shorten(str(error).partition("\n")[0])
        raise file.error(None, f"the Parquet data is damaged ({cause}). Write the file again.") from None


@dataclass(frozen=True)
class Reading:
    """What the user says about how their files are to be read."""

    encoding: str | None = None
    """The encoding of the files that are not UTF-8."""
    query_field: str | None = None
    """Which field of a query is its text."""
    query_param: str | None = None
    """Which param of a _rank_eval or RRE file is the query's text."""
    conflicts: str = "error"
    label_map: Mapping[str, float] = field(default_factory=dict)
    scale: Scale | None = None
    """The scale of the ratings in files that state none."""
    awaits_ratings: bool = False
    """Whether a judge function or an audit will add ratings, so that `scale` need not fit any file."""
    columns: Columns = field(default_factory=Columns)

    @classmethod
    def of_files(cls, options: FileOptions) -> Self:
        check_encoding(options.get("encoding"))
        return cls(options.get("encoding"), columns=Columns.given(options.get("columns")))

    @property
    def label_words(self) -> set[str]:
        return {word.strip().casefold() for word in self.label_map}


AS_IT_COMES = Reading()
Source = TypeVar("Source")
Reader = TypeVar("Reader")


@dataclass(frozen=True)
class FormatTable(Generic[Source, Reader]):
    """The formats in which one kind of input may come, as (test, reader) pairs that are tried in order."""

    formats: Sequence[tuple[Callable[[Source], bool], Reader]]
    otherwise: Reader

    def reader_for(self, source: Source) -> Reader:
        return next((reader for test, reader in self.formats if test(source)), self.otherwise)


def is_parquet(file: TextFile) -> bool:
    return file.is_parquet


def open_input(path: PathLike, encoding: str | None = None) -> TextFile:
    """Open a user's file, taking it out of any archive, workbook or pasted request."""
    file = TextFile(path, encoding)
    if is_archive(file):
        names = list(filter(is_data, member_names(file)))
        if len(names) != 1:
            found = counted(len(names), "file") + (f" ({some_of(names, 3)})" if names else "")
            raise file.error(None, f"the archive holds {found}, and one is needed here. Unpack it, and name that.")
        [(_, file)] = opened_members(file, names)
    return unwrapped(file)


def sheets_of(file: TextFile, only_first: bool = False) -> list[TextFile]:
    """Return the tables of an office file, and refuse one that is no workbook."""
    from ranktrial.formats.workbooks import workbook_tables

    if not any(name.startswith("xl/workbook") and name.endswith(".xml") for name in member_names(file)):
        raise file.error(None, "it is an office document, but no .xlsx workbook. Save it as that, or as CSV.")
    return workbook_tables(file, only_first)


def _cbor_as_json(file: TextFile) -> TextFile:
    """Return a run or qrels that ranx saved as .lz4, which is CBOR inside, as the JSON that ranx also writes."""
    import cbor2

    try:
        value = cbor2.loads(file.whole_bytes(limits.WHOLE_JSON_BYTES), max_depth=3, allow_duplicate_keys=False)
        # CBOR can refer to one object many times, and each would be written out.
        if len(set(map(id, value.values()))) < len(value):
            raise BadValue
        return file.derived([msgspec.json.encode(msgspec.convert(value, dict[str, dict[str, float]]))])
    except (cbor2.CBORError, BadValue, msgspec.ValidationError):
        raise file.error(None, "it is damaged, or is no run or qrels from ranx. Save it again, or as JSON.") from None


def unwrapped(file: TextFile) -> TextFile:
    """Return a workbook's first table, the body of a pasted request, or else the file itself."""
    if is_office_file(file):
        return sheets_of(file, only_first=True)[0]
    if file.is_cbor:
        return _cbor_as_json(file)
    if is_archive(file):
        raise file.error(None, "it is an archive within an archive. Unpack the outer one first.")
    if file.is_parquet or pasted_request(file.head()) is None:
        return file
    blocks = (block for _, block in file.blocks())
    first = b"".join(islice(blocks, 2)).decode()
    request = pasted_request(first)
    return file.derived(chain([(request.body if request else first).encode()], blocks))
