"""Span results and generated answers, made elsewhere."""

from typing import Any

from ranktrial.analysis.answer_runs import AnswerRun, answer_run
from ranktrial.analysis.assessment import evaluation_findings
from ranktrial.analysis.findings import Findings, ScoredRun
from ranktrial.analysis.named_documents import named_files
from ranktrial.analysis.options import DEFAULT_SPAN_MEASURES, Options
from ranktrial.analysis.run_names import default_name
from ranktrial.analysis.run_source import RunSource
from ranktrial.analysis.span_runs import located_run, span_scores
from ranktrial.core.labels import Labels
from ranktrial.core.records import Query
from ranktrial.datasets.label_loader import LoadedLabels, load_labels
from ranktrial.errors import InputError
from ranktrial.formats.labels.span_questions import read_questions
from ranktrial.formats.runs.span_results import Limits, holds_references, read_results
from ranktrial.scoring.measures import words_of

THRESHOLDS = {"code": 0.5, "docs": 0.8}
GRADED_CUTOFFS = (1, 3, 5, 10)


def evaluate_span_results(
    results: Any, dataset: Any, limits: Limits, threshold: float | None, criteria: str | None, options: Options
) -> Findings:
    if min(limits.k or 0, limits.longest or 0) < 1:
        raise InputError(f"--k is {limits.k} and --max-context-length {limits.longest}. Both must be 1 or more.")
    if criteria not in (None, *THRESHOLDS):
        raise InputError(f"--criteria is '{criteria}'. Choose code or docs.")
    if threshold is None:
        threshold = THRESHOLDS[criteria or "code"]
    if not 0 <= threshold <= 1:
        raise InputError(f"--threshold is {threshold}. Give a share from 0 to 1, such as 0.8.")
    measures = [
        *words_of(options.chosen["measures"] or DEFAULT_SPAN_MEASURES),
        *(f"recall@{k}" for k in GRADED_CUTOFFS),
    ]
    gates = [f"recall@5>={threshold}", *map(str, options.requirements)]
    options = options.changed(measures=measures, require=gates)
    source = RunSource(results, encoding=options.encoding)
    loaded = _loaded(dataset, results, options)
    if not loaded.labels.positive_qids():
        raise InputError(f"{loaded.inputs[0].path} has no true span or quote, so there is nothing to score. Add them.")
    located = located_run(source, loaded, options, limits)
    scores, spans = span_scores(located, options.chosen_measures(spans=True), options.conventions(), True)
    run = ScoredRun(scores.warned(source.warnings), source.as_input(), spans=spans)
    return evaluation_findings(_name_of(source), run, loaded, options)


class AnswerResults:
    """With no dataset, the answers' own file gives the questions and any references."""

    def __init__(self, answers: Any, dataset: Any, options: Options) -> None:
        self._source, self._options = RunSource(answers, encoding=options.encoding), options
        self._given = self._source.file or answers
        self._dataset = self._given if dataset is None and holds_references(self._given) else dataset

    @property
    def can_be_scored(self) -> bool:
        return self._dataset is not None or self._options.chat is not None

    def count(self) -> int:
        return len(read_results(self._given, need_answers=True).answers)

    def forecast(self) -> str:
        if (judging := self._prepared()[0].judging) is None:
            raise InputError("--dry-run counts the requests to a chat model. Give --url and --model too.")
        return judging.forecast()

    def findings(self) -> Findings:
        run, loaded = self._prepared()
        return evaluation_findings(_name_of(self._source), run.scored(), loaded, self._options)

    def _prepared(self) -> tuple[AnswerRun, LoadedLabels]:
        if self._dataset is None:
            queries = {
                qid: Query(qid, text) for qid, text in read_results(self._given, need_answers=True).questions.items()
            }
            files = named_files(self._options, [self._source.given])
            loaded = LoadedLabels(Labels(spans={}), queries, [], span_files=files)
        else:
            loaded = _loaded(self._dataset, self._source.given, self._options)
        return answer_run(self._source, loaded, self._options, all_measures=True), loaded


def _loaded(dataset: Any, results: Any, options: Options) -> LoadedLabels:
    questions = read_questions(dataset, options.encoding)
    return load_labels([questions], span_files=named_files(options, [dataset, results]))


def _name_of(source: RunSource) -> str:
    return default_name(source.name) if source.name else "run"
