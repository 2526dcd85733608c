"""Two sets of labels held against each other: on the documents that both grade, and on the runs that they score."""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ranktrial.analysis.combined_runs import asked_of_any, document_labels, options_of_jobs
from ranktrial.analysis.findings import label_of
from ranktrial.analysis.inputs import RunSource
from ranktrial.analysis.options import Options
from ranktrial.analysis.scored_runs import check_ids, score_run
from ranktrial.comparison.audit import Agreement, agreement_of, rescaled, whole_grades
from ranktrial.comparison.doubts import WIDEST_FAIR_GAP
from ranktrial.comparison.matched import common_qids
from ranktrial.comparison.rank_agreement import ChangedVerdict, Tau, changed_verdicts, kendall_tau
from ranktrial.comparison.statistics import test_named
from ranktrial.core.labels import Labels
from ranktrial.core.records import Input
from ranktrial.core.scores import Conventions, Scores
from ranktrial.core.warnings import collecting, messages_so_far, note, quietly, warn, warn_of_runs
from ranktrial.datasets.labels import LoadedLabels
from ranktrial.errors import InputError, counted, some_of
from ranktrial.scoring.measures import parse_measure
from ranktrial.store.job_folder import JobFolder

_USUAL_DEPTH = 10
_FLAGS = ("--qrels", "--against")


@dataclass(frozen=True)
class Side:
    """The runs as one set of labels scores them, on the queries that both sets have."""

    inputs: list[Input]
    scores: dict[str, Scores]
    judged: float
    """The share of the runs' first hits that have a label."""

    @property
    def conventions(self) -> Conventions:
        return next(iter(self.scores.values())).conventions


@dataclass(frozen=True)
class GradeAgreement:
    """How far two sets of labels agree on the documents that both grade."""

    on_grades: Agreement | None
    """None where the sets have no scale in common, as when one comes from clicks."""
    on_relevance: Agreement
    counts: dict[tuple[int, int], int]
    """The number of documents, by their grade in the first set and in the second."""
    converted: tuple[float, float] | None = None
    """The second set's top grade and the first's, if its grades were converted from the one to the other."""


@dataclass(frozen=True)
class LabelAgreement:
    qrels: Side
    against: Side
    taus: dict[str, Tau]
    changes: list[ChangedVerdict]
    """The pairs of runs whose verdict on the primary measure changes."""
    grades: GradeAgreement | None
    """None if no document has a label in both sets."""
    test: str
    judged_depth: int
    spellings: dict[str, str]
    messages: list[str]

    @property
    def primary(self) -> str:
        return next(iter(self.taus))

    def label(self, measure: str) -> str:
        return label_of(measure, self.qrels.scores.values(), self.spellings)

    @property
    def n_queries(self) -> int:
        return len(next(iter(self.qrels.scores.values())).qids)

    @property
    def n_pairs(self) -> int:
        return len(self.qrels.scores) * (len(self.qrels.scores) - 1) // 2


def assess_agreement(runs: Mapping[str, Any], qrels: Any, against: Any, options: Options) -> LabelAgreement:
    if len(runs) < 2:
        raise InputError("An order needs two runs or more. Give them as --run NAME=PATH.")
    stored = {name: RunSource(run, options.chosen["order"], options.reading) for name, run in runs.items()}
    jobs = [run.job for run in stored.values() if run.job]
    options = options_of_jobs(options, jobs).changed(queries="judged")
    both = _on_their_scales([qrels, against], jobs, options)
    one, other = (loaded.labels for loaded in both)
    scored = [
        _scored(flag, stored, loaded, options.changed(min_relevance=lowest))
        for flag, loaded, lowest in zip(_FLAGS, both, _thresholds(one, other, options), strict=True)
    ]
    qids = _shared_queries(scored, one, other)
    measures = list(next(iter(scored[0].values())).values)
    depth, test = parse_measure(measures[0]).k or _USUAL_DEPTH, test_named(options.chosen["test"])
    first, second = (_side(loaded, scores, qids, depth) for loaded, scores in zip(both, scored, strict=True))
    if abs(first.judged - second.judged) > WIDEST_FAIR_GAP:
        warn(
            f"--qrels label {first.judged:.0%} of the runs' top {depth} hits and --against {second.judged:.0%}, "
            "so the orders may differ by what is labelled, and not by the grades."
        )
    taus = {measure: kendall_tau(first.scores, second.scores, measure) for measure in measures}
    changes = changed_verdicts(first.scores, second.scores, measures[0], test)
    grades = _grade_agreement(one, other, first.conventions, second.conventions)
    return LabelAgreement(first, second, taus, changes, grades, test, depth, options.spellings, messages_so_far())


def _top_grade(labels: Labels) -> float:
    return labels.scale.top or max(labels.grades())


def _on_their_scales(sources: Sequence[Any], jobs: Sequence[JobFolder], options: Options) -> list[LoadedLabels]:
    """Load each set. The user's scale is for a set that cannot be read without it, or whose labels reach its top."""
    scale, both = options.reading.scale, []
    if scale is None:
        return [document_labels("agree", jobs, source, options) for source in sources]
    for source in sources:
        plain = None
        with suppress(InputError), quietly():
            plain = document_labels("agree", jobs, source, options.changed(scale=None)).labels
        is_meant = plain is None or (
            not plain.scale.is_known and max(plain.grades()) == scale.high and min(plain.grades()) >= scale.low
        )
        both.append(document_labels("agree", jobs, source, options if is_meant else options.changed(scale=None)))
    if not any((loaded.labels.scale.low, loaded.labels.scale.high) == (scale.low, scale.high) for loaded in both):
        raise InputError(f"--scale {scale} fits neither set of labels. A table may state it in a column rating_scale.")
    return both


def _thresholds(one: Labels, other: Labels, options: Options) -> list[float | None]:
    """Return where relevance begins in each set, or None to leave that to its scale."""
    chosen, tops = options.chosen["min_relevance"], [_top_grade(one), _top_grade(other)]
    if chosen is not None:  # It cannot be meant for labels of no and yes beside graded ones.
        return [None if top < chosen <= max(tops) else chosen for top in tops]
    has_one_scale = tops[0] == tops[1] and not (one.scale.is_of_clicks or other.scale.is_of_clicks)
    # On one scale it begins at one grade, or equal labels would seem to disagree.
    return [one.scale.relevant_from or other.scale.relevant_from if has_one_scale else None] * 2


def _scored(flag: str, stored: Mapping[str, RunSource], loaded: LoadedLabels, options: Options) -> dict[str, Scores]:
    runs, warnings = {}, dict[str, list[str]]()
    loaded = asked_of_any(loaded, stored.values())
    try:
        for name, run in stored.items():
            with collecting() as warnings[name]:
                runs[name] = score_run(run, loaded, options, keep_hits=False)
        check_ids(runs, stored, loaded.labels, options)
    except InputError as error:
        raise InputError(f"With the labels of {flag}: {error}") from None
    warn_of_runs(warnings)
    return {name: run.scores for name, run in runs.items()}


def _shared_queries(scored: Sequence[Mapping[str, Scores]], one: Labels, other: Labels) -> list[str]:
    """Return the queries that both sets label, and for which either has something to find."""
    every = [scores for by_run in scored for scores in by_run.values()]
    shared, positive = common_qids(every), {*one.positive_qids(), *other.positive_qids()}
    qids = sorted(positive.intersection(shared))
    if not qids:
        raise InputError(
            f"The two sets of labels share no query of the runs that has something relevant: --qrels has "
            f"{some_of(one.judged_qids(), 3)}, and --against {some_of(other.judged_qids(), 3)}."
        )
    if unshared := sorted({qid for scores in every for qid in scores.qids}.difference(shared)):
        queries = counted(len(unshared), "query", "queries")
        note(f"Left out {queries} ({some_of(unshared, 3)}) that one set of labels, or some job, lacks.")
    return qids


def _side(loaded: LoadedLabels, scores: Mapping[str, Scores], qids: list[str], depth: int) -> Side:
    lists = [run.lists[qid] for run in scores.values() for qid in qids]
    judged = sum(rank <= depth for one in lists for rank, _ in one.hits)
    share = judged / max(1, sum(min(depth, one.returned) for one in lists))
    return Side(loaded.inputs, {name: run.on(qids) for name, run in scores.items()}, share)


def _grade_agreement(one: Labels, other: Labels, rules: Conventions, other_rules: Conventions) -> GradeAgreement | None:
    pairs = []
    for qid in filter(other.qrels.__contains__, one.qrels):
        grades = other.qrels[qid]
        pairs += [(grade, grades[doc]) for doc, grade in one.qrels[qid].items() if doc in grades]
    if not pairs:
        warn("No document has a label in both sets, so there is no kappa.")
        return None
    first, second = np.maximum(np.array(pairs, float).T, 0).tolist()
    relevant = [list(map(rules.is_relevant, first)), list(map(other_rules.is_relevant, second))]
    on_relevance = agreement_of(relevant[1], relevant[0], 1, 1)
    for flag, own, others in zip(_FLAGS, relevant, reversed(relevant), strict=True):
        if all(own) and not all(others):
            warn(
                f"By {flag}, every document that both sets label is relevant, so there is no kappa on relevant or not. "
                "--min-relevance says where relevance begins."
            )
            on_relevance = replace(on_relevance, kappa=None)
    if one.scale.is_of_clicks or other.scale.is_of_clicks:
        return GradeAgreement(None, on_relevance, {})
    top, other_top = _top_grade(one), _top_grade(other)
    if top != other_top and not (one.scale.is_known or other.scale.is_known):
        tops = f"The grades of --qrels reach {top:g} and those of --against {other_top:g}"
        if min(top, other_top) <= 1 or abs(top - other_top) > 1:
            warn(f"{tops}, so there is no kappa on the grades. --scale states a set's scale, and then there is.")
            return GradeAgreement(None, on_relevance, {})
        warn(f"{tops}. Kappa takes them as one scale, whose top grade one set never gave.")
        other_top = top
    ours, theirs = whole_grades(first), rescaled(second, other_top, top)
    counts = dict(sorted(Counter(zip(ours.astype(int).tolist(), theirs.astype(int).tolist(), strict=True)).items()))
    converted = None if top == other_top else (other_top, top)
    return GradeAgreement(agreement_of(second, first, other_top, top), on_relevance, counts, converted)
