"""ElasticsearchIrEvaluator. Its values follow trec_eval, and not the package elasticsearch-ir-evaluator.

Its index grows with each call, so unlike a job's index it cannot be named by a fingerprint.
"""

import logging
import secrets
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from ranktrial.backends.elastic.client import Client
from ranktrial.backends.elastic.cluster import Cluster, path_of, stamped
from ranktrial.backends.elastic.fields import field_patterns, refuse_absent_fields
from ranktrial.backends.elastic.indexing.bulk import BulkWriter, Checkpoint, feed, with_vectors
from ranktrial.backends.elastic.indexing.corpus import Unit
from ranktrial.backends.elastic.indexing.definition import IndexDefinition
from ranktrial.backends.elastic.indexing.plan import Embedding
from ranktrial.backends.elastic.indexing.vector_mapping import VectorSupport, asks_for_graph
from ranktrial.backends.elastic.searcher import EngineSearcher
from ranktrial.backends.elastic.target import IndexDocuments, Target
from ranktrial.backends.elastic.templates import TemplateSearch
from ranktrial.backends.elastic.vectors import EXACT, VectorField, similarity_in
from ranktrial.config.schema import ClusterConfig
from ranktrial.core.records import Json, Query
from ranktrial.core.run import Run
from ranktrial.core.scores import Conventions
from ranktrial.core.warnings import as_python_warnings, warn
from ranktrial.datasets.labels import load_labels
from ranktrial.errors import EngineError, InputError, counted, some_of
from ranktrial.evaluator.types import Document, QandA, Result
from ranktrial.formats.text_file import PathLike
from ranktrial.job.connection import add_knn_plugin
from ranktrial.retrieval.fusion import Fusion
from ranktrial.retrieval.query_stages import with_query_vectors
from ranktrial.retrieval.templates import Template
from ranktrial.runtime.files import fingerprint
from ranktrial.runtime.work import Progress, batched
from ranktrial.scoring.documents import DocumentScorer
from ranktrial.scoring.measures import Measure

if TYPE_CHECKING:
    from elasticsearch import Elasticsearch

_ID_FIELD = "id"
_CONTENT = "ranktrial_content"
_LOOKED_UP_AT_ONCE = 500
_TIMEOUT_SECONDS = 60
_DEFAULT_TEMPLATE = {"query": {"match": {"text": "{{question}}"}}}
_MEASURES = {
    "Precision": "precision", "Recall": "recall", "MRR": "mrr", "MAP": "map",
    "CG": "cg", "nDCG": "ndcg", "FPR": "fpr", "BPref": "bpref",
}  # fmt: skip


@dataclass(frozen=True)
class _IndexShape:
    """The index settings and field configs that the program has set."""

    settings: Json | None = None
    text_field: Json | None = None
    vector_field: Json | None = None

    def definition(self, cluster: Cluster, dimensions: int | None) -> IndexDefinition:
        text = {"type": "text", **(self.text_field or {})}
        passages: Json = {"type": "nested", "properties": {"text": text}}
        fields = {_ID_FIELD: {"type": "keyword"}, "title": text, "text": text, "passages": passages}
        mappings: Json = {"properties": fields | {_CONTENT: {"type": "keyword", "index": False, "doc_values": False}}}
        if dimensions:
            for owner in (mappings, passages):
                owner["properties"] |= self.vector_mappings["properties"]
        settings = {"number_of_shards": 1, "number_of_replicas": 0, **(self.settings or {})}
        definition = IndexDefinition.on(cluster, settings, mappings)
        support = VectorSupport.of(cluster, self.vector_mappings, "usual")
        if not dimensions:
            return definition.ready_for(support.storage)  # Vectors may come with a later call.
        return definition.with_vectors(support, dimensions, self.similarity, nested=True)

    @property
    def vector_mappings(self) -> Json:
        # elasticsearch-ir-evaluator ignores these two keys, and takes them from the vectors.
        declared = {k: v for k, v in (self.vector_field or {}).items() if k not in ("type", "dims")}
        return {"properties": {"vector": {"type": "dense_vector", **declared}}}

    @property
    def similarity(self) -> str:
        return similarity_in(self.vector_field or {}, "cosine")


def _units_of(documents: Sequence[Document]) -> list[Unit]:
    """Prepare documents for indexing, each with a hash of its content, and refuse repeated ids."""
    repeated = [doc_id for doc_id, times in Counter(doc.id for doc in documents).items() if times > 1]
    if repeated:
        raise InputError(
            f"The documents repeat {counted(len(repeated), 'id')}: {some_of(repeated)}. Give each its own."
        )
    sources = (document.model_dump(exclude_none=True) for document in documents)
    return [Unit(source[_ID_FIELD], source | {_CONTENT: fingerprint(source)[:16]}) for source in sources]


def _add_documents(
    cluster: Cluster,
    units: list[Unit],
    shape: _IndexShape,
    pipeline: str | None,
    checkpoint: Checkpoint,
    log: Path,
    progress: Progress,
) -> None:
    """Create the index if need be, and send the documents that it lacks.

    The index itself is asked what it holds, so a lost or stale log neither loses nor duplicates a document.
    """
    name = checkpoint.index_name
    if pipeline:
        cluster.pipeline_definitions([pipeline])
    if asks_for_graph(shape.vector_mappings, "usual"):
        add_knn_plugin(ClusterConfig(url=cluster.client.url.split(", ")), progress)
    vectors = _ensure_index(cluster, name, shape, _dimensions(units))
    checkpoint.write(log)
    before = cluster.refreshed_count(name) or 0
    missing = _not_yet_in(cluster, name, units) if before else units
    checkpoint.processed_count = before
    ready = with_vectors(missing, vectors, Embedding()) if vectors else missing
    writer = BulkWriter(cluster.client, name, pipeline, through_alias=False)
    with progress.task("Indexing", len(missing)) as advance:
        feed(ready, writer, checkpoint, log, advance, concurrency=cluster.client.concurrency)
    checkpoint.last_processed_id = units[-1].name
    checkpoint.write(log)
    if checkpoint.dropped:
        warn(f"The ingest pipeline dropped {some_of(checkpoint.dropped)}.")
    count = cluster.refreshed_count(name)
    if count != checkpoint.stored:
        raise EngineError(
            f"'{name}' holds {count} documents, not {checkpoint.stored}. Does something else write to it?"
        )


def _dimensions(units: Sequence[Unit]) -> int | None:
    sizes = {len(holder["vector"]): unit.name for unit in units for holder in unit.holders() if "vector" in holder}
    if len(sizes) > 1 or 0 in sizes:
        found = ", ".join(f"{size} in '{name}'" for size, name in sizes.items())
        raise InputError(f"The vectors differ in length or are empty ({found}). Embed all with one model.")
    return next(iter(sizes), None)


def _ensure_index(cluster: Cluster, name: str, shape: _IndexShape, dimensions: int | None) -> VectorField | None:
    """Create the index, or check that the existing one fits. Return its vector field, if it has one."""
    definition = shape.definition(cluster, dimensions)
    stamp = {
        "index": name,
        "corpus": "ElasticsearchIrEvaluator",
        "dimensions": dimensions,
        "similarity": shape.similarity,
        "shape": fingerprint(shape),
    }
    states = cluster.describe(name)
    if not states:
        cluster.create(name, definition.body(stamp))
    elif "fingerprint" in (states[0].stamp or {}):
        raise InputError(f"'{name}' was built by the ranktrial command, which reuses it as it is. Choose another name.")
    elif shape != _IndexShape() and (states[0].stamp or stamp)["shape"] != stamp["shape"]:
        raise InputError(f"'{name}' was made with other settings or field configs, which it keeps. Use a new name.")
    elif dimensions and "vector" not in states[0].mappings.get("properties", {}):
        meta = {"_meta": stamped(states[0].mappings, stamp)} if states[0].stamp else {}
        vector = {"vector": definition.mappings["properties"]["vector"]}
        added = {"properties": {**vector, "passages": {"type": "nested", "properties": vector}}, **meta}
        cluster.client.call("PUT", f"{path_of(name)}/_mapping", added, doing="add the vector fields")
    vectors = _vectors_in(cluster, name, "vector")
    if vectors and dimensions and vectors.dimensions not in (0, dimensions):
        raise InputError(f"'{name}' holds vectors of {vectors.dimensions} dimensions, and these have {dimensions}.")
    return vectors


def _vectors_in(cluster: Cluster, name: str, field: str) -> VectorField | None:
    """Return how the index stores a field's vectors, or None if the field holds none."""
    if native := Target.existing(cluster, name, "_id", field).vectors:
        return native
    stamp = next((state.stamp for state in cluster.describe(name, needed=False)), None) or {}
    if not stamp.get("dimensions") or field not in ("vector", "passages.vector"):
        return None
    exact = VectorField(EXACT, stamp["dimensions"], stamp["similarity"])
    return exact if field == "vector" else replace(exact, name=field, nested_path="passages")


def _target_of(cluster: Cluster, name: str) -> Target:
    """Describe the index for searching. One made by elasticsearch-ir-evaluator has random _ids, and an id field."""
    id_field = _ID_FIELD if _ID_FIELD in cluster.field_caps(name).fields else "_id"
    is_ours = any(state.stamp for state in cluster.describe(name, needed=False))
    return replace(Target.existing(cluster, name, id_field, "vector"), is_live=not is_ours)


def _not_yet_in(cluster: Cluster, name: str, units: list[Unit]) -> list[Unit]:
    """Return the documents that the index lacks, and refuse any that it holds with other content."""
    store = IndexDocuments(cluster, _target_of(cluster, name))
    missing, changed = [], []
    for batch in batched(units, _LOOKED_UP_AT_ONCE):
        found = store.documents([unit.name for unit in batch], [_CONTENT])
        for unit in batch:
            if unit.name not in found:
                missing.append(unit)
            elif found[unit.name][0].get(_CONTENT, unit.source[_CONTENT]) != unit.source[_CONTENT]:
                changed.append(unit.name)
    if changed:
        raise InputError(
            f"'{name}' already holds other content under {counted(len(changed), 'id')} ({some_of(changed)}). "
            "Replacing it would leave deleted copies that change scores; use a new index name."
        )
    return missing


@dataclass(frozen=True)
class _RenderedSearch(TemplateSearch):
    """A search whose request bodies are already rendered."""

    bodies: dict[str, Json] = field(default_factory=dict)

    def rendered(self, query: Query, target: Target, depth: int) -> Json:
        return self.bodies[query.id]


def _retrieve_with_knn(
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


class _LoggedProgress(Progress):
    def __init__(self, logger: logging.Logger) -> None:
        self._logger = logger

    def note(self, message: str) -> None:
        self._logger.info(message)


class ElasticsearchIrEvaluator:
    """Indexes documents and scores a search on them, with the interface of elasticsearch-ir-evaluator."""

    def __init__(self, es_client: "Elasticsearch") -> None:
        self.es = es_client
        self.top_n = 100
        self.index_name: str | None = None
        self.search_template: Json | None = None
        self.log_file_path: PathLike = Path.cwd() / "elasticsearch-ir-evaluator-log.json"
        self.logger = logging.getLogger("ranktrial")
        self._shape = _IndexShape()
        self._given: dict[str, set[str]] = {}
        """The ids of this program's documents, for each index that it did not name."""

    def set_index_name(self, index_name: str) -> None:
        self.index_name = index_name

    def set_index_settings(self, index_settings: Json) -> None:
        self._shape = replace(self._shape, settings=index_settings)

    def set_text_field_config(self, text_field_config: Json) -> None:
        self._shape = replace(self._shape, text_field=text_field_config)

    def set_dense_vector_field_config(self, vector_field_config: Json) -> None:
        self._shape = replace(self._shape, vector_field=vector_field_config)

    set_dence_vector_field_config = set_dense_vector_field_config

    def set_search_template(self, search_template: Json) -> None:
        self.search_template = search_template

    def set_log_file_path(self, path: PathLike) -> None:
        self.log_file_path = path

    def set_log_level(self, level: int | str) -> None:
        self.logger.setLevel(level)

    def index(self, documents: Iterable[Document], pipeline: str | None = None) -> None:
        """Add documents to the index, skipping those that it already holds. Call it again to add more."""
        units = _units_of(list(documents))
        if not units:
            return
        log = Path(self.log_file_path)
        batch = fingerprint([unit.source[_CONTENT] for unit in units], self._shape, pipeline)
        earlier = Checkpoint.read(log)
        if self.index_name is None:
            # An unnamed index is resumed only by a program that begins with the same documents and settings.
            # A log of elasticsearch-ir-evaluator has no fingerprint, and is trusted.
            if earlier is not None and earlier.fingerprint in (batch, ""):
                self.index_name = earlier.index_name
            else:
                self.index_name = f"corpus_{datetime.now():%Y%m%d_%H%M%S}_{secrets.token_hex(2)}"
            self._given[self.index_name] = set()
        if self.index_name in self._given:
            self._given[self.index_name].update(unit.name for unit in units)
        first_batch = earlier.fingerprint if earlier and earlier.index_name == self.index_name else None
        checkpoint = Checkpoint(self.index_name, fingerprint=first_batch or batch)
        with as_python_warnings():
            _add_documents(self._cluster(), units, self._shape, pipeline, checkpoint, log, _LoggedProgress(self.logger))
        self.logger.info("%s holds %d documents.", self.index_name, checkpoint.stored)

    def calculate(self, qa_pairs: Iterable[QandA], top_n: int | None = None) -> Result:
        """Search for each question, and return the mean of every measure on the first `top_n` hits."""
        depth = self.top_n if top_n is None else top_n
        if depth < 1:
            raise InputError(f"top_n is {depth}. Give 1 or more.")
        loaded = load_labels([[pair.model_dump() for pair in qa_pairs]])
        # Precision is over the hits returned, and so has no cutoff.
        measures = {label: Measure(name, None if name == "precision" else depth) for label, name in _MEASURES.items()}
        scorer = DocumentScorer(loaded.labels, list(measures.values()), Conventions())
        with as_python_warnings():
            run = self._retrieve(list(loaded.queries.values()), depth)
            scores = scorer.finish([scorer.summarise(run)], asked_is_known=True)
        result = Result(**{label: scores.mean(str(measure)) for label, measure in measures.items()})
        return result if result.FPR is not None else result.model_copy(update={"BPref": None})

    def calculate_precision(self, qa_pairs: Iterable[QandA], top_n: int | None = None) -> float | None:
        return self.calculate(qa_pairs, top_n).Precision

    def calculate_recall(self, qa_pairs: Iterable[QandA], top_n: int | None = None) -> float | None:
        return self.calculate(qa_pairs, top_n).Recall

    def calculate_mrr(self, qa_pairs: Iterable[QandA], top_n: int | None = None) -> float | None:
        return self.calculate(qa_pairs, top_n).MRR

    def calculate_map(self, qa_pairs: Iterable[QandA], top_n: int | None = None) -> float | None:
        return self.calculate(qa_pairs, top_n).MAP

    def calculate_cg(self, qa_pairs: Iterable[QandA], top_n: int | None = None) -> float | None:
        return self.calculate(qa_pairs, top_n).CG

    def calculate_ndcg(self, qa_pairs: Iterable[QandA], top_n: int | None = None) -> float | None:
        return self.calculate(qa_pairs, top_n).nDCG

    def calculate_fpr(self, qa_pairs: Iterable[QandA], top_n: int | None = None) -> float | None:
        return self.calculate(qa_pairs, top_n).FPR

    def calculate_bpref(self, qa_pairs: Iterable[QandA], top_n: int | None = None) -> float | None:
        return self.calculate(qa_pairs, top_n).BPref

    def _cluster(self) -> Cluster:
        """Connect through the nodes and TLS settings of the user's client."""
        # The client keeps its login in its headers, and has no public way to read those or its timeout.
        timeout = self.es._request_timeout
        seconds = timeout if isinstance(timeout, int | float) else _TIMEOUT_SECONDS
        client = Client(self.es.transport.node_pool, self.es._headers, _LoggedProgress(self.logger), timeout=seconds)
        return Cluster(client)

    def _retrieve(self, queries: Sequence[Query], depth: int) -> Run:
        earlier = Checkpoint.read(Path(self.log_file_path))
        name = self.index_name or (earlier.index_name if earlier else None)
        if name is None:
            raise InputError("There is no index to search. Call index() or set_index_name() first.")
        cluster, progress = self._cluster(), _LoggedProgress(self.logger)
        target = _target_of(cluster, name)
        if name in self._given and (cluster.count(name) or 0) > len(self._given[name]):
            raise InputError(
                f"The resumed index '{name}' holds documents that this program has not given it. "
                f"Delete {self.log_file_path} to start anew, or keep them with set_index_name('{name}')."
            )
        template = Template(self.search_template or _DEFAULT_TEMPLATE, "The search template")
        search = TemplateSearch("search", template, {}, depth)
        if template.needs_vector:
            vectors = _vectors_in(cluster, name, "vector")
            with_query_vectors(queries, None, vectors.dimensions if vectors else None, progress)
        template.warn_if_constant()
        if known := field_patterns(cluster.field_caps(name).fields):
            bodies = ((query.text, search.rendered(query, target, depth)) for query in queries)
            refuse_absent_fields(bodies, known, template.place)

        def run_of(step: TemplateSearch, size: int) -> Run:
            return EngineSearcher(step, cluster, target, progress).search(queries, size).run

        if cluster.info.product != "elasticsearch" and "knn" in search.rendered(queries[0], target, depth):
            return _retrieve_with_knn(run_of, search, queries, depth, target, partial(_vectors_in, cluster, name))
        return run_of(search, depth)
