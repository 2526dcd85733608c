"""The command that holds two sets of labels against each other."""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Unpack

from ranktrial.analysis.agreement import LabelAgreement, assess_agreement
from ranktrial.analysis.combined_runs import with_sweeps_opened
from ranktrial.analysis.inputs import named_runs
from ranktrial.commands.calling import Caller, command
from ranktrial.commands.parameters import Charts, Measures, OutputDir, QrelsLike, RunLike, options_from
from ranktrial.commands.results import ByMeasure, Report, Reporting
from ranktrial.core.records import Json
from ranktrial.core.warnings import warnings_among
from ranktrial.errors import InputError, printable
from ranktrial.formats.text_file import PathLike
from ranktrial.options import Flag, OrderOption, ReadingOptions, RelevanceOptions, SignificanceOption
from ranktrial.reports.agreement import agreement_json, agreement_outline, agreement_statement, agreement_title
from ranktrial.reports.agreement_files import add_agreement_report, agreement_text
from ranktrial.reports.writers import to_markdown, to_notebook_html
from ranktrial.runtime.files import FileSet
from ranktrial.store.file_names import PAGE_FILE


class AgreeOptions(ReadingOptions, RelevanceOptions, OrderOption, SignificanceOption):
    """The options of `agree`."""


class Agreed(Report):
    """How far two sets of labels agree."""

    def __init__(self, found: LabelAgreement, inputs: Iterable[PathLike]) -> None:
        super().__init__(inputs)
        self._found = found
        written = agreement_json(found)
        self.kendall_tau: dict[str, float | None] = ByMeasure(written["kendall_tau"])
        self.kappa: float | None = written["kappa"]
        self.changed_verdicts: list[Json] = written["changed_verdicts"]

    @property
    def warnings(self) -> list[str]:
        return warnings_among(self._found.messages)

    @property
    def passed(self) -> bool:
        return True

    def to_dict(self) -> Json:
        """Return what the command writes as agreement.json."""
        return agreement_json(self._found)

    def to_markdown(self) -> str:
        return to_markdown(agreement_title(self._found), agreement_outline(self._found))

    def to_latex(self) -> str:
        return agreement_text(self._found, "latex")

    def _add_files(self, files: FileSet, charts: Sequence[str], html: bool) -> None:
        add_agreement_report(files, self._found, charts)

    def _show(self, caller: Caller, folder: Path, html: bool) -> None:
        if caller.format == "table":
            caller.show(agreement_outline(self._found))
        else:
            caller.write([agreement_text(self._found, caller.format)], None)
        caller.show_warnings(self.warnings)
        caller.say(f"Report: {folder / PAGE_FILE}")

    def __repr__(self) -> str:
        return printable(str(agreement_statement(self._found)))

    def _repr_html_(self) -> str:
        return to_notebook_html(agreement_title(self._found), agreement_outline(self._found))


@command
def agree(
    caller: Caller,
    runs: Annotated[
        Mapping[str, RunLike] | Sequence[RunLike] | PathLike, Flag(metavar="[NAME=]PATH", name="--run", positional=True)
    ],
    qrels: Annotated[QrelsLike, Flag(metavar="FILE|ID", repeats=True)],
    against: Annotated[QrelsLike, Flag(metavar="FILE|ID", repeats=True)],
    measures: Measures = None,
    *,
    output_dir: OutputDir = None,
    charts: Charts = None,
    **options: Unpack[AgreeOptions],
) -> Agreed:
    """Tell whether two sets of labels rank runs alike.

        $ ranktrial agree --run runs/* --qrels people.qrels --against model.qrels
        >>> ranktrial.agree(["a.trec", "b.trec", "c.trec"], "people.qrels", "model.qrels").kendall_tau

    Args:
        runs: Two or more run files or job folders, each as PATH or NAME=PATH. A sweep's folder stands for its jobs.
        qrels: The labels that are trusted, such as people's: a file or an ir_datasets id.
        against: The labels to hold against them, such as a model's.
    """
    with Reporting(caller, output_dir, charts) as report:
        if caller.per_query or caller.format == "trec":
            raise InputError(
                "agree has a row for each measure. For --per-query or --format trec, use 'ranktrial matrix'."
            )
        if not isinstance(runs, Mapping):
            runs = with_sweeps_opened([runs] if isinstance(runs, str | os.PathLike) else runs)
        found = assess_agreement(named_runs(runs, None)[0], qrels, against, options_from(caller, measures, options))
        return report.deliver(Agreed(found, caller.inputs))
