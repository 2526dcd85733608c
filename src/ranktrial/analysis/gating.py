"""The gates that the options ask for, applied to runs."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from ranktrial.analysis.findings import Findings
from ranktrial.analysis.options import Options
from ranktrial.comparison.gates import Evidence, GateResult
from ranktrial.core.records import Query
from ranktrial.errors import InputError


@dataclass(frozen=True)
class Owed:
    """What a job must have asked of its baseline's queries."""

    counting: Sequence[str]
    set_aside: Collection[str]
    """By max_queries."""


def check_gates(options: Options, queries: Sequence[Query], labelled: bool, compares: bool) -> None:
    """Refuses those that could never be worked out."""
    on_measures = [str(gate) for gate in options.requirements if gate.measure]
    on_measures += [name for name in ("max_drop", "max_query_drop") if getattr(options, name) is not None]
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
    if options.weighted and options.slicing.traffic(queries) is None:
        cause = next(iter(options.slicing.doubts(queries)), "No query has a field named traffic or weight.")
        raise InputError(
            f"The gates cannot be weighted. {cause} --weight-field or dataset.weight_field names another field."
        )


def gate_results(findings: Findings, options: Options, owed: Owed | None = None) -> list[GateResult]:
    behaviour, results = findings.behaviour, []
    doubt = "; provisional, on labels that no person gave" if findings.unconfirmed_sources else ""

    def marked(result: GateResult) -> GateResult:
        return replace(result, detail=result.detail + doubt)

    for name, run in findings.runs.items():
        is_baseline = name == behaviour.baseline
        if is_baseline and findings.kind != "matrix":
            continue
        evidence = Evidence(
            name,
            run.scores,
            behaviour,
            findings.queries,
            behaviour.traffic if options.weighted else None,
            run.job.latency if run.job else None,
            run.milliseconds,
            owed.set_aside if owed else (),
        )
        for gate in options.requirements:
            if not (is_baseline and gate.needs_baseline):
                results.append(marked(gate.check(evidence)) if gate.measure else gate.check(evidence))
        if findings.comparison and not is_baseline:
            before = findings.runs[findings.comparison.baseline].scores
            counting = owed.counting if owed else before.qids
            results += [marked(gate.check(evidence, before, counting)) for gate in options.drop_gates(findings.primary)]
    return results
