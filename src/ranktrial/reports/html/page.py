"""report.html: one file that holds its style, script, charts and data."""

from functools import cache
from importlib.resources import files

from jinja2 import Environment, PackageLoader, StrictUndefined, Template
from markupsafe import Markup

from ranktrial.analysis.findings import Findings
from ranktrial.comparison.matched import Comparison
from ranktrial.core.records import Json
from ranktrial.errors import counted
from ranktrial.reports.blocks import Block, Grid, Paragraph
from ranktrial.reports.html import tables
from ranktrial.reports.html.buckets import buckets
from ranktrial.reports.html.headline import headline
from ranktrial.reports.html.names import short_names
from ranktrial.reports.html.query_data import compact_json, query_data
from ranktrial.reports.outline import method_notes, outline, title

_PACKAGE = "ranktrial.reports.html"


def render_page(findings: Findings) -> str:
    comparison, data = findings.comparison, query_data(findings)
    written = {section.title: section.blocks for section in outline(findings)}
    [coverage] = (block for block in written["Coverage"] if isinstance(block, Grid))
    return _template().render(
        _compared(findings, comparison) if comparison else {"sweep_charts": [], "latency_charts": []},
        title=title(findings),
        headline=headline(findings),
        comparison=comparison,
        primary=findings.primary,
        names=short_names(findings),
        gates=_gates(findings),
        failures=[f"{label}: {message}" for label, message in findings.failures.items()],
        warnings=findings.warnings,
        buckets=buckets(findings),
        segments=tables.segments_table(findings),
        coverage=tables.coverage_table(findings, coverage),
        missed=_missed_spans(written.get("Missed", [])),
        method=method_notes(findings),
        has_unjudged=findings.judged_measure is not None,
        carried=len(data["runs"]),
        # With no "<" left, nothing in the data can end its script element or open a comment.
        query_json=Markup(compact_json(data).replace("<", "\\u003c")),
        style=_assets("page.css", "queries.css"),
        script=_assets("sorting.js", "rankings.js", "queries.js"),
    )


def _compared(findings: Findings, comparison: Comparison) -> Json:
    # matplotlib is slow to import, and a single run's page is written on every run.
    from ranktrial.reports.html.canvas import chart_style
    from ranktrial.reports.html.comparison_charts import gains_chart, intervals_chart, latency_chart
    from ranktrial.reports.html.sweep_charts import sweep_charts

    with chart_style():
        changes = [intervals_chart(findings, comparison), gains_chart(findings, comparison)]
        latency = latency_chart(findings, comparison)
        swept = sweep_charts(findings)
    return {
        "runs": tables.runs_table(findings, comparison),
        "deltas": tables.deltas_table(findings, comparison),
        "change_charts": [chart for chart in changes if chart],
        "latency_charts": [latency] if latency else [],
        "sweep_charts": swept,
    }


def _gates(findings: Findings) -> dict[str, list[str]]:
    lines: dict[str, list[str]] = {"passed": [], "failed": []}
    for gate in findings.gates:
        whose = f" ({gate.run_name})" if len(findings.runs) > 1 else ""
        lines["passed" if gate.passed else "failed"].append(f"{gate.gate}: {gate.detail}{whose}")
    return lines


def _missed_spans(blocks: list[Block]) -> Json | None:
    match blocks:
        case [Paragraph() as intro, Grid() as grid]:
            return {"note": intro.text, "table": tables.from_grid(grid)}
    return None


@cache
def _template() -> Template:
    environment = Environment(
        loader=PackageLoader(_PACKAGE), autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    return environment.get_template("page.html.j2", globals={"counted": counted})


def _assets(*names: str) -> Markup:
    return Markup("\n".join((files(_PACKAGE) / "assets" / name).read_text(encoding="utf-8") for name in names))
