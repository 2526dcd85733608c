"""The words that open a report: the verdict, and how far to trust it."""

from ranktrial.analysis.findings import Findings
from ranktrial.comparison.behaviour import ZERO_AFTER, ZERO_BEFORE
from ranktrial.comparison.overlap import CHANGED
from ranktrial.core.labels import ANSWERS, CLICKS, MODEL, QUESTIONS
from ranktrial.errors import counted
from ranktrial.reports.figures import percent
from ranktrial.reports.label_sources import agreement_text
from ranktrial.reports.statements import Namer, Statement, audit_statement, comparison_statement
from ranktrial.reports.terms import meaning_of
from ranktrial.scoring.measures import ZERO_RESULTS

_WHY_PROVISIONAL = {
    CLICKS: "labels come from clicks, which favour the system that was logged",
    MODEL: "it rests on a model's labels, which no person has checked",
    QUESTIONS: "the questions are model-written. They rank systems, but inflate the scores: real ones are harder",
    ANSWERS: "a model judged the answers, so read those that the report lists",
}


def verdict_statement(findings: Findings, name: Namer = str) -> Statement | None:
    """Return the verdict with its evidence, or None if there is only one run."""
    if findings.audit:
        return audit_statement(findings.audit, name)
    if findings.comparison:
        caveat = provisional_note(findings)
        if findings.can_be_audited:
            caveat += " To settle it, rate the sheet that 'ranktrial audit' draws."
        return comparison_statement(findings.comparison, name).adding(caveat)
    if findings.pair:
        return _unlabelled_statement(findings, *findings.pair, name)
    return None


def verdict_text(findings: Findings) -> str | None:
    """Return the verdict with its evidence as one paragraph, or None if there is only one run."""
    statement = verdict_statement(findings)
    return None if statement is None else str(statement)


def explained_verdict(findings: Findings, name: Namer = str) -> Statement | None:
    """Return the verdict as a report opens with it, followed by notes on its measure and on an audit."""
    statement = verdict_statement(findings, name)
    return statement and statement.adding(measure_note(findings), *_audit_notes(findings, name))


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
        unaudited = comparison_statement(findings.comparison, name).lead
        notes.append(f"The tables are not corrected by the audit. On their labels alone: {unaudited}")
    return notes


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
