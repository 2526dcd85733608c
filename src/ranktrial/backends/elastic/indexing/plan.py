"""The plan of an index: everything that shapes it, and the fingerprint that names it."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass, replace

from ranktrial.backends.elastic.cluster import NO_PIPELINE, Cluster, IndexState, called_pipelines, outside_settings
from ranktrial.backends.elastic.fields import USUAL_FIELDS
from ranktrial.backends.elastic.indexing.corpus import CorpusUnits, Survey
from ranktrial.backends.elastic.indexing.definition import (
    PIPELINES,
    IndexDefinition,
    search_time_settings,
    with_room_for,
)
from ranktrial.backends.elastic.indexing.vector_mapping import VectorSupport
from ranktrial.core.records import TERMS_FIELD, Json, as_list, entries
from ranktrial.models.embedding import Embedder
from ranktrial.runtime.files import fingerprint

INDEX_FORMAT = 1
INDEX_PREFIX = "ranktrial-"


@dataclass(frozen=True)
class Embedding:
    """The source of an index's vectors: a model, or else the corpus."""

    embedder: Embedder | None = None
    fields: Sequence[str] = ("title", "text")
    similarity: str = "cosine"


@dataclass(frozen=True)
class IndexPlan:
    """Everything that is needed to build an index, or to recognise one that is built already."""

    name: str
    fingerprint: str
    family: str
    """A fingerprint shared by indexes that store the same data, and differ only in how they are searched."""
    definition: IndexDefinition
    pipeline: str | None
    inline_pipeline: Json | None
    corpus_units: CorpusUnits
    survey: Survey
    embedding: Embedding
    cluster_files: Sequence[str]
    """The settings that name a file on the cluster which is read while indexing. No fingerprint covers its content."""
    measures_graph: bool
    """Whether the config asks for an HNSW graph. Its recall depends on the order of the documents, and on how many
    segments they fall into, so it is built in order and merged."""

    def expected_fields(self) -> list[str]:
        """Return patterns for the fields that the index will have, or an empty list if a pipeline may add any."""
        if self.pipeline or not self.definition.settings.keys().isdisjoint(PIPELINES):
            return []
        mappings = self.definition.mappings
        copied_to = [name for key, value in entries(mappings) if key == "copy_to" for name in as_list(value)]
        # The built-in mappings declare title and text whether or not the corpus has them.
        types = {name: field.get("type") for name, field in mappings["properties"].items()}
        declared = [name for name, kind in types.items() if name not in USUAL_FIELDS or kind == "alias"]
        top = dict.fromkeys([*self.survey.fields, *declared, *copied_to, *mappings.get("runtime", ())])
        return [*top, *(f"{name}.*" for name in top)]


def has_passages(corpus_units: CorpusUnits, survey: Survey) -> bool:
    """Return whether several engine documents share an id. Only then is the id field indexed, as _id will not do."""
    return survey.units > survey.documents and not corpus_units.layout.spans


def plan_index(
    cluster: Cluster,
    corpus_units: CorpusUnits,
    survey: Survey,
    embedding: Embedding,
    support: VectorSupport,
    *,
    settings: Json,
    mappings: Json,
    pipeline: str | Json | None = None,
    name: str | None = None,
) -> IndexPlan:
    """Return the plan of the index for this corpus and config. It reads from the cluster, and writes nothing."""
    mappings = deepcopy(mappings)
    layout, properties = corpus_units.layout, mappings.setdefault("properties", {})
    properties[layout.id_field] = {"type": "keyword", "index": has_passages(corpus_units, survey)}
    nested = layout.nested and (survey.has_passages or layout.chunker is not None)
    if nested:
        properties.setdefault("passages", {}).setdefault("type", "nested")
    if TERMS_FIELD in survey.fields:
        properties.setdefault(TERMS_FIELD, {"type": "rank_features"})
    definition = IndexDefinition.on(cluster, with_room_for(survey.fields, settings, mappings), mappings)
    dimensions = embedding.embedder.dimensions() if embedding.embedder else survey.dimensions
    if dimensions:
        units = None if nested else survey.units
        definition = definition.with_vectors(support, dimensions, embedding.similarity, nested, units)
        if definition.vectors and nested and (embedding.embedder or survey.passage_vectors):
            vectors = replace(definition.vectors, name="passages.vector", nested_path="passages")
            definition = replace(definition, vectors=vectors)
    settings, mappings = definition.settings, definition.mappings
    inline = pipeline if isinstance(pipeline, dict) else None
    named = [pipeline, settings.get("default_pipeline"), settings.get("final_pipeline"), *called_pipelines(inline)]
    pipelines = cluster.pipeline_definitions([n for n in named if isinstance(n, str) and n != NO_PIPELINE])
    pipelines |= {f"script {name}": script for name, script in cluster.stored_scripts([inline, pipelines]).items()}
    embedded = embedding.embedder and [embedding.embedder.document_key, list(embedding.fields)]
    similarity = definition.vectors and definition.vectors.similarity
    content = [survey.digest, layout.identity()]
    search_time = search_time_settings(settings, mappings)
    index_time = {name: value for name, value in settings.items() if name not in search_time}
    outside = outside_settings(IndexState("", index_time, {}))
    if outside:  # Two builds may have read different files.
        index_time = settings
    digest = fingerprint(INDEX_FORMAT, content, settings, mappings, pipeline, pipelines, embedded, similarity)
    family = fingerprint(INDEX_FORMAT, content, index_time, mappings, pipeline, pipelines, embedded, similarity)
    return IndexPlan(
        name=name or INDEX_PREFIX + digest[:16],
        fingerprint=digest,
        family=family,
        definition=definition,
        pipeline=INDEX_PREFIX + fingerprint(inline)[:16] if isinstance(pipeline, dict) else pipeline,
        inline_pipeline=inline,
        corpus_units=corpus_units,
        survey=survey,
        embedding=embedding,
        # A Hunspell dictionary is installed as a plugin is, and nobody edits it from one trial to the next.
        cluster_files=[name for name in outside if settings[name] != "hunspell"],
        measures_graph=support.is_asked_for and not cluster.info.serverless,
    )
