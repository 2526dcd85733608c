"""Span results and generated answers, made elsewhere."""

from pathlib import Path

from ranktrial.analysis.assessment import evaluation_findings
from ranktrial.analysis.findings import Findings, ScoredRun
from ranktrial.analysis.options import Options
from ranktrial.datasets.label_loader import load_labels
from ranktrial.errors import InputError
from ranktrial.formats.labels.span_questions import read_questions
from ranktrial.formats.runs.span_results import read_results
from ranktrial.formats.text.inputs import open_input
from ranktrial.formats.text.text_file import PathLike
from ranktrial.scoring.answers import score_answers
from ranktrial.scoring.spans import SpanScorer

THRESHOLDS = {"code": 0.5, "docs": 0.8}


def evaluate_span_results(results: PathLike, dataset: PathLike, k: int, longest: int, options: Options) -> Findings:
    if min(k, longest) < 1:
        raise InputError(f"--k is {k} and --max-context-length {longest}. Both must be 1 or more.")
    file = open_input(results, options.encoding)
    run = read_results(file, k, longest).run
    loaded = load_labels([read_questions(open_input(dataset, options.encoding))])
    scorer = SpanScorer(loaded.labels, options.chosen_measures(spans=True), options.conventions())
    scores = scorer.finish([scorer.judge(run)], asked_is_known=True)
    return evaluation_findings(
        Path(file.given).stem, ScoredRun(scores.warned(file.warnings), file.as_input()), loaded, options
    )


def evaluate_answer_results(answers: PathLike, dataset: PathLike, options: Options) -> Findings:
    file = open_input(answers, options.encoding)
    results = read_results(file, None, None, need_answers=True)
    loaded = load_labels([read_questions(open_input(dataset, options.encoding))])
    scores = score_answers(results.answers, results.run, loaded.labels, options.conventions())
    for requirement in options.requirements:
        if requirement.name not in scores.values:
            raise InputError(f"Answers have no '{requirement.name}'. Choose from: {', '.join(scores.values)}.")
    return evaluation_findings(
        Path(file.given).stem, ScoredRun(scores.warned(file.warnings), file.as_input()), loaded, options
    )


def count_answers(answers: PathLike, encoding: str | None) -> int:
    return len(read_results(open_input(answers, encoding), None, None, need_answers=True).answers)
