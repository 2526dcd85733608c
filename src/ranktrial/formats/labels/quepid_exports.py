"""Quepid's JSON: a book, a case, its ratings, and the ratings in a snapshot."""

from collections.abc import Mapping
from typing import Any

from ranktrial.formats.labels.collector import LabelCollector


def is_quepid_book(export: Mapping[str, Any]) -> bool:
    return isinstance(export.get("query_doc_pairs"), list)


def read_quepid_book(export: Mapping[str, Any], collector: LabelCollector) -> None:
    """Add each pair of a Quepid book with the mean of its judges' ratings."""
    for place, pair in collector.children(export, "query_doc_pairs"):
        qid = collector.query(place, pair.get("query_text"))
        judgements = (judgement for _, judgement in collector.children(pair, "judgements", place))
        ratings = (judgement.get("rating") for judgement in judgements if not judgement.get("unrateable"))
        collector.add_mean(place, qid, pair.get("doc_id"), ratings)


def is_quepid_case(export: Mapping[str, Any]) -> bool:
    """Return whether the export is a Quepid case. RRE's file has `queries` too, but with placeholders."""
    queries = export.get("queries")
    first = queries[0] if isinstance(queries, list) and queries else None
    return isinstance(first, dict) and "placeholders" not in first and ("query_text" in first or "query" in first)


def read_quepid_case(export: Mapping[str, Any], collector: LabelCollector) -> None:
    """Add the ratings of a Quepid case, of its ratings export or of a snapshot."""
    for place, query in collector.children(export, "queries"):
        qid = collector.query(place, query.get("query_text", query.get("query")))
        if isinstance(query.get("ratings"), dict):
            by_doc = {doc: [rating] for doc, rating in query["ratings"].items()}
        else:
            by_doc = {}
            for at, rating in collector.children(query, "ratings", place):
                doc = rating.get("doc_id")
                if isinstance(doc, list | dict) or "rating" not in rating:
                    raise collector.error(at, "expected a doc_id and a rating. Export the file again.")
                by_doc.setdefault(doc, []).append(rating["rating"])
        for doc, ratings in by_doc.items():
            collector.add_mean(place, qid, doc, ratings)
