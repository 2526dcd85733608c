"""Joins a config's stages into one searcher: rewrite, search, fuse and rerank."""

from collections.abc import Mapping
from dataclasses import replace

from ranktrial.config.schema import Config
from ranktrial.experiment.backend import Backend
from ranktrial.experiment.job_inputs import JobInputs
from ranktrial.retrieval.fused_searcher import FusedSearcher
from ranktrial.retrieval.reranked_searcher import RerankedSearcher
from ranktrial.retrieval.rerankers import Reranker
from ranktrial.retrieval.rewritten_searcher import REWRITE, Rewrite, Rewriter, RewrittenSearcher, rewritten
from ranktrial.retrieval.searcher import Searcher
from ranktrial.runtime.journal import Journal


def with_rewrites(inputs: JobInputs, journal: Journal) -> tuple[JobInputs, dict[str, Rewrite]]:
    """Return the inputs with their queries rewritten, and the rewrites by query id.

    This comes before the backend is opened, since a dense search embeds the new text.
    """
    config, queries = inputs.config.rewrite, inputs.dataset.queries
    if config.function is None:
        return inputs, {}
    rewriter = Rewriter(inputs.function(REWRITE, config.function), config.params, config.concurrency, config.cache)
    rewrites = rewriter.rewrites(queries, journal)
    return replace(inputs, dataset=replace(inputs.dataset, queries=rewritten(queries, rewrites))), rewrites


def searcher_of(
    config: Config, backend: Backend, rewrites: Mapping[str, Rewrite], reranker: Reranker | None, journal: Journal
) -> Searcher:
    """Return one searcher that runs all the config's stages."""
    parts = [(backend.searcher(name), search.depth) for name, search in config.search.named().items()]
    searcher = FusedSearcher(parts, config.search.fusion_rule()) if len(parts) > 1 else parts[0][0]
    if rewrites:
        searcher = RewrittenSearcher(searcher, rewrites)
    if reranker is None:
        return searcher
    top_n, fields = config.rerank.top_n, config.rerank.fields
    return RerankedSearcher(searcher, reranker, backend.documents(), top_n, fields, journal, backend.prefers_hits)
