"""RAG datasets: questions, what says where their answers are, and their reference answers."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from ranktrial.core.json_values import as_list
from ranktrial.core.labels import MODEL, Labels
from ranktrial.core.quotes import Quote, TrueSpan, Unlocated
from ranktrial.core.records import IN_MEMORY, Json, Query
from ranktrial.formats.labels.collector import LabelFile
from ranktrial.formats.labels.quote_rows import parse_quote_rows, question_rows
from ranktrial.formats.quote_cells import quote_of, text_in
from ranktrial.formats.rag_files import QUESTIONS_KEY, document_or_rows, is_table
from ranktrial.formats.span_faults import SpanFaults
from ranktrial.formats.spans import has_offsets, parse_span, source_json
from ranktrial.formats.text.cells import BadValue, number
from ranktrial.formats.text.inputs import open_input
from ranktrial.formats.text.origin import Origin
from ranktrial.formats.text.text_file import TextFile

_QUESTION_KEYS = ("question_id", "question", "question_str", "answer", "sources", "unplaced", "rated_chunks")
_LOCATED_FROM_KEY = "placed_from"
"""The key, in a source, of the quote or the file name from which its offsets were located."""


def read_questions(source: Any, encoding: str | None = None) -> LabelFile:
    """Read RAG questions and their labels from a path, a file, a dict, a data frame or rows."""
    source = open_input(source, encoding) if isinstance(source, str | os.PathLike) else source
    file = source if isinstance(source, TextFile) else None
    origin: Origin = file or Origin("the dataset")
    content, origin = (question_rows(source), origin) if is_table(source) else document_or_rows(source, origin)
    if isinstance(content, Mapping) and QUESTIONS_KEY not in content:
        raise origin.error(
            None, "it holds search results, and questions are expected. Are the files in the right order?"
        )
    read = parse_questions(content, origin) if isinstance(content, Mapping) else parse_quote_rows(content, origin)
    return replace(read, origin=file.as_input() if file else IN_MEMORY)


def parse_questions(dataset: Mapping[str, Any], origin: Origin) -> LabelFile:
    """Parse a JSON dataset of `rag_questions`, and report all of its faults at once."""
    faults, spans, queries = SpanFaults(origin), dict[str, list[TrueSpan]](), []
    rated: dict[str, dict[str, float]] = {}
    labels = Labels(rated, spans)
    for qid, entry in faults.entries(dataset, QUESTIONS_KEY):
        own = {key: entry[key] for key in ("quote", "file") if entry.get(key) and not entry.get("sources")}
        truths = []
        for place, source in faults.sources(qid, entry.get("sources") or ([own] if own else []), "sources"):
            try:
                truths.append(_parse_true_span(source))
            except BadValue as fault:
                faults.add(place, fault)
        spans[qid] = list(dict.fromkeys(truths))
        labels.answers[qid] = [str(one) for one in as_list(entry.get("answer")) if one is not None and str(one).strip()]
        try:
            _add_stored_details(labels, qid, entry)
            if chunks := entry.get("rated_chunks"):
                rated[qid] = {doc: number(grade, "rating") for doc, grade in chunks.items()}
        except (BadValue, AttributeError, KeyError, TypeError):
            faults.add(f"question '{qid}'", "'unplaced' or 'rated_chunks' is not as a job writes it. Remove it.")
        text = entry.get("question", entry.get("question_str"))
        if text is not None and str(text).strip():
            taken = {*_QUESTION_KEYS, *own}
            if qid in labels.writers:
                taken.add("source")
            queries.append(Query(qid, str(text), {k: v for k, v in entry.items() if k not in taken}))
    faults.refuse()
    return LabelFile(labels, queries, warnings=origin.warnings)


def _parse_true_span(source: Any) -> TrueSpan:
    if not has_offsets(source):
        quote = quote_of(source) if isinstance(source, str | Mapping) else None
        if quote is None:
            raise BadValue("expected a quote, or file_path, first_character_index and last_character_index.")
        return TrueSpan(given=quote)
    given = source.get(_LOCATED_FROM_KEY)
    if not isinstance(given, Mapping):
        return TrueSpan((parse_span(source),))
    places = tuple(map(parse_span, [source, *as_list(source.get("also_at"))]))
    return TrueSpan(places, quote_of(given), str(source.get("quote") or ""))


def _add_stored_details(labels: Labels, qid: str, entry: Json) -> None:
    """Add what a job stores beside a question: the model that wrote it, and its quotes that were not located."""
    if str(entry.get("source")).startswith(f"{MODEL}:"):
        labels.writers[qid] = entry["source"]
    for one in entry.get("unplaced") or ():
        labels.unlocated.append(Unlocated(qid, Quote(text_in(one["quote"]), text_in(one["file"])), str(one["cause"])))


def questions_json(labels: Labels, queries: Iterable[Query]) -> Json:
    """Return the questions and their labels as the JSON that `parse_questions` reads."""
    texts, unlocated = {query.id: query.text for query in queries}, dict[str, list[Json]]()
    for one in labels.unlocated:
        unlocated.setdefault(one.qid, []).append({**given_json(one.given), "cause": one.cause})
    questions = []
    for qid, truths in (labels.spans or {}).items():
        answers = labels.answers.get(qid, [])
        optional = {
            "answer": answers[0] if len(answers) == 1 else answers,
            "source": labels.writers.get(qid),
            "unplaced": unlocated.get(qid),
            "rated_chunks": labels.qrels.get(qid),
        }
        entry = {"question_id": qid, "question": texts.get(qid), "sources": list(map(_true_span_json, truths))}
        questions.append(entry | {key: value for key, value in optional.items() if value})
    return {QUESTIONS_KEY: questions}


def _true_span_json(truth: TrueSpan) -> Json:
    first, *others = map(source_json, truth.locations)
    details = {"quote": truth.text, "also_at": others, _LOCATED_FROM_KEY: truth.given and given_json(truth.given)}
    return first | {key: value for key, value in details.items() if value}


def given_json(given: Quote) -> Json:
    return {"quote": given.text, "file": given.file}
