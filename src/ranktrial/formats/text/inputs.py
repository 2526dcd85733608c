"""Opening a user's file, whatever it is wrapped in, and choosing the reader for its format."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from typing import Generic, TypeVar

from ranktrial.errors import counted, some_of
from ranktrial.formats.text.archives import is_archive, is_data, is_office_file, member_names, opened_members
from ranktrial.formats.text.console import pasted_request
from ranktrial.formats.text.text_file import PathLike, TextFile
from ranktrial.formats.text.workbooks import first_sheet

Source = TypeVar("Source")
Reader = TypeVar("Reader")


@dataclass(frozen=True)
class FormatTable(Generic[Source, Reader]):
    """The formats in which one kind of input may come, as (test, reader) pairs that are tried in order."""

    formats: Sequence[tuple[Callable[[Source], bool], Reader]]
    otherwise: Reader

    def reader_for(self, source: Source) -> Reader:
        """Return the reader of the first format whose test the source passes."""
        return next((reader for test, reader in self.formats if test(source)), self.otherwise)


def is_parquet(file: TextFile) -> bool:
    return file.is_parquet


def open_input(path: PathLike, encoding: str | None = None) -> TextFile:
    """Open a user's file, taking it out of any archive, workbook or pasted request."""
    file = TextFile(path, encoding)
    return unwrapped(_only_member(file) if is_archive(file) else file)


def unwrapped(file: TextFile) -> TextFile:
    """Return a workbook's first sheet, the body of a pasted request, or else the file itself."""
    if is_office_file(file):
        return first_sheet(file)
    if is_archive(file):
        raise file.error(None, "it is an archive within an archive. Unpack the outer one first.")
    if file.is_parquet or pasted_request(file.head()) is None:
        return file
    blocks = (block for _, block in file.blocks())
    first = b"".join(islice(blocks, 2)).decode()
    request = pasted_request(first)
    return file.derived(chain([(request.body if request else first).encode()], blocks))


def _only_member(archive: TextFile) -> TextFile:
    names = list(filter(is_data, member_names(archive)))
    if len(names) != 1:
        found = counted(len(names), "file") + (f" ({some_of(names, 3)})" if names else "")
        raise archive.error(None, f"the archive holds {found}, and one is needed here. Unpack it, and name that.")
    [(_, member)] = opened_members(archive, names)
    return member
