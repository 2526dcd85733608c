"""What runs did for every query that they were asked, judged or not: empty results, and overlap with a baseline.

Overlap shows how much changed, but never whether it got better.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np

from ranktrial.comparison.segments import QueryFigures, Slicing, Traffic
from ranktrial.comparison.statistics import NOISE
from ranktrial.core.records import Query
from ranktrial.core.scores import Scores
from ranktrial.core.warnings import note, warn
from ranktrial.errors import InputError, counted, some_of
from ranktrial.scoring.measures import ZERO_RESULTS

DEPTH = 10
PERSISTENCE = 0.9
JACCARD, RBO, CHANGED = OVERLAPS = tuple(f"{name}@{DEPTH}" for name in ("jaccard", "rbo", "changed"))


def jaccard(first: Sequence[str], second: Sequence[str]) -> float:
    either = {*first, *second}
    return len(set(first).intersection(second)) / len(either) if either else 1.0


def rank_biased_overlap(first: Sequence[str], second: Sequence[str]) -> float:
    """Return the extrapolated RBO of two lists of any lengths (Webber, Moffat and Zobel 2010, equation 32)."""
    short, long = sorted((first, second), key=len)
    if first == second or not short:
        return float(first == second)
    in_long = {doc: rank for rank, doc in enumerate(long, 1)}
    shared_from = [max(rank, in_long[doc]) for rank, doc in enumerate(short, 1) if doc in in_long]
    return _rbo_from_depths(tuple(sorted(shared_from)), len(short), len(long))


@lru_cache(10_000)  # Most pairs of top tens agree in one of a few ways.
def _rbo_from_depths(shared_from: tuple[int, ...], short: int, long: int) -> float:
    """Compute RBO from the two lists' lengths, and from the depth at which each shared document is in both."""
    at_end_of_short = sum(depth <= short for depth in shared_from) / short
    total, shared, agreement = 0.0, 0, 0.0
    for depth in range(1, long + 1):
        shared += shared_from.count(depth)
        agreement = (shared + at_end_of_short * max(0, depth - short)) / depth
        total += (1 - PERSISTENCE) * PERSISTENCE ** (depth - 1) * agreement
    return min(1.0, total + agreement * PERSISTENCE**long)


ZERO_BEFORE, ZERO_AFTER = f"{ZERO_RESULTS}_before", f"{ZERO_RESULTS}_after"


@dataclass(frozen=True)
class FirstHits:
    """The first hits of one run, for every query that it was asked."""

    tops: dict[str, Sequence[str]]
    figures: QueryFigures
    """Each query's `zero_results`, which is 0 or 1."""
    is_complete: bool
    """Whether the queries that found nothing are known. A run file on its own has no line for them."""


@dataclass(frozen=True)
class Behaviour:
    """What can be said of runs without labels: which queries found nothing, and how much the top tens changed."""

    runs: dict[str, FirstHits]
    baseline: str | None = None
    overlaps: dict[str, QueryFigures] = field(default_factory=dict)
    """Each candidate's overlap with the baseline, on the queries that both were asked."""
    traffic: Traffic | None = None
    segments: dict[str, dict[str, list[str]]] = field(default_factory=dict)
    """The ids of the queries in each segment, by field and then by value."""

    def by_traffic(self, sizes: Mapping[str, float]) -> list[str]:
        """Return the queries whose size is above 0, sorted by size times traffic, with the largest first."""
        traffic = self.traffic.by_query if self.traffic else {}
        some = [qid for qid, size in sizes.items() if size > 0]
        return sorted(some, key=lambda qid: (-sizes[qid] * traffic.get(qid, 0), -sizes[qid]))

    def without_results(self, name: str) -> list[str]:
        return self.by_traffic(self.runs[name].figures.by_query(ZERO_RESULTS))

    def most_changed(self, name: str) -> list[str]:
        """Return the queries whose top ten changed, with the largest changes in the most traffic first."""
        # RBO alone would miss a list that was only cut short, and Jaccard one that was only reordered.
        overlap = self.overlaps[name]
        change = 1 - (overlap.values[JACCARD] + overlap.values[RBO]) / 2
        return self.by_traffic(dict(zip(overlap.qids, change.tolist(), strict=True)))


def behaviour_of(
    runs: Mapping[str, Scores],
    baseline: str | None,
    queries: Mapping[str, Query],
    listed: Collection[str],
    slicing: Slicing,
) -> Behaviour:
    """Find each run's empty results, and each candidate's overlap with the baseline.

    `listed` holds the queries that a query file or a job says were asked. A run file that lacks one of them is taken
    to have found nothing for it.
    """
    all_qids = dict.fromkeys(qid for scores in runs.values() for qid in scores.asked)
    listed = () if all_qids.keys().isdisjoint(listed) else listed
    all_qids |= dict.fromkeys(listed)
    first_hits = {name: _first_hits(scores, all_qids, bool(listed) or len(runs) > 1) for name, scores in runs.items()}
    asked = [queries.get(qid) or Query(qid, "") for qid in all_qids]
    overlaps = {}
    if baseline is not None:
        _require_shared_queries(runs, baseline, set(listed))
        overlaps = {
            name: _overlap(first_hits[baseline].tops, first_hits[name].tops) for name in runs if name != baseline
        }
    # Gates also count the labelled queries that a run lacks, so those need their traffic too.
    traffic = slicing.traffic([*asked, *(query for query in queries.values() if query.id not in all_qids)])
    found = Behaviour(first_hits, baseline, overlaps, traffic, slicing.segments(asked))
    _warn_of_more_empty_results(found, queries)
    _warn_of_missing_queries(runs, found, set(listed))
    if not any(scores.values for scores in runs.values()):
        slicing.warn_of_weights(asked)
    return found


def _first_hits(scores: Scores, all_qids: Collection[str], others_list_queries: bool) -> FirstHits:
    found, is_job = scores.asked, scores.coverage.asked_is_known
    qids = tuple(found if is_job else all_qids)
    tops = {qid: found[qid].top if qid in found else [] for qid in qids}
    tops |= {qid: top[:DEPTH] for qid, top in tops.items() if len(top) > DEPTH}
    empty = np.array([qid not in found or not found[qid].returned for qid in qids], float)
    return FirstHits(
        tops, QueryFigures(qids, {ZERO_RESULTS: empty}), is_job or others_list_queries or scores.can_list_empty
    )


def _require_shared_queries(runs: Mapping[str, Scores], baseline: str, listed: set[str]) -> None:
    """Refuse a run that shares no query with the baseline, which would otherwise look as if it found nothing."""

    def known(scores: Scores) -> set[str]:
        is_listed = not scores.coverage.asked_is_known and not listed.isdisjoint(scores.asked)
        return {*scores.asked, *(listed if is_listed else ())}

    for name, scores in runs.items():
        if known(runs[baseline]).isdisjoint(known(scores)):
            samples = f"{baseline} has {some_of(runs[baseline].asked, 3)}; {name} has {some_of(scores.asked, 3)}"
            raise InputError(f"The runs share no query: {samples}. Compare runs on the same queries.")


def _overlap(before: Mapping[str, Sequence[str]], after: Mapping[str, Sequence[str]]) -> QueryFigures:
    qids = tuple(qid for qid in before if qid in after)
    values = np.zeros((5, len(qids)))
    for row, qid in enumerate(qids):
        old, new = [*before[qid]], [*after[qid]]
        values[:, row] = jaccard(old, new), rank_biased_overlap(old, new), old != new, not old, not new
    return QueryFigures(qids, dict(zip((JACCARD, RBO, CHANGED, ZERO_BEFORE, ZERO_AFTER), values, strict=True)))


def _warn_of_more_empty_results(behaviour: Behaviour, queries: Mapping[str, Query]) -> None:
    """Warn of each candidate that finds nothing for more queries, or for more traffic, than the baseline."""
    traffic = behaviour.traffic
    for name, overlap in behaviour.overlaps.items():
        before, after = overlap.values[ZERO_BEFORE], overlap.values[ZERO_AFTER]
        shares = [overlap.mean(figure, traffic) or 0 for figure in (ZERO_BEFORE, ZERO_AFTER)]
        if after.sum() <= before.sum() and shares[1] <= shares[0] + NOISE:
            continue
        emptied = behaviour.by_traffic(dict(zip(overlap.qids, (after - before).tolist(), strict=True)))
        by_traffic = f", and from {shares[0]:.1%} to {shares[1]:.1%} of {traffic.field}" if traffic else ""
        warn(
            f"With {name}, the queries with no results go from {before.sum():,.0f} to {after.sum():,.0f} of "
            f"{len(after):,}{by_traffic}. Newly empty: "
            f"{some_of((queries[qid].text if qid in queries else qid for qid in emptied), 3)}."
        )


def _warn_of_missing_queries(runs: Mapping[str, Scores], behaviour: Behaviour, listed: set[str]) -> None:
    """Warn of queries that only some runs have, unless they all count, since those get another warning."""
    counting = {qid for scores in runs.values() for qid in scores.qids}
    for name, scores in runs.items():
        guessed = [qid for qid in behaviour.runs[name].tops if qid not in scores.asked and qid not in listed]
        if not counting.issuperset(guessed):
            warn(
                f"{name} lacks {counted(len(guessed), 'query', 'queries')} of another run ({some_of(guessed, 3)}), "
                "taken as having no results. --query-file says which were asked."
            )
    for name, overlap in behaviour.overlaps.items():
        either = behaviour.runs[name].tops | behaviour.runs[behaviour.baseline or ""].tops
        left_out = sorted(either.keys() - set(overlap.qids))
        if not counting.issuperset(left_out):
            note(
                f"The overlap of {name} leaves out {counted(len(left_out), 'query', 'queries')} that only one of "
                f"the two jobs asked ({some_of(left_out, 3)})."
            )
