"""The one way from any number of files, ids and dicts to one set of labels, for jobs and commands alike."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ranktrial.comparison.agreement import model_scales, on_human_scale, scale_warnings
from ranktrial.core.labels import MODEL, Labels, id_within
from ranktrial.core.records import Input, Query
from ranktrial.datasets.ir_collection import IrCollection
from ranktrial.datasets.merged_labels import merged_labels
from ranktrial.datasets.query_matcher import QueryMatcher
from ranktrial.errors import counted, some_of
from ranktrial.formats.labels.collector import LabelFile
from ranktrial.formats.labels.qrels_reader import QrelsReader
from ranktrial.formats.reading import AS_IT_COMES, Reading
from ranktrial.formats.text.query_keys import id_from_text
from ranktrial.formats.workbench import whole_key
from ranktrial.runtime.fingerprint import fingerprint

if TYPE_CHECKING:
    from ranktrial.datasets.placing.span_files import SpanFiles

_FILE_SUFFIXES = {".txt", ".tsv", ".csv", ".json", ".jsonl", ".gz", ".qrels", ".trec", ".parquet", ".xlsx", ".zip"}


@dataclass(frozen=True)
class LoadedLabels:
    """One set of labels, with its queries and the files that it came from."""

    labels: Labels
    queries: dict[str, Query]
    """The queries that were given, and those whose text the label files hold."""
    inputs: list[Input]
    warnings: list[str] = field(default_factory=list)
    indexes: dict[str, dict[str, str]] = field(default_factory=dict)
    """The index that each rating names, by query and document."""
    listed: Sequence[str] = ()
    """The queries that were given, and not only found among the labels."""
    are_id_lists: bool = False
    span_files: "SpanFiles | None" = None

    @property
    def other_ids(self) -> dict[str, str]:
        """Map the Workbench's `text#answer`, by which a run may call a query, to the query's id."""
        ids = {}
        for qid, query in self.queries.items():
            key = whole_key(query)
            if key and id_from_text(key) not in self.labels.qrels:
                ids[id_from_text(key)] = qid
        return ids


@dataclass(frozen=True)
class ByModel:
    """A file, dict or frame whose labels are a model's, unless they name another source."""

    source: Any


def load_labels(
    sources: Iterable[Any],
    queries: Sequence[Query] = (),
    reading: Reading = AS_IT_COMES,
    span_files: "SpanFiles | None" = None,
) -> LoadedLabels:
    """Read and merge labels from paths, ir_datasets ids, dicts, frames, `LabelFile`s and `ByModel`s.

    A query that the labels know only by its text takes its id from `queries`. Quotes are located in `span_files`.
    """
    files = [_with_quotes_located(_read_labels(source, reading), span_files) for source in sources]
    matcher = QueryMatcher(queries, files)
    new_ids = [matcher.ids_for(file) for file in files]
    needs_merging = len(files) != 1 or bool(new_ids[0])
    labels = merged_labels(files, new_ids, reading.conflicts) if needs_merging else files[0].labels
    scales = model_scales(labels)
    if len(files) != 1 or not files[0].is_scaled:
        labels = on_human_scale(labels, scales)
    indexes: dict[str, dict[str, str]] = {}
    for file, renamed in zip(files, new_ids, strict=True):
        for old, named in file.indexes.items():
            for qid in renamed.get(old, [old]):
                indexes[qid] = named | indexes.get(qid, {})
    warnings = [
        *(text for file in files for text in file.warnings),
        *matcher.warnings,
        *_shared_id_warnings(indexes),
        *scale_warnings(scales),
        *_unlocated_warnings(labels),
    ]
    listed = [query.id for query in queries]
    return LoadedLabels(
        labels,
        matcher.queries(),
        [file.origin for file in files],
        warnings,
        indexes,
        listed,
        any(file.is_id_lists for file in files),
        span_files,
    )


def labels_fingerprint(labels: Labels) -> str:
    """Fingerprint the labels. Quotes count as given and not as located, so that editing the files changes nothing."""
    if labels.spans is None:
        return fingerprint(labels.qrels, None)
    given = {qid: [truth.given or truth.locations[0] for truth in truths] for qid, truths in labels.spans.items()}
    for one in labels.unlocated:
        given[one.qid].append(one.given)
    if labels.has_quotes:
        given = {qid: sorted(truths, key=repr) for qid, truths in given.items()}
    return fingerprint(labels.qrels, given)


def _with_quotes_located(file: LabelFile, span_files: "SpanFiles | None") -> LabelFile:
    """Locate the file's quotes. A job's own labels stay where the job located them."""
    if span_files is None or file.is_scaled or not file.labels.has_quotes:
        return file
    from ranktrial.datasets.placing.placed_labels import located_labels

    labels, warnings = located_labels(file.labels, span_files, file.origin.path)
    return replace(file, labels=labels, warnings=[*file.warnings, *warnings])


def _unlocated_warnings(labels: Labels) -> list[str]:
    if not labels.unlocated:
        return []
    total = len(labels.unlocated) + sum(map(len, (labels.spans or {}).values()))
    first = "; ".join(map(str, labels.unlocated[:3]))
    more = " The report lists all." if len(labels.unlocated) > 3 else ""
    return [f"Left out {len(labels.unlocated):,} of {counted(total, 'label')} that cannot be located: {first}.{more}"]


def _shared_id_warnings(indexes: dict[str, dict[str, str]]) -> list[str]:
    qualified = [
        doc for named in indexes.values() for doc, index in named.items() if doc.startswith(id_within(index, ""))
    ]
    if not qualified:
        return []
    return [
        f"A query rates one _id in several indexes. The bare id stands for the first, and the others are called "
        f"{some_of(dict.fromkeys(qualified), 3)}: only a job on those indexes can tell them apart."
    ]


def _read_labels(source: Any, reading: Reading) -> LabelFile:
    if isinstance(source, LabelFile):
        return source
    if isinstance(source, ByModel):
        name = Path(source.source).name.removesuffix(".gz") if isinstance(source.source, str | os.PathLike) else ""
        return QrelsReader(source.source, reading, f"{MODEL}:{Path(name).stem or 'unnamed'}").read()
    if isinstance(source, str) and _could_be_dataset_id(source):
        return IrCollection(source, or_file=True).labels()
    return QrelsReader(source, reading).read()


def _could_be_dataset_id(source: str) -> bool:
    path = Path(source).expanduser()
    is_file = os.path.lexists(path) and not path.is_dir()
    return not is_file and source[:1].isalnum() and path.suffix not in _FILE_SUFFIXES
