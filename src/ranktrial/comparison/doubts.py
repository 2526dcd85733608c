"""The checks that withhold a verdict: labels that favour one run, missing queries, and traffic that disagrees."""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from itertools import count

import numpy as np

from ranktrial.comparison.matched import Comparison, common_qids, compare_scores
from ranktrial.comparison.segments import Traffic
from ranktrial.comparison.statistics import NOISE, PairedTest, paired_test
from ranktrial.core.labels import Qrels
from ranktrial.core.run import Floats
from ranktrial.core.scores import JudgedList, Scores
from ranktrial.core.warnings import quietly
from ranktrial.scoring.formulas import Columns
from ranktrial.scoring.measures import Measure, parse_measure

_USUAL_DEPTH = 10
_MOSTLY_RATED = 0.5
"""A rank counts as rated if more than this share of a run's hits there have a label."""
WIDEST_FAIR_GAP = 0.2
_DISCOUNT = 0.3
"""The more of a run's own hits the labels cover, the likelier that the rest were left out because they are poor."""
_RELEVANT_A_QUERY, _NEARLY_ALL = 3, 0.95


@dataclass(frozen=True)
class PoolBias:
    """Labels that cover the first hits of one run much better than those of another."""

    depth: int
    """How many of each query's hits were checked for labels, and so must be rated."""
    favoured_share: float
    """The judged share of the hits that only the favoured run has."""
    other_share: float
    filled_lead: PairedTest | None
    """The favoured run's lead in DCG once unjudged hits get an estimated gain. None if the other has no judged hit."""

    @property
    def may_explain_a_lead(self) -> bool:
        return self.filled_lead is None or (self.filled_lead.delta or 0) <= NOISE

    @property
    def may_hide_a_loss(self) -> bool:
        return self.filled_lead is not None and self.may_explain_a_lead and self.filled_lead.significant


def pool_bias(favoured: Scores, other: Scores, measure: str, only_relevant_are_listed: bool) -> PoolBias | None:
    """Return how far the labels favour the first run, or None if they do not. Both must have the same queries.

    docs/benchmarks.md has the simulation on which the thresholds rest.
    """
    parsed = parse_measure(measure)
    if not _unjudged_can_reverse(favoured, parsed):
        return None
    cutoff = parsed.k or max(_USUAL_DEPTH, *(judged.returned for judged in favoured.lists.values()))
    usual = min(cutoff, _USUAL_DEPTH)
    depths = dict.fromkeys([max(usual, _rated_depth(favoured, cutoff)), usual])
    found = [bias for depth in depths if (bias := _bias_at(depth, favoured, other, parsed, only_relevant_are_listed))]
    # The deeper one comes first, since rating down to it settles both.
    return next((bias for bias in found if bias.may_explain_a_lead), found[0] if found else None)


def _unjudged_can_reverse(run: Scores, measure: Measure) -> bool:
    return run.conventions.labels == "documents" and measure.definition.unjudged_can_reverse and not measure.judged_only


def _rated_depth(run: Scores, cutoff: int) -> int:
    """Return how far down, within the cutoff, the labels seem to have been made from this run's hits."""
    lists = [run.lists[qid] for qid in run.qids]
    rated_at = Counter(rank for judged in lists for rank, _ in judged.hits if rank <= cutoff)
    if _holds_the_labels(run, cutoff):
        return max(rated_at)
    returned = np.array([judged.returned for judged in lists])
    return next(rank for rank in count(1) if rated_at[rank] <= _MOSTLY_RATED * (returned >= rank).sum()) - 1


def _bias_at(
    depth: int, favoured: Scores, other: Scores, measure: Measure, only_relevant_are_listed: bool
) -> PoolBias | None:
    if all(_is_judged_to(other.lists[qid], depth) for qid in other.qids):  # It is so for every run of a pool.
        return None
    holds_the_labels = _holds_the_labels(favoured, max(depth, _USUAL_DEPTH))
    ours, theirs, only_ours, only_theirs = list[list[float]](), list[list[float]](), list[float](), list[float]()
    for qid in favoured.qids:  # The ids of all the queries at once would take much memory.
        own, others = (_first_labels(run.lists[qid], depth) for run in (favoured, other))
        ours.append(list(own.values()))
        theirs.append(list(others.values()))
        only_ours += [label for doc, label in own.items() if doc not in others]
        only_theirs += [label for doc, label in others.items() if doc not in own]
    if not only_ours and holds_the_labels:  # The other run only adds hits to those that were rated.
        only_ours = [label for hits in ours for label in hits]
    if not only_ours or not only_theirs:
        return None
    our_share, their_share = (float(np.mean(~np.isnan(labels))) for labels in (only_ours, only_theirs))
    if our_share - their_share <= WIDEST_FAIR_GAP:
        return None
    # Where only relevant documents are listed, the better run is always the more judged. The exception is a
    # list of one run's own good hits.
    has_many = sum(len(favoured.lists[qid].labels) for qid in favoured.qids) >= _RELEVANT_A_QUERY * len(favoured.qids)
    if only_relevant_are_listed and not (has_many and holds_the_labels):
        return None
    gain = Columns([], measure.under(favoured.conventions))
    our_dcg, their_dcg = _filled_dcg(ours, gain, 1), _filled_dcg(theirs, gain, 1 - _DISCOUNT * their_share)
    lead = None if our_dcg is None or their_dcg is None else paired_test(our_dcg - their_dcg)
    return PoolBias(depth, our_share, their_share, lead)


def _is_judged_to(judged: JudgedList, depth: int) -> bool:
    last = min(depth, judged.returned)
    return last == 0 or (len(judged.hits) >= last and judged.hits[last - 1][0] == last)


def _first_labels(judged: JudgedList, depth: int) -> dict[str, float]:
    """Return the label of each of the first hits, which is NaN where there is none."""
    by_rank = dict(judged.hits)
    return {doc: by_rank.get(rank, np.nan) for rank, doc in enumerate(judged.first(depth), 1)}


def _holds_the_labels(run: Scores, depth: int) -> bool:
    """Return whether nearly every labelled document is among this run's first hits."""
    lists = [run.lists[qid] for qid in run.qids]
    retrieved = sum(rank <= depth for judged in lists for rank, _ in judged.hits)
    return retrieved > _NEARLY_ALL * sum(len(judged.labels) for judged in lists)


def _filled_dcg(rankings: list[list[float]], columns: Columns, factor: float) -> Floats | None:
    """Return each query's DCG with `factor` times the mean gain for each unjudged hit, or None if none is judged."""
    labels = np.array([label for hits in rankings for label in hits])
    is_judged = ~np.isnan(labels)
    if not is_judged.any():
        return None
    gains = columns.gain(np.nan_to_num(labels))
    gains[~is_judged] = factor * gains[is_judged].mean()
    ranks = np.array([rank for hits in rankings for rank in range(1, len(hits) + 1)])
    queries = np.repeat(np.arange(len(rankings)), [len(hits) for hits in rankings])
    return np.bincount(queries, gains / np.log2(ranks + 1), len(rankings)).astype(float)


@dataclass(frozen=True)
class GradingGaps:
    """The hits that a judge left out, among those that it graded."""

    depth: int
    n_hits: int
    as_zeros: PairedTest
    """The candidate's gain in DCG with those hits as not relevant, which is how they are scored."""
    as_usual: PairedTest
    """Its gain with each of them at the mean gain of its run."""


def grading_gaps(baseline: Scores, candidate: Scores, measure: str, graded: Collection[str]) -> GradingGaps | None:
    """Return the gaps in the `graded` queries, or None if there are none. Both runs must have the same queries.

    A judge fails on a hit for its length or its subject, so a gap is no sign that the hit is poor.
    """
    parsed, qids = parse_measure(measure), [qid for qid in baseline.qids if qid in graded]
    if not qids or not _unjudged_can_reverse(baseline, parsed):
        return None
    depth = max(_rated_depth(run.on(qids), parsed.k or _USUAL_DEPTH) for run in (baseline, candidate))
    runs = [[_first_labels(run.lists[qid], depth) for qid in qids] for run in (baseline, candidate)]
    gaps = {
        (qid, doc) for run in runs for qid, hits in zip(qids, run, strict=True) for doc in hits if np.isnan(hits[doc])
    }
    if not gaps:
        return None
    gain, tests = Columns([], parsed.under(baseline.conventions)), []
    for factor in (0, 1):
        before, after = (_filled_dcg([list(hits.values()) for hits in run], gain, factor) for run in runs)
        if before is None or after is None:
            return None
        tests.append(paired_test(after - before))
    return GradingGaps(depth, len(gaps), *tests)


def with_only_labels(scores: Scores, rated: Qrels) -> Scores:
    """Return the scores with only these labels in their lists, for `pool_bias` to count."""

    def kept(judged: JudgedList, grades: Mapping[str, float]) -> JudgedList:
        docs = judged.first(judged.returned)
        hits = [(rank, grades[doc]) for rank, doc in enumerate(docs, 1) if doc in grades]
        return judged._replace(hits=hits, labels=list(grades.values()))

    return replace(scores, lists={qid: kept(judged, rated.get(qid, {})) for qid, judged in scores.lists.items()})


def missing_queries(runs: Mapping[str, Scores]) -> dict[str, list[str]]:
    """Return, by run, the queries that others have and that it may have been asked, though its file has no line."""
    some_have = dict.fromkeys(qid for scores in runs.values() for qid in scores.qids)
    known = [set(scores.qids) for scores in runs.values() if scores.coverage.asked_is_known]
    possible = [qid for qid in some_have if all(qid in asked for asked in known)]
    lacking = {name: sorted(set(possible).difference(scores.qids)) for name, scores in runs.items()}
    return {name: qids for name, qids in lacking.items() if qids}


def with_zeros(comparison: Comparison, runs: Mapping[str, Scores], missing: Mapping[str, list[str]]) -> Comparison:
    """Compare the runs again, as if each had found nothing for the queries that it lacks."""
    filled, primary = {}, comparison.primary
    for name, scores in runs.items():
        qids = missing.get(name, [])
        lists = scores.lists | dict.fromkeys(qids, JudgedList(0, [], [], []))
        filled[name] = replace(scores, values={primary: scores.values[primary]}, lists=lists).with_zeros_for(qids)
    with quietly():
        held_out = comparison.selection.unseen or None
        return compare_scores(filled, comparison.baseline, test=comparison.test, held_out=held_out)


def traffic_contradicts(change: float, weighted: float | None) -> bool:
    """Return whether the weighted change has the opposite sign, and at least half the size."""
    return weighted is not None and change * weighted < 0 and abs(weighted) >= abs(change) / 2


def by_traffic(comparison: Comparison, runs: Mapping[str, Scores], traffic: Traffic) -> Comparison | None:
    """Compare the runs by their weighted means over all their shared queries, or return None if none has traffic.

    A query with more than the mean traffic would be in any sample of this size that was drawn by traffic. Its change
    is therefore known, and is spread over the other queries, which alone give the uncertainty. Of those, only the
    ones that the verdict may be tested on are used.
    """
    primary, qids = comparison.primary, common_qids(runs.values())
    weights, tested = traffic.of(qids), set(comparison.selection.unseen or comparison.qids)
    is_head = weights > weights.mean() + NOISE
    is_sampled = ~is_head & np.array([qid in tested for qid in qids])
    if not weights.any() or not is_sampled.any():
        return None
    sampled, scaled = [qid for qid, chosen in zip(qids, is_sampled, strict=True) if chosen], {}
    for name, scores in runs.items():
        parts = np.nan_to_num(scores.on(qids).values[primary]) * weights / weights.sum()
        values = parts[is_sampled] * (~is_head).sum() + parts[is_head].sum()
        scaled[name] = replace(scores.on(sampled), values={primary: values})
    with quietly():
        return compare_scores(scaled, comparison.baseline, test=comparison.test)
