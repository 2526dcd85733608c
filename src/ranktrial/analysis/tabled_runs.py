"""Findings on several datasets, from sweeps and from run files, for one table."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from ranktrial.analysis.findings import Findings
from ranktrial.analysis.options import Options
from ranktrial.analysis.run_findings import compare_runs, evaluate_run
from ranktrial.analysis.sweep_findings import assess_sweep
from ranktrial.errors import InputError, some_of
from ranktrial.formats.text.text_file import PathLike
from ranktrial.store.sweep_folder import is_sweep


class RunsOn(NamedTuple):
    """One dataset."""

    name: str
    qrels: Any
    runs: Mapping[str, Any]


class Tabled(NamedTuple):
    by_dataset: dict[str, Findings]
    warnings: list[str]


def tabled_runs(
    sweeps: Sequence[PathLike], datasets: Sequence[RunsOn], baseline: str | None, options: Options
) -> Tabled:
    if not (sweeps or datasets):
        raise InputError("There is nothing to table. Give sweeps' folders, or --dataset NAME QRELS RUN... for each.")
    found: list[tuple[str, Findings]] = []
    failures = []
    for folder in (Path(sweep).expanduser() for sweep in sweeps):
        if not is_sweep(folder):
            raise InputError(f"{folder} is not a finished sweep's folder. Give runs as --dataset NAME QRELS RUN...")
        sweep = assess_sweep(folder, baseline, None, options)
        failures += [f"{label} failed in {folder}: {error}" for label, error in sweep.failures.items()]
        alone = len(sweep.by_dataset) == 1
        found += [(folder.resolve().name if alone else name, findings) for name, findings in sweep.by_dataset.items()]
    for name, qrels, runs in datasets:
        baseline = baseline or next(iter(runs), None)
        try:
            found.append((name, _dataset_findings(qrels, runs, baseline, options)))
        except InputError as error:
            raise InputError(f"{name}: {error}") from None
    if not found:
        raise InputError(f"No job finished. {failures[0]}")
    if len(by_dataset := dict(found)) < len(found):
        raise InputError(f"Two datasets have one name, among {some_of(name for name, _ in found)}. Rename one.")
    warnings = [f"{name}: {text}" if found[1:] else text for name, findings in found for text in findings.warnings]
    return Tabled(by_dataset, [*failures, *warnings])


def _dataset_findings(qrels: Any, runs: Mapping[str, Any], baseline: str | None, options: Options) -> Findings:
    if len(runs) == 1:
        [(name, run)] = runs.items()
        return replace(evaluate_run(run, name, qrels, options, keep_hits=False), kind="matrix")
    return compare_runs("matrix", runs, baseline, qrels, options)
