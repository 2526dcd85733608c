"""Scoring a RAG system's chunks and generated answers, made elsewhere.

Answers are scored by their words and, with a chat model, by their meaning.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from ranktrial.analysis.compare import evaluation_findings
from ranktrial.analysis.findings import Findings, ScoredRun
from ranktrial.analysis.inputs import RunSource, default_name, named_files
from ranktrial.analysis.options import DEFAULT_SPAN_MEASURES, Options
from ranktrial.analysis.spans import located_run, results_of, run_spans, span_scores
from ranktrial.core.labels import Labels
from ranktrial.core.records import Query, Quote, Span, is_context
from ranktrial.core.scores import Answers
from ranktrial.core.warnings import warn
from ranktrial.datasets.labels import LoadedLabels, load_labels
from ranktrial.datasets.locating import HitLocator, unlocated_span
from ranktrial.datasets.span_files import SpanTexts
from ranktrial.datasets.span_paths import warn_of_similar_paths, with_paths_as
from ranktrial.errors import InputError, some_of
from ranktrial.formats.questions import read_questions
from ranktrial.formats.rag_results import Limits, SpanResults, holds_references, read_results
from ranktrial.judging.answers import AnswerCase, AnswerJudging
from ranktrial.scoring.answers import score_answers
from ranktrial.scoring.formulas import CORRECTNESS, DEFINITIONS, FAITHFULNESS
from ranktrial.scoring.measures import (
    ANSWER_MEASURES,
    JUDGED_ANSWER_MEASURES,
    Measure,
    require_kind,
    words_of,
)
from ranktrial.scoring.spans import SpanMatcher, span_conventions, spans_of

_NO_REFERENCE = "The dataset holds no reference answer. Give each of its questions an 'answer'."


@dataclass(frozen=True)
class AnswerRun:
    """A run of answers that has been read and checked. Nothing is sent to a model until `scored` is called."""

    source: RunSource
    results: SpanResults
    cited: dict[str, list[Span]]
    texts: SpanTexts
    matcher: SpanMatcher
    qids: list[str]
    measures: list[str]
    judging: AnswerJudging | None

    def scored(self) -> ScoredRun:
        answers = Answers(self.results.answers, self.judging.run() if self.judging else None)
        scores = score_answers(answers, self.cited, self.matcher, self.qids)
        scores = replace(scores, values={name: scores.values[name] for name in self.measures}, can_list_empty=True)
        return ScoredRun(
            scores,
            self.source.as_input(),
            place=self.source.name,
            spans=run_spans(self.matcher, scores, self.texts),
            answers=answers,
        )


def answer_run(source: RunSource, loaded: LoadedLabels, options: Options, all_measures: bool = False) -> AnswerRun:
    """Read and check a run of answers. With `all_measures`, or with none named, it gets all that its files allow."""
    named = options.chosen_measures(spans=True) if options.names_measures else []
    asked = [*named, *filter(None, (gate.measure for gate in options.requirements))]
    require_kind(asked, ANSWER_MEASURES, "answers")
    if source.job or any(measure.k for measure in asked):
        raise InputError("Answer measures take no cutoff, and are scored from a results file with answers.")
    results = results_of(source, loaded, Limits(), need_answers=True)
    labels, texts = loaded.labels, SpanTexts(loaded.span_files)
    has_contexts = any(is_context(doc) for docs in results.hits.values() for doc in docs)
    is_located = not labels.awaits_locating and (texts.files is not None or not has_contexts)
    if is_located:
        locator = HitLocator(texts, labels.spans or {})
        cited = {qid: spans_of(locator.locate(qid, docs)) for qid, docs in results.hits.items()}
        locator.check_located(source.name or "The answers")
        labels = with_paths_as(labels, (span.path for spans in cited.values() for span in spans), texts.files)
    else:
        labels = replace(labels, spans={qid: [] for qid in labels.spans or ()}, qrels={})
        cited = {qid: [_span_without_locating(doc, texts) for doc in docs] for qid, docs in results.hits.items()}
    qids = [qid for qid, references in labels.answers.items() if references]
    lacking = _missing_measures(bool(qids), is_located, results, texts, options)
    qids = qids or list(results.answers)
    measures = _measures(named, asked, lacking, all_measures)
    if options.chat and FAITHFULNESS in lacking and not named:
        warn(f"There is no faithfulness. {lacking[FAITHFULNESS]}")
    judging = None
    judged = [name for name in measures if name in JUDGED_ANSWER_MEASURES]
    if judged:
        assert options.chat is not None
        if results.hits.keys().isdisjoint(qids):
            raise InputError(
                f"The answers and the dataset share no question: the answers have {some_of(results.hits, 3)}, "
                f"the dataset {some_of(qids, 3)}. Give files that belong together."
            )
        cases = {qid: _case(qid, results, loaded, texts if FAITHFULNESS in judged else None) for qid in qids}
        judging = AnswerJudging(options.chat, cases, judged)
    matcher = SpanMatcher(labels, span_conventions(options.conventions(), labels, "answers"))
    return AnswerRun(source, results, cited, texts, matcher, qids, measures, judging)


def _span_without_locating(doc: str, texts: SpanTexts) -> Span:
    if not is_context(doc):
        return spans_of([doc])[0]
    text = Quote.from_id(doc).text or ""
    span = unlocated_span(text, "context")
    texts.known[span.id] = text
    return span


def _missing_measures(
    has_references: bool, is_located: bool, results: SpanResults, texts: SpanTexts, options: Options
) -> dict[str, str]:
    """Return the measures that cannot be computed, each with what would allow it."""
    lacking, hits = dict[str, str](), [doc for docs in results.hits.values() for doc in docs]
    if not has_references:
        lacking |= {name: _NO_REFERENCE for name in ANSWER_MEASURES if name != FAITHFULNESS}
    elif not is_located:
        needing_sources = [name for name, definition in DEFINITIONS.items() if definition.sources]
        lacking |= dict.fromkeys(needing_sources, "Give the folder of the files as --corpus.")
    if not hits:
        lacking[FAITHFULNESS] = "It needs what was retrieved: give each answer its retrieved_contexts."
    elif texts.files is None and not all(map(is_context, hits)):
        lacking[FAITHFULNESS] = "It needs the text of the retrieved spans: give their folder as --corpus."
    if options.chat is None:
        lacking |= dict.fromkeys(JUDGED_ANSWER_MEASURES, "A chat model judges it: give --url and --model.")
    return lacking


def _measures(named: Sequence[Measure], asked: Sequence[Measure], lacking: dict[str, str], every: bool) -> list[str]:
    for measure in asked:
        if measure.name in lacking:
            raise InputError(f"There is no {measure.name}. {lacking[measure.name]}")
    usual = ANSWER_MEASURES if every else (CORRECTNESS, FAITHFULNESS, "token_f1")
    chosen = [measure.name for measure in named] or [name for name in usual if name not in lacking]
    if not chosen:
        raise InputError(_NO_REFERENCE)
    return list(dict.fromkeys([*chosen, *(measure.name for measure in asked)]))


def _case(qid: str, results: SpanResults, loaded: LoadedLabels, texts: SpanTexts | None) -> AnswerCase:
    """Gather what the model reads of one question. It gets each context as the system did, not as the files have it."""
    contexts = []
    for doc in results.hits.get(qid, ()) if texts else ():
        assert texts is not None
        text = Quote.from_id(doc).text if is_context(doc) else texts.whole(spans_of([doc])[0])
        if text is None:
            raise InputError(f"--corpus lacks the file of the source '{doc}'. Give the folder that its path starts at.")
        contexts.append(text)
    question = loaded.queries[qid].text if qid in loaded.queries else results.questions.get(qid, "")
    return AnswerCase(question, results.answers.get(qid, ""), loaded.labels.answers.get(qid, []), contexts)


THRESHOLDS = {"code": 0.5, "docs": 0.8}
GRADED_CUTOFFS = (1, 3, 5, 10)
_MOULINETTE = Limits(k=10, longest=2000)


def evaluate_span_results(
    results: Any, dataset: Any, limits: Limits, threshold: float | None, criteria: str | None, options: Options
) -> Findings:
    for flag, limit in (("--k", limits.k), ("--max-context-length", limits.longest)):
        if limit is not None and limit < 1:
            raise InputError(f"{flag} is {limit}. Give 1 or more, or leave it out.")
    if criteria not in (None, *THRESHOLDS):
        raise InputError(f"--criteria is '{criteria}'. Choose code or docs.")
    if criteria:
        limits = Limits(limits.k or _MOULINETTE.k, limits.longest or _MOULINETTE.longest)
    if threshold is None:
        threshold = THRESHOLDS[criteria or "code"]
    if not 0 <= threshold <= 1:
        raise InputError(f"--threshold is {threshold}. Give a share from 0 to 1, such as 0.8.")
    measures = [
        *words_of(options.chosen["measures"] or ["recall@5", *DEFAULT_SPAN_MEASURES]),
        *(f"recall@{k}" for k in GRADED_CUTOFFS),
    ]
    gates = [f"recall@5>={threshold}", *map(str, options.requirements)]
    options = options.changed(measures=measures, require=gates)
    source = RunSource(results, reading=options.reading)
    loaded = _loaded(dataset, results, options)
    if not loaded.labels.positive_qids():
        raise InputError(f"{loaded.inputs[0].path} has no true span or quote, so there is nothing to score. Add them.")
    located = located_run(source, loaded, options, limits)
    warn_of_similar_paths(located.labels, located.paths)
    scores, spans = span_scores(located, options.chosen_measures(spans=True), options.conventions(), True)
    run = ScoredRun(scores, source.as_input(), spans=spans)
    return evaluation_findings(_name_of(source), run, loaded, options)


class AnswerResults:
    """A file of answers and its dataset. With no dataset, the file itself gives the questions and any references."""

    def __init__(self, answers: Any, dataset: Any, options: Options) -> None:
        self._source, self._options = RunSource(answers, reading=options.reading), options
        self._given = self._source.file or answers
        self._dataset = self._given if dataset is None and holds_references(self._given) else dataset

    @property
    def can_be_scored(self) -> bool:
        return self._dataset is not None or self._options.chat is not None

    def count(self) -> int:
        return len(read_results(self._given, need_answers=True).answers)

    def forecast(self) -> str:
        judging = self._prepared()[0].judging
        if judging is None:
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
