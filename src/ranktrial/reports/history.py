"""A history of jobs, as the sections of a report and as JSON."""

from collections.abc import Iterator
from dataclasses import asdict, replace

from ranktrial.analysis.findings import Findings
from ranktrial.analysis.history import History, Step
from ranktrial.comparison.statistics import PairedTest
from ranktrial.core.records import Json
from ranktrial.errors import counted, shorten
from ranktrial.formats.json_files import FORMAT_VERSION
from ranktrial.reports.blocks import Bullets, Cell, Column, Paragraph, Section, Table, View, percent, signed, tone_of
from ranktrial.reports.gates import gate_sections
from ranktrial.reports.json_documents import doubts_json, overlap_json
from ranktrial.reports.runs import Namer, commit_text, first_few, setting_texts
from ranktrial.reports.sections import method_notes, next_steps, statement_blocks, warning_sections
from ranktrial.reports.tables import figure_cell, query_cell, run_cell
from ranktrial.reports.verdicts import (
    Statement,
    best_so_far_statement,
    provisional_note,
    undecided_statement,
    verdict_statement,
)


def history_title(history: History) -> str:
    return f"History of {counted(len(history.steps), 'job')}"


def _history_statements(history: History, name: Namer = str) -> dict[str, Statement]:
    """Return the verdicts on the newest job: against the `first` job, and against the `best` earlier one."""
    first = history.against_first
    statements = {"first": verdict_statement(first, name) or Statement("")}
    if history.with_the_best and history.with_the_best.doubts:
        statements["best"] = undecided_statement(history.with_the_best, name)
    elif best := history.against_best:
        measure, earlier = first.label(history.figure), len(history.steps) - 1
        statement = best_so_far_statement(
            replace(best, best=name(best.best)), history.since(best), name(history.newest), measure, earlier
        )
        statements["best"] = statement.adding(provisional_note(first))
    return statements


def history_sentences(history: History) -> dict[str, str]:
    return {job: str(statement) for job, statement in _history_statements(history).items()}


def history_table(history: History) -> Table:
    """Return a row for each job, with its figure and the change since the job before."""
    labelled, values = history.against_first.is_labelled, history.values
    best = history.against_best.best if history.against_best else None
    rows = []
    for step, value, before in zip(history.steps, values, [None, *values], strict=False):
        delta = None if value is None or before is None else round(value - before, 12)
        change = Cell() if delta is None else Cell(signed(delta), delta, tone=tone_of(delta, history.figure))
        mean = Cell(figure_cell(value).text, value, best=step.dated.name == best)
        rows.append(
            [
                Cell(shorten(step.dated.name), run=step.dated.name),
                Cell(f"{step.dated.time:%Y-%m-%d %H:%M}", step.dated.time.timestamp()),
                Cell(commit_text(step.dated.job.record.facts.provenance)),
                *([mean, change] if labelled else []),
                Cell(percent(step.zero_results), step.zero_results),
                Cell(first_few([*step.changed, *step.settings], len(step.changed) + 1)),
            ]
        )
    measures = [history.against_first.label(history.figure), "step"] if labelled else []
    titles = ["time (UTC)", "commit", *measures, "no results"]
    return Table([Column("job", is_text=True), *map(Column, titles), Column("changed", is_text=True)], rows)


def _settings_section(history: History, on_page: bool) -> Iterator[Section]:
    most, width = (50, 300) if on_page else (8, 50)
    rows = []
    for step in history.steps:
        for key, values in list(step.settings.items())[:most]:
            rows.append([run_cell(step.dated.name), Cell(key), *map(Cell, setting_texts(values, width))])
    if rows:
        note = "The keys of each job's config that differ from the job before."
        if any(len(step.settings) > most for step in history.steps):
            note += f" The first {most} of each are shown; the JSON file has all."
        columns = [Column(title, is_text=True) for title in ("job", "key", "before", "after")]
        yield Section("What changed", [Paragraph(note), Table(columns, rows)], key="settings")


def _losses_section(history: History, on_page: bool) -> Iterator[Section]:
    most, rows = 20 if on_page else 5, []
    for step in history.steps:
        for qid, before, after in step.lost[:most]:
            query = query_cell(history.against_first, qid, View(step.dated.job.path))
            change = Cell(signed(after - before), after - before, tone="bad")
            rows.append([run_cell(step.dated.name), query, figure_cell(before), figure_cell(after), change])
    if rows:
        note = f"The queries on which each job does worse than the job before, by {history.figure}."
        if any(len(step.lost) > most for step in history.steps):
            note += f" The {most} largest drops of each are shown; the JSON file has all."
        columns = [
            Column("job", is_text=True),
            Column("query", is_text=True),
            *map(Column, ("before", "after", "change")),
        ]
        yield Section("Got worse", [Paragraph(note), Table(columns, rows)], key="worst")


def _history_notes(history: History) -> list[str]:
    notes = ["A + after a commit marks uncommitted changes to tracked files."]
    if history.against_best:
        notes += [
            "Every job is scored again with the same labels, so a change of labels affects no figure. "
            "A change of corpus may.",
            "A loss against the best earlier job is cross-validated: that job is picked on four folds of the queries "
            "and tested on the fifth, in turn. Gates use the change as measured.",
        ]
    return [*notes, *method_notes(history.against_first)]


def history_summary(history: History, name: Namer = str) -> list[Statement]:
    """Return the verdicts, each prefixed with the job that it is against. They are one if the first job is the best."""
    statements = _history_statements(history, name)
    if history.against_best and history.against_best.best == history.steps[0].dated.name:
        statements = {"first, which is also the best": statements["first"]}
    return [replace(verdict, lead=f"Against the {job}: {verdict.lead}") for job, verdict in statements.items()]


def history_outline(history: History, on_page: bool = False) -> list[Section]:
    """Return the sections of a history's report. The page has the verdicts in its headline, and a chart."""
    if on_page:
        from ranktrial.reports.html.charts import history_chart  # matplotlib is slow to import.

        jobs = Section("Jobs", [history_table(history)], key="jobs", charts=[history_chart(history)])
    else:
        verdicts = [block for statement in history_summary(history) for block in statement_blocks(statement)]
        table = history_table(history)
        needed = history.against_first.label(history.figure) if history.against_first.is_labelled else "no results"
        in_short = [*verdicts, table.needing_only(needed, "step", "changed")]
        jobs = Section("", [*verdicts, table], brief=True, in_short=in_short)
    undecided = [one for one in (history.against_first, history.with_the_best) if one and one.doubts]
    return [
        jobs,
        *_settings_section(history, on_page),
        *_losses_section(history, on_page),
        *gate_sections(history.gates, history.against_first, on_page, history.steps[-1].dated.job.path),
        *(section for findings in undecided[:1] for section in next_steps(findings)),
        *warning_sections(history.warnings),
        Section("Method", [Bullets(_history_notes(history))], key="method"),
    ]


def history_json(history: History) -> Json:
    first, best, sentences = history.against_first, history.against_best, history_sentences(history)
    first_name = history.steps[0].dated.name
    direct = first.comparison.selection.held_out if first.comparison else None
    return {
        "format_version": FORMAT_VERSION,
        "measure": first.primary if first.is_labelled else None,
        "jobs": list(map(_step_json, history.steps)),
        "against_first": {
            **_against_json(first_name, direct.delta if direct else None, first.verdict, direct, sentences["first"]),
            "overlap": overlap_json(first, first_name, history.newest),
            **_doubts_json(first),
        },
        "against_best": (
            _against_json(best.best, best.in_sample_delta, history.best_verdict, best.held_out, sentences["best"])
            if best
            else _against_json(None, None, first.verdict, None, None)
        )
        | _doubts_json(history.with_the_best or first),
        "provisional": bool(first.unconfirmed_sources),
        "gates": [asdict(gate) for gate in history.gates],
        "warnings": history.warnings,
    }


def _doubts_json(findings: Findings) -> Json:
    return {"doubts": doubts_json(findings), "next_commands": findings.next_commands if findings.doubts else []}


def _against_json(
    job: str | None, delta: float | None, verdict: str | None, test: PairedTest | None, sentence: str | None
) -> Json:
    test = test or PairedTest(None, 0, 0, 0)
    return {
        "job": job,
        "delta": delta,
        "verdict": verdict,
        "held_out_delta": test.delta,
        "ci_low": test.ci_low,
        "ci_high": test.ci_high,
        "p_value": test.p_adjusted,
        "n_queries": test.queries,
        "sentence": sentence,
    }


def _step_json(step: Step) -> Json:
    job = step.dated.job
    return {
        "name": step.dated.name,
        "run_name": job.run_name,
        "folder": str(job.path),
        "time": step.dated.time.isoformat(timespec="milliseconds"),
        "git_commit": job.record.facts.provenance.git_commit,
        "git_dirty": job.record.facts.provenance.git_dirty,
        "metrics": step.scores.means(),
        "zero_results": step.zero_results,
        "p95_ms": job.record.facts.latency.p95_ms,
        **{f"{name}_changed": name in step.changed for name in ("labels", "corpus", "queries")},
        "config_changes": {key: {"before": before, "after": after} for key, (before, after) in step.settings.items()},
        "lost_queries": [{"qid": qid, "before": before, "after": after} for qid, before, after in step.lost],
    }
