"""The single file that --output names. It replaces only a file that the same command wrote and nobody has edited."""

import os
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path

from ranktrial.core.labels import CLICKS, MODEL
from ranktrial.core.records import Json
from ranktrial.errors import InputError
from ranktrial.formats.queries.query_reader import query_entries
from ranktrial.formats.text.json_files import stream_objects
from ranktrial.formats.text.spreadsheets import spreadsheet_csv
from ranktrial.formats.text.text_file import PathLike, TextFile
from ranktrial.runtime.atomic_files import json_lines
from ranktrial.store.file_names import METRICS_FILE, job_files
from ranktrial.store.own_files import OwnFiles

_DRAWN_KEYS = ["id", "text", "count", "traffic", "segment"]
_JUDGED_KEYS = {"qid", "query", "doc_id", "label", "source", "reason", "top_grade"}


def query_set_lines(rows: Sequence[Json], path: Path | None) -> Iterable[str]:
    """Return a query set as CSV if the path ends in .csv, and otherwise as JSON Lines."""
    if path is not None and path.suffix.lower() == ".csv":
        return [spreadsheet_csv([_DRAWN_KEYS, *(row.values() for row in rows)])]
    return json_lines(rows)


def query_set_path(output: PathLike, logs: Sequence[PathLike]) -> Path:
    """Return the path to write a query set to, or raise if writing there would lose something."""

    def is_own(file: TextFile) -> bool:
        return all(list(row) == _DRAWN_KEYS and all(row.values()) for _, row in query_entries(file))

    return replaceable_path(output, logs, is_own, "a query set as it was drawn")


def click_labels_path(output: PathLike, logs: Sequence[PathLike]) -> Path:
    """Return the path to write click labels to, or raise if writing there would lose something."""
    return replaceable_path(output, logs, partial(_holds_only, CLICKS), "labels from clicks")


def model_labels_path(output: PathLike, inputs: Iterable[object]) -> Path:
    """Return the path to write a judge's labels to, or raise if writing there would lose something."""

    def is_own(file: TextFile) -> bool:
        return _holds_only(MODEL, file) and all(row.keys() == _JUDGED_KEYS for _, row in stream_objects(file))

    path = replaceable_path(output, (), is_own, "labels as judge wrote them")
    if any(isinstance(one, str | os.PathLike) and Path(one).expanduser().resolve() == path.resolve() for one in inputs):
        raise InputError(f"{path} is one of the inputs, and would be overwritten. Choose another name.")
    return path


def _holds_only(kind: str, file: TextFile) -> bool:
    return all(str(row.get("source")).startswith(f"{kind}:") for _, row in stream_objects(file))


def replaceable_path(
    output: PathLike, logs: Sequence[PathLike], is_own: Callable[[TextFile], bool], description: str
) -> Path:
    """Return the output's path if it is new, empty or passes `is_own`, and does not lie among the logs."""
    path = Path(output).expanduser()
    if any(path.resolve().is_relative_to(Path(log).expanduser().resolve()) for log in logs):
        raise InputError(f"{path} is one of the logs, or lies among them. Choose another place.")
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name a file, such as {path / 'output.jsonl'}.")
    try:
        if not path.is_file() or not path.stat().st_size or is_own(TextFile(path)):
            return path
    except InputError:
        pass
    raise InputError(f"{path} holds something other than {description}, which would be lost. Choose another name.")


def refuse_job_file(path: Path) -> None:
    """Raise if the path is one of a job's own files, for a command that overwrites any other file."""
    job_names = {*job_files(spans=False), *job_files(spans=True), METRICS_FILE}
    if path.name in job_names and path.exists() and OwnFiles(path.parent).is_job:
        raise InputError(f"{path} is a job's own file, and the job needs it. Choose another name.")
