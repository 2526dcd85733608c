"""Why a comparison cannot carry a verdict, though its figures are right."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, permutations
from typing import Any

import numpy as np

from ranktrial.analysis.findings import SHOWN_HITS, Findings
from ranktrial.analysis.span_doubts import span_doubts
from ranktrial.comparison.audit import verdict_of
from ranktrial.comparison.doubts import (
    PoolBias,
    by_traffic,
    grading_gaps,
    missing_queries,
    pool_bias,
    traffic_contradicts,
    with_only_labels,
    with_zeros,
)
from ranktrial.comparison.matched import (
    CONVENTIONS,
    MISSING_QUERIES,
    OWN_JUDGE,
    TRAFFIC,
    UNJUDGED,
    Comparison,
    Doubt,
    common_qids,
)
from ranktrial.comparison.pairs import AllPairs
from ranktrial.comparison.segments import Traffic, weighted_mean
from ranktrial.comparison.statistics import NO_DIFFERENCE, Selection, paired_test
from ranktrial.core.labels import CLICKS
from ranktrial.core.scores import Scores
from ranktrial.core.warnings import note, quietly
from ranktrial.errors import counted, some_of
from ranktrial.scoring.measures import direction, parse_measure


def with_doubts(findings: Findings, is_weighted: bool) -> Findings:
    """Add the doubts about each candidate. With `is_weighted`, traffic decides where it contradicts the plain mean."""
    comparison, traffic = findings.comparison, findings.behaviour.traffic
    assert comparison is not None
    doubts = [*_about_conventions(comparison), *_about_missing_queries(findings, comparison)]
    for name in comparison.tests:
        doubts += _about_candidate(findings, comparison, name)
    comparison = replace(comparison, doubts=doubts)
    if is_weighted and traffic:
        is_contradicted = any(doubt.kind == TRAFFIC for doubt in comparison.deciding_doubts)
        weighted = by_traffic(comparison, _all_scores(findings), traffic) if is_contradicted else None
        if weighted or not is_contradicted:
            others = [doubt for doubt in doubts if doubt.kind != TRAFFIC]
            comparison = replace(comparison, doubts=others, by_traffic=weighted)
    return replace(findings, comparison=comparison)


def _about_candidate(findings: Findings, comparison: Comparison, name: str) -> Iterator[Doubt]:
    yield from list(_about_unjudged_hits(findings, comparison, name)) or _about_gaps(findings, comparison, name)
    yield from _about_clicks(findings, comparison, name)
    yield from span_doubts(findings, comparison, name)
    yield from _about_the_judge(findings, comparison, name)
    yield from _about_traffic(findings, comparison, name)


def with_doubts_about_pairs(findings: Findings, pairs: AllPairs) -> AllPairs:
    """Add what would leave a verdict undecided if the two runs of a significant pair were compared alone."""
    comparison = findings.comparison
    assert comparison is not None
    primary, runs = comparison.primary, comparison.runs
    some_are_left_out = bool(missing_queries(_all_scores(findings)))
    doubts = {}
    for (winner, loser), measures in pairs.leads().items():
        test = paired_test(runs[winner].values[primary] - runs[loser].values[primary], direction(primary))
        alone = replace(
            comparison,
            baseline=loser,
            runs={name: runs[name] for name in (loser, winner)},
            tests={winner: {primary: test}},
            selection=Selection(winner, test.delta, test, "better", "direct"),
        )
        left_out = _about_queries_left_out(findings, measures, winner, loser) if some_are_left_out else ()
        found = chain(left_out, _about_conventions(alone), _about_candidate(findings, alone, winner))
        with quietly():  # The comparison with the baseline gave the same warnings.
            if doubt := next(found, None):
                doubts[winner, loser] = doubt.text
    return replace(pairs, doubts=doubts)


def _about_queries_left_out(findings: Findings, measures: list[str], winner: str, loser: str) -> Iterator[Doubt]:
    """Doubt a lead on the matched queries that is gone on all those of the two runs, with 0 for those a file lacks."""
    assert findings.comparison is not None
    runs = {name: findings.runs[name].scores for name in (winner, loser)}
    missing = missing_queries(runs)
    filled = [scores.with_zeros_for(missing.get(name, ())) for name, scores in runs.items()]
    ahead, behind = (scores.on(common_qids(filled)) for scores in filled)
    for measure in measures:
        test = paired_test(ahead.values[measure] - behind.values[measure], direction(measure), findings.comparison.test)
        if not (test.significant and (test.delta or 0) * direction(measure) > 0):
            lacking = max(missing, key=lambda name: len(missing[name]), default=None)
            on_all = f"{winner} does not beat {loser} once the queries that another run lacks are counted."
            yield Doubt(MISSING_QUERIES, winner, _lacks_text(lacking, missing[lacking]) if lacking else on_all)


def with_doubts_about_audit(findings: Findings) -> Findings:
    """Add what an audit leaves open. It corrects the labels, but ignores traffic and the queries that a file lacks."""
    audit, traffic = findings.audit, findings.behaviour.traffic
    assert audit is not None
    differences, doubts = np.array(list(audit.differences.values())), []
    pair = {name: findings.runs[name].scores for name in (audit.baseline, audit.candidate)}
    unaudited = {qid for scores in pair.values() for qid in scores.asked}.difference(audit.differences)
    for (name, scores), sign in zip(pair.items(), (1, -1), strict=True):
        lacking = [] if scores.coverage.asked_is_known else sorted(unaudited.difference(scores.asked))
        # Finding nothing is taken to cost as much as the largest difference that the audit saw.
        with_losses = np.append(differences, np.full(len(lacking), sign * np.abs(differences).max()))
        if verdict_of(paired_test(with_losses)) != verdict_of(paired_test(differences)):
            doubts.append(Doubt(MISSING_QUERIES, audit.candidate, _lacks_text(name, lacking), depth=SHOWN_HITS))
    if traffic and audit.verdict != NO_DIFFERENCE:
        change, weighted = float(differences.mean()), weighted_mean(differences, traffic.of(audit.differences))
        if traffic_contradicts(change, weighted):
            text = _traffic_text(audit.candidate, f"the audited {audit.measure}", change, weighted or 0, traffic)
            doubts.append(Doubt(TRAFFIC, audit.candidate, text, depth=SHOWN_HITS))
    return replace(findings, audit=replace(audit, doubts=doubts))


def with_doubts_about_gates(findings: Findings, rated: Findings) -> Findings:
    """Add what still favours one run in `rated`, the comparison on the labels with an audit's ratings merged in.

    A sample corrects few of the labels. A judge's liking for its own order is doubted only if the audit sees a fall.
    """
    audit = findings.audit
    assert audit is not None
    if rated.comparison is None:
        return findings
    doubts = list(_about_unjudged_hits(rated, rated.comparison, audit.candidate, is_unconfirmed=True))
    doubts += _about_clicks(rated, rated.comparison, audit.candidate)
    if sum(audit.differences.values()) < 0:
        doubts += _about_the_judge(rated, rated.comparison, audit.candidate)
    return replace(findings, audit=replace(audit, gate_doubts=doubts))


def _all_scores(findings: Findings) -> dict[str, Scores]:
    return {name: run.scores for name, run in findings.runs.items()}


def bias_towards(findings: Findings, favoured: str, other: str) -> PoolBias | None:
    """Return how far the labels favour one compared run over another, if they do."""
    if findings.labels.are_truth:
        return None
    scores = findings.scores[favoured]
    all_positive = all(label > 0 for qid in scores.qids for label in scores.lists[qid].labels)
    # Clicks label whatever was shown, however high its grade.
    only_relevant = all_positive and CLICKS not in findings.unconfirmed_sources
    return pool_bias(scores, findings.scores[other], findings.primary, only_relevant)


def _about_unjudged_hits(
    findings: Findings, comparison: Comparison, name: str, is_unconfirmed: bool = False
) -> Iterator[Doubt]:
    """Doubt a lead that the labels may explain, and a tie in which they may hide the candidate's loss.

    A lead `is_unconfirmed` if an audit did not find it. Any bias towards the leader may then explain it.
    """
    leader = comparison.leader(name)
    favoured, other = (comparison.baseline, name) if leader == comparison.baseline else (name, comparison.baseline)
    bias = bias_towards(findings, favoured, other)
    if bias is None:
        return
    if (is_unconfirmed or bias.may_explain_a_lead) if leader else bias.may_hide_a_loss:
        text = (
            f"The labels favour {favoured}: where the top {bias.depth} hits differ, "
            f"{bias.favoured_share:.0%} of its hits are judged, and only {bias.other_share:.0%} of those of {other}."
        )
        yield Doubt(UNJUDGED, name, text, depth=bias.depth)


def _about_gaps(findings: Findings, comparison: Comparison, name: str) -> Iterator[Doubt]:
    """Doubt a verdict that would change if the hits that a judge left ungraded were as good as the others."""
    baseline, candidate = findings.scores[comparison.baseline], findings.scores[name]
    gaps = grading_gaps(baseline, candidate, findings.primary, findings.labels.model_grades)
    verdict = {name: "better", comparison.baseline: "worse", None: NO_DIFFERENCE}[comparison.leader(name)]
    if gaps and verdict_of(gaps.as_usual) not in (verdict, verdict_of(gaps.as_zeros)):
        text = (
            f"The judge gave no grade for {counted(gaps.n_hits, 'hit')} in the top {gaps.depth}, "
            f"and the verdict on {name} changes if they are as good as the others."
        )
        yield Doubt(UNJUDGED, name, text, depth=gaps.depth)


def _about_clicks(findings: Findings, comparison: Comparison, name: str) -> Iterator[Doubt]:
    """Doubt any verdict for which one run's hits were rated, and the other's have only labels from clicks."""
    if CLICKS not in findings.unconfirmed_sources:
        return
    rated = findings.labels.rated()
    scores = {run: with_only_labels(findings.scores[run], rated) for run in (name, comparison.baseline)}
    for one, other in permutations(scores):
        if bias := pool_bias(scores[one], scores[other], findings.primary, only_relevant_are_listed=False):
            text = (
                f"Where the top {bias.depth} hits differ, {bias.favoured_share:.0%} of those of {one} are rated and "
                f"{bias.other_share:.0%} of those of {other}, and the rest have only clicks or no label."
            )
            yield Doubt(UNJUDGED, name, text, depth=bias.depth)


def _about_the_judge(findings: Findings, comparison: Comparison, name: str) -> Iterator[Doubt]:
    """Doubt the lead of a run that its own judge reranked. A judge prefers its own order, even where people do not."""
    leader = comparison.leader(name)
    if leader is None:
        return
    sources = {one.source for graded in findings.labels.model_grades.values() for one in graded.values()}
    rerankers = set(map(_bare_name, findings.runs[leader].rerankers))
    for source in sorted(sources):
        if _bare_name(source.partition(":")[2]) in rerankers:
            yield Doubt(OWN_JUDGE, name, f"The judge, {source}, also reranked {leader}, and prefers its own order.")


def _bare_name(model: str) -> str:
    """Reduce a model's name, so that it is the same with or without its maker's name and however it is spelt."""
    return re.sub(r"[\W_]", "", model.rpartition("/")[2]).lower()


def _about_missing_queries(findings: Findings, comparison: Comparison) -> Iterator[Doubt]:
    """Doubt every candidate if zeros would change the verdict, since all are compared on the same queries."""
    runs = _all_scores(findings)
    missing = missing_queries(runs)
    if not missing:
        return
    measured, filled = comparison.selection, with_zeros(comparison, runs, missing).selection
    if filled.verdict == measured.verdict and (filled.verdict != "better" or filled.best == measured.best):
        return
    lacking = max(missing, key=lambda name: len(missing[name]))
    yield from (Doubt(MISSING_QUERIES, name, _lacks_text(lacking, missing[lacking])) for name in comparison.tests)


def _lacks_text(name: str, qids: list[str]) -> str:
    queries = f"{counted(len(qids), 'query', 'queries')} ({some_of(qids, 3)})"
    return f"The file of {name} lacks {queries}, and the verdict changes if it found nothing for them."


def _about_traffic(findings: Findings, comparison: Comparison, name: str) -> Iterator[Doubt]:
    """Doubt a change that traffic contradicts. The busiest queries count even where they were not held out."""
    traffic, measure, runs = findings.behaviour.traffic, comparison.primary, _all_scores(findings)
    if traffic is None or comparison.leader(name) is None:
        return
    qids = common_qids(runs.values())
    before, after = (runs[run].on(qids).values[measure] for run in (comparison.baseline, name))
    change, weighted = comparison.tests[name][measure].delta or 0, weighted_mean(after - before, traffic.of(qids))
    if traffic_contradicts(change, weighted):
        yield Doubt(TRAFFIC, name, _traffic_text(name, measure, change, weighted or 0, traffic))


def _traffic_text(name: str, measure: str, change: float, weighted: float, traffic: Traffic) -> str:
    return (
        f"With {name}, {measure} changes by {change:+.4f} over the queries, "
        f"but by {weighted:+.4f} when they are weighted by {traffic.field}."
    )


def _about_conventions(comparison: Comparison) -> Iterator[Doubt]:
    """Doubt a job of a sweep whose primary measure means something else than the baseline's."""
    measure = parse_measure(comparison.primary)
    # A graded measure has no threshold of relevance, and a binary one has no gain.
    idle: dict[str, Any] = {"min_relevance": None} if measure.definition.graded else {"gain": "linear"}
    meaning = {name: replace(measure.under(run.conventions), **idle) for name, run in comparison.runs.items()}
    for name in comparison.tests:
        if meaning[name] != meaning[comparison.baseline]:
            yield Doubt(CONVENTIONS, name, f"The conventions of {measure} differ between {name} and the baseline.")
    if len({run.conventions for run in comparison.runs.values()}) > 1:
        note("The runs were scored under different conventions, so a difference in a measure may come from those.")
