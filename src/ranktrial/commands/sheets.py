"""The commands that put hits before people: the pool of unjudged hits, an audit's sample, and the rating page."""

import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing, nullcontext, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeAlias, Unpack

from ranktrial.analysis.audit import draw_audit
from ranktrial.analysis.combined_runs import pool_runs
from ranktrial.analysis.compare import held_out_of
from ranktrial.analysis.inputs import named_runs, unnamed_runs
from ranktrial.analysis.next_steps import Invocation, after_audit, run_flags, sweep_flags
from ranktrial.analysis.options import Options
from ranktrial.analysis.sweep import assess_sweep
from ranktrial.commands.calling import Caller, command
from ranktrial.commands.parameters import Output, Qrels, RunLike, Seed, Words, options_from, word_list
from ranktrial.commands.results import Rows, frame_of
from ranktrial.commands.scores import sweep_among
from ranktrial.comparison.matched import unjudged_pairs
from ranktrial.comparison.raters import MOST_RATERS
from ranktrial.core.labels import Pair
from ranktrial.core.warnings import warnings_so_far
from ranktrial.datasets.scales import scale_to_ask
from ranktrial.errors import InputError, check_positive, counted
from ranktrial.formats.labels import quepid_book, refuse_unless_unrated, sheet_csv
from ranktrial.formats.text_file import PathLike
from ranktrial.job.documents import hit_documents
from ranktrial.judging.sheets import Sheet, Shown, audit_sheet, pair_rows, pool_sheet
from ranktrial.options import EncodingOption, Flag, LabelOptions, MatchOptions, OrderOption, RelevanceOptions
from ranktrial.retrieval.documents import Documents
from ranktrial.runtime.files import json_text, shortened
from ranktrial.runtime.work import Progress
from ranktrial.scoring.spans import without_matches
from ranktrial.store.job_folder import JobFolder
from ranktrial.store.output_files import refuse_job_file

if TYPE_CHECKING:
    from ranktrial.judging.page.server import LabellingPage

Fields: TypeAlias = Annotated[Words, Flag("Document fields to show beside the title and text.", "FIELD")]
Picture: TypeAlias = Annotated[str | None, Flag("The document field that holds the URL of a picture.", "FIELD")]
Raters: TypeAlias = Annotated[
    int, Flag("Split the sheet among this many people, as NAME-rater-1.csv and so on. Two get a fifth of the rows.")
]


class PoolOptions(LabelOptions, OrderOption, MatchOptions):
    """The options of `pool`."""


@command
def pool(
    caller: Caller,
    run: Sequence[RunLike] | RunLike,
    qrels: Qrels = None,
    *,
    depth: int = 10,
    limit: int | None = None,
    unconfirmed: bool = False,
    raters: Raters = 1,
    fields: Fields = (),
    picture: Picture = None,
    output: Output = None,
    **options: Unpack[PoolOptions],
) -> Rows:
    """List the unjudged hits in a sheet, for people to rate.

        $ ranktrial pool --run old new --output pool.csv
        >>> ranktrial.pool(["old", "new"], limit=200, output="pool.csv")

    Args:
        run: Run files, job folders or a sweep's folder.
        depth: How far down each ranking to look.
        limit: List only this many, those most worth rating (default: all).
        unconfirmed: List the hits that only a model has labelled, too.
        output: A CSV sheet or, if named .json, a book for Quepid (default: standard output).
    """
    paths = _sheet_files(output, raters)
    chosen = options_from(caller, None, options)
    check_positive("limit", limit)
    pooled = pool_runs(unnamed_runs(run), qrels, chosen, depth)
    labels = pooled.loaded.labels
    known = labels.by_people() if unconfirmed else labels.rated()
    unjudged = [(qid, doc) for qid, doc, _ in unjudged_pairs(pooled.runs, known, depth)]
    unjudged = without_matches(unjudged, labels, pooled.conventions)
    documents = _documents(unjudged[:limit], chosen, pooled.jobs, caller.progress, pooled.span_texts)
    shown, scale = Shown(word_list(fields), picture), scale_to_ask(labels)
    sheet = pool_sheet(unjudged[:limit], pooled.loaded.queries, documents, shown, scale)
    listed = counted(len(unjudged), "unconfirmed pair" if unconfirmed else "unjudged pair")
    summary = f"Listed {len(sheet.rows):,} of {listed}"
    if unjudged:
        how = "--add-qrels" if pooled.jobs and qrels is None else "a further --qrels"
        summary += (
            f", most worth judging first. Rate them from {scale.low:g} to {scale.high:g}, as with 'ranktrial label', "
            f"and give {'each' if raters > 1 else 'the'} file as {how}."
        )
    else:
        summary += f": the first {depth} hits all have labels."
        if labels.sources and not unconfirmed:
            summary += " --unconfirmed lists those that no person gave, and 'ranktrial audit' a sample of them."
    return _hand_over(caller, sheet, paths, summary)


class AuditOptions(LabelOptions, RelevanceOptions, OrderOption):
    """The options of `audit`."""


@command
def audit(
    caller: Caller,
    baseline_run: RunLike = None,
    candidate_run: RunLike = None,
    qrels: Qrels = None,
    measures: Annotated[Words | None, Flag(metavar="M")] = None,
    *,
    run: Annotated[
        Mapping[str, RunLike] | Sequence[RunLike] | PathLike | None,
        Flag(metavar="[NAME=]PATH", name="--run", positional=True),
    ] = None,
    baseline_name: str | None = None,
    budget: int = 200,
    raters: Raters = 1,
    seed: Seed = 0,
    fields: Fields = (),
    picture: Picture = None,
    output: Output = None,
    **options: Unpack[AuditOptions],
) -> Rows:
    """Sample the hits that people must rate to settle a verdict.

        $ ranktrial audit --baseline-run old --candidate-run new --output audit.csv
        >>> ranktrial.audit("old", "new", output="audit.csv")

    With no candidate, the first argument is what `matrix` takes.

    Args:
        baseline_run: A run file, such as TREC's, or a job's output folder.
        candidate_run: The run that may be better.
        measures: What to settle, which is precision@K or ndcg@K. The latter is audited as dcg@K.
        run: In place of those two, several runs, or a sweep's folder to audit its winner against its baseline.
        baseline_name: The baseline of a sweep or of several runs (default: the first).
        budget: About how many hits people are to rate.
        output: The CSV sheet (default: standard output).
    """
    if output is not None and Path(output).suffix.lower() in (".json", ".jsonl", ".xlsx", ".gz"):
        raise InputError(f"An audit's sheet is a CSV file. Name it {Path(output).with_suffix('.csv')}.")
    paths = _sheet_files(output, raters)
    audited = _audited(baseline_run, candidate_run, run, baseline_name)
    chosen = options_from(caller, measures, options)
    drawn = draw_audit(audited.runs, audited.baseline, qrels, chosen, budget, seed, audited.held_out)
    documents = _documents(drawn.pairs, chosen, drawn.jobs, caller.progress, {})
    rows = pair_rows(drawn.pairs, drawn.loaded.queries, documents, Shown(word_list(fields), picture))
    scale = scale_to_ask(drawn.loaded.labels)
    result = _hand_over(caller, audit_sheet(rows, drawn.draw, scale), paths, drawn.summary)
    if output is not None and caller.is_terminal:
        caller.say(f"Rate them from {scale.low:g} to {scale.high:g}, in the order of the rows, and compare again:")
        for line in after_audit(audited.words, Invocation(qrels, chosen), list(map(shortened, paths))):
            caller.say(f"  {line}")
    return result


@dataclass(frozen=True)
class _Audited:
    """The runs whose comparison an audit is to settle."""

    runs: Mapping[str, Any]
    baseline: str
    words: list[Any]
    """The flags that name the same runs to compare or matrix."""
    held_out: list[str] | None = None
    """The queries that a sweep's tuner never saw."""


def _audited(baseline: RunLike, candidate: RunLike, several: Any, baseline_name: str | None) -> _Audited:
    if baseline is not None and candidate is not None and several is None:
        pair = [baseline, candidate]
        return _Audited({"baseline": baseline, "candidate": candidate}, "baseline", run_flags(pair), _held_out(pair))
    if candidate is None and (baseline is None or several is None):
        given = baseline if several is None else several
        folder = sweep_among(given)
        if folder is not None:
            return _audited_sweep(folder, baseline_name)
        if given is not None and not isinstance(given, str | os.PathLike) and len(given) > 1:
            runs, chosen = named_runs(given, baseline_name)
            name = chosen or next(iter(runs))
            return _Audited(runs, name, ["--run", *given, "--baseline-name", name], _held_out(runs.values()))
    raise InputError("Give --baseline-run and --candidate-run, or a finished sweep's folder, or several runs as --run.")


def _held_out(runs: Iterable[Any]) -> list[str] | None:
    """Return the queries that no tuner of these runs saw, or None if none was tuned."""
    folders = [Path(run).expanduser() for run in runs if isinstance(run, str | os.PathLike)]
    unseen = [held_out_of(JobFolder(folder)) for folder in folders if folder.is_dir()]
    known = [set(qids) for qids in unseen if qids is not None]
    return sorted(set.intersection(*known)) if known else None


def _audited_sweep(folder: Path, baseline_name: str | None) -> _Audited:
    sweep = assess_sweep(folder, baseline_name, None, Options(no_qrels=True))
    if len(sweep.by_dataset) != 1:
        raise InputError(f"The sweep has results on {len(sweep.by_dataset)} datasets. Give the jobs of one as --run.")
    [findings], [rows] = sweep.by_dataset.values(), sweep.jobs.values()
    runs = {name: folder / row.folder for name, row in rows.items()}
    held_out = next(iter(rows.values())).held_out
    return _Audited(runs, findings.behaviour.baseline or "", sweep_flags(folder, baseline_name), held_out)


def _sheet_files(output: PathLike | None, raters: int) -> list[Path]:
    """Return where each rater's sheet is to be written, and refuse a file that would be lost."""
    if not 1 <= raters <= MOST_RATERS:
        raise InputError(f"--raters is {raters}. Give a number from 1 to {MOST_RATERS}.")
    paths = [] if output is None else [Path(output).expanduser()]
    if raters > 1:
        if not paths or paths[0].suffix.lower() != ".csv":
            raise InputError("--raters writes a CSV file for each. Name them with --output, such as sheet.csv.")
        paths = [paths[0].with_stem(f"{paths[0].stem}-rater-{number}") for number in range(1, raters + 1)]
    for path in paths:
        refuse_job_file(path)
        refuse_unless_unrated(path)
    return paths


def _documents(
    pairs: Sequence[Pair],
    options: Options,
    jobs: Sequence[JobFolder],
    progress: Progress,
    span_texts: Mapping[str, str],
) -> Documents:
    """Return the hits' documents. Where one is missing, a person can make do with its title."""
    documents = hit_documents(pairs, options, jobs, progress, span_texts)
    titles = {doc: title for job in jobs for doc, title in job.details.titles.items() if title}
    return {(qid, doc): {"title": titles[doc]} for qid, doc in pairs if doc in titles} | documents


def _hand_over(caller: Caller, sheet: Sheet, paths: Sequence[Path], summary: str) -> Rows:
    """Write the sheet, or each rater's share of it. With no path, the terminal prints it."""
    if len(paths) > max(1, len(sheet.rows)):
        raise InputError(f"There are {counted(len(sheet.rows), 'pair')} for {len(paths)} raters. Give fewer --raters.")
    caller.show_warnings(warnings_so_far())
    for rater, path in enumerate(paths or [None]):
        own = sheet.share(rater, len(paths)) if len(paths) > 1 else sheet
        is_book = path is not None and path.suffix.lower() == ".json"
        caller.write(
            [json_text(quepid_book(own.rows, own.scale)) if is_book else sheet_csv(own.columns, own.rows)], path
        )
        if path is not None and len(paths) > 1:
            summary += f"\n  {shortened(path)}: {counted(len(own.rows), 'pair')}"
    caller.say(summary)
    columns = {name: [row[name] for row in sheet.rows] for name in sheet.columns}
    return Rows(partial(frame_of, columns), summary)


@command
def label(
    caller: Caller,
    sheet: Annotated[PathLike, Flag(positional=True)],
    *,
    port: int = 0,
    no_browser: bool = False,
    fields: Annotated[Words | None, Flag(metavar="COLUMN")] = None,
    picture: Annotated[str | None, Flag(metavar="COLUMN")] = None,
    **options: Unpack[EncodingOption],
) -> "LabellingPage":
    """Rate a sheet from pool or audit in the browser.

        $ ranktrial label audit.csv
        >>> page = ranktrial.label("audit.csv")

    In Python it returns at once. The page is at `url` until `close` is called.

    Args:
        sheet: A CSV sheet from pool or audit. The ratings are saved into it.
        port: The page's port on 127.0.0.1, where 0 is any free one.
        no_browser: Only print the page's address.
        fields: The columns to show (default: the --fields of pool or audit).
        picture: The column that holds the URL of a picture (default: picture).
    """
    import webbrowser

    from ranktrial.judging.page.server import LabellingPage  # Flask is slow to import.

    page = LabellingPage(sheet, port, None if fields is None else word_list(fields), picture, options.get("encoding"))
    with closing(page) if caller.is_terminal else nullcontext():
        caller.show_warnings(page.warnings)
        caller.print(page.url)
        caller.say(
            f"{page.progress()} Open that address, and keep it to yourself. Each rating is saved at once; Ctrl-C stops."
        )
        if not no_browser:
            webbrowser.open(page.one_time_url())
        if caller.is_terminal:
            with suppress(KeyboardInterrupt):
                page.wait()
    caller.say(page.progress())
    return page
