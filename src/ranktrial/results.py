"""What the Python API returns."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl

from ranktrial.analysis.findings import Findings
from ranktrial.analysis.history import History
from ranktrial.analysis.sweep_findings import SweepFindings
from ranktrial.analysis.tabled_runs import Tabled
from ranktrial.comparison.query_figures import QueryFigures
from ranktrial.core.explanation import Explanation
from ranktrial.core.records import Json
from ranktrial.core.run import Run
from ranktrial.core.scores import Scores
from ranktrial.errors import InputError, printable, some_of
from ranktrial.formats.labels.rated_files import refuse_ratings
from ranktrial.formats.runs.trec_run import trec_lines
from ranktrial.formats.text.text_file import PathLike
from ranktrial.reports.blocks import Section
from ranktrial.reports.explanation_outline import explanation_outline, explanation_title
from ranktrial.reports.history_report import history_json, history_outline, history_sentences, history_title
from ranktrial.reports.json_documents import document
from ranktrial.reports.markdown import to_markdown, to_notebook_html
from ranktrial.reports.outline import outline, title
from ranktrial.reports.printout import Printout, blocks_of
from ranktrial.reports.report_files import add_history_report, add_report
from ranktrial.reports.verdicts import verdict_text
from ranktrial.runtime.atomic_files import write_text
from ranktrial.scoring.spellings import key_among
from ranktrial.store.output_files import refuse_job_file
from ranktrial.store.output_folder import OutputFolder

if TYPE_CHECKING:
    import pandas


def _frame(scores: Scores | QueryFigures) -> pl.DataFrame:
    return pl.DataFrame({"qid": scores.qids, **scores.columns()}).fill_nan(None)


def _as_pandas(frame: pl.DataFrame) -> "pandas.DataFrame":
    import pandas  # By way of lists, so that pyarrow is not needed.

    return pandas.DataFrame(frame.to_dict(as_series=False))


class ByMeasure(dict[str, Any]):
    """A figure is found under any spelling of its measure."""

    def __missing__(self, spelling: str) -> Any:
        if (key := key_among(self, spelling)) is None:
            raise KeyError(spelling)
        return self[key]

    def __contains__(self, spelling: object) -> bool:
        return super().__contains__(spelling) or key_among(self, spelling) is not None

    def get(self, spelling: str, default: Any = None) -> Any:
        return self[spelling] if spelling in self else default  # noqa: SIM401


class _Reported:
    def __init__(self, findings: Findings) -> None:
        self._findings = findings

    @property
    def warnings(self) -> list[str]:
        return self._findings.warnings

    @property
    def passed(self) -> bool:
        """Whether every gate passed."""
        return self._findings.passed

    @property
    def coverage(self) -> Json:
        return dict(self.to_dict()["coverage"])

    @property
    def per_query(self) -> pl.DataFrame:
        """A row for each query, or in a comparison for each run and query, and a column for each measure."""
        by_run = self._findings.per_query
        if self._findings.pair is None:
            return _frame(*by_run.values())
        return pl.concat(_frame(s).select(pl.lit(name).alias("run"), pl.all()) for name, s in by_run.items())

    def to_pandas(self) -> "pandas.DataFrame":
        """`per_query` as a pandas frame."""
        return _as_pandas(self.per_query)

    def to_dict(self) -> Json:
        """What the command writes as metrics.json, comparison.json or matrix.json."""
        return document(self._findings)

    def to_markdown(self) -> str:
        return to_markdown(title(self._findings), outline(self._findings))

    def to_text(self, format: str, per_query: bool = False) -> str:
        """What the command prints with this --format."""
        return Printout({"": self._findings}, per_query).text(format)

    def to_latex(self) -> str:
        return self.to_text("latex")

    def save(self, folder: PathLike | None = None, charts: Sequence[str] = ()) -> Path:
        """Write the command's files, report.html among them. `charts` saves those too: as svg, pdf or png."""
        with OutputFolder(folder, [source.path for source in self._findings.inputs]) as output:
            output.clear_for_report()
            with output.files() as files:
                add_report(files, self._findings, charts=charts)
            return output.path

    def _repr_html_(self) -> str:
        shown = [section for section in outline(self._findings) if section.brief or section.title == "Warnings"]
        return to_notebook_html(title(self._findings), shown)


class Evaluated(_Reported):
    @property
    def metrics(self) -> dict[str, float | None]:
        return ByMeasure(next(iter(self._findings.scores.values())).means())

    @property
    def behaviour(self) -> Json:
        """Over all the queries asked, judged or not."""
        return dict(self.to_dict()["behaviour"])

    def __repr__(self) -> str:
        shown = self.metrics or next(iter(self._findings.per_query.values())).means()
        return f"{type(self).__name__}({shown})"


class JobResult(Evaluated):
    """Also stands for its folder, so it can be passed to `compare` as a run."""

    def __init__(self, findings: Findings, folder: Path) -> None:
        super().__init__(findings)
        self.folder = folder

    def __fspath__(self) -> str:
        return str(self.folder)


class Compared(_Reported):
    """From `compare`, deltas and significance are by measure. From `matrix`, by candidate and then measure."""

    @property
    def metrics(self) -> dict[str, dict[str, float | None]]:
        """By run, on the matched queries."""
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
        """`better`, `worse`, `no_detectable_difference` or `unlabelled`. None for a sweep with one finished job."""
        return self._findings.verdict

    @property
    def overlap(self) -> Json:
        """How much the top tens changed, over all the queries asked."""
        return dict(self.to_dict()["overlap"])

    def __repr__(self) -> str:
        return printable(verdict_text(self._findings) or f"Compared({self.metrics})")


class Swept(Compared):
    """The comparison of a sweep's jobs. It also stands for its folder, so it can be passed to `matrix`."""

    def __init__(self, sweep: SweepFindings, folder: Path) -> None:
        self._sweep = sweep
        self.folder = folder
        self.failures = sweep.failures
        """The error of each job that failed, by its name."""
        self.by_dataset = {dataset: Compared(findings) for dataset, findings in sweep.by_dataset.items()}

    @property
    def _findings(self) -> Findings:  # type: ignore[override]
        if len(self.by_dataset) > 1:
            raise InputError(f"The sweep has results on {some_of(self.by_dataset)}. Choose one from by_dataset.")
        return next(iter(self._sweep.by_dataset.values()))

    @property
    def passed(self) -> bool:
        """Whether every job finished, and every gate passed."""
        return not self.failures and all(gate.passed for gate in self._sweep.gates)

    def to_text(self, format: str, per_query: bool = False) -> str:
        return Printout(self._sweep.by_dataset, per_query).text(format)

    @property
    def jobs(self) -> dict[str, Path]:
        """The folder of each finished job, by the name of its row."""
        return {name: self.folder / next(iter(self._sweep.jobs.values()))[name].folder for name in self._findings.runs}

    def __fspath__(self) -> str:
        return str(self.folder)

    def __repr__(self) -> str:
        return super().__repr__() if len(self.by_dataset) == 1 else f"Swept({self.by_dataset})"

    def _repr_html_(self) -> str:
        return "".join(compared._repr_html_() for compared in self.by_dataset.values())


class Tabulated:
    """Systems by datasets. It prints as Markdown, and renders in a notebook."""

    def __init__(self, tabled: Tabled, names_measures: bool) -> None:
        self._printout = Printout(tabled.by_dataset, names_measures=names_measures)
        self.by_dataset = {dataset: Compared(findings) for dataset, findings in tabled.by_dataset.items()}
        self.warnings = tabled.warnings

    def to_text(self, format: str, per_query: bool = False) -> str:
        return replace(self._printout, per_query=per_query).text(format)

    def to_dict(self) -> Json:
        return self._printout.document()

    def to_markdown(self) -> str:
        return self.to_text("markdown")

    def to_latex(self) -> str:
        return self.to_text("latex")

    def __repr__(self) -> str:
        return self.to_markdown()

    def _repr_html_(self) -> str:
        return to_notebook_html("Systems by datasets", [Section("", blocks_of(self._printout.tables()))])


class Fused(Run):
    """Can be passed wherever a run can."""

    def to_dict(self) -> dict[str, dict[str, float]]:
        return {qid: dict(hits) for qid, hits in self.hits().items()}

    def to_polars(self) -> pl.DataFrame:
        rows = [(qid, doc, rank, s) for qid, hits in self.hits().items() for rank, (doc, s) in enumerate(hits, 1)]
        return pl.DataFrame(rows, schema=["qid", "doc_id", "rank", "score"], orient="row")

    def to_pandas(self) -> "pandas.DataFrame":
        return _as_pandas(self.to_polars())

    def save(self, path: PathLike, run_name: str = "fused") -> Path:
        file = Path(path).expanduser()
        refuse_job_file(file)
        refuse_ratings(file)
        write_text(file, trec_lines(self, run_name))
        return file

    def __repr__(self) -> str:
        return f"Fused({len(self.qids):,} queries, {len(self.scores):,} hits)"

    def _repr_html_(self) -> Any:
        return self.to_polars()._repr_html_()


class Explained:
    """Prints as Markdown, and renders in a notebook."""

    def __init__(self, explanation: Explanation) -> None:
        self._explanation = explanation
        self.documents = explanation.documents
        self.warnings = explanation.warnings

    def to_dict(self) -> Json:
        return asdict(self._explanation)

    def to_markdown(self) -> str:
        return to_markdown(explanation_title(self._explanation), explanation_outline(self._explanation))

    def __repr__(self) -> str:
        return self.to_markdown()

    def _repr_html_(self) -> str:
        return to_notebook_html(explanation_title(self._explanation), explanation_outline(self._explanation))


class Rows:
    """The rows of the command's file. A query set can be passed as `queries`, and labels as `qrels`."""

    def __init__(self, rows: pl.DataFrame, summary: str, warnings: list[str]) -> None:
        self._rows, self._summary = rows, summary
        self.warnings = warnings

    def __iter__(self) -> Iterator[Json]:
        return self._rows.iter_rows(named=True)

    def __len__(self) -> int:
        return self._rows.height

    def to_polars(self) -> pl.DataFrame:
        return self._rows

    def __repr__(self) -> str:
        return printable(self._summary)


class LogRows(Rows):
    def __init__(self, rows: pl.DataFrame, summary: str, dropped: dict[str, int], warnings: list[str]) -> None:
        super().__init__(rows, summary, warnings)
        self.dropped = dropped
        """How much was left out, by the reason."""


class JudgedRows(Rows):
    def __init__(self, rows: pl.DataFrame, summary: str, failed: list[Json], warnings: list[str]) -> None:
        super().__init__(rows, summary, warnings)
        self.failed = failed
        """The pairs that got no grade, each with its cause."""


class Charted:
    """A history of jobs."""

    def __init__(self, history: History) -> None:
        self._history = history
        written = history_json(history)
        self.jobs: list[Json] = written["jobs"]
        self.against_first: Json = written["against_first"]
        self.against_best: Json = written["against_best"]
        self.warnings = history.warnings
        self.passed = all(gate.passed for gate in history.gates)

    def to_dict(self) -> Json:
        """What the command writes as history.json."""
        return history_json(self._history)

    def to_markdown(self) -> str:
        return to_markdown(history_title(self._history), history_outline(self._history))

    def save(self, folder: PathLike | None = None, charts: Sequence[str] = ()) -> Path:
        with OutputFolder(folder, [step.dated.job.path for step in self._history.steps]) as output:
            output.clear_for_report()
            with output.files() as files:
                add_history_report(files, self._history, charts)
            return output.path

    def __repr__(self) -> str:
        return printable(" ".join(history_sentences(self._history).values()))

    def _repr_html_(self) -> str:
        return to_notebook_html(history_title(self._history), history_outline(self._history))
