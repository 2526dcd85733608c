"""The documents of one file, streamed."""

from collections.abc import Iterator
from itertools import chain, islice

from ranktrial.core.records import Json, Record
from ranktrial.formats.corpora.engine_dumps import is_dump, without_envelopes
from ranktrial.formats.corpora.field_map import ROLES, FieldMap
from ranktrial.formats.corpora.trec_documents import is_trec_sgml, trec_documents
from ranktrial.formats.text.cells import BadValue, plain_name
from ranktrial.formats.text.entries import read_entries
from ranktrial.formats.text.text_file import TextFile

_EXPECTED = (
    "JSON Lines, a JSON array, bulk NDJSON, hits, Parquet, TREC SGML, 'id<TAB>text' lines, "
    "or a header with an id column (dataset.id_field)"
)


def read_corpus(file: TextFile, field_map: FieldMap) -> Iterator[tuple[int, Record]]:
    for line, entry in _entries(file, field_map.id_field):
        try:
            yield line, field_map.record(entry)
        except BadValue as fault:
            raise file.error(line, str(fault)) from None


def _entries(file: TextFile, id_field: str | None) -> Iterator[tuple[int, Json]]:
    if is_trec_sgml(file):
        return trec_documents(file)
    entries = read_entries(file, ROLES | ({"id": (plain_name(id_field),)} if id_field else {}), "id", _EXPECTED)
    start = list(islice(entries, 1))
    return without_envelopes(chain(start, entries), file) if start and is_dump(start[0][1]) else chain(start, entries)
