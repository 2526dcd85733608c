"""Where each kind of dataset keeps its documents, queries and labels."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from ranktrial.core.records import Input, Query
from ranktrial.datasets.corpus import Corpus
from ranktrial.datasets.file_corpus import CorpusChoices, file_corpus
from ranktrial.datasets.ir_collection import IrCollection
from ranktrial.datasets.label_loader import ByModel
from ranktrial.datasets.placing.span_files import SpanFiles
from ranktrial.errors import InputError, counted, did_you_mean, some_of
from ranktrial.formats.corpora.field_map import FieldMap
from ranktrial.formats.labels.collector import LabelFile
from ranktrial.formats.labels.span_questions import read_questions
from ranktrial.formats.queries.query_reader import read_queries
from ranktrial.formats.reading import Reading
from ranktrial.formats.text.inputs import open_input
from ranktrial.formats.text.text_file import PathLike, TextFile

SAMPLES = Path(__file__).parents[1] / "samples"
KnownIds = Callable[[], Collection[str]]


class QuerySet(NamedTuple):
    queries: list[Query]
    origin: Input | None = None
    warnings: Sequence[str] = ()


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
    warnings: tuple[str, ...] = ()


def sample_source(choices: CorpusChoices) -> DatasetSource:
    shop = SAMPLES / "shop"
    return replace(beir_source(shop, "test", choices, Reading()), labels=lambda: [str(shop / "qrels.txt")])


def beir_source(folder: Path, split: str, choices: CorpusChoices, reading: Reading) -> DatasetSource:
    return DatasetSource(
        lambda _: file_corpus([_beir_file(folder, "corpus.jsonl")], choices),
        lambda: query_file(_beir_file(folder, "queries.jsonl"), reading),
        lambda: [str(_beir_file(folder, f"qrels/{split}.tsv"))],
        split,
    )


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
    example = "This is the bundled example, model-written and model-labelled. Set dataset.root and dataset.questions."
    files = SpanFiles([Path(root or SAMPLES / "rag/files")], choices.chosen, choices.encoding)
    return DatasetSource(
        lambda _: files.corpus(),
        None,
        lambda: [_span_questions(open_input(questions or SAMPLES / "rag/questions.json", choices.encoding))],
        span_files=files,
        warnings=() if root else (example,),
    )


def query_file(
    path: PathLike, reading: Reading, read: Callable[[TextFile, Reading], list[Query]] = read_queries
) -> QuerySet:
    file = open_input(path, reading.encoding)
    return QuerySet(read(file, reading), file.as_input(), file.warnings)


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


def _beir_file(folder: Path, name: str) -> Path:
    if not folder.is_dir():
        raise InputError(f"dataset.path: {folder} is no folder. Give the one that holds corpus.jsonl.")
    plain = folder / name
    if not plain.exists() and Path(f"{plain}.gz").exists():
        return Path(f"{plain}.gz")
    if not plain.exists() and plain.parent != folder and plain.parent.is_dir():
        splits = [entry.name.partition(".")[0] for entry in plain.parent.iterdir()]
        raise InputError(f"dataset.split: {plain} does not exist. {did_you_mean(plain.stem, splits)}")
    return plain
