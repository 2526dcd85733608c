"""A judgment list of the Search Relevance Workbench, as it is imported or as GET returns it."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from ranktrial.core.labels import HUMAN
from ranktrial.formats.labels.collector import LabelCollector
from ranktrial.formats.text.query_keys import id_from_text
from ranktrial.formats.workbench import only_record, records_with, text_and_fields

_RATINGS_KEY = "judgmentRatings"


def is_judgment_list(export: Mapping[str, Any]) -> bool:
    return bool(records_with(export, _RATINGS_KEY))


def read_judgment_list(export: Mapping[str, Any], collector: LabelCollector) -> None:
    """Add a judgment list of the Search Relevance Workbench, as it is imported or as GET returns it."""
    record = only_record(records_with(export, _RATINGS_KEY), collector.origin)
    if record.get("type") == "LLM_JUDGMENT" and collector.source == HUMAN:
        collector.origin.warn("a model gave these labels. Give it as --model-qrels or dataset.model_qrels to say so.")
    listed = list(collector.children(record, _RATINGS_KEY))
    split = {str(one.get("query")): text_and_fields(one.get("query"), collector.origin) for _, one in listed}
    uses = Counter(str(text) for text, _ in split.values())
    for place, judged in listed:
        key = str(judged.get("query"))
        text, fields = split[key]
        qid = collector.query(place, text, id_from_text(key) if uses[str(text)] > 1 else None, fields)
        for at, rating in collector.children(judged, "ratings", place):
            if rating.get("rating", "missing") not in (None, ""):
                collector.add(at, qid, rating.get("docId"), rating.get("rating"))
