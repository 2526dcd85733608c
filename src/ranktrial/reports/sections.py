"""The sections of a report, in the one list from which the terminal, Markdown and the page are all drawn.

To add a section, write a function that yields it, and put that in `_SECTIONS`.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from ranktrial.analysis.findings import Findings
from ranktrial.analysis.sweep import SweepFindings
from ranktrial.comparison.matched import Comparison
from ranktrial.comparison.statistics import MOST_FOR_EXACT_TEST
from ranktrial.core.job_facts import JobFacts
from ranktrial.core.scores import CONTAINS, Conventions
from ranktrial.errors import counted
from ranktrial.reports.approximation import approximation_sections
from ranktrial.reports.audit import marked_as_unaudited, ratings_section
from ranktrial.reports.blocks import (
    Block,
    Bullets,
    Cell,
    Commands,
    Paragraph,
    Points,
    Section,
    relevant_labels,
    size_text,
)
from ranktrial.reports.context_size import context_sections
from ranktrial.reports.gates import baseline_section, gate_sections
from ranktrial.reports.improvement import improvement_notes, improvement_sections, is_tuned, trial_sections
from ranktrial.reports.latency import NOISE_MS, latency_text, shows_latency
from ranktrial.reports.paper import pairs_section, systems_caption, systems_table
from ranktrial.reports.query_lists import Candidate
from ranktrial.reports.rag import answer_sections, span_sections
from ranktrial.reports.runs import (
    best_first,
    compared_jobs,
    differences_point,
    has_other_sources,
    linked_name,
    short_names,
    source_notes,
    sources_table,
)
from ranktrial.reports.tables import (
    CHANGE,
    COUNTS,
    EMBEDDED,
    TALLY,
    behaviour_table,
    coverage_table,
    means_table,
    movement_table,
    runs_table,
    tests_by_measure,
    tests_by_run,
)
from ranktrial.reports.verdicts import (
    Statement,
    empty_results,
    explained_verdict,
    provisional_note,
    raters_note,
    verdict_text,
)
from ranktrial.scoring.answers import CAVEAT
from ranktrial.scoring.measures import parse_measure

_Sections = Callable[[Findings, bool], Iterable[Section]]
_MOST_RUNS_IN_SHORT = 6


def title(findings: Findings) -> str:
    if findings.pair is None:
        return next(iter(findings.runs))
    if len(findings.runs) == 2:
        baseline, candidate = findings.pair
        return f"{candidate} against {baseline}"
    return f"{len(findings.runs)} runs compared"


def outline(findings: Findings, on_page: bool = False) -> list[Section]:
    """Return a report's sections. The page has room for longer tables than text has, and for charts."""
    return [section for sections in _SECTIONS for section in sections(findings, on_page)]


def _on_labels(sections: _Sections) -> _Sections:
    """Wrap sections whose figures rest on the labels, which an audit may have overruled."""
    return lambda findings, on_page: (marked_as_unaudited(one, findings) for one in sections(findings, on_page))


def _opening(findings: Findings, on_page: bool) -> Iterator[Section]:
    """Yield the verdict, or one run's figures. The page opens with its headline instead."""
    if on_page:
        return
    name = short_names(findings).__getitem__ if is_tuned(findings) else str
    whole, short = explained_verdict(findings, name), explained_verdict(findings, name, is_short=True)
    if whole and short:
        roles = _names_of_roles(findings)
        in_short = statement_blocks(short.adding(f"{roles} {differences_point(findings)}".strip()))
        yield Section("", statement_blocks(whole.adding(roles)), brief=True, in_short=in_short)
    else:
        table = [means_table(findings)] if findings.is_labelled else []
        yield Section("", [*table, *map(Paragraph, run_facts(findings))], brief=True)


def _main_table(findings: Findings, on_page: bool) -> Iterator[Section]:
    """Yield the table that follows the verdict in text."""
    comparison = findings.comparison
    if comparison is None or on_page:
        return
    table, primary = runs_table(findings, comparison), findings.label(comparison.primary)
    in_short: list[Block]
    if findings.kind == "compare":
        tests = tests_by_measure(findings, comparison).without(*COUNTS)
        table = table.without(CHANGE).unmarked().transposed("measure").beside(tests)
        in_short = [table.needing_only(CHANGE, "p")]
    else:
        best = list(dict.fromkeys([*(findings.pair or ()), *best_first(findings)]))[:_MOST_RUNS_IN_SHORT]
        of_best = replace(table, rows=[row for row in table.rows if row[0].run in best])
        in_short = [of_best.needing_only(primary, CHANGE, EMBEDDED)]
        if len(best) < len(table.rows):
            in_short.insert(
                0, Paragraph(f"The baseline, and the best {len(best) - 1} of {len(table.rows) - 1:,} others.")
            )
        table = table.without(CHANGE)
    is_brief = not (is_tuned(findings) or findings.pairs)  # Those have a table of their own.
    yield Section("Runs" if findings.audit else "", [table], is_brief, in_short)


def _runs(findings: Findings, on_page: bool) -> Iterator[Section]:
    comparison = findings.comparison
    if comparison is None or not on_page:  # Text has this table in its opening.
        return
    queries = counted(len(comparison.qids), "matched query", "matched queries")
    links = ", or a run for its own report" if job_folders(findings) else ""
    note = (
        f"{len(findings.runs)} runs, as means over {queries}. "
        f"The best of each measure is shaded. Click a column to sort{links}."
    )
    table = runs_table(findings, comparison).in_order(best_first(findings))
    yield Section("Runs", [Paragraph(note), table], key="runs")


def _changes(findings: Findings, on_page: bool) -> Iterator[Section]:
    """Yield the significance tests. In text, those of just two runs are in the opening."""
    comparison = findings.comparison
    if comparison is None:
        return
    if on_page:
        from ranktrial.reports.html.charts import change_charts  # matplotlib is slow to import.

        note = f"Against {linked_name(comparison.baseline)}."
        if len(comparison.tests) > 1:
            note = f"In {comparison.label(comparison.primary)}, against {linked_name(comparison.baseline)}."
        if comparison.picked:
            note += (
                " Each candidate is tested on its own, on all queries."
                " The best one's test is in the verdict, which corrects for picking it."
            )
        if len(comparison.tests) == 1:
            table = tests_by_measure(findings, comparison)
        else:
            table = tests_by_run(comparison).in_order(best_first(findings))
        charts = change_charts(findings, comparison)
        yield Section("Changes", [Paragraph(note), table.without(TALLY)], key="changes", charts=charts)
    elif findings.kind != "compare":
        heading = f"{comparison.label(comparison.primary)} against {comparison.baseline}"
        yield Section(heading, [tests_by_run(comparison).without(*COUNTS)])


def _movement(findings: Findings, on_page: bool) -> Iterator[Section]:
    comparison = findings.comparison
    if comparison and findings.labels_hits and not on_page:  # The page has these counts above its list of queries.
        heading = f"First relevant hit in the top {comparison.movements[comparison.challenger].k_rank}"
        yield Section(heading, [movement_table(comparison)])


def _queries(findings: Findings, on_page: bool) -> Iterator[Section]:
    if on_page:
        from ranktrial.reports.html.queries import queries_section

        yield queries_section(findings)


def _parameters(findings: Findings, on_page: bool) -> Iterator[Section]:
    if on_page and findings.comparison and not findings.improvement:
        from ranktrial.reports.html.charts import sweep_charts  # matplotlib is slow to import.

        if charts := sweep_charts(findings):
            yield Section("Parameters", [], key="parameters", charts=charts)


def _segments(findings: Findings, on_page: bool) -> Iterator[Section]:
    if findings.is_labelled:
        yield from Candidate.of_the_verdict(findings, on_page).segments(findings.primary)


def _losses(findings: Findings, on_page: bool) -> Iterator[Section]:
    if findings.is_labelled:
        yield from Candidate.of_the_verdict(findings, on_page).losses(findings.primary)


def _most_changed(findings: Findings, on_page: bool) -> Iterator[Section]:
    return Candidate.of_the_verdict(findings, on_page).changes()


def _all_queries(findings: Findings, on_page: bool) -> Iterator[Section]:
    """Yield the figures that need no labels: empty results, and the overlap with the baseline."""
    by_segment = list(Candidate.of_the_verdict(findings, on_page).behaviour_segments())
    if findings.pair or by_segment or not findings.is_labelled:
        table = behaviour_table(findings)
        blocks: list[Block] = [table]
        if findings.pair and on_page:
            blocks.insert(0, Paragraph("Overlap shows how much changed, and not whether it is better."))
        is_brief = findings.pair is not None and not findings.is_labelled
        in_short: list[Block] = [table.without("queries").needing_only("no results", "top ten changed", EMBEDDED)]
        yield Section("All queries, judged or not", blocks, is_brief, in_short, "behaviour")
    yield from by_segment


def _labels(findings: Findings, on_page: bool) -> Iterator[Section]:
    if not has_other_sources(findings):
        return
    blocks: list[Block] = [Paragraph("Who gave them. A person's label overrides a model's."), sources_table(findings)]
    if notes := source_notes(findings):
        blocks.append(Bullets(notes))
    yield Section("Labels", blocks, key="labels")


def _failures(findings: Findings, on_page: bool) -> Iterator[Section]:
    return _failure_sections(findings.failures)


def _gates(findings: Findings, on_page: bool) -> Iterator[Section]:
    return gate_sections(findings.gates, findings, on_page)


def next_steps(findings: Findings, on_page: bool = False) -> Iterator[Section]:
    commands = findings.next_commands
    if not commands:
        return
    heading = "To settle it" if findings.is_labelled else "To find out which is better"
    if commands[0].startswith("ranktrial audit"):
        steps = "Sample about 200 pairs, have a person rate them, and compare again:"
    elif "--unconfirmed" in commands[0]:
        steps = "List the hits that no person has rated, rate them, and compare again:"
    elif commands[0].startswith("ranktrial pool"):
        steps = "List the unjudged hits, rate them in the browser or a spreadsheet, and compare again:"
    else:
        steps = "Compare again:"
    yield Section(heading, [Paragraph(steps), Commands(commands)], brief=True, key="next", notice="hint")


def _warnings(findings: Findings, on_page: bool) -> Iterator[Section]:
    return warning_sections(findings.warnings)


def _coverage(findings: Findings, on_page: bool) -> Iterator[Section]:
    if not findings.is_labelled:
        return
    table = coverage_table(findings)
    distinct = {tuple(row[1:]) for row in table.rows}
    if on_page and len(table.rows) > 1 and len(distinct) == 1:  # A sweep's jobs nearly always cover the same queries.
        table = replace(table, rows=[[Cell("every run"), *distinct.pop()]])
    yield Section("Coverage", [Paragraph("Which queries were scored, and why others were not."), table], key="coverage")


def _method(findings: Findings, on_page: bool) -> Iterator[Section]:
    yield Section("Method", [Bullets(method_notes(findings))], key="method")


_SECTIONS: list[_Sections] = [
    _opening,
    ratings_section,
    _on_labels(_main_table),
    _on_labels(trial_sections),
    _on_labels(improvement_sections),
    _on_labels(_runs),
    _on_labels(_changes),
    _on_labels(pairs_section),
    approximation_sections,
    context_sections,
    _on_labels(_movement),
    compared_jobs,
    _on_labels(_queries),
    _on_labels(_parameters),
    _on_labels(_segments),
    _all_queries,
    _on_labels(_losses),
    _most_changed,
    _labels,
    _failures,
    baseline_section,
    _gates,
    next_steps,
    _warnings,
    answer_sections,
    span_sections,
    _coverage,
    _method,
]


def sweep_outline(sweep: SweepFindings) -> list[Section]:
    """Return the overview of a sweep that has results for several datasets, or for none."""
    sections = []
    verdicts = [f"{name}: {verdict_text(findings)}" for name, findings in sweep.by_dataset.items() if findings.pair]
    if verdicts:
        sections.append(Section("Verdicts", [Bullets(verdicts)]))
    if sweep.by_dataset:
        table, caption = systems_table(sweep.by_dataset, all_measures=False), systems_caption(sweep.by_dataset)
        sections.append(Section("Across datasets", [table, Paragraph(caption)], brief=True))
    return [*sections, *_failure_sections(sweep.failures)]


def statement_blocks(statement: Statement) -> list[Block]:
    blocks: list[Block] = [Paragraph(statement.lead, strong=True)]
    if statement.points:
        blocks.append(Points(list(statement.points)))
    return blocks


def _names_of_roles(findings: Findings) -> str:
    """Say which job is the baseline and which the candidate, where the jobs have names of their own."""
    names = {role: findings.shown_name(role) for role in findings.runs}
    return " ".join(f"The {role} is {name}." for role, name in names.items() if name != role)


def job_folders(findings: Findings) -> dict[str, Path]:
    """Return the folder of each run that is a job, and so has a report of its own."""
    return {name: Path(run.place) for name, run in findings.runs.items() if run.job_name and run.place}


def _failure_sections(failures: dict[str, str]) -> Iterator[Section]:
    if failures:
        lines = [f"{job}: {message}" for job, message in failures.items()]
        yield Section("Failed jobs", [Bullets(lines)], key="failures", notice="bad")


def warning_sections(warnings: list[str]) -> Iterator[Section]:
    if warnings:
        yield Section("Warnings", [Bullets(warnings)], key="warnings", notice="warn")


def run_facts(findings: Findings) -> list[str]:
    """Return the paragraphs that go under a single run's figures."""
    [(name, run)] = findings.runs.items()
    scored, hit_lists = len(run.scores.qids), findings.behaviour.runs[name]
    if scored:
        facts = [f"{counted(scored, 'query', 'queries')} scored."]
    else:
        facts = ["There are no labels, so nothing is scored."]
    has_more_to_count = len(hit_lists.tops) > scored or findings.behaviour.without_results(name)
    if has_more_to_count and hit_lists.is_complete and run.scores.conventions.labels != "answers":
        facts.append(empty_results(findings, name))
    facts += [provisional_note(findings), raters_note(findings)]
    if run.job:
        facts += _job_facts(run.job)
    paragraphs = [" ".join(filter(None, facts))]
    if run.answers and not run.answers.verdicts:
        paragraphs.append(CAVEAT)
    return paragraphs


def _job_facts(job: JobFacts) -> Iterator[str]:
    if index := job.index:
        passages = f" in {counted(index.passages, 'passage')}" if index.passages else ""
        size = "" if index.size_bytes is None else f", {size_text(index.size_bytes)}"
        state = "reused" if index.reused else "built"
        if index.checkpoint is None:
            state = "read only"
        yield f"Index {index.name}: {counted(index.documents, 'document')}{passages}{size}, {state}."
    latency = job.latency
    yield f"Latency p50 {latency_text(latency.p50_ms)}, p95 {latency_text(latency.p95_ms)}{latency.cached_note}."
    if job.search.dense:
        yield f"Dense search: {job.search.dense}."
    embedded = job.search.embedded
    if embedded and embedded.n_cut:
        limit = f"the first {embedded.limit:,} tokens of" if embedded.limit else "the start of about"
        yield f"The model read only {limit} {embedded.n_cut:,} of the {counted(embedded.n_texts, 'text')}."


def method_notes(findings: Findings) -> list[str]:
    """Return the conventions behind the figures, and say where the inputs came from."""
    notes = [*_scoring_notes(findings), *_comparison_notes(findings), *improvement_notes(findings), *findings.notes]
    for run in findings.runs.values():
        if run.job:
            notes += _search_notes(run.job)
    if findings.pair and any(run.job for run in findings.runs.values()) and not shows_latency(findings):
        notes.append(
            f"The tables leave out latency. Every median is under {NOISE_MS} ms, where rounding and warming up "
            "outweigh the search. The JSON file has the figures."
        )
    notes += [f"Labels: {Path(source.path).name if source.sha256 else source.path}" for source in findings.label_inputs]
    return list(dict.fromkeys(notes))


def _scoring_notes(findings: Findings) -> Iterator[str]:
    measures = [parse_measure(name) for name in findings.measures]
    if findings.labels.are_truth and findings.approximation:
        yield f"The labels are the top {findings.approximation.depth} hits of another run. Any other hit is wrong."
    if findings.is_labelled:
        yield from (_conventions_note(scores.conventions) for scores in findings.scores.values())
    if any(measure.rel or measure.gain for measure in measures):
        yield "A measure's own parameters override those conventions."
    if any(measure.budget for measure in measures):
        yield "A budget takes the hits in order until it is spent, and cuts the last one there."
    for name, run in findings.runs.items():
        if len(findings.behaviour.runs[name].tops) > len(run.scores.asked):
            yield "A query that a run file lacks, and the query file or another run has, counts as having no results."
        if run.answers and run.answers.verdicts:
            yield (
                f"{run.answers.verdicts.source} judged the answers claim by claim: whether an answer conveys "
                "each claim of the reference, and whether the retrieved text supports each claim of the answer."
            )


def _conventions_note(conventions: Conventions) -> str:
    if conventions.labels == "documents":
        scores = "score as a 32-bit float" if conventions.order == "float32" else "score"
        order = "the rank column" if conventions.order == "rank" else f"{scores}, then id descending"
        asked = "each query that was asked and has a label"
        queries = {"all": "every judged query", "judged": asked, "run": f"{asked} above 0"}[conventions.queries]
        relevant = relevant_labels(conventions)
        return f"Relevant means {relevant}; {conventions.gain} gain; ordered by {order}; {queries} counts."
    if conventions.match == CONTAINS:
        rule = "A true span is found, wherever it occurs, once one hit or several together contain all of it."
    else:
        overlap = conventions.min_overlap
        rule = f"A span matches a true one of its file when intersection over union is above {overlap:g}."
    if conventions.min_rating:
        rule += f" A chunk rated {conventions.min_rating:g} or more is a hit too."
    return f"{rule} An unanswered question scores 0."


def _comparison_notes(findings: Findings) -> Iterator[str]:
    if findings.pair:
        yield (
            "Overlap compares the top ten hits of every query that both runs were asked, by Jaccard similarity and by "
            "extrapolated rank-biased overlap with persistence 0.9. Equal lists give 1. Hits are counted up to ten."
        )
    if findings.comparison:
        yield from _test_notes(findings.comparison)
    if findings.audit:
        names = ", ".join(Path(sheet.path).name for sheet in findings.audit.sheets)
        yield (
            f"The audit, {names}, is a random sample of the pairs that the runs rank differently. "
            "Its ratings correct a prediction of the rest, and the differences get a paired t-test."
        )


def _test_notes(comparison: Comparison) -> Iterator[str]:
    test = "Paired randomisation test, with Student's intervals," if comparison.is_randomised else "Paired t-test"
    queries = counted(len(comparison.qids), "matched query", "matched queries")
    yield f"{test} on {queries}; p-values have Holm's correction across candidates, intervals do not."
    if comparison.has_exact_tests:
        yield f"Where {MOST_FOR_EXACT_TEST} or fewer queries changed, an exact test takes its place."
    if comparison.selection.method == "cross_validation":
        yield "The verdict picks the best run on four folds of the queries and scores it on the fifth, in turn."
    elif comparison.selection.unseen:
        yield "The verdict rests on held-out queries, which had no part in the choice. The tables use all queries."
    if comparison.by_traffic:
        yield "In the verdict by traffic, a query with more than the mean traffic counts as certain to be sampled."


def _search_notes(job: JobFacts) -> Iterator[str]:
    if engine := job.provenance.engine:
        yield f"Engine: {engine.product} {engine.version}."
    yield f"Latency is {job.latency.timed}."
    if not job.latency.is_fresh:
        yield "A cached result keeps the latency of its first run."
    if job.search.dense:
        yield f"Dense search: {job.search.dense}."
