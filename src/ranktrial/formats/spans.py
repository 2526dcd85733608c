"""Character spans in JSON, as RAG datasets and results both hold them."""

from collections.abc import Mapping
from typing import Any

from ranktrial.core.records import Json, Span
from ranktrial.formats.text.cells import BadValue, identifier, number

OFFSETS = ("first_character_index", "last_character_index")
_LARGEST_OFFSET = 10**14


def has_offsets(source: Any) -> bool:
    return isinstance(source, Mapping) and not source.keys().isdisjoint(OFFSETS)


def parse_span(source: Any) -> Span:
    if not isinstance(source, Mapping):
        raise BadValue("expected file_path, first_character_index and last_character_index.")
    start, end = (number(source.get(key), key) for key in OFFSETS)
    if not (start.is_integer() and end.is_integer()) or max(start, end) > _LARGEST_OFFSET:
        raise BadValue(f"the span {start:g} to {end:g} is not in whole characters of a file. Fix it.")
    span = Span(identifier(source.get("file_path"), "file_path"), int(start), int(end))
    if min(start, end) < 0:
        raise BadValue(f"the span {span.start} to {span.end} is negative. Count from 0.")
    if end < start:
        raise BadValue(f"the span {span.start} to {span.end} is reversed. Swap its ends.")
    return span


def source_json(span: Span) -> Json:
    return {"file_path": span.path, "first_character_index": span.start, "last_character_index": span.end}
