"""Scoring a run whose hits are spans, or texts that can be located as spans."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from ranktrial.analysis.findings import SHOWN_HITS, RunSpans
from ranktrial.analysis.inputs import RunSource
from ranktrial.analysis.options import Options
from ranktrial.analysis.tasks import Scored, Task, naming
from ranktrial.core.labels import Labels
from ranktrial.core.records import Span, composed
from ranktrial.core.run import Run
from ranktrial.core.scores import Conventions, Scores
from ranktrial.core.warnings import warn
from ranktrial.datasets.labels import LoadedLabels
from ranktrial.datasets.locating import HitLocator, as_located_for
from ranktrial.datasets.span_files import SpanTexts
from ranktrial.datasets.span_paths import with_paths_as
from ranktrial.errors import InputError, counted, some_of
from ranktrial.formats.cells import folded
from ranktrial.formats.rag_results import Limits, SpanResults, read_results, results_in
from ranktrial.retrieval.documents import CorpusDocuments, DocumentSource, SpanDocuments
from ranktrial.scoring.documents import UnlabelledScorer
from ranktrial.scoring.measures import SPAN_MEASURES, Measure, parse_measure, require_kind
from ranktrial.scoring.spans import SpanMatcher, SpanScorer, span_conventions, spans_of

if TYPE_CHECKING:
    from ranktrial.retrieval.searcher import Searcher

MOST_SHOWN_HITS = 30


@dataclass(frozen=True)
class SpanTask(Task):
    """The task of retrieving chunks that match the true spans."""

    hits_are_spans = True
    texts: SpanTexts

    @property
    def listed_depth(self) -> int:
        return SHOWN_HITS

    def check_measures(self) -> None:
        require_kind(self.measures, SPAN_MEASURES, "spans")
        if any(measure.budget and measure.budget.unit == "tokens" for measure in self.measures):
            self.texts.loaded_tokenizer()

    def ids_to_find(self) -> list[str]:
        return []  # Any chunk that matches a true span will do.

    def documents_of(self, corpus: CorpusDocuments) -> DocumentSource:
        return SpanDocuments(corpus)

    def searcher_of(self, outside: "Searcher", name: str) -> "Searcher":
        from ranktrial.backends.outside.hits import LocatingSearcher  # A stored run starts sooner without it.

        require_locations(self.labels, self.loaded)
        return LocatingSearcher(outside, HitLocator(self.texts, self.labels.spans or {}), name)

    def score_searched(self, run: Run) -> Scored:
        located = LocatedRun(run, self.labels, self.texts)
        return self._scored(located, asked_is_known=True)

    def score_stored(self, run: RunSource) -> Scored:
        located = located_run(run, self.loaded, self.options)
        with naming(run):
            return self._scored(located, asked_is_known=run.job is not None)

    def _scored(self, located: "LocatedRun", asked_is_known: bool) -> Scored:
        located = replace(located, labels=with_paths_as(located.labels, located.paths, located.texts.files))
        return span_scores(located, self.measures, self.options.conventions(), asked_is_known)


@dataclass(frozen=True)
class LocatedRun:
    run: Run
    labels: Labels
    """The labels as they are located in the files that this run searched."""
    texts: SpanTexts

    @property
    def paths(self) -> set[str]:
        return {span.path for span in spans_of(set(self.run.docs.as_list()))}


def located_run(source: RunSource, loaded: LoadedLabels, options: Options, limits: Limits | None = None) -> LocatedRun:
    """Read a run and locate its hits in the files. With `limits`, it must be a file of results."""
    labels, texts = loaded.labels, SpanTexts(loaded.span_files, options.chosen["tokenizer"])
    job = source.job
    with suppress(InputError):  # Its own are damaged, which may be why others were given.
        labels = as_located_for(labels, job.labels.labels) if job else labels
    require_locations(labels, loaded)
    if job:
        tokens = job.details.span_tokens if job.record.settings.get("tokenizer") == options.chosen["tokenizer"] else {}
        hits = source.whole().hits()
        run = Run.from_hits(
            {query.id: [(composed(doc), score) for doc, score in hits[query.id]] for query in job.queries}
        )
        unasked = [qid for qid in labels.positive_qids() if qid not in hits]
        if unasked:
            warn(f"Left out {counted(len(unasked), 'question')} that the job did not ask ({some_of(unasked, 3)}).")
        labels = labels.without(set(unasked)) if len(unasked) < len(labels.positive_qids()) else labels
        texts.known.update({composed(doc): text for doc, text in job.details.span_texts.items()})
        texts.tokens.update({composed(doc): count for doc, count in tokens.items()})
        return LocatedRun(run, labels, texts)
    if limits or results_in(source.file or source.given):
        hits_given = results_of(source, loaded, limits or Limits()).hits
    else:
        hits_given = {qid: [doc for doc, _ in hits] for qid, hits in source.whole().hits().items()}
    locator = HitLocator(texts, labels.spans or {})
    located = SpanResults({qid: locator.locate(qid, docs) for qid, docs in hits_given.items()})
    locator.check_located(source.name or "The run")
    if limits and limits.longest:
        locator.check_lengths(limits.longest, source.name or "The run")
    return LocatedRun(located.run, labels, texts)


def results_of(source: RunSource, loaded: LoadedLabels, limits: Limits, need_answers: bool = False) -> SpanResults:
    """Read results, and give their questions the labels' ids. Either file may know a question only by its text."""
    split = loaded.span_files.contexts_in if loaded.span_files else None
    results = read_results(source.file or source.given, limits, need_answers, split)
    ids = {folded(query.text): qid for qid, query in loaded.queries.items() if qid not in results.hits}
    strangers = {qid: folded(text) for qid, text in results.questions.items() if qid not in loaded.queries}
    return results.renamed({qid: ids.pop(text) for qid, text in strangers.items() if text in ids})


def span_scores(
    located: LocatedRun, measures: Sequence[Measure], conventions: Conventions, asked_is_known: bool
) -> tuple[Scores, RunSpans]:
    labels = located.labels
    matcher = SpanMatcher(labels, span_conventions(conventions, labels), located.texts.tokens_in)
    scorer = UnlabelledScorer(conventions, SHOWN_HITS) if labels.is_empty else SpanScorer(matcher, measures)
    scores = scorer.finish([scorer.summarise(located.run)], asked_is_known)
    return scores, run_spans(matcher, scores, located.texts)


def run_spans(matcher: SpanMatcher, scores: Scores, texts: SpanTexts) -> RunSpans:
    truths = (truth for listed in matcher.truths.values() for truth in listed if truth.locations)
    quoted = {t.locations[0].id: text for t in truths if (text := t.text or (t.given and t.given.text))}
    tokenizer = texts.loaded_tokenizer() if texts.tokenizer or any("tokens" in name for name in scores.values) else None
    return RunSpans(matcher, texts.shown(_worth_showing(matcher, scores)) | quoted, tokenizer)


def shown_depth(matcher: SpanMatcher, scores: Scores, retrieved: list[Span]) -> int:
    cutoffs = [measure for measure in map(parse_measure, scores.values) if measure.k or measure.budget]
    return min(MOST_SHOWN_HITS, max([SHOWN_HITS, *(len(matcher.seen_by(measure, retrieved)) for measure in cutoffs)]))


def _worth_showing(matcher: SpanMatcher, scores: Scores) -> Iterator[Span]:
    for qid, judged in scores.asked.items():
        retrieved = spans_of(judged.top)
        yield from retrieved[: shown_depth(matcher, scores, retrieved) if qid in scores.lists else SHOWN_HITS]
        for found in matcher.finds(qid, retrieved):
            close = matcher.nearest(found.location, retrieved)
            yield from (found.location, *found.truth.locations[:1], *(close[1:] if close else ()))


def require_locations(labels: Labels, loaded: LoadedLabels) -> None:
    """Refuse labels that cannot be located. A job knows where its own quotes stand, or that they stand nowhere."""
    if labels.awaits_locating and loaded.labels.awaits_locating:
        raise InputError(
            f"{loaded.inputs[0].path} labels by quotes or files' names, which must be located in the files. "
            "Give their folder as --corpus."
        )
