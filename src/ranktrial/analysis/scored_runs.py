"""Scoring one run, whether it is stored or comes from a Python function that is asked the queries."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from ranktrial.analysis.findings import ScoredRun
from ranktrial.analysis.inputs import RunSource, named_corpus
from ranktrial.analysis.job_labels import readable_labels
from ranktrial.analysis.label_fit import finds_labelled, refuse_unrelated_ids
from ranktrial.analysis.options import Options
from ranktrial.analysis.tasks import DocumentTask, Task
from ranktrial.core.job_facts import Fingerprints, JobFacts, Provenance, SearchFacts
from ranktrial.core.labels import Labels, look_like_grades
from ranktrial.core.records import IN_MEMORY, Input, Query
from ranktrial.core.scores import Scores
from ranktrial.core.warnings import note, quietly, warn
from ranktrial.datasets.labels import LoadedLabels, labels_fingerprint
from ranktrial.errors import InputError, some_of
from ranktrial.retrieval.documents import CorpusDocuments
from ranktrial.runtime.work import Progress, Stopwatch
from ranktrial.scoring.measures import ANSWER_MEASURES, depth_for
from ranktrial.store.job_folder import JobFolder

if TYPE_CHECKING:
    from ranktrial.datasets.span_files import SpanTexts


def task_for(loaded: LoadedLabels, options: Options, keep_hits: bool = True, texts: "SpanTexts | None" = None) -> Task:
    """Choose between documents and spans. A job gives its `texts`, which keep what its searches returned."""
    if loaded.labels.spans is None:
        return DocumentTask(loaded, options, keep_hits)
    from ranktrial.analysis.spans import SpanTask  # A run of documents starts sooner without these.
    from ranktrial.datasets.span_files import SpanTexts

    return SpanTask(loaded, options, texts or SpanTexts(loaded.span_files, options.chosen["tokenizer"]))


def score_run(
    run: RunSource, loaded: LoadedLabels, options: Options, keep_hits: bool, all_were_asked: bool = False
) -> ScoredRun:
    """Score a run file, a run in memory or a job's folder. With `all_were_asked`, a query that it lacks scores 0."""
    task = task_for(loaded, options, keep_hits)
    if isinstance(task, DocumentTask):  # With spans, every question counts anyway.
        task = replace(task, all_were_asked=all_were_asked)
    labels, measures = loaded.labels, task.measures
    if options.chat or measures[0].name in ANSWER_MEASURES:
        from ranktrial.analysis.rag import answer_run  # A run of documents starts sooner without it.

        return answer_run(run, loaded, options).scored()
    run.start_checksum()
    scores, spans = task.score_stored(run)
    origin, job = run.as_input(), run.job
    if job is None:
        scores = replace(scores, can_list_empty=run.can_list_empty or task.hits_are_spans)
        if options.chosen["order"] is None:  # To ask for an order is to vouch for the scores.
            _check_not_swapped(run, labels, loaded.are_id_lists)
        return ScoredRun(scores, origin, place=run.name, tag=run.tag, spans=spans)
    scores = _on_recorded_queries(scores, job, labels)
    depth = job.record.facts.search.depth
    deep = [measure for measure in measures if (measure.k or 0) > depth and not labels.is_empty]
    if deep:
        tell = warn if options.names_measures else note
        tell(f"The job kept {depth} hits a query, too few for {', '.join(map(str, deep))}.")
    return ScoredRun(
        replace(scores, depth=depth, is_cross_validated=job.is_cross_validated),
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


_LEFT_OUT_BY_OLDER_JOBS = "with no hit that a model found relevant"


def _on_recorded_queries(scores: Scores, job: JobFolder, labels: Labels) -> Scores:
    """Keep the figures of a job whose record says that it left out the queries for which a model found nothing."""
    recorded = [message for message in job.record.warnings if _LEFT_OUT_BY_OLDER_JOBS in message]
    if not recorded or scores.conventions.queries != "run" or labels.qrels != readable_labels(job).qrels:
        return scores
    warn(f"{recorded[0]} That is as the job recorded it; --queries all counts them.")
    left_out = set(scores.coverage.model_found_nothing)
    return scores.on([qid for qid in scores.qids if qid not in left_out])


_MOST_GRADES = 20


def _check_not_swapped(run: RunSource, labels: Labels, are_id_lists: bool) -> None:
    """Check the order of the run and the qrels. Both are nested dicts, and other libraries take the qrels first."""
    if not run.has_grades_for_scores or labels.sources:
        return
    grades = set(labels.human_grades().values())
    if look_like_grades(grades) and not are_id_lists:
        return
    message = (
        "The run and the qrels look swapped: the run's scores are a few whole numbers, as labels are, and the labels "
        "are not. The run comes first, as in evaluate(run, qrels). If they are right, say so with --order score."
    )
    if len(grades) > _MOST_GRADES:  # With fewer, it may be a small example or a mean of raters.
        raise InputError(message)
    warn(message)


def check_ids(runs: Mapping[str, ScoredRun], stored: Mapping[str, RunSource], labels: Labels, options: Options) -> None:
    """Refuse runs whose ids have nothing to do with the labels'. One run that has a labelled id speaks for all."""
    if any(finds_labelled(run.scores) or run.answers for run in runs.values()):
        return

    def hits() -> Iterator[Sequence[str]]:
        for name, run in runs.items():
            if name in stored:
                yield from (ids.as_list() for ids in stored[name].map(lambda block: block.docs))
            else:
                yield from (
                    judged.ranked.as_list() if judged.ranked else judged.top for judged in run.scores.asked.values()
                )

    def in_corpus(ids: list[str]) -> Collection[str]:
        corpus = named_corpus(options, ids)
        known = {doc for run in stored.values() if run.job for doc in run.job.details.titles}
        return known.union(CorpusDocuments(corpus.read).titles(ids) if corpus else ())

    with quietly():  # The runs gave their warnings when they were scored.
        refuse_unrelated_ids(hits(), labels, in_corpus)


def shown_ids(scores: Iterable[Scores], labels: Labels, depth: int | None = None) -> list[str]:
    """Return the documents that a report may name."""
    hits = (doc for scored in scores for judged in scored.asked.values() for doc in judged.top[:depth])
    return list(dict.fromkeys([*hits, *labels.relevant_ids()]))


def with_query_texts(loaded: LoadedLabels) -> LoadedLabels:
    """Find the queries' texts, where neither the caller nor the labels' files gave them."""
    if loaded.queries:
        return loaded
    qids = loaded.labels.judged_qids()
    collection = next((one.path for one in loaded.inputs if one.sha256 is None and one != IN_MEMORY), None)
    if collection:
        from ranktrial.datasets.ir_collection import IrCollection  # A stored run is scored sooner without it.

        judged = set(qids)
        return replace(loaded, queries={q.id: q for q in IrCollection(collection).queries() if q.id in judged})
    if any(" " in qid for qid in qids):
        note(f"No queries were given, so the labels' ids were searched for as their texts: {some_of(qids, 3)}.")
        return replace(loaded, queries={qid: Query(qid, qid) for qid in qids})
    raise InputError(
        f"A search function needs the text of the queries ({some_of(qids, 3) or 'none is known'}). "
        "Give queries={id: text} or query_file; or, if those are the texts, queries=list(qrels)."
    )


def score_function(
    function: Callable[..., Any], loaded: LoadedLabels, options: Options, keep_hits: bool
) -> tuple[ScoredRun, dict[str, str]]:
    """Ask a search function the queries, and return its scored run and the titles that came with the hits."""
    from ranktrial.backends.outside.functions import FunctionSearcher
    from ranktrial.backends.outside.hits import HitShape
    from ranktrial.runtime.cached_work import Journal
    from ranktrial.runtime.user_code import UserFunction, name_of, versions

    labels, clock = loaded.labels, Stopwatch()
    task = task_for(loaded, options, keep_hits)
    task.check_measures()
    depth = depth_for(task.measures)
    asked = loaded.listed or loaded.queries
    queries = [replace(loaded.queries[qid], excluded=frozenset(labels.excluded.get(qid, ()))) for qid in asked]
    named = UserFunction("The search function", name_of(function), function)
    with Journal(Progress(), enabled=False) as journal:
        searcher = FunctionSearcher("search", named, {}, HitShape(are_spans=task.hits_are_spans), labels.qrels, journal)
        retrieved = task.searcher_of(searcher, named.key).search(queries, depth)
    clock.lap("retrieval")
    scores, spans = task.score_searched(retrieved.run)
    provenance = Provenance(None, versions(), Fingerprints(None, None, labels_fingerprint(labels)), {}, clock.seconds)
    facts = JobFacts(None, SearchFacts(depth), retrieved.latency(), provenance)
    scores = replace(scores, depth=depth)
    run = ScoredRun(scores, Input(named.name), facts, milliseconds=retrieved.milliseconds, spans=spans)
    return run, retrieved.titles_of(shown_ids([scores], labels, task.listed_depth))
