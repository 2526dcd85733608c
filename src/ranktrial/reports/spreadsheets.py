"""Findings as CSV, with unrounded figures."""

import re

from ranktrial.analysis.findings import Findings
from ranktrial.comparison.overlap import OVERLAPS
from ranktrial.formats.text.spreadsheets import spreadsheet_csv

_TERMINAL_CODE_STARTS = re.compile(r"[\x1b\x80-\x9f]")
"""The only characters that are replaced in CSV, since programs look rows up by name."""


def matrix_rows(findings: Findings) -> list[dict[str, object]]:
    """Return a row for each run, with its means, changes, p-values, latency and index size."""
    rows = []
    for name, scores in findings.per_query.items():
        row: dict[str, object] = {"run_name": name, **scores.means()}
        overlap = findings.behaviour.overlaps.get(name)
        if overlap and not findings.is_labelled:
            row |= {figure: overlap.mean(figure) for figure in OVERLAPS}
        tests = findings.comparison.tests.get(name, {}) if findings.comparison else {}
        for measure, test in tests.items():
            row |= {f"delta_{measure}": test.delta, f"p_adjusted_{measure}": test.p_adjusted}
        if job := findings.runs[name].job:
            row |= {"p50_ms": job.latency.p50_ms, "p95_ms": job.latency.p95_ms}
            row["index_size_bytes"] = job.index and job.index.size_bytes
        rows.append(row)
    return rows


def csv_text(rows: list[dict[str, object]]) -> str:
    """Write rows as CSV, with the columns in the order of the fullest row."""
    header = list(dict.fromkeys(key for row in sorted(rows, key=len, reverse=True) for key in row))
    cells = [[row.get(key) for key in header] for row in rows]
    return _TERMINAL_CODE_STARTS.sub("\ufffd", spreadsheet_csv([header, *cells]))
