"""Another search's first hits, ordered again by a model that reads them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Protocol

from ranktrial.core.records import Json, Query, text_of
from ranktrial.core.run import Run
from ranktrial.errors import InputError, some_of
from ranktrial.retrieval.documents import DocumentSource
from ranktrial.retrieval.rankings import Ranking, run_in_order
from ranktrial.retrieval.searcher import Retrieved, Searcher
from ranktrial.runtime.progress import Progress


class PassageScorer(Protocol):
    def score(self, question: str, texts: Sequence[str]) -> tuple[list[float], float]:
        """A score for each text, and the milliseconds that they took."""


@dataclass(frozen=True)
class RerankedSearcher:
    """A document scores as its best passage. The tail, and equal scores, keep their order."""

    searcher: Searcher
    scorer: PassageScorer
    source: DocumentSource
    top_n: int
    fields: Sequence[str]
    progress: Progress

    def search(self, queries: Sequence[Query], depth: int) -> Retrieved:
        retrieved = self.searcher.search(queries, depth)
        by_id = {query.id: query for query in queries}
        parts, took = [], {}
        with self.progress.task("Reranking", len(queries)) as advance:
            for block in retrieved.run.in_blocks():
                rankings = {}
                for qid, hits in block.hits().items():
                    rankings[qid], took[qid] = self._reranked(by_id[qid], [doc for doc, _ in hits])
                    advance(1)
                parts.append(run_in_order(rankings))
        run, unscored = Run.joined([run for run, _ in parts]), {qid for _, qids in parts for qid in qids}
        return replace(retrieved, run=run, unscored=unscored).after("reranking", took)

    def _reranked(self, query: Query, ids: list[str]) -> tuple[Ranking, float]:
        first, rest = ids[: self.top_n], ids[self.top_n :]
        sources = self.source.documents(first, [*self.fields, *(f"passages.{name}" for name in self.fields)])
        passages = [(doc, text) for doc in first for text in _texts(sources.get(doc, []), self.fields)]
        if ids and not passages:
            raise InputError(
                f"rerank.fields: the hits of query '{query.id}' have no {some_of(self.fields)}. Name their text."
            )
        scores, milliseconds = self.scorer.score(query.text, [text for _, text in passages])
        best = dict.fromkeys(first, -math.inf)
        for (doc, _), score in zip(passages, scores, strict=True):
            best[doc] = max(best[doc], score)
        head = sorted(best, key=lambda doc: -best[doc])
        tail = (best[head[-1]] - step for step in range(1, len(rest) + 1))
        return ([*head, *rest], [*(best[doc] for doc in head), *tail]), milliseconds


def _texts(sources: list[Json], fields: Sequence[str]) -> list[str]:
    parts = [*sources, *(source | passage for source in sources for passage in source.get("passages", ()))]
    return [text for part in parts if (text := text_of(part, fields))]
