"""The gates in a report: their outcomes, the baseline that each is against, and the queries that fail them."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from ranktrial.analysis.findings import Findings, gated_against
from ranktrial.comparison.gates import GateResult, needs_a_baseline
from ranktrial.errors import counted
from ranktrial.reports.blocks import Block, Bullets, Cell, Column, Paragraph, Section, Table, View, figure, signed
from ranktrial.reports.runs import Namer, linked_name
from ranktrial.reports.tables import query_cell
from ranktrial.runtime.files import shortened
from ranktrial.store.file_names import BASELINE_FOLDER

_MOST_QUERIES_OF_A_GATE = 200
_MOST_PASSES_IN_SHORT = 5


def gate_line(gate: GateResult, findings: Findings | None = None, name: Namer = str) -> str:
    """Word a gate's result, with its run if a report has several, and its baseline if that is not the report's."""
    line = gate.gate
    if findings and _is_against_another(gate, findings):
        line += f", against {gate.baseline}"
    line += f": {gate.detail}"
    return f"{line} ({name(gate.run_name)})" if findings and len(findings.runs) > 1 else line


def gate_outcome(gate: GateResult, findings: Findings | None = None) -> str:
    return f"{'PASS' if gate.passed else 'FAIL'} {gate_line(gate, findings)}"


def _is_against_another(gate: GateResult, findings: Findings) -> bool:
    own = findings.pair and findings.runs[findings.pair[0]].place
    return gate.baseline is not None and gate.baseline != (own and shortened(own))


def gate_sections(
    gates: Sequence[GateResult], findings: Findings, on_page: bool, folder: Path | None = None
) -> Iterator[Section]:
    """Yield the gates' outcomes. Text marks each line PASS or FAIL, and the page has a box for each outcome.

    A report that lists no queries itself gives the `folder` of one that does.
    """
    about = None if folder else findings
    failed, passed = [gate for gate in gates if not gate.passed], [gate for gate in gates if gate.passed]
    if not on_page:
        lines = [gate_outcome(gate, about) for gate in gates]
        few = [*(gate_outcome(gate, about) for gate in failed), f"PASS {counted(len(passed), 'gate')}"]
        if gates:
            in_short: list[Block] = [Bullets(few if len(passed) > _MOST_PASSES_IN_SHORT else lines)]
            yield Section("Gates", [Bullets(lines)], brief=True, in_short=in_short)
        return
    if failed:
        blocks: list[Block] = [Bullets([gate_line(gate, about, linked_name) for gate in failed])]
        blocks += _failing_queries(failed, findings, lambda gate: View(folder) if folder else _view_of(gate, findings))
        yield Section("Failed gates", blocks, key="failed-gates", notice="bad")
    if passed:
        bullets = Bullets([gate_line(gate, about, linked_name) for gate in passed])
        yield Section("Passed gates", [bullets], key="passed-gates", notice="good")


def _view_of(gate: GateResult, findings: Findings) -> View:
    """Return the report and the choices in which a query has the figure that the gate quotes."""
    name = gate.run_name if gate.run_name in findings.runs else None
    measure = gate.measure if gate.measure in findings.measures else None
    place = name and findings.runs[name].place
    if place and _is_against_another(gate, findings):
        return View(Path(place, BASELINE_FOLDER), None, measure)
    return View(None, name if name in findings.behaviour.overlaps else None, measure)


def _failing_queries(
    gates: Sequence[GateResult], findings: Findings, view_of: Callable[[GateResult], View]
) -> Iterator[Block]:
    rows = []
    for gate in gates:
        is_change = needs_a_baseline(gate.gate) and gate.measure in findings.measures
        against = f", against {gate.baseline}" if _is_against_another(gate, findings) else ""
        run = Cell(gate.run_name, run=gate.run_name if gate.run_name in findings.runs else None)
        for qid, value in list(gate.failing.items())[:_MOST_QUERIES_OF_A_GATE]:
            amount = Cell(signed(value) if is_change else figure(value), value)
            rows.append([query_cell(findings, qid, view_of(gate)), amount, Cell(gate.gate + against), run])
    if rows:
        columns = [Column("query", is_text=True), Column("figure"), *(Column(t, is_text=True) for t in ("gate", "run"))]
        table = Table(columns, rows)
        yield table if findings.kind == "matrix" else table.without("run")
    if any(len(gate.failing) > _MOST_QUERIES_OF_A_GATE for gate in gates):
        yield Paragraph(f"These are each gate's worst {_MOST_QUERIES_OF_A_GATE}. The JSON file has all.")


def baseline_section(findings: Findings, on_page: bool) -> Iterator[Section]:
    """Yield the link from a gated job's page to its comparison with the baseline."""
    [run, *others] = findings.runs.values()
    baseline = gated_against(run) if on_page and not others else None
    if baseline and run.place:
        link = Paragraph(f"See how this job differs from {baseline}.", view=View(Path(run.place, BASELINE_FOLDER)))
        yield Section("Against the baseline", [link], key="baseline", notice="hint")
