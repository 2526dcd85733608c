"""CSV that a spreadsheet opens without running any of its cells."""

import csv
import io
from collections.abc import Iterable


def spreadsheet_csv(rows: Iterable[Iterable[object]], separator: str = ",") -> str:
    return "".join(_line(row, separator) for row in rows)


def _line(row: Iterable[object], separator: str) -> str:
    """csv quotes a lone carriage return only if its own line end holds one. Unquoted, it would start a new row."""
    text = io.StringIO()
    cells = [_spreadsheet_safe(cell) if isinstance(cell, str) else cell for cell in row]
    csv.writer(text, delimiter=separator, lineterminator="\r\n").writerow(cells)
    return text.getvalue().removesuffix("\r\n") + "\n"


def _spreadsheet_safe(text: str) -> str:
    """Quepid's own guard: a leading space stops a spreadsheet from running the cell."""
    return " " + text if text.lstrip().startswith(("=", "+", "-", "@")) else text
