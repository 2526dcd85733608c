"""The commands that run a job or a sweep."""

import shlex
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ranktrial.analysis.findings import Findings
from ranktrial.backends.outside.libraries import as_search
from ranktrial.commands.calling import Caller, command
from ranktrial.commands.parameters import Function, SearchLike, Words, word_list
from ranktrial.commands.results import Evaluated, Report, Swept, show_findings
from ranktrial.config.composer import Composer, Functions, PlannedJob
from ranktrial.config.hydra_sweep import Sweep
from ranktrial.config.trees import as_yaml, literal
from ranktrial.core.warnings import warn
from ranktrial.errors import EngineError, InputError
from ranktrial.formats.text_file import PathLike
from ranktrial.job.running import planning, run_job
from ranktrial.job.sweep import run_sweep
from ranktrial.reports.sections import outline
from ranktrial.runtime.files import shortened
from ranktrial.runtime.second_process import SecondProcess
from ranktrial.runtime.user_code import name_of
from ranktrial.store.file_names import BASELINE_FOLDER, WINNER

_MULTIRUN = {"-m", "--multirun"}


class JobResult(Evaluated):
    """The scores of a job. It also stands for the job's folder, so it can be passed as a run."""

    def __init__(self, findings: Findings, folder: Path) -> None:
        super().__init__(findings)
        self.folder = folder

    def __fspath__(self) -> str:
        return str(self.folder)


@command
def run(
    caller: Caller,
    overrides: Words | SearchLike = (),
    *,
    config_dir: PathLike | None = None,
    search: SearchLike = None,
    rewrite: Function | None = None,
    rerank: Function | None = None,
    judge: Function | None = None,
) -> JobResult:
    """Run one job, as `ranktrial` does with these overrides. A failed gate shows in `passed`.

        >>> ranktrial.run(["dataset=scifact", "index=english"]).metrics

    Args:
        overrides: The config's key=value words, or else a search function.
        config_dir: A conf folder to look in before ./conf.
        search: The function or retriever that search.function would name.
        rewrite: The function that rewrite.function would name.
        rerank: The function that rerank.function would name.
        judge: The function that judge.function would name.
    """
    words, functions = with_functions(overrides, search=search, rewrite=rewrite, rerank=rerank, judge=judge)
    if _MULTIRUN.intersection(words):
        raise InputError("ranktrial.run does one experiment. For several, call ranktrial.sweep.")
    with planning(words, config_dir) as composer:
        planned = replace(composer.job(words), functions=functions)
    return _run_job(caller, planned)


@command
def sweep(
    caller: Caller,
    overrides: Words = (),
    *,
    config_dir: PathLike | None = None,
    search: SearchLike = None,
    rewrite: Function | None = None,
    rerank: Function | None = None,
    judge: Function | None = None,
) -> Swept:
    """Run a job for each value and compare the jobs, as `ranktrial -m` does. The keywords are those of `run`.

    >>> ranktrial.sweep(["index=standard,english"]).verdict
    """
    words, functions = with_functions(overrides, search=search, rewrite=rewrite, rerank=rerank, judge=judge)
    words = [word for word in words if word not in _MULTIRUN]
    with planning(words, config_dir) as composer:
        planned = Sweep(composer, words)
    return _run_sweep(caller, planned, functions)


def run_or_sweep(
    caller: Caller,
    overrides: Sequence[str],
    config_dir: str | None,
    config_name: str | None,
    multirun: bool,
    debug: bool,
    helper: SecondProcess | None,
) -> Report:
    """Run a command line that names no command. Its config may ask for a sweep, as -m does."""
    with planning(overrides, config_dir, config_name) as composer:
        is_sweep = multirun or composer.wants_sweep(overrides)
        planned = Sweep(composer, overrides) if is_sweep else composer.job(overrides)
    if isinstance(planned, Sweep):
        return _run_sweep(caller, planned, None, debug, helper)
    return _run_job(caller, planned)


def config_text(overrides: Sequence[str], config_dir: str | None, config_name: str | None) -> str:
    """Return every config key with its value, as YAML."""
    return as_yaml(literal(Composer(config_dir, config_name).job(overrides).config.model_dump()))


def _run_job(caller: Caller, planned: PlannedJob) -> JobResult:
    job = run_job(planned, caller.progress)
    if not caller.is_terminal:
        warn(*job.findings.warnings)
    elif job.against_baseline is None:
        show_findings(caller, job.findings, job.folder)
    else:
        if caller.verbose:
            caller.show(outline(job.findings)[:1])
        show_findings(caller, job.against_baseline, job.folder / BASELINE_FOLDER)
    caller.say(f"Why queries fail: ranktrial diagnose {shlex.quote(shortened(job.folder))}")
    return JobResult(job.findings, job.folder.resolve())


def _run_sweep(
    caller: Caller,
    planned: Sweep,
    functions: Functions | None,
    debug: bool = False,
    helper: SecondProcess | None = None,
) -> Swept:
    finished = run_sweep(planned, caller.progress, debug, functions, helper)
    result = Swept(finished.findings, finished.folder, has_failed=bool(finished.findings.failures))
    if not caller.is_terminal:
        if not result.by_dataset:
            raise EngineError(f"Every job of the sweep failed. {result.warnings[0]}")
        warn(*result.warnings)
        return result
    result._show(caller, Path(shortened(finished.folder)), html=True)
    for winner in finished.winners:
        lead = "The best config" if winner.is_proven else "The sweep's pick, though no proven gain"
        if winner.is_provisional:
            lead += " (provisional)"
        caller.say(f"{lead}: ranktrial --config-dir {shortened(winner.conf_folder)} experiment={WINNER}")
    return result


def with_functions(overrides: Words | Function, **given: Function | None) -> tuple[list[str], dict[str, Function]]:
    """Return the overrides, and the functions by their config keys. A config can hold only a function's name."""
    overrides, given["search"] = as_search(overrides), as_search(given.get("search"))
    if callable(overrides):
        if given.get("search") is not None:
            raise InputError("The search function is given twice: as the first argument, and as search. Keep one.")
        return with_functions((), **given | {"search": overrides})
    words = word_list(overrides)
    functions = {f"{group}.function": function for group, function in given.items() if function is not None}
    for key, function in functions.items():
        if not callable(function):
            raise InputError(f"{key.partition('.')[0]} takes a function. Give a name among the overrides, as {key}=...")
        if any(word.lstrip("+").startswith(f"{key}=") for word in words):
            raise InputError(f"{key} is given both as an override and as a function. Keep one.")
    return [*(f"{key}='{name_of(function)}'" for key, function in functions.items()), *words], functions
