"""The small records that datasets are made of, and how to read the JSON values and numbers in their fields.

Documents, queries and spans are records, and so are the quotes by which labels say where an answer is.
"""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Generic, NamedTuple, TypeVar

import msgspec

from ranktrial.errors import shorten


def field_value(fields: Mapping[str, Any], name: str) -> Any:
    """Return a field's value, or None. A dotted name reaches into an object, or into each object of a list."""
    if name in fields:
        return fields[name]
    head, _, rest = name.partition(".")
    inner = fields.get(head) if rest else None
    if isinstance(inner, list):
        objects = [item for item in inner if isinstance(item, Mapping)]
        return [value for item in objects for value in as_list(field_value(item, rest))] or None
    return field_value(inner, rest) if isinstance(inner, Mapping) else None


def entries(node: Any) -> Iterator[tuple[str, Any]]:
    """Yield every key of a JSON value, at any depth, with its value."""
    pending = [node]
    while pending:
        node = pending.pop()
        if isinstance(node, dict):
            yield from node.items()
            pending += node.values()
        elif isinstance(node, list) and node and not isinstance(node[0], float):  # A vector is long, and has no keys.
            pending += node


def as_list(value: Any) -> list[Any]:
    """Return as a list a JSON value that may be one item, a list of items or null."""
    if value is None:
        return []
    return value if isinstance(value, list) else [value]


def entries_ending(node: Any, *endings: str) -> Iterator[tuple[str, Any]]:
    """Yield every key that has one of the endings, at any depth, with its value."""
    # Most requests have no such key, and searching their JSON text shows that much faster than walking them.
    text = msgspec.json.encode(node, enc_hook=str)
    if any(f'{ending}":'.encode() in text for ending in endings):
        yield from ((key, value) for key, value in entries(node) if key.endswith(endings))


Json = dict[str, Any]
TERMS_FIELD = "vector_terms"
"""The field of a document or a query that holds its sparse vector."""


@dataclass(frozen=True)
class Input:
    """Where something was read from."""

    path: str
    sha256: str | None = None
    """None if the input is not a file, such as a dict, a data frame or an ir_datasets id."""


IN_MEMORY = Input("(in memory)")


class Record(NamedTuple):
    """One document of a corpus. `fields` holds title, text, vector, passages and any others."""

    id: str
    fields: Json


@dataclass(frozen=True)
class Query:
    id: str
    text: str
    fields: Mapping[str, Any] = field(default_factory=dict)
    vector: list[float] | None = None
    excluded: frozenset[str] = frozenset()
    """Documents that a search must leave out, while still returning as many hits as were asked for."""


def composed(name: str) -> str:
    """Return a file's name in the Unicode form that names are compared in. A Mac may store é as e and an accent."""
    return unicodedata.normalize("NFC", name)


_SPAN_ID = re.compile(r"(.*):(\d{1,15})-(\d{1,15})", re.DOTALL)


class Span(NamedTuple):
    """Characters `start` up to but not including `end` of a file, whose path is composed."""

    path: str
    start: int
    end: int

    @property
    def id(self) -> str:
        """The span as a document id, so that a ranking of spans is an ordinary run."""
        return f"{self.path}:{self.start}-{self.end}"

    @property
    def length(self) -> int:
        return self.end - self.start

    @classmethod
    def from_id(cls, doc_id: str) -> "Span | None":
        match = _SPAN_ID.fullmatch(doc_id)
        return cls(composed(match[1]), int(match[2]), int(match[3])) if match else None


def title_of(fields: Mapping[str, Any], width: int = 140) -> str:
    """Return what a report calls a document: its title, or else the start of its text."""
    candidates = (*(fields.get(name) for name in ("title", "name", "text")), *fields.values())
    text = next((value for value in candidates if isinstance(value, str) and value.strip()), "")
    return shorten(" ".join(text[: width * 4].split()), width)


def text_of(fields: Mapping[str, Any], names: Iterable[str]) -> str:
    """Join the named fields of a document into the text that a model reads."""
    parts = []
    for name in names:
        value = field_value(fields, name)
        if value not in (None, ""):
            parts.append(" ".join(map(str, value)) if isinstance(value, list) else str(value))
    return " ".join(parts).strip()


def feature_name(term: str) -> str:
    """Replace each dot in a sparse vector's term with a full-width one, since the engines read a dot as a path."""
    return term.replace(".", "\uff0e")


_BEFORE_TEXT = "\x1f"


class Quote(NamedTuple):
    """A passage as somebody gave it, not yet located in the files. With no text, it stands for the whole file."""

    text: str | None
    file: str | None = None

    @property
    def id(self) -> str:
        """The quote as a document id, so that a run can hold a context that is not located yet."""
        return f"{self.file or ''}{_BEFORE_TEXT}{self.text or ''}"

    def __str__(self) -> str:
        return repr(shorten(" ".join((self.text or self.file or "").split()), 60))

    @classmethod
    def from_id(cls, doc_id: str) -> "Quote":
        """Read a quote back from its id. Any other string is taken as the text of a quote with no file."""
        file, mark, text = doc_id.partition(_BEFORE_TEXT)
        return cls(text or None, file or None) if mark else cls(doc_id)


class TrueSpan(NamedTuple):
    """One passage that a search should find. If it occurs in several locations, any of them will do."""

    locations: tuple[Span, ...] = ()
    given: Quote | None = None
    """The quote or file's name that it was given as. None if it was given as offsets."""
    text: str = ""
    """The file's own text at a quote's first location."""
    may_be_several: bool = False
    """Whether a | in the quote may join several passages, as in DeepEval's tables. Locating it settles that."""

    @property
    def is_whole_file(self) -> bool:
        return self.given is not None and self.given.text is None


class Unlocated(NamedTuple):
    """A quote or file's name that was not found in the files."""

    qid: str
    given: Quote
    cause: str

    def __str__(self) -> str:
        return f"{self.given} for {shorten(self.qid, 40)!r} ({self.cause})"


def is_context(doc_id: str) -> bool:
    """Return whether a hit is a text or a file's name that must still be located, and not the id of a span."""
    span = Span.from_id(doc_id)
    return span is None or _BEFORE_TEXT in doc_id or "\n" in doc_id or span.length < 0


Location = TypeVar("Location")
_AMBIGUOUS = re.compile(r"[-+\u2212]?[1-9][0-9]{0,2}([.,])[0-9]{3}")
_GROUPED = re.compile(r"[-+\u2212]?[1-9][0-9]{0,2}([.,'\u2019\s])[0-9]{3}(?>\1[0-9]{3})*+(?:(?!\1)([.,])[0-9]+)?")
_FRACTION = re.compile(r"[-+\u2212]?[0-9]*([.,])[0-9]+(?:[eE][-+]?[0-9]+)?")
_OTHER_MARK = {".": ",", ",": "."}


def may_be_thousands(text: str, mark: str) -> bool:
    """Return whether the mark could be either a thousands separator or a decimal mark in the text, as in 1,200."""
    found = _AMBIGUOUS.fullmatch(text)
    return found is not None and found[1] == mark


def needs_its_column(text: str) -> bool:
    """Return whether a cell has a comma or groups of digits, which only a NumberColumn can read safely."""
    return "," in text or (_GROUPED.fullmatch(text) is not None and not may_be_thousands(text, "."))


class NumberColumn(Generic[Location]):
    """A column of numbers, whose cells together show which mark is decimal and which separates thousands."""

    def __init__(self, cells: Iterable[tuple[Location, object]]) -> None:
        self.shown: dict[str, Location] = {}
        """Each mark that some cell proves to be decimal, with the location of the first such cell."""
        self.unsure: dict[str, tuple[Location, str]] = {}
        """For each mark, the location and text of the first cell that could be read either way."""
        self._all_unsure = True
        for location, cell in cells:
            if not isinstance(cell, str):
                self._all_unsure &= cell is None or (isinstance(cell, int | float) and not cell)
                continue
            text = cell.strip()
            if found := _AMBIGUOUS.fullmatch(text):
                self.unsure.setdefault(found[1], (location, text))
            elif text not in ("", "0"):
                self._all_unsure = False
                if mark := _decimal_mark(text):
                    self.shown.setdefault(mark, location)

    @property
    def is_one_scale(self) -> bool:
        """Whether both readings give the cells the same order and proportions."""
        return self._all_unsure and len(self.unsure) == 1

    @property
    def ambiguous(self) -> tuple[Location, str] | None:
        """The first cell like 1,200 that the column does not explain. In 1.200, the point is decimal by default."""
        return None if len(self.shown) == 1 else self.unsure.get(",")

    def plain(self, cell: object) -> object:
        """Return the cell without thousands separators, and with a point as its decimal mark."""
        if not isinstance(cell, str):
            return cell
        text = cell.strip()
        found = _GROUPED.fullmatch(text)
        if found and (not _AMBIGUOUS.fullmatch(text) or self.shown.keys() == {_OTHER_MARK[found[1]]}):
            text = text.replace(found[1], "")
        return text.replace(",", ".") if _FRACTION.fullmatch(text) else text


def ambiguity(what: str, text: str) -> str:
    """Return the message for a number that could be read in two ways."""
    whole, fraction = re.sub("[.,]", "", text), text.replace(",", ".")
    if fraction == text:  # It takes another number of decimals to show that the point is decimal.
        fraction = text[:-1] if text.endswith("0") else f"{text}0"
    return f"the {what} '{text}' may be {whole} or {fraction}, and its column does not show which. Write one of those."


def _decimal_mark(text: str) -> str | None:
    if found := _GROUPED.fullmatch(text):
        return found[2] or _OTHER_MARK.get(found[1])
    if found := _FRACTION.fullmatch(text):
        return found[1]
    return None
