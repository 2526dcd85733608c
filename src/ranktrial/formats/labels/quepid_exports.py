"""Quepid's JSON: a book, a case, its ratings, and the ratings in a snapshot."""

from collections.abc import Mapping
from typing import Any

from ranktrial.formats.labels.collector import LabelCollector


def is_quepid_book(export: Mapping[str, Any]) -> bool:
    return isinstance(export.get("query_doc_pairs"), list)


def read_quepid_book(export: Mapping[str, Any], collector: LabelCollector) -> None:
    for place, pair in collector.children(export, "query_doc_pairs"):
        qid = collector.query(place, pair.get("query_text"))
        judgements = (judgement for _, judgement in collector.children(pair, "judgements", place))
        collector.add_mean(
            place, qid, pair.get("doc_id"), (j.get("rating") for j in judgements if not j.get("unrateable"))
        )


def is_quepid_case(export: Mapping[str, Any]) -> bool:
    """RRE's file has `queries` too, and placeholders in each."""
    first = listed[0] if isinstance(listed := export.get("queries"), list) and listed else None
    return isinstance(first, dict) and "placeholders" not in first and ("query_text" in first or "query" in first)


def read_quepid_case(export: Mapping[str, Any], collector: LabelCollector) -> None:
    for place, query in collector.children(export, "queries"):
        qid = collector.query(place, query.get("query_text", query.get("query")))
        if isinstance(query.get("ratings"), dict):
            by_doc = {doc: [rating] for doc, rating in query["ratings"].items()}
        else:
            by_doc = {}
            for at, rating in collector.children(query, "ratings", place):
                if isinstance(doc := rating.get("doc_id"), list | dict) or "rating" not in rating:
                    raise collector.error(at, "expected a doc_id and a rating. Export the file again.")
                by_doc.setdefault(doc, []).append(rating["rating"])
        for doc, ratings in by_doc.items():
            collector.add_mean(place, qid, doc, ratings)
