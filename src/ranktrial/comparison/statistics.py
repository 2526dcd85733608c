"""Paired tests on per-query differences."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ranktrial.core.ids import Floats
from ranktrial.errors import InputError, did_you_mean

ALPHA = 0.05
POWER = 0.8
SEED = 0
PERMUTATIONS = 10_000
NOISE = 1e-12
"""Differences below this are rounding."""
FEWEST_QUERIES = 4
"""No test on fewer queries is significant. A t-test can pass three, though one time in four all share a sign."""
FEWEST_FOR_SIGNS = 6
"""Fewer queries all move one way by chance more often than ALPHA, so a result rests on the t-test's assumptions."""
_TESTS = {"t": "t", "randomisation": "randomisation", "randomization": "randomisation"}


def test_named(name: str) -> str:
    """Return the standard spelling of a test's name, and refuse an unknown one."""
    if name not in _TESTS:
        raise InputError(f"Unknown test '{name}'. {did_you_mean(name, ('t', 'randomisation'))}")
    return _TESTS[name]


@dataclass(frozen=True)
class PairedTest:
    """The result of a paired test. A figure is None if there are too few queries, or too little spread, for it."""

    delta: float | None
    wins: int
    ties: int
    losses: int
    p_value: float | None = None
    p_adjusted: float | None = None
    ci_low: float | None = None
    ci_high: float | None = None
    detectable: float | None = None
    """The minimum detectable effect at POWER."""

    @property
    def queries(self) -> int:
        return self.wins + self.ties + self.losses

    @property
    def significant(self) -> bool:
        return self.queries >= FEWEST_QUERIES and self.p_adjusted is not None and self.p_adjusted < ALPHA


def paired_test(differences: Floats, direction: int = 1, test: str = "t", widening: float = 1) -> PairedTest:
    """Test whether the mean of per-query differences is 0.

    The interval is Student's, whichever test gives the p-value. `widening` multiplies the standard error.
    """
    from scipy.special import stdtr, stdtrit  # SciPy is slow to import, and scoring one run never needs it.

    known = differences[~np.isnan(differences)]
    known = np.where(np.abs(known) < NOISE, 0.0, known)
    n = len(known)
    wins, losses = int((known * direction > 0).sum()), int((known * direction < 0).sum())
    mean = float(known.mean()) if n else None
    if mean is None or n < 2:
        return PairedTest(mean, wins, n - wins - losses, losses)
    error = float(known.std(ddof=1) / np.sqrt(n)) * widening
    if error < NOISE and (wins or losses):
        return _sign_test(mean, wins, losses)
    if test == "randomisation":
        p_value = _randomisation_p(known, widening)
    elif error < NOISE:
        p_value = 1.0
    else:
        p_value = float(2 * stdtr(n - 1, -abs(mean) / error))
    margin = float(stdtrit(n - 1, 1 - ALPHA / 2)) * error
    detectable = margin + float(stdtrit(n - 1, POWER)) * error
    return PairedTest(mean, wins, n - wins - losses, losses, p_value, p_value, mean - margin, mean + margin, detectable)


def _sign_test(difference: float, wins: int, losses: int) -> PairedTest:
    """Test differences that are all equal, for which t is infinite. If significant, the interval is that value."""
    p_value = 2.0 ** (1 - wins - losses)
    bound = difference if p_value < ALPHA else None
    return PairedTest(difference, wins, 0, losses, p_value, p_value, bound, bound)


def _randomisation_p(differences: Floats, widening: float) -> float:
    moved = np.sort(differences[differences != 0])  # Sorting keeps the order of the queries from mattering.
    generator = np.random.default_rng(SEED)
    as_extreme, batch = 0, 100
    for _ in range(PERMUTATIONS // batch):
        flipped = generator.integers(0, 2, (batch, len(moved)), dtype=np.int8)
        as_extreme += int((np.abs(moved.sum() - 2 * (flipped @ moved)) >= abs(moved.sum()) / widening - 1e-9).sum())
    return (as_extreme + 1) / (PERMUTATIONS + 1)


def holm(p_values: Sequence[float | None]) -> list[float | None]:
    """Adjust p-values so that the chance of any false winner among the candidates stays at ALPHA (Holm 1979)."""
    known = sorted((p, index) for index, p in enumerate(p_values) if p is not None)
    adjusted: list[float | None] = [None] * len(p_values)
    floor = 0.0
    for done, (p, index) in enumerate(known):
        adjusted[index] = floor = max(floor, min(1.0, p * (len(known) - done)))
    return adjusted
