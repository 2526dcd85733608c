"""The gates that the options ask for, applied to runs."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from os import PathLike
from os.path import expanduser, isfile

import numpy as np

from ranktrial.analysis.findings import Findings, ScoredRun
from ranktrial.analysis.options import Options
from ranktrial.comparison.audit import audited_measure, can_audit, verdict_of
from ranktrial.comparison.gates import DropGate, Evidence, GateResult, Requirement, needs_a_baseline
from ranktrial.comparison.statistics import NO_DIFFERENCE, paired_test
from ranktrial.core.labels import ANSWERS
from ranktrial.core.records import Query
from ranktrial.core.scores import Scores
from ranktrial.core.warnings import collecting
from ranktrial.errors import InputError, counted, did_you_mean
from ranktrial.formats.cells import folded
from ranktrial.formats.text_file import TextFile
from ranktrial.runtime.files import shortened
from ranktrial.scoring.measures import JUDGED_ANSWER_MEASURES, parse_measure


@dataclass(frozen=True)
class Owed:
    """The queries of a job's baseline that the job must have asked too, and those that it may leave out."""

    counting: Sequence[str]
    set_aside: Collection[str]
    """The queries that max_queries left out."""


def check_gates(options: Options, queries: Sequence[Query], labelled: bool, compares: bool) -> None:
    """Refuse the gates that could never be checked."""
    on_measures = [str(gate) for gate in options.requirements if gate.measure]
    drops = [name for name, limit in options.values(["max_drop", "max_query_drop"]).items() if limit is not None]
    on_measures += [] if options.chosen["audit"] else drops  # An audit brings ratings of its own.
    for drop in options.drop_gates(str(options.chosen_measures(spans=False)[0])):
        drop.refuse_if_it_cannot_fail()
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


def accepted_queries(options: Options, findings: Findings) -> list[str]:
    """Return the ids of the queries whose loss is accepted. Each is given by its id or text, or in a file of those."""
    given = options.chosen["accept"] or []
    names = [str(name) for name in ([given] if isinstance(given, str | int | PathLike) else given)]
    if names and options.chosen["max_drop"] is None and options.chosen["max_query_drop"] is None:
        raise InputError("--accept excuses queries from a drop gate. Give --max-drop or --max-query-drop too.")
    if len(names) == 1 and isfile(expanduser(names[0])):  # noqa: PTH111, PTH113 (Path raises on some texts)
        names = [line.strip() for line in TextFile(names[0], options.encoding).lines() if line.strip()]
    if not names:
        return []
    known = {*findings.queries, *(qid for run in findings.runs.values() for qid in run.scores.asked)}
    by_text: dict[str, list[str]] = {}
    for query in findings.queries.values():
        by_text.setdefault(folded(query.text), []).append(query.id)
    for name in names:
        if name not in known and folded(name) not in by_text:
            hint = did_you_mean(name, {*known, *by_text})
            fix = hint if hint.startswith("Did") else "Give a query's id or text, or a file that has one on each line."
            raise InputError(f"A loss is accepted for '{name}', which is no query. {fix}")
    return list(dict.fromkeys(qid for name in names for qid in ([name] if name in known else by_text[folded(name)])))


def with_gates(
    findings: Findings, options: Options, owed: Owed | None = None, for_drops: Mapping[str, ScoredRun] | None = None
) -> Findings:
    """Apply the gates. `for_drops` holds the runs as the drop gates see them, if an audit has added ratings."""
    behaviour, accepted, results = findings.behaviour, accepted_queries(options, findings), []
    for_drops = for_drops or findings.runs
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
            accepted,
            _doubt_about(name, findings),
        )
        for gate in options.requirements:
            if not (is_baseline and gate.needs_baseline):
                result = _check_worst_case(partial(_check, gate, evidence), [run], gate.name)
                results.append(marked(result, gate.name) if gate.measure else result)
        if behaviour.baseline is not None and not is_baseline and for_drops[name].scores.values:
            pair = [for_drops[name], for_drops[behaviour.baseline]]
            counting = owed.counting if owed else pair[1].scores.qids
            for drop in options.drop_gates(next(iter(pair[0].scores.values))):
                audited = _audited_verdict(name, drop, findings, accepted)
                check = partial(_check_drop, drop, replace(evidence, audited=audited), counting)
                result = _check_worst_case(check, pair, drop.measure)
                results.append(result if audited else marked(result, drop.measure))
    place = behaviour.baseline and findings.runs[behaviour.baseline].place
    if place:
        results = [replace(one, baseline=shortened(place)) if needs_a_baseline(one.gate) else one for one in results]
    return replace(findings, gates=results, accepted=accepted)


def audit_decides_gates(findings: Findings, rated: Mapping[str, ScoredRun], options: Options) -> bool:
    """Return whether the audit decides every drop gate on its candidate, so that none rests on the labels."""
    assert findings.audit is not None
    name, accepted = findings.audit.candidate, accepted_queries(options, findings)
    drops = options.drop_gates(next(iter(rated[name].scores.values), ""))
    return all(_audited_verdict(name, drop, findings, accepted) for drop in drops)


def _audited_verdict(name: str, drop: DropGate, findings: Findings, accepted: Collection[str]) -> str | None:
    """Return `better` or `worse` if an audit decides a candidate's drop gate, with the accepted losses left out."""
    audit = findings.audit
    if audit is None or audit.candidate != name or audit.doubts or audit.verdict == NO_DIFFERENCE:
        return None
    if audit.verdict == "better":  # A gain in the mean excuses no single query.
        parsed = parse_measure(drop.measure)
        is_covered = can_audit(parsed) and str(audited_measure(parsed)) == audit.measure
        return audit.verdict if is_covered and not drop.of_each_query else None
    if accepted:
        excused = [max(gain, 0) if qid in accepted else gain for qid, gain in audit.differences.items()]
        return audit.verdict if verdict_of(paired_test(np.array(excused))) == "worse" else None
    return audit.verdict


def _doubt_about(name: str, findings: Findings) -> str | None:
    """Return why a candidate's comparison is undecided, and the commands that settle it."""
    for doubt in findings.all_doubts:
        if doubt.candidate == name:
            commands = "; then ".join(findings.next_commands)
            return f"{doubt.text} To settle it, run: {commands}" if commands else doubt.text
    return None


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
