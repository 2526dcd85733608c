"""The short names that the page gives runs, and their order from best to worst."""

import re
from collections import Counter
from collections.abc import Iterable

from ranktrial.analysis.findings import Findings
from ranktrial.scoring.measures import direction

_KEY_PREFIX = re.compile(r"(?<!\S)(?:\w+\.)+(?=\w+=)")


def short_names(findings: Findings) -> dict[str, str]:
    """Shorten `search.params.title_boost=2` to `title_boost=2`, unless two keys or two runs would then look alike."""
    keys = short_keys(key for run in findings.runs.values() for key in run.parameters)
    short = {name: _KEY_PREFIX.sub("", name) for name in findings.runs}
    keys_are_distinct = keys and not any("." in key for key in keys.values())
    return short if keys_are_distinct and len(set(short.values())) == len(short) else {name: name for name in short}


def short_keys(keys: Iterable[str]) -> dict[str, str]:
    """Shorten each config key to its last part, unless another key ends in the same way."""
    last_parts = {key: key.rpartition(".")[2] for key in keys}
    uses = Counter(last_parts.values())
    return {key: last if uses[last] == 1 else key for key, last in last_parts.items()}


def best_first(findings: Findings) -> list[str]:
    """Return the runs' names, ordered by the primary measure."""
    if not findings.is_labelled:
        return list(findings.runs)
    sign = direction(findings.primary)
    means = {name: scores.mean(findings.primary) for name, scores in findings.scores.items()}
    return sorted(means, key=lambda name: (means[name] is None, -sign * (means[name] or 0)))
