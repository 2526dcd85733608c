"""Finds in a node's log why it did not start."""

import re
from pathlib import Path

from ranktrial.errors import shorten

_EXCEPTION = re.compile(r"^(?:Caused by: |Likely root cause: )?([\w.$]+(?:Exception|Error)\b.*)", re.MULTILINE)
_NOISE = ("WARNING", "\t", "[")


def cause_of_failure(log: Path) -> str:
    text = _read(log)
    if exceptions := _EXCEPTION.findall(text):
        return shorten(exceptions[-1], 300)  # the last is the innermost
    lines = [line for line in text.splitlines() if line.strip() and not line.startswith(_NOISE)]
    return shorten(" ".join(lines[-2:]), 300) or "it logged no cause, so it may have been killed"


def lost_its_port(log: Path) -> bool:
    return "BindHttpException" in _read(log)


def _read(log: Path) -> str:
    return log.read_text(encoding="utf-8", errors="replace") if log.exists() else ""
