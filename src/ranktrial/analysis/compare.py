"""From runs to findings: one evaluated or several compared, with the doubts about a verdict and what to run next."""

import os
import re
import shlex
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from itertools import chain, count
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from ranktrial.analysis.findings import Findings, ScoredRun
from ranktrial.analysis.gates import Owed, check_gates, gate_results
from ranktrial.analysis.inputs import RunLabels, RunSource, named_corpus, warn_of_reworded_queries
from ranktrial.analysis.options import JOB_CONVENTIONS, Options
from ranktrial.analysis.scored_runs import score_function, score_run, shown_ids, with_query_texts
from ranktrial.comparison.behaviour import behaviour_of
from ranktrial.comparison.matched import Comparison, compare_scores, warn_if_reversible
from ranktrial.comparison.segments import Breakdown
from ranktrial.comparison.statistics import FEWEST_FOR_SIGNS, NO_DIFFERENCE, paired_test
from ranktrial.core.records import Query, as_list
from ranktrial.core.scores import IOU, mean_of
from ranktrial.core.warnings import collecting, warn, warn_of_runs
from ranktrial.datasets.labels import LoadedLabels
from ranktrial.errors import InputError, did_you_mean, some_of
from ranktrial.options import JobSettings
from ranktrial.retrieval.documents import CorpusDocuments
from ranktrial.runtime.files import shortened
from ranktrial.scoring.measures import parse_measure
from ranktrial.scoring.spans import span_value, spans_of

_MUCH_LONGER = 1.5


def _warn_of_doubts(findings: Findings, comparison: Comparison, is_audited: bool) -> None:
    """Warn of each reason to doubt the verdict. An audit settles those that come from the labels."""
    if not is_audited:
        warn_if_reversible(comparison)
        _warn_if_traffic_disagrees(comparison, findings.breakdown)
        _warn_of_few_changes(comparison)
        _warn_if_judge_reranked(findings)
    _warn_of_longer_hits(findings.runs, comparison)
    _warn_of_less_true_text(findings.runs, comparison)


def _warn_if_judge_reranked(findings: Findings) -> None:
    sources = {one.source for graded in findings.labels.model_grades.values() for one in graded.values()}
    for source in sorted(sources):
        judge = _bare_name(source.partition(":")[2])
        names = [name for name, run in findings.runs.items() if judge in map(_bare_name, run.rerankers)]
        if names:
            warn(
                f"{source} is both the judge and the reranker of {some_of(names, 2)}. A judge calls its own order "
                "better, even where people find it worse: trust no verdict before an audit."
            )


def _bare_name(model: str) -> str:
    """Reduce a model's name, so that it is the same with or without its maker's name and however it is spelt."""
    return re.sub(r"[\W_]", "", model.rpartition("/")[2]).lower()


def _warn_of_longer_hits(runs: dict[str, ScoredRun], comparison: Comparison) -> None:
    measure = parse_measure(comparison.primary)
    if not measure.k or measure.name == "char_precision" or any(run.spans is None for run in runs.values()):
        return
    lengths = {
        name: fmean([span.length for qid in s.qids for span in spans_of(s.lists[qid].top[: measure.k])] or [0])
        for name, s in comparison.runs.items()
    }
    short, long = min(lengths, key=lengths.__getitem__), max(lengths, key=lengths.__getitem__)
    if lengths[long] >= _MUCH_LONGER * lengths[short] > 0:
        warn(
            f"The hits of {long} are {lengths[long] / lengths[short]:.1f} times as long as those of {short}, "
            f"which favours it on {measure}. A budget gives each the same amount of text: "
            "metrics=rag_budget, or --measures recall@4000chars."
        )


def _warn_of_less_true_text(runs: dict[str, ScoredRun], comparison: Comparison) -> None:
    """Warn of a gain with less true text. Small chunks find a long span by a corner, and many fit in a budget."""
    primary, verdict = parse_measure(comparison.primary), comparison.selection.verdict
    if verdict == NO_DIFFERENCE or not primary.definition.spans_as_documents:
        return
    names = [comparison.challenger, comparison.baseline]
    if verdict != "better":
        names.reverse()
    measure, shares = primary._replace(name="char_recall"), []
    for name in names:
        spans = runs[name].spans
        if spans is None or comparison.runs[name].conventions.match != IOU:
            return
        hits = {qid: spans_of(comparison.runs[name].lists[qid].top) for qid in comparison.qids}
        shares.append([span_value(spans.matcher, measure, q, spans.matcher.seen_by(measure, hits[q])) for q in hits])
    test = paired_test(np.subtract(shares[0], shares[1]))
    if not test.significant or (test.delta or 0) > 0:
        return
    winner, loser = (f"{mean_of(np.array(values)):.4f}" for values in shares)
    warn(
        f"{names[0]} wins on {primary}, but retrieves less of the true text: {measure} is {winner}, against {loser} "
        f"for {names[1]}. A small overlap counts as finding a span. If an answer needs all of it, make {measure} the "
        "primary measure, or set metrics.match=contains or --match contains."
    )


def _warn_of_few_changes(comparison: Comparison) -> None:
    selection = comparison.selection
    test = (
        selection.held_out
        if selection.verdict == "better"
        else comparison.tests[comparison.challenger][comparison.primary]
    )
    moved = test.wins + test.losses
    if selection.verdict == NO_DIFFERENCE or moved >= FEWEST_FOR_SIGNS:
        return
    warn(
        f"The verdict rests on only {moved} queries that changed. So few all move one way by chance "
        f"one time in {2 ** (moved - 1)}. Add queries before you rely on it."
    )


def _warn_if_traffic_disagrees(comparison: Comparison, breakdown: Breakdown) -> None:
    if breakdown.weight_field is None or comparison.selection.verdict == NO_DIFFERENCE:
        return
    name, measure = comparison.challenger, comparison.primary
    after, before = breakdown.weighted[name][measure], breakdown.weighted[comparison.baseline][measure]
    if after is None or before is None or (after - before) * (comparison.tests[name][measure].delta or 0) >= 0:
        return
    warn(f"Weighted by {breakdown.weight_field}, {measure} of {name} moves the other way: {after - before:+.4f}.")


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
    places = _places(runs, baseline)
    if not places:
        return []
    texts = ["--query-file", shortened(options.chosen["query_file"])] if options.chosen["query_file"] else []
    texts += ["--query-field", options.chosen["query_field"]] if options.chosen["query_field"] else []
    texts += ["--encoding", options.encoding] if options.encoding else []
    rated = ["--add-qrels" if any(run.job for run in runs.values()) else "--qrels", _SHEET]
    pool = ["pool", "--run", *places, *texts, "--limit", "200", "--output", _SHEET]
    return _commands(pool, ["matrix" if len(places) > 2 else "compare", *run_flags(places), *texts, *rated])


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
    return ["--run", *places] if len(places) > 2 else ["--baseline-run", places[0], "--candidate-run", places[1]]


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
    mapped = options.reading.label_map
    if mapped:
        words += ["--label-map", *(f"{word}={grade:g}" for word, grade in mapped.items())]
    return words + (["--measures", str(options.chosen_measures(spans=False)[0])] if options.names_measures else [])


def _places(runs: Mapping[str, ScoredRun], baseline: str) -> list[str]:
    ordered = [runs[name].place for name in dict.fromkeys([baseline, *runs])]
    return [shortened(place) for place in ordered if place] if all(ordered) else []


def _commands(*commands: list[str]) -> list[str]:
    return [shlex.join(["ranktrial", *words]) for words in commands]


def evaluation_findings(name: str, run: ScoredRun, loaded: LoadedLabels, options: Options) -> Findings:
    findings = _findings_without_scores("evaluate", {name: run}, None, loaded, options)
    warn(*run.warnings)
    breakdown = options.slicing.apply({name: run.scores}, loaded.queries)
    return replace(findings, breakdown=breakdown, gates=gate_results(findings, options))


def comparison_findings(
    kind: str,
    runs: dict[str, ScoredRun],
    baseline: str,
    loaded: LoadedLabels,
    options: Options,
    held_out: Collection[str] | None = None,
    owed: Owed | None = None,
) -> Findings:
    if runs[baseline].scores.values:
        findings = _labelled_comparison(kind, runs, baseline, loaded, options, held_out)
    else:
        findings = _findings_without_scores(kind, runs, baseline, loaded, options)
        findings = replace(findings, next_commands=next_commands(runs, baseline, options))
    warn_of_runs({name: run.warnings for name, run in runs.items()})
    return replace(findings, gates=gate_results(findings, options, owed))


def _labelled_comparison(
    kind: str,
    runs: dict[str, ScoredRun],
    baseline: str,
    loaded: LoadedLabels,
    options: Options,
    held_out: Collection[str] | None,
) -> Findings:
    comparison = compare_scores(
        {name: run.scores for name, run in runs.items()},
        baseline,
        test=options.chosen["test"] or "t",
        k_rank=options.chosen["k_rank"],
        k_recall=options.chosen["k_recall"],
        held_out=held_out,
    )
    findings = _findings_without_scores(kind, runs, baseline, loaded, options)
    breakdown = options.slicing.apply(comparison.runs, loaded.queries)
    findings = replace(findings, comparison=comparison, breakdown=breakdown)
    _warn_of_doubts(findings, comparison, is_audited=bool(options.chosen["audit"]))
    for gate in options.drop_gates(comparison.primary):
        gate.warn_if_it_cannot_fail()
    return findings


def _findings_without_scores(
    kind: str, runs: dict[str, ScoredRun], baseline: str | None, loaded: LoadedLabels, options: Options
) -> Findings:
    """Return the findings that need no labels."""
    labelled = any(run.scores.values for run in runs.values())
    check_gates(options, list(loaded.queries.values()), labelled, compares=baseline is not None)
    scores = {name: run.scores for name, run in runs.items()}
    behaviour = behaviour_of(scores, baseline, loaded.queries, loaded.listed, options.slicing)
    return Findings(kind, runs, loaded.labels, loaded.inputs, behaviour, loaded.queries, spellings=options.spellings)


def evaluate_run(source: Any, name: str, qrels: Any, options: Options, keep_hits: bool) -> Findings:
    scoring = ScoredRuns({name: source}, qrels, options, keep_hits)
    return scoring.with_titles(evaluation_findings(name, scoring.runs[name], scoring.loaded, scoring.options))


def compare_runs(
    kind: str,
    sources: Mapping[str, Any],
    baseline: str | None,
    qrels: Any,
    options: Options,
    *,
    each_as_it_ran: bool = False,
    held_out: Collection[str] | None = None,
) -> Findings:
    """Score runs and compare them. `each_as_it_ran` is for a sweep, whose jobs may differ in conventions on purpose."""
    from ranktrial.analysis.audit import with_audit  # evaluate starts sooner without these.
    from ranktrial.judging.sheets import read_audit_sheet

    if len(sources) < 2:
        raise InputError("A comparison needs two runs or more, each with a name of its own.")
    baseline = next(iter(sources)) if baseline is None else baseline
    if baseline not in sources:
        raise InputError(f"The baseline '{baseline}' is not among the runs. {did_you_mean(baseline, sources)}")
    sheet = None if options.chosen["audit"] is None else read_audit_sheet(options.chosen["audit"], options.encoding)
    scoring = ScoredRuns(sources, qrels, options, keep_hits=True, each_as_it_ran=each_as_it_ran)
    findings = comparison_findings(kind, scoring.runs, baseline, scoring.loaded, scoring.options, held_out)
    if sheet is None:
        return scoring.with_titles(with_audit_commands(findings, qrels, options))
    return scoring.with_titles(with_audit(findings, sheet, scoring.stored, baseline, options))


class ScoredRuns:
    """Several runs, opened and scored. Options that were not given are taken from the job folders among them."""

    def __init__(
        self, sources: Mapping[str, Any], qrels: Any, options: Options, keep_hits: bool, each_as_it_ran: bool = False
    ) -> None:
        self.stored = stored = dict[str, RunSource]()
        opening_warnings: dict[str, list[str]] = {}
        for name, source in sources.items():
            with collecting() as opening_warnings[name]:
                if not callable(source):
                    stored[name] = RunSource(source, options.chosen["order"], options.encoding)
        self._titles: dict[str, str] = {}
        self._jobs = [run.job for run in stored.values() if run.job]
        self._keep_hits = keep_hits
        settings = [job.record.settings for job in self._jobs]
        options = options.filled_from(settings, ["test", "conflicts"])
        if qrels is None and not options.names_measures:
            options = options.filled_from(settings[:1], ["measures"])
        labels = RunLabels(self._jobs, qrels, options, sources.values())
        if len(stored) < len(sources):
            loaded = [with_query_texts(labels.shared(default=()))] * len(sources)
        else:
            loaded = labels.of_each() if each_as_it_ran else [labels.shared()] * len(sources)
        for job in self._jobs[1:]:
            warn_of_reworded_queries(self._jobs[0], job.queries, shortened(job.path))
        self.loaded = loaded[0]
        self.options = _with_slicing_of(settings, options, list(self.loaded.queries.values()))
        self.runs: dict[str, ScoredRun] = {}
        for number, (name, source) in enumerate(sources.items()):
            own = options.filled_from([settings[number]] if each_as_it_ran else settings[:1], JOB_CONVENTIONS)
            with collecting(opening_warnings[name]) as warnings:
                if name in stored:
                    run = score_run(stored[name], loaded[number], own, keep_hits)
                else:
                    run, titles = score_function(source, loaded[number], own, keep_hits)
                    self._titles |= titles
            self.runs[name] = replace(run, warnings=warnings)
        self.runs = _on_shared_measures(self.runs)

    def with_titles(self, findings: Findings) -> Findings:
        if not self._keep_hits:
            return findings
        titles = self._titles | {doc: title for job in self._jobs for doc, title in job.details.titles.items()}
        if findings.labels.spans is not None:  # Each run has its own texts.
            return replace(findings, titles=titles)
        shown = (
            shown_ids((run.scores for run in self.runs.values()), findings.labels)
            if self.options.chosen["corpus"]
            else []
        )
        corpus = named_corpus(self.options, shown)
        if corpus:
            titles |= CorpusDocuments(corpus.read).titles(shown)
        return replace(findings, titles=titles)


def _on_shared_measures(runs: dict[str, ScoredRun]) -> dict[str, ScoredRun]:
    """Keep the measures that all runs have. Only files of answers may differ, as when one lacks the contexts."""
    if not any(run.answers for run in runs.values()):
        return runs
    shared = set.intersection(*(set(run.scores.values) for run in runs.values()))
    return {
        name: replace(
            run, scores=replace(run.scores, values={m: v for m, v in run.scores.values.items() if m in shared})
        )
        for name, run in runs.items()
    }


def _with_slicing_of(jobs: Sequence[JobSettings], options: Options, queries: list[Query]) -> Options:
    options.slicing.check(queries)
    inherited = options.filled_from(jobs, ["segment_by", "weight_field"])
    try:
        inherited.slicing.check(queries)
    except InputError:  # A query file took the place of the queries that had those fields.
        return options
    return inherited
