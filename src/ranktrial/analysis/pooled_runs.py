"""The first hits of several stored runs, with the labels that they have so far."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ranktrial.analysis.options import Options
from ranktrial.analysis.reworded_queries import reworded
from ranktrial.analysis.run_labels import RunLabels
from ranktrial.analysis.run_source import RunSource
from ranktrial.analysis.span_runs import located_run
from ranktrial.core.run import Run
from ranktrial.core.scores import Conventions
from ranktrial.datasets.label_loader import LoadedLabels
from ranktrial.errors import InputError, check_positive
from ranktrial.runtime.short_paths import shortened
from ranktrial.scoring.coverage import coverage_of
from ranktrial.store.job_folder import JobFolder
from ranktrial.store.sweep_folder import SweepFolder, is_sweep


@dataclass(frozen=True)
class Pool:
    runs: list[Run]
    loaded: LoadedLabels
    jobs: list[JobFolder]
    conventions: Conventions
    span_texts: dict[str, str]
    """Of contexts that have no place in the files, and of what the jobs kept."""


def pool_runs(sources: Sequence[Any], qrels: Any, options: Options, depth: int) -> Pool:
    """Read the first hits of some runs, and their labels. A sweep's folder stands for its jobs."""
    check_positive("depth", depth)
    stored = [
        RunSource(one, options.chosen["order"], options.encoding)
        for source in sources
        for one in _jobs_or_itself(source)
    ]
    if not stored:
        raise InputError("There is no run to pool. Give run files, job folders or a sweep's folder.")
    jobs = [run.job for run in stored if run.job]
    options = options.filled_from([job.record.settings for job in jobs], ["conflicts", "match", "min_overlap"])
    loaded = RunLabels(jobs, qrels, options, sources).shared(default=())
    for job in jobs[1:]:
        if doubts := reworded(jobs[0], job.queries, shortened(job.path)):
            loaded = replace(loaded, warnings=[*loaded.warnings, *doubts])
    texts: dict[str, str] = {}
    if loaded.labels.spans is None:
        runs = [Run.joined(run.map(lambda block: block.cut(depth))) for run in stored]
    else:
        located = [located_run(run, loaded, options) for run in stored]
        runs, texts = (
            [one.run.cut(depth) for one in located],
            {d: t for one in located for d, t in one.texts.known.items()},
        )
        loaded = replace(loaded, warnings=[*loaded.warnings, *(text for one in located for text in one.warnings)])
    loaded = replace(
        loaded, warnings=[*loaded.warnings, *(text for run in stored if run.file for text in run.file.warnings)]
    )
    if loaded.labels.qrels:
        for run in runs:  # It refuses a run that shares no query with the labels.
            coverage_of(dict.fromkeys(run.qids, 1), loaded.labels, asked_is_known=False)
    return Pool(runs, loaded, jobs, options.conventions(), texts)


def _jobs_or_itself(source: Any) -> list[Any]:
    path = Path(source) if isinstance(source, str | os.PathLike) else None
    return list(SweepFolder(path.expanduser()).finished.values()) if path and is_sweep(path) else [source]
