"""What is labelled as right, but no search could find."""

from collections.abc import Collection

from ranktrial.core.records import Span
from ranktrial.core.scores import CONTAINS
from ranktrial.errors import counted, some_of
from ranktrial.scoring.span_matches import SpanMatcher, shared


def absent_documents(relevant: list[str], present: Collection[str], id_setting: str) -> list[str]:
    """Warn of the relevant documents that are not in the index."""
    absent = [doc for doc in relevant if doc not in present]
    if not absent:
        return []
    advice = "No search can find them."
    if len(absent) == len(relevant):
        found = f" The index has ids like {some_of(list(present)[:3])}." if present else ""
        advice = f"Is {id_setting} the field that the judgments name?{found}"
    return [
        f"The index lacks {len(absent):,} of {counted(len(relevant), 'relevant document')}: {some_of(absent)}. {advice}"
    ]


def unreachable_spans(matcher: SpanMatcher, chunks: dict[str, list[Span]]) -> list[str]:
    """Warn of true spans that no chunk can match. `chunks` holds those of each indexed file that a span names."""
    outside, missed, total = [], [], 0
    for qid, truths in matcher.truths.items():
        total += len(truths)
        locations = [location for truth in truths for location in truth.locations]
        near = [chunk for location in locations for chunk in chunks.get(location.path, ()) if shared(location, chunk)]
        for found in matcher.finds(qid, list(dict.fromkeys(near))):
            if not any(location.path in chunks for location in found.truth.locations):
                outside.append(found.location.path)
            elif not found.rank:
                missed.append(found.location.id)
    warnings, rules = [], matcher.conventions
    if outside:
        warnings.append(
            f"No chunk can match {len(outside):,} of {counted(total, 'true span')}, whose files are not indexed "
            f"({some_of(dict.fromkeys(outside), 3)}). Paths start at dataset.root; check it, include and exclude."
        )
    if missed:
        cause = (
            "no chunks hold all of it. Try metrics.match=iou."
            if rules.match == CONTAINS
            else f"none overlaps by more than {rules.min_overlap:g} (metrics.min_overlap). "
            "To count a chunk that holds a short span, set metrics.match=contains; or try another chunking.size."
        )
        warnings.append(
            f"No chunk can match {len(missed):,} of {counted(total, 'true span')} ({some_of(missed, 3)}): {cause}"
        )
    return warnings
