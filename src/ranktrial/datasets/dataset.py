"""Queries, judgments and a corpus, from any of the places that hold them."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from ranktrial.core.records import Judgments, Query
from ranktrial.datasets.corpus import Corpus
from ranktrial.errors import InputError, counted, did_you_mean, some_of
from ranktrial.formats.labels.qrels_reader import QrelsReader, keyed_like, merged
from ranktrial.formats.labels.span_questions import read_questions
from ranktrial.formats.queries import read_queries
from ranktrial.formats.text.text_file import TextFile
from ranktrial.runtime.fingerprint import fingerprint

SAMPLES = Path(__file__).parents[1] / "samples"


@dataclass(frozen=True)
class Dataset:
    queries: list[Query]
    judgments: Judgments
    label_sources: dict[str, str | None]
    """Path or id, to its SHA-256."""
    other_sources: dict[str, str] = field(default_factory=dict)
    corpus: Corpus | None = None
    warnings: tuple[str, ...] = ()

    def labels_fingerprint(self) -> str:
        return fingerprint(self.judgments.qrels, self.judgments.spans)

    def only_judged(self) -> "Dataset":
        """Public collections keep the queries of all their splits in one list."""
        judged = set(self.judgments.judged_qids())
        return replace(self, queries=[query for query in self.queries if query.id in judged])

    def first(self, most: int | None) -> "Dataset":
        """The first few queries that count. The labels of the others are set aside, not missed."""
        if most is None:
            return self
        positive = set(self.judgments.positive_qids())
        chosen = [query for query in self.queries if query.id in positive][:most]
        others = set(self.judgments.judged_qids()) - {query.id for query in chosen}
        return replace(self, queries=chosen, judgments=self.judgments.without(others))


def labelled_queries(qrels: Sequence[str], queries: Path | list[Query] | None, query_param: str | None) -> Dataset:
    sources = {}
    if isinstance(queries, Path):
        file = TextFile(queries)
        queries, sources = read_queries(file), {file.name: file.sha256()}
    readers = [QrelsReader(source, query_param) for source in qrels]
    judgments = merged([keyed_like(reader.read(), queries or []) for reader in readers])
    if judgments.spans is not None:
        raise InputError(f"{qrels[0]} labels spans. Use dataset=spans, with it as dataset.questions.")
    if not (queries := queries or judgments.queries):
        raise InputError(f"{qrels[0]} holds no query text. Give the queries' file as dataset.queries.")
    labels = {name: reader.file.sha256() if reader.file else None for name, reader in zip(qrels, readers, strict=True)}
    return _checked(Dataset(queries, judgments, labels, sources))


def span_questions(path: Path) -> Dataset:
    file = TextFile(path)
    judgments = read_questions(file)
    asked = {query.id for query in judgments.queries}
    if textless := [qid for qid in judgments.positive_qids() if qid not in asked]:
        raise file.error(None, f"no text for {counted(len(textless), 'question')} ({some_of(textless)}). Add it.")
    return _checked(Dataset(judgments.queries, judgments, {file.name: file.sha256()}))


def _checked(dataset: Dataset) -> Dataset:
    positive = dataset.judgments.positive_qids()
    if not positive:
        raise InputError(f"{next(iter(dataset.label_sources))} marks nothing as relevant. Check its labels.")
    if set(positive).isdisjoint(query.id for query in dataset.queries):
        raise InputError(
            "The queries and the judgments share no id: "
            f"the queries have {some_of((q.id for q in dataset.queries), 3)}, "
            f"the judgments {some_of(positive, 3)}. Give files that belong together."
        )
    return dataset


def beir_file(folder: Path, name: str) -> Path:
    if not folder.is_dir():
        raise InputError(f"dataset.path: {folder} is no folder. Give the one that holds corpus.jsonl.")
    plain = folder / name
    if not plain.exists() and Path(f"{plain}.gz").exists():
        return Path(f"{plain}.gz")
    if not plain.exists() and plain.parent != folder and plain.parent.is_dir():
        splits = [entry.name.partition(".")[0] for entry in plain.parent.iterdir()]
        raise InputError(f"dataset.split: {plain} does not exist. {did_you_mean(plain.stem, splits)}")
    return plain
