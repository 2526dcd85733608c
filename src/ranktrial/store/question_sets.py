"""The file of questions that a model wrote. It replaces only one that the same command wrote and nobody has edited."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from ranktrial.core.labels import MODEL, Labels
from ranktrial.core.quotes import Quote, TrueSpan
from ranktrial.core.records import Json, Query, Span
from ranktrial.errors import InputError
from ranktrial.formats.labels.span_questions import questions_json, read_questions
from ranktrial.formats.spans import OFFSETS
from ranktrial.formats.text.spreadsheets import spreadsheet_csv
from ranktrial.formats.text.text_file import PathLike, TextFile
from ranktrial.runtime.atomic_files import json_lines, json_text
from ranktrial.runtime.fingerprint import fingerprint
from ranktrial.store.output_files import replaceable_path


def question_row(question: str, answer: str, quote: str, span: Span, source: str) -> Json:
    given = {"question": question, "answer": answer, "quote": quote, "file": span.path}
    return {"id": _question_id(*given.values()), **given, **dict(zip(OFFSETS, span[1:], strict=True)), "source": source}


def _question_id(*texts: str | None) -> str:
    """Return a question's id, which is a hash of its texts and so shows later whether the row was edited."""
    return f"q{fingerprint([(text or '').split() for text in texts])[:10]}"


def question_set_lines(rows: Sequence[Json], path: Path | None) -> Iterable[str]:
    """Return the questions as a table for .csv or .tsv, as a RAG dataset for .json, and otherwise as JSON Lines."""
    suffix = path.suffix.lower() if path else ""
    if suffix in (".csv", ".tsv"):
        return [spreadsheet_csv([list(rows[0]), *(row.values() for row in rows)], "," if suffix == ".csv" else "\t")]
    if suffix != ".json":
        return json_lines(rows)
    labels = Labels(
        spans={row["id"]: [_true_span(row)] for row in rows},
        answers={row["id"]: [row["answer"]] for row in rows},
        writers={row["id"]: row["source"] for row in rows},
    )
    return [json_text(questions_json(labels, (Query(row["id"], row["question"]) for row in rows)))]


def _true_span(row: Json) -> TrueSpan:
    span = Span(row["file"], *(row[key] for key in OFFSETS))
    return TrueSpan((span,), Quote(row["quote"], row["file"]), row["quote"])


def question_set_path(output: PathLike) -> Path:
    """Return the path to write questions to, or raise if its format is unsupported or something would be lost."""
    if Path(output).suffix.lower() in (".xlsx", ".xls", ".parquet", ".gz", ".zip"):
        raise InputError(f"Questions are written as .jsonl, .json or .csv. Name the file {Path(output).stem}.csv.")
    return replaceable_path(output, (), _is_as_written, "questions as they were written")


def _is_as_written(file: TextFile) -> bool:
    read = read_questions(file)
    labels = read.labels

    def is_unchanged(query: Query) -> bool:
        quotes = (part for truth in (labels.spans or {})[query.id] for part in truth.given or ())
        is_by_model = labels.writers.get(query.id, "").startswith(MODEL)
        return (
            is_by_model
            and not query.fields
            and query.id == _question_id(query.text, *labels.answers[query.id], *quotes)
        )

    return bool(read.queries) and all(map(is_unchanged, read.queries))
