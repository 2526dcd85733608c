"""All that shapes an index, and the fingerprint that names it."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass, replace

from ranktrial.backends.elastic.cluster import Cluster, called_pipelines
from ranktrial.backends.elastic.indexing.survey import CorpusUnits, Survey
from ranktrial.backends.elastic.indexing.units import ID_FIELD
from ranktrial.backends.elastic.vectors import EXACT, NATIVE_TYPES, VectorField, storage_of
from ranktrial.core.records import Json
from ranktrial.errors import InputError
from ranktrial.neural.embedder import Embedder
from ranktrial.runtime.fingerprint import fingerprint

INDEX_FORMAT = 1
PREFIX = "ranktrial-"
_NOT_ON_SERVERLESS = ("number_of_shards", "number_of_replicas", "auto_expand_replicas")


@dataclass(frozen=True)
class Embedding:
    """Where an index's vectors come from: a model, or else the corpus."""

    embedder: Embedder | None = None
    fields: Sequence[str] = ("title", "text")
    similarity: str = "cosine"


@dataclass(frozen=True)
class IndexPlan:
    name: str
    fingerprint: str
    settings: Json
    mappings: Json
    pipeline: str | None
    inline_pipeline: Json | None
    vectors: VectorField | None
    corpus_units: CorpusUnits
    survey: Survey
    embedding: Embedding


def has_passages(corpus_units: CorpusUnits, survey: Survey) -> bool:
    """Whether several engine documents share an id. Only then is that id searched for; otherwise _id serves."""
    return survey.units > survey.documents and not corpus_units.layout.spans


def plan_index(
    cluster: Cluster,
    corpus_units: CorpusUnits,
    survey: Survey,
    embedding: Embedding,
    *,
    settings: Json,
    mappings: Json,
    pipeline: str | Json | None = None,
    name: str | None = None,
) -> IndexPlan:
    """Reads from the cluster, and writes nothing."""
    settings, mappings = usable_settings(cluster, settings), deepcopy(mappings)
    mappings.setdefault("properties", {})[ID_FIELD] = {"type": "keyword", "index": has_passages(corpus_units, survey)}
    nested = corpus_units.layout.nested and (survey.has_passages or corpus_units.layout.chunker is not None)
    if nested:
        mappings["properties"].setdefault("passages", {}).setdefault("type", "nested")
    vectors = None
    if dimensions := embedding.embedder.dimensions() if embedding.embedder else survey.dimensions:
        vectors = add_vector_fields(cluster, settings, mappings, dimensions, embedding.similarity, nested)
        if nested and (embedding.embedder or survey.passage_vectors):
            vectors = replace(vectors, name="passages.vector", nested_path="passages")
    inline = pipeline if isinstance(pipeline, dict) else None
    named = [pipeline, settings.get("default_pipeline"), settings.get("final_pipeline"), *called_pipelines(inline)]
    pipelines = cluster.pipeline_definitions([n for n in named if isinstance(n, str) and n != "_none"])
    embedded = embedding.embedder and [embedding.embedder.document_key, list(embedding.fields)]
    similarity = vectors and vectors.similarity
    content = [survey.digest, corpus_units.layout.identity()]
    digest = fingerprint(INDEX_FORMAT, content, settings, mappings, pipeline, pipelines, embedded, similarity)
    return IndexPlan(
        name=name or PREFIX + digest[:16],
        fingerprint=digest,
        settings=settings,
        mappings=mappings,
        pipeline=PREFIX + fingerprint(inline)[:16] if isinstance(pipeline, dict) else pipeline,
        inline_pipeline=inline,
        vectors=vectors,
        corpus_units=corpus_units,
        survey=survey,
        embedding=embedding,
    )


def usable_settings(cluster: Cluster, settings: Json) -> Json:
    """Flat, and without the optional `index.`, so that each setting has one spelling."""
    flat = {name.removeprefix("index."): value for name, value in _flattened(settings, "").items()}
    return {name: value for name, value in flat.items() if not (cluster.info.serverless and name in _NOT_ON_SERVERLESS)}


def _flattened(tree: Json, prefix: str) -> Json:
    flat: Json = {}
    for name, value in tree.items():
        flat |= _flattened(value, f"{prefix}{name}.") if isinstance(value, dict) else {f"{prefix}{name}": value}
    return flat


def add_vector_fields(
    cluster: Cluster, settings: Json, mappings: Json, dimensions: int, similarity: str, nested: bool
) -> VectorField:
    """What the user's mapping says of `vector` is kept wherever this engine knows that type."""
    vectors = VectorField(storage_of(cluster), dimensions, similarity)
    owners = [mappings, mappings["properties"]["passages"]] if nested else [mappings]
    for owner in owners:
        declared = owner.setdefault("properties", {}).get("vector", {})
        kind = declared.get("type", vectors.storage)
        if kind not in (*NATIVE_TYPES, EXACT):
            raise InputError(f"index.mappings gives 'vector' the type {kind}. Leave it out, or rename the field.")
        if int(declared.get("dims") or declared.get("dimension") or dimensions) != dimensions:
            raise InputError(
                f"index.mappings gives 'vector' {declared.get('dims') or declared['dimension']} dimensions, "
                f"but the vectors have {dimensions}. Leave the number out; it is filled in."
            )
        if vectors.storage == EXACT and "similarity" in declared:
            declared_similarity = declared["similarity"].replace("max_inner", "dot")
            vectors = replace(vectors, similarity=declared_similarity)
        owner["properties"]["vector"] = vectors.mapping() | (declared if kind == vectors.storage != EXACT else {})
        if declared.get("index") is False:
            for only_if_indexed in ("index_options", "similarity"):
                owner["properties"]["vector"].pop(only_if_indexed, None)
    if vectors.storage == "knn_vector":
        settings.setdefault("knn", True)
    if vectors.storage == EXACT:
        mappings.setdefault("_source", {}).setdefault("excludes", []).extend(["vector", "passages.vector"])
    return vectors
