"""Searches by calling the user's Python function."""

import re
from collections.abc import Iterable, Mapping, Sequence, Set
from copy import deepcopy
from dataclasses import dataclass
from inspect import Parameter, Signature
from itertools import pairwise
from numbers import Number
from pathlib import PurePath
from typing import Any
from uuid import UUID

from ranktrial.backends.outside.hits import HitReader, HitShape
from ranktrial.backends.outside.paths import Mismatch, lists_in, suggestion
from ranktrial.core.records import Json, Query
from ranktrial.errors import counted, shorten
from ranktrial.formats.text.frames import frame_rows
from ranktrial.retrieval.answers import HitList, gather
from ranktrial.retrieval.searcher import Retrieved
from ranktrial.runtime.journal import Journal, Stage
from ranktrial.runtime.user_code import UserFunction

_PLAIN = (str, int, dict)
_BY_PLACE = "*"
_A_DEPTH = re.compile(r"(\w+_)?top_?[kn]|limit|(n|num|max)_?(results|hits|docs)")
_A_DEPTH_IF_SECOND = {"k", "n", "d", "top", "size", "count", "rows", "hits"}
_NO_DOCUMENTS = {"status", "status_code", "code", "error", "success", "total", "count"}


@dataclass
class FunctionSearcher:
    name: str
    function: UserFunction
    params: Json
    shape: HitShape
    journal: Journal
    concurrency: int = 1
    cached: bool = False

    def __post_init__(self) -> None:
        self._reader = HitReader(self.shape, finds_scores=True)
        self._depth_as = _way_of_depth(self.function.signature, self.params)
        arguments, keywords = self._call("", 1)
        if misfit := self.function.misfit(*arguments, **keywords):
            raise self.function.refuse("function(question, depth, **params)", misfit)

    def _call(self, question: str, depth: int) -> tuple[list[Any], Json]:
        if self._depth_as == _BY_PLACE:
            return [question, depth], deepcopy(self.params)
        return [question], deepcopy(self.params) | ({self._depth_as: depth} if self._depth_as else {})

    def search(self, queries: Sequence[Query], depth: int) -> Retrieved:
        stage: Stage[Query, HitList] = Stage(
            self.function.key,
            ["function", self.function.identity, self.params, self.shape, depth],
            lambda batch: [self.answer(query, depth) for query in batch],
            HitList,
            _are_same,
            self.concurrency,
            cached=self.cached,
        )
        timed = f"the time of each call of the function, with {self.concurrency} running at once"
        answers = self.journal.results(stage, queries, f"Searching ({self.name})")
        retrieved = gather(self.name, self.function.key, timed, answers)
        if self._depth_as is None and 0 < (longest := int(retrieved.run.lengths.max())) < depth:
            retrieved.warnings.append(
                f"{self.function.key} has no parameter for the depth of {depth:,}, and gave at most "
                f"{counted(longest, 'hit')}, so no measure sees more. Give it one named depth."
            )
        return retrieved

    def answer(self, query: Query, depth: int) -> HitList:
        asked = depth + len(query.excluded)
        arguments, keywords = self._call(query.text, asked)
        result, milliseconds = self.function.timed(query, *arguments, **keywords)
        try:
            hits = self._hits(result)
            answer = self._reader.answer(query, hits, ids := self._reader.ids(hits), depth)
        except Mismatch as fault:
            raise Mismatch(f"{self.function.key}, on query '{query.id}': {fault}") from None
        scores = [score for score in answer.scores if score is not None]
        if any(above < below for above, below in pairwise(scores)):
            answer.remarks.append(
                "the scores do not fall down the list. Its order counts, as is right for distances; "
                "if the scores should, sort by them."
            )
        if len(ids) >= asked and len(answer.ids) < depth:
            answer.remarks.append(
                f"several hits were of one document, so the list is shorter than the depth of {depth:,}. "
                "For deep measures, let the function fetch more than the depth."
            )
        request = {"function": self.function.name, "question": query.text, "depth": asked, "params": self.params}
        return answer._replace(milliseconds=milliseconds, request=request)

    def _hits(self, result: Any) -> list[Any]:
        given = self._reader.hits.of(result) if self._reader.hits else result
        if hasattr(given, "to_frame") and hasattr(given, "index") and given.dtype.kind == "f":  # pandas, scores by id.
            given = given.to_dict()
        elif hasattr(given, "columns") and getattr(getattr(given, "index", None), "name", None):
            given = given.reset_index()
        if isinstance(given, Mapping) and _NO_DOCUMENTS.isdisjoint(given) and all(map(_is_score, given.values())):
            return sorted(map(list, given.items()), key=lambda hit: -float(hit[1]))
        if hasattr(given, "columns"):  # Iterating over a frame would give the names of its columns.
            given = [row for _, row in frame_rows(given)]
        if not isinstance(given, Iterable) or isinstance(given, str | bytes | Mapping | Set):
            mend = suggestion(f"{self.shape.place}.hits", lists_in(result) if isinstance(result, dict) else [], "")
            raise Mismatch(
                f"it gave {shorten(ascii(result), 100)}. {mend or 'Return a list of hits, best first, or [] for none.'}"
            )
        return [hit if isinstance(hit, _PLAIN) else _plain(hit) for hit in given]


def _are_same(one: HitList, other: HitList) -> bool:
    return one._replace(milliseconds=0) == other._replace(milliseconds=0)


def _is_score(value: Any) -> bool:
    return isinstance(value, Number) and not isinstance(value, bool)


def _way_of_depth(signature: Signature | None, params: Json) -> str | None:
    """How the function takes the depth: _BY_PLACE, under a keyword, or not at all.

    A parameter with a default gets it only if it is named like a depth, so that fuzzy=False does not.
    """
    if signature is None:
        return _BY_PLACE
    listed = list(signature.parameters.values())
    if any(one.kind == Parameter.VAR_POSITIONAL for one in listed[:2]):
        return _BY_PLACE
    free = [one for one in listed[1:] if one.name not in params and one.kind != Parameter.VAR_KEYWORD]
    named = [one for one in free if one.name == "depth"] or [one for one in free if _A_DEPTH.fullmatch(one.name)]
    second = [
        one for one in listed[1:2] if one in free and (one.default is one.empty or one.name in _A_DEPTH_IF_SECOND)
    ]
    if (chosen := next(iter(named if "depth" in signature.parameters else [*second, *named]), None)) is None:
        return None
    return _BY_PLACE if chosen is listed[1] and chosen.kind != Parameter.KEYWORD_ONLY else chosen.name


def _plain(hit: Any) -> Any:
    """A hit as JSON data. LangChain's and LlamaIndex's hits are known by their shape, so neither is imported."""
    if isinstance(hit, Mapping):
        return dict(hit)
    if hasattr(hit, "_asdict"):
        return hit._asdict()
    if isinstance(hit, tuple | list):
        first = _plain(hit[0]) if len(hit) == 2 else None
        return first | {"score": hit[1]} if isinstance(first, dict) else list(hit)
    if hasattr(hit, "node") and isinstance(node := _plain(hit.node), dict):
        return node | {"score": getattr(hit, "score", None)}
    if hasattr(hit, "page_content"):
        return {"id": getattr(hit, "id", None), "text": hit.page_content, "metadata": dict(hit.metadata or {})}
    if hasattr(hit, "node_id") or hasattr(hit, "ref_doc_id"):
        text = hit.get_content() if hasattr(hit, "get_content") else getattr(hit, "text", "")
        doc = getattr(hit, "ref_doc_id", None) or getattr(hit, "node_id", None)
        return {"id": doc, "text": text, "metadata": dict(getattr(hit, "metadata", None) or {})}
    if isinstance(hit, UUID | PurePath):
        return str(hit)
    names = [*getattr(hit, "__dict__", ()), *getattr(hit, "__slots__", ())]
    return {name: getattr(hit, name, None) for name in names if name[:2] != "__"} or hit
