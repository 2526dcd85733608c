"""The folder that a command writes to. It holds one run's files or none.

An earlier run's files go before the work starts, so that a failure cannot leave them to pass for its own.
The user's other files stay, and so do the command's inputs.
"""

import os
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime
from functools import cached_property
from itertools import count
from pathlib import Path

from ranktrial.errors import InputError, printable
from ranktrial.runtime.atomic_files import FileSet, make_folder
from ranktrial.runtime.checksums import checksum
from ranktrial.store.file_names import CONFIG_FILE, FAULTS_FILE, FAULTS_HEADING, RUN_FILE, job_files
from ranktrial.store.own_files import OwnFiles


class OutputFolder:
    def __init__(self, chosen: str | os.PathLike[str] | None, inputs: Iterable[str | os.PathLike[str]] = ()) -> None:
        """With none chosen, a new one is made when it is first needed."""
        self._chosen = None if chosen is None else Path(chosen).expanduser()
        existing = filter(os.path.exists, map(os.path.expanduser, inputs))
        self._inputs = {Path(path).resolve() for path in existing}

    @cached_property
    def path(self) -> Path:
        return _dated_folder() if self._chosen is None else make_folder(self._chosen)

    def files(self) -> FileSet:
        # A job may run again from its own config.yaml.
        return FileSet(self.path, {path for path in self._inputs if path.name != CONFIG_FILE})

    def add_faults(self, faults: Iterable[str]) -> Path:
        with self.files() as files:
            files.add(FAULTS_FILE, (f"{printable(line)}\n" for line in (FAULTS_HEADING, *faults)))
        return self.path / FAULTS_FILE

    def clear_for_job(self, spans: bool) -> None:
        """A job writes names as common as qrels.txt, so it overwrites only an earlier job's."""
        if (folder := self._chosen) is None:
            return
        self._refuse_inputs(folder / name for name in job_files(spans) if name != CONFIG_FILE)
        own = OwnFiles(make_folder(folder))
        written = own.everything(keeping=())
        if taken := [name for name in job_files(spans) if (folder / name).exists() and folder / name not in written]:
            raise InputError(f"output_dir: {folder} holds a {taken[0]} that no job wrote. Choose another folder.")
        self._clear(own)

    def clear(self) -> None:
        """Of any earlier job, sweep or report."""
        if self._chosen is not None:
            self._clear(OwnFiles(self._chosen))

    def clear_for_report(self) -> None:
        """A report is cheap and jobs are not, so it never takes their place."""
        if (folder := self._chosen) is None:
            return
        if (folder / RUN_FILE).is_file() and (folder / CONFIG_FILE).is_file():
            raise InputError(f"{folder} is a job's folder, and a report there would overwrite it. Choose another.")
        own = OwnFiles(folder)
        if own.is_sweep and folder.resolve() not in self._inputs:
            jobs = [job.resolve() for job in own.swept_jobs()]
            if not any(path.is_relative_to(job) for path in self._inputs for job in jobs):
                raise InputError(
                    f"{folder} is a sweep's folder, and this report is not about its jobs. Choose another."
                )
        self._remove(own.report())

    def _clear(self, own: OwnFiles) -> None:
        self._refuse_inputs([own.folder])
        for job in (own, *map(OwnFiles, own.swept_jobs())):
            self._set_aside(job.edited_labels())
        self._remove(own.everything(self._inputs))

    def _refuse_inputs(self, paths: Iterable[Path]) -> None:
        for path in paths:
            if path.resolve() in self._inputs:
                raise InputError(f"output_dir: the job would overwrite {path}, which it reads. Choose another folder.")

    def _set_aside(self, edited: list[Path]) -> None:
        for path in edited:
            if self._inputs.isdisjoint([path.resolve(), path.parent.resolve()]):
                path.replace(path.with_stem(f"{path.stem}.edited-{checksum(path)[:8]}"))

    def _remove(self, paths: list[Path]) -> None:
        for path in paths:
            if path.is_file() and path.resolve() not in self._inputs:
                path.unlink()
                with suppress(OSError):  # A subfolder goes with its last file.
                    for parent in path.parents[: path.parents.index(self._chosen)]:
                        parent.rmdir()


def _dated_folder() -> Path:
    """outputs/<date>/<time>, which two commands in one second never share."""
    now = datetime.now()
    day = make_folder(Path("outputs") / f"{now:%Y-%m-%d}")
    for attempt in count(1):
        folder = day / (f"{now:%H-%M-%S}" + (f"-{attempt}" if attempt > 1 else ""))
        try:
            folder.mkdir()
        except FileExistsError:
            continue
        except OSError:
            make_folder(folder)
        break
    return folder
