"""RAG datasets: questions, the offsets, quotes or files that locate their answers, and their reference answers.

They come as one JSON object, or as the rows of a spreadsheet or a Ragas test set.
"""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import cycle
from typing import Any

from ranktrial.core.labels import HUMAN, MODEL, Labels, source_named
from ranktrial.core.records import IN_MEMORY, Json, Query, Quote, TrueSpan, Unlocated, as_list
from ranktrial.errors import InputError, some_of
from ranktrial.formats import limits
from ranktrial.formats.cells import BadValue, Origin, identifier, number
from ranktrial.formats.columns import DOC_ID, LABEL, QUERY_TEXT, find_roles, names_by_role, plain_name
from ranktrial.formats.entries import read_entries, sampled_lines
from ranktrial.formats.id_lists import RELEVANT
from ranktrial.formats.inputs import open_input
from ranktrial.formats.label_collector import LabelFile
from ranktrial.formats.queries import ROLES, parse_queries, query_entries
from ranktrial.formats.spans import (
    FILE,
    QUESTIONS_KEY,
    SpanFaults,
    document_or_rows,
    has_offsets,
    is_joined,
    is_table,
    listed,
    parse_span,
    quote_of,
    source_json,
    text_in,
)
from ranktrial.formats.text_file import TextFile

QUESTION = (*QUERY_TEXT, "questionstr", "input", "prompt", "text")
REFERENCE = ("reference", "groundtruth", "groundtruths", "referenceanswer", "expectedanswer", "expectedoutput")
RETRIEVED_TEXTS = ("retrievedcontexts", "retrievedsources", "retrievalcontext", "retrievedchunks")
_QUOTES = ("quotes", "referencecontexts", "groundtruthcontexts", "references")
_QUOTE = (
    "quote", "quote1", *_QUOTES, "referencecontext", "groundtruthcontext", "evidence", "excerpt", "snippet", "passage",
)  # fmt: skip
_CONTEXT = ("contexts", "context")
_QUESTION_ROLES = {
    "id": ROLES["id"],
    "question": QUESTION,
    "quote": (*_QUOTE, *_CONTEXT),
    "file": (*FILE, "files", "corpusid"),
    "answer": (*REFERENCE, "answer", "answers"),
    "source": ("source",),
    "ragas": ("synthesizername", "evolutiontype"),
}
_LABEL_ROLES = ("quote", "file", "answer")
_NUMBERED_QUOTE = re.compile(r"quote\d+")
_LIST_COLUMNS = {*_QUOTES, *_CONTEXT, "files", "answers", "groundtruths"}
_NOT_QUERY_FIELDS = {*RETRIEVED_TEXTS, *_CONTEXT, "answer", "response", "firstcharacterindex", "lastcharacterindex"}


def _columns_of(names: Sequence[Any]) -> dict[str, Any]:
    """Return the columns' names by role. Beside a reference and an answer, bare contexts are search results."""
    plain = set(map(plain_name, names))
    has_results = not plain.isdisjoint(["answer", "response"]) and not plain.isdisjoint(REFERENCE)
    roles = _QUESTION_ROLES | ({"quote": _QUOTE} if has_results else {})
    return names_by_role(names, roles)


def holds_quotes(names: Iterable[Any]) -> bool:
    """Return whether a label file with these columns holds quotes or answers, and not graded documents."""
    names = list(names)
    columns = _columns_of(names)
    grades_documents = find_roles(names, {"any": (*LABEL, "score", "answers", *RELEVANT)})
    has_ids = "quote" not in columns and find_roles(names, {"any": DOC_ID})
    return "question" in columns and not (grades_documents or has_ids or columns.keys().isdisjoint(_LABEL_ROLES))


def top_rows(file: TextFile) -> list[list[str]]:
    """Return the lines that may be a table's header, roughly split into cells."""
    return [re.split("[\t,;|]", line.strip()) for line in sampled_lines(file)[: limits.HEADER_LINES]]


def header_in(file: TextFile) -> list[str]:
    """Return the header that names a quote, a file or an answer, or no cells if there is none.

    Below the first line it must name the question too, since it might be a row otherwise.
    """
    for index, cells in enumerate(top_rows(file)):
        columns = _columns_of(cells)
        if len(cells) > 1 and not columns.keys().isdisjoint(_LABEL_ROLES) and (index == 0 or "question" in columns):
            return cells
    return []


def question_rows(file: TextFile) -> list[tuple[int, Json]]:
    """Return the rows of a table of questions. Without a header for quotes or answers, they are bare queries."""
    header = header_in(file)
    if not header:
        return list(query_entries(file))
    if "question" not in _columns_of(header):
        raise _no_question_error(header, file)
    return list(read_entries(file, _QUESTION_ROLES, "question", "a header that names the question and its quote"))


def _no_question_error(names: Iterable[Any], origin: Origin) -> InputError:
    return origin.error(None, f"no field is named question (found: {some_of(names, 12)}). Rename one.")


def parse_quote_rows(rows: Sequence[tuple[int, Any]], origin: Origin) -> LabelFile:
    """Turn rows of a question with a quote, a file or an answer into labels.

    The rows of one question add up, so each of its quotes is to be found.
    """
    if not rows:
        raise origin.error(None, "it holds no question. Check that whatever wrote it finished.")
    for line, row in rows:
        if not isinstance(row, Mapping):
            raise origin.error(line, "expected an object with a question. Fix or remove it.")
    names = list(dict.fromkeys(name for _, row in rows for name in row))
    columns = _columns_of(names)
    if "question" not in columns:
        raise _no_question_error(names, origin)
    own = [name for role, name in columns.items() if role != "ragas"]
    more_quotes = [name for name in names if name not in own and _NUMBERED_QUOTE.fullmatch(plain_name(name))]
    own += more_quotes
    fields = [name for name in names if name not in own and plain_name(name) not in _NOT_QUERY_FIELDS]
    labels, firsts = Labels(spans={}), dict[str, tuple[int, Query]]()
    for line, row in rows:
        try:
            question = identifier(row.get(columns["question"]), "question").strip()
            entry = {"id": row.get(columns["id"])} if "id" in columns else {}
            [(query, _)] = parse_queries([(line, {**entry, "text": question})], origin)
            query = replace(query, fields={name: row[name] for name in fields if name in row})
            at, first = firsts.setdefault(query.id, (line, query))
            if first.text != question:
                raise BadValue(f"the id '{query.id}' has another question on {origin.unit} {at}. Give each its own.")
            _add_quote_row(labels, query.id, row, columns, more_quotes)
        except BadValue as fault:
            raise origin.error(line, str(fault)) from None
    return LabelFile(labels, [query for _, query in firsts.values()])


def _add_quote_row(
    labels: Labels, qid: str, row: Mapping[Any, Any], columns: Mapping[str, Any], more_quotes: list[Any]
) -> None:
    def cells(role: str) -> list[Any]:
        return listed(row.get(columns[role]), plain_name(columns[role]) in _LIST_COLUMNS) if role in columns else []

    assert labels.spans is not None
    # In LangChain, the source is a file. In a label file, it is who gave the label.
    sources = [text for text in map(text_in, cells("source")) if text]
    named = [source_named(text, "") for text in sources]
    writers = [source for source in named if source.partition(":")[0] in (HUMAN, MODEL)]
    files = list(filter(None, map(text_in, cells("file")))) if "file" in columns or writers else sources
    quotes = list(filter(None, map(quote_of, [*cells("quote"), *map(row.get, more_quotes)])))
    is_deepevals = [plain_name(columns.get(role)) for role in ("question", "quote")] == ["input", "context"]
    may_be_several = is_deepevals and is_joined(row.get(columns["quote"]))
    truths = [TrueSpan(given=quote, may_be_several=may_be_several) for quote in _with_files(quotes, files)]
    labels.spans[qid] = list(dict.fromkeys([*labels.spans.get(qid, ()), *truths]))
    answers = filter(None, map(text_in, cells("answer")))
    labels.answers[qid] = list(dict.fromkeys([*labels.answers.get(qid, ()), *answers]))
    writer = HUMAN
    if writers:
        writer = writers[0]
    elif any(map(text_in, cells("ragas"))):
        writer = f"{MODEL}:ragas"
    by = row.get("query_by")  # LlamaIndex names the question's writer here.
    if isinstance(by, Mapping) and by.get("type") == "ai":
        writer = f"{MODEL}:{by.get('model_name') or 'unnamed'}"
    if writer != HUMAN:
        labels.writers[qid] = writer


def _with_files(quotes: list[Quote], files: list[str]) -> list[Quote]:
    """Give each quote its file, if there is one file for all or one for each. Files alone stand for themselves."""
    if not quotes:
        return [Quote(None, file) for file in files]
    if len(files) not in (1, len(quotes)):
        return quotes
    return [Quote(quote.text, quote.file or file) for quote, file in zip(quotes, cycle(files))]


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
    return LabelFile(labels, queries)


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
