"""The vector of a document or a query: a list of numbers, or {term: weight} as Anserini's files have it."""

import json
from collections.abc import Mapping
from typing import Any

from ranktrial.core.records import feature_name
from ranktrial.errors import shorten
from ranktrial.formats.text.cells import BadValue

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
