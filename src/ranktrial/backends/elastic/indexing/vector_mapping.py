"""The mapping of the field `vector`: what a config asks of it, and how this engine spells that.

Both engines build Lucene's HNSW graph and quantise with Lucene, so those options are translated between them. Any
other option reaches only its own engine, and is refused elsewhere.
"""

from dataclasses import dataclass, replace
from typing import Literal, NoReturn

from ranktrial.backends.elastic.cluster import Cluster
from ranktrial.backends.elastic.vectors import (
    EXACT,
    FIRST_WITH_EF_SEARCH,
    MOST_CANDIDATES,
    NATIVE_TYPES,
    SIMILARITIES,
    VectorField,
    similarity_in,
)
from ranktrial.core.records import Json, entries
from ranktrial.errors import InputError

VectorUse = Literal["none", "exact", "usual", "approximate"]
"""How a job searches vectors. `usual` leaves the choice to the mapping and the engine."""
_PLAIN_KEYS = {"type", "dims", "dimension", "similarity", "space_type", "index", "meta"}
_ELASTIC_KEYS = {"dims", "similarity", "index", "index_options", "element_type"}
_GRAPH_SIZES = ("m", "ef_construction")
_FIRST_WITH_FLAT = (8, 13)
_LOGIN_PLUGIN = "ranktrial-login"


def declared_vectors(mappings: Json) -> list[Json]:
    """Return the user's mappings of `vector` and of the passages' `vector`, which takes after the first."""
    properties = mappings.get("properties", {})
    own = properties.get("vector") or {}
    return [own, properties.get("passages", {}).get("properties", {}).get("vector") or own]


def _options_in(declared: Json) -> Json:
    """Return the keys of a mapping that say how vectors are stored and searched."""
    given = {key: value for key, value in declared.items() if key not in _PLAIN_KEYS and value is not None}
    return {key: value for key, value in given.items() if value != "float" or not key.endswith("_type")}


def _is_flat(declared: Json) -> bool:
    return declared.get("index") is False or _options_in(declared).get("index_options", {}).get("type") == "flat"


def asks_for_graph(mappings: Json, use: VectorUse) -> bool:
    """Return whether a config asks for HNSW or quantisation, in its mapping or in its searches."""
    declared = [one for one in declared_vectors(mappings) if not _is_flat(one)]
    in_mapping = any(one.get("type") == "knn_vector" or _options_in(one) for one in declared)
    return use == "approximate" or (use != "none" and in_mapping)


@dataclass(frozen=True)
class VectorSupport:
    """How one cluster will store one config's vectors."""

    storage: str
    """One of the native types, or EXACT."""
    use: VectorUse
    is_asked_for: bool
    """Whether the config asks for a graph, and so may measure one."""
    only_lucene: bool = False
    """Whether the engine lacks the native libraries of FAISS and NMSLIB, and dies when an index needs them."""
    has_flat: bool = False
    takes_ef_search: bool = True

    @classmethod
    def of(cls, cluster: Cluster, mappings: Json, use: VectorUse) -> "VectorSupport":
        is_asked_for = asks_for_graph(mappings, use)
        if cluster.info.product == "elasticsearch":
            return cls("dense_vector", use, is_asked_for, has_flat=not cluster.is_older_than(_FIRST_WITH_FLAT))
        plugins = cluster.plugins()
        is_ours = _LOGIN_PLUGIN in plugins
        # The local engine keeps its plugin once it has it, which must not change the figures of other configs.
        if "opensearch-knn" in plugins and (is_asked_for or not is_ours):
            takes_ef_search = not cluster.is_older_than(FIRST_WITH_EF_SEARCH)
            return cls("knn_vector", use, is_asked_for, only_lucene=is_ours, takes_ef_search=takes_ef_search)
        if is_asked_for and use != "exact":
            raise InputError(
                f"The config asks for approximate vector search, and {cluster.client.url} shows no k-NN plugin. "
                "Install that, or let the login list the plugins, or score every vector with search.params.exact=true."
            )
        return cls(EXACT, use, False, only_lucene=is_ours)

    def field(self, declared: Json, dimensions: int, similarity: str, units: int | None = None) -> VectorField:
        """Return the field for a declared mapping. `units` is the number of vectors, if that is known."""
        similarity = similarity_in(declared, similarity)
        if similarity not in SIMILARITIES and declared.get("type") != self.storage:
            self._refuse(f"the similarity {similarity}")
        field = VectorField(
            self.storage, dimensions, similarity, is_flat=_is_flat(declared), takes_ef_search=self.takes_ef_search
        )
        if self.storage != "dense_vector" or declared.get("index") is False:
            return field
        if self.has_flat:
            return replace(field, candidates_for_all=1) if field.is_flat or self.use == "exact" else field
        is_small = units is not None and units <= MOST_CANDIDATES
        return replace(field, candidates_for_all=MOST_CANDIDATES) if is_small and self.use == "exact" else field

    def mapping(self, field: VectorField, declared: Json) -> Json:
        """Return the field's mapping. An exact search needs none of the user's options, so all such share an index."""
        kind = declared.get("type", self.storage)
        if kind not in (*NATIVE_TYPES, EXACT):
            raise InputError(f"index.mappings gives 'vector' the type {kind}. Leave it out, or rename the field.")
        dimensions = declared.get("dims") or declared.get("dimension") or field.dimensions
        if int(dimensions) != field.dimensions:
            raise InputError(
                f"index.mappings gives 'vector' {dimensions} dimensions, "
                f"but the vectors have {field.dimensions}. Leave the number out; it is filled in."
            )
        mapping = field.mapping()
        is_own_dialect = _dialect_of(declared, self.storage) == self.storage
        if self.storage == EXACT and self.use == "usual" and "element_type" in _options_in(declared):
            self._refuse("element_type")
        if self.storage == EXACT or (self.use == "none" and not is_own_dialect):
            return mapping
        if self.use == "exact":
            return mapping | {"index_options": {"type": "flat"}} if field.candidates_for_all == 1 else mapping
        if self.storage == "dense_vector":
            return _for_elasticsearch(mapping, declared if is_own_dialect else self._from_opensearch(declared))
        return self._for_opensearch(mapping, declared if is_own_dialect else self._from_elasticsearch(declared))

    def _for_opensearch(self, mapping: Json, declared: Json) -> Json:
        method = declared.get("method") or {}
        # A whole method that names no engine means the cluster's default one.
        keeps_default = "name" in method and not self.only_lucene
        filled = {key: value for key, value in mapping["method"].items() if key != "engine" or not keeps_default}
        return mapping | declared | {"method": filled | method}

    def _from_elasticsearch(self, declared: Json) -> Json:
        others = _options_in(declared)
        options = dict(others.pop("index_options", {}))
        kind = options.pop("type", "hnsw")
        if kind not in ("hnsw", "int8_hnsw", "flat"):
            self._refuse(f"the type {kind}", "Choose hnsw or int8_hnsw")
        parameters = _taken(options, *_GRAPH_SIZES)
        if kind == "int8_hnsw":
            parameters["encoder"] = {"name": "sq", "parameters": _taken(options, "confidence_interval")}
        if options | others:
            self._refuse(min(options | others))
        return {"method": {"parameters": parameters}} if parameters and kind != "flat" else {}

    def _from_opensearch(self, declared: Json) -> Json:
        others = _options_in(declared)
        method = others.pop("method", {})
        parameters = dict(method.get("parameters") or {})
        options, encoder = _taken(parameters, *_GRAPH_SIZES), parameters.pop("encoder", {})
        for key, usual in (("name", "hnsw"), ("engine", "lucene")):
            if method.get(key, usual) != usual:
                self._refuse(f"the {key} {method[key]}", f"Choose {usual}")
        if encoder:
            quantiser = dict(encoder.get("parameters") or {})
            options |= {"type": "int8_hnsw"} | _taken(quantiser, "confidence_interval")
            if encoder.get("name") != "sq" or quantiser not in ({}, {"bits": 7}):
                self._refuse("this encoder", "Choose sq")
        if parameters | others:
            self._refuse(min(parameters | others))
        return {"index_options": options} if options else {}

    def _refuse(self, what: str, fix: str = "Leave it out") -> NoReturn:
        engine = "Elasticsearch" if self.storage == "dense_vector" else "this OpenSearch"
        raise InputError(
            f"index.mappings asks for {what} in 'vector', which {engine} lacks. {fix}, or use a cluster that has it."
        )

    def refuse_missing_engines(self, mappings: Json) -> None:
        """Refuse a field that the engine would accept, and die of when it indexed the first vector."""
        for name, field in entries(mappings) if self.only_lucene else ():
            if isinstance(field, dict) and field.get("type") == "knn_vector":
                engine = field.get("method", {}).get("engine", "faiss")
                if engine != "lucene":
                    raise InputError(
                        f"index.mappings gives '{name}' the engine {engine}, whose libraries the local engine lacks. "
                        "Set its method.engine to lucene, or use a cluster of your own: cluster=opensearch."
                    )


def _dialect_of(declared: Json, storage: str) -> str:
    """Return the native type whose keys a mapping uses, which is the engine's own if nothing shows."""
    if declared.get("type") in NATIVE_TYPES:
        return str(declared["type"])
    return "knn_vector" if "method" in declared else "dense_vector" if declared.keys() & _ELASTIC_KEYS else storage


def _for_elasticsearch(mapping: Json, declared: Json) -> Json:
    mapping = mapping | declared | {"type": "dense_vector"}
    if declared.get("index") is False:
        return {key: value for key, value in mapping.items() if key not in ("index_options", "similarity")}
    options = {"type": "hnsw"} | mapping["index_options"]
    if options["type"].endswith("flat"):  # index=hnsw gives every type the sizes of a graph.
        _taken(options, *_GRAPH_SIZES)
    return mapping | {"index_options": options}


def _taken(options: Json, *names: str) -> Json:
    """Remove these keys from the options, and return those that were there."""
    return {name: options.pop(name) for name in names if name in options}
