"""A sweep's report: one matrix for each dataset, and a table across them."""

import re
from dataclasses import dataclass
from pathlib import Path

from ranktrial.analysis.findings import Findings
from ranktrial.comparison.gates import GateResult
from ranktrial.comparison.verdict import verdict_sentence
from ranktrial.core.records import Json
from ranktrial.formats.version import FORMAT_VERSION
from ranktrial.reports.blocks import Bullets, Grid, Section, figure, to_markdown
from ranktrial.reports.outline import failures_section
from ranktrial.reports.report_files import csv_text, junit, remove_own_junit, write_report
from ranktrial.runtime.atomic_files import write_json, write_text


@dataclass(frozen=True)
class SweptJob:
    """One entry of sweep.json."""

    folder: str
    overrides: dict[str, str]
    error: str | None = None
    status: int = 0
    held_out: list[str] | None = None


@dataclass(frozen=True)
class SweepReport:
    by_dataset: dict[str, Findings]
    failures: dict[str, str]
    jobs: dict[str, dict[str, SweptJob]]
    """By dataset, then by the label of its row."""

    @property
    def gates(self) -> list[GateResult]:
        return [gate for findings in self.by_dataset.values() for gate in findings.gates]

    def sections(self) -> list[Section]:
        """The overview, for a sweep that has not exactly one dataset's results."""
        table = self.across_datasets()
        header = list(dict.fromkeys(key for row in table for key in row))
        rows = [[str(row["run_name"]), *(figure(row.get(key)) for key in header[1:])] for row in table]
        verdicts = [
            f"{name}: {verdict_sentence(findings.comparison)}"
            for name, findings in self.by_dataset.items()
            if findings.comparison
        ]
        sections = [
            Section("Verdicts", [Bullets(verdicts)] if verdicts else []),
            Section("Across datasets", [Grid(["run", *header[1:]], rows)] if rows else [], brief=True),
            failures_section(self.failures),
        ]
        return [section for section in sections if section.blocks]

    def across_datasets(self) -> list[Json]:
        rows: dict[str, Json] = {}
        for dataset, findings in self.by_dataset.items():
            for name, scores in findings.scores.items():
                row = rows.setdefault(name, {"run_name": name})
                row[f"{dataset} {findings.primary}"] = scores.mean(findings.primary)
        if len({findings.primary for findings in self.by_dataset.values()}) == 1:
            for row in rows.values():
                values = [value for value in row.values() if isinstance(value, float)]
                row["mean"] = sum(values) / len(values) if len(values) == len(self.by_dataset) else None
        return list(rows.values())

    def folder_of(self, dataset: str, root: Path) -> Path:
        if len(self.by_dataset) == 1:
            return root
        names = {name: re.sub(r"[^\w.-]+", "-", name).strip("-.")[-80:] for name in self.by_dataset}
        clash = list(names.values()).count(names[dataset]) > 1 or not names[dataset]
        return root / "datasets" / (names[dataset] + (f"-{list(names).index(dataset)}" if clash else ""))

    def write(self, root: Path) -> None:
        for dataset, findings in self.by_dataset.items():
            write_report(findings, self.folder_of(dataset, root))
        if len(self.by_dataset) == 1:
            return
        for stale in ("matrix.json", "matrix.csv", "pairwise_deltas.jsonl", "report.html"):
            (root / stale).unlink(missing_ok=True)
        write_text(root / "report.md", to_markdown("Sweep", self.sections()))
        if self.gates or self.failures:
            write_text(root / "junit.xml", junit(self.gates, self.failures))
        else:
            remove_own_junit(root)
        if self.by_dataset:
            write_text(root / "across_datasets.csv", csv_text(self.across_datasets()))
            folders = {name: str(self.folder_of(name, Path())) for name in self.by_dataset}
            overview = {"datasets": folders, "rows": self.across_datasets(), "failed": self.failures}
            write_json(root / "across_datasets.json", {"format_version": FORMAT_VERSION, **overview})
