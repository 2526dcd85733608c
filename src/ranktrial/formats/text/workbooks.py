"""An Excel workbook's first sheet as CSV, so that every reader of tables takes it."""

import csv
import io
import re
import warnings
from collections.abc import Iterator
from contextlib import closing
from datetime import datetime, time
from itertools import chain
from typing import Any

from ranktrial.errors import InputError, shorten, some_of
from ranktrial.formats.text.archives import member_names
from ranktrial.formats.text.cells import BadValue
from ranktrial.formats.text.packing import check_expansion
from ranktrial.formats.text.text_file import TextFile

_EXCEL_MAX_ROWS = 1 << 20


def first_sheet(file: TextFile) -> TextFile:
    """Return a workbook's first visible, non-empty sheet as CSV, which every reader of tables takes."""
    from openpyxl import load_workbook

    if not any(name.startswith("xl/workbook") and name.endswith(".xml") for name in member_names(file)):
        raise file.error(None, "it is an office document, but no .xlsx workbook. Save it as that, or as CSV.")
    try:
        with warnings.catch_warnings(), file.path.open("rb") as stream:
            warnings.simplefilter("ignore")  # openpyxl warns of styles and the like that it drops.
            with closing(load_workbook(stream, read_only=True, data_only=True, keep_links=False)) as book:
                visible = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
                filled = [sheet for sheet in visible if any(_sheet_rows(sheet, set()))]
                if not filled:
                    raise file.error(None, "the workbook is empty. Check that whatever wrote it finished.")
                blank: set[str] = set()
                name = f"{file.name}, sheet {shorten(filled[0].title)!r}"
                table = file.derived(_sheet_as_csv(filled[0], file, blank), name)
            if blank:
                with closing(load_workbook(stream, read_only=True, keep_links=False)) as book:
                    _refuse_uncomputed_formulas(book[filled[0].title], blank)
    except InputError:
        raise
    except BadValue as fault:
        raise file.error(None, str(fault)) from None
    except Exception as error:  # openpyxl raises all kinds of errors for a damaged part.
        raise file.error(None, f"the workbook is damaged ({shorten(str(error))}). Save it again.") from None
    if len(filled) > 1:
        others = some_of(sheet.title for sheet in filled[1:])
        file.warn(f"only the sheet {filled[0].title!r} was read, not {others}. To read another, move it to the front.")
    table.is_workbook = True
    return table


def _refuse_uncomputed_formulas(sheet: Any, blank: set[str]) -> None:
    """Refuse a formula that a script wrote and no spreadsheet computed, since its cell would look empty."""
    sheet.reset_dimensions()
    for cell in chain.from_iterable(sheet.iter_rows()):
        if cell.data_type == "f" and cell.coordinate in blank:
            raise BadValue(f"the formula in {cell.coordinate} was never computed. Open it in Excel, and save it.")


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


def _sheet_as_csv(sheet: Any, file: TextFile, blank: set[str]) -> Iterator[bytes]:
    """Yield the sheet's CSV lines. Each is padded to the widest row above it, which is usually the header."""
    packed_size, plain_size, width = file.path.stat().st_size, 0, 0
    for cells in _sheet_rows(sheet, blank):
        width = max(width, len(cells))
        line = io.StringIO()
        csv.writer(line).writerow(cells + [""] * (width - len(cells)) if cells else [])
        plain_size += line.tell()
        check_expansion(packed_size, plain_size)
        yield line.getvalue().encode(errors="replace")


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
