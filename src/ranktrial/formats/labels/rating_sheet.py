"""Pairs for a person to rate, as Quepid's CSV."""

from collections.abc import Iterable
from pathlib import Path

from ranktrial.errors import InputError
from ranktrial.formats.labels.qrels_reader import QRELS_TABLE, QrelsReader
from ranktrial.formats.text.cells import spreadsheet_csv
from ranktrial.formats.text.delimited import DelimitedFile, sniff_table
from ranktrial.formats.text.json_files import is_json
from ranktrial.formats.text.text_file import TextFile


def unrated_csv(pairs: Iterable[tuple[str, str]]) -> str:
    """Query texts and document ids, with the ratings left to fill in."""
    return spreadsheet_csv([("query", "docid", "rating"), *((query, doc, "") for query, doc in pairs)])


def refuse_unless_unrated(path: Path) -> None:
    """A new sheet replaces only one that is known to hold nobody's work. A file that cannot be read may hold some."""
    refuse_ratings(path)
    if _has_content(path) and _is_filled_in(path) is not False:
        raise InputError(f"{path} is no unrated sheet, and what it holds would be lost. Choose another name.")


def refuse_ratings(path: Path) -> None:
    if _has_content(path) and (_is_filled_in(path) or _reads_as_labels(path)):
        raise InputError(f"{path} holds ratings, or what reads like them, which would be lost. Choose another name.")


def _has_content(path: Path) -> bool:
    return path.is_file() and path.stat().st_size > 0


def _is_filled_in(path: Path) -> bool | None:
    """Whether a sheet has anything beside its pairs, be it a rating, a doubt or a note. None if it is no sheet."""
    try:
        table = _table_in(path)
    except InputError:
        return None
    if table is None or table.header is None or "label" not in table.columns:
        return None
    pair = [table.columns.get(role) for role in ("qid", "text", "doc")]
    try:
        return any(cell for _, row in table.rows() for place, cell in enumerate(row) if place not in pair)
    except InputError:
        return True


def _reads_as_labels(path: Path) -> bool:
    """Or is JSON, Parquet or the start of TREC qrels, which may be damaged labels. No run that we write is."""
    try:
        if (table := _table_in(path)) is None:
            return True
        if table.header is None and table.width == 4 and "label" in table.columns:
            return True
        return bool(QrelsReader(path, conflicts="last").read().labels.judged_qids())
    except InputError:
        return False


def _table_in(path: Path) -> DelimitedFile | None:
    file = TextFile(path)
    return None if file.is_parquet or is_json(file) else sniff_table(file, QRELS_TABLE)
