"""The charts of a comparison, a sweep and a history, with the style and SVG rendering that they share.

matplotlib is slow to import, so import this module only to draw a chart.
"""

import io
import math
import re
import textwrap
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from markupsafe import Markup
from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.colors import LinearSegmentedColormap, Normalize
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator, NullLocator, PercentFormatter

from ranktrial.analysis.findings import Findings
from ranktrial.analysis.history import History
from ranktrial.comparison.matched import Comparison
from ranktrial.comparison.statistics import NOISE, PairedTest
from ranktrial.core.run import Floats
from ranktrial.errors import shorten
from ranktrial.reports.blocks import Chart, figure, tone_of
from ranktrial.reports.latency import differ_past_noise
from ranktrial.reports.runs import best_first, short_keys, short_names
from ranktrial.scoring.measures import direction

INK, MUTED, RULE, ACCENT = "#171a2b", "#636a80", "#e6e8f0", "#4f46e5"
TONES = {"good": "#0b8a5f", "bad": "#d1394b", "flat": "#8990a5"}
SERIES = (ACCENT, "#e08a00", "#0e9bb5", "#c2439a", "#5b6478", "#7a9a01")
WIDTH = 5.0
"""A chart's width in inches. It is narrow, so that the text can still be read on a phone."""
_RIGHT_MARGIN = 0.2

_SVG_START = '<svg xmlns="http://www.w3.org/2000/svg" xmlns:xlink="http://www.w3.org/1999/xlink" '
_STYLE = {
    "pdf.fonttype": 42,  # Publishers refuse Type 3.
    "svg.fonttype": "none",
    "svg.hashsalt": "ranktrial",  # The same findings give the same page.
    "text.parse_math": False,
    "font.size": 8.5,
    "text.color": INK,
    "axes.labelcolor": MUTED,
    "axes.edgecolor": RULE,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.spines.left": False,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": RULE,
    "grid.linewidth": 0.6,
    "xtick.color": MUTED,
    "ytick.color": MUTED,
    "xtick.major.size": 0,
    "ytick.major.size": 0,
    "xtick.major.pad": 5,
    "legend.frameon": False,
    "legend.fontsize": 8,
}


@contextmanager
def chart_style() -> Iterator[None]:
    """Apply the charts' style for a while, so that the caller's matplotlib settings neither apply nor are changed."""
    with style.context(["default", _STYLE]), warnings.catch_warnings():
        # The browser draws the text with its own fonts, so glyphs that matplotlib's fonts lack do not matter.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


def new_axes(height: float = 2.7, left: float = 0.65, top: float = 0.12, bottom: float = 0.48) -> Axes:
    """Return the axes of a new chart. Margins are given in inches, since automatic layout would draw it twice."""
    box = (left / WIDTH, bottom / height, 1 - (left + _RIGHT_MARGIN) / WIDTH, 1 - (bottom + top) / height)
    axes = Figure(figsize=(WIDTH, height)).add_axes(box)
    axes.locator_params(nbins=5)
    return axes


def margin_for(labels: list[str]) -> float:
    """Estimate the left margin, in inches, that these labels need."""
    return 0.2 + 0.066 * max(len(line) for label in labels for line in label.split("\n"))


def label_text(text: str, width: int = 32) -> str:
    """Shorten text to one line, without the characters that XML forbids."""
    return shorten("".join(char if char.isprintable() else " " for char in text), width)


def chart_of(axes: Axes, key: str, title: str, caption: str) -> Chart:
    """Render finished axes as SVG that can be put inline in the page."""
    drawing = axes.get_figure()
    assert isinstance(drawing, Figure)
    text = io.StringIO()
    drawing.savefig(text, format="svg", transparent=True, metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    inner = text.getvalue().partition("<svg")[2].partition(">")[2]
    # The charts share the page's document, so their ids must differ and their style sheets must go.
    inner = re.sub(r'(?<=<g) id="[^"]*"|<style.*?</style>', "", inner)
    inner = re.sub(r"<[^>]+>", lambda tag: re.sub(r'( id="|href="#|url\(#)', rf"\1{key}-", tag[0]), inner)
    width, height = drawing.get_size_inches() * 72
    opening = Markup('<svg viewBox="0 0 {:.1f} {:.1f}" role="img" aria-label="{}">').format(width, height, title)
    svg = opening + Markup(inner)  # matplotlib has escaped the text.
    return Chart(key, title, caption, svg, partial(_chart_file, drawing, svg))


@chart_style()
def _chart_file(drawing: Figure, svg: str, kind: str) -> bytes:
    if kind == "svg":  # Drawing it again would take as long as the page did.
        return str(svg).replace("<svg ", _SVG_START, 1).encode()
    data = io.BytesIO()
    drawing.savefig(data, format=kind, dpi=300, metadata={"CreationDate": None} if kind == "pdf" else None)
    return data.getvalue()


_MOST_INTERVALS = 12


@chart_style()
def change_charts(findings: Findings, comparison: Comparison) -> list[Chart]:
    """Chart the confidence intervals, and quality against latency, as far as the figures allow."""
    charts = [_intervals_chart(findings, comparison), _latency_chart(findings, comparison)]
    return [chart for chart in charts if chart]


def _intervals_chart(findings: Findings, comparison: Comparison) -> Chart | None:
    """Chart the change and its confidence interval, for each measure of one candidate or for each of several."""
    caption = "A bar is the 95% confidence interval, and a coloured one is significant."
    if len(comparison.tests) == 1:
        title = "Change in each measure"
        rows = [
            (measure, measure, _shown_test(comparison, comparison.challenger, measure))
            for measure in comparison.measures
        ]
    else:
        title, primary, names = f"Change in {comparison.primary}", comparison.primary, short_names(findings)
        candidates = [name for name in best_first(findings) if name != comparison.baseline]
        rows = [(names[name], primary, _shown_test(comparison, name, primary)) for name in candidates[:_MOST_INTERVALS]]
        if len(rows) < len(candidates):
            caption += f" The best {len(rows)} of {len(candidates)} candidates."
    if comparison.picked:
        caption += " The best candidate's interval is that of the verdict."
    rows = [(label, measure, test) for label, measure, test in rows if test.delta is not None]
    if not rows:
        return None
    labels = [textwrap.fill(label_text(label, 80), 30, max_lines=2, placeholder="…") for label, _, _ in rows]
    row_height = 0.32 if any("\n" in label for label in labels) else 0.22
    axes = new_axes(max(2.7, 0.6 + row_height * len(rows)), left=margin_for(labels))
    axes.axvline(0, color=MUTED, linewidth=0.8)
    for row, (_, measure, test) in enumerate(rows):
        colour = TONES[tone_of(test.delta, measure) if test.significant else "flat"]
        if test.ci_low is not None and test.ci_high is not None:
            ends = [test.ci_low, test.ci_high]
            axes.plot(ends, [row, row], color=colour, linewidth=5, alpha=0.3, solid_capstyle="butt")
        axes.plot(test.delta or 0, row, "o", color=colour, markersize=5.5)
    axes.set_yticks(range(len(rows)), labels, color=INK)
    axes.set(ylim=(len(rows) - 0.4, -0.6), xlabel="candidate minus baseline")
    axes.xaxis.set_major_locator(MaxNLocator(4))
    axes.grid(axis="x")
    return chart_of(axes, "intervals", title, caption)


def _shown_test(comparison: Comparison, name: str, measure: str) -> PairedTest:
    """Return the test to chart. A candidate that was picked as the best has the verdict's interval and significance."""
    test, held_out = comparison.tests[name][measure], comparison.selection.held_out
    if (name, measure) == (comparison.picked, comparison.primary):
        test = replace(test, ci_low=held_out.ci_low, ci_high=held_out.ci_high, p_adjusted=held_out.p_adjusted)
    return test if comparison.is_significant(name, measure) else replace(test, p_adjusted=None)


@chart_style()
def gains_chart(findings: Findings, comparison: Comparison) -> Chart | None:
    """Chart each query's change in the primary measure, from the largest gain to the largest loss."""
    measure, sign = comparison.primary, direction(comparison.primary)
    before, after = (comparison.runs[name].values[measure] for name in (comparison.baseline, comparison.challenger))
    gains = sign * (after - before)
    gains = gains[~np.isnan(gains)]
    if not (np.abs(gains) > NOISE).any():
        return None
    # Queries with nearly the same gain share a step, which bounds the chart's size however many there are.
    step = np.abs(gains).max() / 250
    levels, counts = np.unique(np.round(gains / step) * step, return_counts=True)
    levels, edges = levels[::-1], np.concatenate([[0], counts[::-1].cumsum()])
    test = comparison.tests[comparison.challenger][measure]
    axes = new_axes(top=0.3)
    for tone, heights, label in (
        ("good", levels.clip(min=0), f"{test.wins:,} better"),
        ("bad", levels.clip(max=0), f"{test.losses:,} worse"),
    ):
        axes.stairs(sign * heights, edges, fill=True, color=TONES[tone], alpha=0.85, linewidth=0, label=label)
    axes.axhline(0, color=MUTED, linewidth=0.8)
    axes.use_sticky_edges = False
    axes.set(xlim=(0, len(gains)), xlabel="queries, from best change to worst", ylabel=f"change in {measure}")
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, steps=[1, 2, 5, 10]))
    axes.grid(axis="y")
    axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=2, borderaxespad=0.2, handlelength=0.8)
    caption = f"{short_names(findings)[comparison.challenger]} against the baseline."
    return chart_of(axes, "gains", "Gains and losses by query", caption)


def _latency_chart(findings: Findings, comparison: Comparison) -> Chart | None:
    """Chart the primary measure against median latency, with the Pareto frontier."""
    measure, sign = comparison.primary, direction(comparison.primary)
    points = {
        name: (run.job.latency.p50_ms, mean)
        for name, run in findings.runs.items()
        if run.job and (mean := comparison.runs[name].mean(measure)) is not None
    }
    if not differ_past_noise([latency for latency, _ in points.values()]):
        return None
    cached = {name for name, run in findings.runs.items() if run.job and not run.job.latency.is_fresh}
    frontier: list[tuple[float, float]] = []
    for point in sorted(points.values(), key=lambda point: (point[0], -sign * point[1])):
        if not frontier or sign * (point[1] - frontier[-1][1]) > 0:
            frontier.append(point)
    axes = new_axes(top=0.3)
    axes.plot(*zip(*frontier, strict=True), drawstyle="steps-post", color=ACCENT, linewidth=1, linestyle=":")
    named = {comparison.baseline: ("baseline", INK, "D"), comparison.challenger: ("best candidate", ACCENT, "o")}
    if others := [point for name, point in points.items() if name not in named]:
        axes.plot(*zip(*others, strict=True), "o", color=TONES["flat"], alpha=0.7, markersize=5, label="other runs")
    for name, (role, colour, marker) in named.items():
        if name in points:
            axes.plot(*points[name], marker, color=colour, markersize=6.5, label=role)
    axes.margins(y=0.12)
    remark = ring_cached(axes, [point for name, point in points.items() if name in cached])
    # The axis starts at zero, so that a millisecond of noise does not look like a cost.
    slowest = max(latency for latency, _ in points.values())
    axes.set(xlim=(0, slowest * 1.1 or 1), xlabel="median latency, ms", ylabel=measure)
    axes.grid()
    axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=3, borderaxespad=0.2, handletextpad=0)
    caption = "Each point is a run."
    if len(frontier) > 1:
        caption += " The dotted line joins those that score better than every faster run."
    return chart_of(axes, "latency", "Quality against latency", caption + remark)


def ring_cached(axes: Axes, points: list[tuple[float, float]]) -> str:
    """Draw a ring around the points that were timed in an earlier run, and return the sentence that explains it."""
    if not points:
        return ""
    axes.plot(*zip(*points, strict=True), "o", color=SERIES[1], markerfacecolor="none", markersize=12)
    return " A ring marks a cached timing, from an earlier run."


_MOST_CELLS_A_SIDE = 12
_SHADES = LinearSegmentedColormap.from_list("merit", ["#eef0ff", "#a5a8f7", "#3730a3"])


@dataclass(frozen=True)
class Parameter:
    """A setting that a sweep varied."""

    name: str
    values: list[str]
    """Its value in each run."""
    levels: list[str]
    """Its distinct values, in the order of the axis."""
    numeric: bool

    @classmethod
    def of(cls, name: str, values: list[str]) -> "Parameter":
        levels = list(dict.fromkeys(values))
        numeric = all(map(_is_number, levels))
        return cls(name, values, sorted(levels, key=float) if numeric else levels, numeric)

    @property
    def continuous(self) -> bool:
        """Return whether it has too many numeric values to give each a cell of the heat map."""
        return self.numeric and len(self.levels) > _MOST_CELLS_A_SIDE

    @property
    def level_numbers(self) -> list[int]:
        return [self.levels.index(value) for value in self.values]

    @property
    def positions(self) -> Floats:
        return np.array([float(value) for value in self.values] if self.numeric else self.level_numbers, float)

    def labels(self, width: int) -> list[str]:
        return [f"{float(level):.6g}" if self.numeric else label_text(level, width) for level in self.levels]


def _is_number(text: str) -> bool:
    try:
        return math.isfinite(float(text))
    except ValueError:
        return False


@chart_style()
def sweep_charts(findings: Findings) -> list[Chart]:
    """Chart the primary measure against each parameter that varies, with a heat map if several do."""
    measure = findings.primary
    known = {name: mean for name, scores in findings.scores.items() if (mean := scores.mean(measure)) is not None}
    settings = [findings.runs[name].parameters for name in known]
    parameters = [
        Parameter.of(short, [given.get(key, "default") for given in settings])
        for key, short in short_keys(key for given in settings for key in given).items()
    ]
    parameters = [parameter for parameter in parameters if len(parameter.levels) > 1]
    means = np.array(list(known.values()))
    charts = [_parameter_chart(parameter, parameters, means, measure) for parameter in parameters]
    return [_heat_map(parameters, means, measure), *charts] if len(parameters) > 1 else charts


def _parameter_chart(parameter: Parameter, parameters: list[Parameter], means: Floats, measure: str) -> Chart:
    """Chart the measure against one parameter, with a line for each setting of the others if those are few."""
    others = [other for other in parameters if other is not parameter]
    lines: dict[tuple[str, ...], list[int]] = {}
    for run in range(len(means)):
        lines.setdefault(tuple(other.values[run] for other in others), []).append(run)
    has_legend = bool(others) and len(lines) <= len(SERIES) and len(lines) < len(means)
    columns = 3 if len(others) == 1 else 2
    axes = new_axes(top=0.14 + 0.17 * math.ceil(len(lines) / columns) if has_legend else 0.12)
    positions, caption = parameter.positions, "Each point is a run."
    if has_legend or not others:
        # Categories have no order and nothing between them, so their line only guides the eye.
        dashes = "-" if parameter.numeric else ":"
        for colour, (other_values, runs) in zip(SERIES, lines.items(), strict=False):
            runs.sort(key=lambda run: positions[run])
            label = " ".join(f"{other.name}={value}" for other, value in zip(others, other_values, strict=True))
            axes.plot(
                positions[runs], means[runs], "o" + dashes, color=colour, ms=4.5, label=label_text(label, 60 // columns)
            )
        if has_legend:
            axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=columns, borderaxespad=0.2, handlelength=1.2)
    else:
        axes.plot(positions, means, "o", color=ACCENT, alpha=0.45, markersize=4.5, markeredgewidth=0)
        caption += " The other parameters vary too."
    axes.margins(x=0.06 if parameter.numeric else 0.5 / len(parameter.levels), y=0.12)
    if parameter.numeric and 0 < positions.min() * 100 <= positions.max():
        axes.set_xscale("log")
        axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
        axes.xaxis.set_minor_locator(NullLocator())
    _set_ticks(axes.xaxis, parameter)
    axes.set(xlabel=label_text(parameter.name, 60), ylabel=measure)
    axes.grid(axis="y")
    return chart_of(axes, f"parameter-{parameters.index(parameter)}", f"{measure} by {parameter.name}", caption)


def _set_ticks(axis: Axis, parameter: Parameter) -> None:
    if not parameter.numeric:
        axis.set_ticks(range(len(parameter.levels)), parameter.labels(max(4, 60 // len(parameter.levels))))
        return
    levels = np.unique(parameter.positions)
    if np.diff(levels).min(initial=np.inf) > np.ptp(levels) / 10:
        axis.set_ticks(levels, [f"{level:.6g}" for level in levels])


def _heat_map(parameters: list[Parameter], means: Floats, measure: str) -> Chart:
    """Chart the measure over the two parameters that affect it most."""
    # Whatever the measure's direction, a higher merit is better.
    merit = direction(measure) * means
    strongest = sorted(parameters, key=lambda parameter: -_spread(parameter, merit))[:2]
    down, across = sorted(strongest, key=lambda parameter: len(parameter.levels))
    (row_of, row_labels), (column_of, column_labels) = _axis_cells(down), _axis_cells(across)
    grid = np.full((len(row_labels), len(column_labels)), np.nan)
    np.fmax.at(grid, (row_of, column_of), merit)
    left = margin_for(row_labels) + 0.2
    axes = new_axes(max(2.7, 0.6 + 0.26 * len(row_labels)), left=left, bottom=0.6 if across.continuous else 0.48)
    shade = Normalize(merit.min(), merit.max() if np.ptp(merit) else merit.min() + 1)
    axes.pcolormesh(np.ma.masked_invalid(grid), cmap=_SHADES, norm=shade, edgecolors="white", linewidth=1.5)
    cell_width = (WIDTH - left) / len(column_labels)
    size = min(9.5, cell_width * 17)
    for row, column in np.argwhere(~np.isnan(grid)):
        value = grid[row, column]
        axes.text(
            column + 0.5,
            row + 0.5,
            figure(direction(measure) * value),
            color="white" if shade(value) > 0.68 else INK,
            weight="bold" if value == merit.max() else "normal",
            size=size,
            ha="center",
            va="center",
        )
    axes.set_xticks(np.arange(len(column_labels)) + 0.5, column_labels, size=min(8.5, size))
    axes.set_yticks(np.arange(len(row_labels)) + 0.5, row_labels)
    axes.set(xlabel=label_text(across.name, 60), ylabel=label_text(down.name))
    axes.spines["bottom"].set_visible(False)
    caption = "Darker is better."
    if np.count_nonzero(~np.isnan(grid)) < len(means):
        caption += " A cell shows the best of the runs that fall in it."
    return chart_of(axes, "heat-map", f"{measure} by {down.name} and {across.name}", caption)


def _axis_cells(parameter: Parameter) -> tuple[list[int], list[str]]:
    """Return each run's cell on an axis, and the cells' labels. A tuner's values never repeat, so they are binned."""
    if not parameter.continuous:
        return parameter.level_numbers, parameter.labels(min(18, max(4, 54 // len(parameter.levels))))
    edges = np.quantile(np.unique(parameter.positions), np.linspace(0, 1, 5))
    labels = [f"{edges[cell]:.3g}\nto {edges[cell + 1]:.3g}" for cell in range(len(edges) - 1)]
    return np.digitize(parameter.positions, edges[1:-1]).tolist(), labels


def _spread(parameter: Parameter, merit: Floats) -> float:
    """Return how much a parameter matters: the range of the mean merit across its cells."""
    cell_of = np.array(_axis_cells(parameter)[0])
    return float(np.ptp([merit[cell_of == cell].mean() for cell in np.unique(cell_of)]))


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
