"""Runs a module of this package in a Python process of its own."""

import os
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path


def run_module(name: str, *arguments: object, environment: Mapping[str, str]) -> subprocess.Popen[str]:
    """Everything it writes comes back on one pipe. The terminal's Ctrl-C does not reach it."""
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
