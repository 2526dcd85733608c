"""Short forms of paths, for messages and suggested commands."""

import os
from pathlib import Path


def shortened(path: str | os.PathLike[str]) -> str:
    """Return the path relative to the working folder if it lies within that folder, and otherwise unchanged."""
    return os.path.relpath(path) if Path(path).is_relative_to(Path.cwd()) else os.fspath(path)
