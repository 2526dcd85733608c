"""A sweep's folder, written and read back."""

import os
from pathlib import Path
from typing import Any

from ranktrial.errors import EngineError, InputError
from ranktrial.runtime.atomic_files import json_text, write_text
from ranktrial.runtime.shared_work import SharedWork
from ranktrial.store.file_names import OUTCOME_FILE, RECORD_FILE, SWEEP_FILE
from ranktrial.store.job_folder import JobFolder
from ranktrial.store.schemas import SweepRecord, TrialOutcome, TrialRecord, read_stored, stored_form


def is_sweep(path: Any) -> bool:
    return isinstance(path, str | os.PathLike) and (Path(path).expanduser() / SWEEP_FILE).is_file()


def write_outcome(job_folder: Path, outcome: TrialOutcome) -> None:
    write_text(job_folder / OUTCOME_FILE, json_text(stored_form(outcome)))


def read_outcomes(folder: Path, token: str) -> list[TrialOutcome]:
    """Read, in order, the outcomes of the sweep with this token. A job that was kept as an input has another."""
    paths = (path for path in folder.glob(f"*/{OUTCOME_FILE}") if token.encode() in path.read_bytes())
    outcomes = sorted(
        (read_stored(path, TrialOutcome) for path in paths),
        key=lambda outcome: int(outcome.job.folder) if outcome.job.folder.isdecimal() else -1,
    )
    numbers = [outcome.job.folder for outcome in outcomes if outcome.job.folder.isdecimal()]
    if not numbers or numbers != [str(number) for number in range(len(numbers))]:
        raise EngineError(
            f"Some jobs left nothing in {folder}. On several machines, output_dir must be a shared folder."
        )
    return outcomes


def write_sweep(folder: Path, baseline: str | None, jobs: list[TrialRecord]) -> None:
    write_text(folder / SWEEP_FILE, json_text(stored_form(SweepRecord(baseline, jobs))))


class SweepFolder:
    def __init__(self, path: Path) -> None:
        self.record = read_stored(path / SWEEP_FILE, SweepRecord)
        shared = SharedWork()
        self.finished = {job.folder: JobFolder(path / job.folder, shared) for job in self.record.jobs if not job.error}
        for job in self.finished.values():
            if (job.path / RECORD_FILE).is_file() and not (job.path / OUTCOME_FILE).is_file():
                raise InputError(
                    f"{job.path} was run again outside the sweep, whose overrides no longer describe it. "
                    "Run the sweep again, or give its jobs as --run NAME=PATH."
                )
