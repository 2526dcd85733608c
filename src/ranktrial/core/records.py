"""The small records that datasets are made of."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ranktrial.core.json_values import field_value
from ranktrial.errors import shorten

Json = dict[str, Any]
TERMS_FIELD = "vector_terms"
"""The field of a document or a query that holds its sparse vector."""


@dataclass(frozen=True)
class Input:
    """Where something was read from."""

    path: str
    sha256: str | None = None
    """None if the input is not a file, such as a dict, a data frame or an ir_datasets id."""


IN_MEMORY = Input("(in memory)")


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
    excluded: frozenset[str] = frozenset()
    """Documents that a search must leave out, while still returning as many hits as were asked for."""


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


def title_of(fields: Mapping[str, Any], width: int = 140) -> str:
    """Return what a report calls a document: its title, or else the start of its text."""
    candidates = (*(fields.get(name) for name in ("title", "name", "text")), *fields.values())
    text = next((value for value in candidates if isinstance(value, str) and value.strip()), "")
    return shorten(" ".join(text[: width * 4].split()), width)


def text_of(fields: Mapping[str, Any], names: Iterable[str]) -> str:
    """Join the named fields of a document into the text that a model reads."""
    parts = []
    for name in names:
        value = field_value(fields, name)
        if value not in (None, ""):
            parts.append(" ".join(map(str, value)) if isinstance(value, list) else str(value))
    return " ".join(parts).strip()


def feature_name(term: str) -> str:
    """Replace each dot in a sparse vector's term with a full-width one, since the engines read a dot as a path."""
    return term.replace(".", "\uff0e")
