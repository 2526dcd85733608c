"""Charts of any comparison: intervals, gains and losses by query, and quality against latency."""

import textwrap
from dataclasses import replace

import numpy as np
from matplotlib.ticker import MaxNLocator

from ranktrial.analysis.findings import Findings
from ranktrial.comparison.matched import Comparison
from ranktrial.comparison.statistics import NOISE, PairedTest
from ranktrial.reports.blocks import Chart
from ranktrial.reports.figures import tone_of
from ranktrial.reports.html.canvas import (
    ACCENT,
    INK,
    MUTED,
    TONES,
    chart_of,
    chart_style,
    label_text,
    margin_for,
    new_axes,
)
from ranktrial.reports.html.names import best_first, short_names
from ranktrial.scoring.measures import direction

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
    if (name, measure) != (comparison.picked, comparison.primary):
        return test
    p_value = held_out.p_adjusted if comparison.is_significant(name) else None
    return replace(test, ci_low=held_out.ci_low, ci_high=held_out.ci_high, p_adjusted=p_value)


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
    if len(points) < 2:
        return None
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
    # The axis starts at zero, so that a millisecond of noise does not look like a cost.
    slowest = max(latency for latency, _ in points.values())
    axes.set(xlim=(0, slowest * 1.1 or 1), xlabel="median latency, ms", ylabel=measure)
    axes.grid()
    axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=3, borderaxespad=0.2, handletextpad=0)
    caption = "Each point is a run."
    if len(frontier) > 1:
        caption += " The dotted line joins those that score better than every faster run."
    return chart_of(axes, "latency", "Quality against latency", caption)
