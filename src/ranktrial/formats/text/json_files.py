"""JSON and JSON Lines, whole or streamed, with line numbers in their errors."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from typing import Any

import msgspec
import numpy as np

from ranktrial.core.records import Json
from ranktrial.errors import InputError, shorten
from ranktrial.formats.text import limits
from ranktrial.formats.text.cells import BadValue
from ranktrial.formats.text.text_file import TextFile, count_lines

_JSON_START = re.compile(r'\s*(?:\{\s*(?:["\'}]|$)|\[\s*(?:[{\[\]]|$))')
_STRING = re.compile(r'"(?>[^"\\]++|\\.)*+"?', re.DOTALL)
_BETWEEN_VALUES = re.compile(r"[\s,]*")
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


def _broken(file: TextFile, first_line: int, error: Exception) -> InputError:
    if isinstance(error, json.JSONDecodeError):
        cut = error.pos >= len(error.doc.rstrip()) or error.msg.startswith("Unterminated")
        mend = "Is the file cut short?" if cut else "Mend it there."
        return file.error(first_line + error.lineno - 1, f"broken JSON at column {error.colno} ({error.msg}). {mend}")
    return _too_deep(file, first_line) if isinstance(error, RecursionError) else file.error(first_line, str(error))


def read_values(file: TextFile) -> list[tuple[int, Any]]:
    """Every top-level value with its line: one for JSON, many for JSON Lines."""
    _check_nesting(file, None, file.head())
    text = file.whole(limits.WHOLE_JSON_BYTES, "JSON is read whole. Use TREC lines, which are streamed.")
    _check_nesting(file, None, text)
    values, position, line = [], 0, 1
    while (start := _skip(text, position)) < len(text):
        line += text.count("\n", position, start)
        try:
            value, position = _DECODER.raw_decode(text, start)
        except ValueError as error:
            raise _broken(file, 1 if isinstance(error, json.JSONDecodeError) else line, error) from None
        values.append((line, value))
        line += text.count("\n", start, position)
    return values


def _skip(text: str, position: int) -> int:
    match = _BETWEEN_VALUES.match(text, position)
    return match.end() if match else position


def stream_objects(file: TextFile) -> Iterator[tuple[int, Json]]:
    """The objects of a JSON array or of JSON Lines, one at a time."""
    head = file.head().lstrip()
    one_a_line = head.startswith("{") and head.partition("\n")[0].rstrip().endswith("}")
    if one_a_line:
        return chain.from_iterable(_block_of_lines(file, *block) for block in file.blocks())
    return _objects(file, _sequence(file, in_array=head.startswith("[")))


def _objects(file: TextFile, values: Iterator[tuple[int, Any]]) -> Iterator[tuple[int, Json]]:
    for line, value in values:
        if not isinstance(value, dict):
            raise file.error(line, f"expected a JSON object, found {shorten(repr(value), 40)}. Mend or remove it.")
        yield line, value


def _block_of_lines(file: TextFile, first: int, block: bytes) -> Iterator[tuple[int, Json]]:
    """In one call where each line is a flat object; otherwise line by line, which can say what is wrong."""
    lines = count_lines(block)
    if b"[" not in block and block.count(b"{") <= lines + limits.NESTING // 2:
        with suppress(msgspec.DecodeError, RecursionError):
            if len(objects := _OBJECTS.decode_lines(block)) == lines:
                return enumerate(objects, first)
    return _objects(file, _lines(file, first, block))


def _lines(file: TextFile, first: int, block: bytes) -> Iterator[tuple[int, Any]]:
    for line, text in enumerate(block.split(b"\n"), first):
        if not text or text.isspace():
            continue
        if text.count(b"[") + text.count(b"{") > limits.NESTING:
            _check_nesting(file, line, text.decode())
        try:
            value = msgspec.json.decode(text)
        except msgspec.DecodeError:
            value = _lenient(file, line, text.decode())
        yield line, value


def _lenient(file: TextFile, line: int, text: str) -> Any:
    """pandas writes NaN for an empty cell, and scrapers cut emoji in half."""
    try:
        value = json.loads(text, parse_constant=lambda _: None)
    except ValueError as error:
        raise _broken(file, line, error) from None
    return json.loads(json.dumps(value, ensure_ascii=False).encode(errors="replace"))


def _sequence(file: TextFile, in_array: bool) -> Iterator[tuple[int, Any]]:
    decoder = json.JSONDecoder(parse_constant=lambda _: None)
    pieces = file.pieces()
    text, position, line, ended = next(pieces, ""), 0, 1, False
    if in_array:
        position = text.index("[") + 1
        line += text.count("\n", 0, position)
    while True:
        start = _skip(text, position)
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
                broken = isinstance(error, json.JSONDecodeError) and "\n" in text[error.pos :]
                if not (ended or broken) and isinstance(error, json.JSONDecodeError):
                    raise file.too_long(line, limits.RECORD_BYTES) from None
                raise _broken(file, line - text.count("\n", 0, start), error) from None
            # Doubling what is held keeps a huge value from being parsed over and over.
            more = [piece for _, piece in zip(range(1 + (len(text) - start) // limits.MIB), pieces, strict=False)]
            text, position, ended = text[start:] + "".join(more), 0, not more
            continue
        entry = text[start:position]
        if limits.is_past_record_limit([entry]):
            raise file.too_long(line, limits.RECORD_BYTES)
        _check_nesting(file, line, entry)
        yield line, value
        line += text.count("\n", start, position)
