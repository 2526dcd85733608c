"""A judgment list of the Search Relevance Workbench, as it is imported or as GET returns it."""

from collections.abc import Mapping
from typing import Any

from ranktrial.core.labels import HUMAN
from ranktrial.formats.labels.collector import LabelCollector
from ranktrial.formats.workbench import only_record, records_with, text_and_fields

_KEY = "judgmentRatings"


def is_judgment_list(export: Mapping[str, Any]) -> bool:
    return bool(records_with(export, _KEY))


def read_judgment_list(export: Mapping[str, Any], collector: LabelCollector) -> None:
    record = only_record(records_with(export, _KEY), collector.origin)
    if record.get("type") == "LLM_JUDGMENT" and collector.source == HUMAN:
        collector.origin.warn("a model gave these labels. Give it as --model-qrels or dataset.model_qrels to say so.")
    for place, judged in collector.children(record, _KEY):
        text, fields = text_and_fields(judged.get("query"), collector.origin)
        qid = collector.query(place, text, fields=fields)
        for at, rating in collector.children(judged, "ratings", place):
            if rating.get("rating", "missing") not in (None, ""):
                collector.add(at, qid, rating.get("docId"), rating.get("rating"))
