"""Files as streams of entries with named fields: tables, plain lists of texts, and Quepid's CSV exports of a case."""

import csv
import re
from collections.abc import Iterable, Iterator
from itertools import dropwhile, islice

from ranktrial.core.records import Json
from ranktrial.errors import some_of
from ranktrial.formats import limits
from ranktrial.formats.columns import Columns, Roles, find_roles
from ranktrial.formats.inputs import frame_rows
from ranktrial.formats.json_files import is_json, stream_objects
from ranktrial.formats.markup import what_it_is
from ranktrial.formats.tables import DelimitedFile, TableKind, sniff_table
from ranktrial.formats.text_file import TextFile

_SAMPLE_ROWS = 200
Entries = Iterator[tuple[int, Json]]
"""Objects with named fields, each with its line or row."""


def read_entries(file: TextFile, roles: Roles, needs: str, expected: str, columns: Columns | None = None) -> Entries:
    """Stream the entries of Parquet, JSON or delimited text. The other arguments are those of `table_entries`."""
    if file.is_parquet:
        return frame_rows(file)
    return stream_objects(file) if is_json(file) else table_entries(file, roles, needs, expected, columns)


def table_entries(file: TextFile, roles: Roles, needs: str, expected: str, columns: Columns | None = None) -> Entries:
    """Stream a table's rows. Its header is the line that names the role `needs`; without one, rows are `id, text`."""
    kind = TableKind(expected, roles, lambda found: needs in found, _id_and_text, free_text=True, columns=columns)
    table = sniff_table(file, kind)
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


_SAMPLE_LINES = 500
_LEADING_ID = re.compile(r"\S*\d\S* +\S")
_COMMENT = re.compile(r"#[-=#]*(\s|$)")
_SEPARATORS = ";,|"


def data_lines(lines: Iterable[str]) -> Iterator[tuple[int, str]]:
    """Yield the numbered lines that are not blank, after any leading comments. A hashtag is not a comment."""
    filled = ((number, line) for number, line in enumerate(lines, 1) if line.strip())
    return dropwhile(lambda numbered: _COMMENT.match(numbered[1]), filled)


def sampled_lines(file: TextFile) -> list[str]:
    return [line for _, line in islice(data_lines(file.head().split("\n")), _SAMPLE_LINES)]


def _tabs_between_cells(file: TextFile, lines: Iterable[str]) -> Iterable[str]:
    """Join a workbook's cells with tabs, so that a comma stays part of the text. Other lines are unchanged."""
    if not file.is_workbook:
        return lines
    return ("\t".join(" ".join(cell.split()) for cell in row) for row in csv.reader(lines))


def is_plain_lines(file: TextFile, roles: Roles, columns: Columns) -> bool:
    """Return whether the file has one text on each line, and no header, id or other column."""
    if file.is_parquet or is_json(file):
        return False
    lines = [line.strip() for line in _tabs_between_cells(file, sampled_lines(file))]
    if not lines or lines[0].startswith("<") or what_it_is(file.head()) or any("\t" in line for line in lines):
        return False
    # A table has its separator on most lines, and plain texts have a comma only now and then.
    most_separated = max(sum(separator in line for line in lines) for separator in _SEPARATORS)
    if not file.is_workbook and 2 * most_separated > len(lines):
        return False
    cells = [re.split(f"[{_SEPARATORS}]", line) for line in lines[: limits.HEADER_LINES]]
    if (
        find_roles(cells[0], roles)
        or columns.in_header(cells[0], roles)
        or any(len(find_roles(row, roles)) > 1 for row in cells)
    ):
        return False
    return len(lines) == 1 or not all(map(_LEADING_ID.match, lines))


def plain_lines(file: TextFile) -> Iterator[tuple[int, str]]:
    for number, line in data_lines(_tabs_between_cells(file, file.lines())):
        text = line.strip()
        if "\t" in text:
            raise file.error(number, "the line has a tab, and those at the start have none. Give the file a header.")
        yield number, text


_QUEPID_ROLES = {
    "snapshot": ("snapshotname",),
    "time": ("snapshottime",),
    "case": ("caseid",),
    "query": ("querytext",),
    "doc": ("docid",),
    "rank": ("docposition",),
    "rating": ("rating",),
}
_QUEPID_HEADER = re.compile(
    r"(?=.*case\W?id)(?=.*query\W?text)(?=.*doc\W?id)(?=.*(doc\W?position|rating))", re.IGNORECASE
)
_QUEPID_TABLE = TableKind(
    expected="Quepid's header",
    roles=_QUEPID_ROLES,
    is_header=lambda found: {"case", "query", "doc"} <= found.keys(),
    positions=lambda _: None,
    free_text=True,
)
_QUEPID_CELL = re.compile(r'(?P<quoted> ?"(?>[^"]|"")*+"(?=,|\r?\n|\Z))|[^,\r\n]+')


def is_quepid_table(file: TextFile) -> bool:
    return any(map(_QUEPID_HEADER.match, file.head()[:20_000].split("\n")[: limits.HEADER_LINES]))


def quepid_rows(file: TextFile) -> Entries:
    """Yield only Quepid's own columns. The documents' fields follow them, and may have any name."""
    table = sniff_table(file, _QUEPID_TABLE)
    if table.separator == ",":
        fixed = _QUEPID_CELL.sub(_fix_quoting, file.whole(limits.WHOLE_JSON_BYTES))
        table = sniff_table(file.derived([fixed.encode()]), _QUEPID_TABLE)
    at = find_roles(table.header or (), _QUEPID_ROLES)
    if "snapshot" in at:
        at.pop("rating", None)
    for line, cells in table.rows():
        # The row of a query with no results ends early.
        if at["query"] < len(cells) < table.width and not any(cells[at["query"] + 1 :]):
            cells += [""] * (table.width - len(cells))
        table.check_width(line, cells)
        yield line, {role: cells[index] for role, index in at.items()}


def _fix_quoting(cell: re.Match[str]) -> str:
    """Put quotes around a cell that has doubled ones, which older releases of Quepid do only for a comma."""
    is_doubled = not cell["quoted"] and '"' in cell[0] and '"' not in cell[0].replace('""', "")
    return f'"{cell[0]}"' if is_doubled else cell[0]
