"""Scoring of a run against labelled documents, a block of whole queries at a time."""

import math
import threading
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from ranktrial.core.grade_columns import GradeColumns
from ranktrial.core.ids import Hashes, Ids, Ints
from ranktrial.core.labels import CLICKS, MODEL, Labels, Qrels
from ranktrial.core.run import Run, ids_and_scores
from ranktrial.core.scores import Conventions, JudgedList, Scores, Total
from ranktrial.errors import some_of
from ranktrial.scoring.coverage import coverage_of, queries_that_count, with_coverage_warnings
from ranktrial.scoring.measures import DOCUMENT_MEASURES, Measure, per_query_values, require_kind


class DocumentScorer:
    """A scorer for runs of documents. It works in two steps, so that a large run is never in memory all at once.

    Each block of queries is first reduced to its judged hits, and `finish` then scores all the blocks together.
    """

    def __init__(
        self, labels: Labels, measures: Sequence[Measure], conventions: Conventions, keep_top: int = 0
    ) -> None:
        require_kind(measures, DOCUMENT_MEASURES, "labelled documents")
        self.labels = labels
        self.measures = measures
        self.conventions = conventions
        self.keep_top = keep_top
        self._filters: tuple[NDArray[np.bool_], Hashes] | None = None
        self._making_filters = threading.Lock()

    def _candidates(self, run: Run) -> Ints:
        """Return the rows that may be judged, because their hash is that of a judged query and document."""
        if not run.docs.is_column:
            return np.arange(len(run.docs))
        with self._making_filters:
            self._filters = self._filters or _hash_filters(self.labels.qrels)
        table, judged = self._filters
        # A small table of the hashes' low bits rules out most rows before the slower binary search.
        rows = np.flatnonzero(table.take(run.hashes.view(np.int64) & (len(table) - 1)))
        positions = np.searchsorted(judged, run.hashes[rows]).clip(max=len(judged) - 1)
        return np.compress(judged[positions] == run.hashes[rows], rows)

    def summarise(self, run: Run) -> dict[str, JudgedList]:
        """Reduce a block of whole queries to their judged hits, and the first hits that reports show."""
        if self.labels.excluded:
            run = run.without(self.labels.excluded)
        rows = self._candidates(run)
        ranks, docs = run.ranks_of(rows).tolist(), run.docs.at(rows)
        # Even if no hits are kept, one id is, so that a warning can show what the run's ids look like.
        top = run.hits(self.keep_top) if self.keep_top else _first_hit(run)
        primary_goes_deeper = self.keep_top and (self.measures[0].k or math.inf) > self.keep_top
        ranked = run.ranked_ids(self.measures[0].k) if primary_goes_deeper else {}
        bounds = pairwise(rows.searchsorted(run.offsets).tolist())
        lists = {}
        for qid, returned, (start, end) in zip(run.qids, run.lengths.tolist(), bounds, strict=True):
            grades = self.labels.qrels.get(qid, {})  # This is fetched once, since it may be built from columns.
            judged = [at for at in range(start, end) if docs[at] in grades]
            hits = sorted((ranks[at], grades[docs[at]]) for at in judged)
            deeper = []
            if self.keep_top:
                lower = [at for at in judged if ranks[at] > self.keep_top and grades[docs[at]] > 0]
                deeper = sorted((ranks[at], docs[at], float(run.scores[rows[at]])) for at in lower)
            first, scores = ids_and_scores(top.get(qid, ()))
            lists[qid] = JudgedList(returned, hits, list(grades.values()), first, ranked.get(qid), scores, deeper or ())
        return lists

    def finish(self, parts: Iterable[dict[str, JudgedList]], asked_is_known: bool) -> Scores:
        """Compute the measures for the queries that count, from the judged lists of all the blocks."""
        asked = {qid: judged for part in parts for qid, judged in part.items()}
        returned = {qid: judged.returned for qid, judged in asked.items()}
        coverage = coverage_of(returned, self.labels, asked_is_known)
        qids = queries_that_count(coverage, self.labels, self.conventions.queries)
        lists = {qid: asked.get(qid) or JudgedList(0, [], list(self.labels.qrels[qid].values()), []) for qid in qids}
        conventions = self.conventions.applied_to("documents")
        values = per_query_values(list(lists.values()), self.measures, self.conventions)
        totals = {}
        for measure in self.measures:
            definition = measure.definition
            if definition.total:
                by_query = dict(zip(qids, values.pop(str(measure)).tolist(), strict=True))
                totals[str(measure)] = Total(by_query, definition.total, definition.shown_per_query)
        scores = Scores(qids, values, lists, coverage, conventions, asked=asked, totals=totals)
        return with_coverage_warnings(replace(scores, warnings=self._warnings(lists)))

    def _warnings(self, lists: dict[str, JudgedList]) -> tuple[str, ...]:
        found = []
        if any(judged.returned for judged in lists.values()) and not any(j.hits for j in lists.values()):
            retrieved = [doc for judged in lists.values() for doc in judged.top][:3]
            known = [doc for qid in lists for doc in self.labels.qrels[qid]][:3]
            found.append(
                f"No retrieved document is judged, so every figure is 0. The run has ids like "
                f"{some_of(retrieved)}, the judgments {some_of(known)}."
            )
        top = max(max(judged.labels, default=0) for judged in lists.values())
        if not self.conventions.is_relevant(top):
            found.append("No label reaches min_relevance, so every binary measure is 0.")
        unreached = [str(measure) for measure in self.measures if (measure.rel or top) > top]
        if unreached:
            found.append(f"The top label is {top:g}, so nothing is relevant to {some_of(unreached)}.")
        return (*found, *self._click_prior_warnings(lists), *self._model_scale_warnings(lists))

    def _model_scale_warnings(self, lists: dict[str, JudgedList]) -> list[str]:
        """Warn if even a model's best grade is below the threshold of relevance."""
        labels, threshold = self.labels, self.conventions.min_relevance
        sources = ((qid, doc, source) for qid in lists for doc, source in labels.sources.get(qid, {}).items())
        best = max((labels.qrels[qid][doc] for qid, doc, source in sources if source.startswith(MODEL)), default=None)
        if threshold is None or best is None or best >= threshold:
            return []
        return [
            f"A model's best grade counts as {best:g}, below min_relevance, so the binary measures take none of its "
            "labels as relevant. Lower it, or read the graded measures."
        ]

    def _click_prior_warnings(self, lists: dict[str, JudgedList]) -> list[str]:
        """Warn if a click model's prior makes every shown document relevant to the binary measures."""
        binary = [str(measure) for measure in self.measures if not measure.definition.graded and not measure.rel]
        if self.conventions.min_relevance is not None or not binary or CLICKS not in self.labels.kinds_of_source(lists):
            return []
        qrels, source_of = self.labels.qrels, self.labels.source_of
        grades = [grade for q in lists for doc, grade in qrels[q].items() if source_of(q, doc).startswith(CLICKS)]
        if min(grades) <= 0:
            return []
        return [
            f"A prior makes every label from clicks positive, so {', '.join(binary)} take all that was shown as "
            "relevant. Set --min-relevance, or metrics.min_relevance, to at least the prior grade. "
            f"The median label is {np.median(grades):.3g}."
        ]


def _hash_filters(qrels: Qrels) -> tuple[NDArray[np.bool_], Hashes]:
    """Return a table that marks the low bits of the judged pairs' hashes, and the hashes themselves, sorted."""
    if isinstance(qrels, GradeColumns):  # On two million labels, this saves more than a tenth of the time.
        docs, lengths = qrels.docs, np.diff(qrels.offsets)
    else:
        docs = Ids([doc for grades in qrels.values() for doc in grades])
        lengths = np.array([len(grades) for grades in qrels.values()], int)
    hashes = Ids(docs.column()).hashes_under(list(qrels), lengths)
    table = np.zeros(1 << min(24, (len(hashes) * 32).bit_length()), bool)
    table[hashes.view(np.int64) & (len(table) - 1)] = True
    hashes.sort()
    return table, hashes


def _first_hit(run: Run) -> dict[str, list[tuple[str, float]]]:
    return {run.qids[0]: [(run.docs.at(np.array([0]))[0], 0.0)]} if run.qids and run.lengths[0] else {}
