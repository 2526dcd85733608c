"""Run a sweep's jobs, each recording its own outcome, then report on all of them."""

import importlib
import secrets
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

from ranktrial.analysis.options import Options
from ranktrial.analysis.sweep_findings import SweepFindings, assess_sweep
from ranktrial.config.composer import Functions, PlannedJob
from ranktrial.config.hydra_sweep import Sweep
from ranktrial.errors import EngineError, InputError
from ranktrial.experiment.models import searches_vectors
from ranktrial.experiment.trial_runner import TrialRunner
from ranktrial.reports.report_files import add_sweep_report, dataset_folder, sweep_pages
from ranktrial.runtime.atomic_files import FileSet
from ranktrial.runtime.background import Background
from ranktrial.runtime.cache_eviction import bounded_caches
from ranktrial.runtime.progress import Progress
from ranktrial.runtime.second_process import SecondProcess
from ranktrial.store.file_names import RECORD_FILE, SWEEP_OUTPUTS, UNTUNED_FOLDER, WINNER_FILE
from ranktrial.store.job_folder import JobFolder
from ranktrial.store.output_folder import OutputFolder
from ranktrial.store.sweep_folder import read_outcomes, write_sweep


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
        sweep.run_untuned(runner, untuned := folder / UNTUNED_FOLDER)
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
    with OutputFolder(sweep.output_dir, sweep.inputs()) as output:
        output.clear(SWEEP_OUTPUTS)
        return _run_in(output, sweep, progress, debug, functions, helper or SecondProcess())


def _run_in(
    output: OutputFolder,
    sweep: Sweep,
    progress: Progress,
    debug: bool,
    functions: Functions | None,
    helper: SecondProcess,
) -> FinishedSweep:
    folder = output.path.resolve()
    for warning in sweep.warnings:
        progress.note(f"warning: {warning}")
    shares_vectors = any(map(_searches_vectors, sweep.searches_with_a_model()))
    runner = TrialRunner(secrets.token_hex(8), sweep.tunes, progress, debug, shares_vectors, sweep.warnings, functions)
    with bounded_caches(progress):
        _run_jobs(sweep, runner, folder, helper)
    outcomes = {outcome.job.folder: outcome for outcome in read_outcomes(folder, runner.token)}
    jobs = [outcome.job for outcome in outcomes.values()]
    if len({job.error for job in jobs}) == 1 and jobs[0].error:
        raise (InputError if jobs[0].status == InputError.exit_status else EngineError)(jobs[0].error)
    write_sweep(folder, sweep.baseline, jobs)
    findings, winners = assess_sweep(folder, None, None, Options(), runner.scores), []
    pages = cache(helper.start(partial(sweep_pages, findings, folder))) if helper.is_running else None
    with FileSet(folder) as files:
        for dataset, found in findings.by_dataset.items():
            if not found.is_labelled:
                continue
            selection = found.comparison.selection if found.comparison else None
            best = findings.jobs[dataset][selection.best if selection else next(iter(found.runs))]
            place = dataset_folder(findings, dataset)
            files.add(place / WINNER_FILE, sweep.recipe(outcomes[best.folder].arguments))
            winners.append(Winner(folder / place, found.verdict in ("better", "worse"), found.is_provisional))
        add_sweep_report(files, findings, pages=pages)
    return FinishedSweep(folder, findings, winners)
