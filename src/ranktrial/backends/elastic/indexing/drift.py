"""How an index has changed since it was built, in ways that can affect a ranking."""

from typing import Any

import msgspec

from ranktrial.backends.elastic.cluster import Cluster
from ranktrial.backends.elastic.index_state import IndexState
from ranktrial.backends.elastic.indexing.definition import IndexDefinition
from ranktrial.core.records import Json
from ranktrial.errors import counted
from ranktrial.runtime.fingerprint import fingerprint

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
        and _as_stored(index.settings.get(name)) != _as_stored(definition.settings.get(name))
    }


def changed_settings(index: IndexState, definition: IndexDefinition) -> list[str]:
    """Return the names of the ranking settings that have changed since the index was created."""
    at_first, now = (index.stamp or {}).get("unplanned", {}), unplanned_settings(index, definition)
    return [name for name in {**at_first, **now} if at_first.get(name, ...) != now.get(name, ...)]


def has_changed_mappings(index: IndexState, definition: IndexDefinition) -> bool:
    """Return whether the mappings have changed. If the stamp has no fingerprint of them, the plan is used."""
    when_built = (index.stamp or {}).get("mappings")
    if when_built is not None:
        return bool(when_built != mappings_fingerprint(index))
    return _was_updated(definition.mappings, index.mappings)


def _was_updated(planned: Json, actual: Json) -> bool:
    """Return whether a field was changed in one of the ways that the engine allows and that affect ranking."""

    def updatable(field: Json) -> list[Any]:
        analyzer = field.get("search_analyzer", field.get("analyzer"))
        norms = field.get("type") == "text" and _as_stored(field.get("norms", True))
        return [analyzer, field.get("search_quote_analyzer", analyzer), norms]

    return updatable(planned) != updatable(actual) or any(
        _was_updated(field, actual.get(key, {}).get(name, field))
        for key in ("properties", "fields")
        for name, field in planned.get(key, {}).items()
    )


def mappings_fingerprint(index: IndexState) -> str:
    return fingerprint({key: value for key, value in index.mappings.items() if key != "_meta"})


def _as_stored(value: Any) -> Any:
    """Return a setting's value as text, which is how the engine stores it."""
    if isinstance(value, list):
        return [_as_stored(item) for item in value]
    return value if value is None or isinstance(value, str) else msgspec.json.encode(value).decode()


def damage_to(cluster: Cluster, index: IndexState, definition: IndexDefinition) -> str | None:
    """Return how a complete index's mappings or documents have changed, or None if they have not.

    The text completes a sentence that starts with the index's name.
    """
    stamp = index.stamp or {}
    if has_changed_mappings(index, definition):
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
