"""How each engine stores vectors and finds the nearest."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ranktrial.core.records import Json
from ranktrial.errors import InputError

NATIVE_TYPES = ("dense_vector", "knn_vector")
EXACT = "exact"
"""The storage for an engine with no vector type, where a script scores every vector."""
HIT_LIMIT = "_ranktrial_limit"
"""A key in a body that limits how many hits are kept. It is removed before the body is sent."""
MOST_CANDIDATES = 10_000
FIRST_WITH_EF_SEARCH = (2, 16)
EF_SEARCH_SETTING = "knn.algo_param.ef_search"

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
_ELASTIC_SCRIPTS = {
    "cosine": "Math.max(0, (1 + cosineSimilarity(params.query_vector, FIELD)) / 2)",
    "dot_product": "double s = dotProduct(params.query_vector, FIELD); return s < 0 ? 1 / (1 - s) : s + 1;",
    "l2_norm": "double d = l2norm(params.query_vector, FIELD); return 1 / (1 + d * d);",
}
_ELASTIC_SIMILARITY = {"cosine": "cosine", "dot_product": "max_inner_product", "l2_norm": "l2_norm"}
_OPENSEARCH_SPACE = {"cosine": "cosinesimil", "dot_product": "innerproduct", "l2_norm": "l2"}
SIMILARITIES = tuple(_EXACT_SCRIPTS)
_UNKNOWN_SIMILARITY = ""


def similarity_in(mapping: Json, default: str) -> str:
    """Return the similarity that either engine's mapping of a vector names, by ranktrial's name if it has one."""
    named = (mapping.get("similarity"), mapping.get("space_type"), (mapping.get("method") or {}).get("space_type"))
    given = next((str(name) for name in named if name not in (None, "undefined")), default)
    own_names = {theirs: ours for names in (_ELASTIC_SIMILARITY, _OPENSEARCH_SPACE) for ours, theirs in names.items()}
    return own_names.get(given, given)


@dataclass(frozen=True)
class VectorField:
    storage: str
    dimensions: int
    similarity: str = "cosine"
    name: str = "vector"
    nested_path: str | None = None
    is_flat: bool = False
    """Whether the mapping asks that every search be exact."""
    candidates_for_all: int | None = None
    """The number of candidates with which Elasticsearch's knn scores every vector, if any. That needs no script."""
    takes_ef_search: bool = True
    """Whether OpenSearch's knn query has that parameter."""
    has_own_ef_search: bool = False
    """Whether the index's settings give the number of candidates."""

    def is_exact(self, asked: bool | None) -> bool:
        """Return whether a search scores every vector, given what it asks for."""
        return bool(asked) or self.storage == EXACT or self.is_flat

    def description(self, asked: bool | None) -> str:
        if not self.is_exact(asked):
            return f"approximate kNN on {self.storage}"
        return f"exact kNN on {self.storage}" if self.candidates_for_all else "exact scoring by script"

    def mapping(self) -> Json:
        if self.storage == EXACT:
            return {"type": "long", "index": False}
        if self.storage == "knn_vector":
            method = {"name": "hnsw", "engine": "lucene", "space_type": self._space}
            return {"type": "knn_vector", "dimension": self.dimensions, "method": method}
        return {
            "type": "dense_vector",
            "dims": self.dimensions,
            "index": True,
            "similarity": _ELASTIC_SIMILARITY.get(self.similarity, self.similarity),
            # The default quantises, in a way that changes between versions.
            "index_options": {"type": "hnsw", "m": 16, "ef_construction": 100},
        }

    def stored(self, vector: Sequence[float] | NDArray[np.float32]) -> list[Any]:
        """Return a vector as the value that is indexed in this field."""
        if self.storage != EXACT:
            return list(np.asarray(vector, float).tolist())
        bits = self._scaled(vector).astype(np.float32).view(np.uint32).astype(np.int64)
        return list(((np.arange(len(bits)) << 32) + bits).tolist())

    def nearest(
        self,
        vector: Sequence[float],
        k: int,
        candidates: int | None,
        only: Json | None = None,
        exact: bool | None = None,
    ) -> Json:
        """Return a whole search body that finds the k nearest vectors, among those that pass the filter `only`."""
        if self.is_exact(exact):
            if not self.candidates_for_all:
                return self._scoring_all(vector, k, only)
            # Lucene leaves the graph alone when a filter passes no more vectors than there are candidates.
            candidates, only = max(k, self.candidates_for_all), only or {"match_all": {}}
        explored = candidates or min(MOST_CANDIDATES, max(100, 2 * k))
        filtered = {"filter": only} if only else {}
        if self.storage == "dense_vector":
            knn = {"field": self.name, "query_vector": list(vector), "k": k, "num_candidates": explored}
            return {"knn": knn | filtered}
        # OpenSearch explores k candidates or ef_search, whichever is more, and that is 100 unless it is given.
        sizes: Json = {"k": k if self.has_own_ef_search and not candidates else explored}
        if candidates and self.takes_ef_search:
            sizes = {"k": k, "method_parameters": {"ef_search": candidates}}
        clause: Json = {"knn": {self.name: {"vector": list(vector), **sizes, **filtered}}}
        return {"query": self._on_parent(clause), HIT_LIMIT: k}

    def _scoring_all(self, vector: Sequence[float], k: int, only: Json | None) -> Json:
        scored = {"script_score": {"query": {"exists": {"field": self.name}}, "script": self._script(vector)}}
        clause = self._on_parent(scored)
        return {"query": {"bool": {"must": clause, "filter": only}} if only else clause, HIT_LIMIT: k}

    def _script(self, vector: Sequence[float]) -> Json:
        if self.similarity == _UNKNOWN_SIMILARITY:
            raise InputError(
                f"An exact search needs the similarity of '{self.name}', and the index's mapping does not show it. "
                "Give the login the right to see the mapping, or search a copy: 'ranktrial export' makes one."
            )
        if self.storage == "knn_vector":
            params = {"field": self.name, "query_value": list(vector), "space_type": self._space}
            return {"lang": "knn", "source": "knn_score", "params": params}
        params = {"query_vector": self._scaled(vector).tolist()}
        if self.storage == EXACT:
            return {"source": _EXACT_SCRIPTS[self.similarity], "params": {"field": self.name, **params}}
        return {"source": _ELASTIC_SCRIPTS[self.similarity].replace("FIELD", json.dumps(self.name)), "params": params}

    @property
    def _space(self) -> str:
        return _OPENSEARCH_SPACE.get(self.similarity, self.similarity)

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

    Its dimensions are 0, and its similarity is unknown, if the login may not see the mappings.
    """
    storage = next((kind for kind in NATIVE_TYPES if kind in types.get(name, ())), None)
    if storage is None:
        return None
    node, nested_path, parts = mappings, None, name.split(".")
    for depth, part in enumerate(parts, 1):
        node, path = node.get("properties", {}).get(part, {}), ".".join(parts[:depth])
        if "nested" in types.get(path, ()):
            nested_path = path
    dimensions = int(node.get("dims") or node.get("dimension") or 0)
    default = ("cosine" if storage == "dense_vector" else "l2_norm") if dimensions else _UNKNOWN_SIMILARITY
    field = VectorField(storage, dimensions, similarity_in(node, default), name, nested_path)
    is_flat = node.get("index_options", {}).get("type") == "flat"
    return replace(field, is_flat=True, candidates_for_all=1) if is_flat else field
