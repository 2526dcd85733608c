"""Pairs for a person to rate, as Quepid's CSV."""

import csv
import io
from collections.abc import Iterable

from ranktrial.errors import InputError
from ranktrial.formats.labels.qrels_reader import QrelsReader
from ranktrial.formats.text.cells import spreadsheet_safe


def unrated_csv(pairs: Iterable[tuple[str, str]]) -> str:
    """Query texts and document ids, with the ratings left to fill in."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(["query", "docid", "rating"])
    writer.writerows([spreadsheet_safe(query), spreadsheet_safe(doc), ""] for query, doc in pairs)
    return text.getvalue()


def holds_judgments(path: str) -> bool:
    try:
        return bool(QrelsReader(path, conflicts="last").read().labels.judged_qids())
    except InputError:
        return False
