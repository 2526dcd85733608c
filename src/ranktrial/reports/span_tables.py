"""The true spans that a run missed, beside what it retrieved, and the labels that could not be located."""

from collections.abc import Iterator, Sequence

from ranktrial.analysis.findings import Findings
from ranktrial.analysis.missed_spans import MissedSpan, missed_spans
from ranktrial.core.records import Json, Span
from ranktrial.errors import counted, shorten
from ranktrial.formats.labels.span_questions import given_json
from ranktrial.formats.spans import source_json
from ranktrial.formats.text.query_keys import id_from_text
from ranktrial.reports.blocks import Cell, Column, Paragraph, Section, Table
from ranktrial.scoring.span_matches import overlap, shared

_MOST_MISSES = 50
_LONGEST_EXCERPT = 300
_CHARACTERS_BEFORE_AN_OVERLAP = 60


def span_sections(findings: Findings, on_page: bool) -> Iterator[Section]:
    """Yield the true spans that were missed, and then the labels that were not found in the files."""
    if missed := missed_spans(findings):
        note = f"{counted(len(missed), 'true span')} missed by {findings.primary}."
        if len(missed) > _MOST_MISSES:
            note += f" The first {_MOST_MISSES} are shown; metrics.json has all."
        if any(miss.true_text for miss in missed):
            note += " The text that a true span shares with its nearest hit is marked."
        else:
            note += " To see their text, give the folder as --corpus."
        note += " Overlap is intersection over union."
        yield Section("Missed", [Paragraph(note), _missed_table(missed[:_MOST_MISSES])], key="missed")
    if unlocated := findings.labels.unlocated:
        rows = []
        for qid, given, cause in unlocated:
            texts = (findings.text_of(qid), given.text or "", given.file or "", cause)
            rows.append([Cell(shorten(text, _LONGEST_EXCERPT)) for text in texts])
        columns = [Column(title, is_text=True, is_prose=True) for title in ("question", "quote", "file", "cause")]
        note = f"{counted(len(unlocated), 'label')} left out. Fix each in the dataset, or add its file."
        yield Section("Not located", [Paragraph(note), Table(columns, rows)], key="unplaced")


def _missed_table(missed: Sequence[MissedSpan]) -> Table:
    rows = []
    for miss in missed:
        if miss.nearest:
            rank, hit = miss.nearest
            nearest = f"{hit.id} at rank {rank}, overlap {overlap(miss.truth, hit):.2f}"
        else:
            hit = miss.first_hit or Span("", 0, 0)
            nearest = f"another file: {hit.id}" if miss.first_hit else "nothing retrieved"
        rows.append(
            [
                Cell(miss.qid, qid=miss.qid),
                Cell(shorten(miss.question or "", 120), qid=miss.qid),
                Cell(miss.truth.id),
                _excerpt(miss.true_text or "", miss.truth, hit),
                Cell(nearest),
                _excerpt(miss.retrieved_text or "", hit, miss.truth),
            ]
        )
    titles = ("id", "question", "true span", "should be found", "nearest", "retrieved")
    columns = [Column(title, is_text=True, is_prose=title in ("should be found", "retrieved")) for title in titles]
    has_content = {
        "id": any(miss.qid != id_from_text(miss.question or "") for miss in missed),
        "should be found": any(miss.true_text for miss in missed),
        "retrieved": any(miss.retrieved_text for miss in missed),
    }
    return Table(columns, rows).keeping(lambda column: has_content.get(column.title, True))


def _excerpt(text: str, span: Span, other: Span) -> Cell:
    """Return an excerpt of a span's text, which shows and highlights what it shares with the other span."""
    length = shared(span, other)
    start = max(0, other.start - span.start) if length else 0
    if start + length <= _LONGEST_EXCERPT or not _CHARACTERS_BEFORE_AN_OVERLAP < start < len(text):
        return Cell(shorten(text, _LONGEST_EXCERPT), highlight=(start, start + length))
    excerpt = "\u2026" + shorten(text[start - _CHARACTERS_BEFORE_AN_OVERLAP :], _LONGEST_EXCERPT)
    start = 1 + _CHARACTERS_BEFORE_AN_OVERLAP
    return Cell(excerpt, highlight=(start, start + length))


def spans_json(findings: Findings) -> Json:
    """Return the keys `missed` and `unplaced`, where the labels are spans or quotes."""
    result: Json = {}
    missed, unlocated = missed_spans(findings), findings.labels.unlocated
    if missed is not None:
        result["missed"] = [_missed_json(miss) for miss in missed]
    if findings.labels.has_quotes or unlocated:
        result["unplaced"] = [
            {"question_id": qid, **given_json(given), "cause": cause} for qid, given, cause in unlocated
        ]
    return result


def _missed_json(miss: MissedSpan) -> Json:
    nearest = None
    if miss.nearest:
        rank, hit = miss.nearest
        nearest = {**source_json(hit), "rank": rank, "overlap": overlap(miss.truth, hit)}
    return {
        "question_id": miss.qid,
        "question": miss.question,
        "source": source_json(miss.truth),
        "nearest": nearest,
        "first_hit": miss.first_hit and source_json(miss.first_hit),
        "true_text": miss.true_text,
        "retrieved_text": miss.retrieved_text,
    }
