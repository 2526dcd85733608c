"""Run a sweep's jobs, each recording its own outcome, then report on all of them."""

import json
import secrets
import traceback
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from ranktrial.analysis.options import Options
from ranktrial.analysis.sweep_findings import report_sweep
from ranktrial.comparison.selection import held_out_qids
from ranktrial.config.composer import Composer, by_key
from ranktrial.config.hydra_sweep import Sweep, Trial
from ranktrial.core.records import Json
from ranktrial.errors import EngineError, InputError, RanktrialError, describe
from ranktrial.experiment.job import run_job
from ranktrial.formats.version import FORMAT_VERSION
from ranktrial.reports.sweep_report import SweepReport, SweptJob
from ranktrial.runtime.atomic_files import write_json, write_text
from ranktrial.runtime.progress import Progress
from ranktrial.scoring.measures import direction
from ranktrial.store.job_folder import METRICS_FILE, SWEEP_FILE
from ranktrial.store.output_folder import output_folder

OUTCOME_FILE = "outcome.json"
WINNER = "winner"
UNTUNED = "untuned"
_FAILED_TRIAL = -1e9
"""Worse than any measure, so a tuner moves away from it and goes on."""


@dataclass(frozen=True)
class Winner:
    conf_folder: Path
    job_folder: Path
    is_proven: bool


@dataclass(frozen=True)
class FinishedSweep:
    folder: Path
    report: SweepReport
    winners: list[Winner]


@dataclass(frozen=True)
class _Worker:
    """Hydra stops at the first job that raises, so none does."""

    token: str
    tunes: bool
    progress: Progress
    debug: bool

    def __call__(self, trial: Trial) -> float:
        overrides = by_key(trial.overrides)
        label = f"Job {trial.folder.name}: {' '.join(f'{k}={v}' for k, v in overrides.items() if k != 'output_dir')}"
        outcome: Json = {"token": self.token, "arguments": trial.overrides, "job": {}}
        objective = _FAILED_TRIAL
        try:
            job = trial.load()
            self.progress.note(label)
            findings = run_job(job, self.progress, trial.folder).findings
            [scores] = findings.scores.values()
            data = job.config.dataset
            outcome["test"] = job.config.metrics.test
            outcome["slicing"] = {"segment_by": data.segment_by or None, "weight_field": data.weight_field}
            if self.tunes:
                held_out = held_out_qids(scores.qids, job.config.holdout)
                outcome["job"] = {"held_out": sorted(held_out)}
                scores = scores.on([qid for qid in scores.qids if qid not in held_out])
            mean = scores.mean(findings.primary)
            objective = _FAILED_TRIAL if mean is None else mean * direction(findings.primary)
        except Exception as error:
            if self.debug:
                self.progress.note(traceback.format_exc())
            status = error.exit_status if isinstance(error, RanktrialError) else RanktrialError.exit_status
            outcome["job"] = {"error": " ".join(describe(error).split()), "status": status}
            (trial.folder / METRICS_FILE).unlink(missing_ok=True)  # An earlier sweep's.
        write_json(trial.folder / OUTCOME_FILE, outcome)
        return objective


def run_sweep(composer: Composer, words: Sequence[str], progress: Progress, debug: bool = False) -> FinishedSweep:
    sweep = Sweep(composer, words)
    folder = output_folder(sweep.output_dir).resolve()
    (folder / SWEEP_FILE).unlink(missing_ok=True)
    worker = _Worker(secrets.token_hex(8), sweep.tunes, progress, debug)
    if sweep.tunes:
        # The untuned config is the baseline: a gain over the tuner's first random guess would mean nothing.
        sweep.run_untuned(worker, folder / UNTUNED)
    sweep.run(worker, folder)
    outcomes = _outcomes(folder, worker.token)
    jobs = [SweptJob(name, by_key(outcome["arguments"]), **outcome["job"]) for name, outcome in outcomes.items()]
    if len({job.error for job in jobs}) == 1 and jobs[0].error:
        raise (InputError if jobs[0].status == InputError.exit_status else EngineError)(jobs[0].error)
    listing = {"format_version": FORMAT_VERSION, "baseline": sweep.baseline, "jobs": list(map(asdict, jobs))}
    first: Json = next((outcomes[job.folder] for job in jobs if not job.error), {})
    write_json(folder / SWEEP_FILE, listing | {"slicing": first.get("slicing", {})})
    report = report_sweep(folder, None, None, Options(test=first.get("test", "t")))
    report.write(folder)
    winners = []
    for dataset, findings in report.by_dataset.items():
        label = findings.comparison.selection.best if findings.comparison else next(iter(findings.runs))
        verdict = findings.comparison.selection.verdict if findings.comparison else None
        best, place = report.jobs[dataset][label].folder, report.folder_of(dataset, folder)
        write_text(place / "experiment" / f"{WINNER}.yaml", sweep.recipe(outcomes[best]["arguments"]))
        winners.append(Winner(place, folder / best, verdict in ("better", "worse")))
    return FinishedSweep(folder, report, winners)


def _outcomes(folder: Path, token: str) -> dict[str, Json]:
    """This sweep's, in order. A reused folder may hold an earlier one's too."""
    found = {path.parent.name: json.loads(path.read_text("utf-8")) for path in folder.glob(f"*/{OUTCOME_FILE}")}
    names = sorted(
        (name for name in found if found[name]["token"] == token), key=lambda n: int(n) if n.isdecimal() else -1
    )
    numbers = [name for name in names if name.isdecimal()]
    if not numbers or numbers != [str(number) for number in range(len(numbers))]:
        raise EngineError(
            f"Some jobs left nothing in {folder}. On several machines, output_dir must be a shared folder."
        )
    return {name: found[name] for name in names}
