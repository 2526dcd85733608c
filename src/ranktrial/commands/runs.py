"""The commands that bring stored runs together: into one run, a history or a table."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Unpack

from ranktrial.analysis.combined_runs import fuse_runs
from ranktrial.analysis.findings import Findings
from ranktrial.analysis.history import History, assess_history
from ranktrial.analysis.inputs import named_runs, unnamed_runs
from ranktrial.analysis.sweep import RunsOn, tabled_runs
from ranktrial.commands.calling import Caller, HasInputs, command
from ranktrial.commands.parameters import (
    Charts,
    Measures,
    Output,
    OutputDir,
    Paths,
    Qrels,
    QrelsLike,
    RunLike,
    options_from,
    path_list,
)
from ranktrial.commands.results import (
    Compared,
    GatedReport,
    Reporting,
    as_pandas,
    as_section,
    outcomes_of,
    print_for_pipe,
    tell_gates,
)
from ranktrial.core.records import Json
from ranktrial.core.run import Run
from ranktrial.core.warnings import warnings_so_far
from ranktrial.errors import InputError, counted, printable
from ranktrial.formats.cells import BadValue, number
from ranktrial.formats.inputs import Reading
from ranktrial.formats.labels import refuse_ratings
from ranktrial.formats.runs import trec_lines
from ranktrial.formats.text_file import PathLike
from ranktrial.options import (
    ComparingOptions,
    DigitsOption,
    DropGateOptions,
    FileOptions,
    Flag,
    LabelOptions,
    OrderOption,
    PairsOptions,
    ReadingOptions,
    ScoringOptions,
    SegmentOptions,
    SignificanceOption,
    SpanOptions,
)
from ranktrial.reports.history import history_json, history_outline, history_sentences, history_title
from ranktrial.reports.output import Printout, add_history_report, history_text
from ranktrial.reports.terminal import plain_text
from ranktrial.reports.writers import to_markdown, to_notebook_html
from ranktrial.retrieval.fusion import Fusion, method_named
from ranktrial.runtime.files import FileSet, write_text
from ranktrial.runtime.work import in_threads
from ranktrial.store.file_names import PAGE_FILE
from ranktrial.store.output_files import refuse_job_file

if TYPE_CHECKING:
    import pandas
    import polars


class FuseOptions(OrderOption, FileOptions):
    """The options of `fuse`."""


class Fused(Run, HasInputs):
    """A fused run, which can be passed wherever a run can."""

    run_name = "fused"

    def to_dict(self) -> dict[str, dict[str, float]]:
        return {qid: dict(hits) for qid, hits in self.hits().items()}

    def to_polars(self) -> "polars.DataFrame":
        import polars as pl

        rows = [(qid, doc, rank, s) for qid, hits in self.hits().items() for rank, (doc, s) in enumerate(hits, 1)]
        return pl.DataFrame(rows, schema=["qid", "doc_id", "rank", "score"], orient="row")

    def to_pandas(self) -> "pandas.DataFrame":
        return as_pandas(self.to_polars())

    def save(self, path: PathLike) -> Path:
        """Write it as a TREC run."""
        file = _run_file(path, self.inputs)
        write_text(file, trec_lines(self, self.run_name))
        return file

    def __repr__(self) -> str:
        return f"Fused({len(self.qids):,} queries, {len(self.scores):,} hits)"

    def _repr_html_(self) -> Any:
        return self.to_polars()._repr_html_()


def _parse_weights(given: list[list[str]]) -> list[float]:
    try:
        return [number(part, "weight") for words in given for part in ",".join(words).split(",")]
    except BadValue as fault:
        raise InputError(f"--weights: {fault}") from None


@command
def fuse(
    caller: Caller,
    runs: Annotated[Sequence[RunLike] | Mapping[str, RunLike], Flag(name="--run")],
    method: Annotated[str, Flag(metavar="rrf|minmax|zscore")] = "rrf",
    weights: Annotated[Sequence[float] | None, Flag(metavar="W", parse=_parse_weights)] = None,
    *,
    rrf_k: Annotated[float, Flag(metavar="K")] = 60,
    depth: int | None = None,
    run_name: str = "fused",
    output: Output = None,
    **options: Unpack[FuseOptions],
) -> Fused:
    """Merge runs by RRF or a weighted sum.

        $ ranktrial fuse --run bm25.trec dense.trec --output hybrid.trec
        >>> ranktrial.fuse(["bm25.trec", "dense.trec"], "minmax", [0.3, 0.7]).save("hybrid.trec")

    Args:
        runs: Two or more run files or job folders.
        method: Reciprocal rank fusion, or a sum of scores that are normalised in either way.
        weights: A weight for each run (default: equal).
        rrf_k: The constant that RRF adds to a rank.
        depth: How many hits to keep for each query (default: all).
        run_name: The tag in the last column of the output.
        output: The TREC run to write (default: standard output).
    """
    if isinstance(runs, str | os.PathLike):
        raise InputError("fuse takes a list of two runs or more.")
    sources = list(runs.values()) if isinstance(runs, Mapping) else unnamed_runs(list(runs))
    path = None if output is None else _run_file(output, caller.inputs)
    fusion = Fusion(method_named(method), weights, rrf_k)
    fused = fuse_runs(sources, fusion, options.get("order"), depth, Reading.of_files(options))
    kept = [] if caller.is_terminal else list(fused.blocks)  # The command line holds only one block at a time.
    caller.write(in_threads(lambda block: "".join(trec_lines(block, run_name)), kept or fused.blocks, workers=1), path)
    caller.say(f"Fused {len(sources)} runs over {counted(fused.n_queries, 'query', 'queries')} by {fusion.method}.")
    run = Run.joined(kept) if kept else Run.from_hits({})
    result = Fused(run.qids, run.offsets, run.docs, run.scores)
    result.inputs, result.run_name = caller.inputs, run_name
    return result


def _run_file(output: PathLike, inputs: Iterable[Path]) -> Path:
    """Return where a run may be written, and refuse a file that would be lost."""
    path = Path(output).expanduser()
    if path.resolve() in inputs:
        raise InputError(f"{output} is one of the inputs, and would be overwritten. Choose another name.")
    refuse_job_file(path)
    refuse_ratings(path)
    return path


class HistoryOptions(LabelOptions, SegmentOptions, ScoringOptions, ComparingOptions, DropGateOptions, SpanOptions):
    """The options of `history`."""


class Charted(GatedReport):
    """A history of jobs."""

    def __init__(self, history: History, inputs: Iterable[PathLike]) -> None:
        super().__init__([*inputs, *(step.dated.job.path for step in history.steps)])
        self._history = history
        written = history_json(history)
        self.jobs: list[Json] = written["jobs"]
        self.against_first: Json = written["against_first"]
        self.against_best: Json = written["against_best"]

    @property
    def warnings(self) -> list[str]:
        return self._history.warnings

    @property
    def passed(self) -> bool:
        return all(gate.passed for gate in self._history.gates)

    @property
    def _gate_outcomes(self) -> list[tuple[bool, str]]:
        return outcomes_of(self._history.gates, several_runs=False)

    def to_dict(self) -> Json:
        """Return what the command writes as history.json."""
        return history_json(self._history)

    def to_markdown(self) -> str:
        return to_markdown(history_title(self._history), history_outline(self._history))

    def _add_files(self, files: FileSet, charts: Sequence[str], html: bool) -> None:
        add_history_report(files, self._history, charts)

    def _show(self, caller: Caller, folder: Path, html: bool) -> None:
        if caller.format == "table":
            caller.show(history_outline(self._history))
        else:
            caller.write([history_text(self._history, caller.format)], None)
            tell_gates(caller, self._history.gates, several_runs=False)
        caller.show_warnings(self.warnings)
        caller.say(f"Report: {folder / PAGE_FILE}")

    def __repr__(self) -> str:
        return printable(" ".join(history_sentences(self._history).values()))

    def _repr_html_(self) -> str:
        return to_notebook_html(history_title(self._history), history_outline(self._history))


@command
def history(
    caller: Caller,
    folders: Annotated[Paths, Flag(positional=True)],
    qrels: Qrels = None,
    measures: Measures = None,
    *,
    output_dir: OutputDir = None,
    charts: Charts = None,
    **options: Unpack[HistoryOptions],
) -> Charted:
    """Chart jobs over time, and catch a slow decline.

        $ ranktrial history jobs --max-drop 0.02
        >>> ranktrial.history("jobs", max_drop=0.02).passed

    The newest job is compared with the first and with the best.

    Args:
        folders: Job folders, or a folder that holds them.
    """
    with Reporting(caller, output_dir, charts) as report:
        if caller.per_query or caller.format == "trec":
            raise InputError(
                "A history has a row for each job. For --per-query or --format trec, use 'ranktrial matrix'."
            )
        found = assess_history(path_list(folders), qrels, options_from(caller, measures, options))
        return report.deliver(Charted(found, caller.inputs))


class TableOptions(ReadingOptions, ScoringOptions, SignificanceOption, PairsOptions, DigitsOption):
    """The options of `table`."""


class Tabulated:
    """A table of systems by datasets. It prints as Markdown, and renders in a notebook."""

    def __init__(self, by_dataset: dict[str, Findings], names_measures: bool, inputs: Iterable[Path]) -> None:
        self._printout = Printout(by_dataset, names_measures=names_measures)
        self.by_dataset = {name: Compared({name: findings}, inputs) for name, findings in by_dataset.items()}
        self.warnings = warnings_so_far()

    def to_text(self, format: str = "table", per_query: bool = False) -> str:
        """Return what the command prints with this --format."""
        printout = replace(self._printout, per_query=per_query)
        return plain_text(as_section(printout.tables())) if format == "table" else printout.text(format)

    def to_dict(self) -> Json:
        return self._printout.document()

    def to_markdown(self) -> str:
        return self.to_text("markdown")

    def to_latex(self) -> str:
        return self.to_text("latex")

    def __repr__(self) -> str:
        return self.to_markdown()

    def _repr_html_(self) -> str:
        return to_notebook_html("Systems by datasets", as_section(self._printout.tables()))


Datasets = Mapping[str, tuple[QrelsLike, Mapping[str, RunLike] | Sequence[RunLike]]]


def _parse_datasets(given: list[list[str]]) -> Datasets:
    datasets = {}
    for name, *files in given:
        if len(files) < 2:
            raise InputError(f"--dataset {name} needs its judgments and its runs, as in: dl19 qrels.txt runs/*")
        if name in datasets:
            raise InputError(f"Two datasets have one name, '{name}'. Rename one.")
        datasets[name] = (files[0], files[1:])
    return datasets


@command
def table(
    caller: Caller,
    sweeps: Annotated[Paths, Flag(positional=True)] = (),
    measures: Measures = None,
    *,
    dataset: Annotated[Datasets | None, Flag(metavar="NAME QRELS [NAME=]RUN...", parse=_parse_datasets)] = None,
    baseline_name: str | None = None,
    **options: Unpack[TableOptions],
) -> Tabulated:
    """Print a table of systems by datasets, as for a paper.

        $ ranktrial table --dataset dl19 qrels.txt runs/* --format latex
        >>> ranktrial.table(dataset={"dl19": ("qrels.txt", ["bm25.trec", "dense.trec"])}).to_latex()

    Args:
        sweeps: The output folders of sweeps.
        dataset: A dataset's name, labels and runs. Repeat it for each dataset. Runs of one name are one system.
        baseline_name: The run that the others are tested against (default: the first).
    """
    datasets = []
    for name, (qrels, given) in (dataset or {}).items():
        runs, baseline_name = named_runs(given, baseline_name)
        datasets.append(RunsOn(name, qrels, runs))
    chosen = options_from(caller, measures, options)
    by_dataset = tabled_runs(path_list(sweeps) if sweeps else [], datasets, baseline_name, chosen)
    if caller.is_terminal:
        printout = Printout(by_dataset, caller.per_query, chosen.names_measures)
        if caller.format == "table":
            caller.show(as_section(printout.tables()))
        else:
            print_for_pipe(caller, printout)
    return Tabulated(by_dataset, chosen.names_measures, caller.inputs)
