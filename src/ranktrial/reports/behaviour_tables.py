"""The tables that cover every query that was asked, judged or not, and those that list single queries."""

from collections.abc import Sequence

from ranktrial.analysis.findings import Findings
from ranktrial.comparison.behaviour import ZERO_AFTER, ZERO_BEFORE
from ranktrial.comparison.matched import Comparison
from ranktrial.comparison.overlap import CHANGED, JACCARD, RBO
from ranktrial.comparison.query_figures import QueryFigures, Traffic
from ranktrial.errors import shorten
from ranktrial.reports.blocks import Cell, Column, Table
from ranktrial.reports.figures import percent, signed
from ranktrial.reports.tables import count_cell, figure_cell, run_cell, table_of
from ranktrial.scoring.measures import ZERO_RESULTS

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
    return table_of("run", titles, rows.values())


def behaviour_by_segment(findings: Findings) -> Table | None:
    """Return each segment's empty results and overlap, for a single run or for the baseline and its challenger."""
    behaviour = findings.behaviour
    if findings.pair:
        figures, names = behaviour.overlaps[findings.pair[1]], [ZERO_BEFORE, ZERO_AFTER, CHANGED, RBO]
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


def changed_table(findings: Findings, baseline: str, name: str, qids: Sequence[str]) -> Table:
    behaviour = findings.behaviour
    overlaps = [behaviour.overlaps[name].by_query(figure) for figure in (JACCARD, RBO)]
    tops = [behaviour.runs[run].tops for run in (baseline, name)]
    rows = {
        qid: [*(count_cell(len(top[qid])) for top in tops), *(figure_cell(values[qid]) for values in overlaps)]
        for qid in qids
    }
    return _queries_table(findings, ["hits before", "hits after", JACCARD, RBO], rows)


def worst_table(findings: Findings, comparison: Comparison, worsened: Sequence[tuple[str, float, float]]) -> Table:
    rows = {
        qid: [figure_cell(before), figure_cell(after), Cell(signed(after - before), after - before, tone="bad")]
        for qid, before, after in worsened
    }
    return _queries_table(findings, [f"{comparison.primary} before", "after", "change"], rows)


def empty_table(findings: Findings, qids: Sequence[str]) -> Table:
    if findings.pair is None:
        return _queries_table(findings, [], {qid: [] for qid in qids})
    before = findings.behaviour.runs[findings.pair[0]].tops
    rows = {qid: [count_cell(len(before[qid])) if qid in before else Cell("n/a")] for qid in qids}
    return _queries_table(findings, ["hits before"], rows)


def _queries_table(findings: Findings, titles: list[str], rows: dict[str, list[Cell]]) -> Table:
    """Build a table whose rows are queries, named by their text and followed by their traffic."""
    if traffic := findings.behaviour.traffic:
        titles = [*titles, traffic.field]
        rows = {qid: [*cells, _traffic_cell(traffic.by_query.get(qid, 0))] for qid, cells in rows.items()}
    texts = (Cell(shorten(" ".join(findings.text_of(qid).split())), qid=qid) for qid in rows)
    columns = [Column("query", is_text=True), *map(Column, titles)]
    return Table(columns, [[text, *cells] for text, cells in zip(texts, rows.values(), strict=True)])


def _traffic_cell(traffic: float) -> Cell:
    return Cell(f"{traffic:,.0f}" if traffic >= 100 else f"{traffic:.3g}", traffic)
