"""An audit in a report: the ratings that give the verdict, and the mark on every figure that they did not correct."""

from collections.abc import Iterator
from dataclasses import replace

from ranktrial.analysis.findings import Findings
from ranktrial.errors import counted, shorten
from ranktrial.reports.blocks import Cell, Column, Paragraph, Section, Table, View
from ranktrial.reports.runs import short_names
from ranktrial.reports.tables import count_cell, query_cell
from ranktrial.reports.verdicts import unaudited_labels

_MOST_ON_PAGE, _MOST_IN_TEXT = 1000, 10


def ratings_section(findings: Findings, on_page: bool) -> Iterator[Section]:
    """Yield people's ratings beside the earlier labels, with the pairs on which they differ most first."""
    audit, qrels = findings.audit, findings.labels.qrels
    if audit is None:
        return
    people_top = max(audit.ratings.values()) or 1
    earlier_top = findings.labels.scale.top or max(findings.labels.grades(), default=1) or 1
    earlier = {(qid, doc): qrels.get(qid, {}).get(doc) for qid, doc in audit.ratings}
    pairs = sorted(
        earlier, key=lambda pair: -abs(audit.ratings[pair] / people_top - (earlier[pair] or 0) / earlier_top)
    )
    most, rows = _MOST_ON_PAGE if on_page else _MOST_IN_TEXT, []
    for qid, doc in pairs[:most]:
        label, rating = earlier[qid, doc], audit.ratings[qid, doc]
        rows.append(
            [
                query_cell(findings, qid, View(candidate=audit.candidate)),
                Cell(shorten(findings.titles.get(doc) or doc)),
                *(_rank_cell(findings, name, qid, doc) for name in (audit.baseline, audit.candidate)),
                Cell(f"{rating:.3g}", rating),
                Cell("unjudged") if label is None else Cell(f"{label:.3g}", label),
            ]
        )
    titles = ["rank before", "rank after", "people", "earlier label"]
    table = Table([Column("query", is_text=True), Column("document", is_text=True), *map(Column, titles)], rows)
    shown = f"{most:,} of " if len(pairs) > most else ""
    whose = f", with {short_names(findings)[audit.candidate]}" if len(findings.runs) > 2 else ""
    note = f"{shown}{counted(len(pairs), 'pair')}{whose}. Those furthest from {unaudited_labels(findings)} come first."
    yield Section("People's ratings", [Paragraph(note), table], key="ratings")


def _rank_cell(findings: Findings, name: str, qid: str, doc: str) -> Cell:
    listed = findings.runs[name].scores.asked.get(qid)
    return count_cell(listed.top.index(doc) + 1) if listed and doc in listed.top else Cell()


def marked_as_unaudited(section: Section, findings: Findings) -> Section:
    """Mark a section of figures that an audit did not correct, and fold it if they lead to another verdict."""
    if findings.audit is None or findings.comparison is None:
        return section
    caveat = f"on {unaudited_labels(findings)}, not audited"
    return replace(section, caveat=caveat, brief=False, is_folded=findings.is_overturned and section.widget is None)
