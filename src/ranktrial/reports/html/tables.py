"""The page's tables. A cell keeps its unrounded value, so that the browser sorts by that."""

from dataclasses import dataclass, field, replace

from ranktrial.analysis.findings import Findings
from ranktrial.comparison.matched import Comparison, best_by_measure
from ranktrial.comparison.statistics import PairedTest
from ranktrial.comparison.verdict import format_p
from ranktrial.reports.blocks import Grid, figure, signed
from ranktrial.reports.html.names import best_first, short_names, tone_of
from ranktrial.reports.outline import size_text
from ranktrial.scoring.measures import direction


@dataclass(frozen=True)
class Cell:
    text: str
    value: float | None = None
    style: str = ""
    tag: str = ""
    hint: str = ""
    bar: float | None = None
    """A share from 0 to 1, drawn beside the figure."""


@dataclass(frozen=True)
class Table:
    header: list[str]
    rows: list[list[Cell]]
    text_columns: int = 1
    lower_is_better: set[str] = field(default_factory=set)
    """Columns whose first click sorts upwards."""


def _figure(value: float | None, style: str = "") -> Cell:
    return Cell(figure(value), value, style)


def _change(test: PairedTest, measure: str) -> Cell:
    return Cell(signed(test.delta), test.delta, tone_of(test.delta, measure) if test.significant else "")


def _name(findings: Findings, names: dict[str, str], name: str) -> Cell:
    is_baseline = findings.comparison is not None and name == findings.comparison.baseline
    return Cell(names[name], tag="baseline" if is_baseline and name != "baseline" else "", hint=name)


def runs_table(findings: Findings, comparison: Comparison) -> Table:
    names, primary = short_names(findings), findings.primary
    best = best_by_measure(comparison.runs)
    rows = []
    for name in best_first(findings):
        cells = {"run": _name(findings, names, name)}
        for measure, mean in comparison.runs[name].means().items():
            ahead = mean is not None and mean == best[measure][1]
            tied_by_all = ahead and all(scores.mean(measure) == mean for scores in comparison.runs.values())
            cells[measure] = _figure(mean, "best" if ahead and not tied_by_all else "")
            if measure == primary:
                tests = comparison.tests.get(name)
                cells["change"] = _change(tests[primary], primary) if tests else Cell("")
        rows.append(cells | _side_cells(findings, name))
    fullest = max(rows, key=len)  # A bare run file beside jobs has no latency.
    header = list(fullest)
    lower = {"p50 ms", "p95 ms", "index", *(m for m in findings.measures if direction(m) < 0)}
    return Table(header, [[row.get(column, Cell("n/a")) for column in header] for row in rows], lower_is_better=lower)


def _side_cells(findings: Findings, name: str) -> dict[str, Cell]:
    cells = {}
    if (judged := findings.judged_measure) and judged not in findings.measures:
        cells[judged] = _figure(findings.judged(name))
    if job := findings.runs[name].job:
        for level in ("p50", "p95"):
            milliseconds = job["latency"][f"{level}_ms"]
            cells[f"{level} ms"] = Cell(f"{milliseconds:.1f}", milliseconds)
        cells["index"] = Cell(size_text(job["index"]["size_bytes"]), job["index"]["size_bytes"])
    return cells


def deltas_table(findings: Findings, comparison: Comparison) -> Table:
    """A row for each measure of a pair, or for each candidate of a matrix."""
    if len(comparison.tests) == 1:
        tests = comparison.tests[comparison.challenger]
        first, p_value = "measure", "p"
        rows = [[Cell(measure), *_test_cells(test, measure)] for measure, test in tests.items()]
    else:
        names, primary = short_names(findings), comparison.primary
        first, p_value = "run", "p (Holm)"
        rows = [
            [_name(findings, names, name), *_test_cells(comparison.tests[name][primary], primary)]
            for name in best_first(findings)
            if name != comparison.baseline
        ]
    return Table([first, "change", "95% interval", p_value, "better", "same", "worse"], rows, 1, {p_value})


def _test_cells(test: PairedTest, measure: str) -> list[Cell]:
    interval = "n/a" if test.ci_low is None else f"{signed(test.ci_low)} to {signed(test.ci_high)}"
    counts = (Cell(f"{count:,}", count) for count in (test.wins, test.ties, test.losses))
    return [
        _change(test, measure),
        Cell(interval, test.ci_low),
        Cell(format_p(test.p_adjusted), test.p_adjusted),
        *counts,
    ]


def segments_table(findings: Findings) -> Table | None:
    """The primary measure by segment: of the one run, or of the baseline and its challenger."""
    breakdown, comparison, primary = findings.breakdown, findings.comparison, findings.primary
    shown = [comparison.baseline, comparison.challenger] if comparison else list(findings.runs)
    groups = [
        (f"{name}: {value}", len(segment.qids), segment.means)
        for name, segments in breakdown.segments.items()
        for value, segment in segments.items()
    ]
    if breakdown.weight_field:
        label = f"all, weighted by traffic ({breakdown.weight_field})"
        groups.append((label, len(findings.scores[shown[0]].qids), breakdown.weighted))
    if not groups:
        return None
    longest_bar = max([1.0, *(means[name][primary] or 0 for _, _, means in groups for name in shown)])
    rows = []
    for label, queries, means in groups:
        values = [means[name][primary] for name in shown]
        cells = [replace(_figure(value), bar=None if value is None else value / longest_bar) for value in values]
        if comparison:
            before, after = values
            delta = None if before is None or after is None else round(after - before, 12)
            cells.append(Cell(signed(delta), delta, tone_of(delta, primary)))
        rows.append([Cell(label), Cell(f"{queries:,}", queries), *cells])
    names = short_names(findings)
    columns = [*(names[name] for name in shown), "change"] if comparison else [primary]
    return Table(["segment", "queries", *columns], rows)


def from_grid(grid: Grid) -> Table:
    """A table of the written report, whose figures are counts."""
    rows = [
        [
            Cell(text) if place < grid.text_columns else Cell(f"{int(text):,}", int(text))
            for place, text in enumerate(row)
        ]
        for row in grid.rows
    ]
    return Table(grid.header, rows, grid.text_columns)


def coverage_table(findings: Findings, grid: Grid) -> Table:
    """The jobs of a sweep nearly always cover the same queries, and one row then says it."""
    alike = {tuple(row[1:]) for row in grid.rows}
    if len(alike) == 1 < len(grid.rows):
        return from_grid(replace(grid, rows=[["every run", *alike.pop()]]))
    names = short_names(findings)
    return from_grid(replace(grid, rows=[[names[name], *counts] for name, *counts in grid.rows]))
