"""Labels from a file in any format, a nested dict or a data frame, and the sheets on which people rate pairs."""

import csv
import io
import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ranktrial.core.labels import HUMAN
from ranktrial.core.records import Json
from ranktrial.core.scale import FOUR_GRADES, Scale
from ranktrial.core.warnings import quietly
from ranktrial.errors import InputError, some_of
from ranktrial.formats.cells import Origin
from ranktrial.formats.columns import LABEL, QUERY_TEXT, find_roles, names_by_role
from ranktrial.formats.entries import is_quepid_table
from ranktrial.formats.id_lists import RELEVANT, has_list_header, list_column, table_rows
from ranktrial.formats.inputs import AS_IT_COMES, FormatTable, Reading, frame_rows, is_container, is_parquet, open_input
from ranktrial.formats.json_files import is_json, read_values, rows_in_object
from ranktrial.formats.judgment_tools import is_export, is_nested, query_set_rows, read_export, read_nested
from ranktrial.formats.label_collector import RATING_SCALE, LabelCollector, LabelFile
from ranktrial.formats.label_roles import LABEL_ROLES, SWAPPED
from ranktrial.formats.label_tables import (
    QRELS_TABLE,
    delimited_documents,
    is_ranklib,
    read_quepid_table,
    read_ranklib,
    read_table,
)
from ranktrial.formats.paths import Rows, Table
from ranktrial.formats.queries import query_entries
from ranktrial.formats.questions import header_in, holds_quotes, parse_questions, parse_quote_rows, question_rows
from ranktrial.formats.rated_rows import KEY, RatedRows, read_rows
from ranktrial.formats.spans import QUESTIONS_KEY, RESULTS_KEY, rows_in
from ranktrial.formats.tables import DelimitedFile, sniff_table
from ranktrial.formats.text_file import HEAD_BYTES, TextFile


@dataclass(frozen=True)
class QrelsReader:
    """A reader of the labels in a path, a file, a nested dict or a data frame."""

    source: Any
    reading: Reading = AS_IT_COMES
    by: str = HUMAN
    """The source of the labels that name none."""

    def read(self) -> LabelFile:
        is_path = isinstance(self.source, str | os.PathLike)
        file = open_input(self.source, self.reading.encoding) if is_path else self.source
        if not isinstance(file, TextFile):
            return _read_value(self.source, LabelCollector(Origin("the qrels"), self.reading, self.by))
        collector = LabelCollector(file, self.reading, self.by)
        labels = _label_formats(self.reading).reader_for(file)(file, collector) or collector.collected()
        return replace(labels, origin=file.as_input())


def rated_documents(file: TextFile, reading: Reading) -> RatedRows:
    """Return the rows of a table that holds whole documents beside their ratings, and so needs no ids for them."""
    if not (file.is_parquet or is_json(file)):
        return delimited_documents(file, reading)
    rows = list(frame_rows(file)) if file.is_parquet else read_values(file)
    if len(rows) == 1 and isinstance(rows[0][1], list):
        rows = list(frame_rows(rows[0][1]))
    table = Table.of_objects(file, rows, reading.columns.names(LABEL_ROLES))
    return RatedRows.of(table, reading, needs_doc=False)


def _read_json(file: TextFile, collector: LabelCollector) -> LabelFile:
    values = read_values(file)
    return _read_value(values[0][1], collector) if len(values) == 1 else _read_any_rows(values, collector)


def _read_value(value: Any, collector: LabelCollector) -> LabelFile:
    """Read a JSON file's only value, or an object from Python."""
    origin = collector.origin
    if not isinstance(value, Mapping):
        return _read_any_rows(list(frame_rows(value, origin)), collector.by_row())
    if QUESTIONS_KEY in value:
        return parse_questions(value, origin)
    if RESULTS_KEY in value or "mteb_model_meta" in value:
        raise origin.error(None, f"it holds search results. {SWAPPED}")
    if is_export(value) and not _has_named_labels(value, collector):
        read_export(value, collector)
    elif _wraps_quote_rows(value):
        return _read_value(rows_in(value), collector)
    elif query_set_rows(value, origin) is not None:
        raise origin.error(None, f"it has {some_of(value)}, and no judgmentRatings. Give a judgment list.")
    elif (rows := rows_in_object(value, origin, collector.reading.columns)) is not None:
        return _read_any_rows(rows, collector.by_row())
    elif is_nested(value):
        read_nested(value, collector)
    else:
        return _read_any_rows([(1, value)], collector)
    return collector.collected()


def _read_any_rows(rows: Rows, collector: LabelCollector) -> LabelFile:
    if rows and _is_quote_row(rows[0][1]) and not _names_labels(collector.reading):
        return parse_quote_rows(rows, collector.origin)
    read_rows(rows, collector)
    return collector.collected()


def _names_labels(reading: Reading) -> bool:
    """Return whether the user names a column of documents or ratings, which a table of quotes does not have."""
    return bool(reading.columns.names(["doc", "label"]))


def _has_named_labels(value: Mapping[Any, Any], collector: LabelCollector) -> bool:
    columns = collector.reading.columns
    wanted = columns.names(["doc", "label"])
    names = Table.of_objects(collector.origin, [(1, value)], wanted).names if wanted else []
    return bool(columns.in_header(names, ["doc", "label"]))


def _is_quote_row(row: Any) -> bool:
    return isinstance(row, Mapping) and holds_quotes(row)


def _wraps_quote_rows(value: Mapping[Any, Any]) -> bool:
    rows = rows_in(value) if "examples" in value or holds_quotes(value) else []
    return bool(rows) and _is_quote_row(rows[0])


def _label_formats(reading: Reading) -> FormatTable[TextFile, Callable[[TextFile, LabelCollector], LabelFile | None]]:
    """Return the formats of label files. A reader that returns nothing has added its labels to the collector."""
    is_named = _names_labels(reading)
    return FormatTable(
        [
            (is_parquet, lambda file, collector: _read_any_rows(list(frame_rows(file)), collector)),
            (is_json, _read_json),
            (
                lambda file: not is_named and holds_quotes(header_in(file)),
                lambda file, _: parse_quote_rows(question_rows(file), file),
            ),
            (is_ranklib, read_ranklib),
            (is_quepid_table, read_quepid_table),
            (
                lambda file: not is_named and has_list_header(file),
                lambda file, collector: read_rows(table_rows(file, reading.columns), collector),
            ),
        ],
        otherwise=read_table,
    )


@quietly()
def holds_labels(file: TextFile, reading: Reading) -> bool:
    """Return whether a file of queries holds their labels too, as a judgment tool's export does.

    The names of its fields decide where they can, so that damaged labels are reported and are never taken for bare
    queries.
    """
    reading = replace(reading, conflicts="last")
    if not file.is_parquet and is_ranklib(file):
        return True
    try:
        entries = [entry for _, entry in query_entries(file, reading)]
    except InputError:
        entries = []
    if len(entries) == 1 and is_export(entries[0]):
        collector = LabelCollector(file, reading)
        read_export(entries[0], collector)
        return not collector.is_empty
    names = list(dict.fromkeys(name for entry in entries for name in entry))
    if reading.columns.in_header(names, ["doc", "label"]):
        return True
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


_FORMULA = re.compile(r"\s*[-=+@]")


def spreadsheet_csv(rows: Iterable[Iterable[object]], separator: str = ",") -> str:
    """Return rows as CSV that a spreadsheet opens without running any cell as a formula."""
    lines = []
    for row in rows:
        # As in Quepid, a space goes before what would be a formula.
        cells = [f" {cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell for cell in row]
        text = io.StringIO()
        # csv quotes a lone carriage return only if its own line end has one. Unquoted, it would start a new row.
        csv.writer(text, delimiter=separator, lineterminator="\r\n").writerow(cells)
        lines.append(text.getvalue().removesuffix("\r\n") + "\n")
    return "".join(lines)


PICTURE, ROW, RATER, DRAW, SKIPPED = "picture", "row", "rater", "draw", "skipped"
FIELD_PREFIX = "field:"
"""It goes before the name of a document's own field, since a product may well have one called rating."""


def sheet_csv(columns: Sequence[str], rows: Iterable[Mapping[str, object]]) -> str:
    return spreadsheet_csv([columns, *([row.get(name, "") for name in columns] for row in rows)])


def quepid_book(rows: Iterable[Mapping[str, object]], scale: Scale = FOUR_GRADES) -> Json:
    """Return the pairs as a Quepid book, since Quepid's import of ratings would drop unrated rows."""
    names = {PICTURE: "image", "title": "title", "text": "text"}
    pairs = [
        {
            "query_text": row["query"],
            "doc_id": row["docid"],
            "document_fields": {
                names.get(name, name.removeprefix(FIELD_PREFIX)): value
                for name, value in row.items()
                if value and (name in names or name.startswith(FIELD_PREFIX))
            },
            "judgements": [],
        }
        for row in rows
    ]
    named = {str(rating): name for rating, (name, _) in scale.choices().items()}
    asking = {"scale": list(scale.choices()), "scale_with_labels": named, "show_rank": False}
    return {"name": "ranktrial pool", **asking, "query_doc_pairs": pairs}


_PREFILLED_COLUMNS = ("title", "text", PICTURE, ROW, RATER, KEY, DRAW, RATING_SCALE)


@quietly()
def refuse_unless_unrated(path: Path) -> None:
    """Refuse to replace a file unless it is known to hold nobody's work. An unreadable one may hold some."""
    if _is_unrated_book(path):
        return
    refuse_ratings(path)
    if _has_content(path) and _is_filled_in(path) is not False:
        raise InputError(f"{path} is no unrated sheet, and what it holds would be lost. Choose another name.")


@quietly()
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
    given = [table.columns.get(role) for role in ("qid", "query", "doc")]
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
