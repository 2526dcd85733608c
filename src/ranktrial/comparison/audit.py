"""A model's grades checked against people's: their agreement, an audit's random sample, and its estimate.

A sheet is read by drawing its sample again, so what is drawn here for given inputs must never change. The estimate
is prediction-powered inference (Angelopoulos et al. 2023), at the level of pairs.
"""

import hashlib
import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, groupby
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ranktrial.comparison.statistics import FOLDS, NO_DIFFERENCE, PairedTest, best_without, folds_of, paired_test
from ranktrial.core.labels import HUMAN, Labels, Pair
from ranktrial.core.run import Floats, Ints
from ranktrial.core.scale import FOUR_GRADES, Scale
from ranktrial.core.scores import Scores
from ranktrial.scoring.measures import Measure

FEWEST_SHARED = 30
_FEWEST_OF_A_GRADE = 5
_MOST_GRADES = 11


@dataclass(frozen=True)
class Agreement:
    """How far a model and people, or two raters, agree on the pairs that both graded."""

    n_pairs: int
    same: float
    """The share of those pairs that got the same grade."""
    kappa: float | None
    """Cohen's kappa. None if both gave one and the same grade throughout."""


@dataclass(frozen=True)
class ModelScale:
    """How one model's scale of grades relates to the scale that people used."""

    model_top: float
    human_top: float
    agreement: Agreement | None
    means: dict[float, float] | None
    """The human grade that each of the model's grades counts as. None unless enough pairs have both."""
    relevant_from: float | None

    def converter(self) -> Callable[[float], float]:
        """Return a function that turns one of the model's grades into a grade on people's scale."""
        if self.means is not None:
            return self.means.__getitem__
        own = FOUR_GRADES if self.model_top == FOUR_GRADES.top else Scale(0, self.model_top)
        return lambda grade: own.converted(grade, Scale(0, self.human_top, self.relevant_from))


def whole_grades(grades: Sequence[float] | Floats) -> Floats:
    """Round grades, with a half going up. A grade below 0 is as irrelevant as 0."""
    return np.asarray(np.floor(np.maximum(grades, 0) + 0.5))


def rescaled(grades: Sequence[float], own_top: float, other_top: float) -> Floats:
    """Round each grade to the nearest whole one on another scale."""
    return whole_grades(np.array(grades) * (other_top / own_top if min(own_top, other_top) > 0 else 1))


def agreement_of(model: Sequence[float], human: Sequence[float], model_top: float, human_top: float) -> Agreement:
    """Measure the agreement, after rounding each of the model's grades to the nearest on people's scale."""
    by_model, by_people = rescaled(model, model_top, human_top), whole_grades(human)
    same = float((by_model == by_people).mean())
    by_chance = sum(float((by_model == grade).mean() * (by_people == grade).mean()) for grade in np.unique(by_model))
    return Agreement(len(by_model), same, (same - by_chance) / (1 - by_chance) if by_chance < 1 else None)


def model_scales(labels: Labels) -> dict[str, ModelScale]:
    """Return each model's scale, by source. There are none unless both people and a model gave labels."""
    human = labels.human_grades() if labels.model_grades else {}
    if not human:
        return {}
    given = [((qid, doc), one) for qid, of_query in labels.model_grades.items() for doc, one in of_query.items()]
    human_top, scales = labels.scale.top or max(human.values()), {}
    for source in dict.fromkeys(one.source for _, one in given):
        own = [(pair, one) for pair, one in given if one.source == source]
        top = max(max(one.top or 0, one.grade) for _, one in own)
        model = [one.grade for pair, one in own if pair in human]
        people = [human[pair] for pair, _ in own if pair in human]
        grades, lowest = sorted({one.grade for _, one in own}), labels.scale.relevant_from
        means = _human_means(grades, np.array(model), np.array(people), top, human_top, lowest)
        agreement = agreement_of(model, people, top, human_top) if model else None
        scales[source] = ModelScale(top, human_top, agreement, means, lowest)
    return scales


def _human_means(
    grades: list[float], model: Floats, human: Floats, model_top: float, human_top: float, relevant_from: float | None
) -> dict[float, float] | None:
    """Map each of a model's grades to the mean that people gave the same pairs, or return None on thin evidence.

    Human labels that list only relevant documents are not used: they say nothing of low grades, and would raise them.
    """
    common = [grade for grade in grades if (model == grade).sum() >= _FEWEST_OF_A_GRADE]
    if len(model) < FEWEST_SHARED or len(grades) > _MOST_GRADES or len(common) < 2 or human.min() > 0:
        return None
    human_labels = [np.maximum(human[model == grade], 0) for grade in common]
    means = [_typical_label(labels, relevant_from) for labels in human_labels]
    if means[-1] <= means[0]:
        return None
    points = dict(sorted(({0.0: 0.0, model_top: human_top} | dict(zip(common, means, strict=True))).items()))
    values = np.interp(grades, list(points), np.maximum.accumulate(list(points.values())))
    return dict(zip(grades, values.round(3).tolist(), strict=True))


def _typical_label(labels: Floats, relevant_from: float | None) -> float:
    """Return the mean of people's labels, moved if need be to the side of relevance that most of them are on."""
    mean, median = float(labels.mean()), float(np.median(labels))
    if relevant_from is None or not median:
        return mean if median else 0.0
    return max(mean, relevant_from) if median >= relevant_from else mean if mean < relevant_from else median


def on_human_scale(labels: Labels, scales: dict[str, ModelScale]) -> Labels:
    """Return the labels with every model's grades converted to people's scale."""
    if not scales:
        return labels
    converters = {source: scale.converter() for source, scale in scales.items()}
    qrels = dict(labels.qrels)
    for qid, of_query in labels.model_grades.items():
        not_overridden = {doc: one for doc, one in of_query.items() if labels.source_of(qid, doc) != HUMAN}
        qrels[qid] = qrels[qid] | {doc: converters[one.source](one.grade) for doc, one in not_overridden.items()}
    return replace(labels, qrels=qrels)


Rankings = Mapping[str, Sequence[str]]
Weights = dict[Pair, float]
_USUAL_DEPTH = 10


class SampledPair(NamedTuple):
    """A pair in an audit's sample, with the probability that it had of being drawn."""

    pair: Pair
    probability: float


def can_audit(measure: Measure) -> bool:
    """Return whether an audit can estimate this measure, or for nDCG its DCG."""
    return measure.name in ("precision", "dcg", "ndcg") and measure.k is not None


def audited_measure(primary: Measure) -> Measure:
    """Return the measure that an audit estimates in place of the primary one.

    It must be a sum over pairs. nDCG is not, since its ideal list needs labels that were not drawn.
    """
    return Measure(primary.name.removeprefix("n"), primary.k, primary.rel, primary.gain)


def fold_picks(candidates: Mapping[str, Scores], measure: str, qids: Collection[str]) -> list[str]:
    """Return, for each fold of the queries, the candidate that is best on the other folds.

    Auditing a candidate on the queries that picked it would keep the luck that made it the best.
    """
    fold_of = folds_of(qids)
    return [best_without(candidates, measure, {q for q in qids if fold_of[q] == fold}) for fold in range(FOLDS)]


def picked_rankings(picks: Sequence[Rankings], qids: Collection[str]) -> Rankings:
    """Return each query's ranking from the candidate that was picked for its fold, or from the only candidate."""
    return {qid: picks[fold % len(picks)].get(qid, ()) for qid, fold in folds_of(qids).items()}


def pair_weights(baseline: Rankings, candidate: Rankings, qids: Collection[str], measure: Measure) -> Weights:
    """Return what one unit of each pair's gain adds to its query's difference between the runs.

    The pairs are sorted by query and then by weight, and those of weight 0 are left out.
    """
    depth = measure.k or _USUAL_DEPTH

    def discounts(docs: Sequence[str]) -> dict[str, float]:
        ranked = enumerate(docs[:depth], 1)
        return {doc: 1 / math.log2(rank + 1) if measure.name == "dcg" else 1 / depth for rank, doc in ranked}

    weights: Weights = {}
    for qid in sorted(qids):
        before, after = discounts(baseline.get(qid, ())), discounts(candidate.get(qid, ()))
        moved = sorted((after.get(doc, 0) - before.get(doc, 0), doc) for doc in {*before, *after})
        weights |= {(qid, doc): weight for weight, doc in moved if weight}
    return weights


def larger_weights(one: Weights, other: Weights) -> Weights:
    """Keep each pair's larger weight, so that one sample serves two comparisons. The order is `pair_weights`'s."""
    larger = {pair: max(one.get(pair, 0), other.get(pair, 0), key=abs) for pair in one | other}
    return {pair: larger[pair] for pair in sorted(larger, key=lambda pair: (pair[0], larger[pair], pair[1]))}


def draw_sample(weights: Weights, known: Collection[Pair], budget: int, seed: int) -> list[SampledPair]:
    """Draw about `budget` pairs, and return them in a random order, so that any prefix is a sample too."""
    pairs = [pair for pair in weights if pair not in known]
    chances = _probabilities(np.abs([weights[pair] for pair in pairs]), budget)
    sample = []
    # Sampling is systematic within a query. Each has its own random start, so that queries stay independent.
    for qid, listed in groupby(map(SampledPair, pairs, chances.tolist()), key=lambda drawn: drawn.pair[0]):
        remaining = _uniform(seed, "start", qid)
        for drawn in listed:
            remaining -= drawn.probability
            if remaining < 0:
                sample.append(drawn)
                remaining += 1
    return sorted(sample, key=lambda drawn: _uniform(seed, "order", *drawn.pair))


def _probabilities(sizes: Floats, budget: int) -> Floats:
    """Return probabilities that are proportional to the sizes, are capped at 1, and add up to the budget."""
    certain = np.full(len(sizes), budget >= len(sizes))
    while not certain.all():
        shares = sizes * (budget - certain.sum()) / math.fsum(sizes[~certain])
        more = (shares >= 1) & ~certain
        if not more.any():
            return np.where(certain, 1.0, shares)
        certain |= more
    return np.ones(len(sizes))


def _uniform(seed: int, *names: str) -> float:
    """Return a number from 0 to 1 made from a hash, which unlike a library's generator never changes."""
    digest = hashlib.sha256("\0".join([str(seed), *names]).encode()).digest()
    return int.from_bytes(digest[:6]) / 2**48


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

    def starting_with(self, rows: Sequence[int]) -> "AuditDesign":
        """Return the same sample with these rows first, as if they had been rated in that order."""
        others = sorted(set(range(len(self.sample))).difference(rows))
        return replace(self, sample=[self.sample[row] for row in (*rows, *others)])

    def weighted(self, weights: Weights, widening: float = 1) -> "AuditDesign":
        """Return the same sample with other weights, for a comparison that depends on only some of its pairs."""
        return replace(self, weights={pair: weights.get(pair, 0) for pair in self.weights}, widening=widening)


@dataclass(frozen=True)
class Estimate:
    test: PairedTest
    """The test whose interval allows for any rating of the skipped rows, and for what equal ratings may hide."""
    without_extremes: PairedTest
    """The test in which the skipped rows have their predicted ratings."""
    differences: dict[str, float]
    """Each query's estimated difference."""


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

    unseen = np.ones(len(fit), bool)
    unseen[[*sampled, *(index_of[pair] for pair in known)]] = False
    # Equal ratings show no spread. By the rule of three, 3 in n of the unseen pairs may still differ.
    may_differ = unseen * min(1, 3 / max(1, (~skipped).sum())) * (len(set(human[~skipped])) == 1)

    def differences_with(stand_ins: NDArray[np.floating[Any]]) -> Floats:
        values = fit + may_differ * (stand_ins - fit)
        values[sampled] += (np.where(skipped, stand_ins[sampled], human) - fit[sampled]) / chances
        return np.bincount(queries, weights * values, len(design.qids)).astype(float)

    differences = differences_with(fit)
    test = typical = paired_test(differences, widening=design.widening)
    if skipped.any() or may_differ.any():
        extremes = (differences_with(top_gain * favoured) for favoured in (weights <= 0, weights > 0))
        test = _widest_test(typical, *(paired_test(extreme, widening=design.widening) for extreme in extremes))
    return Estimate(test, typical, dict(zip(design.qids, differences.tolist(), strict=True)))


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
