"""The primary measure against the parameters that a sweep varied."""

import math
from dataclasses import dataclass

import numpy as np
from matplotlib.axis import Axis
from matplotlib.colors import LinearSegmentedColormap, Normalize
from matplotlib.ticker import FuncFormatter, NullLocator

from ranktrial.analysis.findings import Findings
from ranktrial.core.ids import Floats
from ranktrial.reports.blocks import Chart
from ranktrial.reports.figures import figure
from ranktrial.reports.html.canvas import (
    ACCENT,
    INK,
    SERIES,
    WIDTH,
    chart_of,
    chart_style,
    label_text,
    margin_for,
    new_axes,
)
from ranktrial.reports.html.names import short_keys
from ranktrial.scoring.measures import direction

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
