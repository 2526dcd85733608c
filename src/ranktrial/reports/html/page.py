"""report.html: one file that holds its style, scripts, charts and data."""

from pathlib import Path

from ranktrial.analysis.findings import Findings
from ranktrial.analysis.history import History
from ranktrial.reports.blocks import Chart
from ranktrial.reports.history_report import history_outline, history_title
from ranktrial.reports.html.frame import assets, job_links, page_template
from ranktrial.reports.html.headline import headline, history_headline
from ranktrial.reports.html.names import short_names
from ranktrial.reports.outline import job_folders, outline, title


def render_page(findings: Findings, folder: Path | None = None, charts: list[Chart] | None = None) -> str:
    """Return the page of a run or a comparison, with links that start from `folder`. Add its charts to `charts`."""
    sections = outline(findings, on_page=True)
    if charts is not None:
        charts += [chart for section in sections for chart in section.charts]
    if charts is not None and findings.comparison:
        from ranktrial.reports.html.comparison_charts import gains_chart  # matplotlib is slow to import.

        # No section has this chart, since the browser draws it for whichever candidate is chosen.
        if gains := gains_chart(findings, findings.comparison):
            charts.append(gains)
    return page_template().render(
        title=title(findings),
        headline=headline(findings),
        sections=sections,
        pair=findings.pair,
        provisional=findings.is_provisional,
        gates=findings.gates,
        failures=findings.failures,
        names=short_names(findings),
        job_links=job_links(job_folders(findings), folder) if folder else {},
        style=assets("page.css", "queries.css"),
        script=assets("tables.js", "data.js", "rankings.js", "passages.js", "overview.js", "address.js", "queries.js"),
    )


def render_history(history: History, folder: Path, charts: list[Chart] | None) -> str:
    """Return the page of a history, with links that start from `folder`. Add its chart to `charts`."""
    sections = history_outline(history, on_page=True)
    if charts is not None:
        charts += [chart for section in sections for chart in section.charts]
    folders = {step.dated.name: step.dated.job.path for step in history.steps}
    return page_template().render(
        title=history_title(history),
        headline=history_headline(history),
        sections=sections,
        pair=history.against_first.pair,
        provisional=bool(history.against_first.unconfirmed_sources),
        gates=history.gates,
        failures={},
        names={name: name for name in folders},
        job_links=job_links(folders, folder),
        style=assets("page.css"),
        script=assets("tables.js"),
    )
