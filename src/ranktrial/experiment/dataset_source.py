"""Finds where a job's corpus, queries and labels come from, by the config's dataset group."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from ranktrial.config.schema import DatasetConfig, IndexConfig
from ranktrial.core.json_values import as_list
from ranktrial.datasets.file_corpus import CorpusChoices
from ranktrial.datasets.file_groups import FolderFilter
from ranktrial.datasets.label_loader import ByModel
from ranktrial.datasets.sources import (
    DatasetSource,
    beir_source,
    collection_source,
    files_source,
    query_file,
    sample_source,
    span_source,
)
from ranktrial.formats.corpora.field_map import FieldMap
from ranktrial.formats.labels.labelled_queries import holds_labels
from ranktrial.formats.text.inputs import open_input
from ranktrial.store.job_folder import read_any_queries, with_known_sources
from ranktrial.store.own_files import outputs_among


def source_of(data: DatasetConfig, index: IndexConfig) -> DatasetSource:
    """Return the source of the dataset that the config describes."""
    declared = list(index.mappings.get("properties", ())) if index.resolved_definition else []
    field_map = FieldMap(data.id_field, data.fields, declared)
    others = (data.questions, data.queries, *data.qrels, *data.model_qrels, index.resolved_definition)
    chosen = FolderFilter(data.include, data.exclude, [Path(name).resolve() for name in others if name], outputs_among)
    choices, reading = CorpusChoices(field_map, chosen, data.encoding), data.reading
    source = {
        "sample": lambda: sample_source(choices),
        "beir": lambda: beir_source(Path(data.path or ""), data.split, choices, reading),
        "ir_datasets": lambda: collection_source(data.id or "", data.query_field, field_map),
        "files": lambda: files_source(as_list(data.corpus), [data.queries or ""], choices),
        "spans": lambda: span_source(data.root, data.questions, choices),
    }[data.kind or "files"]()
    return _with_named_files(source, data)


def _with_named_files(source: DatasetSource, data: DatasetConfig) -> DatasetSource:
    """Replace the source's labels and queries by dataset.qrels and dataset.queries, and add dataset.model_qrels."""
    reading = data.reading
    if data.qrels:
        kept = source.labels if data.kind == "spans" else list  # Ratings of chunks add to the questions.
        source = replace(source, labels=lambda: [*kept(), *map(with_known_sources, data.qrels)])
    if data.queries:
        queries = partial(query_file, data.queries, reading, read_any_queries)
        if data.qrels or data.kind != "files":
            source = replace(source, queries=queries)
        elif not holds_labels(open_input(data.queries, data.encoding), reading):  # Otherwise it is read as labels.
            source = replace(source, queries=queries, labels=list)
    if data.model_qrels:
        own = source.labels if data.qrels or data.queries or data.kind != "files" else list
        source = replace(source, labels=lambda: [*own(), *map(ByModel, data.model_qrels)])
    return source
