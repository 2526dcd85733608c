"""The agreement of two sets of labels, as the sections of a report and as JSON."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

from ranktrial.analysis.agreement import GradeAgreement, LabelAgreement, Side
from ranktrial.comparison.rank_agreement import (
    ONLY_AGAINST,
    ONLY_QRELS,
    RESAMPLES,
    REVERSED,
    ChangedVerdict,
    Tau,
    verdict_on_b,
)
from ranktrial.comparison.statistics import ALPHA, PairedTest
from ranktrial.core.records import IN_MEMORY, Json
from ranktrial.core.warnings import notes_among, warnings_among
from ranktrial.errors import counted, shorten
from ranktrial.formats.json_files import FORMAT_VERSION
from ranktrial.reports.blocks import (
    Bullets,
    Cell,
    Column,
    Paragraph,
    Section,
    Table,
    figure,
    format_p,
    percent,
    relevant_labels,
    signed,
)
from ranktrial.reports.sections import statement_blocks, warning_sections
from ranktrial.reports.tables import figure_cell
from ranktrial.reports.verdicts import Statement
from ranktrial.scoring.measures import direction

_MOST_GRADES = 11
_PAIRS_IN_BRIEF, _PAIRS_ON_PAGE = 5, 500


def side_names(found: LabelAgreement) -> tuple[str, str]:
    """Name each set of labels by its file, or by its flag where that would not tell them apart."""
    one, other = (
        shorten(Path(side.inputs[0].path).name, 32) if len(side.inputs) == 1 and side.inputs != [IN_MEMORY] else ""
        for side in (found.qrels, found.against)
    )
    return (one, other) if one and other and one != other else ("--qrels", "--against")


def agreement_title(found: LabelAgreement) -> str:
    return "Agreement of {} and {}".format(*side_names(found))


def interval_text(tau: Tau) -> str:
    return "n/a" if tau.interval is None else "{:.4f} to {:.4f}".format(*tau.interval)


def agreement_statement(found: LabelAgreement) -> Statement:
    (one, other), tau, measure = side_names(found), found.taus[found.primary], found.label(found.primary)
    runs, queries = counted(len(found.qrels.scores), "run"), counted(found.n_queries, "query", "queries")
    if tau.value is None:
        lead = f"There is no order to compare: one set of labels gives all {runs} the same {measure}."
    else:
        lead = f"By {measure} on {queries}, the two orders of {runs} agree at Kendall's tau {figure(tau.value)}."
    points = [] if tau.interval is None else [f"Its 95% interval is {interval_text(tau)}; 1 is the same order."]
    kinds = Counter(change.kind for change in found.changes)
    changes = f"The verdict changes for {len(found.changes):,} of {counted(found.n_pairs, 'pair')} of runs"
    if found.changes:
        changes += (
            f": {kinds[REVERSED]:,} reversed, {kinds[ONLY_AGAINST]:,} significant only by {other}, "
            f"and {kinds[ONLY_QRELS]:,} only by {one}"
        )
    return Statement(lead, [*points, f"{changes}.", *_kappa_points(found.grades), *_scale_points(found)], badge="")


def _kappa_points(grades: GradeAgreement | None) -> Iterator[str]:
    if grades is None:
        return
    kappas = f"{figure(grades.on_relevance.kappa)} on relevant or not"
    if grades.on_grades:
        kappas = f"{figure(grades.on_grades.kappa)} on the grades, and {kappas}"
    yield f"On the {counted(grades.on_relevance.n_pairs, 'document')} that both label, Cohen's kappa is {kappas}."


def _scale_points(found: LabelAgreement) -> Iterator[str]:
    """Say how the two sets were read, where that differs."""
    one, other = side_names(found)
    if found.grades and found.grades.converted:
        own, common = found.grades.converted
        yield f"To compare grades, those of {other}, 0 to {own:g}, are rounded to the scale of {one}, 0 to {common:g}."
    ours, theirs = (relevant_labels(side.conventions) for side in (found.qrels, found.against))
    if ours != theirs:
        yield f"Relevant means {ours} in {one}, and {theirs} in {other}."


def tau_table(found: LabelAgreement) -> Table:
    rows = [
        [Cell(found.label(measure)), figure_cell(tau.value), Cell(interval_text(tau))]
        for measure, tau in found.taus.items()
    ]
    return Table([Column("measure", is_text=True), Column("Kendall's tau"), Column("95% interval of tau")], rows)


def _grades_section(found: LabelAgreement) -> Iterator[Section]:
    if found.grades is None or found.grades.on_grades is None:
        return
    counts, (one, other) = found.grades.counts, side_names(found)
    ours, theirs = (sorted(set(grades)) for grades in zip(*counts, strict=True))
    if max(len(ours), len(theirs)) > _MOST_GRADES:
        return
    rows = [
        [
            Cell(str(grade)),
            *(Cell(f"{counts.get((grade, their), 0):,}", counts.get((grade, their), 0)) for their in theirs),
        ]
        for grade in ours
    ]
    table = Table([Column("grade", is_text=True), *(Column(str(grade)) for grade in theirs)], rows)
    same = percent(found.grades.on_grades.same)
    caption = f"Documents by their grade in {one} (rows) and in {other} (columns). {same} get the same grade."
    yield Section("Grades", [Paragraph(caption), table], brief=True, key="grades")


def _changes_section(found: LabelAgreement, most: int) -> Iterator[Section]:
    if not found.changes:
        return
    one, other = side_names(found)
    kinds = {REVERSED: "reversed", ONLY_QRELS: f"only by {one}", ONLY_AGAINST: f"only by {other}"}
    rows = [
        [
            Cell(shorten(change.b)),
            Cell(shorten(change.a)),
            *_test_cells(change.by_qrels),
            *_test_cells(change.by_against),
            Cell(kinds[change.kind]),
        ]
        for change in found.changes[:most]
    ]
    columns = [Column("run", is_text=True), Column("minus", is_text=True)]
    columns += [Column(one), Column("p"), Column(other), Column("p"), Column("significant", is_text=True)]
    caption = f"The difference in {found.label(found.primary)} by each set of labels."
    if len(found.changes) > most:
        caption += f" The gravest {most} of {len(found.changes):,} pairs; agreement.json has all."
    yield Section("Verdicts that change", [Paragraph(caption), Table(columns, rows)], brief=True, key="changes")


def _test_cells(test: PairedTest) -> list[Cell]:
    return [Cell(signed(test.delta), test.delta), Cell(format_p(test.p_value), test.p_value)]


def _runs_table(found: LabelAgreement) -> Table:
    """Return each run's primary measure and its rank by both sets of labels, with the best by the first on top."""
    sign, sides = direction(found.primary), (found.qrels, found.against)
    means = [{name: scores.mean(found.primary) for name, scores in side.scores.items()} for side in sides]
    worths = [{name: round(sign * (mean or 0), 12) for name, mean in by_run.items()} for by_run in means]
    rows = []
    for name in sorted(worths[0], key=worths[0].__getitem__, reverse=True):
        rows.append([Cell(shorten(name))])
        for by_run, worth in zip(means, worths, strict=True):
            rank = 1 + sum(other > worth[name] for other in worth.values())
            rows[-1] += [figure_cell(by_run[name]), Cell(str(rank), rank)]
    columns = [column for name in side_names(found) for column in (Column(name), Column("rank", lower_is_better=True))]
    return Table([Column("run", is_text=True), *columns], rows)


def _method_notes(found: LabelAgreement) -> list[str]:
    test = "randomisation test" if found.test == "randomisation" else "t-test"
    notes = [
        f"Tau is Kendall's tau-b. Its interval is from its standard error over {RESAMPLES:,} resamples of the queries.",
        f"Each pair of runs is tested alone, by a paired {test} at p < {ALPHA:g}, with no correction for their number.",
        "Kappa is Cohen's, unweighted, on grades rounded to whole numbers: 0 is chance, and 1 is full agreement.",
    ]
    for name, side in zip(side_names(found), (found.qrels, found.against), strict=True):
        notes.append(
            f"In {name}, {relevant_labels(side.conventions)} is relevant, and {percent(side.judged)} of the runs' "
            f"top {found.judged_depth} hits have a label."
        )
    return [*notes, *notes_among(found.messages)]


def agreement_outline(found: LabelAgreement, on_page: bool = False) -> list[Section]:
    """Return the sections of the report. The page has the statement in its headline, and charts."""
    if on_page:
        from ranktrial.reports.html.scatter import scatter_charts  # matplotlib is slow to import.

        order = Section("Order of the runs", [tau_table(found)], key="order", charts=scatter_charts(found))
    else:
        order = Section("", [*statement_blocks(agreement_statement(found)), tau_table(found)], brief=True)
    caption = Paragraph(f"Each run's {found.label(found.primary)} and rank, by each set of labels.")
    return [
        order,
        *_grades_section(found),
        *_changes_section(found, _PAIRS_ON_PAGE if on_page else _PAIRS_IN_BRIEF),
        Section("Runs", [caption, _runs_table(found)], key="runs"),
        *warning_sections(warnings_among(found.messages)),
        Section("Method", [Bullets(_method_notes(found))], key="method"),
    ]


def agreement_json(found: LabelAgreement) -> Json:
    grades = found.grades
    return {
        "format_version": FORMAT_VERSION,
        "measure": found.primary,
        "n_queries": found.n_queries,
        "kendall_tau": {measure: tau.value for measure, tau in found.taus.items()},
        "kendall_tau_interval": {measure: tau.interval and list(tau.interval) for measure, tau in found.taus.items()},
        "kappa": grades and grades.on_grades and grades.on_grades.kappa,
        "kappa_binary": grades and grades.on_relevance.kappa,
        "n_documents": grades.on_relevance.n_pairs if grades else 0,
        "grades": [{"qrels": a, "against": b, "count": n} for (a, b), n in (grades.counts if grades else {}).items()],
        "n_pairs": found.n_pairs,
        "changed_verdicts": [_change_json(change, found.primary) for change in found.changes],
        "qrels": _side_json(found.qrels),
        "against": _side_json(found.against),
        "warnings": warnings_among(found.messages),
        "notes": notes_among(found.messages),
    }


def _change_json(change: ChangedVerdict, measure: str) -> Json:
    tests = {"qrels": change.by_qrels, "against": change.by_against}
    return {"a": change.a, "b": change.b, "kind": change.kind} | {
        side: {"verdict": verdict_on_b(test, measure), "delta": test.delta, "p_value": test.p_value}
        for side, test in tests.items()
    }


def _side_json(side: Side) -> Json:
    return {
        "inputs": list(map(asdict, side.inputs)),
        "min_relevance": side.conventions.min_relevance,
        "judged": side.judged,
        "metrics": {name: scores.means() for name, scores in side.scores.items()},
    }
