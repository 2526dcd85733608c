"""Scoring of a run of documents, a block of whole queries at a time, and which queries count towards the means."""

import math
import re
import threading
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain, filterfalse, pairwise

import numpy as np
from numpy.typing import NDArray

from ranktrial.core.labels import MODEL, GradeColumns, Labels, Qrels
from ranktrial.core.records import composed
from ranktrial.core.run import Floats, Hashes, Ids, Ints, Run, ids_and_scores
from ranktrial.core.scores import Conventions, Coverage, JudgedList, Packed, Scores, Total, mean_of
from ranktrial.core.warnings import note, warn
from ranktrial.errors import InputError, counted, some_of
from ranktrial.scoring.measures import DOCUMENT_MEASURES, Measure, parse_measure, per_query_values, require_kind


def coverage_of(returned: Mapping[str, int], labels: Labels, asked_is_known: bool) -> Coverage:
    """Sort the queries by whether the run and the labels have them, given each query's number of hits."""
    judged, positive = labels.judged_qids(), labels.positive_qids()
    is_judged, is_positive = set(judged), set(positive)
    if is_judged.isdisjoint(returned):
        raise InputError(
            f"The run and the judgments share no query id: the run has {some_of(returned, 3)}, "
            f"the judgments {some_of(judged, 3)}. Give the judgments that belong to this run."
        )
    _refuse_respelt_ids([qid for qid in returned if qid not in is_judged], judged, returned)
    found_nothing = dict.fromkeys(_model_found_nothing(returned, labels, is_positive) if labels.model_grades else ())
    others = dict.fromkeys(qid for qid in returned if qid not in is_positive and qid not in found_nothing)
    return Coverage(
        run=tuple(returned),
        positive=tuple(positive),
        never_judged=tuple(qid for qid in others if qid not in is_judged),
        nothing_relevant=tuple(qid for qid in others if qid in is_judged),
        qrels_only=tuple(qid for qid in positive if qid not in returned),
        no_hits=tuple(qid for qid, hits in returned.items() if not hits and qid not in others),
        asked_is_known=asked_is_known,
        model_found_nothing=tuple(found_nothing),
    )


_WHOLE_NUMBER = re.compile(r"([0-9]{1,18})(?:\.0)?")


def _refuse_respelt_ids(unjudged: list[str], judged: list[str], asked: Collection[str]) -> None:
    """Refuse a query that is 051 in one file and 51 in the other, which would drop out of every mean."""

    def by_number(qids: Iterable[str]) -> dict[int, str]:
        return {int(found[1]): found[0] for found in map(_WHOLE_NUMBER.fullmatch, qids) if found}

    in_run = by_number(unjudged)
    in_labels = by_number(qid for qid in judged if qid not in asked) if in_run else {}
    number = next((number for number in in_run if number in in_labels), None)
    if number is not None:
        raise InputError(
            f"The run has the query '{in_run[number]}' where the judgments have '{in_labels[number]}'. "
            "Ids are text, so spell them alike in both."
        )


def _model_found_nothing(returned: Mapping[str, int], labels: Labels, positive: set[str]) -> Iterator[str]:
    """Yield the queries for which a model found no hit relevant, or had no hit to judge."""
    for qid, hits in returned.items():
        by_model = (source.startswith(MODEL) for source in labels.sources.get(qid, {}).values())
        if qid not in positive and (any(by_model) if qid in labels.qrels else not hits):
            yield qid


def queries_that_count(coverage: Coverage, labels: Labels, which: str) -> tuple[str, ...]:
    """Return the queries to score under the `queries` convention, and refuse a run that has none."""
    if which == "all":
        return tuple(dict.fromkeys([*labels.judged_qids(), *coverage.model_found_nothing]))
    # A model sees only the hits, so where it found nothing relevant, it is the search that failed.
    counting = set(labels.judged_qids() if which == "judged" else (*coverage.positive, *coverage.model_found_nothing))
    if qids := tuple(qid for qid in coverage.run if qid in counting):
        return qids
    raise InputError(
        f"No query of the run has a label above 0 (judged: {some_of(coverage.nothing_relevant, 3)}), "
        "so there is nothing to score. Check the label column of the judgments."
    )


def warn_of_coverage(scores: Scores) -> None:
    """Note each group of queries that was left out or scored 0, and warn where that points to a mistake."""
    coverage, scored = scores.coverage, set(scores.qids)
    not_in_run = [qid for qid in coverage.qrels_only if qid not in scored]
    by_model = [qid for qid in coverage.model_found_nothing if qid in scored]
    no_relevant = [qid for qid in coverage.nothing_relevant if qid not in scored]
    if not_in_run and coverage.asked_is_known:
        note(f"Left out {_some_queries(not_in_run)} with a relevant document, but not asked.")
    elif not_in_run:
        warn(
            f"Left out {_some_queries(not_in_run)} with a relevant document but not in the run."
            f"{_mean_with_zeros(scores, not_in_run)} --query-file says which were asked."
        )
    if by_model:
        note(f"A model found no hit relevant for {_some_queries(by_model)}, scored as 0.")
    if coverage.never_judged:
        note(f"Left out {_some_queries(coverage.never_judged)} of the run that nobody judged.")
    if no_relevant:
        note(f"Left out {_some_queries(no_relevant)} with nothing relevant to find.")
    if coverage.no_hits:
        tell = warn if 2 * len(coverage.no_hits) > len(scored) else note
        tell(f"No hits for {_some_queries(coverage.no_hits)}, scored as 0.")


def _mean_with_zeros(scores: Scores, qids: list[str]) -> str:
    """Return a sentence that gives the primary measure's mean if these queries were counted as 0."""
    primary, values = next(iter(scores.values.items()))
    mean = mean_of(np.append(values, np.zeros(len(qids))))
    return f" With those at 0, {primary} is {mean:.4f}."


def _some_queries(qids: list[str] | tuple[str, ...]) -> str:
    return f"{counted(len(qids), 'query', 'queries')} ({some_of(qids, 3)})"


def _values_and_totals(
    lists: dict[str, JudgedList], measures: Sequence[Measure], conventions: Conventions
) -> tuple[dict[str, Floats], dict[str, Total]]:
    """Return each query's value of the measures that are means, and of those that are summed up in another way."""
    values, totals = per_query_values(list(lists.values()), measures, conventions), {}
    for measure in measures:
        definition = measure.definition
        if definition.total:
            by_query = dict(zip(lists, values.pop(str(measure)).tolist(), strict=True))
            totals[str(measure)] = Total(by_query, definition.total, definition.shown_per_query)
    return values, totals


def counted_as_by_trec_eval(scores: Scores) -> Scores:
    """Return the scores with the judged queries that were left out for having nothing relevant."""
    left_out = {qid: scores.asked[qid] for qid in scores.coverage.nothing_relevant if qid not in scores.lists}
    if not left_out or scores.conventions.labels != "documents":
        return scores
    lists = scores.lists | left_out
    values, totals = _values_and_totals(lists, list(map(parse_measure, scores.means())), scores.conventions)
    return replace(scores, qids=tuple(lists), values=values, lists=lists, totals=totals)


JOB_MEASURES = ("ndcg@10", "mrr@10", "map", "precision@10", "recall@100", "judged@10")
"""The measures of a job whose config names none."""


def deeper_than_pool(measures: Sequence[str], labels: Labels, pool_depth: int, search_depth: int) -> list[str]:
    """Return a job's default measures that look past the hits that its judge saw, unless people gave labels too.

    Recall is then near 1 for any search, since all that is known to be relevant came from its own first hits.
    """
    if tuple(measures[: len(JOB_MEASURES)]) != JOB_MEASURES or labels.human_grades():
        return []
    secondary = (measure for measure in map(parse_measure, JOB_MEASURES[1:]) if measure.name != "judged")
    return [str(measure) for measure in secondary if (measure.k or search_depth) > pool_depth]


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
        self.conventions = conventions.on(labels.scale)
        self.keep_top = keep_top
        self._filters: tuple[NDArray[np.bool_], Hashes] | None = None
        self._making_filters = threading.Lock()
        self._not_ascii = _ids_not_ascii(labels.qrels)
        self._spellings = {composed(doc): doc for doc in sorted(self._not_ascii)}

    def _spelt_as_labels(self, run: Run) -> Run:
        """Give ids the labels' Unicode form, as a Mac's file names need, unless one side has both forms."""
        present = run.docs.not_ascii() if self._not_ascii else set()
        spellings = {doc: self._spellings.get(composed(doc), doc) for doc in present - self._not_ascii}
        changed = {doc: spelling for doc, spelling in spellings.items() if spelling not in present}
        if not changed:
            return run
        return Run(run.qids, run.offsets, Ids([changed.get(doc, doc) for doc in run.docs.as_list()]), run.scores)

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
        run = self._spelt_as_labels(run)
        rows = self._candidates(run)
        ranks, docs = run.ranks_of(rows).tolist(), run.docs.at(rows)
        # Even if no hits are kept, one id is, so that a warning can show what the run's ids look like.
        top = run.hits(self.keep_top) if self.keep_top else _first_hit(run)
        primary_goes_deeper = self.keep_top and (self.measures[0].k or math.inf) > self.keep_top
        ranked = run.ranked_ids(self.measures[0].k) if primary_goes_deeper else {}
        bounds = pairwise(rows.searchsorted(run.offsets).tolist())
        lists = {}
        shared: dict[tuple[int, float], tuple[int, float]] = {}  # Most queries have the same few ranks and labels.
        for qid, returned, (start, end) in zip(run.qids, run.lengths.tolist(), bounds, strict=True):
            grades = self.labels.qrels.get(qid, {})  # This is fetched once, since it may be built from columns.
            judged = [at for at in range(start, end) if docs[at] in grades]
            hits = [shared.setdefault(hit, hit) for hit in sorted((ranks[at], grades[docs[at]]) for at in judged)]
            deeper = []
            if self.keep_top:
                lower = [at for at in judged if ranks[at] > self.keep_top and grades[docs[at]] > 0]
                deeper = sorted((ranks[at], docs[at], float(run.scores[rows[at]])) for at in lower)
            first, scores = ids_and_scores(top.get(qid, ()))
            labels = list(grades.values())
            lists[qid] = JudgedList(
                returned, hits, labels, Packed(first), ranked.get(qid), scores, Packed(deeper) if deeper else ()
            )
        return lists

    def finish(self, parts: Iterable[dict[str, JudgedList]], asked_is_known: bool) -> Scores:
        """Compute the measures for the queries that count, from the judged lists of all the blocks."""
        asked = {qid: judged for part in parts for qid, judged in part.items()}
        returned = {qid: judged.returned for qid, judged in asked.items()}
        coverage = coverage_of(returned, self.labels, asked_is_known)
        qids = queries_that_count(coverage, self.labels, self.conventions.queries)
        lists = {qid: asked.get(qid) or JudgedList(0, [], list(self.labels.qrels[qid].values()), []) for qid in qids}
        conventions = self.conventions.applied_to("documents")
        values, totals = _values_and_totals(lists, self.measures, self.conventions)
        scores = Scores(qids, values, lists, coverage, conventions, asked=asked, totals=totals)
        self.warn_of_doubts(scores)
        return scores

    def warn_of_doubts(self, scores: Scores) -> None:
        """Warn of the queries that were left out, and of labels that make these scores misleading."""
        warn_of_coverage(scores)
        lists = scores.lists
        if any(judged.returned for judged in lists.values()) and not any(j.hits for j in lists.values()):
            retrieved = [doc for judged in lists.values() for doc in judged.top][:3]
            known = [doc for qid in lists for doc in self.labels.qrels[qid]][:3]
            warn(
                f"No retrieved document is judged, so every figure is 0. The run has ids like "
                f"{some_of(retrieved)}, the judgments {some_of(known)}."
            )
        top = max(max(judged.labels, default=0) for judged in lists.values())
        if not self.conventions.is_relevant(top):
            warn("No label reaches min_relevance, so every binary measure is 0.")
        unreached = [str(measure) for measure in self.measures if (measure.rel or top) > top]
        if unreached:
            warn(f"The top label is {top:g}, so nothing is relevant to {some_of(unreached)}.")
        self._warn_of_model_scale(lists)

    def _warn_of_model_scale(self, lists: dict[str, JudgedList]) -> None:
        """Warn if even a model's best grade is below the threshold of relevance."""
        labels, threshold = self.labels, self.conventions.min_relevance
        sources = ((qid, doc, source) for qid in lists for doc, source in labels.sources.get(qid, {}).items())
        best = max((labels.qrels[qid][doc] for qid, doc, source in sources if source.startswith(MODEL)), default=None)
        if threshold is None or best is None or best >= threshold:
            return
        warn(
            f"A model's best grade counts as {best:g}, below min_relevance, so the binary measures take none of its "
            "labels as relevant. Lower it, or read the graded measures."
        )


def _ids_not_ascii(qrels: Qrels) -> set[str]:
    if isinstance(qrels, GradeColumns):
        return qrels.docs.not_ascii()
    return set(filterfalse(str.isascii, chain.from_iterable(qrels.values())))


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


class UnlabelledScorer:
    """A scorer for runs with no labels. It computes no measure, and keeps only each query's first hits."""

    def __init__(self, conventions: Conventions, keep_top: int) -> None:
        self.conventions = conventions
        self.keep_top = keep_top

    def summarise(self, run: Run) -> dict[str, JudgedList]:
        top = {qid: ids_and_scores(hits) for qid, hits in run.hits(self.keep_top).items()}
        return {
            qid: JudgedList(returned, [], [], top[qid][0], scores=top[qid][1])
            for qid, returned in zip(run.qids, run.lengths.tolist(), strict=True)
        }

    def finish(self, parts: Iterable[dict[str, JudgedList]], asked_is_known: bool) -> Scores:
        asked = {qid: listed for part in parts for qid, listed in part.items()}
        coverage = Coverage(tuple(asked), (), tuple(asked), (), (), (), asked_is_known)
        return Scores((), {}, {}, coverage, self.conventions.applied_to("documents"), asked=asked)
