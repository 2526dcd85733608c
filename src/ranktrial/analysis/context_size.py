"""How many chunks a RAG system should send: recall at each k, and what those chunks cost in tokens."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np

from ranktrial.analysis.findings import RecallByK, RunSpans, ScoredRun
from ranktrial.analysis.options import DEFAULT_SPAN_MEASURES
from ranktrial.comparison.statistics import NOISE, paired_test
from ranktrial.core.records import Span
from ranktrial.core.run import Floats
from ranktrial.core.scores import Scores
from ranktrial.core.warnings import note
from ranktrial.models.tokenizer import estimated_tokens
from ranktrial.runtime.work import spread
from ranktrial.scoring.measures import DEFAULT_DEPTH, Measure, parse_measure
from ranktrial.scoring.spans import SpanMatcher, shared, spans_of

_LARGEST_NOISE = 0.1
"""A test on few questions finds no loss significant, so a larger one than this is never put down to noise."""
_SHARED_BY_ONE_SEARCH = 0.9
_REORDERED_BY_TIES = 0.01
"""The share of the queries whose hits may change order in one search, as ties fall differently at another depth."""
_SAMPLED_CHUNKS = 2000
_TOKENS_IN_A_CHARACTER = 0.25


def recall_by_k(runs: Mapping[str, ScoredRun], scores: Mapping[str, Scores]) -> dict[str, RecallByK]:
    """Return the curve of each run of spans. A run that is only the start of another has the same one."""
    of_spans = {name: run.spans for name, run in runs.items() if run.spans and _has_span_hits(scores[name])}
    deepest_first = sorted(of_spans, key=lambda name: -_depth_of(scores[name]))
    cut = {short for long, short in combinations(deepest_first, 2) if _is_start_of(scores[short], scores[long])}
    return {name: _curve(spans, scores[name]) for name, spans in of_spans.items() if name not in cut}


def _has_span_hits(scores: Scores) -> bool:
    return bool(scores.values) and scores.conventions.labels == "spans" and _depth_of(scores) > 1


def _depth_of(scores: Scores) -> int:
    return max((len(scores.lists[qid].top) for qid in scores.qids), default=0)


def _curve(spans: RunSpans, scores: Scores) -> RecallByK:
    depth = min(_depth_of(scores), DEFAULT_DEPTH)
    name = "recall" if parse_measure(next(iter(scores.values))).name == "recall" else "char_recall"
    retrieved = {qid: spans_of(scores.lists[qid].top[:depth]) for qid in scores.qids}
    by_question = np.array([_recall_at_each_k(spans.matcher, name, *one, depth) for one in retrieved.items()])
    tokens_in = _token_counter(spans, [span for hits in retrieved.values() for span in hits])
    tokens = np.zeros(depth)
    for hits in retrieved.values():
        tokens[: len(hits)] += list(map(tokens_in, hits))
    recall, mean_tokens = by_question.mean(axis=0).tolist(), (tokens.cumsum() / len(retrieved)).tolist()
    return RecallByK(name, recall, mean_tokens, spans.tokenizer is None, _smallest_k(by_question))


def _recall_at_each_k(matcher: SpanMatcher, name: str, qid: str, hits: Sequence[Span], depth: int) -> Floats:
    values = np.zeros(depth)
    for rank in _ranks_that_may_add(matcher, qid, hits):
        values[rank - 1 :] = matcher.values(Measure(name, rank), {qid: hits})[0]
    return values


def _ranks_that_may_add(matcher: SpanMatcher, qid: str, hits: Sequence[Span]) -> Iterator[int]:
    """Yield the ranks of the hits that touch a label. Scoring at every rank would take many times as long."""
    truths, approved = matcher.truths.get(qid, []), matcher.approved(qid)
    places = [*approved, *(location for truth in truths for location in truth.locations)]
    whole_files = {location.path for truth in truths if truth.is_whole_file for location in truth.locations}
    paths = {place.path for place in places}
    for rank, hit in enumerate(hits, 1):
        if hit.path in whole_files or (hit.path in paths and any(shared(place, hit) for place in places)):
            yield rank


def _smallest_k(by_question: Floats) -> int:
    """Return the smallest k from which on recall is within noise of its best, which it has at the largest."""
    best = by_question[:, -1]
    for k in range(by_question.shape[1] - 1, 0, -1):
        losses = best - by_question[:, k - 1]
        is_new = (by_question[:, k] - by_question[:, k - 1]).any()
        if is_new and (losses.mean() > _LARGEST_NOISE + NOISE or paired_test(losses).significant):
            return k + 1
    return 1


def _token_counter(spans: RunSpans, hits: list[Span]) -> Callable[[Span], float]:
    """Return a counter of a hit's tokens. Only the first hits' texts are kept, and the others are taken to be alike."""
    count = spans.tokenizer.count if spans.tokenizer else estimated_tokens
    known = [doc for doc in dict.fromkeys(span.id for span in hits) if doc in spans.texts]
    counts = {doc: count(spans.texts[doc]) for doc in spread(known, _SAMPLED_CHUNKS)}
    rates = {doc: tokens / max(1, len(spans.texts[doc])) for doc, tokens in counts.items()}
    characters = sum(len(spans.texts[doc]) for doc in counts)
    usual = sum(counts.values()) / characters if characters else _TOKENS_IN_A_CHARACTER
    return lambda span: span.length * rates.get(span.id, usual)


def _is_start_of(short: Scores, long: Scores) -> bool:
    return _depth_of(short) < _depth_of(long) and _begins_like(short, long)


def _begins_like(one: Scores, deeper: Scores) -> bool:
    """Return whether a run has the first hits of a deeper one, in their order. An approximate search may miss a few."""
    pairs = [(one.lists[qid].top, deeper.lists[qid].top) for qid in one.qids if qid in deeper.lists]
    if _depth_of(one) == _depth_of(deeper):
        return all(own == other for own, other in pairs)
    alike = sum(len(set(own).intersection(other[: len(own)])) for own, other in pairs)
    reordered = sum(
        [hit for hit in own if hit in other] != [hit for hit in other if hit in own] for own, other in pairs
    )
    is_same_order = reordered <= _REORDERED_BY_TIES * len(pairs)
    return is_same_order and alike >= _SHARED_BY_ONE_SEARCH * sum(len(own) for own, _ in pairs) > 0


def _has_default_measures(scores: Scores) -> bool:
    """Return whether its measures start as the defaults do. A sweep drops those that some job is too shallow for."""
    usual = [name for name in DEFAULT_SPAN_MEASURES if name in scores.values]
    return len(usual) > 1 and usual[0] == DEFAULT_SPAN_MEASURES[0] and list(scores.values)[: len(usual)] == usual


def on_all_hits(runs: dict[str, ScoredRun]) -> dict[str, ScoredRun]:
    """Make a measure of all the hits the primary one, if the runs differ in k alone and the user chose no measure.

    The default one stops at a budget, past which it would find five chunks as good as ten.
    """
    if not all(run.spans and _has_default_measures(run.scores) for run in runs.values()):
        return runs
    deepest = max((run.scores for run in runs.values()), key=_depth_of)
    if all(_depth_of(run.scores) == _depth_of(deepest) for run in runs.values()):
        return runs
    if not all(_begins_like(run.scores, deepest) for run in runs.values()):
        return runs
    measure, changed = Measure("char_recall", _depth_of(deepest)), {}
    for name, run in runs.items():
        assert run.spans is not None
        retrieved = {qid: spans_of(run.scores.lists[qid].top) for qid in run.scores.qids}
        values = {str(measure): run.spans.matcher.values(measure, retrieved)} | run.scores.values
        changed[name] = replace(run, scores=replace(run.scores, values=values))
    note(f"The runs differ only in how many hits they keep, so they are compared on all of those, by {measure}.")
    return changed
