"""Warnings of a verdict that is right by its measure, and may still mislead."""

import re
from statistics import fmean

import numpy as np

from ranktrial.analysis.findings import Findings, ScoredRun
from ranktrial.comparison.matched import Comparison
from ranktrial.comparison.segments import Breakdown
from ranktrial.comparison.selection import NO_DIFFERENCE
from ranktrial.comparison.statistics import FEWEST_FOR_SIGNS, paired_test
from ranktrial.comparison.unjudged import reversal_warning
from ranktrial.core.scores import IOU, mean_of
from ranktrial.errors import some_of
from ranktrial.scoring.measures import parse_measure
from ranktrial.scoring.span_matches import spans_of
from ranktrial.scoring.spans import span_value

_MUCH_LONGER = 1.5


def verdict_doubts(
    findings: Findings, comparison: Comparison, breakdown: Breakdown, is_audited: bool
) -> list[str | None]:
    doubts = [reversal_warning(comparison), _traffic_warning(comparison, breakdown), _few_warning(comparison)]
    doubts = [] if is_audited else [*doubts, *_own_judge_warnings(findings)]
    return [*doubts, _more_text_warning(findings.runs, comparison), _less_true_text_warning(findings.runs, comparison)]


def _own_judge_warnings(findings: Findings) -> list[str]:
    sources = {one.source for graded in findings.labels.model_grades.values() for one in graded.values()}
    warnings = []
    for source in sorted(sources):
        judge = _bare_name(source.partition(":")[2])
        if names := [name for name, run in findings.runs.items() if judge in map(_bare_name, run.rerankers)]:
            warnings.append(
                f"{source} is both the judge and the reranker of {some_of(names, 2)}. A judge calls its own order "
                "better, even where people find it worse: trust no verdict before an audit."
            )
    return warnings


def _bare_name(model: str) -> str:
    """Reduce a model's name, so that it is the same with or without its maker's name and however it is spelt."""
    return re.sub(r"[\W_]", "", model.rpartition("/")[2]).lower()


def _more_text_warning(runs: dict[str, ScoredRun], comparison: Comparison) -> str | None:
    measure = parse_measure(comparison.primary)
    if not measure.k or measure.name == "char_precision" or any(run.spans is None for run in runs.values()):
        return None
    lengths = {
        name: fmean([span.length for qid in s.qids for span in spans_of(s.lists[qid].top[: measure.k])] or [0])
        for name, s in comparison.runs.items()
    }
    short, long = min(lengths, key=lengths.__getitem__), max(lengths, key=lengths.__getitem__)
    if not lengths[long] >= _MUCH_LONGER * lengths[short] > 0:
        return None
    return (
        f"The hits of {long} are {lengths[long] / lengths[short]:.1f} times as long as those of {short}, which favours "
        f"it on {measure}. A budget gives each the same amount of text: "
        "metrics=rag_budget, or --measures recall@4000chars."
    )


def _less_true_text_warning(runs: dict[str, ScoredRun], comparison: Comparison) -> str | None:
    """Warn of a gain with less true text. Small chunks find a long span by a corner, and many fit in a budget."""
    primary, verdict = parse_measure(comparison.primary), comparison.selection.verdict
    if verdict == NO_DIFFERENCE or not primary.definition.spans_as_documents:
        return None
    names = [comparison.challenger, comparison.baseline][:: 1 if verdict == "better" else -1]
    measure, shares = primary._replace(name="char_recall"), []
    for name in names:
        if (spans := runs[name].spans) is None or comparison.runs[name].conventions.match != IOU:
            return None
        hits = {qid: spans_of(comparison.runs[name].lists[qid].top) for qid in comparison.qids}
        shares.append([span_value(spans.matcher, measure, q, spans.matcher.seen_by(measure, hits[q])) for q in hits])
    test = paired_test(np.subtract(shares[0], shares[1]))
    if not test.significant or (test.delta or 0) > 0:
        return None
    winner, loser = (f"{mean_of(np.array(values)):.4f}" for values in shares)
    return (
        f"{names[0]} wins on {primary}, but retrieves less of the true text: {measure} is {winner}, against {loser} "
        f"for {names[1]}. A small overlap counts as finding a span. If an answer needs all of it, make {measure} the "
        "primary measure, or set metrics.match=contains or --match contains."
    )


def _few_warning(comparison: Comparison) -> str | None:
    selection = comparison.selection
    test = (
        selection.held_out
        if selection.verdict == "better"
        else comparison.tests[comparison.challenger][comparison.primary]
    )
    if selection.verdict == NO_DIFFERENCE or (moved := test.wins + test.losses) >= FEWEST_FOR_SIGNS:
        return None
    return (
        f"The verdict rests on only {moved} queries that changed. So few all move one way by chance "
        f"one time in {2 ** (moved - 1)}. Add queries before you rely on it."
    )


def _traffic_warning(comparison: Comparison, breakdown: Breakdown) -> str | None:
    if breakdown.weight_field is None or comparison.selection.verdict == NO_DIFFERENCE:
        return None
    name, measure = comparison.challenger, comparison.primary
    after, before = breakdown.weighted[name][measure], breakdown.weighted[comparison.baseline][measure]
    if after is None or before is None or (after - before) * (comparison.tests[name][measure].delta or 0) >= 0:
        return None
    return f"Weighted by {breakdown.weight_field}, {measure} of {name} moves the other way: {after - before:+.4f}."
