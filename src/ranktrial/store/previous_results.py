"""The subfolder .previous of an output folder. Results move there when another command takes the folder."""

import shutil
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path

from ranktrial.errors import InputError
from ranktrial.runtime.atomic_files import PARTIAL_NAME, make_folder
from ranktrial.runtime.checksums import checksum
from ranktrial.store import file_names as names
from ranktrial.store.own_files import OwnFiles

_LATER_FOLDER = "later"
_MOVING_FILE = ".moving"
"""It stands in the destination during a move, so that an interrupted one is finished and displaces nothing."""
_RESULT_FILES = {
    names.RUN_FILE, names.METRICS_FILE, names.COMPARISON_FILE, names.MATRIX_FILE, names.OVERVIEW_FILE,
    names.HISTORY_FILE,
}  # fmt: skip


def move_to_previous(folder: Path, leaving: list[Path], staying: list[Path], inputs: Collection[Path]) -> Path | None:
    """Take an earlier command's files out of the folder, and return where its results went, if it had any.

    `staying` are those of its files that the new command reads. They are copied, so that the results stay whole.
    """
    previous = folder / names.PREVIOUS_FOLDER
    places = (previous, previous / _LATER_FOLDER)
    destination = next((place for place in places if (place / _MOVING_FILE).is_file()), None)
    if destination is None and any(path.name in _RESULT_FILES for path in leaving):
        destination = _emptied_destination(folder, leaving, inputs)
    if destination is None:  # What a failed command left is worth nothing.
        _remove(leaving, folder)
        return None
    for path in staying:
        shutil.copy2(path, _free_place(destination / path.relative_to(folder)))
    for path in leaving:
        if not PARTIAL_NAME.fullmatch(path.name):
            shutil.move(path, _free_place(destination / path.relative_to(folder)))
    _remove(leaving, folder)
    (destination / _MOVING_FILE).unlink()
    return destination


def keep_edited_labels(own: OwnFiles, inputs: Collection[Path] = ()) -> None:
    """Rename the labels that somebody changed in a job's folder, so that no later command takes them for its own."""
    for job in (own, *map(OwnFiles, own.swept_jobs())):
        for path in job.edited_labels():
            if path.resolve() not in inputs and path.parent.resolve() not in inputs:
                _set_aside(path)


def _emptied_destination(folder: Path, leaving: list[Path], inputs: Collection[Path]) -> Path:
    """A bare report, or a sweep that did not finish, never displaces a finished job or sweep."""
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
    for place in dict.fromkeys([later, destination]):
        keep_edited_labels(own := OwnFiles(place))
        _remove(own.everything(keeping=()), previous)
    (make_folder(destination) / _MOVING_FILE).touch()
    return destination


def _free_place(path: Path) -> Path:
    """Whatever still stands there after the folder was emptied is the user's."""
    make_folder(path.parent)
    if path.is_file():
        _set_aside(path)
    return path


def _set_aside(path: Path) -> None:
    path.replace(path.with_stem(f"{path.stem}.edited-{checksum(path)[:8]}"))


def _remove(paths: Iterable[Path], top: Path) -> None:
    """A subfolder of `top` goes with its last file."""
    for path in paths:
        if path.is_file():
            path.unlink()
        with suppress(OSError):
            for parent in path.parents[: path.parents.index(top)]:
                parent.rmdir()
