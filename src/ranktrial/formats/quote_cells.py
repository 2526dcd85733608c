"""Quotes and contexts as people's files hold them: one text, a list, or a list written into a table's cell."""

import json
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

from ranktrial.core.quotes import Quote
from ranktrial.errors import shorten
from ranktrial.formats.text.cells import BadValue, names_by_role, python_literal

FILE = ("file", "filepath", "filename", "path", "sourcefile", "document", "doc", "docid", "documentid")
_QUOTE_OBJECT_ROLES = {
    "text": ("quote", "text", "pagecontent", "content", "contents", "chunktext", "chunk", "snippet"),
    "file": (*FILE, "source"),
}
_STRING = re.compile(r"""'(?>[^'\\]++|\\.)*+'|"(?>[^"\\]++|\\.)*+\"""", re.DOTALL)
_HOP_MARKER = re.compile(r"\A<\d+-hop>\s+")
"""Ragas puts this marker before each context of a question that needs several."""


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


def quote_of(item: Any, file: str | None = None) -> Quote | None:
    """Return the quote in a text, or in an object with a text and maybe a file. With neither, return None."""
    if isinstance(item, Mapping):
        fields = {**(item["metadata"] if isinstance(item.get("metadata"), Mapping) else {}), **item}
        found = {role: text_in(fields[name]) for role, name in names_by_role(fields, _QUOTE_OBJECT_ROLES).items()}
        if not found:
            raise BadValue(f"{shorten(ascii(item), 60)} has no text. Give a string, or an object with 'text'.")
        item, file = found.get("text"), found.get("file") or file
    text = _HOP_MARKER.sub("", text_in(item) or "") or None
    return Quote(text, file) if text or file else None
