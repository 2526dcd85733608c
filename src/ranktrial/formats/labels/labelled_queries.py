"""A file of queries may hold their labels too, as a question list or a judgment tool's export does."""

from dataclasses import replace

from ranktrial.errors import InputError
from ranktrial.formats.id_lists import RELEVANT, list_column
from ranktrial.formats.labels.collector import LabelCollector
from ranktrial.formats.labels.exports import is_export, read_export
from ranktrial.formats.labels.label_tables import QRELS_TABLE
from ranktrial.formats.labels.qrels_reader import QrelsReader
from ranktrial.formats.labels.ranklib import is_ranklib
from ranktrial.formats.queries.query_reader import query_entries
from ranktrial.formats.rag_files import QUESTIONS_KEY
from ranktrial.formats.reading import Reading
from ranktrial.formats.text.cells import QUERY_TEXT, find_roles, names_by_role
from ranktrial.formats.text.text_file import TextFile


def holds_labels(file: TextFile, reading: Reading) -> bool:
    """Return whether a file of queries holds their labels too, as a judgment tool's export does.

    The names of its fields decide where they can, so that damaged labels are reported and are never taken for bare
    queries.
    """
    reading = replace(reading, conflicts="last")
    if not file.is_parquet and is_ranklib(file):
        return True
    try:
        entries = [entry for _, entry in query_entries(file, reading.query_field)]
    except InputError:
        entries = []
    if len(entries) == 1 and is_export(entries[0]):
        collector = LabelCollector(file, reading)
        read_export(entries[0], collector)
        return not collector.is_empty
    names = list(dict.fromkeys(name for entry in entries for name in entry))
    if not find_roles(names, {"text": ("text", *QUERY_TEXT)}):
        return QUESTIONS_KEY in names or _can_read_labels(file, reading)
    if "answers" in names or "negative_answers" in names or list_column(names, RELEVANT):
        return True
    roles = names_by_role(names, QRELS_TABLE.roles)
    if "doc" not in roles:
        return False
    # A bare id may be the query's, and a book's ratings are under its judges' names.
    names_document = roles["doc"].lower() != "id"
    has_label = "label" in roles or "score" in roles
    if has_label and names_document:
        return True
    return (has_label or names_document) and _can_read_labels(file, reading)


def _can_read_labels(file: TextFile, reading: Reading) -> bool:
    try:
        QrelsReader(file, reading).read()
    except InputError:
        return False
    return True
