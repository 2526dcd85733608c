"""The chart of a history: one figure for each job, in the order that they ran."""

from matplotlib.ticker import MaxNLocator, PercentFormatter

from ranktrial.analysis.history import History
from ranktrial.reports.blocks import Chart
from ranktrial.reports.html.canvas import ACCENT, MUTED, SERIES, TONES, chart_of, chart_style, new_axes

_CHANGE_LINES = {"labels": (SERIES[1], "--"), "corpus": (SERIES[2], ":"), "queries": (SERIES[3], "-.")}


@chart_style()
def history_chart(history: History) -> Chart:
    """Chart each job's figure, with a vertical line wherever the labels, the corpus or the queries changed."""
    values = [float("nan") if value is None else value for value in history.values]
    axes = new_axes(top=0.3)
    axes.plot(range(1, len(values) + 1), values, "o-", color=ACCENT, markersize=4, linewidth=1.2)
    if history.against_best:
        best = [step.dated.name for step in history.steps].index(history.against_best.best)
        axes.axhline(values[best], color=MUTED, linewidth=0.6)
        axes.plot(best + 1, values[best], "D", color=TONES["good"], markersize=6, label="best earlier job")
    else:
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    for name, (colour, dashes) in _CHANGE_LINES.items():
        edges = [index + 0.5 for index, step in enumerate(history.steps) if name in step.changed]
        for edge in edges:
            label = f"{name} changed" if edge == edges[0] else None
            axes.axvline(edge, color=colour, linestyle=dashes, linewidth=1, label=label)
    axes.set(xlabel="job, from the oldest", ylabel=history.figure)
    axes.xaxis.set_major_locator(MaxNLocator(10, integer=True))
    axes.grid(axis="y")
    if axes.get_legend_handles_labels()[0]:
        axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=4, borderaxespad=0.2, columnspacing=1)
    return chart_of(axes, "history", f"{history.figure} by job", "In the order that they ran.")
