"""Pass or fail, for CI."""

import math
import operator
import re
from collections.abc import Iterable
from dataclasses import dataclass

from ranktrial.comparison.statistics import NOISE
from ranktrial.core.scores import Scores, mean_of
from ranktrial.errors import InputError, counted
from ranktrial.scoring.measures import Measure, direction, parse_measure

_REQUIREMENT = re.compile(r"\s*([^<>=\s]+)\s*(>=|<=|>|<)\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)\s*")
_RELATIONS = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt}


@dataclass(frozen=True)
class GateResult:
    run_name: str
    gate: str
    value: float | None
    passed: bool
    detail: str


@dataclass(frozen=True)
class Requirement:
    measure: Measure
    relation: str
    bound: float

    @classmethod
    def parse(cls, text: str) -> "Requirement":
        if (match := _REQUIREMENT.fullmatch(text)) is None:
            raise InputError(f"Cannot read the gate '{text}'. Write it like 'ndcg@10>=0.5', in quotes in a shell.")
        return cls(parse_measure(match[1]), match[2], float(match[3]))

    def check(self, run_name: str, scores: Scores) -> GateResult:
        gate = f"{self.measure}{self.relation}{self.bound:g}"
        cautious = _cautious(scores, str(self.measure))
        value = cautious.mean(str(self.measure))
        if value is None:
            return GateResult(run_name, gate, None, False, f"the labels give no {self.measure}")
        passed = _RELATIONS[self.relation](self.bound if abs(value - self.bound) < NOISE else value, self.bound)
        return GateResult(
            run_name, gate, value, passed, f"{self.measure} is {value:.4f}{_zeros(scores, cautious.qids)}"
        )


def check_allowed_drop(max_drop: float) -> None:
    if not 0 <= max_drop < math.inf:
        raise InputError(f"The largest allowed drop is {max_drop}. Give a number of 0 or more, such as 0.01.")


def check_drop(run_name: str, candidate: Scores, baseline: Scores, measure: str, max_drop: float) -> GateResult:
    """On the baseline's queries. Its own missing ones at 0 would hide a drop."""
    before, after = baseline, _cautious(candidate, measure)
    in_baseline = set(before.qids)
    qids = [qid for qid in after.qids if qid in in_baseline]
    gate = f"{measure} worsens by at most {max_drop:g}"
    delta = mean_of(after.on(qids).values[measure] - before.on(qids).values[measure])
    if delta is None:
        return GateResult(run_name, gate, None, False, f"no query has {measure} in both runs")
    detail = f"{measure} changed by {delta:+.4f} on {counted(len(qids), 'query', 'queries')}{_zeros(candidate, qids)}"
    return GateResult(run_name, gate, delta, -delta * direction(measure) <= max_drop + NOISE, detail)


def _cautious(scores: Scores, measure: str) -> Scores:
    """Where lower is better, a 0 would reward a missing query."""
    return scores.with_missing_as_zero() if direction(measure) > 0 else scores


def _zeros(scores: Scores, counting: Iterable[str]) -> str:
    missing = len(set(counting) - set(scores.qids))
    return f", with {counted(missing, 'missing query', 'missing queries')} at 0" if missing else ""
