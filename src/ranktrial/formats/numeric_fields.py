"""Finding the columns of a CSV corpus that hold numbers, so that a range or a sort compares them as numbers."""

import re
from collections.abc import Callable, Collection

from ranktrial.core.records import Json, NumberColumn
from ranktrial.formats.columns import words_in

_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]{0,14})(?:\.[0-9]+)?(?:[eE][-+][0-9]{1,2})?|-?\.[0-9]+")
"""A leading zero or plus, or more digits than a double holds, makes a cell a code."""
_NO_VALUE = {"", "-", "na", "n/a", "#n/a", "nan", "null", "none", "\\n"}
_NAMES_A_CODE = re.compile(
    r"u?ids?|no|nr|.*(code|number|nummer)|sku|ean|upc|gtin|isbn|mpn|zip|plz|.*phone|model|version"
)
_MOST_SHAPES = 1000
_DIGITS_ALIKE = str.maketrans("23456789", "11111111")


class NumericFields:
    """The columns in which every filled cell, in all the files of a corpus, is plainly a number."""

    def __init__(self, survey: Callable[[Callable[[Json, Collection[str]], Json]], object]) -> None:
        """`survey` reads the whole corpus, and calls the function that it is given on each row."""
        self._survey = survey
        self._shapes: dict[str, set[str]] = {}
        """One cell of each shape in each column, which is enough to show its decimal mark."""
        self._texts: set[str] = set()
        self._columns: dict[str, tuple[NumberColumn[int], bool]] | None = None

    def typed(self, row: Json, kept: Collection[str]) -> Json:
        """Return the row with numbers in its numeric columns. Those in `kept` stay as they are."""
        if self._columns is None:
            self._note(row, kept)
            if self._shapes.keys() <= self._texts:
                return row  # Most corpora have no such column, and are read only once.
            self._survey(self._note)
            self._columns = {name: found for name in self._shapes if (found := self._as_numbers(name))}
        return row | {name: _number(row[name], *how) for name, how in self._columns.items() if name in row}

    def _note(self, row: Json, kept: Collection[str]) -> Json:
        for name, cell in row.items():
            if name in self._texts:
                continue
            if name not in self._shapes and (name in kept or _is_code(name)):
                self._texts.add(name)
                continue
            shapes = self._shapes.setdefault(name, set())
            if cell.lower() in _NO_VALUE:
                continue
            if len(shapes) > _MOST_SHAPES or not re.fullmatch(r"[-+\u2212\d.,'\u2019\seE]{1,40}", cell):
                self._texts.add(name)
            else:
                shapes.add(re.sub(r"(?<=\d)\d", "1", cell.translate(_DIGITS_ALIKE)))
        return row

    def _as_numbers(self, name: str) -> tuple[NumberColumn[int], bool] | None:
        """Return how a column writes its numbers and whether all are whole, or None if it has others or is unclear."""
        column = NumberColumn(enumerate(self._shapes[name]))
        plain = [str(column.plain(cell)) for cell in self._shapes[name]]
        is_unclear = column.ambiguous or len(column.shown) > 1
        if name in self._texts or not plain or is_unclear or not all(map(_NUMBER.fullmatch, plain)):
            return None
        return column, all(cell.lstrip("-").isdecimal() for cell in plain)


def _is_code(name: str) -> bool:
    words = [word for word in words_in(name) if not word.isdecimal()]
    return bool(words and _NAMES_A_CODE.fullmatch(words[-1]))


def _number(cell: str, column: NumberColumn[int], is_whole: bool) -> float | None:
    """Parse a cell. A column with any fraction has floats throughout, as an engine types a field by its first value."""
    if cell.lower() in _NO_VALUE:
        return None
    return (int if is_whole else float)(str(column.plain(cell)))
