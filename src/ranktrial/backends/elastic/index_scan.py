"""A scan of every document in an index."""

from collections.abc import Iterator

from ranktrial.backends.elastic.cluster import Cluster
from ranktrial.backends.elastic.msearch import MultiSearch, RawHit
from ranktrial.backends.elastic.target import Target
from ranktrial.core.records import Json
from ranktrial.errors import EngineError

_PAGE = 500
START = -1
"""The sequence number after which a new scan starts."""


class IndexScan:
    """A scan of every document in an index, which needs only the right to read and can resume at any point.

    It sorts on the sequence number, since a scroll or a point in time expires, and sorting on _id fills the heap. That
    number survives merges and restarts, and only rises when a document is written again, so the scan misses no document
    that exists throughout.
    """

    def __init__(self, cluster: Cluster, target: Target) -> None:
        self._target = target
        self._search = MultiSearch(cluster.client, target.name, False, ["_source", "_index"])

    def pages(self, after: int) -> Iterator[list[RawHit]]:
        """Yield the documents after a sequence number, a page at a time.

        Shards count separately, so several documents may share a number. They are always on the same page.
        """
        size = min(_PAGE, self._target.window)
        while hits := self._hits({"size": size, "search_after": [after]}):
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
        hits = self._hits(
            {"query": {"ids": {"values": [doc]}}, "_source": False, "size": min(100, self._target.window)}
        )
        return any(hit.index == index and sequence_number(hit) == number for hit in hits)

    def _hits(self, body: Json) -> list[RawHit]:
        body = {"sort": [{"_seq_no": "asc"}], "track_total_hits": False, **body}
        if self._target.reads_source:
            body["fields"] = [self._target.id_field]
        body |= self._target.without_pipeline
        return self._search.search([("the reading of its documents", body)])[0].hits.hits


def sequence_number(hit: RawHit) -> int:
    """Return the sequence number of a hit of the scan."""
    return int((hit.sort or [START])[0])
