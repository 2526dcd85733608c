"""Numbers as spreadsheets write them. Only its column can show whether 1,200 means 1200 or 1.2."""

import re
from collections.abc import Iterable
from typing import Generic, TypeVar

Location = TypeVar("Location")
_AMBIGUOUS = re.compile(r"[-+\u2212]?[1-9][0-9]{0,2}([.,])[0-9]{3}")
_GROUPED = re.compile(r"[-+\u2212]?[1-9][0-9]{0,2}([.,'\u2019\s])[0-9]{3}(?>\1[0-9]{3})*+(?:(?!\1)([.,])[0-9]+)?")
_FRACTION = re.compile(r"[-+\u2212]?[0-9]*([.,])[0-9]+(?:[eE][-+]?[0-9]+)?")
_OTHER_MARK = {".": ",", ",": "."}


def may_be_thousands(text: str, mark: str) -> bool:
    """Return whether the mark could be either a thousands separator or a decimal mark in the text, as in 1,200."""
    found = _AMBIGUOUS.fullmatch(text)
    return found is not None and found[1] == mark


def needs_its_column(text: str) -> bool:
    """Return whether a cell has a comma or groups of digits, which only a NumberColumn can read safely."""
    return "," in text or (_GROUPED.fullmatch(text) is not None and not may_be_thousands(text, "."))


class NumberColumn(Generic[Location]):
    """A column of numbers, whose cells together show which mark is decimal and which separates thousands."""

    def __init__(self, cells: Iterable[tuple[Location, object]]) -> None:
        self.shown: dict[str, Location] = {}
        """Each mark that some cell proves to be decimal, with the location of the first such cell."""
        self.unsure: dict[str, tuple[Location, str]] = {}
        """For each mark, the location and text of the first cell that could be read either way."""
        self._all_unsure = True
        for location, cell in cells:
            if not isinstance(cell, str):
                self._all_unsure &= cell is None or (isinstance(cell, int | float) and not cell)
                continue
            text = cell.strip()
            if found := _AMBIGUOUS.fullmatch(text):
                self.unsure.setdefault(found[1], (location, text))
            elif text not in ("", "0"):
                self._all_unsure = False
                if mark := _decimal_mark(text):
                    self.shown.setdefault(mark, location)

    @property
    def is_one_scale(self) -> bool:
        """Whether both readings give the cells the same order and proportions."""
        return self._all_unsure and len(self.unsure) == 1

    @property
    def ambiguous(self) -> tuple[Location, str] | None:
        """The first cell like 1,200 that the column does not explain. In 1.200, the point is decimal by default."""
        return None if len(self.shown) == 1 else self.unsure.get(",")

    def plain(self, cell: object) -> object:
        """Return the cell without thousands separators, and with a point as its decimal mark."""
        if not isinstance(cell, str):
            return cell
        text = cell.strip()
        found = _GROUPED.fullmatch(text)
        if found and (not _AMBIGUOUS.fullmatch(text) or self.shown.keys() == {_OTHER_MARK[found[1]]}):
            text = text.replace(found[1], "")
        return text.replace(",", ".") if _FRACTION.fullmatch(text) else text


def ambiguity(what: str, text: str) -> str:
    """Return the message for a number that could be read in two ways."""
    whole, fraction = text.replace(",", ""), text.replace(",", ".")
    return f"the {what} '{text}' may be {whole} or {fraction}, and its column does not show which. Write one of those."


def _decimal_mark(text: str) -> str | None:
    if found := _GROUPED.fullmatch(text):
        return found[2] or _OTHER_MARK.get(found[1])
    if found := _FRACTION.fullmatch(text):
        return found[1]
    return None
