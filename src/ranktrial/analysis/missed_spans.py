"""The true spans that a run does not find within the primary cutoff."""

from dataclasses import dataclass

from ranktrial.analysis.findings import Findings
from ranktrial.core.records import Span
from ranktrial.scoring.spans import nearest, overlap, spans_of
from ranktrial.scoring.spellings import parse_measure


@dataclass(frozen=True)
class MissedSpan:
    qid: str
    question: str | None
    truth: Span
    nearest: tuple[int, Span] | None
    """Its rank too. None where nothing came from the right file."""
    first_hit: Span | None


def missed_spans(findings: Findings) -> list[MissedSpan] | None:
    """None unless the findings are one run's, on spans."""
    scores = next(iter(findings.scores.values()))
    if findings.pair or scores.conventions.labels != "spans":
        return None
    k, needed = parse_measure(findings.primary).k, scores.conventions.min_overlap
    missed = []
    for qid in scores.qids:
        retrieved = spans_of(scores.lists[qid].top)
        question = findings.queries[qid].text if qid in findings.queries else None
        missed += [
            MissedSpan(qid, question, truth, nearest(truth, retrieved), retrieved[0] if retrieved else None)
            for truth in (findings.labels.spans or {})[qid]
            if all(overlap(truth, span) <= needed for span in retrieved[:k])
        ]
    return missed
