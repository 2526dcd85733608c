"""From a rated sheet to the verdict that it gives on the runs that it was drawn for."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from ranktrial.analysis.audited_runs import AuditedRuns
from ranktrial.analysis.findings import Audit, Findings
from ranktrial.analysis.options import Options
from ranktrial.analysis.run_source import RunSource
from ranktrial.comparison.agreement import Agreement, agreement_of
from ranktrial.comparison.audit_estimate import (
    FEWEST_RATINGS,
    AuditDesign,
    Estimate,
    corrected_difference,
    usable_rows,
    verdict_of,
)
from ranktrial.comparison.audit_sample import Weights
from ranktrial.comparison.selection import FOLD_WIDENING
from ranktrial.core.labels import TOP_GRADE, Labels, Pair
from ranktrial.core.scores import Conventions
from ranktrial.errors import InputError, counted, some_of
from ranktrial.judging.audit_sheet import RatedSheet
from ranktrial.scoring.formulas import Columns
from ranktrial.scoring.measures import parse_measure

_HIGHEST_RATING = 10


def with_audit(
    findings: Findings, sheet: RatedSheet, stored: Mapping[str, RunSource], baseline: str, options: Options
) -> Findings:
    draw, labels = sheet.draw, findings.labels
    if stored.keys() != findings.runs.keys():
        raise InputError("An audit needs stored runs, and a function was given. Save its run with ranktrial.run.")
    runs = AuditedRuns(stored, parse_measure(draw.measure), labels)
    is_swapped = len(stored) == 2 and runs.hashes[baseline] == draw.candidate
    if runs.all_runs != draw.all_runs or not (is_swapped or runs.hashes[baseline] == draw.baseline):
        other = "other runs" if runs.all_runs != draw.all_runs else f"the baseline {runs.name_of(draw.baseline)}"
        fix = "Give it to matrix, with all the runs of its sweep" if draw.method != "direct" else "Give the two"
        raise sheet.file.error(
            None, f"it was drawn for {other}, and is no sample of these. {fix} as they were, or draw a new one."
        )
    compared = runs.compared(draw)
    design, known_pairs = compared.design(draw)
    known = _known(known_pairs, labels, sheet)
    ratings = _ratings(sheet, design, scale=[0, _HIGHEST_RATING, *known.values()])
    used = _usable(ratings, sheet)
    rated = {drawn.pair: rating for drawn, rating in zip(design.sample, used, strict=False) if rating is not None}
    grades = _model_grades(design, labels)
    model_top, human_top = _tops(labels, [*rated.values(), *known.values()])
    gains = _Gains(draw.measure, findings.runs[baseline].scores.conventions)
    scaled = {pair: grade * human_top / model_top for pair, grade in grades.items()}
    of_rated, top = gains.of(rated), gains.of({("", ""): max(TOP_GRADE, human_top)})["", ""]
    in_order = [of_rated.get(drawn.pair) for drawn in design.sample[: len(used)]]

    def estimated(weights: Weights, widening: float = 1) -> Estimate:
        signed = design.weighted({pair: -w if is_swapped else w for pair, w in weights.items()}, widening)
        return corrected_difference(signed, in_order, gains.of(known), gains.of(scaled), top)

    estimates = [estimated(compared.of_picks, FOLD_WIDENING if draw.picks[1:] else 1), estimated(compared.of_candidate)]
    tests = [estimate.test for estimate in estimates]
    audit = Audit(
        draw.measure,
        baseline,
        runs.name_of(draw.baseline if is_swapped else draw.candidate),
        draw.method,
        tests[0],
        verdict_of(*tests),
        as_measured=tests[1],
        other_picks=[runs.name_of(pick) for pick in dict.fromkeys(draw.picks) if pick != draw.candidate],
        n_labels=len(rated),
        n_rows=len(ratings),
        n_skipped=len(used) - len(rated),
        n_known=len(known),
        agreement=_agreement(grades, rated, model_top, human_top),
        sheet=sheet.file.as_input(),
    )
    warnings = [
        *sheet.file.warnings,
        *_sheet_warnings(audit, estimates, ratings),
        *_scale_warnings(list(rated.values()), known),
    ]
    warnings += _reach_warnings(audit, findings, options)
    return replace(findings, audit=audit, warnings=[*warnings, *findings.warnings], next_commands=[])


class _Gains:
    def __init__(self, measure: str, conventions: Conventions) -> None:
        columns = Columns([], parse_measure(measure).under(conventions))
        self._formula = columns.is_relevant if parse_measure(measure).name == "precision" else columns.gain

    def of(self, labels: Mapping[Pair, float]) -> dict[Pair, float]:
        gains = self._formula(np.array(list(labels.values()), float)).astype(float)
        return dict(zip(labels, gains.tolist(), strict=True))


def _known(pairs: Sequence[Pair], labels: Labels, sheet: RatedSheet) -> dict[Pair, float]:
    """Return the labels known at the draw. A later one was not picked at random, so it cannot join the sample."""
    by_people = labels.human_grades()
    if lacking := [f"{qid}: {doc}" for qid, doc in pairs if (qid, doc) not in by_people]:
        raise sheet.file.error(
            None,
            f"it leaves out {counted(len(lacking), 'pair')} that people had labelled ({some_of(lacking, 2)}), "
            "and those labels are missing. Give the same --qrels and --query-file as to 'ranktrial audit'.",
        )
    return {pair: by_people[pair] for pair in pairs}


def _ratings(sheet: RatedSheet, design: AuditDesign, scale: Sequence[float]) -> list[float | None]:
    """Return the ratings in the order of the draw. A row that was deleted is unrated."""
    ratings: dict[Pair, float | None] = dict.fromkeys(drawn.pair for drawn in design.sample)
    lowest, highest = min(scale), max(scale)
    for line, pair, rating in sheet.rows:
        if pair not in ratings:
            raise sheet.file.error(line, "this pair was not drawn. Move the row to a file of its own, for --add-qrels.")
        if rating is not None and not lowest <= rating <= highest:
            raise sheet.file.error(
                line, f"the rating {rating:g} is off the scale of 0 to {TOP_GRADE}. Fix it, or leave it empty to skip."
            )
        if rating is not None and ratings[pair] not in (None, rating):
            raise sheet.file.error(line, "this pair has another rating further up. Keep one.")
        ratings[pair] = ratings[pair] if rating is None else rating
    return list(ratings.values())


def _usable(ratings: list[float | None], sheet: RatedSheet) -> list[float | None]:
    used, needed = ratings[: usable_rows([rating is not None for rating in ratings])], min(FEWEST_RATINGS, len(ratings))
    if len(used) >= needed:
        return used
    remaining = ratings.count(None)
    raise sheet.file.error(
        None,
        f"{remaining:,} of {counted(len(ratings), 'row')} remain to be rated. Only the first rows by the column 'row' "
        f"are a random sample, and a verdict needs at least the first {needed}. 'ranktrial label' shows them in order.",
    )


def _model_grades(design: AuditDesign, labels: Labels) -> dict[Pair, float]:
    given = labels.model_grades
    return {(qid, doc): given[qid][doc].grade for qid, doc in design.weights if doc in given.get(qid, ())}


def _tops(labels: Labels, by_people: Sequence[float]) -> tuple[float, float]:
    """Return the top grades of the model and of people. Raters who gave a 2 used the sheet's scale, even with no 3."""
    given = (max(one.grade, one.top or 0) for of_query in labels.model_grades.values() for one in of_query.values())
    model_top, human_top = max(given, default=0), max(by_people)
    return model_top if model_top > 0 else 1, human_top if human_top == 1 else max(human_top, TOP_GRADE)


def _agreement(grades: dict[Pair, float], rated: dict[Pair, float], *tops: float) -> Agreement | None:
    both = [pair for pair in rated if pair in grades]
    return agreement_of([grades[pair] for pair in both], [rated[pair] for pair in both], *tops) if both else None


def _sheet_warnings(audit: Audit, estimates: Sequence[Estimate], ratings: Sequence[float | None]) -> Iterator[str]:
    unused = len(ratings) - ratings.count(None) - audit.n_labels
    if remaining := len(ratings) - audit.n_labels - audit.n_skipped - unused:
        yield (
            f"{remaining:,} of the sheet's {len(ratings):,} rows remain to be rated, so the interval is wider. "
            "Do not stop just because it looks decided: that favours luck."
        )
    if unused:
        yield f"{counted(unused, 'rating')} after long gaps went unused. Rate in the order of the column 'row'."
    if audit.n_skipped:
        hoped = verdict_of(*(estimate.without_extremes for estimate in estimates))
        effect = (
            "would not change the verdict" if hoped == audit.verdict else f"would change the verdict from '{hoped}'"
        )
        yield (
            f"{counted(audit.n_skipped, 'row')} of the sheet {'was' if audit.n_skipped == 1 else 'were'} skipped, "
            f"perhaps not at random. The interval allows for their extreme ratings, which {effect}."
        )


def _reach_warnings(audit: Audit, findings: Findings, options: Options) -> Iterator[str]:
    """Warn of what a reader may wrongly take the audit to have settled."""
    if audit.other_picks:
        yield (
            f"{audit.candidate} is the best on the given labels, but some folds picked {some_of(audit.other_picks)}, "
            "and the cross-validated figure is of those too. To audit one run alone, name it as --candidate-run."
        )
    asked = options.chosen_measures(spans=False)[0]
    if options.names_measures and str(asked) not in (audit.measure, audit.measure.replace("dcg", "ndcg")):
        yield f"The sheet was drawn for {audit.measure}, so the audit says nothing of {asked}."
    if audit.verdict == "worse" and findings.gates and findings.passed:
        yield "The gates pass, though the audit says worse: they stay on the labels that were given."


def _scale_warnings(ratings: Sequence[float], known: Mapping[Pair, float]) -> Iterator[str]:
    top, known_top = max(ratings), max(known.values(), default=0)
    if top > max(TOP_GRADE, known_top):
        yield f"The sheet has a rating of {top:g}, past the usual {TOP_GRADE}. If that is a slip, fix it."
    elif len(known) >= FEWEST_RATINGS and 0 < known_top != top:
        yield (
            f"The sheet's ratings reach {top:g} and people's earlier labels {known_top:g}, and the audit adds them up. "
            "Rate on the scale of the earlier ones, or use --gain binary."
        )
    if len(set(ratings)) == 1 and len(ratings) >= FEWEST_RATINGS:
        yield f"Every rating of the sheet is {top:g}, so the interval cannot show how unsure it is."
