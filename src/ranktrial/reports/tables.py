"""The tables of scores, tests and overlap.

Each table is built once, and a format may drop columns or reorder the rows.
"""

from collections.abc import Collection, Iterable
from dataclasses import replace

from ranktrial.analysis.findings import Findings
from ranktrial.comparison.behaviour import CHANGED, JACCARD, RBO, ZERO_AFTER, ZERO_BEFORE
from ranktrial.comparison.matched import Comparison, best_by_measure
from ranktrial.comparison.segments import QueryFigures, Traffic
from ranktrial.comparison.statistics import PairedTest
from ranktrial.errors import shorten
from ranktrial.reports.blocks import (
    Cell,
    Column,
    Table,
    View,
    figure,
    format_p,
    percent,
    signed,
    size_text,
    tone_of,
)
from ranktrial.reports.latency import latency_cell, shows_latency
from ranktrial.scoring.documents import deeper_than_pool
from ranktrial.scoring.measures import ZERO_RESULTS, direction

CHANGE = "change"
EMBEDDED = "text embedded"
TALLY = "win/tie/loss"
COUNTS = ("better", "same", "worse")
"""The same numbers as the tally, in columns that the page can sort."""
MOVES = {
    "new_hit": ("newly found", "good"),
    "promoted": ("moved up", "good"),
    "unchanged_hit": ("same rank", ""),
    "unchanged_miss": ("missed by both", ""),
    "demoted": ("moved down", "bad"),
    "lost_hit": ("lost", "bad"),
}
"""The title and tone of each way in which a query's first relevant hit can move."""
_COVERAGE = {
    "n_run_qids": "in the run",
    "n_evaluable_qids": "scored",
    ZERO_RESULTS: "no hits",
    "n_qrels_only": "not in the run",
    "n_skipped_missing_qrels": "never judged",
    "n_skipped_empty_qrels": "nothing relevant",
}


def figure_cell(value: float | None, digits: int = 4) -> Cell:
    return count_cell(value) if isinstance(value, int) else Cell(figure(value, digits), value)


def count_cell(number: int) -> Cell:
    return Cell(f"{number:,}", number)


def run_cell(name: str) -> Cell:
    return Cell(name, run=name)


def query_cell(findings: Findings, qid: str, view: View | None = None) -> Cell:
    return Cell(shorten(" ".join(findings.text_of(qid).split())), qid=qid, view=view)


def interval_cell(test: PairedTest) -> Cell:
    return Cell("n/a" if test.ci_low is None else f"[{signed(test.ci_low)}, {signed(test.ci_high)}]", test.ci_low)


def _change_cell(test: PairedTest, measure: str, is_significant: bool) -> Cell:
    return Cell(signed(test.delta), test.delta, tone=tone_of(test.delta, measure) if is_significant else "")


def table_of(corner: str, titles: Iterable[str], rows: Iterable[list[Cell]], lower: Collection[str] = ()) -> Table:
    """Build a table of figures. `corner` titles the first column, and `lower` names those where lower is better."""
    columns = (Column(title, lower_is_better=title in lower) for title in titles)
    return Table([Column(corner, is_text=True), *columns], list(rows))


def _too_deep(findings: Findings) -> set[str]:
    """Return the default measures that look past a judge's pool. Tables leave them out, and JSON keeps them."""
    jobs = [run.job for run in findings.runs.values() if run.job]
    depths = {(job.judge.depth, job.search.depth) for job in jobs if job.judge and job.judge.depth}
    return {measure for pair in depths for measure in deeper_than_pool(findings.measures, findings.labels, *pair)}


def shown_measures(findings: Findings) -> list[str]:
    """Return the measures that were asked for, followed by judged@k where hits can be unjudged."""
    hidden = _too_deep(findings)
    measures = [measure for measure in next(iter(findings.scores.values())).means() if measure not in hidden]
    if findings.judged_measure and findings.judged_measure not in measures:
        measures.append(findings.judged_measure)
    return measures


def _weighted_by(field: str) -> str:
    return "weighted" if field == "weight" else f"weighted by {field}"


def means_table(findings: Findings) -> Table:
    """Return a single run's mean of each measure, and its weighted mean if the queries have weights."""
    [(name, scores)] = findings.scores.items()
    means, weight_field = scores.means(), findings.breakdown.weight_field
    rows = []
    for measure in shown_measures(findings):
        mean = means[measure] if measure in means else findings.judged(name, measure)
        row = [Cell(findings.label(measure)), figure_cell(mean, findings.digits)]
        if weight_field:
            row.append(figure_cell(findings.breakdown.weighted[name].get(measure), findings.digits))
        rows.append(row)
    for title, cell in _embedded_cells(findings, name).items():
        rows.append([Cell(title), cell, *([Cell()] if weight_field else [])])
    return table_of("measure", ["value", _weighted_by(weight_field)] if weight_field else ["value"], rows)


def runs_table(findings: Findings, comparison: Comparison) -> Table:
    """Return a row for each run, with its means, its change in the primary measure, its latency and its index size."""
    by_run: dict[str, dict[str, Cell]] = {name: {} for name in comparison.runs}
    hidden = _too_deep(findings)
    for measure, (_, best) in best_by_measure(comparison.runs).items():
        if measure in hidden:
            continue
        cells = {name: figure_cell(scores.mean(measure), findings.digits) for name, scores in comparison.runs.items()}
        has_a_best = len({cell.text for cell in cells.values()}) > 1 and not comparison.deciding_doubts
        for name, cell in cells.items():
            by_run[name][findings.label(measure)] = replace(
                cell, best=cell.text == figure(best, findings.digits) and has_a_best
            )
        if measure == comparison.primary:
            by_run[comparison.baseline][CHANGE] = Cell()
            for name, tests in comparison.tests.items():
                by_run[name][CHANGE] = _change_cell(tests[measure], measure, comparison.is_significant(name, measure))
    for name, cells in by_run.items():
        cells |= _untested_cells(findings, name)
    titles = max(by_run.values(), key=len).keys()  # A bare run file that is compared with jobs has no latency.
    rows = [[run_cell(name), *(cells.get(title, Cell("n/a")) for title in titles)] for name, cells in by_run.items()]
    lower = [findings.label(measure) for measure in findings.measures if direction(measure) < 0]
    return table_of("run", titles, rows, lower=[*lower, "p50 ms", "p95 ms", "index"])


def _untested_cells(findings: Findings, name: str) -> dict[str, Cell]:
    """Return the figures of a run that get no significance test: totals, judged@k, latency and index size."""
    scores = findings.scores[name]
    cells = {measure: figure_cell(total.of(scores.qids)) for measure, total in scores.totals.items()}
    judged = findings.judged_measure
    if judged and judged not in findings.measures:
        cells[findings.label(judged)] = figure_cell(findings.judged(name, judged), findings.digits)
    cells |= _embedded_cells(findings, name)
    if job := findings.runs[name].job:
        if shows_latency(findings):
            cells["p50 ms"] = latency_cell(job.latency, job.latency.p50_ms)
            cells["p95 ms"] = latency_cell(job.latency, job.latency.p95_ms)
        if job.index:
            cells["index"] = Cell(size_text(job.index.size_bytes), job.index.size_bytes)
    return cells


def _embedded_cells(findings: Findings, name: str) -> dict[str, Cell]:
    """Return the share of the corpus's text that a run's embedding model read, if that is known."""
    job = findings.runs[name].job
    embedded = job.search.embedded if job else None
    if embedded is None:
        return {}
    text = f"about {min(embedded.share, 0.99):.0%}" if embedded.is_estimate else percent(embedded.share)
    return {EMBEDDED: Cell(text, embedded.share)}


def tests_by_measure(findings: Findings, comparison: Comparison) -> Table:
    """Return the challenger's test against the baseline on each measure."""
    name = comparison.challenger
    rows = (
        [Cell(findings.label(measure)), *_test_cells(comparison, name, measure)]
        for measure in shown_measures(findings)
        if measure in comparison.tests[name]
    )
    return _tests_table("measure", "p", rows)


def tests_by_run(comparison: Comparison) -> Table:
    """Return each candidate's test against the baseline, on the primary measure."""
    rows = ([run_cell(name), *_test_cells(comparison, name, comparison.primary)] for name in comparison.tests)
    return _tests_table("run", "p (Holm)", rows)


def _tests_table(corner: str, p_title: str, rows: Iterable[list[Cell]]) -> Table:
    return table_of(corner, [CHANGE, "95% interval", p_title, TALLY, *COUNTS], rows, lower=[p_title])


def _test_cells(comparison: Comparison, name: str, measure: str) -> list[Cell]:
    test, is_primary = comparison.tests[name][measure], measure == comparison.primary
    interval, p_value = interval_cell(test), Cell(format_p(test.p_adjusted), test.p_adjusted)
    if is_primary and name == comparison.picked:  # The verdict has this gain's interval, and a second would confuse.
        interval, p_value = Cell("see the verdict"), Cell()
    return [
        _change_cell(test, measure, comparison.is_significant(name, measure)),
        interval,
        p_value,
        Cell(f"{test.wins}/{test.ties}/{test.losses}"),
        *map(count_cell, (test.wins, test.ties, test.losses)),
    ]


def movement_table(comparison: Comparison) -> Table:
    """Count, for each candidate, the ways in which the queries' first relevant hits moved."""
    counts = {name: moved.summary()["buckets"] for name, moved in comparison.movements.items()}
    rows = ([run_cell(name), *(count_cell(row[key]) for key in MOVES)] for name, row in counts.items())
    return table_of("run", (title for title, _ in MOVES.values()), rows)


def segments_table(findings: Findings, candidate: str, measure: str) -> Table | None:
    """Return a measure by segment, with a column for each run and one for the candidate's change."""
    breakdown, comparison = findings.breakdown, findings.comparison
    groups = [
        (f"{name}: {value}", len(segment.qids), segment.means)
        for name, segments in breakdown.segments.items()
        for value, segment in segments.items()
    ]
    if breakdown.weight_field:
        groups.append((f"all, {_weighted_by(breakdown.weight_field)}", breakdown.weighted_queries, breakdown.weighted))
    if not groups:
        return None
    names = list(findings.runs)
    if comparison:
        names.sort(key=lambda name: name != comparison.baseline)
    longest_bar = max([1.0, *(means[name].get(measure) or 0 for _, _, means in groups for name in names)])
    rows = []
    for label, queries, means in groups:
        values = {name: means[name].get(measure) for name in names}
        cells = [Cell(figure(mean), mean, share=mean and mean / longest_bar) for mean in values.values()]
        if comparison:
            before, after = values[comparison.baseline], values[candidate]
            delta = None if before is None or after is None else round(after - before, 12)
            cells.append(Cell(signed(delta), delta, tone=tone_of(delta, measure)))
        rows.append([Cell(label), count_cell(queries), *cells])
    columns = [Column(findings.label(measure), is_text=True), Column("queries")]
    columns += [Column(name, run=name) for name in names]
    if comparison:
        columns.append(Column(CHANGE))
    return Table(columns, rows)


def coverage_table(findings: Findings) -> Table:
    """Count, for each run, the queries that were scored and those that were left out."""
    empty = {name: len(findings.behaviour.without_results(name)) for name in findings.runs}
    counts = {name: scores.counts() | {ZERO_RESULTS: empty[name]} for name, scores in findings.scores.items()}
    rows = ([run_cell(name), *(count_cell(row[key]) for key in _COVERAGE)] for name, row in counts.items())
    return table_of("queries", _COVERAGE.values(), rows)


_SHARE_TITLES = {
    ZERO_RESULTS: "no results",
    ZERO_BEFORE: "no results before",
    ZERO_AFTER: "no results after",
    CHANGED: "top ten changed",
}


def _behaviour_cell(figures: QueryFigures | None, name: str, traffic: Traffic | None = None) -> Cell:
    """Return a figure's mean. A share of the queries is written as a percentage, after their count if unweighted."""
    if figures is None:
        return Cell()
    mean = figures.mean(name, traffic)
    if name not in _SHARE_TITLES:
        return figure_cell(mean)
    return Cell(percent(mean) if traffic else f"{figures.values[name].sum():,.0f} ({percent(mean)})", mean)


def behaviour_table(findings: Findings) -> Table:
    """Return a row for each run, with its empty results and its overlap with the baseline."""
    behaviour, traffic = findings.behaviour, findings.behaviour.traffic
    names = [ZERO_RESULTS, CHANGED, JACCARD, RBO] if behaviour.overlaps else [ZERO_RESULTS]
    titles = ["queries"]
    rows = {run: [run_cell(run), count_cell(len(hit_lists.tops))] for run, hit_lists in behaviour.runs.items()}
    for name in names:
        weightings = [None, traffic] if traffic and name in _SHARE_TITLES else [None]
        for weights in weightings:
            titles.append(f"share of {weights.field}" if weights else _SHARE_TITLES.get(name, name))
            for run, row in rows.items():
                figures = behaviour.runs[run].figures if name == ZERO_RESULTS else behaviour.overlaps.get(run)
                row.append(_behaviour_cell(figures, name, weights))
    if not findings.is_labelled and any(_embedded_cells(findings, run) for run in rows):  # No other table has it.
        titles.append(EMBEDDED)
        for run, row in rows.items():
            row.append(_embedded_cells(findings, run).get(EMBEDDED, Cell("n/a")))
    return table_of("run", titles, rows.values())


def behaviour_by_segment(findings: Findings, candidate: str) -> Table | None:
    """Return each segment's empty results and overlap, for a single run or for the baseline and a candidate."""
    behaviour = findings.behaviour
    if findings.pair:
        figures, names = behaviour.overlaps[candidate], [ZERO_BEFORE, ZERO_AFTER, CHANGED, RBO]
    else:
        figures, names = next(iter(behaviour.runs.values())).figures, [ZERO_RESULTS]
    rows = []
    for field, segments in behaviour.segments.items():
        for value, qids in segments.items():
            within = figures.among(qids)
            if within.qids:
                cells = [_behaviour_cell(within, name) for name in names]
                rows.append([Cell(f"{field}: {value}"), count_cell(len(within.qids)), *cells])
    return table_of("segment", ["queries", *(_SHARE_TITLES.get(name, name) for name in names)], rows) if rows else None
