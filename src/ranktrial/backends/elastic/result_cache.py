"""Search results, kept under all that they depend on."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import msgspec

from ranktrial.backends.elastic.cluster import Cluster
from ranktrial.backends.elastic.index_state import IndexState
from ranktrial.backends.elastic.purity import has_date_fields, is_pure, is_self_contained
from ranktrial.backends.elastic.ties import PendingSearch
from ranktrial.retrieval.answers import Answer
from ranktrial.runtime.cache import Cache
from ranktrial.runtime.fingerprint import fingerprint

_RESULTS_VERSION = 2
_OF_CLONING = ("blocks.", "resize.", "routing.allocation.initial_recovery.")
"""Settings that come and go."""


class _Entry(NamedTuple):
    ids: list[str]
    scores: list[Any]
    milliseconds: Any
    remarks: list[str]


class ResultCache:
    def __init__(self, cache: Cache, index_key: str, has_dates: bool) -> None:
        self._cache = cache
        self._index_key = index_key
        self._has_dates = has_dates

    @classmethod
    def of(cls, cache: Cache, cluster: Cluster, index: IndexState) -> "ResultCache | None":
        """None unless all that the index's answers depend on can be seen."""
        if not (index.identity and is_self_contained(index)) or (revision := cluster.revision(index.name)) is None:
            return None
        settings = {name: value for name, value in index.settings.items() if not name.startswith(_OF_CLONING)}
        key = fingerprint(_RESULTS_VERSION, cluster.info, index.identity, settings, index.mappings, revision)
        return cls(cache, key, has_date_fields(index))

    def keys(self, searches: Sequence[PendingSearch]) -> dict[str, str]:
        """By query id. A search whose hits may depend on more than its request and the index gets none."""
        return {search.query.id: self._key(search) for search in searches if is_pure(search.body, self._has_dates)}

    def get(self, keys: dict[str, str]) -> dict[str, Answer]:
        known = self._cache.get(list(keys.values()), _Entry)
        return {qid: Answer(*known[key])._replace(cached=True) for qid, key in keys.items() if key in known}

    def put(self, keys: dict[str, str], found: dict[str, Answer]) -> None:
        entries = {qid: _Entry(one.ids, one.scores, one.milliseconds, one.remarks) for qid, one in found.items()}
        self._cache.put({keys[qid]: entry for qid, entry in entries.items() if qid in keys})

    def _key(self, search: PendingSearch) -> str:
        in_its_order = msgspec.Raw(msgspec.json.encode(search.body))  # The order of a sort's keys matters.
        return fingerprint(self._index_key, in_its_order, search.depth, search.sizing, sorted(search.query.excluded))
