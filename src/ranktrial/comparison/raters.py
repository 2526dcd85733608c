"""Rating as a team: how a sheet's rows are dealt out, which of them make a sample, and how far the raters agree."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import combinations

from ranktrial.comparison.audit import Agreement, agreement_of, usable_rows

MOST_RATERS = 100
_ROUNDS_FOR_ONE_SHARED = 5

Rater = tuple[int, int]
"""A rater's number, counted from 0, and the number of raters."""


def share_of(rater: int, raters: int, rows: int) -> list[int]:
    """Return the rows of one rater, all counted from 0. An audit is read by dealing again, so this must never change.

    The rows are dealt in turn, so each share is as much a sample as the whole. In every fifth round each row also goes
    to a second rater, who is another one each time.
    """

    def is_dealt(row: int) -> bool:
        rounds, first = divmod(row, raters)
        shared_rounds, since = divmod(rounds, _ROUNDS_FOR_ONE_SHARED)
        second = (first + 1 + shared_rounds % max(1, raters - 1)) % raters
        return rater == first or (rater == second and not since)

    return list(filter(is_dealt, range(rows)))


def reached_rows(rated_by: Mapping[Rater | None, Collection[int]], rows: int) -> list[int]:
    """Return the rows that are a random sample: the usable start of each rater's share.

    None stands for a sheet that was not split. A share ends with its own rater's last rating, since a colleague's
    rating of a later row would turn rows that nobody has seen into skipped ones.
    """
    rated = set[int]().union(*rated_by.values())
    reached: set[int] = set()
    for rater, own in rated_by.items():
        last = max(own, default=-1)
        seen = [row for row in (share_of(*rater, rows) if rater else range(rows)) if row <= last]
        reached.update(seen[: usable_rows([row in rated for row in seen])])
    return sorted(reached)


def raters_agreement(ratings: Iterable[Sequence[float]]) -> Agreement | None:
    """Measure the agreement between every two ratings of one pair. With two raters, its kappa is Cohen's."""
    both = [two for of_pair in ratings for two in combinations(of_pair, 2)]
    return agreement_of([first for first, _ in both], [second for _, second in both], 1, 1) if both else None
