"""Gates, which pass or fail a run for CI: requirements on any figure, and limits on how far a measure may drop."""

import math
import operator
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ranktrial.comparison.behaviour import OVERLAPS, Behaviour
from ranktrial.comparison.segments import QueryFigures, Traffic, queries_where
from ranktrial.comparison.statistics import NOISE
from ranktrial.core.job_facts import Latency
from ranktrial.core.records import Query
from ranktrial.core.scores import Scores, mean_of
from ranktrial.errors import InputError, counted, did_you_mean, some_of
from ranktrial.scoring.measures import ZERO_RESULTS, Measure, direction, parse_measure

_MOST_WITHOUT_A_WEIGHT, _MOST_WITHOUT_TRAFFIC = 0.1, 0.5
NOTHING_JUDGED = "none of its hits is judged. Check the labels and the ids"


@dataclass(frozen=True)
class GateResult:
    run_name: str
    gate: str
    value: float | None
    passed: bool
    detail: str
    measure: str | None = None
    """The figure that it is about. Jobs of older releases have none of these last three."""
    failing: dict[str, float] = field(default_factory=dict)
    """The value or the change of each query that fails a gate on every query, the worst first."""
    baseline: str | None = None
    """The file or folder of the run that it compares with."""


class _Outcome(NamedTuple):
    value: float
    passed: bool
    detail: str
    failing: dict[str, float]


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
    accepted: Collection[str] = ()
    """The queries whose loss counts as no change."""
    doubt: str | None = None
    """Why its comparison with the baseline is undecided, if it is."""
    audited: str | None = None
    """The verdict of an audit of it against the baseline, if that decides the gate."""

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

    def without_a_weight(self, qids: Iterable[str], traffic: Traffic) -> list[str]:
        """Return the queries whose traffic is unknown, as opposed to 0."""
        known = {qid for qid, query in self.queries.items() if query.fields.get(traffic.field) not in (None, "")}
        return [qid for qid in qids if qid not in known]

    def lack_of_weights(self, qids: Collection[str]) -> str | None:
        """Return why a weighted gate fails if its mean would ignore too many queries."""
        if self.traffic is None:
            return None
        ignored, unknown = int((self.traffic.of(qids) == 0).sum()), len(self.without_a_weight(qids, self.traffic))
        if unknown <= _MOST_WITHOUT_A_WEIGHT * len(qids) and ignored <= _MOST_WITHOUT_TRAFFIC * len(qids):
            return None
        return (
            f"{ignored:,} of {len(qids):,} queries have no {self.traffic.field}, so a loss on those could not show. "
            "Give each one, or leave the gates unweighted"
        )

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


_PERCENTILES = {"p50_ms": 50, "p95_ms": 95}
LATENCIES = (*_PERCENTILES, "mean_ms")
_SHARES = (ZERO_RESULTS, *OVERLAPS)
_WITHOUT_LABELS = (*_SHARES, *LATENCIES)
_REQUIREMENT = re.compile(
    r"\s*(?P<each>each\s+)?(?P<name>(?>\([^()]*\)|[^<>=\s])++)\s*(?P<relation>>=|<=|>|<)\s*"
    r"(?P<bound>[-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)"
    r"(?:\s+where\s+(?P<field>[^=\s][^=]*?)\s*=\s*(?P<value>[^=\s].*?))?\s*",
    re.IGNORECASE,
)
_RELATIONS = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt}


class _CannotCheck(Exception):
    """The gate lacks what it needs to detect a fault, and so fails."""

    def __init__(self, detail: str, value: float | None = None) -> None:
        self.detail, self.value = detail, value


@dataclass(frozen=True)
class Requirement:
    """A gate that is written as `[each ]NAME OP VALUE[ where FIELD=VALUE]`."""

    name: str
    relation: str
    bound: float
    each: bool = False
    where: tuple[str, str] | None = None

    @classmethod
    def parse(cls, text: str) -> "Requirement":
        match = _REQUIREMENT.fullmatch(text)
        if match is None:
            raise InputError(
                f"Cannot read the gate '{text}'. Write it like 'ndcg@10>=0.5' or "
                "'each mrr@10>=1 where must_win=yes', in quotes in a shell."
            )
        name, bound = _figure_named(match["name"]), float(match["bound"])
        if match["each"] and name in LATENCIES:
            raise InputError(f"The gate '{text}': one query has no {name}. Leave out 'each'.")
        if name in _SHARES and not 0 <= bound <= 1:
            raise InputError(f"The gate '{text}': {name} is a share. Give a number from 0 to 1, such as 0.05 for 5%.")
        is_never_reached = bound > 1 if match["relation"].startswith("<") else bound < 0
        if is_never_reached and name not in _WITHOUT_LABELS and not parse_measure(name).definition.can_exceed_one:
            raise InputError(f"The gate '{text}' cannot fail, since {name} lies from 0 to 1. For 5%, give 0.05.")
        where = (match["field"], match["value"].strip("'\"")) if match["field"] else None
        return cls(name, match["relation"], bound, bool(match["each"]), where)

    def __str__(self) -> str:
        where = f" where {'='.join(self.where)}" if self.where else ""
        return f"{'each ' if self.each else ''}{self.name}{self.relation}{self.bound:g}{where}"

    @property
    def measure(self) -> Measure | None:
        """The measure that the gate is about, or None if it is about a figure that needs no labels."""
        return None if self.name in _WITHOUT_LABELS else parse_measure(self.name)

    @property
    def needs_baseline(self) -> bool:
        return self.name in OVERLAPS

    def chosen(self, queries: Sequence[Query]) -> list[str] | None:
        """Return the ids of the queries that the `where` clause selects, or None if there is no such clause."""
        try:
            return self.where and queries_where(queries, *self.where)
        except InputError as error:
            raise InputError(f"The gate '{self}': {error}") from None

    def check(self, run: Evidence) -> GateResult:
        chosen = self.chosen(list(run.queries.values()))
        try:
            figures = self._figures(run)
            if chosen is not None:
                figures = figures.among(chosen)
            check = self._check_each_query if self.each else self._check_overall
            value, passed, detail, failing = check(run, figures, chosen)
        except _CannotCheck as failure:
            return GateResult(run.name, str(self), failure.value, False, failure.detail, self.name)
        return GateResult(run.name, str(self), value, passed, detail, self.name, failing)

    def _figures(self, run: Evidence) -> QueryFigures:
        """Return each query's value of the figure that the gate is about."""
        behaviour = run.behaviour
        if self.name in LATENCIES:
            if run.latency is None:
                raise _CannotCheck("a run file has no timings. Give a job's folder")
            if not run.latency.is_fresh:
                raise _CannotCheck(
                    "the job reused timings from an earlier run. Run it with cache=false, or with this gate"
                )
            return QueryFigures(tuple(run.milliseconds), {self.name: np.array(list(run.milliseconds.values()), float)})
        if self.name == ZERO_RESULTS and not behaviour.runs[run.name].is_complete:
            raise _CannotCheck(
                "a run file has no line for a query that found nothing. Give --query-file, with the same ids"
            )
        if self.name not in _SHARES:
            return run.values_of(self.name)
        if behaviour.baseline is not None:
            required = [qid for qid in behaviour.runs[behaviour.baseline].tops if qid not in run.set_aside]
            if missing := run.missing_queries(required, behaviour.runs[run.name].tops):
                raise _CannotCheck(missing)
        if self.name == ZERO_RESULTS:
            return behaviour.runs[run.name].figures
        if not any(behaviour.runs[run.name].tops.values()):
            raise _CannotCheck("it found nothing for any query")
        return behaviour.overlaps[run.name]

    def _check_overall(self, run: Evidence, figures: QueryFigures, chosen: list[str] | None) -> _Outcome:
        value = self._latency(run, figures) if self.name in LATENCIES else figures.mean(self.name, run.traffic)
        if value is None:
            cause = "the labels give no" if self.measure else "none of its queries has a"
            raise _CannotCheck(f"{cause} {self.name}{run.weighting_note(figures.qids)}")
        if self.measure and run.looks_perfect_unjudged(self.name):
            raise _CannotCheck(NOTHING_JUDGED, value)
        if lack := run.lack_of_weights(figures.qids):
            raise _CannotCheck(lack, value)
        detail = f"{self.name} is {value:.1f}" if self.name in LATENCIES else f"{self.name} is {value:.4f}"
        detail += run.weighting_note(figures.qids) + (run.zeros_note(figures.qids) if self.measure else "")
        left_out = len(set(run.scores.coverage.qrels_only) - set(figures.qids)) if self.measure else 0
        if chosen is not None:
            detail += f", on {len(figures.qids):,} of its {counted(len(chosen), 'query', 'queries')}"
        elif left_out:
            detail += f", on {len(figures.qids):,} of the {len(figures.qids) + left_out:,} labelled queries"
        return _Outcome(value, self._holds(value), detail, {})

    def _latency(self, run: Evidence, figures: QueryFigures) -> float | None:
        if self.where is None and run.traffic is None:
            return float(getattr(run.latency, self.name))
        if not run.milliseconds:
            raise _CannotCheck("the job kept no time for each query. Run it again")
        mean = figures.mean(self.name, run.traffic)
        if mean is None or self.name not in _PERCENTILES:
            return mean
        times, rank = figures.values[self.name], _PERCENTILES[self.name]
        if run.traffic is None:
            return float(np.percentile(times, rank))
        return float(np.percentile(times, rank, weights=run.traffic.of(figures.qids), method="inverted_cdf"))

    def _check_each_query(self, run: Evidence, figures: QueryFigures, chosen: list[str] | None) -> _Outcome:
        values = figures.by_query(self.name)
        unknown = [qid for qid in chosen or () if qid not in values]
        if unknown:
            raise _CannotCheck(f"{run.named(unknown)} has no {self.name}: it was not asked, or lacks the labels")
        if not values:
            raise _CannotCheck(f"the labels give no {self.name}")
        if self.measure and run.looks_perfect_unjudged(self.name):
            raise _CannotCheck(NOTHING_JUDGED)
        worst_first = sorted(values, key=values.__getitem__, reverse=self.relation.startswith("<"))
        worst = values[worst_first[0]]
        failing = [qid for qid in worst_first if not self._holds(values[qid])]
        detail = f"the worst is {worst:.4f} on {counted(len(values), 'query', 'queries')}"
        if self.measure:
            detail += run.zeros_note(values)
        if failing:
            detail += f"; it fails for {run.named(failing)}"
        return _Outcome(worst, not failing, detail, {qid: values[qid] for qid in failing})

    def _holds(self, value: float) -> bool:
        if abs(value - self.bound) < NOISE:  # Rounding must not decide a gate.
            value = self.bound
        return bool(_RELATIONS[self.relation](value, self.bound))


def needs_no_labels(gate: str) -> bool:
    """Return whether a gate of any kind, named as in its result, can be checked without labels."""
    match = _REQUIREMENT.fullmatch(gate)
    return match is not None and match["name"] in _WITHOUT_LABELS


def needs_a_baseline(gate: str) -> bool:
    """Return whether a gate of any kind, named as in its result, compares with a baseline."""
    match = _REQUIREMENT.fullmatch(gate)
    return match is None or match["name"] in OVERLAPS


def _figure_named(spelling: str) -> str:
    """Return the key of the measure or other figure that a gate names."""
    if spelling.lower() in _WITHOUT_LABELS:
        return spelling.lower()
    try:
        measure = parse_measure(spelling)
    except InputError:
        hint = did_you_mean(spelling.lower(), _WITHOUT_LABELS)
        if hint.startswith("Did"):
            raise InputError(f"A gate knows no '{spelling}'. {hint}") from None
        raise
    if measure.definition.total:
        raise InputError(f"{measure} is no mean over the queries, so no gate takes it. Gate on map or recall.")
    return str(measure)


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

    def refuse_if_it_cannot_fail(self) -> None:
        if self.limit > 1 and not parse_measure(self.measure).definition.can_exceed_one:
            raise InputError(
                f"The gate '{self}' cannot fail, since {self.measure} lies from 0 to 1. For two points, give 0.02."
            )

    def check(self, run: Evidence, baseline: Scores, required: Sequence[str]) -> GateResult:
        """Check the run against the baseline. It fails if it lacks any of the required queries.

        Only the baseline's queries are compared, because counting the baseline's missing ones as 0 would hide a drop.
        """
        try:
            changes, on = self._changes(run, baseline, required)
        except _CannotCheck as failure:
            return GateResult(run.name, str(self), failure.value, False, failure.detail, self.measure)
        losses = [qid for qid, change in changes.items() if change * direction(self.measure) < -NOISE]
        accepted = [qid for qid in losses if qid in run.accepted]
        check = self._check_each_query if self.of_each_query else self._check_mean
        value, passed, detail, failing = check(run, changes | dict.fromkeys(accepted, 0.0), on)
        if accepted:
            detail += f"; a loss is accepted for {run.named(accepted)}"
        if run.audited:
            passed, detail = run.audited == "better", f"the audit says {run.audited}, which decides; {detail}"
        elif run.doubt:
            passed, detail = False, f"{detail}, but that is undecided. {run.doubt}"
        return GateResult(run.name, str(self), value, passed, detail, self.measure, failing)

    def _changes(self, run: Evidence, baseline: Scores, required: Sequence[str]) -> tuple[dict[str, float], str]:
        """Return each query's change, and the words that say which queries those are."""
        measure = self.measure
        after = run.values_of(measure)
        if missing := run.missing_queries(required, {*after.qids, *run.scores.coverage.run}):
            raise _CannotCheck(missing)
        after = after.among(baseline.qids)
        now, before = after.values[measure], baseline.on(after.qids).values[measure]
        changes, delta = QueryFigures(after.qids, {measure: now - before}).by_query(measure), mean_of(now - before)
        if not changes:
            raise _CannotCheck(f"no query has {measure} in both runs")
        if run.looks_perfect_unjudged(measure):
            raise _CannotCheck(NOTHING_JUDGED, delta)
        if direction(measure) > 0 and not (mean_of(now) or mean_of(before)):
            raise _CannotCheck(f"{measure} is 0 in both runs, so no drop could show. Check the labels and the ids", 0)
        if all(qid in run.accepted for qid in changes):
            raise _CannotCheck("a loss is accepted for every query, so no drop could show", delta)
        if not self.of_each_query and (lack := run.lack_of_weights(changes)):
            raise _CannotCheck(lack)
        on = counted(len(changes), "query", "queries")
        if len(changes) < len(baseline.qids):
            on += f" of the baseline's {len(baseline.qids):,}"
        return changes, on + run.zeros_note(after.qids)

    def _check_mean(self, run: Evidence, changes: dict[str, float], on: str) -> _Outcome:
        """Check the mean that was asked for. If that is the plain one and all traffic is known, check both."""
        figures = QueryFigures(tuple(changes), {self.measure: np.array(list(changes.values()))})
        delta, traffic = figures.mean(self.measure, run.traffic) or 0.0, run.behaviour.traffic
        detail = f"{self.measure} changed by {delta:+.4f} on {on}{run.weighting_note(changes)}"
        if run.traffic or traffic is None or run.without_a_weight(changes, traffic):
            return _Outcome(delta, self._allows(delta), detail, {})
        weighted = figures.mean(self.measure, traffic) or 0.0
        if self._allows(delta) and not self._allows(weighted):
            return _Outcome(weighted, False, f"{detail}, but by {weighted:+.4f} weighted by {traffic.field}", {})
        return _Outcome(delta, self._allows(delta), detail, {})

    def _check_each_query(self, run: Evidence, changes: dict[str, float], on: str) -> _Outcome:
        worst_first = sorted(changes, key=lambda qid: changes[qid] * direction(self.measure))
        worst = changes[worst_first[0]]
        beyond = [qid for qid in worst_first if not self._allows(changes[qid])]
        detail = f"the worst change is {worst:+.4f} on {on}"
        if beyond:
            detail += f"; past the limit: {run.named(beyond)}"
        return _Outcome(worst, not beyond, detail, {qid: changes[qid] for qid in beyond})

    def _allows(self, change: float) -> bool:
        return -change * direction(self.measure) <= self.limit + NOISE
