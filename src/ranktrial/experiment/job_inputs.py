"""All that a job reads before it searches, checked so that a mistake costs no work."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from ranktrial.analysis.findings import ScoredRun
from ranktrial.analysis.gating import Owed, check_gates
from ranktrial.analysis.options import Options
from ranktrial.analysis.reworded import reworded
from ranktrial.analysis.run_source import RunSource
from ranktrial.analysis.scored_runs import Scorer, score_run, scorer_for
from ranktrial.config.composer import Functions, Job
from ranktrial.config.schema import Config
from ranktrial.core.records import Query
from ranktrial.datasets.corpus import FolderFilter
from ranktrial.datasets.dataset import Dataset, labels_fingerprint, load_dataset
from ranktrial.datasets.sources import (
    DatasetSource,
    beir_source,
    collection_source,
    files_source,
    query_file,
    sample_source,
    span_source,
)
from ranktrial.errors import InputError, some_of
from ranktrial.formats.corpora.corpus_files import FieldMap
from ranktrial.formats.labels.labelled_queries import holds_labels
from ranktrial.formats.text.text_file import TextFile
from ranktrial.runtime.user_code import UserFunction, load_function
from ranktrial.store.job_folder import read_any_queries
from ranktrial.store.own_files import outputs_among


@dataclass(frozen=True)
class JobInputs:
    config: Config
    options: Options
    dataset: Dataset
    labels_fingerprint: str
    """Of all the labels, whatever max_queries chose."""
    baseline: ScoredRun | None
    """Scored with this job's labels and measures, so that only the ranking differs."""
    owed: Owed | None
    functions: Functions
    baseline_titles: dict[str, str]
    all_queries: list[Query]
    """With those that max_queries set aside, which a gate may still pick."""

    def function(self, key: str, name: str) -> UserFunction:
        return UserFunction(key, name, self.functions[key]) if key in self.functions else load_function(key, name)

    def scorer(self) -> Scorer:
        return scorer_for(self.dataset.labels, self.config.measures(), self.options.conventions(), keep_hits=True)


def read_inputs(job: Job) -> JobInputs:
    config = job.config
    data, options = config.dataset, config.options()
    whole = load_dataset(_source_of(config), data.query_param, data.conflicts, _reads_corpus(config))
    dataset = whole.first(data.max_queries).with_exclusions(data.exclude_self)
    options.slicing.check(whole.queries)
    labelled = not dataset.labels.is_empty
    if labelled:
        config.check_cutoffs()
    check_gates(options, whole.queries, labelled, compares=config.gates.baseline is not None)
    baseline, owed, titles = None, None, {}
    if config.gates.baseline is not None:
        options = replace(options, max_drop=options.max_drop or 0.0) if labelled else options
        stored = RunSource(config.gates.baseline)
        baseline = score_run(stored, whole.labels, options, keep_hits=True)
        if stored.job:
            titles = stored.job.details.titles
            dataset = replace(dataset, warnings=(*dataset.warnings, *reworded(stored.job, dataset.queries, "this job")))
        set_aside = {query.id for query in whole.queries} - {query.id for query in dataset.queries}
        counted = dict.fromkeys([*baseline.scores.qids, *_once_counted(stored)])
        owed = Owed([qid for qid in counted if qid not in set_aside], set_aside)
        if baseline.scores.asked.keys().isdisjoint(query.id for query in dataset.queries):
            raise InputError(
                f"gates.baseline shares no query with this job: it has {some_of(baseline.scores.asked, 3)}, "
                f"the job {some_of((query.id for query in dataset.queries), 3)}. Run both on the same queries."
            )
    fingerprint = labels_fingerprint(whole.labels)
    inputs = JobInputs(config, options, dataset, fingerprint, baseline, owed, job.functions, titles, whole.queries)
    inputs.scorer()  # It refuses measures that these labels cannot give.
    return inputs


def _once_counted(baseline: RunSource) -> list[str]:
    """By a job's own labels. A file that holds both queries and labels loses both when it is cut short."""
    with suppress(InputError):  # Its labels are damaged, and this job has its own.
        if job := baseline.job:
            positive = set(job.labels.labels.positive_qids())
            return [query.id for query in job.queries if query.id in positive]
    return []


def _reads_corpus(config: Config) -> bool:
    """With no search on the engine, it is there only for titles and texts."""
    data = config.dataset
    if config.search.uses_engine:
        return config.builds_index
    if data.kind == "beir":
        return any(Path(data.path or "").glob("corpus.jsonl*"))
    return data.kind != "files" or data.corpus is not None


def _source_of(config: Config) -> DatasetSource:
    data, index = config.dataset, config.index
    declared = list(index.mappings.get("properties", ())) if index.resolved_definition else []
    field_map = FieldMap(data.id_field, data.fields, declared)
    label_files = [Path(name).resolve() for name in (data.questions, data.queries, *data.qrels) if name]
    chosen = FolderFilter(data.include, data.exclude, label_files, outputs_among)
    source = {
        "sample": lambda: sample_source(field_map),
        "beir": lambda: beir_source(Path(data.path or ""), data.split, field_map),
        "ir_datasets": lambda: collection_source(data.id or "", data.query_field, field_map),
        "files": lambda: files_source(Path(data.corpus or ""), [data.queries or ""], field_map, chosen),
        "spans": lambda: span_source(data.root, data.questions, chosen),
    }[data.kind or "files"]()
    if data.qrels:
        source = replace(source, labels=lambda: data.qrels)
    if data.queries and (data.qrels or data.kind != "files"):
        source = replace(source, queries=partial(query_file, data.queries, read_any_queries))
    elif data.queries and not holds_labels(TextFile(data.queries)):
        source = replace(source, queries=partial(query_file, data.queries, read_any_queries), labels=list)
    return source
