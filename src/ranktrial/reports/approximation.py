"""The section and the JSON key on what approximate search loses against its truth."""

from collections.abc import Iterator

from ranktrial.analysis.findings import AgainstTruth, Approximation, Findings
from ranktrial.core.job_facts import JobFacts
from ranktrial.core.records import Json
from ranktrial.reports.blocks import Block, Cell, Paragraph, Section, Table, signed, size_text
from ranktrial.reports.latency import latency_cell, shows_latency
from ranktrial.reports.runs import short_names
from ranktrial.reports.tables import CHANGE, count_cell, figure_cell, interval_cell, run_cell, table_of

_POINT, _FOUND = "point", "true hits found"


def approximation_sections(findings: Findings, on_page: bool) -> Iterator[Section]:
    approximation = findings.approximation
    if approximation is None:
        return
    table, truths = (
        _table(findings, approximation),
        list(dict.fromkeys(run.truth for run in approximation.runs.values())),
    )
    names = short_names(findings) if on_page else {}
    truth = names.get(truths[0], truths[0]) if len(truths) == 1 else "the exact search with the same vectors"
    note = (
        f"How many of the top {approximation.depth} hits of {truth} each run has in its own top {approximation.depth}"
    )
    note += (
        f", and how far its {approximation.measure} by the labels is from that run's." if approximation.measure else "."
    )
    if not on_page:
        # Where the truth is the labels, the opening has the same recall.
        is_brief = approximation.measure is not None or not findings.labels.are_truth
        table = table.without(_POINT)
        yield Section("Against the truth", [Paragraph(note), table], is_brief, [table.needing_only(_FOUND, CHANGE)])
        return
    from ranktrial.reports.html.tradeoffs import approximation_charts  # matplotlib is slow to import.

    charts = approximation_charts(findings, approximation)
    blocks: list[Block] = [Paragraph(note), table if charts else table.without(_POINT)]
    yield Section("Against the truth", blocks, key="truth", charts=charts)


def _table(findings: Findings, approximation: Approximation) -> Table:
    rows = {
        name: {
            _POINT: count_cell(number),
            _FOUND: figure_cell(run.recall),
            **_labelled_cells(run, approximation.measure, is_truth=name == run.truth),
            **_cost_cells(findings.runs[name].job, shows_latency(findings)),
        }
        for number, (name, run) in enumerate(approximation.runs.items(), 1)
    }
    titles = max(rows.values(), key=len).keys()
    cells = ([run_cell(name), *(row.get(title, Cell("n/a")) for title in titles)] for name, row in rows.items())
    return table_of("run", titles, cells, lower=["mean ms", "index"])


def _labelled_cells(run: AgainstTruth, measure: str | None, is_truth: bool) -> dict[str, Cell]:
    if measure is None or run.change is None:
        return {}
    return {
        f"{measure} by the labels": figure_cell(run.by_labels),
        CHANGE: Cell() if is_truth else Cell(signed(run.change.delta), run.change.delta),
        "95% interval": Cell() if is_truth else interval_cell(run.change),
    }


def _cost_cells(job: JobFacts | None, with_latency: bool) -> dict[str, Cell]:
    if job is None:
        return {}
    cells = {"mean ms": latency_cell(job.latency, job.latency.mean_ms)} if with_latency else {}
    if job.index:
        cells["index"] = Cell(size_text(job.index.size_bytes), job.index.size_bytes)
    return cells


def approximation_json(approximation: Approximation) -> Json:
    runs: dict[str, Json] = {}
    for name, run in approximation.runs.items():
        runs[name] = {"truth": run.truth, f"recall@{approximation.depth}": run.recall}
        if run.change:
            change = {key: getattr(run.change, key) for key in ("delta", "ci_low", "ci_high")}
            runs[name] |= {"value": run.by_labels, **change}
    return {"depth": approximation.depth, "measure": approximation.measure, "runs": runs}
