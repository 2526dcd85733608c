"""The folder that a command writes to. One command owns it at a time, and it holds one command's results or none.

Earlier results move aside before the work starts, so that a failure cannot leave them to pass for its own.
The user's other files stay and are never overwritten, and the command's inputs stay too.
"""

import os
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from datetime import datetime
from functools import cached_property
from itertools import count, takewhile
from pathlib import Path
from typing import Any, Self

from filelock import FileLock, Timeout

from ranktrial.errors import InputError, printable
from ranktrial.runtime.atomic_files import FileSet, make_folder
from ranktrial.store import file_names as names
from ranktrial.store.own_files import OwnFiles
from ranktrial.store.previous_results import keep_edited_labels, move_to_previous


class OutputFolder:
    """The first call that clears or locks the folder keeps other commands out, until the `with` block ends."""

    def __init__(self, chosen: str | os.PathLike[str] | None, inputs: Iterable[str | os.PathLike[str]] = ()) -> None:
        """With none chosen, a new one is made when it is first needed."""
        self._chosen = None if chosen is None else Path(chosen).expanduser()
        existing = filter(os.path.exists, map(os.path.expanduser, inputs))
        self._inputs = {Path(path).resolve() for path in existing}
        self._ownership: ExitStack | None = None
        self._moved_to: Path | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if error is not None:
            self.tell_of_earlier_results(error)
        if self._ownership is not None:
            self._ownership.close()
            self._ownership = None

    def __getstate__(self) -> dict[str, Any]:
        """Leave out the lock. A second process may write the files, while this one goes on owning the folder."""
        return vars(self) | {"_ownership": None}

    @cached_property
    def path(self) -> Path:
        return self._lock(_dated_folder()) if self._chosen is None else make_folder(self._chosen)

    def lock(self) -> Path:
        """Lock the folder without clearing it."""
        return self.path if self._chosen is None else self._lock(self._chosen)

    def files(self) -> FileSet:
        return FileSet(self.path, check=self._refuse_overwriting)

    def add_faults(self, faults: Iterable[str]) -> Path:
        with self.files() as files:
            files.add(names.FAULTS_FILE, (f"{printable(line)}\n" for line in (names.FAULTS_HEADING, *faults)))
        return self.path / names.FAULTS_FILE

    def tell_of_earlier_results(self, error: BaseException) -> None:
        if self._moved_to is not None:
            error.add_note(f"The earlier results are now in {self._moved_to}.")

    def clear(self, to_write: Iterable[str] = ()) -> None:
        """Clear the folder for a job or a sweep. What it could not write at its end is refused now, before the work."""
        if (folder := self._chosen) is None:
            return
        paths = [folder / name for name in to_write]
        for path in (folder, *paths):
            self._refuse_input(path)
        if paths:  # A job or a sweep keeps its folder even if it fails. A refused config leaves none.
            make_folder(folder)
        own = OwnFiles(self._lock(folder))
        keep_edited_labels(own, self._inputs)
        self._move_aside(folder, own.everything(self._inputs), own.everything(keeping=()))
        for path in paths:
            self._refuse_overwriting(path)

    def clear_for_report(self) -> None:
        """Move an earlier report aside. A report is cheap and jobs are not, so it never takes their place."""
        if (folder := self._chosen) is None:
            return
        self._lock(folder)
        if (folder / names.RUN_FILE).is_file() and (folder / names.CONFIG_FILE).is_file():
            raise InputError(f"{folder} is a job's folder, and a report there would overwrite it. Choose another.")
        own = OwnFiles(folder)
        if own.is_sweep and folder.resolve() not in self._inputs:
            jobs = [job.resolve() for job in own.swept_jobs()]
            if not any(path.is_relative_to(job) for path in self._inputs for job in jobs):
                raise InputError(
                    f"{folder} is a sweep's folder, and this report is not about its jobs. Choose another."
                )
        self._move_aside(folder, own.report(), own.report())

    def _lock(self, folder: Path) -> Path:
        if self._ownership is not None:
            return folder
        missing = list(takewhile(lambda path: not os.path.lexists(path), (folder, *folder.parents)))
        lock = FileLock(make_folder(folder).absolute() / names.LOCK_FILE, timeout=0, thread_local=False)
        try:
            lock.acquire()
        except Timeout:
            raise InputError(
                f"Another command is writing to {folder}. Wait for it, or choose another folder."
            ) from None
        except OSError as error:
            raise InputError(f"Cannot write to {folder}: {error.strerror}. Choose another folder.") from error
        self._ownership = ExitStack()
        self._ownership.callback(_unlock, lock, [path.absolute() for path in missing])
        return folder

    def _move_aside(self, folder: Path, free_to_go: list[Path], written: list[Path]) -> None:
        leaving = [path for path in dict.fromkeys(free_to_go) if path.is_file() and path.resolve() not in self._inputs]
        staying = [path for path in set(written).difference(leaving) if path.is_file()]
        self._moved_to = move_to_previous(folder, leaving, staying, self._inputs) or self._moved_to

    def _refuse_input(self, path: Path) -> None:
        # A job may run again from its own config.yaml, and a sweep from its own winner.
        if path.resolve() in self._inputs and not (path.name == names.CONFIG_FILE or path.match(names.WINNER_FILE)):
            raise InputError(f"The command would overwrite {path}, which it reads. Choose another folder.")

    def _refuse_overwriting(self, path: Path) -> None:
        if not os.path.lexists(path):
            return
        self._refuse_input(path)
        own = OwnFiles(self.path)
        is_rerun_from_it = path.resolve() in self._inputs and (own.is_job or path.match(names.WINNER_FILE))
        if not (is_rerun_from_it or path in own.everything(keeping=())):
            raise InputError(
                f"Cannot write {path}: it would replace a file that no job wrote, nor any report. "
                "Move that file, or choose another folder."
            )


def _unlock(lock: FileLock, made: list[Path]) -> None:
    """Leave neither the lock's file nor an empty folder that was made only to hold it."""
    with suppress(OSError):
        Path(lock.lock_file).unlink()  # While it is still held, so that nobody locks a file that is about to go.
        for folder in made:
            folder.rmdir()
    lock.release()


def _dated_folder() -> Path:
    """Make outputs/<date>/<time>, which two commands in one second never share."""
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
