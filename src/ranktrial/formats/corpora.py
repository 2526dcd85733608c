"""The documents of one file, streamed from a table, an engine's dump or TREC's SGML, with their fields mapped."""

import json
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import Any

from ranktrial.core.records import TERMS_FIELD, Json, Record, field_value
from ranktrial.errors import InputError, did_you_mean
from ranktrial.formats import limits
from ranktrial.formats.cells import BadValue, identifier, term_weights, vector_of
from ranktrial.formats.columns import CORPUS_ID, names_by_role, plain_name
from ranktrial.formats.entries import Entries, table_entries
from ranktrial.formats.inputs import FormatTable, frame_rows, is_parquet
from ranktrial.formats.json_files import hits_in, is_json, stream_objects, total_hits
from ranktrial.formats.markup import first_tags, title_and_text, without_tags
from ranktrial.formats.text_file import TextFile

DOCUMENT_ROLES = {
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
    typed: Collection[str] | None = ()
    """Fields that the mappings give a type. A CSV's other columns of numbers become numbers, unless this is None."""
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
            parts = []
            for name in _as_names(sources):
                value = field_value(entry, name)
                if value is not None:
                    self._seen.add(name)
                    if value != "":
                        parts.append(value)
            if parts:
                fields[target] = parts[0] if len(parts) == 1 else " ".join(map(_as_text, parts))
        return fields

    @property
    def sources(self) -> list[str]:
        """The source's fields that the user's mapping names."""
        return list(chain.from_iterable(map(_as_names, self.fields.values())))

    def kept_as_text(self, names: Iterable[str]) -> set[str]:
        """Return the columns whose cells stay as they are, even if all are numbers."""
        joined = (sources for target, sources in self.fields.items() if target in DOCUMENT_ROLES)
        with_roles = names_by_role(names, DOCUMENT_ROLES).values()
        return {self.id_field or "", *with_roles, *(self.typed or ()), *chain.from_iterable(map(_as_names, joined))}

    def identity(self) -> list[object]:
        """Return what distinguishes this mapping in a fingerprint."""
        return [self.id_field, dict(self.fields), sorted(self.declared), self.typed is not None and sorted(self.typed)]

    def check_all_found(self) -> None:
        """Refuse a mapped field that no document had, as a typo. Call it once the whole corpus has been read."""
        for name in self.sources:
            if self._seen and name not in self._seen:
                raise InputError(
                    f"dataset.fields: no document has the field '{name}'. {did_you_mean(name, self._seen)}"
                )

    def _plan(self, names: tuple[str, ...]) -> _Plan:
        found = names_by_role(names, DOCUMENT_ROLES)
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


_BULK_ACTIONS = ("index", "create", "update", "delete")
_HIT_KEYS = ("sort", "fields", "highlight", "inner_hits", "matched_queries")


def _without_envelopes(entries: Entries, file: TextFile) -> Entries:
    """Yield the documents inside bulk actions, hits and replies."""
    found, total = 0, 0
    for line, entry in entries:
        if action := _bulk_action(entry):
            yield _document_after(action, entry[action], line, next(entries, (line, {})), file)
            continue
        documents = _documents_in(entry)
        if documents is None:
            raise file.error(line, "expected a bulk action or a hit with _source, as above. Is a line missing?")
        found, total = found + len(documents), total_hits(entry) or total
        yield from ((line, document) for document in documents)
    if found < total:
        file.warn(f"it holds {found:,} of the search's {total:,} hits. 'ranktrial export' reads a whole index.")


def _bulk_action(entry: Json) -> str | None:
    if len(entry) != 1:
        return None
    return next((name for name in _BULK_ACTIONS if isinstance(entry.get(name), dict)), None)


def _document_after(
    action: str, metadata: Json, line: int, following: tuple[int, Json], file: TextFile
) -> tuple[int, Json]:
    at, source = following
    if action == "update" and source.get("doc_as_upsert") and isinstance(source.get("doc"), dict):
        source = source["doc"]
    elif action in ("update", "delete"):
        raise file.error(line, f"a corpus cannot {action} a document. Keep only index and create actions.")
    elif (at == line and not source) or _is_action_line(source):
        raise file.error(line, f"no document follows this {action} action. Is the file cut short?")
    return at, _with_id(metadata, source)


def _is_action_line(entry: Json) -> bool:
    """Return whether the entry is surely a bulk action, and not a document with a field named like one."""
    action = _bulk_action(entry)
    return action is not None and entry[action].keys() <= {"_id", "_index", "_type", "routing", "pipeline"}


def _with_id(envelope: Json, source: Json) -> Json:
    """Return the source with the engine's _id as its first field, since that is the id that labels name."""
    return {"_id": envelope["_id"]} | source | {"_id": envelope["_id"]} if "_id" in envelope else source


def _documents_in(entry: Json) -> list[Json] | None:
    """Return the documents in a hit, a search reply or a LlamaIndex dataset, or None for anything else."""
    if isinstance(entry.get("_source"), dict) and all(name.startswith("_") or name in _HIT_KEYS for name in entry):
        return [_with_id(entry, entry["_source"])]
    hits = hits_in(entry)
    if hits is not None and all(isinstance(hit.get("_source"), dict) for hit in hits):
        return [_with_id(hit, hit["_source"]) for hit in hits]
    docs = field_value(entry, "response.docs")
    if isinstance(docs, list) and "id" not in entry:
        return docs if all(isinstance(doc, dict) for doc in docs) else None
    if isinstance(entry.get("corpus"), dict) and "relevant_docs" in entry:
        return [{"id": doc, "text": text} for doc, text in entry["corpus"].items()]
    return None


_DOC_START = re.compile(r"<DOC(?:\s[^<>]*+)?>", re.IGNORECASE)
_DOC_END = re.compile(r"</DOC>", re.IGNORECASE)
_DOC_ID = re.compile(r'<DOCNO>([^<]*+)</DOCNO>|\A<DOC\s+id="([^"]*+)"', re.IGNORECASE)
_ELEMENT = r"<({})(?:\s[^<>]*+)?>(.*?)(?:</\1>|\Z)"
_TITLE = re.compile(_ELEMENT.format("HEADLINE|TITLE|HL|HEAD|TTL|TI"), re.IGNORECASE | re.DOTALL)
_TEXT = re.compile(_ELEMENT.format("TEXT|LP|LEADPARA"), re.IGNORECASE | re.DOTALL)


def is_trec_sgml(file: TextFile) -> bool:
    tags = [] if file.is_parquet else first_tags(file.head())
    return "doc" in tags[:2] and ("docno" in tags or '<DOC id="' in file.head()[:4000])


def _trec_documents(file: TextFile) -> Entries:
    """Stream the documents of TREC's SGML: <DOC>, its <DOCNO>, and tags that differ from source to source."""
    pending, line = "", 1
    for _, block in file.blocks():
        *whole, rest = _DOC_END.split(block.decode())
        for ending in whole:
            text, pending = pending + ending, ""
            yield _trec_document(text, line, file)
            line += text.count("\n")
        pending += rest
        if len(pending) > limits.RECORD_BYTES:
            raise file.too_long(line, limits.RECORD_BYTES)
    if unclosed := _DOC_START.search(pending):
        line += pending.count("\n", 0, unclosed.start())
        raise file.error(line, "the <DOC> has no end. Is the file cut short?")


def _trec_document(text: str, line: int, file: TextFile) -> tuple[int, Json]:
    opening = _DOC_START.search(text)
    start = opening.start() if opening else len(text)
    line, text = line + text.count("\n", 0, start), text[start:]
    named = _DOC_ID.search(text)
    if named is None:
        raise file.error(line, "the document has no <DOC> or no <DOCNO>. Give it both.")
    if len(re.findall("<DOCNO>", text, re.IGNORECASE)) > 1:
        raise file.error(line, "the <DOC> has two <DOCNO>s. Is a </DOC> missing?")
    _, *page = re.split("</DOCHDR>", text, maxsplit=1, flags=re.IGNORECASE)
    if page:
        title, body = title_and_text(page[0])
    elif texts := [content for _, content in _TEXT.findall(text)]:
        titles = [content for _, content in _TITLE.findall(_TEXT.sub("", text))]
        title, body = without_tags(" ".join(titles)), without_tags(" ".join(texts))
    else:
        rest = _DOC_ID.sub("", _DOC_START.sub("", text))
        title, body = title_and_text(rest) if "<html" in rest.lower() else ("", without_tags(rest))
    return line, {"id": (named[1] or named[2] or "").strip(), "title": title, "text": body}


_EXPECTED_CORPUS = (
    "JSON Lines, a JSON array, bulk NDJSON, hits, Parquet, TREC SGML, 'id<TAB>text' lines, "
    "or a header with an id column (dataset.id_field)"
)


Typer = Callable[[Json, Collection[str]], Json]
"""It gives the cells of a delimited row their types, but for the columns that it is told to keep."""


def read_corpus(file: TextFile, field_map: FieldMap, typer: Typer | None = None) -> Iterator[tuple[int, Record]]:
    """Stream the documents of one file, each with its line or row."""

    def delimited(file: TextFile) -> Entries:
        roles = DOCUMENT_ROLES | ({"id": (plain_name(field_map.id_field),)} if field_map.id_field else {})
        kept = None
        for line, row in table_entries(file, roles, "id", _EXPECTED_CORPUS):
            kept = kept or field_map.kept_as_text(row)
            yield line, typer(row, kept) if typer else row

    formats = FormatTable[TextFile, Callable[[TextFile], Entries]](
        [(is_parquet, frame_rows), (is_trec_sgml, _trec_documents), (is_json, stream_objects)], otherwise=delimited
    )
    entries = formats.reader_for(file)(file)
    start = list(islice(entries, 1))
    entries = chain(start, entries)
    if start and (_bulk_action(start[0][1]) or _documents_in(start[0][1]) is not None):
        entries = _without_envelopes(entries, file)
    for line, entry in entries:
        try:
            yield line, field_map.record(entry)
        except BadValue as fault:
            raise file.error(line, str(fault)) from None
