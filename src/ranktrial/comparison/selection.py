"""Selection of the best of many runs, with a test that allows for the luck that helped to make it best."""

import hashlib
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import compress

import numpy as np

from ranktrial.comparison.statistics import NOISE, SEED, PairedTest, paired_test
from ranktrial.core.ids import Floats
from ranktrial.core.scores import Scores
from ranktrial.scoring.measures import direction

NO_DIFFERENCE = "no_detectable_difference"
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
    """`cross_validation`, `holdout`, or `direct` where one candidate leaves nothing to select."""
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
    test: str = "t",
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
        verdict = "worse"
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


def against_the_best(latest: Scores, others: Mapping[str, Scores], measure: str, test: str = "t") -> Selection:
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
