"""Queries as the JSON Lines that a job keeps."""

import json
from collections.abc import Iterable, Iterator

from ranktrial.core.records import Query
from ranktrial.formats.text.text_file import TextFile

WRITTEN_KEYS = ("id", "text")


def query_lines(queries: Iterable[Query]) -> Iterator[str]:
    """Yield the queries as the JSON Lines that a job stores."""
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
