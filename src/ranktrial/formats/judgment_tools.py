"""The JSON of the Search Relevance Workbench, Quepid, _rank_eval, Rated Ranking Evaluator and LlamaIndex.

Each holds the queries' text as well as the labels. Plain labels by query are here too, as LlamaIndex wraps them.
"""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from itertools import filterfalse
from typing import Any

from ranktrial.core.labels import CLICKS, HUMAN, MODEL
from ranktrial.core.records import Json, Query
from ranktrial.core.scale import FOUR_GRADES, GRADES, Scale
from ranktrial.core.warnings import note
from ranktrial.errors import did_you_mean, some_of
from ranktrial.formats.cells import Origin, id_from_text
from ranktrial.formats.inputs import FormatTable
from ranktrial.formats.json_files import hits_in
from ranktrial.formats.label_collector import LabelCollector
from ranktrial.formats.paths import is_empty

_BOOK_GRADES = {str(grade): name for grade, (name, _) in GRADES.items()}
"""The grades as a Quepid book from `pool` names them."""
_ANSWER = "referenceAnswer"
# The Workbench splits a query at its first #, but people do search for "c#net" and "size #10".
_TEXT_AND_ANSWER = re.compile(r"([^#]*[^#\s]{2}|[^#]*[^#\s\w])#([^#\s].*)|([^#]+)#(\{.*\})", re.DOTALL)


def _workbench_records(value: Mapping[str, Any], key: str) -> list[Mapping[str, Any]]:
    """Return the records that have `key`: the value itself, or the hits of a reply to GET."""
    found = [hit.get("_source") for hit in hits_in(value) or ()]
    return [one for one in (value, *found) if isinstance(one, Mapping) and isinstance(one.get(key), list | dict)]


def _only_record(records: list[Mapping[str, Any]], origin: Origin) -> Mapping[str, Any]:
    if len(records) > 1:
        names = some_of(record.get("name") for record in records)
        raise origin.error(None, f"the reply holds {len(records)} sets ({names}). Fetch one of them by its id.")
    return records[0]


def _text_and_fields(key: Any, origin: Origin) -> tuple[Any, Json]:
    """Split a query that the Workbench stored as `text#answer` or `text#{fields}`."""
    joined = _TEXT_AND_ANSWER.fullmatch(key) if isinstance(key, str) else None
    if not joined:
        return key, {}
    text, rest = joined[1] or joined[3], joined[2] or joined[4]
    with suppress(ValueError, RecursionError):
        fields = json.loads(rest)
        if isinstance(fields, dict):
            return text, fields
    note(f"{origin.name}: where a query has a # within a word, what follows was read as its reference answer.")
    return text, {_ANSWER: rest}


def whole_key(query: Query) -> str | None:
    """Return the Workbench's `text#answer` from which the query was split, if it was."""
    return f"{query.text}#{query.fields[_ANSWER]}" if _ANSWER in query.fields else None


def query_set_rows(value: Mapping[str, Any], origin: Origin) -> list[Any] | None:
    """Return a row for each query of a Workbench query set, or None if the value is not one."""
    records = _workbench_records(value, "querySetQueries")
    if not records:
        return None
    rows = []
    for entry in _only_record(records, origin)["querySetQueries"]:
        fields = dict(entry) if isinstance(entry, dict) else {"queryText": entry}
        key, custom = fields.pop("queryText", None), fields.pop("customFields", None)
        text, joined = (key, {}) if fields or custom is not None else _text_and_fields(key, origin)
        others = {**joined, **fields, **(custom if isinstance(custom, dict) else {})}
        rows.append({"text": text, "metadata": others} if others else {"text": text})
    return rows


def _read_judgment_list(export: Mapping[str, Any], collector: LabelCollector) -> None:
    """Add a judgment list of the Search Relevance Workbench, as it is imported or as GET returns it."""
    record = _only_record(_workbench_records(export, "judgmentRatings"), collector.origin)
    kind = {"LLM_JUDGMENT": MODEL, "UBI_JUDGMENT": CLICKS}.get(str(record.get("type")))
    if kind and collector.source == HUMAN:
        collector.source = f"{kind}:{record.get('name') or 'unnamed'}"
        if kind == CLICKS:
            collector.scale = Scale(0, is_of_clicks=True)
    listed = list(collector.children(record, "judgmentRatings"))
    split = {str(one.get("query")): _text_and_fields(one.get("query"), collector.origin) for _, one in listed}
    uses = Counter(str(text) for text, _ in split.values())
    for place, judged in listed:
        key = str(judged.get("query"))
        text, fields = split[key]
        qid = collector.query(place, text, id_from_text(key) if uses[str(text)] > 1 else None, fields)
        for at, rating in collector.children(judged, "ratings", place):
            if rating.get("rating", "missing") not in (None, ""):
                collector.add(at, qid, rating.get("docId"), rating.get("rating"))


def _read_quepid_book(export: Mapping[str, Any], collector: LabelCollector) -> None:
    """Add each pair of a Quepid book with the mean of its people's ratings, or else of its AI judges'."""
    match export.get("scale"):
        case _ if export.get("scale_with_labels") == _BOOK_GRADES:
            collector.scale = FOUR_GRADES
        case [1, *_, int() as high] if high > 1:
            collector.scale = Scale(1, high)
        case [0, *_]:
            pass
        case _:
            collector.is_rating_table = True
    for place, pair in collector.children(export, "query_doc_pairs"):
        qid = collector.query(place, pair.get("query_text"))
        by_source: dict[str, list[Any]] = {}
        for _, judgement in collector.children(pair, "judgements", place):
            if not (judgement.get("unrateable") or is_empty(judgement.get("rating"))):
                # An AI judge is a user with no email. An anonymous person's judgement lacks the key.
                is_by_model = judgement.get("user_email", "") is None
                by_source.setdefault(f"{MODEL}:quepid" if is_by_model else collector.source, []).append(
                    judgement["rating"]
                )
        for source, ratings in by_source.items():
            collector.add_mean(place, qid, pair.get("doc_id"), ratings, {"source": source})


def _is_quepid_case(export: Mapping[str, Any]) -> bool:
    """Return whether the export is a Quepid case. RRE's file has `queries` too, but with placeholders."""
    queries = export.get("queries")
    first = queries[0] if isinstance(queries, list) and queries else None
    if not isinstance(first, dict) or "placeholders" in first:
        return False
    return "query_text" in first or ("query" in first and first.keys() <= {"query", "ratings"})


def _read_quepid_case(export: Mapping[str, Any], collector: LabelCollector) -> None:
    """Add the ratings of a Quepid case, of its ratings export or of a snapshot."""
    collector.is_rating_table = True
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
            collector.add_mean(place, qid, doc, filterfalse(is_empty, ratings))


_KEYED_BY_FIELD = re.compile(r"match(_phrase|_phrase_prefix|_bool_prefix)?|term|prefix|fuzzy|wildcard")
_TEXT_KEYS = ("query", "query_text", "model_text")


def _read_rank_eval(export: Mapping[str, Any], collector: LabelCollector) -> None:
    """Add a _rank_eval body's ratings. Each request has a template's params, or a search written out."""
    ambiguous = []
    for place, request in collector.children(export, "requests"):
        qid, params, body = request.get("id"), request.get("params"), request.get("request")
        if isinstance(params, dict) and params:
            text = _query_text_among(params, collector.reading.query_param, collector, place)
            collector.query(place, text, qid, params)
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


def _query_text_among(params: Json, query_param: str | None, collector: LabelCollector, place: str) -> Any:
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


_RRE_LEVELS = ("topics", "query_groups", "queries")


def _is_rre(export: Mapping[str, Any]) -> bool:
    levels = (export[level] for level in _RRE_LEVELS if isinstance(export.get(level), list))
    own_keys = {"placeholders", "relevant_documents", *_RRE_LEVELS}
    has_own_keys = any(isinstance(child, dict) and own_keys & child.keys() for level in levels for child in level)
    return has_own_keys or "relevant_documents" in export


def _read_rre(node: Mapping[str, Any], collector: LabelCollector, place: str, names: Json, inherited: Any) -> None:
    """Add the queries under a node of Rated Ranking Evaluator's ratings, which Quepid writes too.

    They inherit its relevant documents, and its `names` become their fields.
    """
    relevant, query_param = node.get("relevant_documents", inherited), collector.reading.query_param
    level = next((level for level in _RRE_LEVELS if level in node), None)
    if level:
        name_field = {"topics": "topic", "query_groups": "query_group"}.get(level)
        for at, child in collector.children(node, level, place):
            name = child.get("name") or child.get("description")
            child_names = names | {name_field: name} if name_field and name else names
            _read_rre(child, collector, at, child_names, relevant)
        return
    place = place or "top level"
    placeholders = node.get("placeholders")
    if not isinstance(placeholders, dict) or not placeholders:
        raise collector.error(place, "the query has no placeholders. Give its text as placeholders.$query.")
    params = {name.lstrip("$"): value for name, value in placeholders.items()}
    usual_param = "query" if "query" in params else None
    text_param = query_param.lstrip("$") if query_param else usual_param
    text = _query_text_among(params, text_param, collector, place)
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


def _is_llama_index(export: Mapping[str, Any]) -> bool:
    return all(isinstance(export.get(key), Mapping) for key in ("queries", "relevant_docs"))


def _read_llama_index(export: Mapping[str, Any], collector: LabelCollector) -> None:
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


_EXPORTS = FormatTable[Mapping[str, Any], Callable[[Mapping[str, Any], LabelCollector], None] | None](
    [
        (lambda export: bool(_workbench_records(export, "judgmentRatings")), _read_judgment_list),
        (lambda export: isinstance(export.get("query_doc_pairs"), list), _read_quepid_book),
        (_is_quepid_case, _read_quepid_case),
        (lambda export: isinstance(export.get("requests"), list), _read_rank_eval),
        (_is_llama_index, _read_llama_index),
        (_is_rre, partial(_read_rre, place="", names={}, inherited=None)),
    ],
    otherwise=None,
)


def is_export(value: Mapping[str, Any]) -> bool:
    return _EXPORTS.reader_for(value) is not None


def read_export(export: Mapping[str, Any], collector: LabelCollector) -> None:
    if read := _EXPORTS.reader_for(export):
        read(export, collector)
