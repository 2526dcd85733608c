"""How a finished piece of work appears in the terminal, and its exit status."""

from collections.abc import Iterable
from pathlib import Path

from ranktrial.analysis.findings import Findings
from ranktrial.cli.terminal import say, show, warn
from ranktrial.comparison.gates import GateResult
from ranktrial.errors import RanktrialError
from ranktrial.reports.blocks import Section
from ranktrial.reports.outline import outline
from ranktrial.reports.sweep_report import SweepReport

GATE_FAILED = 1


def status_of(gates: Iterable[GateResult], failed: bool = False) -> int:
    if failed:
        return RanktrialError.exit_status
    return 0 if all(gate.passed for gate in gates) else GATE_FAILED


def show_findings(findings: Findings, folder: Path, html: bool = True) -> None:
    show(outline(findings))
    warn(findings.warnings)
    say(f"Report: {folder / ('report.html' if html else 'report.md')}")


def show_sweep(report: SweepReport, folder: Path) -> None:
    for dataset, findings in report.by_dataset.items():
        if len(report.by_dataset) > 1 or findings.comparison is None:
            show([Section(dataset if len(report.by_dataset) > 1 else next(iter(findings.runs)), [], brief=True)])
        show_findings(findings, report.folder_of(dataset, folder))
    if len(report.by_dataset) > 1:
        show(report.sections())
    for label, message in report.failures.items():
        say(f"error: {label}: {message}", "red")
