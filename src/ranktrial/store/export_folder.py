"""The folder of an export."""

import hashlib
import os
from array import array
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np

from ranktrial.core.records import Json
from ranktrial.errors import InputError
from ranktrial.runtime.atomic_files import FileSet, json_text, write_text
from ranktrial.runtime.checksums import has_checksum
from ranktrial.store.schemas import read_stored, stored_form

CORPUS_FILE = "corpus.jsonl"
DEFINITION_FILE = "index.json"
_EXPORT_RECORD_FILE = ".export.json"
_GATHERED_FILE = ".export.documents"
_HASH_WIDTH = 16


class Position(NamedTuple):
    """The position in the index of the last document that is safely on disk."""

    index_name: str
    engine_id: str
    number: int


class Exported(NamedTuple):
    """One exported document."""

    address: tuple[str, str]
    """The document's index and its _id."""
    id: str
    source: Json


@dataclass(frozen=True)
class ExportRecord:
    """The progress of an export, which is saved after each batch."""

    source: str = ""
    """A fingerprint of what is being read."""
    position: Position | None = None
    documents: int = 0
    size: int = 0
    checksums: dict[str, str] = field(default_factory=dict)
    """The checksums of the files of the last export that finished."""


class ExportFolder:
    """The folder of an export. Documents are collected in a hidden file, so that an interrupted export can resume."""

    def __init__(self, path: Path) -> None:
        """Read how far an earlier export came, and refuse a folder whose files the user wrote or edited."""
        self.path = path
        self.record = ExportRecord()
        self._gathered = path / _GATHERED_FILE
        with suppress(InputError, FileNotFoundError):
            self.record = read_stored(self.path / _EXPORT_RECORD_FILE, ExportRecord)
        for name in (CORPUS_FILE, DEFINITION_FILE):
            file = self.path / name
            if file.exists() and not has_checksum(file, self.record.checksums.get(name, "")):
                raise InputError(
                    f"{file} is not as an export left it, and would be overwritten. Choose another folder."
                )
        if not self._gathered.exists() or self._gathered.stat().st_size < self.record.size:
            self.start(self.record.source)

    def start(self, source: str) -> None:
        """Forget any progress, and start a new export of this source."""
        self.record = ExportRecord(source, checksums=self.record.checksums)

    def add(self, documents: list[Exported], position: Position) -> None:
        """Append the documents and save the position. Each line starts with hashes of the document's address and id."""
        encode = msgspec.json.encode
        with self._gathered.open("ab") as file:
            file.truncate(self.record.size)
            for address, doc, source in documents:
                file.write(_hex_hash(encode(address)) + _hex_hash(doc.encode()) + encode({"_id": doc} | source) + b"\n")
            file.flush()
            os.fsync(file.fileno())
        count, size = self.record.documents + len(documents), self._gathered.stat().st_size
        self.record = replace(self.record, position=position, documents=count, size=size)
        write_text(self.path / _EXPORT_RECORD_FILE, json_text(stored_form(self.record)))

    def finish(self, definition: Json) -> tuple[int, int]:
        """Write the corpus and the definition, and return the numbers of documents and of distinct ids.

        A document that was read twice, because it changed during the export, is kept in its last form.
        """
        hashes = array("Q", (int(line[at : at + _HASH_WIDTH], 16) for line in self._lines() for at in (0, _HASH_WIDTH)))
        addresses, ids = np.array(hashes, np.uint64).reshape(-1, 2).T
        _, distance_from_end = np.unique(addresses[::-1], return_index=True)
        is_last = np.zeros(len(addresses), bool)
        is_last[len(addresses) - 1 - distance_from_end] = True
        lines = (line[2 * _HASH_WIDTH :].decode() for line, kept in zip(self._lines(), is_last, strict=True) if kept)
        with FileSet(self.path) as files:
            files.add(CORPUS_FILE, lines)
            files.add(DEFINITION_FILE, json_text(definition))
            checksums = {name: files.sha256(name) for name in (CORPUS_FILE, DEFINITION_FILE)}
            files.add(_EXPORT_RECORD_FILE, json_text(stored_form(ExportRecord(checksums=checksums))))
        self._gathered.unlink()
        return int(is_last.sum()), len(np.unique(ids[is_last]))

    def _lines(self) -> Iterator[bytes]:
        with self._gathered.open("r+b") as file:
            file.truncate(self.record.size)
            yield from file


def _hex_hash(value: bytes) -> bytes:
    return hashlib.blake2b(value, digest_size=_HASH_WIDTH // 2).hexdigest().encode()
