"""Paired tests on per-query differences, and selection of the best of many runs that allows for its luck."""

import hashlib
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import compress

import numpy as np

from ranktrial.core.run import Floats
from ranktrial.core.scores import Scores
from ranktrial.errors import InputError, did_you_mean
from ranktrial.scoring.measures import direction

ALPHA = 0.05
POWER = 0.8
SEED = 0
PERMUTATIONS = 10_000
NOISE = 1e-12
"""Differences below this are rounding."""
FEWEST_QUERIES = 4
"""No test on fewer queries is significant. A t-test can pass three, though one time in four all share a sign."""
DEFAULT_TEST = "t or exact"
"""The t-test, but an exact one where few queries changed. A user who names a test gets just that."""
MOST_FOR_EXACT_TEST = 12
"""So few changed queries are far from the normal distribution that a t-test assumes."""
FEWEST_CHANGES = 6
"""Fewer queries all move one way by chance more often than ALPHA, so no exact test on them is significant."""
_TESTS = {"t": "t", "randomisation": "randomisation", "randomization": "randomisation"}


def test_named(name: str | None) -> str:
    """Return the standard spelling of a test's name, and refuse an unknown one."""
    if name is None:
        return DEFAULT_TEST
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


def paired_test(differences: Floats, direction: int = 1, test: str = DEFAULT_TEST, widening: float = 1) -> PairedTest:
    """Test whether the mean of per-query differences is 0.

    The interval is Student's, unless that would contradict an exact test. `widening` multiplies the standard error.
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
    critical = float(stdtrit(n - 1, 1 - ALPHA / 2))
    if test == "randomisation":
        p_value = _randomisation_p(known, widening)
    elif error < NOISE:
        p_value = 1.0
    elif test == DEFAULT_TEST and wins + losses <= MOST_FOR_EXACT_TEST:
        p_value = _exact_p(known, widening)
        if (p_value < ALPHA) != (abs(mean) > critical * error):
            # Take the interval that the p-value implies.
            error = abs(mean) / float(stdtrit(n - 1, 1 - min(p_value, 0.5) / 2))
    else:
        p_value = float(2 * stdtr(n - 1, -abs(mean) / error))
    margin = critical * error
    detectable = margin + float(stdtrit(n - 1, POWER)) * error
    return PairedTest(mean, wins, n - wins - losses, losses, p_value, p_value, mean - margin, mean + margin, detectable)


def _sign_test(difference: float, wins: int, losses: int) -> PairedTest:
    """Test differences that are all equal, for which t is infinite. If significant, the interval is that value."""
    p_value = 2.0 ** (1 - wins - losses)
    bound = difference if p_value < ALPHA else None
    return PairedTest(difference, wins, 0, losses, p_value, p_value, bound, bound)


def _exact_p(differences: Floats, widening: float) -> float:
    """Return the share of all the ways to flip the differences' signs that give as large a sum."""
    sums = np.zeros(1)
    for difference in differences[differences != 0]:
        sums = np.concatenate([sums + difference, sums - difference])
    return float(np.mean(np.abs(sums) >= abs(differences.sum()) / widening - 1e-9))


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


NO_DIFFERENCE = "no_detectable_difference"
UNDECIDED = "undecided"
FOLDS = 5
# Each fold helps to choose for the others, so their differences are not independent. The variance
# is raised by the ratio of held-out to training queries, after Nadeau and Bengio 2003.
FOLD_WIDENING = (1 + 1 / (FOLDS - 1)) ** 0.5


@dataclass(frozen=True)
class Selection:
    """The best run, and the verdict on it from a test that its being selected does not bias."""

    best: str
    in_sample_delta: float | None
    held_out: PairedTest
    verdict: str
    method: str
    """`cross_validation`, `holdout`, or `direct` where there is nothing to select."""
    unseen: tuple[str, ...] = ()
    """The queries that were held out, if the method is `holdout`."""
    leads: dict[str, PairedTest] = field(default_factory=dict)
    """The winner's lead over each other candidate, with the runner-up first."""


def shuffled(qids: Iterable[str]) -> list[str]:
    """Return the ids in a random order that depends on nothing but the ids."""
    return sorted(qids, key=lambda qid: hashlib.sha256(f"{SEED}:{qid}".encode()).digest())


def folds_of(qids: Iterable[str]) -> dict[str, int]:
    """Assign each query to one of the folds of the cross-validation."""
    return {qid: index % FOLDS for index, qid in enumerate(shuffled(qids))}


def held_out_qids(qids: Collection[str], share: float) -> set[str]:
    """Choose a share of the queries to hide from a tuner: at least one, and never all."""
    return set(shuffled(qids)[: min(len(qids) - 1, max(1, round(len(qids) * share)))])


def select(
    runs: Mapping[str, Scores],
    baseline: str,
    measure: str,
    against_baseline: Mapping[str, PairedTest],
    test: str = DEFAULT_TEST,
    held_out: Collection[str] | None = None,
) -> Selection:
    """Pick the best run, and give the verdict on it against the baseline.

    The runs must be scored on the same queries. `held_out` names the queries that a tuner never saw.
    """
    names = [baseline, *(name for name in runs if name != baseline)]  # The baseline wins ties.
    sign, qids = direction(measure), runs[baseline].qids
    deltas = np.array([runs[name].values[measure] for name in names]) - runs[baseline].values[measure]

    training = np.array([qid not in (held_out or ()) for qid in qids])
    best = _best_row(deltas[:, training], sign)
    if held_out is not None:
        method, result = "holdout", paired_test(deltas[best, ~training], sign, test)
    elif len(names) == 2:
        method, result = "direct", against_baseline[names[1]]
    else:
        method, result = (
            "cross_validation",
            paired_test(_cross_validated(deltas, qids, sign), sign, test, FOLD_WIDENING),
        )

    if best != 0 and result.significant and (result.delta or 0) * sign > 0:
        verdict = "better"
    elif all(t.significant and (t.delta or 0) * sign < 0 for t in against_baseline.values()):
        # No candidate was selected, so there is no luck to correct for. The closest one's own test stands for all.
        verdict, method = "worse", "direct"
        result = max(against_baseline.values(), key=lambda tested: (tested.delta or 0) * sign)
        training[:] = True
    else:
        verdict = NO_DIFFERENCE
    tested = training if held_out is None else ~training
    others = [index for index in range(1, len(names)) if index != best and verdict == "better"]
    leads = {names[index]: paired_test((deltas[best] - deltas[index])[tested], sign, test) for index in others}
    return Selection(
        names[best],
        paired_test(deltas[best, training]).delta,
        result,
        verdict,
        method,
        unseen=tuple(compress(qids, ~training)),
        leads=dict(sorted(leads.items(), key=lambda lead: sign * (lead[1].delta or 0))),
    )


def against_the_best(latest: Scores, others: Mapping[str, Scores], measure: str, test: str = DEFAULT_TEST) -> Selection:
    """Compare one run with the best of the others, which may be best by luck. All must have the same queries."""
    sign, names = direction(measure), list(others)
    leads = np.array([scores.values[measure] for scores in others.values()]) - latest.values[measure]
    best = _best_row(leads, sign)
    measured = result = paired_test(-leads[best], sign, test)
    # The best run's luck can only make the latest look worse. If the latest leads, a correction would inflate that.
    allows_for_luck = len(names) > 1 and (measured.delta or 0) * sign <= 0
    if allows_for_luck:
        result = paired_test(-_cross_validated(leads, latest.qids, sign), sign, test, FOLD_WIDENING)
    verdict = NO_DIFFERENCE
    if result.significant and (result.delta or 0) * (measured.delta or 0) > 0:
        verdict = "better" if (result.delta or 0) * sign > 0 else "worse"
    return Selection(names[best], measured.delta, result, verdict, "cross_validation" if allows_for_luck else "direct")


def best_without(candidates: Mapping[str, Scores], measure: str, unseen: Collection[str]) -> str:
    """Return the candidate that is best on all but the unseen queries. All must have the same queries."""
    seen = np.array([qid not in unseen for qid in next(iter(candidates.values())).qids])
    values = np.array([scores.values[measure][seen] for scores in candidates.values()])
    return list(candidates)[_best_row(values, direction(measure))]


def _best_row(deltas: Floats, sign: int) -> int:
    """Return the index of the best run, given a row of per-query values for each. The first wins ties."""
    totals = np.nansum(deltas, axis=1) * sign
    return int(np.argmax(totals >= totals.max() - NOISE))


def _cross_validated(deltas: Floats, qids: Sequence[str], sign: int) -> Floats:
    """Return each query's value in the run that is best on the other folds."""
    fold_of = folds_of(qids)
    folds = np.array([fold_of[qid] for qid in qids])
    return np.concatenate([deltas[_best_row(deltas[:, folds != fold], sign), folds == fold] for fold in range(FOLDS)])
