"""Write findings to a folder."""

import csv
import io
import re
from collections.abc import Iterable
from pathlib import Path
from xml.etree import ElementTree

from ranktrial.analysis.findings import Findings
from ranktrial.comparison.gates import GateResult
from ranktrial.errors import InputError
from ranktrial.formats.text.cells import spreadsheet_safe
from ranktrial.reports.blocks import to_markdown
from ranktrial.reports.json_documents import document, pairwise_rows, per_query_rows
from ranktrial.reports.outline import outline, title
from ranktrial.runtime.atomic_files import write_json, write_json_lines, write_text
from ranktrial.store.job_folder import CONFIG_FILE, METRICS_FILE, RUN_FILE

_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def check_not_a_job(folder: Path) -> None:
    if (folder / RUN_FILE).is_file() and (folder / CONFIG_FILE).is_file():
        raise InputError(f"{folder} is a job's folder, and a report there would overwrite it. Choose another.")


def write_report(findings: Findings, folder: Path, html: bool = True) -> None:
    """The JSON document comes last, so its presence means that the rest is there."""
    comparison = findings.comparison
    write_text(folder / "report.md", to_markdown(title(findings), outline(findings)))
    if html:
        from ranktrial.reports.html.page import render_page  # Its plotting library is slow to import.

        write_text(folder / "report.html", render_page(findings))
    if findings.gates or findings.failures:
        write_text(folder / "junit.xml", junit(findings.gates, findings.failures))
    else:
        remove_own_junit(folder)
    if findings.kind == "matrix":
        write_json_lines(folder / "pairwise_deltas.jsonl", pairwise_rows(comparison) if comparison else [])
        write_text(folder / "matrix.csv", csv_text(_matrix_rows(findings)))
        name = "matrix.json"
    elif comparison:
        write_json_lines(folder / "per_query.jsonl", comparison.movements[comparison.challenger].rows)
        name = "comparison.json"
    else:
        write_json_lines(folder / "per_query.jsonl", per_query_rows(*findings.scores.values()))
        name = METRICS_FILE
    write_json(folder / name, document(findings))


def _matrix_rows(findings: Findings) -> list[dict[str, object]]:
    rows = []
    for name, scores in findings.scores.items():
        row: dict[str, object] = {"run_name": name, **scores.means()}
        tests = findings.comparison.tests.get(name, {}) if findings.comparison else {}
        for measure, test in tests.items():
            row |= {f"delta_{measure}": test.delta, f"p_adjusted_{measure}": test.p_adjusted}
        if job := findings.runs[name].job:
            row |= {key: job["latency"][key] for key in ("p50_ms", "p95_ms")}
            row["index_size_bytes"] = job["index"]["size_bytes"]
        rows.append(row)
    return rows


def csv_text(rows: list[dict[str, object]]) -> str:
    header = list(dict.fromkeys(key for row in sorted(rows, key=len, reverse=True) for key in row))
    text = io.StringIO()
    lines: Iterable[Iterable[object]] = [header, *([row.get(key) for key in header] for row in rows)]
    csv.writer(text, lineterminator="\n").writerows(
        [spreadsheet_safe(cell) if isinstance(cell, str) else cell for cell in line] for line in lines
    )
    return text.getvalue()


def junit(gates: list[GateResult], failures: dict[str, str]) -> str:
    counts = {
        "tests": len(gates) + len(failures),
        "failures": sum(not g.passed for g in gates),
        "errors": len(failures),
    }
    root = ElementTree.Element("testsuites", name="ranktrial")
    suite = ElementTree.SubElement(root, "testsuite", {"name": "ranktrial"} | {k: str(n) for k, n in counts.items()})
    for gate in gates:
        case = ElementTree.SubElement(suite, "testcase", classname=gate.run_name, name=gate.gate)
        if not gate.passed:
            ElementTree.SubElement(case, "failure", message=gate.detail)
        ElementTree.SubElement(case, "system-out").text = gate.detail
    for label, message in failures.items():
        case = ElementTree.SubElement(suite, "testcase", classname=label, name="the job finishes")
        ElementTree.SubElement(case, "error", message=message)
    ElementTree.indent(root)
    body = _NOT_IN_XML.sub("\ufffd", ElementTree.tostring(root, encoding="unicode"))
    return f'<?xml version="1.0" encoding="utf-8"?>\n{body}\n'


def remove_own_junit(folder: Path) -> None:
    """An earlier run's verdict must not pass for this one's. Another tool's file is left alone."""
    path = folder / "junit.xml"
    if path.is_file() and b'<testsuites name="ranktrial">' in path.read_bytes()[:200]:
        path.unlink()
