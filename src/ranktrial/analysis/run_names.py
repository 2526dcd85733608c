"""What runs are called, where the user gave a list of them."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ranktrial.errors import InputError
from ranktrial.store.file_names import RECORD_FILE
from ranktrial.store.schemas import JobRecord, read_stored

_COMPRESSED = {".gz", ".bz2", ".xz", ".zst", ".zip"}
_FILE_TYPES = {
    ".trec", ".run", ".runs", ".res", ".result", ".results", ".out", ".txt", ".tsv", ".csv", ".json", ".jsonl",
    ".ndjson", ".parquet", ".xlsx",
}  # fmt: skip
"""Any other ending is part of the name, as in v1.2 or TREC's input.bm25."""


def default_name(path: str | os.PathLike[str]) -> str:
    """Return the name of a file or folder, less the endings that only tell its type."""
    if path == "-":
        return "stdin"
    name = Path(path)
    for endings in (_COMPRESSED, _FILE_TYPES):
        if name.suffix.lower() in endings:
            name = name.with_suffix("")
    return name.name or os.fspath(path)


def split_name(run: Any) -> tuple[str | None, Any]:
    """Split NAME=PATH. Both may hold '=', so the split is the one that leaves a real path."""
    if not isinstance(run, str) or "=" not in run or Path(run).expanduser().exists():
        return None, run
    splits = [(run[:at], run[at + 1 :]) for at, char in enumerate(run) if char == "="]
    name, path = next((split for split in splits if Path(split[1]).expanduser().exists()), splits[0])
    if not name or not path:
        raise InputError(f"Cannot read --run '{run}'. Write it as NAME=PATH.")
    return name, path


def named_runs(given: Mapping[str, Any] | Sequence[Any], baseline: str | None) -> tuple[dict[str, Any], str | None]:
    """Return the runs by name, and the baseline's name among them.

    A run has the name that was typed, or else its job's `name`, or else the shortest part of its path that tells it
    from the others. The baseline may be given by its folder's name as well as its job's.
    """
    if isinstance(given, Mapping):
        return dict(given), baseline
    pairs = [split_name(run) for run in given]
    choices = [[name] if name else _possible_names(run, number) for number, (name, run) in enumerate(pairs, 1)]
    runs, job_names = {}, {}
    for (typed, run), own in zip(pairs, choices, strict=True):
        taken = {name for other in choices if other is not own for name in other}
        name = next((name for name in own if name not in taken), own[-1])
        if name in runs:
            raise InputError(f"Two runs are named '{name}'. Name them apart with --run NAME=PATH.")
        runs[name] = run
        job_names[name] = None if typed else _job_name(run)
    in_use = [*runs, *job_names.values()]
    renamed = {old: new for old, new in job_names.items() if new and in_use.count(new) == 1}
    return {renamed.get(name, name): run for name, run in runs.items()}, renamed.get(baseline or "", baseline)


def _possible_names(run: Any, number: int) -> list[str]:
    if isinstance(run, str | os.PathLike):
        return [default_name(run), Path(run).name, os.fspath(run)]
    return [f"run {number}"]


def _job_name(run: Any) -> str | None:
    if not isinstance(run, str | os.PathLike):
        return None
    record = Path(run).expanduser() / RECORD_FILE
    return read_stored(record, JobRecord).name if os.path.isfile(record) else None  # noqa: PTH113 (Path.is_file raises on some bad names)


def unnamed_runs(given: Any) -> list[Any]:
    """Return one run or several as a list, for a command that has no use for the NAME of NAME=PATH."""
    return [split_name(run)[1] for run in (given if isinstance(given, list | tuple) else [given])]
