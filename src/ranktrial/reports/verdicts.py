"""The words that open a report: the verdict, and how far to trust it."""

from ranktrial.analysis.findings import Findings
from ranktrial.comparison.behaviour import ZERO_AFTER, ZERO_BEFORE, ZERO_RESULTS
from ranktrial.comparison.overlap import CHANGED
from ranktrial.comparison.verdict import audit_sentence, verdict_sentence
from ranktrial.core.labels import ANSWERS, CLICKS, MODEL, QUESTIONS
from ranktrial.errors import counted
from ranktrial.reports.figures import percent
from ranktrial.reports.label_sources import agreement_text

_DOUBTS = {
    CLICKS: "labels come from clicks, which favour the system that was logged",
    MODEL: "labels come from a model, and no person has checked them",
    QUESTIONS: "the questions are model-written. They rank systems, but flatter the scores: real ones are harder",
    ANSWERS: "a model judged the answers, so read those that the report lists",
}


def verdict_text(findings: Findings) -> str | None:
    """None for one run."""
    if audit := findings.audit:
        sentence = audit_sentence(
            audit.test, audit.as_measured, audit.verdict, audit.measure, audit.candidate, audit.baseline, audit.method
        )
        return f"{sentence} It rests on {counted(audit.n_labels, 'rating')} by people."
    if findings.comparison:
        settling = " To settle it, rate the sheet that 'ranktrial audit' draws." if findings.can_be_audited else ""
        return f"{verdict_sentence(findings.comparison)} {provisional_note(findings)}".strip() + settling
    return _what_changed(findings, *findings.pair) if findings.pair else None


def audit_notes(findings: Findings) -> list[str]:
    if (audit := findings.audit) is None:
        return []
    known = f", beside {audit.n_known:,} that people had labelled before" if audit.n_known else ""
    notes = [f"{audit.n_labels:,} of the sheet's {counted(audit.n_rows, 'pair')} count{known}."]
    notes += [f"The model and the raters: {agreement_text(audit.agreement)}."] if audit.agreement else []
    if findings.comparison:
        notes.append(
            f"The tables are not corrected by the audit. On their labels: {verdict_sentence(findings.comparison)}"
        )
    return notes


def provisional_note(findings: Findings) -> str:
    doubts = [doubt for kind, doubt in _DOUBTS.items() if kind in findings.unconfirmed_sources]
    return f"Provisional: {'; '.join(doubts)}." if doubts else ""


def _what_changed(findings: Findings, baseline: str, name: str) -> str:
    overlap, traffic = findings.behaviour.overlaps[name], findings.behaviour.traffic
    changed, before, after = (int(overlap.values[figure].sum()) for figure in (CHANGED, ZERO_BEFORE, ZERO_AFTER))
    queries, candidates = counted(len(overlap.qids), "query", "queries"), len(findings.runs) - 1
    if not changed:
        subject = name if candidates == 1 else "Every candidate"
        return f"{subject} gives the same top ten as {baseline} for all {queries}. There are no labels to score with."
    subject = name if candidates == 1 else f"Of {candidates} candidates, {name} differs most. It"
    shares = percent(overlap.mean(CHANGED))
    shares += f"; {percent(overlap.mean(CHANGED, traffic))} of {traffic.field}" if traffic else ""
    empty = f"stay at {after:,}" if before == after else f"go from {before:,} to {after:,}"
    return (
        f"{subject} changes the top ten of {baseline} for {changed:,} of {queries} ({shares}). Those with no results "
        f"{empty}. That is how much changed, and not whether it is better: there are no labels. "
        "To tell, rate the hits that 'ranktrial pool' lists."
    )


def empty_results(findings: Findings, name: str) -> str:
    """Of one run."""
    figures, traffic = findings.behaviour.runs[name].figures, findings.behaviour.traffic
    asked, empty = counted(len(figures.qids), "query", "queries"), int(figures.values[ZERO_RESULTS].sum())
    if not empty:
        return f"{asked} asked, all with results."
    weighted = f"; {percent(figures.mean(ZERO_RESULTS, traffic))} of {traffic.field}" if traffic else ""
    return f"{asked} asked, {empty:,} with no results ({percent(figures.mean(ZERO_RESULTS))}{weighted})."
