"""RAG results: what each question retrieved, as spans or as text, and perhaps its answer."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ranktrial.core.records import Json, Query, Span
from ranktrial.core.run import Run
from ranktrial.errors import InputError, some_of
from ranktrial.formats.cells import BadValue, Origin, id_from_text, identifier, number, query_key
from ranktrial.formats.columns import find_roles, names_by_role, plain_name
from ranktrial.formats.entries import read_entries
from ranktrial.formats.queries import ROLES
from ranktrial.formats.questions import QUESTION, REFERENCE, RETRIEVED_TEXTS, top_rows
from ranktrial.formats.spans import (
    RESULTS_KEY,
    SOURCE_MARKER,
    Rows,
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

_RESULT_ROLES = {
    "id": ROLES["id"],
    "question": QUESTION,
    "sources": (*RETRIEVED_TEXTS, "contexts"),
    "answer": ("response", "actualoutput", "generatedanswer", "answer"),
}
_EXPECTED_RESULTS = (
    f"a JSON object with '{RESULTS_KEY}', or rows of a question with its retrieved_contexts or its answer"
)
Split = Callable[[str], list[str]]
"""A function that separates the contexts which | joins in a text. It needs the files that they are from."""


@dataclass(frozen=True)
class Limits:
    """A grader's limits on the number of sources for a question, and on the characters of a source."""

    k: int | None = None
    longest: int | None = None


@dataclass(frozen=True)
class SpanResults:
    """What a RAG system retrieved and answered for each question."""

    hits: dict[str, list[str]] = field(default_factory=dict)
    """What each question retrieved, as the ids of Spans or of Quotes."""
    answers: dict[str, str] = field(default_factory=dict)
    questions: dict[str, str] = field(default_factory=dict)
    """The text of each question by its id, where the results hold it."""

    @property
    def run(self) -> Run:
        ranked = {qid: [(doc, -float(rank)) for rank, doc in enumerate(ids, 1)] for qid, ids in self.hits.items()}
        return Run.from_hits(ranked)

    def renamed(self, qids: Mapping[str, str]) -> "SpanResults":
        def with_new_ids(by_question: Mapping[str, Any]) -> dict[str, Any]:
            return {qids.get(qid, qid): value for qid, value in by_question.items()}

        return SpanResults(with_new_ids(self.hits), with_new_ids(self.answers), with_new_ids(self.questions))


def results_in(source: Any) -> bool:
    """Return whether a run of unknown kind holds RAG results."""
    names = _first_field_names(source)
    return RESULTS_KEY in names or _are_result_columns(names)


def holds_references(source: Any) -> bool:
    """Return whether the rows have a reference answer beside the generated one, as those of Ragas do."""
    names = _first_field_names(source)
    found = find_roles(names, {"answer": _RESULT_ROLES["answer"], "reference": (*REFERENCE, "answer")})
    return RESULTS_KEY not in names and len(found) == 2


def _first_field_names(source: Any) -> list[Any]:
    """Return the column names or keys at the start of the source, without reading all of a file."""
    if is_table(source):
        rows = top_rows(source)
        return next(filter(_are_result_columns, rows), rows[0] if rows else [])
    if isinstance(source, TextFile) and not source.is_parquet:
        return re.findall(r'"([^"\\]+)"\s*:', source.head())
    if isinstance(source, Run | Iterator):
        return []
    content, _ = document_or_rows(source, Origin("the run"))
    if isinstance(content, Mapping):
        return list(content)
    first = content[0][1] if content else None
    return list(first) if isinstance(first, Mapping) else []


def _are_result_columns(names: Iterable[Any]) -> bool:
    roles = find_roles(names, _RESULT_ROLES).keys()
    return not roles.isdisjoint(["sources", "answer"]) and not roles.isdisjoint(["id", "question"])


def read_results(
    source: Any, limits: Limits = Limits(), need_answers: bool = False, split: Split | None = None
) -> SpanResults:
    """Read RAG results from a file, a dict, a frame or rows. Without `split`, joined contexts stay one text."""
    origin: Origin = source if isinstance(source, TextFile) else Origin("the results")
    if not is_table(source):
        return parse_results(*document_or_rows(source, origin), limits, need_answers, split)
    if not results_in(source):
        raise _wrong_fields_error(_first_field_names(source), origin)
    rows = read_entries(source, {"any": (*ROLES["id"], *QUESTION), **_RESULT_ROLES}, "any", _EXPECTED_RESULTS)
    return parse_results(list(rows), origin, limits, need_answers, split)


def parse_results(
    content: Mapping[str, Any] | Rows, origin: Origin, limits: Limits, need_answers: bool, split: Split | None = None
) -> SpanResults:
    """Check results that have been loaded, and raise one error that lists their faults."""
    faults, results, k = SpanFaults(origin), SpanResults(), limits.k
    if not isinstance(content, Mapping):
        entries = _row_entries(content, faults, split)
    elif RESULTS_KEY not in content:
        raise origin.error(None, f"it holds questions. Expected {_EXPECTED_RESULTS}. Are the files in the right order?")
    else:
        try:
            if k is not None and (stated := number(content.get("k", k), "k")) > k:
                message = f"its k is {content['k']}, over --k {k}. Retrieve fewer, or raise --k."
                faults.add("", message, "--k", int(stated))
        except BadValue as bad_k:
            faults.add("", bad_k)
        entries = faults.entries(content, RESULTS_KEY)
    for qid, entry in entries:
        sources = entry.get("retrieved_sources", entry.get("retrieved_contexts", [] if need_answers else None))
        if k is not None and isinstance(sources, list) and len(sources) > k:
            fault = f"it has {len(sources)} sources, over --k {k}. Keep the first {k}, or raise --k."
            faults.add(f"question '{qid}'", fault, "--k", len(sources))
        results.hits[qid] = list(_source_ids(faults.sources(qid, sources, "retrieved_sources"), limits.longest, faults))
        answer = entry.get("answer")
        if isinstance(answer, str | int | float):
            results.answers[qid] = text_in(answer) or ""
        elif need_answers and answer is not None:
            faults.add(f"question '{qid}'", "its answer is not text. Give one string.")
        question = entry.get("question_str", entry.get("question"))
        if isinstance(question, str) and question.strip():
            results.questions[qid] = text_in(question) or ""
    if need_answers and not results.answers:
        faults.add("", "no result has an 'answer'. Add them, or score the sources with evaluate-spans.")
    faults.refuse()
    return results


def _source_ids(sources: Iterable[tuple[str, Any]], longest: int | None, faults: SpanFaults) -> Iterator[str]:
    for place, source in sources:
        try:
            if has_offsets(source) or not isinstance(source, str | Mapping):
                span = parse_span(source)
                doc, length = span.id, span.length
            elif (quote := quote_of(source)) and quote.text is not None:
                doc, length = quote.id, len(quote.text)
            else:
                raise BadValue("expected a text, or file_path, first_character_index and last_character_index.")
        except BadValue as fault:
            faults.add(place, fault)
            continue
        if longest is not None and length > longest:
            cause = f"the span has {length} characters, over --max-context-length {longest}"
            faults.add(place, f"{cause}. Shorten it, or raise that.", "--max-context-length", length)
        yield doc


def _wrong_fields_error(names: list[Any], origin: Origin) -> InputError:
    found = some_of(names, 12) or "no row"
    return origin.error(None, f"it has {found}. Expected {_EXPECTED_RESULTS}. Are the files in the right order?")


def _row_entries(rows: Rows, faults: SpanFaults, split: Split | None) -> Iterator[tuple[str, Json]]:
    """Yield each row's question id, and the row in the shape of an entry of `search_results`."""
    names = list(dict.fromkeys(name for _, row in rows if isinstance(row, Mapping) for name in row))
    if not _are_result_columns(names):
        raise _wrong_fields_error(names, faults.origin)
    columns, seen = names_by_role(names, _RESULT_ROLES), set()
    for line, row in rows:
        cells = {role: row.get(name) for role, name in columns.items()} if isinstance(row, Mapping) else {}
        try:
            if "id" in columns:
                qid = query_key(identifier(cells.get("id"), "question's id"))
            else:
                qid = id_from_text(identifier(cells.get("question"), "question").strip())
            if qid in seen:
                raise BadValue(f"the question '{qid}' repeats. Keep one row for it.")
            seen.add(qid)
            entry = {"question": cells.get("question"), "answer": cells.get("answer")}
            sources = [one for one in listed(cells.get("sources"), True) if isinstance(one, Mapping) or text_in(one)]
            if split and plain_name(columns.get("sources")) == "retrievalcontext" and is_joined(cells.get("sources")):
                sources = list(_joined_contexts(cells["sources"], split))
            yield qid, entry | ({"retrieved_sources": sources} if "sources" in columns else {})
        except BadValue as fault:
            faults.add(f"{faults.origin.unit} {line}", fault)


def _joined_contexts(cell: Any, split: Split) -> Iterator[str]:
    """Yield the contexts in a cell that DeepEval saved, each with the marker of its file if it has one."""
    for part in re.split(r"\|(?=deepeval_source=)", cell):
        marker = SOURCE_MARKER.match(part)
        prefix = marker[0] if marker else ""
        first, *others = split(part.removeprefix(prefix))
        yield from (prefix + first, *others)


def results_json(retrieved: Mapping[str, Sequence[Span]], queries: Sequence[Query], k: int) -> Json:
    """Return each question's first `k` spans in the format that `read_results` reads."""
    results = []
    for query in queries:
        sources = list(map(source_json, retrieved[query.id][:k]))
        results.append({"question_id": query.id, "question_str": query.text, "retrieved_sources": sources})
    return {"k": k, RESULTS_KEY: results}
