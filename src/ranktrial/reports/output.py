"""What a command outputs: the text that --format prints, and the files of its report.

The JSON document is written last, so its presence means that the other files are complete.
"""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product
from pathlib import Path

from ranktrial.analysis.findings import Findings
from ranktrial.analysis.history import History
from ranktrial.analysis.sweep import SweepFindings
from ranktrial.core.records import Json
from ranktrial.errors import InputError, did_you_mean, printable
from ranktrial.formats.json_files import FORMAT_VERSION
from ranktrial.formats.labels import spreadsheet_csv
from ranktrial.reports.blocks import Block, Cell, Chart, Column, Paragraph, Table
from ranktrial.reports.history import history_json, history_outline, history_summary, history_table, history_title
from ranktrial.reports.json_documents import document, pairwise_rows, per_query_rows
from ranktrial.reports.paper import ByDataset, systems_caption, systems_table
from ranktrial.reports.sections import outline, sweep_outline, title
from ranktrial.reports.tables import figure_cell, run_cell
from ranktrial.reports.verdicts import verdict_text
from ranktrial.reports.writers import (
    csv_text,
    junit,
    markdown_block,
    matrix_rows,
    to_latex,
    to_markdown,
    trec_eval_lines,
)
from ranktrial.runtime.files import FileSet, Text, json_lines, json_text
from ranktrial.scoring.documents import counted_as_by_trec_eval
from ranktrial.store import file_names as names

_FORMATS = ["json", "tsv", "trec", "markdown", "latex"]
_CaptionedTables = list[tuple[Table, str]]


@dataclass(frozen=True)
class Printout:
    """The results on one or more datasets, ready to be printed in any format."""

    by_dataset: ByDataset
    per_query: bool = False
    names_measures: bool = False
    """Whether the user chose the measures. If not, each of several datasets shows only its primary one."""
    is_scored_for_format: bool = False
    """Whether --format chose which queries count. In Python the format comes later, so trec's lines count again."""

    def text(self, form: str) -> str:
        """Return what --format prints for this format."""
        if form not in _FORMATS:
            raise InputError(f"Unknown format '{form}'. {did_you_mean(form, _FORMATS)}")
        if form == "json":
            return json_text(self.document())
        if form == "tsv":
            return tsv_text(list(self._tsv_rows()))
        if form == "trec":
            return "".join(self._trec_lines())
        return tables_as(form, self.tables())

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
            for name, run in findings.runs.items():  # trec_eval scores each run alone, and not on matched queries.
                scores = run.scores if self.is_scored_for_format else counted_as_by_trec_eval(run.scores)
                # trec_eval names a run by the tag in its file, and so does a run that the user left unnamed.
                run_id = run.tag if run.tag and name == "run" else findings.shown_name(name)
                if len(self.by_dataset) > 1:
                    run_id = f"{dataset}/{run_id}"
                yield from trec_eval_lines(run_id, scores, self.per_query)


def history_text(history: History, form: str) -> str:
    if form == "json":
        return json_text(history_json(history))
    if form == "tsv":
        jobs = history_json(history)["jobs"]
        return tsv_text(
            [
                {key: value for key, value in job.items() if not isinstance(value, dict | list)} | job["metrics"]
                for job in jobs
            ]
        )
    caption = " ".join(map(str, history_summary(history)))
    return tables_as(form, [(history_table(history), caption)])


def blocks_of(tables: _CaptionedTables) -> list[Block]:
    """Return each table followed by its caption."""
    return [block for table, caption in tables for block in (table, Paragraph(caption))]


def tables_as(form: str, tables: _CaptionedTables) -> str:
    if form == "latex":
        return "\n".join(to_latex(table, caption) for table, caption in tables)
    return "\n\n".join(map(markdown_block, blocks_of(tables))) + "\n"


def _query_rows(findings: Findings) -> Iterator[Json]:
    return (
        {"run_name": name, **row} for name, figures in findings.per_query.items() for row in per_query_rows(figures)
    )


def _query_table(findings: Findings) -> Table:
    measures = list(next(iter(findings.per_query.values())).columns())
    columns = [
        Column("qid", is_text=True),
        Column("run", is_text=True),
        *(Column(findings.as_typed(measure)) for measure in measures),
    ]
    rows = []
    for row in _query_rows(findings):
        run = run_cell(findings.shown_name(row["run_name"]))
        rows.append([Cell(row["qid"]), run, *(figure_cell(row[measure], findings.digits) for measure in measures)])
    table = Table(columns, rows)
    return table if len(findings.runs) > 1 else table.without("run")


def tsv_text(rows: list[Json]) -> str:
    """Write rows as TSV, each on a single line so that cut and awk can read it."""
    header = list(dict.fromkeys(key for row in rows for key in row))
    cells = ([_one_line(row.get(key)) for key in header] for row in rows)
    return spreadsheet_csv([header, *cells], "\t")


def _one_line(value: object) -> object:
    return printable(re.sub(r"[\t\r\n]", " ", value)) if isinstance(value, str) else value


def add_report(
    files: FileSet, findings: Findings, subfolder: Path = Path(), html: bool = True, charts: Sequence[str] = ()
) -> None:
    """Add a report's files to the set, under `subfolder`. `charts` names the formats in which to save its charts."""
    if html:
        from ranktrial.reports.html.page import page_pieces  # Jinja is slow to import.

        add_page(files, subfolder, partial(page_pieces, findings, files.folder / subfolder), charts)
    for name, text in _text_files(findings):
        files.add(subfolder / name, text)


def _text_files(findings: Findings) -> Iterator[tuple[str, Text]]:
    """Yield the name and text of each of a report's files, except the page."""
    comparison = findings.comparison
    yield names.MARKDOWN_FILE, to_markdown(title(findings), outline(findings))
    if findings.gates or findings.failures:
        yield names.JUNIT_FILE, junit(findings.gates, findings.failures, _undecided(findings))
    if findings.kind == "matrix":
        yield names.PAIRWISE_FILE, json_lines(pairwise_rows(comparison) if comparison else [])
        yield names.MATRIX_CSV_FILE, csv_text(matrix_rows(findings))
        name = names.MATRIX_FILE
    elif pair := findings.pair:
        rows = (
            comparison.movements[pair[1]].rows() if comparison else per_query_rows(findings.behaviour.overlaps[pair[1]])
        )
        yield names.PER_QUERY_FILE, json_lines(rows)
        name = names.COMPARISON_FILE
    else:
        yield names.PER_QUERY_FILE, json_lines(per_query_rows(*findings.per_query.values()))
        name = names.METRICS_FILE
    yield name, json_text(document(findings))


def _undecided(*comparisons: Findings | None) -> list[str]:
    return list(dict.fromkeys(verdict_text(findings) or "" for findings in comparisons if findings and findings.doubts))


def sweep_pages(sweep: SweepFindings, folder: Path) -> dict[str, str]:
    """Return each dataset's page, for a sweep's second process to draw while the other files are written."""
    from ranktrial.reports.html.page import render_page

    return {
        dataset: printable(render_page(findings, folder / dataset_folder(sweep, dataset)))
        for dataset, findings in sweep.by_dataset.items()
    }


def add_sweep_report(
    files: FileSet,
    sweep: SweepFindings,
    charts: Sequence[str] = (),
    pages: Callable[[], Mapping[str, str]] | None = None,
) -> None:
    """Add a matrix for each dataset, and an overview unless there is just one. `pages` awaits pages drawn elsewhere."""
    for dataset, findings in sweep.by_dataset.items():
        subfolder = dataset_folder(sweep, dataset)
        if pages is None:
            add_report(files, findings, subfolder, charts=charts)
            continue
        texts = dict(_text_files(findings))
        for name, text in ({names.PAGE_FILE: pages()[dataset]} | texts).items():
            files.add(subfolder / name, text)
    if len(sweep.by_dataset) == 1:
        return
    files.add(names.MARKDOWN_FILE, to_markdown("Sweep", sweep_outline(sweep)))
    if sweep.gates or sweep.failures:
        files.add(names.JUNIT_FILE, junit(sweep.gates, sweep.failures, _undecided(*sweep.by_dataset.values())))
    if sweep.by_dataset:
        rows: list[Json] = [{"run_name": name, **row} for name, row in sweep.across_datasets().items()]
        folders = {name: str(dataset_folder(sweep, name)) for name in sweep.by_dataset}
        overview = {"format_version": FORMAT_VERSION, "datasets": folders, "rows": rows, "failed": sweep.failures}
        files.add(names.OVERVIEW_CSV_FILE, csv_text(rows))
        files.add(names.OVERVIEW_FILE, json_text(overview))


def add_history_report(files: FileSet, history: History, charts: Sequence[str] = ()) -> None:
    from ranktrial.reports.html.page import render_history  # Jinja is slow to import.

    files.add(names.MARKDOWN_FILE, to_markdown(history_title(history), history_outline(history)))
    add_page(files, Path(), partial(render_history, history, files.folder), charts)
    if history.gates:
        files.add(names.JUNIT_FILE, junit(history.gates, {}, _undecided(history.against_first, history.with_the_best)))
    files.add(names.HISTORY_FILE, json_text(history_json(history)))


def add_page(
    files: FileSet, subfolder: Path, render: Callable[[list[Chart] | None], Text], kinds: Sequence[str]
) -> None:
    """Add the page, and each of its charts as a file of each of these kinds."""
    for kind in kinds:
        if kind not in names.CHART_KINDS:
            raise InputError(f"A chart cannot be saved as '{kind}'. {did_you_mean(kind, names.CHART_KINDS)}")
    charts: list[Chart] = []
    page = render(charts if kinds else None)
    files.add(subfolder / names.PAGE_FILE, map(printable, [page] if isinstance(page, str) else page))
    for chart, kind in product(charts, set(kinds)):
        files.add(subfolder / names.CHARTS_FOLDER / f"{chart.key}.{kind}", chart.as_file(kind))


def dataset_folder(sweep: SweepFindings, dataset: str) -> Path:
    """Return the folder of a dataset's report, relative to the sweep's folder."""
    if len(sweep.by_dataset) == 1:
        return Path()
    safe = {name: re.sub(r"[^\w.-]+", "-", name).strip("-.")[-80:] for name in sweep.by_dataset}
    folder = safe[dataset]
    if not folder or list(safe.values()).count(folder) > 1:
        folder += f"-{list(safe).index(dataset)}"
    return Path(names.DATASETS_FOLDER, folder)
