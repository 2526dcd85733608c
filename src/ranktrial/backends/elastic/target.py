"""The index that is searched: how its hits get their ids, and how its documents are looked up and scanned."""

import re
import threading
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import msgspec

from ranktrial.backends.elastic.client import Client, reason_of
from ranktrial.backends.elastic.cluster import DEFAULT_WINDOW, WITHOUT_PIPELINE, Cluster, IndexState, path_of
from ranktrial.backends.elastic.indexing.corpus import HIDDEN_ID_FIELD, ID_FIELD, OWN_ID_FIELDS, engine_id, lost_id
from ranktrial.backends.elastic.msearch import WITH_NUMBERS, MultiSearch, RawHit
from ranktrial.backends.elastic.vectors import EF_SEARCH_SETTING, FIRST_WITH_EF_SEARCH, VectorField, vector_field_in
from ranktrial.core.labels import id_within
from ranktrial.core.records import Json, Span, as_list, field_value, title_of
from ranktrial.core.warnings import warn
from ranktrial.errors import EngineError, InputError, did_you_mean, some_of
from ranktrial.formats.cells import BadValue, identifier
from ranktrial.runtime.retries import TryAgain, retried
from ranktrial.runtime.work import batched, in_threads

RatedIndexNames = Mapping[str, Mapping[str, str]]
"""The index that each rating names, by query and then by document."""
_FEWEST_HITS_PER_DOCUMENT = 4
_TITLE_FIELDS = ("title", "name", "text", "description", "body", "content")
_INTEGER_RANGES = {
    "byte": range(-(2**7), 2**7),
    "short": range(-(2**15), 2**15),
    "integer": range(-(2**31), 2**31),
    "long": range(-(2**63), 2**63),
    "unsigned_long": range(2**64),
}
_INTEGER = re.compile(r"-?[0-9]{1,20}")
_IDS_AT_ONCE = 500
_DOCUMENTS_AT_ONCE = 100
_PAGE = 500
_HIDDEN_VECTORS = {"dense_vector", "sparse_vector", "rank_vectors"}
_WITH_VECTORS = {"includes": ["*"], "excludes": ["_inference_fields"]}
"""From 9.2, Elasticsearch gives only the vectors that are included. Before 8.19 it refuses exclude_vectors."""
START = -1
"""The sequence number after which a new scan starts."""


@dataclass(frozen=True)
class RatedIndexes:
    """The naming of hits under an alias. A hit keeps its id, or becomes index/id if another index has that id."""

    by_query: RatedIndexNames

    @classmethod
    def among(cls, named: RatedIndexNames, searched: Collection[str]) -> "RatedIndexes | None":
        """Return the ratings' indexes that matter to a search of these indexes, or None if ids alone decide.

        A rating of an index that is not searched, as after a reindex, counts by its id alone.
        """
        by_query = {
            qid: {
                doc: index
                for doc, index in docs.items()
                if index in searched or any(id_within(other, doc) in docs for other in searched)
            }
            for qid, docs in named.items()
        }
        rated = _indexes_in(by_query)
        return None if not rated or len({*rated, *searched}) == 1 else cls(by_query)

    def names(self, qid: str, ids: Sequence[str], indexes: Sequence[str]) -> list[str]:
        """Return each hit's name. The plain id goes to the rated index, or else to the first hit that has it."""
        claimed = dict(self.by_query.get(qid, {}))
        names = []
        for doc, index in zip(ids, indexes, strict=True):
            owner = claimed.setdefault(doc, index)
            names.append(doc if owner == index else id_within(index, doc))
        return names

    def may_name(self, doc: str, index: str) -> bool:
        """Return whether the plain id can stand for the document in this index."""
        return self._first_rated_index.get(doc, index) == index

    @cached_property
    def _first_rated_index(self) -> dict[str, str]:
        return {doc: index for docs in reversed(list(self.by_query.values())) for doc, index in docs.items()}


def warn_of_other_indexes(named: RatedIndexNames, name: str, searched: Collection[str]) -> None:
    """Warn if some ratings name an index that is not searched. If all do, that is taken for a reindex."""
    rated = _indexes_in(named)
    others = sorted(rated - {name, *searched})
    if rated.isdisjoint(searched) or not others:
        return
    warn(
        f"Some ratings name an index that '{name}' does not search ({some_of(others, 3)}). They count by id, as "
        "after a reindex. If they are of other documents, remove them."
    )


def _indexes_in(named: RatedIndexNames) -> set[str]:
    return {index for docs in named.values() for index in docs.values()}


def numbering_pays(index: IndexState, documents: int, hits: int) -> bool:
    """Return whether numbers are safe here, and faster than ids for a job that fetches this many hits in all."""
    is_small = documents <= min(index.window, hits // _FEWEST_HITS_PER_DOCUMENT)
    return is_small and index.one_shard and not index.has_search_pipeline


class NumberedIds:
    """A table of a small index's ids by sequence number, which is faster to return and to parse than a field.

    That makes a sweep of search params over a tenth faster. A shard never reuses a number while the index exists.
    `known` is filled when it is first needed, and may be shared with later jobs on the same index.
    """

    def __init__(self, client: Client, index: IndexState, id_field: str, known: dict[int | None, str]) -> None:
        self._search = MultiSearch(client, index.name, False, [])
        self._index, self._id_field, self._known = index, id_field, known
        self._filling = threading.Lock()

    def asking(self, request: Json) -> Json:
        """Return the request changed to ask for numbers, if it asks only for ids and has no search pipeline."""
        if request.get("stored_fields") != "_none_" or "search_pipeline" in request:
            return request
        return {key: value for key, value in request.items() if key != "docvalue_fields"} | WITH_NUMBERS

    def of(self, hits: Sequence[RawHit]) -> list[str]:
        with self._filling:
            known = self._known or self._filled()
        try:
            return [known[hit.number] for hit in hits]
        except KeyError:
            raise EngineError(
                f"The index {self._index.name} was written to while it was searched, so nothing was scored. Run again."
            ) from None

    def _filled(self) -> dict[int | None, str]:
        body = {"size": self._index.window, "stored_fields": "_none_", "docvalue_fields": [self._id_field]}
        hits = self._search.hits("the listing of its ids", body | WITH_NUMBERS)
        if not all(hit.fields for hit in hits):
            raise lost_id(self._index.name, self._id_field)
        self._known |= {hit.number: hit.fields[self._id_field][0] for hit in hits if hit.fields}
        return self._known


@dataclass(frozen=True)
class Target:
    """An index or alias to search, with what must be known of it to write a request and read the hits."""

    name: str
    id_field: str = ID_FIELD
    sortable: bool = True
    """Whether the engine can sort on the id as bytes. Sorting on _id would load every id into the heap."""
    one_shard: bool = True
    window: int = DEFAULT_WINDOW
    """The most hits that one search may ask for."""
    vectors: VectorField | None = None
    has_passages: bool = False
    """Whether several engine documents may share one id."""
    has_pipeline: bool | None = False
    """Whether the index has a default search pipeline, or None if the login may not see that."""
    built: IndexState | None = None
    """The index as the cluster describes it, if ranktrial built it."""
    indexes: Sequence[str] = ()
    """The indexes behind the name of an existing index or alias."""
    rated: RatedIndexes | None = None
    numbered: NumberedIds | None = None
    is_live: bool = False
    """Whether it is searched as production searches it: each shard scores alone, and the engine breaks the ties."""

    @classmethod
    def own(cls, index: IndexState, vectors: VectorField | None, has_passages: bool) -> "Target":
        """Return the target for an index that ranktrial built."""
        return cls(
            index.name,
            HIDDEN_ID_FIELD if HIDDEN_ID_FIELD in index.mappings.get("properties", ()) else ID_FIELD,
            one_shard=index.one_shard,
            window=index.window,
            vectors=vectors,
            has_passages=has_passages,
            has_pipeline=index.has_search_pipeline,
            built=index,
        )

    @classmethod
    def existing(cls, cluster: Cluster, name: str, id_field: str, vector_field: str) -> "Target":
        """Return the target for an existing index or alias, after checking that it has the id field."""
        if cluster.count(name) is None:
            names = cluster.names()
            hint = did_you_mean(name, names) if names else "Check the name."
            raise InputError(f"index.name: {cluster.client.url} has no index or alias '{name}'. {hint}")
        states, caps = cluster.describe(name, needed=False), cluster.field_caps(name)
        types = caps.fields
        if types and id_field not in types:
            raise InputError(f"index.id_field: '{name}' has no field '{id_field}'. {did_you_mean(id_field, types)}")
        kinds = types.get(id_field, {})
        hidden_pipeline = None if not states and cluster.has_search_pipelines(name) else False
        vectors = vector_field_in(types, states[0].mappings if states else {}, vector_field)
        if vectors and any(EF_SEARCH_SETTING in state.settings for state in states):
            vectors = replace(vectors, has_own_ef_search=True)
        return cls(
            name,
            id_field,
            sortable=list(kinds) == ["keyword"] and kinds["keyword"].get("aggregatable", False),
            one_shard=len(states) == 1 and states[0].one_shard,
            window=min(state.window for state in states) if states else cluster.probed_window(name),
            vectors=vectors and replace(vectors, takes_ef_search=not cluster.is_older_than(FIRST_WITH_EF_SEARCH)),
            has_pipeline=any(state.has_search_pipeline for state in states) or hidden_pipeline,
            indexes=caps.indices,
            is_live=True,
        )

    @property
    def reads_source(self) -> bool:
        return self.id_field not in ("_id", *OWN_ID_FIELDS)

    @property
    def without_pipeline(self) -> Json:
        return {} if self.has_pipeline is False else WITHOUT_PIPELINE

    def has_values(self, client: Client, field: str) -> bool:
        """Return whether any document has a value in this field."""
        body = {"query": {"exists": {"field": field}}, "size": 1, "_source": False, "terminate_after": 1}
        search = MultiSearch(client, self.name, False, [])
        return bool(search.hits(f"a look for the field '{field}'", body | self.without_pipeline))

    def returning_ids(self, needs_stored_fields: bool) -> Json:
        """Return the part of a body that asks for each hit's id and nothing else."""
        if self.reads_source:
            # Doc values may be normalised or missing, so the source is preferred.
            return {"_source": [self.id_field], "fields": [self.id_field]}
        if self.id_field == "_id":
            return {"_source": False}
        if needs_stored_fields:
            return {"docvalue_fields": [self.id_field], "_source": False}
        return {"docvalue_fields": [self.id_field], "stored_fields": "_none_"}

    def also_returning_ids(self, body: Json) -> Json:
        """Return the part of a body that adds the id to what the body already asks for."""
        key = "fields" if self.reads_source else "docvalue_fields"
        return {} if self.id_field == "_id" else {key: [*as_list(body.get(key)), self.id_field]}

    def ids_of(self, qid: str, hits: Sequence[RawHit]) -> list[str]:
        """Return the id by which labels and runs know each of a query's hits."""
        if self.rated:
            return self.rated.names(qid, [self.id_of(hit) for hit in hits], [hit.index for hit in hits])
        if self.numbered and hits and hits[0].number is not None:
            return self.numbered.of(hits)
        if self.id_field in OWN_ID_FIELDS:
            with suppress(TypeError, KeyError):  # If a hit lacks the field, id_of below gives a clear error.
                return [hit.fields[self.id_field][0] for hit in hits]  # type: ignore[index]
        return [self.id_of(hit) for hit in hits]

    def id_of(self, hit: RawHit) -> str:
        value = hit.id if self.id_field == "_id" else field_value(hit.source or {}, self.id_field)
        if value is None:
            value = (hit.fields or {}).get(self.id_field)
        try:
            return identifier(value[0] if isinstance(value, list) and len(value) == 1 else value, "id")
        except BadValue:
            if self.built:
                raise lost_id(self.name, self.id_field) from None
            raise EngineError(
                f"The hit with _id '{hit.id}' in '{self.name}' has no single value in '{self.id_field}'. "
                "Set index.id_field to a field that every document has."
            ) from None


class _MgetReply(msgspec.Struct):
    docs: list[Json]


class IndexDocuments:
    def __init__(self, cluster: Cluster, target: Target) -> None:
        self._cluster = cluster
        self._target = target
        self._searcher = MultiSearch(cluster.client, target.name, False, ["_source", "_index"])
        types = {} if target.built else cluster.field_caps(target.name).fields
        self._id_types = set(types.get(target.id_field, ()))
        self._lookup_field = target.id_field
        if "text" in self._id_types and f"{target.id_field}.keyword" in types:
            self._lookup_field, self._id_types = f"{target.id_field}.keyword", {"keyword"}

    def titles(self, ids: Iterable[str]) -> dict[str, str]:
        """Return each document's title. An id that the index lacks is left out."""

        def look_up(batch: list[str]) -> dict[str, str]:
            found = self._get(batch, _TITLE_FIELDS) if self._target.built else self._search(batch, _TITLE_FIELDS)
            return {
                doc: title_of({name: value for name, value in sources[0].items() if name in _TITLE_FIELDS})
                for doc, sources in found.items()
            }

        parts = in_threads(look_up, batched(ids, _IDS_AT_ONCE), self._cluster.client.concurrency)
        return {doc: title for part in parts for doc, title in part.items()}

    def documents(self, ids: list[str], fields: Sequence[str]) -> dict[str, list[Json]]:
        """Return, for each id, these fields of every engine document that has the id."""
        look_up = self._get if self._target.built and not self._target.has_passages else self._search
        batches = batched(ids, _DOCUMENTS_AT_ONCE)
        parts = in_threads(lambda batch: look_up(batch, fields), batches, self._cluster.client.concurrency)
        return {doc: sources for part in parts for doc, sources in part.items()}

    def chunks_of(self, path: str) -> list[Span]:
        """Return a file's chunks, in an index of spans."""
        target = self._target
        query = {"prefix": {target.id_field: f"{path}:"}} if target.built else {"match_phrase": {"path": path}}
        body = {"query": query, "size": target.window} | target.returning_ids(True)
        hits = self._searcher.hits(f"a look-up of the chunks of '{path}'", body | target.without_pipeline)
        chunks = (Span.from_id(target.id_of(hit)) for hit in hits)
        return [chunk for chunk in chunks if chunk and chunk.path == path]

    def query_for(self, ids: list[str]) -> Json:
        """Return a query that finds the engine documents with these ids, and perhaps a few others."""
        target = self._target
        if target.built and not target.has_passages:
            return {"ids": {"values": list(map(engine_id, ids))}}
        terms = list(dict.fromkeys(map(self._without_index, ids)))
        # A term that the field cannot hold would fail the whole search.
        ranges = [_INTEGER_RANGES[kind] for kind in self._id_types if kind in _INTEGER_RANGES]
        if ranges:
            widest = max(ranges, key=lambda held: held.stop)
            terms = [doc for doc in terms if _INTEGER.fullmatch(doc) and int(doc) in widest]
        if "text" in self._id_types:
            return {"bool": {"should": [{"match_phrase": {target.id_field: doc}} for doc in terms]}}
        return {"terms": {self._lookup_field: terms}}

    def _get(self, ids: list[str], fields: Sequence[str]) -> dict[str, list[Json]]:
        """Fetch documents by _mget, so that a job whose results are cached makes no search at all."""
        client = self._cluster.client
        body = {"docs": [{"_id": engine_id(doc), "_source": list(fields)} for doc in ids]}

        def attempt(failures: int) -> dict[str, list[Json]]:
            reply = client.call("POST", f"{path_of(self._target.name)}/_mget", body, doing="read documents")
            docs = reply.parsed(_MgetReply).docs
            reasons = [reason_of(doc["error"]) for doc in docs if "error" in doc]
            if not reasons:
                return {name: [doc.get("_source", {})] for name, doc in zip(ids, docs, strict=True) if doc["found"]}
            error = EngineError(f"Cannot read documents from '{self._target.name}': {reasons[0]}. Run again.")
            raise error if "index_not_found" in reasons[0] else TryAgain(error)

        return retried(attempt, client.patience)

    def _search(self, ids: list[str], fields: Sequence[str]) -> dict[str, list[Json]]:
        """Fetch documents by a search, which is split if its hits fill the index's window."""
        target, wanted = self._target, set(ids)
        query = self.query_for(ids)
        named = [target.id_field] if target.reads_source else []
        body = {"query": query, "size": target.window, "_source": [*fields, target.id_field], "fields": named}
        hits = self._searcher.hits("a look-up of documents by id", body | target.without_pipeline)
        if len(hits) >= target.window and len(ids) > 1:
            return self._search(ids[: len(ids) // 2], fields) | self._search(ids[len(ids) // 2 :], fields)
        found: dict[str, list[Json]] = {}
        for hit in hits:
            for doc in wanted.intersection(self.names_of(hit)):
                found.setdefault(doc, []).append(hit.source or {})
        return found

    def _without_index(self, doc: str) -> str:
        """Return the id without the index/ prefix that distinguishes it under an alias."""
        index, _, within = doc.partition("/")
        return within if self._target.rated and index in self._target.indexes else doc

    def names_of(self, hit: RawHit) -> list[str]:
        """Return the ids by which labels and runs may know this hit."""
        doc, rated = self._target.id_of(hit), self._target.rated
        if rated is None:
            return [doc]
        qualified = id_within(hit.index, doc)
        return [qualified, doc] if rated.may_name(doc, hit.index) else [qualified]


class IndexScan:
    """A scan of every document in an index, which needs only the right to read and can resume at any point.

    It sorts on the sequence number, since a scroll or a point in time expires, and sorting on _id fills the heap. That
    number survives merges and restarts, and only rises when a document is written again, so the scan misses no document
    that exists throughout.
    """

    def __init__(self, cluster: Cluster, target: Target) -> None:
        self._target = target
        self._search = MultiSearch(cluster.client, target.name, False, ["_source", "_index"])
        kinds = {kind for kinds in cluster.field_caps(target.name).fields.values() for kind in kinds}
        self.source_filter = {} if _HIDDEN_VECTORS.isdisjoint(kinds) else {"_source": _WITH_VECTORS}
        """What a page must ask for to get whole documents."""

    def pages(self, after: int) -> Iterator[list[RawHit]]:
        """Yield the documents after a sequence number, a page at a time.

        Shards count separately, so several documents may share a number. They are always on the same page.
        """
        size = min(_PAGE, self._target.window)
        while hits := self._hits({"size": size, "search_after": [after], **self.source_filter}):
            whole = [hit for hit in hits if len(hits) < size or sequence_number(hit) < sequence_number(hits[-1])]
            if whole:
                yield whole
                after = sequence_number(whole[-1])
            elif size < self._target.window:
                size = min(4 * size, self._target.window)
            else:
                raise EngineError(
                    f"'{self._target.name}' has more shards than its max_result_window. Export one index."
                )

    def holds(self, index: str, doc: str, number: int) -> bool:
        """Return whether this document is still in the index, unchanged."""
        body = {"query": {"ids": {"values": [doc]}}, "_source": False, "size": min(100, self._target.window)}
        return any(hit.index == index and sequence_number(hit) == number for hit in self._hits(body))

    def _hits(self, body: Json) -> list[RawHit]:
        body = {"sort": [{"_seq_no": "asc"}], "track_total_hits": False, **body}
        if self._target.reads_source:
            body["fields"] = [self._target.id_field]
        return self._search.hits("the reading of its documents", body | self._target.without_pipeline)


def sequence_number(hit: RawHit) -> int:
    return int((hit.sort or [START])[0])
