"""Gates on how far the primary measure fell: its mean, or any one query."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from ranktrial.comparison.gates import NOTHING_JUDGED, Evidence, GateResult
from ranktrial.comparison.query_figures import QueryFigures
from ranktrial.comparison.statistics import NOISE
from ranktrial.core.scores import Scores, mean_of
from ranktrial.errors import InputError, counted
from ranktrial.scoring.measures import direction, parse_measure


def check_allowed_drop(max_drop: float) -> None:
    if not 0 <= max_drop < math.inf:
        raise InputError(f"The largest allowed drop is {max_drop}. Give a number of 0 or more, such as 0.01.")


@dataclass(frozen=True)
class DropGate:
    """A limit on how much worse than the baseline a measure may get, in its mean or on any one query."""

    measure: str
    limit: float
    of_each_query: bool = False

    def __str__(self) -> str:
        return f"{self.measure} worsens by at most {self.limit:g}{' on any query' if self.of_each_query else ''}"

    def warning(self) -> str | None:
        """Return a warning if the limit is so high that the gate can never fail."""
        if self.limit <= 1 or parse_measure(self.measure).definition.can_exceed_one:
            return None
        return f"The gate '{self}' cannot fail, since {self.measure} lies from 0 to 1. For two points, give 0.02."

    def check(self, run: Evidence, baseline: Scores, required: Sequence[str]) -> GateResult:
        """Check the run against the baseline. It fails if it lacks any of the required queries.

        Only the baseline's queries are compared, because counting the baseline's missing ones as 0 would hide a drop.
        """
        measure = self.measure

        def failed(detail: str, value: float | None = None) -> GateResult:
            return GateResult(run.name, str(self), value, False, detail)

        after = run.values_of(measure)
        if missing := run.missing_queries(required, {*after.qids, *run.scores.coverage.run}):
            return failed(missing)
        after = after.among(baseline.qids)
        now, before = after.values[measure], baseline.on(after.qids).values[measure]
        changes = QueryFigures(after.qids, {measure: now - before})
        delta = changes.mean(measure, None if self.of_each_query else run.traffic)
        if delta is None:
            return failed(f"no query has {measure} in both runs{run.weighting_note(after.qids)}")
        if run.looks_perfect_unjudged(measure):
            return failed(NOTHING_JUDGED, delta)
        if direction(measure) > 0 and not (mean_of(now) or mean_of(before)):
            return failed(f"{measure} is 0 in both runs, so no drop could show. Check the labels and the ids", delta)
        compared = len(changes.by_query(measure))
        on = counted(compared, "query", "queries")
        if compared < len(baseline.qids):
            on += f" of the baseline's {len(baseline.qids):,}"
        on += run.zeros_note(after.qids)
        if self.of_each_query:
            return self._check_each_query(run, changes.by_query(measure), on)
        detail = f"{measure} changed by {delta:+.4f} on {on}{run.weighting_note(after.qids)}"
        return GateResult(run.name, str(self), delta, self._allows(delta), detail)

    def _check_each_query(self, run: Evidence, changes: dict[str, float], on: str) -> GateResult:
        worst_first = sorted(changes, key=lambda qid: changes[qid] * direction(self.measure))
        worst = changes[worst_first[0]]
        beyond = [qid for qid in worst_first if not self._allows(changes[qid])]
        detail = f"the worst change is {worst:+.4f} on {on}"
        if beyond:
            detail += f"; past the limit: {run.named(beyond)}"
        return GateResult(run.name, str(self), worst, not beyond, detail)

    def _allows(self, change: float) -> bool:
        return -change * direction(self.measure) <= self.limit + NOISE
