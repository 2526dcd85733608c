"""The command that checks all that a job would and tries a few queries, without writing to the cluster."""

import math
from dataclasses import dataclass, field, replace
from typing import Any

from ranktrial.backends.elastic.indexing.builder import find_own_index
from ranktrial.backends.elastic.indexing.definition import changed_settings
from ranktrial.backends.outside.hits import Mismatch, ids_in, scores_in, suggestion
from ranktrial.backends.outside.http import ApiSearcher
from ranktrial.commands.calling import Caller, command
from ranktrial.commands.parameters import Words, word_list
from ranktrial.config.composer import Composer, PlannedJob
from ranktrial.core.records import Query
from ranktrial.core.warnings import quietly, warn, warnings_so_far
from ranktrial.datasets.dataset import Dataset, warn_of_absent_documents
from ranktrial.errors import InputError, RanktrialError, counted, shorten, some_of
from ranktrial.formats.text_file import PathLike
from ranktrial.job.backends import CombinedBackend, ElasticBackend, open_backend
from ranktrial.job.faults import reporting_all_config_faults, reporting_all_input_faults
from ranktrial.job.inputs import JobInputs, read_inputs
from ranktrial.job.judges import check_judge
from ranktrial.job.searches import open_reranker, searcher_of, warn_of_idle_models, with_rewrites
from ranktrial.retrieval.searcher import abridged, warn_of_remarks
from ranktrial.runtime.cached_work import Journal
from ranktrial.runtime.files import json_text
from ranktrial.runtime.work import Progress

_TRIED_QUERIES = 20
_TRIED_OUTSIDE = 5
"""Fewer queries go to an API or a function, since each may be paid for."""
_SHOWN_ITEMS = 3


@dataclass
class Checkup:
    """What `check` found."""

    facts: list[str]
    warnings: list[str] = field(default_factory=list)
    shown: dict[str, Any] = field(default_factory=dict)
    """The requests and replies to show, by their captions."""
    error: RanktrialError | None = None
    """An error is raised only after the requests and replies are shown, since they help to understand it."""


@command
def check(
    caller: Caller, overrides: Words = (), *, config_dir: PathLike | None = None, config_name: str | None = None
) -> Checkup:
    """Try a config on a few queries, before any index is built.

        $ ranktrial check 'search.url=http://localhost:8000/search?q={{question}}'
        >>> ranktrial.check(["index=english"]).facts

    Args:
        overrides: The config's key=value words.
        config_dir: A conf folder to look in before ./conf.
        config_name: Another root config, such as a job's config.yaml.
    """
    composer, words = Composer(config_dir, config_name), word_list(overrides)
    with reporting_all_config_faults(composer, words):
        job = composer.job(words)
    with reporting_all_input_faults(job.config):
        checkup = _check_job(job, caller.progress)
    caller.print("\n".join(checkup.facts))
    for caption, request in checkup.shown.items():
        caller.print(f"\n{caption}:\n{json_text(request).rstrip()}")
    caller.show_warnings(checkup.warnings)
    if checkup.error:
        raise checkup.error
    return checkup


def _check_job(job: PlannedJob, progress: Progress) -> Checkup:
    config, inputs, journal = job.config, read_inputs(job), Journal(progress, enabled=False)
    dataset, positive = inputs.dataset, set(inputs.dataset.labels.positive_qids())
    counting = sum(query.id in positive for query in dataset.queries)
    measures = f"Measures {', '.join(map(str, config.measures()))}"
    labelled = f"of which {counting:,} have something relevant"
    judge = check_judge(config.judge, job.functions, progress)
    if dataset.labels.is_empty and judge:
        labelled = "with no labels yet"
    elif dataset.labels.is_empty:
        measures, labelled = "No measures", "with no labels, so a job can tell what changed but not what is better"
    facts = [f"Config: valid. {measures}; depth {config.depth}.", f"Queries: {len(dataset.queries):,}, {labelled}."]
    if judge:
        most = len(dataset.queries) * config.judge.depth
        facts.append(f"Judge: {judge}, for up to {counted(most, 'pair')} a job. Nothing was sent to it.")
    warn(*job.warnings)
    warn_of_idle_models(config)
    checkup = Checkup(facts)
    if config.rewrite.function:
        tried = replace(dataset, queries=dataset.queries[:_TRIED_QUERIES])
        inputs, _ = with_rewrites(replace(inputs, dataset=tried), journal)
        before, after = (shorten(those.queries[0].text) for those in (dataset, inputs.dataset))
        facts.append(f"Rewrite: {before!r} becomes {after!r}.")
    with open_reranker(inputs, progress) as reranker, open_backend(inputs, progress, journal) as backend:
        searchable = backend.engine is None or _check_engine(backend.engine, inputs, checkup)
        try:
            for name in backend.outside.searchers:
                _check_outside(name, backend, inputs, checkup)
            if searchable and (config.rerank.url or config.rerank.function):  # A local model may need a download.
                with quietly():  # The searches have given their warnings, about more queries.
                    searcher = searcher_of(config, backend, {}, reranker, journal)
                    searcher.search(inputs.dataset.queries[:1], config.depth)
                facts.append("Tried the reranker on one query.")
        except RanktrialError as error:
            checkup.error = InputError(str(error)) if isinstance(error, Mismatch) else error
    return replace(checkup, warnings=warnings_so_far())


def _check_engine(backend: ElasticBackend, inputs: JobInputs, checkup: Checkup) -> bool:
    """Check the cluster, the index and the searches, and return whether the index can be searched yet."""
    config, dataset, cluster = inputs.config, inputs.dataset, backend.cluster
    index, searchable = _find_index(backend)
    checkup.facts += [
        f"Cluster: {cluster.info.product} {cluster.info.version} at {cluster.client.url}.",
        f"Index: {backend.target.name}, {index}.",
    ]
    backend.check_templates(built=searchable)
    tried, hits = backend.queries[:_TRIED_QUERIES], []
    for name, search in backend.searches.items():
        searcher, depth = backend.engine_searcher(name, cached=False), config.depth_of(name)
        sample = searcher.pending(tried[0], depth)
        checkup.shown[f"The request of '{name}' for query '{tried[0].id}'"] = abridged(sample.request())
        if searchable:
            hit_lists = dict(zip((query.id for query in tried), searcher.hit_lists(tried, depth), strict=True))
            hits += [doc for hit_list in hit_lists.values() for doc in hit_list.ids[:3]]
            _warn_of_no_hits(name, {qid: hit_list.ids for qid, hit_list in hit_lists.items()})
            warn_of_remarks(search.place, {qid: hit_list.remarks for qid, hit_list in hit_lists.items()})
    if searchable:
        checkup.facts.append(f"Tried {counted(len(tried), 'query', 'queries')}.")
    relevant = inputs.task.ids_to_find()
    if relevant:
        present = backend.titles(dict.fromkeys([*hits[:3], *relevant])) if searchable else _in_corpus(dataset)
        warn_of_absent_documents(relevant, present, backend.id_setting or "")
    return searchable


def _check_outside(name: str, backend: CombinedBackend, inputs: JobInputs, checkup: Checkup) -> None:
    config, searcher, tried = inputs.config, backend.outside.searchers[name], backend.queries[:_TRIED_OUTSIDE]
    place, depth = config.search.config_key(name), config.depth_of(name)
    raw_hits = _show_exchange(searcher, tried[0], depth, checkup) if isinstance(searcher, ApiSearcher) else []
    retrieved = backend.searcher(name).search(tried, depth)
    ids = {qid: [doc for doc, _ in hits] for qid, hits in retrieved.run.hits().items()}
    top = ids[tried[0].id][:_SHOWN_ITEMS]
    titles = retrieved.titles_of(top)
    first = {doc: titles.get(doc) for doc in top}
    checkup.shown[f"The first hits of '{name}' for query '{tried[0].id}', by id and title"] = first
    checkup.facts.append(f"Tried {counted(len(tried), 'query', 'queries')} on '{name}'.")
    _warn_of_no_hits(name, ids)
    labelled = {doc for grades in inputs.dataset.labels.qrels.values() for doc in grades}
    found = [doc for docs in ids.values() for doc in docs]
    if labelled and found and labelled.isdisjoint(found):
        fix = suggestion(f"{place}.id", ids_in(raw_hits, labelled), f"Is {place}.id what the judgments name?")
        warn(
            f"No hit of '{name}' is judged. It has ids like {some_of(found[:3])}, "
            f"the judgments {some_of(sorted(labelled)[:3])}. {fix}"
        )
    paths = scores_in(raw_hits) if searcher.shape.score is None else []
    if paths:
        checkup.facts.append(f"The order of the hits counts. To fuse by their scores, set {place}.score={paths[0]}.")


def _show_exchange(searcher: ApiSearcher, query: Query, depth: int, checkup: Checkup) -> list[Any]:
    """Add one request and its reply to the checkup, and return the reply's hits."""
    request = searcher.first_request(query, depth)
    checkup.shown[f"The request of '{searcher.name}' for query '{query.id}'"] = request.shown()
    reply, _ = searcher.fetch(query, request)
    checkup.shown["Its reply, cut short"] = _cut_short(reply, searcher)
    return searcher.hits_in(reply)


def _cut_short(node: Any, searcher: ApiSearcher) -> Any:
    if isinstance(node, dict):
        kept = {searcher.client.masked(key): _cut_short(value, searcher) for key, value in list(node.items())[:30]}
        return kept | ({"…": f"{len(node) - len(kept):,} more"} if len(node) > len(kept) else {})
    if isinstance(node, list):
        rest = [f"… {len(node) - 2:,} more"] if len(node) > 2 else []
        return [*(_cut_short(item, searcher) for item in node[:2]), *rest]
    if isinstance(node, float) and not math.isfinite(node):
        return str(node)
    return shorten(searcher.client.masked(node)) if isinstance(node, str) else node


def _find_index(backend: ElasticBackend) -> tuple[str, bool]:
    """Describe the state of the index, and tell whether it can be searched."""
    plan = backend.plan
    if plan is None:
        return f"{counted(backend.cluster.count(backend.target.name) or 0, 'document')}, read only", True
    index = find_own_index(backend.cluster, plan.name)
    stamp, documents = (index and index.stamp) or {}, counted(plan.survey.documents, "document")
    is_planned = index and stamp["fingerprint"] == plan.fingerprint and not changed_settings(index, plan.definition)
    if index is None or not (is_planned and stamp.get("complete")):
        backend.cluster.check_definition(plan.definition.settings, plan.definition.mappings)
        return f"{documents}, to be built", False
    backend.use(index)
    return f"{documents}, already built", True


def _warn_of_no_hits(name: str, ids: dict[str, list[str]]) -> None:
    empty = [qid for qid, docs in ids.items() if not docs]
    if empty:
        warn(f"No hits from '{name}' for {len(empty)} of the {len(ids)} queries tried: {some_of(empty)}.")


def _in_corpus(dataset: Dataset) -> dict[str, None]:
    """Return the relevant ids that the corpus holds, and its first few ids, to show what they look like."""
    wanted = set(dataset.labels.relevant_ids())
    ids = (record.id for _, record in dataset.corpus.read_quietly()) if dataset.corpus else ()
    return {doc: None for number, doc in enumerate(ids) if number < 3 or doc in wanted}
