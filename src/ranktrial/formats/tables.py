"""Delimited text: finding its separator, header and first row, and splitting its lines."""

import csv
import io
import re
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice

from ranktrial.core.warnings import note
from ranktrial.errors import counted, shorten
from ranktrial.formats import limits
from ranktrial.formats.cells import is_number
from ranktrial.formats.columns import Columns, Roles, find_roles, with_known_names
from ranktrial.formats.markup import what_it_is
from ranktrial.formats.paths import Rows, Table
from ranktrial.formats.roles import is_like_an_id
from ranktrial.formats.text_file import TextFile

_IN_QUOTES = r'(?>[^"]|"")*+'
_WHOLE_CELLS = rf'(?>(?:"{_IN_QUOTES}"|(?!")[^\t\n]*+)\t)*+'
_OPENS_QUOTE = re.compile(rf'{_WHOLE_CELLS}"{_IN_QUOTES}')
_KEEPS_QUOTE_OPEN = re.compile(rf'{_IN_QUOTES}(?:"\t{_WHOLE_CELLS}"{_IN_QUOTES})?')


def _quoted_groups(lines: Iterable[str]) -> Iterator[list[str]]:
    """Group tab-separated lines: each is alone, or with the lines over which its quoted cell continues."""
    rest, put_back = iter(lines), deque[str]()

    def next_line() -> str | None:
        return put_back.popleft() if put_back else next(rest, None)

    while (line := next_line()) is not None:
        group, size = [line], 0
        is_open = '"' in line and _OPENS_QUOTE.fullmatch(line) is not None
        while is_open and size <= limits.RECORD_BYTES and (more := next_line()):
            group.append(more)
            size += len(more)
            is_open = _KEEPS_QUOTE_OPEN.fullmatch(more) is not None
        if len(group) > 1 and (is_open or _csv_cells(group) is None):
            put_back.extendleft(reversed(group[1:]))
            del group[1:]
        yield group


def _csv_cells(group: list[str]) -> list[str] | None:
    """Parse tab-separated lines as one row. Return None if no CSV writer could have quoted them so."""
    csv.field_size_limit(max(csv.field_size_limit(), 2 * limits.RECORD_BYTES))
    try:
        [cells] = csv.reader(group, delimiter="\t", strict=True)
    except (csv.Error, ValueError):
        return None
    return [cell.strip() for cell in cells]


def _lines_like_rows(group: list[str], width: int) -> list[bool]:
    """Return, for each line that is not blank, whether it has the tabs of a whole row."""
    return [line.count("\t") >= width - 1 for line in group if line.strip()]


SPACES = " "
_SAMPLE_LINES = 200
_FEWEST_LINES = 3
_QUOTED = re.compile(r'"((?>[^"]|"")*+)"')
_SPACED_CELL = re.compile(r'"(?>[^"]|"")*+"(?![^ \t])|[^ \t]+')
_GAP = re.compile(r"[ \t]+")


@dataclass(frozen=True)
class TableKind:
    """A description of one kind of table, by which its header and its columns are recognised."""

    expected: str
    roles: Roles
    is_header: Callable[[dict[str, int]], bool]
    """Says whether a line that names these roles is the header."""
    positions: Callable[[list[str]], dict[str, int] | None]
    """A function that finds each role's index in a row with no header, or returns None if the row does not fit."""
    free_text: bool = False
    """Cells hold prose, so spaces never separate and quotes may be part of the text."""
    is_partial_header: Callable[[dict[str, int]], bool] | None = None
    """Picks the header if no line passes `is_header`, so that the reader can say which column is missing."""
    columns: Columns | None = None
    """The columns that the user names. With these, a header may also be one that has no known name."""

    def roles_in(self, names: Sequence[str]) -> dict[str, int]:
        named = self.columns.in_header(names, self.roles) if self.columns else {}
        return with_known_names(named, names, self.roles)


@dataclass(frozen=True)
class DelimitedFile:
    """A table whose layout is known. `columns` holds each role's index, and `first_line` is the first row's."""

    file: TextFile
    separator: str
    first_line: int
    columns: dict[str, int]
    width: int
    header: list[str] | None
    free_text: bool
    csv_quoting: bool = False
    """Whether the file is tab-separated and was quoted by a CSV writer."""

    @property
    def is_trec(self) -> bool:
        """Whether the table may have comments and escaped ids. Among query texts, a leading # is just text."""
        keyed_by_text = self.separator == "\t" and "query" in self.columns
        return self.separator in (SPACES, "\t") and not self.free_text and not keyed_by_text

    @property
    def quotes_may_span_lines(self) -> bool:
        return self.separator not in (SPACES, "\t") or self.csv_quoting

    def rows(self, lines: Iterable[str] | None = None, start: int = 1) -> Iterator[tuple[int, list[str]]]:
        """Yield the line and the cells of each row that is not empty, from the whole file or from `lines`."""
        if lines is None:
            lines = self.file.lines(limits.RECORD_BYTES if self.free_text else limits.TABLE_LINE_BYTES)
        skipped = max(0, self.first_line - start)
        for number, cells in self._split(islice(lines, skipped, None), start + skipped):
            while len(cells) > self.width and not cells[-1]:
                cells.pop()
            if any(cells) and cells != self.header:
                yield number, cells

    def named_table(self, rows: Rows, wanted: Iterable[str]) -> Table:
        """Return some rows under the header. `wanted` are the paths that may reach into their cells."""
        table = Table(self.file, self.header or [], rows, header_line=self.first_line - 1)
        return table.with_cells_opened(self.columns.values(), wanted)

    def check_width(self, line: int, cells: list[str]) -> None:
        """Refuse a row that has too few or too many cells."""
        if len(cells) < self.width:
            has_no_break_space = self.separator == SPACES and any("\u00a0" in cell for cell in cells)
            advice = "It has a no-break space; use a plain one." if has_no_break_space else "Is the line cut short?"
        elif len(cells) > self.width and self.file.is_workbook:
            advice = "Give the further column a header, or clear it."
        elif len(cells) > self.width:
            advice = "Put a value that holds the separator in double quotes."
        else:
            return
        shown = shorten(self.separator.join(cells), 60)
        raise self.file.error(line, f"expected {self.width} columns, found {len(cells)} in {shown!r}. {advice}")

    def _cells_of(self, line: str) -> list[str]:
        """Split one line. A tab between quotes belongs to its cell where only that gives the header's width."""
        cells = _split_line(line, self.separator, self.free_text)
        if len(cells) > self.width and self.separator == "\t" and self.header and '"' in line:
            quoted = _csv_cells([line])
            if quoted and len(_trimmed(quoted)) <= self.width < len(_trimmed(cells)) and len(quoted) >= self.width:
                return quoted
        return cells

    def _split(self, lines: Iterable[str], start: int) -> Iterator[tuple[int, list[str]]]:
        if self.separator == "\t" and self.free_text:
            yield from self._split_prose(lines, start)
            return
        if not self.quotes_may_span_lines:
            is_trec = self.is_trec
            for number, line in enumerate(lines, start):
                if len(line) > limits.TABLE_LINE_BYTES:
                    raise self.file.too_long(number, limits.TABLE_LINE_BYTES)
                if not (is_trec and line.lstrip().startswith("#")):
                    cells = self._cells_of(line)
                    # TREC files mix tabs and spaces freely.
                    is_mixed = is_trec and self.separator == "\t" and (len(cells) < self.width or "" in cells)
                    spaced = _split_line(line, SPACES) if is_mixed else cells
                    yield number, spaced if len(spaced) >= self.width else cells
            return
        csv.field_size_limit(max(csv.field_size_limit(), limits.RECORD_BYTES))
        reader = csv.reader(lines, delimiter=self.separator, skipinitialspace=True, strict=True)
        number = start
        try:
            for cells in reader:
                if start + reader.line_num > number + 1 and limits.is_past_record_limit(cells):
                    raise self.file.too_long(number, limits.RECORD_BYTES)
                if not (len(cells) == 1 < self.width and cells[0].startswith("# ")):
                    yield number, [cell.strip() for cell in cells]
                number = start + reader.line_num
        except csv.Error as error:
            if "field limit" in str(error):
                raise self.file.too_long(number, limits.RECORD_BYTES) from None
            advice = "Put the whole cell in quotes, and double those inside it."
            raise self.file.error(number, f"broken CSV quoting ({error}). {advice}") from None

    def _split_prose(self, lines: Iterable[str], number: int) -> Iterator[tuple[int, list[str]]]:
        """Split tab-separated text, whose quotes may be a CSV writer's or the text's own."""
        told: set[bool] = set()
        for group in _quoted_groups(lines):
            if '"' not in group[0]:
                yield number, [cell.strip() for cell in group[0].split("\t")]
                number += 1
                continue
            if len(group) > 1 and limits.is_past_record_limit(group):
                raise self.file.too_long(number, limits.RECORD_BYTES)
            is_one_row = _is_one_row(group, self) if len(group) > 1 else self.csv_quoting
            if is_one_row not in told and any(_lines_like_rows(group[1:], self.width)):
                place = f"a quote opens on line {number} and closes on line {number + len(group) - 1}"
                if is_one_row:
                    self.file.warn(f"{place}, and its lines were read as one cell. If they are rows, give JSON Lines.")
                else:
                    note(f"{self.file.name}: {place}, and lines like these were read as rows of their own.")
                told.add(is_one_row)
            cells = _csv_cells(group) if is_one_row else None
            if cells is not None:
                yield number, cells
            else:
                yield from ((at, self._cells_of(line)) for at, line in enumerate(group, number))
            number += len(group)


def _split_line(line: str, separator: str, free_text: bool = False) -> list[str]:
    if separator == SPACES:
        line = line.strip()
        cells = [_unquote(c) for c in _SPACED_CELL.findall(line)] if '"' in line else _GAP.split(line)
        return cells if line.isascii() else [cell.strip() for cell in cells if not cell.isspace()]
    if separator == "\t":
        cells = [cell.strip() for cell in line.split("\t")]
        # In prose, "exact phrase" keeps its quotes unless doubled ones show that a CSV writer added them.
        return [_unquote(c) if not free_text or '""' in c else c for c in cells] if '"' in line else cells
    if separator not in line and '"' not in line:
        return [line.strip()]
    try:
        return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True))]
    except (csv.Error, StopIteration):
        return [line]


def _unquote(cell: str) -> str:
    match = _QUOTED.fullmatch(cell)
    return match[1].replace('""', '"') if match else cell


def _trimmed(cells: list[str]) -> list[str]:
    """Return the cells without the trailing empty ones."""
    return cells[: max((index + 1 for index, cell in enumerate(cells) if cell), default=0)]


def sniff_table(file: TextFile, kind: TableKind) -> DelimitedFile:
    """Find a table's separator, header and first row, or refuse a file that is not of this kind."""
    if found := what_it_is(file.head()):
        raise file.error(None, f"this is {found}. Expected {kind.expected}.")
    numbered = ((n, line) for n, line in enumerate(file.head().split("\n"), 1) if line.strip(" \t\r,;"))
    sample = list(islice(numbered, _SAMPLE_LINES * 10))
    separators = [","] if file.is_workbook else ["\t", ";", ",", "|", *(() if kind.free_text else (SPACES,))]
    table = _with_header(file, kind, sample, separators)
    uncommented = [(number, line) for number, line in sample if not line.startswith("#")]
    visible = [one for one in separators if one != SPACES]
    if table is None and kind.is_partial_header:
        table = _with_header(file, replace(kind, is_header=kind.is_partial_header), uncommented, visible)
    if table is None and kind.columns is not None:
        table = _with_unknown_header(file, kind, uncommented[:_SAMPLE_LINES], visible)
    table = table or _without_header(file, kind, sample, separators)
    return replace(table, csv_quoting=True) if table.separator == "\t" and _has_csv_quoting(table) else table


def _with_header(
    file: TextFile, kind: TableKind, sample: list[tuple[int, str]], separators: list[str]
) -> DelimitedFile | None:
    for index, (number, line) in enumerate(sample[: limits.HEADER_LINES]):
        below = list(islice((text for _, text in sample[index + 1 :] if not text.startswith("#")), 5))
        for separator in separators:
            cells = _trimmed(_split_line(line.lstrip("# "), separator))
            columns = kind.roles_in(cells)
            if not kind.is_header(columns):
                continue
            above = [_trimmed(_split_line(text, separator)) for _, text in sample[:index] if not text.startswith("#")]
            if kind.free_text and any(len(row) >= len(cells) for row in above):
                continue  # This is a row of data whose text happens to be a column's name.
            if not kind.free_text and any(kind.positions(row) and len(row) == len(cells) for row in above):
                continue  # Rows with no header came first.
            if len(cells) > 1 and below and separator != SPACES and all(separator not in text for text in below):
                continue  # The rows have another separator.
            if len(cells) == 1 and any(len(_trimmed(_split_line(text, "\t"))) > 1 for text in below):
                continue  # This is a title above wider rows.
            if line.startswith("#") and below and len(_split_line(below[0], separator)) != len(cells):
                continue  # This is a comment that only mentions the columns.
            if len(cells) == 1 and below and any(_begins_with_header(below, other, kind.roles) for other in ";,"):
                continue  # This is a title that is also a column's name.
            return DelimitedFile(file, separator, number + 1, columns, len(cells), cells, kind.free_text)
    return None


def _with_unknown_header(
    file: TextFile, kind: TableKind, sample: list[tuple[int, str]], separators: list[str]
) -> DelimitedFile | None:
    """Find a header by its shape: the first full line, if it has only words and stands above a column of numbers."""
    for separator in separators:
        rows = [(number, _trimmed(_split_line(line, separator))) for number, line in sample]
        width = max(Counter(len(cells) for _, cells in rows).items(), key=lambda seen: seen[::-1], default=(0,))[0]
        full = [(number, cells) for number, cells in rows if len(cells) >= width]
        if width < 2 or len(full) < _FEWEST_LINES or any(map(is_number, full[0][1])):
            continue
        number, header = full[0]
        columns = list(zip(*(cells for _, cells in full[1:] if len(cells) == len(header)), strict=True))
        repeats = any(_is_like(name, column) for name, column in zip(header, columns, strict=False))
        if not repeats and any(any(column) and all(map(is_number, filter(None, column))) for column in columns):
            roles = kind.roles_in(header)
            return DelimitedFile(file, separator, number + 1, roles, len(header), header, kind.free_text)
    return None


def _is_like(cell: str, column: Sequence[str]) -> bool:
    """Return whether a cell occurs in the column too, or is a code among codes."""
    is_code = is_like_an_id(cell) and any(map(str.isdecimal, cell))
    return cell in column or (is_code and any(is_like_an_id(one) and not is_number(one) for one in column))


def _begins_with_header(lines: list[str], separator: str, roles: Roles) -> bool:
    named = len(find_roles(_split_line(lines[0], separator), roles))
    return named > 1 or (named == 1 and len(lines) > 1 and all(separator in line for line in lines))


def _without_header(
    file: TextFile, kind: TableKind, sample: list[tuple[int, str]], separators: list[str]
) -> DelimitedFile:
    rows = [(n, line) for n, line in sample if kind.free_text or not line.lstrip().startswith("#")][:_SAMPLE_LINES]
    if not rows:
        raise file.error(None, f"the file holds no data. Expected {kind.expected}.")
    split = {one: [_trimmed(_split_line(line, one)) for _, line in rows] for one in separators}
    separator = max(separators, key=lambda one: sum(kind.positions(cells) is not None for cells in split[one]))
    # Tabs keep the spaces inside ids, and are never there by chance.
    if "\t" in split and kind.positions(split["\t"][0]) and (kind.free_text or separator == SPACES):
        separator = "\t"
    first = split[separator][0]
    columns = kind.positions(first) or next(filter(None, map(kind.positions, split[separator])), None)
    if columns is None:
        widest = max((cells[0] for cells in split.values()), key=len)
        found = f"{counted(len(widest), 'column')} in {shorten(rows[0][1].strip(), 80)!r}"
        raise file.error(rows[0][0], f"cannot read the {found}. Expected {kind.expected}.")
    # The first row may itself be the broken one; its error then names it.
    start = rows[0][0] if separator in (SPACES, "\t") or sample[0][1].startswith("# ") else sample[0][0]
    return DelimitedFile(file, separator, start, columns, max(columns.values()) + 1, None, kind.free_text)


def _has_csv_quoting(table: DelimitedFile) -> bool:
    """Return whether all first cells are quoted, or a quoted cell covers lines that are not rows themselves."""
    lines = io.StringIO(table.file.head(), newline="\n").readlines()[table.first_line - 1 :]
    if not table.free_text or not any('"' in line for line in lines):
        return False
    if all(line.startswith('"') for line in lines[:_SAMPLE_LINES] if line.strip()):
        return table.width > 1
    groups = [group for group in _quoted_groups(lines) if len(group) > 1]
    return any(_is_one_row(group, table) and len(_csv_cells(group) or ()) == table.width for group in groups)


def _is_one_row(group: list[str], table: DelimitedFile) -> bool:
    """Return whether lines in quotes are one row. Between two stray quotes there would be only whole rows."""
    has_quoted_id = table.header is None and _QUOTED.fullmatch(group[0].partition("\t")[0]) is not None
    return has_quoted_id or table.width == 1 or not all(_lines_like_rows(group, table.width))
