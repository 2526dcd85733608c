"""Query files."""

import json
import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from ranktrial.core.records import Json, Query
from ranktrial.formats.text.cells import QUERY_TEXT, BadValue, find_roles, id_from_text, identifier
from ranktrial.formats.text.entries import read_entries, vector_of
from ranktrial.formats.text.frames import InMemory, Origin, frame_rows
from ranktrial.formats.text.plain_lines import is_plain_lines, plain_lines
from ranktrial.formats.text.text_file import TextFile

_ROLES = {"id": ("qid", "queryid", "id", "questionid", "topicid"), "text": ("text", *QUERY_TEXT), "vector": ("vector",)}
WRITTEN_KEYS = ("id", "text")
_EXPECTED = (
    "a query on each line, 'id<TAB>text' lines, a header with a column named text, query or question, or JSON Lines"
)


def read_queries(file: TextFile) -> list[Query]:
    return [query for query, _ in parse_queries(query_entries(file), file)]


def query_entries(file: TextFile) -> Iterator[tuple[int, Json]]:
    if is_plain_lines(file, _ROLES):
        return ((line, {"text": text}) for line, text in plain_lines(file))
    return read_entries(file, _ROLES, "text", _EXPECTED)


def queries_in(texts: Any) -> list[Query]:
    """From Python: {id: text}, texts that are their own ids, or rows as a query file has them."""
    if isinstance(texts, Mapping):
        texts = [{"id": qid, "text": text} for qid, text in texts.items()]
    if isinstance(texts, os.PathLike):
        return read_queries(TextFile(texts))
    origin = InMemory("queries")
    rows = ((n, {"id": row, "text": row} if isinstance(row, str) else row) for n, row in frame_rows(texts, origin))
    return [query for query, _ in parse_queries(rows, origin)]


def parse_queries(entries: Iterable[tuple[int, Any]], origin: Origin) -> list[tuple[Query, int]]:
    """Each query with its line. An exact repeat of a query that has an id is dropped."""
    found: dict[str, tuple[Query, int]] = {}
    for line, entry in entries:
        try:
            query, has_id = _query(entry)
        except BadValue as fault:
            raise origin.error(line, str(fault)) from None
        qid, copy = query.id, 1
        while not has_id and qid in found:
            copy += 1
            qid = f"{query.id}#{copy}"
        if qid not in found:
            found[qid] = Query(qid, query.text, query.fields, query.vector), line
        elif found[qid][0] != query:
            raise origin.error(line, f"the query id '{qid}' was used on line {found[qid][1]} too. Give each its own.")
    if not found:
        raise origin.error(None, "it holds no query. Check that whatever wrote it finished.")
    return list(found.values())


def _query(entry: Any) -> tuple[Query, bool]:
    fields = dict(entry) if isinstance(entry, Mapping) else {}
    names = list(fields)
    given = {role: fields.pop(names[place]) for role, place in find_roles(names, _ROLES).items()}
    if "text" not in given:
        raise BadValue(f"no field is named text, query or question (found: {', '.join(map(str, names))}). Rename one.")
    text = identifier(given["text"], "query's text")
    qid = identifier(given["id"], "query id") if "id" in given else id_from_text(text)
    if isinstance(fields.get("metadata"), Mapping):  # BEIR keeps its extra fields there.
        fields = {**fields["metadata"], **fields}
    return Query(qid, text, fields, vector_of(given.get("vector"))), "id" in given


def query_lines(queries: Iterable[Query]) -> Iterator[str]:
    for query in queries:
        extra = {name: value for name, value in query.fields.items() if name not in WRITTEN_KEYS}
        yield (json.dumps({"id": query.id, "text": query.text, **extra}, ensure_ascii=False, default=str) + "\n")


def read_written_queries(file: TextFile) -> list[Query]:
    """Exactly what `query_lines` gives: a field named query_id is a field, and no id."""
    queries = []
    for line, text in enumerate(file.lines(), 1):
        try:
            fields = dict(json.loads(text))
            queries.append(Query(fields.pop("id"), fields.pop("text"), fields))
        except (ValueError, TypeError, KeyError):
            raise file.error(line, "the line is not as the job wrote it. Restore it, or run the job again.") from None
    return queries
