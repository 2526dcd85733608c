"""The sections of a report on a search that was fitted or tuned: its clauses, and a tuner's best trials."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from ranktrial.analysis.findings import Findings
from ranktrial.comparison.parameters import explained_shares
from ranktrial.comparison.statistics import FOLDS
from ranktrial.core.job_facts import Improvement
from ranktrial.core.scores import mean_of
from ranktrial.errors import counted, rounded
from ranktrial.reports.blocks import Block, Cell, Column, Paragraph, Points, Section, Table, View, signed, size_text
from ranktrial.reports.query_lists import moved_table
from ranktrial.reports.runs import short_keys
from ranktrial.reports.tables import figure_cell
from ranktrial.scoring.measures import direction
from ranktrial.store.file_names import UNTUNED_FOLDER

_BEST_TRIALS = 5
_QUERIES_IN_TEXT, _QUERIES_ON_PAGE = 5, 50


def clauses_table(improvement: Improvement) -> Table:
    rows = [
        [
            Cell(signal.name),
            Cell(f"{signal.weight:g}", signal.weight),
            Cell(signed(signal.gain), signal.gain),
            Cell(signal.meaning),
        ]
        for signal in improvement.signals
    ]
    return Table(
        [Column("clause", is_text=True), Column("weight"), Column("adds"), Column("scores", is_text=True)], rows
    )


def improvement_sections(findings: Findings, on_page: bool) -> Iterator[Section]:
    improvement, comparison = findings.improvement, findings.comparison
    if improvement is None or comparison is None:
        return
    tried = counted(len(improvement.tried), "signal")
    blocks: list[Block] = []
    if findings.doubts or findings.verdict == "better":
        lead = f"Of {tried}, it keeps these. What each adds to the others is estimated on all the queries."
        blocks += [
            Paragraph(lead),
            clauses_table(improvement),
            Points([_cost(findings), *improvement.notes, *improvement.untried]),
        ]
    else:
        blocks.append(Paragraph(f"Keep the present search. No mix of {tried} is shown to be better.", strong=True))
        blocks += [Points(improvement.untried)] if improvement.untried else []
    yield Section("Clauses", blocks, brief=True, key="clauses")
    gained = comparison.bettered(comparison.challenger)
    if gained:
        most = _QUERIES_ON_PAGE if on_page else _QUERIES_IN_TEXT
        shown = f"{most} of " if len(gained) > most else ""
        note = f"{shown}{counted(len(gained), 'query', 'queries')}, the largest gain in {comparison.primary} first."
        table = moved_table(findings, comparison.primary, gained[:most])
        yield Section("Got better", [Paragraph(note), table], key="best")


def improvement_notes(findings: Findings) -> Iterator[str]:
    if findings.improvement:
        yield (
            f"The improved search is cross-validated: each of {FOLDS} folds of the queries was searched with the "
            "signals, weights and synonyms that were learnt from the others. The clauses, latency and index are those "
            "of the search that was then fitted to all the queries."
        )


def _cost(findings: Findings) -> str:
    before, after = (run.job for run in findings.runs.values())
    assert before is not None
    assert after is not None
    cost = (
        f"A search takes {after.latency.p50_ms:.0f} ms at p50 and {after.latency.p95_ms:.0f} ms at p95, "
        f"against {before.latency.p50_ms:.0f} ms and {before.latency.p95_ms:.0f} ms."
    )
    if not (before.index and after.index) or before.index.name == after.index.name:
        return f"{cost} The index stays as it is."
    return f"{cost} The index takes {size_text(after.index.size_bytes)}, against {size_text(before.index.size_bytes)}."


def is_tuned(findings: Findings) -> bool:
    """Return whether the runs are a tuner's trials, which are too many for a terminal."""
    places = (Path(run.place or "").name for run in findings.runs.values() if run.parameters)
    return findings.comparison is not None and UNTUNED_FOLDER in places


def trial_sections(findings: Findings, on_page: bool) -> Iterator[Section]:
    """Yield a tuner's best trials, and how much each parameter mattered."""
    comparison = findings.comparison
    if comparison is None or not is_tuned(findings):
        return
    is_unseen = np.isin(comparison.qids, comparison.selection.unseen)
    values = {name: scores.values[comparison.primary] for name, scores in comparison.runs.items()}
    means = {name: mean_of(some[~is_unseen]) or 0 for name, some in values.items()}
    folders = {name: Path(run.place or "").name for name, run in findings.runs.items()}
    untuned = next(name for name, folder in folders.items() if folder == UNTUNED_FOLDER)
    trials = sorted(
        (name for name in means if name != untuned), key=lambda name: -direction(comparison.primary) * means[name]
    )
    keys = short_keys(findings.runs[untuned].parameters)
    rows = [
        [
            Cell(folders[name], view=View(Path(findings.runs[name].place or ""))),
            *(Cell(rounded(findings.runs[name].parameters[key])) for key in keys),
            figure_cell(means[name]),
            *([figure_cell(mean_of(values[name][is_unseen]))] if is_unseen.any() else []),
        ]
        for name in (*trials[:_BEST_TRIALS], untuned)
    ]
    titles = [*keys.values(), findings.label(comparison.primary), *(["held out"] if is_unseen.any() else [])]
    table = Table([Column("job", is_text=True), *map(Column, titles)], rows)
    by_key = {short: [findings.runs[name].parameters[key] for name in trials] for key, short in keys.items()}
    shares = explained_shares(by_key, [means[name] for name in trials])
    mattered = "There are too few trials to tell which parameters mattered."
    if shares:
        listed = ", ".join(f"{key} {share:.0%}" for key, share in shares.items())
        mattered = f"How much of the differences between trials each parameter explains: {listed}."
    heading = f"The best {min(_BEST_TRIALS, len(trials))} of {counted(len(trials), 'trial')}"
    yield Section(heading, [table, Paragraph(mattered)], brief=True, key="trials")
