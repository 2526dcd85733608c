"""The top of the page: the verdict or one run's main figure, and tiles with the few numbers behind it."""

from dataclasses import dataclass
from pathlib import Path

from ranktrial.analysis.findings import ROLES, Audit, Findings
from ranktrial.analysis.history import History
from ranktrial.comparison.behaviour import ZERO_AFTER, ZERO_BEFORE
from ranktrial.comparison.matched import Comparison
from ranktrial.comparison.overlap import CHANGED, JACCARD
from ranktrial.errors import counted
from ranktrial.reports.figures import figure, percent, signed, signed_percent, size_text
from ranktrial.reports.history_report import history_summary
from ranktrial.reports.html.names import short_names
from ranktrial.reports.outline import run_facts
from ranktrial.reports.statements import WORDINGS, Statement
from ranktrial.reports.tables import means_table, shown_measures
from ranktrial.reports.verdicts import explained_verdict, measure_note
from ranktrial.scoring.measures import ZERO_RESULTS, direction


@dataclass(frozen=True)
class Tile:
    label: str
    value: str
    note: str = ""
    tone: str = ""


@dataclass(frozen=True)
class Headline:
    statement: Statement
    tiles: list[Tile]


def headline(findings: Findings) -> Headline:
    names = short_names(findings)
    statement = explained_verdict(findings, names.__getitem__)
    if statement is None or findings.pair is None:
        return _single_run_headline(findings)
    if findings.audit:
        return Headline(statement, _audit_tiles(findings.audit, statement.tone))
    if findings.comparison:
        for name, run in findings.runs.items():
            if name in ROLES and run.place:  # A tile's label gives the role already.
                names[name] = run.job_name or Path(run.place).name
        return Headline(statement, _comparison_tiles(findings.comparison, names, statement.tone))
    return Headline(statement, _overlap_tiles(findings, findings.pair[1]))


def history_headline(history: History) -> Headline:
    first, best, statements = history.against_first, history.against_best, history_summary(history)
    if best and best.verdict == "worse":  # A loss since the best job matters more than whatever was gained before it.
        statements.reverse()
    leading, *others = statements
    statement = leading.adding(*(other.lead for other in others), measure_note(first))
    if first.comparison is None or best is None:
        ends = {"First": history.steps[0], "Newest": history.steps[-1]}
        tiles = [Tile(f"{end}, no results", percent(step.zero_results), step.dated.name) for end, step in ends.items()]
        return Headline(statement, tiles)
    direct, first_name = first.comparison.selection, first.comparison.baseline
    tiles = [
        Tile(f"Newest {first.label(history.figure)}", figure(history.values[-1]), history.newest),
        Tile("Since the first", signed(direct.held_out.delta), first_name, WORDINGS[direct.verdict].tone),
        Tile("Since the best", signed(best.in_sample_delta), best.best, WORDINGS[best.verdict].tone),
    ]
    return Headline(statement, tiles)


def _overlap_tiles(findings: Findings, name: str) -> list[Tile]:
    overlap, traffic = findings.behaviour.overlaps[name], findings.behaviour.traffic

    def share_tile(label: str, key: str, tone: str = "") -> Tile:
        note = f"{overlap.values[key].sum():,.0f} of {counted(len(overlap.qids), 'query', 'queries')}"
        if traffic:
            note += f"; {percent(overlap.mean(key, traffic))} of {traffic.field}"
        return Tile(label, percent(overlap.mean(key)), note, tone)

    more_are_empty = (overlap.mean(ZERO_AFTER) or 0) > (overlap.mean(ZERO_BEFORE) or 0)
    return [
        share_tile("Top ten changed", CHANGED),
        share_tile("No results, before", ZERO_BEFORE),
        share_tile("No results, after", ZERO_AFTER, "bad" if more_are_empty else ""),
        Tile(f"Overlap, {JACCARD}", figure(overlap.mean(JACCARD)), "1 is the same documents, 0 is none in common"),
    ]


def _audit_tiles(audit: Audit, tone: str) -> list[Tile]:
    tiles = [
        Tile(f"Audited change in {audit.measure}", signed(audit.as_measured.delta), "by people's ratings", tone),
        Tile("Rated by people", f"{audit.n_labels:,}", f"of {counted(audit.n_rows, 'pair')} sampled"),
    ]
    if audit.agreement:
        kappa = "n/a" if audit.agreement.kappa is None else f"{audit.agreement.kappa:.2f}"
        note = f"of the pairs get the same grade; kappa {kappa}, where 0 is chance and 1 is perfect"
        tiles.append(Tile("The model and people agree", percent(audit.agreement.same), note))
    return tiles


def _comparison_tiles(comparison: Comparison, names: dict[str, str], tone: str) -> list[Tile]:
    """Return tiles for the two means, their difference and the wins and losses, all on the same queries."""
    change, measure = comparison.change, comparison.label(comparison.primary)
    if change.is_held_out:
        measure += ", held out"
    test, relative = change.test, change.relative(change.test.delta)
    share = "" if relative is None else f"{signed_percent(relative)} of the baseline"
    role = "Candidate" if len(names) == 2 else "Best candidate"
    return [
        Tile(f"Baseline {measure}", figure(change.before), names[comparison.baseline]),
        Tile(f"{role} {measure}", figure(change.after), names[comparison.challenger]),
        Tile("Change", signed(test.delta), share, tone),
        Tile("Queries better / worse", f"{test.wins:,} / {test.losses:,}", f"{test.ties:,} unchanged"),
    ]


def _single_run_headline(findings: Findings) -> Headline:
    [(name, run)] = findings.runs.items()
    hit_lists = findings.behaviour.runs[name]
    tiles = []
    for measure, (label, mean, *weighted) in zip(shown_measures(findings), means_table(findings).rows, strict=True):
        notes = ["lower is better"] if direction(measure) < 0 else []
        notes += [f"{cell.text} by traffic" for cell in weighted if cell.value is not None]
        tiles.append(Tile(label.text, mean.text, "; ".join(notes)))
    empty = hit_lists.figures.mean(ZERO_RESULTS)
    if empty or not findings.is_labelled:
        tiles.append(Tile("No results", percent(empty), f"of all {counted(len(hit_lists.tops), 'query', 'queries')}"))
    if job := run.job:
        tiles.append(Tile("Latency, p50", f"{job.latency.p50_ms:.1f} ms", f"p95 {job.latency.p95_ms:.1f} ms"))
        if job.index:
            tiles.append(Tile("Index", size_text(job.index.size_bytes), counted(job.index.documents, "document")))
    if not findings.is_labelled:
        return Headline(Statement(f"{percent(empty)} with no results", run_facts(findings), badge="No labels"), tiles)
    lead = f"{findings.label(findings.primary)} {figure(run.scores.mean(findings.primary))}"
    return Headline(Statement(lead, run_facts(findings), badge="").adding(measure_note(findings)), tiles)
