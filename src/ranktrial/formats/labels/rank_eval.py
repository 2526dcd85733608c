"""The body of a _rank_eval request. Each of its requests has a template's params, or a search written out."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from ranktrial.core.records import Json
from ranktrial.errors import did_you_mean, some_of
from ranktrial.formats.labels.collector import LabelCollector

_KEYED_BY_FIELD = re.compile(r"match(_phrase|_phrase_prefix|_bool_prefix)?|term|prefix|fuzzy|wildcard")
_TEXT_KEYS = ("query", "query_text", "model_text")


def is_rank_eval(export: Mapping[str, Any]) -> bool:
    return isinstance(export.get("requests"), list)


def read_rank_eval(export: Mapping[str, Any], collector: LabelCollector) -> None:
    """Add a _rank_eval body's ratings. Each request has a template's params, or a search written out."""
    ambiguous = []
    for place, request in collector.children(export, "requests"):
        qid, params, body = request.get("id"), request.get("params"), request.get("request")
        if isinstance(params, dict) and params:
            collector.query(
                place, query_text_among(params, collector.reading.query_param, collector, place), qid, params
            )
        elif isinstance(body, dict):
            texts = list(dict.fromkeys(_searched_texts(body)))
            collector.query(place, max(texts, key=len, default=qid), qid, {"request": body})
            if len(texts) != 1:
                ambiguous.append(qid)
        for at, rating in collector.children(request, "ratings", place):
            collector.add(at, qid, rating.get("_id"), rating.get("rating"), index=rating.get("_index"))
    if ambiguous:
        collector.origin.warn(
            f"the requests {some_of(ambiguous, 3)} search for several texts or none, so the longest or the id "
            'stands for each. A search whose template is "{{ query.request }}" sends them as they are.'
        )


def _searched_texts(node: Any) -> Iterator[str]:
    """Yield the texts that the scoring clauses of a search look for."""
    if isinstance(node, list):
        for item in node:
            yield from _searched_texts(item)
    if not isinstance(node, dict):
        return
    for key, value in node.items():
        if _KEYED_BY_FIELD.fullmatch(key) and isinstance(value, dict):
            held = (one.get("query", one.get("value")) if isinstance(one, dict) else one for one in value.values())
            yield from (text for text in held if isinstance(text, str) and text.strip())
        elif key in _TEXT_KEYS and isinstance(value, str) and value.strip():
            yield value
        elif key not in ("filter", "post_filter", "must_not", "negative", "aggs", "highlight", "script"):
            yield from _searched_texts(value)


def query_text_among(params: Json, query_param: str | None, collector: LabelCollector, place: str) -> Any:
    """Return the param that is the query's text: the one that the user named, or else the only one."""
    if query_param is None and len(params) > 1:
        raise collector.error(
            place,
            f"which of the params {', '.join(params)} is the query's text? "
            "Name it with dataset.query_param or --query-param.",
        )
    name = query_param or next(iter(params))
    if name not in params:
        raise collector.error(place, f"there is no param '{name}'. {did_you_mean(name, params)}")
    return params[name]
