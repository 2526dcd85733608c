"""Child processes that run a module of this package."""

import os
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path


def run_module(name: str, *arguments: object, environment: Mapping[str, str]) -> subprocess.Popen[str]:
    """Run a module of this package in a new process, out of reach of Ctrl-C, with all its output on one pipe."""
    # The caller may have found ranktrial through a path that it added itself.
    paths = [str(Path(path).absolute()) for path in sys.path if path] + [str(Path(__file__).parents[3])]
    return subprocess.Popen(
        [sys.executable, "-P", "-m", f"{__package__}.{name}", *map(str, arguments)],
        env={**environment, "PYTHONPATH": os.pathsep.join(paths), "PYTHONUTF8": "1"},
        cwd="/",
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
        start_new_session=True,
        umask=0o022,
    )
