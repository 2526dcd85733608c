"""The difference between runs that people would find, from their ratings of a sample and a model's other grades.

This is prediction-powered inference (Angelopoulos et al. 2023), at the level of pairs.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate

import numpy as np

from ranktrial.comparison.audit_sample import SampledPair, Weights
from ranktrial.comparison.selection import NO_DIFFERENCE
from ranktrial.comparison.statistics import PairedTest, paired_test
from ranktrial.core.ids import Floats, Ints
from ranktrial.core.labels import Pair

FEWEST_RATINGS = 30
MOST_SKIPPED = 0.15


@dataclass(frozen=True)
class AuditDesign:
    """An audit's queries, the weight of each pair that matters, and the sample that was drawn from those."""

    qids: Sequence[str]
    weights: Weights
    sample: Sequence[SampledPair]
    widening: float = 1
    """The factor on the standard error, which is above 1 if the candidate was picked by cross-validation."""

    def weighted(self, weights: Weights, widening: float = 1) -> "AuditDesign":
        """Return the same sample with other weights, for a comparison that depends on only some of its pairs."""
        return replace(self, weights={pair: weights.get(pair, 0) for pair in self.weights}, widening=widening)


@dataclass(frozen=True)
class Estimate:
    test: PairedTest
    """The test whose interval allows for any rating of the skipped rows."""
    without_extremes: PairedTest
    """The test in which the skipped rows have their predicted ratings."""


def usable_rows(rated: Sequence[bool]) -> int:
    """Return the length of the longest prefix of a sheet that ends with a rating and has few gaps.

    Only a prefix of the sheet is a random sample.
    """
    done = list(accumulate(rated))
    ends = (end for end in range(len(rated), 0, -1) if rated[end - 1] and end - done[end - 1] <= MOST_SKIPPED * end)
    return next(ends, 0)


def corrected_difference(
    design: AuditDesign,
    gains: Sequence[float | None],
    known: Mapping[Pair, float],
    predictions: Mapping[Pair, float],
    top_gain: float,
) -> Estimate:
    """Estimate the difference between two runs from the model's predictions, corrected by people's ratings.

    `gains` holds the rated gains of the sample's first rows, with None for a skipped row. `known` holds the gains of
    the pairs that people had labelled before, which were never drawn.
    """
    index_of = {pair: index for index, pair in enumerate(design.weights)}
    weights = np.array(list(design.weights.values()))
    query_of = {qid: number for number, qid in enumerate(design.qids)}
    queries = np.array([query_of[qid] for qid, _ in design.weights])
    reached = design.sample[: len(gains)]
    sampled = np.array([index_of[drawn.pair] for drawn in reached], int)
    chances = np.array([drawn.probability for drawn in reached]) * len(reached) / max(1, len(design.sample))
    human = np.array(gains, float)
    skipped = np.isnan(human)
    predicted = np.array([predictions.get(pair, np.nan) for pair in design.weights])
    fit = _predicted_human_gains(predicted, sampled[~skipped], human[~skipped])
    fit[[index_of[pair] for pair in known]] = list(known.values())

    def tested(stand_ins: Floats) -> PairedTest:
        values = fit.copy()
        values[sampled] += (np.where(skipped, stand_ins, human) - fit[sampled]) / chances
        differences = np.bincount(queries, weights * values, len(design.qids)).astype(float)
        return paired_test(differences, widening=design.widening)

    typical = tested(fit[sampled])
    if not skipped.any():
        return Estimate(typical, typical)
    helps = weights[sampled] > 0
    return Estimate(_widest_test(typical, tested(top_gain * ~helps), tested(top_gain * helps)), typical)


def _predicted_human_gains(predicted: Floats, rated: Ints, human: Floats) -> Floats:
    """Predict people's gains by regression on the model's. A pair that the model did not grade takes its mean."""
    if not len(rated):
        return np.zeros(len(predicted))
    graded = ~np.isnan(predicted)
    predicted = np.where(graded, predicted, predicted[graded].mean() if graded.any() else 0)
    offsets = predicted - predicted[rated].mean()
    spread = float(offsets[rated] @ offsets[rated])
    slope = np.clip(offsets[rated] @ human / spread, 0, 1) if spread > 1e-9 else 0
    return np.asarray(human.mean() + slope * offsets, float)


def _widest_test(typical: PairedTest, *extremes: PairedTest) -> PairedTest:
    """Return the typical test, with an interval and a p-value that also cover the extreme cases."""
    tests = [typical, *extremes]
    bounds = [bound for test in tests for bound in (test.ci_low, test.ci_high) if bound is not None]
    if len(bounds) < 2 * len(tests):
        return replace(typical, p_value=None, p_adjusted=None, ci_low=None, ci_high=None, detectable=None)
    agree = len({(test.delta or 0) > 0 for test in tests}) == 1
    p_value = max(test.p_value or 0 for test in tests) if agree else 1.0
    return replace(
        typical, p_value=p_value, p_adjusted=p_value, ci_low=min(bounds), ci_high=max(bounds), detectable=None
    )


def verdict_of(*tests: PairedTest) -> str:
    """Return `better` or `worse` if all the tests are significant and agree on it, and otherwise no difference."""
    if not all(test.significant for test in tests) or len({(test.delta or 0) > 0 for test in tests}) > 1:
        return NO_DIFFERENCE
    return "better" if (tests[0].delta or 0) > 0 else "worse"
