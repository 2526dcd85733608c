"""The index that is searched, and how a hit's document id is read."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from ranktrial.backends.elastic.cluster import WITHOUT_PIPELINE, Cluster
from ranktrial.backends.elastic.index_state import DEFAULT_WINDOW, IndexState
from ranktrial.backends.elastic.indexing.units import HIDDEN_ID_FIELD, ID_FIELD, OWN_ID_FIELDS, lost_id
from ranktrial.backends.elastic.msearch import RawHit
from ranktrial.backends.elastic.numbered_ids import NumberedIds
from ranktrial.backends.elastic.rated_indexes import RatedIndexes
from ranktrial.backends.elastic.vectors import VectorField, vector_field_in
from ranktrial.core.json_values import as_list, field_value
from ranktrial.core.records import Json
from ranktrial.errors import EngineError, InputError, did_you_mean
from ranktrial.formats.text.cells import BadValue, identifier


@dataclass(frozen=True)
class Target:
    """An index or alias to search, with what must be known of it to write a request and read the hits."""

    name: str
    id_field: str = ID_FIELD
    sortable: bool = True
    """Whether the engine can sort on the id as bytes. Sorting on _id would load every id into the heap."""
    one_shard: bool = True
    window: int = DEFAULT_WINDOW
    """The most hits that one search may ask for."""
    vectors: VectorField | None = None
    has_passages: bool = False
    """Whether several engine documents may share one id."""
    has_pipeline: bool | None = False
    """Whether the index has a default search pipeline, or None if the login may not see that."""
    built: IndexState | None = None
    """The index as the cluster describes it, if ranktrial built it."""
    indexes: Sequence[str] = ()
    """The indexes behind the name of an existing index or alias."""
    rated: RatedIndexes | None = None
    numbered: NumberedIds | None = None

    @classmethod
    def own(cls, index: IndexState, vectors: VectorField | None, has_passages: bool) -> "Target":
        """Return the target for an index that ranktrial built."""
        return cls(
            index.name,
            HIDDEN_ID_FIELD if HIDDEN_ID_FIELD in index.mappings.get("properties", ()) else ID_FIELD,
            one_shard=index.one_shard,
            window=index.window,
            vectors=vectors,
            has_passages=has_passages,
            has_pipeline=index.has_search_pipeline,
            built=index,
        )

    @classmethod
    def existing(cls, cluster: Cluster, name: str, id_field: str, vector_field: str) -> "Target":
        """Return the target for an existing index or alias, after checking that it has the id field."""
        if cluster.count(name) is None:
            names = cluster.names()
            hint = did_you_mean(name, names) if names else "Check the name."
            raise InputError(f"index.name: {cluster.client.url} has no index or alias '{name}'. {hint}")
        states, caps = cluster.describe(name, needed=False), cluster.field_caps(name)
        types = caps.fields
        if types and id_field not in types:
            raise InputError(f"index.id_field: '{name}' has no field '{id_field}'. {did_you_mean(id_field, types)}")
        kinds = types.get(id_field, {})
        hidden_pipeline = None if not states and cluster.has_search_pipelines(name) else False
        return cls(
            name,
            id_field,
            sortable=list(kinds) == ["keyword"] and kinds["keyword"].get("aggregatable", False),
            one_shard=len(states) == 1 and states[0].one_shard,
            window=min(state.window for state in states) if states else cluster.probed_window(name),
            vectors=vector_field_in(types, states[0].mappings if states else {}, vector_field),
            has_pipeline=any(state.has_search_pipeline for state in states) or hidden_pipeline,
            indexes=caps.indices,
        )

    @property
    def reads_source(self) -> bool:
        """Return whether a hit's id comes from its _source."""
        return self.id_field not in ("_id", *OWN_ID_FIELDS)

    @property
    def without_pipeline(self) -> Json:
        """Return the part of a body that keeps a default search pipeline from running."""
        return {} if self.has_pipeline is False else WITHOUT_PIPELINE

    def returning_ids(self, needs_stored_fields: bool) -> Json:
        """Return the part of a body that asks for each hit's id and nothing else."""
        if self.reads_source:
            # Doc values may be normalised or missing, so the source is preferred.
            return {"_source": [self.id_field], "fields": [self.id_field]}
        if self.id_field == "_id":
            return {"_source": False}
        if needs_stored_fields:
            return {"docvalue_fields": [self.id_field], "_source": False}
        return {"docvalue_fields": [self.id_field], "stored_fields": "_none_"}

    def also_returning_ids(self, body: Json) -> Json:
        """Return the part of a body that adds the id to what the body already asks for."""
        key = "fields" if self.reads_source else "docvalue_fields"
        return {} if self.id_field == "_id" else {key: [*as_list(body.get(key)), self.id_field]}

    def ids_of(self, qid: str, hits: Sequence[RawHit]) -> list[str]:
        """Return the id by which labels and runs know each of a query's hits."""
        if self.rated:
            return self.rated.names(qid, [self.id_of(hit) for hit in hits], [hit.index for hit in hits])
        if self.numbered and hits and hits[0].number is not None:
            return self.numbered.of(hits)
        if self.id_field in OWN_ID_FIELDS:
            with suppress(TypeError, KeyError):  # If a hit lacks the field, id_of below gives a clear error.
                return [hit.fields[self.id_field][0] for hit in hits]  # type: ignore[index]
        return [self.id_of(hit) for hit in hits]

    def id_of(self, hit: RawHit) -> str:
        value = hit.id if self.id_field == "_id" else field_value(hit.source or {}, self.id_field)
        if value is None:
            value = (hit.fields or {}).get(self.id_field)
        try:
            return identifier(value[0] if isinstance(value, list) and len(value) == 1 else value, "id")
        except BadValue:
            if self.built:
                raise lost_id(self.name, self.id_field) from None
            raise EngineError(
                f"The hit with _id '{hit.id}' in '{self.name}' has no single value in '{self.id_field}'. "
                "Set index.id_field to a field that every document has."
            ) from None
