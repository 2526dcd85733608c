"""A dry run: all that a job would check, one rendered request, and no write to the cluster."""

from dataclasses import dataclass

from ranktrial.backends.elastic.engine_searcher import Retriever, abridged
from ranktrial.backends.elastic.index_documents import DocumentStore
from ranktrial.backends.elastic.indexing.builder import find_own_index
from ranktrial.backends.elastic.target import Target
from ranktrial.config.schema import Config
from ranktrial.core.records import Json
from ranktrial.datasets.unreachable import absent_documents, relevant_ids
from ranktrial.errors import counted, some_of
from ranktrial.experiment.preparing import Prepared, field_warnings, prepare
from ranktrial.runtime.progress import Progress

TRIED_QUERIES = 20


@dataclass(frozen=True)
class Checkup:
    facts: list[str]
    requests: dict[str, Json]
    """By a caption."""
    warnings: list[str]


def check_job(config: Config, progress: Progress) -> Checkup:
    with prepare(config, progress) as prepared:
        cluster, plan, target = prepared.cluster, prepared.plan, prepared.target
        positive = set(prepared.dataset.judgments.positive_qids())
        counting = sum(query.id in positive for query in prepared.queries)
        facts = [
            f"Config: valid. Measures {', '.join(map(str, config.measures()))}; depth {config.depth}.",
            f"Queries: {len(prepared.queries):,}, of which {counting:,} have something relevant.",
            f"Cluster: {cluster.info.product} {cluster.info.version} at {cluster.client.url}.",
        ]
        searchable = True
        if plan is None:
            facts.append(f"Index: {target.name}, {counted(cluster.count(target.name) or 0, 'document')}, read only.")
        else:
            index = find_own_index(cluster, plan.name)
            stamp = (index and index.stamp) or {}
            searchable = bool(stamp.get("complete")) and stamp["fingerprint"] == plan.fingerprint
            state = "already built" if searchable else "to be built"
            facts.append(f"Index: {plan.name}, {counted(plan.survey.documents, 'document')}, {state}.")
            target = Target.own(index, plan.definition.vectors, target.has_passages) if index and searchable else target
        retriever = Retriever(cluster, target, prepared.results, progress, config.dataset.exclude_self)
        first = prepared.queries[0]
        requests = {
            f"The request of '{search.name}' for query '{first.id}'": abridged(retriever.ask(search, first).request())
            for search in prepared.searches
        }
        warnings = prepared.warnings + field_warnings(prepared, target, built=searchable)
        relevant = relevant_ids(prepared.dataset.judgments.qrels)
        if searchable:
            hits, found = _try_queries(prepared, retriever)
            facts.append(f"Tried {counted(min(TRIED_QUERIES, len(prepared.queries)), 'query', 'queries')}.")
            present = DocumentStore(cluster, target).titles(dict.fromkeys([*hits[:3], *relevant]))
            warnings += found + absent_documents(relevant, present, "dataset.id_field" if plan else "index.id_field")
        elif plan is not None and relevant:
            wanted = set(relevant)
            ids = (record.id for _, record in plan.corpus_units.corpus.read())
            held = [doc for number, doc in enumerate(ids) if number < 3 or doc in wanted]
            warnings += absent_documents(relevant, dict.fromkeys(held), "dataset.id_field")
    return Checkup(facts, requests, warnings)


def _try_queries(prepared: Prepared, retriever: Retriever) -> tuple[list[str], list[str]]:
    """Some ids that came back, and warnings."""
    hits, warnings = [], []
    for search in prepared.searches:
        asks = [retriever.ask(search, query) for query in prepared.queries[:TRIED_QUERIES]]
        retriever.complete(asks)
        hits += [doc for ask in asks if ask.found for doc in ask.found.ids[:3]]
        if empty := [ask.qid for ask in asks if not (ask.found and ask.found.ids)]:
            warnings.append(
                f"No hits from '{search.name}' for {len(empty)} of the {len(asks)} queries tried: {some_of(empty)}."
            )
    return hits, warnings
