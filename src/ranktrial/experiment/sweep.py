"""Run a sweep's jobs, each recording its own outcome, then report on all of them."""

import secrets
import traceback
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ranktrial.analysis.options import Options
from ranktrial.analysis.sweep_findings import SweepFindings, assess_sweep
from ranktrial.comparison.selection import held_out_qids
from ranktrial.config.composer import Functions, Job, by_key
from ranktrial.config.hydra_sweep import Sweep, Trial
from ranktrial.config.recipe import recipe
from ranktrial.errors import EngineError, InputError, describe, exit_status_of
from ranktrial.experiment.job import run_job
from ranktrial.experiment.models import searches_vectors
from ranktrial.experiment.waiting_jobs import WaitingJobs
from ranktrial.reports.report_files import add_sweep_report, dataset_folder
from ranktrial.runtime.atomic_files import FileSet
from ranktrial.runtime.progress import Progress
from ranktrial.scoring.measures import direction
from ranktrial.store.file_names import RECORD_FILE, UNTUNED_FOLDER, WINNER_FILE
from ranktrial.store.job_folder import JobFolder
from ranktrial.store.output_folder import OutputFolder
from ranktrial.store.schemas import JobOutcome, SweptJob
from ranktrial.store.sweep_folder import read_outcomes, write_outcome, write_sweep

_FAILED_TRIAL = -1e9
"""Worse than any measure, so a tuner moves away from it and goes on."""


@dataclass(frozen=True)
class Winner:
    conf_folder: Path
    is_proven: bool
    is_provisional: bool = False


@dataclass(frozen=True)
class FinishedSweep:
    folder: Path
    findings: SweepFindings
    winners: list[Winner]


@dataclass(frozen=True)
class TrialRunner:
    """Hydra stops at the first job that raises, so none does."""

    token: str
    tunes: bool
    progress: Progress
    debug: bool = False
    shares_vectors: bool = False
    warnings: Sequence[str] = ()
    functions: Functions | None = None

    def __call__(self, trial: Trial) -> float:
        """Gives what a tuner is to maximise."""
        swept = SweptJob(trial.folder.name, by_key(trial.overrides))
        try:
            swept, objective = self._run(trial, swept)
        except Exception as error:
            swept, objective = self.failed(swept, error), _FAILED_TRIAL
        write_outcome(trial.folder, JobOutcome(self.token, trial.overrides, swept))
        return objective

    def failed(self, swept: SweptJob, error: Exception) -> SweptJob:
        if self.debug:
            self.progress.note(traceback.format_exc())
        return replace(swept, error=" ".join(describe(error).split()), status=exit_status_of(error))

    def finish_judged(self, folder: Path) -> None:
        """Once every job has searched."""
        waiting = WaitingJobs(self.token, self.progress)
        outcomes = {folder / outcome.job.folder: outcome for outcome in read_outcomes(folder, self.token)}
        try:
            for place, labels in waiting.judged(list(outcomes), self.functions or {}).items():
                try:
                    waiting.finish(place, labels)
                except Exception as error:
                    write_outcome(place, replace(outcomes[place], job=self.failed(outcomes[place].job, error)))
        finally:
            waiting.discard(list(outcomes))

    def _run(self, trial: Trial, swept: SweptJob) -> tuple[SweptJob, float]:
        job = trial.load()
        job = replace(job, shares_vectors=self.shares_vectors, warnings=[*job.warnings, *self.warnings])
        job = replace(job, functions=self.functions or {})
        swept = replace(swept, name=job.config.name)
        shown = " ".join(f"{key}={value}" for key, value in swept.overrides.items() if key != "output_dir")
        self.progress.note(f"Job {swept.folder}: {shown}")
        if job.config.judge.is_chosen:
            WaitingJobs(self.token, self.progress).search(job, trial.folder)
            return swept, 0.0
        findings = run_job(job, self.progress, trial.folder).findings
        if not findings.is_labelled:
            return swept, 0.0
        [scores] = findings.scores.values()
        if self.tunes:
            held_out = held_out_qids(scores.qids, job.config.holdout)
            swept = replace(swept, held_out=sorted(held_out))
            scores = scores.on([qid for qid in scores.qids if qid not in held_out])
        mean = scores.mean(findings.primary)
        return swept, _FAILED_TRIAL if mean is None else mean * direction(findings.primary)


def _searches_vectors(load: Callable[[], Job]) -> bool:
    try:
        return searches_vectors(load().config)
    except InputError:  # The job itself will report it.
        return False


def run_sweep(
    sweep: Sweep, progress: Progress, debug: bool = False, functions: Functions | None = None
) -> FinishedSweep:
    output = OutputFolder(sweep.output_dir, sweep.inputs())
    output.clear()
    folder = output.path.resolve()
    for warning in sweep.warnings:
        progress.note(f"warning: {warning}")
    shares_vectors = any(map(_searches_vectors, sweep.searches_with_a_model()))
    runner = TrialRunner(secrets.token_hex(8), sweep.tunes, progress, debug, shares_vectors, sweep.warnings, functions)
    if sweep.tunes:
        # The untuned config is the baseline: a gain over the tuner's first random guess would mean nothing.
        sweep.run_untuned(runner, untuned := folder / UNTUNED_FOLDER)
        if (untuned / RECORD_FILE).is_file() and not JobFolder(untuned).record.is_labelled:
            raise InputError("A tuner needs labels to tell better from worse, and there are none. Give dataset.qrels.")
    sweep.run(runner, folder)
    runner.finish_judged(folder)
    outcomes = {outcome.job.folder: outcome for outcome in read_outcomes(folder, runner.token)}
    jobs = [outcome.job for outcome in outcomes.values()]
    if len({job.error for job in jobs}) == 1 and jobs[0].error:
        raise (InputError if jobs[0].status == InputError.exit_status else EngineError)(jobs[0].error)
    write_sweep(folder, sweep.baseline, jobs)
    findings = assess_sweep(folder, None, None, Options())
    winners = []
    with FileSet(folder) as files:
        for dataset, found in findings.by_dataset.items():
            if not found.is_labelled:
                continue
            selection = found.comparison.selection if found.comparison else None
            best = findings.jobs[dataset][selection.best if selection else next(iter(found.runs))]
            place = dataset_folder(findings, dataset)
            files.add(place / WINNER_FILE, recipe(sweep.composer, outcomes[best.folder].arguments))
            winners.append(Winner(folder / place, found.verdict in ("better", "worse"), found.is_provisional))
        add_sweep_report(files, findings)
    return FinishedSweep(folder, findings, winners)
