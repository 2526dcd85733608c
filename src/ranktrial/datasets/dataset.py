"""A dataset: where its corpus, queries and labels come from, and checking them against each other."""

import glob
import re
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

from ranktrial.core.labels import Labels
from ranktrial.core.records import Input, Query, Span
from ranktrial.core.scores import CONTAINS, Conventions
from ranktrial.core.warnings import note, warn
from ranktrial.datasets.corpus import Corpus, CorpusChoices, file_corpus
from ranktrial.datasets.flat_table import read_flat_table
from ranktrial.datasets.ir_collection import IrCollection
from ranktrial.datasets.labels import ByModel, load_labels
from ranktrial.datasets.span_files import SpanFiles, normal_path
from ranktrial.datasets.span_paths import with_paths_as
from ranktrial.errors import InputError, counted, did_you_mean, some_of
from ranktrial.formats.corpora import FieldMap
from ranktrial.formats.inputs import Reading, open_input
from ranktrial.formats.label_collector import LabelFile
from ranktrial.formats.queries import read_queries
from ranktrial.formats.questions import read_questions
from ranktrial.formats.text_file import PathLike, TextFile
from ranktrial.runtime.files import fingerprint
from ranktrial.scoring.spans import SpanMatcher, shared, span_conventions

SAMPLES = Path(__file__).parents[1] / "samples"
KnownIds = Callable[[], Collection[str]]


class QuerySet(NamedTuple):
    queries: list[Query]
    origin: Input | None = None


@dataclass(frozen=True)
class DatasetSource:
    """Where a dataset's parts come from. Each is opened only when needed, since the config may replace it."""

    corpus: Callable[[KnownIds], Corpus]
    queries: Callable[[], QuerySet] | None
    """This is None where the label files hold the queries."""
    labels: Callable[[], Sequence[str | LabelFile | ByModel]]
    split: str | None = None
    """This is set for a collection that lists the queries of all splits together. Only the judged ones are run."""
    span_files: SpanFiles | None = None


def sample_source(choices: CorpusChoices) -> DatasetSource:
    shop = SAMPLES / "shop"
    return replace(beir_source(shop, "test", choices, Reading()), labels=lambda: [str(shop / "qrels.txt")])


def beir_source(folder: Path, split: str, choices: CorpusChoices, reading: Reading) -> DatasetSource:
    def queries() -> QuerySet:
        sets = [query_file(path, reading) for path in _required(folder, "queries", split)]
        return QuerySet([query for one in sets for query in one.queries], sets[0].origin)

    return DatasetSource(
        lambda _: file_corpus(_required(folder, "corpus", split), choices),
        queries,
        lambda: list(map(str, _required(folder, "qrels", split))),
        split,
    )


def table_source(path: str, choices: CorpusChoices, reading: Reading) -> DatasetSource:
    read = cache(partial(read_flat_table, path, reading, choices.field_map))
    return DatasetSource(lambda _: read()[1], lambda: QuerySet(read()[0].queries), lambda: [read()[0]])


def collection_source(dataset_id: str, query_field: str | None, field_map: FieldMap) -> DatasetSource:
    collection = IrCollection(dataset_id)
    return DatasetSource(
        lambda _: collection.corpus(field_map),
        lambda: QuerySet(collection.queries(query_field)),
        lambda: [collection.labels()],
        dataset_id,
    )


def files_source(corpus: Sequence[str], labels: Sequence[str], choices: CorpusChoices) -> DatasetSource:
    return DatasetSource(lambda known: file_corpus(corpus, replace(choices, known_ids=known)), None, lambda: labels)


def span_source(root: str | None, questions: str | None, choices: CorpusChoices) -> DatasetSource:
    def labels() -> list[LabelFile]:
        if not root:
            note("The files and questions are the bundled example, which is model-written and model-labelled.")
        return [_span_questions(open_input(questions or SAMPLES / "rag/questions.json", choices.encoding))]

    files = SpanFiles([Path(root or SAMPLES / "rag/files")], choices.chosen, choices.encoding)
    return DatasetSource(lambda _: files.corpus(), None, labels, span_files=files)


def query_file(
    path: PathLike, reading: Reading, read: Callable[[TextFile, Reading], list[Query]] = read_queries
) -> QuerySet:
    file = open_input(path, reading.encoding)
    queries = read(file, reading)
    _refuse_counts_as_texts(queries, file)
    return QuerySet(queries, file.as_input())


def _refuse_counts_as_texts(queries: list[Query], file: TextFile) -> None:
    """Refuse lines of a query and its count, which with no header have the shape of an id and its text."""
    has_words_for_ids = any(" " in query.id or query.id.isalpha() for query in queries)
    if not has_words_for_ids or not all(query.text.isdecimal() for query in queries) or file.is_parquet:
        return
    first = queries[0]
    if re.match(rf'\s*"?{re.escape(first.id)}"?\W+{first.text}', file.head()):
        raise file.error(
            None,
            f"every query's text is a number, such as {first.text} for the id {some_of([first.id])}. If those are "
            "counts, make a query set with 'ranktrial queries'. If not, give the file the header id and text.",
        )


def _span_questions(file: TextFile) -> LabelFile:
    questions = read_questions(file)
    asked = {query.id for query in questions.queries}
    textless = [qid for qid in questions.labels.positive_qids() if qid not in asked]
    if textless:
        raise file.error(None, f"no text for {counted(len(textless), 'question')} ({some_of(textless)}). Add it.")
    fields = dict.fromkeys(name for query in questions.queries for name in query.fields)
    if fields and not questions.labels.positive_qids():
        file.warn(
            f"no field is named quote or file, so nothing says where the answers are. It has {some_of(fields, 12)}."
        )
    return replace(questions, labels=replace(questions.labels, answers={}))  # A job only retrieves.


_BEIR_LAYOUTS = {
    "corpus": ("corpus", "corpus/corpus", "corpus/{split}", "corpus/*"),
    "queries": ("queries", "queries/queries", "queries/{split}", "queries/*"),
    "qrels": ("qrels/{split}", "data/{split}", "default/{split}", "{split}"),
}
"""Where BEIR's own archives and its copies on the Hugging Face hub keep each part, in the order that they are tried."""
_BEIR_ENDINGS = (".jsonl", ".jsonl.gz", ".tsv", ".tsv.gz", ".parquet", "-[0-9]*-of-*")


def beir_files(folder: Path, part: str, split: str) -> list[Path]:
    """Return the file, or the shards, of a BEIR folder's corpus, queries or qrels."""
    stems = (stem.format(split=glob.escape(split)) for stem in _BEIR_LAYOUTS[part])
    endings = _BEIR_ENDINGS[2:4] + _BEIR_ENDINGS if part == "qrels" else _BEIR_ENDINGS
    return next(filter(None, (sorted(folder.glob(stem + ending)) for stem in stems for ending in endings)), [])


def check_beir_folder(folder: Path) -> None:
    if not folder.is_dir():
        raise InputError(f"dataset.path: {folder} is no folder. Give the one that holds corpus.jsonl.")


def _required(folder: Path, part: str, split: str) -> list[Path]:
    check_beir_folder(folder)
    if files := beir_files(folder, part, split):
        return files
    others = [*folder.glob("qrels/*"), *folder.glob("data/*")] if part == "qrels" else []
    if others:
        splits = {re.split(r"[.]|-\d", path.name)[0] for path in others}
        raise InputError(f"dataset.split: {folder} has no labels for '{split}'. {did_you_mean(split, splits)}")
    usual = f"qrels/{split}.tsv" if part == "qrels" else f"{part}.jsonl"
    raise InputError(f"dataset.path: {folder} has no {usual}. Add it, or give that file as dataset.{part}.")


@dataclass(frozen=True)
class Dataset:
    """Queries, their labels and perhaps a corpus, which have been checked against each other."""

    queries: list[Query]
    labels: Labels
    label_inputs: list[Input]
    query_input: Input | None
    corpus: Corpus | None
    identity: str
    """A fingerprint of the queries alone, so that it stays when labels are added."""
    rated_indexes: dict[str, dict[str, str]]
    """The index that each rating names, by query and document."""
    span_files: SpanFiles | None = None

    def with_exclusions(self, exclude_self: bool) -> "Dataset":
        """Return the dataset with each query knowing the documents that a search must leave out."""
        if not (exclude_self or self.labels.excluded):
            return self
        queries = []
        for query in self.queries:
            excluded = frozenset(self.labels.excluded.get(query.id, ()))
            if exclude_self:
                excluded |= {query.id}
            queries.append(replace(query, excluded=excluded))
        return replace(self, queries=queries)

    def first(self, most: int | None) -> "Dataset":
        """Return the dataset with only its first few queries that count.

        The labels of the others are set aside, so that they are not reported as missing.
        """
        if most is None:
            return self
        positive = set(self.labels.positive_qids())
        chosen = [query for query in self.queries if query.id in positive or self.labels.is_empty][:most]
        others = set(self.labels.judged_qids()) - {query.id for query in chosen}
        return replace(self, queries=chosen, labels=self.labels.without(others))


def load_dataset(source: DatasetSource, reading: Reading, with_corpus: bool) -> Dataset:
    label_sources = source.labels()
    given = source.queries() if source.queries else QuerySet([])
    loaded = load_labels(label_sources, given.queries, reading, source.span_files)
    labels, queries = loaded.labels, given.queries or list(loaded.queries.values())
    are_bare_questions = source.span_files is not None and labels.is_empty
    if label_sources:
        _check_labels_fit(queries, labels, loaded.inputs[0].path, source.span_files is not None)
    identity = fingerprint(source.split, sorted((query.id, query.text) for query in queries))
    if source.split is not None:
        judged = set(labels.judged_qids())
        queries = [query for query in queries if query.id in judged]
    corpus = source.corpus(labels.judged_ids) if with_corpus else None
    reading.columns.check_all_found()
    return Dataset(
        queries,
        labels,
        [] if are_bare_questions else loaded.inputs,
        loaded.inputs[0] if are_bare_questions else given.origin,
        corpus,
        identity,
        loaded.indexes,
        source.span_files,
    )


def _check_labels_fit(queries: list[Query], labels: Labels, name: str, spans: bool) -> None:
    if labels.spans is not None and not spans:
        raise InputError(f"{name} labels spans. Use dataset=spans, with it as dataset.questions.")
    if spans and queries and labels.is_empty:
        return
    positive = labels.positive_qids()
    if not positive:
        raise InputError(f"{name} marks nothing as relevant. Check its labels.")
    if not queries:
        raise InputError(f"{name} holds no query text. Give the queries' file as dataset.queries.")
    if set(positive).isdisjoint(query.id for query in queries):
        raise InputError(
            "The queries and the judgments share no id: "
            f"the queries have {some_of((query.id for query in queries), 3)}, "
            f"the judgments {some_of(positive, 3)}. Give files that belong together."
        )


def warn_of_absent_documents(relevant: list[str], present: Collection[str], id_setting: str) -> None:
    absent = [doc for doc in relevant if doc not in present]
    if not absent:
        return
    advice = "No search can find them."
    if len(absent) == len(relevant):
        found = f" The index has ids like {some_of(list(present)[:3])}." if present else ""
        advice = f"Is {id_setting} the field that the judgments name?{found}"
    warn(
        f"The index lacks {len(absent):,} of {counted(len(relevant), 'relevant document')}: {some_of(absent)}. {advice}"
    )


def check_reachable(
    labels: Labels, chosen: Conventions, corpus: Corpus, cuts: Callable[[str, str], Iterable[tuple[int, int]]]
) -> None:
    """Tell of the true spans that no chunk can match. `cuts` gives the chunks' offsets in a text with some path."""
    locations = (one for truths in (labels.spans or {}).values() for truth in truths for one in truth.locations)
    wanted, paths, chunks = {normal_path(location.path) for location in locations}, [], {}
    for _, record in corpus.read_quietly() if wanted else ():
        paths.append(record.id)
        if normal_path(record.id) in wanted:
            chunks[record.id] = [Span(record.id, *cut) for cut in cuts(record.fields["text"], record.id)]
    _warn_of_unreachable_spans(SpanMatcher(with_paths_as(labels, paths), span_conventions(chosen, labels)), chunks)


def _warn_of_unreachable_spans(matcher: SpanMatcher, chunks: dict[str, list[Span]]) -> None:
    """Warn of true spans that no chunk can match. `chunks` holds those of each indexed file that a span names."""
    outside, missed, total = [], [], 0
    unlocated = {(one.qid, one.given) for one in matcher.labels.unlocated}  # Those have their own warning.
    for qid, truths in matcher.truths.items():
        total += len(truths)
        locations = [location for truth in truths for location in truth.locations]
        near = [chunk for location in locations for chunk in chunks.get(location.path, ()) if shared(location, chunk)]
        for found in matcher.finds(qid, list(dict.fromkeys(near))):
            if (qid, found.truth.given) in unlocated:
                continue
            if not any(location.path in chunks for location in found.truth.locations):
                outside.append(found.location.path)
            elif not found.rank:
                missed.append(found.location.id)
    rules = matcher.conventions
    if outside:
        warn(
            f"No chunk can match {len(outside):,} of {counted(total, 'true span')}, whose files are not indexed "
            f"({some_of(dict.fromkeys(outside), 3)}). Paths start at dataset.root; check it, include and exclude."
        )
    if missed:
        rule = "holds all of them" if rules.match == CONTAINS else f"overlaps them by over {rules.min_overlap:g}"
        spans = f"{len(missed):,} of {counted(total, 'true span')} ({some_of(missed, 3)})"
        note(f"Recall and MRR cannot count {spans}, since no chunk {rule}.")
