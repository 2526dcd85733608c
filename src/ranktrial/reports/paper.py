"""A paper's results table: a row for each system, with marks for the significant differences, and its caption."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import groupby
from string import ascii_lowercase

import numpy as np

from ranktrial.analysis.findings import Findings
from ranktrial.comparison.pairs import TUKEY, AllPairs
from ranktrial.comparison.segments import Means
from ranktrial.comparison.statistics import ALPHA, MOST_FOR_EXACT_TEST, PERMUTATIONS
from ranktrial.errors import counted
from ranktrial.reports.blocks import Cell, Column, Paragraph, Section, Table, figure, tone_of
from ranktrial.reports.tables import figure_cell, run_cell
from ranktrial.reports.verdicts import provisional_note
from ranktrial.scoring.measures import ZERO_RESULTS, direction, parse_measure

ByDataset = Mapping[str, Findings]


def systems_table(by_dataset: ByDataset, all_measures: bool) -> Table:
    """Return a row for each run, and a column for each dataset's primary measure, or for all its measures."""
    columns: dict[Column, dict[str, Cell]] = {}
    by_measure: dict[str, list[dict[str, Cell]]] = {}
    names = list(dict.fromkeys(one.shown_name(name) for one in by_dataset.values() for name in one.per_query))
    first = next(iter(by_dataset.values()))
    for dataset, findings in by_dataset.items():
        group = dataset if len(by_dataset) > 1 else ""
        by_run = {name: figures.means() for name, figures in findings.per_query.items()}
        measures = list(next(iter(by_run.values()))) if findings.is_labelled else [ZERO_RESULTS]
        for measure in measures if all_measures else measures[:1]:
            cells = _with_best(_system_cells(findings, by_run, measure, names), measure, first.digits)
            label = findings.label_as_typed(measure) if findings.is_labelled else measure
            columns[Column(f"{group} {label}".strip(), group=group)] = cells
            by_measure.setdefault(measure, []).append(cells)
    for measure, per_dataset in by_measure.items():
        if len(per_dataset) == len(by_dataset) > 1 and not _is_total(measure):
            values = {name: [cells.get(name, Cell()).value for cells in per_dataset] for name in names}
            means = {name: figure_cell(_mean_across_datasets(values[name]), first.digits) for name in names}
            title = f"mean {first.as_typed(measure)}" if len(by_measure) > 1 else "mean"
            columns[Column(title, group="mean")] = _with_best(means, measure, first.digits)
    has_letters = any(findings.pairs for findings in by_dataset.values())
    rows = []
    for number, name in enumerate(names):
        named = Cell(f"({_letter(number)}) {name}") if has_letters else run_cell(name)
        rows.append([named, *(cells.get(name, Cell("n/a")) for cells in columns.values())])
    return Table([Column("run", is_text=True), *columns], rows)


def _system_cells(findings: Findings, by_run: Means, measure: str, rows: list[str]) -> dict[str, Cell]:
    """Return each run's mean, with the letters of the rows that it beats, or else a mark against the baseline."""
    cells, comparison = {}, findings.comparison
    beaten = findings.pairs.beaten(measure) if findings.pairs else None
    for name, means in by_run.items():
        cell = figure_cell(means[measure], findings.digits)
        if beaten is not None:
            numbers = sorted(rows.index(findings.shown_name(other)) for other in beaten.get(name, ()))
            cell = replace(cell, beats=_letters(numbers, len(rows)))
        elif comparison and not comparison.is_in_doubt(name):
            test = comparison.tests.get(name, {}).get(measure)
            cell = replace(cell, mark=tone_of(test.delta, measure) if test and test.significant else "")
        cells[findings.shown_name(name)] = cell
    return cells


def _letter(number: int) -> str:
    """Return a row's letter. After z come aa, ab and so on."""
    before, last = divmod(number, len(ascii_lowercase))
    return (_letter(before - 1) if before else "") + ascii_lowercase[last]


def _letters(numbers: list[int], rows: int) -> str:
    """Join the letters of some rows. Past 26 rows they need commas, and a range stands for three or more in a row."""
    if rows <= len(ascii_lowercase):
        return "".join(map(_letter, numbers))
    parts = []
    for _, neighbours in groupby(enumerate(numbers), lambda item: item[1] - item[0]):
        letters = [_letter(number) for _, number in neighbours]
        parts += [f"{letters[0]}-{letters[-1]}"] if len(letters) > 2 else letters
    return ",".join(parts)


def _is_total(measure: str) -> bool:
    return measure != ZERO_RESULTS and parse_measure(measure).definition.total is not None


def _mean_across_datasets(values: list[float | None]) -> float | None:
    return None if None in values else sum(filter(None, values)) / len(values)


def _with_best(cells: dict[str, Cell], measure: str, digits: int) -> dict[str, Cell]:
    """Mark the best cells, unless all show the same figure or the measure has no best."""
    known = [cell.value for cell in cells.values() if cell.value is not None]
    if measure == ZERO_RESULTS or _is_total(measure) or len({figure(value, digits) for value in known}) < 2:
        return cells
    best = figure(max(known, key=lambda value: value * direction(measure)), digits)
    return {name: replace(cell, best=cell.text == best) for name, cell in cells.items()}


def systems_caption(by_dataset: ByDataset) -> str:
    """Return the table's caption: how many queries it covers, what its marks mean, and any caveats."""
    sizes, baselines, tests, undefined = [], [], [], []
    for dataset, findings in by_dataset.items():
        queries = counted(len(next(iter(findings.per_query.values())).qids), "query", "queries")
        sizes.append(f"{queries} of {dataset}" if len(by_dataset) > 1 else queries)
        if findings.is_labelled and any(np.isnan(s.values[findings.primary]).any() for s in findings.scores.values()):
            undefined.append(f"{findings.primary} leaves out the queries on which it is undefined.")
        if comparison := findings.comparison:
            baselines.append(findings.shown_name(comparison.baseline))
            tests.append("randomisation test" if comparison.is_randomised else "t-test")
    sentences = [f"On {', '.join(sizes)}.", *undefined]
    pairs = next((findings.pairs for findings in by_dataset.values() if findings.pairs), None)
    baseline, test = " or ".join(dict.fromkeys(baselines)), " or ".join(dict.fromkeys(tests))
    if pairs:
        sentences.append(f"Bold is best. Letters name the runs that a figure beats, by {_method(pairs, test)}.")
    elif baselines:
        sentences.append(
            f"Bold is best. ↑ is better than {baseline} and ↓ is worse, by a paired {test} with Holm's correction "
            f"in each column, at p < {ALPHA:g}."
        )
    if any(map(_has_exact_tests, by_dataset.values())):
        sentences.append(f"The test is exact where {MOST_FOR_EXACT_TEST} or fewer queries differ.")
    for dataset, findings in by_dataset.items():
        where = f" on {dataset}" if len(by_dataset) > 1 else ""
        if findings.pairs is None:
            sentences += [f"Undecided{where}, and so not marked. {doubt.text}" for doubt in findings.doubts[:1]]
        elif doubts := list(findings.pairs.doubts.values()):
            sentences.append(f"Undecided{where}, and so not marked: {counted(len(doubts), 'pair')}. {doubts[0]}")
    sentences += [provisional_note(findings) for findings in by_dataset.values()]
    if any(findings.audit for findings in by_dataset.values()):
        sentences.append("The audit does not correct these figures.")
    return " ".join(dict.fromkeys(filter(None, sentences)))


def _method(pairs: AllPairs, test: str) -> str:
    if pairs.correction == TUKEY:
        return f"the randomised Tukey HSD test in each column, with {PERMUTATIONS:,} permutations, at p < {ALPHA:g}"
    return f"a two-sided paired {test} with Holm's correction over all the pairs in each column, at p < {ALPHA:g}"


def _has_exact_tests(findings: Findings) -> bool:
    tested = findings.pairs or findings.comparison
    return tested is not None and tested.has_exact_tests


def pairs_section(findings: Findings, on_page: bool) -> Iterator[Section]:
    if findings.pairs:
        by_dataset = {"": findings}
        caption, table = systems_caption(by_dataset), systems_table(by_dataset, all_measures=True)
        yield Section("Every pair", [Paragraph(caption), table], brief=True, key="pairs")
