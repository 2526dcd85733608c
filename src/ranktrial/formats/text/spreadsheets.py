"""CSV that a spreadsheet opens without running any of its cells."""

import csv
import io
from collections.abc import Iterable


def spreadsheet_csv(rows: Iterable[Iterable[object]], separator: str = ",") -> str:
    """Return rows as CSV that a spreadsheet opens without running any cell as a formula."""
    return "".join(_csv_line(row, separator) for row in rows)


def _csv_line(row: Iterable[object], separator: str) -> str:
    text = io.StringIO()
    cells = [_spreadsheet_safe(cell) if isinstance(cell, str) else cell for cell in row]
    # csv quotes a lone carriage return only if its own line end has one. Unquoted, it would start a new row.
    csv.writer(text, delimiter=separator, lineterminator="\r\n").writerow(cells)
    return text.getvalue().removesuffix("\r\n") + "\n"


def _spreadsheet_safe(text: str) -> str:
    """Put a space before what a spreadsheet would run as a formula, as Quepid does."""
    return " " + text if text.lstrip().startswith(("=", "+", "-", "@")) else text
