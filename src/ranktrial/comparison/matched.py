"""The comparison of runs with a baseline, on the queries that count in all of them.

It also shows how each query's first relevant hit moved, and which unjudged hits to judge first.
"""

import math
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ranktrial.comparison.statistics import (
    DEFAULT_TEST,
    FOLD_WIDENING,
    MOST_FOR_EXACT_TEST,
    NOISE,
    UNDECIDED,
    PairedTest,
    Selection,
    holm,
    paired_test,
    select,
)
from ranktrial.core.labels import Qrels
from ranktrial.core.records import Json
from ranktrial.core.run import Run
from ranktrial.core.scores import Conventions, JudgedList, Scores, mean_of, name_with_depth
from ranktrial.core.warnings import note, warn
from ranktrial.errors import InputError, counted, some_of
from ranktrial.scoring.measures import JUDGED_ANSWER_MEASURES, Measure, direction, parse_measure

BUCKETS = ("unchanged_miss", "new_hit", "lost_hit", "promoted", "demoted", "unchanged_hit")


class _Found(NamedTuple):
    """What one query's ranking found."""

    rank: int | None
    """The rank of the first relevant hit, if it is within k_rank."""
    recall: float
    relevant: int

    @property
    def reciprocal_rank(self) -> float:
        return 1 / self.rank if self.rank else 0.0


@dataclass(frozen=True)
class Movement:
    """How each query's first relevant hit moved between two runs."""

    k_rank: int
    k_recall: int
    qids: Sequence[str]
    before: list[_Found]
    after: list[_Found]

    @property
    def buckets(self) -> list[str]:
        return [bucket_of(old.rank, new.rank) for old, new in zip(self.before, self.after, strict=True)]

    def rows(self) -> Iterator[Json]:
        for qid, old, new in zip(self.qids, self.before, self.after, strict=True):
            yield {
                "qid": qid,
                "bucket": bucket_of(old.rank, new.rank),
                "n_relevant": old.relevant,
                "before_first_relevant_rank": old.rank,
                "after_first_relevant_rank": new.rank,
                "rank_movement": old.rank - new.rank if old.rank and new.rank else None,
                f"before_rr@{self.k_rank}": old.reciprocal_rank,
                f"after_rr@{self.k_rank}": new.reciprocal_rank,
                f"rr_delta@{self.k_rank}": new.reciprocal_rank - old.reciprocal_rank,
                f"before_recall@{self.k_recall}": old.recall,
                f"after_recall@{self.k_recall}": new.recall,
                f"recall_delta@{self.k_recall}": new.recall - old.recall,
            }

    def summary(self) -> Json:
        both, counts = list(zip(self.before, self.after, strict=True)), Counter(self.buckets)
        return {
            "k_rank": self.k_rank,
            "k_recall": self.k_recall,
            "buckets": {bucket: counts[bucket] for bucket in BUCKETS},
            f"mean_rr_delta@{self.k_rank}": sum(b.reciprocal_rank - a.reciprocal_rank for a, b in both) / len(both),
            f"mean_recall_delta@{self.k_recall}": sum(b.recall - a.recall for a, b in both) / len(both),
        }


def movement(baseline: Scores, candidate: Scores, k_rank: int, k_recall: int) -> Movement:
    shared: dict[_Found, _Found] = {}  # Many queries find the same.

    def found_by(scores: Scores) -> list[_Found]:
        found = (_found(scores.lists[qid], scores.conventions, k_rank, k_recall) for qid in baseline.qids)
        return [shared.setdefault(one, one) for one in found]

    return Movement(k_rank, k_recall, baseline.qids, found_by(baseline), found_by(candidate))


def _found(judged: JudgedList, rules: Conventions, k_rank: int, k_recall: int) -> _Found:
    ranks = [rank for rank, label in judged.hits if rules.is_relevant(label)]
    relevant = sum(map(rules.is_relevant, judged.labels))
    recall = sum(rank <= k_recall for rank in ranks) / relevant if relevant else 0.0
    return _Found(ranks[0] if ranks and ranks[0] <= k_rank else None, recall, relevant)


def bucket_of(before: int | None, after: int | None) -> str:
    """Name the move of a first relevant hit from one rank to another. None is no such hit."""
    if before is None:
        return "unchanged_miss" if after is None else "new_hit"
    if after is None:
        return "lost_hit"
    if after == before:
        return "unchanged_hit"
    return "promoted" if after < before else "demoted"


@dataclass(frozen=True)
class Change:
    """The means of one measure before and after, on the same queries, with the test of their difference."""

    before: float | None
    after: float | None
    test: PairedTest
    is_held_out: bool = False

    def relative(self, delta: float | None) -> float | None:
        """Return a difference as a share of the mean before, or None unless that mean is above 0."""
        return delta / self.before if delta is not None and self.before and self.before > 0 else None


UNJUDGED, OWN_JUDGE = "unjudged", "own_judge"
MISSING_QUERIES, TRAFFIC, CONVENTIONS, MEASURE = "missing_queries", "traffic", "conventions", "measure"


class Doubt(NamedTuple):
    """A reason why the figures cannot tell whether a candidate is better than the baseline."""

    kind: str
    candidate: str
    text: str
    measure: str | None = None
    """A fairer measure, if that settles it."""
    depth: int | None = None
    """How many hits of each query must be rated, if that settles it."""


@dataclass(frozen=True)
class Comparison:
    """Candidates compared with a baseline, on the matched queries: those that count in every run."""

    baseline: str
    primary: str
    test: str
    runs: dict[str, Scores]
    """Each run's scores on the matched queries."""
    tests: dict[str, dict[str, PairedTest]]
    """The tests against the baseline, by candidate and then by measure."""
    movements: dict[str, Movement]
    selection: Selection
    """The verdict that the figures give, before any doubt."""
    all_are_held_out: bool = False
    doubts: Sequence[Doubt] = ()
    by_traffic: "Comparison | None" = None
    """The comparison of the weighted means, if the user lets traffic decide and it contradicts the plain ones."""

    @property
    def deciding_doubts(self) -> list[Doubt]:
        """The doubts that withhold the verdict. A winner's gain stands, whatever is unknown about the others."""
        selection = (self.by_traffic or self).selection
        about = [selection.best] if selection.verdict == "better" else [self.challenger, *self.tests]
        return [doubt for name in dict.fromkeys(about) for doubt in self.doubts if doubt.candidate == name]

    @property
    def verdict(self) -> str:
        return UNDECIDED if self.deciding_doubts else (self.by_traffic or self).selection.verdict

    @property
    def qids(self) -> tuple[str, ...]:
        return self.runs[self.baseline].qids

    @property
    def measures(self) -> list[str]:
        return list(self.runs[self.baseline].values)

    @property
    def is_randomised(self) -> bool:
        return self.test == "randomisation"

    @property
    def has_exact_tests(self) -> bool:
        changed = (test.wins + test.losses for tests in self.tests.values() for test in tests.values())
        return self.test == DEFAULT_TEST and any(0 < queries <= MOST_FOR_EXACT_TEST for queries in changed)

    def as_held_out(self) -> "Comparison":
        """Return the comparison marked as one in which every query was hidden from a tuner."""
        method = "holdout" if len(self.tests) == 1 else self.selection.method
        return replace(self, selection=replace(self.selection, method=method), all_are_held_out=True)

    def label(self, measure: str) -> str:
        return name_with_depth(measure, self.runs.values())

    @property
    def challenger(self) -> str:
        """The candidate that the verdict is about: the selected one, else the closest to the baseline."""
        if self.by_traffic:
            return self.by_traffic.challenger
        if self.selection.best != self.baseline:
            return self.selection.best
        sign = direction(self.primary)
        return max(self.tests, key=lambda name: sign * (self.tests[name][self.primary].delta or 0))

    @property
    def picked(self) -> str | None:
        """The candidate that was selected for its lead, if any. Its own test is biased, so the verdict uses another."""
        selection = self.selection
        was_selected = selection.method == "cross_validation" or bool(selection.unseen)
        return selection.best if was_selected and selection.best != self.baseline and not self.by_traffic else None

    @property
    def change(self) -> Change:
        """The change from the baseline to the challenger. A tuner's pick is measured on the queries it never saw."""
        is_held_out = bool(self.picked and self.selection.unseen)
        qids = self.selection.unseen if is_held_out else self.qids
        pair = np.array([self.runs[name].on(qids).values[self.primary] for name in (self.baseline, self.challenger)])
        before, after = map(mean_of, pair[:, ~np.isnan(pair).any(axis=0)])
        test = self.selection.held_out if is_held_out else self.tests[self.challenger][self.primary]
        return Change(before, after, test, is_held_out or self.all_are_held_out)

    @property
    def is_all_zero(self) -> bool:
        """Whether every run scores 0, which far more often means labels that match nothing than equally bad runs."""
        return direction(self.primary) > 0 and all(scores.mean(self.primary) == 0 for scores in self.runs.values())

    def leader(self, name: str) -> str | None:
        """Return which of a candidate and the baseline is significantly ahead, if either is."""
        if self.selection.verdict == "better" and name == self.selection.best:
            return name
        test = self.tests[name][self.primary]
        if not test.significant:
            return None
        return name if (test.delta or 0) * direction(self.primary) > 0 else self.baseline

    def is_in_doubt(self, name: str) -> bool:
        return any(doubt.candidate == name for doubt in self.doubts)

    def is_significant(self, name: str, measure: str) -> bool:
        """Return whether a report may mark a candidate as differing from the baseline."""
        if self.is_in_doubt(name):
            return False
        if (name, measure) == (self.picked, self.primary):
            return self.selection.verdict == "better"
        return self.tests[name][measure].significant

    @property
    def as_good_as_the_winner(self) -> list[str]:
        """The candidates that the winner does not significantly beat."""
        sign, leads = direction(self.primary), self.selection.leads
        return [name for name, lead in leads.items() if not (lead.significant and sign * (lead.delta or 0) > 0)]

    def worsened(self, name: str, measure: str | None = None) -> list[tuple[str, float, float]]:
        """Return the queries that got worse, by default in the primary measure, with their values, worst first."""
        measure = measure or self.primary
        return self._moved(name, measure, -direction(measure))

    def bettered(self, name: str) -> list[tuple[str, float, float]]:
        """Return the queries whose primary measure got better, in the same form, with the largest gain first."""
        return self._moved(name, self.primary, direction(self.primary))

    def _moved(self, name: str, measure: str, sign: int) -> list[tuple[str, float, float]]:
        return moved_queries(self.runs[self.baseline], self.runs[name], measure, sign)


def moved_queries(earlier: Scores, later: Scores, measure: str, sign: int) -> list[tuple[str, float, float]]:
    """Return the queries whose value moved in this direction, with their values, the largest move first."""
    before, after = earlier.values[measure], later.values[measure]
    moves = sign * (after - before)
    rows = np.argsort(-moves, kind="stable")[: np.count_nonzero(moves > NOISE)]
    return list(
        zip(map(earlier.qids.__getitem__, rows.tolist()), before[rows].tolist(), after[rows].tolist(), strict=True)
    )


def best_by_measure(runs: Mapping[str, Scores]) -> dict[str, tuple[str | None, float | None]]:
    """Return, for each measure, the name and the mean of the best run."""
    best: dict[str, tuple[str | None, float | None]] = {}
    for measure in next(iter(runs.values())).values:
        all_means = {name: scores.mean(measure) for name, scores in runs.items()}
        means = [(name, mean) for name, mean in all_means.items() if mean is not None]
        sign = direction(measure)
        best[measure] = max(means, key=lambda pair: sign * pair[1]) if means else (None, None)
    return best


def compare_scores(
    runs: Mapping[str, Scores],
    baseline: str,
    *,
    test: str = DEFAULT_TEST,
    k_rank: int = 10,
    k_recall: int = 100,
    held_out: Collection[str] | None = None,
) -> Comparison:
    """Test every candidate against the baseline on every measure, and give a verdict on the first measure."""
    if min(k_rank, k_recall) < 1:
        raise InputError(f"k_rank is {k_rank} and k_recall {k_recall}. Both must be 1 or more.")
    qids = common_qids(runs.values())
    if not qids:
        samples = "; ".join(f"{name} has {some_of(scores.qids, 3)}" for name, scores in runs.items())
        raise InputError(f"The runs share no query that counts: {samples}. Compare runs on the same queries.")
    _note_unmatched_queries(runs, qids)
    _warn_of_different_depths(runs)
    matched = _without_missing_verdicts({name: scores.on(qids) for name, scores in runs.items()})
    candidates = [name for name in matched if name != baseline]
    tests: dict[str, dict[str, PairedTest]] = {name: {} for name in candidates}
    widening = FOLD_WIDENING if any(scores.is_cross_validated for scores in runs.values()) else 1
    for measure, before in matched[baseline].values.items():
        raw = [
            paired_test(matched[name].values[measure] - before, direction(measure), test, widening)
            for name in candidates
        ]
        for name, result, adjusted in zip(candidates, raw, holm([r.p_value for r in raw]), strict=True):
            tests[name][measure] = replace(result, p_adjusted=adjusted)
    primary = next(iter(matched[baseline].values))
    return Comparison(
        baseline=baseline,
        primary=primary,
        test=test,
        runs=matched,
        tests=tests,
        movements={name: movement(matched[baseline], matched[name], k_rank, k_recall) for name in candidates},
        selection=select(matched, baseline, primary, {n: tests[n][primary] for n in candidates}, test, held_out),
    )


def _without_missing_verdicts(runs: dict[str, Scores]) -> dict[str, Scores]:
    """Return the runs without the answers that lack a verdict in any of them."""
    judged_measures = [measure for measure in next(iter(runs.values())).values if measure in JUDGED_ANSWER_MEASURES]
    for measure in judged_measures:
        lacking = np.isnan([scores.values[measure] for scores in runs.values()])
        gaps = lacking.any(axis=0)
        if gaps.sum() > lacking.all(axis=0).sum():
            runs = {
                name: replace(s, values=s.values | {measure: np.where(gaps, np.nan, s.values[measure])})
                for name, s in runs.items()
            }
            note(f"{measure} is compared on the {(~gaps).sum():,} of {gaps.size:,} queries where every run has it.")
    return runs


def without_queries(scores: Scores, qids: Collection[str]) -> Scores:
    return scores.on([qid for qid in scores.qids if qid not in qids]) if qids else scores


def common_qids(runs: Iterable[Scores]) -> list[str]:
    first, *others = (scores.qids for scores in runs)
    common = set(first).intersection(*others)
    return [qid for qid in first if qid in common]


def _note_unmatched_queries(runs: Mapping[str, Scores], matched: list[str]) -> None:
    dropped = sorted({qid for scores in runs.values() for qid in scores.qids} - set(matched))
    if dropped:
        queries = counted(len(dropped), "query", "queries")
        note(f"The comparison leaves out {queries} that only some runs have ({some_of(dropped, 3)}).")


def _warn_of_different_depths(runs: Mapping[str, Scores]) -> None:
    """Warn if one run was cut much shorter than another, within the primary measure's cutoff."""
    depths = {name: scores.longest for name, scores in runs.items()}
    shallow, deep = min(depths, key=depths.__getitem__), max(depths, key=depths.__getitem__)
    # If most queries reach the run's greatest depth, it was cut there. Otherwise it just ran out of matches.
    at_full_depth = sum(judged.returned == depths[shallow] for judged in runs[shallow].lists.values())
    was_cut = 2 * at_full_depth > len(runs[shallow].lists)
    measures = list(map(parse_measure, runs[deep].values))
    if measures[0] == Measure("char_recall", depths[deep]):  # The runs are compared on how many chunks they send.
        return
    unfair = [str(m) for m in measures if not m.budget and (m.k or depths[deep]) > depths[shallow]]
    if unfair and was_cut and depths[shallow] >= 10 and depths[deep] >= 1.25 * depths[shallow]:
        say = warn if next(iter(runs[deep].values)) in unfair else note
        say(
            f"{deep} has {depths[deep]:,} hits a query and {shallow} {depths[shallow]:,}, which tilts "
            f"{', '.join(unfair)}. A cutoff of {depths[shallow]} or less compares like with like."
        )


class PooledPair(NamedTuple):
    """An unjudged query and document, with how much its label could matter."""

    qid: str
    doc: str
    worth: float


def unjudged_pairs(runs: Sequence[Run], qrels: Qrels, depth: int) -> list[PooledPair]:
    """Return the runs' unjudged pairs, starting with those whose label would most move one's nDCG against another's."""
    rankings = [{qid: [doc for doc, _ in hits] for qid, hits in run.hits(depth).items()} for run in runs]
    return _by_worth(rankings, qrels)


def deciding_pairs(rankings: Sequence[Mapping[str, Sequence[str]]], qrels: Qrels) -> list[PooledPair]:
    """Return the start of the pool, down to the last pair that only some of the runs have."""
    pairs = _by_worth(rankings, qrels)
    unshared = [pair.worth for pair in pairs if not all(pair.doc in run.get(pair.qid, ()) for run in rankings)]
    return [pair for pair in pairs if unshared and pair.worth >= unshared[-1]]


def _by_worth(rankings: Sequence[Mapping[str, Sequence[str]]], qrels: Qrels) -> list[PooledPair]:
    discounts: dict[tuple[str, str], list[float]] = {}
    for number, ranking in enumerate(rankings):
        for qid, docs in ranking.items():
            rated = qrels.get(qid, ())
            for rank, doc in enumerate(docs, 1):
                if doc not in rated:
                    discounts.setdefault((qid, doc), [0.0] * len(rankings))[number] = 1 / math.log2(rank + 1)
    # Disagreement decides comparisons; a little weight on the mean orders the pairs that all runs share.
    pairs = [PooledPair(*pair, max(d) - min(d) + 0.25 * sum(d) / len(d)) for pair, d in discounts.items()]
    return sorted(pairs, key=lambda pair: -pair.worth)
