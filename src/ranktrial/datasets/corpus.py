"""A corpus, and reading one from files that hold records or are one document each."""

import re
from collections import deque
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from ranktrial.core.records import Record, composed
from ranktrial.core.warnings import collecting, collecting_from, first_few, quietly, warn
from ranktrial.datasets.folders import (
    FILE_IDS,
    FileGroup,
    FolderFilter,
    file_documents,
    in_archive,
    in_folder,
    in_glob,
    is_page,
    warn_of_skipped,
)
from ranktrial.errors import InputError, did_you_mean, some_of
from ranktrial.formats.corpora import FieldMap, Typer, is_trec_sgml, read_corpus
from ranktrial.formats.folders import WITH_A_KEY, holds_private_key
from ranktrial.formats.inputs import is_archive, is_data, unwrapped
from ranktrial.formats.numeric_fields import NumericFields
from ranktrial.formats.text_file import PathLike, TextFile
from ranktrial.runtime.files import compact_json, fingerprint

Place = int | str
"""Where a record is: its line or row number, or a description that also names its file."""


@dataclass(frozen=True)
class Corpus:
    """A stream of documents that can be read more than once."""

    name: str
    read: Callable[[], Iterator[tuple[Place, Record]]]
    """It gives the corpus's warnings when it has been read to the end."""
    stamp: object = None
    """Equal stamps mean equal records, which saves reading a large corpus to find that out."""
    sha256: str | None = None
    is_large: Callable[[], bool] = lambda: False
    """Whether it is too much to download for titles alone."""

    def read_quietly(self) -> Iterator[tuple[Place, Record]]:
        """Read it without its warnings, to look something up or to go through it again."""
        return collecting_from(self.read(), [])


_RECORD_FILE = re.compile(
    r"(.*\.(jsonl?|ndjson|csv|tsv|parquet|xlsx|zip|tar|tgz)|(.*/)?part-\d+)(\.(gz|bz2|xz))?", re.IGNORECASE
)
_SURELY_RECORDS = (".jsonl", ".ndjson", ".parquet")
_BEIR_FILE = "corpus.jsonl"
_LARGEST_KEY_FILE = 1 << 16


@dataclass(frozen=True)
class CorpusChoices:
    field_map: FieldMap = field(default_factory=FieldMap)
    chosen: FolderFilter = field(default_factory=FolderFilter)
    encoding: str | None = None
    known_ids: Callable[[], Collection[str]] = tuple
    """The document ids that labels or hits name. They show what a file is called, and whether it is a document."""


@dataclass(frozen=True)
class _DocumentFiles:
    """Files that are one document each."""

    group: FileGroup
    id_field: str
    spellings: dict[str, str]
    """The known ids by their composed form. A file's id takes the Unicode form that they have."""


@dataclass(frozen=True)
class _RecordFiles:
    source: TextFile | FileGroup
    """A file of records, or an archive of such files."""
    is_named: bool = True
    """Whether the user named the file. In one that was only found in a folder, private keys are skipped."""


_Part = _RecordFiles | _DocumentFiles


def file_corpus(names: Sequence[PathLike], choices: CorpusChoices) -> Corpus:
    """Return the corpus in some files, folders, globs and archives, which hold records or are single documents."""
    with collecting() as of_listing:
        parts = [part for name in names for part in _parts(Path(name).expanduser(), choices)]

    def records(typer: Typer | None) -> Iterator[tuple[Place, Record]]:
        for part in parts:
            yield from _part_records(part, choices, len(parts) > 1, typer)

    numbers = NumericFields(lambda note: deque(collecting_from(records(note), []), 0))

    def read() -> Iterator[tuple[Place, Record]]:
        of_parts: list[str] = []
        yield from collecting_from(records(None if choices.field_map.typed is None else numbers.typed), of_parts)
        choices.field_map.check_all_found()
        warn(*of_listing, *(of_parts if len(parts) == 1 else first_few(of_parts, 6)))

    name = " + ".join(map(str, names))
    if any(isinstance(part, _DocumentFiles) for part in parts):
        return Corpus(name, read)
    sources = [part.source for part in parts if isinstance(part, _RecordFiles)]
    files = [source.container if isinstance(source, FileGroup) else source for source in sources]
    digests = [file.sha256() for file in files if isinstance(file, TextFile)]
    members = [source.names for source in sources if isinstance(source, FileGroup)]
    stamp = [digests, members, choices.encoding, *choices.field_map.identity(), choices.chosen.include, of_listing]
    stamp.append([part.is_named for part in parts if isinstance(part, _RecordFiles)])
    return Corpus(name, read, stamp, digests[0] if len(digests) == 1 else fingerprint(digests))


def _parts(path: Path, choices: CorpusChoices) -> list[_Part]:
    """Return the record files and document files that one path or glob stands for."""
    if (path / _BEIR_FILE).is_file():
        return [_RecordFiles(TextFile(path / _BEIR_FILE, choices.encoding))]
    if path.is_dir():
        return _group_parts(in_folder(path, choices.chosen), choices)
    if not path.exists() and re.search(r"[*?[]", str(path)):
        return _group_parts(in_glob(path, choices.chosen), choices)
    file = TextFile(path, choices.encoding)
    if is_archive(file):
        return _group_parts(in_archive(file, choices.chosen), choices)
    if is_page(path.name):
        return _group_parts(FileGroup(path.parent, [path.name], named=[path.name]), choices)
    return [_RecordFiles(file)]


def _group_parts(group: FileGroup, choices: CorpusChoices) -> list[_Part]:
    """Decide whether a group's files hold records or are one document each, and return them as such."""
    id_field = choices.field_map.id_field
    # A hidden file has come this far only if the user named it.
    data = group.only([name for name in group.names if is_data(name) or "/." in f"/{name}"])
    beir = [name for name in data.names if Path(name).name == _BEIR_FILE]
    if beir and isinstance(group.container, TextFile):
        return [_RecordFiles(replace(group, names=beir, named=beir))]
    known = set() if id_field else set(choices.known_ids())
    spellings = {} if all(map(str.isascii, group.names)) else {composed(doc): doc for doc in choices.known_ids()}
    ids = {key: [_spelt(id_of(name), spellings) for name in group.names] for key, id_of in FILE_IDS.items()}
    known_as = next((key for key in ids if not known.isdisjoint(ids[key])), None)
    records = [name for name in data.names if name.endswith(_SURELY_RECORDS)]
    are_declared_documents = id_field in FILE_IDS and not records
    if not are_declared_documents and _holds_records(data, known_as, choices):
        if isinstance(data.container, TextFile):
            return [_RecordFiles(data)]
        return [
            replace(part, is_named=name in data.named) if isinstance(part, _RecordFiles) else part
            for name in data.names
            for part in _parts(data.container / name, choices)
        ]
    if id_field not in (None, *FILE_IDS):
        hint = did_you_mean(id_field or "", FILE_IDS)
        raise InputError(f"dataset.id_field: each file of {group.name} is a document, with no '{id_field}'. {hint}")
    records = records or [name for name in data.names if known and _RECORD_FILE.fullmatch(name)]
    if not (id_field or known_as) and records:
        raise InputError(
            f"{group.name} holds other files beside {some_of(records, 2)}. To read the records, choose their files "
            "with dataset.include or a glob. To read each file as one document, set dataset.id_field=path."
        )
    return [_DocumentFiles(group, id_field or known_as or "path", spellings)]


def _spelt(doc: str, spellings: dict[str, str]) -> str:
    return spellings.get(composed(doc), doc)


@quietly()
def _holds_records(data: FileGroup, known_as: str | None, choices: CorpusChoices) -> bool:
    """Return whether the files hold records, and are not one document each.

    `known_as` says that known ids equal the files' paths or stems. A stem proves little, since 1.json may well
    hold the record 1, so then the first file decides.
    """
    if not data.names or known_as == "path" or is_page(data.names[0]):
        return False
    is_alone = isinstance(data.container, TextFile) and len(data.names) == 1
    has_record_names = is_alone or all(map(_RECORD_FILE.fullmatch, data.names))
    if has_record_names and not known_as:
        return True
    with suppress(InputError):  # The first file is empty, is not text, or has no id.
        _, first = next(data.only(data.names[:1]).files(choices.encoding))
        if not has_record_names:
            return is_trec_sgml(first)
        return is_archive(first) or any(read_corpus(unwrapped(first), choices.field_map))
    return False


def _part_records(
    part: _Part, choices: CorpusChoices, is_one_of_several: bool, typer: Typer | None
) -> Iterator[tuple[Place, Record]]:
    if isinstance(part, _DocumentFiles):
        id_of = FILE_IDS[part.id_field]
        for entry in file_documents(part.group, choices.encoding, exact=False):
            fields = entry | choices.field_map.mapped(entry)
            yield f"{part.group.name}: {entry['path']}", Record(_spelt(id_of(entry["path"]), part.spellings), fields)
        return
    of_files, key_files, key_records = list[str](), list[str](), list[str]()
    yield from collecting_from(_file_records(part, choices, is_one_of_several, typer, key_files, key_records), of_files)
    warn(*first_few(of_files))
    for name in key_files:
        warn_of_skipped("file", {WITH_A_KEY: [name]})
    warn_of_skipped("document", {WITH_A_KEY: key_records})


def _file_records(
    part: _RecordFiles,
    choices: CorpusChoices,
    is_one_of_several: bool,
    typer: Typer | None,
    key_files: list[str],
    key_records: list[str],
) -> Iterator[tuple[Place, Record]]:
    """Yield the files' records. Files and records that hold a private key are skipped, and added to the two lists."""
    source = part.source
    is_shard = is_one_of_several or isinstance(source, FileGroup)  # Spark leaves empty shards.
    files = [(source.name, source)] if isinstance(source, TextFile) else source.files(choices.encoding)
    for name, found in files:
        if is_shard and not found.path.stat().st_size:
            continue
        is_named = part.is_named if isinstance(source, TextFile) else name in source.named
        if not is_named and _is_key_file(found):
            key_files.append(name)
            continue
        file = unwrapped(found)
        records = read_corpus(file, choices.field_map, typer)
        if not is_named:
            records = _without_keys(records, key_records)
        if is_one_of_several or file.name != file.given:
            yield from ((file.place(line), record) for line, record in records)
        else:
            yield from records


def _is_key_file(file: TextFile) -> bool:
    """Return whether a small file holds a private key. A large one, such as a crawl, loses only that record."""
    is_small = file.path.stat().st_size <= _LARGEST_KEY_FILE
    return is_small and holds_private_key(file.path.read_bytes().decode("latin-1"))


def _without_keys(records: Iterator[tuple[int, Record]], skipped: list[str]) -> Iterator[tuple[int, Record]]:
    for line, record in records:
        if holds_private_key(compact_json(record.fields)):
            skipped.append(record.id)
        else:
            yield line, record
