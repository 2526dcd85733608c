"""Run one template over all the queries."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from ranktrial.backends.elastic.cluster import Cluster
from ranktrial.backends.elastic.msearch import MultiSearch
from ranktrial.backends.elastic.target import Target
from ranktrial.backends.elastic.ties import OVERRIDDEN, Found, PendingSearch, first_size
from ranktrial.backends.elastic.vectors import MOST_CANDIDATES, VectorField
from ranktrial.core.records import Json, Query
from ranktrial.core.run import Run
from ranktrial.errors import InputError, counted, some_of
from ranktrial.retrieval.rankings import run_in_order
from ranktrial.retrieval.templates import Template
from ranktrial.runtime.cache import Cache
from ranktrial.runtime.fingerprint import fingerprint
from ranktrial.runtime.progress import Progress
from ranktrial.runtime.threads import batched, in_threads

_RESULTS_VERSION = 1
_MOST_IN_BATCH = 25
_HITS_IN_BATCH = 10_000
_PASSAGES_PER_PARENT = 8
_SHOWN_NUMBERS = 4
# The same request can give another answer tomorrow.
_UNREPEATABLE = re.compile(r'"now\b|random_score|search_pipeline|"(?:script|terms)": \{[^{}]*(?:\{[^{}]*)?"id":')


@dataclass(frozen=True)
class Search:
    name: str
    template: Template
    params: Json
    depth: int

    def body(self, query: Query, target: Target) -> Json:
        def nearest(vector: Any, k: int | None = None, num_candidates: int | None = None, filter: Any = None) -> Json:
            return self._nearest(target, vector, k, num_candidates, filter)

        fields = {**query.fields, "id": query.id, "text": query.text}
        context = {"question": query.text, "vector": query.vector, "params": self.params, "query": fields}
        return self.template.render(context | {"nearest": nearest})

    def _nearest(self, target: Target, vector: Any, k: int | None, candidates: int | None, only: Any) -> Json:
        vectors = vectors_of(target, self.template)
        if any(n is not None and (type(n) is not int or not 1 <= n <= MOST_CANDIDATES) for n in (k, candidates)):
            raise InputError(
                f"k is {k} and num_candidates {candidates}. Give whole numbers from 1 to {MOST_CANDIDATES}."
            )
        if k and candidates and candidates < k:
            raise InputError(f"num_candidates ({candidates}) is below k ({k}). Raise it.")
        # k counts passages, and the list must keep its depth in parents.
        enough = first_size(self.depth) * (_PASSAGES_PER_PARENT if target.has_passages else 1)
        wanted = k or min(enough, candidates or MOST_CANDIDATES)
        return vectors.nearest(vector, wanted, candidates or min(MOST_CANDIDATES, max(100, 2 * wanted)), only)


def vectors_of(target: Target, template: Template) -> VectorField:
    if target.vectors is None:
        raise InputError(
            f"{template.place} searches vectors, and the index has none. Choose a model, such as embedding=minilm; "
            "or give the documents a 'vector'; or, on an existing index, set index.vector_field."
        )
    return target.vectors


@dataclass
class Retrieved:
    run: Run
    milliseconds: dict[str, float]
    requests: dict[str, Json]
    """By query, then by search, with long vectors cut short."""
    cached: set[str] = field(default_factory=set)
    warnings: list[str] = field(default_factory=list)


class Retriever:
    def __init__(
        self, cluster: Cluster, target: Target, cache: Cache, progress: Progress, exclude_self: bool = False
    ) -> None:
        self._searcher = MultiSearch(cluster.client, target.name, global_statistics=not target.one_shard)
        self._concurrency = cluster.client.concurrency
        self._engine = [cluster.info.product, cluster.info.version]
        self._target = target
        self._cache = cache
        self._progress = progress
        self._exclude_self = exclude_self
        self._asked = self._asked_again = 0

    def retrieve(self, search: Search, queries: Sequence[Query]) -> Retrieved:
        self._asked = self._asked_again = 0
        cacheable = self._target.uuid is not None and not _UNREPEATABLE.search(
            search.template.text + json.dumps(search.params)
        )
        size = max(1, min(_MOST_IN_BATCH, _HITS_IN_BATCH // search.depth, len(queries) // self._concurrency))
        parts, unsettled = [], []
        with self._progress.task(f"Searching ({search.name})", len(queries)) as advance:
            batches = batched(queries, size)
            for part, open_ended in in_threads(lambda b: self._batch(search, b, cacheable), batches, self._concurrency):
                parts.append(part)
                unsettled += open_ended
                advance(len(part.run.qids))
        warnings = []
        if overridden := [key for key in OVERRIDDEN if key in search.body(queries[0], self._target)]:
            warnings.append(
                f"{search.template.place} sets {some_of(overridden)}, which ranktrial overrides: "
                "search.depth sets the size, and only ids come back."
            )
        if unsettled:
            warnings.append(
                f"For {counted(len(unsettled), 'query', 'queries')} ({some_of(unsettled, 3)}), "
                "ties or repeats run past "
                f"the {self._target.window:,} hits that the engine returns, "
                "so the end of the list may not be repeatable."
            )
        return Retrieved(
            Run.joined([part.run for part in parts]),
            {qid: took for part in parts for qid, took in part.milliseconds.items()},
            {qid: sent for part in parts for qid, sent in part.requests.items()},
            {qid for part in parts for qid in part.cached},
            warnings,
        )

    def ask(self, search: Search, query: Query, by_id: bool = False) -> PendingSearch:
        body = search.body(query, self._target)
        return PendingSearch(
            query.id, body, self._target, search.depth, query.id if self._exclude_self else None, by_id=by_id
        )

    def _batch(self, search: Search, queries: list[Query], cacheable: bool) -> tuple[Retrieved, list[str]]:
        # Both ways give one ranking. Where most queries end in a long tie, sorting at once is cheaper.
        by_id = self._asked >= 50 and self._asked_again > self._asked / 3
        asks = [self.ask(search, query, by_id) for query in queries]
        requests = {ask.qid: {search.name: abridged(ask.request())} for ask in asks}
        keys = {ask.qid: self._key(ask) for ask in asks} if cacheable else {}
        known = self._cache.get(list(keys.values()))
        found = {qid: Found(*known[key]) for qid, key in keys.items() if key in known}
        cached = set(found)
        fresh = [ask for ask in asks if ask.qid not in cached]
        self.complete(fresh)
        found |= {ask.qid: ask.found for ask in fresh if ask.found}
        self._cache.put({key: found[qid] for qid, key in keys.items() if qid not in cached})
        if not by_id:
            self._asked += len(fresh)
            self._asked_again += sum(ask.asked_again for ask in fresh)
        run = run_in_order({query.id: found[query.id][:2] for query in queries})
        took = {query.id: found[query.id].milliseconds for query in queries}
        return Retrieved(run, took, requests, cached), [qid for qid, result in found.items() if result.unsettled]

    def complete(self, asks: list[PendingSearch]) -> None:
        while waiting := [ask for ask in asks if ask.found is None]:
            responses = self._searcher.search([(f"query '{ask.qid}'", ask.request()) for ask in waiting])
            for ask, response in zip(waiting, responses, strict=True):
                ask.take(response)

    def _key(self, ask: PendingSearch) -> str:
        return fingerprint(_RESULTS_VERSION, self._engine, self._target.uuid, ask.body, ask.depth, ask.exclude)


def abridged(node: Any) -> Any:
    if isinstance(node, dict):
        return {key: abridged(value) for key, value in node.items()}
    if not isinstance(node, list):
        return node
    if len(node) > 4 * _SHOWN_NUMBERS and isinstance(node[0], float):
        return [*node[:_SHOWN_NUMBERS], f"… {len(node) - _SHOWN_NUMBERS} more"]
    return [abridged(item) for item in node]
