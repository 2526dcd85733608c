"""Rerankers, which score a query's hits again: a local model, a hosted one or the user's function."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence, Set
from copy import deepcopy
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, Self

from ranktrial.core.records import Json, Query
from ranktrial.errors import EngineError, counted, shorten
from ranktrial.runtime.user_code import UserFunction


class HitText(str):
    """The text of a hit. It also gives the hit's `id`, and its fields as a dict does."""

    id: str
    fields: Json

    def __new__(cls, text: str, doc: str = "", fields: Json | None = None) -> Self:
        self = super().__new__(cls, text)
        self.id, self.fields = doc, {"title": "", "text": text, **(fields or {}), "id": doc}
        return self

    def __getitem__(self, key: Any) -> Any:
        return self.fields[key] if isinstance(key, str) else super().__getitem__(key)

    def get(self, key: str, default: Any = None) -> Any:
        return self.fields.get(key, default)

    @property
    def key(self) -> str:
        """The text and the fields as one string, for cache keys."""
        return ascii([str(self), self.fields])


class Scored(NamedTuple):
    """A reranker's scores for one query's texts."""

    scores: list[float]
    milliseconds: float
    is_cached: bool = False


class Reranker(ABC):
    """Anything that scores a query's hits by reading them."""

    identity: Any = None
    """Everything that affects its scores, for the journal. With None, the journal keeps none of them."""
    concurrency = 1
    cached = False
    reads_fields = False
    """Whether it gets every field of a hit, and also the hits that have no text."""

    @abstractmethod
    def score(self, query: Query, texts: Sequence[HitText]) -> Scored: ...


class PassageScorer(Protocol):
    """A model that scores texts for a question, such as a cross-encoder."""

    def score(self, question: str, texts: Sequence[str]) -> tuple[list[float], float, bool]:
        """Return a score for each text, the milliseconds that they took, and whether any came from a cache."""


@dataclass
class ModelReranker(Reranker):
    """A reranker that is a local or hosted model."""

    model: PassageScorer
    identity: Any = None
    concurrency: int = 1
    cached: bool = False

    def score(self, query: Query, texts: Sequence[HitText]) -> Scored:
        return Scored(*self.model.score(query.text, list(map(str, texts))))


class FunctionReranker(Reranker):
    """A reranker that is the user's function."""

    reads_fields = True

    def __init__(self, function: UserFunction, params: Json, concurrency: int, cached: bool) -> None:
        if mismatch := function.mismatch("", [], **params):
            raise function.signature_error("function(question, documents, **params)", mismatch)
        self._function, self._params = function, params
        self.identity, self.concurrency, self.cached = ["rerank", function.identity, params], concurrency, cached

    def score(self, query: Query, texts: Sequence[HitText]) -> Scored:
        given = list(texts)
        result, milliseconds = self._function.timed(query, query.text, given, **deepcopy(self._params))
        scores = _as_scores(result)
        if list(map(id, given)) != list(map(id, texts)):
            fault = "changed the list of documents"
        elif scores is None or len(scores) != len(texts):
            fault = f"gave {shorten(ascii(result), 100)} for {counted(len(texts), 'document')}"
        else:
            return Scored(scores, milliseconds)
        raise EngineError(
            f"{self._function.key} {fault} of query '{query.id}'. Return one number for each, in the order given."
        )


def _as_scores(result: Any) -> list[float] | None:
    """Return a function's result as scores, or None if it is not a sequence of numbers."""
    if not isinstance(result, Iterable) or isinstance(result, str | Mapping | Set):
        return None
    try:
        scores = [math.nan if isinstance(item, str) else float(item) for item in result]
    except (TypeError, ValueError):
        return None
    return None if any(map(math.isnan, scores)) else scores
