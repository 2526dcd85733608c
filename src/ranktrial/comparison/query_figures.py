"""Figures with a value for each query, and their means by traffic."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from ranktrial.core.ids import Floats
from ranktrial.core.scores import mean_of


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
