"""A corpus as units, the documents that the engine stores, and the survey that reads it before anything is sent.

A record becomes one unit, or one for each passage or chunk. The survey finds the corpus's fingerprint, size and errors.
"""

import hashlib
from array import array
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from itertools import chain
from operator import itemgetter
from typing import Any, NamedTuple

import msgspec
import numpy as np

from ranktrial.core.records import Json, Record, Span, text_of
from ranktrial.core.warnings import collecting_from
from ranktrial.datasets.chunks import Chunker
from ranktrial.datasets.corpus import Corpus, Place
from ranktrial.errors import EngineError, InputError, counted, some_of
from ranktrial.runtime.cache import Cache
from ranktrial.runtime.files import fingerprint
from ranktrial.runtime.work import Progress, batched

ID_FIELD = "ranktrial_id"
"""The field with the id that a hit counts as: its own, its parent's or its span's. It is faster to read than _id."""
HIDDEN_ID_FIELD = f"_{ID_FIELD}"
"""The id field in an index built from a definition. A search of all fields skips it, as production has none."""
OWN_ID_FIELDS = (ID_FIELD, HIDDEN_ID_FIELD)
_LONGEST_ENGINE_ID = 512
_SURVEY_VERSION = 3
_WORTH_CACHING = 50_000
_BATCH = 256
encode = msgspec.json.Encoder(enc_hook=str).encode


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
    embedded_beside: tuple[str, ...] = ()
    """The fields that a model reads with each chunk, if the chunks must leave room for them."""

    def identity(self) -> list[Any]:
        """Return what the layout adds to an index's fingerprint."""
        return [self.chunker and self.chunker.identity(), self.spans, self.nested, *self.embedded_beside]

    def units(self, record: Record) -> list[Unit]:
        doc_id, fields = record
        if self.spans:
            text = fields["text"]
            cuts = self.cuts(text, doc_id, fields)
            pieces = [(Span(doc_id, start, end).id, text[start:end]) for start, end in cuts]
            return [Unit(name, {**fields, "text": piece, self.id_field: name}) for name, piece in pieces]
        if self.chunker is None and (self.nested or "passages" not in fields):
            return [Unit(doc_id, {**fields, self.id_field: doc_id})]
        shared = {name: value for name, value in fields.items() if name not in ("text", "vector", "passages")}
        own: Json = {name: fields[name] for name in ("text", "vector") if name in fields}
        whole_parts = filter(None, (own, *fields.get("passages", ())))
        parts = [chunk for part in whole_parts for chunk in self._chunked(part, doc_id, shared)]
        if self.nested:
            return [Unit(doc_id, {**shared, **own, "passages": parts, self.id_field: doc_id})]
        # The first part keeps the document's id, so that it can be fetched by it.
        names = (doc_id if number == 0 else f"{doc_id}#passage-{number}" for number in range(len(parts) or 1))
        sources = [{**shared, **part, self.id_field: doc_id} for part in parts or [{}]]
        return list(map(Unit, names, sources))

    def cuts(self, text: str, name: str, fields: Json | None = None) -> list[tuple[int, int]]:
        """Return the start and end of each chunk of a text, whose document has these fields."""
        if self.chunker is None:
            return [(0, len(text))] if text.strip() else []
        return self.chunker.spans(text, name, text_of(fields or {}, self.embedded_beside))

    def _chunked(self, part: Json, name: str, shared: Json) -> list[Json]:
        """Return a document's or a passage's fields once for each chunk of its text."""
        text = part.get("text")
        cuts = self.cuts(text, name, shared | part) if self.chunker and isinstance(text, str) else []
        if not cuts:
            return [part]
        rest = {key: value for key, value in part.items() if key != "vector"}
        # A vector that came with the whole text stays on the first chunk only.
        return [
            {**(part if number == 0 else rest), "text": part["text"][start:end]}
            for number, (start, end) in enumerate(cuts)
        ]


class CorpusChanged(InputError):
    """A corpus that changed between its survey and the end of its indexing."""


@dataclass
class Survey:
    """What one pass over a corpus found. It is cached, so its field names must not change."""

    digest: str = ""
    documents: int = 0
    units: int = 0
    """The number of engine documents, which is larger than `documents` if they are split."""
    fields: list[str] = field(default_factory=list)
    dimensions: int | None = None
    with_vector: int = 0
    """The number of documents that have a vector, of their own or on a passage."""
    passage_vectors: bool = False
    has_passages: bool = False
    repeated: list[str] = field(default_factory=list)
    """The ids that appear more than once."""
    warnings: list[str] = field(default_factory=list)
    """The warnings from reading the corpus, which a job gives even when the survey comes from the cache."""


@dataclass(frozen=True)
class CorpusUnits:
    """A corpus as engine documents, in an order that never changes."""

    corpus: Corpus
    layout: UnitLayout
    keep_first: bool = False

    def units(self, survey: Survey) -> Iterator[Unit]:
        """Yield the engine documents, and raise CorpusChanged at the end if they are not those that were surveyed."""
        digest = hashlib.sha256()
        for records in batched(collecting_from(self._records(survey.repeated), []), _BATCH):
            digest.update(encode(records))
            yield from chain.from_iterable(map(self.layout.units, records))
        if digest.hexdigest() != survey.digest:
            raise CorpusChanged(f"{self.corpus.name} changed while it was being indexed. Run again.")

    def survey(self, cache: Cache, progress: Progress) -> Survey:
        """Read and check the whole corpus, unless its survey is cached, and return the survey."""
        key = fingerprint(_SURVEY_VERSION, self.corpus.stamp, self.layout.identity(), self.keep_first)
        if self.corpus.stamp is not None and (known := cache.get([key], Survey)):
            return known[key]
        survey, hashes = self._measure([], progress)
        hashes.sort()
        repeated_hashes = hashes[1:][hashes[1:] == hashes[:-1]]
        places = self._locate_repeats(set(repeated_hashes.tolist()))
        if places:
            if not self.keep_first:
                first, lines = next(iter(places.items()))
                here = f"{self.corpus.name}, line {lines[1]}" if isinstance(lines[1], int) else lines[1]
                there = f"on line {lines[0]}" if isinstance(lines[0], int) else f"in {lines[0]}"
                others = f" ({len(places):,} ids repeat: {some_of(places)})" if len(places) > 1 else ""
                raise InputError(
                    f"{here}: the id '{first}' was used {there} too{others}. "
                    "Fix the corpus, or set dataset.repeated_ids=keep_first."
                )
            survey, _ = self._measure(list(places), progress)
        if not survey.units:
            cause = " ".join(survey.warnings) or "Check the path, and any include and exclude."
            raise InputError(f"{self.corpus.name} holds no document. {cause}")
        if self.corpus.stamp is not None and survey.documents >= _WORTH_CACHING:
            cache.put({key: asdict(survey)})
        return survey

    def _records(self, repeated: list[str]) -> Iterator[Record]:
        return self._first_of_each(repeated) if repeated else map(itemgetter(1), self.corpus.read())

    def _first_of_each(self, repeated: list[str]) -> Iterator[Record]:
        seen_once = dict.fromkeys(repeated, False)
        for _, record in self.corpus.read():
            if record.id in seen_once:
                if seen_once[record.id]:
                    continue
                seen_once[record.id] = True
            yield record

    def _measure(self, repeated: list[str], progress: Progress) -> tuple[Survey, np.typing.NDArray[np.int64]]:
        """Return a survey and the hash of each id. Hashes reveal repeats in far less memory than the ids would."""
        survey, digest, hashes = Survey(repeated=repeated), hashlib.sha256(), array("q")
        names: set[str] = set()
        with progress.task("Reading the corpus") as advance:
            for records in batched(collecting_from(self._records(repeated), survey.warnings), _BATCH):
                digest.update(encode(records))
                hashes.extend([hash(record.id) for record in records])
                present: set[str] = set().union(*[record.fields for record in records])
                names |= present
                if "vector" in present or "passages" in present:
                    for record in records:
                        self._check_vectors(record, survey)
                if "passages" in present or self.layout.chunker or self.layout.spans:
                    units = [unit for record in records for unit in self.layout.units(record)]
                    names.update(*[unit.source for unit in units])
                    survey.units += len(units)
                else:
                    survey.units += len(records)
                advance(len(records))
        survey.digest, survey.documents, survey.fields = digest.hexdigest(), len(hashes), sorted(names)
        return survey, np.array(hashes)

    def _check_vectors(self, record: Record, survey: Survey) -> None:
        """Add a record's vectors and passages to the survey, and raise if a vector has other dimensions."""
        passages = record.fields.get("passages", [])
        sizes = [len(part["vector"]) for part in (record.fields, *passages) if part.get("vector")]
        survey.with_vector += bool(sizes)
        survey.has_passages |= bool(passages)
        survey.passage_vectors |= any("vector" in passage for passage in passages)
        for size in sizes:
            survey.dimensions = survey.dimensions or size
            if size != survey.dimensions:
                raise InputError(
                    f"{self.corpus.name}: document '{record.id}' has a vector of {counted(size, 'dimension')}, "
                    f"those before it {survey.dimensions}. Embed all with one model."
                )

    def _locate_repeats(self, hashes: set[int]) -> dict[str, list[Place]]:
        """Return where each repeated id appears, given the hashes that appear more than once."""
        if not hashes:
            return {}
        places: dict[str, list[Place]] = {}
        for line, record in self.corpus.read_quietly():
            if hash(record.id) in hashes:
                places.setdefault(record.id, []).append(line)
        return {doc_id: lines for doc_id, lines in places.items() if len(lines) > 1}
