"""Joins all that a config searches into one backend."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace

from ranktrial.datasets.placing.placed_hits import HitLocator
from ranktrial.experiment.backend import Backend, BackendFacts
from ranktrial.experiment.elastic_backend import ElasticBackend
from ranktrial.experiment.job_inputs import JobInputs
from ranktrial.experiment.models import embedder_of
from ranktrial.experiment.outside_searches import OutsideSearches
from ranktrial.retrieval.documents import CorpusDocuments, DocumentSource, SpanDocuments
from ranktrial.retrieval.placing_searcher import LocatingSearcher
from ranktrial.retrieval.searcher import Searcher, StageTime
from ranktrial.retrieval.vector_searcher import VectorSearcher, with_query_vectors
from ranktrial.runtime.journal import Journal
from ranktrial.runtime.progress import Progress


@contextmanager
def open_backend(inputs: JobInputs, progress: Progress, journal: Journal) -> Iterator["CombinedBackend"]:
    """Open a job's backend, without writing to a cluster or searching."""
    with ExitStack() as resources:
        yield CombinedBackend(inputs, progress, journal, resources)


class CombinedBackend(Backend):
    """A config's searches, on the engine and outside it. It has an engine only if a search needs one."""

    def __init__(self, inputs: JobInputs, progress: Progress, journal: Journal, resources: ExitStack) -> None:
        config, self._dataset = inputs.config, inputs.dataset
        self._search, self._span_texts, self._shared = config.search, inputs.span_texts, inputs.shared
        self.outside = OutsideSearches(inputs, journal, resources)
        self.engine = None
        if config.search.uses_engine:
            self.engine = ElasticBackend(inputs, progress, journal, resources, self.outside.params_read)
        self.id_setting = self.engine.id_setting if self.engine else None
        # The user did not supply a public collection's documents, and they may take hours to download.
        self.prefers_hits = self.engine is None and config.dataset.kind == "ir_datasets"
        self.queries = inputs.dataset.queries
        self._embedding_times: dict[str, StageTime] = {}
        self._embedder = None
        if self.engine and self.engine.dense_searches:  # It has embedded the queries, and counts the time.
            self.queries = self.engine.queries
        elif self.outside.needing_vectors:
            self._embedder = embedder = embedder_of(inputs, resources, progress)
            self.queries, self._embedding_times = with_query_vectors(self.queries, embedder, None, progress)

    def build(self) -> None:
        if self.engine:
            self.engine.build()

    def searcher(self, name: str) -> Searcher:
        if self.engine and name in self.engine.searches:
            return self.engine.searcher(name)
        searcher: Searcher = self.outside.searchers[name]
        if name in self.outside.needing_vectors:
            vectors = {query.id: query.vector for query in self.queries}
            is_first = name == self.outside.needing_vectors[0]  # A fusion adds up its searches' times.
            searcher = VectorSearcher(searcher, vectors, self._embedding_times if is_first else {})
        true_spans = self._dataset.labels.spans
        if true_spans is None:
            return searcher
        return LocatingSearcher(searcher, HitLocator(self._span_texts, true_spans), self._search.config_key(name))

    def documents(self) -> DocumentSource:
        if self.engine:
            return self.engine.documents()
        corpus = CorpusDocuments(self._dataset.corpus.read if self._dataset.corpus else list)
        return corpus if self._dataset.labels.spans is None else SpanDocuments(corpus)

    def titles(self, ids: Iterable[str]) -> dict[str, str]:
        """Return the documents' titles. The jobs of a sweep look each up only once, unless the index is live."""
        corpus = self._dataset.corpus
        if self.prefers_hits and corpus and corpus.is_large():
            return {}
        key = self.engine.titles_key() if self.engine else corpus and corpus.read
        if key is None:
            return super().titles(ids)
        wanted, known = list(ids), self._shared.once("titles", key, dict[str, str | None])
        unknown = [doc for doc in wanted if doc not in known]
        if unknown:
            known |= dict.fromkeys(unknown) | super().titles(unknown)
        titles = {doc: known[doc] for doc in wanted}
        return {doc: title for doc, title in titles.items() if title is not None}

    def facts(self) -> BackendFacts:
        facts = self.engine.facts() if self.engine else BackendFacts()
        return replace(facts, warnings=[*facts.warnings, *self._embedder.warnings()]) if self._embedder else facts
