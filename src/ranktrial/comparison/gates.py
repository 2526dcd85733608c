"""What all gates share. A gate passes or fails a run, for CI."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field

from ranktrial.comparison.behaviour import Behaviour
from ranktrial.comparison.query_figures import QueryFigures, Traffic
from ranktrial.core.job_facts import Latency
from ranktrial.core.records import Query
from ranktrial.core.scores import Scores
from ranktrial.errors import counted, some_of
from ranktrial.scoring.measures import direction

NOTHING_JUDGED = "none of its hits is judged. Check the labels and the ids"


@dataclass(frozen=True)
class GateResult:
    run_name: str
    gate: str
    value: float | None
    passed: bool
    detail: str


@dataclass(frozen=True)
class Evidence:
    """Everything about one run that a gate may check."""

    name: str
    scores: Scores
    behaviour: Behaviour
    queries: Mapping[str, Query]
    traffic: Traffic | None
    """The weights of the queries, if the gates are weighted."""
    latency: Latency | None = None
    milliseconds: Mapping[str, float] = field(default_factory=dict)
    set_aside: Collection[str] = ()
    """The baseline's queries that this run is not required to have."""

    def values_of(self, measure: str) -> QueryFigures:
        """Return a measure's values, with 0 for queries that the run may have failed on, unless 0 is a good value."""
        scores = self.scores.with_missing_as_zero() if direction(measure) > 0 else self.scores
        return QueryFigures(scores.qids, {measure: scores.values[measure]})

    def looks_perfect_unjudged(self, measure: str) -> bool:
        """Return whether the run looks perfect only because lower is better and none of its hits is judged."""
        return direction(measure) < 0 and not any(judged.hits for judged in self.scores.lists.values())

    def zeros_note(self, counting: Iterable[str]) -> str:
        """Return the words that say how many of these queries were missing and counted as 0, if any were."""
        missing = len(set(counting) - set(self.scores.qids))
        return f", with {counted(missing, 'missing query', 'missing queries')} at 0" if missing else ""

    def weighting_note(self, qids: Collection[str]) -> str:
        """Return the words that say how these queries were weighted, if they were."""
        if self.traffic is None:
            return ""
        note = f", weighted by {self.traffic.field}"
        unweighted = int((self.traffic.of(qids) == 0).sum())
        return f"{note} ({unweighted:,} of {len(qids):,} have none)" if unweighted else note

    def named(self, qids: Iterable[str]) -> str:
        """Quote the text of the first few of these queries."""
        return some_of((self.queries[qid].text if qid in self.queries else qid for qid in qids), 3)

    def missing_queries(self, required: Collection[str], present: Collection[str]) -> str | None:
        """Return why the gate fails if the run lacks required queries, since a change in those would go unseen."""
        missing = [qid for qid in required if qid not in present]
        if not missing:
            return None
        return (
            f"it lacks {len(missing):,} of the baseline's {len(required):,} queries ({some_of(missing, 3)}). "
            "Run both on the same ones"
        )
