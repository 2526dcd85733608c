"""What comes before and after the searches: embedding the questions, fusing and reranking."""

import math
from collections.abc import Sequence
from dataclasses import replace

from ranktrial.backends.elastic.engine_searcher import Retrieved
from ranktrial.backends.elastic.index_documents import DocumentStore
from ranktrial.core.records import Json, Query, text_of
from ranktrial.core.run import Run
from ranktrial.errors import InputError, counted, some_of
from ranktrial.neural.cross_encoder import CrossEncoder
from ranktrial.neural.embedder import Embedder
from ranktrial.retrieval.fusion import Fusion
from ranktrial.retrieval.rankings import cut_to, run_in_order
from ranktrial.runtime.progress import Progress
from ranktrial.runtime.threads import batched


def with_query_vectors(
    queries: Sequence[Query], embedder: Embedder | None, dimensions: int | None, progress: Progress
) -> tuple[list[Query], dict[str, float]]:
    """The queries, each with a vector that fits the index, and the milliseconds that each took."""
    ready, took = list(queries), {}
    if embedder is not None:
        ready = []
        with progress.task("Embedding the queries", len(queries)) as advance:
            for batch in batched(queries, 256):
                for query, embedded in zip(batch, embedder.queries([query.text for query in batch]), strict=True):
                    ready.append(replace(query, vector=embedded.vector.tolist()))
                    took[query.id] = embedded.milliseconds
                advance(len(batch))
    if bare := [query.id for query in ready if query.vector is None]:
        raise InputError(
            f"The search needs vectors, and there is none for {counted(len(bare), 'query', 'queries')} "
            f"({some_of(bare, 3)}). Choose a model, such as embedding=minilm, or give each query a 'vector'."
        )
    for query in ready:
        if dimensions and len(query.vector or ()) != dimensions:
            raise InputError(
                f"Query '{query.id}' has a vector of {counted(len(query.vector or ()), 'dimension')}, "
                f"the documents {dimensions}. Embed both with one model."
            )
    return ready, took


def fused(parts: Sequence[Retrieved], fusion: Fusion, depth: int) -> Retrieved:
    qids = parts[0].run.qids
    return Retrieved(
        cut_to(fusion.apply([part.run for part in parts]), depth),
        {qid: sum(part.milliseconds[qid] for part in parts) for qid in qids},
        {qid: {name: body for part in parts for name, body in part.requests[qid].items()} for qid in qids},
        set.intersection(*(part.cached for part in parts)),
        [warning for part in parts for warning in part.warnings],
    )


def reranked(
    retrieved: Retrieved,
    queries: Sequence[Query],
    reranker: CrossEncoder,
    store: DocumentStore,
    progress: Progress,
    *,
    top_n: int,
    fields: Sequence[str],
) -> Retrieved:
    """A document scores as its best passage. The tail, and equal scores, keep their order."""
    questions = {query.id: query.text for query in queries}
    parts, took = [], dict(retrieved.milliseconds)
    with progress.task("Reranking", len(queries)) as advance:
        for block in retrieved.run.in_blocks():
            rankings: dict[str, tuple[list[str], Sequence[float | None]]] = {}
            for qid, hits in block.hits().items():
                ids = [doc for doc, _ in hits]
                sources = store.sources(ids[:top_n], [*fields, *(f"passages.{name}" for name in fields)])
                passages = [(doc, text) for doc in ids[:top_n] for text in _texts(sources.get(doc, []), fields)]
                if ids and not passages:
                    raise InputError(
                        f"rerank.fields: the hits of query '{qid}' have no {some_of(fields)}. Name their text."
                    )
                scores, milliseconds = reranker.score(questions[qid], [text for _, text in passages])
                best = dict.fromkeys(ids[:top_n], -math.inf)
                for (doc, _), score in zip(passages, scores, strict=True):
                    best[doc] = max(best[doc], score)
                head = sorted(best, key=lambda doc: -best[doc])
                tail = (best[head[-1]] - step for step in range(1, len(ids) - len(head) + 1))
                rankings[qid] = [*head, *ids[top_n:]], [*(best[doc] for doc in head), *tail]
                took[qid] += milliseconds
                advance(1)
            parts.append(run_in_order(rankings))
    return replace(retrieved, run=Run.joined(parts), milliseconds=took)


def _texts(sources: list[Json], fields: Sequence[str]) -> list[str]:
    parts = [*sources, *(source | passage for source in sources for passage in source.get("passages", ()))]
    return [text for part in parts if (text := text_of(part, fields))]
