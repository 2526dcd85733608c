"""From stored runs to the pairs that people should rate to settle their comparison."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import msgspec

from ranktrial.analysis.audited_runs import AuditedRuns
from ranktrial.analysis.options import JOB_CONVENTIONS, Options
from ranktrial.analysis.run_labels import RunLabels
from ranktrial.analysis.run_source import RunSource
from ranktrial.analysis.scored_runs import score_run
from ranktrial.comparison.audit_estimate import FEWEST_RATINGS
from ranktrial.comparison.audit_sample import audited_measure, fold_picks
from ranktrial.comparison.selection import best_without
from ranktrial.core.labels import Pair
from ranktrial.core.scores import Scores
from ranktrial.datasets.label_loader import LoadedLabels
from ranktrial.errors import InputError, check_positive, counted, some_of
from ranktrial.judging.audit_sheet import Draw, packed
from ranktrial.store.job_folder import JobFolder


@dataclass(frozen=True)
class DrawnAudit:
    draw: Draw
    pairs: list[Pair]
    loaded: LoadedLabels
    jobs: list[JobFolder]
    summary: str
    warnings: list[str]


def draw_audit(
    sources: Mapping[str, Any],
    baseline: str,
    qrels: Any,
    options: Options,
    budget: int,
    seed: int,
    held_out: Collection[str] | None = None,
) -> DrawnAudit:
    """Draw the pairs to rate. With `held_out`, only those queries, which a tuner never saw, are audited."""
    check_positive("budget", budget)
    if not 0 <= seed < 2**32 or budget >= 2**32:
        raise InputError(f"The seed is {seed} and the budget {budget}. Give numbers from 0 to 4 billion.")
    if len(sources) < 2 or baseline not in sources or any(map(callable, sources.values())):
        raise InputError("An audit needs a baseline and a candidate, as stored runs, or a sweep's folder.")
    stored = {name: RunSource(source, options.chosen["order"], options.encoding) for name, source in sources.items()}
    jobs = [run.job for run in stored.values() if run.job]
    settings = [job.record.settings for job in jobs]
    options = options.filled_from(settings, ["conflicts", *JOB_CONVENTIONS])
    if not options.names_measures:
        options = options.filled_from(settings, ["measures"])
    loaded = RunLabels(jobs, qrels, options).shared(default=())
    if loaded.labels.spans is not None:
        raise InputError(
            "An audit is of graded documents, and these labels are spans. To rate chunks, use 'ranktrial pool'."
        )
    primary = options.chosen_measures(spans=False)[0]
    runs = AuditedRuns(stored, measure := audited_measure(primary), loaded.labels)
    qids = _audited_queries(runs, loaded, held_out)
    rivals = {name: run for name, run in stored.items() if runs.hashes[name] != runs.hashes[baseline]}
    if not rivals:
        raise InputError(
            f"The runs have the same first {measure.k} hits for every query, so there is nothing to audit."
        )
    best, picks, method = next(iter(rivals)), list(rivals), "direct" if held_out is None else "holdout"
    if len(rivals) > 1:
        scores = _on_common_queries(rivals, loaded, options)
        best = best_without(scores, str(primary), held_out or ())
        picks, method = ([best], method) if held_out else (fold_picks(scores, str(primary), qids), "cross_validation")
    before, after, *of_folds = (runs.hashes[name] for name in (baseline, best, *picks))
    audited = packed([qid in qids for qid in runs.qids])
    draw = Draw(str(measure), budget, seed, runs.all_runs, before, after, of_folds, method, audited, b"")
    compared, by_people = runs.compared(draw), loaded.labels.human_grades()
    if not compared.of_picks:
        raise InputError(
            f"On the queries that did not pick it, the best candidate has the same first hits as {baseline}, "
            "so there is nothing to audit."
        )
    weights = compared.weights()
    draw = msgspec.structs.replace(draw, known=packed([pair in by_people for pair in weights]))
    design, known = compared.design(draw)
    if not design.sample:
        cause = "People have labelled all" if len(known) == len(weights) else "The budget is too small to draw from"
        raise InputError(
            f"{cause} the {counted(len(weights), 'pair')} that the runs rank differently, so there is nothing to audit."
        )
    warnings = [*loaded.warnings, *_left_out(runs, qids, loaded, held_out)]
    if len(design.sample) < min(FEWEST_RATINGS, len(weights) - len(known)):
        warnings.append(f"An interval from fewer than {FEWEST_RATINGS} ratings is not to be trusted. Raise the budget.")
    summary = (
        f"Drew {len(design.sample):,} of the {counted(len(weights), 'pair')} that decide {measure} of {best} against "
        f"{baseline} on {counted(len(qids), 'query', 'queries')}"
        + (f"; people have labelled {len(known):,} already." if known else ".")
    )
    return DrawnAudit(draw, [drawn.pair for drawn in design.sample], loaded, jobs, summary, warnings)


def _audited_queries(runs: AuditedRuns, loaded: LoadedLabels, held_out: Collection[str] | None) -> set[str]:
    """Choose the queries, whatever a model found relevant. A listed one that a run file lacks has no results there."""
    listed = set(loaded.listed)
    qids = {qid for qid in runs.qids if qid in listed or all(qid in run for run in runs.rankings.values())}
    if not qids or (listed and qids.isdisjoint(listed)):
        samples = "; ".join(f"{name} has {some_of(ranked, 3)}" for name, ranked in runs.rankings.items())
        samples += f"; the queries are {some_of(loaded.listed, 3)}" if listed else ""
        raise InputError(f"There is no query in common: {samples}. Give runs and queries that belong together.")
    return qids.intersection(listed or qids, qids if held_out is None else held_out)


def _left_out(runs: AuditedRuns, qids: set[str], loaded: LoadedLabels, held_out: Collection[str] | None) -> list[str]:
    if held_out is not None or not (others := [qid for qid in runs.qids if qid not in qids]):
        return []
    why = "the query file lacks" if loaded.listed else "only some runs have"
    return [f"The audit leaves out {counted(len(others), 'query', 'queries')} that {why} ({some_of(others, 3)})."]


def _on_common_queries(rivals: Mapping[str, RunSource], loaded: LoadedLabels, options: Options) -> dict[str, Scores]:
    if loaded.labels.is_empty:
        raise InputError(
            f"With no labels, none of the {len(rivals)} candidates is the best one to audit. "
            "Have a judge label them, or name one with --baseline-run and --candidate-run."
        )
    scores = {name: score_run(run, loaded, options, keep_hits=False).scores for name, run in rivals.items()}
    common = sorted(set.intersection(*(set(scored.qids) for scored in scores.values())))
    return {name: scored.on(common) for name, scored in scores.items()}
