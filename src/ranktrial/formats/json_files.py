"""JSON and JSON Lines, whole or streamed, with line numbers in their errors."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import chain, islice
from typing import Any

import msgspec
import numpy as np

from ranktrial.core.records import Json, field_value
from ranktrial.errors import InputError, shorten
from ranktrial.formats import limits
from ranktrial.formats.cells import BadValue, Origin
from ranktrial.formats.columns import QUERY_ID, QUERY_TEXT, USERS_ROLES, Columns, find_roles
from ranktrial.formats.paths import Rows, Table, first_key
from ranktrial.formats.text_file import TextFile, count_lines

FORMAT_VERSION = 1
"""This is the version of the JSON that ranktrial writes."""
_JSON_START = re.compile(r'\s*(?:\{\s*(?:["\'}]|$)|\[\s*(?:[{\[\]]|$))')
_STRING = re.compile(r'"(?>[^"\\]++|\\.)*+"?', re.DOTALL)
_VALUE_START = re.compile(r"[^\s,]")
_OBJECTS = msgspec.json.Decoder(dict)
_DEPTH_STEP = np.zeros(256, np.int8)
_DEPTH_STEP[list(b"[{")], _DEPTH_STEP[list(b"]}")] = 1, -1


def is_json(file: TextFile) -> bool:
    return _JSON_START.match(file.head()) is not None


def _unique_keys(pairs: list[tuple[str, Any]]) -> Json:
    merged = dict(pairs)
    if len(merged) < len(pairs):
        key = Counter(key for key, _ in pairs).most_common(1)[0][0]
        raise BadValue(f"the key '{shorten(key)}' appears twice in one object. Keep one.")
    return merged


_DECODER = json.JSONDecoder(object_pairs_hook=_unique_keys)


def _check_nesting(file: TextFile, line: int | None, text: str) -> None:
    if text.count("[") + text.count("{") > limits.NESTING:
        structure = np.frombuffer(_STRING.sub("", text).encode(), np.uint8)
        steps = _DEPTH_STEP[structure]
        if steps[steps != 0].cumsum(dtype=np.int32).max(initial=0) > limits.NESTING:
            raise _too_deep(file, line)


def _too_deep(file: TextFile, line: int | None) -> InputError:
    return file.error(line, f"the JSON nests past the limit of {limits.NESTING} levels. Is this the right file?")


def _broken_json(file: TextFile, first_line: int, error: Exception) -> InputError:
    if isinstance(error, json.JSONDecodeError):
        is_cut = error.pos >= len(error.doc.rstrip()) or error.msg.startswith("Unterminated")
        advice = "Is the file cut short?" if is_cut else "Fix it there."
        line = first_line + error.lineno - 1
        return file.error(line, f"broken JSON at column {error.colno} ({error.msg}). {advice}")
    return _too_deep(file, first_line) if isinstance(error, RecursionError) else file.error(first_line, str(error))


def read_values(file: TextFile) -> list[tuple[int, Any]]:
    """Return every top-level value with its line: one for JSON, and many for JSON Lines."""
    _check_nesting(file, None, file.head())
    text = file.whole(limits.WHOLE_JSON_BYTES, "JSON is read whole. Use TREC lines, which are streamed.")
    _check_nesting(file, None, text)
    values, position, line = [], 0, 1
    while (start := _next_value_start(text, position)) < len(text):
        line += text.count("\n", position, start)
        try:
            value, position = _DECODER.raw_decode(text, start)
        except ValueError as error:
            raise _broken_json(file, 1 if isinstance(error, json.JSONDecodeError) else line, error) from None
        values.append((line, value))
        line += text.count("\n", start, position)
    return values


def _next_value_start(text: str, position: int) -> int:
    found = _VALUE_START.search(text, position)
    return found.start() if found else len(text)


def stream_objects(file: TextFile) -> Iterator[tuple[int, Json]]:
    """Stream the objects of a JSON array or of JSON Lines, each with its line."""
    head = file.head().lstrip()
    is_json_lines = head.startswith("{") and head.partition("\n")[0].rstrip().endswith("}")
    if is_json_lines:
        return chain.from_iterable(_objects_in_block(file, *block) for block in file.blocks())
    return _only_objects(file, _stream_values(file, in_array=head.startswith("[")))


def _only_objects(file: TextFile, values: Iterator[tuple[int, Any]]) -> Iterator[tuple[int, Json]]:
    for line, value in values:
        if not isinstance(value, dict):
            raise file.error(line, f"expected a JSON object, found {shorten(repr(value), 40)}. Fix or remove it.")
        yield line, value


def _objects_in_block(file: TextFile, first: int, block: bytes) -> Iterator[tuple[int, Json]]:
    """Parse a block in one call if each line is a flat object, or else by lines, which locates errors."""
    lines = count_lines(block)
    if b"[" not in block and block.count(b"{") <= lines + limits.NESTING // 2:
        with suppress(msgspec.DecodeError, RecursionError):
            objects = _OBJECTS.decode_lines(block)
            if len(objects) == lines:
                return enumerate(objects, first)
    return _only_objects(file, _values_by_line(file, first, block))


def _values_by_line(file: TextFile, first: int, block: bytes) -> Iterator[tuple[int, Any]]:
    for line, text in enumerate(block.split(b"\n"), first):
        if not text or text.isspace():
            continue
        if text.count(b"[") + text.count(b"{") > limits.NESTING:
            _check_nesting(file, line, text.decode())
        try:
            value = msgspec.json.decode(text)
        except msgspec.DecodeError:
            value = _parse_leniently(file, line, text.decode())
        yield line, value


def _parse_leniently(file: TextFile, line: int, text: str) -> Any:
    """Parse a line that strict JSON forbids: pandas writes NaN, and scrapers cut emoji in half."""
    try:
        value = json.loads(text, parse_constant=lambda _: None)
    except ValueError as error:
        raise _broken_json(file, line, error) from None
    return json.loads(json.dumps(value, ensure_ascii=False).encode(errors="replace"))


def _stream_values(file: TextFile, in_array: bool) -> Iterator[tuple[int, Any]]:
    """Stream the values of an array, or values that follow one another, however the lines are broken."""
    decoder = json.JSONDecoder(parse_constant=lambda _: None)
    pieces = file.pieces()
    text, position, line, ended = next(pieces, ""), 0, 1, False
    if in_array:
        position = text.index("[") + 1
        line += text.count("\n", 0, position)
    while True:
        start = _next_value_start(text, position)
        line += text.count("\n", position, start)
        position = start
        if in_array and text.startswith("]", start):
            if text[start + 1 :].strip() or any(piece.strip() for piece in pieces):
                raise file.error(line, "more text follows the end of the JSON array. Keep one array in a file.")
            return
        if ended and start == len(text) and not in_array:
            return
        try:
            value, position = decoder.raw_decode(text, start)
        except (ValueError, RecursionError) as error:
            if ended or not isinstance(error, json.JSONDecodeError) or len(text) - start > limits.RECORD_BYTES:
                if isinstance(error, json.JSONDecodeError) and not ended and "\n" not in text[error.pos :]:
                    raise file.too_long(line, limits.RECORD_BYTES) from None
                raise _broken_json(file, line - text.count("\n", 0, start), error) from None
            # The value may go on in the next piece. Doubling the text keeps a huge one from being parsed many times.
            more = list(islice(pieces, 1 + (len(text) - start) // limits.MIB))
            text, position, ended = text[start:] + "".join(more), 0, not more
            continue
        entry = text[start:position]
        if limits.is_past_record_limit([entry]):
            raise file.too_long(line, limits.RECORD_BYTES)
        _check_nesting(file, line, entry)
        yield line, value
        line += text.count("\n", start, position)


def hits_in(value: Mapping[str, Any]) -> list[Json] | None:
    """Return the hits if the value is an engine's reply to a search, and otherwise None."""
    hits = field_value(value, "hits.hits")
    return hits if isinstance(hits, list) and all(isinstance(hit, dict) for hit in hits) else None


def total_hits(reply: Mapping[str, Any]) -> int:
    counts = (field_value(reply, name) for name in ("hits.total.value", "hits.total", "response.numFound"))
    return next((count for count in counts if isinstance(count, int)), 0)


def rows_in_object(value: Mapping[Any, Any], origin: Origin, columns: Columns) -> Rows | None:
    """Return the rows of an object that holds lists of objects, or None if it holds none.

    They are a search's hits, the items of its only list, a list of documents for each query, or the object itself.
    """
    hits = hits_in(value)
    if hits is not None:
        if len(hits) < total_hits(value):
            cause = f"it holds only {len(hits):,} of the search's {total_hits(value):,} hits"
            raise origin.error(None, f"{cause}. Fetch all of them, with a larger size.")
        return list(enumerate(hits, 1))
    lists = {key: items for key, items in value.items() if isinstance(items, list)}
    of_objects = [items for items in lists.values() if items and isinstance(items[0], Mapping)]
    if not of_objects:
        return None
    if not value.keys().isdisjoint(map(first_key, columns.names(USERS_ROLES))):
        return [(1, value)]
    inner = Table.of_objects(origin, [(1, items[0]) for items in of_objects]).names
    with_last_names = [*inner, *(name.rpartition(".")[2] for name in inner)]
    if columns.in_header(inner, ["qid", "query"]) or find_roles(with_last_names, {"query": (*QUERY_ID, *QUERY_TEXT)}):
        return list(enumerate(of_objects[0], 1)) if len(of_objects) == 1 else [(1, value)]
    if len(lists) == len(value):
        return [(number, {"qid": qid, "docs": items}) for number, (qid, items) in enumerate(lists.items(), 1)]
    return [(1, value)]
