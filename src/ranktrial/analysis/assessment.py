"""From scores to findings: segments, gates and, for several runs, the verdict."""

from collections.abc import Collection
from dataclasses import replace

from ranktrial.analysis.findings import Findings, ScoredRun
from ranktrial.analysis.gate_results import Owed, check_gates, gate_results
from ranktrial.analysis.next_commands import next_commands
from ranktrial.analysis.options import Options
from ranktrial.analysis.verdict_doubts import verdict_doubts
from ranktrial.comparison.behaviour import behaviour_of
from ranktrial.comparison.matched import compare_scores, merged_warnings
from ranktrial.datasets.label_loader import LoadedLabels


def evaluation_findings(name: str, run: ScoredRun, loaded: LoadedLabels, options: Options) -> Findings:
    findings = _unscored("evaluate", {name: run}, None, loaded, options)
    breakdown = options.slicing.apply({name: run.scores}, loaded.queries)
    warnings = [*loaded.warnings, *run.scores.warnings, *findings.behaviour.warnings, *breakdown.warnings]
    return replace(findings, breakdown=breakdown, gates=gate_results(findings, options), warnings=warnings)


def comparison_findings(
    kind: str,
    runs: dict[str, ScoredRun],
    baseline: str,
    loaded: LoadedLabels,
    options: Options,
    held_out: Collection[str] | None = None,
    owed: Owed | None = None,
) -> Findings:
    scores = {name: run.scores for name, run in runs.items()}
    if not runs[baseline].scores.values:
        findings = _unscored(kind, runs, baseline, loaded, options)
        of_runs = merged_warnings({name: scored.warnings for name, scored in scores.items()})
        warnings = [*loaded.warnings, *findings.behaviour.warnings, *of_runs]
        findings = replace(findings, warnings=warnings, next_commands=next_commands(runs, baseline, options))
        return replace(findings, gates=gate_results(findings, options, owed))
    comparison = compare_scores(
        scores,
        baseline,
        test=options.chosen["test"] or "t",
        k_rank=options.chosen["k_rank"],
        k_recall=options.chosen["k_recall"],
        held_out=held_out,
    )
    findings = _unscored(kind, runs, baseline, loaded, options)
    breakdown = options.slicing.apply(comparison.runs, loaded.queries)
    doubts = verdict_doubts(findings, comparison, breakdown, is_audited=bool(options.chosen["audit"]))
    doubts += [gate.warning() for gate in options.drop_gates(comparison.primary)]
    warnings = [*findings.behaviour.warnings, *filter(None, doubts), *comparison.warnings, *breakdown.warnings]
    findings = replace(findings, comparison=comparison, breakdown=breakdown, warnings=[*loaded.warnings, *warnings])
    return replace(findings, gates=gate_results(findings, options, owed))


def _unscored(
    kind: str, runs: dict[str, ScoredRun], baseline: str | None, loaded: LoadedLabels, options: Options
) -> Findings:
    """Return the findings that need no labels."""
    labelled = any(run.scores.values for run in runs.values())
    check_gates(options, list(loaded.queries.values()), labelled, compares=baseline is not None)
    scores = {name: run.scores for name, run in runs.items()}
    behaviour = behaviour_of(scores, baseline, loaded.queries, loaded.listed, options.slicing)
    return Findings(kind, runs, loaded.labels, loaded.inputs, behaviour, loaded.queries, spellings=options.spellings)
