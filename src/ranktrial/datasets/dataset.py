"""Queries, their labels and a corpus, read and checked against each other."""

from dataclasses import dataclass, replace

from ranktrial.core.labels import Labels
from ranktrial.core.records import Input, Query
from ranktrial.datasets.corpus import Corpus
from ranktrial.datasets.label_loader import load_labels
from ranktrial.datasets.placing.span_files import SpanFiles
from ranktrial.datasets.sources import DatasetSource, QuerySet
from ranktrial.errors import InputError, some_of
from ranktrial.formats.reading import Reading
from ranktrial.runtime.fingerprint import fingerprint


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
    warnings: tuple[str, ...]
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
    return Dataset(
        queries,
        labels,
        [] if are_bare_questions else loaded.inputs,
        loaded.inputs[0] if are_bare_questions else given.origin,
        corpus,
        identity,
        (*source.warnings, *given.warnings, *loaded.warnings, *_counts_as_texts_warnings(given.queries)),
        loaded.indexes,
        source.span_files,
    )


def _counts_as_texts_warnings(queries: list[Query]) -> list[str]:
    """Warn if the queries look like lines of a query and its count, which have the shape of an id and its text."""
    has_words_for_ids = any(" " in query.id or query.id.isalpha() for query in queries)
    if not (has_words_for_ids and all(query.text.isdecimal() for query in queries)):
        return []
    return [
        f"Every query's text is a number, such as {queries[0].text} for the id {some_of([queries[0].id])}. "
        "If the file holds queries and their counts, make a query set of it with 'ranktrial queries'."
    ]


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
