"""From a job's folder to its diagnosis, and how that differs from a baseline's."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ranktrial.advice.causes import diagnose_query
from ranktrial.advice.inspection import Inspector, open_inspector
from ranktrial.advice.losses import NEGLIGIBLE, Losses, job_losses
from ranktrial.advice.remedies import Remedies
from ranktrial.advice.synonyms import proposed_synonyms, with_synonyms
from ranktrial.advice.trials import Trials
from ranktrial.analysis.options import Options
from ranktrial.core.diagnosis import (
    CAUSES,
    UNEXPLAINED,
    BaselineChanges,
    CauseChange,
    Diagnosis,
    Finding,
    Miss,
    QueryDiagnosis,
    totals_of,
)
from ranktrial.core.records import Span
from ranktrial.core.warnings import messages_so_far, warn
from ranktrial.errors import InputError, counted, some_of
from ranktrial.runtime.files import shortened
from ranktrial.runtime.work import Progress, in_threads
from ranktrial.store.job_folder import JobFolder


def diagnose_job(path: Path, baseline: Path | None, qrels: Any, options: Options, progress: Progress) -> Diagnosis:
    jobs = {"job": JobFolder(path)} | ({} if baseline is None else {"baseline": JobFolder(baseline)})
    if baseline and {query.id for query in jobs["job"].queries}.isdisjoint(q.id for q in jobs["baseline"].queries):
        raise InputError(f"The baseline, {baseline}, shares no query with the job. Give jobs of one dataset.")
    by_role = job_losses(jobs, qrels, options)
    losses, name = by_role["job"], shortened(path)
    with open_inspector(jobs["job"], _wanted(losses), progress) as inspector:
        queries, trials = _diagnosed(name, losses, inspector, progress)
        with progress.task("Trying remedies"):
            synonyms = proposed_synonyms(queries, trials, inspector)
            by_term: dict[str | None, str] = {rule.term: rule.synonym for rule in synonyms}
            queries = [with_synonyms(query, by_term) for query in queries]
            advisor = Remedies(name, losses, inspector, trials, synonyms)
            remedies = {total.cause: advisor.of(total) for total in totals_of(queries)}
    changes = None
    if baseline is not None:
        with open_inspector(jobs["baseline"], _wanted(by_role["baseline"]), progress) as earlier:
            before, _ = _diagnosed(shortened(baseline), by_role["baseline"], earlier, progress)
        changes = _changes(shortened(baseline), before, queries)
    return Diagnosis(
        name,
        losses.name,
        queries,
        remedies,
        synonyms,
        weight_field=losses.traffic.field if losses.traffic else None,
        left_out_of_means=losses.left_out_of_means,
        unseen=inspector.unseen,
        why_no_trials=inspector.why_no_trials,
        baseline=changes,
        messages=messages_so_far(),
    )


def _wanted(losses: Losses) -> set[str]:
    """Return the documents, or for spans the files, that a diagnosis may look at."""
    docs = {doc for hits in losses.rankings.values() for doc in hits} | set(losses.labels.relevant_ids())
    if losses.labels.spans is None:
        return docs
    true = (span for truths in losses.labels.spans.values() for truth in truths for span in truth.locations)
    return {span.path for span in (*filter(None, map(Span.from_id, docs)), *true)}


def _diagnosed(
    name: str, losses: Losses, inspector: Inspector, progress: Progress
) -> tuple[list[QueryDiagnosis], Trials]:
    queries, workers = [], inspector.concurrency
    with progress.task("Diagnosing", len(losses.queries)) as advance:
        trials = Trials(losses, inspector)
        for query in in_threads(lambda one: diagnose_query(one, losses, inspector), losses.queries, workers, workers):
            queries.append(query)
            advance(1)
    changed = dict.fromkeys(trials.changed_since_the_job())
    if changed:
        warn(
            f"The index of {name} gives {counted(len(changed), 'query', 'queries')} ({some_of(changed, 3)}) another "
            "score than when the job ran, so what they lost then is left unexplained. Run the job again."
        )
    return [_unexplained(query) if query.qid in changed else query for query in queries], trials


def _unexplained(query: QueryDiagnosis) -> QueryDiagnosis:
    finding = Finding(UNEXPLAINED, "The index has changed for this query since the job ran.")
    return replace(query, misses=[Miss(miss.lost, finding, miss.document) for miss in query.misses])


def _changes(name: str, before: Sequence[QueryDiagnosis], after: Sequence[QueryDiagnosis]) -> BaselineChanges:
    """Compare the losses on the queries that both jobs asked. A query has the larger of its two weights."""
    earlier = {query.qid: query for query in before}
    pairs = [(earlier[query.qid], query) for query in after if query.qid in earlier]
    weights = {new.qid: max(old.weight, new.weight) for old, new in pairs}
    total = sum(weights.values()) or 1
    changes = []
    for cause in CAUSES:
        lost = {new.qid: (old.lost_by_cause.get(cause, 0), new.lost_by_cause.get(cause, 0)) for old, new in pairs}
        rise = {qid: weights[qid] * (now - then) for qid, (then, now) in lost.items()}
        # A loss that only passes from one cause to another is neither fixed nor worse.
        fixed = [new.qid for old, new in pairs if rise[new.qid] < 0 and new.lost < old.lost - NEGLIGIBLE]
        worse = [new.qid for old, new in pairs if rise[new.qid] > 0 and new.lost > old.lost + NEGLIGIBLE]
        then, now = (sum(weights[qid] * both[side] for qid, both in lost.items()) / total for side in (0, 1))
        if then or now:
            changes.append(
                CauseChange(
                    cause,
                    then,
                    now,
                    sorted(fixed, key=rise.__getitem__),
                    sorted(worse, key=rise.__getitem__, reverse=True),
                )
            )
    changes.sort(key=lambda change: change.after - change.before)
    return BaselineChanges(name, {old.qid: old for old, _ in pairs}, changes)
