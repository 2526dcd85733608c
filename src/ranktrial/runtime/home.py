"""Where ranktrial keeps what outlives a command: the local engine, its data and the caches."""

import os
from pathlib import Path

from platformdirs import user_cache_path


def ranktrial_home() -> Path:
    """$RANKTRIAL_HOME, or else a folder in the user's cache. Absolute; it may not exist yet."""
    chosen = os.environ.get("RANKTRIAL_HOME")
    return (Path(chosen).expanduser() if chosen else user_cache_path("ranktrial")).resolve()
