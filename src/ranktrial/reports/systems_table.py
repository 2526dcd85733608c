"""A paper's results table: systems by datasets, with the best in bold and significant differences marked."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from ranktrial.analysis.findings import Findings
from ranktrial.comparison.segments import Means
from ranktrial.comparison.statistics import ALPHA
from ranktrial.errors import counted
from ranktrial.reports.blocks import Cell, Column, Table
from ranktrial.reports.figures import figure, tone_of
from ranktrial.reports.tables import figure_cell, run_cell
from ranktrial.reports.verdicts import provisional_note
from ranktrial.scoring.measures import ZERO_RESULTS, direction, parse_measure

ByDataset = Mapping[str, Findings]


def systems_table(by_dataset: ByDataset, all_measures: bool) -> Table:
    """Return a row for each run, and a column for each dataset's primary measure, or for all its measures."""
    columns: dict[Column, dict[str, Cell]] = {}
    by_measure: dict[str, list[dict[str, Cell]]] = {}
    for dataset, findings in by_dataset.items():
        group = dataset if len(by_dataset) > 1 else ""
        by_run = {name: figures.means() for name, figures in findings.per_query.items()}
        measures = list(next(iter(by_run.values()))) if findings.is_labelled else [ZERO_RESULTS]
        for measure in measures if all_measures else measures[:1]:
            cells = _with_best(_system_cells(findings, by_run, measure), measure)
            label = findings.label(measure) if findings.is_labelled else measure
            columns[Column(f"{group} {label}".strip(), group=group)] = cells
            by_measure.setdefault(measure, []).append(cells)
    names = list(dict.fromkeys(name for cells in columns.values() for name in cells))
    for measure, per_dataset in by_measure.items():
        if len(per_dataset) == len(by_dataset) > 1 and not _is_total(measure):
            means = {
                name: figure_cell(_mean_across_datasets([cells.get(name, Cell()).value for cells in per_dataset]))
                for name in names
            }
            title = f"mean {measure}" if len(by_measure) > 1 else "mean"
            columns[Column(title, group="mean")] = _with_best(means, measure)
    rows = [[run_cell(name), *(cells.get(name, Cell("n/a")) for cells in columns.values())] for name in names]
    return Table([Column("run", is_text=True), *columns], rows)


def _system_cells(findings: Findings, by_run: Means, measure: str) -> dict[str, Cell]:
    """Return each run's mean, marked if it differs significantly from the baseline's."""
    cells = {}
    for name, means in by_run.items():
        test = findings.comparison.tests.get(name, {}).get(measure) if findings.comparison else None
        mark = tone_of(test.delta, measure) if test and test.significant else ""
        cells[findings.shown_name(name)] = replace(figure_cell(means[measure]), mark=mark)
    return cells


def _is_total(measure: str) -> bool:
    return measure != ZERO_RESULTS and parse_measure(measure).definition.total is not None


def _mean_across_datasets(values: list[float | None]) -> float | None:
    return None if None in values else sum(filter(None, values)) / len(values)


def _with_best(cells: dict[str, Cell], measure: str) -> dict[str, Cell]:
    """Mark the best cells, unless all show the same figure or the measure has no best."""
    known = [cell.value for cell in cells.values() if cell.value is not None]
    if measure == ZERO_RESULTS or _is_total(measure) or len(set(map(figure, known))) < 2:
        return cells
    best = figure(max(known, key=lambda value: value * direction(measure)))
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
            tests.append("t-test" if comparison.test == "t" else "randomisation test")
    sentences = [f"On {', '.join(sizes)}.", *undefined]
    if baselines:
        baseline, test = " or ".join(dict.fromkeys(baselines)), " or ".join(dict.fromkeys(tests))
        sentences.append(
            f"Bold is best. ↑ is better than {baseline} and ↓ is worse, by a paired {test} with Holm's correction "
            f"in each column, at p < {ALPHA:g}."
        )
    sentences += [provisional_note(findings) for findings in by_dataset.values()]
    if any(findings.audit for findings in by_dataset.values()):
        sentences.append("The audit does not correct these figures.")
    return " ".join(dict.fromkeys(filter(None, sentences)))
