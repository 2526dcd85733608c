"""A dry run: all that a job would check, one rendered request, and no write to the cluster."""

from dataclasses import dataclass

from ranktrial.backends.elastic.engine_searcher import abridged
from ranktrial.backends.elastic.indexing.builder import find_own_index
from ranktrial.backends.elastic.indexing.drift import changed_settings
from ranktrial.backends.elastic.ties import PendingSearch
from ranktrial.config.composer import Job
from ranktrial.core.records import Json
from ranktrial.datasets.dataset import Dataset
from ranktrial.datasets.unreachable import absent_documents
from ranktrial.errors import counted, some_of
from ranktrial.experiment.elastic_backend import ElasticBackend, open_elastic
from ranktrial.experiment.job_inputs import read_inputs
from ranktrial.experiment.models import idle_model_warnings, open_reranker
from ranktrial.runtime.progress import Progress

TRIED_QUERIES = 20


@dataclass(frozen=True)
class Checkup:
    facts: list[str]
    requests: dict[str, Json]
    """By a caption."""
    warnings: list[str]


def check_job(job: Job, progress: Progress) -> Checkup:
    config, inputs = job.config, read_inputs(job.config)
    dataset = inputs.dataset
    with open_reranker(config.rerank, progress), open_elastic(inputs, progress) as backend:
        cluster, positive = backend.cluster, set(dataset.labels.positive_qids())
        counting = sum(query.id in positive for query in dataset.queries)
        index, searchable = _find_index(backend)
        facts = [
            f"Config: valid. Measures {', '.join(map(str, config.measures()))}; depth {config.depth}.",
            f"Queries: {len(dataset.queries):,}, of which {counting:,} have something relevant.",
            f"Cluster: {cluster.info.product} {cluster.info.version} at {cluster.client.url}.",
            f"Index: {backend.target.name}, {index}.",
        ]
        warnings = [
            *job.warnings,
            *idle_model_warnings(config),
            *dataset.warnings,
            *backend.warnings,
            *backend.template_warnings(built=searchable),
        ]
        requests, hits = {}, []
        for name, search in config.search.named().items():
            searcher, depth = backend.engine_searcher(name), search.depth or config.depth
            tried = [searcher.pending(query, depth) for query in backend.queries[:TRIED_QUERIES]]
            requests[f"The request of '{name}' for query '{tried[0].query.id}'"] = abridged(tried[0].request())
            if searchable:
                searcher.complete(tried)
                hits += [doc for one in tried if one.found for doc in one.found.ids[:3]]
                warnings += _without_hits(name, tried)
            warnings += searcher.warnings(tried[0], {one.query.id: one.found.remarks for one in tried if one.found})
        if searchable:
            facts.append(f"Tried {counted(min(TRIED_QUERIES, len(dataset.queries)), 'query', 'queries')}.")
        if relevant := dataset.labels.relevant_ids():
            present = (
                backend.documents().titles(dict.fromkeys([*hits[:3], *relevant])) if searchable else _in_corpus(dataset)
            )
            warnings += absent_documents(relevant, present, backend.id_setting)
    return Checkup(facts, requests, warnings)


def _find_index(backend: ElasticBackend) -> tuple[str, bool]:
    """How it stands, and whether it can be searched."""
    if (plan := backend.plan) is None:
        return f"{counted(backend.cluster.count(backend.target.name) or 0, 'document')}, read only", True
    index = find_own_index(backend.cluster, plan.name)
    stamp, documents = (index and index.stamp) or {}, counted(plan.survey.documents, "document")
    is_planned = index and stamp["fingerprint"] == plan.fingerprint and not changed_settings(index, plan.definition)
    if index is None or not (is_planned and stamp.get("complete")):
        return f"{documents}, to be built", False
    backend.use(index)
    return f"{documents}, already built", True


def _without_hits(name: str, tried: list[PendingSearch]) -> list[str]:
    if not (empty := [search.query.id for search in tried if not (search.found and search.found.ids)]):
        return []
    return [f"No hits from '{name}' for {len(empty)} of the {len(tried)} queries tried: {some_of(empty)}."]


def _in_corpus(dataset: Dataset) -> dict[str, None]:
    """The relevant ids that it holds, and its first few, to show what they look like."""
    wanted = set(dataset.labels.relevant_ids())
    ids = (record.id for _, record in dataset.corpus.read()) if dataset.corpus else ()
    return {doc: None for number, doc in enumerate(ids) if number < 3 or doc in wanted}
