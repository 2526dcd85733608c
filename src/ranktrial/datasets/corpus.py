"""A corpus is a stream of records that can be read again."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ranktrial.core.records import Record
from ranktrial.datasets.ir_collection import IrCollection
from ranktrial.errors import counted, some_of
from ranktrial.formats.corpora.corpus_files import FieldMap, read_corpus
from ranktrial.formats.corpora.text_folders import list_files, read_exact_text
from ranktrial.formats.text.cells import BadValue
from ranktrial.formats.text.text_file import TextFile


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


def file_corpus(path: Path, field_map: FieldMap) -> Corpus:
    file = TextFile(path)
    digest = file.sha256()
    stamp = [digest, field_map.id_field, dict(field_map.fields)]
    return Corpus(str(path), lambda: read_corpus(file, field_map), stamp, digest)


def collection_corpus(collection: IrCollection, field_map: FieldMap) -> Corpus:
    stamp = [collection.corpus_id, collection.version, field_map.id_field, dict(field_map.fields)]
    return Corpus(collection.corpus_id, lambda: collection.records(field_map), stamp)


def folder_corpus(root: Path, include: Sequence[str], exclude: Sequence[str], labels: Sequence[Path]) -> Corpus:
    """The files of `labels` hold the questions, so they are never indexed."""
    whole_root = root.resolve()
    paths = [path for path in list_files(root, include, exclude) if whole_root / path not in labels]
    warnings: list[str] = []

    def read() -> Iterator[tuple[int, Record]]:
        skipped: dict[str, list[str]] = {}
        for number, path in enumerate(paths, 1):
            try:
                text = read_exact_text(root / path)
            except BadValue as reason:
                skipped.setdefault(str(reason), []).append(path)
            else:
                yield number, Record(path, {"path": path, "text": text})
        warnings[:] = [f"Skipped {counted(len(s), 'file')} ({why}): {some_of(s, 10)}." for why, s in skipped.items()]

    return Corpus(str(root), read, warnings=warnings)
