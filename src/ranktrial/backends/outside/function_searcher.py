"""The searcher that a Python function is."""

from collections.abc import Iterable, Mapping, Sequence, Set
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from inspect import Parameter
from itertools import pairwise
from numbers import Number
from pathlib import PurePath
from typing import Any
from uuid import UUID

from ranktrial.backends.outside.hits import HitReader, HitShape
from ranktrial.backends.outside.paths import Mismatch, lists_in, suggestion
from ranktrial.core.records import Json, Query
from ranktrial.errors import shorten
from ranktrial.formats.text.frames import frame_rows
from ranktrial.retrieval.answers import Answer, gathered
from ranktrial.retrieval.searcher import Retrieved
from ranktrial.runtime.journal import Journal, Work
from ranktrial.runtime.user_code import UserFunction

_PLAIN = (str, int, dict)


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
        function, signature = self.function, self.function.signature
        listed = list(signature.parameters.values()) if signature else []
        positional = [one for one in listed if one.kind not in (Parameter.KEYWORD_ONLY, Parameter.VAR_KEYWORD)]
        self._takes_depth = not signature or _has_room_for_depth(positional)
        self._names_depth = any(one.name == "depth" and one.kind == Parameter.KEYWORD_ONLY for one in listed)
        arguments, keywords = self._call("", 1)
        if misfit := function.misfit(*arguments, **keywords):
            raise function.refuse("function(question, depth, **params)", misfit)

    def _call(self, question: str, depth: int) -> tuple[list[Any], Json]:
        keywords = deepcopy(self.params) | ({"depth": depth} if self._names_depth else {})
        return [question, *([depth] if self._takes_depth and not self._names_depth else [])], keywords

    def search(self, queries: Sequence[Query], depth: int) -> Retrieved:
        work: Work[Query, Answer] = Work(
            self.function.key,
            ["function", self.function.identity, self.params, self.shape, depth],
            lambda batch: list(map(partial(self.answer, depth=depth), batch)),
            Answer,
            lambda one, other: one[:2] == other[:2],
            self.concurrency,
            cached=self.cached,
        )
        timed = f"the time of each call of the function, with {self.concurrency} running at once"
        answers = self.journal.results(work, queries, f"Searching ({self.name})")
        return gathered(self.name, self.function.key, timed, answers)

    def answer(self, query: Query, depth: int) -> Answer:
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
        if isinstance(given, Mapping) and all(isinstance(score, Number) for score in given.values()):
            return sorted(map(list, given.items()), key=lambda hit: -float(hit[1]))
        if hasattr(given, "columns"):  # Iterating over a frame would give the names of its columns.
            given = [row for _, row in frame_rows(given)]
        if not isinstance(given, Iterable) or isinstance(given, str | bytes | Mapping | Set):
            mend = suggestion(f"{self.shape.place}.hits", lists_in(result) if isinstance(result, dict) else [], "")
            raise Mismatch(
                f"it gave {shorten(ascii(result), 100)}. {mend or 'Return a list of hits, best first, or [] for none.'}"
            )
        return [hit if isinstance(hit, _PLAIN) else _plain(hit) for hit in given]


def _has_room_for_depth(positional: list[Parameter]) -> bool:
    """The second parameter of a LangChain retriever's invoke is its config, and one such as k1=1.2 is no depth."""
    if len(positional) < 2:
        return any(one.kind == Parameter.VAR_POSITIONAL for one in positional)
    return positional[1].name != "config" and not isinstance(positional[1].default, float)


def _plain(hit: Any) -> Any:
    """As JSON would have it. LangChain's and LlamaIndex's hits are known by their shape, so neither is imported."""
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
