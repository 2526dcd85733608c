"""Where the text of a hit comes from, such as an index or a corpus file, and how a judge or a person reads it."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Protocol

from ranktrial.core.labels import Pair
from ranktrial.core.records import Json, Record, Span, field_value, title_of
from ranktrial.errors import InputError, did_you_mean, shorten
from ranktrial.formats.columns import names_by_role

Documents = dict[Pair, Json]
"""Documents by query and id, since an API's snippet or a retriever's chunk depends on the query."""
ALL_FIELDS = "*"
MOST_CHARACTERS = 6000
_ROLES = {
    "title": ("title", "headline", "name"),
    "text": ("text", "contents", "content", "body", "abstract", "description", "passage", "shortdescription"),
}
_LONGEST_NUMBER_LIST = 16


def passages_in(fields: Json) -> list[Json]:
    """Return a document's nested passages. In somebody's own index, a field of that name may hold anything."""
    passages = fields.get("passages")
    return [part for part in passages if isinstance(part, dict)] if isinstance(passages, list) else []


class DocumentSource(Protocol):
    """A place to look up documents by id. An id that it lacks is left out of the result."""

    def titles(self, ids: Iterable[str]) -> dict[str, str]: ...

    def documents(self, ids: list[str], fields: Sequence[str]) -> dict[str, list[Json]]:
        """Return at least these fields of each passage that belongs to each id."""


class CorpusDocuments:
    """The documents of a corpus. Each call reads the whole corpus once."""

    def __init__(self, read: Callable[[], Iterable[tuple[object, Record]]]) -> None:
        self._read = read

    def titles(self, ids: Iterable[str]) -> dict[str, str]:
        return {record.id: title_of(record.fields) for record in self._records(set(ids))}

    def documents(self, ids: list[str], fields: Sequence[str]) -> dict[str, list[Json]]:
        return {record.id: [record.fields] for record in self._records(set(ids))}

    def _records(self, wanted: set[str]) -> Iterator[Record]:
        return (record for _, record in self._read() if record.id in wanted)


class SpanDocuments:
    """The parts of a corpus's files that ids such as path:start-end name."""

    def __init__(self, files: CorpusDocuments) -> None:
        self._files = files

    def titles(self, ids: Iterable[str]) -> dict[str, str]:
        return {doc: title_of(found[0]) for doc, found in self.documents(list(ids), ["text"]).items()}

    def documents(self, ids: list[str], fields: Sequence[str]) -> dict[str, list[Json]]:
        spans = {doc: Span.from_id(doc) for doc in ids}
        files = self._files.documents([span.path for span in spans.values() if span], fields)
        return {
            doc: [file | {"text": file["text"][span.start : span.end]} for file in files[span.path]]
            for doc, span in spans.items()
            if span and span.path in files
        }


def readable(passages: Sequence[Json]) -> Json:
    """Merge the passages of one id into one document. It has `title` and `text` if any field can stand for them."""
    nested = (part for source in passages for part in passages_in(source))
    parts = [_with_roles(part) for part in (*passages, *nested)]
    fields = {name: value for part in reversed(parts) for name, value in part.items() if name != "passages"}
    texts = list(dict.fromkeys(filter(None, (as_text(part.get("text")) for part in parts))))
    if texts:
        first, *others = texts  # The first may be the whole text, of which the others are chunks.
        fields["text"] = "\n\n".join([first, *(text for text in others if text not in first)])
    return dict(_pruned(fields))


def documents_in(source: DocumentSource, pairs: Sequence[Pair]) -> Documents:
    """Return the readable document of each pair that the source has."""
    found = source.documents(list(dict.fromkeys(doc for _, doc in pairs)), [ALL_FIELDS]) if pairs else {}
    read = {doc: readable(passages) for doc, passages in found.items()}
    return {(qid, doc): read[doc] for qid, doc in pairs if doc in read}


def is_worth_reading(fields: Json) -> bool:
    """Return whether a hit has more than its id and some numbers, such as a score."""
    return not _ROLES.keys().isdisjoint(fields) or sum(not isinstance(v, int | float) for v in fields.values()) > 1


def _with_roles(fields: Json) -> Json:
    """Return the fields with `title` and `text` added, from whichever fields play those roles."""
    names = [name for name, value in fields.items() if value not in (None, "")]
    return fields | {role: fields[name] for role, name in names_by_role(names, _ROLES).items()}


def _pruned(value: Any) -> Any:
    """Return the value without vectors, with long texts cut short, and with broken characters replaced."""
    if isinstance(value, Mapping):
        return {str(name): _pruned(item) for name, item in value.items() if not _is_vector(item)}
    if isinstance(value, list):
        return list(map(_pruned, value))
    if value is None or isinstance(value, int) or (isinstance(value, float) and math.isfinite(value)):
        return value
    return shorten(str(value), MOST_CHARACTERS).encode(errors="replace").decode().replace("\0", " ")


def _is_vector(value: Any) -> bool:
    return isinstance(value, list) and len(value) > _LONGEST_NUMBER_LIST and isinstance(value[0], int | float)


def as_text(value: Any) -> str:
    if isinstance(value, Mapping):
        return "; ".join(f"{name}: {as_text(item)}" for name, item in value.items())
    if isinstance(value, list):
        return ", ".join(map(as_text, value))
    return "" if value is None else str(value).strip()


def document_text(fields: Json, names: Sequence[str]) -> str:
    """Return the named fields, one a line. Any field but the title and the text is preceded by its name."""
    values = ((name, as_text(field_value(fields, name))) for name in names or _ROLES)
    return "\n".join(value if name in _ROLES else f"{name}: {value}" for name, value in values if value)


def check_fields(key: str, names: Iterable[str], documents: Documents) -> None:
    """Refuse a field name that no document has. `key` is the setting that gave the names."""
    if not documents:
        return
    for name in names:
        if not any(as_text(field_value(fields, name)) for fields in documents.values()):
            known = {known for fields in documents.values() for known in fields}
            raise InputError(f"{key}: no document has the field '{name}'. {did_you_mean(name, known)}")
