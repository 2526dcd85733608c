"""The folder that a command writes to. One command owns it at a time, and it holds one command's results or none.

Earlier results move to its subfolder .previous before the work starts, so that after a failure they cannot be mistaken
for new ones. The user's own files and the command's inputs stay, and are never overwritten.
"""

import filecmp
import json
import os
import re
import shutil
from collections.abc import Collection, Iterable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from itertools import count, takewhile
from pathlib import Path
from typing import Any, Self

import msgspec

from ranktrial.errors import InputError, printable
from ranktrial.runtime.files import PARTIAL_NAME, FileSet, checksum, has_checksum, make_folder
from ranktrial.store import file_names as names


class OutputFolder:
    """A command's folder. The first call that clears or locks it keeps others out until the `with` block ends."""

    def __init__(self, chosen: str | os.PathLike[str] | None, inputs: Iterable[str | os.PathLike[str]] = ()) -> None:
        """Name the folder. If none was chosen, a new one is made when it is first needed."""
        self._chosen = None if chosen is None else Path(chosen).expanduser()
        existing = filter(os.path.exists, map(os.path.expanduser, inputs))
        self._inputs = {Path(path).resolve() for path in existing}
        self._ownership: ExitStack | None = None
        self._moved_to: Path | None = None
        self._is_for_report = False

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
        if self._chosen is not None:
            return make_folder(self._chosen)
        # A report's new folder is written as soon as it is made, so it needs no lock. A job's is in use for long.
        return _dated_folder() if self._is_for_report else self._lock(_dated_folder())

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
        _keep_edited(own, self._inputs)
        self._move_aside(folder, own.everything(self._inputs), own.everything())
        for path in paths:
            self._refuse_overwriting(path)

    def clear_for_report(self) -> None:
        """Move an earlier report aside. A report is cheap and jobs are not, so it never takes their place."""
        self._is_for_report = True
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
        if not own.is_sweep:  # A report leaves the sweep's jobs as they are.
            _keep_edited(own, self._inputs)
        self._move_aside(folder, own.report(), own.report())

    def _lock(self, folder: Path) -> Path:
        if self._ownership is not None:
            return folder
        from filelock import FileLock, Timeout  # It is slow to import, and a report in a new folder needs none.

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
        self._ownership.callback(lock.release)
        # This runs while the lock is still held, so that nobody locks a file that is about to go.
        self._ownership.callback(_remove_lock_file, Path(lock.lock_file), [path.absolute() for path in missing])
        return folder

    def _move_aside(self, folder: Path, free_to_go: list[Path], written: list[Path]) -> None:
        leaving = [path for path in dict.fromkeys(free_to_go) if path.is_file() and path.resolve() not in self._inputs]
        staying = [path for path in set(written).difference(leaving) if path.is_file()]
        self._moved_to = _move_to_previous(folder, leaving, staying, self._inputs) or self._moved_to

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
        if not (is_rerun_from_it or path in own.everything()):
            raise InputError(
                f"Cannot write {path}: it would replace a file that no job wrote, nor any report. "
                "Move that file, or choose another folder."
            )


def _remove_lock_file(path: Path, made: list[Path]) -> None:
    """Leave neither the lock's file nor an empty folder that was made only to hold it."""
    with suppress(OSError):
        path.unlink()
        for folder in made:
            folder.rmdir()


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


@dataclass(frozen=True)
class _Marker:
    """A file whose content shows that ranktrial wrote it, by its JSON keys or by a text near its start."""

    keys: Sequence[str] = ()
    text: str = ""
    companions: Sequence[str] = ()
    """The report's other files that are written with it."""
    title: str = ""
    """A pattern for the start of the title of its report.md."""


_REPORT_MARKERS = {
    names.METRICS_FILE: _Marker(
        keys=["format_version", "run_name", "metrics"], companions=[names.MARKDOWN_FILE, names.PER_QUERY_FILE]
    ),
    names.COMPARISON_FILE: _Marker(
        keys=["format_version", "deltas", "selection"],
        companions=[names.MARKDOWN_FILE, names.PER_QUERY_FILE],
        title=".* against ",
    ),
    names.MATRIX_FILE: _Marker(
        keys=["format_version", "run_order"],
        companions=[names.MARKDOWN_FILE, names.MATRIX_CSV_FILE, names.PAIRWISE_FILE],
    ),
    names.HISTORY_FILE: _Marker(
        keys=["format_version", "jobs", "against_first"], companions=[names.MARKDOWN_FILE], title="History of "
    ),
    names.AGREEMENT_FILE: _Marker(
        keys=["format_version", "kendall_tau", "changed_verdicts"],
        companions=[names.MARKDOWN_FILE],
        title="Agreement of ",
    ),
    names.DIAGNOSIS_FILE: _Marker(
        keys=["format_version", "causes", "checksums"],
        companions=[names.MARKDOWN_FILE, names.PER_QUERY_FILE, names.SYNONYMS_FILE],
        title="Diagnosis of ",
    ),
    names.OVERVIEW_FILE: _Marker(
        keys=["format_version", "datasets", "rows"],
        companions=[names.MARKDOWN_FILE, names.OVERVIEW_CSV_FILE],
        title="Sweep",
    ),
    names.CHANGES_FILE: _Marker(
        text=names.CHANGES_MARK, companions=[names.INDEX_FILE, names.TEMPLATE_FILE, names.PIPELINE_FILE]
    ),
    names.JUNIT_FILE: _Marker(text='<testsuites name="ranktrial">', companions=[names.MARKDOWN_FILE]),
    names.PAGE_FILE: _Marker(text=" · ranktrial</title>"),
    names.FAULTS_FILE: _Marker(text=names.FAULTS_HEADING),
}
_JOB_MARKERS = {
    names.DETAILS_FILE: _Marker(keys=["format_version", "titles", "requests"]),
    names.RECORD_FILE: _Marker(keys=["format_version", "facts", "checksums"]),
}
_SWEEP_MARKERS = {
    names.SWEEP_FILE: _Marker(keys=["format_version", "baseline", "jobs"]),
    names.IMPROVEMENT_FILE: _Marker(keys=["format_version", "signals", "tried"]),
    names.HYDRA_FILE: _Marker(text="provider: ranktrial:"),
    names.OUTCOME_FILE: _Marker(keys=["token", "arguments", "job"]),
}
_MARKERS = _REPORT_MARKERS | _JOB_MARKERS | _SWEEP_MARKERS
_EDITABLE = {names.RECORD_FILE: [names.QRELS_FILE, names.QUESTIONS_FILE], names.DIAGNOSIS_FILE: [names.SYNONYMS_FILE]}
"""The files that people edit where they lie, by the marker that has their checksums."""


class OwnFiles:
    """The files in a folder that ranktrial wrote, as opposed to the user's.

    A name alone proves nothing, since other tools write metrics.json too. A file is ours if it is a marker, or is
    written with a marker that is there. Each list has a marker after the files that depend on it, so that the next
    command can finish an interrupted move. A list may name files that do not exist.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._markers = [name for name in _MARKERS if _is_marker(folder / name)]

    @property
    def is_job(self) -> bool:
        return self._has(*_JOB_MARKERS)

    @property
    def is_sweep(self) -> bool:
        return self._has(names.SWEEP_FILE)

    def swept_jobs(self) -> list[Path]:
        return [
            path
            for path in _subfolders(self.folder)
            if (path.name.isdecimal() or path.name in (names.UNTUNED_FOLDER, names.HELD_OUT_FOLDER))
            and _is_marker(path / names.OUTCOME_FILE)
        ]

    def report(self) -> list[Path]:
        """Return the files of the folder's report, and any that were left half written."""
        paths = [path for folder in self._dataset_folders() for path in OwnFiles(folder).report()]
        paths += [path for path in self.folder.glob(".*.partial") if PARTIAL_NAME.fullmatch(path.name)]
        if self._has(names.PAGE_FILE):
            charts = (self.folder / names.CHARTS_FOLDER).glob("*")
            paths += [path for path in charts if re.fullmatch(names.CHART_FILE, path.name)]
        markers = [name for name in self._markers if name in _REPORT_MARKERS]
        companions = [companion for name in markers for companion in _MARKERS[name].companions]
        return paths + self._paths([*companions, *markers])

    def everything(self, keeping: Collection[Path] = ()) -> list[Path]:
        """Return the files of the folder's job, report and sweep.

        `keeping` holds the resolved paths that a command reads. A sweep's job that is among them is left out whole.
        """
        return [*self._job_files(keeping), *self.report(), *self._sweep_files(keeping)]

    def edited(self) -> list[Path]:
        """Return the labels and synonyms that somebody has edited, which may hold the only copy of that work."""
        paths = []
        for marker, editable in _EDITABLE.items():
            checksums = json.loads((self.folder / marker).read_bytes())["checksums"] if self._has(marker) else {}
            written = (self.folder / name for name in editable if name in checksums)
            paths += [path for path in written if path.is_file() and not has_checksum(path, checksums[path.name])]
        return paths

    def _job_files(self, keeping: Collection[Path]) -> list[Path]:
        if not self.is_job:
            return []
        own = [names.MARKDOWN_FILE, names.PER_QUERY_FILE, *names.job_files(self._has_spans())]
        if any((self.folder / name).resolve() in keeping for name in own):
            own.remove(names.DETAILS_FILE)  # A file that stays needs a marker, or it would count as the user's.
        if not self._has(names.RECORD_FILE, names.METRICS_FILE):
            # The job was moved to .previous, and only copies of what a failed command read were left here.
            own = [name for name in own if name == names.DETAILS_FILE or self._is_also_in_previous(name)]
        return OwnFiles(self.folder / names.BASELINE_FOLDER).report() + self._paths(own)

    def _sweep_files(self, keeping: Collection[Path]) -> list[Path]:
        jobs = self.swept_jobs()
        paths = []
        has_winner = self.is_sweep and any((job / names.RUN_FILE).is_file() for job in jobs)
        if has_winner or self._is_also_in_previous(names.WINNER_FILE):
            paths += [folder / names.WINNER_FILE for folder in (self.folder, *self._dataset_folders())]
        for job in jobs:
            if job.resolve() not in keeping:
                paths += OwnFiles(job).everything(keeping)
        if self._has(names.SWEEP_FILE, names.HYDRA_FILE):
            paths.append(self.folder / names.TUNER_FILE)
        return paths + self._paths([name for name in self._markers if name in _SWEEP_MARKERS])

    def _has(self, *markers: str) -> bool:
        """Return whether the folder has any of these markers."""
        return any(name in self._markers for name in markers)

    def _paths(self, file_names: list[str]) -> list[Path]:
        """Return the paths of these files, leaving out a report.md that is the user's."""
        return [self.folder / name for name in file_names if name != names.MARKDOWN_FILE or self._has_own_markdown]

    @cached_property
    def _has_own_markdown(self) -> bool:
        """Whether report.md has the title that goes with the marker beside it. Users write files of that name too."""
        pattern = next(filter(None, (_MARKERS[name].title for name in self._markers)), "")
        try:
            with (self.folder / names.MARKDOWN_FILE).open(errors="replace", encoding="utf-8") as file:
                title = file.readline()
            if self._has(names.METRICS_FILE):
                # The title is the run's name. Escaping changes its punctuation, but keeps its letters in order.
                name = json.loads((self.folder / names.METRICS_FILE).read_bytes())["run_name"]
                pattern = "".join(f"[^{letter}]*{letter}" for letter in re.findall("[a-zA-Z0-9]", str(name)))
        except OSError:
            return False
        return re.match(f"# {pattern}", title) is not None

    def _is_also_in_previous(self, name: str) -> bool:
        with suppress(OSError):
            return filecmp.cmp(self.folder / name, self.folder / names.PREVIOUS_FOLDER / name, shallow=False)
        return False

    def _dataset_folders(self) -> list[Path]:
        is_swept = self._has(names.SWEEP_FILE, names.OVERVIEW_FILE)
        return _subfolders(self.folder / names.DATASETS_FOLDER) if is_swept else []

    def _has_spans(self) -> bool:
        with suppress(OSError, ValueError, KeyError, TypeError):
            return "labels" in json.loads((self.folder / names.METRICS_FILE).read_bytes())["settings"]
        return (self.folder / names.SPAN_RESULTS_FILE).exists() and not (self.folder / names.QRELS_FILE).exists()


def outputs_among(files: list[Path]) -> set[Path]:
    """Return those of the files that ranktrial wrote as a job, a sweep or a report."""
    folders = {file.parent for file in files}
    return {path for folder in folders for path in OwnFiles(folder).everything()}.intersection(files)


def _subfolders(folder: Path) -> list[Path]:
    return [path for path in folder.glob("*") if path.is_dir() and not path.is_symlink()]


def _is_marker(path: Path) -> bool:
    if not path.is_file():
        return False
    marker = _MARKERS[path.name]
    try:
        if marker.text:
            with path.open("rb") as file:
                return marker.text.encode() in file.read(1 << 16)
        found = msgspec.json.decode(path.read_bytes(), type=dict[str, msgspec.Raw])
    except (OSError, ValueError, RecursionError):
        return False
    return all(key in found for key in marker.keys)


_LATER_FOLDER = "later"
_MOVING_FILE = ".moving"
"""This file is in the destination during a move, so that an interrupted move is resumed and displaces nothing."""
_RESULT_FILES = {
    names.RUN_FILE, names.METRICS_FILE, names.COMPARISON_FILE, names.MATRIX_FILE, names.OVERVIEW_FILE,
    names.HISTORY_FILE, names.AGREEMENT_FILE, names.DIAGNOSIS_FILE, names.CHANGES_FILE,
}  # fmt: skip


def _move_to_previous(folder: Path, leaving: list[Path], staying: list[Path], inputs: Collection[Path]) -> Path | None:
    """Move an earlier command's files out of the folder, and return where its results went, if it had any.

    `staying` holds those of its files that the new command reads. They are copied, so that the results stay complete.
    """
    previous = folder / names.PREVIOUS_FOLDER
    candidates = (previous, previous / _LATER_FOLDER)
    destination = next((path for path in candidates if (path / _MOVING_FILE).is_file()), None)
    if destination is None and any(path.name in _RESULT_FILES for path in leaving):
        destination = _emptied_destination(folder, leaving, inputs)
    if destination is None:  # The files are only what a failed command left, so they need not be kept.
        _remove_files(leaving, folder)
        return None
    for path in staying:
        shutil.copy2(path, _freed_path(destination / path.relative_to(folder)))
    for path in leaving:
        if not PARTIAL_NAME.fullmatch(path.name):
            shutil.move(path, _freed_path(destination / path.relative_to(folder)))
    _remove_files(leaving, folder)
    (destination / _MOVING_FILE).unlink()
    return destination


def _keep_edited(own: OwnFiles, inputs: Collection[Path] = ()) -> None:
    """Rename the files that somebody edited in the folder, so that no later command treats them as its own."""
    for job in (own, *map(OwnFiles, own.swept_jobs())):
        for path in job.edited():
            if path.resolve() not in inputs and path.parent.resolve() not in inputs:
                _rename_as_edited(path)


def _emptied_destination(folder: Path, leaving: list[Path], inputs: Collection[Path]) -> Path:
    """Choose the folder that the results move to, and empty it.

    A report alone or an unfinished sweep never displaces a finished job or sweep, and goes to .previous/later.
    """
    previous = folder / names.PREVIOUS_FOLDER
    if previous.is_symlink() or previous.is_file():
        raise InputError(f"{previous} is where earlier results go, and must be a plain folder. Rename it.")
    held, later = OwnFiles(previous), previous / _LATER_FOLDER
    is_finished = folder / names.RUN_FILE in leaving or folder / names.SWEEP_FILE in leaving
    destination = later if (held.is_job or held.is_sweep) and not is_finished else previous
    if any(path.is_relative_to(destination.resolve()) for path in inputs):
        raise InputError(
            f"The results in {folder} would replace those in {destination}, which the command reads. "
            "Move them elsewhere first, or choose another output folder."
        )
    for own in map(OwnFiles, dict.fromkeys([later, destination])):
        _keep_edited(own)
        _remove_files(own.everything(), previous)
    (make_folder(destination) / _MOVING_FILE).touch()
    return destination


def _freed_path(path: Path) -> Path:
    """Make the path free to write. A file that is still there after emptying is the user's, and is renamed."""
    make_folder(path.parent)
    if path.is_file():
        _rename_as_edited(path)
    return path


def _rename_as_edited(path: Path) -> None:
    path.replace(path.with_stem(f"{path.stem}.edited-{checksum(path)[:8]}"))


def _remove_files(paths: Iterable[Path], top: Path) -> None:
    """Delete the files, and each subfolder of `top` that this leaves empty."""
    for path in paths:
        if path.is_file():
            path.unlink()
        with suppress(OSError):
            for parent in path.parents[: path.parents.index(top)]:
                parent.rmdir()
