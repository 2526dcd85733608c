"""The fields that a search body names, checked against the index's."""

from collections.abc import Collection, Iterator
from fnmatch import fnmatchcase
from typing import Any

from ranktrial.core.json_values import as_list, entries
from ranktrial.core.records import Json
from ranktrial.errors import did_you_mean

_KEYED_BY_FIELD = {
    "match", "match_phrase", "match_phrase_prefix", "match_bool_prefix", "term", "terms", "terms_set",
    "prefix", "wildcard", "regexp", "fuzzy", "range", "intervals", "span_term", "gauss", "exp", "linear",
}  # fmt: skip
_TYPES_WITH_ANY_SUBFIELD = {"rank_features", "sparse_vector", "flattened", "flat_object"}
_NOT_FIELDS = {"boost", "_name", "multi_value_mode"}
_KEYS_NOT_CHECKED = {"script", "params", "aggs", "aggregations", "runtime_mappings", "highlight", "ext"}


def fields_named(node: Any) -> Iterator[str]:
    """Yield the fields that a search body's queries and sort refer to."""
    if isinstance(node, list):
        for item in node:
            yield from fields_named(item)
    if not isinstance(node, dict):
        return
    for key, value in node.items():
        if key in _KEYED_BY_FIELD and isinstance(value, dict) and "retrievers" not in value:
            yield from (name for name in value if name not in _NOT_FIELDS)
        elif key == "rank_feature" and isinstance(value, dict):  # What follows a last dot may be a term.
            yield str(value.get("field")).rpartition(".")[0] or str(value.get("field"))
        elif key in ("fields", "field", "default_field", "sort"):
            for entry in as_list(value):
                if isinstance(entry, str):
                    yield entry.partition("^")[0]
                elif key == "sort" and isinstance(entry, dict):
                    yield from (name.partition("^")[0] for name in entry)
        elif key not in _KEYS_NOT_CHECKED:
            yield from fields_named(value)


def field_patterns(types: dict[str, Json]) -> list[str]:
    """Return the index's field names, and a wildcard for each field whose subfields may have any name."""
    return [*types, *(f"{name}.*" for name, kinds in types.items() if not _TYPES_WITH_ANY_SUBFIELD.isdisjoint(kinds))]


def unknown_fields(body: Json, known: Collection[str], place: str) -> list[str]:
    """Return a warning for each field that the body names and the index lacks."""
    known = [*known, *body.get("runtime_mappings", ())]
    visible = [name for name in known if not name.startswith("_") and "*" not in name]
    warnings = []
    for name in dict.fromkeys(fields_named({key: value for key, value in body.items() if key != "fields"})):
        if not name.startswith("_") and not any(fnmatchcase(f, name) or fnmatchcase(name, f) for f in known):
            hint = did_you_mean(name, visible)
            warnings.append(f"{place} names the field '{name}', which the index lacks, so it matches nothing. {hint}")
    return warnings


def ranges_on_text(body: Json, types: dict[str, Json], place: str) -> list[str]:
    """Return a warning for each range query on a text field.

    A CSV's numbers, and all dates, are indexed as text unless the mapping says otherwise.
    """
    ranged = (name for key, value in entries(body) if key == "range" and isinstance(value, dict) for name in value)
    return [
        f"{place} has a range on '{name}', which is text, so it compares words. Give it a type in index.mappings."
        for name in ranged
        if "text" in types.get(name, ())
    ]
