"""The command that has a model write questions, with their answers and quotes, from a folder or a corpus."""

import json
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Annotated, Unpack

from ranktrial.commands.calling import Caller, command
from ranktrial.commands.parameters import DryRun, Output, Seed, Words, word_list
from ranktrial.commands.results import LogRows, frame_of
from ranktrial.core.records import Json
from ranktrial.core.warnings import warn, warnings_so_far
from ranktrial.datasets.chunks import sample_passages
from ranktrial.datasets.folders import FolderFilter
from ranktrial.datasets.span_files import SpanFiles
from ranktrial.errors import EngineError, InputError, check_positive, counted
from ranktrial.formats.text_file import PathLike, check_encoding
from ranktrial.job.judges import chat_of
from ranktrial.judging.chat import Chat
from ranktrial.judging.questions import WrittenQuestions, request_for, write_questions
from ranktrial.options import ChatOptions, EncodingOption, Flag
from ranktrial.store.output_files import question_row, question_set_lines, question_set_path
from ranktrial.store.output_folder import outputs_among

_PASSAGES_A_QUESTION = 3
_SPARE_PASSAGES = 10


@dataclass(frozen=True)
class _QuestionSet:
    rows: list[Json]
    """The questions, of which a dry run has none."""
    summary: str
    dropped: dict[str, int] = field(default_factory=dict)


class QuestionsOptions(ChatOptions, EncodingOption):
    """The options of `questions`."""


@command
def questions(
    caller: Caller,
    corpus: PathLike,
    *,
    count: int = 100,
    seed: Seed = 0,
    include: Annotated[Words, Flag(metavar="GLOB")] = (),
    exclude: Annotated[Words, Flag(metavar="GLOB")] = (),
    dry_run: DryRun = False,
    output: Output = None,
    **options: Unpack[QuestionsOptions],
) -> LogRows:
    """Have a model write test questions from your documents.

        $ ranktrial questions --corpus docs --url http://localhost:11434/v1 --model llama3.1 --output questions.jsonl
        >>> ranktrial.questions("docs", url="http://localhost:11434/v1", model="llama3.1").to_polars()

    Args:
        corpus: A folder of files, or a corpus file.
        count: How many questions to write.
        include: The files to ask about (default: all).
        exclude: Files to skip, beside hidden ones and credentials.
        output: The questions with their answers and quotes, as JSON Lines, .json or .csv (default: standard output).
    """
    chat = chat_of(options, caller.progress, dry_run)
    path = None if output is None else question_set_path(output)
    files = _question_files(corpus, word_list(include), word_list(exclude), options.get("encoding"), path)
    done = _written_questions(files, chat, count, seed, dry_run)
    caller.show_warnings(warnings_so_far())
    if dry_run:
        caller.print(done.summary)
    else:
        caller.write(question_set_lines(done.rows, path), path)
        caller.say(done.summary)
        if path:
            caller.say("Read a few. Then, to compare chunk sizes:")
            caller.say(f"  {_sweep_command(files, path, bool(exclude))}")
    return LogRows(partial(frame_of, done.rows), done.summary, done.dropped)


def _sweep_command(files: SpanFiles, questions: Path, has_exclusions: bool) -> str:
    words = ["dataset=spans", f"dataset.root={files.roots[0]}", f"dataset.questions={questions}"]
    if list(files.chosen.include) != ["*"]:
        words.append(f"dataset.include={json.dumps(list(files.chosen.include), ensure_ascii=False)}")
    if has_exclusions:
        words.append(f"dataset.exclude={json.dumps(list(files.chosen.exclude), ensure_ascii=False)}")
    if files.encoding:
        words.append(f"dataset.encoding={files.encoding}")
    return shlex.join(["ranktrial", "-m", *words, "chunking.size=500,1000,2000"])


def _question_files(
    corpus: PathLike, include: Sequence[str], exclude: Sequence[str], encoding: str | None, output: Path | None
) -> SpanFiles:
    """Choose the files as a job does from dataset.root. Of a BEIR folder, take only the documents."""
    check_encoding(encoding)
    root = Path(corpus).expanduser()
    root = root / "corpus.jsonl" if (root / "corpus.jsonl").is_file() else root
    if output is not None and output.resolve() == root.resolve():
        raise InputError(f"--output {output} is the corpus, and would be overwritten. Choose another name.")
    own = [output.resolve()] if output else []
    return SpanFiles([root], FolderFilter(include or ["*"], exclude, own, outputs_among), encoding)


def _written_questions(files: SpanFiles, chat: Chat, count: int, seed: int, dry_run: bool) -> _QuestionSet:
    check_positive("count", count)
    corpus, most = files.corpus(), _PASSAGES_A_QUESTION * count + _SPARE_PASSAGES
    passages = sample_passages(corpus, most, seed, chat.progress)
    if not passages:
        skipped = " ".join(warnings_so_far())
        raise InputError(f"{files.name} holds no text to ask about. {skipped or 'Check --include and --exclude.'}")
    forecast = chat.forecast(list(map(request_for, passages[:count])))
    if len(passages) > count:
        forecast += f" Each question that is dropped takes one more, up to {len(passages):,} in all."
    if dry_run:
        return _QuestionSet([], f"{forecast} Nothing was sent.")
    chat.progress.note(forecast)
    written = write_questions(chat, passages, count)
    dropped = "; ".join(f"{reason}: {number:,}" for reason, number in written.dropped.most_common())
    dropped = f" Dropped {written.dropped.total():,} ({dropped})." if dropped else ""
    if not written.questions:
        cause = f" The last failure: {written.failures[-1][1].rstrip('.')}." if written.failures else ""
        fix = "Raise --max-requests." if written.reached_limit else "Check the model, or try a larger one."
        raise EngineError(f"{chat.source} wrote no question that can be used.{dropped}{cause} {fix}")
    rows = [question_row(*question, chat.source) for question in written.questions]
    summary = f"Wrote {counted(len(rows), 'question')}, marked as model-written.{dropped} {chat.summary()}"
    _warn_of_shortfall(written, count, len(passages), len(passages) < most)
    return _QuestionSet(rows, summary, dict(written.dropped))


def _warn_of_shortfall(written: WrittenQuestions, count: int, passages: int, are_all: bool) -> None:
    if len(written.questions) == count:
        return
    for span, cause in written.failures[:3]:
        warn(f"No question for {span.id}: {cause}")
    if written.reached_limit:
        cause = "--max-requests was reached. The same command goes on from the cache."
    elif are_all:
        cause = f"the corpus has only {counted(passages, 'passage')}, and each gives one."
    else:
        cause = f"{passages:,} passages were tried. A larger model has fewer of its questions dropped."
    warn(f"There are {len(written.questions):,} questions in place of {count:,}: {cause}")
