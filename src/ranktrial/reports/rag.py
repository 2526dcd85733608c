"""The sections and JSON keys of a RAG report: the answers worth reading, the spans missed, and labels not located."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from ranktrial.analysis.findings import Findings, MissedSpan, missed_spans
from ranktrial.comparison.statistics import NOISE
from ranktrial.core.records import Json, Span
from ranktrial.core.scores import Answers
from ranktrial.errors import counted, shorten
from ranktrial.formats.cells import id_from_text
from ranktrial.formats.questions import given_json
from ranktrial.formats.spans import source_json
from ranktrial.reports.blocks import Cell, Column, Paragraph, Section, Table
from ranktrial.reports.tables import figure_cell, query_cell, run_cell
from ranktrial.scoring.spans import overlap, shared

_MOST_ANSWERS = 30
_LONGEST_TEXT = 600


def answer_sections(findings: Findings, on_page: bool) -> Iterator[Section]:
    """Yield the answers worth reading, and then those that the model failed to judge."""
    answers = _answers_by_run(findings)
    if not answers:
        return
    if qids := _worth_reading(findings):
        yield _answers_section(findings, answers, qids)
    rows = []
    for name, generated in answers.items():
        for failure in generated.verdicts.failed if generated.verdicts else ():
            rows.append([query_cell(findings, failure.qid), run_cell(name), Cell(failure.measure), Cell(failure.cause)])
    if rows:
        table = Table([_prose_column(title) for title in ("question", "run", "measure", "cause")], rows)
        note = "These are left out of the means. Run the same command again to retry them."
        yield Section("Not judged", [Paragraph(note), table], key="unjudged")


def _answers_section(findings: Findings, answers: dict[str, Answers], qids: list[str]) -> Section:
    names, primary = list(findings.pair or answers), findings.primary
    columns = [_prose_column("question"), _prose_column("reference")]
    if findings.pair:
        title, order = "Answers whose score changed", "largest change"
        for role in ("baseline", "candidate"):
            columns += [_prose_column(role), Column(f"{role}'s {primary}")]
    else:
        title, order = "Lowest-scoring answers", "lowest"
        columns += [_prose_column("answer"), Column(primary)]
    columns.append(_prose_column("the model's reasons"))
    rows = [_answer_row(findings, qid, names, answers) for qid in qids[:_MOST_ANSWERS]]
    empty = [column.title for index, column in enumerate(columns) if not any(row[index].text for row in rows)]
    shown = f"{_MOST_ANSWERS} of " if len(qids) > _MOST_ANSWERS else ""
    whose = f", from {names[0]} to {names[-1]}" if len(answers) > 2 else ""
    note = f"{shown}{counted(len(qids), 'answer')}, the {order} in {primary} first{whose}."
    return Section(title, [Paragraph(note), Table(columns, rows).without(*empty)], key="answers")


def _prose_column(title: str) -> Column:
    return Column(title, is_text=True, is_prose=True)


def _prose_cell(text: str) -> Cell:
    return Cell(shorten(text, _LONGEST_TEXT))


def _answers_by_run(findings: Findings) -> dict[str, Answers]:
    return {name: run.answers for name, run in findings.runs.items() if run.answers}


def _primary_values(findings: Findings, name: str) -> dict[str, float]:
    """Return a run's primary measure for each query on which it is known."""
    scores = findings.scores[name]
    by_query = zip(scores.qids, scores.values[findings.primary].tolist(), strict=True)
    return {qid: value for qid, value in by_query if not math.isnan(value)}


def _worth_reading(findings: Findings) -> list[str]:
    """Return the queries whose score changed, the largest change first, or one run's below 1, the lowest first."""
    if findings.pair is None:
        values = _primary_values(findings, next(iter(findings.runs)))
        return sorted((qid for qid, value in values.items() if value < 1), key=values.__getitem__)
    before, after = (_primary_values(findings, name) for name in findings.pair)
    changes = {qid: after[qid] - before[qid] for qid in before if qid in after}
    changed = [qid for qid, change in changes.items() if abs(change) > NOISE]
    return sorted(changed, key=lambda qid: (-abs(changes[qid]), changes[qid]))


def _answer_row(findings: Findings, qid: str, names: list[str], answers: dict[str, Answers]) -> list[Cell]:
    question = replace(_prose_cell(findings.text_of(qid)), qid=qid)
    cells = [question, _prose_cell(" | ".join(findings.labels.answers.get(qid, ())))]
    values = {}
    for name in names:
        scores = findings.scores[name]
        values[name] = float(scores.values[findings.primary][scores.qids.index(qid)])
        cells += [_prose_cell(answers[name].texts.get(qid) or "(none)"), figure_cell(values[name])]
    lowest = min(names, key=values.__getitem__)
    claims = answers[lowest].claims_of(qid).get(findings.primary, [])
    reasons = [f"{claim.claim.rstrip('.')}: {claim.reason}" for claim in claims if not claim.supported]
    return [*cells, _prose_cell(" ".join(reasons))]


def answer_judge_json(answers: Answers | None) -> Json:
    """Return the key `answer_judge`, with each claim that a model checked, if one judged the answers."""
    verdicts = answers.verdicts if answers else None
    if verdicts is None:
        return {}
    claims = {}
    for measure, by_query in verdicts.claims.items():
        claims[measure] = {qid: [claim._asdict() for claim in checked] for qid, checked in by_query.items()}
    failed = [failure._asdict() for failure in verdicts.failed]
    return {"answer_judge": {"source": verdicts.source, "failed": failed, "claims": claims}}


def moved_answers_json(findings: Findings) -> Json:
    """Return the key `moved_answers`, if generated answers were compared."""
    answers = _answers_by_run(findings)
    if not findings.pair or not answers:
        return {}
    moved: list[Json] = [{"qid": qid, "question": findings.text_of(qid)} for qid in _worth_reading(findings)]
    for side, name in zip(("before", "after"), findings.pair, strict=True):
        values = _primary_values(findings, name)
        for row in moved:
            row[side] = {"answer": answers[name].texts.get(row["qid"]), "value": values[row["qid"]]}
    return {"moved_answers": moved}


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
        rows, asked = [], next(iter(findings.behaviour.runs.values())).tops
        for qid, given, cause in unlocated:
            question = Cell(shorten(findings.text_of(qid), _LONGEST_EXCERPT), qid=qid if qid in asked else None)
            texts = (given.text or "", given.file or "", cause)
            rows.append([question, *(Cell(shorten(text, _LONGEST_EXCERPT)) for text in texts)])
        columns = [Column(title, is_text=True, is_prose=True) for title in ("question", "quote", "file", "cause")]
        note = f"{counted(len(unlocated), 'label')} cannot be located. Fix each in the dataset, or add its file."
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
