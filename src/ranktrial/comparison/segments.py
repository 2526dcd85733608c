"""Per-query figures, broken down by a field of the queries and weighted by traffic."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from ranktrial.core.records import NumberColumn, Query, ambiguity, as_list
from ranktrial.core.run import Floats
from ranktrial.core.scores import Scores, mean_of
from ranktrial.core.warnings import note, warn
from ranktrial.errors import InputError, counted, did_you_mean, some_of


@dataclass(frozen=True)
class Traffic:
    """The weight of each query, and the name of the field that it came from."""

    field: str
    by_query: Mapping[str, float]

    def of(self, qids: Iterable[str]) -> Floats:
        return np.array([self.by_query.get(qid, 0.0) for qid in qids], float)


@dataclass(frozen=True)
class QueryFigures:
    """Named figures that each have a value for every query. NaN marks a value that is not known."""

    qids: tuple[str, ...]
    values: dict[str, Floats]

    def columns(self) -> dict[str, Floats]:
        return self.values

    def among(self, qids: Iterable[str]) -> "QueryFigures":
        """Return the figures of only these queries, ignoring any that it does not have."""
        wanted = set(qids)
        rows = [row for row, qid in enumerate(self.qids) if qid in wanted]
        return QueryFigures(tuple(self.qids[row] for row in rows), {name: v[rows] for name, v in self.values.items()})

    def by_query(self, name: str) -> dict[str, float]:
        """Return one figure's known values, by query."""
        values = zip(self.qids, self.values[name].tolist(), strict=True)
        return {qid: value for qid, value in values if not math.isnan(value)}

    def mean(self, name: str, traffic: Traffic | None = None) -> float | None:
        values = self.values[name]
        return mean_of(values) if traffic is None else weighted_mean(values, traffic.of(self.qids))

    def means(self, traffic: Traffic | None = None) -> dict[str, float | None]:
        return {name: self.mean(name, traffic) for name in self.values}


def weighted_mean(values: Floats, weights: Floats) -> float | None:
    known = ~np.isnan(values)
    return float(np.average(values[known], weights=weights[known])) if weights[known].sum() else None


WEIGHT_FIELDS = ("weight", "traffic")
MOST_AUTOMATIC_SEGMENTS = 12
TRAFFIC_SEGMENTS = ("head", "torso", "tail")
NO_VALUE = "(none)"

Means = dict[str, dict[str, float | None]]
"""Means by run, and then by measure."""


@dataclass(frozen=True)
class Segment:
    qids: list[str]
    means: Means


@dataclass(frozen=True)
class Breakdown:
    """The runs' means in each segment of the queries, and their means weighted by traffic."""

    segments: dict[str, dict[str, Segment]] = field(default_factory=dict)
    """The segments, by field and then by value."""
    weight_field: str | None = None
    weighted: Means = field(default_factory=dict)
    weighted_queries: int = 0
    """How many queries have a weight above 0."""


@dataclass(frozen=True)
class Slicing:
    """The fields by which queries are segmented and weighted.

    By default, each field with a few repeated values gives segments, and one named weight or traffic gives weights.
    """

    fields: Sequence[str] | None = None
    weight_field: str | None = None

    def check(self, queries: Sequence[Query]) -> None:
        """Refuse a field that no query has, and weights that cannot be read."""
        known = {name for query in queries for name in query.fields}
        for name in filter(None, [*(self.fields or ()), self.weight_field]):
            if name not in known:
                fix = did_you_mean(name, known) if known else "Give a query file that has this field."
                raise InputError(f"No query has the field '{name}'. {fix}")
        if weight_field := self._weight_field(queries):
            _weights(queries, weight_field)

    def refuse_ambiguous_weights(self, queries: Sequence[Query]) -> None:
        """Refuse a weight like 12.500 beside whole numbers, in queries that are newly given."""
        for name in [self.weight_field] if self.weight_field else _named_like_weights(queries):
            column = NumberColumn((query.id, query.fields.get(name)) for query in queries)
            if found := _unsure_point(column) or column.ambiguous:
                raise InputError(f"Query '{found[0]}': {ambiguity(name, found[1])}")

    def apply(self, runs: Mapping[str, Scores], queries: Mapping[str, Query]) -> Breakdown:
        """Compute the segment means and the weighted means of runs that were scored on the same queries."""
        self.check(list(queries.values()))
        counting = [queries.get(qid) or Query(qid, "") for qid in next(iter(runs.values())).qids]
        weight_field = self._weight_field(counting)
        segments = {
            name: {
                value: Segment(qids, {run: scores.on(qids).means() for run, scores in runs.items()})
                for value, qids in groups.items()
            }
            for name, groups in self.segments(counting).items()
        }
        self.warn_of_weights(counting)
        if weight_field is None:
            return Breakdown(segments)
        weights = _weights(counting, weight_field)
        weighted = {
            run: {measure: weighted_mean(values, weights) for measure, values in scores.values.items()}
            for run, scores in runs.items()
        }
        return Breakdown(segments, weight_field, weighted, int(np.count_nonzero(weights)))

    def segments(self, queries: Sequence[Query]) -> dict[str, dict[str, list[str]]]:
        """Return the ids of the queries in each segment, by field and then by value."""
        weight_field = self._weight_field(queries)
        present = [name for name in _plain_fields(queries) if name != weight_field]
        if weight_field == "traffic" and {"count", "segment"} <= set(present):  # These queries were drawn from a log.
            present.remove("count")
        grouped = {name: _groups(queries, name) for name in (present if self.fields is None else self.fields)}
        most = min(MOST_AUTOMATIC_SEGMENTS, len(queries) // 2)
        return {name: _in_order(g) for name, g in grouped.items() if self.fields or 2 <= len(g) <= most}

    def traffic(self, queries: Sequence[Query]) -> Traffic | None:
        name = self._weight_field(queries)
        if name is None:
            return None
        return Traffic(name, dict(zip((query.id for query in queries), _weights(queries, name).tolist(), strict=True)))

    def warn_of_weights(self, queries: Sequence[Query]) -> None:
        """Warn of weights that are missing, ambiguous or unreadable."""
        name = self._weight_field(queries)
        if name is None:
            _warn_of_unreadable_weights(queries)
        else:
            _warn_of_doubtful_weights(queries, name)

    def _weight_field(self, queries: Sequence[Query]) -> str | None:
        numeric = (name for name in _named_like_weights(queries) if not _weight_errors(queries, name))
        return self.weight_field or next(numeric, None)


def _plain_fields(queries: Sequence[Query]) -> list[str]:
    """Return the fields that hold no objects. An object, such as SciFact's evidence for a query, names no segment."""
    fields = [field for query in queries for field in query.fields.items()]
    of_objects = {name for name, value in fields if any(isinstance(item, dict) for item in as_list(value))}
    return [name for name in dict.fromkeys(name for name, _ in fields) if name not in of_objects]


def _named_like_weights(queries: Sequence[Query]) -> list[str]:
    return list(dict.fromkeys(name for query in queries for name in query.fields if name.lower() in WEIGHT_FIELDS))


def _warn_of_unreadable_weights(queries: Sequence[Query]) -> None:
    """Warn of each field that is named like weights and holds digits, but cannot be read as weights.

    A field of words, such as head and tail, was meant as a segment, and gets no warning.
    """
    for name in _named_like_weights(queries):
        if any(re.search(r"\d", str(query.fields.get(name))) for query in queries):
            warn(f"Nothing is weighted by {name}. {_weight_errors(queries, name)[0]}")


def _warn_of_doubtful_weights(queries: Sequence[Query], name: str) -> None:
    cells = {query.id: query.fields.get(name) for query in queries}
    unweighted = [qid for qid, cell in cells.items() if cell in (None, "")]
    if unweighted:
        tell = warn if 2 * len(unweighted) > len(cells) else note
        tell(
            f"The weighted means leave out {len(unweighted):,} of {counted(len(cells), 'query', 'queries')}, "
            f"which have no {name} ({some_of(unweighted, 3)})."
        )
    column = NumberColumn(cells.items())
    if unsure := _unsure_point(column):  # Only a stored job has one, and it keeps the figures that it recorded.
        warn(
            f"The {name} {unsure[1]} is read as {float(unsure[1]):g}. If the point is a thousands separator, remove it."
        )


def _unsure_point(column: NumberColumn[str]) -> tuple[str, str] | None:
    """Return a cell like 12.500 whose reading changes the proportions, with its query."""
    return None if column.shown or column.is_one_scale else column.unsure.get(".")


def _groups(queries: Sequence[Query], name: str) -> dict[str, list[str]]:
    groups: dict[str, list[str]] = {}
    for query in queries:
        value = query.fields.get(name)
        values = value if isinstance(value, list) and value else [value]
        for segment in dict.fromkeys(map(_segment_name, values)):
            groups.setdefault(segment, []).append(query.id)
    return groups


def _in_order(groups: dict[str, list[str]]) -> dict[str, list[str]]:
    """Sort segments by name, except that head, torso and tail keep that order."""
    key = TRAFFIC_SEGMENTS.index if groups.keys() <= set(TRAFFIC_SEGMENTS) else None
    return {value: groups[value] for value in sorted(groups, key=key)}


def queries_where(queries: Sequence[Query], name: str, value: str) -> list[str]:
    """Return the ids of the queries whose field has this value. A spreadsheet's Yes equals yes, and its 1.0 is 1."""
    Slicing([name]).check(queries)
    groups = _groups(queries, name)
    matching = [segment for segment in groups if _comparable(segment) == _comparable(value)]
    if not matching:
        raise InputError(f"No query has {name}={value}. {did_you_mean(value, groups)}")
    return list(dict.fromkeys(qid for segment in matching for qid in groups[segment]))


def _comparable(value: str) -> str:
    return re.sub(r"^(\d+)\.0$", r"\1", value.strip().casefold())


def _segment_name(value: object) -> str:
    return NO_VALUE if value in (None, "", []) else str(value)


def _read_weights(queries: Sequence[Query], name: str) -> Iterator[float | str]:
    """Yield each query's weight, or a message that says why it cannot be read. A missing weight is 0."""
    column = NumberColumn((query.id, query.fields.get(name)) for query in queries)
    if column.ambiguous:
        yield f"Query '{column.ambiguous[0]}': {ambiguity(name, column.ambiguous[1])}"
    for query in queries:
        try:
            weight = float(str(column.plain(query.fields.get(name) or 0)))
        except ValueError:
            weight = math.nan
        if 0 <= weight < math.inf:
            yield weight
        else:
            yield f"Query '{query.id}' has the {name} '{query.fields[name]}'. Give a plain number from 0 up."


def _weight_errors(queries: Sequence[Query], name: str) -> list[str]:
    return [weight for weight in _read_weights(queries, name) if isinstance(weight, str)]


def _weights(queries: Sequence[Query], name: str) -> Floats:
    if errors := _weight_errors(queries, name):
        raise InputError(errors[0])
    return np.array(list(_read_weights(queries, name)))
