"""The commands that score runs: one alone, two, or several."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Unpack

from ranktrial.analysis.compare import compare_runs, evaluate_run
from ranktrial.analysis.findings import Findings
from ranktrial.analysis.inputs import named_runs
from ranktrial.analysis.options import Options
from ranktrial.analysis.sweep import assess_sweep
from ranktrial.commands.calling import Caller, command
from ranktrial.commands.parameters import (
    Charts,
    Html,
    Measures,
    OutputDir,
    Qrels,
    RunLike,
    ShowFields,
    Words,
    options_from,
    word_list,
)
from ranktrial.commands.results import Compared, Evaluated, Reporting, Swept
from ranktrial.core.warnings import collecting, messages_so_far
from ranktrial.errors import InputError
from ranktrial.formats.text_file import PathLike
from ranktrial.options import (
    AuditOption,
    ChatOptions,
    ComparingOptions,
    DigitsOption,
    DropGateOptions,
    Flag,
    GateOptions,
    LabelOptions,
    PairsOptions,
    ScoringOptions,
    SegmentOptions,
    SpanOptions,
    TruthOptions,
)
from ranktrial.store.job_folder import is_sweep


class EvaluateOptions(
    LabelOptions, TruthOptions, SegmentOptions, ScoringOptions, DigitsOption, GateOptions, SpanOptions, ChatOptions
):
    """The options of `evaluate`."""


class CompareOptions(EvaluateOptions, ComparingOptions, AuditOption, DropGateOptions):
    """The options of `compare`."""


class MatrixOptions(CompareOptions, PairsOptions):
    """The options of `matrix`."""


@command
def evaluate(
    caller: Caller,
    run: RunLike,
    qrels: Qrels = None,
    measures: Measures = None,
    *,
    run_name: str = "run",
    show_fields: ShowFields = (),
    output_dir: OutputDir = None,
    html: Html = False,
    **options: Unpack[EvaluateOptions],
) -> Evaluated:
    """Score one run.

        $ ranktrial evaluate --run new.trec --qrels qrels.txt --measures ndcg@10 map
        >>> ranktrial.evaluate("new.trec", "qrels.txt", ["ndcg@10", "map"]).metrics

    In Python, a run may also be a dict, a frame or a search function, and the labels a dict or a frame.

    Args:
        run: A run file, such as TREC's, or a job's output folder.
        run_name: Its name in the report.
    """
    with Reporting(caller, output_dir, html=None if show_fields else html) as report:
        chosen = options_from(caller, measures, options)
        keep_hits = html or bool(show_fields) or not caller.is_terminal  # A program may save the page later.
        findings = evaluate_run(run, run_name, qrels, chosen, keep_hits)
        return report.deliver(Evaluated(_for_report(caller, findings, show_fields, chosen), caller.inputs))


@command
def compare(
    caller: Caller,
    baseline: Annotated[RunLike, Flag(name="--baseline-run")],
    candidate: Annotated[RunLike, Flag(name="--candidate-run")],
    qrels: Qrels = None,
    measures: Measures = None,
    *,
    baseline_name: str = "baseline",
    candidate_name: str = "candidate",
    show_fields: ShowFields = (),
    output_dir: OutputDir = None,
    charts: Charts = None,
    **options: Unpack[CompareOptions],
) -> Compared:
    """Test whether a candidate run beats a baseline.

        $ ranktrial compare --baseline-run old.trec --candidate-run new.trec --qrels qrels.txt
        >>> ranktrial.compare("old.trec", "new.trec", "qrels.txt").verdict

    The runs are compared on the queries that count in both. Deltas are candidate minus baseline.

    Args:
        baseline: A run file, such as TREC's, or a job's output folder.
        candidate: The run that may be better.
        baseline_name: The baseline's name in the report.
        candidate_name: The candidate's name in the report.
    """
    with Reporting(caller, output_dir, charts) as report:
        chosen = options_from(caller, measures, options)
        runs = {baseline_name: baseline, candidate_name: candidate}
        findings = compare_runs("compare", runs, baseline_name, qrels, chosen)
        return report.deliver(Compared({"": _for_report(caller, findings, show_fields, chosen)}, caller.inputs))


@command
def matrix(
    caller: Caller,
    runs: Annotated[
        Mapping[str, RunLike] | Sequence[RunLike] | PathLike, Flag(metavar="[NAME=]PATH", name="--run", positional=True)
    ],
    qrels: Qrels = None,
    measures: Measures = None,
    *,
    baseline_name: str | None = None,
    show_fields: ShowFields = (),
    output_dir: OutputDir = None,
    charts: Charts = None,
    **options: Unpack[MatrixOptions],
) -> Compared:
    """Compare several runs, or the jobs of a sweep.

        $ ranktrial matrix --run bm25.trec dense.trec hybrid.trec --qrels qrels.txt
        >>> ranktrial.matrix({"bm25": "bm25.trec", "dense": "dense.trec"}, "qrels.txt").deltas

    A sweep gives a `Swept`, which has a comparison for each of its datasets.

    Args:
        runs: Two or more run files or job folders, each as PATH or NAME=PATH, or else one sweep's output folder.
        baseline_name: The run that the others are compared with (default: the first).
    """
    with Reporting(caller, output_dir, charts) as report:
        chosen = options_from(caller, measures, options)
        folder = sweep_among(runs)
        if folder is None:
            named, baseline = named_runs([runs] if isinstance(runs, str | os.PathLike) else runs, baseline_name)
            if len(named) == 1:
                raise InputError(
                    f"A comparison needs two runs or more, and {next(iter(named))} is not a finished sweep's folder. "
                    "Give runs as --run NAME=PATH."
                )
            findings = compare_runs("matrix", named, baseline, qrels, chosen)
            return report.deliver(Compared({"": _for_report(caller, findings, show_fields, chosen)}, caller.inputs))
        sweep = assess_sweep(folder, baseline_name, qrels, chosen)
        if not sweep.by_dataset and not caller.is_terminal:
            raise InputError(f"No job of {folder} finished. Run the sweep again.")
        shown = {name: _for_report(caller, one, show_fields, chosen) for name, one in sweep.by_dataset.items()}
        has_failed = not shown or bool(sweep.gates and sweep.failures)  # A job that failed passed no gate.
        sweep = replace(sweep, by_dataset=shown)
        return report.deliver(Swept(sweep, folder, has_failed, caller.inputs, chosen.names_measures))


def sweep_among(runs: object) -> Path | None:
    """Return the sweep's folder, if that is all that was given."""
    only = runs[0] if isinstance(runs, list | tuple) and len(runs) == 1 else runs
    return Path(only).expanduser() if isinstance(only, str | os.PathLike) and is_sweep(only) else None


def _for_report(caller: Caller, findings: Findings, fields: Words, options: Options) -> Findings:
    """Return the findings with the fields to show, and with the command's warnings beside any of their own."""
    with collecting([*messages_so_far(), *findings.messages]):
        if fields:
            from ranktrial.job.documents import with_shown_fields  # Most commands start sooner without it.

            findings = with_shown_fields(findings, word_list(fields), options, caller.progress)
        return findings.with_warnings()
