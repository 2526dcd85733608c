"""Pass or fail, for CI: what every gate shares."""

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
    """What gates may look at, of one run."""

    name: str
    scores: Scores
    behaviour: Behaviour
    queries: Mapping[str, Query]
    traffic: Traffic | None
    """Where the gates are weighted."""
    latency: Latency | None = None
    milliseconds: Mapping[str, float] = field(default_factory=dict)
    set_aside: Collection[str] = ()
    """The baseline's queries that it need not have been asked."""

    def cautious(self, measure: str) -> QueryFigures:
        """Queries that it may have failed on count as 0, except where lower is better and that would reward them."""
        scores = self.scores.with_missing_as_zero() if direction(measure) > 0 else self.scores
        return QueryFigures(scores.qids, {measure: scores.values[measure]})

    def is_flattered(self, measure: str) -> bool:
        """Where lower is better, a run that the labels know nothing of is perfect."""
        return direction(measure) < 0 and not any(judged.hits for judged in self.scores.lists.values())

    def zeros(self, counting: Iterable[str]) -> str:
        missing = len(set(counting) - set(self.scores.qids))
        return f", with {counted(missing, 'missing query', 'missing queries')} at 0" if missing else ""

    def weighting(self, qids: Collection[str]) -> str:
        if self.traffic is None:
            return ""
        bare = int((self.traffic.of(qids) == 0).sum())
        return f", weighted by {self.traffic.field}" + (f" ({bare:,} of {len(qids):,} have none)" if bare else "")

    def named(self, qids: Iterable[str]) -> str:
        """A few queries, by their text."""
        return some_of((self.queries[qid].text if qid in self.queries else qid for qid in qids), 3)

    def lacking(self, owed: Collection[str], present: Collection[str]) -> str | None:
        """Why a gate against the baseline could not have seen a change."""
        if not (lacking := [qid for qid in owed if qid not in present]):
            return None
        return (
            f"it lacks {len(lacking):,} of the baseline's {len(owed):,} queries ({some_of(lacking, 3)}). "
            "Run both on the same ones"
        )
