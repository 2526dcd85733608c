"""What is labelled as right, but no search could find."""

from collections.abc import Collection

from ranktrial.core.records import Span
from ranktrial.errors import counted, some_of
from ranktrial.scoring.spans import overlap


def absent_documents(relevant: list[str], present: Collection[str], id_setting: str) -> list[str]:
    absent = [doc for doc in relevant if doc not in present]
    if not absent:
        return []
    mend = "No search can find them."
    if len(absent) == len(relevant):
        found = f" The index has ids like {some_of(list(present)[:3])}." if present else ""
        mend = f"Is {id_setting} the field that the judgments name?{found}"
    return [
        f"The index lacks {len(absent):,} of {counted(len(relevant), 'relevant document')}: {some_of(absent)}. {mend}"
    ]


def unreachable_spans(truth: dict[str, list[Span]], chunks: dict[str, list[Span]], min_overlap: float) -> list[str]:
    """`chunks` holds those of the indexed files that the true spans name."""
    spans = [span for listed in truth.values() for span in listed]
    warnings = []
    if outside := [span.path for span in spans if span.path not in chunks]:
        warnings.append(
            f"No chunk can match {len(outside):,} of {counted(len(spans), 'true span')}, whose files are not indexed "
            f"({some_of(dict.fromkeys(outside), 3)}). Paths start at dataset.root; check it, include and exclude."
        )
    missed = [s.id for s in spans if s.path in chunks and all(overlap(s, c) <= min_overlap for c in chunks[s.path])]
    if missed:
        warnings.append(
            f"No chunk can match {len(missed):,} of {counted(len(spans), 'true span')} ({some_of(missed, 3)}): "
            f"none overlaps by more than {min_overlap:g}. Try another chunking.size."
        )
    return warnings
