"""What is known to be right, and who said so."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from ranktrial.core.records import Span
from ranktrial.errors import InputError, did_you_mean

Qrels = dict[str, dict[str, float]]
"""Query id to document id to grade."""
HUMAN = "human"
CLICKS = "clicks"
CONFLICT_RULES = ("error", "last", "mean")
_USUAL_GRADES = frozenset(range(-2, 11))
_PRECEDENCE = {HUMAN: 2, "model": 1, CLICKS: 0}


def source_named(text: object) -> str:
    """`model:NAME` or `clicks:MODEL`, in any case. Whatever else a file calls its source is a person."""
    kind, colon, name = str(text).strip().partition(":")
    return kind.lower() + colon + name if kind.lower() in ("model", CLICKS) else HUMAN


def look_like_grades(numbers: Iterable[float]) -> bool:
    return all(number in _USUAL_GRADES for number in numbers)


def precedence(source: str) -> int:
    return _PRECEDENCE[source.partition(":")[0]]


@dataclass(frozen=True)
class Labels:
    """Graded documents, or true spans and reference answers."""

    qrels: Qrels = field(default_factory=dict)
    spans: dict[str, list[Span]] | None = None
    answers: dict[str, list[str]] = field(default_factory=dict)
    sources: dict[str, dict[str, str]] = field(default_factory=dict)
    """By query and document, of the grades that no person gave."""
    excluded: dict[str, set[str]] = field(default_factory=dict)
    """By query: documents that are taken out of a ranking before it is scored."""

    @property
    def is_empty(self) -> bool:
        return not (self.qrels or self.answers) and self.spans is None

    def kinds_of_source(self, qids: Iterable[str]) -> set[str]:
        """Of these queries' grades that no person gave: `model`, `clicks`, both or neither."""
        return {source.partition(":")[0] for qid in qids for source in set(self.sources.get(qid, {}).values())}

    def source_of(self, qid: str, doc: str) -> str:
        return self.sources[qid].get(doc, HUMAN) if qid in self.sources else HUMAN

    def judged_qids(self) -> list[str]:
        return list(self.qrels if self.spans is None else self.spans)

    def positive_qids(self) -> list[str]:
        if self.spans is not None:
            return [qid for qid, spans in self.spans.items() if spans]
        return [qid for qid, grades in self.qrels.items() if max(grades.values(), default=0) > 0]

    def relevant_ids(self) -> list[str]:
        return list(dict.fromkeys(doc for grades in self.qrels.values() for doc, grade in grades.items() if grade > 0))

    def without(self, qids: set[str]) -> "Labels":
        def others(by_query: dict[str, Any]) -> dict[str, Any]:
            return {qid: value for qid, value in by_query.items() if qid not in qids}

        spans = None if self.spans is None else others(self.spans)
        return Labels(others(self.qrels), spans, others(self.answers), others(self.sources), others(self.excluded))

    def includes(self, other: "Labels") -> bool:
        spans = self.spans or {}
        return all(grades.items() <= self.qrels.get(qid, {}).items() for qid, grades in other.qrels.items()) and all(
            set(true) <= set(spans.get(qid, ())) for qid, true in (other.spans or {}).items()
        )


def check_conflict_rule(name: str) -> None:
    if name not in CONFLICT_RULES:
        raise InputError(f"Unknown conflicts rule '{name}'. {did_you_mean(str(name), CONFLICT_RULES)}")


class LabelConflict(Exception):
    def __init__(self, earlier: float) -> None:
        self.earlier = earlier


class LabelMerger:
    """A person's grade wins over a model's, and that over one from clicks. `conflicts` settles those of one kind."""

    def __init__(self, conflicts: str = "error") -> None:
        check_conflict_rule(conflicts)
        self.labels = Labels()
        self.votes: dict[tuple[str, str], int] = {}
        """For a grade that is the mean of several, how many."""
        self._conflicts = conflicts

    def add(self, qid: str, doc: str, grade: float, source: str = HUMAN, votes: int = 1) -> None:
        grades = self.labels.qrels.setdefault(qid, {})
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
    """For a document whose id another index uses too."""
    return f"{index}/{doc}"
