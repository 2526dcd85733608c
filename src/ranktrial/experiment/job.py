"""One config to one job folder."""

from contextlib import chdir
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path

from ranktrial.analysis.assessment import comparison_findings, evaluation_findings
from ranktrial.analysis.findings import SHOWN_HITS, Findings, ScoredRun
from ranktrial.analysis.scored_runs import shown_ids
from ranktrial.config.composer import Job
from ranktrial.config.trees import as_yaml, saved_form
from ranktrial.core.job_facts import Fingerprints, JobFacts, Provenance, SearchFacts
from ranktrial.core.records import Input
from ranktrial.core.scores import Scores
from ranktrial.datasets.label_loader import LoadedLabels
from ranktrial.datasets.unreachable import absent_documents
from ranktrial.experiment import job_backend
from ranktrial.experiment.backend import Backend, OpenBackend
from ranktrial.experiment.job_inputs import JobInputs, read_inputs
from ranktrial.experiment.models import idle_model_warnings, open_reranker
from ranktrial.experiment.pipeline import searcher_of, with_rewrites
from ranktrial.reports.report_files import add_report
from ranktrial.retrieval.searcher import Retrieved
from ranktrial.runtime.git import working_commit
from ranktrial.runtime.journal import Journal
from ranktrial.runtime.progress import Progress
from ranktrial.runtime.stopwatch import Stopwatch
from ranktrial.runtime.versions import versions
from ranktrial.store.file_names import BASELINE_FOLDER, RUN_FILE
from ranktrial.store.job_folder import JobContents, add_job
from ranktrial.store.output_folder import OutputFolder
from ranktrial.store.schemas import JobRecord


@dataclass(frozen=True)
class FinishedJob:
    folder: Path
    findings: Findings
    against_baseline: Findings | None
    """With gates.baseline."""


@dataclass(frozen=True)
class _Searched:
    retrieved: Retrieved
    scores: Scores
    titles: dict[str, str]
    facts: JobFacts


def run_job(
    job: Job, progress: Progress, folder: Path | None = None, open_backend: OpenBackend = job_backend.open_backend
) -> FinishedJob:
    config, clock = job.config, Stopwatch()
    started, (commit, dirty) = datetime.now(UTC).isoformat(timespec="milliseconds"), working_commit()
    output = OutputFolder(folder or config.output_dir, job.inputs)
    output.clear_for_job(spans=config.dataset.kind == "spans")
    inputs = read_inputs(job)
    for warning in () if job.shares_vectors else idle_model_warnings(config):
        progress.note(f"warning: {warning}")  # Now, since embedding may take hours.
        job = replace(job, warnings=[*job.warnings, warning])
    with Journal(progress, config.cache) as journal:
        # A user's function may change the working directory, which output_dir starts from.
        with chdir(Path.cwd()), open_reranker(inputs, progress) as reranker:
            as_sent, rewrites = with_rewrites(inputs, journal)
            with open_backend(as_sent, progress, journal) as backend:
                clock.lap("preparing")
                backend.build()
                clock.lap("indexing")
                searcher = searcher_of(config, backend, rewrites, reranker, journal)
                retrieved = searcher.search(inputs.dataset.queries, config.depth)
                clock.lap("retrieval")
                job = replace(job, warnings=[*job.warnings, *journal.warnings])
                searched = _score(job, inputs, backend, retrieved, clock)
        provenance = replace(searched.facts.provenance, time=started, git_commit=commit, git_dirty=dirty)
        searched = replace(searched, facts=replace(searched.facts, provenance=provenance))
        finished = _assess(job.name, inputs, searched, output.path)
        return _write(finished, inputs, searched, output)


def _score(job: Job, inputs: JobInputs, backend: Backend, retrieved: Retrieved, clock: Stopwatch) -> _Searched:
    dataset, scorer, system = inputs.dataset, inputs.scorer(), backend.facts()
    scores = replace(scorer.finish([scorer.judge(retrieved.run)], asked_is_known=True), depth=job.config.depth)
    titles = backend.titles(shown := shown_ids([scores], dataset.labels))
    absent = absent_documents(dataset.labels.relevant_ids(), titles, backend.id_setting) if backend.id_setting else []
    titles |= retrieved.titles_of(doc for doc in shown if not titles.get(doc))
    scores = scores.warned([*job.warnings, *dataset.warnings, *absent, *system.warnings, *retrieved.warnings])
    files = [dataset.corpus and Input(dataset.corpus.name, dataset.corpus.sha256), dataset.query_input]
    provenance = Provenance(
        system.engine,
        versions(),
        Fingerprints(
            system.index_fingerprint,
            system.corpus_fingerprint,
            inputs.labels_fingerprint,
            dataset.identity,
            dataset.corpus.sha256 if dataset.corpus else None,
        ),
        {file.path: file.sha256 for file in files if file and file.sha256},
        clock.seconds,
    )
    facts = JobFacts(system.index, SearchFacts(job.config.depth, system.dense), retrieved.latency(), provenance)
    return _Searched(retrieved, scores, titles, facts)


def _assess(name: str, inputs: JobInputs, searched: _Searched, folder: Path) -> FinishedJob:
    dataset, options, retrieved = inputs.dataset, inputs.options, searched.retrieved
    run = ScoredRun(searched.scores, Input(str(folder / RUN_FILE)), searched.facts, retrieved.requests)
    run = replace(run, milliseconds=retrieved.milliseconds, place=str(folder))
    queries = {query.id: query for query in inputs.all_queries}
    loaded = LoadedLabels(dataset.labels, queries, dataset.label_inputs, listed=[query.id for query in dataset.queries])
    alone = options if inputs.baseline is None else options.without_gates()
    findings = replace(evaluation_findings(name, run, loaded, alone), titles=searched.titles)
    if inputs.baseline is None:
        return FinishedJob(folder, findings, None)
    runs = {"baseline": inputs.baseline, "this job": run}
    compared = comparison_findings("compare", runs, "baseline", loaded, options, owed=inputs.owed)
    gates = [replace(gate, run_name=name) for gate in compared.gates]
    # Python and sweeps see only the job's own warnings.
    warnings = list(dict.fromkeys([*findings.warnings, *compared.behaviour.warnings]))
    titles = inputs.baseline_titles | searched.titles
    return FinishedJob(
        folder, replace(findings, gates=gates, warnings=warnings), replace(compared, gates=gates, titles=titles)
    )


def _write(finished: FinishedJob, inputs: JobInputs, searched: _Searched, output: OutputFolder) -> FinishedJob:
    findings, dataset = finished.findings, inputs.dataset
    [(name, scored)] = findings.runs.items()
    record = JobRecord(
        inputs.options.settings(map(str, inputs.config.measures())),
        searched.facts,
        findings.gates,
        findings.warnings,
        spans=dataset.labels.spans is not None,
        label_files=[file.path for file in dataset.label_inputs],
    )
    span_depth = max(SHOWN_HITS, *(measure.k or 0 for measure in inputs.config.measures()))
    config_yaml = as_yaml(saved_form(inputs.config))
    contents = JobContents(
        config_yaml,
        dataset.queries,
        dataset.labels,
        searched.retrieved.run,
        findings.titles,
        scored.requests,
        scored.milliseconds,
        span_depth,
    )
    with output.files() as files:
        source = replace(scored.source, sha256=add_job(files, record, contents).checksums[RUN_FILE])
        findings = replace(findings, runs={name: replace(scored, source=source)})
        if finished.against_baseline is not None:
            add_report(files, finished.against_baseline, Path(BASELINE_FOLDER))
        add_report(files, findings)
    return replace(finished, findings=findings)
