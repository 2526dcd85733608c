"""An index's settings and mappings.

This module gives them in the form that one cluster accepts, copies them from another cluster, finds those that affect
only searches, and detects changes to them since the index was built.
"""

import re
from collections.abc import Collection, Iterator
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any

import msgspec

from ranktrial.backends.elastic.cluster import Cluster, IndexState, stamped, without_stamp
from ranktrial.backends.elastic.indexing.corpus import OWN_ID_FIELDS
from ranktrial.backends.elastic.indexing.vector_mapping import VectorSupport, declared_vectors
from ranktrial.backends.elastic.vectors import EF_SEARCH_SETTING, EXACT, VectorField
from ranktrial.core.records import Json, as_list, entries
from ranktrial.errors import counted
from ranktrial.runtime.files import fingerprint

_NOT_ON_SERVERLESS = ("number_of_shards", "number_of_replicas", "auto_expand_replicas")
FIELD_LIMIT = "mapping.total_fields.limit"
_USUAL_FIELD_LIMIT = 1000
_SPARE_FIELDS = 200
"""Room for the fields of objects, and for further subfields."""


@dataclass(frozen=True)
class IndexDefinition:
    settings: Json
    """The settings by their dotted names, without the optional `index.`, so that each has one spelling."""
    mappings: Json
    vectors: VectorField | None = None

    @classmethod
    def on(cls, cluster: Cluster, settings: Json, mappings: Json) -> "IndexDefinition":
        """Return the definition without the settings that this cluster refuses."""
        refused = _NOT_ON_SERVERLESS if cluster.info.serverless else ()
        return cls({name: value for name, value in flat_settings(settings).items() if name not in refused}, mappings)

    def with_vectors(
        self, support: VectorSupport, dimensions: int, similarity: str, nested: bool, units: int | None = None
    ) -> "IndexDefinition":
        """Return the definition with `vector` mapped, and with the passages' `vector` too if they are `nested`."""
        mappings, fields = deepcopy(self.mappings), []
        owners = [mappings, mappings["properties"]["passages"]] if nested else [mappings]
        for owner, declared in zip(owners, declared_vectors(self.mappings), strict=False):
            fields.append(support.field(declared, dimensions, similarity, units))
            owner.setdefault("properties", {})["vector"] = support.mapping(fields[-1], declared)
        if support.storage == EXACT:
            mappings.setdefault("_source", {}).setdefault("excludes", []).extend(["vector", "passages.vector"])
        field = replace(fields[-1], has_own_ef_search=EF_SEARCH_SETTING in self.settings)
        return replace(self.ready_for(support.storage), mappings=mappings, vectors=field)

    def ready_for(self, storage: str) -> "IndexDefinition":
        """Return the definition with OpenSearch's k-NN on if it is needed, since it cannot be turned on later."""
        return replace(self, settings={"knn": True} | self.settings) if storage == "knn_vector" else self

    def body(self, stamp: Json) -> Json:
        """Return the body of the request that creates the index, with ranktrial's stamp."""
        return {"settings": dict(self.settings), "mappings": self.mappings | {"_meta": stamped(self.mappings, stamp)}}


def flat_settings(settings: Json) -> Json:
    return {name.removeprefix("index."): value for name, value in _with_dotted_names(settings, "").items()}


def with_room_for(fields: Collection[str], settings: Json, mappings: Json) -> Json:
    """Return dotted settings that let the engine map so many fields, as a shop's attributes can be.

    A string takes two, with its keyword. A limit that the settings give is kept.
    """
    is_dynamic = str(mappings.get("dynamic", True)).lower() == "true"
    needed = 2 * len(fields) + _SPARE_FIELDS
    room = {FIELD_LIMIT: needed} if is_dynamic and needed > _USUAL_FIELD_LIMIT else {}
    return room | flat_settings(settings)


def _with_dotted_names(tree: Json, prefix: str) -> Json:
    flat: Json = {}
    for name, value in tree.items():
        flat |= _with_dotted_names(value, f"{prefix}{name}.") if isinstance(value, dict) else {f"{prefix}{name}": value}
    return flat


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
    return {"settings": as_tree(portable_settings(index.settings)), "mappings": mappings | {"properties": properties}}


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
    limit = as_tree({FIELD_LIMIT: max(_USUAL_FIELD_LIMIT, 2 * len(types))})
    return {"settings": {"number_of_replicas": 0, **limit}, "mappings": mappings}


def _children(field: Json) -> Json:
    """Return the subfields of a field's mapping, which are its properties or its multi-fields."""
    children: Json = field.setdefault("properties" if field.get("type", "nested") == "nested" else "fields", {})
    return children


def as_tree(flat: Json) -> Json:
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
    analyzers = [value for key, value in entries(mappings) if key in ("analyzer", "normalizer")]
    if "percolator" in names or any(isinstance(name, str) and "{" in name for name in analyzers):
        return None
    while True:  # An analyzer names filters, which may name others.
        used = [value for path, value in parts if len(path) > 2 and path[2] in names]
        named = {name for value in used for name in _names_in_setting(value)}
        if named <= names:
            return names
        names |= named


def _names_in_setting(value: Any) -> Iterator[str]:
    """Yield the names in a setting's value.

    They are split at commas, with which a list of filters may be written, and at dots, since a setting's dotted name
    shows only the start of such a name.
    """
    texts = (item for item in as_list(value) if isinstance(item, str))
    return (word.strip() for text in texts for word in re.split("[,.]", text))


# Replicas, blocks, routing and the like do not affect ranking, so they are no reason to build again.
_RANKING_SETTINGS = (
    "analysis.", "similarity.", "query.", "query_string.", "search.default_pipeline", "knn", "max_result_window",
    "default_pipeline", "final_pipeline",
)  # fmt: skip


def unplanned_settings(index: IndexState, definition: IndexDefinition) -> Json:
    """Return the ranking settings that differ from the plan. An index template or the engine may add some."""
    names = set(index.settings)
    if "uuid" in index.settings:  # A cluster that hides the uuid hides other settings too.
        names.update(definition.settings)
    return {
        name: index.settings.get(name)
        for name in sorted(names)
        if name.startswith(_RANKING_SETTINGS)
        and as_stored(index.settings.get(name)) != as_stored(definition.settings.get(name))
    }


def changed_settings(index: IndexState, definition: IndexDefinition) -> list[str]:
    """Return the names of the ranking settings that have changed since the index was created."""
    at_first, now = (index.stamp or {}).get("unplanned", {}), unplanned_settings(index, definition)
    return [name for name in {**at_first, **now} if at_first.get(name, ...) != now.get(name, ...)]


def _was_updated(planned: Json, actual: Json) -> bool:
    """Return whether a field was changed in one of the ways that the engine allows and that affect ranking."""

    def updatable(field: Json) -> list[Any]:
        analyzer = field.get("search_analyzer", field.get("analyzer"))
        norms = field.get("type") == "text" and as_stored(field.get("norms", True))
        return [analyzer, field.get("search_quote_analyzer", analyzer), norms]

    return updatable(planned) != updatable(actual) or any(
        _was_updated(field, actual.get(key, {}).get(name, field))
        for key in ("properties", "fields")
        for name, field in planned.get(key, {}).items()
    )


def mappings_fingerprint(index: IndexState) -> str:
    return fingerprint({key: value for key, value in index.mappings.items() if key != "_meta"})


def as_stored(value: Any) -> Any:
    """Return a setting's values as text, which is how the engine stores them."""
    if isinstance(value, dict):
        return {key: as_stored(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return [as_stored(item) for item in value]
    return value if value is None or isinstance(value, str) else msgspec.json.encode(value).decode()


def damage_to(cluster: Cluster, index: IndexState, definition: IndexDefinition) -> str | None:
    """Return how a complete index's mappings or documents have changed, or None if they have not.

    The text completes a sentence that starts with the index's name.
    """
    stamp = index.stamp or {}
    if stamp.get("mappings") is None:  # With no fingerprint of them in the stamp, the plan is all there is to go by.
        has_changed = _was_updated(definition.mappings, index.mappings)
    else:
        has_changed = stamp["mappings"] != mappings_fingerprint(index)
    if has_changed:
        return "has had its mappings changed"
    stats = cluster.stats(index.name)
    written_since = stats and stats.writes and stats.writes > (stamp.get("writes") or stats.writes)
    if stats and (written_since or stats.deleted > stamp["deleted"]):
        return "has had documents changed or deleted"
    if stats and stats.lucene_docs == stamp["lucene_docs"]:
        return None
    # The statistics are partial while shards recover. A count costs a search, but waits for every shard.
    count = cluster.count(index.name)
    if count == stamp["stored"]:
        return None
    return f"holds {counted(count or 0, 'document')}, not {stamp['stored']:,}"
