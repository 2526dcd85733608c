"""Which of an index's settings affect only searches, and not what is stored."""

import re
from collections.abc import Iterator
from typing import Any

from ranktrial.core.json_values import as_list, entries
from ranktrial.core.records import Json

_SEARCH_TIME_PREFIXES = ("query.", "query_string.", "search.default_pipeline", "max_result_window")
_INTERCHANGEABLE_SIMILARITIES = {"BM25", "boolean", "DFR", "DFI", "IB", "LMDirichlet", "LMJelinekMercer", "scripted"}
"""Lucene's similarities, which all store a field's length in one way that only discount_overlaps changes."""
_SEARCH_ANALYZERS = ("search_analyzer", "search_quote_analyzer")


def search_time_settings(settings: Json, mappings: Json) -> Json:
    """Return those of the dotted settings that are known to have no effect on what is stored."""
    indexing = _names_used_to_index(settings, mappings)

    def is_search_time(name: str) -> bool:
        group, *parts = name.split(".")
        if group == "similarity" and len(parts) > 1:
            return (
                parts[1] != "discount_overlaps"
                and settings.get(f"similarity.{parts[0]}.type") in _INTERCHANGEABLE_SIMILARITIES
            )
        if group == "analysis" and len(parts) > 2:
            return indexing is not None and parts[1] not in indexing
        return name.startswith(_SEARCH_TIME_PREFIXES)

    return {name: value for name, value in settings.items() if is_search_time(name)}


def _names_used_to_index(settings: Json, mappings: Json) -> set[str] | None:
    """Return a set that includes every analyzer, filter and so on that indexing may use, or None if it may use any."""
    names = {"default", "standard"}
    names |= {
        word for key, value in entries(mappings) if key not in _SEARCH_ANALYZERS for word in _names_in_setting(value)
    }
    parts = [(name.split("."), value) for name, value in settings.items() if name.startswith("analysis.")]
    # A percolator analyses its stored queries, and a dynamic template may fill a name in.
    if "percolator" in names or any("{" in name for name in _analyzers_in(mappings)):
        return None
    while True:  # An analyzer names filters, which may name others.
        used = [value for path, value in parts if len(path) > 2 and path[2] in names]
        named = {name for value in used for name in _names_in_setting(value)}
        if named <= names:
            return names
        names |= named


def _analyzers_in(mappings: Json) -> Iterator[str]:
    return (value for key, value in entries(mappings) if key in ("analyzer", "normalizer") and isinstance(value, str))


def _names_in_setting(value: Any) -> Iterator[str]:
    """Yield the names in a setting's value.

    They are split at commas, with which a list of filters may be written, and at dots, since a setting's dotted name
    shows only the start of such a name.
    """
    texts = (item for item in as_list(value) if isinstance(item, str))
    return (word.strip() for text in texts for word in re.split("[,.]", text))
