"""How an index definition differs from production's, and whether going from one to the other takes a reindex."""

import json
from collections.abc import Collection, Iterator
from fnmatch import fnmatchcase

from ranktrial.backends.elastic.fields import mapped_fields
from ranktrial.backends.elastic.indexing.corpus import OWN_ID_FIELDS
from ranktrial.backends.elastic.indexing.definition import (
    PIPELINES,
    as_stored,
    flat_settings,
    portable_settings,
    search_time_settings,
)
from ranktrial.core.job_facts import NO_EFFECT, ON_REINDEX, ON_UPDATE, Difference
from ranktrial.core.records import Json, as_list
from ranktrial.errors import shorten

_DEFAULT_SETTINGS = {
    "number_of_shards": "1", "similarity.default.type": "BM25", "similarity.default.k1": "1.2",
    "similarity.default.b": "0.75",
}  # fmt: skip
_DEFAULT_PARAMETERS = {"type": "object", "index": "true", "store": "false", "enabled": "true"}
_UPDATABLE_PARAMETERS = {"search_analyzer", "search_quote_analyzer", "meta", "eager_global_ordinals", "fielddata"}
_OF_THE_MAPPINGS = ("dynamic", "dynamic_templates", "date_detection", "numeric_detection", "_source", "_routing")


def differences(
    new: Json, built: Json, production: Json, searched: Collection[str], unused: Collection[str]
) -> list[Difference]:
    """Compare two create-index bodies.

    `built` are the mappings that the new one comes to have once it is filled, and `searched` the patterns of the fields
    that its template names. `unused` are fields that it declares and no document has.
    """
    new_fields, old_fields = _fields_of(new), _fields_of(production)
    found = list(_settings(new, production))
    left_to_the_engine = {
        name: field
        for name, field in _fields_of(new | {"mappings": built}).items()
        if name not in new_fields and any(fnmatchcase(name, pattern) for pattern in searched)
    }
    for name, field in (new_fields | {k: v for k, v in left_to_the_engine.items() if k in old_fields}).items():
        if name.partition(".")[0] not in unused:
            found += _field(name, field, old_fields.get(name))
    for name in sorted(old_fields.keys() - new_fields.keys() - left_to_the_engine.keys()):
        if name.rpartition(".")[0] not in old_fields or name.rpartition(".")[0] in new_fields:
            found.append(Difference(f"field {name}", _brief(old_fields[name]), "not declared", NO_EFFECT))
    # Production has these only if it maps new fields by itself, and in the same way.
    undeclared = {*left_to_the_engine, *(name for name in searched if "*" not in name and name[0] != "_")}
    undeclared -= {*new_fields, *old_fields, *unused}
    for key in _OF_THE_MAPPINGS:
        old, ours = (body.get("mappings", {}).get(key) for body in (production, new))
        if as_stored(old) != as_stored(ours):
            effect = ON_REINDEX if undeclared and key.startswith("dynamic") else NO_EFFECT
            found.append(Difference(key, _brief(old), _brief(ours), effect))
    return found


def pipeline_differences(pipeline: str | Json, production: Json) -> list[Difference]:
    """Return the job's ingest pipeline as a difference, unless production's documents are known to have passed it."""
    settings = flat_settings(production.get("settings", {}))
    theirs = [settings[name] for name in ("default_pipeline", "final_pipeline") if name in settings]
    return (
        []
        if pipeline in theirs
        else [Difference("ingest pipeline", _brief(theirs or None), _brief(pipeline), ON_REINDEX)]
    )


def _settings(new: Json, production: Json) -> Iterator[Difference]:
    ours, theirs = (flat_settings(body.get("settings", {})) for body in (new, production))
    at_search_time = search_time_settings(
        ours | {key: None for key in theirs if key not in ours}, new.get("mappings", {})
    )
    ours, theirs = (_DEFAULT_SETTINGS | as_stored(portable_settings(flat)) for flat in (ours, theirs))
    for stored, body in ((ours, new), (theirs, production)):
        stored |= {name: value for name, value in flat_settings(body.get("settings", {})).items() if name in PIPELINES}
    by_component: dict[str, list[str]] = {}
    for name in sorted(ours.keys() | theirs.keys()):
        if ours.get(name) != theirs.get(name):
            by_component.setdefault(".".join(name.split(".")[:3]) if name.startswith("analysis.") else name, []).append(
                name
            )
    for component, names in by_component.items():
        old, now = ({n.removeprefix(component + "."): flat[n] for n in names if n in flat} for flat in (theirs, ours))
        effect = ON_UPDATE if at_search_time.keys() >= set(names) else ON_REINDEX
        # Whatever used a part that is dropped differs too. But a default is used without being named.
        is_dropped = not any(name.startswith(component) for name in ours) and ".default" not in component
        if is_dropped or not component.startswith(("analysis", "similarity", "query", "knn", "sort", *PIPELINES)):
            effect = NO_EFFECT
        yield Difference(component, _brief(old.get(component, old)), _brief(now.get(component, now)), effect)


def _fields_of(body: Json) -> dict[str, Json]:
    """Return each field's own parameters as the engine would store them, without those that are at their default."""
    has_default = any(name.startswith("analysis.analyzer.default.") for name in flat_settings(body.get("settings", {})))
    fields = {}
    for name, mapping in mapped_fields(body.get("mappings", {})):
        field = as_stored({key: value for key, value in mapping.items() if key not in ("properties", "fields")})
        defaults = _DEFAULT_PARAMETERS | {"analyzer": "default" if has_default else "standard"}
        defaults["search_analyzer"] = field.get("analyzer", defaults["analyzer"])
        fields[name] = {key: value for key, value in field.items() if defaults.get(key) != value}
    return {name: field for name, field in fields.items() if name not in OWN_ID_FIELDS}


def _field(name: str, ours: Json, theirs: Json | None) -> Iterator[Difference]:
    if theirs is None:
        if ours:
            yield Difference(
                f"field {name}", "none", _brief(ours), ON_UPDATE if ours.get("type") == "alias" else ON_REINDEX
            )
        return
    # The engine gives a copy_to back as a list.
    keys = [key for key in ours | theirs if as_list(ours.get(key)) != as_list(theirs.get(key))]
    if keys:
        old, now = ({key: field.get(key, "the default") for key in keys} for field in (theirs, ours))
        yield Difference(
            f"field {name}", _brief(old), _brief(now), ON_UPDATE if set(keys) <= _UPDATABLE_PARAMETERS else ON_REINDEX
        )


def _brief(value: object) -> str:
    if isinstance(value, dict):
        return shorten(", ".join(f"{key} {_brief(inner)}" for key, inner in value.items()), 120) or "none"
    return (
        "none"
        if value is None
        else shorten(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False), 120)
    )
