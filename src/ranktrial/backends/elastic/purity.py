"""Which searches may be cached: those known to be pure, so that the same request and index give the same hits."""

import re
from typing import Any

from ranktrial.backends.elastic.index_state import IndexState, outside_settings
from ranktrial.backends.elastic.vectors import HIT_LIMIT
from ranktrial.core.json_values import as_list, entries, entries_ending
from ranktrial.core.records import Json

_PURE_BODY_KEYS = {
    "size", "from", "min_score", "track_total_hits", "track_scores", "timeout", "explain", "highlight", "aggs",
    "aggregations", "_source", "fields", "docvalue_fields", "stored_fields", "collapse", HIT_LIMIT,
}  # fmt: skip
_PURE_LEAF_QUERIES = {
    "match", "match_all", "match_none", "match_phrase", "match_phrase_prefix", "match_bool_prefix", "multi_match",
    "combined_fields", "query_string", "simple_query_string", "intervals", "term", "terms_set", "range", "exists",
    "prefix", "wildcard", "regexp", "fuzzy", "ids", "rank_feature", "distance_feature", "geo_distance", "script",
    "span_term", "span_near", "span_or", "span_first", "span_not",
}  # fmt: skip
_INNER_QUERIES = {
    "bool": ("must", "should", "filter", "must_not"),
    "dis_max": ("queries",),
    "boosting": ("positive", "negative"),
    "constant_score": ("filter",),
    "nested": ("query",),
    "script_score": ("query",),
}
_FUNCTION_KEYS = {
    "weight", "field_value_factor", "script_score", "boost", "max_boost", "score_mode", "boost_mode", "min_score",
    "_name",
}  # fmt: skip
_DECAYS = {"gauss", "exp", "linear"}

_TEXT_OR_COMMENT = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|//[^\n]*|/\*.*?\*/""", re.DOTALL)
_CLASS_OR_CALL = re.compile(r"\b[A-Z]\w*(?=\s*\.)|\b\w+(?=\s*\()|\bnew\b|::")
_PURE_IN_SCRIPTS = {
    "if", "for", "while", "return", "Math", "Float", "Double", "Integer", "Long", "abs", "min", "max", "pow", "sqrt",
    "exp", "ln", "log", "log10", "log1p", "floor", "ceil", "round", "size", "length", "isEmpty", "get", "getValue",
    "contains", "containsKey", "equals", "field", "intBitsToFloat", "saturation", "sigmoid", "cosineSimilarity",
    "dotProduct", "l1norm", "l2norm",
}  # fmt: skip

_NOW = re.compile(r"\bnow\b")
_COMPUTED_AT_SEARCH = {"semantic_text", "semantic", "lookup"}


def is_pure(body: Json, has_dates: bool) -> bool:
    """Return whether a body's hits are known to depend only on the body and the index.

    `has_dates` says whether the index has a date field, on which the word "now" means the current time.
    """
    if has_dates and any(_mentions_now(value) for _, value in entries(body)):
        return False
    return _has_pure_scripts(body) and all(_is_pure_part(key, value) for key, value in body.items())


def is_self_contained(index: IndexState) -> bool:
    """Return whether an index's hits depend on nothing but its own settings, mappings and documents."""
    scripts = [value for name, value in index.settings.items() if name.endswith("script.source")]
    return (
        not (index.has_search_pipeline or outside_settings(index) or _types_in(index) & _COMPUTED_AT_SEARCH)
        and all(map(_is_pure_script, scripts))
        and _has_pure_scripts(index.mappings)
    )


def has_date_fields(index: IndexState) -> bool:
    return any(kind.startswith("date") for kind in _types_in(index))


def _types_in(index: IndexState) -> set[str]:
    return {value for key, value in entries(index.mappings) if key == "type" and isinstance(value, str)}


def _mentions_now(value: Any) -> bool:
    return any(isinstance(item, str) and _NOW.search(item) for item in as_list(value))


def _is_pure_part(key: str, value: Any) -> bool:
    if key in ("query", "post_filter"):
        return _are_pure_queries(value)
    if key == "knn":
        return _is_pure_knn(value)
    if key == "sort":
        return _has_pure_filters(value)
    if key == "rescore":
        return all(map(_is_pure_rescorer, as_list(value)))
    return key in _PURE_BODY_KEYS


def _are_pure_queries(queries: Any) -> bool:
    return all(
        isinstance(query, dict) and all(_is_pure_query(kind, keys) for kind, keys in query.items())
        for query in as_list(queries)
    )


def _is_pure_query(kind: str, keys: Any) -> bool:
    if not isinstance(keys, dict):
        return False
    if kind in _INNER_QUERIES:
        return all(_are_pure_queries(keys.get(name)) for name in _INNER_QUERIES[kind])
    if kind == "terms":  # An object in place of the list is a lookup in another document.
        return not any(isinstance(value, dict) for value in keys.values())
    if kind == "function_score":
        return _is_pure_function(keys)
    return _is_pure_knn(keys) if kind == "knn" else kind in _PURE_LEAF_QUERIES


def _is_pure_function(function: Any) -> bool:
    def is_pure_entry(key: str, value: Any) -> bool:
        if key in ("query", "filter"):
            return _are_pure_queries(value)
        if key == "functions":
            return all(map(_is_pure_function, as_list(value)))
        if key in _DECAYS:  # With no origin, a date decays from the present.
            return any(name == "origin" and origin is not None for name, origin in entries(value))
        return key in _FUNCTION_KEYS

    return isinstance(function, dict) and all(is_pure_entry(key, value) for key, value in function.items())


def _is_pure_knn(knn: Any) -> bool:
    return _has_pure_filters(knn) and all(key != "query_vector_builder" for key, _ in entries(knn))


def _is_pure_rescorer(rescorer: Any) -> bool:
    if not isinstance(rescorer, dict) or not rescorer.keys() <= {"window_size", "query"}:
        return False
    query = rescorer.get("query")
    return isinstance(query, dict) and _are_pure_queries(query.get("rescore_query"))


def _has_pure_filters(node: Any) -> bool:
    return all(_are_pure_queries(value) for key, value in entries(node) if key in ("filter", "nested_filter"))


def _has_pure_scripts(node: Any) -> bool:
    scripts = (value for key, value in entries_ending(node, "script") if key == "script" or key.endswith("_script"))
    # A script query and a script sort hold the script itself one level down.
    return all(_is_pure_script(s) for s in scripts if not (isinstance(s, dict) and "script" in s))


def _is_pure_script(script: Any) -> bool:
    """Return whether a script is inline, and uses nothing but arithmetic and the document's values."""
    if isinstance(script, dict):
        script = script.get("source") if script.get("lang", "painless") in ("painless", "expression") else None
    if not isinstance(script, str):
        return False
    code = _TEXT_OR_COMMENT.sub("", script)
    return set(_CLASS_OR_CALL.findall(code)) <= _PURE_IN_SCRIPTS
