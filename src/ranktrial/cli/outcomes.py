"""How a finished piece of work appears in the terminal, and its exit status."""

from collections.abc import Iterable
from pathlib import Path

from ranktrial.analysis.findings import Findings
from ranktrial.analysis.sweep_findings import SweepFindings
from ranktrial.cli.terminal import say, show, warn
from ranktrial.comparison.gates import GateResult
from ranktrial.errors import RanktrialError
from ranktrial.reports.blocks import Section
from ranktrial.reports.outline import outline, sweep_outline
from ranktrial.reports.report_files import dataset_folder

GATE_FAILED = 1


def status_of(gates: Iterable[GateResult], failed: bool = False) -> int:
    if failed:
        return RanktrialError.exit_status
    return 0 if all(gate.passed for gate in gates) else GATE_FAILED


def show_findings(findings: Findings, folder: Path, html: bool = True, tables: bool = True) -> None:
    show(outline(findings) if tables else ())
    warn(findings.warnings)
    say(f"Report: {folder / ('report.html' if html else 'report.md')}")


def show_sweep(sweep: SweepFindings, folder: Path, tables: bool = True) -> None:
    for dataset, findings in sweep.by_dataset.items():
        if tables and (len(sweep.by_dataset) > 1 or findings.pair is None):
            show([Section(dataset if len(sweep.by_dataset) > 1 else next(iter(findings.runs)), [], brief=True)])
        show_findings(findings, folder / dataset_folder(sweep, dataset), tables=tables)
    if tables and len(sweep.by_dataset) > 1:
        show(sweep_outline(sweep))
    for label, message in sweep.failures.items():
        say(f"error: {label}: {message}", "red")
