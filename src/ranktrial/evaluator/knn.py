"""Elasticsearch's top-level `knn` and `rank`, carried out in steps on engines that lack them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from ranktrial.backends.elastic.target import Target
from ranktrial.backends.elastic.template_search import TemplateSearch
from ranktrial.backends.elastic.vectors import VectorField
from ranktrial.core.records import Json, Query
from ranktrial.core.run import Run
from ranktrial.errors import InputError
from ranktrial.retrieval.fusion import Fusion


@dataclass(frozen=True)
class _RenderedSearch(TemplateSearch):
    """A search whose request bodies are already rendered."""

    bodies: dict[str, Json] = field(default_factory=dict)

    def rendered(self, query: Query, target: Target, depth: int) -> Json:
        return self.bodies[query.id]


def retrieve_with_knn(
    ask: Callable[[TemplateSearch, int], Run],
    search: TemplateSearch,
    queries: Sequence[Query],
    depth: int,
    target: Target,
    vector_field: Callable[[str], VectorField | None],
) -> Run:
    """Carry out Elasticsearch's top-level `knn` and `rank` as separate searches, on an engine that lacks them.

    `ask` runs one search on all the queries, to a given depth.
    """
    bodies = {query.id: search.rendered(query, target, depth) for query in queries}
    clauses = {qid: body["knn"] if isinstance(body["knn"], list) else [body["knn"]] for qid, body in bodies.items()}
    first = bodies[queries[0].id]

    def run_of(rendered: dict[str, Json], size: int) -> Run:
        return ask(_RenderedSearch(search.name, search.template, {}, search.size, bodies=rendered), size)

    neighbours = []
    for index, clause in enumerate(clauses[queries[0].id]):
        vectors = vector_field(clause["field"])
        if vectors is None:
            raise InputError(f"The template's knn names '{clause['field']}', which holds no vectors. Index some first.")
        if unknown := clause.keys() - {"field", "query_vector", "k", "num_candidates", "boost", "filter", "inner_hits"}:
            raise InputError(f"knn.{min(unknown)} needs Elasticsearch. Leave it out on this engine.")
        k = clause.get("k", depth)
        candidates = max(k, clause.get("num_candidates", k))
        rendered = {
            qid: vectors.nearest(knn[index]["query_vector"], k, candidates, _knn_filter(knn[index]))
            for qid, knn in clauses.items()
        }
        neighbours.append(run_of(rendered, k))
    rest = {
        qid: {key: value for key, value in body.items() if key not in ("knn", "rank")} for qid, body in bodies.items()
    }
    if "rank" in first:
        rrf = first["rank"].get("rrf", {})
        window = rrf.get("rank_window_size", rrf.get("window_size", depth))
        runs = [run.cut(window) for run in neighbours]
        if "query" in first:
            runs.append(run_of(rest, window))
        return Fusion("rrf", None, rrf.get("rank_constant", 60)).apply(runs).cut(depth)
    # Elasticsearch adds each neighbour's score to whatever the query gives that document.
    should = {qid: [body["query"]] if "query" in body else [{"match_none": {}}] for qid, body in rest.items()}
    for index, run in enumerate(neighbours):
        for qid, hits in run.hits().items():
            boost = clauses[qid][index].get("boost", 1)
            should[qid] += [
                {"constant_score": {"filter": {"term": {target.id_field: doc}}, "boost": score * boost}}
                for doc, score in hits
            ]
    return run_of({qid: body | {"query": {"bool": {"should": should[qid]}}} for qid, body in rest.items()}, depth)


def _knn_filter(clause: Json) -> Json | None:
    return {"bool": {"filter": clause["filter"]}} if clause.get("filter") else None
