"""Reranks the first hits of a search, with a local model, a hosted one or the user's function."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol, Self

from ranktrial.core.records import Json, Query, text_of
from ranktrial.core.run import Run
from ranktrial.core.warnings import warn
from ranktrial.errors import EngineError, InputError, counted, shorten, some_of
from ranktrial.retrieval.documents import ALL_FIELDS, DocumentSource, passages_in
from ranktrial.retrieval.searcher import Ranking, Retrieved, Searcher, StageTime, run_in_order
from ranktrial.runtime.cached_work import Journal, Stage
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

    def task_identity(self, query: Query, texts: Sequence[HitText]) -> list[Any]:
        """Return all that it reads to score these hits."""
        return [query.text, [text.key for text in texts]]

    @abstractmethod
    def score(self, query: Query, texts: Sequence[HitText]) -> Scored: ...


class PassageScorer(Protocol):
    """A model that scores texts for a question, such as a cross-encoder."""

    def score(self, question: str, texts: Sequence[str]) -> tuple[list[float], float, bool]:
        """Return a score for each text, the milliseconds that they took, and whether any came from a cache."""


@dataclass
class ModelReranker(Reranker):
    model: PassageScorer
    identity: Any = None
    concurrency: int = 1
    cached: bool = False

    def score(self, query: Query, texts: Sequence[HitText]) -> Scored:
        return Scored(*self.model.score(query.text, list(map(str, texts))))


class FunctionReranker(Reranker):
    reads_fields = True

    def __init__(self, function: UserFunction, params: Json, concurrency: int, cached: bool) -> None:
        if mismatch := function.mismatch("", [], **params):
            raise function.signature_error("function(question, documents, **params)", mismatch)
        self._function, self._params = function, params
        self.identity, self.concurrency, self.cached = ["rerank", function.identity, params], concurrency, cached

    def task_identity(self, query: Query, texts: Sequence[HitText]) -> list[Any]:
        return [*super().task_identity(query, texts), *self._function.query_identity(query, self.cached)]

    def score(self, query: Query, texts: Sequence[HitText]) -> Scored:
        given = list(texts)
        result, milliseconds = self._function.timed(query, given, **deepcopy(self._params))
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


_DOCUMENTS_AT_ONCE = 100_000
_RerankTask = tuple[Query, list[HitText]]


@dataclass(frozen=True)
class RerankedSearcher:
    """A search that reranks the top hits of another.

    A document scores as its best passage. The hits below `top_n`, and those with equal scores, keep their order.
    """

    searcher: Searcher
    reranker: Reranker
    source: DocumentSource
    top_n: int
    fields: Sequence[str]
    journal: Journal
    hits_first: bool = False
    """Whether to prefer the text that came with a hit, and ask the source only for hits that have none."""

    def search(self, queries: Sequence[Query], depth: int) -> Retrieved:
        retrieved = self.searcher.search(queries, depth)
        by_id, reranker = {query.id: query for query in queries}, self.reranker
        stage: Stage[_RerankTask, Scored] = Stage(
            "rerank",
            reranker.identity,
            self._score,
            Scored,
            _are_close,
            reranker.concurrency,
            cached=reranker.cached,
            item_identity=lambda task: reranker.task_identity(*task),
        )
        parts, took = [], {}
        textless: dict[str, None] = {}
        for block in retrieved.run.in_blocks(max(1, _DOCUMENTS_AT_ONCE // self.top_n)):
            ids = {qid: [doc for doc, _ in hits] for qid, hits in block.hits().items()}
            tasks = [(by_id[qid], texts) for qid, texts in self._texts(ids, retrieved)]
            rankings = {}
            for (query, texts), scored, is_earlier in self.journal.results(stage, tasks, "Reranking"):
                took[query.id] = StageTime(scored.milliseconds, is_earlier or scored.is_cached)
                rankings[query.id] = self._rerank(ids[query.id], texts, scored.scores)
                read = {text.id for text in texts if text}
                textless |= dict.fromkeys(doc for doc in ids[query.id][: self.top_n] if doc not in read)
            run, unscored = run_in_order(rankings)
            parts.append((run.in_columns() if retrieved.run.docs.is_column else run, unscored))
        run, unscored = Run.joined([run for run, _ in parts]), {qid for _, qids in parts for qid in qids}
        self._warn_of_textless(list(textless))
        return replace(retrieved, run=run, unscored=unscored).after("reranking", took)

    def _score(self, tasks: list[_RerankTask]) -> list[Scored]:
        return [self.reranker.score(query, texts) if texts else Scored([], 0.0) for query, texts in tasks]

    def _texts(self, ids: dict[str, list[str]], retrieved: Retrieved) -> Iterator[tuple[str, list[HitText]]]:
        """Yield each query's id, with the passages of its top hits."""

        def from_hits(qid: str, doc: str) -> list[HitText]:
            return self._texts_of(doc, retrieved.passages.get(qid, {}).get(doc, []))

        heads = {qid: docs[: self.top_n] for qid, docs in ids.items()}
        wanted: dict[str, None] = {}
        for qid, docs in heads.items():
            wanted |= dict.fromkeys(doc for doc in docs if not (self.hits_first and any(from_hits(qid, doc))))
        fields = [*self.fields, *(f"passages.{name}" for name in self.fields)]
        if self.reranker.reads_fields:
            fields = [ALL_FIELDS]
        sources = self.source.documents(list(wanted), fields) if wanted else {}
        stored = {doc: self._texts_of(doc, found) for doc, found in sources.items()}
        for qid, docs in heads.items():
            texts = []
            for doc in docs:
                source_texts, hit_texts = stored.get(doc, []), from_hits(qid, doc)
                first, second = (hit_texts, source_texts) if self.hits_first else (source_texts, hit_texts)
                # Take the first that has any text, or else the first that has any fields.
                texts += next(filter(any, (first, second)), first or second or [HitText("", doc)])
            if self.reranker.reads_fields:
                yield qid, texts
            elif docs and not any(texts):
                raise InputError(
                    f"rerank.fields: the hits of query '{qid}' have no {some_of(self.fields)}. "
                    "Name their text, or give the documents as dataset.corpus."
                )
            else:
                yield qid, list(filter(None, texts))

    def _texts_of(self, doc: str, sources: list[Json]) -> list[HitText]:
        """Return the texts of a document and its passages. If all are empty, one is kept for its fields."""
        parts = [*sources, *(source | part for source in sources for part in passages_in(source))]
        texts = [HitText(text_of(part, self.fields), doc, part) for part in parts]
        return list(filter(None, texts)) or texts[:1]

    def _rerank(self, ids: list[str], texts: list[HitText], scores: list[float]) -> Ranking:
        """Order the top hits by their best passage, and give the rest descending scores below theirs."""
        first, rest = ids[: self.top_n], ids[self.top_n :]
        best = dict.fromkeys(first, -math.inf)
        for text, score in zip(texts, scores, strict=True):
            best[text.id] = max(best[text.id], score)
        head = sorted(best, key=lambda doc: -best[doc])
        tail = (best[head[-1]] - step for step in range(1, len(rest) + 1))
        return [*head, *rest], [*(best[doc] for doc in head), *tail]

    def _warn_of_textless(self, docs: list[str]) -> None:
        if not docs:
            return
        if self.reranker.reads_fields:
            effect = "the function got an empty text for each"
        else:
            effect = "they rank last within the top_n"
        named = f"{counted(len(docs), 'document')} ({some_of(docs, 3)})"
        warn(f"rerank.fields: there is no {some_of(self.fields)} for {named}, so {effect}.")


def _are_close(one: Scored, other: Scored) -> bool:
    return all(math.isclose(a, b, rel_tol=1e-3, abs_tol=1e-6) for a, b in zip(one.scores, other.scores, strict=True))
