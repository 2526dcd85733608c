"""Excel workbooks, whose sheets become CSV, which every reader of tables takes."""

import csv
import io
import re
import warnings
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from datetime import datetime, time
from itertools import chain, islice
from typing import Any, NamedTuple

from ranktrial.core.warnings import note
from ranktrial.errors import InputError, shorten, some_of
from ranktrial.formats import limits
from ranktrial.formats.cells import BadValue, is_number
from ranktrial.formats.columns import plain_name
from ranktrial.formats.text_file import TextFile, check_expansion

_EXCEL_MAX_ROWS = 1 << 20


class _Sheet(NamedTuple):
    cells: Any
    header_row: int
    names: list[str]
    """The cells of its first full row, or none if that row has a number and so is no header."""

    @property
    def header(self) -> list[str]:
        return list(map(plain_name, self.names))

    def continues(self, first: "_Sheet") -> bool:
        """Return whether it has the first sheet's columns. Either may have more, such as a rater's comments."""
        ours, theirs = set(self.header), set(first.header)
        is_start = len(ours) > 2 and ours == set(first.header[: len(ours)])
        return bool(theirs) and (ours == theirs or (len(theirs) > 1 and ours > theirs) or is_start)


def workbook_tables(file: TextFile, only_first: bool) -> list[TextFile]:
    """Return the visible sheets as tables, in which the sheets that have the same header are joined."""
    blank: dict[str, set[str]] = {}
    with _opened(file, data_only=True) as book:
        groups: list[list[_Sheet]] = []
        for sheet in map(_with_header, _filled_sheets(book)):
            group = next((group for group in groups if sheet.continues(group[0])), None)
            if group is None:
                groups.append([sheet])
            else:
                group.append(sheet)
        if not groups:
            raise file.error(None, "the workbook is empty. Check that whatever wrote it finished.")
        if only_first:
            _refuse_near_matches([group[0] for group in groups], file)
        tables = [_joined(group, file, blank) for group in groups[: 1 if only_first else None]]
    if any(blank.values()):
        with _opened(file, data_only=False) as book:
            for title, cells in blank.items():
                _refuse_uncomputed_formulas(book[title], cells)
    if only_first and len(groups) > 1:
        read, others = (some_of(sheet.cells.title for sheet in chain(*part)) for part in (groups[:1], groups[1:]))
        file.warn(f"only {read} was read, not {others}, with other columns. To read a sheet, move it to the front.")
    return tables


def _refuse_near_matches(sheets: list[_Sheet], file: TextFile) -> None:
    """Refuse a sheet that only begins as the first does. It probably holds more of the table, which would be lost."""
    first, *others = sheets
    for sheet in others:
        if len(sheet.header) > 1 and sheet.header[:2] == first.header[:2]:
            cause = (
                f"the sheet {sheet.cells.title!r} begins with the columns of {first.cells.title!r}, and then differs"
            )
            raise file.error(None, f"{cause}. Give both the same header, or hide one.")


@contextmanager
def _opened(file: TextFile, data_only: bool) -> Iterator[Any]:
    from openpyxl import load_workbook

    try:
        with (
            warnings.catch_warnings(action="ignore"),  # openpyxl warns of styles.
            file.path.open("rb") as stream,
            closing(load_workbook(stream, read_only=True, data_only=data_only, keep_links=False)) as book,
        ):
            yield book
    except InputError:
        raise
    except BadValue as fault:
        raise file.error(None, str(fault)) from None
    except Exception as error:  # openpyxl raises all kinds of errors for a damaged part.
        raise file.error(None, f"the workbook is damaged ({shorten(str(error))}). Save it again.") from None


def _filled_sheets(book: Any) -> list[Any]:
    return [sheet for sheet in book.worksheets if sheet.sheet_state == "visible" and any(_sheet_rows(sheet, set()))]


def _with_header(sheet: Any) -> _Sheet:
    """Find a sheet's header, which may stand below a title, as the first of its widest rows."""
    filled = ((number, cells) for number, cells in enumerate(_sheet_rows(sheet, set()), 1) if cells)
    number, cells = max(islice(filled, limits.HEADER_LINES), key=lambda row: sum(map(bool, row[1])))
    return _Sheet(sheet, number, [] if any(map(is_number, cells)) else cells)


def _joined(sheets: list[_Sheet], file: TextFile, blank: dict[str, set[str]]) -> TextFile:
    """Return the first sheet as CSV, followed by the rows of the others in the order of its columns and then theirs."""
    first, names = sheets[0], [f"{file.name}, sheet {shorten(sheet.cells.title)!r}" for sheet in sheets]
    further = {plain_name(name): name for sheet in sheets[1:] for name in sheet.names}
    header = [*first.names, *(name for plain, name in further.items() if plain not in first.header)]
    starts: list[tuple[int, str, int]] = []

    def lines() -> Iterator[bytes]:
        packed_size, plain_size, line = file.path.stat().st_size, 0, 1
        for sheet, name in zip(sheets, names, strict=True):
            rows: Iterable[list[str]] = _sheet_rows(sheet.cells, blank.setdefault(sheet.cells.title, set()))
            if sheet is first:
                rows = (header if header and row == first.header_row else cells for row, cells in enumerate(rows, 1))
            else:
                starts.append((line, name, sheet.header_row + 1))
                rows = _rearranged(islice(rows, sheet.header_row, None), sheet.header, list(map(plain_name, header)))
            for text in _csv_lines(rows):
                plain_size, line = plain_size + len(text), line + text.count("\n")
                check_expansion(packed_size, plain_size)
                yield text.encode(errors="replace")

    table = file.derived(lines(), names[0])
    table.is_workbook, table.later_parts = True, starts
    if starts:
        note(f"{file.name}: the sheets {some_of(sheet.cells.title for sheet in sheets)} were read as one table.")
    return table


def _rearranged(rows: Iterable[list[str]], header: list[str], wanted: list[str]) -> Iterator[list[str]]:
    # Two columns may have one name, so one that stands in the right place stays there.
    sources = [
        at if header[at : at + 1] == [name] else header.index(name) if name in header else None
        for at, name in enumerate(wanted)
    ]
    for cells in rows:
        yield [cells[at] if at is not None and at < len(cells) else "" for at in sources] if cells else []


def _csv_lines(rows: Iterable[list[str]]) -> Iterator[str]:
    """Yield each row padded to the widest one above it, which is usually the header."""
    width = 0
    for cells in rows:
        width = max(width, len(cells))
        line = io.StringIO()
        csv.writer(line).writerow(cells + [""] * (width - len(cells)) if cells else [])
        yield line.getvalue()


def _refuse_uncomputed_formulas(sheet: Any, blank: set[str]) -> None:
    """Refuse a formula that a script wrote and no spreadsheet computed, since its cell would look empty."""
    sheet.reset_dimensions()
    for cell in chain.from_iterable(sheet.iter_rows()):
        if cell.data_type == "f" and cell.coordinate in blank:
            cause = f"the formula in {cell.coordinate} of {sheet.title!r} was never computed"
            raise BadValue(f"{cause}. Open it in Excel, and save it.")


def _sheet_rows(sheet: Any, blank: set[str]) -> Iterator[list[str]]:
    """Yield each row's texts without the trailing empty ones, and add the cells with no value to `blank`."""
    sheet.reset_dimensions()  # Some writers state too few rows.
    for number, row in enumerate(sheet.iter_rows(), 1):
        if number > _EXCEL_MAX_ROWS:
            raise BadValue("it has more rows than Excel allows. Save it again.")
        cells = ["" if cell.value is None else _cell_text(cell) for cell in row]
        blank.update(c.coordinate for c in row if c.value is None and c.data_type == "n" and hasattr(c, "row"))
        while cells and not cells[-1]:
            cells.pop()
        yield cells


def _cell_text(cell: Any) -> str:
    """Return a cell as Excel shows it: 7 and not 7.0, and 007 where its format has those zeros."""
    value = cell.value
    if isinstance(value, datetime):
        return value.date().isoformat() if value.time() == time() else value.isoformat()
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if type(value) is int and re.fullmatch("0+", cell.number_format):
        return str(value).zfill(len(cell.number_format))
    return str(value)
