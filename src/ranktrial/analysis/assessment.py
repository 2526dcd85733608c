"""From stored runs to findings: one evaluated, or several compared."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

from ranktrial.analysis.findings import Findings, ScoredRun
from ranktrial.analysis.options import Options
from ranktrial.analysis.scored_runs import LoadedLabels, job_settings, load_labels, load_titles, score_run
from ranktrial.comparison.gates import check_drop
from ranktrial.comparison.matched import Comparison, compare_scores
from ranktrial.comparison.segments import Breakdown
from ranktrial.comparison.unjudged import reversal_warning
from ranktrial.core.records import Json
from ranktrial.errors import InputError, did_you_mean
from ranktrial.formats.runs.run_reader import RunReader


def evaluate_run(source: Any, name: str, qrels: Any, options: Options, keep_hits: bool) -> Findings:
    readers, labels, runs = _score_all({name: source}, qrels, options, keep_hits)
    findings = evaluation_findings(name, runs[name], labels, options)
    return (
        replace(findings, titles=load_titles(readers, runs, labels.judgments, options.corpus))
        if keep_hits
        else findings
    )


def evaluation_findings(name: str, run: ScoredRun, labels: LoadedLabels, options: Options) -> Findings:
    return Findings(
        kind="evaluate",
        runs={name: run},
        primary=next(iter(run.scores.values)),
        judgments=labels.judgments,
        labels=labels.sources,
        queries=labels.queries,
        breakdown=options.slicing.apply({name: run.scores}, labels.queries),
        gates=[requirement.check(name, run.scores) for requirement in options.requirements],
        warnings=list(run.scores.warnings),
    )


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
    """`each_as_it_ran` is for a sweep, whose jobs may differ in conventions on purpose."""
    if len(sources) < 2:
        raise InputError("A comparison needs two runs or more, each with a name of its own.")
    baseline = next(iter(sources)) if baseline is None else baseline
    if baseline not in sources:
        raise InputError(f"The baseline '{baseline}' is not among the runs. {did_you_mean(baseline, sources)}")
    readers, labels, runs = _score_all(sources, qrels, options, keep_hits=True, each_as_it_ran=each_as_it_ran)
    findings = comparison_findings(kind, runs, baseline, labels, options, held_out)
    warnings = findings.warnings
    if qrels is None and len({run.job["provenance"]["fingerprints"]["labels"] for run in runs.values() if run.job}) > 1:
        warnings = [
            f"The jobs had different labels. All are scored with {labels.sources[0].path}; --qrels chooses.",
            *warnings,
        ]
    return replace(findings, titles=load_titles(readers, runs, labels.judgments, options.corpus), warnings=warnings)


def comparison_findings(
    kind: str,
    runs: dict[str, ScoredRun],
    baseline: str,
    labels: LoadedLabels,
    options: Options,
    held_out: Collection[str] | None = None,
) -> Findings:
    scores = {name: run.scores for name, run in runs.items()}
    comparison = compare_scores(
        scores, baseline, test=options.test, k_rank=options.k_rank, k_recall=options.k_recall, held_out=held_out
    )
    gates = []
    for name in scores if kind == "matrix" else comparison.tests:
        gates += [requirement.check(name, scores[name]) for requirement in options.requirements]
        if options.max_drop is not None and name != baseline:
            gates.append(check_drop(name, scores[name], scores[baseline], comparison.primary, options.max_drop))
    breakdown = options.slicing.apply(comparison.runs, labels.queries)
    doubts = [reversal_warning(comparison), _traffic_warning(comparison, breakdown)]
    return Findings(
        kind=kind,
        runs=runs,
        primary=comparison.primary,
        judgments=labels.judgments,
        labels=labels.sources,
        queries=labels.queries,
        comparison=comparison,
        breakdown=breakdown,
        gates=gates,
        warnings=[*filter(None, doubts), *comparison.warnings],
    )


def _score_all(
    sources: Mapping[str, Any], qrels: Any, options: Options, keep_hits: bool, each_as_it_ran: bool = False
) -> tuple[list[RunReader], LoadedLabels, dict[str, ScoredRun]]:
    readers = [RunReader(source, options.order or "score") for source in sources.values()]
    labels = load_labels(qrels, readers, options)
    options.slicing.check(list(labels.queries.values()))
    first: Json = next(filter(None, map(job_settings, readers)), {})
    measures = options.chosen_measures(
        first.get("measures") if qrels is None else None, spans=labels.judgments.spans is not None
    )
    runs = {}
    for name, reader in zip(sources, readers, strict=True):
        conventions = options.conventions(job_settings(reader) if each_as_it_ran else first)
        own = load_labels(None, [reader], options) if each_as_it_ran and qrels is None else labels
        runs[name] = score_run(reader, own.judgments, measures, conventions, keep_hits)
    return readers, labels, runs


def _traffic_warning(comparison: Comparison, breakdown: Breakdown) -> str | None:
    if breakdown.weight_field is None or comparison.selection.verdict == "no_detectable_difference":
        return None
    name, measure = comparison.challenger, comparison.primary
    after, before = breakdown.weighted[name][measure], breakdown.weighted[comparison.baseline][measure]
    if after is None or before is None or (after - before) * (comparison.tests[name][measure].delta or 0) >= 0:
        return None
    return f"Weighted by {breakdown.weight_field}, {measure} of {name} moves the other way: {after - before:+.4f}."
