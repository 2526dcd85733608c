"""A file of questions or of RAG results is one JSON object with a known key, or else rows."""

from collections.abc import Mapping
from typing import Any

from ranktrial.formats.text.frames import frame_rows
from ranktrial.formats.text.json_files import is_json, read_values
from ranktrial.formats.text.origin import Origin
from ranktrial.formats.text.text_file import TextFile

Rows = list[tuple[int, Any]]
QUESTIONS_KEY, RESULTS_KEY = "rag_questions", "search_results"
_ROW_LIST_KEYS = ("examples", "samples", "questions", "results", "data")


def document_or_rows(value: Any, origin: Origin) -> tuple[Mapping[str, Any] | Rows, Origin]:
    """Return a RAG file's or object's content, and the origin for its errors.

    The content is one JSON object with a known key, or else rows.
    """
    if isinstance(value, TextFile) and not value.is_parquet:
        values = read_values(value)
        if len(values) != 1:
            return values, origin
        value = values[0][1]
    if isinstance(value, Mapping):
        if QUESTIONS_KEY in value or RESULTS_KEY in value:
            return value, origin
        value = rows_in(value)
    return list(frame_rows(value, origin)), origin.by_row()


def rows_in(value: Mapping[Any, Any]) -> list[Any]:
    """Return the rows in an object: a list under a usual key, a dict of columns, or else the object itself."""
    wrapped = next((value[key] for key in _ROW_LIST_KEYS if isinstance(value.get(key), list)), None)
    if wrapped:
        return list(wrapped)
    if all(isinstance(column, Mapping) for column in value.values()):
        return [{name: column.get(row) for name, column in value.items()} for row in next(iter(value.values()), ())]
    if all(isinstance(column, list) for column in value.values()) and len({*map(len, value.values())}) == 1:
        return [dict(zip(value, cells, strict=True)) for cells in zip(*value.values(), strict=True)]
    return [value]


def is_table(value: Any) -> bool:
    """Return whether the value is a file of delimited text."""
    return isinstance(value, TextFile) and not value.is_parquet and not is_json(value)
