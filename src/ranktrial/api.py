"""The Python API. It prints nothing, and sets no signal handler and no logging config."""

import os
import warnings
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

from ranktrial.analysis.fused_runs import fuse_runs
from ranktrial.analysis.options import Options
from ranktrial.analysis.run_findings import compare_runs, evaluate_run
from ranktrial.analysis.sweep_findings import assess_sweep
from ranktrial.errors import InputError, RanktrialWarning
from ranktrial.formats.text.text_file import PathLike
from ranktrial.results import Compared, Evaluated, Fused, JobResult
from ranktrial.retrieval.fusion import Fusion, method_named
from ranktrial.runtime.progress import Progress
from ranktrial.store.sweep_folder import is_sweep

RunLike: TypeAlias = Any
"""A path to a run file or job folder, {qid: {doc: score}}, a pandas or Polars frame, or a result of `run` or `fuse`."""
QrelsLike: TypeAlias = Any
"""A path, a list of paths to merge, an ir_datasets id, {qid: {doc: label}}, or a pandas or Polars frame."""
Measures: TypeAlias = Sequence[str] | str | None


def _warn(messages: Iterable[str]) -> None:
    for message in messages:
        warnings.warn(message, RanktrialWarning, stacklevel=3)


def _options(measures: Measures, keywords: dict[str, Any]) -> Options:
    return Options.from_keywords({"measures": measures, **keywords})


def evaluate(
    run: RunLike,
    qrels: QrelsLike = None,
    measures: Measures = None,
    *,
    run_name: str = "run",
    **options: Any,
) -> Evaluated:
    """Score one run. The options are the flags of `ranktrial evaluate`, with underscores."""
    findings = evaluate_run(run, run_name, qrels, _options(measures, options), keep_hits=True)
    _warn(findings.warnings)
    return Evaluated(findings)


def compare(
    baseline: RunLike,
    candidate: RunLike,
    qrels: QrelsLike = None,
    measures: Measures = None,
    *,
    baseline_name: str = "baseline",
    candidate_name: str = "candidate",
    **options: Any,
) -> Compared:
    """Compare two runs on the queries that count in both. Deltas are candidate minus baseline."""
    runs = {baseline_name: baseline, candidate_name: candidate}
    findings = compare_runs("compare", runs, baseline_name, qrels, _options(measures, options))
    _warn(findings.warnings)
    return Compared(findings)


def matrix(
    runs: Mapping[str, RunLike] | Sequence[RunLike] | PathLike,
    qrels: QrelsLike = None,
    measures: Measures = None,
    *,
    baseline_name: str | None = None,
    **options: Any,
) -> Compared:
    """Compare runs by name, a list of runs, or the jobs of a sweep's folder. The first is the default baseline."""
    chosen = _options(measures, options)
    if isinstance(runs, str | os.PathLike):
        if not is_sweep(Path(runs)):
            raise InputError(f"{runs} is not a finished sweep's folder. Give that, or a dict of runs by name.")
        by_dataset = assess_sweep(Path(runs).expanduser(), baseline_name, qrels, chosen).by_dataset
        if len(by_dataset) != 1:
            raise InputError(f"The sweep has results on {len(by_dataset)} datasets. Give the job folders of one.")
        [findings] = by_dataset.values()
    else:
        findings = compare_runs(
            "matrix", runs if isinstance(runs, Mapping) else _named(runs), baseline_name, qrels, chosen
        )
    _warn([*findings.warnings, *(f"{label} failed: {error}" for label, error in findings.failures.items())])
    return Compared(findings)


def _named(runs: Sequence[RunLike]) -> dict[str, RunLike]:
    stems = [Path(run).stem if isinstance(run, str | os.PathLike) else "" for run in runs]
    if not all(stems) or len(set(stems)) < len(stems):
        stems = [f"run {number}" for number in range(1, len(runs) + 1)]
    return dict(zip(stems, runs, strict=True))


def fuse(
    runs: Sequence[RunLike] | Mapping[str, RunLike],
    method: str = "rrf",
    weights: Sequence[float] | None = None,
    *,
    rrf_k: float = 60,
    depth: int | None = None,
    order: str = "score",
) -> Fused:
    """Merge runs by `rrf`, or by a weighted sum of `minmax` or `zscore` normalised scores."""
    if isinstance(runs, str | os.PathLike):
        raise InputError("fuse takes a list of two runs or more.")
    sources = list(runs.values() if isinstance(runs, Mapping) else runs)
    fused, doubts = fuse_runs(sources, Fusion(method_named(method), weights, rrf_k), order, depth)
    _warn(doubts)
    return Fused(fused.qids, fused.offsets, fused.docs, fused.scores)


def run(overrides: Sequence[str] = (), *, config_dir: PathLike | None = None) -> JobResult:
    """Run one experiment, as the command does with these overrides. A failed gate shows in `passed`."""
    from ranktrial.config.composer import Composer
    from ranktrial.experiment.earlier_run import withdraw_earlier_run
    from ranktrial.experiment.job import run_job

    words = [overrides] if isinstance(overrides, str) else list(overrides)
    if {"-m", "--multirun"} & set(words):
        raise InputError(
            "ranktrial.run does one experiment. Call it for each, and pass the results to ranktrial.matrix."
        )
    composer = None
    try:
        composer = Composer(None if config_dir is None else os.fspath(config_dir))
        planned = composer.job(words)
    except Exception:
        withdraw_earlier_run(words, composer)
        raise
    job = run_job(planned, Progress())
    _warn(job.findings.warnings)
    return JobResult(job.findings, job.folder.resolve())


def local_engine_url() -> str:
    """Start the local engine if need be, installing it on first use."""
    from ranktrial.backends.local_node import LocalEngine
    from ranktrial.runtime.home import ranktrial_home

    return LocalEngine(ranktrial_home(), Progress()).start()
