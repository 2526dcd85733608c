"""The commands that lead from a comparison with no labels to a verdict."""

import os
import shlex
from collections.abc import Mapping
from pathlib import Path

from ranktrial.analysis.findings import ScoredRun
from ranktrial.analysis.options import Options

_SHEET = "sheet.csv"


def next_commands(runs: Mapping[str, ScoredRun], baseline: str, options: Options) -> list[str]:
    """None for runs that are only in memory."""
    ordered = [runs[name].place for name in dict.fromkeys([baseline, *runs])]
    if len(places := [nearby(place) for place in ordered if place]) < len(runs):
        return []
    texts = ["--query-file", nearby(options.query_file)] if options.query_file else []
    rated = ["--add-qrels" if any(run.job for run in runs.values()) else "--qrels", _SHEET]
    first, *others = places
    again = (
        ["matrix", "--run", *places] if others[1:] else ["compare", "--baseline-run", first, "--candidate-run", *others]
    )
    pool = ["pool", "--run", *places, *texts, "--limit", "200", "--output", _SHEET]
    return [shlex.join(["ranktrial", *words]) for words in (pool, [*again, *texts, *rated])]


def command_for_sweep(folder: Path) -> str:
    """In place of the last, since it keeps the jobs' names."""
    return shlex.join(["ranktrial", "matrix", nearby(folder), "--add-qrels", _SHEET])


def nearby(path: str | os.PathLike[str]) -> str:
    """From the working folder, where it lies within that."""
    return os.path.relpath(path) if Path(path).is_relative_to(Path.cwd()) else os.fspath(path)
