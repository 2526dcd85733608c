"""Scoring of retrieved character spans against true ones."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from ranktrial.core.ids import Floats
from ranktrial.core.records import Span
from ranktrial.core.run import Run, ids_and_scores
from ranktrial.core.scores import Conventions, JudgedList, Scores
from ranktrial.scoring.coverage import coverage_of, queries_that_count, with_coverage_warnings
from ranktrial.scoring.measures import SPAN_MEASURES, Measure, per_query_values, require_kind
from ranktrial.scoring.span_matches import SpanMatcher, spans_of
from ranktrial.scoring.span_warnings import span_warnings


class SpanScorer:
    """A scorer for runs of spans, with the same two steps as `DocumentScorer`."""

    def __init__(self, matcher: SpanMatcher, measures: Sequence[Measure]) -> None:
        require_kind(measures, SPAN_MEASURES, "spans")
        self.matcher = matcher
        self.measures = measures

    def summarise(self, run: Run) -> dict[str, JudgedList]:
        lists = {}
        for qid, hits in run.hits().items():
            docs, scores = ids_and_scores(hits)
            lists[qid] = self.matcher.judged(qid, spans_of(docs))._replace(scores=scores)
        return lists

    def finish(self, parts: Iterable[dict[str, JudgedList]], asked_is_known: bool) -> Scores:
        matcher = self.matcher
        asked = {qid: judged for part in parts for qid, judged in part.items()}
        coverage = coverage_of({qid: j.returned for qid, j in asked.items()}, matcher.labels, asked_is_known)
        queries_that_count(coverage, matcher.labels, "run")  # This refuses a run with nothing to score.
        # Every question of the dataset counts, answered or not.
        lists = {qid: asked.get(qid) or matcher.judged(qid, []) for qid in coverage.positive}
        coverage = replace(coverage, no_hits=(*coverage.no_hits, *coverage.qrels_only))
        retrieved = {qid: spans_of(judged.top) for qid, judged in lists.items()}
        values = {str(measure): self._values(measure, lists, retrieved) for measure in self.measures}
        warnings = tuple(span_warnings(matcher, self.measures, retrieved))
        scores = Scores(coverage.positive, values, lists, coverage, matcher.conventions, warnings, asked=asked | lists)
        return with_coverage_warnings(scores)

    def _values(self, measure: Measure, lists: dict[str, JudgedList], retrieved: dict[str, list[Span]]) -> Floats:
        if measure.definition.spans_as_documents and measure.budget is None:
            return per_query_values(list(lists.values()), [measure], Conventions())[str(measure)]
        seen = {qid: self.matcher.seen_by(measure, spans) for qid, spans in retrieved.items()}
        if measure.definition.spans_as_documents:
            judged = [self.matcher.judged(qid, spans) for qid, spans in seen.items()]
            return per_query_values(judged, [Measure(measure.name)], Conventions())[measure.name]
        return np.array([span_value(self.matcher, measure, qid, spans) for qid, spans in seen.items()])


def span_value(matcher: SpanMatcher, measure: Measure, qid: str, seen: list[Span]) -> float:
    """Apply a measure's formula for spans to one question, given the hits within the measure's cutoff."""
    assert measure.definition.spans is not None
    return measure.definition.spans(matcher.counts(qid, seen, measure.k))
