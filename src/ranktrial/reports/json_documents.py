"""Findings as the JSON documents that other programs read. Their keys must not change."""

import math
from collections.abc import Iterator
from dataclasses import asdict

from ranktrial.analysis.findings import SHOWN_HITS, Audit, Findings, config_differences
from ranktrial.comparison.behaviour import JACCARD, RBO
from ranktrial.comparison.matched import Comparison, best_by_measure
from ranktrial.comparison.pairs import AllPairs
from ranktrial.comparison.segments import QueryFigures, Traffic
from ranktrial.comparison.statistics import PairedTest, Selection
from ranktrial.core.records import Json
from ranktrial.core.scores import Scores
from ranktrial.formats.json_files import FORMAT_VERSION
from ranktrial.reports.approximation import approximation_json
from ranktrial.reports.context_size import context_json
from ranktrial.reports.query_lists import Moved, accepted_losses
from ranktrial.reports.rag import answer_judge_json, moved_answers_json, spans_json
from ranktrial.reports.runs import has_other_sources, labels_json
from ranktrial.reports.verdicts import verdict_statement, verdict_text
from ranktrial.scoring.measures import Measure, parse_measure

_MOST_LISTED_QUERIES = 20


def _means_json(figures: QueryFigures, traffic: Traffic | None, segments: dict[str, dict[str, list[str]]]) -> Json:
    """Return the means of all the queries, weighted by traffic, and within each segment."""
    result: Json = {"n_queries": len(figures.qids), **figures.means()}
    if traffic:
        with_traffic = int((traffic.of(figures.qids) > 0).sum())
        result["weighted"] = {"field": traffic.field, "n_queries": with_traffic, **figures.means(traffic)}
    if segments:
        result["segments"] = {
            field: {value: _means_json(figures.among(qids), None, {}) for value, qids in groups.items()}
            for field, groups in segments.items()
        }
    return result


def behaviour_json(findings: Findings, name: str) -> Json:
    behaviour = findings.behaviour
    means = _means_json(behaviour.runs[name].figures, behaviour.traffic, behaviour.segments)
    return {**means, "zero_result_qids": behaviour.without_results(name)}


def overlap_json(findings: Findings, baseline: str, name: str) -> Json:
    behaviour, overlap = findings.behaviour, findings.behaviour.overlaps[name]
    values = {figure: overlap.by_query(figure) for figure in (JACCARD, RBO)}
    most_changed = [
        {
            **_query_json(findings, qid),
            **{figure: by_query[qid] for figure, by_query in values.items()},
            "before": list(behaviour.runs[baseline].tops[qid]),
            "after": list(behaviour.runs[name].tops[qid]),
        }
        for qid in behaviour.most_changed(name)[:_MOST_LISTED_QUERIES]
    ]
    return {**_means_json(overlap, behaviour.traffic, behaviour.segments), "most_changed": most_changed}


def worst_json(findings: Findings, name: str) -> list[Json]:
    worsened = findings.comparison.worsened(name)[:_MOST_LISTED_QUERIES] if findings.comparison else []
    return _losses_json(findings, worsened)


def _losses_json(findings: Findings, losses: Moved) -> list[Json]:
    return [{**_query_json(findings, qid), "before": old, "after": new, "delta": new - old} for qid, old, new in losses]


def _query_json(findings: Findings, qid: str) -> Json:
    traffic = findings.behaviour.traffic
    return {"qid": qid, "query": findings.text_of(qid), "traffic": traffic and traffic.by_query.get(qid, 0.0)}


def _scoring_settings(scores: Scores) -> Json:
    """Return the measures and conventions of a run. The `ks_` keys are those of mgq-retrieval-report."""
    plain = [measure for measure in map(parse_measure, scores.values) if not measure.spelling]
    result: Json = {
        f"ks_{name}": sorted(measure.k for measure in plain if measure.name == name and measure.k)
        for name in ("mrr", "ndcg", "recall")
    }
    result |= {"measures": [*scores.values, *scores.totals], "primary": next(iter(scores.values), None)}
    if scores.conventions.labels == "documents":
        conventions = ["min_relevance", "gain", "order", "queries"]
    else:
        conventions = ["labels", "min_overlap", "match", "min_rating"]
    return result | {name: getattr(scores.conventions, name) for name in conventions}


def _run_summary(findings: Findings, name: str) -> Json:
    """Return one run's figures, as metrics.json has them and as a comparison has them for each run."""
    scores = findings.scores[name]
    result: Json = {
        "run_name": name,
        "settings": _scoring_settings(scores),
        "metrics": scores.means(),
        "coverage": scores.counts(),
        "coverage_ids": {key: list(qids) for key, qids in scores.coverage.notable().items()},
        "behaviour": behaviour_json(findings, name),
    }
    if findings.spellings and findings.is_labelled:
        result["as_asked"] = {asked: result["metrics"][key] for asked, key in findings.spellings.items()}
    if findings.judged_measure:
        at_a_cutoff = str(Measure("judged", parse_measure(findings.judged_measure).k or SHOWN_HITS))
        measures = dict.fromkeys([at_a_cutoff, findings.judged_measure])
        result["judged"] = {measure: findings.judged(name, measure) for measure in measures}
    breakdown = findings.breakdown
    if breakdown.weight_field:
        result["weighted"] = {
            "field": breakdown.weight_field,
            "n_queries": breakdown.weighted_queries,
            "metrics": breakdown.weighted[name],
        }
    if breakdown.segments:
        result["segments"] = {
            field: {
                value: {"n_queries": len(segment.qids), "metrics": segment.means[name]}
                for value, segment in segments.items()
            }
            for field, segments in breakdown.segments.items()
        }
    run = findings.runs[name]
    result |= answer_judge_json(run.answers)
    if run.job:
        result |= asdict(run.job)
    return result


def _with_common_keys(findings: Findings, body: Json, run_inputs: Json) -> Json:
    """Complete a document with the keys that an evaluation, a comparison and a matrix share."""
    result = {"format_version": FORMAT_VERSION, **body}
    result |= _headline_json(findings) | spans_json(findings) | moved_answers_json(findings)
    differences = config_differences(findings.configs)
    if differences is not None:
        result["config_differences"] = differences
    if findings.recall_by_k:
        result["recall_by_k"] = context_json(findings.recall_by_k)
    if findings.approximation:
        result["approximation"] = approximation_json(findings.approximation)
    if findings.audit:
        result["audit"] = _audit_json(findings.audit)
    if findings.raters:
        result["raters"] = asdict(findings.raters)
    if findings.accepted:
        result["accepted_losses"] = _losses_json(findings, accepted_losses(findings))
    if has_other_sources(findings):
        result["labels"] = labels_json(findings)
    return result | {
        "inputs": {**run_inputs, "qrels": " + ".join(source.path for source in findings.label_inputs)},
        "input_sha256": {source.path: source.sha256 for source in findings.inputs if source.sha256},
        "gates": [asdict(gate) for gate in findings.gates],
        "warnings": findings.warnings,
        "notes": findings.notes,
    }


def _evaluation_json(findings: Findings) -> Json:
    [(name, run)] = findings.runs.items()
    body = _run_summary(findings, name) | {"provisional": findings.is_provisional}
    return _with_common_keys(findings, body, {"run": run.source.path})


def per_query_rows(scores: Scores | QueryFigures) -> Iterator[Json]:
    """Yield each query's figures, with None for those that are undefined."""
    columns = {measure: values.tolist() for measure, values in scores.columns().items()}
    for row, qid in enumerate(scores.qids):
        figures = {measure: None if math.isnan(values[row]) else values[row] for measure, values in columns.items()}
        yield {"qid": qid, **figures}


def _deltas(tests: dict[str, PairedTest]) -> dict[str, float | None]:
    return {measure: test.delta for measure, test in tests.items()}


def _significance(tests: dict[str, PairedTest]) -> Json:
    return {measure: asdict(test) for measure, test in tests.items()}


def _selection_json(findings: Findings) -> Json | None:
    """Return the verdict and the test behind it. With no labels it has the same keys, and no figures."""
    if findings.pair is None:
        return None
    selection, measure = None, None
    if audit := findings.audit:
        best = audit.candidate if (audit.as_measured.delta or 0) > 0 else audit.baseline
        selection = Selection(best, audit.as_measured.delta, audit.test, audit.verdict, audit.method)
        measure = audit.measure
    elif findings.comparison:
        selection, measure = (findings.comparison.by_traffic or findings.comparison).selection, findings.primary
    held_out = selection.held_out if selection else PairedTest(None, 0, 0, 0)
    return {
        "best": None if selection is None or findings.doubts else selection.best,
        "in_sample_delta": selection and selection.in_sample_delta,
        "held_out_delta": held_out.delta,
        "ci_low": held_out.ci_low,
        "ci_high": held_out.ci_high,
        "verdict": findings.verdict,
        "p_value": held_out.p_adjusted,
        "detectable_delta": held_out.detectable,
        "n_held_out_qids": held_out.queries,
        "measure": measure,
        "method": selection and selection.method,
        "sentence": verdict_text(findings),
        "provisional": findings.is_provisional,
        "doubts": doubts_json(findings),
        "next_commands": findings.next_commands,
    }


def doubts_json(findings: Findings) -> list[Json]:
    """Return each reason why the verdict is undecided. There is no command for runs that are only in memory."""
    command = next(iter(findings.next_commands), None)
    reasons = dict.fromkeys((doubt.kind, doubt.text) for doubt in findings.doubts)
    return [{"kind": kind, "text": text, "command": command} for kind, text in reasons]


def _headline_json(findings: Findings) -> Json:
    """Return the key `headline`, if there is a verdict."""
    statement = verdict_statement(findings)
    if statement is None or findings.pair is None:
        return {}
    headline: Json = {
        "text": statement.lead,
        "evidence": list(statement.points),
        "candidate": findings.pair[1],
        "relative_delta": None,
        "as_good": [],
    }
    if findings.doubts:
        headline["candidate"] = findings.doubts[0].candidate
    elif findings.audit:
        headline["candidate"] = findings.audit.candidate
    elif findings.comparison:
        comparison = findings.comparison.by_traffic or findings.comparison
        change = comparison.change
        headline |= {"relative_delta": change.relative(change.test.delta), "as_good": comparison.as_good_as_the_winner}
    return {"headline": headline}


def _audit_json(audit: Audit) -> Json:
    counts = {name: getattr(audit, name) for name in ("n_labels", "n_rows", "n_skipped", "n_known")}
    return {
        **{name: getattr(audit, name) for name in ("measure", "baseline", "candidate", "method", "verdict")},
        **{name: getattr(audit.test, name) for name in ("delta", "ci_low", "ci_high", "p_value")},
        "n_queries": audit.test.queries,
        **counts,
        "kappa": audit.agreement and audit.agreement.kappa,
    }


def _shared_qids(findings: Findings) -> set[str]:
    """Return the queries that every run has."""
    return set.intersection(*(set(scores.coverage.run) for scores in findings.scores.values()))


def _matching_counts(findings: Findings) -> Json:
    shared, scores = _shared_qids(findings), next(iter(findings.scores.values()))
    return {
        "n_shared_qids": len(shared),
        "n_matched_evaluable_qids": len(scores.qids),
        "n_shared_without_positive_qrels": len(shared - set(scores.coverage.positive)),
    }


def _unshared_qids(findings: Findings) -> dict[str, list[str]]:
    """Return each run's queries that some other run lacks."""
    shared = _shared_qids(findings)
    return {name: [qid for qid in scores.coverage.run if qid not in shared] for name, scores in findings.scores.items()}


def _comparison_settings(findings: Findings, baseline: str) -> Json:
    settings, comparison = _scoring_settings(findings.scores[baseline]), findings.comparison
    if comparison is None:
        return settings
    moved = comparison.movements[comparison.challenger]
    test = "randomisation" if comparison.is_randomised else "t"
    return {**settings, "k_rank": moved.k_rank, "k_recall": moved.k_recall, "test": test}


def _comparison_json(findings: Findings, baseline: str, candidate: str) -> Json:
    names, comparison = {"baseline": baseline, "candidate": candidate}, findings.comparison
    tests = comparison.tests[candidate] if comparison else {}
    only = {f"{role}_only_qids": _unshared_qids(findings)[name] for role, name in names.items()}
    body = {
        **{role: _run_summary(findings, name) for role, name in names.items()},
        "deltas": _deltas(tests),
        "significance": _significance(tests),
        "selection": _selection_json(findings),
        "diagnostics": comparison.movements[candidate].summary() if comparison else {},
        "overlap": overlap_json(findings, baseline, candidate),
        "worst_queries": worst_json(findings, candidate),
        "coverage": {
            **{f"n_{role}_qids": len(findings.scores[name].coverage.run) for role, name in names.items()},
            **{f"n_{key}": len(qids) for key, qids in only.items()},
            **_matching_counts(findings),
        },
        "coverage_ids": only,
        "settings": _comparison_settings(findings, baseline),
    }
    return _with_common_keys(
        findings, body, {f"{role}_run": findings.runs[name].source.path for role, name in names.items()}
    )


def _matrix_json(findings: Findings) -> Json:
    """Return matrix.json. A sweep in which only one job finished has one run and no comparison."""
    comparison = findings.comparison
    baseline = findings.pair[0] if findings.pair else next(iter(findings.runs))
    scores = findings.scores[baseline]
    tests, movements = (comparison.tests, comparison.movements) if comparison else ({}, {})
    not_shared = _unshared_qids(findings)
    body: Json = {
        "baseline": baseline,
        "run_order": list(findings.runs),
        "metric_keys": findings.measures,
        "runs": {name: _run_summary(findings, name) for name in findings.runs},
        "deltas_vs_baseline": {name: _deltas(by_measure) for name, by_measure in tests.items()},
        "diagnostics_vs_baseline": {name: moved.summary() for name, moved in movements.items()},
        "significance": {name: _significance(by_measure) for name, by_measure in tests.items()},
        "best_by_metric": {
            measure: {"run_name": name, "value": value}
            for measure, (name, value) in best_by_measure(findings.scores).items()
        },
        "overlap": {name: overlap_json(findings, baseline, name) for name in findings.behaviour.overlaps},
        "worst_queries": {name: worst_json(findings, name) for name in tests},
        "selection": _selection_json(findings),
        "settings": _comparison_settings(findings, baseline),
        "coverage": {
            "n_input_runs": len(findings.runs),
            "n_positive_qrels_qids": len(scores.coverage.positive),
            "n_qids_not_shared_by_run": {name: len(qids) for name, qids in not_shared.items()},
            **_matching_counts(findings),
        },
        "coverage_ids": {"not_shared_by_run": not_shared},
        "failed": findings.failures,
    }
    if findings.pairs:
        body["pairs"] = list(_pair_rows(findings.pairs))
        body["settings"]["correction"] = findings.pairs.correction
    return _with_common_keys(findings, body, {"runs": {name: run.source.path for name, run in findings.runs.items()}})


def _pair_rows(pairs: AllPairs) -> Iterator[Json]:
    for pair in pairs.tests:
        figures = {key: getattr(pair.test, key) for key in ("delta", "ci_low", "ci_high", "p_value", "p_adjusted")}
        doubt = pairs.doubts.get(pair.lead) if pair.lead else None
        better = pair.lead[0] if pair.lead and not doubt else None
        yield {"a": pair.a, "b": pair.b, "measure": pair.measure, **figures, "better": better, "doubt": doubt}


def pairwise_rows(comparison: Comparison) -> Iterator[Json]:
    """Yield each candidate's changes from the baseline, for pairwise_deltas.jsonl."""
    for name, moved in comparison.movements.items():
        yield {
            "baseline": comparison.baseline,
            "candidate": name,
            "deltas": _deltas(comparison.tests[name]),
            "diagnostics": moved.summary(),
        }


def document(findings: Findings) -> Json:
    """Return the content of metrics.json, comparison.json or matrix.json, whichever the findings call for."""
    if findings.kind == "matrix":
        return _matrix_json(findings)
    return _comparison_json(findings, *findings.pair) if findings.pair else _evaluation_json(findings)
