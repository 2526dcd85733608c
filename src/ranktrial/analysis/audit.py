"""Audits: drawing the pairs that people should rate to settle a comparison, and the verdict from their ratings."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from statistics import fmean
from typing import Any, NamedTuple

import msgspec
import numpy as np

from ranktrial.analysis.findings import Audit, Findings
from ranktrial.analysis.inputs import RunLabels, RunSource
from ranktrial.analysis.options import JOB_CONVENTIONS, Options
from ranktrial.analysis.scored_runs import score_run
from ranktrial.comparison.audit import (
    FEWEST_RATINGS,
    MOST_SKIPPED,
    Agreement,
    AuditDesign,
    Estimate,
    Rankings,
    Weights,
    agreement_of,
    audited_measure,
    can_audit,
    corrected_difference,
    draw_sample,
    fold_picks,
    larger_weights,
    pair_weights,
    picked_rankings,
    verdict_of,
)
from ranktrial.comparison.raters import Rater, raters_agreement, reached_rows
from ranktrial.comparison.statistics import FOLD_WIDENING, best_without
from ranktrial.core.labels import Labels, Pair
from ranktrial.core.records import Input
from ranktrial.core.run import Run
from ranktrial.core.scale import FOUR_GRADES, SCALE_OPTION, TOP_GRADE, UNKNOWN, Scale
from ranktrial.core.scores import Conventions, Scores
from ranktrial.core.warnings import note, quietly, warn
from ranktrial.datasets.labels import LoadedLabels, load_labels
from ranktrial.errors import InputError, check_positive, counted, some_of
from ranktrial.formats.inputs import Reading
from ranktrial.formats.label_collector import LabelFile
from ranktrial.judging.sheets import Draw, RatedSheet, packed, unpacked
from ranktrial.runtime.files import fingerprint
from ranktrial.scoring.formulas import Columns
from ranktrial.scoring.measures import Measure, parse_measure
from ranktrial.store.job_folder import JobFolder

_HASH_LENGTH = 8


class AuditedPairs(NamedTuple):
    """The pairs that decide an audit, weighted for each fold's pick and for the candidate, which are often the same."""

    qids: list[str]
    for_picks: Weights
    for_candidate: Weights

    def weights(self) -> Weights:
        return larger_weights(self.for_picks, self.for_candidate)

    def design(self, draw: Draw) -> tuple[AuditDesign, list[Pair]]:
        """Return the sample's design, and the pairs whose labels were already known."""
        weights = self.weights()
        known = list(compress(weights, unpacked(draw.known, len(weights))))
        return AuditDesign(self.qids, weights, draw_sample(weights, set(known), draw.budget, draw.seed)), known


class AuditedRuns:
    """The first hits of the audited runs, and the hashes by which a sheet knows those runs."""

    def __init__(self, runs: Mapping[str, RunSource], measure: Measure, labels: Labels) -> None:
        def first_hits(block: Run) -> Rankings:
            hits = (block.without(labels.excluded) if labels.excluded else block).hits(measure.k)
            return {qid: [doc for doc, _ in listed] for qid, listed in hits.items()}

        self.rankings = {
            name: {qid: docs for block in run.map(first_hits) for qid, docs in block.items()}
            for name, run in runs.items()
        }
        # Without empty lists, so that a job's folder and its run file are the same run.
        found = {name: {qid: docs for qid, docs in ranked.items() if docs} for name, ranked in self.rankings.items()}
        self.hashes = {name: fingerprint(ranked)[:_HASH_LENGTH] for name, ranked in found.items()}
        self.all_runs = fingerprint(sorted(self.hashes.values()))[:_HASH_LENGTH]
        self.qids = sorted({qid for ranked in found.values() for qid in ranked})

    def name_of(self, run_hash: str) -> str:
        return next(name for name, own in self.hashes.items() if own == run_hash)

    def compared(self, draw: Draw) -> AuditedPairs:
        qids, measure = list(compress(self.qids, unpacked(draw.queries, len(self.qids)))), parse_measure(draw.measure)
        runs = draw.baseline, draw.candidate, *draw.picks
        baseline, candidate, *picks = (self.rankings[self.name_of(run)] for run in runs)
        picked = picked_rankings(picks, qids)
        return AuditedPairs(qids, *(pair_weights(baseline, after, qids, measure) for after in (picked, candidate)))


@dataclass(frozen=True)
class DrawnAudit:
    """A sample of pairs to rate, with what is needed to make its sheet."""

    draw: Draw
    pairs: list[Pair]
    loaded: LoadedLabels
    jobs: list[JobFolder]
    summary: str


def draw_audit(
    sources: Mapping[str, Any],
    baseline: str,
    qrels: Any,
    options: Options,
    budget: int,
    seed: int,
    held_out: Collection[str] | None = None,
) -> DrawnAudit:
    """Draw the pairs to rate. With `held_out`, only those queries, which a tuner never saw, are audited."""
    check_positive("budget", budget)
    if not 0 <= seed < 2**32 or budget >= 2**32:
        raise InputError(f"The seed is {seed} and the budget {budget}. Give numbers from 0 to 4 billion.")
    if len(sources) < 2 or baseline not in sources or any(map(callable, sources.values())):
        raise InputError("An audit needs a baseline and a candidate, as stored runs, or a sweep's folder.")
    stored = {name: RunSource(source, options.chosen["order"], options.reading) for name, source in sources.items()}
    jobs = [run.job for run in stored.values() if run.job]
    settings = [job.record.settings for job in jobs]
    options = options.filled_from(settings, ["conflicts", *JOB_CONVENTIONS])
    if not options.names_measures:
        options = options.filled_from(settings, ["measures"])
    loaded = RunLabels(jobs, qrels, options).shared(default=())
    if loaded.labels.spans is not None:
        raise InputError(
            "An audit is of graded documents, and these labels are spans. To rate chunks, use 'ranktrial pool'."
        )
    primary = options.chosen_measures(spans=False)[0]
    if not can_audit(primary):
        raise InputError(
            f"A sample of ratings cannot settle {primary}, which is no sum over the hits. Audit with "
            "--measures ndcg@10 or precision@10, or rate all the hits that 'ranktrial pool --unconfirmed' lists."
        )
    measure = audited_measure(primary)
    runs = AuditedRuns(stored, measure, loaded.labels)
    qids = _audited_queries(runs, loaded, held_out)
    rivals = {name: run for name, run in stored.items() if runs.hashes[name] != runs.hashes[baseline]}
    if not rivals:
        raise InputError(
            f"The runs have the same first {measure.k} hits for every query, so there is nothing to audit."
        )
    best, picks, method = next(iter(rivals)), list(rivals), "direct" if held_out is None else "holdout"
    if len(rivals) > 1:
        scores = _on_common_queries(rivals, loaded, options)
        best = best_without(scores, str(primary), held_out or ())
        picks, method = ([best], method) if held_out else (fold_picks(scores, str(primary), qids), "cross_validation")
    before, after, *fold_hashes = (runs.hashes[name] for name in (baseline, best, *picks))
    audited = packed([qid in qids for qid in runs.qids])
    draw = Draw(str(measure), budget, seed, runs.all_runs, before, after, fold_hashes, method, audited, b"")
    compared, by_people = runs.compared(draw), loaded.labels.human_grades()
    if not compared.for_picks:
        raise InputError(
            f"On the queries that did not pick it, the best candidate has the same first hits as {baseline}, "
            "so there is nothing to audit."
        )
    weights = compared.weights()
    draw = msgspec.structs.replace(draw, known=packed([pair in by_people for pair in weights]))
    design, known = compared.design(draw)
    if not design.sample:
        cause = "People have labelled all" if len(known) == len(weights) else "The budget is too small to draw from"
        raise InputError(
            f"{cause} the {counted(len(weights), 'pair')} that the runs rank differently, so there is nothing to audit."
        )
    if held_out is None:
        _warn_of_unaudited_queries(runs, qids, loaded)
    if len(design.sample) < min(FEWEST_RATINGS, len(weights) - len(known)):
        warn(f"This sheet will give no verdict, which takes {FEWEST_RATINGS} ratings. Raise --budget.")
    summary = (
        f"Drew {len(design.sample):,} of the {counted(len(weights), 'pair')} that decide {measure} of {best} against "
        f"{baseline} on {counted(len(qids), 'query', 'queries')}"
        + (f"; people have labelled {len(known):,} already." if known else ".")
    )
    return DrawnAudit(draw, [drawn.pair for drawn in design.sample], loaded, jobs, summary)


def _audited_queries(runs: AuditedRuns, loaded: LoadedLabels, held_out: Collection[str] | None) -> set[str]:
    """Choose the queries, whatever a model found relevant. A listed one that a run file lacks has no results there."""
    listed = set(loaded.listed)
    qids = {qid for qid in runs.qids if qid in listed or all(qid in run for run in runs.rankings.values())}
    if not qids or (listed and qids.isdisjoint(listed)):
        samples = "; ".join(f"{name} has {some_of(ranked, 3)}" for name, ranked in runs.rankings.items())
        samples += f"; the queries are {some_of(loaded.listed, 3)}" if listed else ""
        raise InputError(f"There is no query in common: {samples}. Give runs and queries that belong together.")
    return qids.intersection(listed or qids, qids if held_out is None else held_out)


def _warn_of_unaudited_queries(runs: AuditedRuns, qids: set[str], loaded: LoadedLabels) -> None:
    others = [qid for qid in runs.qids if qid not in qids]
    if others:
        why = "the query file lacks" if loaded.listed else "only some runs have"
        warn(f"The audit leaves out {counted(len(others), 'query', 'queries')} that {why} ({some_of(others, 3)}).")


def _on_common_queries(rivals: Mapping[str, RunSource], loaded: LoadedLabels, options: Options) -> dict[str, Scores]:
    if loaded.labels.is_empty:
        raise InputError(
            f"With no labels, none of the {len(rivals)} candidates is the best one to audit. "
            "Have a judge label them, or name one with --baseline-run and --candidate-run."
        )
    with quietly():  # These scores only pick the candidate, and are not reported.
        scores = {name: score_run(run, loaded, options, keep_hits=False).scores for name, run in rivals.items()}
    common = sorted(set.intersection(*(set(scored.qids) for scored in scores.values())))
    return {name: scored.on(common) for name, scored in scores.items()}


def with_ratings(loaded: LoadedLabels, sheets: Sequence[RatedSheet], options: Options) -> LoadedLabels:
    """Return the labels with an audit's ratings merged in, on one scale. A rating wins over an earlier label."""
    merged, _ = _with_ratings(loaded.labels, sheets, options)
    return replace(loaded, labels=merged, inputs=[*loaded.inputs, *_inputs(sheets)])


def _inputs(sheets: Sequence[RatedSheet]) -> list[Input]:
    return list(dict.fromkeys(sheet.file.as_input() for sheet in sheets))


def _with_ratings(
    labels: Labels, sheets: Sequence[RatedSheet], options: Options
) -> tuple[Labels, dict[Pair, list[float]]]:
    """Return the labels with the raters' mean for each pair, and each rater's own grade on the same scale."""
    declared, sheet = options.reading.scale, sheets[0]
    ratings = [row.rating for one in sheets for row in one.rows if row.rating is not None]
    is_overruled = declared and declared.overrules_sheet(ratings)
    if sheet.scale.is_known and not is_overruled and (labels.has_human_grades or labels.scale == declared):
        declared = None  # It was given for the earlier labels.
    scale = declared or (sheet.scale if sheet.scale.is_known else _raters_scale(labels))
    is_bare = not declared and not sheet.scale.is_known and scale != labels.scale
    given: dict[Pair, list[float]] = {}
    for one in sheets:
        for pair, grade in _grades_of(one, scale).items():
            given.setdefault(pair, []).append(grade)

    def merged(turn: int) -> Labels:
        """Merge each pair's first grade, or its second and so on, since a change of scale need not keep a mean."""
        qrels: dict[str, dict[str, float]] = {}
        for (qid, doc), grades in given.items():
            qrels.setdefault(qid, {})[doc] = grades[turn % len(grades)]
        own = LabelFile(
            Labels(qrels, scale=sheet.scale if is_bare else scale), origin=sheet.file.as_input(), is_rating_table=True
        )
        return load_labels([LabelFile(labels), own], reading=Reading(conflicts="last")).labels

    turns = [merged(turn) for turn in range(max(map(len, given.values()), default=1))]
    on_scale = {(qid, doc): [one.qrels[qid][doc] for one in turns[: len(own)]] for (qid, doc), own in given.items()}
    qrels = {qid: dict(grades) for qid, grades in turns[0].qrels.items()}
    for (qid, doc), grades in on_scale.items():
        qrels[qid][doc] = fmean(grades)
    return replace(turns[0], qrels=qrels), on_scale


def _grades_of(sheet: RatedSheet, scale: Scale) -> dict[Pair, float]:
    grades: dict[Pair, float] = {}
    for line, pair, rating, _ in sheet.rows:
        if rating is None:
            continue
        if not scale.holds(rating):
            is_usual = sheet.scale in (FOUR_GRADES, UNKNOWN)
            fix = f"give {SCALE_OPTION}" if is_usual else "write that in the column rating_scale"
            raise sheet.file.error(
                line,
                f"the rating {rating:g} is off the scale of {scale.low:g} to {scale.high:g}. Fix it, or leave it empty "
                f"to skip. If the raters used another scale, {fix}.",
            )
        if grades.setdefault(pair, scale.grade(rating)) != scale.grade(rating):
            raise sheet.file.error(
                line,
                "this pair has another rating further up. Keep one, or give each rater's copy as a file of its own.",
            )
    return grades


def _raters_scale(labels: Labels) -> Scale:
    """Return the range of a sheet that was not rated as it asked, but perhaps as people's earlier labels were."""
    if labels.scale.top and labels.has_human_grades:
        return labels.scale
    earlier = [0, TOP_GRADE, *labels.human_grades().values()]
    return Scale(0, max(earlier))


def with_audit(
    findings: Findings, sheets: Sequence[RatedSheet], stored: Mapping[str, RunSource], baseline: str, options: Options
) -> Findings:
    sheet, labels = sheets[0], findings.labels
    draw = sheet.draw
    if stored.keys() != findings.runs.keys():
        raise InputError("An audit needs stored runs, and a function was given. Save its run with ranktrial.run.")
    with quietly():  # The runs gave their warnings when they were scored.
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
    _check_known_labels(known_pairs, labels, sheet)
    rated_by, rows = _rated_rows(sheets, design), len(design.sample)
    merged, by_rater = _with_ratings(labels, sheets, options)
    reached = _usable(rated_by, rows, sheet, is_census=rows + len(known_pairs) == len(design.weights))
    design = design.starting_with(reached)
    sampled = [drawn.pair for drawn in design.sample[: len(reached)] if drawn.pair in by_rater]
    rated, known = ({(qid, doc): merged.qrels[qid][doc] for qid, doc in pairs} for pairs in (sampled, known_pairs))
    grades = _model_grades(design, labels)
    model_top, human_top = _top_grades(merged)
    conventions = _conventions_on(merged.scale, findings.runs[baseline].scores.conventions, labels.scale)
    gains = _Gains(draw.measure, conventions)
    scaled = {pair: grade * human_top / model_top for pair, grade in grades.items()}
    top = gains.mean_of([human_top])
    in_order = [gains.mean_of(by_rater[pair]) if pair in rated else None for pair, _ in design.sample[: len(reached)]]

    def estimated(weights: Weights, widening: float = 1) -> Estimate:
        signed = design.weighted({pair: -w if is_swapped else w for pair, w in weights.items()}, widening)
        return corrected_difference(signed, in_order, gains.of(known), gains.of(scaled), top)

    estimates = [
        estimated(compared.for_picks, FOLD_WIDENING if draw.picks[1:] else 1),
        estimated(compared.for_candidate),
    ]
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
        n_rows=rows,
        n_skipped=len(reached) - len(rated),
        n_known=len(known),
        agreement=_agreement(grades, rated, model_top, human_top),
        sheets=_inputs(sheets),
        ratings={pair: merged.qrels[pair[0]][pair[1]] for pair in by_rater},
        relevant_from=conventions.min_relevance,
        raters=raters_agreement(by_rater.values()),
        differences=estimates[1].differences,
    )
    _tell_of_unrated_rows(audit, estimates)
    _tell_what_is_unsettled(audit, options)
    return replace(findings, audit=audit)


def _conventions_on(scale: Scale, used: Conventions, earlier: Scale) -> Conventions:
    """Return the conventions for the merged labels. A threshold that came from the earlier scale goes with it."""
    return replace(used, min_relevance=scale.relevant_from) if used.min_relevance == earlier.relevant_from else used


class _Gains:
    def __init__(self, measure: str, conventions: Conventions) -> None:
        columns = Columns([], parse_measure(measure).under(conventions))
        self._formula = columns.is_relevant if parse_measure(measure).name == "precision" else columns.gain

    def of(self, labels: Mapping[Pair, float]) -> dict[Pair, float]:
        gains = self._formula(np.array(list(labels.values()), float)).astype(float)
        return dict(zip(labels, gains.tolist(), strict=True))

    def mean_of(self, grades: Sequence[float]) -> float:
        """Return the mean of several raters' gains. The gain of their mean grade would lose a split vote."""
        return float(self._formula(np.array(grades, float)).mean())


def _check_known_labels(pairs: Sequence[Pair], labels: Labels, sheet: RatedSheet) -> None:
    """Refuse labels that lack any of those that were known at the draw, since the sample leaves those out."""
    by_people = labels.human_grades()
    lacking = [f"{qid}: {doc}" for qid, doc in pairs if (qid, doc) not in by_people]
    if lacking:
        raise sheet.file.error(
            None,
            f"it leaves out {counted(len(lacking), 'pair')} that people had labelled ({some_of(lacking, 2)}), "
            "and those labels are missing. Give the same --qrels and --query-file as to 'ranktrial audit'.",
        )


def _rated_rows(sheets: Sequence[RatedSheet], design: AuditDesign) -> dict[Rater | None, set[int]]:
    """Return the rows that each rater has rated, by their place in the draw. A row that was deleted is unrated."""
    row_of = {drawn.pair: row for row, drawn in enumerate(design.sample)}
    rated_by: dict[Rater | None, set[int]] = {}
    for sheet in sheets:
        for line, pair, rating, rater in sheet.rows:
            if pair not in row_of:
                raise sheet.file.error(
                    line, "this pair was not drawn. Move the row to a file of its own, for --add-qrels."
                )
            if rating is not None:
                rated_by.setdefault(rater, set()).add(row_of[pair])
    return rated_by


def _usable(rated_by: Mapping[Rater | None, set[int]], rows: int, sheet: RatedSheet, is_census: bool) -> list[int]:
    """Return the rows that are a random sample, and refuse those from which no interval can be had.

    A census holds every pair that matters, so nothing is estimated from it once it is all rated.
    """
    unrated, file = rows - len(set[int]().union(*rated_by.values())), sheet.file
    if is_census and not unrated:
        return list(range(rows))
    if rows < FEWEST_RATINGS and not is_census:
        raise file.error(
            None,
            f"it has {counted(rows, 'row')}, and a verdict needs {FEWEST_RATINGS}. "
            "Draw one with a larger --budget, or give this sheet as --add-qrels or a further --qrels.",
        )
    reached, needed = reached_rows(rated_by, rows), min(FEWEST_RATINGS, rows)
    if len(reached) < needed:
        raise file.error(
            None,
            f"{unrated:,} of the audit's {counted(rows, 'row')} remain to be rated. Only the first rows by the column "
            f"'row' are a random sample, and a verdict needs at least the first {needed}, with no more than "
            f"{MOST_SKIPPED:.0%} skipped. 'ranktrial label' shows them in order.",
        )
    return reached


def _model_grades(design: AuditDesign, labels: Labels) -> dict[Pair, float]:
    given = labels.model_grades
    return {(qid, doc): given[qid][doc].grade for qid, doc in design.weights if doc in given.get(qid, ())}


def _top_grades(labels: Labels) -> tuple[float, float]:
    """Return the top grades of the model and of people."""
    given = (max(one.grade, one.top or 0) for of_query in labels.model_grades.values() for one in of_query.values())
    model_top, human_top = max(given, default=0), labels.scale.top or max(labels.human_grades().values())
    return model_top if model_top > 0 else 1, human_top if human_top > 0 else TOP_GRADE


def _agreement(grades: dict[Pair, float], rated: dict[Pair, float], *tops: float) -> Agreement | None:
    both = [pair for pair in rated if pair in grades]
    return agreement_of([grades[pair] for pair in both], [rated[pair] for pair in both], *tops) if both else None


def _tell_of_unrated_rows(audit: Audit, estimates: Sequence[Estimate]) -> None:
    unused = len(audit.ratings) - audit.n_labels
    remaining = audit.n_rows - audit.n_labels - audit.n_skipped - unused
    if remaining:
        note(
            f"{remaining:,} of the sheet's {audit.n_rows:,} rows remain to be rated, so the interval is wider. "
            "Do not stop just because it looks decided: that favours luck."
        )
    if unused:
        warn(f"{counted(unused, 'rating')} after long gaps went unused. Rate in the order of the column 'row'.")
    if audit.n_skipped:
        hoped = verdict_of(*(estimate.without_extremes for estimate in estimates))
        effect = (
            "would not change the verdict" if hoped == audit.verdict else f"would change the verdict from '{hoped}'"
        )
        tell = note if hoped == audit.verdict else warn
        tell(
            f"{counted(audit.n_skipped, 'row')} of the sheet {'was' if audit.n_skipped == 1 else 'were'} skipped, "
            f"perhaps not at random. The interval allows for their extreme ratings, which {effect}."
        )


def _tell_what_is_unsettled(audit: Audit, options: Options) -> None:
    """Say what a reader may wrongly take the audit to have settled."""
    if audit.other_picks:
        note(
            f"{audit.candidate} is the best on the given labels, but some folds picked {some_of(audit.other_picks)}, "
            "and the cross-validated figure is of those too. To audit one run alone, name it as --candidate-run."
        )
    asked = options.chosen_measures(spans=False)[0]
    if options.names_measures and str(asked) not in (audit.measure, audit.measure.replace("dcg", "ndcg")):
        warn(f"The sheet was drawn for {audit.measure}, so the audit says nothing of {asked}.")
