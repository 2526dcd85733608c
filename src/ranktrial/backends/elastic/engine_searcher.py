"""The searcher that an index is: one template, run over the queries in cached batches."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from ranktrial.backends.elastic.cluster import Cluster
from ranktrial.backends.elastic.msearch import MultiSearch
from ranktrial.backends.elastic.result_cache import ResultCache
from ranktrial.backends.elastic.sizing import sizing_of
from ranktrial.backends.elastic.target import Target
from ranktrial.backends.elastic.template_search import TemplateSearch
from ranktrial.backends.elastic.ties import PendingSearch
from ranktrial.core.records import Query
from ranktrial.core.run import Run
from ranktrial.errors import counted, some_of
from ranktrial.retrieval.rankings import run_in_order
from ranktrial.retrieval.searcher import Retrieved
from ranktrial.runtime.progress import Progress
from ranktrial.runtime.threads import batched, in_threads

_MOST_IN_BATCH = 25
_HITS_IN_BATCH = 10_000
_SHOWN_NUMBERS = 4


class EngineSearcher:
    def __init__(
        self,
        search: TemplateSearch,
        cluster: Cluster,
        target: Target,
        progress: Progress,
        cache: ResultCache | None = None,
    ) -> None:
        self._search = search
        hit_keys = [key for key, needed in (("_source", target.reads_source), ("_index", target.rated)) if needed]
        self._multi_search = MultiSearch(cluster.client, target.name, not target.one_shard, hit_keys)
        self._concurrency = cluster.client.concurrency
        self._target = target
        self._cache = cache
        self._progress = progress
        self._asked = self._asked_again = 0

    def search(self, queries: Sequence[Query], depth: int) -> Retrieved:
        size = max(1, min(_MOST_IN_BATCH, _HITS_IN_BATCH // depth, len(queries) // self._concurrency))
        parts: list[Retrieved] = []
        remarks: dict[str, list[str]] = {}
        with self._progress.task(f"Searching ({self._search.name})", len(queries)) as advance:
            for part, remarked in in_threads(partial(self._batch, depth), batched(queries, size), self._concurrency):
                parts.append(part)
                remarks |= remarked
                advance(len(part.run.qids))
        return Retrieved(
            Run.joined([part.run for part in parts]),
            {qid: took for part in parts for qid, took in part.milliseconds.items()},
            (f"the engine's own time (took) for each query's search, with {self._concurrency} running at once",),
            {qid: sent for part in parts for qid, sent in part.requests.items()},
            {qid for part in parts for qid in part.cached},
            {qid for part in parts for qid in part.unscored},
            self.warnings(self.pending(queries[0], depth), remarks),
        )

    def pending(self, query: Query, depth: int, by_id: bool = False) -> PendingSearch:
        body = self._search.body(query, self._target, depth)
        return PendingSearch(query, body, self._target, depth, sizing_of(body, self._target, self._search.size), by_id)

    def complete(self, searches: list[PendingSearch]) -> None:
        while waiting := [search for search in searches if search.found is None]:
            responses = self._multi_search.search(
                [(f"query '{search.query.id}'", search.request()) for search in waiting]
            )
            for search, response in zip(waiting, responses, strict=True):
                search.take(response)

    def _batch(self, depth: int, queries: list[Query]) -> tuple[Retrieved, dict[str, list[str]]]:
        # Both ways give one ranking. Where most queries end in a long tie, sorting at once is cheaper.
        by_id = self._asked >= 50 and self._asked_again > self._asked / 3
        searches = [self.pending(query, depth, by_id) for query in queries]
        requests = {search.query.id: {self._search.name: abridged(search.request())} for search in searches}
        keys = self._cache.keys(searches) if self._cache else {}
        cached = self._cache.get(keys) if self._cache else {}
        fresh = [search for search in searches if search.query.id not in cached]
        self.complete(fresh)
        found = {search.query.id: search.found for search in fresh if search.found}
        if self._cache:
            self._cache.put(keys, found)
        found |= cached
        if not by_id:
            self._asked += len(fresh)
            self._asked_again += sum(search.asked_again for search in fresh)
        run, unscored = run_in_order({query.id: found[query.id][:2] for query in queries})
        took = {query.id: found[query.id].milliseconds for query in queries}
        remarks = {query.id: found[query.id].remarks for query in queries}
        return Retrieved(run, took, (), requests, set(cached), unscored), remarks

    def warnings(self, sample: PendingSearch, remarks: dict[str, list[str]]) -> list[str]:
        """`remarks` are by query."""
        place, warnings = self._search.template.place, []
        if overridden := sample.overridden():
            warnings.append(
                f"{place} sets {some_of(overridden)}, which ranktrial overrides: "
                "search.depth sets the size, and only ids come back."
            )
        for remark in dict.fromkeys(remark for listed in remarks.values() for remark in listed):
            qids = [qid for qid, listed in remarks.items() if remark in listed]
            warnings.append(f"{place}: for {counted(len(qids), 'query', 'queries')} ({some_of(qids, 3)}), {remark}")
        return warnings


def abridged(node: Any) -> Any:
    if isinstance(node, dict):
        return {key: abridged(value) for key, value in node.items()}
    if not isinstance(node, list):
        return node
    if len(node) > 4 * _SHOWN_NUMBERS and isinstance(node[0], float):
        return [*node[:_SHOWN_NUMBERS], f"… {len(node) - _SHOWN_NUMBERS} more"]
    return [abridged(item) for item in node]
