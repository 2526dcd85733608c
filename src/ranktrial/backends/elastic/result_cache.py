"""Which of the engine's results may be cached, and under what keys."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import msgspec

from ranktrial.backends.elastic.cluster import Cluster
from ranktrial.backends.elastic.index_state import IndexState
from ranktrial.backends.elastic.purity import has_date_fields, is_pure, is_self_contained
from ranktrial.backends.elastic.ties import PendingSearch
from ranktrial.backends.elastic.verbatim import VerbatimSearch
from ranktrial.runtime.cache import Cache
from ranktrial.runtime.fingerprint import fingerprint

_RESULTS_VERSION = 2
_CLONING_SETTINGS = ("blocks.", "resize.", "routing.allocation.initial_recovery.")
"""Settings that cloning adds and removes. They do not affect the results."""


class CachedHits(NamedTuple):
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
        if not (index.identity and is_self_contained(index)):
            return None
        revision = cluster.revision(index.name)
        if revision is None:
            return None
        settings = {name: value for name, value in index.settings.items() if not name.startswith(_CLONING_SETTINGS)}
        key = fingerprint(_RESULTS_VERSION, cluster.info, index.identity, settings, index.mappings, revision)
        return cls(cache, key, has_date_fields(index))

    def key(self, search: PendingSearch | VerbatimSearch) -> str | None:
        """Return the search's key, or None if its hits may depend on more than its request and the index."""
        if isinstance(search, VerbatimSearch):  # The engine's own order of ties changes as segments merge.
            return None
        if not is_pure(search.body, self.has_dates):
            return None
        ordered_body = msgspec.Raw(msgspec.json.encode(search.body))  # The order of a sort's keys matters.
        return fingerprint(self.index_key, ordered_body, search.depth, search.sizing, sorted(search.query.excluded))
