"""The account that a node runs as. OpenSearch refuses to run as root, so root gives it an account of its own.

That account is not `nobody`, whose files every other service that runs as `nobody` could read.
"""

import os
import subprocess
from pathlib import Path
from typing import Any

from ranktrial.runtime.home import ENGINE_ACCOUNT


def is_root() -> bool:
    return os.geteuid() == 0


def as_node_user() -> dict[str, Any]:
    """Return the arguments for `subprocess` that drop root's privileges. An ordinary user needs none."""
    return {"user": ENGINE_ACCOUNT, "group": ENGINE_ACCOUNT, "extra_groups": []} if is_root() else {}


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


def admit_only_the_node(folder: Path) -> None:
    """Let the node enter one of this user's folders, and keep everybody else out."""
    if is_root():
        os.chown(folder, -1, ENGINE_ACCOUNT)
    folder.chmod(0o710 if is_root() else 0o700)


def make_node_folder(folder: Path) -> None:
    """Make a folder that only the node can read and write, or take over one that another account wrote."""
    folder.mkdir(mode=0o700, exist_ok=True)
    if not is_root() or folder.lstat().st_uid == ENGINE_ACCOUNT:
        return
    # The folder itself comes last, so that an interrupted change of owner is repeated.
    for _, subfolders, files, descriptor in os.fwalk(folder):
        for name in (*subfolders, *files):
            os.chown(name, ENGINE_ACCOUNT, ENGINE_ACCOUNT, dir_fd=descriptor, follow_symlinks=False)
    os.chown(folder, ENGINE_ACCOUNT, ENGINE_ACCOUNT, follow_symlinks=False)
