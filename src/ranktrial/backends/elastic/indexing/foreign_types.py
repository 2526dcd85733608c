"""Field types that only the other engine has: what stands in for them in a copy, and which searches that spoils."""

import re
from collections.abc import Iterable, Iterator
from copy import deepcopy
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Any

from ranktrial.backends.elastic.fields import MULTI_FIELD_QUERIES, fields_named
from ranktrial.backends.elastic.vectors import NATIVE_TYPES
from ranktrial.core.records import Json, as_list, entries
from ranktrial.errors import InputError

_ONLY_ELASTICSEARCH = {"dense_vector", "sparse_vector", "rank_vectors", "semantic_text", "flattened"}
_ONLY_OPENSEARCH = {"knn_vector", "flat_object"}
_COUNTERPARTS = {"flattened": "flat_object", "flat_object": "flattened"}
"""Types that match the same documents as each other, but give them other scores."""
_NOT_SEARCHED_AS_TEXT = {*NATIVE_TYPES, "rank_vectors"}
_OWN_VECTORS = ("vector", "passages.vector")
"""The fields that ranktrial maps for any engine."""
_ELASTICSEARCH_STORAGE = ("mapping.exclude_source_vectors", "mapping.semantic_text.", "mapping.source.mode")
"""Settings that change how Elasticsearch stores a document, and not what finds it."""
_FILTERS = ("filter", "must_not", "post_filter", "negative")


@dataclass
class StandIns:
    """The fields of a copy whose types its engine lacks."""

    types: dict[str, str] = field(default_factory=dict)
    """Each field's own type, by its dotted name, or by its pattern in a dynamic template."""
    filterable: set[str] = field(default_factory=set)
    """Those that filter as they should. The others are not indexed."""
    aliases: dict[str, str] = field(default_factory=dict)
    """The field that each alias stands for."""

    def replace_in(self, settings: Json, mappings: Json, storage: str) -> tuple[Json, Json]:
        """Return a definition that the engine with this storage of vectors accepts, and record what was replaced."""
        is_elasticsearch = storage == "dense_vector"
        lacking = _ONLY_OPENSEARCH if is_elasticsearch else (_ONLY_ELASTICSEARCH | {"knn_vector"}) - {storage}
        kept = {
            name: value
            for name, value in settings.items()
            if (storage == "knn_vector" or not name.startswith("knn"))
            and (is_elasticsearch or not name.startswith(_ELASTICSEARCH_STORAGE))
        }
        fitted = self._fitted([""], deepcopy(mappings), lacking)
        for _, rule in entries(fitted.get("dynamic_templates")):
            if isinstance(rule, dict) and "mapping" in rule:
                last_parts = as_list(rule.get("match"))
                patterns = as_list(rule.get("path_match")) or [*last_parts, *(f"*.{part}" for part in last_parts)]
                rule["mapping"] = self._fitted(patterns, rule["mapping"], lacking)
        return kept, fitted

    def _fitted(self, names: list[str], mapping: Any, lacking: set[str]) -> Any:
        """Return the mapping of the field with these names, with stand-ins for it and for the fields within it."""
        if not isinstance(mapping, dict):
            return mapping  # The engine will say what is wrong with it.
        fitted = dict(mapping)
        for key in ("properties", "fields"):
            if isinstance(mapping.get(key), dict):
                fitted[key] = {
                    child: self._fitted([f"{name}.{child}".lstrip(".") for name in names], inner, lacking)
                    for child, inner in mapping[key].items()
                }
        kind = str(mapping.get("type"))
        if kind == "alias":
            self.aliases |= dict.fromkeys(names, str(mapping.get("path")))
        if kind not in lacking or (kind in NATIVE_TYPES and any(name in _OWN_VECTORS for name in names)):
            return fitted
        self.types |= dict.fromkeys(names, kind)
        if kind in _COUNTERPARTS and len(mapping) == 1:  # An option, such as ignore_above, changes what matches.
            self.filterable.update(names)
            return {"type": _COUNTERPARTS[kind]}
        if kind == "semantic_text":  # It may be a multi-field or be copied to, and may pass its text on.
            passed_on = {key: fitted[key] for key in ("fields", "copy_to") if key in fitted}
            return {"type": "text", "index": False, **passed_on}
        return {"type": "object", "enabled": False}

    def refuse_searches(self, bodies: Iterable[Json], default_fields: list[str], place: str) -> None:
        """Raise if any of these bodies would find or rank otherwise than with the fields' own types."""
        for body in bodies:
            searching = {key: value for key, value in body.items() if key != "fields"}
            scripted = list(_names_in_scripts(body))
            named = self._resolved([*_fields_read(searching, default_fields), *scripted])
            scored = self._resolved([*_fields_read(_without_filters(searching), default_fields), *scripted])
            for name, kind in self.types.items():
                is_filterable = name in self.filterable
                if any(_reaches(one, name, kind) for one in (scored if is_filterable else named)):
                    fix = "Use it only in a filter" if is_filterable else "Search only other fields, by their names"
                    raise InputError(
                        f"{place} searches '{name}', and this engine lacks its type, {kind}, so the copy would rank "
                        f"differently. {fix}, or build the copy on a cluster that has the type."
                    )

    def _resolved(self, names: list[str]) -> list[str]:
        """Return the names, and the fields behind those that are aliases."""
        aliased = (path for alias, path in self.aliases.items() for name in names if f"{name}.".startswith(f"{alias}."))
        return [*names, *aliased]


def _fields_read(body: Json, default_fields: list[str]) -> Iterator[str]:
    """Yield the names and patterns of the fields that a body's queries read, also where they name none."""
    yield from fields_named(body)
    for kind, keys in entries(body):
        if kind in MULTI_FIELD_QUERIES and isinstance(keys, dict):
            if not (keys.get("fields") or keys.get("default_field")):
                yield from (name.partition("^")[0] for name in default_fields)
            if kind == "query_string":
                yield from re.findall(r"([\w.*-]+):", str(keys.get("query")))


def _reaches(searched: str, name: str, kind: str) -> bool:
    """Return whether a name or pattern in a search takes in this field, or one of the keys in its values."""
    if "*" in searched and kind in _NOT_SEARCHED_AS_TEXT:
        return False
    is_key = kind != "semantic_text" and fnmatchcase(searched, f"{name}.*")
    return is_key or fnmatchcase(searched, name) or fnmatchcase(name, searched)


def _names_in_scripts(body: Json) -> Iterator[str]:
    """Yield what may be a field's name in a body's scripts: a quoted word, or a param that is one word."""
    scripts = [value for key, value in entries(body) if key == "script"]
    texts = (item for _, value in entries({"scripts": scripts}) for item in as_list(value) if isinstance(item, str))
    for text in texts:
        yield from re.findall(r"""(?:^|["'])([\w.-]+)(?:["']|$)""", text)


def _without_filters(node: Any) -> Any:
    if isinstance(node, dict):
        return {key: _without_filters(value) for key, value in node.items() if key not in _FILTERS}
    return list(map(_without_filters, node)) if isinstance(node, list) else node
