"""A spreadsheet saves the id 007 as 7, and a long number as 8.57E+11. A sheet's `key` column keeps the true ones."""

import math
import re
from urllib.parse import quote, unquote

from ranktrial.formats.text.cells import is_number

KEY = "key"
"""The column that keeps a pair's true ids, since a spreadsheet saves 007 as 7, and a long number as 8.57E+11."""
_PAIR_KEY = re.compile(r"pair:([^/]+)/([^/]+)")
_MONTH = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
_FRAGILE = re.compile(
    rf"""(?![1-9]\d{{0,10}}$) [$(]? \.? \d [\d.,/:e%)+\ -]*  # a number, a time or a date, but no short whole number
    | ({_MONTH}) [a-z]* [-/\ ]? \d+ | \d+ [-/\ ]? ({_MONTH}) .*
    | true | false | [-=+@'\s] .* | .* \s
    | .* [^\ -~] .*  # lost when the sheet is saved in another encoding""",
    re.IGNORECASE | re.VERBOSE | re.DOTALL,
)


def pair_key(query: str, doc: str) -> str:
    """Return the cell of a sheet's `key` column. `query` is the query's id or, if it has none, its text."""
    return f"pair:{quote(query, safe='')}/{quote(doc, safe='')}"


def is_fragile(text: str) -> bool:
    """Return whether a spreadsheet may change this cell on saving."""
    return text != "0" and _FRAGILE.fullmatch(text) is not None


def restored(query: str, doc: str, key: str) -> tuple[str, str]:
    """Return a row's query and document, with any change undone that a spreadsheet could have made.

    Any other change is a person's, and is kept.
    """
    found = _PAIR_KEY.fullmatch(key)
    if found is None:
        return query, doc
    return _restored_cell(query, unquote(found[1])), _restored_cell(doc, unquote(found[2]))


def _restored_cell(cell: str, original: str) -> str:
    if is_number(cell) and original.isdecimal() and is_number(original):
        tolerance = 0.005 if "E" in cell else 1e-14  # 8.57E+11 keeps three digits, and a plain number fifteen.
        return original if math.isclose(float(cell.replace(",", ".")), float(original), rel_tol=tolerance) else cell
    return original if is_fragile(original) else cell
