"""A Python function where a run is expected: it is asked the queries, and what it gives is the run."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from ranktrial.analysis.findings import ScoredRun
from ranktrial.analysis.options import Options
from ranktrial.analysis.scored_runs import scorer_for, shown_ids
from ranktrial.core.job_facts import Fingerprints, JobFacts, Provenance, SearchFacts
from ranktrial.core.records import IN_MEMORY, Input, Query
from ranktrial.datasets.ir_collection import IrCollection
from ranktrial.datasets.label_loader import LoadedLabels, labels_fingerprint
from ranktrial.errors import InputError, some_of
from ranktrial.runtime.progress import Progress
from ranktrial.runtime.stopwatch import Stopwatch
from ranktrial.scoring.measures import depth_for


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
    from ranktrial.analysis.span_runs import LocatedRun, require_locations, span_scores
    from ranktrial.backends.outside.function_searcher import FunctionSearcher
    from ranktrial.backends.outside.hits import HitShape
    from ranktrial.datasets.placing.placed_hits import HitLocator
    from ranktrial.datasets.placing.span_texts import SpanTexts
    from ranktrial.retrieval.placing_searcher import LocatingSearcher
    from ranktrial.retrieval.searcher import Searcher
    from ranktrial.runtime.journal import Journal
    from ranktrial.runtime.user_code import UserFunction, name_of
    from ranktrial.runtime.versions import versions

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
