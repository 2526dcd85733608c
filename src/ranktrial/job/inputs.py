"""All that a job reads before it searches, checked so that a mistake costs no work."""

import os
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ranktrial.analysis.findings import ScoredRun
from ranktrial.analysis.gates import Owed, check_gates
from ranktrial.analysis.inputs import RunSource
from ranktrial.analysis.job_labels import QuerySet, check_against, readable_labels
from ranktrial.analysis.label_fit import finds_labelled, refuse_unrelated_ids
from ranktrial.analysis.options import Options
from ranktrial.analysis.scored_runs import score_run, task_for
from ranktrial.analysis.tasks import Task
from ranktrial.config.schema import Config, DatasetConfig, IndexConfig
from ranktrial.core.labels import Labels
from ranktrial.core.records import Query, as_list
from ranktrial.core.run import Run
from ranktrial.core.scale import Scale
from ranktrial.core.warnings import collecting
from ranktrial.datasets.corpus import CorpusChoices
from ranktrial.datasets.dataset import (
    Dataset,
    DatasetSource,
    beir_files,
    beir_source,
    collection_source,
    files_source,
    load_dataset,
    query_file,
    sample_source,
    span_source,
    table_source,
)
from ranktrial.datasets.folders import FolderFilter
from ranktrial.datasets.labels import ByModel, LoadedLabels, labels_fingerprint, load_labels
from ranktrial.datasets.scales import on_judges_scale
from ranktrial.datasets.span_files import SpanTexts
from ranktrial.errors import InputError, some_of
from ranktrial.formats.corpora import FieldMap
from ranktrial.formats.inputs import Reading, open_input
from ranktrial.formats.label_collector import LabelFile
from ranktrial.formats.labels import holds_labels
from ranktrial.retrieval.documents import CorpusDocuments
from ranktrial.runtime.files import fingerprint
from ranktrial.runtime.user_code import UserFunction, load_function
from ranktrial.runtime.work import SharedWork
from ranktrial.store.job_folder import read_any_queries, with_known_sources
from ranktrial.store.output_folder import outputs_among

if TYPE_CHECKING:
    from ranktrial.config.composer import Functions, PlannedJob


def source_of(data: DatasetConfig, index: IndexConfig, reading: Reading) -> DatasetSource:
    mapped = list(index.mappings.get("properties", ()))
    declared = mapped if index.resolved_definition else []
    field_map = FieldMap(data.id_field, data.fields, declared, mapped if data.detect_numbers else None)
    others = (data.questions, data.queries, *data.qrels, *data.model_qrels, index.resolved_definition)
    chosen = FolderFilter(data.include, data.exclude, [Path(name).resolve() for name in others if name], outputs_among)
    choices = CorpusChoices(field_map, chosen, data.encoding)
    source = {
        "sample": lambda: sample_source(choices),
        "beir": lambda: beir_source(Path(data.path or ""), data.split, choices, reading),
        "ir_datasets": lambda: collection_source(data.id or "", data.query_field, field_map),
        "files": lambda: files_source(as_list(data.corpus), [data.queries or ""], choices),
        "table": lambda: table_source(data.table or "", choices, reading),
        "spans": lambda: span_source(data.root, data.questions, choices),
    }["table" if data.table else data.kind or "files"]()
    return _with_named_files(source, data, reading)


def _with_named_files(source: DatasetSource, data: DatasetConfig, reading: Reading) -> DatasetSource:
    """Replace the source's labels and queries by dataset.qrels and dataset.queries, and add dataset.model_qrels."""
    has_own_labels = data.kind != "files" or data.table
    if data.qrels:
        kept = source.labels if data.kind == "spans" else list  # Ratings of chunks add to the questions.
        source = replace(source, labels=lambda: [*kept(), *map(with_known_sources, data.qrels)])
    if data.queries:
        queries = partial(query_file, data.queries, reading, read_any_queries)
        if data.qrels or has_own_labels:
            source = replace(source, queries=queries)
        elif not holds_labels(open_input(data.queries, data.encoding), reading):  # Otherwise it is read as labels.
            source = replace(source, queries=queries, labels=list)
    if data.model_qrels:
        own = source.labels if data.qrels or data.queries or has_own_labels else list
        source = replace(source, labels=lambda: [*own(), *map(ByModel, data.model_qrels)])
    return source


@dataclass(frozen=True)
class JobInputs:
    config: Config
    options: Options
    dataset: Dataset
    labels_fingerprint: str
    """The fingerprint of all the labels, whatever max_queries chose."""
    functions: "Functions"
    all_queries: list[Query]
    """The queries, including those that max_queries set aside, which a gate may still pick."""
    span_texts: SpanTexts
    shared: SharedWork
    baseline: ScoredRun | None = None
    """The run of gates.baseline, scored with this job's labels and measures so that only the ranking differs."""
    owed: Owed | None = None
    """The baseline's queries that this job must answer too."""

    @property
    def has_only_hits(self) -> bool:
        """Whether only the hits tell what a document says. A public collection may take hours to fetch."""
        has_corpus = self.dataset.corpus is not None and self.config.dataset.kind != "ir_datasets"
        return not (self.config.search.uses_engine or has_corpus or self.task.hits_are_spans)

    @property
    def keeps_documents(self) -> bool:
        """Whether the job keeps its first hits' documents, for a judge now or for people later."""
        return self.config.judge.is_chosen or self.has_only_hits

    @property
    def task(self) -> Task:
        loaded = LoadedLabels(self.dataset.labels, {}, self.dataset.label_inputs)
        return task_for(loaded, self.options, texts=self.span_texts)

    def with_labels(self, added: LabelFile) -> "JobInputs":
        dataset, known = self.dataset, self.dataset.labels
        added = on_judges_scale(added, Scale.declared(self.config.dataset.scale), known)
        merged = load_labels([LabelFile(known), added], reading=Reading(conflicts="last"))
        asked = {query.id for query in dataset.queries}
        labels = merged.labels.without(set(added.labels.qrels) - asked - set(known.qrels))
        inputs = replace(
            self,
            dataset=replace(dataset, labels=labels, label_inputs=[*dataset.label_inputs, added.origin]),
            labels_fingerprint=fingerprint(self.labels_fingerprint, added.labels.qrels, added.labels.sources),
        )
        return _with_baseline(inputs, merged.labels)

    def check_ids(self, run: Run, indexed: Collection[str]) -> None:
        """Refuse hits whose ids have nothing to do with the labels'. `indexed` are some ids that the engine has."""
        if self.baseline and finds_labelled(self.baseline.scores):
            return
        corpus = None if self.has_only_hits else self.dataset.corpus

        def in_corpus(ids: list[str]) -> Collection[str]:
            if self.config.search.uses_engine:
                return indexed
            return CorpusDocuments(corpus.read_quietly).titles(ids) if corpus else ()

        refuse_unrelated_ids((block.docs.as_list() for block in run.in_blocks()), self.dataset.labels, in_corpus)

    def function(self, key: str, name: str, adapt: Callable[[Any], Any] | None = None) -> UserFunction:
        """Return the function that was passed from Python for this config key, or else the one that `name` imports."""
        if key in self.functions:
            return UserFunction(key, name, self.functions[key])
        return load_function(key, name, adapt)


def read_inputs(job: "PlannedJob") -> JobInputs:
    config = job.config
    data, options = config.dataset, config.options()
    whole, labels_hash = job.shared.once("dataset", _dataset_key(config), partial(_read_dataset, config))
    dataset = whole.first(data.max_queries).with_exclusions(data.exclude_self)
    options.slicing.refuse_ambiguous_weights(whole.queries)
    options.slicing.check(whole.queries)
    labelled = config.judge.is_chosen or not dataset.labels.is_empty
    if labelled:
        config.check_cutoffs()
    check_gates(options, whole.queries, labelled, compares=config.gates.baseline is not None)
    if config.gates.baseline is not None and labelled:
        options = options.changed(max_drop=options.chosen["max_drop"] or 0.0)
    texts = SpanTexts(dataset.span_files, options.chosen["tokenizer"])
    inputs = JobInputs(config, options, dataset, labels_hash, job.functions, whole.queries, texts, job.shared)
    inputs = _with_baseline(inputs, whole.labels)
    if labelled:
        inputs.task.check_measures()
    return inputs


def _read_dataset(config: Config) -> tuple[Dataset, str]:
    """Return the dataset and the fingerprint of its labels."""
    reading = replace(config.dataset.reading, awaits_ratings=bool(config.judge.function))
    whole = load_dataset(source_of(config.dataset, config.index, reading), reading, _reads_corpus(config))
    return whole, labels_fingerprint(whole.labels)


def _dataset_key(config: Config) -> str:
    """Return all that reading the dataset depends on, so that a changed file, as with new labels, is read again."""
    data, index = config.dataset, config.index
    named = (data.questions, data.queries, data.root, data.table, *as_list(data.corpus), *data.qrels, *data.model_qrels)
    parts = ("corpus", "queries", "qrels") if data.path else ()
    of_beir = (path for part in parts for path in beir_files(Path(data.path or ""), part, data.split))
    files = list(map(str, filter(None, [*named, *of_beir])))
    changed = [(status.st_mtime_ns, status.st_size) for status in map(os.stat, filter(os.path.isfile, files))]
    declared = [index.resolved_definition, list(index.mappings.get("properties", ()))]
    return fingerprint(data.model_dump_json(), changed, declared, _reads_corpus(config), bool(config.judge.function))


def _with_baseline(inputs: JobInputs, labels: Labels) -> JobInputs:
    if inputs.config.gates.baseline is None:
        return inputs
    dataset = inputs.dataset
    known = {query.id: query for query in inputs.all_queries} if inputs.task.hits_are_spans else {}
    loaded = LoadedLabels(labels, known, dataset.label_inputs, span_files=dataset.span_files)
    with collecting() as warnings:
        stored = RunSource(inputs.config.gates.baseline, reading=inputs.config.dataset.reading)
    if stored.job:
        check_against(stored.job, QuerySet("this job", inputs.all_queries, labels))
    with collecting(warnings) as warnings:
        baseline = score_run(stored, loaded, inputs.options, keep_hits=True)
    asked = [query.id for query in dataset.queries]
    if baseline.scores.asked.keys().isdisjoint(asked):
        raise InputError(
            f"gates.baseline shares no query with this job: it has {some_of(baseline.scores.asked, 3)}, "
            f"the job {some_of(asked, 3)}. Run both on the same queries."
        )
    set_aside = {query.id for query in inputs.all_queries}.difference(asked)
    counted = dict.fromkeys([*baseline.scores.qids, *_baseline_qids(stored)])
    owed = Owed([qid for qid in counted if qid not in set_aside], set_aside)
    return replace(inputs, baseline=replace(baseline, warnings=warnings), owed=owed)


def _baseline_qids(baseline: RunSource) -> list[str]:
    """Return the queries that counted by the baseline job's own labels.

    Where one file holds both queries and labels and is cut short, only these show that queries were lost.
    """
    if baseline.job is None:
        return []
    positive = set(readable_labels(baseline.job).positive_qids())
    return [query.id for query in baseline.job.queries if query.id in positive]


def _reads_corpus(config: Config) -> bool:
    """Return whether the job reads its corpus. With no search on the engine, it is only for titles and texts."""
    data = config.dataset
    if config.search.uses_engine:
        return config.builds_index
    if data.kind == "beir":
        return bool(beir_files(Path(data.path or ""), "corpus", data.split))
    return data.has_corpus
