"""Gives each query its vector, for the searches that need one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from ranktrial.core.records import Query
from ranktrial.errors import InputError, counted, some_of
from ranktrial.neural.embedder import Embedder
from ranktrial.retrieval.searcher import Retrieved, Searcher, StageTime
from ranktrial.runtime.progress import Progress
from ranktrial.runtime.threads import batched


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
