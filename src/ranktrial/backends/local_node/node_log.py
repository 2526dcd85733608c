"""What a node's log says about a failed start."""

import re
from pathlib import Path

from ranktrial.errors import shorten

_EXCEPTION = re.compile(r"^(?:Caused by: |Likely root cause: )?([\w.$]+(?:Exception|Error)\b.*)", re.MULTILINE)
_NOISE = ("WARNING", "\t", "[")


def cause_of_failure(log: Path) -> str:
    text = _read_log(log)
    if exceptions := _EXCEPTION.findall(text):
        return shorten(exceptions[-1], 300)  # The last exception is the innermost cause.
    lines = [line for line in text.splitlines() if line.strip() and not line.startswith(_NOISE)]
    return shorten(" ".join(lines[-2:]), 300) or "it logged no cause, so it may have been killed"


def port_was_taken(log: Path) -> bool:
    return "BindHttpException" in _read_log(log)


def _read_log(log: Path) -> str:
    return log.read_text(encoding="utf-8", errors="replace") if log.exists() else ""
