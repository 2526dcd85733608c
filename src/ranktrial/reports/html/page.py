"""report.html."""

from ranktrial.reports.blocks import to_notebook_html
from ranktrial.reports.findings import Findings
from ranktrial.reports.outline import outline, title


def render_page(findings: Findings) -> str:
    return to_notebook_html(title(findings), outline(findings))
