"""Pass or fail, for CI."""

import math
import operator
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from ranktrial.comparison.statistics import NOISE
from ranktrial.core.scores import Scores, mean_of
from ranktrial.errors import InputError, counted, some_of
from ranktrial.scoring.measures import Measure, direction, parse_measure

_REQUIREMENT = re.compile(r"\s*([^<>=\s]+)\s*(>=|<=|>|<)\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)\s*")
_NOTHING_JUDGED = "none of its hits is judged. Check the labels and the ids"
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
        if _is_flattered(scores, str(self.measure)):
            return GateResult(run_name, gate, value, False, _NOTHING_JUDGED)
        passed = _RELATIONS[self.relation](self.bound if abs(value - self.bound) < NOISE else value, self.bound)
        detail = f"{self.measure} is {value:.4f}{_zeros(scores, cautious.qids)}"
        if left_out := len(set(scores.coverage.qrels_only) - set(cautious.qids)):
            detail += f", on {len(cautious.qids):,} of the {len(cautious.qids) + left_out:,} labelled queries"
        return GateResult(run_name, gate, value, passed, detail)


def check_allowed_drop(max_drop: float) -> None:
    if not 0 <= max_drop < math.inf:
        raise InputError(f"The largest allowed drop is {max_drop}. Give a number of 0 or more, such as 0.01.")


def check_drop(
    run_name: str, candidate: Scores, baseline: Scores, measure: str, max_drop: float, owed: Sequence[str]
) -> GateResult:
    """On the baseline's queries: its own missing ones at 0 would hide a drop. The candidate must have the `owed`."""
    gate, after = drop_gate(measure, max_drop), _cautious(candidate, measure)
    present, in_baseline = {*after.qids, *candidate.coverage.run}, set(baseline.qids)
    if lacking := [qid for qid in owed if qid not in present]:
        detail = f"it lacks {len(lacking):,} of the baseline's {len(owed):,} queries ({some_of(lacking, 3)})"
        return GateResult(run_name, gate, None, False, f"{detail}. Run both on the same ones")
    qids = [qid for qid in after.qids if qid in in_baseline]
    now, before = after.on(qids).values[measure], baseline.on(qids).values[measure]
    if (delta := mean_of(now - before)) is None:
        return GateResult(run_name, gate, None, False, f"no query has {measure} in both runs")
    if _is_flattered(candidate, measure):
        return GateResult(run_name, gate, delta, False, _NOTHING_JUDGED)
    if direction(measure) > 0 and not (mean_of(now) or mean_of(before)):
        return GateResult(
            run_name,
            gate,
            delta,
            False,
            f"{measure} is 0 in both runs, so no drop could show. Check the labels and the ids",
        )
    on = counted(len(qids), "query", "queries")
    on += f" of the baseline's {len(in_baseline):,}" if len(qids) < len(in_baseline) else ""
    detail = f"{measure} changed by {delta:+.4f} on {on}{_zeros(candidate, qids)}"
    return GateResult(run_name, gate, delta, -delta * direction(measure) <= max_drop + NOISE, detail)


def drop_gate(measure: str, max_drop: float) -> str:
    return f"{measure} worsens by at most {max_drop:g}"


def _is_flattered(scores: Scores, measure: str) -> bool:
    """Where lower is better, a run that the labels know nothing of is perfect."""
    return direction(measure) < 0 and not any(judged.hits for judged in scores.lists.values())


def _cautious(scores: Scores, measure: str) -> Scores:
    """Where lower is better, a 0 would reward a missing query."""
    return scores.with_missing_as_zero() if direction(measure) > 0 else scores


def _zeros(scores: Scores, counting: Iterable[str]) -> str:
    missing = len(set(counting) - set(scores.qids))
    return f", with {counted(missing, 'missing query', 'missing queries')} at 0" if missing else ""
