"""Which queries count towards the means, and the warnings about those that do not."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from ranktrial.core.labels import MODEL, Labels
from ranktrial.core.scores import Coverage, Scores, mean_of
from ranktrial.errors import InputError, counted, some_of


def coverage_of(returned: Mapping[str, int], labels: Labels, asked_is_known: bool) -> Coverage:
    """Sort the queries by whether the run and the labels have them, given each query's number of hits."""
    judged, positive = labels.judged_qids(), labels.positive_qids()
    is_judged, is_positive = set(judged), set(positive)
    if is_judged.isdisjoint(returned):
        raise InputError(
            f"The run and the judgments share no query id: the run has {some_of(returned, 3)}, "
            f"the judgments {some_of(judged, 3)}. Give the judgments that belong to this run."
        )
    return Coverage(
        run=tuple(returned),
        positive=tuple(positive),
        never_judged=tuple(qid for qid in returned if qid not in is_judged),
        nothing_relevant=tuple(qid for qid in returned if qid in is_judged and qid not in is_positive),
        qrels_only=tuple(qid for qid in positive if qid not in returned),
        no_hits=tuple(qid for qid, hits in returned.items() if not hits and qid in is_positive),
        asked_is_known=asked_is_known,
        model_found_nothing=tuple(_model_found_nothing(returned, labels, is_positive)) if labels.model_grades else (),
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
        return tuple(labels.judged_qids())
    positive = set(labels.judged_qids() if which == "judged" else coverage.positive)
    if qids := tuple(qid for qid in coverage.run if qid in positive):
        return qids
    raise InputError(
        f"No query of the run has a label above 0 (judged: {some_of(coverage.nothing_relevant, 3)}), "
        "so there is nothing to score. Check the label column of the judgments."
    )


def with_coverage_warnings(scores: Scores) -> Scores:
    """Add a warning for each group of queries that was left out or had no hits."""
    coverage = scores.coverage
    scored, found_nothing = set(scores.qids), set(coverage.model_found_nothing)
    not_in_run = [qid for qid in coverage.qrels_only if qid not in scored]
    by_model = [qid for qid in coverage.model_found_nothing if qid not in scored]
    unjudged = [qid for qid in coverage.never_judged if qid not in found_nothing]
    no_relevant = [qid for qid in coverage.nothing_relevant if qid not in scored and qid not in found_nothing]
    warnings = []
    if not_in_run:
        effect = "" if coverage.asked_is_known else _mean_with_zeros(scores, not_in_run)
        warnings.append(f"Left out {_some_queries(not_in_run)} with a relevant document but not in the run.{effect}")
    if by_model:
        effect = _mean_with_zeros(scores, by_model)
        warnings.append(f"Left out {_some_queries(by_model)} with no hit that a model found relevant.{effect}")
    if unjudged:
        warnings.append(f"Left out {_some_queries(unjudged)} of the run that nobody judged.")
    if no_relevant:
        warnings.append(f"Left out {_some_queries(no_relevant)} with nothing relevant to find.")
    if coverage.no_hits:
        warnings.append(f"No hits for {_some_queries(coverage.no_hits)}, scored as 0.")
    return replace(scores, warnings=(*warnings, *scores.warnings))


def _mean_with_zeros(scores: Scores, qids: list[str]) -> str:
    """Return a sentence that gives the primary measure's mean if these queries were counted as 0."""
    primary, values = next(iter(scores.values.items()))
    mean = mean_of(np.append(values, np.zeros(len(qids))))
    return f" With those at 0, {primary} is {mean:.4f}."


def _some_queries(qids: list[str] | tuple[str, ...]) -> str:
    return f"{counted(len(qids), 'query', 'queries')} ({some_of(qids, 3)})"
