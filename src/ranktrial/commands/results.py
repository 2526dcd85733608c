"""The results that several commands return, and how a result is saved and shown."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeVar

from ranktrial.analysis.findings import Findings
from ranktrial.analysis.label_fit import DEFAULT_QRELS
from ranktrial.commands.calling import Caller, HasInputs
from ranktrial.comparison.gates import GateResult
from ranktrial.core.records import Json
from ranktrial.core.warnings import warn, warnings_so_far
from ranktrial.errors import InputError, RanktrialError, printable, some_of
from ranktrial.formats.text_file import PathLike
from ranktrial.reports.blocks import Section
from ranktrial.reports.gates import gate_outcome
from ranktrial.reports.json_documents import document
from ranktrial.reports.output import Printout, add_report, add_sweep_report, blocks_of, dataset_folder
from ranktrial.reports.paper import ByDataset
from ranktrial.reports.sections import outline, sweep_outline, title
from ranktrial.reports.terminal import plain_text
from ranktrial.reports.verdicts import verdict_text
from ranktrial.reports.writers import to_markdown, to_notebook_html
from ranktrial.runtime.files import FileSet
from ranktrial.scoring.measures import key_among
from ranktrial.store.file_names import MARKDOWN_FILE, PAGE_FILE
from ranktrial.store.output_folder import OutputFolder

if TYPE_CHECKING:
    import pandas
    import polars

    from ranktrial.analysis.sweep import SweepFindings

GATE_FAILED = 1
_CHARTS_OF_FORMAT = {"markdown": ["svg"], "latex": ["svg", "pdf"]}


class Report(HasInputs, ABC):
    """A result that is saved as a folder of files."""

    def __init__(self, inputs: Iterable[PathLike]) -> None:
        self.inputs = [Path(path).expanduser().absolute() for path in inputs]

    @property
    @abstractmethod
    def warnings(self) -> list[str]:
        """What should change how the figures are read."""

    @property
    @abstractmethod
    def passed(self) -> bool:
        """Whether every gate passed."""

    @property
    def exit_status(self) -> int:
        return 0 if self.passed else GATE_FAILED

    def save(self, folder: PathLike | None = None, charts: Sequence[str] = ()) -> Path:
        """Write the command's files, report.html among them. `charts` saves those too: as svg, pdf or png."""
        with OutputFolder(folder, self.inputs) as output:
            output.clear_for_report()
            with output.files() as files:
                self._add_files(files, charts, html=True)
            return output.path

    @abstractmethod
    def _add_files(self, files: FileSet, charts: Sequence[str], html: bool) -> None: ...

    @abstractmethod
    def _show(self, caller: Caller, folder: Path, html: bool) -> None:
        """Print it in the terminal, with its warnings and the place of its report."""


class GatedReport(Report):
    """A result that gates can pass or fail."""

    @property
    @abstractmethod
    def _gate_outcomes(self) -> list[tuple[bool, str]]:
        """Whether each gate passed, and its line in the report."""

    def check(self) -> None:
        """Raise an AssertionError that names each failed gate, for use in a test suite."""
        __tracebackhide__ = True  # pytest then points at the caller's line.
        outcomes = self._gate_outcomes
        if not outcomes:
            raise InputError("There is no gate, so check() cannot fail. Set one, such as require='ndcg@10>=0.5'.")
        failed = [line for passed, line in outcomes if not passed]
        if failed:
            raise AssertionError("\n".join(map(printable, failed)))


def outcomes_of(gates: Iterable[GateResult], findings: Findings | None = None) -> list[tuple[bool, str]]:
    return [(gate.passed, gate_outcome(gate, findings)) for gate in gates]


SomeReport = TypeVar("SomeReport", bound=Report)


class Reporting(OutputFolder):
    """The folder of a command's report. Earlier results move aside on entry, so that a failure cannot leave them."""

    def __init__(
        self, caller: Caller, output_dir: PathLike | None, charts: Sequence[str] | None = None, html: bool | None = None
    ) -> None:
        """Choose the files to write. `html` is None for a command that always writes report.html."""
        super().__init__(output_dir, caller.inputs)
        self.is_written = caller.is_terminal or output_dir is not None
        if not self.is_written and (charts or html):
            raise InputError(f"{'charts' if charts else 'html'} is about the report's files. Give output_dir too.")
        self._caller = caller
        self._charts = _CHARTS_OF_FORMAT.get(caller.format, []) if charts is None else charts
        self._html = html is not False

    def __enter__(self) -> Self:
        try:
            self.clear_for_report()
        except BaseException as error:
            self.__exit__(type(error), error, None)
            raise
        return self

    def deliver(self, result: SomeReport) -> SomeReport:
        """Write the result's files, show it, and return it."""
        if self.is_written:
            with self.files() as files:
                result._add_files(files, self._charts, self._html)
        if self._caller.is_terminal:
            result._show(self._caller, self.path, self._html)
        else:
            warn(*result.warnings)
        return result


def show_findings(caller: Caller, findings: Findings, folder: Path, html: bool = True) -> None:
    if caller.format == "table":
        caller.show(outline(findings))
    caller.show_warnings(findings.warnings)
    caller.say(f"Report: {folder / (PAGE_FILE if html else MARKDOWN_FILE)}")


def print_for_pipe(caller: Caller, printout: Printout) -> None:
    """Print the scores in the chosen format. The verdicts and gates go to standard error, where a person sees them."""
    caller.write([replace(printout, is_scored_for_format=True).text(caller.format)], None)
    for dataset, findings in printout.by_dataset.items():
        verdict = verdict_text(findings)
        if verdict:
            caller.say(f"{dataset}: {verdict}" if len(printout.by_dataset) > 1 else verdict)
        tell_gates(caller, findings.gates, findings)


def tell_gates(caller: Caller, gates: Iterable[GateResult], findings: Findings | None = None) -> None:
    for gate in gates:
        caller.say(gate_outcome(gate, findings), "" if gate.passed else "red")


def as_section(tables: Any) -> list[Section]:
    """Return captioned tables as the sections of a report."""
    return [Section("", blocks_of(tables), brief=True)]


def as_pandas(frame: "polars.DataFrame") -> "pandas.DataFrame":
    import pandas

    return pandas.DataFrame(frame.to_dict(as_series=False))  # By way of lists, so that pyarrow is not needed.


class ByMeasure(dict[str, Any]):
    """A dict that finds a figure under any spelling of its measure."""

    def __missing__(self, spelling: str) -> Any:
        key = key_among(self, spelling)
        if key is None:
            raise KeyError(spelling)
        return self[key]

    def __contains__(self, spelling: object) -> bool:
        return super().__contains__(spelling) or key_among(self, spelling) is not None

    def get(self, spelling: str, default: Any = None) -> Any:
        return self[spelling] if spelling in self else default  # noqa: SIM401


class _Scored(GatedReport):
    """The findings on one run or several."""

    def __init__(self, by_dataset: ByDataset, inputs: Iterable[PathLike], names_measures: bool = False) -> None:
        super().__init__([*inputs, *(source.path for findings in by_dataset.values() for source in findings.inputs)])
        self._by_dataset = by_dataset
        self._names_measures = names_measures

    @property
    def _findings(self) -> Findings:
        if len(self._by_dataset) > 1:
            raise InputError(f"The sweep has results on {some_of(self._by_dataset)}. Choose one from by_dataset.")
        return next(iter(self._by_dataset.values()))

    @property
    def warnings(self) -> list[str]:
        return self._findings.warnings

    @property
    def passed(self) -> bool:
        return self._findings.passed

    @property
    def _gate_outcomes(self) -> list[tuple[bool, str]]:
        outcomes = [(False, f"FAIL {name} did not finish: {error}") for name, error in self._failures.items()]
        for dataset, findings in self._by_dataset.items():
            where = f" on {dataset}" if len(self._by_dataset) > 1 else ""
            outcomes += [(passed, line + where) for passed, line in outcomes_of(findings.gates, findings)]
        return outcomes

    @property
    def _failures(self) -> dict[str, str]:
        return self._findings.failures

    @property
    def coverage(self) -> Json:
        return dict(self.to_dict()["coverage"])

    @property
    def per_query(self) -> "polars.DataFrame":
        """A row for each query, or in a comparison for each run and query, and a column for each measure."""
        import polars as pl

        frames = {
            name: pl.DataFrame({"qid": figures.qids, **figures.columns()}).fill_nan(None)
            for name, figures in self._findings.per_query.items()
        }
        if self._findings.pair is None:
            return next(iter(frames.values()))
        return pl.concat(frame.select(pl.lit(name).alias("run"), pl.all()) for name, frame in frames.items())

    def to_pandas(self) -> "pandas.DataFrame":
        """Return `per_query` as a pandas frame."""
        return as_pandas(self.per_query)

    def to_dict(self) -> Json:
        """Return what the command writes as metrics.json, comparison.json or matrix.json."""
        return document(self._findings)

    def to_markdown(self) -> str:
        return to_markdown(title(self._findings), outline(self._findings))

    def to_text(self, format: str = "table", per_query: bool = False, verbose: bool = False) -> str:
        """Return what the command prints with these flags."""
        printout = self._printout(per_query)
        if format != "table":
            return printout.text(format)
        return plain_text([*as_section(printout.query_tables()), *self._sections()], verbose)

    def to_latex(self) -> str:
        return self.to_text("latex")

    def _printout(self, per_query: bool) -> Printout:
        return Printout(self._by_dataset, per_query, self._names_measures)

    def _sections(self) -> list[Section]:
        return outline(self._findings)

    def _add_files(self, files: FileSet, charts: Sequence[str], html: bool) -> None:
        add_report(files, self._findings, html=html, charts=charts)

    def _show(self, caller: Caller, folder: Path, html: bool) -> None:
        self._print_scores(caller)
        if any(source.path == DEFAULT_QRELS for source in self._findings.label_inputs):
            caller.say(f"Labels: MS MARCO's {DEFAULT_QRELS}")
        show_findings(caller, self._findings, folder, html)

    def _print_scores(self, caller: Caller) -> None:
        printout = self._printout(caller.per_query)
        if caller.format == "table":
            caller.show(as_section(printout.query_tables()))
        else:
            print_for_pipe(caller, printout)

    def _repr_html_(self) -> str:
        pages = []
        for findings in self._by_dataset.values():
            shown = [section for section in outline(findings) if section.brief or section.title == "Warnings"]
            pages.append(to_notebook_html(title(findings), shown))
        return "".join(pages)


class Evaluated(_Scored):
    """The scores of one run."""

    def __init__(self, findings: Findings, inputs: Iterable[PathLike] = ()) -> None:
        super().__init__({"": findings}, inputs)

    @property
    def metrics(self) -> dict[str, float | None]:
        return ByMeasure(next(iter(self._findings.scores.values())).means())

    @property
    def behaviour(self) -> Json:
        """What the run did over all the queries asked, judged or not."""
        return dict(self.to_dict()["behaviour"])

    def __repr__(self) -> str:
        shown = self.metrics or next(iter(self._findings.per_query.values())).means()
        return f"{type(self).__name__}({shown})"


class Compared(_Scored):
    """A comparison of runs. Deltas and significance are by measure; from `matrix`, by candidate and then measure."""

    @property
    def metrics(self) -> dict[str, dict[str, float | None]]:
        """Each run's means, on the matched queries."""
        return {name: ByMeasure(scores.means()) for name, scores in self._findings.scores.items()}

    @property
    def deltas(self) -> Json:
        return self._by_measure("deltas" if self._findings.kind == "compare" else "deltas_vs_baseline")

    @property
    def significance(self) -> Json:
        return self._by_measure("significance")

    def _by_measure(self, key: str) -> Json:
        found = self.to_dict()[key]
        if self._findings.kind == "compare":
            return ByMeasure(found)
        return {run: ByMeasure(figures) for run, figures in found.items()}

    @property
    def selection(self) -> Json:
        return dict(self.to_dict()["selection"] or {})

    @property
    def verdict(self) -> str | None:
        """`better`, `worse`, `no_detectable_difference`, `undecided` or `unlabelled`. None if only one job finished."""
        return self._findings.verdict

    @property
    def overlap(self) -> Json:
        """How much the top tens changed, over all the queries asked."""
        return dict(self.to_dict()["overlap"])

    def __repr__(self) -> str:
        return printable(verdict_text(self._findings) or f"Compared({self.metrics})")


class Swept(Compared):
    """The comparison of a sweep's jobs. It also stands for the sweep's folder, so it can be passed to `matrix`."""

    def __init__(
        self,
        sweep: "SweepFindings",
        folder: Path,
        has_failed: bool,
        inputs: Iterable[PathLike] = (),
        names_measures: bool = False,
    ) -> None:
        super().__init__(sweep.by_dataset, [folder, *inputs], names_measures)
        self._sweep = sweep
        self._has_failed = has_failed
        self.folder = folder
        self.failures = sweep.failures
        """The error of each job that failed, by its name."""
        self.by_dataset = {name: Compared({name: one}, self.inputs) for name, one in sweep.by_dataset.items()}

    @property
    def warnings(self) -> list[str]:
        of_datasets = dict.fromkeys(text for findings in self._by_dataset.values() for text in findings.warnings)
        return [*of_datasets, *(f"{name} failed: {error}" for name, error in self.failures.items())]

    @property
    def passed(self) -> bool:
        """Whether every gate passed. A failed job fails `sweep`, and fails `matrix` if there are gates."""
        return not self._has_failed and all(gate.passed for gate in self._sweep.gates)

    @property
    def _failures(self) -> dict[str, str]:
        return self.failures

    @property
    def exit_status(self) -> int:
        return RanktrialError.exit_status if self._has_failed else super().exit_status

    @property
    def jobs(self) -> dict[str, Path]:
        """The folder of each finished job, by the name of its row."""
        rows = next(iter(self._sweep.jobs.values()))
        return {name: self.folder / rows[name].folder for name in self._findings.runs}

    def _heading(self, dataset: str) -> list[Section]:
        findings = self._by_dataset[dataset]
        if len(self._by_dataset) > 1:
            return [Section(dataset, [], brief=True)]
        return [Section(next(iter(findings.runs)), [], brief=True)] if findings.pair is None else []

    def _overview(self) -> list[Section]:
        return sweep_outline(self._sweep) if len(self._by_dataset) > 1 else []

    def _sections(self) -> list[Section]:
        sections = []
        for dataset, findings in self._by_dataset.items():
            sections += [*self._heading(dataset), *outline(findings)]
        return [*sections, *self._overview()]

    def _add_files(self, files: FileSet, charts: Sequence[str], html: bool) -> None:
        add_sweep_report(files, self._sweep, charts)

    def _show(self, caller: Caller, folder: Path, html: bool) -> None:
        shows_tables = caller.format == "table"
        if self._by_dataset:
            self._print_scores(caller)
        for dataset, findings in self._by_dataset.items():
            if shows_tables:
                caller.show(self._heading(dataset))
            show_findings(caller, findings, folder / dataset_folder(self._sweep, dataset))
        if shows_tables:
            caller.show(self._overview())
        for name, message in self.failures.items():
            caller.say(f"error: {name}: {message}", "red")

    def __fspath__(self) -> str:
        return str(self.folder)

    def __repr__(self) -> str:
        return super().__repr__() if len(self.by_dataset) == 1 else f"Swept({self.by_dataset})"


class Rows:
    """The rows of the command's file. A query set can be passed as `queries`, and labels as `qrels`."""

    def __init__(self, make_frame: "Callable[[], polars.DataFrame]", summary: str) -> None:
        """The frame is made when it is first asked for, which the command line never does."""
        self._make_frame = make_frame
        self._summary = summary
        self.warnings = warnings_so_far()

    @cached_property
    def _frame(self) -> "polars.DataFrame":
        return self._make_frame()

    def __iter__(self) -> Iterator[Json]:
        return self._frame.iter_rows(named=True)

    def __len__(self) -> int:
        return self._frame.height

    def to_polars(self) -> "polars.DataFrame":
        return self._frame

    def __repr__(self) -> str:
        return printable(self._summary)


class LogRows(Rows):
    """Rows that were drawn from a larger input."""

    def __init__(self, make_frame: "Callable[[], polars.DataFrame]", summary: str, dropped: dict[str, int]) -> None:
        super().__init__(make_frame, summary)
        self.dropped = dropped
        """How much was left out, by the reason."""


def frame_of(rows: Any) -> "polars.DataFrame":
    """Make a frame of a list of rows, or of a dict of columns."""
    import polars as pl

    return pl.DataFrame(rows, infer_schema_length=None)
