"""Units, the documents that the engine stores. A record becomes one unit, or one for each passage or chunk."""

import hashlib
from dataclasses import dataclass
from typing import Any, NamedTuple

from ranktrial.core.records import Json, Record, Span
from ranktrial.datasets.chunker import Chunker
from ranktrial.errors import EngineError

ID_FIELD = "ranktrial_id"
"""The field with the id that a hit counts as: its own, its parent's or its span's. It is faster to read than _id."""
HIDDEN_ID_FIELD = f"_{ID_FIELD}"
"""The id field in an index built from a definition. A search of all fields skips it, as production has none."""
OWN_ID_FIELDS = (ID_FIELD, HIDDEN_ID_FIELD)
_LONGEST_ENGINE_ID = 512


class Unit(NamedTuple):
    """One document as the engine stores it."""

    name: str
    source: Json

    def holders(self) -> list[Json]:
        """Return the parts that may hold a vector: the unit itself and its nested passages."""
        return [self.source, *self.source.get("passages", ())]


def lost_id(index: str, id_field: str) -> EngineError:
    """Return the error for a document whose id field an ingest pipeline has removed."""
    return EngineError(f"A document in '{index}' has no '{id_field}'. index.pipeline must leave that field as it is.")


def engine_id(name: str) -> str:
    """Return the _id for a unit, which is its name, or a hash if the name is too long for the engine."""
    fits = len(name) * 4 <= _LONGEST_ENGINE_ID or len(name.encode()) <= _LONGEST_ENGINE_ID
    return name if fits else hashlib.sha256(name.encode()).hexdigest()


@dataclass(frozen=True)
class UnitLayout:
    """The way in which records are split into units."""

    chunker: Chunker | None = None
    spans: bool = False
    """Whether each chunk is a hit of its own, named path:start-end."""
    nested: bool = False
    """Whether passages stay inside their document, for templates that query them there."""
    id_field: str = ID_FIELD

    def identity(self) -> list[Any]:
        """Return what the layout adds to an index's fingerprint."""
        return [self.chunker and self.chunker.identity(), self.spans, self.nested]

    def units(self, record: Record) -> list[Unit]:
        doc_id, fields = record
        if self.spans:
            text = fields["text"]
            pieces = [(Span(doc_id, *cut).id, text[cut[0] : cut[1]]) for cut in self.cuts(text, doc_id)]
            return [Unit(name, {**fields, "text": piece, self.id_field: name}) for name, piece in pieces]
        if self.chunker is None and (self.nested or "passages" not in fields):
            return [Unit(doc_id, {**fields, self.id_field: doc_id})]
        shared = {name: value for name, value in fields.items() if name not in ("text", "vector", "passages")}
        own: Json = {name: fields[name] for name in ("text", "vector") if name in fields}
        parts = [chunk for part in (own, *fields.get("passages", ())) if part for chunk in self._chunked(part, doc_id)]
        if self.nested:
            return [Unit(doc_id, {**shared, **own, "passages": parts, self.id_field: doc_id})]
        # The first part keeps the document's id, so that it can be fetched by it.
        names = (doc_id if number == 0 else f"{doc_id}#passage-{number}" for number in range(len(parts) or 1))
        return [
            Unit(name, {**shared, **part, self.id_field: doc_id})
            for name, part in zip(names, parts or [{}], strict=True)
        ]

    def cuts(self, text: str, name: str) -> list[tuple[int, int]]:
        """Return the start and end of each chunk of a text."""
        if self.chunker is None:
            return [(0, len(text))] if text.strip() else []
        return self.chunker.spans(text, name)

    def _chunked(self, part: Json, name: str) -> list[Json]:
        """Return a document's or a passage's fields once for each chunk of its text."""
        text = part.get("text")
        cuts = self.chunker.spans(text, name) if self.chunker and isinstance(text, str) else []
        if not cuts:
            return [part]
        rest = {key: value for key, value in part.items() if key != "vector"}
        # A vector that came with the whole text stays on the first chunk only.
        return [
            {**(part if number == 0 else rest), "text": part["text"][start:end]}
            for number, (start, end) in enumerate(cuts)
        ]
