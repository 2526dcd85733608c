"""The subfolder .previous of an output folder, where results move when another command takes the folder."""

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
"""This file is in the destination during a move, so that an interrupted move is resumed and displaces nothing."""
_RESULT_FILES = {
    names.RUN_FILE, names.METRICS_FILE, names.COMPARISON_FILE, names.MATRIX_FILE, names.OVERVIEW_FILE,
    names.HISTORY_FILE,
}  # fmt: skip


def move_to_previous(folder: Path, leaving: list[Path], staying: list[Path], inputs: Collection[Path]) -> Path | None:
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


def keep_edited_labels(own: OwnFiles, inputs: Collection[Path] = ()) -> None:
    """Rename the labels that somebody edited in a job's folder, so that no later command treats them as its own."""
    for job in (own, *map(OwnFiles, own.swept_jobs())):
        for path in job.edited_labels():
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
        keep_edited_labels(own)
        _remove_files(own.everything(keeping=()), previous)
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
