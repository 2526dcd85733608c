"""From scores to findings: segments, gates and, for several runs, the verdict."""

from collections.abc import Collection

from ranktrial.analysis.findings import Findings, ScoredRun
from ranktrial.analysis.options import Options
from ranktrial.comparison.gates import check_drop
from ranktrial.comparison.matched import Comparison, compare_scores
from ranktrial.comparison.segments import Breakdown
from ranktrial.comparison.statistics import FEWEST_FOR_SIGNS
from ranktrial.comparison.unjudged import reversal_warning
from ranktrial.datasets.label_loader import LoadedLabels


def evaluation_findings(name: str, run: ScoredRun, loaded: LoadedLabels, options: Options) -> Findings:
    breakdown = options.slicing.apply({name: run.scores}, loaded.queries)
    return Findings(
        kind="evaluate",
        runs={name: run},
        primary=next(iter(run.scores.values)),
        labels=loaded.labels,
        label_inputs=loaded.inputs,
        queries=loaded.queries,
        breakdown=breakdown,
        gates=[requirement.check(name, run.scores) for requirement in options.requirements],
        warnings=[*loaded.warnings, *run.scores.warnings, *breakdown.warnings],
    )


def comparison_findings(
    kind: str,
    runs: dict[str, ScoredRun],
    baseline: str,
    loaded: LoadedLabels,
    options: Options,
    held_out: Collection[str] | None = None,
) -> Findings:
    scores = {name: run.scores for name, run in runs.items()}
    comparison = compare_scores(
        scores, baseline, test=options.test or "t", k_rank=options.k_rank, k_recall=options.k_recall, held_out=held_out
    )
    gates = []
    for name in scores if kind == "matrix" else comparison.tests:
        gates += [requirement.check(name, scores[name]) for requirement in options.requirements]
        if options.max_drop is not None and name != baseline:
            gates.append(
                check_drop(
                    name, scores[name], scores[baseline], comparison.primary, options.max_drop, scores[baseline].qids
                )
            )
    breakdown = options.slicing.apply(comparison.runs, loaded.queries)
    doubts = [reversal_warning(comparison), _traffic_warning(comparison, breakdown), _few_warning(comparison)]
    return Findings(
        kind=kind,
        runs=runs,
        primary=comparison.primary,
        labels=loaded.labels,
        label_inputs=loaded.inputs,
        queries=loaded.queries,
        comparison=comparison,
        breakdown=breakdown,
        gates=gates,
        warnings=[*loaded.warnings, *filter(None, doubts), *comparison.warnings, *breakdown.warnings],
    )


def _few_warning(comparison: Comparison) -> str | None:
    selection = comparison.selection
    test = (
        selection.held_out
        if selection.verdict == "better"
        else comparison.tests[comparison.challenger][comparison.primary]
    )
    if selection.verdict == "no_detectable_difference" or (moved := test.wins + test.losses) >= FEWEST_FOR_SIGNS:
        return None
    return (
        f"The verdict rests on only {moved} queries that changed. So few all move one way by chance "
        f"one time in {2 ** (moved - 1)}. Add queries before you rely on it."
    )


def _traffic_warning(comparison: Comparison, breakdown: Breakdown) -> str | None:
    if breakdown.weight_field is None or comparison.selection.verdict == "no_detectable_difference":
        return None
    name, measure = comparison.challenger, comparison.primary
    after, before = breakdown.weighted[name][measure], breakdown.weighted[comparison.baseline][measure]
    if after is None or before is None or (after - before) * (comparison.tests[name][measure].delta or 0) >= 0:
        return None
    return f"Weighted by {breakdown.weight_field}, {measure} of {name} moves the other way: {after - before:+.4f}."
