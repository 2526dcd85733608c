"""Whether an audit's sheet has too many skipped rows to be a random sample, and which of them to rate."""

from bisect import bisect_left
from collections.abc import Mapping
from dataclasses import dataclass

from ranktrial.comparison.audit import FEWEST_RATINGS, usable_rows
from ranktrial.judging.page.sheet_file import Answer


@dataclass(frozen=True)
class Shortfall:
    """The skipped pairs that must still be rated."""

    pairs: list[str]
    """With these rated, every rating counts. They are listed in the order in which they help most."""
    for_a_verdict: int
    """So many of them, from the first, must be rated before there is any verdict."""

    def sentence(self) -> str:
        cause, for_all = "Too many pairs were skipped", len(self.pairs)
        if not self.for_a_verdict:
            return f"{cause} for every rating to count. Rate {for_all:,} of the skipped, from the first."
        further = f", or {for_all:,} for every rating to count" if for_all > self.for_a_verdict else ""
        return f"{cause} for the audit to give a verdict. Rate {self.for_a_verdict:,} of the skipped{further}."


def shortfall_of(answers: Mapping[str, Answer]) -> Shortfall | None:
    """Return what an audit's answers lack because of skips, if anything. They must be in the order drawn."""
    pairs, given = list(answers), list(answers.values())
    fewest = min(FEWEST_RATINGS, len(pairs))
    if all(answer == Answer() for answer in given[fewest - 1 :]):
        return None  # The rater has not come far enough for a verdict, whatever was skipped.
    end = max([fewest, *(number for number, answer in enumerate(given, 1) if answer.rating)])
    skipped = [index for index in range(end) if given[index].skipped]
    skipped.sort(key=lambda index: index != end - 1)  # The sample must end with a rating.

    def usable_with(count: int) -> int:
        """Return the usable rows once so many of the skipped are rated, and the open ones, which come first anyway."""
        still_skipped = set(skipped[count:])
        return usable_rows([index not in still_skipped for index in range(end)])

    for_a_verdict, for_all = (bisect_left(range(len(skipped)), rows, key=usable_with) for rows in (fewest, end))
    return Shortfall([pairs[index] for index in skipped[:for_all]], for_a_verdict) if for_all else None
