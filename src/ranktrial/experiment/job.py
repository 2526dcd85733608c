"""One config to one job folder."""

import importlib.metadata
import platform
import time
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np

from ranktrial.analysis.assessment import comparison_findings, evaluation_findings
from ranktrial.analysis.findings import SHOWN_HITS, Findings, Input, ScoredRun
from ranktrial.analysis.scored_runs import LoadedLabels, scorer_for
from ranktrial.backends.elastic.cluster import Cluster
from ranktrial.backends.elastic.engine_searcher import Retrieved, Retriever
from ranktrial.backends.elastic.index_documents import DocumentStore
from ranktrial.backends.elastic.indexing.builder import BuiltIndex, IndexBuilder
from ranktrial.backends.elastic.target import Target
from ranktrial.config.composer import Job
from ranktrial.core.records import Json
from ranktrial.datasets.unreachable import absent_documents, relevant_ids
from ranktrial.errors import EngineError
from ranktrial.experiment.job_folder import check_inputs_are_safe, write_job
from ranktrial.experiment.preparing import Prepared, field_warnings, prepare
from ranktrial.reports.report_files import remove_own_junit
from ranktrial.retrieval.stages import fused, reranked
from ranktrial.runtime.home import ranktrial_home
from ranktrial.runtime.progress import Progress
from ranktrial.store.job_folder import RUN_FILE
from ranktrial.store.output_folder import output_folder

_LIBRARIES = ("ranktrial", "elastic-transport", "hydra-core", "ir_datasets", "jinja2")


@dataclass(frozen=True)
class FinishedJob:
    folder: Path
    findings: Findings
    against_baseline: Findings | None
    """With gates.baseline."""


def run_job(job: Job, progress: Progress, folder: Path | None = None) -> FinishedJob:
    config = job.config
    chosen = folder or config.output_dir
    if chosen is not None:
        check_inputs_are_safe(config, output_folder(chosen))
        remove_own_junit(output_folder(chosen))
    begun = time.perf_counter()
    with prepare(config, progress) as prepared:
        started = time.perf_counter()
        built, target = _index(prepared, progress)
        indexed = time.perf_counter()
        warnings = [
            *prepared.warnings,
            *(built.warnings if built else ()),
            *field_warnings(prepared, target, built=True),
        ]
        store = DocumentStore(prepared.cluster, target)
        retrieved = _retrieve(prepared, target, store, progress)
        seconds = {
            "preparing": started - begun,
            "indexing": indexed - started,
            "retrieval": time.perf_counter() - indexed,
        }
        _check_same_index(prepared.cluster, target)
        judgments = prepared.dataset.judgments
        scorer = scorer_for(judgments, config.measures(), config.metrics.conventions(), keep_hits=True)
        scores = scorer.finish([scorer.judge(retrieved.run)], asked_is_known=True)
        relevant = relevant_ids(judgments.qrels)
        shown = [doc for judged in scores.lists.values() for doc in judged.top[:SHOWN_HITS]]
        titles = store.titles(dict.fromkeys([*shown, *relevant]))
        warnings += absent_documents(relevant, titles, "dataset.id_field" if built else "index.id_field")
        facts = _facts(prepared, built, target, retrieved, seconds)
    folder = output_folder(chosen)
    scores = replace(scores, warnings=tuple(dict.fromkeys([*warnings, *retrieved.warnings, *scores.warnings])))
    run = ScoredRun(scores, Input(str(folder / RUN_FILE)), facts, retrieved.requests)
    sources = [Input(*source) for source in prepared.dataset.label_sources.items()]
    labels = LoadedLabels(judgments, sources, {query.id: query for query in prepared.queries})
    findings = replace(evaluation_findings(job.name, run, labels, prepared.options), titles=titles)
    comparison = None
    if prepared.baseline is not None:
        options = replace(prepared.options, require=(), max_drop=config.gates.max_drop or 0.0)
        runs = {"baseline": prepared.baseline, "this job": run}
        comparison = replace(comparison_findings("compare", runs, "baseline", labels, options), titles=titles)
        findings = replace(findings, gates=findings.gates + [replace(g, run_name=job.name) for g in comparison.gates])
        comparison = replace(comparison, gates=findings.gates)
    return FinishedJob(folder, write_job(folder, config, retrieved.run, findings, comparison), comparison)


def _index(prepared: Prepared, progress: Progress) -> tuple[BuiltIndex | None, Target]:
    if prepared.plan is None:
        return None, prepared.target
    max_rejected = prepared.config.index.max_rejected
    built = IndexBuilder(prepared.cluster, prepared.plan, ranktrial_home(), progress, max_rejected).ensure()
    return built, Target.own(built.state, prepared.plan.definition.vectors, prepared.target.has_passages)


def _retrieve(prepared: Prepared, target: Target, store: DocumentStore, progress: Progress) -> Retrieved:
    config, queries = prepared.config, prepared.queries
    retriever = Retriever(prepared.cluster, target, prepared.results, progress, config.dataset.exclude_self)
    parts = [retriever.retrieve(search, queries) for search in prepared.searches]
    retrieved = fused(parts, config.search.fusion_rule(), config.depth) if len(parts) > 1 else parts[0]
    if prepared.reranker is None:
        return retrieved
    return reranked(
        retrieved, queries, prepared.reranker, store, progress, top_n=config.rerank.top_n, fields=config.rerank.fields
    )


def _check_same_index(cluster: Cluster, target: Target) -> None:
    if target.uuid is not None and [index.uuid for index in cluster.describe(target.name)] != [target.uuid]:
        raise EngineError(
            f"The index {target.name} was deleted or rebuilt while it was searched, so nothing was scored. "
            "Run again; jobs that run at once must not share an index.name."
        )


def _facts(prepared: Prepared, built: BuiltIndex | None, target: Target, retrieved: Retrieved, seconds: Json) -> Json:
    cluster, plan, dataset = prepared.cluster, prepared.plan, prepared.dataset
    stats = cluster.stats(target.name)
    dense = None
    if templates := [search.template for search in prepared.searches if search.template.needs_vector]:
        built_in = target.vectors and any("nearest" in template.variables for template in templates)
        dense = target.vectors.description if target.vectors and built_in else "the template's own vector query"
    corpus = {dataset.corpus.name: dataset.corpus.sha256} if dataset.corpus and dataset.corpus.sha256 else {}
    return {
        "index": {
            "name": target.name,
            "documents": plan.survey.documents if plan else cluster.count(target.name),
            "passages": plan.survey.units if plan and plan.survey.units != plan.survey.documents else None,
            "reused": built is None or built.reused,
            "checkpoint": built and str(built.checkpoint),
            "size_bytes": stats and stats.size_bytes,
        },
        "search": {"depth": prepared.config.depth, "dense": dense},
        "latency": _latency(prepared, retrieved),
        "provenance": {
            "engine": asdict(cluster.info),
            "versions": {"python": platform.python_version(), **{n: importlib.metadata.version(n) for n in _LIBRARIES}},
            "fingerprints": {
                "index": plan and plan.fingerprint,
                "corpus": plan and plan.survey.digest,
                "labels": prepared.labels_fingerprint,
            },
            "input_sha256": corpus | dataset.other_sources,
            "seconds": seconds,
        },
    }


def _latency(prepared: Prepared, retrieved: Retrieved) -> Json:
    embedding = prepared.embedding_milliseconds
    took = np.array([spent + embedding.get(qid, 0) for qid, spent in retrieved.milliseconds.items()])
    searches = "each query's search" if len(prepared.searches) == 1 else "each query's searches, added up"
    timed = f"the engine's own time (took) for {searches}, with {prepared.cluster.client.concurrency} running at once"
    timed += ", plus its share of a batch of embeddings" if embedding else ""
    timed += ", plus reranking" if prepared.reranker else ""
    return {
        "p50_ms": float(np.percentile(took, 50)),
        "p95_ms": float(np.percentile(took, 95)),
        "mean_ms": float(took.mean()),
        "timed": timed,
        "queries": len(took),
        "cached": len(retrieved.cached),
    }
