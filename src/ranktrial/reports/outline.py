"""What a written report says, in order. The terminal shows its brief sections."""

from collections.abc import Iterator
from pathlib import Path

from ranktrial.analysis.findings import Findings
from ranktrial.analysis.sweep_findings import SweepFindings
from ranktrial.comparison.gates import GateResult
from ranktrial.comparison.matched import Comparison
from ranktrial.core.job_facts import JobFacts
from ranktrial.core.scores import CONTAINS, Conventions
from ranktrial.errors import counted
from ranktrial.reports.answer_tables import answer_listings
from ranktrial.reports.behaviour_tables import behaviour_by_segment, behaviour_table
from ranktrial.reports.blocks import Block, Bullets, Commands, Listing, Paragraph, Points, Section
from ranktrial.reports.figures import size_text
from ranktrial.reports.job_tables import compared_jobs
from ranktrial.reports.label_sources import has_other_sources, source_notes, sources_table
from ranktrial.reports.query_lists import CHANGED, EMPTY, WORST, query_lists
from ranktrial.reports.span_tables import span_listings
from ranktrial.reports.statements import Statement
from ranktrial.reports.systems_table import systems_caption, systems_table
from ranktrial.reports.tables import (
    CHANGE,
    COUNTS,
    coverage_table,
    means_table,
    movement_table,
    runs_table,
    segments_table,
    tests_by_measure,
    tests_by_run,
)
from ranktrial.reports.verdicts import (
    audit_notes,
    empty_results,
    measure_note,
    provisional_note,
    verdict_statement,
    verdict_text,
)
from ranktrial.scoring.answers import CAVEAT
from ranktrial.scoring.spellings import parse_measure

_MOST_QUERIES = 10
_MOST_KEYS = 8
_WIDEST_SETTING = 50


def title(findings: Findings) -> str:
    if (pair := findings.pair) is None:
        return next(iter(findings.runs))
    if len(findings.runs) == 2:
        return f"{pair[1]} against {pair[0]}"
    return f"{len(findings.runs)} runs compared"


def outline(findings: Findings) -> list[Section]:
    comparison, segments = findings.comparison, segments_table(findings)
    if comparison:
        opening = _compared(findings, comparison)
    else:
        opening = [_unlabelled(findings) if findings.pair else _evaluated(findings)]
    by_segment = behaviour_by_segment(findings)
    sections = [
        *opening,
        *_what_was_compared(findings),
        Section("Labels", _label_blocks(findings), brief=True),
        Section("All queries, judged or not", [behaviour_table(findings)] if comparison else [], brief=True),
        Section("All queries, by segment", [by_segment] if by_segment else [], brief=not findings.is_labelled),
        *_listed_queries(findings),
        failures_section(findings.failures),
        gates_section(findings.gates, several_runs=len(findings.runs) > 1),
        _next_steps(findings),
        Section("Warnings", [Bullets(findings.warnings)] if findings.warnings else []),
        Section("Segments", [segments.without(CHANGE)] if segments else []),
        *(Section(one.title, [Paragraph(one.note), one.table]) for one in rag_listings(findings)),
        Section("Coverage", [coverage_table(findings)] if findings.is_labelled else []),
        Section("Method", [Bullets(method_notes(findings))]),
    ]
    return [section for section in sections if section.blocks]


def _evaluated(findings: Findings) -> Section:
    means = [means_table(findings)] if findings.is_labelled else []
    return Section("", [*means, *map(Paragraph, run_facts(findings))], brief=True)


def _unlabelled(findings: Findings) -> Section:
    return Section("", [*_verdict_blocks(findings), behaviour_table(findings)], brief=True)


def _what_was_compared(findings: Findings) -> Iterator[Section]:
    if jobs := compared_jobs(findings, _MOST_KEYS, _WIDEST_SETTING):
        yield Section(jobs.title, [jobs.table, Paragraph(jobs.note)], brief=True)


def _listed_queries(findings: Findings) -> Iterator[Section]:
    """The terminal shows the one list that matters most."""
    leading = WORST if findings.is_labelled else CHANGED if findings.pair else EMPTY
    for one in query_lists(findings, _MOST_QUERIES):
        yield Section(f"{one.title}: {one.note}", [one.table], brief=one.key == leading)


def next_steps(findings: Findings) -> tuple[str, str]:
    """A heading, and what the commands under it do."""
    if findings.is_labelled:
        return "To settle it", "Draw about 200 pairs, have a person rate them, and compare again:"
    return (
        "To tell which is better",
        "List the hits most worth rating, fill in the sheet's ratings, and compare again with them:",
    )


def _next_steps(findings: Findings) -> Section:
    heading, steps = next_steps(findings)
    return Section(
        heading, [Paragraph(steps), Commands(findings.next_commands)] if findings.next_commands else [], brief=True
    )


def _label_blocks(findings: Findings) -> list[Block]:
    if not has_other_sources(findings):
        return []
    return [sources_table(findings), *([Bullets(notes)] if (notes := source_notes(findings)) else [])]


def _verdict_blocks(findings: Findings) -> list[Block]:
    if (statement := verdict_statement(findings)) is None:
        return []
    named = [f"The {role} is {own}." for role in findings.runs if (own := findings.shown_name(role)) != role]
    return statement_blocks(statement.adding(" ".join(named), measure_note(findings), *audit_notes(findings)))


def statement_blocks(statement: Statement) -> list[Block]:
    return [Paragraph(statement.lead, strong=True), *([Points(list(statement.points))] if statement.points else [])]


def gates_section(gates: list[GateResult], several_runs: bool) -> Section:
    lines = [gate_outcome(gate, several_runs) for gate in gates]
    return Section("Gates", [Bullets(lines)] if lines else [], brief=True)


def run_facts(findings: Findings) -> list[str]:
    """The paragraphs under one run's figures."""
    [(name, run)] = findings.runs.items()
    scored, are_answers = len(run.scores.qids), run.scores.conventions.labels == "answers"
    facts = [
        f"{counted(scored, 'query', 'queries')} scored." if scored else "There are no labels, so nothing is scored."
    ]
    listing = findings.behaviour.runs[name]
    if (
        listing.is_complete
        and not are_answers
        and (len(listing.tops) > scored or findings.behaviour.without_results(name))
    ):
        facts.append(empty_results(findings, name))
    facts += [provisional_note(findings), *(_job_facts(run.job) if run.job else ())]
    return [" ".join(filter(None, facts)), *([CAVEAT] if run.answers and not run.answers.verdicts else [])]


def _job_facts(job: JobFacts) -> Iterator[str]:
    if index := job.index:
        passages = f" in {counted(index.passages, 'passage')}" if index.passages else ""
        size = "" if index.size_bytes is None else f", {size_text(index.size_bytes)}"
        state = "read only" if index.checkpoint is None else "reused" if index.reused else "built"
        yield f"Index {index.name}: {counted(index.documents, 'document')}{passages}{size}, {state}."
    yield f"Latency p50 {job.latency.p50_ms:.0f} ms, p95 {job.latency.p95_ms:.0f} ms{job.latency.cached_note}."
    if job.search.dense:
        yield f"Dense search: {job.search.dense}."


def _compared(findings: Findings, comparison: Comparison) -> list[Section]:
    verdict = _verdict_blocks(findings)
    runs = runs_table(findings, comparison).without(CHANGE)
    moved = f"First relevant hit in the top {comparison.movements[comparison.challenger].k_rank}"
    movement: list[Block] = [movement_table(comparison)] if findings.labels_hits else []
    if findings.kind == "compare":
        pair = runs.unmarked().transposed("measure").beside(tests_by_measure(comparison).without(*COUNTS))
        return [Section("", [*verdict, pair], brief=True), Section(moved, movement, brief=True)]
    tests = tests_by_run(comparison).without(*COUNTS)
    return [
        Section("", [*verdict, runs], brief=True),
        Section(f"{comparison.label(comparison.primary)} against {comparison.baseline}", [tests], brief=True),
        Section(moved, movement),
    ]


def gate_outcome(gate: GateResult, several_runs: bool) -> str:
    return f"{'PASS' if gate.passed else 'FAIL'} {gate_line(gate, several_runs)}"


def gate_line(gate: GateResult, several_runs: bool) -> str:
    return f"{gate.gate}: {gate.detail}" + (f" ({gate.run_name})" if several_runs else "")


def rag_listings(findings: Findings) -> list[Listing]:
    return [*answer_listings(findings), *span_listings(findings)]


def sweep_outline(sweep: SweepFindings) -> list[Section]:
    """For a sweep that has not exactly one dataset's results."""
    verdicts = [f"{name}: {verdict_text(found)}" for name, found in sweep.by_dataset.items() if found.pair]
    across: list[Block] = [systems_table(sweep.by_dataset, False), Paragraph(systems_caption(sweep.by_dataset))]
    sections = [
        Section("Verdicts", [Bullets(verdicts)] if verdicts else []),
        Section("Across datasets", across if sweep.by_dataset else [], brief=True),
        failures_section(sweep.failures),
    ]
    return [section for section in sections if section.blocks]


def failures_section(failures: dict[str, str]) -> Section:
    listed = [f"{label}: {message}" for label, message in failures.items()]
    return Section("Failed jobs", [Bullets(listed)] if listed else [])


def method_notes(findings: Findings) -> list[str]:
    """The conventions behind the figures, and where the inputs came from."""
    notes = [_conventions(scores.conventions) for scores in findings.scores.values() if findings.is_labelled]
    if any(measure.rel or measure.gain for measure in map(parse_measure, findings.measures)):
        notes.append("A measure's own parameters win over those conventions.")
    if findings.pair:
        notes.append(
            "Overlap is of the top tens, on every query that both runs were asked: Jaccard's, and extrapolated "
            "rank-biased overlap with persistence 0.9. Equal lists give 1. Hits are counted up to ten."
        )
    if any(
        len(listing.tops) > len(findings.runs[name].scores.asked) for name, listing in findings.behaviour.runs.items()
    ):
        notes.append(
            "A query that a run file lacks, and the query file or another run has, counts as having no results."
        )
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
    notes += [
        f"{run.answers.verdicts.source} judged the answers claim by claim. correctness is the share of the reference's "
        "claims that an answer conveys, and faithfulness the share of its own that the retrieved text supports."
        for run in findings.runs.values()
        if run.answers and run.answers.verdicts
    ]
    if any(parse_measure(measure).budget for measure in findings.measures):
        notes.append("A budget takes the hits in order until it is spent, and cuts the last one there.")
    if findings.audit:
        notes.append(
            f"The audit, {Path(findings.audit.sheet.path).name}, is a random sample of the pairs that the runs rank "
            "differently. Its ratings correct a prediction of the rest, and the differences get a paired t-test."
        )
    for job in (run.job for run in findings.runs.values() if run.job):
        engine = job.provenance.engine
        notes += [f"Engine: {engine.product} {engine.version}."] if engine else []
        notes.append(f"Latency is {job.latency.timed}.")
        notes += ["A cached result keeps the time of its first run."] if not job.latency.is_fresh else []
        notes += [f"Dense search: {job.search.dense}."] if job.search.dense else []
    notes += [f"Labels: {Path(source.path).name if source.sha256 else source.path}" for source in findings.label_inputs]
    return list(dict.fromkeys(notes))


def relevant_labels(used: Conventions) -> str:
    return "a label above 0" if used.min_relevance is None else f"a label of {used.min_relevance:g} or more"


def _conventions(used: Conventions) -> str:
    if used.labels != "documents":
        rule = (
            "A true span is found, at any of its places, once a hit holds all of it or several do together."
            if used.match == CONTAINS
            else f"A span matches a true one of its file when intersection over union is above {used.min_overlap:g}."
        )
        rated = f" A chunk rated {used.min_rating:g} or more is a hit too." if used.min_rating else ""
        return f"{rule}{rated} An unanswered question scores 0."
    order = "score, then id descending" if used.order == "score" else "the rank column"
    asked = "each query that was asked and has a label"
    queries = {"all": "every judged query", "judged": asked, "run": f"{asked} above 0"}[used.queries]
    return f"Relevant means {relevant_labels(used)}; {used.gain} gain; ordered by {order}; {queries} counts."
