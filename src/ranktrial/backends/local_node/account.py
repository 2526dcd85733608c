"""Whom a node runs as. OpenSearch refuses root, so root lends it to `nobody`."""

import os
import subprocess
import sys
from pathlib import Path
from typing import Any

if sys.platform != "win32":
    import pwd

_USUAL_NOBODY = 65534


def is_root() -> bool:
    return os.geteuid() == 0


def as_node_user() -> dict[str, Any]:
    """Arguments for `subprocess` that drop root's privileges; none for an ordinary user."""
    if not is_root():
        return {}
    user, group = _nobody()
    return {"user": user, "group": group, "extra_groups": []}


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


def make_node_folder(folder: Path) -> None:
    """Make a folder that only the node can read and write."""
    folder.mkdir(mode=0o700, exist_ok=True)
    if is_root():
        os.chown(folder, *_nobody(), follow_symlinks=False)


def _nobody() -> tuple[int, int]:
    try:
        entry = pwd.getpwnam("nobody")
    except KeyError:  # slim containers list no users
        return _USUAL_NOBODY, _USUAL_NOBODY
    return entry.pw_uid, entry.pw_gid
