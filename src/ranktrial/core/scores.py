"""A run's per-query values, and generated answers with a chat model's verdicts on them.

Every scorer returns `Scores`, so statistics, gates and reports are written once.
"""

import marshal
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple, TypeVar

import numpy as np

from ranktrial.core.run import Floats, Ids
from ranktrial.core.scale import Scale
from ranktrial.errors import InputError, did_you_mean

LabelKind = Literal["documents", "spans", "answers"]
IOU, CONTAINS = _MATCH_RULES = ("iou", "contains")
_FEWEST_AT_A_CUT = 10
_CONVENTION_CHOICES = {
    "gain": ("linear", "binary", "exponential"),
    "order": ("score", "rank", "float32"),
    "queries": ("run", "judged", "all"),
}


@dataclass(frozen=True)
class Conventions:
    """The choices, other than the measure itself, that change a figure."""

    min_relevance: float | None = None
    gain: str = "linear"
    order: str = "score"
    queries: str = "run"
    min_overlap: float = 0.05
    labels: LabelKind = "documents"
    match: str | None = None
    """The rule for matching spans. If None, it is `contains` for quotes and `iou` for offsets."""
    min_rating: float | None = None
    """The lowest rating at which a rated chunk counts as an answer, when the labels are spans."""

    def __post_init__(self) -> None:
        for name, choices in _CONVENTION_CHOICES.items():
            value = getattr(self, name)
            if value not in choices:
                raise InputError(f"Unknown {name} '{value}'. {did_you_mean(str(value), choices)}")
        if self.match not in (None, *_MATCH_RULES):
            raise InputError(f"Unknown match '{self.match}'. {did_you_mean(str(self.match), _MATCH_RULES)}")
        if self.min_relevance is not None and not 0 < self.min_relevance < math.inf:
            raise InputError(f"min_relevance is {self.min_relevance}. Give a number above 0.")
        if not 0 <= self.min_overlap < 1:
            raise InputError(f"min_overlap is {self.min_overlap}. Give a number from 0 up to, not including, 1.")

    def on(self, scale: Scale) -> "Conventions":
        """Complete the user's choices from the labels' scale, which says where relevance begins."""
        return replace(self, min_relevance=scale.lowest_relevant(self.min_relevance))

    def applied_to(self, labels: LabelKind) -> "Conventions":
        """Reset the choices that have no effect on this kind of labels, so that they never make two runs differ."""
        if labels == "documents":
            return Conventions(self.min_relevance, self.gain, self.order, self.queries)
        return Conventions(min_overlap=self.min_overlap, labels=labels, match=self.match)

    def is_relevant(self, label: float) -> bool:
        return label > 0 if self.min_relevance is None else label >= self.min_relevance


DeepHit = tuple[int, str, float]
"""A hit's rank, id and score."""


_Item = TypeVar("_Item")


class Packed(Sequence[_Item]):
    """A short list that is kept as bytes, in a fifth of the memory. A comparison may hold 100,000 of them."""

    __slots__ = ("_bytes",)

    def __init__(self, items: list[_Item]) -> None:
        self._bytes = marshal.dumps(items)

    def _unpacked(self) -> list[_Item]:
        items: list[_Item] = marshal.loads(self._bytes)
        return items

    def __getitem__(self, index: Any) -> Any:
        return self._unpacked()[index]

    def __iter__(self) -> Iterator[_Item]:
        return iter(self._unpacked())

    def __len__(self) -> int:
        return len(self._unpacked())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and self._unpacked() == list(other)

    def __hash__(self) -> int:
        return hash(tuple(self))


class JudgedList(NamedTuple):
    """All that a measure needs to know of one query's ranking."""

    returned: int
    """The number of hits."""
    hits: list[tuple[int, float]]
    """The rank and label of each judged hit, in order of rank."""
    labels: list[float]
    """Every label that the query has."""
    top: Sequence[str]
    """The first few documents, for reports."""
    ranked: Ids | None = None
    """All the documents within the primary measure's cutoff, if `top` does not hold them all."""
    scores: Sequence[float] = ()
    """The scores that the search gave the first documents."""
    deeper: Sequence[DeepHit] = ()
    """The rank, id and score of each hit below `top` whose label is above 0."""

    def first(self, depth: int) -> Sequence[str]:
        """Return the first documents, as far as they were kept."""
        return self.top[:depth] if self.ranked is None or depth <= len(self.top) else self.ranked.as_list()[:depth]


@dataclass(frozen=True)
class Coverage:
    """Which queries are in the run, in the labels, or in only one of them."""

    run: tuple[str, ...]
    positive: tuple[str, ...]
    """The queries that have a label above 0, whether or not they are in the run."""
    never_judged: tuple[str, ...]
    nothing_relevant: tuple[str, ...]
    qrels_only: tuple[str, ...]
    no_hits: tuple[str, ...]
    asked_is_known: bool
    """Whether it is known which queries were asked. One that a run file lacks may have been, and found nothing."""
    model_found_nothing: tuple[str, ...] = ()
    """The queries that have nothing relevant only because a model, which sees only the hits, found nothing."""

    def notable(self) -> dict[str, tuple[str, ...]]:
        """Return the queries that were left out or found nothing, under their keys in the reports."""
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
    """Each measure's value for each query that counts. It is NaN where the labels cannot give one.

    With no labels, no query counts.
    """

    qids: tuple[str, ...]
    values: dict[str, Floats]
    lists: dict[str, JudgedList]
    coverage: Coverage
    conventions: Conventions
    depth: int | None = None
    """How many hits the job asked for, which limits a measure that has no cutoff."""
    asked: dict[str, JudgedList] = field(default_factory=dict)
    """Every query of the run, whether it counts or not."""
    can_list_empty: bool = False
    """Whether the run's format can list a query with no hits, as a mapping can and a TREC file cannot."""
    totals: dict[str, Total] = field(default_factory=dict)
    is_cross_validated: bool = False
    """Whether each query was searched as fitted to other queries, which makes their values depend on each other."""

    def mean(self, measure: str) -> float | None:
        return mean_of(self.values[measure])

    @cached_property
    def cut_at(self) -> int | None:
        """The depth at which the run was cut, if most of many queries reach it. Others may have run out of matches."""
        lengths, deepest = [judged.returned for judged in self.lists.values()], self.longest
        is_cut = lengths.count(deepest) >= max(_FEWEST_AT_A_CUT, len(lengths) // 2 + 1)
        return deepest if is_cut and deepest else self.depth

    @cached_property
    def longest(self) -> int:
        """The most hits that any query has."""
        return max((judged.returned for judged in self.lists.values()), default=0)

    def means(self) -> dict[str, float | None]:
        totals = {measure: total.of(self.qids) for measure, total in self.totals.items()}
        return {measure: self.mean(measure) for measure in self.values} | totals

    def columns(self) -> dict[str, Floats]:
        """Return every figure that is listed for each query: the measures' values, and the counts behind totals."""
        counts = {name: total for name, total in self.totals.items() if total.shown_per_query}
        return self.values | {name: np.array([int(t.by_query[q]) for q in self.qids]) for name, t in counts.items()}

    def counts(self) -> dict[str, int]:
        """Return the number of queries in each group of the coverage, under its key in the reports."""
        coverage = self.coverage
        listed = {"run_qids": coverage.run, "positive_qrels_qids": coverage.positive, "evaluable_qids": self.qids}
        return {f"n_{key}": len(qids) for key, qids in (listed | coverage.notable()).items()}

    def on(self, qids: Sequence[str]) -> "Scores":
        """Return the scores of only these queries, in this order."""
        row_of = {qid: row for row, qid in enumerate(self.qids)}
        rows = np.array([row_of[qid] for qid in qids], int)
        return replace(self, qids=tuple(qids), values={m: v[rows] for m, v in self.values.items()})

    def with_missing_as_zero(self) -> "Scores":
        """Add, with a value of 0, the queries that may have been left out because the run failed on them."""
        present = set(self.qids)
        unasked = () if self.coverage.asked_is_known else self.coverage.qrels_only
        missing = tuple(qid for qid in (*unasked, *self.coverage.model_found_nothing) if qid not in present)
        return self.with_zeros_for(missing) if missing else self

    def with_zeros_for(self, qids: Sequence[str]) -> "Scores":
        values = {m: np.append(v, np.zeros(len(qids))) for m, v in self.values.items()}
        return replace(self, qids=(*self.qids, *qids), values=values)


def name_with_depth(measure: str, runs: Iterable[Scores]) -> str:
    """Add the runs' depth to a measure with no cutoff, since map at depth 100 is not the map at 1,000 of papers."""
    depths = [] if "@" in measure else sorted({scores.depth for scores in runs if scores.depth})
    return f"{measure} (depth {', '.join(map(str, depths))})" if depths else measure


def mean_of(values: Floats) -> float | None:
    """Return the mean of the values that are not NaN. The sum is exact, so their order cannot matter."""
    known = values[~np.isnan(values)]
    return math.fsum(known.tolist()) / len(known) if len(known) else None


class Claim(NamedTuple):
    """One fact, with the judge's verdict on whether it is supported, and its reason."""

    claim: str
    reason: str
    supported: bool


class FailedVerdict(NamedTuple):
    """An answer that got no verdict for a measure, and why."""

    qid: str
    measure: str
    cause: str


@dataclass(frozen=True)
class Verdicts:
    """All that a chat model said about one run's answers."""

    source: str
    """The judge, as `model:NAME`."""
    claims: dict[str, dict[str, list[Claim]]] = field(default_factory=dict)
    """The judged claims, by measure and then by question."""
    failed: list[FailedVerdict] = field(default_factory=list)
    """The answers whose reply could not be used, or whose request was past the limit."""


@dataclass(frozen=True)
class Answers:
    """The text that a system generated for each question, and any verdicts on it."""

    texts: dict[str, str]
    verdicts: Verdicts | None = None

    def claims_of(self, qid: str) -> dict[str, list[Claim]]:
        """Return the claims of one answer, by measure."""
        by_measure = self.verdicts.claims if self.verdicts else {}
        return {measure: claims[qid] for measure, claims in by_measure.items() if qid in claims}

    def unjudged(self, measure: str) -> set[str]:
        """Return the questions whose answer got no verdict for the measure."""
        failed = self.verdicts.failed if self.verdicts else []
        return {failure.qid for failure in failed if failure.measure == measure}
