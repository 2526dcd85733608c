"""The location of the engine's folder, which its node must be able to reach."""

import hashlib
import os
import shutil
import stat
import tempfile
from contextlib import suppress
from pathlib import Path

from ranktrial.backends.local_node.account import admit_only_the_node, is_root, make_readable_folder, node_can_enter
from ranktrial.backends.local_node.layout import Layout
from ranktrial.errors import EngineError
from ranktrial.runtime.home import is_only_a_home
from ranktrial.runtime.locks import is_locked
from ranktrial.runtime.progress import Progress

_SYSTEM_FOLDERS = ("/var/cache/ranktrial", "/var/tmp/ranktrial-root", "/tmp/ranktrial-root")
_LINK_BACK = "home"


def make_engine_folder(layout: Layout, progress: Progress) -> None:
    """Make the engine's folder where its node can reach it.

    That is in the home, unless we are root and the node's account cannot enter the home. The folder then goes in a
    system folder that only root can write, and the home holds a link to it. Only that link ties the two together,
    so a home that was deleted and made again starts afresh.
    """
    entrance = layout.entrance
    if entrance.is_symlink() and _is_in_system_folder(entrance.readlink()):
        if _home_of(layout.folder) == layout.home and _only_root_writes(layout.folder.parent):
            admit_only_the_node(layout.folder)
            return
        entrance.unlink()  # Its target was deleted, or this home is a copy of another.
    if is_root() and not node_can_enter(layout.home):
        is_reachable = node_can_enter(layout.home.parent)
        if is_reachable and (entrance.exists() or is_only_a_home(layout.home)):
            admit_only_the_node(layout.home)
    if entrance.exists() or not is_root() or node_can_enter(layout.home):
        entrance.mkdir(exist_ok=True)
        admit_only_the_node(entrance)
        return

    system_folder = _usable_system_folder(layout.home)
    key = hashlib.sha256(os.fsencode(layout.home)).hexdigest()[:12]
    folder = Path(tempfile.mkdtemp(prefix=f"{key}-", dir=system_folder))
    admit_only_the_node(folder)
    entrance.symlink_to(folder)
    (folder / _LINK_BACK).symlink_to(layout.home)
    progress.note(
        f"OpenSearch refuses root, and the engine's own account cannot enter {layout.home}, "
        f"so its files go in {folder}."
    )
    for other in system_folder.iterdir():
        if not is_locked(other / layout.supervisor_lock.name, exclusively=True):
            remove_if_abandoned(other)


def remove_if_abandoned(folder: Path) -> None:
    """Remove a folder outside any home once its home no longer links to it."""
    home = _home_of(folder)
    if home and _is_in_system_folder(folder) and Layout(home).folder != folder:
        shutil.rmtree(folder, ignore_errors=True)


def _home_of(folder: Path) -> Path | None:
    link = folder / _LINK_BACK
    return link.readlink() if link.is_symlink() else None


def _system_folders() -> list[Path]:
    # On macOS, /var and /tmp are links.
    return [path.parent.resolve() / path.name for path in map(Path, _SYSTEM_FOLDERS)]


def _is_in_system_folder(folder: Path) -> bool:
    return folder.parent in _system_folders()


def _only_root_writes(folder: Path) -> bool:
    found = folder.lstat()
    return stat.S_ISDIR(found.st_mode) and found.st_uid == 0 and not found.st_mode & 0o022


def _usable_system_folder(home: Path) -> Path:
    for folder in _system_folders():
        with suppress(OSError):
            make_readable_folder(folder)
            if _only_root_writes(folder) and os.access(folder, os.W_OK) and node_can_enter(folder):
                return folder
    raise EngineError(
        f"OpenSearch refuses root, the engine's own account cannot enter {home}, and no system folder is usable. "
        "Set RANKTRIAL_HOME to a new folder within one that every user can enter."
    )
