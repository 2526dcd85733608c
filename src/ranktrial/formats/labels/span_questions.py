"""RAG datasets: questions, their true spans and their reference answers."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from ranktrial.core.labels import Labels
from ranktrial.core.records import Json, Query
from ranktrial.formats.labels.collector import LabelFile
from ranktrial.formats.spans import SpanFaults, source_json
from ranktrial.formats.text.frames import Origin
from ranktrial.formats.text.json_files import read_object
from ranktrial.formats.text.text_file import TextFile

_QUESTION_KEYS = ("question_id", "question", "question_str", "answer", "sources")


def read_questions(file: TextFile) -> LabelFile:
    return replace(parse_questions(read_object(file, "rag_questions", "a RAG dataset"), file), origin=file.as_input())


def parse_questions(dataset: Mapping[str, Any], origin: Origin) -> LabelFile:
    faults = SpanFaults(origin)
    spans, answers, queries = {}, {}, []
    for qid, entry in faults.entries(dataset, "rag_questions"):
        spans[qid] = list(dict.fromkeys(faults.spans(qid, entry.get("sources") or [], "sources")))
        given = entry.get("answer")
        listed = given if isinstance(given, list) else [given]
        answers[qid] = [str(answer) for answer in listed if answer is not None and str(answer).strip()]
        text = entry.get("question", entry.get("question_str"))
        if text is not None and str(text).strip():
            queries.append(Query(qid, str(text), {k: v for k, v in entry.items() if k not in _QUESTION_KEYS}))
    faults.refuse()
    return LabelFile(Labels(spans=spans, answers=answers), queries, warnings=origin.warnings)


def questions_json(labels: Labels, queries: Iterable[Query]) -> Json:
    texts = {query.id: query.text for query in queries}
    questions = [
        {"question_id": qid, "question": texts.get(qid), "sources": list(map(source_json, spans))}
        for qid, spans in (labels.spans or {}).items()
    ]
    return {"rag_questions": questions}
