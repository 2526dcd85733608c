"""A diagnosis, as one screen of a terminal and as the sections of a report."""

from collections.abc import Iterator, Sequence
from functools import partial

from ranktrial.core.diagnosis import CAUSES, UNJUDGED, CauseTotal, Diagnosis, QueryDiagnosis, Remedy, SynonymRule
from ranktrial.core.warnings import notes_among, warnings_among
from ranktrial.errors import counted, shorten, some_of
from ranktrial.reports.blocks import (
    Block,
    Bullets,
    Cell,
    Column,
    Commands,
    Paragraph,
    Points,
    Section,
    Table,
    Widget,
    figure,
    percent,
    signed,
    signed_percent,
)
from ranktrial.reports.sections import statement_blocks, warning_sections
from ranktrial.reports.verdicts import Statement
from ranktrial.scoring.measures import ZERO_RESULTS
from ranktrial.store.file_names import SYNONYMS_FILE

EXAMPLES = 5
_CAUSES_ON_SCREEN = 3
_LINES_PASTED_ON_SCREEN = 3
_MOST_QUERIES_ON_PAGE = 200
_MOST_DOCUMENTS_ON_PAGE = 3
_MOST_RULES = 100
_MOST_LINES_PASTED = 50


def diagnosis_title(diagnosis: Diagnosis) -> str:
    return f"Diagnosis of {diagnosis.job}"


def amount(diagnosis: Diagnosis, value: float) -> str:
    """Write a loss, which with no labels is a share of the queries."""
    return percent(value) if diagnosis.measure == ZERO_RESULTS else figure(value)


def change(diagnosis: Diagnosis, value: float) -> str:
    return signed_percent(value) if diagnosis.measure == ZERO_RESULTS else signed(value)


def diagnosis_statement(diagnosis: Diagnosis) -> Statement:
    totals, is_labelled = diagnosis.causes, diagnosis.measure != ZERO_RESULTS
    weighted = f", weighted by {diagnosis.weight_field}" if diagnosis.weight_field else ""
    if not totals:
        lead = f"No query loses any {diagnosis.measure}." if is_labelled else "Every query finds something."
    elif is_labelled:
        lead = f"The search loses {figure(diagnosis.lost)} of {diagnosis.measure}{weighted}"
    else:
        lead = f"{percent(diagnosis.lost)} of the queries find nothing{weighted}"
    if totals:
        lead += f", and {percent(diagnosis.share_of(totals[0]))} of that is {totals[0].cause}."
    points = [] if is_labelled else ["There are no labels, so only the queries with no results are explained."]
    if diagnosis.left_out_of_means:
        added = counted(len(diagnosis.left_out_of_means), "query", "queries")
        points.append(f"That includes {added} with no results or nothing relevant, which the job's means leave out.")
    points += [f"{reason}. Not seen: {', '.join(causes)}." for reason, causes in diagnosis.unseen.items()]
    if diagnosis.why_no_trials and totals:
        points.append(f"No change could be tried, since {diagnosis.why_no_trials}. A word's blame is a guess.")
    return Statement(lead, points, badge="" if is_labelled else "No labels")


def outcome(diagnosis: Diagnosis, remedy: Remedy) -> str:
    """Say what the remedy did when it was tried."""
    trial = remedy.trial
    if trial is None:
        return ""
    tried = "The rules, tried on the queries that they were drawn from" if remedy.is_fitted else "Tried"
    queries = f"{counted(len(trial.helps), 'query', 'queries')} better, {len(trial.hurts):,} worse"
    return f"{tried}: {change(diagnosis, trial.won_back)}, with {queries}."


def evidence(query: QueryDiagnosis, cause: str | None) -> str:
    finding = query.finding(cause)
    return "" if finding is None else finding.evidence + (" That is a guess." if finding.is_guess else "")


def _example(query: QueryDiagnosis, cause: str) -> str:
    return f"{shorten(query.query, 60)!r}: {evidence(query, cause)}"


def _causes_table(diagnosis: Diagnosis) -> Table:
    rows = []
    for total in diagnosis.causes:
        trial, share = diagnosis.remedies[total.cause].trial, diagnosis.share_of(total)
        rows.append(
            [
                Cell(total.cause),
                Cell(f"{len(total.queries):,}", len(total.queries)),
                Cell(amount(diagnosis, total.lost), total.lost),
                Cell(percent(share), share),
                Cell(change(diagnosis, trial.won_back), trial.won_back) if trial else Cell(),
                Cell(shorten(" ".join(total.queries[0].query.split()), 22)),
            ]
        )
    figures = map(Column, ("queries", "lost", "share", "remedy"))
    return Table([Column("cause", is_text=True), *figures, Column("costliest", is_text=True)], rows)


def _baseline_blocks(diagnosis: Diagnosis, with_examples: bool) -> list[Block]:
    baseline = diagnosis.baseline
    if baseline is None:
        return []
    rows = []
    for one in baseline.causes:
        rise = round(one.after - one.before, 12)
        row = [
            Cell(one.cause),
            *(Cell(amount(diagnosis, lost), lost) for lost in (one.before, one.after)),
            Cell(change(diagnosis, rise), rise, tone="flat" if not rise else "good" if rise < 0 else "bad"),
            *(Cell(f"{len(qids):,}", len(qids)) for qids in (one.fixed, one.worse)),
        ]
        rows.append([*row, *(Cell(diagnosis.some_queries(qids)) for qids in (one.fixed, one.worse) if with_examples)])
    columns = [Column("cause", is_text=True), *map(Column, ("lost before", "lost now", "rise", "fixed", "worse"))]
    columns += [Column(title, is_text=True, is_prose=True) for title in ("most fixed", "worst") if with_examples]
    before, after = (sum(one.before for one in baseline.causes), sum(one.after for one in baseline.causes))
    lead = (
        f"Against {baseline.job}, on the {counted(len(baseline.queries), 'query', 'queries')} that both asked, "
        f"the loss goes from {amount(diagnosis, before)} to {amount(diagnosis, after)}."
    )
    return [Paragraph(lead), Table(columns, rows)] if rows else [Paragraph(lead)]


def one_screen(diagnosis: Diagnosis) -> list[Section]:
    """Return every cause's share, and the evidence and remedy for the largest, or else the change from the baseline."""
    blocks = statement_blocks(diagnosis_statement(diagnosis))
    blocks += [_causes_table(diagnosis)] if diagnosis.causes else []
    blocks += _baseline_blocks(diagnosis, with_examples=False)
    for total in [] if diagnosis.baseline else diagnosis.causes[:_CAUSES_ON_SCREEN]:
        remedy = diagnosis.remedies[total.cause]
        example = f"{total.cause}, as in {_example(total.queries[0], total.cause)}"
        blocks.append(Points([example, f"{remedy.text} {outcome(diagnosis, remedy)}"]))
        blocks += [Commands(pasted_lines(remedy, _LINES_PASTED_ON_SCREEN))] if remedy.paste else []
    blocks += [Paragraph(_synonyms_sentence(diagnosis))] if diagnosis.synonyms else []
    return [Section("", blocks, brief=True)]


def pasted_lines(remedy: Remedy, most: int = _MOST_LINES_PASTED) -> list[str]:
    lines = remedy.paste.splitlines()
    more = len(lines) - most
    return lines[:most] + ([f"… and {more:,} more, in diagnosis.json"] if more > 0 else [])


def _cause_section(diagnosis: Diagnosis, total: CauseTotal) -> Section:
    remedy = diagnosis.remedies[total.cause]
    blocks: list[Block] = [
        Paragraph(CAUSES[total.cause]),
        Bullets([_example(query, total.cause) for query in total.queries[:EXAMPLES]]),
        Paragraph(f"Remedy: {remedy.text} {outcome(diagnosis, remedy)}"),
    ]
    return Section(total.cause, [*blocks, Commands(pasted_lines(remedy))] if remedy.paste else blocks)


def _effect_of(diagnosis: Diagnosis, rule: SynonymRule) -> list[str]:
    """Say which queries a rule helps, and which it hurts."""
    if rule.trial is None:
        return [f"not tried; suggested by {diagnosis.some_queries(rule.suggested_by)}", ""]
    return [diagnosis.some_queries(rule.trial.helps), diagnosis.some_queries(rule.trial.hurts)]


def _synonyms_sentence(diagnosis: Diagnosis) -> str:
    rules = [rule for rule in diagnosis.synonyms if not rule.is_harmful]
    general = [f"{rule.term} => {rule.synonym}" for rule in rules if not rule.fits_one_query]
    sentence = f"{SYNONYMS_FILE} has {counted(len(rules), 'rule')}"
    if rules:
        sentence += (
            f", of which these fit several queries: {some_of(general, 2)}"
            if general
            else ", and none fits more than one query"
        )
    harmful = len(diagnosis.synonyms) - len(rules)
    return f"{sentence}." + (f" It leaves out {harmful:,} that would do harm." if harmful else "")


def _synonym_sections(diagnosis: Diagnosis) -> Iterator[Section]:
    rows = [
        [
            Cell(f"{rule.term} => {rule.synonym}"),
            Cell(rule.cause),
            Cell("one query only" if rule.fits_one_query else "several"),
            Cell(change(diagnosis, rule.won_back), rule.won_back, tone="bad" if rule.is_harmful else "")
            if rule.trial
            else Cell(),
            *map(Cell, _effect_of(diagnosis, rule)),
        ]
        for rule in diagnosis.synonyms[:_MOST_RULES]
    ]
    columns = [Column("rule", is_text=True), Column("cause"), Column("fits"), Column("wins back")]
    columns += [Column(title, is_text=True, is_prose=True) for title in ("helps", "hurts")]
    lead = f"{_synonyms_sentence(diagnosis)} Read each before you use it."
    if rows:
        yield Section("Synonyms", [Paragraph(lead), Table(columns, rows)], key="synonyms")


def _method(diagnosis: Diagnosis) -> list[str]:
    of_labels = (
        "A query loses the difference between its score and the best that its labels allow. That is shared among its "
        "relevant documents, and each share has one cause, so a query may be listed under several."
    )
    notes = [] if diagnosis.measure == ZERO_RESULTS else [of_labels]
    notes += [
        "A word is blamed if correcting it lifts the document, or if leaving it out clearly does. "
        "Where no search can show that, the cause is marked as a guess.",
        "A remedy is tried on all the queries, by searches alone. Remedies overlap, so their gains do not add up. "
        "Each was chosen on these queries: run it as a job and compare, to have it tested.",
    ]
    if any(total.cause == UNJUDGED for total in diagnosis.causes):
        notes.append("Unjudged hits count as not relevant, in the losses and in the trials.")
    return [*notes, *notes_among(diagnosis.messages)]


def _widget(diagnosis: Diagnosis) -> Widget:
    helpers = {
        "amount": partial(amount, diagnosis),
        "outcome": partial(outcome, diagnosis),
        "percent": percent,
        "pasted_lines": pasted_lines,
    }
    limits = {"most_queries": _MOST_QUERIES_ON_PAGE, "most_documents": _MOST_DOCUMENTS_ON_PAGE}
    return Widget("causes.html.j2", {"diagnosis": diagnosis, "meanings": CAUSES, **helpers, **limits})


def diagnosis_outline(diagnosis: Diagnosis, on_page: bool = False) -> list[Section]:
    """Return the sections of the report. The page has the statement in its headline, and a bar for each cause."""
    causes: Sequence[Section]
    if on_page:
        hint = Paragraph("Open a cause for its remedy and its queries.")
        causes = [Section("Causes", [hint], key="causes", widget=_widget(diagnosis))] if diagnosis.causes else []
    else:
        table = [_causes_table(diagnosis)] if diagnosis.causes else []
        summary = Section("", [*statement_blocks(diagnosis_statement(diagnosis)), *table])
        causes = [summary, *(_cause_section(diagnosis, total) for total in diagnosis.causes)]
    baseline = _baseline_blocks(diagnosis, with_examples=True)
    return [
        *causes,
        *([Section("Against the baseline", baseline, key="baseline")] if baseline else []),
        *_synonym_sections(diagnosis),
        *warning_sections(warnings_among(diagnosis.messages)),
        Section("Method", [Bullets(_method(diagnosis))], key="method"),
    ]
