"""Which of a sweep's parameters mattered."""

from collections.abc import Mapping, Sequence

import numpy as np

from ranktrial.core.run import Floats

_SPARE_TRIALS = 2
_MOST_CHOICES = 3
"""Numbers with no more different values are taken as choices, with no order."""


def explained_shares(parameters: Mapping[str, Sequence[str]], scores: Sequence[float]) -> dict[str, float]:
    """Return the share of the scores' variance that only each parameter explains, largest first.

    Each number gets a parabola over its ranks, and each choice a level. With too few trials for that, return nothing.
    """
    columns = {name: _columns_for(values) for name, values in parameters.items()}
    observed = np.array(scores, float)
    if len(observed) < 1 + sum(map(len, columns.values())) + _SPARE_TRIALS:
        return {}

    def unexplained(names: Sequence[str]) -> float:
        design = np.array([np.ones(len(observed)), *(column for name in names for column in columns[name])]).T
        fitted, _, rank, _ = np.linalg.lstsq(design, observed, rcond=None)
        return float(((observed - design @ fitted) ** 2).sum() / (len(observed) - rank))

    in_all, left = unexplained([]), unexplained(list(columns))
    without = {name: unexplained([other for other in columns if other != name]) for name in columns}
    shares = {name: min(1, max(0, (rest - left) / in_all)) if in_all > 1e-15 else 0 for name, rest in without.items()}
    return dict(sorted(shares.items(), key=lambda entry: -entry[1]))


def _columns_for(values: Sequence[str]) -> list[Floats]:
    distinct = list(dict.fromkeys(values))
    try:
        numbers = np.array(values, float)
    except ValueError:
        numbers = None
    if numbers is None or len(distinct) <= _MOST_CHOICES:
        return [np.array([value == choice for value in values], float) for choice in distinct[1:]]
    ranks = np.searchsorted(np.sort(numbers), numbers) / len(numbers)
    return [ranks, ranks**2]
