"""Tests of every pair of runs, corrected so that the chance of any false difference in a measure stays at ALPHA."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations
from typing import NamedTuple

import numpy as np

from ranktrial.comparison.statistics import (
    ALPHA,
    DEFAULT_TEST,
    FOLD_WIDENING,
    MOST_FOR_EXACT_TEST,
    PERMUTATIONS,
    SEED,
    PairedTest,
    holm,
    paired_test,
)
from ranktrial.core.run import Floats
from ranktrial.core.scores import Scores
from ranktrial.errors import InputError
from ranktrial.scoring.measures import direction

HOLM, TUKEY = CORRECTIONS = ("holm", "tukey")
_VALUES_AT_ONCE = 2_000_000
Lead = tuple[str, str]
"""A run, and another that it beats."""


class PairTest(NamedTuple):
    a: str
    b: str
    measure: str
    test: PairedTest
    """The test of b minus a."""

    @property
    def lead(self) -> Lead | None:
        if not self.test.significant:
            return None
        return (self.b, self.a) if (self.test.delta or 0) * direction(self.measure) > 0 else (self.a, self.b)


@dataclass(frozen=True)
class AllPairs:
    correction: str
    tests: list[PairTest]
    has_exact_tests: bool
    doubts: Mapping[Lead, str] = field(default_factory=dict)
    """Why a significant lead is undecided all the same."""

    def leads(self) -> dict[Lead, list[str]]:
        """Return each significant lead, with the measures in which it is."""
        leads: dict[Lead, list[str]] = {}
        for pair in self.tests:
            if pair.lead:
                leads.setdefault(pair.lead, []).append(pair.measure)
        return leads

    def beaten(self, measure: str) -> dict[str, list[str]]:
        """Return the runs that each run beats in a measure, beyond doubt."""
        beaten: dict[str, list[str]] = {}
        for lead in (pair.lead for pair in self.tests if pair.measure == measure):
            if lead and lead not in self.doubts:
                beaten.setdefault(lead[0], []).append(lead[1])
        return beaten


def all_pairs(runs: Mapping[str, Scores], test: str, correction: str) -> AllPairs:
    """Test each pair on each measure. The runs must be scored on the same queries."""
    pairs, tests = list(combinations(runs, 2)), []
    if correction == HOLM and test == "randomisation" and len(pairs) / (PERMUTATIONS + 1) >= ALPHA:
        raise InputError(
            f"With {len(pairs):,} pairs, no randomisation test could be significant after Holm's correction. "
            "Give --correction tukey, or --test t."
        )
    widening = FOLD_WIDENING if any(scores.is_cross_validated for scores in runs.values()) else 1
    for measure in next(iter(runs.values())).values:
        values, sign = {name: scores.values[measure] for name, scores in runs.items()}, direction(measure)
        plain = [paired_test(values[b] - values[a], sign, test, widening) for a, b in pairs]
        if correction == TUKEY:
            adjusted = tukey_p_values(np.column_stack(list(values.values())), widening)
        else:
            adjusted = holm([result.p_value for result in plain])
        for (a, b), result, p_value in zip(pairs, plain, adjusted, strict=True):
            tests.append(PairTest(a, b, measure, replace(result, p_adjusted=p_value)))
    has_few_changes = any(0 < pair.test.wins + pair.test.losses <= MOST_FOR_EXACT_TEST for pair in tests)
    return AllPairs(correction, tests, correction == HOLM and test == DEFAULT_TEST and has_few_changes)


def tukey_p_values(values: Floats, widening: float = 1) -> Sequence[float | None]:
    """Return the p-value of each pair of columns by the randomised Tukey HSD test (Carterette 2012).

    Each query's values are shuffled among the runs. A pair's p-value is the share of the shuffles in which the best
    and the worst run differ by at least as much as that pair does.
    """
    known = values[~np.isnan(values).any(axis=1)]
    first, second = np.triu_indices(values.shape[1], 1)
    if len(known) < 2:
        return [None] * len(first)
    # Sorting keeps the order of the runs and of the queries from mattering.
    rows = np.sort(known[np.ptp(known, axis=1) > 0], axis=1)
    rows = rows[np.lexsort(rows.T)]
    generator, ranges = np.random.default_rng(SEED), []
    batch = max(1, _VALUES_AT_ONCE // max(1, rows.size))
    for done in range(0, PERMUTATIONS, batch):
        shuffled = generator.permuted(np.broadcast_to(rows, (min(batch, PERMUTATIONS - done), *rows.shape)), axis=2)
        ranges.append(np.ptp(shuffled.sum(axis=1), axis=1))
    sums = known.sum(axis=0)
    smaller = np.searchsorted(np.sort(np.concatenate(ranges)), np.abs(sums[first] - sums[second]) / widening - 1e-9)
    return list(((PERMUTATIONS - smaller + 1) / (PERMUTATIONS + 1)).tolist())
