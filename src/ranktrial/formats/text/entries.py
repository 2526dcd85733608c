"""Queries and corpora share one shape: a stream of entries with named fields, in any format."""

from collections.abc import Iterator
from itertools import islice

from ranktrial.core.records import Json
from ranktrial.errors import some_of
from ranktrial.formats.text.cells import Roles, find_roles
from ranktrial.formats.text.delimited import DelimitedFile, TableKind, sniff_table
from ranktrial.formats.text.frames import frame_rows
from ranktrial.formats.text.json_files import is_json, stream_objects
from ranktrial.formats.text.text_file import TextFile

_SAMPLE_ROWS = 200


Entries = Iterator[tuple[int, Json]]
"""Objects with named fields, each with its line or row."""


def read_entries(file: TextFile, roles: Roles, needs: str, expected: str) -> Entries:
    """Stream the entries of Parquet, JSON or delimited text. The other arguments are those of `table_entries`."""
    if file.is_parquet:
        return frame_rows(file)
    return stream_objects(file) if is_json(file) else table_entries(file, roles, needs, expected)


def table_entries(file: TextFile, roles: Roles, needs: str, expected: str) -> Entries:
    """Stream a table's rows. Its header is the line that names the role `needs`; without one, rows are `id, text`."""
    table = sniff_table(file, TableKind(expected, roles, lambda found: needs in found, _id_and_text, free_text=True))
    if table.header is None:
        line, row = next(table.rows(), (0, []))
        if "id" in find_roles(row[:1], roles):
            cause = f"the header lacks a column that is needed; it has {some_of(row, 12)}"
            raise file.error(line, f"{cause}. Expected {expected}.")
    names = table.header or ["id", "text"]
    filled_names = [name for name in names if name]
    if len(set(filled_names)) < len(filled_names):
        raise file.error(table.first_line - 1, "two columns have the same name. Rename one.")
    text_has_tabs = _may_have_tabs_in_text(table)
    for line, row in table.rows():
        # A lone carriage return before a further tab ends a row.
        is_one_text = text_has_tabs and len(row) > table.width and "\r" not in "".join(row[:-1])
        cells = [row[0], "\t".join(row[1:])] if is_one_text else row
        table.check_width(line, cells)
        yield line, {name: cell for name, cell in zip(names, cells, strict=True) if name}


def _may_have_tabs_in_text(table: DelimitedFile) -> bool:
    """Return whether further tabs belong to the text. If most rows have them, they are unnamed columns."""
    if table.header is not None or table.separator != "\t" or table.csv_quoting:
        return False
    widths = [len(cells) for _, cells in islice(table.rows(), _SAMPLE_ROWS)]
    return 2 * widths.count(table.width) >= len(widths)


def _id_and_text(cells: list[str]) -> dict[str, int] | None:
    return {"id": 0, "text": 1} if len(cells) == 2 and cells[0] else None
