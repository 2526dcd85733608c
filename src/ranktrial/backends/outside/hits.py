"""From the hits that an API or a function gives to ids, scores, titles and texts."""

import math
import numbers
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from ranktrial.backends.outside.paths import JsonPath, Mismatch, ids_in, scores_in, suggestion
from ranktrial.core.quotes import Quote, is_context
from ranktrial.core.records import Json, Query
from ranktrial.errors import shorten, some_of
from ranktrial.formats.quote_cells import text_in
from ranktrial.formats.spans import OFFSETS, has_offsets, parse_span
from ranktrial.formats.text.cells import BadValue, identifier, names_by_role
from ranktrial.retrieval.answers import HitList
from ranktrial.retrieval.documents import ALL_FIELDS

_ROLES = {
    "document": ("docno", "docid", "documentid"),
    "id": ("id", "objectid", "sku", "productid", "pid"),
    "score": ("score", "relevancescore", "similarity"),
    "title": ("title", "headline", "name"),
    "text": ("text", "pagecontent", "contents", "content", "body", "abstract", "description", "passage"),
}
_METADATA = ("metadata", "meta")
_HOLDERS = ("_source", "document", "payload", "fields", *_METADATA)
_TITLE_CHARACTERS = 200
_ORIGINS = ("source", "file_name", "file_path")
_FILES = (*_ORIGINS, "file", "path")
_CHUNK_TEXTS = ("text", "chunk_text", "snippet")
_OF_A_CHUNK = re.compile(r"start|(?<![a-z])end|offset|chunk|text|content(?!.type)|(?<![a-z])lines?\b", re.IGNORECASE)
_MADE_UP_ID = re.compile(r"[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}")


@dataclass(frozen=True)
class KeptFields:
    """What a reranker will want of the hits."""

    names: Sequence[str] = ()
    top_n: int | None = None


@dataclass(frozen=True)
class HitShape:
    """The config's paths. Without them, fields are found by their names."""

    place: str = "search"
    hits: str | None = None
    id: str | None = None
    score: str | None = None
    fields: Mapping[str, str] = field(default_factory=dict)
    kept: KeptFields = KeptFields()
    are_spans: bool = False
    """A hit is then known by its offsets or, to be placed later, by its text."""


class HitReader:
    def __init__(self, shape: HitShape, finds_scores: bool) -> None:
        def path(name: str, text: str | None) -> JsonPath | None:
            return JsonPath(f"{shape.place}.{name}", text) if text else None

        self.shape = shape
        self.hits, self._id, self._score = (path(name, getattr(shape, name)) for name in ("hits", "id", "score"))
        self._fields = {name: JsonPath(f"{shape.place}.fields.{name}", text) for name, text in shape.fields.items()}
        self._finds_scores = finds_scores

    def ids(self, hits: Sequence[Any]) -> list[str]:
        if self.shape.are_spans:
            return list(map(self._span_id_of, hits))
        column = self._id.of_each(hits) if self._id else hits
        if _are_all(column, str) and "".join(column).isascii() and all(map(str.strip, column)):  # The usual case.
            return list(column)
        return list(map(self._id_of, hits))

    def answer(self, query: Query, hits: Sequence[Any], ids: list[str], depth: int) -> HitList:
        """A document stands where its first hit does. The caller adds the time and the request."""
        by_id = dict(zip(reversed(ids), reversed(hits), strict=True))
        ranked = [doc for doc in dict.fromkeys(ids) if doc not in query.excluded][:depth]
        first = [by_id[doc] for doc in ranked]
        scores, remarks = self._scores(first), []
        if self._score and None in scores:
            mend = suggestion(self._score.key, scores_in(hits), "Leave it out.") if not any(scores) else ""
            remarks.append(
                f"'{self._score.text}' finds no score in some hits, so only their order counts. {mend}".strip()
            )
        return HitList(ranked, scores, 0, remarks, None, self._titles(first), self._passages(hits, ids, ranked))

    def _scores(self, hits: Sequence[Any]) -> list[float | None]:
        if self._score and _are_all(column := self._score.of_each(hits), float) and not math.isnan(sum(column)):
            return column
        return [self._score_of(hit, hits) for hit in hits]

    def _titles(self, hits: Sequence[Any]) -> list[str]:
        """Most hits have one under the same name, and finding it anew in each would take longer than the reply."""
        if hits and not self._fields and _are_all(hits, dict) and (name := _role_names(tuple(hits[0])).get("title")):
            column = [hit.get(name) for hit in hits]
            if _are_all(column, str) and all(column) and hits[0].keys().isdisjoint(_HOLDERS):
                return column
        return list(map(self._title_of, hits))

    def _span_id_of(self, hit: Any) -> str:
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
            file = next((str(fields[name]) for name in _FILES if fields.get(name)), named)
            text = next(filter(None, (text_in(fields.get(name)) for name in _CHUNK_TEXTS)), None)
            if text is None and (
                unread := [name for name in fields if _OF_A_CHUNK.search(str(name)) and name not in _CHUNK_TEXTS]
            ):
                raise BadValue(
                    f"{some_of(unread, 3)} may mark a chunk, but is not read. Name its text in "
                    f"{self.shape.place}.fields.text, or give file_path, {' and '.join(OFFSETS)}."
                )
            return Quote(text, file).id if text or file else self._id_of(hit)
        except BadValue as fault:
            raise Mismatch(f"in the hit {shorten(ascii(hit), 120)}, {fault}") from None

    def _id_of(self, hit: Any) -> str:
        value = hit
        if isinstance(hit, dict):
            value = self._id.of(hit) if self._id else _named_id(hit)
        elif isinstance(hit, list):
            value = self._id.of(hit) if self._id else hit[0] if len(hit) == 2 else None
        if type(value) is str and value.isascii() and value.strip():
            return value
        value = value[0] if isinstance(value, list) and len(value) == 1 else value
        try:
            if isinstance(value, numbers.Real) and not float(value).is_integer():  # A score, in the wrong place.
                raise BadValue
            return identifier(value, "id")
        except BadValue:
            key = f"{self.shape.place}.id"
            cause = f"{key}, '{self._id.text}', finds no single id in" if self._id else "there is no id in"
            mend = suggestion(key, ids_in([hit]), "Give ids, pairs of an id and a score, or objects that have an id.")
            raise Mismatch(f"{cause} the hit {shorten(ascii(hit), 120)}. {mend}") from None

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
            mend = suggestion(f"{self.shape.place}.score", scores_in(hits) if isinstance(hit, dict) else [], "")
            raise Mismatch(
                f"the score {shorten(ascii(value), 60)} of a hit is no number. {mend or 'Give one, or none.'}"
            )
        return score

    def _fields_of(self, hit: Any) -> Json:
        """A hit's fields as a corpus would have them: with `title` and `text`, whatever the hit calls those."""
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
    """`id` wins over `_id`, in whichever order they come."""
    listed = sorted(names, key=lambda name: str(name).startswith("_"))
    return names_by_role(listed, _ROLES)


def _flat(hit: Json) -> Json:
    """The document's own fields win over those of its wrapper, apart from a chunk's text."""
    fields = dict(hit)
    for holder in _HOLDERS:
        if isinstance(inner := hit.get(holder), dict):
            fields = inner | fields if holder in _METADATA else fields | inner
    return fields


def _named_id(hit: Json) -> Any:
    """Vector stores give each chunk an id of its own, often a random one, and keep the document's further in."""
    metadata: Json = next((hit[name] for name in _METADATA if isinstance(hit.get(name), dict)), {})
    parts = [metadata, hit, *(hit[name] for name in _HOLDERS if isinstance(hit.get(name), dict))]
    given = [part.get(_role_names(tuple(part)).get(role, "")) for role in ("document", "id") for part in parts]
    given = [value for value in (*given, *map(metadata.get, _ORIGINS)) if value is not None]
    return next((value for value in given if not _MADE_UP_ID.fullmatch(str(value))), given[0] if given else None)


def _as_text(value: Any) -> Any:
    """Solr gives a list of one, and a snippet may be cut inside a character."""
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        value = " ".join(value)
    return value.encode(errors="replace").decode() if isinstance(value, str) and not value.isascii() else value
