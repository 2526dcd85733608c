"""The small records that datasets are made of."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ranktrial.errors import shorten

Json = dict[str, Any]
Qrels = dict[str, dict[str, float]]
"""Query id to document id to label."""


class Record(NamedTuple):
    """One document of a corpus. `fields` holds title, text, vector, passages and any others."""

    id: str
    fields: Json


@dataclass(frozen=True)
class Query:
    id: str
    text: str
    fields: Mapping[str, Any] = field(default_factory=dict)
    vector: list[float] | None = None


_SPAN_ID = re.compile(r"(.*):(\d{1,15})-(\d{1,15})", re.DOTALL)


class Span(NamedTuple):
    """Characters `start` up to but not including `end` of a file."""

    path: str
    start: int
    end: int

    @property
    def id(self) -> str:
        """The span as a document id, so that a ranking of spans is an ordinary run."""
        return f"{self.path}:{self.start}-{self.end}"

    @property
    def length(self) -> int:
        return self.end - self.start

    @classmethod
    def from_id(cls, doc_id: str) -> "Span | None":
        match = _SPAN_ID.fullmatch(doc_id)
        return cls(match[1], int(match[2]), int(match[3])) if match else None


@dataclass(frozen=True)
class Judgments:
    """What is known to be right: labelled documents, or true spans and reference answers."""

    qrels: Qrels = field(default_factory=dict)
    spans: dict[str, list[Span]] | None = None
    answers: dict[str, list[str]] = field(default_factory=dict)
    queries: list[Query] = field(default_factory=list)
    """The queries, where the same file holds their text."""

    def judged_qids(self) -> list[str]:
        return list(self.qrels if self.spans is None else self.spans)

    def positive_qids(self) -> list[str]:
        if self.spans is not None:
            return [qid for qid, spans in self.spans.items() if spans]
        return [qid for qid, labels in self.qrels.items() if max(labels.values(), default=0) > 0]

    def without(self, qids: set[str]) -> "Judgments":
        return Judgments(
            {qid: labels for qid, labels in self.qrels.items() if qid not in qids},
            None if self.spans is None else {q: s for q, s in self.spans.items() if q not in qids},
            {qid: answers for qid, answers in self.answers.items() if qid not in qids},
            [query for query in self.queries if query.id not in qids],
        )


def title_of(fields: Mapping[str, Any], width: int = 140) -> str:
    """What to call a document in a report: its title, or the start of its text."""
    candidates = (*(fields.get(name) for name in ("title", "name", "text")), *fields.values())
    text = next((value for value in candidates if isinstance(value, str) and value.strip()), "")
    return shorten(" ".join(text[: width * 4].split()), width)


def text_of(fields: Mapping[str, Any], names: Iterable[str]) -> str:
    """What a model reads of a document."""
    values = [value for name in names if (value := field_value(fields, name)) not in (None, "")]
    return " ".join(" ".join(map(str, v)) if isinstance(v, list) else str(v) for v in values).strip()


def field_value(fields: Mapping[str, Any], name: str) -> Any:
    """A dotted name reaches into objects."""
    if name in fields:
        return fields[name]
    head, _, rest = name.partition(".")
    return field_value(fields[head], rest) if rest and isinstance(fields.get(head), Mapping) else None
