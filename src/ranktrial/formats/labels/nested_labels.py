"""Labels by query: {query: {document: label}}, {query: [document, ...]}, and LlamaIndex's dataset around the latter."""

from collections.abc import Mapping
from typing import Any

from ranktrial.formats.labels.collector import LabelCollector

_LIST_TYPES = (list, tuple, set, frozenset)


def is_nested(value: Mapping[Any, Any]) -> bool:
    """Return whether the value holds labels by query. A single row of a table has plain values instead."""
    return any(isinstance(judged, Mapping) for judged in value.values()) or all(
        isinstance(judged, _LIST_TYPES) for judged in value.values()
    )


def read_nested(value: Mapping[Any, Any], collector: LabelCollector) -> None:
    """Add labels given as {query: {document: label}} or {query: [document, ...]}."""
    collector.is_id_lists = all(isinstance(judged, _LIST_TYPES) for judged in value.values())
    _add_by_query(value, collector)


def is_llama_index(export: Mapping[str, Any]) -> bool:
    return all(isinstance(export.get(key), Mapping) for key in ("queries", "relevant_docs"))


def read_llama_index(export: Mapping[str, Any], collector: LabelCollector) -> None:
    for qid, text in export["queries"].items():
        collector.query(f"query '{qid}'", text, qid)
    _add_by_query(export["relevant_docs"], collector)


def _add_by_query(by_query: Mapping[Any, Any], collector: LabelCollector) -> None:
    for qid, judged in by_query.items():
        if not isinstance(judged, (Mapping, *_LIST_TYPES)):
            raise collector.error(f"query '{qid}'", "expected {document: label} or a list of documents.")
        labelled = judged.items() if isinstance(judged, Mapping) else [(doc, 1) for doc in judged]
        for doc, label in labelled:
            collector.add(f"query '{qid}', document '{doc}'", qid, doc, label)
