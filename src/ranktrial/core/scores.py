"""A run's per-query values. Every scorer gives these, so statistics, gates and reports are written once."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

import numpy as np

from ranktrial.core.ids import Floats, Ids
from ranktrial.errors import InputError, did_you_mean

LabelKind = Literal["documents", "spans", "answers"]
IOU, CONTAINS = _MATCHES = ("iou", "contains")
_CHOICES = {
    "gain": ("linear", "binary", "exponential"),
    "order": ("score", "rank"),
    "queries": ("run", "judged", "all"),
}


@dataclass(frozen=True)
class Conventions:
    """The choices, beside the measure, that change a figure."""

    min_relevance: float | None = None
    gain: str = "linear"
    order: str = "score"
    queries: str = "run"
    min_overlap: float = 0.05
    labels: LabelKind = "documents"
    match: str | None = None
    """None leaves it to the labels: `contains` for quotes, and `iou` for offsets."""
    min_rating: float | None = None
    """Beside spans, the lowest rating that makes a chunk a hit."""

    def __post_init__(self) -> None:
        for name, choices in _CHOICES.items():
            if (value := getattr(self, name)) not in choices:
                raise InputError(f"Unknown {name} '{value}'. {did_you_mean(str(value), choices)}")
        if self.match not in (None, *_MATCHES):
            raise InputError(f"Unknown match '{self.match}'. {did_you_mean(str(self.match), _MATCHES)}")
        if self.min_relevance is not None and not 0 < self.min_relevance < math.inf:
            raise InputError(f"min_relevance is {self.min_relevance}. Give a number above 0.")
        if not 0 <= self.min_overlap < 1:
            raise InputError(f"min_overlap is {self.min_overlap}. Give a number from 0 up to, not including, 1.")

    def applied_to(self, labels: LabelKind) -> "Conventions":
        """Choices that do not bear on such labels take their defaults, so that they never set two runs apart."""
        if labels == "documents":
            return Conventions(self.min_relevance, self.gain, self.order, self.queries)
        return Conventions(min_overlap=self.min_overlap, labels=labels, match=self.match)

    def is_relevant(self, label: float) -> bool:
        return label > 0 if self.min_relevance is None else label >= self.min_relevance


class JudgedList(NamedTuple):
    """All that a measure needs to know of one query's ranking."""

    returned: int
    hits: list[tuple[int, float]]
    """Rank and label of the judged hits, by rank."""
    labels: list[float]
    """Every label that the query has."""
    top: list[str]
    """The first few documents, for reports."""
    ranked: Ids | None = None
    """All the documents that the primary measure sees, where those are more than `top`."""
    scores: Sequence[float] = ()
    """Of the first documents, as the search gave them."""
    deeper: Sequence[tuple[int, str, float]] = ()
    """Rank, id and score of each hit below `top` whose label is above 0."""


@dataclass(frozen=True)
class Coverage:
    """Which queries are in the run, in the labels, or in only one of them."""

    run: tuple[str, ...]
    positive: tuple[str, ...]
    """Those that the labels give something to find, in the run or not."""
    never_judged: tuple[str, ...]
    nothing_relevant: tuple[str, ...]
    qrels_only: tuple[str, ...]
    no_hits: tuple[str, ...]
    asked_is_known: bool
    """False for a bare run file, where a missing query may have been asked and found nothing."""
    fruitless: tuple[str, ...] = ()
    """Those with nothing relevant only because a model, which sees no more than the hits, found nothing."""

    def notable(self) -> dict[str, tuple[str, ...]]:
        """The queries that were left out or found nothing, by their key in the reports."""
        return {
            "skipped_missing_qrels": self.never_judged,
            "skipped_empty_qrels": self.nothing_relevant,
            "qrels_only": self.qrels_only,
            "no_hits": self.no_hits,
        }


class Total(NamedTuple):
    """A measure whose per-query values are combined by something other than their mean, such as their sum."""

    by_query: dict[str, float]
    combine: Callable[[Sequence[float]], float]
    shown_per_query: bool

    def of(self, qids: Iterable[str]) -> float:
        return self.combine([self.by_query.get(qid, 0) for qid in qids])


@dataclass(frozen=True)
class Scores:
    """The values of the queries that count, which with no labels is none. NaN is one that the labels cannot give."""

    qids: tuple[str, ...]
    values: dict[str, Floats]
    lists: dict[str, JudgedList]
    coverage: Coverage
    conventions: Conventions
    warnings: tuple[str, ...] = ()
    depth: int | None = None
    """The hits that a job asked for. A measure with no cutoff sees no more."""
    asked: dict[str, JudgedList] = field(default_factory=dict)
    """Every query of the run, whether it counts or not."""
    can_list_empty: bool = False
    """The run came as a mapping, which unlike lines can hold a query with no hits."""
    totals: dict[str, Total] = field(default_factory=dict)

    def mean(self, measure: str) -> float | None:
        return mean_of(self.values[measure])

    def means(self) -> dict[str, float | None]:
        totals = {measure: total.of(self.qids) for measure, total in self.totals.items()}
        return {measure: self.mean(measure) for measure in self.values} | totals

    def columns(self) -> dict[str, Floats]:
        """Every figure that a query has."""
        counts = {name: total for name, total in self.totals.items() if total.shown_per_query}
        return self.values | {name: np.array([int(t.by_query[q]) for q in self.qids]) for name, t in counts.items()}

    def counts(self) -> dict[str, int]:
        coverage = self.coverage
        listed = {"run_qids": coverage.run, "positive_qrels_qids": coverage.positive, "evaluable_qids": self.qids}
        return {f"n_{key}": len(qids) for key, qids in (listed | coverage.notable()).items()}

    def on(self, qids: Sequence[str]) -> "Scores":
        row_of = {qid: row for row, qid in enumerate(self.qids)}
        rows = np.array([row_of[qid] for qid in qids], int)
        return replace(self, qids=tuple(qids), values={m: v[rows] for m, v in self.values.items()})

    def warned(self, warnings: Iterable[str]) -> "Scores":
        """With these warnings first."""
        return replace(self, warnings=tuple(dict.fromkeys([*warnings, *self.warnings])))

    def with_missing_as_zero(self) -> "Scores":
        """The cautious reading: queries that are left out may be those on which the run failed."""
        present, unasked = set(self.qids), () if self.coverage.asked_is_known else self.coverage.qrels_only
        missing = tuple(qid for qid in (*unasked, *self.coverage.fruitless) if qid not in present)
        if not missing:
            return self
        values = {m: np.append(v, np.zeros(len(missing))) for m, v in self.values.items()}
        return replace(self, qids=self.qids + missing, values=values)


def label_of(measure: str, runs: Iterable[Scores]) -> str:
    """The measure as a reader should see it: map of 100 hits is not the map of 1,000 that papers give."""
    depths = [] if "@" in measure else sorted({scores.depth for scores in runs if scores.depth})
    return f"{measure} (depth {', '.join(map(str, depths))})" if depths else measure


def mean_of(values: Floats) -> float | None:
    known = values[~np.isnan(values)]
    return math.fsum(known.tolist()) / len(known) if len(known) else None  # Exact, so the order cannot matter.
