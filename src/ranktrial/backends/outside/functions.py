"""Searches by calling the user's Python function."""

import re
from collections.abc import Iterable, Mapping, Sequence, Set
from copy import deepcopy
from dataclasses import dataclass, replace
from inspect import Parameter, Signature
from itertools import pairwise
from numbers import Number
from operator import itemgetter
from typing import Any

from ranktrial.backends.outside.hits import HitReader, HitShape, Mismatch, lists_in, suggestion
from ranktrial.backends.outside.labelled_ids import IdCheck, search_by_labelled_id
from ranktrial.backends.outside.libraries import hits_in_reply, plain_hit
from ranktrial.backends.outside.partial import sign_of_partial_results
from ranktrial.core.labels import Qrels
from ranktrial.core.records import Json, Query
from ranktrial.core.warnings import warn
from ranktrial.errors import counted, shorten
from ranktrial.formats.inputs import frame_rows
from ranktrial.retrieval.searcher import HitList, Retrieved, gather
from ranktrial.runtime.cached_work import Journal, Stage
from ranktrial.runtime.user_code import UserFunction

_PLAIN_TYPES = (str, int, dict)
_POSITIONAL = "*"
_DEPTH_NAMES = ("depth", "top_k", "limit", "k")
_LIKE_A_DEPTH = re.compile(r"(\w+_)?top_?[kn]|(n|num|max)_?(results|hits|docs)")
_RESULTS_VERSION = 3
_STATUS_KEYS = {"status", "status_code", "code", "error", "success", "total", "count"}
"""Keys which show that a dict of numbers is a status report, and not scores by id."""


@dataclass
class FunctionSearcher:
    """One named search that is a Python function."""

    name: str
    function: UserFunction
    params: Json
    shape: HitShape
    qrels: Qrels
    journal: Journal
    concurrency: int = 1
    cached: bool = False

    def __post_init__(self) -> None:
        self._reader = HitReader(self.shape, finds_scores=True)
        self._depth_as = _depth_parameter(self.function.signature, self.params)
        arguments, keywords = self._arguments(1)
        if mismatch := self.function.mismatch("", *arguments, **keywords):
            raise self.function.signature_error("function(question, depth, **params)", mismatch)

    def _arguments(self, depth: int) -> tuple[list[Any], Json]:
        """Return the arguments that follow the question."""
        if self._depth_as == _POSITIONAL:
            return [depth], deepcopy(self.params)
        return [], deepcopy(self.params) | ({self._depth_as: depth} if self._depth_as else {})

    def search(self, queries: Sequence[Query], depth: int) -> Retrieved:
        return search_by_labelled_id(lambda shape: replace(self, shape=shape)._search(queries, depth), self.shape)

    def _search(self, queries: Sequence[Query], depth: int) -> Retrieved:
        stage: Stage[Query, HitList] = Stage(
            self.function.key,
            ["function", _RESULTS_VERSION, self.function.identity, self.params, self.shape, depth],
            lambda batch: [self._hit_list(query, depth) for query in batch],
            HitList,
            _are_the_same,
            self.concurrency,
            cached=self.cached,
        )
        timed = f"the time of each call of the function, with {self.concurrency} running at once"
        results = self.journal.results(stage, queries, f"Searching ({self.name})")
        retrieved = gather(self.name, self.function.key, timed, IdCheck(self.shape, self.qrels).checked(results))
        longest = int(retrieved.run.lengths.max(initial=0))
        is_chosen = not self.params.keys().isdisjoint(_DEPTH_NAMES)  # As in a sweep of top_k.
        if self._depth_as is None and not is_chosen and 0 < longest < depth:
            warn(
                f"{self.function.key} has no parameter for the depth of {depth:,}, and gave at most "
                f"{counted(longest, 'hit')}, so no measure sees more. Give it one named depth, "
                "or raise a retriever's own limit."
            )
        return retrieved

    def _hit_list(self, query: Query, depth: int) -> HitList:
        asked = depth + len(query.excluded)
        arguments, keywords = self._arguments(asked)
        result, milliseconds = self.function.timed(query, *arguments, **keywords)
        try:
            hits = self._hits(result)
            ids = self._reader.ids(hits)
            found = self._reader.hit_list(query, hits, ids, depth)
        except Mismatch as fault:
            raise Mismatch(f"{self.function.key}, on query '{query.id}': {fault}") from None
        if not _is_sorted(found.scores):
            found.remarks.append(
                "the scores are in no order. The list's order counts; if the scores should, sort by them."
            )
        if len(ids) >= asked and len(found.ids) < depth:
            found.remarks.append(
                f"several hits were of one document, so the list is shorter than the depth of {depth:,}. "
                "For deep measures, let the function fetch more than the depth."
            )
        request = {"function": self.function.name, "question": query.text, "depth": asked, "params": self.params}
        return found._replace(milliseconds=milliseconds, request=request)

    def _hits(self, result: Any) -> list[Any]:
        """Return whatever the function gave as a list of plain hits, best first."""
        given = hits_in_reply(result)
        if self._reader.hits:  # The function passes on a service's whole reply.
            part = sign_of_partial_results(result, self._reader.hits)
            if part:
                raise Mismatch(f"it gave partial results ({part}). Give the service more time, or less load.")
            given = self._reader.hits.of(result if isinstance(result, dict | list) else plain_hit(result))
        if hasattr(given, "to_frame") and hasattr(given, "index") and given.dtype.kind == "f":  # A Series of scores.
            given = given.to_dict()
        elif hasattr(given, "columns") and getattr(getattr(given, "index", None), "name", None):
            given = given.reset_index()
        if isinstance(given, Mapping) and _STATUS_KEYS.isdisjoint(given) and all(map(_is_score, given.values())):
            return sorted(map(list, given.items()), key=lambda hit: -float(hit[1]))
        is_frame = hasattr(given, "columns")
        if is_frame:  # Iterating over a frame would give the names of its columns.
            given = [row for _, row in frame_rows(given)]
        if not isinstance(given, Iterable) or isinstance(given, str | bytes | Mapping | Set):
            paths = lists_in(result) if isinstance(result, dict) else []
            advice = suggestion(f"{self.shape.place}.hits", paths, "Return a list of hits, best first, or [] for none.")
            raise Mismatch(f"it gave {shorten(ascii(result), 100)}. {advice}")
        hits = self._by_rank([hit if isinstance(hit, _PLAIN_TYPES) else plain_hit(hit) for hit in given], is_frame)
        if is_frame and not _is_sorted(self._reader.scores(hits)):
            raise Mismatch(
                "the frame's scores follow neither its rows nor a column of ranks, so its order is not known. "
                "Sort the rows by score, or drop the scores if they do not count."
            )
        return hits

    def _by_rank(self, hits: list[Any], is_frame: bool) -> list[Any]:
        """Return the hits in the order of their `rank`, if that is the search's own and is not stale.

        A PyTerrier reranker gives new ranks and scores, and leaves the rows where they were.
        """
        ranks = [hit.get("rank") if isinstance(hit, dict) else None for hit in hits]
        if not hits or not all(map(_is_score, ranks)):
            return hits
        ranked = sorted(hits, key=itemgetter("rank"))
        places = [hit["rank"] for hit in ranked]
        counts_hits = places in (list(range(len(hits))), list(range(1, len(hits) + 1)))  # A sales rank does not.
        scores = self._reader.scores(ranked)
        if len(set(scores)) == 1:
            return ranked if counts_hits else hits
        # Rising scores may be distances, but rows that are sorted by score already show that the ranks are stale.
        agree = _falls(scores) or (_is_sorted(scores) and not _is_sorted(self._reader.scores(hits)))
        return ranked if agree and (is_frame or counts_hits) else hits


def _are_the_same(one: HitList, other: HitList) -> bool:
    """Return whether two lists agree in all but their times and their unused ids, which may be random."""
    return one._replace(milliseconds=0, other_ids=None) == other._replace(milliseconds=0, other_ids=None)


def _falls(scores: Sequence[float | None]) -> bool:
    return all(above >= below for above, below in pairwise(score for score in scores if score is not None))


def _is_sorted(scores: Sequence[float | None]) -> bool:
    """Return whether the scores fall, or rise as distances do."""
    return _falls(scores) or _falls(scores[::-1])


def _is_score(value: Any) -> bool:
    return isinstance(value, Number) and not isinstance(value, bool)


def _depth_parameter(signature: Signature | None, params: Json) -> str | None:
    """Return how the function takes the depth: _POSITIONAL, the name of a keyword, or None.

    A parameter with a default gets it only under a documented name, since size=1000 may mean anything. A k that is not
    the second parameter is as likely to be a fusion's.
    """
    if signature is None:
        return _POSITIONAL
    listed = list(signature.parameters.values())
    if any(one.kind == Parameter.VAR_POSITIONAL for one in listed[:2]):
        return _POSITIONAL
    free = [one for one in listed[1:] if one.name not in params and one.kind != Parameter.VAR_KEYWORD]
    named = [one for name in _DEPTH_NAMES for one in free if one.name == name and (name != "k" or one is listed[1])]
    if "depth" not in signature.parameters:
        required = [one for one in free if one.default is one.empty and one.kind != Parameter.VAR_POSITIONAL]
        named = [one for one in required if one is listed[1] or _LIKE_A_DEPTH.fullmatch(one.name)] or named
    if not named:
        return None
    chosen = named[0]
    return _POSITIONAL if chosen is listed[1] and chosen.kind != Parameter.KEYWORD_ONLY else chosen.name
