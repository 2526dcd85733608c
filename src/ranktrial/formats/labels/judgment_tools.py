"""JSON exports of the judgment tools. Each holds the queries' text as well as the labels."""

from collections.abc import Iterator, Mapping
from typing import Any

from ranktrial.core.records import Json
from ranktrial.errors import did_you_mean
from ranktrial.formats.labels.collector import LabelCollector
from ranktrial.formats.text.cells import BadValue, number

_RRE_LEVELS = ("topics", "query_groups", "queries")


def read_tool_export(export: Mapping[str, Any], collector: LabelCollector, query_param: str | None) -> bool:
    """False if it is no tool's export."""
    if isinstance(export.get("judgmentRatings"), list):
        _workbench(export, collector)
    elif isinstance(export.get("query_doc_pairs"), list):
        _quepid_book(export, collector)
    elif isinstance(export.get("requests"), list):
        _rank_eval(export, collector, query_param)
    elif any(isinstance(export.get(level), list) for level in _RRE_LEVELS) or "relevant_documents" in export:
        _rre(export, collector, query_param, "", {}, None)
    else:
        return False
    return True


def _children(
    parent: Mapping[str, Any], key: str, collector: LabelCollector, place: str = ""
) -> Iterator[tuple[str, Json]]:
    listed = parent.get(key) or []
    if not isinstance(listed, list) or not all(isinstance(child, dict) for child in listed):
        raise collector.error(f"{place}{key}", "expected a list of objects. Export the file again.")
    for position, child in enumerate(listed):
        yield f"{place}{key}[{position}]", child


def _workbench(export: Mapping[str, Any], collector: LabelCollector) -> None:
    for place, judged in _children(export, "judgmentRatings", collector):
        qid = collector.query(place, judged.get("query"))
        for at, rating in _children(judged, "ratings", collector, f"{place}."):
            if rating.get("rating", "missing") not in (None, ""):
                collector.add(at, qid, rating.get("docId"), rating.get("rating"))


def _quepid_book(export: Mapping[str, Any], collector: LabelCollector) -> None:
    """Several raters are the rule in a book, so a pair takes their mean."""
    for place, pair in _children(export, "query_doc_pairs", collector):
        qid = collector.query(place, pair.get("query_text"))
        ratings = []
        for at, judgement in _children(pair, "judgements", collector, f"{place}."):
            if judgement.get("rating") not in (None, "") and not judgement.get("unrateable"):
                try:
                    ratings.append(number(judgement["rating"], "rating"))
                except BadValue as fault:
                    raise collector.error(at, str(fault)) from None
        if ratings:
            collector.add(place, qid, pair.get("doc_id"), sum(ratings) / len(ratings))


def _rank_eval(export: Mapping[str, Any], collector: LabelCollector, query_param: str | None) -> None:
    for place, request in _children(export, "requests", collector):
        params = request.get("params")
        if isinstance(params, dict) and params:
            collector.query(place, _text_among(params, query_param, collector, place), request.get("id"), params)
        for at, rating in _children(request, "ratings", collector, f"{place}."):
            collector.add(at, request.get("id"), rating.get("_id"), rating.get("rating"), index=rating.get("_index"))


def _text_among(params: Json, query_param: str | None, collector: LabelCollector, place: str) -> Any:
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


def _rre(
    node: Mapping[str, Any], collector: LabelCollector, query_param: str | None, place: str, names: Json, inherited: Any
) -> None:
    relevant = node.get("relevant_documents", inherited)
    if level := next((level for level in _RRE_LEVELS if level in node), None):
        name_field = {"topics": "topic", "query_groups": "query_group"}.get(level)
        for at, child in _children(node, level, collector, place and f"{place}."):
            name = child.get("name") or child.get("description")
            _rre(
                child,
                collector,
                query_param,
                at,
                names | ({name_field: name} if name_field and name else {}),
                relevant,
            )
        return
    place = place or "top level"
    placeholders = node.get("placeholders")
    if not isinstance(placeholders, dict) or not placeholders:
        raise collector.error(place, "the query has no placeholders. Give its text as placeholders.$query.")
    params = {name.lstrip("$"): value for name, value in placeholders.items()}
    text_param = query_param.lstrip("$") if query_param else "query" if "query" in params else None
    text = _text_among(params, text_param, collector, place)
    others = {name: value for name, value in params.items() if value is not text}
    # The same words under other placeholders are another query.
    qid = collector.query(place, text, " | ".join(map(str, params.values())) if others else None, names | others)
    if not isinstance(relevant or {}, dict):
        raise collector.error(place, "relevant_documents is not an object. Export the file again.")
    for key, value in (relevant or {}).items():
        if isinstance(value, list):
            for doc in value:
                collector.add(place, qid, doc, key)
        else:
            collector.add(place, qid, key, value.get("gain", value.get("rating")) if isinstance(value, dict) else value)
