"""Runs one job of a sweep, and records its outcome."""

import traceback
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from ranktrial.analysis.findings import Findings
from ranktrial.comparison.selection import held_out_qids
from ranktrial.config.composer import Functions, PlannedJob
from ranktrial.config.hydra_sweep import Trial
from ranktrial.config.overrides import by_key
from ranktrial.config.schema import Config
from ranktrial.core.scores import Scores
from ranktrial.errors import describe, exit_status_of
from ranktrial.experiment.job import JobFinisher, start_job
from ranktrial.experiment.waiting_jobs import WaitingJobs
from ranktrial.runtime.background import Background
from ranktrial.runtime.progress import Progress
from ranktrial.runtime.second_process import SecondProcess
from ranktrial.runtime.shared_work import SharedWork
from ranktrial.scoring.measures import direction
from ranktrial.store.schemas import TrialOutcome, TrialRecord
from ranktrial.store.sweep_folder import read_outcomes, write_outcome

_FAILED_TRIAL = -1e9
"""Worse than any measure, so a tuner moves away from it and goes on."""


@dataclass(frozen=True)
class TrialRunner:
    """Hydra stops at the first job that raises, so none does."""

    token: str
    """Random. It tells this sweep's files from an earlier one's."""
    tunes: bool
    progress: Progress
    debug: bool = False
    shares_vectors: bool = False
    warnings: Sequence[str] = ()
    functions: Functions | None = None
    writer: Background | None = None
    """Where the jobs run one after another, it writes each while the next searches."""
    helper: SecondProcess | None = None
    shared: SharedWork = field(default_factory=SharedWork)
    scores: dict[str, Scores] = field(default_factory=dict)
    """By folder, of the jobs that ran in this process."""

    def __call__(self, trial: Trial) -> float:
        """Run one job, and return what a tuner is to maximise."""
        swept = TrialRecord(trial.folder.name, by_key(trial.overrides))
        try:
            job = self._loaded(trial)
            if self.writer and not _is_timed_by_the_engine(job.config):
                self.writer.wait()
            shown = " ".join(f"{key}={value}" for key, value in swept.overrides.items() if key != "output_dir")
            self.progress.note(f"PlannedJob {swept.folder}: {shown}")
            named = replace(swept, name=job.config.name)
            if job.config.judge.is_chosen:
                WaitingJobs(self.token, self.progress).search(job, trial.folder)
                return self._recorded(trial, named, 0.0)
            started = start_job(job, self.progress, trial.folder)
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
        waiting = WaitingJobs(self.token, self.progress)
        outcomes = {folder / outcome.job.folder: outcome for outcome in read_outcomes(folder, self.token)}
        try:
            for place, labels in waiting.judged(list(outcomes), self.functions or {}).items():
                try:
                    waiting.finish(place, labels)
                except Exception as error:
                    write_outcome(place, replace(outcomes[place], job=self._failed(outcomes[place].job, error)))
        finally:
            waiting.discard(list(outcomes))

    def _loaded(self, trial: Trial) -> PlannedJob:
        job = trial.load()
        job = replace(job, shares_vectors=self.shares_vectors, warnings=[*job.warnings, *self.warnings])
        return replace(job, functions=self.functions or {}, shared=self.shared)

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
        return swept, _FAILED_TRIAL if mean is None else mean * direction(findings.primary)

    def _recorded(self, trial: Trial, swept: TrialRecord, objective: float) -> float:
        write_outcome(trial.folder, TrialOutcome(self.token, trial.overrides, swept))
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
