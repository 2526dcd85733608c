"""The gates that the options ask for, applied to runs."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ranktrial.analysis.findings import Findings, ScoredRun
from ranktrial.analysis.options import Options
from ranktrial.comparison.gates import DropGate, Evidence, GateResult, Requirement
from ranktrial.core.labels import ANSWERS
from ranktrial.core.records import Query
from ranktrial.core.scores import Scores
from ranktrial.core.warnings import collecting
from ranktrial.errors import InputError, counted
from ranktrial.scoring.measures import JUDGED_ANSWER_MEASURES


@dataclass(frozen=True)
class Owed:
    """The queries of a job's baseline that the job must have asked too, and those that it may leave out."""

    counting: Sequence[str]
    set_aside: Collection[str]
    """The queries that max_queries left out."""


def check_gates(options: Options, queries: Sequence[Query], labelled: bool, compares: bool) -> None:
    """Refuse the gates that could never be checked."""
    on_measures = [str(gate) for gate in options.requirements if gate.measure]
    on_measures += [name for name, limit in options.values(["max_drop", "max_query_drop"]).items() if limit is not None]
    if on_measures and not labelled:
        raise InputError(
            f"The gate '{on_measures[0]}' needs labels, and there are none. Give some, or gate on what needs none: "
            "zero_results, jaccard@10, rbo@10, changed@10 or p95_ms."
        )
    for gate in options.requirements:
        if gate.needs_baseline and not compares:
            raise InputError(
                f"The gate '{gate}' needs a baseline. Set gates.baseline, or give it to compare or matrix."
            )
        gate.chosen(queries)
    if options.chosen["weighted"] and options.slicing.traffic(queries) is None:
        with collecting() as causes:
            options.slicing.warn_of_weights(queries)
        cause = causes[0] if causes else "No query has a field named traffic or weight."
        raise InputError(
            f"The gates cannot be weighted. {cause} --weight-field or dataset.weight_field names another field."
        )


def gate_results(findings: Findings, options: Options, owed: Owed | None = None) -> list[GateResult]:
    behaviour, results = findings.behaviour, []
    on_others_labels = bool(findings.unconfirmed_sources - {ANSWERS})

    def marked(result: GateResult, measure: str) -> GateResult:
        if on_others_labels or measure in JUDGED_ANSWER_MEASURES:
            return replace(result, detail=f"{result.detail}; provisional, on labels that no person gave")
        return result

    for name, run in findings.runs.items():
        is_baseline = name == behaviour.baseline
        if is_baseline and findings.kind != "matrix":
            continue
        evidence = Evidence(
            name,
            run.scores,
            behaviour,
            findings.queries,
            behaviour.traffic if options.chosen["weighted"] else None,
            run.job.latency if run.job else None,
            run.milliseconds,
            owed.set_aside if owed else (),
        )
        for gate in options.requirements:
            if not (is_baseline and gate.needs_baseline):
                result = _check_worst_case(partial(_check, gate, evidence), [run], gate.name)
                results.append(marked(result, gate.name) if gate.measure else result)
        if findings.comparison and not is_baseline:
            before = findings.runs[findings.comparison.baseline]
            counting = owed.counting if owed else before.scores.qids
            for drop in options.drop_gates(findings.primary):
                check = partial(_check_drop, drop, evidence, counting)
                results.append(marked(_check_worst_case(check, [run, before], drop.measure), drop.measure))
    return results


def _check(gate: Requirement, evidence: Evidence, scores: Scores) -> GateResult:
    return gate.check(replace(evidence, scores=scores))


def _check_drop(gate: DropGate, evidence: Evidence, owed: Sequence[str], scores: Scores, before: Scores) -> GateResult:
    return gate.check(replace(evidence, scores=scores), before, owed)


def _check_worst_case(check: Callable[..., GateResult], runs: list[ScoredRun], measure: str) -> GateResult:
    """Apply a gate, which must also pass with the answers that the model failed on at 0, and the baseline's at 1."""
    result = check(*(run.scores for run in runs))
    failed = [run.answers.unjudged(measure) if run.answers else set() for run in runs]
    if not any(failed):
        return result
    worst = (
        replace(
            run.scores,
            values={measure: np.where([q in qids for q in run.scores.qids], float(value), run.scores.values[measure])},
        )
        for value, (run, qids) in enumerate(zip(runs, failed, strict=True))
    )
    holds = result.passed and check(*worst).passed
    unjudged = f"; no verdict on {counted(sum(map(len, failed)), 'answer')}"
    if result.passed and not holds:
        unjudged += ", which could fail it"
    return replace(result, passed=holds, detail=result.detail + unjudged)
