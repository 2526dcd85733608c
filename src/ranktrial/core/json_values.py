"""Functions that look inside a JSON value of any shape."""

from collections.abc import Iterator, Mapping
from typing import Any

import msgspec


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
