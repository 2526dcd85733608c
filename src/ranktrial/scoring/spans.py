"""Score retrieved character spans against true ones."""

import posixpath
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from ranktrial.core.ids import Floats
from ranktrial.core.labels import Labels
from ranktrial.core.records import Span
from ranktrial.core.run import Run
from ranktrial.core.scores import Conventions, JudgedList, Scores
from ranktrial.errors import InputError
from ranktrial.scoring.coverage import coverage_of, queries_that_count, with_coverage_warnings
from ranktrial.scoring.formulas import per_query_values
from ranktrial.scoring.measures import SPAN_MEASURES, Measure, require_kind


def overlap(first: Span, second: Span) -> float:
    """Intersection over union; 0 across files."""
    shared = min(first.end, second.end) - max(first.start, second.start)
    if first.path != second.path or shared <= 0:
        return 0.0
    return shared / (first.length + second.length - shared)


def spans_of(doc_ids: Iterable[str]) -> list[Span]:
    spans = []
    for doc_id in doc_ids:
        if (span := Span.from_id(doc_id)) is None:
            raise InputError(
                f"The labels are spans, but the run has the document id '{doc_id}'. "
                "Give span results, or a run whose ids read path:start-end."
            )
        spans.append(span)
    return spans


def nearest(truth: Span, retrieved: Sequence[Span]) -> tuple[int, Span] | None:
    """The rank and the span that came closest, within the right file."""
    in_file = [(rank, span) for rank, span in enumerate(retrieved, 1) if span.path == truth.path]
    return min(
        in_file,
        key=lambda hit: (-overlap(truth, hit[1]), max(hit[1].start - truth.end, truth.start - hit[1].end)),
        default=None,
    )


class SpanScorer:
    """Has the two steps of DocumentScorer, so either can be handed a run."""

    def __init__(self, labels: Labels, measures: Sequence[Measure], conventions: Conventions) -> None:
        require_kind(measures, SPAN_MEASURES, "spans")
        self.labels = labels
        self.truth = labels.spans or {}
        self.measures = measures
        self.conventions = conventions

    def judge(self, run: Run) -> dict[str, JudgedList]:
        return {qid: self.judge_list(qid, [doc for doc, _ in hits]) for qid, hits in run.hits().items()}

    def finish(self, parts: Iterable[dict[str, JudgedList]], asked_is_known: bool) -> Scores:
        asked = {qid: judged for part in parts for qid, judged in part.items()}
        coverage = coverage_of({qid: j.returned for qid, j in asked.items()}, self.labels, asked_is_known)
        queries_that_count(coverage, self.labels, "run")
        # Every question of the dataset counts, answered or not.
        lists = {qid: asked.get(qid) or self.judge_list(qid, []) for qid in coverage.positive}
        coverage = replace(coverage, no_hits=(*coverage.no_hits, *coverage.qrels_only))
        retrieved = {qid: spans_of(judged.top) for qid, judged in lists.items()}
        values: dict[str, Floats] = {}
        for measure in self.measures:
            if measure.name in ("recall", "mrr", "success"):
                values |= per_query_values(list(lists.values()), [measure], Conventions())
            else:
                values[str(measure)] = np.array([self.value(measure, q, s) for q, s in retrieved.items()])
        conventions = self.conventions.applied_to("spans")
        warnings = path_warnings(self.truth, retrieved)
        scores = Scores(coverage.positive, values, lists, coverage, conventions, warnings, asked=asked | lists)
        return with_coverage_warnings(scores)

    def judge_list(self, qid: str, doc_ids: list[str]) -> JudgedList:
        """Each true span is a relevant document, found at the first rank that matches it."""
        retrieved, truths = spans_of(doc_ids), self.truth.get(qid, [])
        firsts = (
            next((rank for rank, span in enumerate(retrieved, 1) if self._matches(truth, span)), 0) for truth in truths
        )
        return JudgedList(len(doc_ids), sorted((r, 1.0) for r in firsts if r), [1.0] * len(truths), doc_ids)

    def _matches(self, truth: Span, span: Span) -> bool:
        return overlap(truth, span) > self.conventions.min_overlap

    def value(self, measure: Measure, qid: str, retrieved: list[Span]) -> float:
        truths, retrieved = self.truth[qid], retrieved[: measure.k]
        if measure.name == "precision":
            right = sum(any(self._matches(truth, span) for truth in truths) for span in retrieved)
            return right / (measure.k or len(retrieved) or 1)
        shared = _covered(truths) + _covered(retrieved) - _covered([*truths, *retrieved])
        # Characters retrieved twice are paid for twice in a prompt, so they count twice here.
        whole = sum(s.length for s in retrieved) if measure.name == "char_precision" else _covered(truths)
        return shared / whole if whole else 0.0


def _covered(spans: Iterable[Span]) -> int:
    total, path, reached = 0, None, 0
    for span in sorted(spans):
        if span.path != path:
            path, reached = span.path, 0
        total += max(0, span.end - max(span.start, reached))
        reached = max(reached, span.end)
    return total


def path_warnings(truth: Mapping[str, Sequence[Span]], retrieved: Mapping[str, Sequence[Span]]) -> tuple[str, ...]:
    """Name a pair of paths that probably mean one file but never match."""
    true_paths = {span.path for spans in truth.values() for span in spans}
    retrieved_paths = {span.path for spans in retrieved.values() for span in spans}
    some_agree = not true_paths.isdisjoint(retrieved_paths)
    by_name: dict[str, list[str]] = {}
    for path in sorted(retrieved_paths - true_paths):
        by_name.setdefault(posixpath.basename(_tidy(path)), []).append(path)
    for true_path in sorted(true_paths):
        for path in by_name.get(posixpath.basename(_tidy(true_path)), []):
            shorter, longer = sorted((_tidy(path), _tidy(true_path)), key=len)
            # Where other paths agree, docs/README.md and README.md are simply two files.
            if shorter == longer or (not some_agree and longer.endswith("/" + shorter.lstrip("/"))):
                return (
                    f"The paths '{path}' (retrieved) and '{true_path}' (true) differ only by ./, backslashes "
                    "or a prefix, and so do not match. Write both from the same root.",
                )
    return ()


def _tidy(path: str) -> str:
    return posixpath.normpath(path.replace("\\", "/"))
