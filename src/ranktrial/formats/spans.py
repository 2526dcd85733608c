"""RAG datasets and results, whose sources are character spans."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ranktrial.errors import InputError, counted
from ranktrial.formats.cells import BadValue, identifier, number
from ranktrial.formats.in_memory import Origin
from ranktrial.formats.json_files import read_object
from ranktrial.formats.text import TextFile
from ranktrial.model import Run
from ranktrial.records import Json, Judgments, Query, Span

_QUESTION_KEYS = ("question_id", "question", "question_str", "answer", "sources")
_LARGEST_OFFSET = 10**14


@dataclass(frozen=True)
class SpanResults:
    run: Run
    answers: dict[str, str]


class _Faults:
    """Collects every fault of a file, so that one pass mends them all."""

    def __init__(self, origin: Origin) -> None:
        self.origin = origin
        self.found: list[str] = []

    def entries(self, document: Mapping[str, Any], key: str) -> Iterator[tuple[str, Json]]:
        listed, seen = document[key], set()
        if not isinstance(listed, list) or not listed:
            raise self.origin.error(None, f"'{key}' must be a list with at least one question.")
        for place, entry in enumerate(listed):
            try:
                qid = identifier(entry.get("question_id") if isinstance(entry, dict) else None, "question_id")
            except BadValue as fault:
                self.found.append(f"{key}[{place}]: {fault}")
                continue
            if qid in seen:
                self.found.append(f"question '{qid}': its id repeats at {key}[{place}]. Keep one.")
            seen.add(qid)
            yield qid, entry

    def spans(self, qid: str, sources: Any, key: str, longest: int | None = None) -> list[Span]:
        if not isinstance(sources, list):
            self.found.append(f"question '{qid}': '{key}' is missing or is no list. Give one, even if empty.")
            return []
        spans = []
        for place, source in enumerate(sources):
            try:
                spans.append(_span(source, longest))
            except BadValue as fault:
                self.found.append(f"question '{qid}', {key}[{place}]: {fault}")
        return spans

    def refuse(self) -> None:
        if len(self.found) == 1:
            raise self.origin.error(None, self.found[0])
        if self.found:
            raise InputError("\n  ".join([f"{self.origin.name} has {counted(len(self.found), 'fault')}:", *self.found]))


def _span(source: Any, longest: int | None) -> Span:
    if not isinstance(source, dict):
        raise BadValue("expected file_path, first_character_index and last_character_index.")
    start, end = (number(source.get(key), key) for key in ("first_character_index", "last_character_index"))
    if not (start.is_integer() and end.is_integer()) or max(start, end) > _LARGEST_OFFSET:
        raise BadValue(f"the span {start:g} to {end:g} is not in whole characters of a file.")
    span = Span(identifier(source.get("file_path"), "file_path"), int(start), int(end))
    if min(start, end) < 0:
        raise BadValue(f"the span {span.start} to {span.end} is negative. Count from 0.")
    if end < start:
        raise BadValue(f"the span {span.start} to {span.end} is reversed. Swap its ends.")
    if longest is not None and span.length > longest:
        raise BadValue(f"the span has {span.length} characters, over --max-context-length {longest}. Shorten it.")
    return span


def read_questions(file: TextFile) -> Judgments:
    return parse_questions(read_object(file, "rag_questions", "a RAG dataset"), file)


def parse_questions(dataset: Mapping[str, Any], origin: Origin) -> Judgments:
    faults = _Faults(origin)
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
    return Judgments(spans=spans, answers=answers, queries=queries)


def read_results(file: TextFile, k: int | None, longest: int | None, need_answers: bool = False) -> SpanResults:
    return parse_results(read_object(file, "search_results", "search results"), file, k, longest, need_answers)


def parse_results(
    results: Mapping[str, Any],
    origin: Origin,
    k: int | None = None,
    longest: int | None = None,
    need_answers: bool = False,
) -> SpanResults:
    faults = _Faults(origin)
    try:
        if k is not None and number(results.get("k", k), "k") > k:
            raise BadValue(f"its k is {results['k']}, over --k {k}. Retrieve fewer, or raise --k.")
    except BadValue as fault:
        faults.found.append(str(fault))
    hits, answers = {}, {}
    for qid, entry in faults.entries(results, "search_results"):
        sources = entry.get("retrieved_sources", [] if need_answers else None)
        if k is not None and isinstance(sources, list) and len(sources) > k:
            faults.found.append(f"question '{qid}': it has {len(sources)} sources, over --k {k}. Keep the first {k}.")
        spans = faults.spans(qid, sources, "retrieved_sources", longest)
        hits[qid] = [(span.id, -float(rank)) for rank, span in enumerate(spans, 1)]
        if isinstance(answer := entry.get("answer"), str | int | float):
            answers[qid] = str(answer)
        elif need_answers and answer is not None:
            faults.found.append(f"question '{qid}': its answer is not text. Give one string.")
    if need_answers and not answers:
        faults.found.append("no result has an 'answer'. Add them, or score the sources with evaluate-spans.")
    faults.refuse()
    return SpanResults(Run.from_hits(hits), answers)


def source_json(span: Span) -> Json:
    return {"file_path": span.path, "first_character_index": span.start, "last_character_index": span.end}


def results_json(retrieved: Mapping[str, Sequence[Span]], queries: Sequence[Query], k: int) -> Json:
    results = [
        {
            "question_id": q.id,
            "question_str": q.text,
            "retrieved_sources": list(map(source_json, retrieved[q.id][:k])),
        }
        for q in queries
    ]
    return {"k": k, "search_results": results}


def questions_json(judgments: Judgments) -> Json:
    texts = {query.id: query.text for query in judgments.queries}
    questions = [
        {"question_id": qid, "question": texts.get(qid), "sources": list(map(source_json, spans))}
        for qid, spans in (judgments.spans or {}).items()
    ]
    return {"rag_questions": questions}
