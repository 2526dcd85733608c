"""Rewrites each query with the user's function. Labels, rerankers and reports keep the original."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import NamedTuple

from ranktrial.core.records import Json, Query
from ranktrial.errors import EngineError, shorten
from ranktrial.retrieval.searcher import Retrieved, Searcher, StageTime
from ranktrial.runtime.journal import Journal, Stage
from ranktrial.runtime.user_code import UserFunction

REWRITE = "rewrite.function"
"""The rewriter's config key, which also names it among a query's requests."""


class Rewrite(NamedTuple):
    """The text to search for in place of a query's own."""

    text: str
    milliseconds: float
    is_from_earlier_run: bool = False


@dataclass(frozen=True)
class Rewriter:
    """The user's function that rewrites queries, with its settings."""

    function: UserFunction
    params: Json
    concurrency: int
    cached: bool

    def __post_init__(self) -> None:
        if mismatch := self.function.mismatch("", **self.params):
            raise self.function.signature_error("function(question, **params)", mismatch)

    def rewrites(self, queries: Sequence[Query], journal: Journal) -> dict[str, Rewrite]:
        """Return the rewrite of each query, by its id."""
        stage: Stage[Query, Rewrite] = Stage(
            REWRITE,
            [REWRITE, self.function.identity, self.params],
            lambda batch: list(map(self._rewrite, batch)),
            Rewrite,
            lambda earlier, fresh: earlier.text == fresh.text,
            self.concurrency,
            cached=self.cached,
            item_identity=lambda query: [query.id, query.text],
        )
        results = journal.results(stage, queries, "Rewriting")
        return {query.id: rewrite._replace(is_from_earlier_run=is_earlier) for query, rewrite, is_earlier in results}

    def _rewrite(self, query: Query) -> Rewrite:
        text, milliseconds = self.function.timed(query, query.text, **deepcopy(self.params))
        if not isinstance(text, str):
            raise EngineError(
                f"{REWRITE} gave {shorten(ascii(text), 100)} for query '{query.id}'. Return the text to search for."
            )
        return Rewrite(str(text), milliseconds)


def rewritten(queries: Sequence[Query], rewrites: Mapping[str, Rewrite]) -> list[Query]:
    """Return the queries with their texts replaced."""
    return [replace(query, text=rewrites[query.id].text) for query in queries]


@dataclass(frozen=True)
class RewrittenSearcher:
    """A search that passes the rewritten queries to another."""

    searcher: Searcher
    rewrites: Mapping[str, Rewrite]

    def search(self, queries: Sequence[Query], depth: int) -> Retrieved:
        retrieved = self.searcher.search(rewritten(queries, self.rewrites), depth)
        requests = {q.id: {REWRITE: self.rewrites[q.id].text, **retrieved.requests.get(q.id, {})} for q in queries}
        took = {qid: StageTime(one.milliseconds, one.is_from_earlier_run) for qid, one in self.rewrites.items()}
        return replace(retrieved, requests=requests).after("rewriting", took)
