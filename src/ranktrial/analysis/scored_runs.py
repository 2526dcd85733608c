"""Scoring one run, whether it is stored or comes from a Python function that is asked the queries."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from ranktrial.analysis.findings import SHOWN_HITS, ScoredRun
from ranktrial.analysis.inputs import RunSource
from ranktrial.analysis.options import Options
from ranktrial.core.job_facts import Fingerprints, JobFacts, Provenance, SearchFacts
from ranktrial.core.labels import Labels, look_like_grades
from ranktrial.core.records import IN_MEMORY, Input, Query
from ranktrial.core.run import Run
from ranktrial.core.scores import Conventions, JudgedList, Scores
from ranktrial.datasets.ir_collection import IrCollection
from ranktrial.datasets.labels import LoadedLabels, labels_fingerprint
from ranktrial.errors import InputError, some_of
from ranktrial.runtime.work import Progress, Stopwatch
from ranktrial.scoring.documents import DocumentScorer, UnlabelledScorer
from ranktrial.scoring.measures import ANSWER_MEASURES, Measure, depth_for
from ranktrial.store.job_folder import JobFolder

Scorer = DocumentScorer | UnlabelledScorer
_DEEPEST_PRIMARY, _DEEPEST_OTHER = 100, 50
_MOST_LISTED_HITS = 30_000


def listed_depth(labels: Labels, measures: Sequence[Measure]) -> int:
    """Return how far down a report lists every hit. Below that it lists only those with a label above 0."""
    if labels.is_empty or labels.spans is not None:
        return SHOWN_HITS
    primary = min(measures[0].k or _DEEPEST_PRIMARY, _DEEPEST_PRIMARY)
    deepest = max([primary, *(measure.k for measure in measures if measure.k and measure.k <= _DEEPEST_OTHER)])
    return max(SHOWN_HITS, min(deepest, _MOST_LISTED_HITS // len(labels.qrels)))


def scorer_for(labels: Labels, measures: Sequence[Measure], conventions: Conventions, keep_hits: bool) -> Scorer:
    """Return the scorer for a run of documents."""
    if labels.is_empty:
        return UnlabelledScorer(conventions, SHOWN_HITS)
    depth = listed_depth(labels, measures) if keep_hits else SHOWN_HITS if labels.sources else 0
    return DocumentScorer(labels, measures, conventions, depth)


def score_run(run: RunSource, loaded: LoadedLabels, options: Options, keep_hits: bool) -> ScoredRun:
    labels, spans = loaded.labels, None
    measures, conventions = options.chosen_measures(spans=labels.spans is not None), options.conventions()
    if options.chat or measures[0].name in ANSWER_MEASURES:
        from ranktrial.analysis.rag import answer_run  # A run of documents starts sooner without these.

        return answer_run(run, loaded, options).scored()
    with ThreadPoolExecutor(1) as pool:
        source = None if run.job else pool.submit(run.as_input)  # The checksum is taken while the file is parsed.
        if run.job and (known := _known_scores(run.job, labels, measures, conventions)):
            scores = known
        elif labels.spans is None:
            scores = _ranking_scores(run, scorer_for(labels, measures, conventions, keep_hits), loaded.other_ids)
        else:
            from ranktrial.analysis.spans import located_run, span_scores

            located = located_run(run, loaded, options)
            with _naming(run):
                scores, spans = span_scores(located, measures, conventions, asked_is_known=run.job is not None)
    origin = source.result() if source else run.as_input()
    if (job := run.job) is None:
        scores = replace(scores, can_list_empty=run.can_list_empty or spans is not None)
        return ScoredRun(
            scores.warned([*_swapped(run, labels, loaded.are_id_lists), *run.warnings]),
            origin,
            place=run.name,
            tag=run.tag,
            spans=spans,
        )
    depth = job.record.facts.search.depth
    deep = [measure for measure in measures if (measure.k or 0) > depth and not labels.is_empty]
    too_deep = [f"The job kept {depth} hits a query, too few for {', '.join(map(str, deep))}."] if deep else []
    return ScoredRun(
        replace(scores, depth=depth).warned(too_deep),
        origin,
        job.record.facts,
        job.details.requests if keep_hits else {},
        milliseconds=job.details.milliseconds if options.gates_latency else {},
        place=run.name,
        rerankers=job.record.rerankers,
        own_name=job.record.name,
        job_name=job.run_name,
        config_yaml=job.config_yaml(),
        titles=job.details.titles if keep_hits and not options.chosen["corpus"] else {},
        fields=job.details.fields if keep_hits else {},
        spans=spans,
    )


def _known_scores(job: JobFolder, labels: Labels, measures: Sequence[Measure], rules: Conventions) -> Scores | None:
    """Return the job's own scores, if they are at hand and scoring it again would give the same."""
    if job.own_scores is None or labels.spans is not None or labels is not job.labels.labels:
        return None
    has_its_measures = list(map(str, measures)) == job.record.settings["measures"]
    return job.own_scores if has_its_measures and job.own_scores.conventions == rules.applied_to("documents") else None


def _swapped(run: RunSource, labels: Labels, id_lists: bool) -> list[str]:
    """Warn if the run and the qrels look swapped. Both are nested dicts, and other libraries take the qrels first."""
    if (
        not run.has_grades_for_scores
        or labels.sources
        or (not id_lists and look_like_grades(labels.human_grades().values()))
    ):
        return []
    return [
        "The run and the qrels look swapped: the run's scores are a few whole numbers, as labels are, "
        "and the labels are not. The run comes first, as in evaluate(run, qrels)."
    ]


def _ranking_scores(run: RunSource, scorer: Scorer, other_ids: dict[str, str]) -> Scores:
    def summarise(block: Run) -> dict[str, JudgedList]:
        return scorer.summarise(block.renamed(other_ids) if other_ids and not run.job else block)

    lists = {qid: judged for part in run.map(summarise) for qid, judged in part.items()}
    if run.job:
        true = run.job.details.scores if scorer.keep_top and scorer.conventions.order == "score" else {}
        lists = {query.id: _with_scores(lists[query.id], true.get(query.id, ())) for query in run.job.queries}
    with _naming(run):
        return scorer.finish([lists], asked_is_known=run.job is not None)


def _with_scores(judged: JudgedList, true: Sequence[float]) -> JudgedList:
    """Restore a search's own scores, which a job's run file replaces where trec_eval would misread them."""
    if len(true) != judged.returned:
        return judged
    deeper = [(rank, doc, true[rank - 1]) for rank, doc, _ in judged.deeper]
    return judged._replace(scores=true[: len(judged.top)], deeper=deeper)


@contextmanager
def _naming(run: RunSource) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise (InputError(f"{run.name}: {error}") if run.name else error) from None


def shown_ids(scores: Iterable[Scores], labels: Labels) -> list[str]:
    """Return the documents that a report may name."""
    depth = None if labels.spans is None else SHOWN_HITS
    hits = (doc for scored in scores for judged in scored.asked.values() for doc in judged.top[:depth])
    return list(dict.fromkeys([*hits, *labels.relevant_ids()]))


def with_query_texts(loaded: LoadedLabels) -> LoadedLabels:
    """Find the queries' texts, where neither the caller nor the labels' files gave them."""
    if loaded.queries:
        return loaded
    qids = loaded.labels.judged_qids()
    if collection := next((one.path for one in loaded.inputs if one.sha256 is None and one != IN_MEMORY), None):
        judged = set(qids)
        return replace(loaded, queries={q.id: q for q in IrCollection(collection).queries() if q.id in judged})
    if any(" " in qid for qid in qids):
        warning = f"No queries were given, so the labels' ids were searched for as their texts: {some_of(qids, 3)}."
        return replace(loaded, queries={qid: Query(qid, qid) for qid in qids}, warnings=[*loaded.warnings, warning])
    raise InputError(
        f"A search function needs the text of the queries ({some_of(qids, 3) or 'none is known'}). "
        "Give queries={id: text} or query_file; or, if those are the texts, queries=list(qrels)."
    )


def score_function(
    function: Callable[..., Any], loaded: LoadedLabels, options: Options, keep_hits: bool
) -> tuple[ScoredRun, dict[str, str]]:
    """Ask a search function the queries, and return its scored run and the titles that came with the hits."""
    from ranktrial.analysis.spans import LocatedRun, require_locations, span_scores
    from ranktrial.backends.outside.functions import FunctionSearcher
    from ranktrial.backends.outside.hits import HitShape, LocatingSearcher
    from ranktrial.datasets.locating import HitLocator
    from ranktrial.datasets.span_files import SpanTexts
    from ranktrial.retrieval.searcher import Searcher
    from ranktrial.runtime.cached_work import Journal
    from ranktrial.runtime.user_code import UserFunction, name_of, versions

    labels, clock = loaded.labels, Stopwatch()
    measures = options.chosen_measures(spans=labels.spans is not None)
    conventions, depth = options.conventions(), depth_for(measures)
    scorer = scorer_for(labels, measures, conventions, keep_hits) if labels.spans is None else None
    asked = loaded.listed or loaded.queries
    queries = [replace(loaded.queries[qid], excluded=frozenset(labels.excluded.get(qid, ()))) for qid in asked]
    named, texts = (
        UserFunction("The search function", name_of(function), function),
        SpanTexts(loaded.span_files, options.chosen["tokenizer"]),
    )
    require_locations(labels, loaded)
    with Journal(Progress(), enabled=False) as journal:
        searcher: Searcher = FunctionSearcher("search", named, {}, HitShape(are_spans=scorer is None), journal)
        if labels.spans is not None:
            searcher = LocatingSearcher(searcher, HitLocator(texts, labels.spans), named.key)
        retrieved = searcher.search(queries, depth)
    clock.lap("retrieval")
    if scorer is None:
        scores, spans = span_scores(
            LocatedRun(retrieved.run, labels, texts), measures, conventions, asked_is_known=True
        )
    else:
        scores, spans = scorer.finish([scorer.summarise(retrieved.run)], asked_is_known=True), None
    provenance = Provenance(None, versions(), Fingerprints(None, None, labels_fingerprint(labels)), {}, clock.seconds)
    facts = JobFacts(None, SearchFacts(depth), retrieved.latency(), provenance)
    scores = replace(scores, depth=depth).warned(retrieved.warnings)
    run = ScoredRun(scores, Input(named.name), facts, milliseconds=retrieved.milliseconds, spans=spans)
    return run, retrieved.titles_of(shown_ids([scores], labels))
