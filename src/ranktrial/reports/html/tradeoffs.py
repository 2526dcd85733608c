"""The charts of recall against its cost: time and disk for a vector search, and chunks and tokens for RAG.

matplotlib is slow to import, so import this module only to draw a chart.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, LogLocator, NullLocator

from ranktrial.analysis.findings import Approximation, Findings
from ranktrial.reports.blocks import Chart
from ranktrial.reports.html.charts import (
    ACCENT,
    INK,
    RULE,
    SERIES,
    chart_of,
    chart_style,
    label_text,
    new_axes,
    ring_cached,
)
from ranktrial.reports.latency import differ_past_noise, shows_latency
from ranktrial.reports.runs import best_first, short_names

_MEGABYTE = 1e6


@dataclass(frozen=True)
class _Cost:
    """What one chart sets recall against."""

    key: str
    name: str
    axis: str
    by_run: Mapping[str, float]
    cached: Collection[str] = ()
    """The runs whose cost was measured in an earlier run."""
    is_signed: bool = False


@chart_style()
def approximation_charts(findings: Findings, approximation: Approximation) -> list[Chart]:
    """Chart recall against each cost that is known of two runs or more."""
    jobs = {name: job for name in approximation.runs if (job := findings.runs[name].job)}
    sizes = {name: job.index.size_bytes for name, job in jobs.items() if job.index}
    changes = {name: run.change.delta for name, run in approximation.runs.items() if run.change}
    cached = [name for name, job in jobs.items() if not job.latency.is_fresh]
    latencies = {name: job.latency.mean_ms for name, job in jobs.items()}
    if not (shows_latency(findings) and differ_past_noise(latencies.values())):
        latencies = {}
    megabytes = {name: size / _MEGABYTE for name, size in sizes.items() if size}
    deltas = {name: delta for name, delta in changes.items() if delta is not None}
    measure = approximation.measure
    costs = [
        _Cost("truth-latency", "latency", "mean latency, ms", latencies, cached),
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
        axes.axvline(0, color=RULE, linewidth=1.5, zorder=0)
    else:  # The axis starts at zero, so that a little noise does not look like a cost.
        axes.set(xlim=(0, max(costs.values()) * 1.15 or 1))
    axes.set_yticks([tick for tick in axes.get_yticks() if axes.get_ylim()[0] <= tick <= 1 + 1e-9])
    axes.set(xlabel=cost.axis, ylabel=f"true top {approximation.depth} found")
    axes.grid()
    numbers = {name: number for number, name in enumerate(approximation.runs, 1)}
    _number_points(axes, {numbers[name]: point for name, point in points.items()})
    remark = ring_cached(axes, [points[name] for name in cost.cached])
    caption = f"Each point is a row of the table, and a diamond is a truth.{remark}"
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


@chart_style()
def context_charts(findings: Findings) -> list[Chart]:
    """Chart the recall of the best few runs against k, and against the tokens that k chunks take."""
    names = best_first(findings) if findings.comparison else list(findings.runs)
    curves = {name: findings.recall_by_k[name] for name in names if name in findings.recall_by_k}
    shown = dict(list(curves.items())[: len(SERIES)])
    caption = "A ring marks the smallest k within noise of the run's best."
    if len(shown) < len(curves):
        caption += f" The best {len(shown)} of {len(curves)} runs."
    counting = " Tokens are estimated." if any(curve.tokens_are_estimated for curve in shown.values()) else ""
    chunks = {name: list(range(1, len(curve.recall) + 1)) for name, curve in shown.items()}
    tokens = {name: curve.tokens for name, curve in shown.items()}
    return [
        chart_of(_curves(findings, chunks, "k, the number of chunks"), "context-k", "Recall against k", caption),
        chart_of(
            _curves(findings, tokens, "tokens of context, for the mean question"),
            "context-tokens",
            "Recall against tokens",
            caption + counting,
        ),
    ]


def _curves(findings: Findings, positions: Mapping[str, Sequence[float]], axis: str) -> Axes:
    has_legend, names = len(positions) > 1, short_names(findings)
    legend_height = 0.17 * len(positions) if has_legend else 0
    axes = new_axes(2.7 + legend_height, top=0.14 + legend_height)
    for (name, xs), colour in zip(positions.items(), SERIES, strict=False):
        curve = findings.recall_by_k[name]
        axes.plot(xs, curve.recall, color=colour, linewidth=1.3, label=label_text(names[name], 64))
        ring = xs[curve.smallest_k - 1], curve.recall[curve.smallest_k - 1]
        axes.plot(*ring, "o", color=colour, markerfacecolor="white", markersize=6, markeredgewidth=1.5)
        axes.set(ylabel=curve.measure)
    axes.set(xscale="log", xlabel=axis)
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.0f}"))
    axes.xaxis.set_minor_locator(NullLocator())
    axes.grid()
    if has_legend:
        axes.legend(loc="lower left", bbox_to_anchor=(0, 1), borderaxespad=0.2, labelspacing=0.3)
    return axes
