"""Character spans in JSON, as RAG datasets and results both hold them."""

from collections.abc import Iterator, Mapping
from typing import Any

from ranktrial.core.records import Json, Span
from ranktrial.errors import InputError, counted
from ranktrial.formats.text.cells import BadValue, identifier, number
from ranktrial.formats.text.frames import Origin

_LARGEST_OFFSET = 10**14


class SpanFaults:
    """Collects every fault of a file, so that one pass mends them all."""

    def __init__(self, origin: Origin) -> None:
        self.origin = origin
        self.found: list[str] = []

    def entries(self, document: Mapping[str, Any], key: str) -> Iterator[tuple[str, Json]]:
        listed, seen = document[key], set()
        if not isinstance(listed, list) or not listed:
            raise self.origin.error(None, f"'{key}' must be a list with at least one question.")
        for place, entry in enumerate(listed):
            try:
                qid = identifier(entry.get("question_id") if isinstance(entry, dict) else None, "question_id")
            except BadValue as fault:
                self.found.append(f"{key}[{place}]: {fault}")
                continue
            if qid in seen:
                self.found.append(f"question '{qid}': its id repeats at {key}[{place}]. Keep one.")
            seen.add(qid)
            yield qid, entry

    def spans(self, qid: str, sources: Any, key: str, longest: int | None = None) -> list[Span]:
        if not isinstance(sources, list):
            self.found.append(f"question '{qid}': '{key}' is missing or is no list. Give one, even if empty.")
            return []
        spans = []
        for place, source in enumerate(sources):
            try:
                spans.append(_span(source, longest))
            except BadValue as fault:
                self.found.append(f"question '{qid}', {key}[{place}]: {fault}")
        return spans

    def refuse(self) -> None:
        if len(self.found) == 1:
            raise self.origin.error(None, self.found[0])
        if self.found:
            raise InputError("\n  ".join([f"{self.origin.name} has {counted(len(self.found), 'fault')}:", *self.found]))


def _span(source: Any, longest: int | None) -> Span:
    if not isinstance(source, dict):
        raise BadValue("expected file_path, first_character_index and last_character_index.")
    start, end = (number(source.get(key), key) for key in ("first_character_index", "last_character_index"))
    if not (start.is_integer() and end.is_integer()) or max(start, end) > _LARGEST_OFFSET:
        raise BadValue(f"the span {start:g} to {end:g} is not in whole characters of a file.")
    span = Span(identifier(source.get("file_path"), "file_path"), int(start), int(end))
    if min(start, end) < 0:
        raise BadValue(f"the span {span.start} to {span.end} is negative. Count from 0.")
    if end < start:
        raise BadValue(f"the span {span.start} to {span.end} is reversed. Swap its ends.")
    if longest is not None and span.length > longest:
        raise BadValue(f"the span has {span.length} characters, over --max-context-length {longest}. Shorten it.")
    return span


def source_json(span: Span) -> Json:
    return {"file_path": span.path, "first_character_index": span.start, "last_character_index": span.end}
