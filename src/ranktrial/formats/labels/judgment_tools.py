"""JSON exports of the judgment tools. Each holds the queries' text as well as the labels."""

from collections.abc import Iterator, Mapping
from typing import Any

from ranktrial.core.records import Json
from ranktrial.errors import did_you_mean
from ranktrial.formats.labels.collector import LabelCollector

_RRE_LEVELS = ("topics", "query_groups", "queries")


def read_tool_export(export: Mapping[str, Any], labels: LabelCollector, query_param: str | None) -> bool:
    """False if it is no tool's export."""
    if isinstance(export.get("judgmentRatings"), list):
        _workbench(export, labels)
    elif isinstance(export.get("requests"), list):
        _rank_eval(export, labels, query_param)
    elif any(isinstance(export.get(level), list) for level in _RRE_LEVELS) or "relevant_documents" in export:
        _rre(export, labels, query_param, "", {}, None)
    else:
        return False
    return True


def _children(
    parent: Mapping[str, Any], key: str, labels: LabelCollector, place: str = ""
) -> Iterator[tuple[str, Json]]:
    listed = parent.get(key) or []
    if not isinstance(listed, list) or not all(isinstance(child, dict) for child in listed):
        raise labels.error(f"{place}{key}", "expected a list of objects. Export the file again.")
    for number, child in enumerate(listed):
        yield f"{place}{key}[{number}]", child


def _workbench(export: Mapping[str, Any], labels: LabelCollector) -> None:
    for place, judged in _children(export, "judgmentRatings", labels):
        qid = labels.query(place, judged.get("query"))
        for at, rating in _children(judged, "ratings", labels, f"{place}."):
            if rating.get("rating", "missing") not in (None, ""):
                labels.add(at, qid, rating.get("docId"), rating.get("rating"))


def _rank_eval(export: Mapping[str, Any], labels: LabelCollector, query_param: str | None) -> None:
    for place, request in _children(export, "requests", labels):
        params = request.get("params")
        if isinstance(params, dict) and params:
            labels.query(place, _text_among(params, query_param, labels, place), request.get("id"), params)
        for at, rating in _children(request, "ratings", labels, f"{place}."):
            labels.add(at, request.get("id"), rating.get("_id"), rating.get("rating"))


def _text_among(params: Json, query_param: str | None, labels: LabelCollector, place: str) -> Any:
    if query_param is None and len(params) > 1:
        raise labels.error(
            place,
            f"which of the params {', '.join(params)} is the query's text? "
            "Name it with dataset.query_param or --query-param.",
        )
    name = query_param or next(iter(params))
    if name not in params:
        raise labels.error(place, f"there is no param '{name}'. {did_you_mean(name, params)}")
    return params[name]


def _rre(
    node: Mapping[str, Any], labels: LabelCollector, query_param: str | None, place: str, names: Json, inherited: Any
) -> None:
    relevant = node.get("relevant_documents", inherited)
    if level := next((level for level in _RRE_LEVELS if level in node), None):
        name_field = {"topics": "topic", "query_groups": "query_group"}.get(level)
        for at, child in _children(node, level, labels, place and f"{place}."):
            name = child.get("name") or child.get("description")
            _rre(
                child,
                labels,
                query_param,
                at,
                names | ({name_field: name} if name_field and name else {}),
                relevant,
            )
        return
    place = place or "top level"
    placeholders = node.get("placeholders")
    if not isinstance(placeholders, dict) or not placeholders:
        raise labels.error(place, "the query has no placeholders. Give its text as placeholders.$query.")
    params = {name.lstrip("$"): value for name, value in placeholders.items()}
    text_param = query_param.lstrip("$") if query_param else "query" if "query" in params else None
    text = _text_among(params, text_param, labels, place)
    others = {name: value for name, value in params.items() if value is not text}
    # The same words under other placeholders are another query.
    qid = labels.query(place, text, " | ".join(map(str, params.values())) if others else None, names | others)
    if not isinstance(relevant or {}, dict):
        raise labels.error(place, "relevant_documents is not an object. Export the file again.")
    for key, value in (relevant or {}).items():
        if isinstance(value, list):
            for doc in value:
                labels.add(place, qid, doc, key)
        else:
            labels.add(place, qid, key, value.get("gain", value.get("rating")) if isinstance(value, dict) else value)
