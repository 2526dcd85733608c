"""An index's definition as one cluster describes it, changed so that another cluster can create it."""

import re
from typing import Any

from ranktrial.backends.elastic.index_state import IndexState, without_stamp
from ranktrial.backends.elastic.indexing.units import OWN_ID_FIELDS
from ranktrial.backends.elastic.vectors import NATIVE_TYPES
from ranktrial.core.records import Json

# The other settings belong to the cluster: ids, dates, replicas, routing, lifecycle and blocks.
_PORTABLE_SETTING = re.compile(
    r"(analysis|similarity|mapping|query|query_string|sort|knn)\b|max_|number_of_(routing_)?shards$"
)
PIPELINES = ("default_pipeline", "final_pipeline", "search.default_pipeline")


def portable_settings(flat: Json) -> Json:
    """Return the settings that affect ranking, and ask for no replicas."""
    return {name: value for name, value in flat.items() if _PORTABLE_SETTING.match(name)} | {"number_of_replicas": 0}


def portable_mappings(mappings: Json) -> Json:
    """Return mappings that ranktrial can index into. It routes by id, and adds fields that `strict` would refuse."""
    portable = {key: value for key, value in without_stamp(mappings).items() if key != "_routing"}
    return portable | ({"dynamic": False} if portable.get("dynamic") == "strict" else {})


def definition_of(index: IndexState) -> Json:
    """Return a body that creates a copy of the index, without the ingest pipelines, which its documents have passed."""
    mappings = portable_mappings(index.mappings)
    properties = {name: field for name, field in mappings.get("properties", {}).items() if name not in OWN_ID_FIELDS}
    return {"settings": _as_tree(portable_settings(index.settings)), "mappings": mappings | {"properties": properties}}


def definition_from_types(types: dict[str, Json]) -> Json:
    """Return a body that creates an index from what a read-only login sees: each field's type, but no analyzer."""
    mappings: Json = {"properties": {}}
    for name in sorted(name for name in types if not name.startswith("_") and name not in OWN_ID_FIELDS):
        parent_node = mappings
        *parents, last = name.split(".")
        for parent in parents:
            parent_node = _children(parent_node).setdefault(parent, {})
        kind = next(iter(types[name]))
        _children(parent_node)[last] = {} if kind == "object" else {"type": kind}
        if kind == "keyword" and parent_node.get("type") == "text":  # This is the default for a new string.
            _children(parent_node)[last]["ignore_above"] = 256
    limit = {"mapping": {"total_fields": {"limit": max(1000, 2 * len(types))}}}
    return {"settings": {"number_of_replicas": 0, **limit}, "mappings": mappings}


def _children(field: Json) -> Json:
    """Return the subfields of a field's mapping, which are its properties or its multi-fields."""
    children: Json = field.setdefault("properties" if field.get("type", "nested") == "nested" else "fields", {})
    return children


def _as_tree(flat: Json) -> Json:
    """Return dotted settings as a tree. A name that is both a setting and the start of others stays dotted."""
    tree: Json = {}
    for name, value in sorted(flat.items()):
        *parents, last = name.split(".")
        if any(".".join(parents[:count]) in flat for count in range(1, len(parents) + 1)):
            parents, last = [], name
        parent_node = tree
        for parent in parents:
            parent_node = parent_node.setdefault(parent, {})
        parent_node[last] = value
    return tree


def without_unsupported_vectors(settings: Json, mappings: Json, storage: str) -> tuple[Json, Json, list[str]]:
    """Return the settings and mappings without the vector types that this engine lacks, and those fields' names.

    Such a field stays in the source, but is not indexed.
    """
    names = []

    def replaced(name: str, node: Any) -> Any:
        if isinstance(node, list):
            return [replaced(name, item) for item in node]
        if not isinstance(node, dict) or name == "vector":  # ranktrial maps `vector` for any engine.
            return node
        if node.get("type") in NATIVE_TYPES and node["type"] != storage:
            names.append(name)
            return {"type": "object", "enabled": False}
        return {key: replaced(name if key == "mapping" else key, value) for key, value in node.items()}

    kept = {name: value for name, value in settings.items() if storage == "knn_vector" or not name.startswith("knn")}
    return kept, replaced("", mappings), names
