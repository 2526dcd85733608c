"""Scoring one run, whether it is stored or comes from a Python function that is asked the queries."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from ranktrial.analysis.findings import ScoredRun
from ranktrial.analysis.inputs import RunSource
from ranktrial.analysis.options import Options
from ranktrial.analysis.tasks import DocumentTask, Task
from ranktrial.core.job_facts import Fingerprints, JobFacts, Provenance, SearchFacts
from ranktrial.core.labels import Labels, look_like_grades
from ranktrial.core.records import IN_MEMORY, Input, Query
from ranktrial.core.scores import Scores
from ranktrial.core.warnings import warn
from ranktrial.datasets.ir_collection import IrCollection
from ranktrial.datasets.labels import LoadedLabels, labels_fingerprint
from ranktrial.errors import InputError, some_of
from ranktrial.runtime.work import Progress, Stopwatch
from ranktrial.scoring.measures import ANSWER_MEASURES, depth_for

if TYPE_CHECKING:
    from ranktrial.datasets.span_files import SpanTexts


def task_for(loaded: LoadedLabels, options: Options, keep_hits: bool = True, texts: "SpanTexts | None" = None) -> Task:
    """Choose between documents and spans. A job gives its `texts`, which keep what its searches returned."""
    if loaded.labels.spans is None:
        return DocumentTask(loaded, options, keep_hits)
    from ranktrial.analysis.spans import SpanTask  # A run of documents starts sooner without these.
    from ranktrial.datasets.span_files import SpanTexts

    return SpanTask(loaded, options, texts or SpanTexts(loaded.span_files, options.chosen["tokenizer"]))


def score_run(run: RunSource, loaded: LoadedLabels, options: Options, keep_hits: bool) -> ScoredRun:
    """Score a run file, a run in memory or a job's folder."""
    task = task_for(loaded, options, keep_hits)
    labels, measures = loaded.labels, task.measures
    if options.chat or measures[0].name in ANSWER_MEASURES:
        from ranktrial.analysis.rag import answer_run  # A run of documents starts sooner without it.

        return answer_run(run, loaded, options).scored()
    scores, spans = task.score_stored(run)
    origin, job = run.as_input(), run.job
    if job is None:
        scores = replace(scores, can_list_empty=run.can_list_empty or task.hits_are_spans)
        _warn_if_swapped(run, labels, loaded.are_id_lists)
        return ScoredRun(scores, origin, place=run.name, tag=run.tag, spans=spans)
    depth = job.record.facts.search.depth
    deep = [measure for measure in measures if (measure.k or 0) > depth and not labels.is_empty]
    if deep:
        warn(f"The job kept {depth} hits a query, too few for {', '.join(map(str, deep))}.")
    return ScoredRun(
        replace(scores, depth=depth),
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


def _warn_if_swapped(run: RunSource, labels: Labels, are_id_lists: bool) -> None:
    """Warn if the run and the qrels look swapped. Both are nested dicts, and other libraries take the qrels first."""
    if not run.has_grades_for_scores or labels.sources:
        return
    if are_id_lists or not look_like_grades(labels.human_grades().values()):
        warn(
            "The run and the qrels look swapped: the run's scores are a few whole numbers, as labels are, "
            "and the labels are not. The run comes first, as in evaluate(run, qrels)."
        )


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
        judged = set(qids)
        return replace(loaded, queries={q.id: q for q in IrCollection(collection).queries() if q.id in judged})
    if any(" " in qid for qid in qids):
        warn(f"No queries were given, so the labels' ids were searched for as their texts: {some_of(qids, 3)}.")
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
        searcher = FunctionSearcher("search", named, {}, HitShape(are_spans=task.hits_are_spans), journal)
        retrieved = task.searcher_of(searcher, named.key).search(queries, depth)
    clock.lap("retrieval")
    scores, spans = task.score_searched(retrieved.run)
    provenance = Provenance(None, versions(), Fingerprints(None, None, labels_fingerprint(labels)), {}, clock.seconds)
    facts = JobFacts(None, SearchFacts(depth), retrieved.latency(), provenance)
    scores = replace(scores, depth=depth)
    run = ScoredRun(scores, Input(named.name), facts, milliseconds=retrieved.milliseconds, spans=spans)
    return run, retrieved.titles_of(shown_ids([scores], labels, task.listed_depth))
