"""The page's data for the tables that follow the reader's choice of candidate and measure. chosen.js draws them."""

from collections.abc import Iterable, Sequence

from ranktrial.analysis.findings import Findings
from ranktrial.core.records import Json
from ranktrial.reports.blocks import Cell, Paragraph, Section, Table, figure, signed
from ranktrial.reports.query_lists import Candidate
from ranktrial.reports.runs import short_names


class ChosenTables:
    """A packer of each candidate's tables. A query is packed as its place among `qids`."""

    def __init__(self, findings: Findings, qids: Sequence[str]) -> None:
        self._findings, self._names = findings, short_names(findings)
        self._row_of = {qid: row for row, qid in enumerate(qids)}

    def of(self, name: str) -> Json:
        candidate = Candidate(self._findings, name, on_page=True)
        by_measure = {measure: self._packed(candidate.by_measure(measure)) for measure in self._findings.measures}
        return {"byMeasure": by_measure, "anyMeasure": self._packed(candidate.without_labels())}

    def _packed(self, sections: Iterable[Section]) -> list[Json]:
        packed = []
        for section in sections:
            note, table = section.blocks
            assert isinstance(note, Paragraph)
            assert isinstance(table, Table)
            titles = [self._names[column.run] if column.run else column.title for column in table.columns]
            rows = [list(map(self._cell, row)) for row in table.rows]
            packed.append({"key": section.key, "note": note.text, "titles": titles, "rows": rows})
        return packed

    def _cell(self, cell: Cell) -> object:
        """Pack a cell as a query's place, or as its text, followed by its tone, value and bar if it needs those."""
        if cell.qid in self._row_of:
            return self._row_of[cell.qid]
        if cell.value is None:
            return cell.text
        if cell.share is None and cell.text in (figure(cell.value), signed(cell.value), str(cell.value)):
            return [cell.text, cell.tone] if cell.tone else [cell.text]
        return [cell.text, cell.tone, round(cell.value, 6), cell.share and round(cell.share, 3)]
