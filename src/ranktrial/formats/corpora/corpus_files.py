"""The documents of one file, streamed."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain, islice

from ranktrial.core.records import Record
from ranktrial.formats.corpora.engine_dumps import is_dump, without_envelopes
from ranktrial.formats.corpora.field_map import ROLES, FieldMap
from ranktrial.formats.corpora.trec_documents import is_trec_sgml, trec_documents
from ranktrial.formats.text.cells import BadValue, plain_name
from ranktrial.formats.text.entries import Entries, table_entries
from ranktrial.formats.text.frames import frame_rows
from ranktrial.formats.text.inputs import FormatTable, is_parquet
from ranktrial.formats.text.json_files import is_json, stream_objects
from ranktrial.formats.text.text_file import TextFile

_EXPECTED_CORPUS = (
    "JSON Lines, a JSON array, bulk NDJSON, hits, Parquet, TREC SGML, 'id<TAB>text' lines, "
    "or a header with an id column (dataset.id_field)"
)


def read_corpus(file: TextFile, field_map: FieldMap) -> Iterator[tuple[int, Record]]:
    """Stream the documents of one file, each with its line or row."""
    for line, entry in _document_entries(file, field_map.id_field):
        try:
            yield line, field_map.record(entry)
        except BadValue as fault:
            raise file.error(line, str(fault)) from None


def _document_entries(file: TextFile, id_field: str | None) -> Entries:
    """Stream the fields of each document, whatever the file's format."""
    roles = ROLES | ({"id": (plain_name(id_field),)} if id_field else {})
    formats = FormatTable[TextFile, Callable[[TextFile], Entries]](
        [
            (is_parquet, frame_rows),
            (is_trec_sgml, trec_documents),
            (is_json, stream_objects),
        ],
        otherwise=partial(table_entries, roles=roles, needs="id", expected=_EXPECTED_CORPUS),
    )
    entries = formats.reader_for(file)(file)
    start = list(islice(entries, 1))
    entries = chain(start, entries)
    return without_envelopes(entries, file) if start and is_dump(start[0][1]) else entries
