"""The section and the JSON key on how many chunks to send."""

from collections.abc import Iterator, Mapping

from ranktrial.analysis.findings import Findings, RecallByK
from ranktrial.core.records import Json
from ranktrial.errors import counted
from ranktrial.reports.blocks import Block, Cell, Paragraph, Section, Table, figure
from ranktrial.reports.improvement import is_tuned
from ranktrial.reports.tables import count_cell, figure_cell, run_cell, table_of


def context_sections(findings: Findings, on_page: bool) -> Iterator[Section]:
    curves = findings.recall_by_k
    if not curves:
        return
    blocks: list[Block]
    if len(curves) == 1:
        blocks = [Paragraph(_advice(*curves.values()))]
    else:
        measure = next(iter(curves.values())).measure
        blocks = [
            Paragraph(f"For each run, the smallest k whose {measure} is within noise of its best."),
            _table(curves),
        ]
    charts = []
    if on_page:
        from ranktrial.reports.html.tradeoffs import context_charts  # matplotlib is slow to import.

        charts = context_charts(findings)
    best = findings.comparison.selection.best if findings.comparison else None
    name = best if best in curves else next(iter(curves))
    in_short: list[Block] = [Paragraph((f"With {name}: " if len(findings.runs) > 1 else "") + _advice(curves[name]))]
    yield Section("How many chunks to send", blocks, not is_tuned(findings), in_short, "context", charts=charts)


def _advice(curve: RecallByK) -> str:
    k, depth = curve.smallest_k, len(curve.recall)
    if not curve.recall[-1]:
        return f"None of the first {depth} chunks finds anything."
    found = f"{curve.measure} {figure(curve.recall[k - 1])}, from {_tokens_text(curve, k)} tokens"
    if k == depth:
        return f"All {depth} chunks are needed for {found}. Retrieve more to see whether they add to it."
    return (
        f"The smallest k within noise of the best is {k}: {found}. "
        f"The best is {figure(curve.recall[-1])}, which takes {counted(curve.best_k, 'chunk')} "
        f"and {_tokens_text(curve, curve.best_k)} tokens."
    )


def _tokens_text(curve: RecallByK, k: int) -> str:
    return f"{'about ' if curve.tokens_are_estimated else ''}{curve.tokens[k - 1]:,.0f}"


def _table(curves: Mapping[str, RecallByK]) -> Table:
    rows = []
    for name, curve in curves.items():
        k = curve.smallest_k
        enough = [count_cell(k), figure_cell(curve.recall[k - 1]), Cell(_tokens_text(curve, k), curve.tokens[k - 1])]
        rows.append([run_cell(name), *enough, figure_cell(curve.recall[-1]), count_cell(curve.best_k)])
    measure = next(iter(curves.values())).measure
    return table_of("run", ["k", f"{measure} at k", "tokens", "best", "best at k"], rows, lower=["k", "tokens"])


def context_json(curves: Mapping[str, RecallByK]) -> Json:
    keys = ("measure", "smallest_k", "best_k", "recall", "tokens", "tokens_are_estimated")
    return {name: {key: getattr(curve, key) for key in keys} for name, curve in curves.items()}
