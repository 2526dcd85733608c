"""The files of a report. The JSON document is written last, so its presence means that the others are complete."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import product
from pathlib import Path

from ranktrial.analysis.findings import Findings
from ranktrial.analysis.history import History
from ranktrial.analysis.sweep_findings import SweepFindings
from ranktrial.core.records import Json
from ranktrial.errors import InputError, did_you_mean, printable
from ranktrial.formats.version import FORMAT_VERSION
from ranktrial.reports.blocks import Chart
from ranktrial.reports.history_report import history_json, history_outline, history_title
from ranktrial.reports.json_documents import document, pairwise_rows, per_query_rows
from ranktrial.reports.junit import junit
from ranktrial.reports.markdown import to_markdown
from ranktrial.reports.outline import outline, sweep_outline, title
from ranktrial.reports.spreadsheets import csv_text, matrix_rows
from ranktrial.runtime.atomic_files import FileSet, Text, json_lines, json_text
from ranktrial.store import file_names as names


def add_report(
    files: FileSet, findings: Findings, subfolder: Path = Path(), html: bool = True, charts: Sequence[str] = ()
) -> None:
    """Add a report's files to the set, under `subfolder`. `charts` names the formats in which to save its charts."""
    if html:
        from ranktrial.reports.html.page import render_page  # Jinja is slow to import.

        _add_page(files, subfolder, partial(render_page, findings, files.folder / subfolder), charts)
    for name, text in _text_files(findings):
        files.add(subfolder / name, text)


def _text_files(findings: Findings) -> Iterator[tuple[str, Text]]:
    """Yield the name and text of each of a report's files, except the page."""
    comparison = findings.comparison
    yield names.MARKDOWN_FILE, to_markdown(title(findings), outline(findings))
    if findings.gates or findings.failures:
        yield names.JUNIT_FILE, junit(findings.gates, findings.failures)
    if findings.kind == "matrix":
        yield names.PAIRWISE_FILE, json_lines(pairwise_rows(comparison) if comparison else [])
        yield names.MATRIX_CSV_FILE, csv_text(matrix_rows(findings))
        name = names.MATRIX_FILE
    elif pair := findings.pair:
        rows = (
            comparison.movements[pair[1]].rows if comparison else per_query_rows(findings.behaviour.overlaps[pair[1]])
        )
        yield names.PER_QUERY_FILE, json_lines(rows)
        name = names.COMPARISON_FILE
    else:
        yield names.PER_QUERY_FILE, json_lines(per_query_rows(*findings.per_query.values()))
        name = names.METRICS_FILE
    yield name, json_text(document(findings))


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
        files.add(names.JUNIT_FILE, junit(sweep.gates, sweep.failures))
    if sweep.by_dataset:
        rows: list[Json] = [{"run_name": name, **row} for name, row in sweep.across_datasets().items()]
        folders = {name: str(dataset_folder(sweep, name)) for name in sweep.by_dataset}
        overview = {"format_version": FORMAT_VERSION, "datasets": folders, "rows": rows, "failed": sweep.failures}
        files.add(names.OVERVIEW_CSV_FILE, csv_text(rows))
        files.add(names.OVERVIEW_FILE, json_text(overview))


def add_history_report(files: FileSet, history: History, charts: Sequence[str] = ()) -> None:
    from ranktrial.reports.html.page import render_history  # Jinja is slow to import.

    files.add(names.MARKDOWN_FILE, to_markdown(history_title(history), history_outline(history)))
    _add_page(files, Path(), partial(render_history, history, files.folder), charts)
    if history.gates:
        files.add(names.JUNIT_FILE, junit(history.gates, {}))
    files.add(names.HISTORY_FILE, json_text(history_json(history)))


def _add_page(
    files: FileSet, subfolder: Path, render: Callable[[list[Chart] | None], str], kinds: Sequence[str]
) -> None:
    """Add the page, and each of its charts as a file of each of these kinds."""
    for kind in kinds:
        if kind not in names.CHART_KINDS:
            raise InputError(f"A chart cannot be saved as '{kind}'. {did_you_mean(kind, names.CHART_KINDS)}")
    charts: list[Chart] = []
    files.add(subfolder / names.PAGE_FILE, printable(render(charts if kinds else None)))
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
