"""Sequence numbers in place of ids for a small index, since they are faster to return and to parse than a field.

That makes a sweep of search params over a tenth faster. A shard never reuses a number, so a number stands for one id
for as long as the index exists.
"""

import threading
from collections.abc import Sequence

from ranktrial.backends.elastic.client import Client
from ranktrial.backends.elastic.cluster import IndexState
from ranktrial.backends.elastic.indexing.corpus import lost_id
from ranktrial.backends.elastic.msearch import WITH_NUMBERS, MultiSearch, RawHit
from ranktrial.core.records import Json
from ranktrial.errors import EngineError

_FEWEST_HITS_PER_DOCUMENT = 4


def numbering_pays(index: IndexState, documents: int, hits: int) -> bool:
    """Return whether numbers are safe here, and faster than ids for a job that fetches this many hits in all."""
    is_small = documents <= min(index.window, hits // _FEWEST_HITS_PER_DOCUMENT)
    return is_small and index.one_shard and not index.has_search_pipeline


class NumberedIds:
    """A table of an index's ids by sequence number.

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
        """Return the id of each hit."""
        with self._filling:
            known = self._known or self._filled()
        try:
            return [known[hit.number] for hit in hits]
        except KeyError:
            raise EngineError(
                f"The index {self._index.name} was written to while it was searched, so nothing was scored. Run again."
            ) from None

    def _filled(self) -> dict[int | None, str]:
        """List the number and id of every document, and return the table."""
        body = {"size": self._index.window, "stored_fields": "_none_", "docvalue_fields": [self._id_field]}
        [response] = self._search.search([("the listing of its ids", body | WITH_NUMBERS)])
        if not all(hit.fields for hit in response.hits.hits):
            raise lost_id(self._index.name, self._id_field)
        self._known |= {hit.number: hit.fields[self._id_field][0] for hit in response.hits.hits if hit.fields}
        return self._known
