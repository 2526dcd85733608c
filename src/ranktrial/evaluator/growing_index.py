"""The evaluator's index. It grows with each call, so unlike a job's index it cannot be named by a fingerprint."""

import warnings
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ranktrial.backends.elastic.bulk import BulkWriter
from ranktrial.backends.elastic.cluster import Cluster, path_of
from ranktrial.backends.elastic.index_documents import IndexDocuments
from ranktrial.backends.elastic.index_state import stamped
from ranktrial.backends.elastic.indexing.checkpoint import Checkpoint
from ranktrial.backends.elastic.indexing.definition import IndexDefinition, similarity_in
from ranktrial.backends.elastic.indexing.feeder import feed, with_vectors
from ranktrial.backends.elastic.indexing.plan import Embedding
from ranktrial.backends.elastic.indexing.units import Unit
from ranktrial.backends.elastic.target import Target
from ranktrial.backends.elastic.vectors import EXACT, VectorField, storage_of
from ranktrial.core.records import Json
from ranktrial.errors import EngineError, InputError, RanktrialWarning, counted, some_of
from ranktrial.evaluator.types import Document
from ranktrial.runtime.fingerprint import fingerprint
from ranktrial.runtime.progress import Progress
from ranktrial.runtime.threads import batched

ID = "id"
_CONTENT = "ranktrial_content"
_LOOKED_UP_AT_ONCE = 500


@dataclass(frozen=True)
class IndexShape:
    """The index settings and field configs that the program has set."""

    settings: Json | None = None
    text_field: Json | None = None
    vector_field: Json | None = None

    def definition(self, cluster: Cluster, dimensions: int | None) -> IndexDefinition:
        text = {"type": "text", **(self.text_field or {})}
        passages: Json = {"type": "nested", "properties": {"text": text}}
        fields = {ID: {"type": "keyword"}, "title": text, "text": text, "passages": passages}
        mappings: Json = {"properties": fields | {_CONTENT: {"type": "keyword", "index": False, "doc_values": False}}}
        # elasticsearch-ir-evaluator ignores these two keys, and takes them from the vectors.
        declared = {k: v for k, v in (self.vector_field or {}).items() if k not in ("type", "dims")}
        if dimensions:
            for owner in (mappings, passages):
                owner["properties"]["vector"] = {"type": "dense_vector", **declared}
        settings = {"number_of_shards": 1, "number_of_replicas": 0, **(self.settings or {})}
        definition, storage = IndexDefinition.on(cluster, settings, mappings), storage_of(cluster)
        if not dimensions:
            return definition.ready_for(storage)  # Vectors may come with a later call.
        return definition.with_vectors(VectorField(storage, dimensions, self.similarity), nested=True)

    @property
    def similarity(self) -> str:
        return similarity_in(self.vector_field or {})


def units_of(documents: Sequence[Document]) -> list[Unit]:
    """Prepare documents for indexing, each with a hash of its content, and refuse repeated ids."""
    repeated = [doc_id for doc_id, times in Counter(doc.id for doc in documents).items() if times > 1]
    if repeated:
        raise InputError(
            f"The documents repeat {counted(len(repeated), 'id')}: {some_of(repeated)}. Give each its own."
        )
    sources = (document.model_dump(exclude_none=True) for document in documents)
    return [Unit(source[ID], source | {_CONTENT: fingerprint(source)[:16]}) for source in sources]


def batch_fingerprint(units: Sequence[Unit], shape: IndexShape, pipeline: str | None) -> str:
    return fingerprint([unit.source[_CONTENT] for unit in units], shape, pipeline)


def add_documents(
    cluster: Cluster,
    units: list[Unit],
    shape: IndexShape,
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
        dropped = f"The ingest pipeline dropped {some_of(checkpoint.dropped)}."
        warnings.warn(dropped, RanktrialWarning, stacklevel=3)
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


def _ensure_index(cluster: Cluster, name: str, shape: IndexShape, dimensions: int | None) -> VectorField | None:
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
    elif shape != IndexShape() and (states[0].stamp or stamp)["shape"] != stamp["shape"]:
        raise InputError(f"'{name}' was made with other settings or field configs, which it keeps. Use a new name.")
    elif dimensions and "vector" not in states[0].mappings.get("properties", {}):
        meta = {"_meta": stamped(states[0].mappings, stamp)} if states[0].stamp else {}
        vector = {"vector": definition.mappings["properties"]["vector"]}
        added = {"properties": {**vector, "passages": {"type": "nested", "properties": vector}}, **meta}
        cluster.client.call("PUT", f"{path_of(name)}/_mapping", added, doing="add the vector fields")
    vectors = vectors_in(cluster, name, "vector")
    if vectors and dimensions and vectors.dimensions not in (0, dimensions):
        raise InputError(f"'{name}' holds vectors of {vectors.dimensions} dimensions, and these have {dimensions}.")
    return vectors


def vectors_in(cluster: Cluster, name: str, field: str) -> VectorField | None:
    """Return how the index stores a field's vectors, or None if the field holds none."""
    if native := Target.existing(cluster, name, "_id", field).vectors:
        return native
    stamp = next((state.stamp for state in cluster.describe(name, needed=False)), None) or {}
    if not stamp.get("dimensions") or field not in ("vector", "passages.vector"):
        return None
    exact = VectorField(EXACT, stamp["dimensions"], stamp["similarity"])
    return exact if field == "vector" else replace(exact, name=field, nested_path="passages")


def target_of(cluster: Cluster, name: str) -> Target:
    """Describe the index for searching. One made by elasticsearch-ir-evaluator has random _ids, and an id field."""
    return Target.existing(cluster, name, ID if ID in cluster.field_caps(name).fields else "_id", "vector")


def _not_yet_in(cluster: Cluster, name: str, units: list[Unit]) -> list[Unit]:
    """Return the documents that the index lacks, and refuse any that it holds with other content."""
    store = IndexDocuments(cluster, target_of(cluster, name))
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
