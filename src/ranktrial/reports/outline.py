"""What a written report says, in order. The terminal shows its brief sections."""

from collections.abc import Iterator
from pathlib import Path

from ranktrial.analysis.findings import Findings
from ranktrial.analysis.missed_spans import missed_spans
from ranktrial.analysis.sweep_findings import SweepFindings
from ranktrial.comparison.gates import GateResult
from ranktrial.comparison.matched import Comparison
from ranktrial.comparison.verdict import verdict_sentence
from ranktrial.core.job_facts import JobFacts
from ranktrial.core.scores import Conventions
from ranktrial.errors import counted
from ranktrial.reports.blocks import Bullets, Paragraph, Section, Table
from ranktrial.reports.figures import size_text
from ranktrial.reports.tables import (
    CHANGE,
    COUNTS,
    coverage_table,
    datasets_table,
    means_table,
    missed_table,
    movement_table,
    runs_table,
    segments_table,
    tests_by_measure,
    tests_by_run,
)
from ranktrial.scoring.answers import CAVEAT

_MOST_MISSES = 50


def title(findings: Findings) -> str:
    if (comparison := findings.comparison) is None:
        return next(iter(findings.runs))
    if len(findings.runs) == 2:
        return f"{comparison.challenger} against {comparison.baseline}"
    return f"{len(findings.runs)} runs compared"


def outline(findings: Findings) -> list[Section]:
    comparison, segments = findings.comparison, segments_table(findings)
    gates = [f"{'PASS' if gate.passed else 'FAIL'} {gate_line(findings, gate)}" for gate in findings.gates]
    sections = [
        *(_compared(findings, comparison) if comparison else [_evaluated(findings)]),
        failures_section(findings.failures),
        Section("Gates", [Bullets(gates)] if gates else [], brief=True),
        Section("Warnings", [Bullets(findings.warnings)] if findings.warnings else []),
        Section("Segments", [segments.without(CHANGE)] if segments else []),
        Section("Missed", list(missed_blocks(findings) or ())),
        Section("Coverage", [coverage_table(findings)]),
        Section("Method", [Bullets(method_notes(findings))]),
    ]
    return [section for section in sections if section.blocks]


def _evaluated(findings: Findings) -> Section:
    return Section("", [means_table(findings), *map(Paragraph, run_facts(findings))], brief=True)


def run_facts(findings: Findings) -> list[str]:
    """The paragraphs under one run's figures."""
    [run] = findings.runs.values()
    facts = [f"{counted(len(run.scores.qids), 'query', 'queries')} scored.", *(_job_facts(run.job) if run.job else ())]
    return [" ".join(facts), *([CAVEAT] if run.scores.conventions.labels == "answers" else [])]


def _job_facts(job: JobFacts) -> Iterator[str]:
    if index := job.index:
        passages = f" in {counted(index.passages, 'passage')}" if index.passages else ""
        size = "" if index.size_bytes is None else f", {size_text(index.size_bytes)}"
        state = "read only" if index.checkpoint is None else "reused" if index.reused else "built"
        yield f"Index {index.name}: {counted(index.documents, 'document')}{passages}{size}, {state}."
    cached = ", from an earlier run" if job.latency.cached else ""
    yield f"Latency p50 {job.latency.p50_ms:.0f} ms, p95 {job.latency.p95_ms:.0f} ms{cached}."
    if job.search.dense:
        yield f"Dense search: {job.search.dense}."


def _compared(findings: Findings, comparison: Comparison) -> list[Section]:
    verdict = Paragraph(verdict_sentence(comparison), strong=True)
    runs = runs_table(findings, comparison).without(CHANGE)
    moved = f"First relevant hit in the top {comparison.movements[comparison.challenger].k_rank}"
    if findings.kind == "compare":
        pair = runs.unmarked().transposed("measure").beside(tests_by_measure(comparison).without(*COUNTS))
        return [Section("", [verdict, pair], brief=True), Section(moved, [movement_table(comparison)], brief=True)]
    tests = tests_by_run(comparison).without(*COUNTS)
    return [
        Section("", [verdict, runs], brief=True),
        Section(f"{comparison.label(comparison.primary)} against {comparison.baseline}", [tests], brief=True),
        Section(moved, [movement_table(comparison)]),
    ]


def gate_line(findings: Findings, gate: GateResult) -> str:
    return f"{gate.gate}: {gate.detail}" + (f" ({gate.run_name})" if len(findings.runs) > 1 else "")


def missed_blocks(findings: Findings) -> tuple[Paragraph, Table] | None:
    if not (missed := missed_spans(findings)):
        return None
    more = f" The first {_MOST_MISSES} are shown; metrics.json has all." if len(missed) > _MOST_MISSES else ""
    intro = Paragraph(f"{counted(len(missed), 'true span')} missed by {findings.primary}.{more}")
    return intro, missed_table(missed[:_MOST_MISSES])


def sweep_outline(sweep: SweepFindings) -> list[Section]:
    """For a sweep that has not exactly one dataset's results."""
    verdicts = [
        f"{name}: {verdict_sentence(found.comparison)}" for name, found in sweep.by_dataset.items() if found.comparison
    ]
    sections = [
        Section("Verdicts", [Bullets(verdicts)] if verdicts else []),
        Section("Across datasets", [datasets_table(sweep)] if sweep.by_dataset else [], brief=True),
        failures_section(sweep.failures),
    ]
    return [section for section in sections if section.blocks]


def failures_section(failures: dict[str, str]) -> Section:
    listed = [f"{label}: {message}" for label, message in failures.items()]
    return Section("Failed jobs", [Bullets(listed)] if listed else [])


def method_notes(findings: Findings) -> list[str]:
    """The conventions behind the figures, and where the inputs came from."""
    notes = [_conventions(scores.conventions) for scores in findings.scores.values()]
    if comparison := findings.comparison:
        test = "Paired t-test" if comparison.test == "t" else "Paired randomisation test, with Student's intervals,"
        notes.append(
            f"{test} on {counted(len(comparison.qids), 'matched query', 'matched queries')}; "
            "p-values have Holm's correction across candidates, intervals do not."
        )
        notes += {
            "cross_validation": [
                "The verdict picks the best run on four folds of the queries and scores it on the fifth, in turn."
            ],
            "holdout": ["The verdict rests on queries that the tuner never saw. The tables use all queries."],
        }.get(comparison.selection.method, [])
    for job in (run.job for run in findings.runs.values() if run.job):
        engine = job.provenance.engine
        notes += [f"Engine: {engine.product} {engine.version}."] if engine else []
        notes.append(f"Latency is {job.latency.timed}.")
        notes += ["A cached result keeps the time of its first run."] if job.latency.cached else []
        notes += [f"Dense search: {job.search.dense}."] if job.search.dense else []
    notes += [f"Labels: {Path(source.path).name if source.sha256 else source.path}" for source in findings.label_inputs]
    return list(dict.fromkeys(notes))


def _conventions(used: Conventions) -> str:
    if used.labels != "documents":
        return (
            f"A span matches a true one in the same file when intersection over union is above "
            f"{used.min_overlap:g}. An unanswered question scores 0."
        )
    relevant = "above 0" if used.min_relevance is None else f"of {used.min_relevance:g} or more"
    order = "score, then id descending" if used.order == "score" else "the rank column"
    queries = "every judged query" if used.queries == "all" else "each query that was asked and has a label above 0"
    return f"Relevant means a label {relevant}; {used.gain} gain; ordered by {order}; {queries} counts."
