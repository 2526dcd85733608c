"""The ratings file of Rated Ranking Evaluator, which Quepid writes too."""

from collections.abc import Mapping
from typing import Any

from ranktrial.core.records import Json
from ranktrial.formats.labels.collector import LabelCollector
from ranktrial.formats.labels.rank_eval import query_text_among

_RRE_LEVELS = ("topics", "query_groups", "queries")


def is_rre(export: Mapping[str, Any]) -> bool:
    return any(isinstance(export.get(level), list) for level in _RRE_LEVELS) or "relevant_documents" in export


def read_rre(export: Mapping[str, Any], collector: LabelCollector) -> None:
    """Add the ratings file of Rated Ranking Evaluator, which Quepid writes too."""
    _read_rre_node(export, collector, "", {}, None)


def _read_rre_node(node: Mapping[str, Any], collector: LabelCollector, place: str, names: Json, inherited: Any) -> None:
    """Add the queries under a node. They inherit its relevant documents, and its `names` become their fields."""
    relevant, query_param = node.get("relevant_documents", inherited), collector.reading.query_param
    level = next((level for level in _RRE_LEVELS if level in node), None)
    if level:
        name_field = {"topics": "topic", "query_groups": "query_group"}.get(level)
        for at, child in collector.children(node, level, place):
            name = child.get("name") or child.get("description")
            child_names = names | {name_field: name} if name_field and name else names
            _read_rre_node(child, collector, at, child_names, relevant)
        return
    place = place or "top level"
    placeholders = node.get("placeholders")
    if not isinstance(placeholders, dict) or not placeholders:
        raise collector.error(place, "the query has no placeholders. Give its text as placeholders.$query.")
    params = {name.lstrip("$"): value for name, value in placeholders.items()}
    usual_param = "query" if "query" in params else None
    text_param = query_param.lstrip("$") if query_param else usual_param
    text = query_text_among(params, text_param, collector, place)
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
