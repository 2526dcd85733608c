"""report.html: one file that holds its style, scripts, charts and data, under a headline with the verdict.

This is the only module that imports Jinja, so import it only to write a page.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined, Template
from markupsafe import Markup

from ranktrial.analysis.agreement import LabelAgreement
from ranktrial.analysis.findings import ROLES, Audit, Findings
from ranktrial.analysis.history import History
from ranktrial.comparison.behaviour import CHANGED, JACCARD, ZERO_AFTER, ZERO_BEFORE
from ranktrial.comparison.matched import Comparison
from ranktrial.comparison.statistics import UNDECIDED
from ranktrial.core.diagnosis import Diagnosis
from ranktrial.errors import counted
from ranktrial.reports.agreement import agreement_outline, agreement_statement, agreement_title, interval_text
from ranktrial.reports.blocks import (
    Bullets,
    Chart,
    Commands,
    Paragraph,
    Section,
    Table,
    figure,
    meaning_of,
    percent,
    signed,
    signed_percent,
    size_text,
)
from ranktrial.reports.diagnosis import amount, diagnosis_outline, diagnosis_statement, diagnosis_title
from ranktrial.reports.history import history_outline, history_summary, history_title
from ranktrial.reports.html.links import Links
from ranktrial.reports.latency import latency_text
from ranktrial.reports.runs import linked_name, short_names
from ranktrial.reports.sections import job_folders, outline, run_facts, title
from ranktrial.reports.tables import means_table, shown_measures
from ranktrial.reports.verdicts import WORDINGS, Statement, explained_verdict, measure_note
from ranktrial.scoring.measures import ZERO_RESULTS, direction

_PACKAGE = "ranktrial.reports.html"
_SCRIPTS = "tables.js", "data.js", "rankings.js", "passages.js", "overview.js", "chosen.js", "address.js", "queries.js"


@cache
def page_template() -> Template:
    environment = Environment(
        loader=PackageLoader(_PACKAGE), autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.tests |= {
        "paragraph": lambda block: isinstance(block, Paragraph),
        "bullets": lambda block: isinstance(block, Bullets),
        "commands": lambda block: isinstance(block, Commands),
    }
    environment.globals |= {"counted": counted, "meanings": _meanings}
    return environment.get_template("page.html.j2")


def _meanings(table: Table) -> dict[str, str]:
    """Return the meaning of each of a table's columns of figures, and of its rows if those are measures."""
    terms = [row[0].text for row in table.rows] if table.columns[0].title == "measure" else []
    terms += [column.title for column in table.columns if not column.is_text and not column.run]
    return {term: meaning for term in terms if (meaning := meaning_of(term))}


def assets(*names: str) -> Markup:
    """Return the named style sheets or scripts, joined for inclusion in the page."""
    return Markup("\n".join((files(_PACKAGE) / "assets" / name).read_text(encoding="utf-8") for name in names))


@dataclass(frozen=True)
class Tile:
    label: str
    value: str
    note: str = ""
    tone: str = ""
    run: str | None = None
    """The run that the note names."""


@dataclass(frozen=True)
class Headline:
    statement: Statement
    tiles: list[Tile]
    is_figure: bool = False
    """Whether it leads with a bare figure, which is set larger than a sentence."""


def headline(findings: Findings) -> Headline:
    names = short_names(findings)
    statement = explained_verdict(findings, linked_name)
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
    first, best, statements = history.against_first, history.against_best, history_summary(history, linked_name)
    # A loss since the best job matters more than whatever was gained before it.
    if history.best_verdict in ("worse", UNDECIDED):
        statements.reverse()
    leading, *others = statements
    statement = leading.adding(*(other.lead for other in others), measure_note(first))
    if first.comparison is None or best is None:
        ends = {"First": history.steps[0], "Newest": history.steps[-1]}
        tiles = [
            Tile(f"{end}, no results", percent(step.zero_results), linked_name(step.dated.name))
            for end, step in ends.items()
        ]
        return Headline(statement, tiles)
    direct, first_name = first.comparison.selection, first.comparison.baseline
    tiles = [
        Tile(f"Newest {first.label(history.figure)}", figure(history.values[-1]), linked_name(history.newest)),
        Tile(
            "Since the first",
            signed(direct.held_out.delta),
            linked_name(first_name),
            WORDINGS[first.comparison.verdict].tone,
        ),
        Tile(
            "Since the best",
            signed(best.in_sample_delta),
            linked_name(best.best),
            WORDINGS[history.best_verdict or best.verdict].tone,
        ),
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
    if audit.raters:
        tiles.append(
            Tile("The raters agree", percent(audit.raters.same), f"on {counted(audit.raters.n_pairs, 'pair')}")
        )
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
        Tile(f"Baseline {measure}", figure(change.before), names[comparison.baseline], run=comparison.baseline),
        Tile(f"{role} {measure}", figure(change.after), names[comparison.challenger], run=comparison.challenger),
        Tile("Change", signed(test.delta), share, "flat" if comparison.by_traffic else tone),
        Tile("Queries better / worse", f"{test.wins:,} / {test.losses:,}", f"{test.ties:,} unchanged"),
    ]


def _single_run_headline(findings: Findings) -> Headline:
    [(name, run)] = findings.runs.items()
    hit_lists = findings.behaviour.runs[name]
    tiles = []
    lower = [findings.label(measure) for measure in shown_measures(findings) if direction(measure) < 0]
    for label, mean, *weighted in means_table(findings).rows:
        notes = ["lower is better"] if label.text in lower else []
        notes += [f"{cell.text} by traffic" for cell in weighted if cell.value is not None]
        tiles.append(Tile(label.text, mean.text, "; ".join(notes)))
    empty = hit_lists.figures.mean(ZERO_RESULTS)
    if empty or not findings.is_labelled:
        tiles.append(Tile("No results", percent(empty), f"of all {counted(len(hit_lists.tops), 'query', 'queries')}"))
    if job := run.job:
        note = f"p95 {latency_text(job.latency.p95_ms)}{job.latency.cached_note}"
        tiles.append(Tile("Latency, p50", latency_text(job.latency.p50_ms), note))
        if job.index:
            tiles.append(Tile("Index", size_text(job.index.size_bytes), counted(job.index.documents, "document")))
    if not findings.is_labelled:
        statement = Statement(f"{percent(empty)} with no results", run_facts(findings), badge="No labels")
        return Headline(statement, tiles, is_figure=True)
    lead = f"{findings.label(findings.primary)} {figure(run.scores.mean(findings.primary))}"
    return Headline(
        Statement(lead, run_facts(findings), badge="").adding(measure_note(findings)), tiles, is_figure=True
    )


def render_page(findings: Findings, folder: Path | None = None) -> str:
    return "".join(page_pieces(findings, folder, None))


def page_pieces(findings: Findings, folder: Path | None, charts: list[Chart] | None) -> Iterator[str]:
    """Return the page of a run or a comparison in pieces, with links from `folder`. Add its charts to `charts`."""
    sections = outline(findings, on_page=True)
    if charts is not None:
        charts += [chart for section in sections for chart in section.charts]
    if charts is not None and findings.comparison:
        from ranktrial.reports.html.charts import gains_chart  # matplotlib is slow to import.

        # No section has this chart, since the browser draws it for whichever candidate is chosen.
        if gains := gains_chart(findings, findings.comparison):
            charts.append(gains)
    return page_template().generate(
        title=title(findings),
        headline=headline(findings),
        sections=sections,
        pair=findings.pair,
        provisional=findings.is_provisional,
        gates=findings.gates,
        failures=findings.failures,
        links=Links(folder, short_names(findings), job_folders(findings)),
        style=assets("page.css", "queries.css"),
        script=assets(*_SCRIPTS),
    )


def render_history(history: History, folder: Path, charts: list[Chart] | None) -> str:
    """Return the page of a history, with links that start from `folder`. Add its chart to `charts`."""
    sections = history_outline(history, on_page=True)
    if charts is not None:
        charts += [chart for section in sections for chart in section.charts]
    folders = {step.dated.name: step.dated.job.path for step in history.steps}
    return page_template().render(
        title=history_title(history),
        headline=history_headline(history),
        sections=sections,
        pair=history.against_first.pair,
        provisional=bool(history.against_first.unconfirmed_sources),
        gates=history.gates,
        failures={},
        links=Links(folder, {}, folders),
        style=assets("page.css"),
        script=assets("tables.js"),
    )


def render_diagnosis(diagnosis: Diagnosis) -> str:
    totals, queries = diagnosis.causes, [query for query in diagnosis.queries if query.weight]
    losing = sum(bool(query.misses) for query in queries)
    weighted = f"weighted by {diagnosis.weight_field}" if diagnosis.weight_field else "per query, on average"
    is_labelled = diagnosis.measure != ZERO_RESULTS
    tiles = [
        Tile(f"{diagnosis.measure} lost" if is_labelled else "No results", amount(diagnosis, diagnosis.lost), weighted),
        Tile("Queries that fall short", f"{losing:,}", f"of {len(queries):,}"),
        *(Tile("Largest cause", percent(diagnosis.share_of(total)), total.cause) for total in totals[:1]),
    ]
    won = {cause: remedy.trial.won_back for cause, remedy in diagnosis.remedies.items() if remedy.trial}
    best = max(won, key=won.__getitem__, default=None)
    if best and won[best] > 0:
        tiles.append(Tile("Best remedy wins back", amount(diagnosis, won[best]), f"the one for {best}", "good"))
    top = Headline(diagnosis_statement(diagnosis), tiles)
    return _plain_page(diagnosis_title(diagnosis), top, diagnosis_outline(diagnosis, on_page=True), "causes.css")


def render_agreement(found: LabelAgreement, charts: list[Chart] | None) -> str:
    """Return the page of two sets of labels. Add its charts to `charts`."""
    sections, tau = agreement_outline(found, on_page=True), found.taus[found.primary]
    if charts is not None:
        charts += [chart for section in sections for chart in section.charts]
    tiles = [
        Tile("Kendall's tau", figure(tau.value), f"95% interval {interval_text(tau)}"),
        Tile("Verdicts that change", f"{len(found.changes):,}", f"of {counted(found.n_pairs, 'pair')} of runs"),
    ]
    if found.grades and (grades := found.grades.on_grades):
        tiles.append(Tile("Cohen's kappa", figure(grades.kappa), f"on {counted(grades.n_pairs, 'document')}"))
    return _plain_page(agreement_title(found), Headline(agreement_statement(found), tiles), sections)


def _plain_page(title: str, top: Headline, sections: list[Section], *styles: str) -> str:
    """Return a page that has no gates and links to no job."""
    return page_template().render(
        title=title,
        headline=top,
        sections=sections,
        pair=None,
        provisional=False,
        gates=[],
        failures={},
        links=Links(None, {}, {}),
        style=assets("page.css", *styles),
        script=assets("tables.js"),
    )
