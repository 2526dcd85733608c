"""The local engine's files: their names, their owner, and a folder that the node can reach.

OpenSearch refuses to run as root, so root gives it an account of its own. That account is not `nobody`, whose files
every other service that runs as `nobody` could read.
"""

import hashlib
import os
import shutil
import stat
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

from ranktrial.errors import EngineError
from ranktrial.runtime.home import ENGINE_ACCOUNT, is_locked, is_only_a_home
from ranktrial.runtime.work import Progress

OPENSEARCH_VERSION = "3.5.0"
_SYSTEM_FOLDERS = ("/var/cache/ranktrial", "/var/tmp/ranktrial-root", "/tmp/ranktrial-root")
_LINK_BACK = "home"


class Installation:
    """The files of OpenSearch and its JDK, which a node only reads."""

    def __init__(self, prefix: Path) -> None:
        self.prefix = prefix
        self.java = prefix / "bin" / "java"
        self.opensearch = prefix / "libexec" / "opensearch"
        self.plugins = self.opensearch / "plugins"
        self.modules = self.opensearch / "modules"
        self.unused_modules = self.opensearch / "unused-modules"
        """The modules that are not loaded are kept here, in case a plugin needs one."""
        self.finished_marker = prefix / "installed"

    def is_complete(self) -> bool:
        return self.finished_marker.exists() and self.java.exists() and self.opensearch.exists()


class Layout:
    """The paths of the local engine's files for one home. Those in its folder are resolved anew, as it may move."""

    def __init__(self, home: Path) -> None:
        self.home = home
        self.entrance = home / "engine"
        """The engine's folder, or a link to it when the node cannot enter the home."""
        self.control_lock = home / "engine-control.lock"
        """The lock held by whoever is installing, starting or stopping the node."""
        self.use_lock = home / "engine-use.lock"
        """The lock shared by every process that is using the node. Its file is touched on each release."""

    @property
    def folder(self) -> Path:
        return self.entrance.resolve()

    @property
    def installation(self) -> Installation:
        return Installation(self.folder / f"opensearch-{OPENSEARCH_VERSION}")

    @property
    def log(self) -> Path:
        return self.folder / "node.log"

    @property
    def record(self) -> Path:
        return self.folder / "node.json"

    @property
    def secret(self) -> Path:
        return self.folder / "secret"

    @property
    def bound_ports(self) -> Path:
        """The file that the node writes once it listens on its port."""
        return self.folder / "logs" / "http.ports"

    @property
    def supervisor_lock(self) -> Path:
        """The lock that the supervisor holds for as long as it runs."""
        return self.folder / "supervisor.lock"


def _is_root() -> bool:
    return os.geteuid() == 0


def as_node_user() -> dict[str, Any]:
    """Return the arguments for `subprocess` that drop root's privileges. An ordinary user needs none."""
    return {"user": ENGINE_ACCOUNT, "group": ENGINE_ACCOUNT, "extra_groups": []} if _is_root() else {}


def node_can_enter(folder: Path) -> bool:
    # Asking the system covers every parent folder and access list.
    check = ["/bin/sh", "-c", 'test -x "$0"', str(folder)]
    return subprocess.run(check, env={}, cwd="/", check=False, **as_node_user()).returncode == 0


def make_readable_folder(folder: Path) -> None:
    """Make a folder that the node can read whatever the umask. One that exists is left as it is."""
    try:
        folder.mkdir()
    except FileExistsError:
        return
    folder.chmod(0o755)


def _admit_only_the_node(folder: Path) -> None:
    """Let the node enter one of this user's folders, and keep everybody else out."""
    if _is_root():
        os.chown(folder, -1, ENGINE_ACCOUNT)
    folder.chmod(0o710 if _is_root() else 0o700)


def make_node_folder(folder: Path) -> None:
    """Make a folder that only the node can read and write, or take over one that another account wrote."""
    folder.mkdir(mode=0o700, exist_ok=True)
    if not _is_root() or folder.lstat().st_uid == ENGINE_ACCOUNT:
        return
    # The folder itself comes last, so that an interrupted change of owner is repeated.
    for _, subfolders, files, descriptor in os.fwalk(folder):
        for name in (*subfolders, *files):
            os.chown(name, ENGINE_ACCOUNT, ENGINE_ACCOUNT, dir_fd=descriptor, follow_symlinks=False)
    os.chown(folder, ENGINE_ACCOUNT, ENGINE_ACCOUNT, follow_symlinks=False)


def make_engine_folder(layout: Layout, progress: Progress) -> None:
    """Make the engine's folder where its node can reach it.

    That is in the home, unless we are root and the node's account cannot enter the home. The folder then goes in a
    system folder that only root can write, and the home holds a link to it. Only that link ties the two together,
    so a home that was deleted and made again starts afresh.
    """
    entrance = layout.entrance
    if entrance.is_symlink() and _is_in_system_folder(entrance.readlink()):
        if _home_of(layout.folder) == layout.home and _only_root_writes(layout.folder.parent):
            _admit_only_the_node(layout.folder)
            return
        entrance.unlink()  # Its target was deleted, or this home is a copy of another.
    if _is_root() and not node_can_enter(layout.home):
        is_reachable = node_can_enter(layout.home.parent)
        if is_reachable and (entrance.exists() or is_only_a_home(layout.home)):
            _admit_only_the_node(layout.home)
    if entrance.exists() or not _is_root() or node_can_enter(layout.home):
        entrance.mkdir(exist_ok=True)
        _admit_only_the_node(entrance)
        return

    system_folder = _usable_system_folder(layout.home)
    key = hashlib.sha256(os.fsencode(layout.home)).hexdigest()[:12]
    folder = Path(tempfile.mkdtemp(prefix=f"{key}-", dir=system_folder))
    _admit_only_the_node(folder)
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
