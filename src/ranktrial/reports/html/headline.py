"""The top of the page: the verdict or the headline figure, and the few numbers behind it."""

from dataclasses import dataclass

from ranktrial.analysis.findings import Audit, Findings
from ranktrial.comparison.behaviour import ZERO_AFTER, ZERO_BEFORE, ZERO_RESULTS
from ranktrial.comparison.matched import Comparison
from ranktrial.comparison.overlap import CHANGED, JACCARD, RBO
from ranktrial.comparison.statistics import PairedTest
from ranktrial.errors import counted
from ranktrial.reports.figures import figure, percent, signed, size_text, tone_of
from ranktrial.reports.html.names import short_names
from ranktrial.reports.outline import run_facts
from ranktrial.reports.tables import means_table, shown_measures
from ranktrial.reports.verdicts import verdict_text
from ranktrial.scoring.measures import direction


@dataclass(frozen=True)
class Tile:
    label: str
    value: str
    note: str = ""
    tone: str = ""


@dataclass(frozen=True)
class Headline:
    heading: str
    sentence: str
    tiles: list[Tile]
    badge: str = ""
    tone: str = "flat"


def headline(findings: Findings) -> Headline:
    if findings.audit:
        return _audited(findings, findings.audit)
    if findings.comparison:
        return _verdict(findings, findings.comparison)
    return _what_changed(findings, findings.pair[1]) if findings.pair else _single_run(findings)


def _what_changed(findings: Findings, name: str) -> Headline:
    overlap, traffic = findings.behaviour.overlaps[name], findings.behaviour.traffic

    def tile(label: str, figure: str) -> Tile:
        note = f"{overlap.values[figure].sum():,.0f} of {counted(len(overlap.qids), 'query', 'queries')}"
        note += f"; {percent(overlap.mean(figure, traffic))} of {traffic.field}" if traffic else ""
        rose = figure == ZERO_AFTER and (overlap.mean(ZERO_AFTER) or 0) > (overlap.mean(ZERO_BEFORE) or 0)
        return Tile(label, percent(overlap.mean(figure)), note, "bad" if rose else "")

    tiles = [
        tile("Top ten changed", CHANGED),
        tile("No results, before", ZERO_BEFORE),
        tile("No results, after", ZERO_AFTER),
        Tile(f"Overlap, {JACCARD}", figure(overlap.mean(JACCARD)), f"{RBO} {figure(overlap.mean(RBO))}"),
    ]
    heading = f"{short_names(findings)[name]} changes {tiles[0].value} of the top tens"
    return Headline(heading, verdict_text(findings) or "", tiles, "No labels, so no verdict")


def _audited(findings: Findings, audit: Audit) -> Headline:
    names, test = short_names(findings), audit.as_measured if audit.other_picks else audit.test
    candidate, baseline = names[audit.candidate], names[audit.baseline]
    badge, tone, heading = {
        "better": ("Better", "good", f"{candidate} beats {baseline}"),
        "worse": ("Worse", "bad", f"{candidate} loses to {baseline}"),
    }.get(audit.verdict, ("No detectable difference", "flat", f"Too close to call: {candidate} and {baseline}"))
    tiles = [
        _change(f"Audited change in {audit.measure}", test, audit.measure),
        Tile("Rated by people", f"{audit.n_labels:,}", f"of {counted(audit.n_rows, 'pair')} drawn"),
    ]
    if audit.agreement:
        same = f"the same grade for {percent(audit.agreement.same)}"
        tiles.append(Tile("The model's kappa", "n/a" if (k := audit.agreement.kappa) is None else f"{k:.2f}", same))
    return Headline(heading, verdict_text(findings) or "", tiles, badge, tone)


def _change(label: str, test: PairedTest, measure: str) -> Tile:
    interval = "" if test.ci_low is None else f"95% interval {signed(test.ci_low)} to {signed(test.ci_high)}"
    return Tile(label, signed(test.delta), interval, tone_of(test.delta, measure) if test.significant else "")


def _verdict(findings: Findings, comparison: Comparison) -> Headline:
    names = short_names(findings)
    challenger, baseline = names[comparison.challenger], names[comparison.baseline]
    pair = len(names) == 2
    if comparison.tests[comparison.challenger][comparison.primary].p_value is None:
        badge, tone, heading = "No verdict", "flat", "Too few queries to tell"
    elif comparison.selection.verdict == "better":
        badge, tone, heading = "Better", "good", f"{challenger} beats {baseline if pair else 'the baseline'}"
    elif comparison.selection.verdict == "worse":
        badge, tone = "Worse", "bad"
        heading = f"{challenger} loses to {baseline}" if pair else "Every candidate loses to the baseline"
    else:
        badge, tone = "No detectable difference", "flat"
        heading = f"Too close to call: {challenger} and {baseline}" if pair else "No run clearly beats the baseline"
    return Headline(heading, verdict_text(findings) or "", _verdict_tiles(comparison, names), badge, tone)


def _verdict_tiles(comparison: Comparison, names: dict[str, str]) -> list[Tile]:
    measure, selection = comparison.primary, comparison.selection
    direct = comparison.tests[comparison.challenger][measure]
    # The change shown is the one that the verdict rests on, never the flattering in-sample one.
    held_out = selection.method != "direct" and selection.best != comparison.baseline
    test = selection.held_out if held_out else direct
    roles = {
        "Baseline": comparison.baseline,
        "Candidate" if len(names) == 2 else "Best candidate": comparison.challenger,
    }
    return [
        *(
            Tile(f"{role} {comparison.label(measure)}", figure(comparison.runs[name].mean(measure)), names[name])
            for role, name in roles.items()
        ),
        _change("Held-out change" if held_out else "Change", test, measure),
        Tile("Queries better / worse", f"{direct.wins:,} / {direct.losses:,}", f"{direct.ties:,} unchanged"),
    ]


def _single_run(findings: Findings) -> Headline:
    [(name, run)] = findings.runs.items()
    tiles, listing = [], findings.behaviour.runs[name]
    for measure, (label, mean, *weighted) in zip(shown_measures(findings), means_table(findings).rows, strict=True):
        notes = ["lower is better"] if direction(measure) < 0 else []
        notes += [f"{cell.text} by traffic" for cell in weighted if cell.value is not None]
        tiles.append(Tile(label.text, mean.text, "; ".join(notes)))
    empty = listing.figures.mean(ZERO_RESULTS)
    if empty or not findings.is_labelled:
        tiles.append(Tile("No results", percent(empty), f"of all {counted(len(listing.tops), 'query', 'queries')}"))
    if job := run.job:
        tiles.append(Tile("Latency, p50", f"{job.latency.p50_ms:.1f} ms", f"p95 {job.latency.p95_ms:.1f} ms"))
        if job.index:
            tiles.append(Tile("Index", size_text(job.index.size_bytes), counted(job.index.documents, "document")))
    if not findings.is_labelled:
        return Headline(f"{percent(empty)} with no results", " ".join(run_facts(findings)), tiles, "No labels")
    return Headline(
        f"{findings.label(findings.primary)} {figure(run.scores.mean(findings.primary))}",
        " ".join(run_facts(findings)),
        tiles,
    )
