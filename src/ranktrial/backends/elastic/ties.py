"""Repeatable rankings, which do not depend on the order in which documents were indexed.

The engine breaks ties by its internal order, which changes from build to build. So a few extra hits are fetched and
ties are broken here, which pays because sorting on the id in the engine is much slower. The engine is asked again only
when a tie runs past the last hit, or when repeated parents leave the list short. A live index is not built again, and
its users get the engine's own order, so there ties stay as they come.

Where asking for more hits would change the top ones, those come from a request of the body's own size, and a larger
request only adds to the end of the list. A verbatim search does none of this, and keeps the engine's order.
"""

from dataclasses import dataclass
from itertools import groupby
from operator import itemgetter
from typing import Any

from ranktrial.backends.elastic.cluster import NO_PIPELINE
from ranktrial.backends.elastic.msearch import RawHit, Response, is_hybrid
from ranktrial.backends.elastic.target import Target
from ranktrial.backends.elastic.vectors import HIT_LIMIT
from ranktrial.core.records import Json, Query, as_list, entries_ending
from ranktrial.errors import counted
from ranktrial.retrieval.searcher import HitList

_DEFAULT_SIZE = 10
"""The engines' default for a search's size, and for a rescorer's window."""
_SIMPLE_RETRIEVERS = ("standard", "knn")
PASSAGES_PER_PARENT = 8
_RETURNED_FIELD_KEYS = ("_source", "fields", "docvalue_fields", "stored_fields")
_KEYS_THAT_FORBID_SORT = {"rescore", "knn", "rank", "retriever", "search_after"}
_KEYS_WITHOUT_STORED_FIELDS = {
    "query", "sort", "knn", "rescore", "min_score", "track_total_hits", "post_filter", "timeout", "from",
}  # fmt: skip
_GROWTH = 4
_FEWEST_EXTRA = 8

_KeyedIds = list[tuple[Any, str]]
"""The sort key and the id of each hit."""


@dataclass(frozen=True, order=True)
class _Cap:
    """The most hits that may be asked for, and the setting that causes the limit."""

    hits: int
    cause: str


@dataclass(frozen=True)
class Sizing:
    """How a body's ranking depends on its size. Its field names and values are part of the result cache's keys."""

    page: int | None = None
    """The size up to which the engine ranks as the body was written. With a larger one, the top hits may change."""
    exact: bool = False
    """Whether the hits may change with a smaller size too, so that the first request must have exactly that size."""
    cap: _Cap | None = None
    perhaps_exact: bool = False
    """Whether a search pipeline that the login may not see could make the size exact."""

    @property
    def page_comes_first(self) -> bool:
        """Return whether the first request must ask for the whole page, even if fewer hits are needed."""
        return self.exact or self.perhaps_exact


def sizing_of(body: Json, target: Target, chosen_size: int | None) -> Sizing:
    """Return how this body's ranking depends on its size. `chosen_size` is the search.depth that the user set."""
    written = _whole_number(body.get("size"))
    caps = _caps_of(body, written or _DEFAULT_SIZE)
    page = None
    exact = _ranks_by_size(body) or runs_pipeline(body, target)
    rescorers = _objects_in(body.get("rescore"))
    if exact:
        page = written or chosen_size or _DEFAULT_SIZE
        if written:
            caps.append(_Cap(written, "the template's size, on which its ranking depends"))
    elif rescorers:
        # Hits past the window keep their first scores, and may overtake those that were rescored.
        skipped = _whole_number(body.get("from")) or 0
        page = max(written or _DEFAULT_SIZE, *(_window_of(rescorer) - skipped for rescorer in rescorers))
    perhaps_exact = written is not None and not exact and target.has_pipeline is None
    if perhaps_exact:
        page = written
    return Sizing(page, exact, min(caps, default=None), perhaps_exact)


def runs_pipeline(body: Json, target: Target) -> bool:
    """Return whether a search pipeline is known to run, from the body or as the index's default."""
    if "search_pipeline" in body:
        return body["search_pipeline"] not in (NO_PIPELINE, {})
    return bool(target.has_pipeline)


def _ranks_by_size(body: Json) -> bool:
    """Return whether the body has a query whose number of candidates is taken from the size."""
    return is_hybrid(body) or any(
        (key == "knn" and any(map(_takes_k_from_size, _objects_in(value))))
        or (key == "semantic" and any("field" in query for query in _objects_in(value)))
        for key, value in entries_ending(body, "knn", "semantic")
    )


def _takes_k_from_size(knn: Json) -> bool:
    return "field" in knn and knn.get("k") is None


def _caps_of(body: Json, default_window: int) -> list[_Cap]:
    """Return a cap for each part of the body that refuses a size above its window."""
    skipped, caps = _whole_number(body.get("from")) or 0, []
    for key in ("retriever", "rank"):
        for name, keys in (entry for named in _objects_in(body.get(key)) for entry in named.items()):
            if name not in _SIMPLE_RETRIEVERS and isinstance(keys, dict):
                window = min(_window_of(part, default_window) for part in _objects_in(keys.get("rescore")) or [keys])
                setting = "window_size" if "rescore" in keys else "rank_window_size"
                caps.append(_Cap(window, f"the {setting} of its {name}"))
    for rescorer in _objects_in(body.get("rescore")):
        if "query" not in rescorer:
            caps.append(_Cap(_window_of(rescorer, default_window) - skipped, "the window_size of its rescorer"))
    for knn in filter(_takes_k_from_size, _objects_in(body.get("knn"))):
        if candidates := _whole_number(knn.get("num_candidates")):
            caps.append(_Cap(candidates, "the num_candidates of its knn"))
    return caps


def _window_of(keys: Json, default_window: int = _DEFAULT_SIZE) -> int:
    return _whole_number(keys.get("rank_window_size")) or _whole_number(keys.get("window_size")) or default_window


def _objects_in(value: Any) -> list[Json]:
    return [item for item in as_list(value) if isinstance(item, dict)]


def _whole_number(value: Any) -> int | None:
    """Return the value as an integer, or None. The engine accepts "50" too, and reports any invalid value itself."""
    return int(float(value)) if str(value).removesuffix(".0").isdecimal() else None


def first_size(depth: int) -> int:
    """Return how many hits to ask for first. An extra hit costs far less than a second request."""
    return depth + max(_FEWEST_EXTRA, min(depth // 2, 30 + depth // 5))  # Ties are longer further down a list.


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
    found: HitList | None = None
    asked_again: bool = False

    def __post_init__(self) -> None:
        body, sizing = self.body, self.sizing
        self.depth = min(self.depth, body.get(HIT_LIMIT, self.depth))
        window = _Cap(self.target.window - int(body.get("from") or 0), "the index's max_result_window")
        self._cap = min(window, sizing.cap or window)
        self._max_size = max(1, self._cap.hits)
        self._may_run_pipeline = runs_pipeline(body, self.target) or self.target.has_pipeline is None
        self._can_collapse = self.target.sortable and not sizing.exact and _KEYS_THAT_FORBID_SORT.isdisjoint(body)
        self._can_sort = self._can_collapse and not self.target.is_live
        self.by_id = self._can_sort and (self.by_id or "sort" in body)
        self._size = self._initial_size()
        self._collapse = False
        self._milliseconds: float | None = None
        self._first_page: _KeyedIds | None = None

    @property
    def _engine_breaks_ties(self) -> bool:
        return self.by_id or self.target.is_live

    def _initial_size(self) -> int:
        exactly_enough = self.depth + 1 if self.query.excluded else self.depth
        size = exactly_enough if self._engine_breaks_ties else first_size(self.depth)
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
        if self.target.is_live and not self.target.one_shard:  # It is saved with the request, which explain replays.
            body.setdefault("search_type", "query_then_fetch")
        return body

    def take(self, response: Response) -> None:
        """Read a response, and either set `found` or prepare the next request."""
        hits = response.hits.hits
        if self._milliseconds is None:
            self._milliseconds = response.took
        keys = self._keys_of(hits)
        ids = self.target.ids_of(self.query.id, hits)
        pairs = list(zip(keys, ids, strict=True)) if self._engine_breaks_ties else _break_ties_by_id(keys, ids)
        first = self._first_page
        top_changed = (
            first is not None and self.sizing.page_comes_first and _is_another_ranking(first, pairs[: self.sizing.page])
        )
        if first and (self.target.is_live or not _begins_like(pairs, first)):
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
                not (is_short or self._engine_breaks_ties)
                and ranked_keys[-1] is not None
                and [ranked_keys[-1]] == keys[-1:]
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
        elif self._can_collapse and not self._collapse and "collapse" not in self.body:
            self._collapse, self.by_id = True, self._can_sort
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


@dataclass
class VerbatimSearch:
    """One query's search, sent once as it was written, whose hits keep the engine's order."""

    query: Query
    body: Json
    target: Target
    depth: int
    size: int | None
    """The search.depth that the user set, if any. It is the size of a body that has none."""
    found: HitList | None = None

    def __post_init__(self) -> None:
        self.depth = min(self.depth, self.body.get(HIT_LIMIT, self.depth))

    def request(self) -> Json:
        """Return the body to send, changed only so that it has a size and returns ids."""
        body = {key: value for key, value in self.body.items() if key != HIT_LIMIT}
        if body.get("stored_fields") == "_none_":  # It would hide the ids.
            del body["stored_fields"]
        return ({"size": self.size} if self.size else {}) | body | self.target.also_returning_ids(body)

    def take(self, response: Response) -> None:
        hits = response.hits.hits
        scores: dict[str, float | None] = {}
        for doc, hit in zip(self.target.ids_of(self.query.id, hits), hits, strict=True):
            if doc not in self.query.excluded and doc not in scores and len(scores) < self.depth:
                scores[doc] = None if self.body.get("sort") else hit.score
        remarks = []
        size = self.request().get("size", _DEFAULT_SIZE)
        if len(scores) < self.depth and str(len(hits)) == str(size):  # The size may be written as a string.
            remarks.append(
                f"the list ends at the request's size, {size}, so no measure sees more. "
                "Keep search.depth and metrics.measures within it, or raise the template's size."
            )
        self.found = HitList(list(scores), list(scores.values()), response.took, remarks)
