"""What one cell or JSON value means (an id, a number or a vector), and where it came from."""

import ast
import hashlib
import json
import math
import numbers
import re
import unicodedata
import warnings
from collections.abc import Mapping
from typing import Any

from ranktrial.core.records import ambiguity, feature_name, may_be_thousands
from ranktrial.core.warnings import warn
from ranktrial.errors import InputError, shorten


class Origin:
    """The file, or the named object in memory such as "the run", that errors and warnings refer to."""

    def __init__(self, name: str, unit: str = "row") -> None:
        self.name = name
        self.unit = unit
        """What is counted in a location: `row` or `line`."""

    def by_row(self) -> "Origin":
        """Return the same origin for the items of a list, which are counted as rows whatever their lines."""
        return Origin(self.name)

    def place(self, number: int | None) -> str:
        """Return a location such as "qrels.txt, line 7", or the bare name if there is no number."""
        return f"{self.name}, {self.unit} {number}" if number else self.name

    def error(self, number: int | None, message: str) -> InputError:
        return InputError(f"{self.place(number)}: {message}")

    def warn(self, message: str) -> None:
        warn(f"{self.name}: {message}")


_NUMBER = re.compile(r"[-+]?(?:[0-9]+[.,]?[0-9]*|[.,][0-9]+)(?:[eE][-+]?[0-9]+)?")
_LONGEST_NUMBER = 400
# White space would split a TREC line, a leading # would hide it, and a leading quote would be stripped.
_NEEDS_ESCAPE = re.compile(r'[\s\x00\ufeff]|^[#"]|\\(?=u[0-9a-f]{4})')
_ESCAPED = re.compile(r"\\u(00(?:0[09a-d]|1[c-f]|2[023]|5c|85|a0)|1680|20(?:0[0-9a]|2[89f]|5f)|3000|feff)")


class BadValue(ValueError):
    """An error that gives a cause and a fix. Whoever catches it adds the file and the line."""


def is_number(text: str) -> bool:
    return len(text) < _LONGEST_NUMBER and _NUMBER.fullmatch(text) is not None


def number(value: object, what: str) -> float:
    """Return the value as a finite number. `what` names it in the error."""
    if isinstance(value, str) and "," in value and may_be_thousands(value.strip(), ","):
        raise BadValue(ambiguity(what, value.strip()))
    try:
        if isinstance(value, str):
            text = value.strip().replace("\u2212", "-")
            result = float(text.replace(",", ".")) if is_number(text) else math.nan
        else:
            result = float(value)  # type: ignore[arg-type]
    except (TypeError, ValueError, OverflowError):
        result = math.nan
    if not math.isfinite(result):
        raise BadValue(f"the {what} '{shorten(str(value))}' is not a finite number. Fix it, or remove the entry.")
    return result


def identifier(value: object, what: str) -> str:
    """Return the value as an id, so that the JSON number 7 becomes "7". `what` names it in the error."""
    if isinstance(value, str) and value.strip():
        if value.isascii() or not re.search("[\ud800-\udfff]", value):
            return str(value)
    elif isinstance(value, numbers.Integral) and not isinstance(value, bool):
        return str(int(value))
    elif isinstance(value, float) and math.isfinite(value):
        return str(int(value)) if value.is_integer() else str(value)
    if value is None or (isinstance(value, str) and not value.strip()):
        raise BadValue(f"the {what} is missing. Fill it in, or remove the entry.")
    raise BadValue(f"the {what} {shorten(ascii(value))} is neither text nor a number. Write it as text.")


def python_literal(cell: str) -> object:
    """Parse a list or dict that was saved with `str`, and return None if it is broken."""
    try:
        with warnings.catch_warnings(action="ignore"):  # Python warns of unknown escapes.
            return ast.literal_eval(cell)
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return None


def escape_id(text: str) -> str:
    r"""Escape an id for a TREC file, so that a space becomes \u0020. Ordinary ids and URLs are unchanged."""
    return _NEEDS_ESCAPE.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


def unescape_id(text: str) -> str:
    return _ESCAPED.sub(lambda match: chr(int(match[1], 16)), text) if "\\u" in text else text


_NO_BREAK_SPACES = re.compile("[\u00a0\u2007\u202f]")
_LONGEST_TEXT_ID = 64


def has_no_break_space(text: str) -> bool:
    return not text.isascii() and _NO_BREAK_SPACES.search(text) is not None


def query_key(text: str) -> str:
    """Replace no-break spaces with plain ones, since an invisible difference must not make another query."""
    return _NO_BREAK_SPACES.sub(" ", text).strip() if has_no_break_space(text) else text


def id_from_text(text: str) -> str:
    """Return a stable id for a query that has none: its text, shortened with a hash if it is long."""
    text = query_key(text)
    if len(text) <= _LONGEST_TEXT_ID:
        return text
    return f"{text[: _LONGEST_TEXT_ID - 13]}~{hashlib.sha256(text.encode()).hexdigest()[:12]}"


def folded(text: str) -> str:
    """Return a query's text in a form that ignores case and spacing."""
    return " ".join(unicodedata.normalize("NFC", text).lower().split())


_FLOAT32_MIN, _FLOAT32_MAX = 1.2e-38, 3e38
"""The engines store vectors as float32."""


def vector_of(value: Any) -> list[float] | None:
    """Return a dense vector from a list, or from JSON in a table's cell. An empty cell gives None."""
    if value is None or (isinstance(value, str) and not value):
        return None
    try:
        listed = json.loads(value) if isinstance(value, str) else value
        vector = [float(x) for x in listed]
    except (TypeError, ValueError, OverflowError, RecursionError):
        vector = []
    if not vector or not sum(map(abs, vector)) < _FLOAT32_MAX:
        raise BadValue("the vector is not a list of finite numbers. Write it like [0.1, 0.2].")
    return vector


def term_weights(vector: Mapping[str, Any]) -> dict[str, float]:
    """Return a sparse vector's weights without the zeros, which add nothing and which the engines refuse."""
    for term, weight in vector.items():
        if type(weight) not in (int, float) or not 0 <= weight < _FLOAT32_MAX:
            raise BadValue(f"the weight of the term {shorten(term)!r} is not a number from 0 up. Fix or remove it.")
    return {feature_name(term): weight for term, weight in vector.items() if weight > _FLOAT32_MIN and term.strip()}
