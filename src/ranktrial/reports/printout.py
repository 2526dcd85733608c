"""What --format prints, for another program or for a paper."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from ranktrial.analysis.findings import Findings
from ranktrial.analysis.history import History
from ranktrial.core.records import Json
from ranktrial.errors import InputError, did_you_mean, printable
from ranktrial.formats.text.spreadsheets import spreadsheet_csv
from ranktrial.formats.version import FORMAT_VERSION
from ranktrial.reports.blocks import Block, Cell, Column, Paragraph, Table
from ranktrial.reports.history_report import history_json, history_summary, history_table
from ranktrial.reports.json_documents import document, per_query_rows
from ranktrial.reports.latex import to_latex
from ranktrial.reports.markdown import markdown_block
from ranktrial.reports.spreadsheets import matrix_rows
from ranktrial.reports.systems_table import ByDataset, systems_caption, systems_table
from ranktrial.reports.tables import figure_cell, run_cell
from ranktrial.reports.trec_eval_lines import trec_eval_lines
from ranktrial.runtime.atomic_files import json_text

_FORMATS = ["json", "tsv", "trec", "markdown", "latex"]
_CaptionedTables = list[tuple[Table, str]]


@dataclass(frozen=True)
class Printout:
    """The results on one or more datasets, ready to be printed in any format."""

    by_dataset: ByDataset
    per_query: bool = False
    names_measures: bool = False
    """Whether the user chose the measures. If not, each of several datasets shows only its primary one."""

    def text(self, form: str) -> str:
        """Return what --format prints for this format."""
        if form not in _FORMATS:
            raise InputError(f"Unknown format '{form}'. {did_you_mean(form, _FORMATS)}")
        if form == "json":
            return json_text(self.document())
        if form == "tsv":
            return _tsv(list(self._tsv_rows()))
        if form == "trec":
            return "".join(self._trec_lines())
        return _tables_as(form, self.tables())

    def tables(self) -> _CaptionedTables:
        table = systems_table(self.by_dataset, self.names_measures or len(self.by_dataset) == 1)
        return [(table, systems_caption(self.by_dataset)), *self.query_tables()]

    def query_tables(self) -> _CaptionedTables:
        """Return a table of each dataset's queries, if they were asked for."""
        if not self.per_query:
            return []
        several = len(self.by_dataset) > 1
        return [
            (_query_table(findings), f"Each query of {dataset}." if several else "Each query.")
            for dataset, findings in self.by_dataset.items()
        ]

    def document(self) -> Json:
        documents = {dataset: document(findings) for dataset, findings in self.by_dataset.items()}
        if self.per_query:
            for dataset, findings in self.by_dataset.items():
                documents[dataset]["per_query"] = list(_query_rows(findings))
        if len(documents) == 1:
            return next(iter(documents.values()))
        return {"format_version": FORMAT_VERSION, "datasets": documents}

    def _tsv_rows(self) -> Iterator[Json]:
        for dataset, findings in self.by_dataset.items():
            first_column = {"dataset": dataset} if len(self.by_dataset) > 1 else {}
            if self.per_query:
                yield from (first_column | row for row in _query_rows(findings))
                for row in matrix_rows(findings):
                    yield first_column | {"run_name": row["run_name"], "qid": "all"} | row
            else:
                yield from (first_column | row for row in matrix_rows(findings))

    def _trec_lines(self) -> Iterator[str]:
        for dataset, findings in self.by_dataset.items():
            if not findings.is_labelled:
                raise InputError("--format trec prints measures, and there are no labels. Choose tsv or json.")
            for name, scores in findings.scores.items():
                tag = findings.runs[name].tag
                # trec_eval names a run by the tag in its file, and so does a run that the user left unnamed.
                run_id = tag if tag and name == "run" else findings.shown_name(name)
                if len(self.by_dataset) > 1:
                    run_id = f"{dataset}/{run_id}"
                yield from trec_eval_lines(run_id, scores, self.per_query)


def history_text(history: History, form: str) -> str:
    if form == "json":
        return json_text(history_json(history))
    if form == "tsv":
        jobs = history_json(history)["jobs"]
        return _tsv([{key: value for key, value in job.items() if key != "metrics"} | job["metrics"] for job in jobs])
    caption = " ".join(map(str, history_summary(history)))
    return _tables_as(form, [(history_table(history), caption)])


def blocks_of(tables: _CaptionedTables) -> list[Block]:
    """Return each table followed by its caption."""
    return [block for table, caption in tables for block in (table, Paragraph(caption))]


def _tables_as(form: str, tables: _CaptionedTables) -> str:
    if form == "latex":
        return "\n".join(to_latex(table, caption) for table, caption in tables)
    return "\n\n".join(map(markdown_block, blocks_of(tables))) + "\n"


def _query_rows(findings: Findings) -> Iterator[Json]:
    return (
        {"run_name": name, **row} for name, figures in findings.per_query.items() for row in per_query_rows(figures)
    )


def _query_table(findings: Findings) -> Table:
    measures = list(next(iter(findings.per_query.values())).columns())
    columns = [Column("qid", is_text=True), Column("run", is_text=True), *map(Column, measures)]
    rows = []
    for row in _query_rows(findings):
        run = run_cell(findings.shown_name(row["run_name"]))
        rows.append([Cell(row["qid"]), run, *(figure_cell(row[measure]) for measure in measures)])
    table = Table(columns, rows)
    return table if len(findings.runs) > 1 else table.without("run")


def _tsv(rows: list[Json]) -> str:
    """Write rows as TSV, each on a single line so that cut and awk can read it."""
    header = list(dict.fromkeys(key for row in rows for key in row))
    cells = ([_one_line(row.get(key)) for key in header] for row in rows)
    return spreadsheet_csv([header, *cells], "\t")


def _one_line(value: object) -> object:
    return printable(re.sub(r"[\t\r\n]", " ", value)) if isinstance(value, str) else value
