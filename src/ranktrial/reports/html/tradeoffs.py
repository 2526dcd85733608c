"""The charts of recall against its cost: time and disk for a vector search, and chunks and tokens for RAG.

matplotlib is slow to import, so import this module only to draw a chart.
"""

from collections.abc import Mapping
from dataclasses import dataclass

from matplotlib.axes import Axes

from ranktrial.analysis.findings import Approximation, Findings
from ranktrial.reports.blocks import Chart
from ranktrial.reports.html.charts import ACCENT, INK, MUTED, chart_of, chart_style, new_axes

_MEGABYTE = 1e6


@dataclass(frozen=True)
class _Cost:
    """What one chart sets recall against."""

    key: str
    name: str
    axis: str
    by_run: Mapping[str, float]
    remark: str = ""
    is_signed: bool = False


@chart_style()
def approximation_charts(findings: Findings, approximation: Approximation) -> list[Chart]:
    """Chart recall against each cost that is known of two runs or more."""
    jobs = {name: job for name in approximation.runs if (job := findings.runs[name].job)}
    sizes = {name: job.index.size_bytes for name, job in jobs.items() if job.index}
    changes = {name: run.change.delta for name, run in approximation.runs.items() if run.change}
    timing = "" if all(job.latency.is_fresh for job in jobs.values()) else " Some times are from an earlier run."
    latencies = {name: job.latency.mean_ms for name, job in jobs.items()}
    megabytes = {name: size / _MEGABYTE for name, size in sizes.items() if size}
    deltas = {name: delta for name, delta in changes.items() if delta is not None}
    measure = approximation.measure
    costs = [
        _Cost("truth-latency", "latency", "mean latency, ms", latencies, remark=timing),
        _Cost("truth-size", "index size", "size on disk, MB", megabytes),
        _Cost("truth-labels", f"the loss in {measure}", f"change in {measure}", deltas, is_signed=True),
    ]
    return [_recall_chart(approximation, cost) for cost in costs if len(cost.by_run) > 1]


def _recall_chart(approximation: Approximation, cost: _Cost) -> Chart:
    costs = cost.by_run
    axes = new_axes()
    points = {name: (costs[name], run.recall or 0) for name, run in approximation.runs.items() if name in costs}
    for name, point in points.items():
        is_truth = approximation.runs[name].truth == name
        axes.plot(*point, "D" if is_truth else "o", color=INK if is_truth else ACCENT, alpha=0.8, markersize=5.5)
    axes.margins(x=0.12, y=0.15)
    if cost.is_signed:
        axes.axvline(0, color=MUTED, linewidth=0.8)
    else:  # The axis starts at zero, so that a little noise does not look like a cost.
        axes.set(xlim=(0, max(costs.values()) * 1.15 or 1))
    axes.set_yticks([tick for tick in axes.get_yticks() if axes.get_ylim()[0] <= tick <= 1 + 1e-9])
    axes.set(xlabel=cost.axis, ylabel=f"true top {approximation.depth} found")
    axes.grid()
    numbers = {name: number for number, name in enumerate(approximation.runs, 1)}
    _number_points(axes, {numbers[name]: point for name, point in points.items()})
    caption = f"Each point is a row of the table, and a diamond is a truth.{cost.remark}"
    return chart_of(axes, cost.key, f"Recall against {cost.name}", caption)


def _number_points(axes: Axes, points: Mapping[int, tuple[float, float]]) -> None:
    """Write each point's number above it. Points that nearly coincide share one label."""
    width, height = (high - low for low, high in (axes.get_xlim(), axes.get_ylim()))
    groups: dict[tuple[float, float], list[int]] = {}
    for number, (x, y) in points.items():
        near = (other for other in groups if abs(other[0] - x) < width / 30 and abs(other[1] - y) < height / 25)
        groups.setdefault(next(near, (x, y)), []).append(number)
    for point, numbers in groups.items():
        label = ", ".join(map(str, numbers))
        axes.annotate(label, point, xytext=(0, 6), textcoords="offset points", ha="center", size=8)
