"""Everything up to the first write: data read, templates rendered, the index planned."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace

from ranktrial.analysis.findings import ScoredRun
from ranktrial.analysis.options import Options
from ranktrial.analysis.scored_runs import score_run, scorer_for
from ranktrial.backends.elastic.cluster import Cluster
from ranktrial.backends.elastic.engine_searcher import Search, vectors_of
from ranktrial.backends.elastic.indexing.plan import Embedding, IndexPlan, has_passages, plan_index
from ranktrial.backends.elastic.indexing.survey import CorpusUnits, Survey
from ranktrial.backends.elastic.target import Target
from ranktrial.backends.elastic.template_fields import ranges_on_text, unknown_fields
from ranktrial.backends.elastic.vectors import EXACT, VectorField
from ranktrial.config.schema import Config
from ranktrial.core.records import Query, Span
from ranktrial.datasets.dataset import Dataset
from ranktrial.datasets.unreachable import unreachable_spans
from ranktrial.errors import InputError, counted, did_you_mean, some_of
from ranktrial.experiment import assembly
from ranktrial.formats.runs.run_reader import RunReader
from ranktrial.neural.cross_encoder import CrossEncoder
from ranktrial.neural.embedder import Embedder
from ranktrial.retrieval.stages import with_query_vectors
from ranktrial.runtime.cache import Cache
from ranktrial.runtime.progress import Progress
from ranktrial.scoring.spans import path_warnings


@dataclass(frozen=True)
class Prepared:
    config: Config
    options: Options
    dataset: Dataset
    labels_fingerprint: str
    """Of all the labels, whatever max_queries chose."""
    queries: list[Query]
    """With their vectors, if a search needs them."""
    embedding_milliseconds: dict[str, float]
    searches: list[Search]
    cluster: Cluster
    plan: IndexPlan | None
    """None for an existing index."""
    target: Target
    """For a planned index, as it will be."""
    reranker: CrossEncoder | None
    baseline: ScoredRun | None
    results: Cache
    warnings: list[str]


@contextmanager
def prepare(config: Config, progress: Progress) -> Iterator[Prepared]:
    """What can be checked without a cluster is checked before one is started."""
    with ExitStack() as stack:

        def cache(name: str, wanted: bool = True) -> Cache:
            path = assembly.cache_folder() / f"{name}.sqlite" if wanted else None
            return stack.enter_context(closing(Cache(path, progress)))

        searches = assembly.searches_of(config)
        whole = assembly.load_dataset(config.dataset, with_corpus=not config.index.existing)
        dataset = whole.first(config.dataset.max_queries)
        options = _options(config)
        options.slicing.check(dataset.queries)
        scorer_for(dataset.judgments, config.measures(), config.metrics.conventions(), keep_hits=False)
        _render_all(searches, dataset.queries)
        baseline = _baseline(config, whole)
        reranker = None
        if config.rerank.model:
            source = assembly.model_source("rerank", config.rerank)
            reranker = CrossEncoder(source, cache("reranks"), progress, config.rerank.batch_size)
        embedder = assembly.embedder_of(config, cache("embeddings"), progress)
        plan, warnings, cache_results = None, list(dataset.warnings), config.cache
        if dataset.corpus is None:
            cluster = stack.enter_context(assembly.connect(config.cluster, progress))
            target = Target.existing(cluster, config.index.name or "", config.index.id_field, config.index.vector_field)
        else:
            keep_first = config.dataset.repeated_ids == "keep_first"
            corpus_units = CorpusUnits(dataset.corpus, assembly.layout_of(config, searches), keep_first)
            survey = corpus_units.survey(cache("corpora", config.cache), progress)
            warnings += _corpus_warnings(config, dataset, corpus_units, survey, embedder)
            cluster = stack.enter_context(assembly.connect(config.cluster, progress))
            index = config.index
            plan = plan_index(
                cluster,
                corpus_units,
                survey,
                Embedding(embedder, config.embedding.fields, config.embedding.similarity),
                settings=index.settings,
                mappings=index.mappings,
                pipeline=index.pipeline,
                name=index.name,
            )
            if outside := [name for name in plan.definition.settings if name.endswith(("_path", "synonyms_set"))]:
                cache_results = False
                warnings.append(
                    f"index.settings.{outside[0]} names something outside the config, so results are not cached. "
                    "If it is used at index time, delete the index after changing it."
                )
            target = Target(plan.name, vectors=plan.definition.vectors, has_passages=has_passages(corpus_units, survey))
        queries = dataset.queries
        took: dict[str, float] = {}
        if dense := [search for search in searches if search.template.needs_vector]:
            if plan or "nearest" in dense[0].template.variables:
                vectors_of(target, dense[0].template)
            queries, took = with_query_vectors(
                queries, embedder, target.vectors.dimensions if target.vectors else None, progress
            )
            if (
                target.vectors
                and target.vectors.storage == EXACT
                and any(s.params.get("num_candidates") for s in dense)
            ):
                warnings.append("This engine scores every vector exactly, so num_candidates has no effect.")
        yield Prepared(
            config, options, dataset, whole.labels_fingerprint(), queries, took, searches, cluster, plan, target,
            reranker, baseline, cache("results", cache_results), warnings,
        )  # fmt: skip


def _options(config: Config) -> Options:
    return Options(
        require=config.gates.require,
        max_drop=config.gates.max_drop,
        test=config.metrics.test,
        segment_by=config.dataset.segment_by or None,
        weight_field=config.dataset.weight_field,
    )


def _render_all(searches: list[Search], queries: list[Query]) -> None:
    """A field that only the last query lacks should not cost hours of indexing first."""
    stand_in = Target("", vectors=VectorField(EXACT, 1))
    for search in searches:
        for query in queries if "query" in search.template.variables else queries[:1]:
            if query.vector or "vector" not in search.template.variables or "nearest" in search.template.variables:
                search.body(replace(query, vector=query.vector or [1.0]), stand_in)


def _baseline(config: Config, dataset: Dataset) -> ScoredRun | None:
    """Scored with this job's labels and measures, so that only the ranking differs."""
    if config.gates.baseline is None:
        return None
    reader = RunReader(config.gates.baseline)
    return score_run(reader, dataset.judgments, config.measures(), config.metrics.conventions(), keep_hits=True)


def _corpus_warnings(
    config: Config, dataset: Dataset, corpus_units: CorpusUnits, survey: Survey, embedder: Embedder | None
) -> list[str]:
    warnings = list(corpus_units.corpus.warnings)
    for group, chosen in (("embedding", config.embedding), ("rerank", config.rerank)):
        lacking = [name for name in chosen.fields if name.partition(".")[0] not in survey.fields]
        unusual = [name for name in lacking if name not in ("title", "text")]
        if chosen.model and not survey.has_passages and (unusual or lacking == chosen.fields):
            name = (unusual or lacking)[0]
            raise InputError(f"{group}.fields: no document has '{name}'. {did_you_mean(name, survey.fields)}")
    if survey.repeated:
        warnings.append(
            f"Kept only the first document of {counted(len(survey.repeated), 'repeated id')}: "
            f"{some_of(survey.repeated)}."
        )
    if embedder is None and 0 < survey.with_vector < survey.documents:
        warnings.append(
            f"Dense search cannot find the {counted(survey.documents - survey.with_vector, 'document')} with no vector."
        )
    if truth := dataset.judgments.spans:
        wanted = {span.path for spans in truth.values() for span in spans}
        paths, chunks = [], {}
        for _, record in corpus_units.corpus.read():
            paths.append(Span(record.id, 0, 0))
            if record.id in wanted:
                chunks[record.id] = [
                    Span(record.id, *cut) for cut in corpus_units.layout.cuts(record.fields["text"], record.id)
                ]
        warnings += unreachable_spans(truth, chunks, config.metrics.min_overlap)
        warnings += path_warnings(truth, {"": paths})
    return warnings


def field_warnings(prepared: Prepared, target: Target, built: bool) -> list[str]:
    """Fields that a template names and the index lacks. Before it is built, the plan tells what it will have."""
    plan = prepared.plan
    types = prepared.cluster.field_types(target.name) or {} if built else {}
    known = list(types)
    if plan is not None:
        if plan.pipeline and not built:
            return []  # It may add any field.
        # The built-in mappings declare title and text whether or not the corpus has them.
        hollow = {"title", "text"} - set(plan.survey.fields)
        if not built:
            top = [*plan.survey.fields, *plan.definition.mappings["properties"]]
            known = [*top, *(f"{name}.*" for name in top)]
        if "text" in hollow and not plan.pipeline:
            known = [name for name in known if name.partition(".")[0] not in hollow]
    warnings = []
    for search in prepared.searches if known else ():
        body, place = search.body(prepared.queries[0], target), search.template.place
        warnings += unknown_fields(body, known, place) + ranges_on_text(body, types, place)
    return warnings
