"""The wording of a verdict: one plain sentence, the evidence for it, and how far to trust it.

The terminal, Markdown, the page and the JSON all use these words. A new verdict is a new row in `WORDINGS`.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from ranktrial.analysis.doubts import bias_towards
from ranktrial.analysis.findings import Audit, Findings
from ranktrial.analysis.next_steps import pairs_to_rate
from ranktrial.comparison.behaviour import CHANGED, ZERO_AFTER, ZERO_BEFORE
from ranktrial.comparison.matched import (
    CONVENTIONS,
    MEASURE,
    MISSING_QUERIES,
    OWN_JUDGE,
    TRAFFIC,
    UNJUDGED,
    Change,
    Comparison,
)
from ranktrial.comparison.statistics import (
    ALPHA,
    FEWEST_CHANGES,
    NO_DIFFERENCE,
    POWER,
    UNDECIDED,
    PairedTest,
    Selection,
)
from ranktrial.core.labels import ANSWERS, CLICKS, MODEL, QUESTIONS
from ranktrial.errors import counted, some_of
from ranktrial.reports.blocks import figure, format_p, meaning_of, percent, signed, tone_of
from ranktrial.reports.runs import Namer, agreement_text
from ranktrial.scoring.measures import ZERO_RESULTS


@dataclass(frozen=True)
class Wording:
    badge: str
    """The few words at the top of the page."""
    tone: str
    """`good`, `bad`, `flat` or `warn`."""
    claim: str
    """The start of the first sentence, as it would read in the middle of one."""


WORDINGS = {
    "better": Wording("Better", "good", "{candidate} is better than {baseline}"),
    "worse": Wording("Worse", "bad", "{candidate} is worse than {baseline}"),
    NO_DIFFERENCE: Wording(
        "No detectable difference", "flat", "no detectable difference between {candidate} and {baseline}"
    ),
    UNDECIDED: Wording("Undecided", "warn", "it is undecided whether {candidate} is better than {baseline}"),
}
_REMEDIES = {
    UNJUDGED: "have people rate {hits}",
    OWN_JUDGE: "have people audit a sample of the hits, or use another judge",
    MISSING_QUERIES: "count those queries as 0, or give --query-file with the queries that were asked",
    TRAFFIC: "let traffic decide with --weighted, or fix the loss on the busiest queries",
    MEASURE: "compare them by {measure}",
    CONVENTIONS: "score the runs alike",
}


@dataclass(frozen=True)
class Statement:
    lead: str
    """The first sentence, which is the one that gets quoted."""
    points: Sequence[str] = ()
    badge: str = "No verdict"
    tone: str = "flat"

    def __str__(self) -> str:
        return " ".join([self.lead, *self.points])

    def adding(self, *points: str) -> "Statement":
        """Return the statement with further points, less any that are empty."""
        return replace(self, points=[*self.points, *filter(None, points)])


def comparison_statement(comparison: Comparison, name: Namer = str) -> Statement:
    """Word the verdict on a baseline and one or more candidates."""
    selection, change, measure = comparison.selection, comparison.change, comparison.label(comparison.primary)
    candidate, baseline = name(comparison.challenger), name(comparison.baseline)
    verdict, candidates = selection.verdict, len(comparison.tests)
    if comparison.tests[comparison.challenger][comparison.primary].p_value is None:
        return _too_few_queries(measure)
    if comparison.is_all_zero:
        lead = f"No verdict: every run scores 0 on {measure}."
        return Statement(lead, ["Check the warnings, and that the labels use the same ids as the runs."])
    if candidates == 1 and (change.is_held_out or not selection.unseen):
        return _two_runs_statement(candidate, baseline, measure, verdict, change)

    moves = _rise_or_fall(measure, change)
    means = _means_point(change, measure, f" with the baseline, {baseline},")
    if verdict == "worse":
        lead = f"Every candidate is worse than the baseline: with the closest, {candidate}, {moves}."
        return _statement(verdict, lead, [means, _significance_point(change.test, candidates)])
    if verdict == NO_DIFFERENCE and selection.best == comparison.baseline:
        seen = " on the queries that were not held out" if selection.unseen else ""
        on_all = " on all queries" if selection.unseen else ""
        lead = f"No detectable gain: the baseline is itself the best of {candidates + 1} runs{seen}."
        closest = f"With the closest candidate{on_all}, {candidate}, {moves}."
        significance = _significance_point(change.test, candidates)
        return _statement(verdict, lead, [closest, means, significance, *_power_points(change.test, change)])

    tested = selection.held_out
    if change.is_held_out:
        evidence = [means, _significance_point(tested)]
    else:
        evidence = [means, _cross_validation_point(tested, f"{candidates} candidates")]
    if verdict == NO_DIFFERENCE:
        best = f"with the best of {candidates} candidates, {candidate}"
        lead = f"No detectable difference from the baseline: {best}, {moves}"
        return _concluded(verdict, lead, change, tested, [*evidence, *_one_by_one_points(comparison)])
    lead = f"{_claim(candidate, 'the baseline', verdict)}: {moves}"
    return _concluded(verdict, lead, change, tested, [*evidence, *_runner_up_points(comparison, name)])


def best_so_far_statement(selection: Selection, change: Change, newest: str, measure: str, earlier: int) -> Statement:
    """Word the verdict on a history's newest job. `change` is the measured one, since the best earlier job."""
    tested, verdict = selection.held_out, selection.verdict
    if tested.p_value is None:
        return _too_few_queries(measure)
    if selection.method == "direct":
        return _two_runs_statement(newest, selection.best, measure, verdict, change)
    lead = f"{_claim(newest, selection.best, verdict)}: {_rise_or_fall(measure, change)}"
    evidence = [_means_point(change, measure), _cross_validation_point(tested, f"{earlier} earlier jobs")]
    return _concluded(verdict, lead, change, tested, evidence)


def audit_statement(audit: Audit, name: Namer = str) -> Statement:
    """Word an audit's verdict. It has no relative gain: a sample shows how two runs differ, not how good either is."""
    change, test = Change(None, None, audit.as_measured), audit.deciding_test
    candidate = name(audit.candidate) if audit.method == "direct" else f"the best candidate, {name(audit.candidate)},"
    claim = WORDINGS[audit.verdict].claim.format(candidate=candidate, baseline=name(audit.baseline))
    lead = f"Audited: {claim}: {_rise_or_fall(audit.measure, change)}"
    ratings, queries = counted(audit.n_labels, "rating"), _tested_queries(test, is_held_out=audit.method == "holdout")
    points = [f"{ratings} by people put the change at {signed(change.test.delta)}, on {queries}."]
    if audit.method == "cross_validation" and test is audit.test:
        points.append(_cross_validation_point(test, "the candidates"))
    else:
        points.append(_significance_point(test))
    if audit.verdict != NO_DIFFERENCE:
        return _statement(audit.verdict, f"{lead}.", points)
    if test.detectable and not test.significant:
        points += _power_points(test, change)
    return _statement(audit.verdict, lead + _could_be_chance(change), points)


def _statement(verdict: str, lead: str, points: Sequence[str]) -> Statement:
    return Statement(lead, points, WORDINGS[verdict].badge, WORDINGS[verdict].tone)


def _too_few_queries(measure: str) -> Statement:
    return Statement(f"No verdict: {measure} is known on fewer than two matched queries.")


def _two_runs_statement(candidate: str, baseline: str, measure: str, verdict: str, change: Change) -> Statement:
    lead = f"{_claim(candidate, baseline, verdict)}: {_rise_or_fall(measure, change)}"
    evidence = [_means_point(change, measure), _significance_point(change.test)]
    return _concluded(verdict, lead, change, change.test, evidence)


def _concluded(verdict: str, lead: str, change: Change, tested: PairedTest, evidence: list[str]) -> Statement:
    """End the first sentence with its caveat. `tested` is the test on which the verdict rests."""
    if verdict == NO_DIFFERENCE:
        return _statement(verdict, lead + _could_be_chance(change), [*evidence, *_power_points(tested, change)])
    # Picking the best run inflates its measured gain, and the first sentence may be quoted without the others.
    measured, expected = change.test.delta or 0, tested.delta or 0
    if abs(expected) < abs(measured) and _size(expected, change) != _size(measured, change):
        lead += f", but expect {_size(expected, change)} on new queries"
    return _statement(verdict, f"{lead}.", evidence)


def _claim(candidate: str, baseline: str, verdict: str) -> str:
    """Return a verdict's claim as the start of a sentence. A run's name keeps its case."""
    claim = WORDINGS[verdict].claim
    return (claim[0].upper() + claim[1:]).format(candidate=candidate, baseline=baseline)


def _size(delta: float, change: Change) -> str:
    """Write the size of a change as a percentage of the baseline or, where there is none, as a difference."""
    relative = change.relative(delta)
    return figure(abs(delta)) if relative is None else percent(abs(relative))


def _rise_or_fall(measure: str, change: Change) -> str:
    delta = change.test.delta
    if not delta:
        return f"{measure} is unchanged"
    return f"{measure} {'rises' if delta > 0 else 'falls'} by {_size(delta, change)}"


def _could_be_chance(change: Change) -> str:
    return ", which could be chance." if change.test.delta else "."


def _tested_queries(test: PairedTest, is_held_out: bool) -> str:
    return counted(test.queries, *(("held-out query", "held-out queries") if is_held_out else ("query", "queries")))


def _means_point(change: Change, measure: str, whose: str = "", to_whom: str = "") -> str:
    test = change.test
    return (
        f"On {_tested_queries(test, change.is_held_out)}, {measure} goes from {figure(change.before)}{whose} "
        f"to {figure(change.after)}{to_whom} ({signed(test.delta)}): {test.wins:,} better, {test.losses:,} worse."
    )


def _p_clause(test: PairedTest) -> str:
    text = format_p(test.p_adjusted)
    return f"p < {text[1:]}" if text.startswith("<") else f"p = {text}"


def _p_value_sentence(test: PairedTest, candidates: int = 1) -> str:
    corrected = f", corrected for {candidates} candidates" if candidates > 1 else ""
    return (
        f"The chance of so large a change by luck alone is {_p_clause(test)}{corrected}; under {ALPHA} is significant."
    )


def _interval_clause(test: PairedTest) -> str:
    return f"likely between {signed(test.ci_low)} and {signed(test.ci_high)} ({1 - ALPHA:.0%} confidence interval)"


def _significance_point(test: PairedTest, candidates: int = 1) -> str:
    if test.p_adjusted is None:
        return "That is too few queries to test."
    interval = "" if test.ci_low is None else f"The true change is {_interval_clause(test)}. "
    return interval + _p_value_sentence(test, candidates)


def _cross_validation_point(test: PairedTest, picked_from: str) -> str:
    interval = "" if test.ci_low is None else f", {_interval_clause(test)}"
    return (
        f"The best of {picked_from} may be ahead by luck. Cross-validation corrects for that: "
        f"on new queries, expect {signed(test.delta)}{interval}. {_p_value_sentence(test)}"
    )


def _one_by_one_points(comparison: Comparison) -> Iterator[str]:
    """Explain a verdict of no difference that the table of candidates seems to contradict."""
    tests = (by_measure[comparison.primary] for by_measure in comparison.tests.values())
    ahead = sum(test.significant and tone_of(test.delta, comparison.primary) == "good" for test in tests)
    if ahead:
        yield (
            f"Tested one by one on all queries, {counted(ahead, 'candidate is', 'candidates are')} significantly "
            "better. The verdict is stricter: the best on some queries must also be better on the others."
        )


def _runner_up_points(comparison: Comparison, name: Namer) -> Iterator[str]:
    """Say whether the winner, if there is one, significantly beats the other candidates."""
    leads = {run: lead for run, lead in comparison.selection.leads.items() if not comparison.is_in_doubt(run)}
    as_good = [run for run in comparison.as_good_as_the_winner if run in leads]
    if not leads:
        return
    runner_up = next(iter(leads))
    closest = as_good[0] if as_good else runner_up
    p_value = _p_clause(leads[closest])
    rival = f"{name(closest)} ({p_value})"
    if closest == runner_up:
        rival = f"the runner-up, {rival}"
    beats_several = len(leads) > 1 and not comparison.doubts
    if not as_good:
        yield f"It also beats {rival}, and every other candidate." if beats_several else f"It also beats {rival}."
    elif leads[closest].significant:
        yield f"On these queries, {name(closest)} does even better ({p_value})."
    else:
        others = [name(run) for run in as_good[1:3]]
        if len(as_good) > 3:
            others.append(f"{len(as_good) - 3:,} more")
        also = f", or from {', '.join(others)}" if others else ""
        yield f"It cannot be distinguished from {rival}{also}."


def _power_points(test: PairedTest, change: Change) -> Iterator[str]:
    """Say why the test could find no difference, or else how large a difference it may have missed."""
    if test.p_value is None:
        return
    moved = change.test.wins + change.test.losses
    if not moved:
        yield "Every query scores the same."
    elif moved < FEWEST_CHANGES:
        changed = counted(moved, "query", "queries")
        yield f"Only {changed} changed, and it takes at least {FEWEST_CHANGES} to distinguish a change from chance."
    elif test.detectable:
        relative = change.relative(test.detectable)
        share = "" if relative is None else f" ({percent(relative)})"
        yield (
            f"The minimum detectable effect is {figure(test.detectable)}{share} at {POWER:.0%} power: "
            "this many queries could well miss a smaller true change."
        )


_WHY_PROVISIONAL = {
    CLICKS: "labels come from clicks, which favour the system that was logged",
    MODEL: "it rests on a model's labels, which no person has checked",
    QUESTIONS: "the questions are model-written. They rank systems, but inflate the scores: real ones are harder",
    ANSWERS: "a model judged the answers, so read those that the report lists",
}


def verdict_statement(findings: Findings, name: Namer = str) -> Statement | None:
    """Return the verdict with its evidence, or None if there is only one run."""
    if findings.doubts:
        return undecided_statement(findings, name)
    if findings.audit:
        return audit_statement(findings.audit, name)
    if comparison := findings.comparison:
        caveat = f"{provisional_note(findings)} {_how_to_confirm(findings)}".strip()
        if comparison.by_traffic:
            return _traffic_statement(findings, comparison.by_traffic, name).adding(caveat)
        open_points = _open_points(findings, comparison, name)
        return comparison_statement(comparison, name).adding(*open_points, caveat)
    if findings.pair:
        return _unlabelled_statement(findings, *findings.pair, name)
    return None


def _how_to_confirm(findings: Findings) -> str:
    """Say what would settle a provisional verdict, or return an empty string for any other."""
    kinds, steps = findings.unconfirmed_sources, []
    if findings.can_be_audited:
        steps.append("rate the sheet that 'ranktrial audit' draws")
    elif kinds & {MODEL, CLICKS}:
        steps.append("rate the hits that 'ranktrial pool --unconfirmed' lists")
    if QUESTIONS in kinds:
        steps.append("compare on questions that people asked")
    return f"To settle it, {', and '.join(steps)}." if steps else ""


def undecided_statement(findings: Findings, name: Namer = str) -> Statement:
    """Say in one sentence why there is no verdict, and then what was measured and how to settle it."""
    first = findings.doubts[0]
    reasons = {first.kind: first.text}
    for doubt in findings.doubts:
        reasons.setdefault(doubt.kind, doubt.text)
    lead, *others = reasons.values()
    points = [*others, _measured_point(findings, first.candidate, name), _remedy_point(findings, list(reasons))]
    statement = _statement(UNDECIDED, f"Undecided: {lead[0].lower()}{lead[1:]}", points)
    return statement.adding("" if findings.audit else provisional_note(findings))


def _measured_point(findings: Findings, candidate: str, name: Namer) -> str:
    comparison, audit = findings.comparison, findings.audit
    if audit:
        test = audit.as_measured
        return f"As audited: on {_tested_queries(test, False)}, {audit.measure} changes by {signed(test.delta)}."
    assert comparison is not None
    before, after = (comparison.runs[run].mean(comparison.primary) for run in (comparison.baseline, candidate))
    change = Change(before, after, comparison.tests[candidate][comparison.primary], comparison.all_are_held_out)
    sides = (f" with {name(run)}" for run in (comparison.baseline, candidate))
    return "As measured: o" + _means_point(change, comparison.label(comparison.primary), *sides).removeprefix("O")


def _remedy_point(findings: Findings, kinds: list[str]) -> str:
    pairs = pairs_to_rate(findings, findings.doubts)
    hits = counted(pairs, "unjudged hit")
    if any(command.startswith("ranktrial audit") for command in findings.next_commands):
        hits = f"a sample of the {hits}"
    fairer = next((doubt.measure for doubt in findings.doubts if doubt.measure), "")
    if any("--unconfirmed" in command for command in findings.next_commands):
        return "To settle it, have people rate the hits, or use another judge."
    needed = dict.fromkeys([*([UNJUDGED] if pairs else []), *kinds])
    return f"To settle it, {'; and '.join(_REMEDIES[kind].format(hits=hits, measure=fairer) for kind in needed)}."


def _traffic_statement(findings: Findings, weighted: Comparison, name: Namer) -> Statement:
    """Word a verdict that traffic decides."""
    assert findings.comparison is not None
    change, verdict, candidate = weighted.change, weighted.selection.verdict, weighted.challenger
    measure, plain = weighted.label(weighted.primary), findings.comparison.tests[candidate][weighted.primary]
    claim = WORDINGS[verdict].claim.format(candidate=name(candidate), baseline=name(weighted.baseline))
    lead = f"By traffic, {claim}: the weighted {_rise_or_fall(measure, change)}"
    means = (
        f"Weighted by {findings.breakdown.weight_field}, {measure} goes from {figure(change.before)} to "
        f"{figure(change.after)} ({signed(change.test.delta)}). Unweighted, it changes by {signed(plain.delta)}."
    )
    ending = _could_be_chance(change) if verdict == NO_DIFFERENCE else "."
    return _statement(verdict, lead + ending, [means, _significance_point(weighted.selection.held_out)])


def _open_points(findings: Findings, comparison: Comparison, name: Namer) -> Iterator[str]:
    """Say what a decided verdict does not cover: traffic that points elsewhere, and runs that the labels slight."""
    challenger, baseline, primary = comparison.challenger, comparison.baseline, comparison.primary
    weighted = findings.breakdown.weighted
    if weighted and weighted[challenger][primary] is not None:
        change = (weighted[challenger][primary] or 0) - (weighted[baseline][primary] or 0)
        plain = comparison.tests[challenger][primary].delta or 0
        if change * plain < 0 or (comparison.verdict == NO_DIFFERENCE and abs(change) > 2 * abs(plain)):
            yield f"Weighted by {findings.breakdown.weight_field}, {primary} changes by {signed(change)}."
    if comparison.verdict == NO_DIFFERENCE:
        bias = bias_towards(findings, baseline, challenger)
        if bias and bias.may_hide_a_loss:
            yield (
                f"Only {bias.other_share:.0%} of the new hits of {name(challenger)} are judged, and the others count "
                "as not relevant. Rating those that 'ranktrial pool' lists may show a gain."
            )
    in_doubt = list(dict.fromkeys(name(doubt.candidate) for doubt in comparison.doubts))
    if in_doubt:
        yield f"It is undecided how good {some_of(in_doubt, 3)} may be. {comparison.doubts[0].text}"


def verdict_text(findings: Findings) -> str | None:
    """Return the verdict with its evidence as one paragraph, or None if there is only one run."""
    statement = verdict_statement(findings)
    if statement is not None and findings.doubts and findings.next_commands:
        return f"{statement} Run: {findings.next_commands[0]}"
    return None if statement is None else str(statement)


def explained_verdict(findings: Findings, name: Namer = str, is_short: bool = False) -> Statement | None:
    """Return the verdict as a report opens with it, followed by notes on its measure and on an audit."""
    statement = verdict_statement(findings, name)
    notes = "" if is_short else measure_note(findings), raters_note(findings), *_audit_notes(findings, name)
    return statement and statement.adding(*notes)


def raters_note(findings: Findings) -> str:
    raters = findings.raters
    return f"Between raters: {agreement_text(raters)}. Where they differ, their mean counts." if raters else ""


def measure_note(findings: Findings) -> str:
    """Say what the verdict's measure means, or return an empty string if there is none."""
    if findings.audit is None and not findings.is_labelled:
        return ""
    measure = findings.audit.measure if findings.audit else findings.primary
    meaning = meaning_of(measure)
    return f"{measure} is {meaning}." if meaning else ""


def _audit_notes(findings: Findings, name: Namer) -> list[str]:
    audit = findings.audit
    if audit is None:
        return []
    known = f", along with {audit.n_known:,} that people had labelled before" if audit.n_known else ""
    notes = [f"{audit.n_labels:,} of the sheet's {counted(audit.n_rows, 'pair')} count{known}."]
    if audit.agreement:
        notes.append(f"The model and the raters: {agreement_text(audit.agreement)}.")
    if findings.comparison:
        unaudited = str((verdict_statement(replace(findings, audit=None), name) or Statement("")).lead)
        notes.append(f"Before the audit, on {unaudited_labels(findings)} alone: {unaudited}")
    return notes


def unaudited_labels(findings: Findings) -> str:
    """Name the labels on which all but an audit's own figures rest."""
    return "the model's labels" if MODEL in findings.unconfirmed_sources else "the earlier labels"


def provisional_note(findings: Findings) -> str:
    """Say which labels no person gave, or return an empty string if people gave them all."""
    reasons = [reason for kind, reason in _WHY_PROVISIONAL.items() if kind in findings.unconfirmed_sources]
    return f"Provisional: {'; '.join(reasons)}." if reasons else ""


def _unlabelled_statement(findings: Findings, baseline: str, candidate: str, name: Namer) -> Statement:
    """Say how much the top ten changed, which is all that can be said without labels."""
    badge = "No labels, so no verdict"
    overlap, traffic = findings.behaviour.overlaps[candidate], findings.behaviour.traffic
    changed, before, after = (int(overlap.values[key].sum()) for key in (CHANGED, ZERO_BEFORE, ZERO_AFTER))
    queries, candidates = counted(len(overlap.qids), "query", "queries"), len(findings.runs) - 1
    if not changed:
        subject = name(candidate) if candidates == 1 else "Every candidate"
        lead = f"{subject} gives the same top ten as {name(baseline)} for all {queries}."
        return Statement(lead, ["There are no labels to score with."], badge)
    shares = percent(overlap.mean(CHANGED))
    if traffic:
        shares += f"; {percent(overlap.mean(CHANGED, traffic))} of {traffic.field}"
    empty = f"stay at {after:,}" if before == after else f"go from {before:,} to {after:,}"
    lead = f"{name(candidate)} changes the top ten of {name(baseline)} for {changed:,} of {queries} ({shares})."
    return Statement(lead, badge=badge).adding(
        f"Of {candidates} candidates, it differs most." if candidates > 1 else "",
        f"Queries with no results {empty}.",
        "That is how much changed, and not whether it is better: there are no labels. "
        "To find out, rate the hits that 'ranktrial pool' lists.",
    )


def empty_results(findings: Findings, name: str) -> str:
    """Say how many queries a run was asked, and how many of them had no results."""
    figures, traffic = findings.behaviour.runs[name].figures, findings.behaviour.traffic
    asked, empty = counted(len(figures.qids), "query", "queries"), int(figures.values[ZERO_RESULTS].sum())
    if not empty:
        return f"{asked} asked, all with results."
    weighted = f"; {percent(figures.mean(ZERO_RESULTS, traffic))} of {traffic.field}" if traffic else ""
    return f"{asked} asked, {empty:,} with no results ({percent(figures.mean(ZERO_RESULTS))}{weighted})."
