"""Queries from a file in any format or from Python, and the JSON Lines of them that a job stores.

TREC topics may be the classic SGML, the XML of later tracks, CACM's, or the Million Query track's lines.
"""

import html
import json
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from itertools import chain, islice
from typing import Any

from ranktrial.core.records import TERMS_FIELD, Json, Query
from ranktrial.errors import did_you_mean, some_of
from ranktrial.formats import limits
from ranktrial.formats.cells import (
    BadValue,
    Origin,
    id_from_text,
    identifier,
    query_key,
    term_weights,
    vector_of,
)
from ranktrial.formats.columns import (
    OPTION,
    Columns,
    Roles,
    names_by_role,
)
from ranktrial.formats.entries import Entries, is_plain_lines, plain_lines, sampled_lines, table_entries
from ranktrial.formats.inputs import AS_IT_COMES, FormatTable, Reading, frame_rows, is_parquet, open_input
from ranktrial.formats.json_files import hits_in, is_json, rows_in_object, stream_objects
from ranktrial.formats.judgment_tools import is_export, query_set_rows, read_export
from ranktrial.formats.label_collector import LabelCollector
from ranktrial.formats.markup import INLINE_TAGS, first_tags, read_xml
from ranktrial.formats.paths import Rows, Table
from ranktrial.formats.roles import QUERY_ROLES, query_roles
from ranktrial.formats.text_file import TextFile

ROLES = QUERY_ROLES | {"vector": ("vector",)}


def parse_queries(
    entries: Iterable[tuple[int, Any]], origin: Origin, reading: Reading = AS_IT_COMES
) -> list[tuple[Query, int]]:
    """Return each entry's query with its line. An exact repeat of a query that has an id is dropped."""
    found: dict[str, tuple[Query, int]] = {}
    for line, given, fields in _with_roles(list(entries), origin, reading):
        try:
            query = _parse_query(given, fields)
        except BadValue as fault:
            raise origin.error(line, str(fault)) from None
        qid, copy = query.id, 1
        while "id" not in given and qid in found:
            copy += 1
            qid = f"{query.id}#{copy}"
        if qid not in found:
            found[qid] = Query(qid, query.text, query.fields, query.vector), line
        elif found[qid][0] != query:
            first = f"{origin.unit} {found[qid][1]}"
            raise origin.error(line, f"the query id '{qid}' was used on {first} too. Give each its own.")
    if not found:
        raise origin.error(None, "it holds no query. Check that whatever wrote it finished.")
    return list(found.values())


def _with_roles(entries: Rows, origin: Origin, reading: Reading) -> Iterator[tuple[int, Json, Json]]:
    """Yield each query's line, the values that have a role, and its other fields."""
    columns = _columns_for(reading)
    named = columns.names([*QUERY_ROLES, "count"])
    if not entries or (not named and isinstance(entries[0][1], Mapping) and _has_usual_names(entries[0][1])):
        for line, entry in entries:  # Each entry may have other names.
            fields = dict(entry) if isinstance(entry, Mapping) else {}
            yield line, _taken_from(fields, ROLES), fields
        return
    table = Table.of_objects(origin, entries, named)
    if reading.query_field and not columns.take("text", table.names):
        hint = did_you_mean(reading.query_field, table.names)
        raise origin.error(entries[0][0], f"no field is named '{reading.query_field}'. {hint}")
    at = query_roles(table, columns)
    taken = list(at.values())
    if not table.is_nested(at["text"]):  # Objects among the other fields stay whole, for templates.
        names = {table.names[one] for one in taken}
        all_fields = [{name: value for name, value in entry.items() if name not in names} for _, entry in entries]
    else:
        others = table.beside(taken)
        last_names = table.short_names(others)
        rows = table.flat_rows([], [*taken, *others])
        all_fields = [dict(zip(last_names, values[len(taken) :], strict=True)) for _, values in rows]
    for (line, values), fields in zip(table.flat_rows([], taken), all_fields, strict=True):
        yield line, dict(zip(at, values, strict=True)) | _taken_from(fields, {"vector": ROLES["vector"]}), fields


def _has_usual_names(entry: Mapping[Any, Any]) -> bool:
    found = names_by_role(entry, ROLES)
    return not isinstance(entry[found["text"]], Mapping) if "text" in found else "vector" in found


def _taken_from(fields: Json, roles: Roles) -> Json:
    return {role: fields.pop(name) for role, name in names_by_role(fields, roles).items()}


def _columns_for(reading: Reading) -> Columns:
    return reading.columns.with_query(reading.query_field) if reading.query_field else reading.columns


def _parse_query(given: Json, fields: Json) -> Query:
    if isinstance(given.get("vector"), Mapping):
        terms = given.pop("vector")
        fields[TERMS_FIELD] = term_weights(terms)
        given.setdefault("text", fields.get("contents") or " ".join(terms))
    if "text" not in given:
        found = some_of([*given, *fields], 12)
        raise BadValue(f"no field is named text, query or question (found: {found}). Name one with {OPTION}.")
    text = identifier(given["text"], "query's text")
    qid = query_key(identifier(given["id"], "query id")) if "id" in given else id_from_text(text)
    if isinstance(fields.get("metadata"), Mapping):  # BEIR keeps its extra fields there.
        fields = {**fields["metadata"], **fields}
    if "count" in given:
        fields["traffic"] = given["count"]
    return Query(qid, text, fields, vector_of(given.get("vector")))


_TOPIC_TAG = re.compile(r"<(/?)([a-zA-Z][\w-]*+)(?:\s+[\w-]+=[^<>]*+)?>")
_FIELD_CAPTION = re.compile(
    r"^(?:Number|Topic|Title|Description|Narrative|Summary|Domain|\w+\(s\)) ?: ?", re.IGNORECASE
)
_NUMBERED_LINE = re.compile(r"(\d+):([^\t]+)")
_TOPIC_FIELD_NAMES = {"num": "id", "number": "id", "docno": "id", "desc": "description", "narr": "narrative"}
_TOPIC_TEXT_FIELDS = ("query", "title", "text", "question", "summary", "description")


def _is_topics(file: TextFile) -> bool:
    tags = first_tags(file.head())
    return not {"top", "topic", "query"}.isdisjoint(tags[:3]) or tags[:2] == ["doc", "docno"]


def _is_numbered_lines(file: TextFile) -> bool:
    """Return whether the lines are `number:text`, as in the Million Query track, and not times of day."""
    found = [_NUMBERED_LINE.fullmatch(line.strip()) for line in sampled_lines(file)]
    worded = [one for one in found if one and not one[2][:2].isdecimal()]
    return all(found) and 1 < len(found) < 2 * len(worded)


def _numbered_entries(file: TextFile) -> Entries:
    for line, text in plain_lines(file):
        found = _NUMBERED_LINE.fullmatch(text)
        if found is None:
            raise file.error(line, "expected 'number:text', as on the lines above. Fix or remove it.")
        yield line, {"id": found[1], "text": found[2]}


def _topic_entries(file: TextFile, text_field: str | None) -> Entries:
    """Yield the fields of each TREC topic. `text_field` may be a tag's short name, such as desc."""
    sgml = next((tag for tag in first_tags(file.head())[:3] if tag in ("top", "doc")), None)
    topics = list(_sgml_topics(file, sgml) if sgml else _xml_topics(file))
    usual = next((name for name in _TOPIC_TEXT_FIELDS if any(name in fields for _, fields in topics)), None)
    for line, fields in topics:
        if "id" not in fields:
            raise file.error(line, "the topic has no number. Give it one.")
        fields["id"] = re.sub(r"^(?:MB)?0*(?=\d+$)", "", fields["id"])  # Qrels write 051 and MB051 as 51.
        if text_field:
            yield line, {text_field: fields.pop(_TOPIC_FIELD_NAMES.get(text_field, text_field), None), **fields}
        elif usual:
            text = fields.pop(usual, None)
            fields.pop("text", None)
            yield line, {"text": text, **fields}
        else:
            yield line, fields


def _sgml_topics(file: TextFile, outer: str) -> Entries:
    """Yield the topics of classic SGML, in which a field runs to the next tag, whether or not it is closed."""
    text, line, counted_to = file.whole(limits.RECORD_BYTES), 1, 0
    starts = [found.start() for found in re.finditer(rf"<{outer}[\s>]", text, re.IGNORECASE)]
    for start, end in zip(starts, [*starts[1:], len(text)], strict=True):
        line, counted_to = line + text.count("\n", counted_to, start), start
        topic, *closed = re.split(rf"</{outer}>", text[start:end], flags=re.IGNORECASE)
        if not closed and end == len(text):
            raise file.error(line, f"the topic has no </{outer}>. Is the file cut short?")
        _, *parts = _TOPIC_TAG.split(topic)
        fields: dict[str, str] = {}
        name = untagged = "text" if outer == "doc" else "other"
        for closes, tag, content in zip(parts[::3], map(str.lower, parts[1::3]), parts[2::3], strict=True):
            if tag not in (*INLINE_TAGS, "p", "br", outer):
                bare_tag = tag.rpartition("-")[2]
                name = untagged if closes else _TOPIC_FIELD_NAMES.get(bare_tag, bare_tag)
            if words := " ".join(html.unescape(content).split()):
                fields[name] = f"{fields[name]} {words}" if name in fields else _FIELD_CAPTION.sub("", words)
        yield line, fields


def _xml_topics(file: TextFile) -> Entries:
    root = read_xml(file)
    for topic in list(root.iter("{*}topic")) or root.iter("{*}query"):
        fields: Json = {_TOPIC_FIELD_NAMES.get(name, name): value for name, value in topic.attrib.items()}
        if _joined_text(topic.text, *(child.tail for child in topic)):
            fields["text"] = _joined_text(*topic.itertext())
        for child in topic.iterchildren("*"):
            name = child.get("name") if child.tag == "field" else child.tag.rpartition("}")[2].lower()
            if name not in (None, "subtopic") and (words := _joined_text(*child.itertext())):
                fields[_TOPIC_FIELD_NAMES.get(name, name)] = words
        yield topic.sourceline, fields


def _joined_text(*texts: Any) -> str:
    return " ".join("".join(filter(None, texts)).split())


_EXPECTED_QUERIES = (
    "a query on each line, 'id<TAB>text' lines, TREC topics, a judgment tool's export, or JSON Lines or a table "
    f"with a field named text, query or question ({OPTION} names another)"
)


def read_queries(file: TextFile, reading: Reading = AS_IT_COMES) -> list[Query]:
    """Return the queries of a query file, a Workbench query set or a judgment tool's export."""
    entries = query_entries(file, reading)
    start = list(islice(entries, 2))
    only_entry = start[0][1] if len(start) == 1 else {}
    if rows := query_set_rows(only_entry, file):
        start = list(enumerate(rows, 1))
    elif is_export(only_entry):
        collector = LabelCollector(file, Reading(query_param=reading.query_param, conflicts="last"))
        read_export(only_entry, collector)
        if collector.queries:
            return list(collector.queries.values())
    elif hits_in(only_entry) is not None:
        start = list(rows_in_object(only_entry, file, reading.columns) or ())
    return [query for query, _ in parse_queries(chain(start, entries), file, reading)]


def query_entries(file: TextFile, reading: Reading = AS_IT_COMES) -> Entries:
    """Stream the fields of each query, whatever the file's format."""
    columns = _columns_for(reading)
    formats = FormatTable[TextFile, Callable[[TextFile], Entries]](
        [
            (is_parquet, frame_rows),
            (_is_topics, partial(_topic_entries, text_field=reading.query_field)),
            (_is_numbered_lines, _numbered_entries),
            (is_json, stream_objects),
            (partial(is_plain_lines, roles=ROLES, columns=columns), _plain_entries),
        ],
        otherwise=partial(table_entries, roles=ROLES, needs="text", expected=_EXPECTED_QUERIES, columns=columns),
    )
    return formats.reader_for(file)(file)


def _plain_entries(file: TextFile) -> Entries:
    return ((line, {"text": text}) for line, text in plain_lines(file))


def queries_in(texts: Any) -> list[Query]:
    """Return queries from Python: a path, {id: text}, texts that are their own ids, or a query file's rows."""
    if isinstance(texts, Mapping):
        texts = [{"id": qid, "text": text} for qid, text in texts.items()]
    if isinstance(texts, os.PathLike):
        return read_queries(open_input(texts))
    origin = Origin("queries")
    rows = ((n, {"id": row, "text": row} if isinstance(row, str) else row) for n, row in frame_rows(texts, origin))
    return [query for query, _ in parse_queries(rows, origin)]


WRITTEN_KEYS = ("id", "text")


def query_lines(queries: Iterable[Query]) -> Iterator[str]:
    encode = json.JSONEncoder(ensure_ascii=False, default=str).encode
    for query in queries:
        extra = {name: value for name, value in query.fields.items() if name not in WRITTEN_KEYS}
        yield encode({"id": query.id, "text": query.text, **extra}) + "\n"


def read_written_queries(file: TextFile) -> list[Query]:
    """Read back exactly what `query_lines` wrote, so that a field named query_id is not taken for the id."""
    queries = []
    for line, text in enumerate(file.lines(), 1):
        try:
            fields = dict(json.loads(text))
            queries.append(Query(fields.pop("id"), fields.pop("text"), fields))
        except (ValueError, TypeError, KeyError):
            raise file.error(line, "the line is not as the job wrote it. Restore it, or run the job again.") from None
    return queries
