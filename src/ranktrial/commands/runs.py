"""The commands that bring stored runs together: into a history or a table."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Unpack

from ranktrial.analysis.findings import Findings
from ranktrial.analysis.history import History, assess_history
from ranktrial.analysis.inputs import named_runs
from ranktrial.analysis.sweep import RunsOn, tabled_runs
from ranktrial.commands.calling import Caller, command
from ranktrial.commands.parameters import (
    Charts,
    Measures,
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
    as_section,
    outcomes_of,
    print_for_pipe,
    tell_gates,
)
from ranktrial.core.records import Json
from ranktrial.core.warnings import warnings_so_far
from ranktrial.errors import InputError, printable
from ranktrial.formats.text_file import PathLike
from ranktrial.options import (
    ComparingOptions,
    DigitsOption,
    DropGateOptions,
    Flag,
    LabelOptions,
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
from ranktrial.runtime.files import FileSet
from ranktrial.store.file_names import PAGE_FILE

if TYPE_CHECKING:
    pass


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
        return outcomes_of(self._history.gates)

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
            tell_gates(caller, self._history.gates)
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
