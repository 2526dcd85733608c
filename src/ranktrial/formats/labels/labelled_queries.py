"""A file of queries may hold their labels too, as a question list or a judgment tool's export does."""

from ranktrial.errors import InputError
from ranktrial.formats.labels.qrels_reader import QRELS_TABLE, QrelsReader
from ranktrial.formats.queries import query_entries
from ranktrial.formats.text.cells import QUERY_TEXT, find_roles
from ranktrial.formats.text.text_file import TextFile

_KEYS_OF_EXPORTS = {"rag_questions", "requests", "judgmentRatings", "topics", "query_groups"}


def holds_labels(file: TextFile) -> bool:
    """Told by its names where it can be, so that damaged labels are reported and never pass for bare queries."""
    try:
        names = list(dict.fromkeys(name for _, entry in query_entries(file) for name in entry))
    except InputError:
        names = []
    if not find_roles(names, {"text": ("text", *QUERY_TEXT)}):
        return not _KEYS_OF_EXPORTS.isdisjoint(names) or _reads(file)
    if "answers" in names or "negative_answers" in names:
        return True
    roles = find_roles(names, QRELS_TABLE.roles)
    if "doc" not in roles or roles.keys().isdisjoint(["label", "score"]):
        return False
    return names[roles["doc"]].lower() != "id" or _reads(file)  # A bare id may be the query's.


def _reads(file: TextFile) -> bool:
    try:
        QrelsReader(file.path, conflicts="last").read()
    except InputError:
        return False
    return True
