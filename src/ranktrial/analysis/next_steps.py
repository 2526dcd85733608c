"""The commands that would settle a verdict which is undecided, provisional, or lacks labels."""

import os
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import chain, count
from pathlib import Path
from typing import Any, Unpack

from ranktrial.analysis.findings import SHOWN_HITS, Findings
from ranktrial.analysis.options import Chosen, Options
from ranktrial.comparison.audit import can_audit
from ranktrial.comparison.matched import (
    CONVENTIONS,
    MISSING_QUERIES,
    OWN_JUDGE,
    TRAFFIC,
    Doubt,
    deciding_pairs,
)
from ranktrial.core.labels import CLICKS, MODEL
from ranktrial.core.records import as_list
from ranktrial.options import (
    LabelOptions,
    MatchOptions,
    OrderOption,
    RelevanceOptions,
    declared,
    flag_of,
)
from ranktrial.runtime.files import shortened
from ranktrial.scoring.measures import parse_measure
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
    jobs_have_gates: bool = False
    """Whether the jobs of the sweep have drop gates of their own."""

    @property
    def has_drop_gates(self) -> bool:
        return self.jobs_have_gates or bool(self.options.drop_gates(""))

    def changed(self, **changes: Unpack[Chosen]) -> "Invocation":
        return replace(self, options=self.options.changed(**changes))

    def with_sheets(self, sheets: list[Any], findings: Findings) -> "Invocation":
        """Add rated sheets to the labels, which are the jobs' own unless others were given."""
        chosen = self.options.chosen
        if self.qrels is None and not chosen["no_qrels"] and any(run.job for run in findings.runs.values()):
            return self.changed(add_qrels=[*_listed(chosen["add_qrels"]), *sheets])
        return replace(self, qrels=[*_listed(self.qrels), *sheets]).changed(no_qrels=False)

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


def _listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, tuple) else as_list(value)


def _flag_words(name: str, value: Any, repeats: bool) -> list[str] | None:
    flag = f"--{name.replace('_', '-')}"
    if value is None or value is True:
        return [flag] if value else []
    if name in ("label_map", "columns") and isinstance(value, Mapping):
        value = [f"{key}={one}" for key, given in value.items() for one in _listed(given)]
    values = _listed(value)
    if not all(isinstance(one, str | os.PathLike | int | float) for one in values):
        return None
    texts = [shortened(one) if isinstance(one, os.PathLike) else str(one) for one in values]
    if any(text.startswith("-") and not text[1:2].isdecimal() for text in texts):
        return [f"{flag}={text}" for text in texts]
    return [word for text in texts for word in (flag, text)] if repeats else [flag, *texts]


def with_next_steps(findings: Findings, asked: Invocation) -> Findings:
    """Add the commands that settle the verdict and the gates, unless the runs or the labels are only in memory."""
    places = _places(findings)
    if not places or asked.flags(Chosen) is None:
        return findings
    doubts = findings.all_doubts if asked.has_drop_gates else findings.doubts
    kinds = {doubt.kind for doubt in doubts}
    if doubts and findings.audit:  # A second audit would leave the same open, so its ratings become labels.
        asked = asked.with_sheets(asked.options.audit_sheets, findings).changed(audit=None)
    asked = _with_settling_options(asked, doubts, findings)
    runs, pairs = asked.sweep or run_flags(places), pairs_to_rate(findings, doubts)
    has_several_gated = asked.jobs_have_gates or (asked.has_drop_gates and len(places) > 2)
    # An audit speaks of one candidate, on the plain mean of the queries that both runs have.
    audit_may_settle = not (
        findings.audit
        or findings.labels.spans is not None
        or not (findings.is_labelled and can_audit(parse_measure(findings.primary)))
        or kinds & {MISSING_QUERIES, TRAFFIC}
        or (doubts and has_several_gated and OWN_JUDGE not in kinds)
    )
    if not findings.is_labelled and findings.audit is None:
        commands = _pooling(findings, asked, runs, ["--limit", str(_USUAL_RATINGS)])
    elif audit_may_settle and (OWN_JUDGE in kinds or pairs > _MOST_POOLED or (findings.is_provisional and not doubts)):
        commands = _auditing(findings, asked, runs)
    elif (OWN_JUDGE in kinds or not doubts) and not findings.audit and (depth := _depth_to_confirm(findings)):
        commands = _pooling(findings, asked, runs, ["--unconfirmed", *_depth_flag(depth)])
    elif pairs:
        depth = max(doubt.depth or 0 for doubt in doubts)
        commands = _pooling(findings, asked, runs, [*_depth_flag(depth), "--limit", str(pairs)])
    else:
        commands = [_comparing(runs, asked)] if doubts and OWN_JUDGE not in kinds else []
    return replace(findings, next_commands=commands)


def _depth_flag(depth: int) -> list[str]:
    return [] if depth == SHOWN_HITS else ["--depth", str(depth)]


def _depth_to_confirm(findings: Findings) -> int:
    """Return how far down people must rate the hits to replace the labels of a model or clicks, or 0 for none."""
    if not findings.unconfirmed_sources & {MODEL, CLICKS}:
        return 0
    judges = (run.job.judge.depth for run in findings.runs.values() if run.job and run.job.judge)
    depth = max(filter(None, judges), default=0) or parse_measure(findings.primary).k or SHOWN_HITS
    sources = findings.labels.sources
    lists = ((qid, hits) for run in findings.runs.values() for qid, hits in run.scores.asked.items())
    return depth if any(doc in sources.get(qid, ()) for qid, hits in lists for doc in hits.first(depth)) else 0


def _with_settling_options(asked: Invocation, doubts: list[Doubt], findings: Findings) -> Invocation:
    """Change the options that settle a doubt by themselves."""
    for doubt in doubts:
        if doubt.kind == CONVENTIONS:  # Job folders that are named one by one are all scored as the first.
            asked = replace(asked, sweep=None)
        elif doubt.kind == MISSING_QUERIES:
            asked = replace(asked, options=_with_missing_queries_at_zero(findings, asked.options))
        elif doubt.kind == TRAFFIC:
            asked = asked.changed(weighted=True)
        elif doubt.measure:
            asked = asked.changed(measures=[doubt.measure], ks_mrr=None, ks_ndcg=None, ks_recall=None)
    return asked


def pairs_to_rate(findings: Findings, doubts: list[Doubt]) -> int:
    """Count the pairs at the start of the pool whose ratings would settle these doubts."""
    depth, labels = max((doubt.depth or 0 for doubt in doubts), default=0), findings.labels
    if not depth:
        return 0
    rankings = [{qid: hits.first(depth) for qid, hits in run.scores.asked.items()} for run in findings.runs.values()]
    pairs = [(qid, doc) for qid, doc, _ in deciding_pairs(rankings, labels.rated())]
    return len(without_matches(pairs, labels, next(iter(findings.scores.values())).conventions))


def _with_missing_queries_at_zero(findings: Findings, options: Options) -> Options:
    """Count every labelled query as asked or, where one of the runs is a job, every query that it asked."""
    jobs = [run.place for run in findings.runs.values() if run.job and run.place and not run.spans]
    return options.changed(query_file=Path(jobs[0], QUERIES_FILE)) if jobs else options.changed(queries="all")


def _pooling(findings: Findings, asked: Invocation, runs: list[str], choice: list[str]) -> list[str]:
    # The gated jobs of one sweep each print commands, and each needs a sheet of its own.
    job = Path(_places(findings)[-1]).name
    sheet = _free_name(f"sheet-job-{job}" if job.isdecimal() and not asked.sweep else "sheet", findings)
    flags = asked.flags(LabelOptions, OrderOption, MatchOptions) or []
    pool = _command("pool", "--run", *_places(findings), *flags, *choice, "--output", sheet)
    return [pool, _command("label", sheet), _comparing(runs, asked.with_sheets([sheet], findings))]


def _auditing(findings: Findings, asked: Invocation, runs: list[str]) -> list[str]:
    sheet, options = _free_name("audit", findings), asked.options
    flags = asked.flags(LabelOptions, RelevanceOptions, OrderOption) or []
    if options.names_measures:
        flags += ["--measures", str(options.chosen_measures(spans=False)[0])]
    return [_command("audit", *runs, *flags, "--output", sheet), *after_audit(runs, asked, [sheet])]


def after_audit(runs: list[str], asked: Invocation, sheets: list[str]) -> list[str]:
    """Return the commands that rate an audit's sheets, and compare the runs with them."""
    return [*(_command("label", sheet) for sheet in sheets), _comparing(runs, asked.changed(audit=sheets))]


def _comparing(runs: list[str], asked: Invocation) -> str:
    flags = asked.flags(Chosen) or []
    if asked.history and not asked.options.chosen["audit"]:
        return _command("history", *asked.history, *flags)
    return _command("compare" if runs[0] == "--baseline-run" else "matrix", *runs, *flags)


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
