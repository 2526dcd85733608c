"""Running a sweep's jobs, each of which records its own outcome, and then reporting on all of them."""

import importlib
import pickle
import secrets
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path

from ranktrial.analysis.findings import Findings
from ranktrial.analysis.options import Options
from ranktrial.analysis.sweep import SweepFindings, assess_sweep
from ranktrial.comparison.statistics import held_out_qids
from ranktrial.config.composer import Functions, PlannedJob
from ranktrial.config.hydra_sweep import Sweep, Trial
from ranktrial.config.overrides import by_key
from ranktrial.config.schema import Config
from ranktrial.core.scores import Scores
from ranktrial.errors import EngineError, InputError, describe, exit_status_of
from ranktrial.job import backends
from ranktrial.job.faults import refuse_several_faults
from ranktrial.job.running import (
    JobFinisher,
    PoolLabels,
    cleared_folder,
    judged_together,
    pool_key,
    search_job,
    start_job,
)
from ranktrial.job.saving import SearchedJob, finish_job
from ranktrial.job.searches import searches_vectors
from ranktrial.reports.output import add_sweep_report, dataset_folder, sweep_pages
from ranktrial.runtime.cache import bounded_caches
from ranktrial.runtime.cached_work import Journal
from ranktrial.runtime.files import FileSet
from ranktrial.runtime.second_process import SecondProcess
from ranktrial.runtime.work import Advance, Background, Progress, SharedWork
from ranktrial.scoring.measures import direction
from ranktrial.store.file_names import OUTCOME_FILE, RECORD_FILE, SWEEP_FILE, SWEEP_OUTPUTS, UNTUNED_FOLDER, WINNER_FILE
from ranktrial.store.job_folder import JobFolder, read_outcomes
from ranktrial.store.output_folder import OutputFolder
from ranktrial.store.schemas import SweepRecord, TrialOutcome, TrialRecord, write_stored


class _WaitingJobs:
    """The jobs that wait for a judge. Each may have searched in another process, so each leaves a file."""

    def __init__(self, token: str, progress: Progress) -> None:
        # The sweep's random token is in the name, so only its own files are unpickled.
        # The name has the form of a half-written file's, so that a later run clears it.
        self._name = f".searched-{token[8:]}.{token[:8]}.partial"
        self._progress = progress

    def search(self, job: PlannedJob, folder: Path) -> None:
        """Run a job's searches, and leave the result in its folder."""
        journal = Journal(self._progress, job.config.reuses_results, job.config.resume)
        with cleared_folder(job, folder) as output, journal:
            searched = search_job(job, self._progress, journal, backends.open_backend)
            (output.path / self._name).write_bytes(pickle.dumps(searched.portable()))

    def judged(self, folders: list[Path], functions: Functions) -> dict[Path, PoolLabels]:
        """Judge the pools of the jobs that wait in these folders, and return the labels for each folder."""
        pools: dict[str, list[Path]] = {}
        for folder in folders:
            if (folder / self._name).is_file():
                pools.setdefault(pool_key(self._read(folder)), []).append(folder)
        labels: dict[Path, PoolLabels] = {}
        for pool in pools.values():
            labels |= dict.fromkeys(pool, judged_together(map(self._read, pool), functions, self._progress))
        return labels

    def finish(self, folder: Path, labels: PoolLabels) -> None:
        """Score a waiting job with the judge's labels, and save it."""
        finish_job(labels.given_to(self._read(folder)), OutputFolder(folder))

    def discard(self, folders: list[Path]) -> None:
        for folder in folders:
            (folder / self._name).unlink(missing_ok=True)

    def _read(self, folder: Path) -> SearchedJob:
        searched: SearchedJob = pickle.loads((folder / self._name).read_bytes())
        return searched


class _WithoutNotes(Progress):
    """The progress of one of a tuner's many trials: its bars and its warnings."""

    def __init__(self, progress: Progress) -> None:
        self._progress = progress

    def note(self, message: str) -> None:
        if message.startswith("warning:"):
            self._progress.note(message)

    @contextmanager
    def task(self, label: str, total: int | None = None, done: int = 0) -> Iterator[Advance]:
        with self._progress.task(label, total, done) as advance:
            yield advance


_FAILED_TRIAL = -1e9
"""A failed job's value is worse than any measure, so a tuner moves away from it and goes on."""


@dataclass(frozen=True)
class TrialRunner:
    """The function that runs each job of a sweep. It records errors, since Hydra stops at the first one raised."""

    token: str
    """A random string that distinguishes this sweep's files from an earlier one's."""
    tunes: bool
    progress: Progress
    debug: bool = False
    shares_vectors: bool = False
    warnings: Sequence[str] = ()
    """The warnings about the whole sweep, which each job records too."""
    functions: Functions = field(default_factory=dict)
    writer: Background | None = None
    """Where the jobs run one after another, it writes each while the next searches."""
    helper: SecondProcess | None = None
    shared: SharedWork = field(default_factory=SharedWork)
    scores: dict[str, Scores] = field(default_factory=dict)
    """The scores of the jobs that ran in this process, by folder."""
    objectives: list[float] = field(default_factory=list)

    def __call__(self, trial: Trial) -> float:
        """Run one job, and return what a tuner is to maximise."""
        swept = TrialRecord(trial.folder.name, by_key(trial.overrides))
        try:
            job = self._loaded(trial)
            if self.writer and not _is_timed_by_the_engine(job.config):
                self.writer.wait()
            shown = " ".join(f"{key}={value}" for key, value in swept.overrides.items() if key != "output_dir")
            if not self.tunes:
                self.progress.note(f"Job {swept.folder}: {shown}")
            named = replace(swept, name=job.config.name)
            if job.config.judge.is_chosen:
                _WaitingJobs(self.token, self.progress).search(job, trial.folder)
                return self._recorded(trial, named, 0.0)
            started = start_job(job, _WithoutNotes(self.progress) if self.tunes else self.progress, trial.folder)
            if self.writer is None:
                done = started.finish()
                self.scores[swept.folder] = done.bare_scores
                return self._recorded(trial, *self._with_objective(named, done.findings, job.config.holdout))
        except Exception as error:
            return self._recorded(trial, self._failed(swept, error), _FAILED_TRIAL)
        self.writer.start(partial(self._write, trial, named, started))
        return 0.0

    def finish_judged(self, folder: Path) -> None:
        """Judge and finish the jobs that were waiting for every job to have searched."""
        waiting = _WaitingJobs(self.token, self.progress)
        outcomes = {folder / outcome.job.folder: outcome for outcome in read_outcomes(folder, self.token)}
        try:
            for place, labels in waiting.judged(list(outcomes), self.functions).items():
                try:
                    waiting.finish(place, labels)
                except Exception as error:
                    failed = self._failed(outcomes[place].job, error)
                    write_stored(place / OUTCOME_FILE, replace(outcomes[place], job=failed))
        finally:
            waiting.discard(list(outcomes))

    def _loaded(self, trial: Trial) -> PlannedJob:
        job = trial.load()
        job = replace(job, shares_vectors=self.shares_vectors, warnings=[*job.warnings, *self.warnings])
        return replace(job, functions=self.functions, shared=self.shared)

    def _write(self, trial: Trial, swept: TrialRecord, started: JobFinisher) -> None:
        try:
            self.scores[swept.folder] = started.finish_in(self.helper or SecondProcess())
        except Exception as error:
            swept = self._failed(swept, error)
        self._recorded(trial, swept, 0.0)

    def _with_objective(self, swept: TrialRecord, findings: Findings, holdout: float) -> tuple[TrialRecord, float]:
        if not findings.is_labelled:
            return swept, 0.0
        [scores] = findings.scores.values()
        if self.tunes:
            held_out = held_out_qids(scores.qids, holdout)
            swept = replace(swept, held_out=sorted(held_out))
            scores = scores.on([qid for qid in scores.qids if qid not in held_out])
        mean = scores.mean(findings.primary)
        objective = _FAILED_TRIAL if mean is None else mean * direction(findings.primary)
        if self.tunes and objective > max(self.objectives, default=_FAILED_TRIAL):
            self.progress.note(f"Job {swept.folder}: {findings.primary} {mean:.4f}, the best so far")
        self.objectives.append(objective)
        return swept, objective

    def _recorded(self, trial: Trial, swept: TrialRecord, objective: float) -> float:
        write_stored(trial.folder / OUTCOME_FILE, TrialOutcome(self.token, trial.overrides, swept))
        return objective

    def _failed(self, swept: TrialRecord, error: Exception) -> TrialRecord:
        if self.debug:
            self.progress.note(traceback.format_exc())
        return replace(swept, error=" ".join(describe(error).split()), status=exit_status_of(error))


def _is_timed_by_the_engine(config: Config) -> bool:
    """Return whether a job may search while an earlier one is written, which would slow what this process times."""
    has_own_stages = config.rewrite.function or config.rerank.is_chosen or config.embedding.is_chosen
    on_engine = all(search.kind == "engine" for search in config.search.named().values())
    return on_engine and not (has_own_stages or config.options().gates_latency)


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


def _searches_vectors(load: Callable[[], PlannedJob]) -> bool:
    try:
        return searches_vectors(load().config)
    except InputError:  # The job itself will report it.
        return False


def _run_jobs(sweep: Sweep, runner: TrialRunner, folder: Path, helper: SecondProcess) -> None:
    if sweep.tunes:
        # The untuned config is the baseline: a gain over the tuner's first random guess would mean nothing.
        untuned = folder / UNTUNED_FOLDER
        sweep.run_untuned(runner, untuned)
        if (untuned / RECORD_FILE).is_file() and not JobFolder(untuned).record.is_labelled:
            raise InputError("A tuner needs labels to tell better from worse, and there are none. Give dataset.qrels.")
    if sweep.runs_in_turn:
        # The second process never waits while its next job is pickled.
        with Background(at_once=2 if helper.is_running else 1) as writer, runner.shared.holding():
            sweep.run(replace(runner, writer=writer, helper=helper), folder)
            importlib.import_module("scipy.special")  # For the comparison, while the last job is written.
    else:
        sweep.run(runner, folder)
    runner.finish_judged(folder)


def run_sweep(
    sweep: Sweep,
    progress: Progress,
    debug: bool = False,
    functions: Functions | None = None,
    helper: SecondProcess | None = None,
) -> FinishedSweep:
    """Run a sweep's jobs and write its report. `helper` writes the jobs' folders and draws the pages."""
    functions, helper = functions or {}, helper or SecondProcess()
    with OutputFolder(sweep.output_dir, sweep.inputs()) as output:
        output.clear(SWEEP_OUTPUTS)
        folder = output.path.resolve()
        with progress.noting_warnings() as warnings:
            sweep.warn_if_it_may_minimise()
        shares_vectors = any(map(_searches_vectors, sweep.searches_with_a_model()))
        runner = TrialRunner(secrets.token_hex(8), sweep.tunes, progress, debug, shares_vectors, warnings, functions)
        try:
            with bounded_caches(progress):
                _run_jobs(sweep, runner, folder, helper)
        except InputError:
            _explain_if_no_job_ran(sweep, folder, runner.token)
            raise
        _explain_if_no_job_ran(sweep, folder, runner.token)
        return _report(sweep, runner, folder, helper)


def _explain_if_no_job_ran(sweep: Sweep, folder: Path, token: str) -> None:
    """Raise one error for the several faults that stopped every job. If some job ran, the report lists the others."""
    outcomes = read_outcomes(folder, token) if any(folder.glob(f"*/{OUTCOME_FILE}")) else []
    if all(outcome.job.status == InputError.exit_status for outcome in outcomes):
        refuse_several_faults(sweep.composer, sweep.words)


def _with_held_out(outcome: TrialOutcome, folder: Path, share: float) -> TrialOutcome:
    """Record the queries that will have no part in choosing among the jobs of a grid."""
    if outcome.job.error:
        return outcome
    job = JobFolder(folder)
    counting = {query.id for query in job.queries}.intersection(job.labels.labels.positive_qids())
    if not counting:
        return outcome
    outcome = replace(outcome, job=replace(outcome.job, held_out=sorted(held_out_qids(counting, share))))
    write_stored(folder / OUTCOME_FILE, outcome)
    return outcome


def _report(sweep: Sweep, runner: TrialRunner, folder: Path, helper: SecondProcess) -> FinishedSweep:
    outcomes = {outcome.job.folder: outcome for outcome in read_outcomes(folder, runner.token)}
    if sweep.holdout and not sweep.tunes:
        outcomes = {name: _with_held_out(outcome, folder / name, sweep.holdout) for name, outcome in outcomes.items()}
    jobs = [outcome.job for outcome in outcomes.values()]
    if len({job.error for job in jobs}) == 1 and jobs[0].error:
        raise (InputError if jobs[0].status == InputError.exit_status else EngineError)(jobs[0].error)
    write_stored(folder / SWEEP_FILE, SweepRecord(sweep.baseline, jobs))
    findings, winners = assess_sweep(folder, None, None, Options(), runner.scores), []
    pages = cache(helper.start(partial(sweep_pages, findings, folder))) if helper.is_running else None
    with FileSet(folder) as files:
        for dataset, found in findings.by_dataset.items():
            if not found.is_labelled or found.doubts:
                continue
            selection = found.comparison.selection if found.comparison else None
            best = findings.jobs[dataset][selection.best if selection else next(iter(found.runs))]
            place = dataset_folder(findings, dataset)
            files.add(place / WINNER_FILE, sweep.recipe(outcomes[best.folder].arguments))
            winners.append(Winner(folder / place, found.verdict in ("better", "worse"), found.is_provisional))
        add_sweep_report(files, findings, pages=pages)
    return FinishedSweep(folder, findings, winners)
