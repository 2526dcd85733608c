"""Questions to an index about the words of a saved request. They are all searches, so the right to read is enough.

A word is looked for by the request's own clauses, so their fields, analyzers, synonyms and fuzziness all count.
"""

import json
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cached_property

from ranktrial.backends.elastic.clauses import WITH_TYPOS, Filter, Matching, SavedRequest, TextClause, within
from ranktrial.backends.elastic.cluster import Cluster, path_of
from ranktrial.backends.elastic.fields import TEXT_TYPES, mapped_fields, text_fields
from ranktrial.backends.elastic.msearch import MultiSearch, Response, is_hybrid
from ranktrial.backends.elastic.searcher import completed, sender_for
from ranktrial.backends.elastic.target import IndexDocuments, Target
from ranktrial.backends.elastic.ties import PendingSearch, VerbatimSearch, sizing_of
from ranktrial.core.records import Json, Query, as_list
from ranktrial.retrieval.searcher import is_abridged
from ranktrial.runtime.work import batched

_OPTIONS_THAT_FIND_WORDS = ("analyzer", "fuzziness", "prefix_length", "max_expansions", "fuzzy_transpositions")
_VECTOR_TYPES = {"dense_vector", "knn_vector", "sparse_vector", "rank_features", "rank_vectors"}
_MOST_FIELD_CLAUSES = 200
"""An engine may refuse a query of over 1,024 terms, and a word may have several in each field."""
_MOST_PASSAGES = 100
_LOOKALIKES = 12
_NAME_PREFIX = "ranktrial:"


@dataclass
class Probed:
    """One document, as one request sees it. If it has several passages, this is what any of them has."""

    sources: list[Json] = field(default_factory=list)
    words: set[str] = field(default_factory=set)
    failed: list[Filter] = field(default_factory=list)
    matches: bool | None = None
    """Whether it matches the whole query, or None if that cannot be asked again."""


@dataclass(frozen=True)
class _SearchedFields:
    """The fields that some clauses search, and what is known of words in them."""

    names: list[str]
    """The text fields, with wildcards expanded."""
    in_source: list[str]
    """The fields of a document's source whose words they hold."""
    counts: dict[str, int | None] = field(default_factory=dict)

    @cached_property
    def own(self) -> list[str]:
        """The fields, without those that analyse another of them in a second way."""
        return [name for name in self.names if name.rpartition(".")[0] not in self.names]


class IndexProbe:
    def __init__(self, cluster: Cluster, target: Target, verbatim: bool) -> None:
        self.documents = IndexDocuments(cluster, target)
        self._client, self._target, self._verbatim = cluster.client, target, verbatim
        self._types = cluster.field_caps(target.name).fields
        self._texts = {name for name, kinds in self._types.items() if TEXT_TYPES & kinds.keys() and name[0] != "_"}
        indexes = [target.built] if target.built else cluster.describe(target.name, needed=False)
        mapped = (pair for index in indexes for pair in mapped_fields(index.mappings))
        self._copies = {name: as_list(mapping["copy_to"]) for name, mapping in mapped if "copy_to" in mapping}
        self._ranker = sender_for(cluster.client, target, verbatim)
        self._sender = MultiSearch(cluster.client, target.name, False, ["_source", "_index", "matched_queries"])
        self._searched: dict[str, _SearchedFields] = {}
        vectors = [name for name, kinds in self._types.items() if _VECTOR_TYPES & kinds.keys()]
        self._with_source = {"_source": {"excludes": vectors}} | target.also_returning_ids({})

    def rankings(self, searches: Sequence[tuple[Query, Json]], depth: int) -> list[list[str]]:
        """Send each body as a job would, and return the ids of its hits."""
        target = self._target
        pending: list[PendingSearch | VerbatimSearch] = [
            VerbatimSearch(query, body, target, depth, None)
            if self._verbatim
            else PendingSearch(query, body, target, depth, sizing_of(body, target, None))
            for query, body in searches
        ]
        return [hits.ids for hits in completed(pending, self._ranker, [search.request() for search in pending])]

    def searched_fields(self, request: SavedRequest) -> list[str]:
        """Return the fields of a document's source in which the request looks for words."""
        return self._fields_of(request).in_source

    def _in_source(self, name: str) -> list[str]:
        parent = name.rpartition(".")[0]
        own = parent if self._holds_values(parent) else name
        return [own, *(source for source, targets in self._copies.items() if own in targets)]

    def _holds_values(self, name: str) -> bool:
        return name in self._types and not {"object", "nested"} & self._types[name].keys()

    def is_text(self, name: str) -> bool:
        """Return whether a field can be searched for words as it is mapped."""
        return bool(TEXT_TYPES & self._types.get(name, {}).keys()) and all(
            caps["searchable"] for caps in self._types[name].values()
        )

    def counts(self, request: SavedRequest, words: Iterable[str]) -> dict[str, int | None]:
        """Return how many documents have each word. A stop word, of which the analyzer leaves nothing, has None."""
        searched, words = self._fields_of(request), list(dict.fromkeys(words))
        new = [word for word in words if word not in searched.counts]
        totals = self._totals(request, [self._having(request, word) for word in new])
        found: dict[str, int | None] = dict(zip(new, totals, strict=True))
        unknown = [word for word in new if not found[word]]
        with_no_token = self._totals(request, [self._if_no_token(request, word) for word in unknown])
        found |= {word: None for word, total in zip(unknown, with_no_token, strict=True) if total}
        searched.counts.update(found)
        return {word: searched.counts[word] for word in words}

    def probe(self, request: SavedRequest, words: Sequence[str], docs: Sequence[str]) -> dict[str, Probed]:
        """Return which of the words each document has, and which filters it fails. Those not indexed are left out."""
        filters = [one for one in request.filters if one.passing]
        checks = {f"filter {number}": one.passing or {} for number, one in enumerate(filters)}
        can_replay = "query" in request.body and not (is_abridged(request.body) or is_hybrid(request.body))
        if can_replay:
            checks["query"] = request.body["query"]
        groups = [checks]
        for some in batched(words, max(1, _MOST_FIELD_CLAUSES // max(1, len(self._fields_of(request).names)))):
            groups.append({f"word {word}": self._having(request, word) for word in some})
        if len(self._fields_of(request).names) * len(words) < _MOST_FIELD_CLAUSES // 2:
            groups = [{name: query for group in groups for name, query in group.items()}]
        size = min(self._target.window, len(docs) * _MOST_PASSAGES)
        bodies = [{"query": self._naming(group, docs), "size": size} | self._with_source for group in groups]
        found, passed = dict[str, Probed](), dict[str, set[str]]()
        for number, response in enumerate(self._search(request, bodies)):
            for hit in response.hits.hits:
                for doc in set(docs).intersection(self.documents.names_of(hit)):
                    passed.setdefault(doc, set()).update(hit.matched_queries or ())
                    if number == 0:
                        found.setdefault(doc, Probed()).sources.append(hit.source or {})
        for doc, one in found.items():
            names = {name.removeprefix(_NAME_PREFIX) for name in passed[doc]}
            one.words = {word for word in words if f"word {word}" in names}
            one.failed = [kept for number, kept in enumerate(filters) if f"filter {number}" not in names]
            one.matches = "query" in names if can_replay else None
        return found

    def lookalikes(self, request: SavedRequest, near: Sequence[str], exact: Sequence[str], beside: str) -> list[Json]:
        """Return a few documents with a word close to one of `near`, or with all the words of one of `exact`.

        They also have a word of `beside`, unless that is empty.
        """
        choices = [self._in_own_fields(request, text, WITH_TYPOS) for text in near]
        choices += [self._in_own_fields(request, text, {"operator": "and"}) for text in exact]
        context = [self._in_own_fields(request, beside, {})] if beside else []
        room = max(1, _MOST_FIELD_CLAUSES // (4 * max(1, len(self._fields_of(request).own))))
        queries = [{"bool": {"must": [{"dis_max": {"queries": some}}, *context]}} for some in batched(choices, room)]
        return self._sources(request, queries, _LOOKALIKES)

    def with_word_elsewhere(self, request: SavedRequest, word: str) -> list[Json]:
        """Return a few documents that have the word in a text field that the request does not search."""
        searched = self.searched_fields(request)
        others = [name for name in self._text_fields if name not in searched]
        options = {"query": word, "operator": "and", "lenient": True}
        queries = [{"multi_match": options | {"fields": some}} for some in batched(others, _MOST_FIELD_CLAUSES)]
        return self._sources(request, queries, _LOOKALIKES // 4)

    def tokens(self, request: SavedRequest, text: str) -> list[tuple[int, int]]:
        """Return where the tokens of a text start and end. Unlike _analyze, this needs only the right to read."""
        names = self._fields_of(request).own[:1]
        body = {"doc": dict.fromkeys(self.searched_fields(request)[:1], text), "fields": names, "payloads": False}
        index = next(iter(self._target.indexes), self._target.name)
        reply = self._client.request("POST", f"{path_of(index)}/_termvectors", body)
        vectors = reply.json().get("term_vectors", {}).values() if reply.ok else ()
        tokens = (token for vector in vectors for term in vector["terms"].values() for token in term.get("tokens", ()))
        return sorted({(token["start_offset"], token["end_offset"]) for token in tokens})

    @cached_property
    def _text_fields(self) -> list[str]:
        return text_fields(self._types)

    def _matching(self, request: SavedRequest) -> list[Matching]:
        """Return the request's clauses for words. One that has none, such as a vector search, gets every text field."""
        every = self._text_fields[:_MOST_FIELD_CLAUSES] if not request.matching else []
        return request.matching or [Matching(TextClause("multi_match", every or ["*"], "", {}), (), ())]

    def _fields_of(self, request: SavedRequest) -> _SearchedFields:
        key = json.dumps([self._word_query(one, "") for one in self._matching(request)])
        if key not in self._searched:
            patterns = dict.fromkeys(name for one in self._matching(request) for name in one.clause.fields)
            names = dict.fromkeys(name for pattern in patterns for name in self._types if fnmatchcase(name, pattern))
            texts = [name for name in names if name in self._texts]
            keywords = [name for name in names if "keyword" in self._types[name] and name[0] != "_"]
            in_source = dict.fromkeys(source for name in (*texts, *keywords) for source in self._in_source(name))
            self._searched[key] = _SearchedFields(texts, list(in_source))
        return self._searched[key]

    def _word_query(self, matching: Matching, word: str) -> Json:
        clause = matching.clause
        options = {key: clause.options[key] for key in _OPTIONS_THAT_FIND_WORDS if key in clause.options}
        if "prefix" in clause.kind + str(clause.options.get("type")) and clause.text.rstrip().endswith(word):
            options["type"] = "bool_prefix"
        query = {"query": word, "fields": clause.fields, "operator": "and", "lenient": True}
        return within(matching.paths, {"multi_match": query | options})

    def _having(self, request: SavedRequest, word: str) -> Json:
        queries = {
            json.dumps(query): query for query in (self._word_query(one, word) for one in self._matching(request))
        }
        return {"bool": {"should": list(queries.values())}}

    def _if_no_token(self, request: SavedRequest, word: str) -> Json:
        analyzer = {key: value for key, value in self._matching(request)[0].clause.options.items() if key == "analyzer"}
        options = {"query": word, "operator": "and", "zero_terms_query": "all"} | analyzer
        in_each = [{"match": {name: options}} for name in self._fields_of(request).own[:_MOST_FIELD_CLAUSES]]
        return within(self._matching(request)[0].paths, {"bool": {"filter": in_each or {"match_none": {}}}})

    def _in_own_fields(self, request: SavedRequest, text: str, options: Json) -> Json:
        names = self._fields_of(request).own[:_MOST_FIELD_CLAUSES]
        query = {"multi_match": {"query": text, "fields": names} | options} if names else {"match_none": {}}
        return within(self._matching(request)[0].paths, query)

    def _naming(self, queries: dict[str, Json], docs: Collection[str]) -> Json:
        """Return a query for the documents, whose hits name the queries that they match."""
        named = [{"constant_score": {"filter": query, "_name": _NAME_PREFIX + name}} for name, query in queries.items()]
        return {"bool": {"filter": self.documents.query_for(list(docs)), "should": named}}

    def _totals(self, request: SavedRequest, queries: Sequence[Json]) -> list[int]:
        bodies = [{"query": query, "size": 0, "track_total_hits": True} for query in queries]
        return [response.hits.total.value if response.hits.total else 0 for response in self._search(request, bodies)]

    def _sources(self, request: SavedRequest, queries: Sequence[Json], size: int) -> list[Json]:
        bodies = [{"query": query, "size": size, "track_total_hits": False} | self._with_source for query in queries]
        return [hit.source or {} for response in self._search(request, bodies) for hit in response.hits.hits]

    def _search(self, request: SavedRequest, bodies: Sequence[Json]) -> list[Response]:
        shared = {key: value for key, value in request.body.items() if key == "runtime_mappings"}
        name = f"a question about the words of {request.question!r}"
        named = [(name, shared | body | self._target.without_pipeline) for body in bodies]
        return self._sender.search(named) if named else []
