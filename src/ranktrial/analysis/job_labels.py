"""Several jobs as one trial: whether an id means the same query in all of them, and their labels as one set."""

from collections.abc import Sequence
from dataclasses import replace
from difflib import SequenceMatcher
from itertools import combinations
from pathlib import Path
from typing import NamedTuple

from ranktrial.core.labels import HUMAN, Labels
from ranktrial.core.records import Query
from ranktrial.core.scale import Scale
from ranktrial.core.warnings import note, quietly, warn
from ranktrial.datasets.labels import load_labels
from ranktrial.errors import InputError, counted, some_of
from ranktrial.formats.cells import folded
from ranktrial.formats.inputs import Reading
from ranktrial.formats.label_collector import LabelFile
from ranktrial.runtime.files import shortened
from ranktrial.store.file_names import METRICS_FILE, QRELS_FILE, QUERIES_FILE, QUESTIONS_FILE
from ranktrial.store.job_folder import JobFolder

_LEAST_ALIKE = 0.5


def oldest_first(jobs: Sequence[JobFolder]) -> list[JobFolder]:
    def time_of(job: JobFolder) -> tuple[str, float]:
        return job.record.facts.provenance.time or "", (job.path / METRICS_FILE).stat().st_mtime

    return sorted(jobs, key=time_of)


def readable_labels(job: JobFolder) -> Labels:
    """Return a job's labels, or none if they are damaged, which may be why others were given."""
    try:
        return job.labels.labels
    except InputError:
        return Labels()


class QuerySet(NamedTuple):
    """What a job means by each query id: its text, and what is relevant to it."""

    name: str
    queries: Sequence[Query]
    labels: Labels

    @classmethod
    def of(cls, job: JobFolder) -> "QuerySet":
        return cls(shortened(job.path), job.queries, readable_labels(job))

    def wanted(self, qid: str) -> set[object]:
        """Return what people called relevant. A model's or clicks' labels follow the hits, and so the wording."""
        grades, truths = self.labels.qrels.get(qid, {}), (self.labels.spans or {}).get(qid, ())
        docs = {doc for doc, grade in grades.items() if grade > 0 and self.labels.source_of(qid, doc) == HUMAN}
        return {*docs, *(truth.given or truth.locations for truth in truths)}


def check_query_ids(jobs: Sequence[JobFolder]) -> None:
    """Refuse jobs among which one id stands for different queries."""
    by_queries = {tuple((query.id, query.text) for query in job.queries): job for job in jobs} if jobs[1:] else {}
    for older, newer in combinations(oldest_first(list(by_queries.values())), 2):
        check_against(older, QuerySet.of(newer))


def check_against(job: JobFolder, newer: QuerySet) -> None:
    """Refuse queries that have the ids of others in an older job. A new wording may be the change on trial."""
    older = QuerySet.of(job)
    before, after = ({query.id: query.text for query in side.queries} for side in (older, newer))
    if before.keys().isdisjoint(after):
        old_ids = {folded(text): qid for qid, text in before.items()}
        for qid, text in after.items():
            if old_id := old_ids.get(folded(text)):
                example = f"{some_of([text])} has the id {some_of([qid])} in place of {some_of([old_id])}"
                raise _numbered_differently(job, newer, example)
    kept = {qid for qid, text in after.items() if qid in before and folded(text) == folded(before[qid])}
    changed = [qid for qid in after if qid in before and qid not in kept]
    if not changed:
        return
    elsewhere = {folded(text) for qid, text in before.items() if qid not in kept}
    moved = {qid for qid in changed if folded(after[qid]) in elsewhere}
    wanted = {qid: (older.wanted(qid), newer.wanted(qid)) for qid in changed}
    same_need = {qid for qid, (old, new) in wanted.items() if 2 * len(old & new) > min(len(old), len(new))}
    other_need = {qid for qid, (old, new) in wanted.items() if old and new and old.isdisjoint(new)}
    # A new wording may happen to be another query's old one. Its labels then vouch for it, unless most texts moved.
    others = other_need | (moved if 2 * len(moved) > len(changed) else moved - same_need)
    if job.record.is_labelled and not same_need:  # No person's labels vouch for a rewording, so its text must.
        others |= {qid for qid in changed if not _is_rewording(before[qid], after[qid])}
    qid = next((qid for qid in changed if qid in others), changed[0])
    example = f"{some_of([qid])} is {some_of([after[qid]])} in place of {some_of([before[qid]])}"
    if others:
        raise _numbered_differently(job, newer, example)
    ids_have = counted(len(changed), "query id has", "query ids have")
    fact = f"{ids_have} another text in {newer.name} than in {older.name}: {example}."
    if same_need:
        note(fact)
    else:
        warn(f"{fact} Unless that is the change, run both on one file.")


def _is_rewording(old: str, new: str) -> bool:
    return SequenceMatcher(None, folded(old), folded(new), autojunk=False).ratio() >= _LEAST_ALIKE


def _numbered_differently(job: JobFolder, newer: QuerySet, example: str) -> InputError:
    return InputError(
        f"{newer.name} and {shortened(job.path)} number their queries differently: {example}. "
        f"Run {newer.name} again with {_overrides_for_queries_of(job)}."
    )


def _overrides_for_queries_of(job: JobFolder) -> str:
    folder = Path(shortened(job.path))
    if job.record.spans:
        return f"dataset.questions={folder / QUESTIONS_FILE}"
    labels = f" dataset.qrels={folder / QRELS_FILE}" if job.record.is_labelled else ""
    return f"dataset.queries={folder / QUERIES_FILE}{labels}"


def had_different_labels(jobs: Sequence[JobFolder]) -> bool:
    return len({job.record.facts.provenance.fingerprints.labels for job in jobs}) > 1


def merged_labels(jobs: Sequence[JobFolder], declared: Scale | None) -> LabelFile:
    """Return the labels of all these jobs, which come oldest first. Where two grade one pair, the newer wins."""
    *older, newest = jobs
    judges = next((_judges(job) for job in reversed(jobs) if _judges(job)), set())
    # True spans cannot be merged, so only the newest job's hold. The ratings of chunks beside them can.
    files = [
        replace(job.labels, labels=replace(_without_other_judges(judges, job.labels.labels), spans=None))
        for job in older
    ]
    with quietly():  # The caller loads the result, which gives the same warnings.
        merged = load_labels([*files, newest.labels], reading=Reading(conflicts="last", scale=declared)).labels
    note("The jobs had different labels. All are scored on all of them, and a newer job's grade wins.")
    replaced = sorted({judge for job in older for judge in _judges(job)} - judges)
    if replaced:
        warn(
            f"The jobs had different judges, so only the grades of {some_of(sorted(judges))} are used, and not those "
            f"of {some_of(replaced)}. 'ranktrial judge' grades the hits that this leaves unjudged."
        )
    return replace(newest.labels, labels=merged)


def _judges(job: JobFolder) -> set[str]:
    return {one.source for graded in job.record.model_grades.values() for one in graded.values()}


def _without_other_judges(judges: set[str], labels: Labels) -> Labels:
    """Leave out the grades of other models. A more lenient judge would make the hits that it graded look better."""
    others = {
        (qid, doc, one.source)
        for qid, graded in labels.model_grades.items()
        for doc, one in graded.items()
        if one.source not in judges
    }
    if not others:
        return labels
    qrels = {
        qid: {doc: grade for doc, grade in grades.items() if (qid, doc, labels.source_of(qid, doc)) not in others}
        for qid, grades in labels.qrels.items()
    }
    model_grades = {
        qid: {doc: one for doc, one in graded.items() if one.source in judges}
        for qid, graded in labels.model_grades.items()
    }
    return replace(labels, qrels=qrels, model_grades=model_grades)
