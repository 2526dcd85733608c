"""The searcher that an index is: one template, run over the queries in cached batches."""

import json
import re
from collections.abc import Sequence
from functools import partial
from typing import Any

from ranktrial.backends.elastic.cluster import Cluster
from ranktrial.backends.elastic.msearch import MultiSearch
from ranktrial.backends.elastic.target import Target
from ranktrial.backends.elastic.template_search import TemplateSearch
from ranktrial.backends.elastic.ties import OVERRIDDEN, Found, PendingSearch
from ranktrial.core.records import Json, Query
from ranktrial.core.run import Run
from ranktrial.errors import counted, some_of
from ranktrial.retrieval.rankings import run_in_order
from ranktrial.retrieval.searcher import Retrieved
from ranktrial.runtime.cache import Cache
from ranktrial.runtime.fingerprint import fingerprint
from ranktrial.runtime.progress import Progress
from ranktrial.runtime.threads import batched, in_threads

_RESULTS_VERSION = 1
_MOST_IN_BATCH = 25
_HITS_IN_BATCH = 10_000
_SHOWN_NUMBERS = 4
# The same request can give another answer tomorrow.
_UNREPEATABLE = re.compile(r'"now\b|random_score|search_pipeline|"(?:script|terms)": \{[^{}]*(?:\{[^{}]*)?"id":')


class EngineSearcher:
    def __init__(
        self,
        search: TemplateSearch,
        cluster: Cluster,
        target: Target,
        cache: Cache,
        progress: Progress,
        exclude_self: bool = False,
    ) -> None:
        self._search = search
        self._multi_search = MultiSearch(cluster.client, target.name, global_statistics=not target.one_shard)
        self._concurrency = cluster.client.concurrency
        self._engine = [cluster.info.product, cluster.info.version]
        self._target = target
        self._cache = cache
        self._progress = progress
        self._exclude_self = exclude_self
        self._cacheable = target.uuid is not None and not _UNREPEATABLE.search(
            search.template.text + json.dumps(search.params)
        )
        self._asked = self._asked_again = 0

    def search(self, queries: Sequence[Query], depth: int) -> Retrieved:
        size = max(1, min(_MOST_IN_BATCH, _HITS_IN_BATCH // depth, len(queries) // self._concurrency))
        parts, unsettled = [], []
        with self._progress.task(f"Searching ({self._search.name})", len(queries)) as advance:
            for part, open_ended in in_threads(partial(self._batch, depth), batched(queries, size), self._concurrency):
                parts.append(part)
                unsettled += open_ended
                advance(len(part.run.qids))
        return Retrieved(
            Run.joined([part.run for part in parts]),
            {qid: took for part in parts for qid, took in part.milliseconds.items()},
            (f"the engine's own time (took) for each query's search, with {self._concurrency} running at once",),
            {qid: sent for part in parts for qid, sent in part.requests.items()},
            {qid for part in parts for qid in part.cached},
            {qid for part in parts for qid in part.unscored},
            self._warnings(self._search.body(queries[0], self._target, depth), unsettled),
        )

    def pending(self, query: Query, depth: int, by_id: bool = False) -> PendingSearch:
        body = self._search.body(query, self._target, depth)
        return PendingSearch(query.id, body, self._target, depth, query.id if self._exclude_self else None, by_id=by_id)

    def complete(self, searches: list[PendingSearch]) -> None:
        while waiting := [search for search in searches if search.found is None]:
            responses = self._multi_search.search([(f"query '{search.qid}'", search.request()) for search in waiting])
            for search, response in zip(waiting, responses, strict=True):
                search.take(response)

    def _batch(self, depth: int, queries: list[Query]) -> tuple[Retrieved, list[str]]:
        # Both ways give one ranking. Where most queries end in a long tie, sorting at once is cheaper.
        by_id = self._asked >= 50 and self._asked_again > self._asked / 3
        searches = [self.pending(query, depth, by_id) for query in queries]
        requests = {search.qid: {self._search.name: abridged(search.request())} for search in searches}
        keys = {search.qid: self._key(search) for search in searches} if self._cacheable else {}
        known = self._cache.get(list(keys.values()))
        found = {qid: Found(*known[key]) for qid, key in keys.items() if key in known}
        cached = set(found)
        fresh = [search for search in searches if search.qid not in cached]
        self.complete(fresh)
        found |= {search.qid: search.found for search in fresh if search.found}
        self._cache.put({key: found[qid] for qid, key in keys.items() if qid not in cached})
        if not by_id:
            self._asked += len(fresh)
            self._asked_again += sum(search.asked_again for search in fresh)
        run, unscored = run_in_order({query.id: found[query.id][:2] for query in queries})
        took = {query.id: found[query.id].milliseconds for query in queries}
        unsettled = [qid for qid, result in found.items() if result.unsettled]
        return Retrieved(run, took, (), requests, cached, unscored), unsettled

    def _key(self, search: PendingSearch) -> str:
        return fingerprint(_RESULTS_VERSION, self._engine, self._target.uuid, search.body, search.depth, search.exclude)

    def _warnings(self, body: Json, unsettled: list[str]) -> list[str]:
        warnings = []
        if overridden := [key for key in OVERRIDDEN if key in body]:
            warnings.append(
                f"{self._search.template.place} sets {some_of(overridden)}, which ranktrial overrides: "
                "search.depth sets the size, and only ids come back."
            )
        if unsettled:
            warnings.append(
                f"For {counted(len(unsettled), 'query', 'queries')} ({some_of(unsettled, 3)}), "
                f"ties or repeats run past the {self._target.window:,} hits that the engine returns, "
                "so the end of the list may not be repeatable."
            )
        return warnings


def abridged(node: Any) -> Any:
    if isinstance(node, dict):
        return {key: abridged(value) for key, value in node.items()}
    if not isinstance(node, list):
        return node
    if len(node) > 4 * _SHOWN_NUMBERS and isinstance(node[0], float):
        return [*node[:_SHOWN_NUMBERS], f"… {len(node) - _SHOWN_NUMBERS} more"]
    return [abridged(item) for item in node]
