"""The true spans that a run does not find within the primary cutoff."""

from dataclasses import dataclass

from ranktrial.analysis.findings import Findings
from ranktrial.core.records import Span
from ranktrial.scoring.measures import parse_measure
from ranktrial.scoring.span_matches import spans_of


@dataclass(frozen=True)
class MissedSpan:
    qid: str
    question: str | None
    truth: Span
    nearest: tuple[int, Span] | None
    """Its rank too. None where nothing came from the right file."""
    first_hit: Span | None
    true_text: str | None
    retrieved_text: str | None
    """Of the nearest, or else of the first hit."""


def missed_spans(findings: Findings) -> list[MissedSpan] | None:
    """Describe the true spans that a run missed. This applies only to findings of one run on spans."""
    scores, spans = next(iter(findings.scores.values())), next(iter(findings.runs.values())).spans
    if findings.pair or spans is None or scores.conventions.labels != "spans":
        return None
    primary, missed = parse_measure(findings.primary), []
    for qid in scores.qids:
        retrieved = spans_of(scores.lists[qid].top)
        question = findings.queries[qid].text if qid in findings.queries else None
        seen, first = spans.matcher.seen_by(primary, retrieved), retrieved[0] if retrieved else None
        judged = spans.matcher.judged(qid, seen)
        for found in spans.matcher.finds(qid, seen) if len(judged.hits) < len(judged.labels) else ():
            if not found.rank:
                close = spans.matcher.nearest(found.location, retrieved)
                shown = close[1] if close else first
                texts = spans.text_of(found), shown and spans.texts.get(shown.id)
                missed.append(MissedSpan(qid, question, found.location, close, first, *texts))
    return missed
