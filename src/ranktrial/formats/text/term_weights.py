"""A sparse vector, as Anserini's files have it: {term: weight}."""

from collections.abc import Mapping
from typing import Any

from ranktrial.core.records import feature_name
from ranktrial.errors import shorten
from ranktrial.formats.text.cells import BadValue

_SMALLEST, _LARGEST = 1.2e-38, 3e38


def term_weights(vector: Mapping[str, Any]) -> dict[str, float]:
    """A weight of 0 adds nothing, and the engines refuse it."""
    for term, weight in vector.items():
        if type(weight) not in (int, float) or not 0 <= weight < _LARGEST:
            raise BadValue(f"the weight of the term {shorten(term)!r} is not a number from 0 up. Mend or remove it.")
    return {feature_name(term): weight for term, weight in vector.items() if weight > _SMALLEST and term.strip()}
