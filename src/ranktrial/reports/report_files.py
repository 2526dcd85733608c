"""The files of a report. Its JSON document comes last, so its presence means that the rest is there."""

import re
from pathlib import Path

from ranktrial.analysis.findings import Findings
from ranktrial.analysis.history import History
from ranktrial.analysis.sweep_findings import SweepFindings
from ranktrial.core.records import Json
from ranktrial.errors import printable
from ranktrial.formats.version import FORMAT_VERSION
from ranktrial.reports.history_report import history_json, history_outline, history_title
from ranktrial.reports.json_documents import document, pairwise_rows, per_query_rows
from ranktrial.reports.junit import junit
from ranktrial.reports.markdown import to_markdown
from ranktrial.reports.outline import outline, sweep_outline, title
from ranktrial.reports.spreadsheets import csv_text, matrix_rows
from ranktrial.runtime.atomic_files import FileSet, json_lines, json_text
from ranktrial.store import file_names as names


def add_report(files: FileSet, findings: Findings, place: Path = Path(), html: bool = True) -> None:
    comparison = findings.comparison
    files.add(place / names.MARKDOWN_FILE, to_markdown(title(findings), outline(findings)))
    if html:
        from ranktrial.reports.html.page import render_page  # Jinja is slow to import.

        files.add(place / names.PAGE_FILE, printable(render_page(findings)))
    if findings.gates or findings.failures:
        files.add(place / names.JUNIT_FILE, junit(findings.gates, findings.failures))
    if findings.kind == "matrix":
        files.add(place / names.PAIRWISE_FILE, json_lines(pairwise_rows(comparison) if comparison else []))
        files.add(place / names.MATRIX_CSV_FILE, csv_text(matrix_rows(findings)))
        name = names.MATRIX_FILE
    elif pair := findings.pair:
        rows = (
            comparison.movements[pair[1]].rows if comparison else per_query_rows(findings.behaviour.overlaps[pair[1]])
        )
        files.add(place / names.PER_QUERY_FILE, json_lines(rows))
        name = names.COMPARISON_FILE
    else:
        files.add(place / names.PER_QUERY_FILE, json_lines(per_query_rows(*findings.per_query.values())))
        name = names.METRICS_FILE
    files.add(place / name, json_text(document(findings)))


def add_sweep_report(files: FileSet, sweep: SweepFindings) -> None:
    """A matrix for each dataset and, unless there is just one, an overview."""
    for dataset, findings in sweep.by_dataset.items():
        add_report(files, findings, dataset_folder(sweep, dataset))
    if len(sweep.by_dataset) == 1:
        return
    files.add(names.MARKDOWN_FILE, to_markdown("Sweep", sweep_outline(sweep)))
    if sweep.gates or sweep.failures:
        files.add(names.JUNIT_FILE, junit(sweep.gates, sweep.failures))
    if sweep.by_dataset:
        rows: list[Json] = [{"run_name": name, **row} for name, row in sweep.across_datasets().items()]
        folders = {name: str(dataset_folder(sweep, name)) for name in sweep.by_dataset}
        overview = {"format_version": FORMAT_VERSION, "datasets": folders, "rows": rows, "failed": sweep.failures}
        files.add(names.OVERVIEW_CSV_FILE, csv_text(rows))
        files.add(names.OVERVIEW_FILE, json_text(overview))


def add_history_report(files: FileSet, history: History) -> None:
    from ranktrial.reports.html.history_page import render_history  # Jinja and matplotlib are slow to import.

    files.add(names.MARKDOWN_FILE, to_markdown(history_title(history), history_outline(history)))
    files.add(names.PAGE_FILE, printable(render_history(history)))
    if history.gates:
        files.add(names.JUNIT_FILE, junit(history.gates, {}))
    files.add(names.HISTORY_FILE, json_text(history_json(history)))


def dataset_folder(sweep: SweepFindings, dataset: str) -> Path:
    """Within the sweep's folder."""
    if len(sweep.by_dataset) == 1:
        return Path()
    safe = {name: re.sub(r"[^\w.-]+", "-", name).strip("-.")[-80:] for name in sweep.by_dataset}
    clash = list(safe.values()).count(safe[dataset]) > 1 or not safe[dataset]
    return Path(names.DATASETS_FOLDER, safe[dataset] + (f"-{list(safe).index(dataset)}" if clash else ""))
