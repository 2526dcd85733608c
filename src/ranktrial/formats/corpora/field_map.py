"""How a source's fields become id, title and text."""

import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

from ranktrial.core.json_values import field_value
from ranktrial.core.records import TERMS_FIELD, Json, Record
from ranktrial.errors import InputError, did_you_mean
from ranktrial.formats.text.cells import CORPUS_ID, BadValue, identifier, names_by_role
from ranktrial.formats.text.vectors import term_weights, vector_of

ROLES = {
    "id": ("id", *CORPUS_ID, "sku"),
    "title": ("title", "headline", "name"),
    "text": ("text", "contents", "content", "body", "abstract", "description", "passage"),
    "vector": ("vector",),
    "passages": ("passages",),
}
_ENGINE_METADATA = {"_id", "_index", "_type", "_source", "_routing", "_version", "_seq_no", "_ignored"}


_Plan = tuple[str, set[str], dict[str, str]]
"""The id's name, the names to drop and the names to change, for all entries that have the same keys."""


@dataclass
class FieldMap:
    """The mapping from a source's fields to a document's id, title, text and other fields."""

    id_field: str | None = None
    fields: Mapping[str, str | Sequence[str]] = field(default_factory=dict)
    """For each indexed field, the source fields that are joined to make it."""
    declared: Collection[str] = ()
    """Fields that an index definition names. They are indexed as they are, and stand in for no other."""
    _plans: dict[tuple[str, ...], _Plan] = field(default_factory=dict)
    _seen: set[str] = field(default_factory=set)

    def record(self, entry: Json) -> Record:
        if self.id_field and self.id_field not in entry:
            nested_id = field_value(entry, self.id_field)
            if nested_id is not None:
                entry = {self.id_field: nested_id, **entry}
        names = tuple(entry)
        id_name, dropped, renames = self._plans.get(names) or self._plan(names)
        doc_id = identifier(entry[id_name], "document id")
        fields = entry.copy()
        for name in dropped:
            del fields[name]
        values = fields.values()
        if None in values or "" in values:
            fields = {name: value for name, value in fields.items() if value is not None and value != ""}
        for role, name in renames.items():
            if name in fields:
                fields[role] = fields[name]
                if name.lower() == role:
                    del fields[name]
        if self.fields:
            fields |= self.mapped(entry)
        if isinstance(fields.get("vector"), dict):
            fields[TERMS_FIELD] = term_weights(fields.pop("vector"))
        elif "vector" in fields:
            fields["vector"] = vector_of(fields["vector"])
        if "passages" in fields:
            fields["passages"] = _parse_passages(fields["passages"])
        return Record(doc_id, fields)

    def mapped(self, entry: Json) -> Json:
        """Return only the fields that the user's mapping makes."""
        fields = {}
        for target, sources in self.fields.items():
            values = [self._value(entry, name) for name in _as_names(sources)]
            parts = [value for value in values if value not in (None, "")]
            if parts:
                fields[target] = parts[0] if len(parts) == 1 else " ".join(map(_as_text, parts))
        return fields

    def _value(self, entry: Json, name: str) -> Any:
        value = field_value(entry, name)
        if value is not None:
            self._seen.add(name)
        return value

    def identity(self) -> list[object]:
        """Return what distinguishes this mapping in a fingerprint."""
        return [self.id_field, dict(self.fields), *([sorted(self.declared)] if self.declared else [])]

    def check_all_found(self) -> None:
        """Refuse a mapped field that no document had, as a typo. Call it once the whole corpus has been read."""
        for name in chain.from_iterable(map(_as_names, self.fields.values())):
            if self._seen and name not in self._seen:
                raise InputError(
                    f"dataset.fields: no document has the field '{name}'. {did_you_mean(name, self._seen)}"
                )

    def _plan(self, names: tuple[str, ...]) -> _Plan:
        found = names_by_role(names, ROLES)
        id_name = self.id_field or found.get("id")
        if id_name not in names:
            wanted = f"'{self.id_field}'" if self.id_field else "an id"
            raise BadValue(f"no field is {wanted} (found: {', '.join(names)}). Name one with dataset.id_field.")
        renames = {role: name for role, name in found.items() if role not in ("id", name, *self.fields)}
        renames = {role: name for role, name in renames.items() if name not in self.declared}
        dropped = {id_name}.difference(self.declared) | _ENGINE_METADATA.intersection(names)
        plan = id_name, dropped, renames
        self._seen.update(names)
        if len(self._plans) < 1000:
            self._plans[names] = plan
        return plan


def _as_text(part: Any) -> str:
    return " ".join(map(str, part)) if isinstance(part, list) else str(part)


def _as_names(names: str | Sequence[str]) -> Sequence[str]:
    return [names] if isinstance(names, str) else names


def _parse_passages(value: Any) -> list[Json]:
    try:
        listed = json.loads(value) if isinstance(value, str) else value
        passages: list[Json] = [{"text": passage} if isinstance(passage, str) else dict(passage) for passage in listed]
    except (TypeError, ValueError, RecursionError):
        raise BadValue('\'passages\' is not a list of objects. Write it like [{"text": "..."}].') from None
    for passage in passages:
        if vector := vector_of(passage.pop("vector", None)):
            passage["vector"] = vector
    return passages
