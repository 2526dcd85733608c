"""A corpus is a stream of records that can be read again."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ranktrial.core.records import Record
from ranktrial.datasets.ir_collection import READER_VERSION, IrCollection
from ranktrial.errors import counted, some_of
from ranktrial.formats.corpora.corpus_files import FieldMap, read_corpus
from ranktrial.formats.corpora.text_folders import list_files, read_exact_text
from ranktrial.formats.text.cells import BadValue
from ranktrial.formats.text.text_file import PathLike, TextFile


@dataclass(frozen=True)
class Corpus:
    name: str
    read: Callable[[], Iterator[tuple[int, Record]]]
    """Records, each with its line or row."""
    stamp: object = None
    """Equal stamps mean equal records, which saves reading a large corpus to find that out."""
    sha256: str | None = None
    warnings: list[str] = field(default_factory=list)
    """Filled while it is read."""
    is_large: Callable[[], bool] = lambda: False
    """Too much to download for titles alone."""


def file_corpus(path: Path, field_map: FieldMap) -> Corpus:
    file = TextFile(path)
    digest = file.sha256()
    stamp = [digest, *field_map.identity()]
    return Corpus(str(path), lambda: read_corpus(file, field_map), stamp, digest)


def named_corpus(name: PathLike) -> Callable[[], Iterator[tuple[int, Record]]]:
    """As --corpus gives it: a file, or a folder that holds corpus.jsonl."""
    file = TextFile(Path(name, "corpus.jsonl") if Path(name).is_dir() else name)
    return lambda: read_corpus(file, FieldMap())


def collection_corpus(collection: IrCollection, field_map: FieldMap) -> Corpus:
    stamp = [collection.corpus_id, collection.version, READER_VERSION, *field_map.identity()]
    return Corpus(collection.corpus_id, lambda: collection.records(field_map), stamp, is_large=collection.is_large)


@dataclass(frozen=True)
class FolderFilter:
    """Which files of a folder are documents."""

    include: Sequence[str]
    exclude: Sequence[str]
    label_files: Sequence[Path]
    """They hold the questions, and would be found by them."""
    outputs_among: Callable[[list[Path]], set[Path]]
    """So would ranktrial's own reports."""


def folder_corpus(root: Path, chosen: FolderFilter) -> Corpus:
    listing = list_files(root, chosen.include, chosen.exclude)
    files = {
        path: root / path for path in listing.paths if Path(os.path.realpath(root / path)) not in chosen.label_files
    }
    outputs = chosen.outputs_among(list(files.values()))
    paths = [path for path, file in files.items() if file not in outputs]
    reports = {"ranktrial's own output": [path for path, file in files.items() if file in outputs]} if outputs else {}
    warnings: list[str] = []

    def read() -> Iterator[tuple[int, Record]]:
        skipped = dict(reports)
        for number, path in enumerate(paths, 1):
            try:
                text = read_exact_text(root / path)
            except BadValue as reason:
                skipped.setdefault(str(reason), []).append(path)
            else:
                yield number, Record(path, {"path": path, "text": text})
        warnings[:] = [
            f"Skipped {counted(len(names), kind)} ({why}): {some_of(names, 10)}."
            for kind, by_reason in (("file", skipped), ("folder", listing.skipped))
            for why, names in by_reason.items()
        ]

    return Corpus(str(root), read, warnings=warnings)
