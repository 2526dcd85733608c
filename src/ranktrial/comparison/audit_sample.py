"""Which pairs decide a comparison, and a random sample of them for people to rate.

A sheet is read by drawing it again, so what is drawn here for given inputs must never change.
"""

import hashlib
import math
from collections.abc import Collection, Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np

from ranktrial.comparison.selection import FOLDS, best_without, folds_of
from ranktrial.core.ids import Floats
from ranktrial.core.labels import Pair
from ranktrial.core.scores import Scores
from ranktrial.scoring.measures import Measure

Rankings = Mapping[str, Sequence[str]]
Weights = dict[Pair, float]
_USUAL_DEPTH = 10


class SampledPair(NamedTuple):
    """A pair in an audit's sample, with the probability that it had of being drawn."""

    pair: Pair
    probability: float


def audited_measure(primary: Measure) -> Measure:
    """Return the measure that an audit estimates in place of the primary one.

    It must be a sum over pairs. nDCG is not, since its ideal list needs labels that were not drawn.
    """
    if primary.name in ("precision", "dcg", "ndcg") and primary.k:
        return Measure(primary.name.removeprefix("n"), primary.k, primary.rel, primary.gain)
    return Measure("dcg", _USUAL_DEPTH)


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
