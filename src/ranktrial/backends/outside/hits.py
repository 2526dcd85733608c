"""The ids, scores, titles and texts in the hits that an API or a function gives.

Fields are found by JMESPath expressions or by their usual names, and a path that matches nothing gets suggestions.
Hits that are texts become spans by being located in the corpus.
"""

import json
import math
import numbers
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import pairwise
from typing import Any, TypeVar
from uuid import UUID

import jmespath
from jmespath.exceptions import JMESPathError
from jmespath.visitor import TreeInterpreter

from ranktrial.core.records import Json, Query, Quote, is_context
from ranktrial.datasets.locating import HitLocator
from ranktrial.errors import EngineError, InputError, shorten, some_of
from ranktrial.formats.cells import BadValue, identifier
from ranktrial.formats.columns import names_by_role
from ranktrial.formats.spans import OFFSETS, has_offsets, parse_span, text_in
from ranktrial.retrieval.documents import ALL_FIELDS
from ranktrial.retrieval.searcher import HitList, Ranking, Retrieved, Searcher, run_in_order

T = TypeVar("T")
_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_PROJECTION = re.compile(r"(?<!`)\[\*?\]")
_LIKE_AN_ID = re.compile(r"(?i)(^|[._\"])(id|key|sku|docno|uuid)\"?$|[a-z](?-i:Id|ID)$|docid$")
_LIKE_A_SCORE = re.compile(r"(?i)score|relevan|similar")
_MOST_SUGGESTIONS = 3
_DEEPEST = 6


class Mismatch(EngineError):
    """A reply is not of the shape that the config describes."""


class _Trail(TreeInterpreter):
    """An interpreter of JMESPath that records each object from which it reads a field, and the field's value."""

    def __init__(self) -> None:
        super().__init__()
        self.steps: list[tuple[Any, Any]] = []

    def visit_field(self, node: Any, value: Any) -> Any:
        self.steps.append((value, super().visit_field(node, value)))
        return self.steps[-1][1]


class JsonPath:
    """A JMESPath expression, with the config key that gave it."""

    def __init__(self, key: str, text: str) -> None:
        self.key, self.text = key, text
        try:
            self._expression = jmespath.compile(text)
        except JMESPathError:
            raise InputError(
                f"{key}: '{text}' is not a JMESPath expression. Write it like data.items, "
                'and put a name with other characters in double quotes, as in "doc-id".'
            ) from None
        self._names = text.split(".") if all(map(_NAME.fullmatch, text.split("."))) else []

    @property
    def is_projection(self) -> bool:
        return "*" in self.text or "[]" in self.text.replace("`[]`", "")

    @property
    def joins_groups(self) -> bool:
        """Whether it joins several lists into one, as groups[].docs[] does."""
        return len(_PROJECTION.findall(self.text)) > 1

    def holders(self, reply: Any) -> list[Any]:
        """Return the objects that it passes through on the way to a list, or all that it reads if it finds nothing."""
        trail, found = _Trail(), None
        with suppress(JMESPathError, TypeError):  # Reading the hits reports it.
            found = trail.visit(self._expression.parsed, reply)
        holders = {id(found): None}
        for holder, value in reversed(trail.steps):
            if not found or isinstance(value, list) or id(value) in holders:
                holders[id(holder)] = holder
        return list(filter(None, holders.values()))

    def of_each(self, nodes: Sequence[Any]) -> list[Any]:
        if len(self._names) == 1:
            return [node.get(self.text) if isinstance(node, dict) else None for node in nodes]
        return list(map(self.of, nodes))

    def of(self, node: Any) -> Any:
        if self._names:
            # A path of plain names is the usual kind, and this is many times quicker than JMESPath.
            for name in self._names:
                node = node.get(name) if isinstance(node, dict) else None
            return node
        try:
            return self._expression.search(node)
        except (JMESPathError, TypeError) as error:
            raise Mismatch(f"{self.key}, '{self.text}', cannot be applied: {shorten(str(error), 160)}.") from None


def _nodes(node: Any, path: str = "", depth: int = 0) -> Iterator[tuple[str, Any]]:
    """Yield each node with its path. Lists are not entered."""
    yield path or "@", node
    if depth < _DEEPEST and isinstance(node, dict):
        for key, value in node.items():
            yield from _nodes(value, _joined(path, key), depth + 1)


def _joined(path: str, key: Any) -> str:
    name = key if _NAME.fullmatch(str(key)) else json.dumps(str(key))
    return f"{path}.{name}".lstrip(".")


def _columns(hits: Sequence[Any]) -> dict[str, list[Any]]:
    """Return the values at each path that gives a string or a number in every hit."""
    rows = [{path: value for path, value in _nodes(hit) if type(value) in (str, int, float)} for hit in hits]
    if not rows:
        return {}
    shared_paths = [path for path in rows[0] if all(path in row for row in rows)]
    return {path: [row[path] for row in rows] for path in shared_paths}


def _have_ids(items: Sequence[Any]) -> bool:
    return any(map(_LIKE_AN_ID.search, _columns(items[:5])))


def _lists(node: Any) -> dict[str, list[Any]]:
    return {path: value for path, value in _nodes(node) if isinstance(value, list)}


def lists_in(reply: Any) -> list[str]:
    """Return the paths of a reply's lists, the likeliest to hold the hits first.

    A list's items may be groups or the replies of a multi-search. The lists inside them are then joined.
    """
    lists = _lists(reply)
    for path, items in _lists(reply).items():
        if len(items) == 1 and isinstance(items[0], list):
            lists[f"{path}[0]"] = items[0]
        elif items and isinstance(items[0], dict) and (len(items) == 1 or not _have_ids(items)):
            joined = (f"{path}[].{inner}[]" for inner in _lists(items[0]))
            lists |= {text: jmespath.search(text, reply) for text in joined}

    def likelihood(path: str) -> tuple[bool, int]:
        has_ids = _have_ids(lists[path]) or re.search(r"(?i)ids(\[0?\])?$", path)
        return bool(has_ids), len(lists[path])

    return sorted(lists, key=likelihood, reverse=True)[:_MOST_SUGGESTIONS]


def ids_in(hits: Sequence[Any], labelled: Collection[str] = ()) -> list[str]:
    """Return the paths that may hold a hit's id. With `labelled`, only those that give some of these ids."""
    columns = {
        path: [str(v) for v in values] for path, values in _columns(hits).items() if float not in map(type, values)
    }
    if labelled:
        found = {path: sum(value in labelled for value in set(values)) for path, values in columns.items()}
        return sorted(filter(found.get, found), key=lambda path: -found[path])[:_MOST_SUGGESTIONS]
    named = [path for path in columns if _LIKE_AN_ID.search(path)]
    return (named or [path for path, values in columns.items() if len(set(values)) == len(values)])[:_MOST_SUGGESTIONS]


def scores_in(hits: Sequence[Any]) -> list[str]:
    """Return the paths that may hold a hit's score: those named like one, or else those whose numbers fall."""
    numeric = {path: values for path, values in _columns(hits).items() if str not in map(type, values)}
    falling = [path for path, values in numeric.items() if all(a >= b for a, b in pairwise(values))]
    return ([path for path in numeric if _LIKE_A_SCORE.search(path)] or falling)[:_MOST_SUGGESTIONS]


def suggestion(key: str, paths: Sequence[str], otherwise: str) -> str:
    """Return a sentence that suggests these paths for a config key, or `otherwise` if there are none."""
    return f"Try {' or '.join(f'{key}={path}' for path in paths)}." if paths else otherwise


_ROLES = {
    "document": ("docno", "docid", "documentid"),
    "id": ("id", "objectid", "sku", "productid", "pid"),
    "chunk": ("nodeid", "chunkid"),
    "score": ("score", "relevancescore", "similarity"),
    "title": ("title", "headline", "name"),
    "text": ("text", "pagecontent", "contents", "content", "body", "abstract", "description", "passage"),
}
_METADATA = ("metadata", "meta")
_NESTING_FIELDS = ("_source", "document", "payload", "fields", *_METADATA)
_TITLE_CHARACTERS = 200
_SOURCE_FIELDS = ("source", "file_name", "file_path")
_FILE_FIELDS = (*_SOURCE_FIELDS, "file", "path")
_CHUNK_TEXTS = ("text", "chunk_text", "snippet")
_LIKE_A_CHUNK_FIELD = re.compile(
    r"start|(?<![a-z])end|offset|chunk|text|content(?!.type)|(?<![a-z])lines?\b", re.IGNORECASE
)
UUID_FORM = re.compile(r"[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}")


@dataclass(frozen=True)
class KeptFields:
    """The fields that a later stage, such as a reranker, will read from the first `top_n` hits."""

    names: Sequence[str] = ()
    top_n: int | None = None


@dataclass(frozen=True)
class HitShape:
    """The config's paths into a reply. Without them, fields are found by their names.

    Cache keys include the names of these fields and those of `KeptFields`, so they must not change.
    """

    place: str = "search"
    """The search's key in the config."""
    hits: str | None = None
    id: str | None = None
    score: str | None = None
    fields: Mapping[str, str] = field(default_factory=dict)
    kept: KeptFields = KeptFields()
    are_spans: bool = False
    """Whether a hit is identified by its offsets, or else by its text, which is located later."""
    labelled_id: str | None = None
    """The path of the id that the labels were found to name, if the config gives none and it is not the usual one."""


class HitReader:
    """A reader of hits of one shape. With `finds_scores`, a score needs no path and is found by its name."""

    def __init__(self, shape: HitShape, finds_scores: bool) -> None:
        def path(name: str, text: str | None) -> JsonPath | None:
            return JsonPath(f"{shape.place}.{name}", text) if text else None

        self.shape = shape
        self.hits, self._score = path("hits", shape.hits), path("score", shape.score)
        self._id = path("id", shape.id or shape.labelled_id)
        self._fields = {name: JsonPath(f"{shape.place}.fields.{name}", text) for name, text in shape.fields.items()}
        self._finds_scores = finds_scores

    def ids(self, hits: Sequence[Any]) -> list[str]:
        """Return the id of each hit. A hit with none is an error."""
        if self.shape.are_spans:
            return list(map(self._span_id_of, hits))
        column = self._id.of_each(hits) if self._id else hits
        if _are_all(column, str) and "".join(column).isascii() and all(map(str.strip, column)):  # The usual case.
            return list(column)
        return list(map(self._id_of, hits))

    def hit_list(self, query: Query, hits: Sequence[Any], ids: list[str], depth: int) -> HitList:
        """Return the ranking, with each document at its first hit. The caller adds the time and the request."""
        by_id = dict(zip(reversed(ids), reversed(hits), strict=True))
        ranked = [doc for doc in dict.fromkeys(ids) if doc not in query.excluded][:depth]
        first = [by_id[doc] for doc in ranked]
        scores, remarks = self.scores(first), []
        if self._score and None in scores:
            advice = suggestion(self._score.key, scores_in(hits), "Leave it out.") if not any(scores) else ""
            remarks.append(
                f"'{self._score.text}' finds no score in some hits, so only their order counts. {advice}".strip()
            )
        titles, passages = self._titles(first), self._passages(hits, ids, ranked)
        return HitList(ranked, scores, 0, remarks, None, titles, passages, other_ids=self._other_ids(hits, ids))

    def _other_ids(self, hits: Sequence[Any], ids: list[str]) -> dict[str, list[str]]:
        """Return the hits' values at each path that is named like an id, where they are not the hit's id."""
        if self.shape.id or self.shape.are_spans or not hits or not isinstance(hits[0], dict):
            return {}
        others: dict[str, list[str]] = {}
        for path in _id_paths(hits[0]):
            for value, doc in zip(JsonPath(self.shape.place, path).of_each(hits), ids, strict=True):
                if isinstance(value, str | numbers.Integral | UUID) and str(value) != doc:
                    others.setdefault(path, []).append(str(value))
        return others

    def scores(self, hits: Sequence[Any]) -> list[float | None]:
        if self._score:
            column = self._score.of_each(hits)
            if _are_all(column, float) and not math.isnan(sum(column)):  # The usual case.
                return column
        return [self._score_of(hit, hits) for hit in hits]

    def _titles(self, hits: Sequence[Any]) -> list[str]:
        """Return each hit's title. Most have it under one name, and finding that in each hit is slow."""
        if hits and not self._fields and _are_all(hits, dict):
            name = _role_names(tuple(hits[0])).get("title")
            column = [hit.get(name) for hit in hits]
            if name and _are_all(column, str) and all(column) and hits[0].keys().isdisjoint(_NESTING_FIELDS):
                return column
        return list(map(self._title_of, hits))

    def _span_id_of(self, hit: Any) -> str:
        """Return an id that names a span, or else one that holds the hit's text and file for locating later."""
        if not isinstance(hit, dict):
            return self._id_of(hit)
        fields, named = self._fields_of(hit), None
        with suppress(Mismatch):
            named = self._id_of(hit)
        try:
            if named and not is_context(named):
                return named
            if has_offsets(fields):
                return parse_span(fields).id
            file = next((str(fields[name]) for name in _FILE_FIELDS if fields.get(name)), named)
            text = next(filter(None, (text_in(fields.get(name)) for name in _CHUNK_TEXTS)), None)
            names = [name for name in fields if _LIKE_A_CHUNK_FIELD.search(str(name)) and name not in _CHUNK_TEXTS]
            if isinstance(fields.get("document"), str) and " " in fields["document"]:  # Qdrant's name for the text.
                names.append("document")
            if text is None and names:
                raise BadValue(
                    f"{some_of(names, 3)} may mark a chunk, but is not read. Name its text in "
                    f"{self.shape.place}.fields.text, or give file_path, {' and '.join(OFFSETS)}."
                )
            return Quote(text, file).id if text or file else self._id_of(hit)
        except BadValue as fault:
            raise Mismatch(f"in the hit {shorten(ascii(hit), 120)}, {fault}") from None

    def _id_of(self, hit: Any) -> str:
        value = hit
        if self._id and isinstance(hit, dict | list):
            value = self._id.of(hit)
        elif isinstance(hit, dict):
            value = _named_id(hit)
        elif isinstance(hit, list):
            value = hit[0] if len(hit) == 2 else None
        if type(value) is str and value.isascii() and value.strip():
            return value
        value = value[0] if isinstance(value, list) and len(value) == 1 else value
        try:
            if isinstance(value, numbers.Real) and not float(value).is_integer():  # It is probably a score.
                raise BadValue
            return identifier(value, "id")
        except BadValue:
            key = f"{self.shape.place}.id"
            cause = f"{key}, '{self._id.text}', finds no single id in" if self._id else "there is no id in"
            advice = suggestion(key, ids_in([hit]), "Give ids, pairs of an id and a score, or objects that have an id.")
            inner = [path for path, items in _lists(hit).items() if _have_ids(items)]
            if self.hits and inner and not _have_ids([hit]):
                groups = self.hits.text.removesuffix("[]")
                advice = f"It is a group of hits. Try {self.hits.key}={groups}[].{inner[0]}[]."
            raise Mismatch(f"{cause} the hit {shorten(ascii(hit), 120)}. {advice}") from None

    def _score_of(self, hit: Any, hits: Sequence[Any]) -> float | None:
        value = None
        if self._score:
            value = self._score.of(hit)
        elif isinstance(hit, list) and not self._id:
            value = hit[1]
        elif isinstance(hit, dict) and self._finds_scores:
            value = hit.get(_role_names(tuple(hit)).get("score"))
        try:
            score = None if value is None else float(value)
        except (TypeError, ValueError, OverflowError):
            score = math.nan
        if score is not None and math.isnan(score):
            advice = suggestion(f"{self.shape.place}.score", scores_in(hits) if isinstance(hit, dict) else [], "")
            raise Mismatch(
                f"the score {shorten(ascii(value), 60)} of a hit is not a number. {advice or 'Give one, or none.'}"
            )
        return score

    def _fields_of(self, hit: Any) -> Json:
        """Return a hit's fields as a corpus would have them, with `title` and `text` whatever the hit calls those."""
        if not isinstance(hit, dict):
            return {}
        fields = _flat(hit)
        for role, name in _role_names(tuple(fields)).items():
            if role in ("title", "text"):
                fields[role] = _as_text(fields[name])
        return fields | {name: _as_text(path.of(hit)) for name, path in self._fields.items()}

    def _title_of(self, hit: Any) -> str:
        fields = self._fields_of(hit)
        text = fields.get("title") or fields.get("text")
        return text[:_TITLE_CHARACTERS] if isinstance(text, str) else ""

    def _passages(self, hits: Sequence[Any], ids: list[str], ranked: list[str]) -> dict[str, list[Json]]:
        """Return the kept fields of every hit of each top document."""
        kept = self.shape.kept
        passages: dict[str, list[Json]] = {doc: [] for doc in ranked[: kept.top_n]} if kept.names else {}
        if not passages:
            return passages
        wanted = {name.partition(".")[0] for name in kept.names}.union(kept.names)
        for doc, hit in zip(ids, hits, strict=True):
            if doc in passages:
                fields = self._fields_of(hit)
                passages[doc].append({k: v for k, v in fields.items() if k in wanted or ALL_FIELDS in wanted})
        return passages


def _are_all(values: Sequence[Any], kind: type) -> bool:
    return {*map(type, values)} <= {kind}


@lru_cache(maxsize=1024)
def _role_names(names: tuple[Any, ...]) -> dict[str, Any]:
    """Return which of these field names plays each role. `id` wins over `_id`, in whichever order they come."""
    listed = sorted(names, key=lambda name: str(name).startswith("_"))
    return names_by_role(listed, _ROLES)


def _flat(hit: Json) -> Json:
    """Return a hit with its nested fields at the top. A document's win over the hit's, and metadata's do not."""
    fields = dict(hit)
    for name in _NESTING_FIELDS:
        inner = hit.get(name)
        if isinstance(inner, dict):
            fields = inner | fields if name in _METADATA else fields | inner
    return fields


def _named_id(hit: Json) -> Any:
    """Find a hit's id by the usual names, taking a random UUID only if there is nothing else.

    Vector stores give each chunk an id of its own, often a random one, and keep the document's id further in.
    """
    metadata: Json = next((hit[name] for name in _METADATA if isinstance(hit.get(name), dict)), {})
    parts = [metadata, hit, *(hit[name] for name in _NESTING_FIELDS if isinstance(hit.get(name), dict))]
    given = [part.get(_role_names(tuple(part)).get(role, "")) for role in ("document", "id") for part in parts]
    given = [value for value in (*given, *map(metadata.get, _SOURCE_FIELDS)) if value is not None]
    return next((value for value in given if not UUID_FORM.fullmatch(str(value))), given[0] if given else None)


def _id_paths(hit: Json) -> list[str]:
    """Return the path of each field that may be a hit's id."""
    parts = {"": hit} | {name: hit[name] for name in _NESTING_FIELDS if isinstance(hit.get(name), dict)}
    return [
        _joined(parent, name)
        for parent, part in parts.items()
        for name in part
        if _role_names((name,)).keys() & {"document", "id", "chunk"} or (parent in _METADATA and name in _SOURCE_FIELDS)
    ]


def _as_text(value: Any) -> Any:
    """Join a list of strings, as Solr gives, and repair a snippet that was cut inside a character."""
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        value = " ".join(value)
    return value.encode(errors="replace").decode() if isinstance(value, str) and not value.isascii() else value


@dataclass(frozen=True)
class LocatingSearcher:
    """A search whose hits are spans, around one whose hits may be texts."""

    searcher: Searcher
    locator: HitLocator
    name: str

    def search(self, queries: Sequence[Query], depth: int) -> Retrieved:
        found = self.searcher.search(queries, depth)
        rankings: dict[str, Ranking] = {}
        passages = {}
        titles: dict[str, str] = {}
        for qid, hits in found.run.hits().items():
            scores = dict(hits)
            hit_by_span: dict[str, str] = {}
            for span, doc in zip(self.locator.locate(qid, scores), scores, strict=True):
                hit_by_span.setdefault(span, doc)  # Two texts may be located at the same span.
            rankings[qid] = list(hit_by_span), [scores[doc] for doc in hit_by_span.values()]
            passages[qid] = _renamed(found.passages.get(qid, {}), hit_by_span)
            titles |= _renamed(found.titles, hit_by_span)
        run, unscored = run_in_order(rankings)
        self.locator.check_located(self.name)
        return replace(found, run=run, unscored=found.unscored | unscored, passages=passages, titles=titles)


def _renamed(by_id: Mapping[str, T], old_ids: Mapping[str, str]) -> dict[str, T]:
    return {new: by_id[old] for new, old in old_ids.items() if old in by_id}
