"""Whether a file may hold somebody's ratings, and so must not be overwritten."""

import re
from contextlib import suppress
from pathlib import Path

from ranktrial.errors import InputError
from ranktrial.formats.labels.label_tables import QRELS_TABLE
from ranktrial.formats.labels.pair_keys import KEY
from ranktrial.formats.labels.qrels_reader import QrelsReader
from ranktrial.formats.labels.rating_sheet import DRAW, FIELD_PREFIX, PICTURE, ROW, quepid_book
from ranktrial.formats.reading import Reading
from ranktrial.formats.text.archives import is_container
from ranktrial.formats.text.cells import LABEL, find_roles
from ranktrial.formats.text.delimited import DelimitedFile, sniff_table
from ranktrial.formats.text.json_files import is_json, read_values
from ranktrial.formats.text.text_file import HEAD_BYTES, TextFile

_PREFILLED_COLUMNS = ("title", "text", PICTURE, ROW, KEY, DRAW)


def refuse_unless_unrated(path: Path) -> None:
    """Refuse to replace a file unless it is known to hold nobody's work. An unreadable one may hold some."""
    if _is_unrated_book(path):
        return
    refuse_ratings(path)
    if _has_content(path) and _is_filled_in(path) is not False:
        raise InputError(f"{path} is no unrated sheet, and what it holds would be lost. Choose another name.")


def refuse_ratings(path: Path) -> None:
    """Refuse to replace a file that holds ratings, or seems to."""
    if _has_content(path) and (_is_filled_in(path) or _reads_as_labels(path)):
        raise InputError(f"{path} holds ratings, or what reads like them, which would be lost. Choose another name.")


def _is_unrated_book(path: Path) -> bool:
    try:
        if not (_has_content(path) and is_json(TextFile(path))):
            return False
        [(_, book)] = read_values(TextFile(path))
        written = quepid_book([{"query": "", "docid": ""}])["query_doc_pairs"][0].keys()
        return all(pair.keys() == written and not pair["judgements"] for pair in book["query_doc_pairs"])
    except (AttributeError, LookupError, TypeError, ValueError):
        return False


def _has_content(path: Path) -> bool:
    return path.is_file() and path.stat().st_size > 0


def _is_filled_in(path: Path) -> bool | None:
    """Return whether a sheet has a rating, a doubt or a note beside its pairs, or None if it is no sheet."""
    try:
        table = _table_in(path)
    except InputError:
        return None
    if table is None or table.header is None or "label" not in table.columns:
        return None
    given = [table.columns.get(role) for role in ("qid", "text", "doc")]
    given += [at for at, name in enumerate(table.header) if name in _PREFILLED_COLUMNS or name.startswith(FIELD_PREFIX)]
    try:
        return any(cell for _, row in table.rows() for at, cell in enumerate(row) if at not in given)
    except InputError:
        return True


def _reads_as_labels(path: Path) -> bool:
    """Return whether the file may hold labels.

    JSON, binary data and the start of TREC qrels count too, as they may be damaged labels. The runs that ranktrial
    writes do not.
    """
    with suppress(InputError):
        return bool(QrelsReader(path, Reading(conflicts="last")).read().labels.judged_qids())
    try:
        table = _table_in(path)
    except InputError:
        return _may_be_damaged_sheet(path)
    if table is None:
        return True
    return table.header is None and "label" in table.columns and (table.width == 4 or _may_be_damaged_sheet(path))


def _may_be_damaged_sheet(path: Path) -> bool:
    """Return whether the file cannot be read as text, or its first line names a column of ratings."""
    try:
        header = TextFile(path).head().lstrip().partition("\n")[0]
    except InputError:
        return path.stat().st_size > HEAD_BYTES or not path.read_bytes().isspace()
    return bool(find_roles(re.split("[\t,;]", header), {"label": LABEL}))


def _table_in(path: Path) -> DelimitedFile | None:
    file = TextFile(path)
    return None if is_container(file) or file.is_parquet or is_json(file) else sniff_table(file, QRELS_TABLE)
