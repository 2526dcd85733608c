"""What RAG datasets and RAG results share: their outer shape, character spans, quotes, and one report of all faults."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from ranktrial.core.records import Json, Quote, Span, composed
from ranktrial.errors import InputError, counted, shorten
from ranktrial.formats.cells import BadValue, Origin, identifier, number, python_literal
from ranktrial.formats.columns import names_by_role
from ranktrial.formats.inputs import frame_rows
from ranktrial.formats.json_files import is_json, read_values
from ranktrial.formats.text_file import TextFile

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
    span = Span(composed(identifier(source.get("file_path"), "file_path")), int(start), int(end))
    if min(start, end) < 0:
        raise BadValue(f"the span {span.start} to {span.end} is negative. Count from 0.")
    if end < start:
        raise BadValue(f"the span {span.start} to {span.end} is reversed. Swap its ends.")
    return span


def source_json(span: Span) -> Json:
    return {"file_path": span.path, "first_character_index": span.start, "last_character_index": span.end}


FILE = ("file", "filepath", "filename", "path", "sourcefile", "document", "doc", "docid", "documentid")
_QUOTE_OBJECT_ROLES = {
    "text": ("quote", "text", "pagecontent", "content", "contents", "chunktext", "chunk", "snippet"),
    "file": (*FILE, "source"),
}
_STRING = re.compile(r"""'(?>[^'\\]++|\\.)*+'|"(?>[^"\\]++|\\.)*+\"""", re.DOTALL)
_HOP_MARKER = re.compile(r"\A<\d+-hop>\s+")
"""Ragas puts this marker before each context of a question that needs several."""
SOURCE_MARKER = re.compile(r"deepeval_source=(?P<file>.*?),deepeval_context=")
"""DeepEval puts this marker before a context whose file it knows."""


def text_in(value: Any) -> str | None:
    """Return a cell's text, or None if it is empty, which pandas writes as NaN."""
    if isinstance(value, Mapping | list | tuple):
        raise BadValue(f"expected one text, found {shorten(ascii(value), 60)}. Give a string.")
    text = "" if value is None or value != value else str(value).strip()
    return text.encode(errors="replace").decode() or None


def listed(value: Any, may_be_written: bool) -> list[Any]:
    """Return a cell's items. Text is parsed as a list only if `may_be_written`, as a quote may start with [."""
    if isinstance(value, str):
        is_list = may_be_written and re.match(r"""\s*\[\s*(["'{]|\]\s*$)""", value)
        return _written_list(value.strip()) if is_list else [value]
    return list(value) if isinstance(value, Iterable) and not isinstance(value, Mapping) else [value]


def is_joined(cell: Any) -> bool:
    """Return whether a cell of contexts is one text with a | in it, which is how DeepEval saves several."""
    return isinstance(cell, str) and "|" in cell and listed(cell, True) == [cell]


def _written_list(cell: str) -> list[Any]:
    """Parse a list as JSON, Python or NumPy writes it into a cell."""
    with suppress(ValueError, RecursionError):
        return list(json.loads(cell, strict=False))
    # NumPy writes no commas, and Python would join such strings into one.
    has_only_strings = re.fullmatch(r"\[[\s,]*\]", _STRING.sub("", cell))
    items = python_literal(f"[{','.join(_STRING.findall(cell))}]" if has_only_strings else cell)
    if isinstance(items, list | tuple):
        return list(items)
    raise BadValue(f'{shorten(cell, 60)!r} is no whole list. Was the cell cut short? Write it like ["a", "b"].')


def quote_of(item: Any) -> Quote | None:
    """Return the quote in a text, or in an object with a text and maybe a file. With neither, return None."""
    file = None
    if isinstance(item, Mapping):
        fields = {**(item["metadata"] if isinstance(item.get("metadata"), Mapping) else {}), **item}
        found = {role: text_in(fields[name]) for role, name in names_by_role(fields, _QUOTE_OBJECT_ROLES).items()}
        if not found:
            raise BadValue(f"{shorten(ascii(item), 60)} has no text. Give a string, or an object with 'text'.")
        item, file = found.get("text"), found.get("file")
    elif isinstance(item, str) and (marker := SOURCE_MARKER.match(item)):
        item, file = item[marker.end() :], text_in(marker["file"])
    text = _HOP_MARKER.sub("", text_in(item) or "") or None
    return Quote(text, file) if text or file else None


_MAX_FAULT_LINES = 8


class ManyFaults(InputError):
    """An error whose message sums up several faults. `faults` lists them all, unless the message does."""

    def __init__(self, message: str, faults: list[str] | None = None) -> None:
        super().__init__(message)
        self.faults = faults or []


class _Fault(NamedTuple):
    place: str
    message: str
    flag: str
    """The flag that sets the limit, if the fault is that a limit was exceeded."""
    needed: int
    """The value of that flag that would allow it."""

    def __str__(self) -> str:
        return f"{self.place}: {self.message}" if self.place else self.message


class SpanFaults:
    """A collector of every fault in a RAG dataset or results file, so that all can be fixed in one pass."""

    def __init__(self, origin: Origin) -> None:
        self.origin = origin
        self._found: list[_Fault] = []

    def add(self, place: str, message: object, flag: str = "", needed: int = 0) -> None:
        self._found.append(_Fault(place, str(message), flag, needed))

    def entries(self, document: Mapping[str, Any], key: str) -> Iterator[tuple[str, Json]]:
        """Yield each question of `document[key]` with its id, and record missing or repeated ids."""
        questions, seen = document[key], set()
        if not isinstance(questions, list) or not questions:
            raise self.origin.error(None, f"'{key}' must be a list with at least one question.")
        for index, entry in enumerate(questions):
            try:
                qid = identifier(entry.get("question_id") if isinstance(entry, dict) else None, "question_id")
            except BadValue as fault:
                self.add(f"{key}[{index}]", fault)
                continue
            if qid in seen:
                self.add(f"question '{qid}'", f"its id repeats at {key}[{index}]. Keep one.")
            seen.add(qid)
            yield qid, entry

    def sources(self, qid: str, sources: Any, key: str) -> Iterator[tuple[str, Any]]:
        """Yield each of a question's sources, after the words that locate it in an error."""
        if not isinstance(sources, list):
            self.add(f"question '{qid}'", f"'{key}' is missing or is no list. Give one, even if empty.")
            return
        yield from ((f"question '{qid}', {key}[{index}]", source) for index, source in enumerate(sources))

    def refuse(self) -> None:
        """Raise one error for all the faults, if there are any."""
        if len(self._found) == 1:
            raise self.origin.error(None, str(self._found[0]))
        if not self._found:
            return
        kinds: dict[str, list[_Fault]] = {}
        for fault in self._found:
            kinds.setdefault(fault.flag or fault.message.rpartition(". ")[2], []).append(fault)
        every = list(map(str, self._found))
        lines = every if len(every) <= _MAX_FAULT_LINES else list(map(_summed_up, kinds.values()))[:_MAX_FAULT_LINES]
        heading = f"{self.origin.name} has {counted(len(every), 'fault')}:"
        raise ManyFaults("\n  ".join([heading, *lines]), [] if lines == every else every)


def _summed_up(faults: list[_Fault]) -> str:
    if len(faults) == 1:
        return str(faults[0])
    flag, needed = faults[0].flag, max(fault.needed for fault in faults)
    return f"{len(faults):,} like this: {faults[0]}" + (f" {flag} {needed} allows them all." if flag else "")
