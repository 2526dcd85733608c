"""An engine's reply to a search, in which a tool's record or a corpus may come."""

from collections.abc import Mapping
from typing import Any

from ranktrial.core.json_values import field_value
from ranktrial.core.records import Json


def hits_in(value: Mapping[str, Any]) -> list[Json] | None:
    """Return the hits if the value is an engine's reply to a search, and otherwise None."""
    hits = field_value(value, "hits.hits")
    return hits if isinstance(hits, list) and all(isinstance(hit, dict) for hit in hits) else None
