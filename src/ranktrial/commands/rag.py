"""The commands that score a RAG system's chunks and answers, made elsewhere."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Unpack

from ranktrial.analysis.rag import GRADED_CUTOFFS, AnswerResults, evaluate_span_results
from ranktrial.commands.calling import Caller, command
from ranktrial.commands.parameters import DryRun, Html, OutputDir, QrelsLike, RunLike, Words, options_from
from ranktrial.commands.results import Evaluated, Reporting
from ranktrial.errors import InputError, counted
from ranktrial.formats.rag_results import Limits
from ranktrial.formats.spans import ManyFaults
from ranktrial.options import ChatOptions, CorpusOption, EncodingOption, Flag, MatchOptions, RequireOption, SpanOptions


class SpansOptions(CorpusOption, EncodingOption, SpanOptions, RequireOption):
    """The options of `evaluate_spans`."""


@command
def evaluate_spans(
    caller: Caller,
    results: Annotated[RunLike, Flag(positional=True)],
    dataset: Annotated[QrelsLike, Flag(positional=True)],
    measures: Annotated[Words | None, Flag(metavar="M")] = None,
    *,
    k: int | None = None,
    max_context_length: int | None = None,
    threshold: float | None = None,
    criteria: Annotated[str | None, Flag(metavar="code|docs")] = None,
    output_dir: OutputDir = None,
    html: Html = False,
    **options: Unpack[SpansOptions],
) -> Evaluated:
    """Score retrieved chunks against quotes or character spans.

        $ ranktrial evaluate-spans results.json quotes.csv --corpus docs
        >>> ranktrial.evaluate_spans("results.json", "quotes.csv", corpus="docs").metrics

    In Python, the results and the dataset may also be dicts, frames or rows.

    Args:
        results: Your chunks, as JSON with search_results or as rows with retrieved_contexts.
        dataset: The truth, as JSON with rag_questions or as rows of a question and a quote.
        measures: Such as recall@5 recall@4000chars. The first is the primary one.
        k: Refuse a question with more chunks than this (default: no limit, but 10 with --criteria).
        max_context_length: Refuse a chunk with more characters than this (default: no limit, but 2000 with --criteria).
        threshold: The Recall@5 needed to pass. It wins over --criteria (default: 0.5).
        criteria: Grade as Moulinette does, with its limits and its threshold: 0.5 for code and 0.8 for docs.
    """
    # With no --format, the last line is True or False whatever happens, because graders' scripts read it.
    tell = caller.print if caller.format == "table" else caller.say
    try:
        with Reporting(caller, output_dir, html=html) as report, _listing_faults(report):
            limits, chosen = Limits(k, max_context_length), options_from(caller, measures, options)
            findings = evaluate_span_results(results, dataset, limits, threshold, criteria, chosen)
            result = report.deliver(Evaluated(findings.with_warnings(), caller.inputs))
    except Exception:
        tell("False")
        raise
    [scores] = findings.scores.values()
    tell("  ".join(f"Recall@{cutoff}: {scores.mean(f'recall@{cutoff}'):.4f}" for cutoff in GRADED_CUTOFFS))
    tell(str(result.passed))
    return result


class AnswersOptions(CorpusOption, EncodingOption, MatchOptions, RequireOption, ChatOptions):
    """The options of `evaluate_answers`."""


@command
def evaluate_answers(
    caller: Caller,
    answers: Annotated[RunLike, Flag(positional=True)],
    dataset: Annotated[QrelsLike, Flag(positional=True)] = None,
    measures: Annotated[Words | None, Flag(metavar="M")] = None,
    *,
    dry_run: DryRun = False,
    output_dir: OutputDir = None,
    html: Html = False,
    **options: Unpack[AnswersOptions],
) -> Evaluated | str:
    """Score generated answers, by their words or with a model.

        $ ranktrial evaluate-answers answers.json questions.json
        >>> ranktrial.evaluate_answers("answers.json", "questions.json").metrics

    With `url` and `model`, a chat model judges correctness and faithfulness. A dry run returns its forecast.

    Args:
        answers: Your answers, as JSON with search_results or as rows that each have an answer.
        dataset: The questions and reference answers, unless the answers' file has them.
        measures: Such as correctness (default: all that the files allow).
    """

    def read() -> AnswerResults:
        return AnswerResults(answers, dataset, options_from(caller, measures, options, dry_run))

    if dry_run:
        forecast = read().forecast()
        caller.print(f"{forecast} Nothing was sent.")
        return forecast
    # Answers with nothing to score them by are only checked. That writes no report, so it moves no earlier one.
    results = read() if dataset is None else None
    if results is not None and not results.can_be_scored and caller.is_terminal:
        if options.get("require") or caller.per_query or caller.format != "table":
            raise InputError("--require, --format and --per-query need scores. Give the DATASET too.")
        verdict = (
            f"{answers} is valid and holds {counted(results.count(), 'answer')}. "
            "To score them, give a DATASET too, whose questions each have a reference answer."
        )
        caller.print(verdict)
        return verdict
    with Reporting(caller, output_dir, html=html) as report, _listing_faults(report):
        return report.deliver(Evaluated((results or read()).findings().with_warnings(), caller.inputs))


@contextmanager
def _listing_faults(report: Reporting) -> Iterator[None]:
    """Write all of a file's faults into the report's folder, where an error has room for only a few."""
    try:
        yield
    except ManyFaults as error:
        if not (error.faults and report.is_written):
            raise
        raise InputError(f"{error}\nAll are listed in {report.add_faults(error.faults)}.") from None
