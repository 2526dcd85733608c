"""An index's settings and mappings, in the form that one cluster accepts."""

from copy import deepcopy
from dataclasses import dataclass, replace

from ranktrial.backends.elastic.cluster import Cluster
from ranktrial.backends.elastic.index_state import stamped
from ranktrial.backends.elastic.vectors import EXACT, NATIVE_TYPES, VectorField
from ranktrial.core.records import Json
from ranktrial.errors import InputError

_NOT_ON_SERVERLESS = ("number_of_shards", "number_of_replicas", "auto_expand_replicas")


@dataclass(frozen=True)
class IndexDefinition:
    """The settings and mappings with which an index is created."""

    settings: Json
    """The settings by their dotted names, without the optional `index.`, so that each has one spelling."""
    mappings: Json
    vectors: VectorField | None = None

    @classmethod
    def on(cls, cluster: Cluster, settings: Json, mappings: Json) -> "IndexDefinition":
        """Return the definition without the settings that this cluster refuses."""
        refused = _NOT_ON_SERVERLESS if cluster.info.serverless else ()
        return cls({name: value for name, value in flat_settings(settings).items() if name not in refused}, mappings)

    def with_vectors(self, vectors: VectorField, nested: bool) -> "IndexDefinition":
        """Return the definition with `vector` mapped. The user's mapping of it is kept if the engine has that type."""
        mappings = deepcopy(self.mappings)
        for owner in [mappings, mappings["properties"]["passages"]] if nested else [mappings]:
            declared = owner.setdefault("properties", {}).get("vector", {})
            if vectors.storage == EXACT and "similarity" in declared:
                vectors = replace(vectors, similarity=similarity_in(declared))
            owner["properties"]["vector"] = _vector_mapping(vectors, declared)
        if vectors.storage == EXACT:
            mappings.setdefault("_source", {}).setdefault("excludes", []).extend(["vector", "passages.vector"])
        return replace(self.ready_for(vectors.storage), mappings=mappings, vectors=vectors)

    def ready_for(self, storage: str) -> "IndexDefinition":
        """Return the definition with OpenSearch's k-NN on if it is needed, since it cannot be turned on later."""
        return replace(self, settings={"knn": True} | self.settings) if storage == "knn_vector" else self

    def body(self, stamp: Json) -> Json:
        """Return the body of the request that creates the index, with ranktrial's stamp."""
        return {"settings": dict(self.settings), "mappings": self.mappings | {"_meta": stamped(self.mappings, stamp)}}


def similarity_in(vector_mapping: Json) -> str:
    """Return a vector mapping's similarity by ranktrial's name, in which max_inner_product is dot_product."""
    return str(vector_mapping.get("similarity", "cosine")).replace("max_inner", "dot")


def flat_settings(settings: Json) -> Json:
    """Return the settings by their dotted names, without the optional `index.`."""
    return {name.removeprefix("index."): value for name, value in _with_dotted_names(settings, "").items()}


def _with_dotted_names(tree: Json, prefix: str) -> Json:
    flat: Json = {}
    for name, value in tree.items():
        flat |= _with_dotted_names(value, f"{prefix}{name}.") if isinstance(value, dict) else {f"{prefix}{name}": value}
    return flat


def _vector_mapping(vectors: VectorField, declared: Json) -> Json:
    kind = declared.get("type", vectors.storage)
    if kind not in (*NATIVE_TYPES, EXACT):
        raise InputError(f"index.mappings gives 'vector' the type {kind}. Leave it out, or rename the field.")
    dimensions = declared.get("dims") or declared.get("dimension") or vectors.dimensions
    if int(dimensions) != vectors.dimensions:
        raise InputError(
            f"index.mappings gives 'vector' {dimensions} dimensions, "
            f"but the vectors have {vectors.dimensions}. Leave the number out; it is filled in."
        )
    mapping = vectors.mapping()
    if kind == vectors.storage and kind != EXACT:
        mapping |= declared
    only_if_indexed = ("index_options", "similarity") if declared.get("index") is False else ()
    return {key: value for key, value in mapping.items() if key not in only_if_indexed}
