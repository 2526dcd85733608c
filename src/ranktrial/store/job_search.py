"""Finding the jobs in some folders, in the order that they ran."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from ranktrial.errors import InputError, counted, some_of
from ranktrial.formats.text.text_file import PathLike
from ranktrial.store.file_names import METRICS_FILE, RUN_FILE, SWEEP_FILE
from ranktrial.store.job_folder import JobFolder


@dataclass(frozen=True)
class DatedJob:
    """A stored job, with the name that a history shows for it and the time that it ran."""

    name: str
    job: JobFolder
    time: datetime


def jobs_in_order(folders: Sequence[PathLike]) -> tuple[list[DatedJob], list[str]]:
    """Return the folders' jobs, oldest first, and any warnings. Each job is named by its path within its folder."""
    found: dict[Path, tuple[str, Path]] = {}
    sweeps: list[Path] = []
    for folder in (Path(given).expanduser() for given in folders):
        if not folder.is_dir():
            raise InputError(f"{folder} is no folder. Give job folders, or a folder that holds them.")
        paths = list(_jobs_under(folder, sweeps))
        if not paths:
            raise InputError(f"{folder} holds no finished job. Give job folders, or a folder that holds them.")
        for path in paths:
            name = str(path if path == folder else path.relative_to(folder))
            found.setdefault(path.resolve(), (name, path))
    names_differ = len({name for name, _ in found.values()}) == len(found)
    jobs = [_dated(name if names_differ else str(path), JobFolder(path)) for name, path in found.values()]
    warnings = []
    if sweeps:
        warnings.append(
            f"Left out {counted(len(sweeps), 'sweep')} ({some_of(sweeps, 3)}): its jobs are trials, and not steps. "
            "Name a job's folder to add it."
        )
    undated = [dated.name for dated in jobs if dated.job.record.facts.provenance.time is None]
    if undated:
        warnings.append(
            f"{some_of(undated, 3)} recorded no time, so the date of {METRICS_FILE} stands in. "
            "Copying changes that date, so check the order."
        )
    return sorted(jobs, key=lambda dated: dated.time), warnings


def _jobs_under(root: Path, sweeps: list[Path]) -> Iterator[Path]:
    """Yield the job folders under the root. A sweep below the root is skipped, and added to `sweeps`."""
    for parent, subfolders, files in os.walk(root):
        subfolders[:] = sorted(name for name in subfolders if not name.startswith("."))
        if RUN_FILE in files and METRICS_FILE in files:
            yield Path(parent)
        elif SWEEP_FILE in files and Path(parent) != root:
            sweeps.append(Path(parent))
            subfolders.clear()


def _dated(name: str, job: JobFolder) -> DatedJob:
    recorded = job.record.facts.provenance.time
    if recorded is None:
        return DatedJob(name, job, datetime.fromtimestamp((job.path / METRICS_FILE).stat().st_mtime, UTC))
    try:
        return DatedJob(name, job, datetime.fromisoformat(recorded).astimezone(UTC))
    except ValueError:
        raise InputError(f"{job.path} has a damaged time. Restore it, or run the job again.") from None
