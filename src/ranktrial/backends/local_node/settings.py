"""The environment variables that configure the local engine."""

import os
import re
from contextlib import suppress
from pathlib import Path

import psutil

from ranktrial.errors import InputError

DEFAULT_IDLE_MINUTES = 30.0
_CONTAINER_MEMORY_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def chosen_idle_minutes() -> float | None:
    text = os.environ.get("RANKTRIAL_IDLE_MINUTES")
    if not text:
        return None
    with suppress(ValueError):
        if float(text) > 0:
            return float(text)
    raise InputError(f"RANKTRIAL_IDLE_MINUTES is '{text}'. Give a number above 0, such as 30 or 0.5.")


def heap_size() -> str:
    """Return the heap size as the JVM spells it. The default leaves most memory to the file cache, for searches."""
    text = os.environ.get("RANKTRIAL_HEAP")
    if not text:
        return f"{min(max(_memory_megabytes() // 4, 512), 4096)}m"
    if size := re.fullmatch(r"([1-9][0-9]*[mg])b?", text.strip().lower()):
        return size[1]
    raise InputError(f"RANKTRIAL_HEAP is '{text}'. Give whole megabytes or gigabytes, such as 512m or 4g.")


def _memory_megabytes() -> int:
    limits = [psutil.virtual_memory().total]
    for path in _CONTAINER_MEMORY_LIMITS:
        with suppress(OSError, ValueError):  # The file may be missing, or say "max".
            limits.append(int(Path(path).read_text()))
    return min(limits) >> 20
