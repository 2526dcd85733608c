"""The scale of a set of labels: where it starts and ends, and where relevance begins."""

import math
import re
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from ranktrial.errors import InputError

GRADES = {
    0: ("Irrelevant", "It has nothing to do with what is wanted"),
    1: ("Related", "It is on the subject, but is not what is wanted"),
    2: ("Good", "It gives what is wanted, though in part or among other things"),
    3: ("Perfect", "It is exactly what is wanted"),
}
"""The grades that judges and people are asked for, so that the two can be compared."""
TOP_GRADE = max(GRADES)
_THREE_GRADES = (
    ("Irrelevant", "The lowest grade of your earlier ratings"),
    ("Partly relevant", "Their middle grade, with the meaning that it had there"),
    ("Relevant", "Their highest grade"),
)
_HIGHEST_KEY = 9
"""The rating page takes each rating from one digit's key."""
SCALE_OPTION = "--scale LOW HIGH, or in a config dataset.scale=[LOW,HIGH]"
_NUMBER = r"-?\d+(?:\.\d+)?(?:e[-+]\d+)?"
_SPELLING = re.compile(rf"({_NUMBER})\.\.({_NUMBER})?(?:\(rel=({_NUMBER})\))?")
_DIGITS = 10
"""Click labels are written with this many."""


@dataclass(frozen=True)
class Scale:
    """What the numbers in a set of labels mean. A file holds ratings, and a grade is a rating less `low`.

    With the defaults nothing is known, and any grade above 0 is relevant, as in trec_eval.
    """

    low: float = 0
    high: float | None = None
    relevant_from: float | None = None
    """The lowest grade that is relevant, or None for any above 0."""
    is_of_clicks: bool = False
    """Whether `low` is a click model's prior. Such a scale has no end, and ratings below the prior count as 0."""

    @classmethod
    def declared(cls, ends: Any) -> "Scale | None":
        """Return the scale whose lowest and highest rating the user gave, if they did."""
        match ends:
            case None:
                return None
            case [int() | float() as low, int() | float() as high] if -math.inf < low < high < math.inf:
                return cls(low, high)
        raise InputError(f"The scale is {ends!r}. Give the lowest rating and then the highest: {SCALE_OPTION}.")

    @classmethod
    def spelt(cls, text: str) -> "Scale | None":
        """Read a scale as `str` writes it, such as 1..5 or 0..3(rel=2). Return None for any other text."""
        found = _SPELLING.fullmatch(text.strip())
        if not found:
            return None
        low = float(found[1])
        high, relevant_from = (float(part) if part else None for part in found.groups()[1:])
        is_sound = (high is None or low < high) and (relevant_from is None or relevant_from > 0)
        return cls(low, high, relevant_from, is_of_clicks=high is None) if is_sound else None

    def __str__(self) -> str:
        high = "" if self.high is None else f"{self.high:.10g}"
        return f"{self.low:.10g}..{high}" + (f"(rel={self.relevant_from:g})" if self.relevant_from else "")

    @property
    def is_known(self) -> bool:
        return self.high is not None or self.is_of_clicks

    @property
    def top(self) -> float | None:
        """The highest grade, if the scale has an end."""
        return None if self.high is None else self.grade(self.high)

    def holds(self, rating: float) -> bool:
        return self.high is None or self.low <= rating <= self.high

    def grade(self, rating: float) -> float:
        return max(0.0, round(rating - self.low, _DIGITS)) if self.low else rating

    def is_relevant(self, grade: float) -> bool:
        return grade > 0 if self.relevant_from is None else grade >= self.relevant_from

    def lowest_relevant(self, chosen: float | None) -> float | None:
        """Return the lowest relevant grade, given the user's choice. For clicks they choose among the file's values."""
        if chosen is None:
            return self.relevant_from
        return self.grade(chosen) or None if self.is_of_clicks else chosen

    def choices(self) -> dict[int, tuple[str, str]]:
        """Return the name and meaning of each rating that a person may give. Only a scale of three has its own."""
        if self.top != 2 or self.low not in range(_HIGHEST_KEY - 1):
            return GRADES
        return dict(enumerate(_THREE_GRADES, int(self.low)))

    def overrules_sheet(self, ratings: Collection[float]) -> bool:
        """Return whether a scale that the user gave is a sheet's too: it is no and yes, or alone holds the ratings."""
        return all(map(self.holds, ratings)) and (self.high == 1 or not all(map(FOUR_GRADES.holds, ratings)))

    def converted(self, grade: float, other: "Scale") -> float:
        """Return a grade's equal on another scale. One that is not relevant here does not become so."""
        top = other.top or 0
        if not self.top or top <= 0 or self.top == top or grade <= 0:
            return grade
        # Whoever gave the other labels had only whole grades to give, unless a short scale has fractions.
        has_fractions = top < TOP_GRADE and other.relevant_from is not None
        is_whole = self == FOUR_GRADES and float(grade).is_integer() and float(top).is_integer() and not has_fractions
        equal = round(grade * top / self.top, 0 if is_whole else 6)
        return equal if self.is_relevant(grade) or not other.is_relevant(equal) else 0.0


UNKNOWN = Scale()
FOUR_GRADES = Scale(0, TOP_GRADE, relevant_from=2)
"""The scale of `GRADES`, which judges, sheets and the rating page ask for."""


def show_four_grades(grades: Collection[float]) -> bool:
    """Return whether grades given in answer to `GRADES` show that scale. Only 0 and 1 may well mean no and yes."""
    return all(map(FOUR_GRADES.holds, grades)) and any(grade > 1 for grade in grades)
