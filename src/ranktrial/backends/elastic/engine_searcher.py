"""Searches an index with one template, in batches. Results are cached, or else journalled so that a job resumes."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from ranktrial.backends.elastic.cluster import Cluster
from ranktrial.backends.elastic.msearch import MultiSearch
from ranktrial.backends.elastic.result_cache import CachedHits, ResultCache
from ranktrial.backends.elastic.sizing import sizing_of
from ranktrial.backends.elastic.target import Target
from ranktrial.backends.elastic.template_search import TemplateSearch
from ranktrial.backends.elastic.ties import PendingSearch
from ranktrial.backends.elastic.verbatim import VerbatimSearch, difference_from_production
from ranktrial.core.records import Json, Query
from ranktrial.errors import some_of
from ranktrial.retrieval.answers import TOP, HitList, abridged, are_alike, gather
from ranktrial.retrieval.searcher import Retrieved
from ranktrial.runtime.cached_work import CachedWork
from ranktrial.runtime.journal import Journal, Stage
from ranktrial.runtime.progress import Progress
from ranktrial.runtime.threads import spread

_MOST_IN_BATCH = 25
_HITS_IN_BATCH = 10_000
_TRIED_BOTH_WAYS = 20


class EngineSearcher:
    """One named search on Elasticsearch or OpenSearch."""

    def __init__(
        self,
        search: TemplateSearch,
        cluster: Cluster,
        target: Target,
        progress: Progress,
        cache: ResultCache | None = None,
        journal: Journal | None = None,
    ) -> None:
        self._search = search
        hit_keys = [key for key, needed in (("_source", target.reads_source), ("_index", target.rated)) if needed]
        self._multi_search = MultiSearch(cluster.client, target.name, not target.one_shard, hit_keys, search.verbatim)
        self._cluster = cluster
        self._target = target
        self._cache = cache
        self._progress = progress
        self._journal = journal or Journal(progress, enabled=False)
        self._asked = self._asked_again = 0
        self._expects_ties = False

    def search(self, queries: Sequence[Query], depth: int) -> Retrieved:
        search, concurrency = self._search, self._cluster.client.concurrency
        sample = self.pending(queries[0], depth)
        is_cached = self._cache is not None and self._cache.key(sample) is not None
        stage = Stage(
            search.place,
            None if is_cached else self._identity(sample),
            partial(self.hit_lists, depth=depth),
            HitList,
            are_alike,
            # While some threads read their replies, others keep the engine busy.
            2 * concurrency if concurrency > 1 else 1,
            batch=max(1, min(_MOST_IN_BATCH, _HITS_IN_BATCH // depth, len(queries) // concurrency)),
            cached=search.cached,
        )
        timed = f"the engine's own time (took) for each query's search, with {concurrency} running at once"
        results = self._journal.results(stage, queries, f"Searching ({search.name})")
        retrieved = gather(search.name, search.place, timed, results)
        return replace(retrieved, warnings=[*self.warnings(sample), *retrieved.warnings])

    def _identity(self, sample: PendingSearch | VerbatimSearch) -> list[Any]:
        """Return what identifies this search in the journal. The sample's body stands for a stored template."""
        search, target = self._search, self._target
        index = [self._cluster.client.url, target.name, target.indexes, target.built and target.built.identity]
        template = [search.template.text, search.params, search.mustache, search.size, search.verbatim, sample.body]
        return ["engine", index, target.id_field, target.rated and target.rated.by_query, template, sample.depth]

    def pending(self, query: Query, depth: int, by_id: bool = False) -> PendingSearch | VerbatimSearch:
        """Render a query's search, without sending it."""
        search, target = self._search, self._target
        body = search.body(self._cluster.client, query, target, depth)
        if search.verbatim:
            return VerbatimSearch(query, body, target, depth, search.size)
        return PendingSearch(
            query, body, target, depth, sizing_of(body, target, search.size), by_id, self._expects_ties
        )

    def hit_lists(self, queries: Sequence[Query], depth: int) -> list[HitList]:
        """Return each query's hit list, from the cache or else from one batch of searches."""
        # The ranking is the same either way. If lists often end in a tie, ask for more hits; if most do, sort by id.
        if not self._expects_ties and self._asked_again > self._asked / 10:
            self._expects_ties, self._asked, self._asked_again = True, 0, 0
        by_id, expected_ties = self._asked >= 50 and self._asked_again > self._asked / 3, self._expects_ties
        searches = [self.pending(query, depth, by_id) for query in queries]
        requests = {search.query.id: search.request() for search in searches}
        cache = self._cache
        work: CachedWork[PendingSearch | VerbatimSearch, HitList] = CachedWork(
            partial(self._complete, requests=requests),
            cache.key if cache else lambda search: None,
            cache.store if cache else None,
            CachedHits,
            encode=lambda hits: CachedHits(hits.ids, hits.scores, hits.milliseconds, hits.remarks),
            decode=lambda entry: HitList(*entry)._replace(cached=True),
            batch=len(searches),
        )
        found = [
            hits._replace(request=abridged(requests[search.query.id])) for search, hits, _ in work.results(searches)
        ]
        if not by_id and expected_ties == self._expects_ties:
            self._asked += sum(not hits.cached for hits in found)
            self._asked_again += sum(search.asked_again for search in searches if isinstance(search, PendingSearch))
        return found

    def _complete(self, searches: list[PendingSearch | VerbatimSearch], requests: dict[str, Json]) -> list[HitList]:
        """Send requests until every search has its hit list. `requests` holds the first of each, by query id."""
        waiting = searches
        while waiting:
            if numbered := self._target.numbered:
                requests = {qid: numbered.asking(request) for qid, request in requests.items()}
            named = [(f"query '{search.query.id}'", requests[search.query.id]) for search in waiting]
            for search, response in zip(waiting, self._multi_search.search(named), strict=True):
                search.take(response)
            waiting = [search for search in waiting if search.found is None]
            requests = {search.query.id: search.request() for search in waiting}
        return [search.found for search in searches if search.found is not None]

    def warnings(self, sample: PendingSearch | VerbatimSearch) -> list[str]:
        """Warn of the keys of the template that are not sent as written."""
        overridden = [] if isinstance(sample, VerbatimSearch) else sample.overridden()
        if not overridden:
            return []
        return [
            f"{self._search.place} sets {some_of(overridden)}, which ranktrial overrides: "
            "search.depth sets the size, and only ids come back."
        ]

    def production_warnings(self, queries: Sequence[Query], depth: int) -> list[str]:
        """Search a few queries both as usual and verbatim, and warn if their top tens differ."""
        if self._search.verbatim:
            return []
        tried = spread(queries, _TRIED_BOTH_WAYS)
        verbatim = replace(self._search, verbatim=True, size=None)
        verbatim_searcher = EngineSearcher(verbatim, self._cluster, self._target, self._progress)
        difference = difference_from_production(self._top_ids(tried, depth), verbatim_searcher._top_ids(tried, depth))
        if difference:
            return [f"{self._search.place}: {difference}"]
        self._progress.note(
            f"{self._search.place}: all {len(tried)} top tens tried are the same as with search.verbatim."
        )
        return []

    def _top_ids(self, queries: Sequence[Query], depth: int) -> dict[str, list[str]]:
        hit_lists = self.hit_lists(queries, depth)
        return {query.id: hits.ids[: min(depth, TOP)] for query, hits in zip(queries, hit_lists, strict=True)}
