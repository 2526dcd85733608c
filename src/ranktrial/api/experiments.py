"""The functions that need a config or an engine. Their imports wait, so that scoring files loads neither."""

from dataclasses import replace
from typing import TYPE_CHECKING

from ranktrial.api.arguments import (
    Function,
    Overrides,
    warn,
    with_functions,
)
from ranktrial.errors import EngineError, InputError
from ranktrial.formats.text.text_file import PathLike
from ranktrial.results import (
    Explained,
    JobResult,
    Swept,
)
from ranktrial.runtime.progress import Progress

if TYPE_CHECKING:
    from ranktrial.experiment.export import Export


def run(
    overrides: Overrides | Function = (),
    *,
    config_dir: PathLike | None = None,
    search: Function | None = None,
    rewrite: Function | None = None,
    rerank: Function | None = None,
    judge: Function | None = None,
) -> JobResult:
    """Run one experiment, as the command does with these overrides. A failed gate shows in `passed`.

    `search`, `rewrite`, `rerank` and `judge` take the functions that those groups would name.
    """
    from ranktrial.experiment.earlier_run import planning
    from ranktrial.experiment.job import run_job

    words, functions = with_functions(overrides, search=search, rewrite=rewrite, rerank=rerank, judge=judge)
    if {"-m", "--multirun"} & set(words):
        raise InputError("ranktrial.run does one experiment. For several, call ranktrial.sweep.")
    with planning(words, config_dir) as composer:
        planned = replace(composer.job(words), functions=functions)
    job = run_job(planned, Progress())
    warn(job.findings.warnings)
    return JobResult(job.findings, job.folder.resolve())


def sweep(
    overrides: Overrides = (),
    *,
    config_dir: PathLike | None = None,
    search: Function | None = None,
    rewrite: Function | None = None,
    rerank: Function | None = None,
    judge: Function | None = None,
) -> Swept:
    """Run and compare a job for each value, as the command does with -m. The keywords are those of `run`."""
    from ranktrial.config.hydra_sweep import Sweep
    from ranktrial.experiment.earlier_run import planning
    from ranktrial.experiment.sweep import run_sweep

    words, functions = with_functions(overrides, search=search, rewrite=rewrite, rerank=rerank, judge=judge)
    words = [word for word in words if word not in ("-m", "--multirun")]
    with planning(words, config_dir) as composer:
        planned = Sweep(composer, words)
    finished = run_sweep(planned, Progress(), functions=functions)
    found = finished.findings
    failures = [f"{label} failed: {error}" for label, error in found.failures.items()]
    if not found.by_dataset:
        raise EngineError(f"Every job of the sweep failed. {failures[0]}")
    warn([*dict.fromkeys(text for findings in found.by_dataset.values() for text in findings.warnings), *failures])
    return Swept(found, finished.folder)


def export(overrides: Overrides, *, config_dir: PathLike | None = None) -> "Export":
    """Read a live index into corpus.jsonl and index.json. The overrides name the cluster, the index and output_dir."""
    from ranktrial.config.composer import Composer
    from ranktrial.experiment.export import export_index

    words, _ = with_functions(overrides)
    done = export_index(Composer(config_dir), words, Progress())
    warn(done.warnings)
    return done


def explain(
    job: PathLike, query: str | int, doc: str | int | None = None, *, baseline: PathLike | None = None
) -> Explained:
    """Why a document scores as it does for a query of a job, or why it does not match. With none, the first hits."""
    from ranktrial.experiment.explain import explain_query

    explanation = explain_query(job, str(query), None if doc is None else str(doc), baseline, Progress())
    warn(explanation.warnings)
    return Explained(explanation)


def local_engine_url() -> str:
    """Return the local engine's URL, which holds its secret login. The engine is installed and started if need be."""
    from ranktrial.backends.local_node import LocalEngine
    from ranktrial.runtime.home import ranktrial_home

    return LocalEngine(ranktrial_home(), Progress()).start()
