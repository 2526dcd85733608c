"""Repeatable rankings, which do not depend on the order in which documents were indexed.

The engine breaks ties by its internal order, which changes from build to build. So a few extra hits are fetched and
ties are broken here, which pays because sorting on the id in the engine is much slower. The engine is asked again only
when a tie runs past the last hit, or when repeated parents leave the list short.

Where asking for more hits would change the top ones, those come from a request of the body's own size, and a larger
request only adds to the end of the list.
"""

from dataclasses import dataclass
from itertools import groupby
from operator import itemgetter
from typing import Any

from ranktrial.backends.elastic.msearch import RawHit, Response
from ranktrial.backends.elastic.sizing import Cap, Sizing, runs_pipeline
from ranktrial.backends.elastic.target import Target
from ranktrial.backends.elastic.vectors import HIT_LIMIT
from ranktrial.core.json_values import as_list, entries_ending
from ranktrial.core.records import Json, Query
from ranktrial.errors import counted
from ranktrial.retrieval.answers import HitList

PASSAGES_PER_PARENT = 8
_RETURNED_FIELD_KEYS = ("_source", "fields", "docvalue_fields", "stored_fields")
_KEYS_THAT_FORBID_SORT = {"rescore", "knn", "rank", "retriever", "search_after"}
_KEYS_WITHOUT_STORED_FIELDS = {
    "query",
    "sort",
    "knn",
    "rescore",
    "min_score",
    "track_total_hits",
    "post_filter",
    "timeout",
    "from",
}
_GROWTH = 4
_FEWEST_EXTRA = 8

_KeyedIds = list[tuple[Any, str]]
"""The sort key and the id of each hit."""


def first_size(depth: int) -> int:
    """Return how many hits to ask for first. An extra hit costs far less than a second request.

    The margin grows with the depth, since ties are longer further down a list.
    """
    return depth + max(_FEWEST_EXTRA, min(depth // 2, 30 + depth // 5))


@dataclass
class PendingSearch:
    """One query's search, which may take several requests.

    Send `request()` and pass the response to `take()` until `found` is set.
    """

    query: Query
    body: Json
    target: Target
    depth: int
    sizing: Sizing
    by_id: bool = False
    """Whether the engine breaks the ties itself, by sorting on the id."""
    expects_ties: bool = True
    """Whether long ties are likely. If not, the first request asks for only a few extra hits."""
    found: HitList | None = None
    asked_again: bool = False

    def __post_init__(self) -> None:
        body, sizing = self.body, self.sizing
        self.depth = min(self.depth, body.get(HIT_LIMIT, self.depth))
        window = Cap(self.target.window - int(body.get("from") or 0), "the index's max_result_window")
        self._cap = min(window, sizing.cap or window)
        self._max_size = max(1, self._cap.hits)
        self._may_run_pipeline = runs_pipeline(body, self.target) or self.target.has_pipeline is None
        self._can_sort = self.target.sortable and not sizing.exact and _KEYS_THAT_FORBID_SORT.isdisjoint(body)
        self.by_id = self._can_sort and (self.by_id or "sort" in body)
        self._size = self._initial_size()
        self._collapse = False
        self._milliseconds: float | None = None
        self._first_page: _KeyedIds | None = None

    def _initial_size(self) -> int:
        exactly_enough = self.depth + 1 if self.query.excluded else self.depth
        size = exactly_enough if self.by_id else first_size(self.depth)
        if self._can_sort and not (self.expects_ties or self.target.has_passages or self.query.excluded):
            size = min(size, self.depth + _FEWEST_EXTRA)
        if self.target.has_passages:
            size *= 2
        if self.sizing.page:
            size = self.sizing.page if self.sizing.page_comes_first else min(size, self.sizing.page)
        return min(size, self._max_size)

    def overridden(self) -> list[str]:
        """Return the keys of the body that are not sent as they were written."""
        keys = [] if self.sizing.exact else ["size"]
        if not self._may_run_pipeline:
            keys += _RETURNED_FIELD_KEYS
        return [key for key in keys if key in self.body]

    def request(self) -> Json:
        """Return the body to send next."""
        dropped = {HIT_LIMIT, *self.overridden()}
        body = {key: value for key, value in self.body.items() if key not in dropped}
        if self._may_run_pipeline:  # Its processors read the documents.
            body |= self.target.also_returning_ids(body)
        else:
            has_inner_hits = any(key == "inner_hits" for key, _ in entries_ending(body, "inner_hits"))
            body |= self.target.returning_ids(has_inner_hits or not body.keys() <= _KEYS_WITHOUT_STORED_FIELDS)
        body["size"] = self._size
        if not self.sizing.exact:
            body.setdefault("track_total_hits", False)
        if self.by_id:
            body["sort"] = [*as_list(body.get("sort") or "_score"), {self.target.id_field: "desc"}]
        if self._collapse:
            body["collapse"] = {"field": self.target.id_field}
        return body

    def take(self, response: Response) -> None:
        """Read a response, and either set `found` or prepare the next request."""
        hits = response.hits.hits
        if self._milliseconds is None:
            self._milliseconds = response.took
        keys = self._keys_of(hits)
        ids = self.target.ids_of(self.query.id, hits)
        pairs = list(zip(keys, ids, strict=True)) if self.by_id else _break_ties_by_id(keys, ids)
        first = self._first_page
        top_changed = (
            first is not None and self.sizing.page_comes_first and _is_another_ranking(first, pairs[: self.sizing.page])
        )
        if first and not _begins_like(pairs, first):
            pairs = first + pairs
        best = {doc: key for key, doc in pairs}
        if len(best) < len(pairs):  # A repeated parent keeps the rank of its first hit, so it needs that hit's key.
            best |= {doc: key for key, doc in reversed(pairs)}
        for doc in self.query.excluded & best.keys():
            del best[doc]
        ranked, ranked_keys = list(best)[: self.depth], list(best.values())[: self.depth]
        is_short = len(ranked) < self.depth
        if self.sizing.exact:
            settled = True
            if is_short and self._ask_for_whole_depth(pairs):
                return
        else:
            ends_in_tie = (
                not (is_short or self.by_id) and ranked_keys[-1] is not None and [ranked_keys[-1]] == keys[-1:]
            )
            settled = len(hits) < self._size or not (is_short or ends_in_tie)
            if not settled and self._ask_another_way(ends_in_tie, pairs):
                return
        scores = [None] * len(ranked) if self.body.get("sort") else ranked_keys
        self.found = HitList(ranked, scores, self._milliseconds, self._remarks(settled, top_changed))

    def _keys_of(self, hits: list[RawHit]) -> list[Any]:
        """Return what each hit is ordered by: its sort values, or else its score."""
        if self.body.get("sort"):
            return [tuple(hit.sort or ()) for hit in hits]
        if not self.by_id:
            return [hit.score for hit in hits]
        return [hit.sort[0] if hit.score is None and hit.sort else hit.score for hit in hits]

    def _ask_for_whole_depth(self, pairs: _KeyedIds) -> bool:
        """Prepare one more request, for the whole depth, and return whether it is needed.

        A short page does not show that there are no more hits, since a pipeline may have dropped some.
        """
        needed = (self.depth + len(self.query.excluded)) * (PASSAGES_PER_PARENT if self.target.has_passages else 1)
        size = min(needed, self._max_size)
        if self._first_page is not None or size <= self._size:
            return False
        self._first_page, self._size = pairs, size
        return True

    def _ask_another_way(self, ends_in_tie: bool, pairs: _KeyedIds) -> bool:
        """Prepare to ask sorted by id, for more hits, or for each parent once. Return False if no way is left."""
        self.asked_again = True
        if ends_in_tie and self._can_sort:
            self.by_id = True
        elif self._size < self._max_size:
            page = self.sizing.page or 0
            if self._size == page:
                self._first_page = pairs
            wider = max(self._size * _GROWTH, first_size(self.depth))
            if self._size < page:  # The page itself must be fetched before anything larger.
                wider = min(wider, page)
            self._size = min(wider, self._max_size)
        elif self._can_sort and not self._collapse and "collapse" not in self.body:
            self._collapse = self.by_id = True
            self._size = min(self.depth + 1, self._max_size)
        else:
            return False
        return True

    def _remarks(self, settled: bool, top_changed: bool) -> list[str]:
        """Return warnings about a list that was cut short, or that may not be repeatable."""
        remarks, body_sets_the_cap = [], self._cap is self.sizing.cap
        if self._max_size < self.depth and (self.sizing.exact or not settled):
            remarks.append(
                f"the list ends at {counted(self._max_size, 'hit')}, {self._cap.cause}, so no measure sees more. "
                f"Raise that to {self.depth:,}, or keep search.depth and metrics.measures within it."
            )
        elif not (settled or body_sets_the_cap):
            remarks.append(
                f"ties or repeats run past the {self.target.window:,} hits that the engine returns, "
                "so the end of the list may not be repeatable."
            )
        if top_changed:
            remarks.append(
                f"the first hits depend on the request's size. They are those of size {self.sizing.page}, "
                "and a larger request gave the rest. Give the template the size that production sends."
            )
        return remarks


def _is_another_ranking(first: _KeyedIds, again: _KeyedIds) -> bool:
    """Return whether both the keys and the ids differ.

    Cutting a tie elsewhere changes only the ids, and rescaling the scores changes only the keys.
    """
    keys_differ = [key for key, _ in first] != [key for key, _ in again]
    ids_differ = [doc for _, doc in first] != [doc for _, doc in again]
    return keys_differ and ids_differ


def _begins_like(pairs: _KeyedIds, first: _KeyedIds) -> bool:
    """Return whether `pairs` start with the hits of `first`, apart from how a tie at its end was cut."""
    keys = [key for key, _ in first]
    return None not in keys and keys == [key for key, _ in pairs[: len(first)]] and set(first) <= set(pairs)


def _break_ties_by_id(keys: list[Any], ids: list[str]) -> _KeyedIds:
    """Return the hits with each tie ordered by descending id, as trec_eval orders it."""
    pairs = list(zip(keys, ids, strict=True))
    if None in keys:
        return pairs
    if keys and isinstance(keys[0], float) and sorted(keys, reverse=True) == keys:
        return sorted(pairs, reverse=True)
    # After a sort or a rescore the keys need not descend, so only neighbours are compared.
    ordered: _KeyedIds = []
    for _, tie in groupby(pairs, itemgetter(0)):
        ordered += sorted(tie, key=itemgetter(1), reverse=True)
    return ordered
