"""One table as a whole dataset: each row holds a query, a document and a rating."""

from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

from ranktrial.core.records import Json, Record
from ranktrial.core.warnings import note
from ranktrial.datasets.corpus import Corpus, Place
from ranktrial.errors import counted, some_of
from ranktrial.formats.cells import BadValue, identifier, is_number
from ranktrial.formats.columns import QUERY_TEXT, measures_something_else, names_by_role, plain_name, words_in
from ranktrial.formats.corpora import DOCUMENT_ROLES, FieldMap
from ranktrial.formats.inputs import Reading, open_input
from ranktrial.formats.label_collector import LABEL_DETAILS, LabelCollector, LabelFile
from ranktrial.formats.label_roles import tells_of_the_rating
from ranktrial.formats.labels import rated_documents
from ranktrial.formats.numeric_fields import NumericFields
from ranktrial.formats.paths import is_empty
from ranktrial.formats.rated_rows import KEY, RatedRow, RatedRows
from ranktrial.formats.roles import RUN_ROLES
from ranktrial.formats.text_file import PathLike
from ranktrial.runtime.files import fingerprint

_ID = "_id"
_OF_THE_PAIR = {
    *QUERY_TEXT, *RUN_ROLES["rank"], "score", "search", "term", "keyword", "clicks", "clicked", "annotation", "note",
    "notes", "comment", "comments", "remark", "remarks", "unnamed",
}  # fmt: skip
_OF_A_DOCUMENT = ("product", "item", "doc", "document", "passage", "article")
_HOLDS_TEXT = ("doc", "document")


def read_flat_table(path: PathLike, reading: Reading, field_map: FieldMap) -> tuple[LabelFile, Corpus]:
    """Return the table's labels, with its queries, and its documents."""
    file = open_input(path, reading.encoding)
    rated = rated_documents(file, reading)
    if "query" not in rated.at:
        raise file.error(None, "it has no query's text. Name that column with dataset.columns.query=NAME.")
    rows = list(rated.rows())
    if not rows:
        raise file.error(None, "it has a header but no rows. Check that whatever wrote it finished.")
    doc_name = rated.table.keys(rated.at["doc"])[-1] if "doc" in rated.at else ""
    if plain_name(doc_name) in _HOLDS_TEXT and any(" " in str(row.doc) for row in rows):
        rows = [row._replace(doc=None, others={"text": row.doc, **row.others}) for row in rows]
    are_row_numbers = plain_name(doc_name) == "id" and not reading.columns.names(["doc"]) and not _repeats(rows)
    if are_row_numbers or all(row.doc is None for row in rows):
        rows = _with_one_id_each(rows, field_map)
    fields = _document_fields(rows, rated, field_map)
    collector = LabelCollector(file, reading)
    rated.add_to(collector, rows)
    records = _records(rows, fields, field_map, rated)
    return replace(collector.collected(), origin=file.as_input()), Corpus(file.name, records.__iter__)


def _repeats(rows: list[RatedRow]) -> bool:
    return len({str(row.doc) for row in rows}) < len(rows)


def _differs_within(key: Callable[[RatedRow], Any], value: Callable[[RatedRow], Any], rows: list[RatedRow]) -> bool:
    """Return whether any two rows with the same key have different values."""
    firsts: dict[str, str] = {}
    filled = (row for row in rows if key(row) is not None and not is_empty(value(row)))
    return any(firsts.setdefault(str(key(row)), str(value(row))) != str(value(row)) for row in filled)


def _document_fields(rows: list[RatedRow], rated: RatedRows, field_map: FieldMap) -> list[str]:
    """Return the columns that describe the document. Indexing one of the query or its rating would leak the answer."""
    names = [name for name in rows[0].others if not all(is_empty(row.others[name]) for row in rows)]
    content = _title_and_text(names).values()
    ratings_differ = _differs_within(lambda row: row.doc, lambda row: row.ratings, rows)

    def describes_document(name: str) -> bool:
        def value(row: RatedRow) -> Any:
            return row.others[name]

        differs = _differs_within(lambda row: row.doc, value, rows)
        if _is_named_for_the_pair(name):
            return ratings_differ and not differs  # It is the product's own rating, say.
        return name in content or not differs or _differs_within(lambda row: row.query, value, rows)

    fields = [name for name in names if name in field_map.sources or describes_document(name)]
    if all(is_number(str(row.others[name])) or is_empty(row.others[name]) for name in fields for row in rows):
        cause = f"none of its columns ({some_of(rated.table.names, 20)}) holds a document's title or text"
        raise rated.table.origin.error(None, f"{cause}. Give it as dataset.qrels, beside a dataset.corpus.")
    if left_out := [name for name in names if name not in fields]:
        note(f"{rated.table.origin.name}: {some_of(left_out, 12)} may tell of the query or its rating: not indexed.")
    return fields


def _is_named_for_the_pair(name: str) -> bool:
    if (name in (KEY, *LABEL_DETAILS) and name != "source") or plain_name(name) == "id":
        return True
    return tells_of_the_rating(name) or not _OF_THE_PAIR.isdisjoint(words_in(name))


def _title_and_text(names: Iterable[str]) -> dict[str, str]:
    """Return the columns that are the title and the text, by a known name that may follow a word such as product."""
    by_word = {}
    for name in names:
        words = words_in(name)
        if len(words) == 1:
            by_word[words[0]] = name
        elif len(words) == 2 and words[0] in _OF_A_DOCUMENT:
            by_word.setdefault(words[1], name)
    found = names_by_role(by_word, {role: DOCUMENT_ROLES[role] for role in ("title", "text")})
    return {role: by_word[word] for role, word in found.items()}


def _with_one_id_each(rows: list[RatedRow], field_map: FieldMap) -> list[RatedRow]:
    """Give rows with the same document the same id, or a search would find the copy that another query rated."""
    names = list(rows[0].others)
    content = [*_title_and_text(names).values(), *filter(names.__contains__, field_map.sources)]
    content = content or [name for name in names if not (_is_named_for_the_pair(name) or measures_something_else(name))]
    ids: dict[str, Any] = {}
    with_ids = []
    for row in rows:
        key = fingerprint([str(row.others[name]) for name in content])
        with_ids.append(row._replace(doc=ids.setdefault(key, key[:16] if row.doc is None else row.doc)))
    return with_ids


def _records(
    rows: list[RatedRow], fields: list[str], field_map: FieldMap, rated: RatedRows
) -> list[tuple[Place, Record]]:
    """Return each document once, with the first value that it has in each column."""
    origin = rated.table.origin
    entries: dict[str, tuple[int, Json]] = {}
    differing = set()
    for row in rows:
        if is_empty(row.doc):
            continue
        _, entry = entries.setdefault(identifier(row.doc, "document id"), (row.line, {}))
        for name in fields:
            if not is_empty(row.others[name]) and entry.setdefault(name, row.others[name]) != row.others[name]:
                differing.add(row.doc)
    if differing:
        note(f"{origin.name}: the rows of {counted(len(differing), 'document')} differ, and the first values hold.")
    content = {role: name for role, name in _title_and_text(fields).items() if role != name.lower()}
    for role in content.keys() - field_map.fields.keys():
        note(f"{origin.name}: '{content[role]}' was read as the {role}.")
    field_map = replace(field_map, id_field=_ID, fields={**content, **field_map.fields})
    kept = field_map.kept_as_text(fields)
    numbers = NumericFields(lambda add: deque((add(entry, kept) for _, entry in entries.values()), 0))
    is_typed = rated.table.paths is not None or field_map.typed is None
    records: list[tuple[Place, Record]] = []
    for doc, (line, entry) in entries.items():
        try:
            records.append((line, field_map.record({_ID: doc, **(entry if is_typed else numbers.typed(entry, kept))})))
        except BadValue as fault:
            raise origin.error(line, str(fault)) from None
    field_map.check_all_found()
    return records
