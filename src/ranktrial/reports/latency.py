"""Latency in a report: when it can be distinguished from noise, and the mark on a timing from an earlier run."""

from collections.abc import Collection

from ranktrial.analysis.findings import Findings
from ranktrial.core.job_facts import Latency
from ranktrial.reports.blocks import Cell

NOISE_MS = 10
"""An engine rounds its times to whole milliseconds, and takes several more for each query while it warms up."""
_LEAST_SHARE = 0.2


def shows_latency(findings: Findings) -> bool:
    """Return whether any run is slow enough for a table to set the runs' times side by side."""
    return any(run.job and run.job.latency.p50_ms >= NOISE_MS for run in findings.runs.values())


def differ_past_noise(milliseconds: Collection[float]) -> bool:
    """Return whether these times are far enough apart to be worth a chart."""
    slowest = max(milliseconds, default=0)
    return slowest - min(milliseconds, default=0) >= max(NOISE_MS, _LEAST_SHARE * slowest)


def latency_cell(latency: Latency, milliseconds: float) -> Cell:
    return Cell(f"{milliseconds:.1f}{'' if latency.is_fresh else ' (cached)'}", milliseconds)


def latency_text(milliseconds: float) -> str:
    return "under 1 ms" if milliseconds < 1 else f"{milliseconds:.0f} ms"
