"""The searcher that runs one template on an index, and the cache of its results.

A result is cached under everything that it depends on, and only if its search is known to be pure: the same request to
the same index must give the same hits. The cache pays: it halves the time of a repeated sweep. Other results go into
the journal, so that an interrupted job resumes.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import cycle, islice
from typing import Any, NamedTuple

import msgspec

from ranktrial.backends.elastic.client import Client
from ranktrial.backends.elastic.cluster import Cluster, IndexState, outside_settings
from ranktrial.backends.elastic.msearch import MultiSearch
from ranktrial.backends.elastic.target import Target
from ranktrial.backends.elastic.templates import TemplateSearch
from ranktrial.backends.elastic.ties import PendingSearch, VerbatimSearch, sizing_of
from ranktrial.backends.elastic.vectors import HIT_LIMIT
from ranktrial.core.records import Json, Query, as_list, entries, entries_ending
from ranktrial.core.warnings import note
from ranktrial.errors import some_of
from ranktrial.retrieval.searcher import HitList, Retrieved, abridged, are_alike, gather
from ranktrial.runtime.cache import Cache
from ranktrial.runtime.cached_work import CachedWork, Journal, Stage
from ranktrial.runtime.files import fingerprint
from ranktrial.runtime.work import Progress, batched

_MOST_IN_BATCH = 25
_HITS_IN_BATCH = 10_000
_WARMING_SEARCHES = 300
_RESULTS_VERSION = 2
_CLONING_SETTINGS = ("blocks.", "resize.", "routing.allocation.initial_recovery.")
"""Settings that cloning adds and removes. They do not affect the results."""

_PURE_BODY_KEYS = {
    "size", "from", "min_score", "track_total_hits", "track_scores", "timeout", "explain", "highlight", "aggs",
    "aggregations", "_source", "fields", "docvalue_fields", "stored_fields", "collapse", HIT_LIMIT,
}  # fmt: skip
_PURE_LEAF_QUERIES = {
    "match", "match_all", "match_none", "match_phrase", "match_phrase_prefix", "match_bool_prefix", "multi_match",
    "combined_fields", "query_string", "simple_query_string", "intervals", "term", "terms_set", "range", "exists",
    "prefix", "wildcard", "regexp", "fuzzy", "ids", "rank_feature", "distance_feature", "geo_distance", "script",
    "span_term", "span_near", "span_or", "span_first", "span_not",
}  # fmt: skip
_INNER_QUERIES = {
    "bool": ("must", "should", "filter", "must_not"),
    "dis_max": ("queries",),
    "boosting": ("positive", "negative"),
    "constant_score": ("filter",),
    "nested": ("query",),
    "script_score": ("query",),
}
_FUNCTION_KEYS = {
    "weight", "field_value_factor", "script_score", "boost", "max_boost", "score_mode", "boost_mode", "min_score",
    "_name",
}  # fmt: skip
_DECAYS = {"gauss", "exp", "linear"}

_TEXT_OR_COMMENT = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|//[^\n]*|/\*.*?\*/""", re.DOTALL)
_CLASS_OR_CALL = re.compile(r"\b[A-Z]\w*(?=\s*\.)|\b\w+(?=\s*\()|\bnew\b|::")
_PURE_IN_SCRIPTS = {
    "if", "for", "while", "return", "Math", "Float", "Double", "Integer", "Long", "abs", "min", "max", "pow", "sqrt",
    "exp", "ln", "log", "log10", "log1p", "floor", "ceil", "round", "size", "length", "isEmpty", "get", "getValue",
    "contains", "containsKey", "equals", "field", "intBitsToFloat", "saturation", "sigmoid", "cosineSimilarity",
    "dotProduct", "l1norm", "l2norm",
}  # fmt: skip

_NOW = re.compile(r"\bnow\b")
_COMPUTED_AT_SEARCH = {"semantic_text", "semantic", "lookup"}


def is_pure(body: Json, has_dates: bool) -> bool:
    """Return whether a body's hits are known to depend only on the body and the index.

    `has_dates` says whether the index has a date field, on which the word "now" means the current time.
    """
    values = (item for _, value in entries(body) for item in as_list(value))
    if has_dates and any(isinstance(value, str) and _NOW.search(value) for value in values):
        return False
    return _has_pure_scripts(body) and all(_is_pure_part(key, value) for key, value in body.items())


def _is_self_contained(index: IndexState) -> bool:
    """Return whether an index's hits depend on nothing but its own settings, mappings and documents."""
    scripts = [value for name, value in index.settings.items() if name.endswith("script.source")]
    return (
        not (index.has_search_pipeline or outside_settings(index) or _types_in(index) & _COMPUTED_AT_SEARCH)
        and all(map(_is_pure_script, scripts))
        and _has_pure_scripts(index.mappings)
    )


def _types_in(index: IndexState) -> set[str]:
    return {value for key, value in entries(index.mappings) if key == "type" and isinstance(value, str)}


def _is_pure_part(key: str, value: Any) -> bool:
    if key in ("query", "post_filter"):
        return _are_pure_queries(value)
    if key == "knn":
        return _is_pure_knn(value)
    if key == "sort":
        return _has_pure_filters(value)
    if key == "rescore":
        return all(map(_is_pure_rescorer, as_list(value)))
    return key in _PURE_BODY_KEYS


def _are_pure_queries(queries: Any) -> bool:
    return all(
        isinstance(query, dict) and all(_is_pure_query(kind, keys) for kind, keys in query.items())
        for query in as_list(queries)
    )


def _is_pure_query(kind: str, keys: Any) -> bool:
    if not isinstance(keys, dict):
        return False
    if kind in _INNER_QUERIES:
        return all(_are_pure_queries(keys.get(name)) for name in _INNER_QUERIES[kind])
    if kind == "terms":  # An object in place of the list is a lookup in another document.
        return not any(isinstance(value, dict) for value in keys.values())
    if kind == "function_score":
        return _is_pure_function(keys)
    return _is_pure_knn(keys) if kind == "knn" else kind in _PURE_LEAF_QUERIES


def _is_pure_function(function: Any) -> bool:
    def is_pure_entry(key: str, value: Any) -> bool:
        if key in ("query", "filter"):
            return _are_pure_queries(value)
        if key == "functions":
            return all(map(_is_pure_function, as_list(value)))
        if key in _DECAYS:  # With no origin, a date decays from the present.
            return any(name == "origin" and origin is not None for name, origin in entries(value))
        return key in _FUNCTION_KEYS

    return isinstance(function, dict) and all(is_pure_entry(key, value) for key, value in function.items())


def _is_pure_knn(knn: Any) -> bool:
    return _has_pure_filters(knn) and all(key != "query_vector_builder" for key, _ in entries(knn))


def _is_pure_rescorer(rescorer: Any) -> bool:
    if not isinstance(rescorer, dict) or not rescorer.keys() <= {"window_size", "query"}:
        return False
    query = rescorer.get("query")
    return isinstance(query, dict) and _are_pure_queries(query.get("rescore_query"))


def _has_pure_filters(node: Any) -> bool:
    return all(_are_pure_queries(value) for key, value in entries(node) if key in ("filter", "nested_filter"))


def _has_pure_scripts(node: Any) -> bool:
    scripts = (value for key, value in entries_ending(node, "script") if key == "script" or key.endswith("_script"))
    # A script query and a script sort hold the script itself one level down.
    return all(_is_pure_script(s) for s in scripts if not (isinstance(s, dict) and "script" in s))


def _is_pure_script(script: Any) -> bool:
    """Return whether a script is inline, and uses nothing but arithmetic and the document's values."""
    if isinstance(script, dict) and script.get("lang") == "knn":
        return True
    if isinstance(script, dict):
        script = script.get("source") if script.get("lang", "painless") in ("painless", "expression") else None
    if not isinstance(script, str):
        return False
    code = _TEXT_OR_COMMENT.sub("", script)
    return set(_CLASS_OR_CALL.findall(code)) <= _PURE_IN_SCRIPTS


class _CachedHits(NamedTuple):
    """The first four fields of a hit list, which are all that the cache stores."""

    ids: list[str]
    scores: list[Any]
    milliseconds: Any
    remarks: list[str]


@dataclass(frozen=True)
class ResultCache:
    """The cache of results, with the keys for one state of one index."""

    store: Cache
    index_key: str
    has_dates: bool

    @classmethod
    def of(cls, cache: Cache, cluster: Cluster, index: IndexState) -> "ResultCache | None":
        """Return the cache for this index, or None if its results depend on something that cannot be seen."""
        if not (index.identity and _is_self_contained(index)):
            return None
        revision = cluster.revision(index.name)
        if revision is None:
            return None
        settings = {name: value for name, value in index.settings.items() if not name.startswith(_CLONING_SETTINGS)}
        key = fingerprint(_RESULTS_VERSION, cluster.info, index.identity, settings, index.mappings, revision)
        return cls(cache, key, any(kind.startswith("date") for kind in _types_in(index)))

    def key(self, search: PendingSearch | VerbatimSearch) -> str | None:
        """Return the search's key, or None if its hits may depend on more than its request and the index."""
        # A verbatim search keeps the engine's own order of ties, which changes as segments merge.
        if isinstance(search, VerbatimSearch) or not is_pure(search.body, self.has_dates):
            return None
        ordered_body = msgspec.Raw(msgspec.json.encode(search.body))  # The order of a sort's keys matters.
        return fingerprint(self.index_key, ordered_body, search.depth, search.sizing, sorted(search.query.excluded))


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
        self._sender = sender_for(cluster.client, target, search.verbatim)
        self._cluster = cluster
        self._target = target
        self._cache = cache
        self._progress = progress
        self._journal = journal or Journal(progress, enabled=False)
        self._asked = self._asked_again = 0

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
        if isinstance(sample, PendingSearch) and (overridden := sample.overridden()):
            note(f"{search.place} sets {some_of(overridden)}, which ranktrial overrides to get ids down to the depth.")
        return gather(search.name, search.place, timed, results)

    def warm_up(self, queries: Sequence[Query], depth: int) -> None:
        """Send some searches untimed, unless their results are cached. A new index and a new JVM are slow at first."""
        key = self._cache and self._cache.key(self.pending(queries[0], depth))
        if self._cache and key and self._cache.store.get([key], _CachedHits):
            return
        for batch in batched(islice(cycle(queries), _WARMING_SEARCHES), _MOST_IN_BATCH):
            self._sender.search([(f"query '{query.id}'", self.pending(query, depth).request()) for query in batch])

    def _identity(self, sample: PendingSearch | VerbatimSearch) -> list[Any]:
        """Return what identifies this search in the journal. The sample's body stands for a stored template."""
        search, target = self._search, self._target
        index = [self._cluster.client.url, target.name, target.indexes, target.built and target.built.identity]
        template = [search.template.text, search.params, search.mustache, search.size, search.verbatim, sample.body]
        kind = "engine, in its own order" if target.is_live and not search.verbatim else "engine"
        return [kind, index, target.id_field, target.rated and target.rated.by_query, template, sample.depth]

    def pending(self, query: Query, depth: int, by_id: bool = False) -> PendingSearch | VerbatimSearch:
        """Render a query's search, without sending it."""
        search, target = self._search, self._target
        body = search.body(self._cluster.client, query, target, depth)
        if search.verbatim:
            return VerbatimSearch(query, body, target, depth, search.size)
        return PendingSearch(query, body, target, depth, sizing_of(body, target, search.size), by_id)

    def hit_lists(self, queries: Sequence[Query], depth: int) -> list[HitList]:
        """Return each query's hit list, from the cache or else from one batch of searches."""
        # The ranking is the same either way. If many lists end in a tie, sorting by id at once saves a second request.
        by_id = self._asked >= 50 and self._asked_again > self._asked / 3
        searches = [self.pending(query, depth, by_id) for query in queries]
        requests = {search.query.id: search.request() for search in searches}
        cache = self._cache
        work: CachedWork[PendingSearch | VerbatimSearch, HitList] = CachedWork(
            lambda batch: completed(batch, self._sender, [requests[search.query.id] for search in batch]),
            cache.key if cache else lambda search: None,
            cache.store if cache else None,
            _CachedHits,
            encode=lambda hits: _CachedHits(hits.ids, hits.scores, hits.milliseconds, hits.remarks),
            decode=lambda entry: HitList(*entry)._replace(cached=True),
            batch=len(searches),
        )
        found = [
            hits._replace(request=abridged(requests[search.query.id])) for search, hits, _ in work.results(searches)
        ]
        if not by_id:
            self._asked += sum(not hits.cached for hits in found)
            self._asked_again += sum(search.asked_again for search in searches if isinstance(search, PendingSearch))
        return found


def sender_for(client: Client, target: Target, verbatim: bool) -> MultiSearch:
    """Return a sender of searches whose hits have what it takes to give them their ids."""
    hit_keys = [key for key, needed in (("_source", target.reads_source), ("_index", target.rated)) if needed]
    return MultiSearch(client, target.name, not target.one_shard, hit_keys, verbatim)


def completed(
    searches: list[PendingSearch | VerbatimSearch], sender: MultiSearch, first_requests: Sequence[Json]
) -> list[HitList]:
    """Send requests until every search has its hit list."""
    waiting, requests = searches, first_requests
    while waiting:
        numbered = waiting[0].target.numbered
        named = [
            (f"query '{search.query.id}'", numbered.asking(request) if numbered else request)
            for search, request in zip(waiting, requests, strict=True)
        ]
        for search, response in zip(waiting, sender.search(named), strict=True):
            search.take(response)
        waiting = [search for search in waiting if search.found is None]
        requests = [search.request() for search in waiting]
    return [search.found for search in searches if search.found is not None]
