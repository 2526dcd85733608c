"""How each engine stores vectors and finds the nearest."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ranktrial.backends.elastic.cluster import Cluster
from ranktrial.core.records import Json

NATIVE_TYPES = ("dense_vector", "knn_vector")
EXACT = "exact"
"""The storage for an engine with no vector type, where a script scores every vector."""
HIT_LIMIT = "_ranktrial_limit"
"""A key in a body that limits how many hits are kept. It is removed before the body is sent."""
MOST_CANDIDATES = 10_000

# Doc values sort a field's numbers, so each float's bits are stored under its position.
_EXACT_LOOP = (
    "def stored = doc[params.field]; List query = params.query_vector; double sum = 0;"
    " for (int i = 0; i < query.size(); i++) {"
    " double x = Float.intBitsToFloat((int) ((long) stored.get(i))); double q = (double) query.get(i); sum += %s; }"
    " return %s;"
)
_EXACT_SCRIPTS = {
    "cosine": _EXACT_LOOP % ("x * q", "Math.max(0, (1 + sum) / 2)"),
    "dot_product": _EXACT_LOOP % ("x * q", "sum < 0 ? 1 / (1 - sum) : sum + 1"),
    "l2_norm": _EXACT_LOOP % ("(x - q) * (x - q)", "1 / (1 + sum)"),
}
_ELASTIC_SIMILARITY = {"cosine": "cosine", "dot_product": "max_inner_product", "l2_norm": "l2_norm"}
_OPENSEARCH_SPACE = {"cosine": "cosinesimil", "dot_product": "innerproduct", "l2_norm": "l2"}


def storage_of(cluster: Cluster) -> str:
    """Return how this cluster stores vectors: as one of the native types, or as EXACT."""
    if cluster.info.product == "elasticsearch":
        return "dense_vector"
    return "knn_vector" if cluster.has_plugin("opensearch-knn") else EXACT


@dataclass(frozen=True)
class VectorField:
    storage: str
    dimensions: int
    similarity: str = "cosine"
    name: str = "vector"
    nested_path: str | None = None

    @property
    def description(self) -> str:
        return "exact scoring by script" if self.storage == EXACT else f"approximate kNN on {self.storage}"

    def mapping(self) -> Json:
        if self.storage == EXACT:
            return {"type": "long", "index": False}
        if self.storage == "knn_vector":
            method = {"name": "hnsw", "engine": "lucene", "space_type": _OPENSEARCH_SPACE[self.similarity]}
            return {"type": "knn_vector", "dimension": self.dimensions, "method": method}
        return {
            "type": "dense_vector",
            "dims": self.dimensions,
            "index": True,
            "similarity": _ELASTIC_SIMILARITY[self.similarity],
            # The default quantises, in a way that changes between versions.
            "index_options": {"type": "hnsw", "m": 16, "ef_construction": 100},
        }

    def stored(self, vector: Sequence[float] | NDArray[np.float32]) -> list[Any]:
        """Return a vector as the value that is indexed in this field."""
        if self.storage != EXACT:
            return list(np.asarray(vector, float).tolist())
        bits = self._scaled(vector).astype(np.float32).view(np.uint32).astype(np.int64)
        return list(((np.arange(len(bits)) << 32) + bits).tolist())

    def nearest(self, vector: Sequence[float], k: int, candidates: int, only: Json | None = None) -> Json:
        """Return a whole search body that finds the k nearest vectors, among those that pass the filter `only`."""
        filtered = {"filter": only} if only else {}
        if self.storage == "dense_vector":
            knn = {"field": self.name, "query_vector": list(vector), "k": k, "num_candidates": candidates}
            return {"knn": knn | filtered}
        if self.storage == "knn_vector":
            # The Lucene engine explores k candidates, so the list is cut afterwards.
            clause: Json = {"knn": {self.name: {"vector": list(vector), "k": candidates, **filtered}}}
            return {"query": self._on_parent(clause), HIT_LIMIT: k}
        params = {"field": self.name, "query_vector": self._scaled(vector).tolist()}
        script = {"source": _EXACT_SCRIPTS[self.similarity], "params": params}
        clause = self._on_parent({"script_score": {"query": {"exists": {"field": self.name}}, "script": script}})
        return {"query": {"bool": {"must": clause, **filtered}} if only else clause, HIT_LIMIT: k}

    def _on_parent(self, clause: Json) -> Json:
        """Return the clause, wrapped to score a document by its best passage if the vectors are nested."""
        if self.nested_path is None:
            return clause
        return {"nested": {"path": self.nested_path, "score_mode": "max", "query": clause}}

    def _scaled(self, vector: Sequence[float] | NDArray[np.float32]) -> NDArray[np.float64]:
        values = np.asarray(vector, float)
        return values / (float(np.linalg.norm(values)) or 1) if self.similarity == "cosine" else values


def vector_field_in(types: dict[str, Json], mappings: Json, name: str) -> VectorField | None:
    """Return the native vector field of this name in an existing index, or None if there is none.

    Its dimensions are 0 if the login may not see the mappings.
    """
    storage = next((kind for kind in NATIVE_TYPES if kind in types.get(name, ())), None)
    if storage is None:
        return None
    node, nested_path, parts = mappings, None, name.split(".")
    for depth, part in enumerate(parts, 1):
        node, path = node.get("properties", {}).get(part, {}), ".".join(parts[:depth])
        if "nested" in types.get(path, ()):
            nested_path = path
    return VectorField(storage, int(node.get("dims") or node.get("dimension") or 0), name=name, nested_path=nested_path)
