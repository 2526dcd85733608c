"""The files that commands write outside a job: query sets, labels, questions and an index's export.

Each replaces only a file that the same command wrote and nobody has edited. A function named for a path returns the
path to write to, or raises if writing there would lose something.
"""

import hashlib
import os
from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np

from ranktrial.core.labels import CLICKS, MODEL, Labels
from ranktrial.core.records import Json, Query, Quote, Span, TrueSpan
from ranktrial.core.warnings import quietly
from ranktrial.errors import InputError
from ranktrial.formats.json_files import stream_objects
from ranktrial.formats.labels import spreadsheet_csv
from ranktrial.formats.queries import query_entries
from ranktrial.formats.questions import questions_json, read_questions
from ranktrial.formats.spans import OFFSETS
from ranktrial.formats.text_file import PathLike, TextFile
from ranktrial.runtime.files import FileSet, fingerprint, has_checksum, json_lines, json_text
from ranktrial.store.file_names import METRICS_FILE, job_files
from ranktrial.store.output_folder import OwnFiles
from ranktrial.store.schemas import read_stored, stored_form, write_stored

_DRAWN_KEYS = ["id", "text", "count", "traffic", "segment"]
_JUDGED_KEYS = {"qid", "query", "doc_id", "label", "source", "reason", "top_grade"}


def query_set_lines(rows: Sequence[Json], path: Path | None) -> Iterable[str]:
    """Return a query set as CSV if the path ends in .csv, and otherwise as JSON Lines."""
    if path is not None and path.suffix.lower() == ".csv":
        return [spreadsheet_csv([_DRAWN_KEYS, *(row.values() for row in rows)])]
    return json_lines(rows)


def query_set_path(output: PathLike, logs: Sequence[PathLike]) -> Path:
    def is_own(file: TextFile) -> bool:
        return all(list(row) == _DRAWN_KEYS and all(row.values()) for _, row in query_entries(file))

    return _replaceable_path(output, logs, is_own, "a query set as it was drawn")


def click_labels_path(output: PathLike, logs: Sequence[PathLike]) -> Path:
    return _replaceable_path(output, logs, partial(_holds_only, CLICKS), "labels from clicks")


def model_labels_path(output: PathLike, inputs: Iterable[object]) -> Path:
    def is_own(file: TextFile) -> bool:
        return _holds_only(MODEL, file) and all(row.keys() == _JUDGED_KEYS for _, row in stream_objects(file))

    path = _replaceable_path(output, (), is_own, "labels as judge wrote them")
    if any(isinstance(one, str | os.PathLike) and Path(one).expanduser().resolve() == path.resolve() for one in inputs):
        raise InputError(f"{path} is one of the inputs, and would be overwritten. Choose another name.")
    return path


def _holds_only(kind: str, file: TextFile) -> bool:
    return all(str(row.get("source")).startswith(f"{kind}:") for _, row in stream_objects(file))


@quietly()
def _replaceable_path(
    output: PathLike, logs: Sequence[PathLike], is_own: Callable[[TextFile], bool], description: str
) -> Path:
    """Return the output's path if it is new, empty or passes `is_own`, and does not lie among the logs."""
    path = Path(output).expanduser()
    if any(path.resolve().is_relative_to(Path(log).expanduser().resolve()) for log in logs):
        raise InputError(f"{path} is one of the logs, or lies among them. Choose another place.")
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name a file, such as {path / 'output.jsonl'}.")
    with suppress(InputError):
        if not path.is_file() or not path.stat().st_size or is_own(TextFile(path)):
            return path
    raise InputError(f"{path} holds something other than {description}, which would be lost. Choose another name.")


def refuse_job_file(path: Path) -> None:
    """Raise if the path is one of a job's own files, for a command that overwrites any other file."""
    job_names = {*job_files(spans=False), *job_files(spans=True), METRICS_FILE}
    if path.name in job_names and path.exists() and OwnFiles(path.parent).is_job:
        raise InputError(f"{path} is a job's own file, and the job needs it. Choose another name.")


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
    if Path(output).suffix.lower() in (".xlsx", ".xls", ".parquet", ".gz", ".zip"):
        raise InputError(f"Questions are written as .jsonl, .json or .csv. Name the file {Path(output).stem}.csv.")
    return _replaceable_path(output, (), _is_as_written, "questions as they were written")


def _is_as_written(file: TextFile) -> bool:
    read = read_questions(file)
    labels = read.labels

    def is_unchanged(query: Query) -> bool:
        quotes = (part for truth in (labels.spans or {})[query.id] for part in truth.given or ())
        is_by_model = labels.writers.get(query.id, "").startswith(MODEL)
        if not is_by_model or query.fields:
            return False
        return query.id == _question_id(query.text, *labels.answers[query.id], *quotes)

    return bool(read.queries) and all(map(is_unchanged, read.queries))


CORPUS_FILE = "corpus.jsonl"
DEFINITION_FILE = "index.json"
_EXPORT_RECORD_FILE = ".export.json"
_GATHERED_FILE = ".export.documents"
_HASH_WIDTH = 16


class Position(NamedTuple):
    """The position in the index of the last document that is safely on disk."""

    index_name: str
    engine_id: str
    number: int


class Exported(NamedTuple):
    address: tuple[str, str]
    """The document's index and its _id."""
    id: str
    source: Json


@dataclass(frozen=True)
class ExportRecord:
    """The progress of an export, which is saved after each batch."""

    source: str = ""
    """A fingerprint of what is being read."""
    position: Position | None = None
    documents: int = 0
    size: int = 0
    checksums: dict[str, str] = field(default_factory=dict)
    """The checksums of the files of the last export that finished."""


class ExportFolder:
    """The folder of an export. Documents are collected in a hidden file, so that an interrupted export can resume."""

    def __init__(self, path: Path) -> None:
        """Read how far an earlier export came, and refuse a folder whose files the user wrote or edited."""
        self.path = path
        self.record = ExportRecord()
        self._gathered = path / _GATHERED_FILE
        with suppress(InputError, FileNotFoundError):
            self.record = read_stored(self.path / _EXPORT_RECORD_FILE, ExportRecord)
        for name in (CORPUS_FILE, DEFINITION_FILE):
            file = self.path / name
            if file.exists() and not has_checksum(file, self.record.checksums.get(name, "")):
                raise InputError(
                    f"{file} is not as an export left it, and would be overwritten. Choose another folder."
                )
        if not self._gathered.exists() or self._gathered.stat().st_size < self.record.size:
            self.start(self.record.source)

    def start(self, source: str) -> None:
        """Forget any progress, and start a new export of this source."""
        self.record = ExportRecord(source, checksums=self.record.checksums)

    def add(self, documents: list[Exported], position: Position) -> None:
        """Append the documents and save the position. Each line starts with hashes of the document's address and id."""
        encode = msgspec.json.encode
        with self._gathered.open("ab") as file:
            file.truncate(self.record.size)
            for address, doc, source in documents:
                file.write(_hex_hash(encode(address)) + _hex_hash(doc.encode()) + encode({"_id": doc} | source) + b"\n")
            file.flush()
            os.fsync(file.fileno())
        count, size = self.record.documents + len(documents), self._gathered.stat().st_size
        self.record = replace(self.record, position=position, documents=count, size=size)
        write_stored(self.path / _EXPORT_RECORD_FILE, self.record)

    def finish(self, definition: Json) -> tuple[int, int]:
        """Write the corpus and the definition, and return the numbers of documents and of distinct ids.

        A document that was read twice, because it changed during the export, is kept in its last form.
        """
        hashes = array("Q", (int(line[at : at + _HASH_WIDTH], 16) for line in self._lines() for at in (0, _HASH_WIDTH)))
        addresses, ids = np.array(hashes, np.uint64).reshape(-1, 2).T
        _, distance_from_end = np.unique(addresses[::-1], return_index=True)
        is_last = np.zeros(len(addresses), bool)
        is_last[len(addresses) - 1 - distance_from_end] = True
        lines = (line[2 * _HASH_WIDTH :].decode() for line, kept in zip(self._lines(), is_last, strict=True) if kept)
        with FileSet(self.path) as files:
            files.add(CORPUS_FILE, lines)
            files.add(DEFINITION_FILE, json_text(definition))
            checksums = {name: files.sha256(name) for name in (CORPUS_FILE, DEFINITION_FILE)}
            files.add(_EXPORT_RECORD_FILE, json_text(stored_form(ExportRecord(checksums=checksums))))
        self._gathered.unlink()
        return int(is_last.sum()), len(np.unique(ids[is_last]))

    def _lines(self) -> Iterator[bytes]:
        with self._gathered.open("r+b") as file:
            file.truncate(self.record.size)
            yield from file


def _hex_hash(value: bytes) -> bytes:
    return hashlib.blake2b(value, digest_size=_HASH_WIDTH // 2).hexdigest().encode()
