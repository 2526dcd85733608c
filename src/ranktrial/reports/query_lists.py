"""The sections about one candidate and one measure: its segments, and the lists of queries worth a look.

Text has them for the verdict's candidate and measure. On the page they follow the reader's choice.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ranktrial.analysis.findings import Findings
from ranktrial.comparison.behaviour import JACCARD, RBO
from ranktrial.errors import counted, shorten
from ranktrial.reports.blocks import Block, Cell, Column, Paragraph, Section, Table, signed, tone_of
from ranktrial.reports.runs import short_names
from ranktrial.reports.tables import CHANGE, behaviour_by_segment, count_cell, figure_cell, query_cell, segments_table
from ranktrial.scoring.measures import ZERO_RESULTS

MOST_ON_PAGE, _MOST_IN_TEXT, MOST_IN_SHORT = 50, 10, 3
_WIDEST_IN_SHORT = 50
Moved = Sequence[tuple[str, float, float]]
"""Queries, each with its value before and after."""


def moved_table(findings: Findings, measure: str, moved: Moved) -> Table:
    rows = {}
    for qid, before, after in moved:
        change = Cell(signed(after - before), after - before, tone=tone_of(after - before, measure))
        rows[qid] = [figure_cell(before), figure_cell(after), change]
    return _queries_table(findings, [f"{measure} before", "after", CHANGE], rows)


def _queries_table(findings: Findings, titles: list[str], rows: dict[str, list[Cell]]) -> Table:
    """Build a table whose rows are queries, named by their text and followed by their traffic."""
    if traffic := findings.behaviour.traffic:
        titles = [*titles, traffic.field]
        rows = {qid: [*cells, _traffic_cell(traffic.by_query.get(qid, 0))] for qid, cells in rows.items()}
    columns = [Column("query", is_text=True), *map(Column, titles)]
    return Table(columns, [[query_cell(findings, qid), *cells] for qid, cells in rows.items()])


def _in_short(table: Table) -> Table:
    """Return the first few queries, narrow enough for a terminal. The verdict above them names the measure."""
    first, *others = table.columns
    titles = [column.title for column in others]
    if CHANGE in titles:
        titles[0] = "before"
    columns = [first, *(Column(title, is_optional=place > 2) for place, title in enumerate(titles))]
    rows = [[Cell(shorten(query.text, _WIDEST_IN_SHORT)), *cells] for query, *cells in table.rows[:MOST_IN_SHORT]]
    return Table(columns, rows)


def _traffic_cell(traffic: float) -> Cell:
    return Cell(f"{traffic:,.0f}" if traffic >= 100 else f"{traffic:.3g}", traffic)


def accepted_losses(findings: Findings) -> Moved:
    """Return the challenger's losses that the gates accept."""
    comparison = findings.comparison
    if comparison is None or not findings.accepted:
        return []
    return [row for row in comparison.worsened(comparison.challenger) if row[0] in findings.accepted]


@dataclass(frozen=True)
class Candidate:
    """A builder of the sections about one run. Each is a note and a table, which on the page may have no rows."""

    findings: Findings
    name: str
    on_page: bool

    @classmethod
    def of_the_verdict(cls, findings: Findings, on_page: bool) -> "Candidate":
        return cls(findings, findings.pair[1] if findings.pair else next(iter(findings.runs)), on_page)

    def by_measure(self, measure: str) -> Iterator[Section]:
        """Yield the sections that depend on the measure."""
        yield from self.segments(measure)
        yield from self.losses(measure)

    def without_labels(self) -> Iterator[Section]:
        """Yield the sections that are the same for any measure."""
        yield from self.behaviour_segments()
        yield from self.changes()

    def segments(self, measure: str) -> Iterator[Section]:
        table, pair = segments_table(self.findings, self.name, measure), self.findings.pair
        if table is None:
            return
        note = f"{measure} by kind of query."
        if pair:
            note += " The differences are not tested for significance."
        if not self.on_page:
            table = table.without(CHANGE)
        elif pair:  # Each figure has a bar there, which leaves room for only two runs.
            table = table.keeping(lambda column: column.run in (None, pair[0], self.name))
        yield Section("Segments", [Paragraph(note), table], key="segments")

    def behaviour_segments(self) -> Iterator[Section]:
        if table := behaviour_by_segment(self.findings, self.name):
            blocks: list[Block] = [Paragraph(f"Judged or not{self._whose}."), table]
            yield Section("All queries, by segment", blocks, key="behaviour-segments")

    def losses(self, measure: str) -> Iterator[Section]:
        findings = self.findings
        if findings.comparison is None:
            return
        worsened = findings.comparison.worsened(self.name, measure)
        table, order = moved_table(findings, measure, worsened[: self._most]), ", the largest drop first"
        yield from self._listing("Got worse", "worst", table, len(worsened), order, brief=True)
        accepted = [row for row in worsened if row[0] in findings.accepted]
        if accepted or (findings.accepted and self.on_page):
            note = Paragraph(f"The drop gates count these as unchanged{self._whose}.")
            yield Section("Accepted losses", [note, moved_table(findings, measure, accepted)], key="accepted")

    def changes(self) -> Iterator[Section]:
        """Yield the queries whose top ten changed most, and those with no results."""
        findings, behaviour, pair = self.findings, self.findings.behaviour, self.findings.pair
        traffic = behaviour.traffic
        if pair:
            changed = behaviour.most_changed(self.name)
            order = f", sorted by change multiplied by {traffic.field}" if traffic else ""
            table = self._changed_table(pair[0], changed[: self._most])
            yield from self._listing("Most changed", "changed", table, len(changed), order, not findings.is_labelled)
        if not any(
            behaviour.runs[name].figures.values[ZERO_RESULTS].any() for name in behaviour.overlaps or [self.name]
        ):
            return
        empty, order = self.empty_queries(), f", sorted by {traffic.field}" if traffic else ""
        rows: dict[str, list[Cell]] = {qid: [] for qid in empty[: self._most]}
        if pair:
            before, order = behaviour.runs[pair[0]].tops, f", the newly empty first{order}"
            rows = {qid: [count_cell(len(before[qid])) if qid in before else Cell("n/a")] for qid in rows}
        table = _queries_table(findings, ["hits before"] if pair else [], rows)
        yield from self._listing("No results", "empty", table, len(empty), order, not (findings.is_labelled or pair))

    def empty_queries(self) -> list[str]:
        """Return the queries with no results, those that the baseline had results for first."""
        behaviour = self.findings.behaviour
        before = behaviour.runs[behaviour.baseline or self.name].tops
        return sorted(behaviour.without_results(self.name), key=lambda qid: not before.get(qid))

    def _changed_table(self, baseline: str, qids: Sequence[str]) -> Table:
        behaviour = self.findings.behaviour
        overlap = behaviour.overlaps[self.name].among(qids)
        overlaps = [overlap.by_query(figure) for figure in (JACCARD, RBO)]
        tops = [behaviour.runs[run].tops for run in (baseline, self.name)]
        rows = {
            qid: [*(count_cell(len(top[qid])) for top in tops), *(figure_cell(values[qid]) for values in overlaps)]
            for qid in qids
        }
        return _queries_table(self.findings, ["hits before", "hits after", JACCARD, RBO], rows)

    def _listing(self, title: str, key: str, table: Table, total: int, order: str, brief: bool) -> Iterator[Section]:
        """Yield the section for the first few of `total` queries. Text leaves out an empty one."""

        def note(most: int) -> Paragraph:
            shown = f"{most} of " if total > most else ""
            return Paragraph(f"{shown}{counted(total, 'query', 'queries')}{order if total else ''}{self._whose}.")

        if total or self.on_page:
            in_short: list[Block] = [note(MOST_IN_SHORT), _in_short(table)]
            yield Section(title, [note(self._most), table], brief, in_short, key)

    @property
    def _most(self) -> int:
        return MOST_ON_PAGE if self.on_page else _MOST_IN_TEXT

    @property
    def _whose(self) -> str:
        if len(self.findings.runs) <= 2:
            return ""
        return f", with {short_names(self.findings)[self.name] if self.on_page else self.name}"
