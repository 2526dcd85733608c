"""From a bare folder or corpus to questions with their quotes."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ranktrial.core.records import Json
from ranktrial.datasets.file_groups import FolderFilter
from ranktrial.datasets.passage_sample import sample_passages
from ranktrial.datasets.placing.span_files import SpanFiles
from ranktrial.errors import EngineError, InputError, check_positive, counted
from ranktrial.formats.text.text_file import PathLike, check_encoding
from ranktrial.judging.chat import Chat
from ranktrial.judging.question_writer import Written, request_for, write_questions
from ranktrial.store.own_files import outputs_among
from ranktrial.store.question_sets import question_row

_PASSAGES_A_QUESTION = 3
_SPARE_PASSAGES = 10


@dataclass(frozen=True)
class QuestionSet:
    rows: list[Json]
    """A dry run has none."""
    summary: str
    dropped: dict[str, int] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)


def question_files(
    corpus: PathLike, include: Sequence[str], exclude: Sequence[str], encoding: str | None, output: Path | None
) -> SpanFiles:
    """As a job reads dataset.root. Of a BEIR folder, only the documents."""
    check_encoding(encoding)
    root = Path(corpus).expanduser()
    root = root / "corpus.jsonl" if (root / "corpus.jsonl").is_file() else root
    if output is not None and output.resolve() == root.resolve():
        raise InputError(f"--output {output} is the corpus, and would be overwritten. Choose another name.")
    own = [output.resolve()] if output else []
    return SpanFiles([root], FolderFilter(include or ["*"], exclude, own, outputs_among), encoding)


def written_questions(files: SpanFiles, chat: Chat, count: int, seed: int, dry_run: bool) -> QuestionSet:
    check_positive("count", count)
    corpus, most = files.corpus(), _PASSAGES_A_QUESTION * count + _SPARE_PASSAGES
    if not (passages := sample_passages(corpus, most, seed, chat.progress)):
        skipped = " ".join(corpus.warnings)
        raise InputError(f"{files.name} holds no text to ask about. {skipped or 'Check --include and --exclude.'}")
    forecast = chat.forecast(list(map(request_for, passages[:count])))
    if len(passages) > count:
        forecast += f" Each question that is dropped takes one more, up to {len(passages):,} in all."
    if dry_run:
        return QuestionSet([], f"{forecast} Nothing was sent.", warnings=corpus.warnings)
    chat.progress.note(forecast)
    written = write_questions(chat, passages, count)
    dropped = "; ".join(f"{reason}: {number:,}" for reason, number in written.dropped.most_common())
    dropped = f" Dropped {written.dropped.total():,} ({dropped})." if dropped else ""
    if not written.questions:
        cause = f" The last failure: {written.failures[-1][1].rstrip('.')}." if written.failures else ""
        mend = "Raise --max-requests." if written.reached_limit else "Check the model, or try a larger one."
        raise EngineError(f"{chat.source} wrote no question that can be used.{dropped}{cause} {mend}")
    rows = [question_row(*question, chat.source) for question in written.questions]
    summary = f"Wrote {counted(len(rows), 'question')}, marked as model-written.{dropped} {chat.summary()}"
    warnings = [*corpus.warnings, *_shortfalls(written, count, len(passages), len(passages) < most)]
    return QuestionSet(rows, summary, dict(written.dropped), warnings)


def _shortfalls(written: Written, count: int, passages: int, are_all: bool) -> list[str]:
    warnings = [f"No question for {span.id}: {cause}" for span, cause in written.failures[:3]]
    if len(written.questions) == count:
        return warnings
    if written.reached_limit:
        cause = "--max-requests was reached. The same command goes on from the cache."
    elif are_all:
        cause = f"the corpus has only {counted(passages, 'passage')}, and each gives one."
    else:
        cause = f"{passages:,} passages were tried. A larger model has fewer of its questions dropped."
    return [*warnings, f"There are {len(written.questions):,} questions in place of {count:,}: {cause}"]
