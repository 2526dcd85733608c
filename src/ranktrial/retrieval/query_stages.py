"""What happens to a query before it is searched: the user's function rewrites it, and a model embeds it.

Labels, rerankers and reports keep the original query.
"""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import NamedTuple

from ranktrial.core.records import Json, Query
from ranktrial.errors import EngineError, InputError, counted, shorten, some_of
from ranktrial.models.embedding import Embedder
from ranktrial.retrieval.searcher import Retrieved, Searcher, StageTime
from ranktrial.runtime.cached_work import Journal, Stage
from ranktrial.runtime.user_code import UserFunction
from ranktrial.runtime.work import Progress, batched

REWRITE = "rewrite.function"
"""The rewriter's config key, which also names it among a query's requests."""


class Rewrite(NamedTuple):
    """The text to search for in place of a query's own."""

    text: str
    milliseconds: float
    is_from_earlier_run: bool = False


@dataclass(frozen=True)
class Rewriter:
    function: UserFunction
    params: Json
    concurrency: int
    cached: bool

    def __post_init__(self) -> None:
        if mismatch := self.function.mismatch("", **self.params):
            raise self.function.signature_error("function(question, **params)", mismatch)

    def rewrites(self, queries: Sequence[Query], journal: Journal) -> dict[str, Rewrite]:
        stage: Stage[Query, Rewrite] = Stage(
            REWRITE,
            [REWRITE, self.function.identity, self.params],
            lambda batch: list(map(self._rewrite, batch)),
            Rewrite,
            lambda earlier, fresh: earlier.text == fresh.text,
            self.concurrency,
            cached=self.cached,
            item_identity=lambda query: [query.id, query.text, *self.function.query_identity(query, self.cached)],
        )
        results = journal.results(stage, queries, "Rewriting")
        return {query.id: rewrite._replace(is_from_earlier_run=is_earlier) for query, rewrite, is_earlier in results}

    def _rewrite(self, query: Query) -> Rewrite:
        text, milliseconds = self.function.timed(query, **deepcopy(self.params))
        if not isinstance(text, str):
            raise EngineError(
                f"{REWRITE} gave {shorten(ascii(text), 100)} for query '{query.id}'. Return the text to search for."
            )
        return Rewrite(str(text), milliseconds)


def rewritten(queries: Sequence[Query], rewrites: Mapping[str, Rewrite]) -> list[Query]:
    return [replace(query, text=rewrites[query.id].text) for query in queries]


@dataclass(frozen=True)
class RewrittenSearcher:
    searcher: Searcher
    rewrites: Mapping[str, Rewrite]

    def search(self, queries: Sequence[Query], depth: int) -> Retrieved:
        retrieved = self.searcher.search(rewritten(queries, self.rewrites), depth)
        requests = {q.id: {REWRITE: self.rewrites[q.id].text, **retrieved.requests.get(q.id, {})} for q in queries}
        took = {qid: StageTime(one.milliseconds, one.is_from_earlier_run) for qid, one in self.rewrites.items()}
        return replace(retrieved, requests=requests).after("rewriting", took)


@dataclass(frozen=True)
class VectorSearcher:
    """A search that adds each query's vector before it calls another."""

    searcher: Searcher
    vectors: Mapping[str, list[float] | None]
    times: Mapping[str, StageTime]
    """The time that each vector took. It is empty if they came with the data, or another search counts them."""

    def search(self, queries: Sequence[Query], depth: int) -> Retrieved:
        retrieved = self.searcher.search([replace(query, vector=self.vectors[query.id]) for query in queries], depth)
        return retrieved.after("its share of a batch of embeddings", self.times) if self.times else retrieved


def with_query_vectors(
    queries: Sequence[Query], embedder: Embedder | None, dimensions: int | None, progress: Progress
) -> tuple[list[Query], dict[str, StageTime]]:
    """Return the queries, each with a vector that fits the index, and the time that each vector took."""
    ready, took = list(queries), {}
    if embedder is not None:
        ready = []
        with progress.task("Embedding the queries", len(queries)) as advance:
            for batch in batched(queries, 256):
                for query, embedded in zip(batch, embedder.queries([query.text for query in batch]), strict=True):
                    ready.append(replace(query, vector=embedded.vector.tolist()))
                    took[query.id] = StageTime(embedded.milliseconds, embedded.is_cached)
                advance(len(batch))
    without_vector = [query.id for query in ready if query.vector is None]
    if without_vector:
        raise InputError(
            f"The search needs vectors, and there is none for {counted(len(without_vector), 'query', 'queries')} "
            f"({some_of(without_vector, 3)}). Choose a model, such as embedding=minilm, or give each query a 'vector'."
        )
    for query in ready:
        if dimensions and len(query.vector or ()) != dimensions:
            raise InputError(
                f"Query '{query.id}' has a vector of {counted(len(query.vector or ()), 'dimension')}, "
                f"the documents {dimensions}. Embed both with one model."
            )
    return ready, took
