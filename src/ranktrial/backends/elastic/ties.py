"""From a template's body to a ranking that does not depend on how the index happens to lie.

The engine breaks ties by its internal order, which changes from build to build, and sorting on the
id is slow. So a few more hits than needed are fetched and ties are broken here. The engine is asked
again only when a tie runs past the last hit, or when repeated parents leave the list short.
"""

from dataclasses import dataclass, field
from itertools import groupby
from typing import Any, NamedTuple

from ranktrial.backends.elastic.msearch import Response
from ranktrial.backends.elastic.target import Target
from ranktrial.backends.elastic.vectors import HIT_LIMIT
from ranktrial.core.records import Json

OVERRIDDEN = ("size", "_source", "fields", "docvalue_fields", "stored_fields")
_FIXED_WINDOW = {"rank", "retriever"}
"""These refuse a size above their own window."""
_UNSORTABLE = {"rescore", "knn", "search_pipeline", *_FIXED_WINDOW}
_PLAIN = {"query", "sort", "knn", "rescore", "min_score", "track_total_hits", "post_filter", "timeout", "from"}
_GROWTH = 4


def first_size(depth: int) -> int:
    """An extra hit is cheap, and asking again is not. Ties grow longer down the list."""
    return depth + max(8, min(depth // 2, 30 + depth // 5))


class Found(NamedTuple):
    ids: list[str]
    scores: list[float | None]
    milliseconds: float
    unsettled: bool = False
    """The end of the list lay past what the engine will return."""


@dataclass
class PendingSearch:
    """One query's search, through as many requests as it takes."""

    qid: str
    body: Json
    target: Target
    depth: int
    exclude: str | None = None
    found: Found | None = None
    asked_again: bool = False
    by_id: bool = False
    _size: int = 0
    _collapse: bool = False
    _milliseconds: float | None = field(default=None)

    def __post_init__(self) -> None:
        self.depth = min(self.depth, self.body.get(HIT_LIMIT, self.depth))
        self._ceiling = max(self.depth, self.target.window - int(self.body.get("from") or 0))
        self._can_sort = self.target.sortable and _UNSORTABLE.isdisjoint(self.body)
        self.by_id = self._can_sort and (self.by_id or "sort" in self.body)
        if not _FIXED_WINDOW.isdisjoint(self.body):
            self._size = self._ceiling = self.depth
        else:
            self._size = min(self.depth + bool(self.exclude) if self.by_id else first_size(self.depth), self._ceiling)
        if self.target.has_passages:
            self._size = min(self._size * 2, self._ceiling)

    def request(self) -> Json:
        body = {key: value for key, value in self.body.items() if key not in OVERRIDDEN and key != HIT_LIMIT}
        body |= self.target.returning_ids(not body.keys() <= _PLAIN or _mentions(body, "inner_hits"))
        body["size"] = self._size
        body.setdefault("track_total_hits", False)
        if self.by_id:
            own = body.get("sort") or ["_score"]
            body["sort"] = [*(own if isinstance(own, list) else [own]), {self.target.id_field: "desc"}]
        if self._collapse:
            body["collapse"] = {"field": self.target.id_field}
        return body

    def take(self, response: Response) -> None:
        """Sets `found`, or changes what `request` gives."""
        hits = response.hits.hits
        self._milliseconds = response.took if self._milliseconds is None else self._milliseconds
        ids = self.target.ids_of(hits)
        if self.body.get("sort"):
            keys: list[Any] = [tuple(hit.sort or ()) for hit in hits]
        else:
            keys = [hit.sort[0] if hit.score is None and hit.sort and self.by_id else hit.score for hit in hits]
        pairs = list(zip(keys, ids, strict=True)) if self.by_id else _ties_by_id(keys, ids)
        best = {doc: key for key, doc in pairs}
        if len(best) < len(pairs):  # A parent keeps its first place, and must keep that hit's key too.
            best |= {doc: key for key, doc in reversed(pairs)}
        best.pop(self.exclude or "", None)
        ranked, ranked_keys = list(best)[: self.depth], list(best.values())[: self.depth]
        short = len(ranked) < self.depth
        tie_runs_on = not short and not self.by_id and ranked_keys[-1] is not None and ranked_keys[-1] == keys[-1]
        settled = len(hits) < self._size or not (short or tie_runs_on) or not _FIXED_WINDOW.isdisjoint(self.body)
        if settled or not self._widen(tie_runs_on):
            scores = [None] * len(ranked) if self.body.get("sort") else ranked_keys
            self.found = Found(ranked, scores, self._milliseconds, not settled)

    def _widen(self, tie_runs_on: bool) -> bool:
        self.asked_again = True
        if tie_runs_on and self._can_sort:
            self.by_id = True
        elif self._size < self._ceiling:
            self._size = min(self._size * _GROWTH, self._ceiling)
        elif self._can_sort and not self._collapse and "collapse" not in self.body:
            self._collapse = self.by_id = True
            self._size = min(self.depth + 1, self._ceiling)
        else:
            return False
        return True


def _ties_by_id(keys: list[Any], ids: list[str]) -> list[tuple[Any, str]]:
    pairs = list(zip(keys, ids, strict=True))
    if None in keys:
        return pairs
    if keys and isinstance(keys[0], float) and sorted(keys, reverse=True) == keys:
        return sorted(pairs, reverse=True)
    # After a sort or a rescore the keys need not descend, so only neighbours are compared.
    return [pair for _, tie in groupby(pairs, lambda p: p[0]) for pair in sorted(tie, key=lambda p: p[1], reverse=True)]


def _mentions(node: Any, key: str) -> bool:
    if isinstance(node, dict):
        return key in node or any(_mentions(value, key) for value in node.values())
    return isinstance(node, list) and bool(node) and isinstance(node[0], dict) and any(_mentions(n, key) for n in node)
