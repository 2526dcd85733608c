"""Where the text of a hit comes from: an index, a corpus file or anything else."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Protocol

from ranktrial.core.records import Json, Record, Span, title_of

ALL_FIELDS = "*"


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
