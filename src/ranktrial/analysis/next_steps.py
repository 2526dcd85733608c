"""The commands that would settle a verdict which is undecided, provisional, or lacks labels."""

import os
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import chain, count
from pathlib import Path
from typing import Any

from ranktrial.analysis.findings import SHOWN_HITS, Findings
from ranktrial.analysis.options import Chosen, Options
from ranktrial.comparison.matched import (
    CONVENTIONS,
    MEASURE,
    MISSING_QUERIES,
    OWN_JUDGE,
    TRAFFIC,
    UNJUDGED,
    deciding_pairs,
)
from ranktrial.options import (
    LabelOptions,
    MatchOptions,
    OrderOption,
    RelevanceOptions,
    declared,
    flag_of,
)
from ranktrial.runtime.files import shortened
from ranktrial.scoring.spans import without_matches
from ranktrial.store.file_names import QUERIES_FILE

_USUAL_RATINGS = 200
_MOST_POOLED = 2 * _USUAL_RATINGS
"""Past this many unjudged hits, an audit's sample is less work than rating them all."""


@dataclass(frozen=True)
class Invocation:
    """How a comparison was asked for, so that it can be asked for again."""

    qrels: Any
    options: Options
    sweep: list[str] | None = None
    """The words that name a sweep and its baseline, if the runs are its jobs."""
    history: list[str] | None = None
    """The folders that were given to `history`, if the runs are two of their jobs."""

    def flags(self, *groups: type) -> list[str] | None:
        """Return the flags that repeat the options of these groups, or None if any was given only in memory."""
        names = dict.fromkeys(name for group in groups for name in declared(group) if name in declared(Chosen))
        words = _flag_words("qrels", self.qrels, repeats=True)
        for name, value in self.options.values(names).items():
            flag = flag_of(declared(Chosen)[name])
            if words is None or value in (None, flag.default, (), [], {}):
                continue
            if name == "queries" and (len(groups) > 1 or not isinstance(value, str)):
                continue  # Only a comparison has this flag, and it takes no queries in memory.
            own = _flag_words(name, value, flag.repeats)
            words = None if own is None else words + own
        return words


def _flag_words(name: str, value: Any, repeats: bool) -> list[str] | None:
    flag = f"--{name.replace('_', '-')}"
    if value is None or value is True:
        return [flag] if value else []
    if name == "label_map" and isinstance(value, Mapping):
        value = [f"{word}={grade}" for word, grade in value.items()]
    values = value if isinstance(value, list | tuple) else [value]
    if not all(isinstance(one, str | os.PathLike | int | float) for one in values):
        return None
    texts = [shortened(one) if isinstance(one, os.PathLike) else str(one) for one in values]
    if any(text.startswith("-") and not text[1:2].isdecimal() for text in texts):
        return [f"{flag}={text}" for text in texts]
    return [word for text in texts for word in (flag, text)] if repeats else [flag, *texts]


def with_next_steps(findings: Findings, asked: Invocation) -> Findings:
    """Add the commands that settle the verdict, unless the runs or the labels are only in memory."""
    places = _places(findings)
    if not places or asked.flags(Chosen) is None:
        return findings
    kinds = {doubt.kind for doubt in findings.doubts}
    if CONVENTIONS in kinds:  # Job folders that are named one by one are all scored as the first.
        asked = replace(asked, sweep=None)
    if MISSING_QUERIES in kinds:
        asked = replace(asked, options=_with_missing_queries_at_zero(findings, asked.options))
    if MEASURE in kinds:
        fairer = next(doubt.measure for doubt in findings.doubts if doubt.measure)
        asked = replace(
            asked, options=asked.options.changed(measures=[fairer], ks_mrr=None, ks_ndcg=None, ks_recall=None)
        )
    if TRAFFIC in kinds:
        asked = replace(asked, options=asked.options.changed(weighted=True))
    runs, pairs = asked.sweep or run_flags(places), unjudged_hits(findings) if UNJUDGED in kinds else 0
    needs_people = OWN_JUDGE in kinds or pairs > _MOST_POOLED or (findings.can_be_audited and not kinds)
    if not findings.is_labelled and findings.audit is None:
        commands = _pooling(findings, asked, runs, ["--limit", str(_USUAL_RATINGS)])
    elif needs_people and findings.labels.spans is None:
        commands = _auditing(findings, asked, runs)
    elif pairs:
        depth = _depth_to_rate(findings)
        deeper = [] if depth == SHOWN_HITS else ["--depth", str(depth)]
        commands = _pooling(findings, asked, runs, [*deeper, "--limit", str(pairs)])
    else:
        commands = [_comparing(runs, asked)] if kinds and OWN_JUDGE not in kinds else []  # Spans have no audit.
    return replace(findings, next_commands=commands)


def _depth_to_rate(findings: Findings) -> int:
    return max(doubt.depth or 0 for doubt in findings.doubts)


def unjudged_hits(findings: Findings) -> int:
    """Count the pairs at the start of the pool whose ratings would settle the doubts about unjudged hits."""
    depth, labels = _depth_to_rate(findings), findings.labels
    rankings = [{qid: hits.top[:depth] for qid, hits in run.scores.asked.items()} for run in findings.runs.values()]
    pairs = [(qid, doc) for qid, doc, _ in deciding_pairs(rankings, labels.qrels)]
    return len(without_matches(pairs, labels, next(iter(findings.scores.values())).conventions))


def _with_missing_queries_at_zero(findings: Findings, options: Options) -> Options:
    """Count every labelled query as asked or, where one of the runs is a job, every query that it asked."""
    jobs = [run.place for run in findings.runs.values() if run.job and run.place and not run.spans]
    return options.changed(query_file=Path(jobs[0], QUERIES_FILE)) if jobs else options.changed(queries="all")


def _pooling(findings: Findings, asked: Invocation, runs: list[str], choice: list[str]) -> list[str]:
    sheet, options = _free_name("sheet", findings), asked.options.changed(no_qrels=False)
    flags = asked.flags(LabelOptions, OrderOption, MatchOptions) or []
    pool = _command("pool", "--run", *_places(findings), *flags, *choice, "--output", sheet)
    adds_to_a_job = any(run.job for run in findings.runs.values()) and not asked.options.chosen["no_qrels"]
    rated = ["--add-qrels" if adds_to_a_job and asked.qrels is None else "--qrels", sheet]
    return [pool, _command("label", sheet), _comparing(runs, replace(asked, options=options), *rated)]


def _auditing(findings: Findings, asked: Invocation, runs: list[str]) -> list[str]:
    sheet, options = _free_name("audit", findings), asked.options
    flags = asked.flags(LabelOptions, RelevanceOptions, OrderOption) or []
    if options.names_measures:
        flags += ["--measures", str(options.chosen_measures(spans=False)[0])]
    return [_command("audit", *runs, *flags, "--output", sheet), *after_audit(runs, asked, sheet)]


def after_audit(runs: list[str], asked: Invocation, sheet: str) -> list[str]:
    """Return the commands that rate an audit's sheet, and compare the runs with it."""
    asked = replace(asked, options=asked.options.changed(audit=sheet))
    return [_command("label", sheet), _comparing(runs, asked)]


def _comparing(runs: list[str], asked: Invocation, *more: str) -> str:
    flags = asked.flags(Chosen) or []
    if asked.history and not asked.options.chosen["audit"]:
        return _command("history", *asked.history, *flags, *more)
    return _command("compare" if runs[0] == "--baseline-run" else "matrix", *runs, *flags, *more)


def _free_name(stem: str, findings: Findings) -> str:
    """Return a name for a new sheet. An earlier one may hold ratings, and may by now be among the labels."""
    taken = {Path(source.path).name for source in findings.inputs}
    names = chain([f"{stem}.csv"], (f"{stem}-{number}.csv" for number in count(2)))
    return next(name for name in names if name not in taken and not Path(name).exists())


def run_flags(places: list[str]) -> list[str]:
    """Return the flags that name these runs, of which the first is the baseline."""
    return ["--run", *places] if len(places) > 2 else ["--baseline-run", places[0], "--candidate-run", places[1]]


def sweep_flags(folder: Path, baseline: str | None) -> list[str]:
    return [shortened(folder), *([] if baseline is None else ["--baseline-name", baseline])]


def _places(findings: Findings) -> list[str]:
    """Return where the runs are stored, the baseline first, or nothing if any is only in memory."""
    ordered = [findings.runs[name].place for name in dict.fromkeys([findings.behaviour.baseline or "", *findings.runs])]
    return [shortened(place) for place in ordered if place] if all(ordered) and "-" not in ordered else []


def _command(*words: str) -> str:
    return shlex.join(["ranktrial", *words])
