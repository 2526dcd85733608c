"""The commands that lead from a comparison with no labels, or with none from people, to a verdict."""

import os
import shlex
from collections.abc import Mapping
from dataclasses import replace
from itertools import chain, count
from pathlib import Path
from typing import Any

from ranktrial.analysis.findings import Findings, ScoredRun
from ranktrial.analysis.options import Options
from ranktrial.core.json_values import as_list
from ranktrial.runtime.short_paths import shortened

_SHEET = "sheet.csv"
AUDIT_SHEET = "audit.csv"
_REPEATED_FLAGS = (
    "add_qrels",
    "model_qrels",
    "query_file",
    "query_param",
    "query_field",
    "encoding",
    "conflicts",
    "order",
    "gain",
    "min_relevance",
)


def next_commands(runs: Mapping[str, ScoredRun], baseline: str, options: Options) -> list[str]:
    """Return the commands that label the runs' hits and compare again. Runs that are only in memory get none."""
    if not (places := _places(runs, baseline)):
        return []
    texts = ["--query-file", shortened(options.chosen["query_file"])] if options.chosen["query_file"] else []
    texts += ["--query-field", options.chosen["query_field"]] if options.chosen["query_field"] else []
    texts += ["--encoding", options.encoding] if options.encoding else []
    rated = ["--add-qrels" if any(run.job for run in runs.values()) else "--qrels", _SHEET]
    pool = ["pool", "--run", *places, *texts, "--limit", "200", "--output", _SHEET]
    return _commands(pool, ["matrix" if places[2:] else "compare", *run_flags(places), *texts, *rated])


def command_for_sweep(folder: Path) -> str:
    """Return the command that compares a sweep's jobs again, which keeps their names."""
    return shlex.join(["ranktrial", "matrix", shortened(folder), "--add-qrels", _SHEET])


def with_audit_commands(findings: Findings, qrels: Any, options: Options, sweep: list[str] | None = None) -> Findings:
    """Add the commands that settle a provisional verdict. `sweep` is the words that name a sweep and its baseline."""
    if not (findings.comparison and findings.can_be_audited):
        return findings
    places, labels = _places(findings.runs, findings.comparison.baseline), label_flags(qrels, options)
    if not places or labels is None:
        return findings
    runs = sweep or run_flags(places)
    corpus = [word for name in options.corpus_names for word in ("--corpus", shortened(name))]
    rated = {Path(source.path).name for source in findings.label_inputs}  # An earlier audit may now be labels.
    sheet = next(name for name in chain([AUDIT_SHEET], (f"audit-{n}.csv" for n in count(2))) if name not in rated)
    [draw] = _commands(["audit", *runs, *labels, *corpus, "--output", sheet])
    return replace(findings, next_commands=[draw, *after_audit(runs, labels, sheet)])


def after_audit(runs: list[str], labels: list[str], sheet: str) -> list[str]:
    again = "compare" if runs[0] == "--baseline-run" else "matrix"
    return _commands(["label", sheet], [again, *runs, *labels, "--audit", sheet])


def run_flags(places: list[str]) -> list[str]:
    """Return the flags that name these runs, of which the first is the baseline."""
    return ["--run", *places] if places[2:] else ["--baseline-run", places[0], "--candidate-run", places[1]]


def sweep_flags(folder: Path, baseline: str | None) -> list[str]:
    return [shortened(folder), *([] if baseline is None else ["--baseline-name", baseline])]


def label_flags(qrels: Any, options: Options) -> list[str] | None:
    """Return the flags that give the same labels and measure again, or None if some labels are only in memory."""
    words = []
    for name, given in {"qrels": qrels, **options.values(_REPEATED_FLAGS)}.items():
        for value in as_list(given):
            if not isinstance(value, str | os.PathLike | int | float):
                return None
            words += [f"--{name.replace('_', '-')}", shortened(value) if isinstance(value, os.PathLike) else str(value)]
    if mapped := options.reading.label_map:
        words += ["--label-map", *(f"{word}={grade:g}" for word, grade in mapped.items())]
    return words + (["--measures", str(options.chosen_measures(spans=False)[0])] if options.names_measures else [])


def _places(runs: Mapping[str, ScoredRun], baseline: str) -> list[str]:
    ordered = [runs[name].place for name in dict.fromkeys([baseline, *runs])]
    return [shortened(place) for place in ordered if place] if all(ordered) else []


def _commands(*commands: list[str]) -> list[str]:
    return [shlex.join(["ranktrial", *words]) for words in commands]
