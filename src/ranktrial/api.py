"""The Python API. It prints nothing, and sets no signal handler and no logging config."""

import os
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import polars as pl

from ranktrial.analysis.fused_runs import fuse_runs
from ranktrial.analysis.history import assess_history
from ranktrial.analysis.options import CHAT_KEYS, Options
from ranktrial.analysis.run_findings import compare_runs, evaluate_run
from ranktrial.analysis.run_names import by_own_names
from ranktrial.analysis.sweep_findings import assess_sweep
from ranktrial.analysis.tabled_runs import RunsOn, tabled_runs
from ranktrial.core.records import as_list
from ranktrial.core.run import Run
from ranktrial.datasets.query_sample import sample_queries
from ranktrial.errors import EngineError, InputError, RanktrialWarning, did_you_mean
from ranktrial.experiment.rating_sheets import Audited, DrawnSheet, audited_sheet, place_for_sheet, pooled_sheet
from ranktrial.formats.runs.span_results import Limits
from ranktrial.formats.text.text_file import PathLike
from ranktrial.judging.click_labels import ClickSettings, labelled_clicks
from ranktrial.judging.sheets import Shown
from ranktrial.results import (
    Charted,
    Compared,
    Evaluated,
    Explained,
    Fused,
    JobResult,
    JudgedRows,
    LogRows,
    Rows,
    Swept,
    Tabulated,
)
from ranktrial.retrieval.fusion import Fusion, method_named
from ranktrial.runtime.atomic_files import json_lines, write_text
from ranktrial.runtime.progress import Progress
from ranktrial.store.log_outputs import (
    place_for_click_labels,
    place_for_model_labels,
    place_for_query_set,
    query_set_lines,
)
from ranktrial.store.sweep_folder import is_sweep

if TYPE_CHECKING:
    from ranktrial.experiment.export import Export
    from ranktrial.judging.page.server import LabellingPage

RunLike: TypeAlias = Any
"""A path to a run file or job folder, {qid: {doc: score}}, a pandas or Polars frame, or a result of `run` or `fuse`.

Where it is scored, it may also be a search function, called as function(question, depth).
"""
QrelsLike: TypeAlias = Any
"""A path, a list of paths to merge, an ir_datasets id, {qid: {doc: label}}, or a pandas or Polars frame."""
Measures: TypeAlias = Sequence[str] | str | None
Overrides: TypeAlias = Sequence[str] | str
Function: TypeAlias = Callable[..., Any]


def _warn(messages: Iterable[str]) -> None:
    for message in messages:
        warnings.warn(message, RanktrialWarning, stacklevel=3)


def _options(measures: Measures, keywords: dict[str, Any]) -> Options:
    options = Options.from_keywords({"measures": measures} | {k: v for k, v in keywords.items() if k not in CHAT_KEYS})
    if not any(map(keywords.get, CHAT_KEYS)):
        return options
    from ranktrial.experiment.chats import chat_of

    return replace(options, chat=chat_of(keywords, Progress()))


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
        findings = compare_runs("matrix", *_by_name(runs, baseline_name), qrels, chosen)
    _warn([*findings.warnings, *(f"{label} failed: {error}" for label, error in findings.failures.items())])
    return Compared(findings)


def table(
    sweeps: Sequence[PathLike] | PathLike = (),
    measures: Measures = None,
    *,
    dataset: Mapping[str, tuple[QrelsLike, Mapping[str, RunLike] | Sequence[RunLike]]] | None = None,
    baseline_name: str | None = None,
    **options: Any,
) -> Tabulated:
    """Set systems against datasets. `dataset` gives each one's name its qrels and its runs."""
    datasets = []
    for name, (qrels, given) in (dataset or {}).items():
        runs, baseline_name = _by_name(given, baseline_name)
        datasets.append(RunsOn(name, qrels, runs))
    chosen = _options(measures, options)
    tabled = tabled_runs(_paths(sweeps) if sweeps else [], datasets, baseline_name, chosen)
    _warn(tabled.warnings)
    return Tabulated(tabled, chosen.names_measures)


def _by_name(
    runs: Mapping[str, RunLike] | Sequence[RunLike], baseline: str | None
) -> tuple[Mapping[str, RunLike], str | None]:
    return (runs, baseline) if isinstance(runs, Mapping) else by_own_names(_named(runs), baseline)


def _named(runs: Sequence[RunLike]) -> dict[str, RunLike]:
    stems = [Path(run).stem if isinstance(run, str | os.PathLike) else "" for run in runs]
    if not all(stems) or len(set(stems)) < len(stems):
        stems = [f"run {number}" for number in range(1, len(runs) + 1)]
    return dict(zip(stems, runs, strict=True))


def history(
    folders: Sequence[PathLike] | PathLike, qrels: QrelsLike = None, measures: Measures = None, **options: Any
) -> Charted:
    """Set the newest of some jobs against the first and against the best. A folder may hold many."""
    charted = assess_history(_paths(folders), qrels, _options(measures, options))
    _warn(charted.warnings)
    return Charted(charted)


def queries(
    logs: Sequence[PathLike] | PathLike,
    *,
    size: int = 500,
    seed: int = 0,
    encoding: str | None = None,
    output: PathLike | None = None,
) -> LogRows:
    """Draw a query set from search logs, in proportion to traffic."""
    path = None if output is None else place_for_query_set(output, _paths(logs))
    sample = sample_queries(_paths(logs), size, seed, Progress(), encoding)
    if path is not None:
        write_text(path, query_set_lines(sample.rows, path))
    _warn(sample.warnings)
    rows = pl.DataFrame(sample.rows, infer_schema_length=None)
    return LogRows(rows, sample.summary(), sample.dropped.as_dict(), sample.warnings)


def clicks(
    logs: Sequence[PathLike] | PathLike,
    *,
    model: str | None = None,
    prior_grade: float | None = None,
    prior_weight: float | None = None,
    min_views: int = 1,
    click_actions: Sequence[str] | str | None = None,
    encoding: str | None = None,
    output: PathLike | None = None,
) -> LogRows:
    """Turn click logs into labels, by `sdbn` or `coec`."""
    path = None if output is None else place_for_click_labels(output, _paths(logs))
    settings = ClickSettings(model, prior_grade, prior_weight, min_views, click_actions)
    with labelled_clicks(_paths(logs), settings, Progress(), encoding) as labeller:
        frames = list(labeller.frames())
    if path is not None:
        write_text(path, (frame.write_ndjson() for frame in frames))
    _warn(labeller.warnings())
    return LogRows(pl.concat(frames), labeller.summary(), labeller.dropped.as_dict(), labeller.warnings())


def _paths(given: Sequence[PathLike] | PathLike) -> list[PathLike]:
    if not (paths := [given] if isinstance(given, str | os.PathLike) else list(given)):
        raise InputError("The list of paths is empty. Name at least one.")
    if not all(isinstance(path, str | os.PathLike) for path in paths):
        raise InputError(f"A {type(given).__name__} was given. Give the paths of files or folders.")
    return paths


def judge(
    run: Sequence[RunLike] | RunLike,
    qrels: QrelsLike = None,
    *,
    dry_run: bool = False,
    output: PathLike | None = None,
    **keywords: Any,
) -> JudgedRows:
    """Have a model label the unjudged hits of some runs. The keywords are the command's flags and the judge's keys."""
    from ranktrial.config.judge_schema import JudgeConfig
    from ranktrial.experiment.judged_runs import judge_runs

    keys = {name: keywords.pop(name) for name in JudgeConfig.model_fields if name in keywords}
    keys |= {"cache": False} if keywords.pop("no_cache", False) else {}
    keys = {name: os.fspath(value) if isinstance(value, os.PathLike) else value for name, value in keys.items()}
    options = _options(None, keywords)
    inputs = [one for given in (qrels, options.add_qrels, options.model_qrels) for one in as_list(given)]
    path = None if output is None else place_for_model_labels(output, inputs)
    done = judge_runs(_runs(run), qrels, options, keys, dry_run, Progress())
    if path is not None and done.rows:
        write_text(path, json_lines(done.rows))
    _warn(done.warnings)
    rows = pl.DataFrame(done.rows, infer_schema_length=None)
    return JudgedRows(rows, done.summary, list(map(asdict, done.failed)), done.warnings)


def pool(
    run: Sequence[RunLike] | RunLike,
    qrels: QrelsLike = None,
    *,
    depth: int = 10,
    limit: int | None = None,
    fields: Sequence[str] | str = (),
    picture: str | None = None,
    output: PathLike | None = None,
    **options: Any,
) -> Rows:
    """List the unjudged hits most worth rating. An output named .json is a book for Quepid."""
    path = None if output is None else place_for_sheet(output, of_audit=False)
    shown = Shown(_names(fields), picture)
    drawn = pooled_sheet(_runs(run), qrels, _options(None, options), depth, limit, shown, Progress())
    _warn(drawn.sheet.warnings)
    return _saved(drawn, path)


def audit(
    baseline_run: RunLike | Mapping[str, RunLike] | Sequence[RunLike],
    candidate_run: RunLike = None,
    qrels: QrelsLike = None,
    measures: Measures = None,
    *,
    baseline_name: str | None = None,
    budget: int = 200,
    seed: int = 0,
    fields: Sequence[str] | str = (),
    picture: str | None = None,
    output: PathLike | None = None,
    **options: Any,
) -> Rows:
    """Draw the pairs that settle a comparison. With no candidate, the first argument is what `matrix` takes."""
    path = None if output is None else place_for_sheet(output, of_audit=True)
    if candidate_run is not None:
        audited = Audited({"baseline": baseline_run, "candidate": candidate_run}, "baseline")
    elif isinstance(baseline_run, str | os.PathLike):
        if not is_sweep(Path(baseline_run)):
            raise InputError(f"{baseline_run} is not a finished sweep's folder. Give that, or two runs.")
        audited = Audited.of_sweep(Path(baseline_run).expanduser(), baseline_name)
    else:
        runs, baseline_name = _by_name(baseline_run, baseline_name)
        audited = Audited(runs, baseline_name or next(iter(runs), ""))
    shown = Shown(_names(fields), picture)
    drawn = audited_sheet(audited, qrels, _options(measures, options), budget, seed, shown, Progress())
    _warn(drawn.sheet.warnings)
    return _saved(drawn, path)


def label(
    sheet: PathLike,
    *,
    port: int = 0,
    no_browser: bool = False,
    fields: Sequence[str] | str | None = None,
    picture: str | None = None,
    encoding: str | None = None,
) -> "LabellingPage":
    """Serve a page that fills in a sheet. It returns at once: the page is at `url` until `close` is called."""
    import webbrowser

    from ranktrial.judging.page.server import LabellingPage

    page = LabellingPage(sheet, port, None if fields is None else _names(fields), picture, encoding)
    _warn(page.warnings)
    if not no_browser:
        webbrowser.open(page.one_time_url())
    return page


def questions(
    corpus: PathLike,
    *,
    count: int = 100,
    seed: int = 0,
    include: Sequence[str] | str = (),
    exclude: Sequence[str] | str = (),
    encoding: str | None = None,
    dry_run: bool = False,
    output: PathLike | None = None,
    **chat: Any,
) -> LogRows:
    """Have a chat model write questions from a folder or a corpus. `url`, `model` and the other flags choose it."""
    from ranktrial.experiment.chats import chat_of
    from ranktrial.experiment.written_questions import question_files, written_questions
    from ranktrial.store.question_sets import place_for_questions, question_set_lines

    for name in chat.keys() - CHAT_KEYS:
        raise InputError(f"Unknown option '{name}'. {did_you_mean(name, CHAT_KEYS)}")
    path = None if output is None else place_for_questions(output)
    files = question_files(corpus, _names(include), _names(exclude), encoding, path)
    done = written_questions(files, chat_of(chat, Progress(), dry_run), count, seed, dry_run)
    if path is not None and done.rows:
        write_text(path, question_set_lines(done.rows, path))
    _warn(done.warnings)
    return LogRows(pl.DataFrame(done.rows), done.summary, done.dropped, done.warnings)


def evaluate_spans(
    results: RunLike,
    dataset: QrelsLike,
    measures: Measures = None,
    *,
    k: int = 10,
    max_context_length: int = 2000,
    threshold: float | None = None,
    criteria: str | None = None,
    **options: Any,
) -> Evaluated:
    """Score RAG results against quotes or spans. Either may be a path, a dict, a frame or rows."""
    from ranktrial.analysis.rag_results import evaluate_span_results

    limits = Limits(k, max_context_length)
    findings = evaluate_span_results(results, dataset, limits, threshold, criteria, _options(measures, options))
    _warn(findings.warnings)
    return Evaluated(findings)


def evaluate_answers(
    answers: RunLike, dataset: QrelsLike = None, measures: Measures = None, *, dry_run: bool = False, **options: Any
) -> Evaluated | str:
    """Score generated answers; with `url` and `model`, by their meaning too. A dry run gives its forecast."""
    from ranktrial.analysis.rag_results import AnswerResults

    results = AnswerResults(answers, dataset, _options(measures, options))
    if dry_run:
        return results.forecast()
    findings = results.findings()
    _warn(findings.warnings)
    return Evaluated(findings)


def _runs(given: Sequence[RunLike] | RunLike) -> list[RunLike]:
    return list(given) if isinstance(given, list | tuple) else [given]


def _names(given: Sequence[str] | str) -> list[str]:
    return [given] if isinstance(given, str) else list(given)


def _saved(drawn: DrawnSheet, path: Path | None) -> Rows:
    if path is not None:
        write_text(path, drawn.text_for(path))
    columns = {name: [row[name] for row in drawn.sheet.rows] for name in drawn.sheet.columns}
    return Rows(pl.DataFrame(columns), drawn.summary, drawn.sheet.warnings)


def fuse(
    runs: Sequence[RunLike] | Mapping[str, RunLike],
    method: str = "rrf",
    weights: Sequence[float] | None = None,
    *,
    rrf_k: float = 60,
    depth: int | None = None,
    order: str = "score",
    encoding: str | None = None,
) -> Fused:
    """Merge runs by `rrf`, or by a weighted sum of `minmax` or `zscore` normalised scores."""
    if isinstance(runs, str | os.PathLike):
        raise InputError("fuse takes a list of two runs or more.")
    sources = list(runs.values() if isinstance(runs, Mapping) else runs)
    blocks, _, doubts = fuse_runs(sources, Fusion(method_named(method), weights, rrf_k), order, depth, encoding)
    fused = Run.joined(list(blocks))
    _warn(doubts)
    return Fused(fused.qids, fused.offsets, fused.docs, fused.scores)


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

    words, functions = _with_functions(overrides, search=search, rewrite=rewrite, rerank=rerank, judge=judge)
    if {"-m", "--multirun"} & set(words):
        raise InputError("ranktrial.run does one experiment. For several, call ranktrial.sweep.")
    with planning(words, config_dir) as composer:
        planned = replace(composer.job(words), functions=functions)
    job = run_job(planned, Progress())
    _warn(job.findings.warnings)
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

    words, functions = _with_functions(overrides, search=search, rewrite=rewrite, rerank=rerank, judge=judge)
    words = [word for word in words if word not in ("-m", "--multirun")]
    with planning(words, config_dir) as composer:
        planned = Sweep(composer, words)
    finished = run_sweep(planned, Progress(), functions=functions)
    found = finished.findings
    failures = [f"{label} failed: {error}" for label, error in found.failures.items()]
    if not found.by_dataset:
        raise EngineError(f"Every job of the sweep failed. {failures[0]}")
    _warn([*dict.fromkeys(text for findings in found.by_dataset.values() for text in findings.warnings), *failures])
    return Swept(found, finished.folder)


def _with_functions(overrides: Overrides | Function, **given: Function | None) -> tuple[list[str], dict[str, Function]]:
    """A function cannot pass through a config, so its name does."""
    from ranktrial.runtime.user_code import name_of

    if callable(overrides):
        return _with_functions((), **given | {"search": overrides})
    words = [overrides] if isinstance(overrides, str) else list(overrides)
    functions = {f"{group}.function": function for group, function in given.items() if function is not None}
    for key, function in functions.items():
        if not callable(function):
            raise InputError(f"{key.partition('.')[0]} takes a function. Give a name among the overrides, as {key}=...")
        if any(word.lstrip("+").startswith(f"{key}=") for word in words):
            raise InputError(f"{key} is given both as an override and as a function. Keep one.")
    return [*(f"{key}='{name_of(function)}'" for key, function in functions.items()), *words], functions


def export(overrides: Overrides, *, config_dir: PathLike | None = None) -> "Export":
    """Read a live index into corpus.jsonl and index.json. The overrides name the cluster, the index and output_dir."""
    from ranktrial.config.composer import Composer
    from ranktrial.experiment.export import export_index

    words, _ = _with_functions(overrides)
    done = export_index(Composer(None if config_dir is None else os.fspath(config_dir)), words, Progress())
    _warn(done.warnings)
    return done


def explain(
    job: PathLike, query: str | int, doc: str | int | None = None, *, baseline: PathLike | None = None
) -> Explained:
    """Why a document scores as it does for a query of a job, or why it does not match. With none, the first hits."""
    from ranktrial.experiment.explain import explain_query

    explanation = explain_query(job, str(query), None if doc is None else str(doc), baseline, Progress())
    _warn(explanation.warnings)
    return Explained(explanation)


def local_engine_url() -> str:
    """Start the local engine if need be, installing it on first use."""
    from ranktrial.backends.local_node import LocalEngine
    from ranktrial.runtime.home import ranktrial_home

    return LocalEngine(ranktrial_home(), Progress()).start()
