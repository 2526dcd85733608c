"""What was compared: the jobs' names and dates, and the settings in which they differ."""

import json
from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import Any

from ranktrial.analysis.findings import Findings
from ranktrial.analysis.job_differences import config_differences, corpus_differs
from ranktrial.core.job_facts import Provenance
from ranktrial.errors import counted, shorten
from ranktrial.reports.blocks import Cell, Column, Paragraph, Section, Table
from ranktrial.runtime.short_paths import shortened

_CHARACTERS_BEFORE_A_DIFFERENCE = 12


def compared_jobs(findings: Findings, on_page: bool) -> Iterator[Section]:
    """Yield a table of the compared jobs. Bare run files need none, nor does a sweep, whose names say what differs."""
    runs = findings.runs.values()
    if len(runs) < 2 or not any(run.job_name for run in runs) or any(run.parameters for run in runs):
        return
    most_keys, width = (50, 300) if on_page else (8, 50)
    facts = {
        "read from": [shortened(run.place) if run.place else "" for run in runs],
        "ran at": [_time_text(run.job.provenance) if run.job else "" for run in runs],
        "commit": [commit_text(run.job.provenance) if run.job else "" for run in runs],
    }
    texts_by_title = {title: texts for title, texts in facts.items() if any(texts)}
    differences = config_differences(findings)
    for key, values in list((differences or {}).items())[:most_keys]:
        texts = _differing_parts([_setting_text(value) for value in values.values()], width)
        by_run = dict(zip(values, texts, strict=True))
        texts_by_title[key] = [by_run.get(name, "") for name in findings.runs]
    columns = [Column("setting", is_text=True), *(Column(name, is_text=True, run=name) for name in findings.runs)]
    rows = [[Cell("name"), *(Cell(run.job_name, run=name) for name, run in findings.runs.items())]]
    rows += [[Cell(title), *map(Cell, texts)] for title, texts in texts_by_title.items()]
    note = _differences_note(findings, differences, most_keys)
    yield Section("What was compared", [Paragraph(note), Table(columns, rows)], brief=True, key="compared")


def commit_text(provenance: Provenance) -> str:
    """Return the short git commit, followed by a + if there were uncommitted changes."""
    return (provenance.git_commit or "")[:8] + ("+" if provenance.git_dirty else "")


def _time_text(provenance: Provenance) -> str:
    return f"{provenance.time[:16].replace('T', ' ')} UTC" if provenance.time else "not recorded"


def _differences_note(findings: Findings, differences: dict[str, Any] | None, most_keys: int) -> str:
    jobs = [run.job for run in findings.runs.values() if run.job and run.job_name]
    if differences is None:
        note = "Fewer than two of them have a config to compare."
    elif differences:
        note = f"Their configs differ in {counted(len(differences), 'key')}."
        if len(differences) > most_keys:
            note += f" The first {most_keys} are shown; the JSON file has all."
    else:
        note = "Their configs are the same."
    if any(corpus_differs(jobs[0], other) for other in jobs[1:]):
        note += " Their corpora differ."
    if any(job.provenance.git_dirty for job in jobs):
        note += " A + marks uncommitted changes."
    return note


def _setting_text(value: Any) -> str:
    if value is None:
        return "not set"
    return " ".join(value.split()) if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _differing_parts(texts: Sequence[str], width: int) -> list[str]:
    """Shorten each text. Long templates may begin alike, so they are shown from just before their first difference."""
    common_prefix = list(takewhile(lambda letters: len(set(letters)) == 1, zip(*texts, strict=False)))
    start = len(common_prefix) - _CHARACTERS_BEFORE_A_DIFFERENCE
    if start > 0 and max(map(len, texts)) > width:
        texts = [f"\u2026{text[start:]}" for text in texts]
    return [shorten(text, width) for text in texts]
