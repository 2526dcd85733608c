"""Relevance labels, their sources, and how they are merged."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any, Literal, NamedTuple, get_args

import numpy as np
from numpy.typing import NDArray

from ranktrial.core.records import TrueSpan, Unlocated
from ranktrial.core.run import Ids, Ints
from ranktrial.core.scale import FOUR_GRADES, UNKNOWN, Scale, show_four_grades
from ranktrial.errors import InputError, did_you_mean

_CACHED_QUERIES = 8


class GradeColumns(Mapping[str, dict[str, float]]):
    """Many labels in columns, which read as {query: {document: grade}}.

    Query i owns the rows from `offsets[i]` to `offsets[i + 1]`, and has at least one.
    """

    def __init__(self, qids: list[str], offsets: Ints, docs: Ids, scale: list[float], codes: NDArray[Any]) -> None:
        """Give row i the grade `scale[codes[i]]`, so that equal grades share one Python object."""
        self.offsets, self.docs, self._codes = offsets, docs, codes
        self._scale = np.array(scale, object)
        self._numbers = {qid: number for number, qid in enumerate(qids)}
        self._grades_of = lru_cache(_CACHED_QUERIES)(self._read)

    def __reduce__(self) -> tuple[Any, ...]:
        return GradeColumns, (list(self), self.offsets, self.docs, self._scale.tolist(), self._codes)

    def __len__(self) -> int:
        return len(self._numbers)

    def __iter__(self) -> Iterator[str]:
        return iter(self._numbers)

    def __contains__(self, qid: object) -> bool:
        return qid in self._numbers

    def __getitem__(self, qid: str) -> dict[str, float]:
        return self._grades_of(self._numbers[qid])

    def best_grades(self) -> list[float]:
        """Return each query's highest grade, in the order of the queries."""
        return list(np.maximum.reduceat(self._scale.astype(float)[self._codes], self.offsets[:-1]).tolist())

    def distinct(self) -> set[float]:
        return set(self._scale[np.unique(self._codes)].tolist())

    def _read(self, number: int) -> dict[str, float]:
        rows = slice(*self.offsets[number : number + 2].tolist())
        return dict(zip(self.docs.taken(rows).as_list(), self._scale[self._codes[rows]].tolist(), strict=True))


Qrels = Mapping[str, dict[str, float]]
"""The grades by query id and document id."""
Pair = tuple[str, str]
"""A query id and a document id."""
HUMAN = "human"
MODEL = "model"
CLICKS = "clicks"
QUESTIONS, ANSWERS = "questions", "answers"
"""Two more ways for a model to stand behind a figure: it wrote the questions, or it judged the answers."""
ConflictRule = Literal["error", "last", "mean"]
CONFLICT_RULES = get_args(ConflictRule)
_USUAL_GRADES = frozenset(range(-2, 11))
_PRECEDENCE = {HUMAN: 2, MODEL: 1, CLICKS: 0}


def source_named(text: object, default: str = HUMAN) -> str:
    """Parse `human`, `model:NAME` or `clicks:MODEL` in any case, and return `default` for anything else."""
    kind, colon, name = str(text).strip().partition(":")
    if kind.lower() in (MODEL, CLICKS):
        return kind.lower() + colon + name
    return HUMAN if kind.lower() == HUMAN else default


def look_like_grades(numbers: Iterable[float]) -> bool:
    return all(number in _USUAL_GRADES for number in numbers)


def precedence(source: str) -> int:
    """Return a source's rank. Where two sources grade one pair, the higher rank wins."""
    return _PRECEDENCE[source.partition(":")[0]]


class ModelGrade(NamedTuple):
    """A grade as a model gave it, with its reason."""

    grade: float
    """The grade on the model's own scale."""
    source: str
    reason: str = ""
    top: float | None = None
    """The highest grade of that scale, where it is known."""


def judges_scale(given: Iterable[ModelGrade]) -> Scale:
    """Return the scale of a judge's grades. A function states no top, so its grades must show the scale."""
    tops = {max(one.grade, one.top or 0) for one in given}
    return FOUR_GRADES if show_four_grades(tops) and all(top == int(top) for top in tops) else UNKNOWN


@dataclass(frozen=True)
class Labels:
    """Graded documents, or true spans and reference answers. Beside spans, the graded documents are chunks."""

    qrels: Qrels = field(default_factory=dict)
    spans: dict[str, list[TrueSpan]] | None = None
    answers: dict[str, list[str]] = field(default_factory=dict)
    sources: dict[str, dict[str, str]] = field(default_factory=dict)
    """Who gave each grade, by query and document. A person's grades are not listed."""
    excluded: dict[str, set[str]] = field(default_factory=dict)
    """The documents that are taken out of each query's ranking before it is scored."""
    model_grades: dict[str, dict[str, ModelGrade]] = field(default_factory=dict)
    """The models' grades by query and document. `qrels` has them on the human scale, unless a person's wins."""
    writers: dict[str, str] = field(default_factory=dict)
    """The model that wrote each question, as `model:NAME`."""
    unlocated: list[Unlocated] = field(default_factory=list)
    scale: Scale = UNKNOWN
    are_truth: bool = False
    """Whether they are a reference run's top hits. No other hit is then unjudged: it is wrong."""
    rated_twice: Sequence[Sequence[float]] = ()
    """The grades of each pair that several copies of a sheet rate. `qrels` has their mean."""

    @property
    def is_empty(self) -> bool:
        return not (self.qrels or any(self.answers.values()) or any((self.spans or {}).values()))

    @property
    def count(self) -> int:
        """The number of graded pairs."""
        return len(self.qrels.docs) if isinstance(self.qrels, GradeColumns) else sum(map(len, self.qrels.values()))

    @property
    def has_human_grades(self) -> bool:
        return self.count > sum(map(len, self.sources.values()))

    def grades(self) -> set[float]:
        """Return the distinct grades."""
        if isinstance(self.qrels, GradeColumns):
            return self.qrels.distinct()
        return {grade for grades in self.qrels.values() for grade in grades.values()}

    @property
    def has_quotes(self) -> bool:
        """Whether any true span was given as a quote or a file's name, and not as offsets."""
        return any(truth.given for truths in (self.spans or {}).values() for truth in truths)

    @property
    def awaits_locating(self) -> bool:
        return any(not truth.locations for truths in (self.spans or {}).values() for truth in truths)

    def kinds_of_source(self, qids: Collection[str]) -> set[str]:
        """Return which of `model`, `clicks` and `questions` stand behind these queries' labels."""
        kinds: set[str] = set()
        if self.sources:
            sources = {source for qid in qids for source in self.sources.get(qid, {}).values()}
            kinds.update(source.partition(":")[0] for source in sources)
        if self.writers and not self.writers.keys().isdisjoint(qids):
            kinds.add(QUESTIONS)
        return kinds

    def source_of(self, qid: str, doc: str) -> str:
        return self.sources[qid].get(doc, HUMAN) if qid in self.sources else HUMAN

    def human_grades(self) -> dict[Pair, float]:
        return {
            (qid, doc): grade
            for qid, grades in self.qrels.items()
            for doc, grade in grades.items()
            if doc not in self.sources.get(qid, ())
        }

    def rated(self) -> Qrels:
        """Return the grades that a person or a model gave. Clicks are on no scale that those can be held against."""
        by_clicks = {
            qid: {doc for doc, source in sources.items() if source.startswith(CLICKS)}
            for qid, sources in self.sources.items()
        }
        if not any(by_clicks.values()):
            return self.qrels
        return {
            qid: {doc: grade for doc, grade in grades.items() if doc not in by_clicks.get(qid, ())}
            for qid, grades in self.qrels.items()
        }

    def by_people(self) -> Qrels:
        """Return the grades that a person gave."""
        return {
            qid: {doc: grade for doc, grade in grades.items() if doc not in self.sources.get(qid, ())}
            for qid, grades in self.qrels.items()
        }

    def models_alone(self) -> "Labels":
        """Return only the models' grades, including those that a person's grade overrode."""
        qrels, sources = {}, {}
        for qid, given in self.model_grades.items():
            qrels[qid] = {doc: one.grade for doc, one in given.items()}
            sources[qid] = {doc: one.source for doc, one in given.items()}
        grades = (one for given in self.model_grades.values() for one in given.values())
        return Labels(qrels, sources=sources, model_grades=self.model_grades, scale=judges_scale(grades))

    def regraded(self, new: Callable[[float], float], scale: Scale) -> "Labels":
        """Return the labels on another scale. The models' own grades stay as they gave them."""
        qrels = {qid: {doc: new(grade) for doc, grade in grades.items()} for qid, grades in self.qrels.items()}
        return replace(self, qrels=qrels, scale=scale)

    def judged_qids(self) -> list[str]:
        return list(self.qrels if self.spans is None else self.spans)

    def positive_qids(self) -> list[str]:
        """Return the queries that have something relevant to find."""
        if isinstance(self.qrels, GradeColumns):
            best = self.qrels.best_grades()
        else:
            best = [max(grades.values(), default=0) for grades in self.qrels.values()]
        graded = dict.fromkeys(qid for qid, grade in zip(self.qrels, best, strict=True) if grade > 0)
        if self.spans is None:
            return list(graded)
        return [qid for qid, truths in self.spans.items() if truths or qid in graded]

    def judged_ids(self) -> set[str]:
        return {doc for grades in self.qrels.values() for doc in grades}

    def relevant_ids(self) -> list[str]:
        return list(dict.fromkeys(doc for grades in self.qrels.values() for doc, grade in grades.items() if grade > 0))

    def without(self, qids: set[str]) -> "Labels":
        def others(by_query: Mapping[str, Any]) -> dict[str, Any]:
            return {qid: by_query[qid] for qid in by_query if qid not in qids}

        kept: dict[str, Any] = {name: others(value) for name, value in vars(self).items() if isinstance(value, Mapping)}
        return replace(self, **kept, unlocated=[one for one in self.unlocated if one.qid not in qids])

    def includes(self, other: "Labels") -> bool:
        """Return whether every grade and true span of `other` is among these labels."""

        def given(labels: Labels) -> set[tuple[str, object]]:
            spans = labels.spans or {}
            return {(qid, truth.given or truth.locations) for qid, truths in spans.items() for truth in truths}

        has_grades = all(grades.items() <= self.qrels.get(qid, {}).items() for qid, grades in other.qrels.items())
        return has_grades and given(other) <= given(self)


def check_conflict_rule(name: str) -> None:
    if name not in CONFLICT_RULES:
        raise InputError(f"Unknown conflicts rule '{name}'. {did_you_mean(str(name), CONFLICT_RULES)}")


class LabelConflict(Exception):
    """An error for a pair that already has another grade from the same kind of source."""

    def __init__(self, earlier: float) -> None:
        self.earlier = earlier


class LabelMerger:
    """A merger of labels, in which a person's grade wins over a model's, and that over one from clicks.

    The rule `conflicts` settles different grades from the same kind of source.
    """

    def __init__(self, conflicts: str = "error") -> None:
        check_conflict_rule(conflicts)
        self._qrels: dict[str, dict[str, float]] = {}
        self.labels = Labels(self._qrels)
        self.votes: dict[tuple[str, str], int] = {}
        """The number of ratings behind each grade that is a mean."""
        self._conflicts = conflicts

    def add_model_grade(self, qid: str, doc: str, given: ModelGrade, votes: int = 1) -> None:
        self.add(qid, doc, given.grade, given.source, votes)
        merged = given.grade if self.labels.source_of(qid, doc) == HUMAN else self.labels.qrels[qid][doc]
        self.labels.model_grades.setdefault(qid, {})[doc] = given._replace(grade=merged)

    def add(self, qid: str, doc: str, grade: float, source: str = HUMAN, votes: int = 1) -> None:
        grades = self._qrels.setdefault(qid, {})
        if doc in grades:
            lead = precedence(source) - precedence(self.labels.source_of(qid, doc))
            if lead < 0:
                return
            earlier_votes = self.votes.pop((qid, doc), 1)
            if lead == 0 and self._conflicts == "error" and grade != grades[doc]:
                raise LabelConflict(grades[doc])
            if lead == 0 and self._conflicts == "mean":
                # A running mean leaves equal grades exactly as they are.
                grade = grades[doc] + (grade - grades[doc]) * votes / (earlier_votes + votes)
                votes += earlier_votes
            self.labels.sources.get(qid, {}).pop(doc, None)
        grades[doc] = grade
        if source != HUMAN:
            self.labels.sources.setdefault(qid, {})[doc] = source
        if votes > 1:
            self.votes[qid, doc] = votes


def id_within(index: str, doc: str) -> str:
    """Return the id for a document whose own id is used in another index too."""
    return f"{index}/{doc}"
