"""Queries from a file in any format, or from Python."""

import os
from collections.abc import Callable, Mapping
from functools import partial
from itertools import chain, islice
from typing import Any

from ranktrial.core.records import Query
from ranktrial.formats.labels.collector import LabelCollector
from ranktrial.formats.labels.exports import is_export, read_export
from ranktrial.formats.queries.query_rows import CHOOSE_FIELD, parse_queries, roles_with
from ranktrial.formats.queries.topics import is_numbered_lines, is_topics, numbered_entries, topic_entries
from ranktrial.formats.reading import AS_IT_COMES, Reading
from ranktrial.formats.text.entries import Entries, table_entries
from ranktrial.formats.text.frames import frame_rows
from ranktrial.formats.text.inputs import FormatTable, is_parquet, open_input
from ranktrial.formats.text.json_files import is_json, stream_objects
from ranktrial.formats.text.origin import Origin
from ranktrial.formats.text.plain_lines import is_plain_lines, plain_lines
from ranktrial.formats.text.text_file import TextFile
from ranktrial.formats.workbench import query_set_rows

_EXPECTED_QUERIES = (
    "a query on each line, 'id<TAB>text' lines, TREC topics, a judgment tool's export, or JSON Lines or a table "
    f"with a field named text, query or question ({CHOOSE_FIELD} names another)"
)


def read_queries(file: TextFile, reading: Reading = AS_IT_COMES) -> list[Query]:
    """Return the queries of a query file, a Workbench query set or a judgment tool's export."""
    entries = query_entries(file, reading.query_field)
    start = list(islice(entries, 2))
    only_entry = start[0][1] if len(start) == 1 else {}
    if rows := query_set_rows(only_entry, file):
        start = list(enumerate(rows, 1))
    elif is_export(only_entry):
        collector = LabelCollector(file, Reading(query_param=reading.query_param, conflicts="last"))
        read_export(only_entry, collector)
        if collector.queries:
            return list(collector.queries.values())
    return [query for query, _ in parse_queries(chain(start, entries), file, reading.query_field)]


def query_entries(file: TextFile, text_field: str | None = None) -> Entries:
    """Stream the fields of each query, whatever the file's format."""
    roles = roles_with(text_field)
    formats = FormatTable[TextFile, Callable[[TextFile], Entries]](
        [
            (is_parquet, frame_rows),
            (is_topics, partial(topic_entries, text_field=text_field)),
            (is_numbered_lines, numbered_entries),
            (is_json, stream_objects),
            (partial(is_plain_lines, roles=roles), _plain_entries),
        ],
        otherwise=partial(table_entries, roles=roles, needs="text", expected=_EXPECTED_QUERIES),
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
