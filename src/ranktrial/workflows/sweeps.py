"""From a sweep's folder to its report: one matrix for each dataset, and a table across them."""

import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ranktrial.comparison.gates import GateResult
from ranktrial.comparison.matched import merged_warnings
from ranktrial.comparison.verdict import verdict_sentence
from ranktrial.errors import InputError, did_you_mean
from ranktrial.formats.jobs import SWEEP_FILE, JobFolder, read_stored
from ranktrial.formats.output import FORMAT_VERSION, write_json, write_text
from ranktrial.records import Json
from ranktrial.reports.blocks import Bullets, Grid, Section, figure, to_markdown
from ranktrial.reports.files import csv_text, junit, remove_own_junit, write_report
from ranktrial.reports.findings import Findings
from ranktrial.reports.outline import failures_section
from ranktrial.scoring.measures import parse_measure
from ranktrial.workflows.assessing import compare_runs, evaluate_run
from ranktrial.workflows.options import Options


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


def is_sweep(path: Any) -> bool:
    return isinstance(path, str | Path) and (Path(path).expanduser() / SWEEP_FILE).is_file()


def report_sweep(folder: Path, baseline: str | None, qrels: Any, options: Options) -> SweepReport:
    stored = read_stored(folder / SWEEP_FILE, "jobs", "a sweep's list of jobs")
    jobs = [SweptJob(**entry) for entry in stored["jobs"]]
    baseline = stored["baseline"] if baseline is None else baseline
    failures = {label: job.error for label, job in labelled(jobs).items() if job.error}
    opened = {job.folder: JobFolder.open(folder / job.folder) for job in jobs if not job.error}
    groups: dict[str, list[SweptJob]] = {}
    for job in jobs:
        if not job.error:
            groups.setdefault(opened[job.folder].summary["provenance"]["fingerprints"]["labels"], []).append(job)
    # What differs between datasets but never within one names the dataset; the rest names the row.
    dataset_keys = [k for k in varying(jobs) if k.split(".")[0] in ("dataset", "experiment") and len(groups) > 1]
    dataset_keys = [k for k in dataset_keys if not any(k in varying(group) for group in groups.values())]
    rows = labelled(jobs) if len(groups) == 1 else {}
    by_dataset, by_label = {}, {}
    for number, group in enumerate(groups.values(), 1):
        dataset = " ".join(group[0].overrides[key] for key in dataset_keys if key in group[0].overrides)
        dataset = dataset if dataset and dataset not in by_dataset else f"dataset {number}"
        members = rows or labelled(group, [key for key in varying(jobs) if key not in dataset_keys])
        chosen, doubts = _baseline_among(members, baseline)
        by_label[dataset] = done = {label: job for label, job in members.items() if not job.error}
        findings = _findings(
            {label: opened[job.folder] for label, job in done.items()}, group[0], chosen, qrels, options
        )
        keys = varying(list(done.values()))
        runs = {
            label: replace(run, parameters={key: done[label].overrides.get(key, "default") for key in keys})
            for label, run in findings.runs.items()
        }
        warnings = [*doubts, *findings.warnings]
        by_dataset[dataset] = replace(findings, runs=runs, warnings=warnings, failures=failures if rows else {})
    return SweepReport(by_dataset, failures, by_label)


def _findings(jobs: dict[str, JobFolder], first: SweptJob, baseline: str, qrels: Any, options: Options) -> Findings:
    paths = {label: job.path for label, job in jobs.items()}
    if options.measures is None and not (options.ks_mrr or options.ks_ndcg or options.ks_recall):
        depth = min(job.summary["search"]["depth"] for job in jobs.values())
        wanted = jobs[baseline].summary["settings"]["measures"]
        options = replace(options, measures=[m for m in wanted if (parse_measure(m).k or 0) <= depth] or wanted)
    if len(jobs) == 1:
        findings = replace(evaluate_run(paths[baseline], baseline, qrels, options, keep_hits=True), kind="matrix")
    else:
        findings = compare_runs("matrix", paths, baseline, qrels, options, each_as_it_ran=True, held_out=first.held_out)
    if qrels is not None:
        return findings
    gates = [GateResult(**gate | {"run_name": label}) for label, job in jobs.items() for gate in job.summary["gates"]]
    of_jobs = merged_warnings({label: job.summary["warnings"] for label, job in jobs.items()})
    return replace(findings, gates=gates + findings.gates, warnings=list(dict.fromkeys(findings.warnings + of_jobs)))


def varying(jobs: list[SweptJob]) -> list[str]:
    keys = dict.fromkeys(key for job in jobs for key in job.overrides)
    return [key for key in keys if len({job.overrides.get(key) for job in jobs}) > 1]


def labelled(jobs: list[SweptJob], keys: list[str] | None = None) -> dict[str, SweptJob]:
    keys = varying(jobs) if keys is None else keys
    found: dict[str, SweptJob] = {}
    for job in jobs:
        label = " ".join(f"{key}={_short(job.overrides[key])}" for key in keys if key in job.overrides) or "defaults"
        found[f"{label} (job {job.folder})" if label in found else label] = job
    return found


def _short(value: str) -> str:
    """A tuner's 17 digits say no more in a label than four."""
    return f"{float(value):.4g}" if re.fullmatch(r"-?\d+\.\d{9,}", value) else value


def _baseline_among(jobs: dict[str, SweptJob], wanted: str | None) -> tuple[str, list[str]]:
    """By label, by job number, or by some of its overrides. Falls back to the first job that finished."""
    label = next(iter(jobs))
    if wanted is not None:
        parts = set(re.split(r"[\s,]+", wanted))
        matches = [name for name, job in jobs.items() if wanted in (name, job.folder)] or [
            name
            for name, job in jobs.items()
            if parts <= {text for key, value in job.overrides.items() for text in (f"{key}={value}", value)}
        ]
        if not matches:
            raise InputError(
                f"The baseline '{wanted}' matches no job. {did_you_mean(wanted, jobs)} The jobs are saved: "
                "'ranktrial matrix FOLDER --baseline-name NAME' reports them."
            )
        label = matches[0]
    if not jobs[label].error:
        return label, []
    stand_in = next(name for name, job in jobs.items() if not job.error)
    return stand_in, [f"The baseline, {label}, failed. {stand_in} stands in for it."]
