"""A job whose searches are done, and how it is scored and written to its folder.

It is scored apart from its searches, since a judge may first add to its labels. A sweep's second process imports
this module, so it loads neither Hydra nor the engine's client.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ranktrial.analysis.compare import comparison_findings, evaluation_findings
from ranktrial.analysis.findings import SHOWN_HITS, Findings, ScoredRun, ShownFields
from ranktrial.analysis.gates import with_gates
from ranktrial.analysis.inputs import RunSource
from ranktrial.analysis.next_steps import Invocation, with_next_steps
from ranktrial.analysis.options import DEFAULT_SPAN_MEASURES, Options
from ranktrial.comparison.behaviour import behaviour_of
from ranktrial.config.trees import as_yaml, saved_form
from ranktrial.core.job_facts import JobFacts
from ranktrial.core.records import Input
from ranktrial.core.run import Run
from ranktrial.core.scores import Scores
from ranktrial.core.warnings import collecting, quietly
from ranktrial.datasets.labels import LoadedLabels
from ranktrial.job.inputs import JobInputs
from ranktrial.options import DropGateOptions, GateOptions, JobSettings, declared
from ranktrial.reports.output import add_report
from ranktrial.retrieval.documents import Documents
from ranktrial.retrieval.searcher import Retrieved
from ranktrial.store.file_names import BASELINE_FOLDER, RUN_FILE
from ranktrial.store.job_folder import JobContents, add_job
from ranktrial.store.output_folder import OutputFolder
from ranktrial.store.schemas import JobDetails, JobRecord


@dataclass(frozen=True)
class SearchedJob:
    """A job whose searches are done, with all that is needed to score and save it."""

    name: str
    inputs: JobInputs
    retrieved: Retrieved
    facts: JobFacts
    titles: dict[str, str]
    documents: Documents
    """The documents of its first hits and of its baseline's, if the job keeps them."""
    rerankers: list[str]
    fields: ShownFields
    warnings: Sequence[str] = ()
    """Its warnings so far, since it may be finished on another thread or in another process."""

    def portable(self) -> "SearchedJob":
        """Return the job without what cannot be pickled, none of which is needed to finish it."""
        dataset = replace(self.inputs.dataset, corpus=None)
        return replace(self, inputs=replace(self.inputs, functions={}, dataset=dataset))


@quietly()
def first_hits(inputs: JobInputs, run: Run) -> list[Run]:
    """Return the hits to judge: the job's own and, for a judge, its baseline's on the same queries."""
    config, depth = inputs.config, inputs.config.judge.depth
    if config.gates.baseline is None or not config.judge.is_chosen:
        return [run.cut(depth)]
    baseline, asked = RunSource(config.gates.baseline, reading=config.dataset.reading), set(run.qids)
    blocks = baseline.map(lambda block: block.hits(depth))
    theirs = {qid: hits for block in blocks for qid, hits in block.items() if qid in asked}
    return [run.cut(depth), Run.from_hits(theirs)]


@dataclass(frozen=True)
class FinishedJob:
    folder: Path
    findings: Findings
    against_baseline: Findings | None
    """The comparison with gates.baseline, if that is set."""
    bare_scores: Scores
    """The scores as the scorer gave them, which save a sweep from scoring the job again."""


def bare_scores_of(searched: SearchedJob, output: OutputFolder) -> Scores:
    """Finish a sweep's job and return its scores. In a sweep, importing Polars pays even on small runs."""
    retrieved = replace(searched.retrieved, run=searched.retrieved.run.in_columns())
    return finish_job(replace(searched, retrieved=retrieved), output).bare_scores


def finish_job(searched: SearchedJob, output: OutputFolder) -> FinishedJob:
    return _write(_assess(searched, output.path), searched, output)


def _assess(searched: SearchedJob, folder: Path) -> FinishedJob:
    name, inputs, retrieved = searched.name, searched.inputs, searched.retrieved
    dataset, options = inputs.dataset, inputs.options
    with collecting(searched.warnings) as warnings:
        bare, spans = inputs.task.score_searched(retrieved.run)
    run = ScoredRun(
        replace(bare, depth=inputs.config.depth),
        Input(str(folder / RUN_FILE)),
        searched.facts,
        retrieved.requests,
        milliseconds=retrieved.milliseconds,
        place=str(folder),
        rerankers=searched.rerankers,
        job_name=name,
        config_yaml=as_yaml(saved_form(inputs.config)),
        titles=searched.titles,
        fields=searched.fields,
        spans=spans,
        warnings=warnings,
    )
    queries = {query.id: query for query in inputs.all_queries}
    loaded = LoadedLabels(dataset.labels, queries, dataset.label_inputs, listed=[query.id for query in dataset.queries])
    alone = options if inputs.baseline is None else options.without_gates()
    with collecting():
        findings = replace(evaluation_findings(name, run, loaded, alone), titles=searched.titles).with_warnings()
    if inputs.baseline is None:
        return FinishedJob(folder, findings, None, bare)
    runs = {"baseline": inputs.baseline, "this job": run}
    with collecting():
        compared = comparison_findings("compare", runs, "baseline", loaded, options)
        compared = with_next_steps(compared, Invocation(None, _options_to_repeat(inputs)))
        compared = with_gates(compared, options, inputs.owed).with_warnings()
    gates = [replace(gate, run_name=name) for gate in compared.gates]
    # Python and sweeps see only the job's own warnings, so those about its overlap with the baseline are repeated.
    with collecting(findings.messages):
        scores = {role: scored.scores for role, scored in runs.items()}
        behaviour_of(scores, "baseline", queries, loaded.listed, options.slicing)
        findings = replace(findings, gates=gates).with_warnings()
    titles = inputs.baseline.titles | searched.titles
    return FinishedJob(folder, findings, replace(compared, gates=gates, titles=titles), bare)


def _settings_of(inputs: JobInputs) -> JobSettings:
    return inputs.options.settings(map(str, inputs.config.measures()))


def _options_to_repeat(inputs: JobInputs) -> Options:
    """Return what `compare` needs to repeat a job's gates. It takes the other settings from the first job folder."""
    with quietly():
        baseline = RunSource(inputs.config.gates.baseline, reading=inputs.config.dataset.reading).job
    own = _settings_of(inputs)
    theirs = baseline.record.settings if baseline else own
    differing = [name for name, value in own.items() if value != theirs.get(name)]
    # compare would fail a drop gate for the queries that max_queries left out.
    gates = GateOptions if inputs.owed and inputs.owed.set_aside else DropGateOptions
    return Options(**inputs.options.values([*declared(gates), *differing]))


def _write(finished: FinishedJob, searched: SearchedJob, output: OutputFolder) -> FinishedJob:
    findings, inputs, dataset = finished.findings, searched.inputs, searched.inputs.dataset
    [(name, scored)] = findings.runs.items()
    record = JobRecord(
        _settings_of(inputs),
        searched.facts,
        findings.gates,
        findings.messages,
        spans=inputs.task.hits_are_spans,
        label_files=[file.path for file in dataset.label_inputs],
        rerankers=scored.rerankers,
        name=inputs.config.name,
    )
    # A budget may take any number of hits. The default one keeps the ten that evaluate-spans and Moulinette accept.
    measures = inputs.config.measures()
    has_own_budget = any(measure.budget and str(measure) not in DEFAULT_SPAN_MEASURES for measure in measures)
    span_depth = max(
        SHOWN_HITS, inputs.config.depth if has_own_budget else 0, *(measure.k or 0 for measure in measures)
    )
    span_texts = scored.spans.texts if scored.spans else {}
    details = JobDetails(
        findings.titles, scored.requests, {}, scored.milliseconds, span_texts, inputs.span_texts.tokens, scored.fields
    )
    run, documents = searched.retrieved.run, searched.documents
    contents = JobContents(scored.config_yaml, dataset.queries, dataset.labels, run, span_depth, documents, details)
    with output.files() as files:
        source = replace(scored.source, sha256=add_job(files, record, contents).checksums[RUN_FILE])
        findings = replace(findings, runs={name: replace(scored, source=source)})
        if finished.against_baseline is not None:
            add_report(files, finished.against_baseline, Path(BASELINE_FOLDER))
        add_report(files, findings)
    return replace(finished, findings=findings)
