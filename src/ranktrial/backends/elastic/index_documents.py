"""Lookups of titles and fields in an index, by the ids that labels and runs use."""

import re
from collections.abc import Iterable, Sequence

import msgspec

from ranktrial.backends.elastic.client import reason_of
from ranktrial.backends.elastic.cluster import Cluster, path_of
from ranktrial.backends.elastic.indexing.units import engine_id
from ranktrial.backends.elastic.msearch import MultiSearch, RawHit
from ranktrial.backends.elastic.target import Target
from ranktrial.core.labels import id_within
from ranktrial.core.records import Json, title_of
from ranktrial.errors import EngineError
from ranktrial.runtime.retries import TryAgain, retried
from ranktrial.runtime.threads import batched, in_threads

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


class _MgetReply(msgspec.Struct):
    docs: list[Json]


class IndexDocuments:
    """The documents of an index, looked up by id."""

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

        return retried(attempt, client.patience) if ids else {}

    def _search(self, ids: list[str], fields: Sequence[str]) -> dict[str, list[Json]]:
        """Fetch documents by a search, which is split if its hits fill the index's window."""
        target, wanted = self._target, set(ids)
        query = self.query_for(ids)
        named = [target.id_field] if target.reads_source else []
        body = {"query": query, "size": target.window, "_source": [*fields, target.id_field], "fields": named}
        body |= target.without_pipeline
        hits = self._searcher.search([("a look-up of documents by id", body)])[0].hits.hits if ids else []
        if len(hits) >= target.window and len(ids) > 1:
            return self._search(ids[: len(ids) // 2], fields) | self._search(ids[len(ids) // 2 :], fields)
        found: dict[str, list[Json]] = {}
        for hit in hits:
            for doc in wanted.intersection(self._names_of(hit)):
                found.setdefault(doc, []).append(hit.source or {})
        return found

    def _without_index(self, doc: str) -> str:
        """Return the id without the index/ prefix that distinguishes it under an alias."""
        index, _, within = doc.partition("/")
        return within if self._target.rated and index in self._target.indexes else doc

    def _names_of(self, hit: RawHit) -> list[str]:
        """Return the ids by which labels and runs may know this hit."""
        doc, rated = self._target.id_of(hit), self._target.rated
        if rated is None:
            return [doc]
        qualified = id_within(hit.index, doc)
        return [qualified, doc] if rated.may_name(doc, hit.index) else [qualified]
