"""The scatter plots of runs' scores under two sets of labels.

matplotlib is slow to import, so import this module only to draw a chart.
"""

from ranktrial.analysis.agreement import LabelAgreement
from ranktrial.reports.agreement import side_names
from ranktrial.reports.blocks import Chart, figure
from ranktrial.reports.html.charts import ACCENT, RULE, chart_of, chart_style, label_text, new_axes

_MOST_CHARTS = 4


@chart_style()
def scatter_charts(found: LabelAgreement) -> list[Chart]:
    measures = [measure for measure, tau in found.taus.items() if tau.value is not None][:_MOST_CHARTS]
    return [_scatter(found, measure, number) for number, measure in enumerate(measures, 1)]


def _scatter(found: LabelAgreement, measure: str, number: int) -> Chart:
    xs, ys = ([run.mean(measure) or 0 for run in side.scores.values()] for side in (found.qrels, found.against))
    axes, name, (one, other) = new_axes(3.2), found.label(measure), side_names(found)
    axes.plot(xs, ys, "o", color=ACCENT, alpha=0.7, markersize=4.5, markeredgewidth=0)
    ends = min(*xs, *ys), max(*xs, *ys)
    axes.plot(ends, ends, color=RULE, linewidth=1.5, zorder=0)
    axes.set(xlabel=label_text(f"{name} by {one}", 56), ylabel=label_text(f"{name} by {other}", 48))
    axes.grid()
    caption = "Each point is a run. On the line, both sets of labels give it the same score."
    return chart_of(axes, f"agreement-{number}", f"{name}, tau {figure(found.taus[measure].value)}", caption)
