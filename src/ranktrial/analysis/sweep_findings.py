"""From a sweep's folder to findings: group its jobs by dataset, label them, and find the baseline."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from ranktrial.analysis.assessment import compare_runs, evaluate_run
from ranktrial.analysis.findings import Findings
from ranktrial.analysis.options import Options
from ranktrial.comparison.gates import GateResult
from ranktrial.comparison.matched import merged_warnings
from ranktrial.errors import InputError, did_you_mean
from ranktrial.reports.sweep_report import SweepReport, SweptJob
from ranktrial.scoring.measures import parse_measure
from ranktrial.store.job_folder import SWEEP_FILE, JobFolder, read_stored


def is_sweep(path: Any) -> bool:
    return isinstance(path, str | Path) and (Path(path).expanduser() / SWEEP_FILE).is_file()


def report_sweep(folder: Path, baseline: str | None, qrels: Any, options: Options) -> SweepReport:
    stored = read_stored(folder / SWEEP_FILE, "jobs", "a sweep's list of jobs")
    jobs = [SweptJob(**entry) for entry in stored["jobs"]]
    base = _baseline_among(labelled(jobs), stored["baseline"] if baseline is None else baseline)
    unset = {key: value for key, value in stored["slicing"].items() if getattr(options, key) is None}
    options = replace(options, **unset)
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
        chosen, doubts = _counterpart(base, members, dataset_keys)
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


def _baseline_among(jobs: dict[str, SweptJob], wanted: str | None) -> SweptJob:
    """By label, by job number, or by some of its overrides."""
    if wanted is None:
        return next(iter(jobs.values()))
    parts = set(re.split(r"[\s,]+", wanted))
    matches = [job for name, job in jobs.items() if wanted in (name, job.folder)] or [
        job
        for job in jobs.values()
        if parts <= {text for key, value in job.overrides.items() for text in (f"{key}={value}", value)}
    ]
    if not matches:
        raise InputError(
            f"The baseline '{wanted}' matches no job. {did_you_mean(wanted, jobs)} The jobs are saved: "
            "'ranktrial matrix FOLDER --baseline-name NAME' reports them."
        )
    return matches[0]


def _counterpart(base: SweptJob, jobs: dict[str, SweptJob], dataset_keys: list[str]) -> tuple[str, list[str]]:
    """The label of the baseline's row on one dataset, and a warning if another must stand in."""
    done = {label: job for label, job in jobs.items() if not job.error}
    alike = [label for label, job in done.items() if set(varying([base, job])) <= set(dataset_keys)]
    if alike:
        return next((label for label in alike if done[label] is base), alike[0]), []
    return next(iter(done)), [f"The baseline, job {base.folder}, has no result here. {next(iter(done))} stands in."]
