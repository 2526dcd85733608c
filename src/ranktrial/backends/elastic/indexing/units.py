"""A record becomes one engine document, or one for each of its passages or chunks."""

import hashlib
from dataclasses import dataclass
from typing import Any, NamedTuple

from ranktrial.core.records import Json, Record, Span
from ranktrial.datasets.chunker import Chunker
from ranktrial.errors import EngineError

ID_FIELD = "ranktrial_id"
"""What a hit counts as: its document, its parent, or its span. Doc values are faster to read than _id."""
HIDDEN_ID_FIELD = f"_{ID_FIELD}"
"""Its name in an index built from a definition, where a search of all fields must pass it by as production's would."""
OWN_ID_FIELDS = (ID_FIELD, HIDDEN_ID_FIELD)
_LONGEST_ENGINE_ID = 512


class Unit(NamedTuple):
    name: str
    source: Json

    def holders(self) -> list[Json]:
        """The parts that may carry a vector: itself, and its nested passages."""
        return [self.source, *self.source.get("passages", ())]


def lost_id(index: str, id_field: str) -> EngineError:
    return EngineError(f"A document in '{index}' has no '{id_field}'. index.pipeline must leave that field as it is.")


def engine_id(name: str) -> str:
    fits = len(name) * 4 <= _LONGEST_ENGINE_ID or len(name.encode()) <= _LONGEST_ENGINE_ID
    return name if fits else hashlib.sha256(name.encode()).hexdigest()


@dataclass(frozen=True)
class UnitLayout:
    chunker: Chunker | None = None
    spans: bool = False
    """Each chunk is a hit of its own, named path:start-end."""
    nested: bool = False
    """Passages stay inside their document, for templates that query them there."""
    id_field: str = ID_FIELD

    def identity(self) -> list[Any]:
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
        if self.chunker is None:
            return [(0, len(text))] if text.strip() else []
        return self.chunker.spans(text, name)

    def _chunked(self, part: Json, name: str) -> list[Json]:
        text = part.get("text")
        if self.chunker is None or not isinstance(text, str) or not (cuts := self.chunker.spans(text, name)):
            return [part]
        rest = {key: value for key, value in part.items() if key != "vector"}
        # A vector that came with the whole text is kept once.
        return [{**(rest if number else part), "text": text[start:end]} for number, (start, end) in enumerate(cuts)]
