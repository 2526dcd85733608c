"""The git commit of the working folder."""

import re
import subprocess

_GIT_STATUS = ["git", "--no-optional-locks", "status", "--porcelain=v2", "--branch", "--untracked-files=no"]


def working_commit() -> tuple[str | None, bool | None]:
    """Return the working folder's commit, and whether tracked files differ from it.

    Both are None without git, a repository or a first commit.
    """
    try:
        status = subprocess.run(
            _GIT_STATUS, stdin=subprocess.DEVNULL, capture_output=True, timeout=10, check=True
        ).stdout
    except (OSError, subprocess.SubprocessError):
        return None, None
    commit = re.match(rb"# branch\.oid ([0-9a-f]+)\n", status)
    if commit is None:
        return None, None
    return commit[1].decode(), any(not line.startswith(b"#") for line in status.splitlines())
