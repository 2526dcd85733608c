"""The command that tells why a job's queries fail, and which cause costs the most."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Unpack

from ranktrial.advice.diagnosis import diagnose_job
from ranktrial.commands.calling import Caller, command
from ranktrial.commands.parameters import OutputDir, Qrels, options_from
from ranktrial.commands.results import Report, Reporting, as_pandas, frame_of
from ranktrial.core.diagnosis import Diagnosis
from ranktrial.core.records import Json
from ranktrial.core.warnings import warnings_among
from ranktrial.errors import printable
from ranktrial.formats.text_file import PathLike
from ranktrial.options import Flag, LabelOptions, RelevanceOptions, SpanOptions
from ranktrial.reports.diagnosis import diagnosis_outline, diagnosis_statement, diagnosis_title, one_screen
from ranktrial.reports.diagnosis_files import add_diagnosis_report, diagnosis_json, query_rows
from ranktrial.reports.writers import to_markdown, to_notebook_html
from ranktrial.runtime.files import FileSet
from ranktrial.store.file_names import PAGE_FILE

if TYPE_CHECKING:
    import pandas
    import polars


class DiagnoseOptions(LabelOptions, RelevanceOptions, SpanOptions):
    """The options of `diagnose`."""


class Diagnosed(Report):
    """The causes of a job's losses, each with its remedy."""

    passed = True

    def __init__(self, diagnosis: Diagnosis, inputs: Iterable[PathLike]) -> None:
        super().__init__(inputs)
        self._diagnosis = diagnosis
        written = diagnosis_json(diagnosis)
        self.measure, self.lost = diagnosis.measure, diagnosis.lost
        self.causes: list[Json] = written["causes"]
        self.synonyms: list[Json] = written["synonyms"]
        self.baseline: Json | None = written["baseline"]

    @property
    def warnings(self) -> list[str]:
        return warnings_among(self._diagnosis.messages)

    @property
    def per_query(self) -> "polars.DataFrame":
        """The rows of per_query.jsonl, without each one's list of misses."""
        rows = query_rows(self._diagnosis)
        return frame_of([{key: value for key, value in row.items() if key != "misses"} for row in rows])

    def to_pandas(self) -> "pandas.DataFrame":
        """Return `per_query` as a pandas frame."""
        return as_pandas(self.per_query)

    def to_dict(self) -> Json:
        """Return what the command writes as diagnosis.json."""
        return diagnosis_json(self._diagnosis)

    def to_markdown(self) -> str:
        return to_markdown(diagnosis_title(self._diagnosis), diagnosis_outline(self._diagnosis))

    def _add_files(self, files: FileSet, charts: Sequence[str], html: bool) -> None:
        add_diagnosis_report(files, self._diagnosis)

    def _show(self, caller: Caller, folder: Path, html: bool) -> None:
        caller.show(one_screen(self._diagnosis))
        caller.show_warnings(self.warnings)
        caller.say(f"Report: {folder / PAGE_FILE}")

    def __repr__(self) -> str:
        return printable(str(diagnosis_statement(self._diagnosis)))

    def _repr_html_(self) -> str:
        return to_notebook_html(diagnosis_title(self._diagnosis), diagnosis_outline(self._diagnosis))


@command
def diagnose(
    caller: Caller,
    job: Annotated[PathLike, Flag(positional=True)],
    *,
    baseline: Annotated[PathLike | None, Flag(metavar="JOB")] = None,
    measure: Annotated[str | None, Flag(metavar="M")] = None,
    weight_field: str | None = None,
    qrels: Qrels = None,
    output_dir: OutputDir = None,
    **options: Unpack[DiagnoseOptions],
) -> Diagnosed:
    """Tell why a search fails, and which cause costs the most.

        $ ranktrial diagnose after --baseline before
        >>> ranktrial.diagnose("after", baseline="before").causes

    It only reads from the index. With no labels, it explains the queries that find nothing.

    Args:
        job: A job's output folder. Its index must still exist.
        baseline: Another job's folder, to show which causes the change fixed and which it made worse.
        measure: The measure whose loss is explained (default: the job's primary one).
        weight_field: The query field that holds traffic (default: the job's, else weight or traffic).
    """
    with Reporting(caller, output_dir) as report:
        chosen = options_from(caller, measure, {**options, "weight_field": weight_field})
        earlier = None if baseline is None else Path(baseline).expanduser()
        found = diagnose_job(Path(job).expanduser(), earlier, qrels, chosen, caller.progress)
        return report.deliver(Diagnosed(found, caller.inputs))
