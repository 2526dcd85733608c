"""ElasticsearchIrEvaluator. The values follow trec_eval, not the package of that name."""

import logging
import secrets
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from ranktrial.backends.elastic.client import Client
from ranktrial.backends.elastic.cluster import Cluster
from ranktrial.backends.elastic.engine_searcher import EngineSearcher
from ranktrial.backends.elastic.indexing.checkpoint import Checkpoint
from ranktrial.backends.elastic.template_search import TemplateSearch
from ranktrial.core.records import Json, Query
from ranktrial.core.run import Run
from ranktrial.core.scores import Conventions
from ranktrial.datasets.label_loader import load_labels
from ranktrial.errors import InputError, RanktrialWarning
from ranktrial.evaluator.growing_index import (
    IndexShape,
    add_documents,
    batch_fingerprint,
    target_of,
    units_of,
    vectors_in,
)
from ranktrial.evaluator.knn import retrieve_with_knn
from ranktrial.evaluator.types import Document, QandA, Result
from ranktrial.formats.text.text_file import PathLike
from ranktrial.retrieval.templates import Template
from ranktrial.retrieval.vector_searcher import with_query_vectors
from ranktrial.runtime.progress import Progress
from ranktrial.scoring.documents import DocumentScorer
from ranktrial.scoring.measures import Measure

if TYPE_CHECKING:
    from elasticsearch import Elasticsearch

_TIMEOUT_SECONDS = 60
_DEFAULT_TEMPLATE = {"query": {"match": {"text": "{{question}}"}}}
_MEASURES = {
    "Precision": "precision", "Recall": "recall", "MRR": "mrr", "MAP": "map",
    "CG": "cg", "nDCG": "ndcg", "FPR": "fpr", "BPref": "bpref",
}  # fmt: skip


class _LoggedProgress(Progress):
    def __init__(self, logger: logging.Logger) -> None:
        self._logger = logger

    def note(self, message: str) -> None:
        self._logger.info(message)


class ElasticsearchIrEvaluator:
    """Indexes documents and scores a search on them, with the interface of elasticsearch-ir-evaluator."""

    def __init__(self, es_client: "Elasticsearch") -> None:
        self.es = es_client
        self.top_n = 100
        self.index_name: str | None = None
        self.search_template: Json | None = None
        self.log_file_path: PathLike = Path.cwd() / "elasticsearch-ir-evaluator-log.json"
        self.logger = logging.getLogger("ranktrial")
        self._shape = IndexShape()

    def set_index_name(self, index_name: str) -> None:
        self.index_name = index_name

    def set_index_settings(self, index_settings: Json) -> None:
        self._shape = replace(self._shape, settings=index_settings)

    def set_text_field_config(self, text_field_config: Json) -> None:
        self._shape = replace(self._shape, text_field=text_field_config)

    def set_dense_vector_field_config(self, vector_field_config: Json) -> None:
        self._shape = replace(self._shape, vector_field=vector_field_config)

    set_dence_vector_field_config = set_dense_vector_field_config

    def set_search_template(self, search_template: Json) -> None:
        self.search_template = search_template

    def set_log_file_path(self, path: PathLike) -> None:
        self.log_file_path = path

    def set_log_level(self, level: int | str) -> None:
        self.logger.setLevel(level)

    def index(self, documents: Iterable[Document], pipeline: str | None = None) -> None:
        """Add documents to the index, skipping those that it already holds. Call it again to add more."""
        units = units_of(list(documents))
        if not units:
            return
        log, batch = Path(self.log_file_path), batch_fingerprint(units, self._shape, pipeline)
        earlier = Checkpoint.read(log)
        unnamed = self.index_name is None
        if self.index_name is None:
            # An unnamed index is resumed only by a program that begins with the same documents and settings.
            # A log of elasticsearch-ir-evaluator has no fingerprint, and is trusted.
            if earlier is not None and earlier.fingerprint in (batch, ""):
                self.index_name = earlier.index_name
            else:
                self.index_name = f"corpus_{datetime.now():%Y%m%d_%H%M%S}_{secrets.token_hex(2)}"
        first_batch = earlier.fingerprint if earlier and earlier.index_name == self.index_name else None
        checkpoint = Checkpoint(self.index_name, fingerprint=first_batch or batch)
        add_documents(self._cluster(), units, self._shape, pipeline, checkpoint, log, _LoggedProgress(self.logger))
        if unnamed and checkpoint.stored > len(units):
            extra = f"Resumed '{self.index_name}', which holds more documents than these. Delete {log} to start anew."
            warnings.warn(extra, RanktrialWarning, stacklevel=2)
        self.logger.info("%s holds %d documents.", self.index_name, checkpoint.stored)

    def calculate(self, qa_pairs: Iterable[QandA], top_n: int | None = None) -> Result:
        """Search for each question, and return the mean of every measure on the first `top_n` hits."""
        depth = self.top_n if top_n is None else top_n
        if depth < 1:
            raise InputError(f"top_n is {depth}. Give 1 or more.")
        loaded = load_labels([[pair.model_dump() for pair in qa_pairs]])
        # Precision is over the hits returned, and so has no cutoff.
        measures = {label: Measure(name, None if name == "precision" else depth) for label, name in _MEASURES.items()}
        scorer = DocumentScorer(loaded.labels, list(measures.values()), Conventions())
        run = self._retrieve(list(loaded.queries.values()), depth)
        scores = scorer.finish([scorer.summarise(run)], asked_is_known=True)
        for message in scores.warnings:
            warnings.warn(message, RanktrialWarning, stacklevel=2)
        result = Result(**{label: scores.mean(str(measure)) for label, measure in measures.items()})
        return result if result.FPR is not None else result.model_copy(update={"BPref": None})

    def calculate_precision(self, qa_pairs: Iterable[QandA], top_n: int | None = None) -> float | None:
        return self.calculate(qa_pairs, top_n).Precision

    def calculate_recall(self, qa_pairs: Iterable[QandA], top_n: int | None = None) -> float | None:
        return self.calculate(qa_pairs, top_n).Recall

    def calculate_mrr(self, qa_pairs: Iterable[QandA], top_n: int | None = None) -> float | None:
        return self.calculate(qa_pairs, top_n).MRR

    def calculate_map(self, qa_pairs: Iterable[QandA], top_n: int | None = None) -> float | None:
        return self.calculate(qa_pairs, top_n).MAP

    def calculate_cg(self, qa_pairs: Iterable[QandA], top_n: int | None = None) -> float | None:
        return self.calculate(qa_pairs, top_n).CG

    def calculate_ndcg(self, qa_pairs: Iterable[QandA], top_n: int | None = None) -> float | None:
        return self.calculate(qa_pairs, top_n).nDCG

    def calculate_fpr(self, qa_pairs: Iterable[QandA], top_n: int | None = None) -> float | None:
        return self.calculate(qa_pairs, top_n).FPR

    def calculate_bpref(self, qa_pairs: Iterable[QandA], top_n: int | None = None) -> float | None:
        return self.calculate(qa_pairs, top_n).BPref

    def _cluster(self) -> Cluster:
        """Connect through the nodes and TLS settings of the user's client."""
        # The client keeps its login in its headers, and has no public way to read those or its timeout.
        timeout = self.es._request_timeout
        seconds = timeout if isinstance(timeout, int | float) else _TIMEOUT_SECONDS
        return Cluster(
            Client(self.es.transport.node_pool, self.es._headers, _LoggedProgress(self.logger), timeout=seconds)
        )

    def _retrieve(self, queries: Sequence[Query], depth: int) -> Run:
        earlier = Checkpoint.read(Path(self.log_file_path))
        name = self.index_name or (earlier.index_name if earlier else None)
        if name is None:
            raise InputError("There is no index to search. Call index() or set_index_name() first.")
        cluster, progress = self._cluster(), _LoggedProgress(self.logger)
        target = target_of(cluster, name)
        search = TemplateSearch(
            "search", Template(self.search_template or _DEFAULT_TEMPLATE, "The search template"), {}, depth
        )
        if search.template.needs_vector:
            vectors = vectors_in(cluster, name, "vector")
            with_query_vectors(queries, None, vectors.dimensions if vectors else None, progress)
        messages = search.template.warnings()

        def run_of(step: TemplateSearch, size: int) -> Run:
            retrieved = EngineSearcher(step, cluster, target, progress).search(queries, size)
            messages.extend(retrieved.warnings)
            return retrieved.run

        if cluster.info.product != "elasticsearch" and "knn" in search.rendered(queries[0], target, depth):
            run = retrieve_with_knn(run_of, search, queries, depth, target, partial(vectors_in, cluster, name))
        else:
            run = run_of(search, depth)
        for message in dict.fromkeys(messages):
            warnings.warn(message, RanktrialWarning, stacklevel=3)
        return run
