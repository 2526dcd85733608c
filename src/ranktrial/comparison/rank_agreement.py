"""Whether two sets of labels put runs in the same order, and give the same verdict on each pair of them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import combinations
from statistics import NormalDist

import numpy as np

from ranktrial.comparison.statistics import ALPHA, NO_DIFFERENCE, NOISE, SEED, PairedTest, paired_test
from ranktrial.core.run import Floats
from ranktrial.core.scores import Scores
from ranktrial.scoring.measures import direction

RESAMPLES = 1000
REVERSED, ONLY_AGAINST, ONLY_QRELS = KINDS_OF_CHANGE = ("reversed", "only_against", "only_qrels")
ByRun = Mapping[str, Scores]


@dataclass(frozen=True)
class Tau:
    """Kendall's tau-b between two orders of the runs. It is None if either set of labels ties them all."""

    value: float | None
    interval: tuple[float, float] | None = None


def kendall_tau(by_qrels: ByRun, by_against: ByRun, measure: str) -> Tau:
    """Return tau, with an interval from its standard error over resamples of the queries.

    The resamples' own percentiles would not do: resampling adds noise to both orders, so they lie too low.
    """
    values = np.array([[scores.values[measure] for scores in runs.values()] for runs in (by_qrels, by_against)])
    queries = values.shape[2]
    is_known, filled = (~np.isnan(values)).astype(float), np.nan_to_num(values)
    first, second = np.triu_indices(values.shape[1], 1)

    def tau_with(counts: Floats) -> float:
        with np.errstate(invalid="ignore"):
            means = filled @ counts / (is_known @ counts)
            leads = means[:, first] - means[:, second]
            one, other = np.where(np.abs(leads) > NOISE, np.sign(leads), 0)
            return float(one @ other / np.sqrt((one @ one) * (other @ other)))

    tau = tau_with(np.ones(queries))
    if np.isnan(tau) or queries < 2:
        return Tau(None if np.isnan(tau) else tau)
    generator = np.random.default_rng(SEED)
    resamples = (np.bincount(generator.integers(queries, size=queries), minlength=queries) for _ in range(RESAMPLES))
    margin = NormalDist().inv_cdf(1 - ALPHA / 2) * float(np.nanstd([tau_with(one.astype(float)) for one in resamples]))
    return Tau(tau, (max(-1.0, tau - margin), min(1.0, tau + margin)))


@dataclass(frozen=True)
class ChangedVerdict:
    """A pair of runs on which the two sets of labels disagree. Both tests are of b minus a."""

    a: str
    b: str
    kind: str
    by_qrels: PairedTest
    by_against: PairedTest


def verdict_on_b(test: PairedTest, measure: str) -> str:
    if not test.significant:
        return NO_DIFFERENCE
    return "better" if (test.delta or 0) * direction(measure) > 0 else "worse"


def changed_verdicts(by_qrels: ByRun, by_against: ByRun, measure: str, test: str) -> list[ChangedVerdict]:
    """Test each pair alone, as `compare` would, and return those whose verdict changes. The gravest come first."""

    def changes() -> Iterator[ChangedVerdict]:
        for a, b in combinations(by_qrels, 2):
            one, other = (
                paired_test(runs[b].values[measure] - runs[a].values[measure], direction(measure), test)
                for runs in (by_qrels, by_against)
            )
            verdicts = verdict_on_b(one, measure), verdict_on_b(other, measure)
            if verdicts[0] != verdicts[1]:
                kind = REVERSED if NO_DIFFERENCE not in verdicts else ONLY_QRELS if one.significant else ONLY_AGAINST
                yield ChangedVerdict(a, b, kind, one, other)

    def gravity(change: ChangedVerdict) -> tuple[int, float]:
        return KINDS_OF_CHANGE.index(change.kind), -abs((change.by_qrels.delta or 0) - (change.by_against.delta or 0))

    return sorted(changes(), key=gravity)
