"""RAG results: each question's retrieved spans, and maybe its answer."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ranktrial.core.records import Json, Query, Span
from ranktrial.core.run import Run
from ranktrial.formats.spans import SpanFaults, source_json
from ranktrial.formats.text.cells import BadValue, number
from ranktrial.formats.text.frames import Origin
from ranktrial.formats.text.json_files import read_object
from ranktrial.formats.text.text_file import TextFile


@dataclass(frozen=True)
class SpanResults:
    run: Run
    answers: dict[str, str]


def read_results(file: TextFile, k: int | None, longest: int | None, need_answers: bool = False) -> SpanResults:
    return parse_results(read_object(file, "search_results", "search results"), file, k, longest, need_answers)


def parse_results(
    results: Mapping[str, Any],
    origin: Origin,
    k: int | None = None,
    longest: int | None = None,
    need_answers: bool = False,
) -> SpanResults:
    faults = SpanFaults(origin)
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
