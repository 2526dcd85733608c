"""Pairs for a person to rate, as Quepid's CSV."""

from collections.abc import Iterable

from ranktrial.errors import InputError
from ranktrial.formats.labels.qrels_reader import QrelsReader
from ranktrial.formats.text.cells import spreadsheet_csv


def unrated_csv(pairs: Iterable[tuple[str, str]]) -> str:
    """Query texts and document ids, with the ratings left to fill in."""
    return spreadsheet_csv([("query", "docid", "rating"), *((query, doc, "") for query, doc in pairs)])


def holds_judgments(path: str) -> bool:
    try:
        return bool(QrelsReader(path, conflicts="last").read().labels.judged_qids())
    except InputError:
        return False
