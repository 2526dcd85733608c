"""The system that a job searches: an index on the engine, searches outside it, or both."""

from collections.abc import Hashable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from typing import get_args

from ranktrial.backends.elastic.cluster import IndexState, outside_settings
from ranktrial.backends.elastic.fields import (
    USUAL_FIELDS,
    check_ranges,
    field_patterns,
    refuse_absent_fields,
    text_fields,
    warn_of_absent_fields,
    warn_of_unread_text,
)
from ranktrial.backends.elastic.indexing.builder import BuiltIndex, IndexBuilder
from ranktrial.backends.elastic.indexing.corpus import (
    OWN_ID_FIELDS,
    CorpusUnits,
    Survey,
)
from ranktrial.backends.elastic.indexing.foreign_types import StandIns
from ranktrial.backends.elastic.indexing.plan import Embedding, IndexPlan, has_passages, plan_index
from ranktrial.backends.elastic.indexing.sharing import index_in_use
from ranktrial.backends.elastic.indexing.vector_mapping import (
    VectorSupport,
    VectorUse,
    asks_for_graph,
    declared_vectors,
)
from ranktrial.backends.elastic.searcher import EngineSearcher, ResultCache
from ranktrial.backends.elastic.target import (
    IndexDocuments,
    NumberedIds,
    RatedIndexes,
    Target,
    numbering_pays,
    warn_of_other_indexes,
)
from ranktrial.backends.elastic.templates import names_in, vectors_of
from ranktrial.core.job_facts import IndexFacts, SearchFacts
from ranktrial.core.records import Json, as_list
from ranktrial.core.warnings import note
from ranktrial.errors import EngineError, InputError, some_of
from ranktrial.job.connection import add_knn_plugin, connect
from ranktrial.job.inputs import JobInputs
from ranktrial.job.searches import (
    Backend,
    BackendFacts,
    OutsideSearches,
    Read,
    check_rendering,
    embedder_of,
    refuse_unread_params,
    searches_of,
)
from ranktrial.job.units import SurveyedCorpus
from ranktrial.retrieval.documents import CorpusDocuments, DocumentSource
from ranktrial.retrieval.query_stages import VectorSearcher, with_query_vectors
from ranktrial.retrieval.searcher import Searcher, StageTime
from ranktrial.runtime.cache import open_cache
from ranktrial.runtime.cached_work import Journal
from ranktrial.runtime.home import ranktrial_home
from ranktrial.runtime.work import Progress, spread

_RENDERED_QUERIES = 20


class ElasticBackend:
    """A job's index on Elasticsearch or OpenSearch, and the searches on it."""

    def __init__(
        self,
        inputs: JobInputs,
        progress: Progress,
        journal: Journal,
        resources: ExitStack,
        others_read: Mapping[str, Read],
    ) -> None:
        """Check what can be checked without a cluster, and only then connect and plan the index.

        `others_read` holds the params that each search outside the engine reads.
        """
        config, dataset = inputs.config, inputs.dataset
        if dataset.corpus and config.cluster.aws_service == "aoss":
            raise InputError(
                "ranktrial cannot build an index on Amazon OpenSearch Serverless, which cannot be told to refresh. "
                "Search one that is there, with index=existing index.name=NAME."
            )
        self._config, self._progress, self._journal = config, progress, journal
        self._shared = inputs.shared
        self._built: BuiltIndex | None = None
        self._stand_ins = StandIns()
        self.embedding_times: dict[str, StageTime] = {}
        self.queries = dataset.queries
        self.searches = {search.name: search for search in searches_of(config)}
        read = {name: search.template.params for name, search in self.searches.items() if not search.mustache}
        refuse_unread_params(config.search, {**others_read, **read})
        check_rendering(list(self.searches.values()), self.queries)
        self._embedder = embedder_of(inputs, resources, progress)
        searches = list(self.searches.values())
        surveyed = dataset.corpus and SurveyedCorpus(inputs, dataset.corpus, searches, self._embedder, progress)
        self._surveyed = surveyed
        if surveyed and asks_for_graph(config.index.mappings, self._vector_use()):
            add_knn_plugin(config.cluster, progress)
        self.cluster = resources.enter_context(
            self._shared.opened(config.cluster.model_dump_json(), partial(connect, config.cluster, progress))
        )
        self.plan = self._plan_index(surveyed.units, surveyed.survey) if surveyed else None
        index_name = self.plan.name if self.plan else config.index.name or ""
        resources.enter_context(index_in_use(ranktrial_home(), index_name))
        self.target = self._target_before_building(dataset.rated_indexes)
        self.id_setting = "dataset.id_field" if self.plan else "index.id_field"
        self._results = resources.enter_context(
            self._shared.opened("results", partial(open_cache, "results", progress))
        )
        self._result_cache: ResultCache | None = None
        self.dense_searches = [search for search in self.searches.values() if search.template.needs_vector]
        if self.dense_searches:
            self._embed_queries()
        refuse_unread_params(config.search, {**others_read, **read, **self._read_by_mustache()})
        if self.plan and self._stand_ins.types:
            default_fields = as_list(self.plan.definition.settings.get("query.default_field", "*"))
            for search in self.searches.values():
                bodies = (search.body(self.cluster.client, query, self.target, config.depth) for query in self.queries)
                self._stand_ins.refuse_searches(bodies, default_fields, search.place)

    def _vector_use(self) -> VectorUse:
        """Return the most that any of the searches asks of the vectors."""
        uses = [search.vector_use(self.queries[0]) for search in self.searches.values()]
        return max(uses, key=get_args(VectorUse).index)

    def _read_by_mustache(self) -> dict[str, Read]:
        """Check each Mustache template, and return the params that it reads. A stored one needs the cluster."""
        client = self.cluster.client
        read: dict[str, Read] = {}
        for name, search in self.searches.items():
            mustache = search.mustache
            if mustache:
                params = search.rendered(self.queries[0], self.target, self._config.depth)
                source = mustache.visible_source(client)
                mustache.check_takes_question(client, params, self.queries[0].id, source)
                if source is not None:
                    with self._progress.noting_warnings():  # They may explain why a search then fails.
                        mustache.warn_of_unfilled_tags(source, params)
                    read[name] = names_in(source) | (search.template.params or set())
        return read

    def build(self) -> None:
        """Make sure that the planned index exists, if there is one, and check the templates against its fields."""
        if self.plan is not None:
            rejected, started = self._config.index.max_rejected, self._shared.started
            builder = IndexBuilder(self.cluster, self.plan, ranktrial_home(), self._progress, rejected, started)
            self._built = builder.ensure()
            self.use(self._built.state)
        self.check_templates(built=True)
        if self.plan and self.plan.measures_graph:
            with self._progress.task("Warming the index"):
                for search in self.dense_searches:
                    self.engine_searcher(search.name).warm_up(self.queries, self._config.depth_of(search.name))

    def use(self, index: IndexState) -> None:
        """Point the searches at the planned index, now that it exists."""
        self.target = Target.own(index, self.target.vectors, self.target.has_passages)
        hits = len(self.queries) * self._config.depth
        if self.cluster.is_local and self.plan and numbering_pays(index, self.plan.survey.units, hits):
            known = self._shared.once("numbers", index.identity, dict[int | None, str])
            numbered = NumberedIds(self.cluster.client, index, self.target.id_field, known)
            self.target = replace(self.target, numbered=numbered)
        if self._config.reuses_results:
            self._result_cache = ResultCache.of(self._results, self.cluster, index)
        for name in outside_settings(index):
            note(f"index.settings.{name} names something outside the config, so results are not cached.")

    def engine_searcher(self, name: str, cached: bool = True) -> EngineSearcher:
        cache = self._result_cache if cached else None
        return EngineSearcher(self.searches[name], self.cluster, self.target, self._progress, cache, self._journal)

    def documents(self) -> IndexDocuments:
        return IndexDocuments(self.cluster, self.target)

    def titles(self, ids: Iterable[str]) -> dict[str, str]:
        return self.documents().titles(ids)

    def facts(self) -> BackendFacts:
        """Return what the job records of its engine and index, and raise if the index was replaced meanwhile."""
        cluster, target, plan, built = self.cluster, self.target, self.plan, self._built
        if target.built and [index.identity for index in cluster.describe(target.name)] != [target.built.identity]:
            raise EngineError(
                f"The index {target.name} was deleted or rebuilt while it was searched, so nothing was scored. "
                "Run again; jobs that run at once must not share an index.name."
            )
        size = cluster.size_of_segments(target.name) if plan else None
        stats = None if size else cluster.stats(target.name)
        index = IndexFacts(
            target.name,
            documents=plan.survey.documents if plan else cluster.count(target.name) or 0,
            passages=plan.survey.units if plan and plan.survey.units != plan.survey.documents else None,
            reused=built is None or built.reused,
            checkpoint=str(built.checkpoint) if built else None,
            size_bytes=stats.size_bytes if stats else size,
        )
        index_fingerprint, corpus_digest = (plan.fingerprint, plan.survey.digest) if plan else (None, None)
        return BackendFacts(cluster.info, index, index_fingerprint, corpus_digest, self._dense_facts())

    def _dense_facts(self) -> SearchFacts | None:
        if not self.dense_searches:
            return None
        embedded = self._surveyed.embedded_text() if self._surveyed else None
        facts = SearchFacts(self._config.depth, "the template's own vector query", embedded=embedded)
        calls = [call for search in self.dense_searches for call in search.rehearse(self.queries[0])]
        vectors, asked = self.target.vectors, all(call.exact for call in calls)
        if not (vectors and calls):
            return facts
        return replace(
            facts, dense=vectors.description(asked), exact=vectors.is_exact(asked), similarity=vectors.similarity
        )

    def check_templates(self, built: bool) -> None:
        """Fit the default search to the index's fields, and check each template against them.

        Before the index is built, its fields are taken from the plan.
        """
        plan, types = self.plan, self._field_types() if built else {}
        known = plan.expected_fields() if plan and not built else field_patterns(types)
        if built:  # The usual fields are often mapped and never filled.
            empty = [name for name in USUAL_FIELDS if name in known and not self.is_filled(name)]
            known = [name for name in known if name.partition(".")[0] not in empty]
        texts = [name for name in text_fields(types) if name in known]
        if plan and not built:  # Only the engine can tell which of them are text.
            texts = [name for name in plan.survey.fields if name not in OWN_ID_FIELDS]
        untyped = set(plan.survey.fields) - plan.definition.mappings["properties"].keys() if plan else set()
        for name, search in self.searches.items():
            search.template.warn_if_constant()
            if not known:
                continue
            if search.is_default and texts and set(USUAL_FIELDS).isdisjoint(known):
                search = self.searches[name] = replace(search, fields=texts)
                note(f"The index has no title or text, so the search used {some_of(texts, 8)}.")
            render = partial(search.body, self.cluster.client, target=self.target, depth=self._config.depth)
            sample = spread(self.queries, _RENDERED_QUERIES)
            refuse_absent_fields(((query.text, render(query)) for query in sample), known, search.place)
            body = render(sample[0])
            check_ranges(body, types, untyped, search.place)
            if not search.is_default:
                warn_of_absent_fields(body, known, search.place)
            elif not search.fields and "text" not in known:
                warn_of_unread_text(texts, "dataset.fields.text" if plan else "a search.template of your own")

    def is_filled(self, field: str) -> bool:
        """Return whether any document has this field. The engine is asked only if the corpus cannot tell."""
        expected = self.plan.expected_fields() if self.plan else []
        return field in expected if expected else self.target.has_values(self.cluster.client, field)

    def _field_types(self) -> dict[str, Json]:
        """Return the types of the index's fields. A sweep asks once, unless the index is live and may change."""
        fetch, index = partial(self.cluster.field_caps, self.target.name), self.target.built
        return (self._shared.once("fields", index.identity, fetch) if index else fetch()).fields

    def _plan_index(self, units: CorpusUnits, survey: Survey) -> IndexPlan:
        index, embedding = self._config.index, self._config.embedding
        settings, mappings = index.settings, index.mappings
        support = VectorSupport.of(self.cluster, mappings, self._vector_use())
        similarity: str = embedding.similarity
        if index.resolved_definition:
            settings, mappings = self._stand_ins.replace_in(settings, mappings, support.storage)
            if self._stand_ins.types:
                note(f"This engine lacks the type of {some_of(self._stand_ins.types, 3)}, by which no search ranks.")
            if declared_vectors(mappings)[-1].get("type") == "knn_vector":
                similarity = "l2_norm"  # That is what production does where the mapping names no space.
        plan = plan_index(
            self.cluster,
            units,
            survey,
            Embedding(self._embedder, embedding.fields, similarity),
            support,
            settings=settings,
            mappings=mappings,
            pipeline=index.pipeline,
            name=index.name,
        )
        support.refuse_missing_engines(plan.definition.mappings)
        return plan

    def _target_before_building(self, rated_indexes: dict[str, dict[str, str]]) -> Target:
        """Return the target for an existing index, or for the planned one as it will be."""
        index, plan = self._config.index, self.plan
        if plan is None:
            target = Target.existing(self.cluster, index.name or "", index.id_field, index.vector_field)
            warn_of_other_indexes(rated_indexes, target.name, target.indexes)
            return replace(target, rated=RatedIndexes.among(rated_indexes, target.indexes))
        planned = IndexState(plan.name, plan.definition.settings, plan.definition.mappings)
        target = Target.own(planned, plan.definition.vectors, has_passages(plan.corpus_units, plan.survey))
        return replace(target, built=None)

    def _embed_queries(self) -> None:
        vectors, template = self.target.vectors, self.dense_searches[0].template
        if self.plan or "nearest" in template.variables:
            vectors_of(self.target, template)  # It refuses an index that has none.
        self.queries, self.embedding_times = with_query_vectors(
            self.queries, self._embedder, vectors.dimensions if vectors else None, self._progress
        )


@contextmanager
def open_backend(inputs: JobInputs, progress: Progress, journal: Journal) -> Iterator["CombinedBackend"]:
    """Open a job's backend, without writing to a cluster or searching."""
    with ExitStack() as resources:
        yield CombinedBackend(inputs, progress, journal, resources)


class CombinedBackend(Backend):
    """A config's searches, on the engine and outside it. It has an engine only if a search needs one."""

    def __init__(self, inputs: JobInputs, progress: Progress, journal: Journal, resources: ExitStack) -> None:
        config, self._dataset = inputs.config, inputs.dataset
        self._search, self._task, self._shared = config.search, inputs.task, inputs.shared
        self.outside = OutsideSearches(inputs, journal, resources)
        self.engine = None
        if config.search.uses_engine:
            self.engine = ElasticBackend(inputs, progress, journal, resources, self.outside.params_read)
        self.id_setting = self.engine.id_setting if self.engine else None
        # The user did not supply a public collection's documents, and they may take hours to download.
        self.prefers_hits = self.engine is None and config.dataset.kind == "ir_datasets"
        dense = [search.name for search in self.engine.dense_searches] if self.engine else []
        self._needing_vectors = [*dense, *self.outside.needing_vectors]
        self.queries = inputs.dataset.queries
        self._embedding_times: dict[str, StageTime] = {}
        if self.engine and dense:
            self.queries, self._embedding_times = self.engine.queries, self.engine.embedding_times
        elif self._needing_vectors:
            embedder = embedder_of(inputs, resources, progress)
            self.queries, self._embedding_times = with_query_vectors(self.queries, embedder, None, progress)

    def build(self) -> None:
        if self.engine:
            self.engine.build()

    def searcher(self, name: str) -> Searcher:
        if self.engine and name in self.engine.searches:
            return self._with_vectors(name, self.engine.engine_searcher(name))
        searcher = self._with_vectors(name, self.outside.searchers[name])
        return self._task.searcher_of(searcher, self._search.config_key(name))

    def _with_vectors(self, name: str, searcher: Searcher) -> Searcher:
        if name not in self._needing_vectors:
            return searcher
        vectors = {query.id: query.vector for query in self.queries}
        is_first = name == self._needing_vectors[0]  # A fusion adds up times, so embedding must count only once.
        return VectorSearcher(searcher, vectors, self._embedding_times if is_first else {})

    def documents(self) -> DocumentSource:
        if self.engine:
            return self.engine.documents()
        corpus = self._dataset.corpus
        return self._task.documents_of(CorpusDocuments(corpus.read_quietly if corpus else list))

    def titles(self, ids: Iterable[str]) -> dict[str, str]:
        """Return the documents' titles. The jobs of a sweep look each up only once, unless the index is live."""
        corpus = self._dataset.corpus
        if self.prefers_hits and corpus and corpus.is_large():
            return {}
        key: Hashable = (self.engine.plan and self.engine.plan.family) if self.engine else (corpus and corpus.read)
        if key is None:
            return super().titles(ids)
        wanted, known = list(ids), self._shared.once("titles", key, dict[str, str | None])
        unknown = [doc for doc in wanted if doc not in known]
        if unknown:
            known |= dict.fromkeys(unknown) | super().titles(unknown)
        titles = {doc: known[doc] for doc in wanted}
        return {doc: title for doc, title in titles.items() if title is not None}

    def facts(self) -> BackendFacts:
        return self.engine.facts() if self.engine else BackendFacts()
