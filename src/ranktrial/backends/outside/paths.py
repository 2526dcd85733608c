"""JMESPath expressions into a reply, and suggestions for when one matches nothing."""

import json
import re
from collections.abc import Collection, Iterator, Sequence
from itertools import pairwise
from typing import Any

import jmespath
from jmespath.exceptions import JMESPathError

from ranktrial.errors import EngineError, InputError, shorten

_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_LIKE_AN_ID = re.compile(r"(?i)(^|[._\"])(id|key|sku|docno|uuid)\"?$|[a-z](?-i:Id|ID)$|docid$")
_LIKE_A_SCORE = re.compile(r"(?i)score|relevan|similar")
_MOST_SUGGESTIONS = 3
_DEEPEST = 6


class Mismatch(EngineError):
    """A reply is not of the shape that the config describes."""


class JsonPath:
    """A JMESPath expression, with the config key that gave it."""

    def __init__(self, key: str, text: str) -> None:
        self.key, self.text = key, text
        try:
            self._expression = jmespath.compile(text)
        except JMESPathError:
            raise InputError(
                f"{key}: '{text}' is not a JMESPath expression. Write it like data.items, "
                'and put a name with other characters in double quotes, as in "doc-id".'
            ) from None
        self._names = text.split(".") if all(map(_NAME.fullmatch, text.split("."))) else []

    @property
    def is_projection(self) -> bool:
        return "*" in self.text or "[]" in self.text.replace("`[]`", "")

    def of_each(self, nodes: Sequence[Any]) -> list[Any]:
        if len(self._names) == 1:
            return [node.get(self.text) if isinstance(node, dict) else None for node in nodes]
        return list(map(self.of, nodes))

    def of(self, node: Any) -> Any:
        if self._names:
            # A path of plain names is the usual kind, and this is many times quicker than JMESPath.
            for name in self._names:
                node = node.get(name) if isinstance(node, dict) else None
            return node
        try:
            return self._expression.search(node)
        except (JMESPathError, TypeError) as error:
            raise Mismatch(f"{self.key}, '{self.text}', cannot be applied: {shorten(str(error), 160)}.") from None


def _nodes(node: Any, path: str = "", depth: int = 0, in_lists: bool = False) -> Iterator[tuple[str, Any]]:
    """Yield each node with its path. With `in_lists`, a list of one item is entered too."""
    yield path or "@", node
    if depth < _DEEPEST and isinstance(node, dict):
        for key, value in node.items():
            name = key if _NAME.fullmatch(str(key)) else json.dumps(str(key))
            yield from _nodes(value, f"{path}.{name}".lstrip("."), depth + 1, in_lists)
    elif depth < _DEEPEST and in_lists and isinstance(node, list) and len(node) == 1:
        yield from _nodes(node[0], f"{path}[0]", depth + 1, in_lists)


def _columns(hits: Sequence[Any]) -> dict[str, list[Any]]:
    """Return the values at each path that gives a string or a number in every hit."""
    rows = [_plain_values(hit) for hit in hits]
    if not rows:
        return {}
    shared_paths = [path for path in rows[0] if all(path in row for row in rows)]
    return {path: [row[path] for row in rows] for path in shared_paths}


def _plain_values(hit: Any) -> dict[str, Any]:
    return {path: value for path, value in _nodes(hit) if type(value) in (str, int, float)}


def lists_in(reply: Any) -> list[str]:
    """Return the paths of a reply's lists, the likeliest to hold the hits first."""
    lists = {path: node for path, node in _nodes(reply, in_lists=True) if isinstance(node, list)}

    def likelihood(path: str) -> tuple[bool, int]:
        has_ids = any(map(_LIKE_AN_ID.search, _columns(lists[path][:5]))) or re.search(r"(?i)ids(\[0\])?$", path)
        return bool(has_ids), len(lists[path])

    return sorted(lists, key=likelihood, reverse=True)[:_MOST_SUGGESTIONS]


def ids_in(hits: Sequence[Any], labelled: Collection[str] = ()) -> list[str]:
    """Return the paths that may hold a hit's id. With `labelled`, only those that give some of these ids."""
    columns = {
        path: [str(v) for v in values] for path, values in _columns(hits).items() if float not in map(type, values)
    }
    if labelled:
        found = {path: sum(value in labelled for value in set(values)) for path, values in columns.items()}
        return sorted(filter(found.get, found), key=lambda path: -found[path])[:_MOST_SUGGESTIONS]
    named = [path for path in columns if _LIKE_AN_ID.search(path)]
    return (named or [path for path, values in columns.items() if len(set(values)) == len(values)])[:_MOST_SUGGESTIONS]


def scores_in(hits: Sequence[Any]) -> list[str]:
    """Return the paths that may hold a hit's score: those named like one, or else those whose numbers fall."""
    numeric = {path: values for path, values in _columns(hits).items() if str not in map(type, values)}
    falling = [path for path, values in numeric.items() if all(a >= b for a, b in pairwise(values))]
    return ([path for path in numeric if _LIKE_A_SCORE.search(path)] or falling)[:_MOST_SUGGESTIONS]


def suggestion(key: str, paths: Sequence[str], otherwise: str) -> str:
    """Return a sentence that suggests these paths for a config key, or `otherwise` if there are none."""
    return f"Try {' or '.join(f'{key}={path}' for path in paths)}." if paths else otherwise
