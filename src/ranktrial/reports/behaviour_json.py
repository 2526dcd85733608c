"""The JSON keys that cover every query that was asked, and those that list single queries. They must not change."""

from ranktrial.analysis.findings import Findings
from ranktrial.comparison.overlap import JACCARD, RBO
from ranktrial.comparison.query_figures import QueryFigures, Traffic
from ranktrial.core.records import Json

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
            "before": behaviour.runs[baseline].tops[qid],
            "after": behaviour.runs[name].tops[qid],
        }
        for qid in behaviour.most_changed(name)[:_MOST_LISTED_QUERIES]
    ]
    return {**_means_json(overlap, behaviour.traffic, behaviour.segments), "most_changed": most_changed}


def worst_json(findings: Findings, name: str) -> list[Json]:
    worsened = findings.comparison.worsened(name)[:_MOST_LISTED_QUERIES] if findings.comparison else []
    return [
        {**_query_json(findings, qid), "before": old, "after": new, "delta": new - old} for qid, old, new in worsened
    ]


def _query_json(findings: Findings, qid: str) -> Json:
    traffic = findings.behaviour.traffic
    return {"qid": qid, "query": findings.text_of(qid), "traffic": traffic and traffic.by_query.get(qid, 0.0)}
