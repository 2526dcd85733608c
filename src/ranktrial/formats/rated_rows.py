"""Labels in rows with named columns: a query with a document and its rating, or with lists of documents."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import filterfalse, groupby
from typing import Any, NamedTuple, Self
from urllib.parse import quote, unquote

from ranktrial.core.labels import source_named
from ranktrial.core.records import Json, as_list
from ranktrial.formats.cells import is_number, unescape_id
from ranktrial.formats.columns import names_by_role, plain_name
from ranktrial.formats.id_lists import IRRELEVANT, RELEVANT, list_column, listed_ids
from ranktrial.formats.inputs import Reading
from ranktrial.formats.label_collector import LABEL_DETAILS, RATING_SCALE, LabelCollector
from ranktrial.formats.label_roles import LABEL_ROLES, SHEET_START, label_roles
from ranktrial.formats.paths import Rows, Table, is_empty
from ranktrial.formats.queries import parse_queries

KEY = "key"
"""The column that keeps a pair's true ids, since a spreadsheet saves 007 as 7, and a long number as 8.57E+11."""
_PAIR_KEY = re.compile(r"pair:([^/]+)/([^/]+)")
_MONTH = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
_FRAGILE = re.compile(
    rf"""(?![1-9]\d{{0,10}}$) [$(]? \.? \d [\d.,/:e%)+\ -]*  # a number, a time or a date, but no short whole number
    | ({_MONTH}) [a-z]* [-/\ ]? \d+ | \d+ [-/\ ]? ({_MONTH}) .*
    | true | false | [-=+@'\s] .* | .* \s
    | .* [^\ -~] .*  # lost when the sheet is saved in another encoding""",
    re.IGNORECASE | re.VERBOSE | re.DOTALL,
)


def pair_key(query: str, doc: str) -> str:
    """Return the cell of a sheet's `key` column. `query` is the query's id or, if it has none, its text."""
    return f"pair:{quote(query, safe='')}/{quote(doc, safe='')}"


def is_fragile(text: str) -> bool:
    """Return whether a spreadsheet may change this cell on saving."""
    return text != "0" and _FRAGILE.fullmatch(text) is not None


def restored(query: str, doc: str, key: str) -> tuple[str, str]:
    """Return a row's query and document, with any change undone that a spreadsheet could have made.

    Any other change is a person's, and is kept.
    """
    found = _PAIR_KEY.fullmatch(key)
    if found is None:
        return query, doc
    return _restored_cell(query, unquote(found[1])), _restored_cell(doc, unquote(found[2]))


def _restored_cell(cell: str, original: str) -> str:
    if is_number(cell) and original.isdecimal() and is_number(original):
        tolerance = 0.005 if "E" in cell else 1e-14  # 8.57E+11 keeps three digits, and a plain number fifteen.
        return original if math.isclose(float(cell.replace(",", ".")), float(original), rel_tol=tolerance) else cell
    return original if is_fragile(original) else cell


_AUDIT_SHEET_START = ["qid", "query", "docid", "title", "text"]


def is_own_sheet(header: Sequence[str]) -> bool:
    """Return whether a table starts with the columns of a sheet from `pool` or `audit`."""
    starts = ([*SHEET_START, "title", "text"], _AUDIT_SHEET_START)
    return list(header[:5]) in starts or {KEY, "docid", "rating"} <= set(header)


class RatedRow(NamedTuple):
    line: int
    qid: Any
    query: Any
    doc: Any
    ratings: list[Any]
    """One rating, or one from each rater."""
    others: Json
    """The other columns, by their short names."""


@dataclass(frozen=True)
class RatedRows:
    """A table of queries, documents and ratings, in which each column's role is known."""

    table: Table
    at: dict[str, int]
    raters: list[int]
    """The columns of ratings. With none, the rows list relevant documents."""
    has_escaped_ids: bool = False
    decimal_comma_is_usual: bool = False

    @classmethod
    def of(cls, table: Table, reading: Reading, needs_doc: bool = True) -> Self:
        is_sheet = is_own_sheet(table.names)
        return cls(table, *label_roles(table, reading.columns, reading.label_words, is_sheet, needs_doc))

    @property
    def is_rating_table(self) -> bool:
        """Whether it has ratings, and does not name its columns as TREC, BEIR and ir_datasets do."""
        return bool(self.raters) and {"iteration", "q0", "corpusid"}.isdisjoint(map(plain_name, self.table.names))

    def rows(self) -> Iterator[RatedRow]:
        """Yield the rows. Where one holds a list of ratings for one document, those are its raters'."""
        table, doc = self.table, self.at.get("doc", self.at.get("query", 0))
        if not any(table.ends_in_lists(at) or table.lists(at) != table.lists(doc) for at in self.raters):
            yield from self._flat_rows()
            return
        for _, group in groupby(self._flat_rows(), lambda row: (row.line, str(row.qid), str(row.query), str(row.doc))):
            first, *others = group
            yield first._replace(ratings=[rating for row in (first, *others) for rating in row.ratings])

    def _flat_rows(self) -> Iterator[RatedRow]:
        table, roles = self.table, [role for role in ("qid", "query", "doc", "final") if role in self.at]
        columns = [*(self.at[role] for role in roles), *self.raters]
        others = [at for at in table.beside(columns) if table.names[at]]
        names = table.short_names(others)
        for line, values in table.flat_rows(columns, others):
            ids, rest = dict(zip(roles, values, strict=False)), dict(zip(names, values[len(columns) :], strict=True))
            if isinstance(key := rest.get(KEY), str) and "doc" in ids and table.paths is None:
                ids[roles[0]], ids["doc"] = restored(ids[roles[0]], ids["doc"], key)
            if self.has_escaped_ids:
                ids = {role: unescape_id(str(cell)) for role, cell in ids.items()}
            ratings = values[len(roles) : len(columns)] if self.raters else [None if is_empty(ids["doc"]) else 1]
            if not is_empty(ids.get("final")):
                ratings = [ids["final"]]
            if len(self.raters) > 1:  # Quepid puts a bar between the ratings of anonymous raters.
                ratings = [part for one in ratings for part in (one.split("|") if isinstance(one, str) else [one])]
            yield RatedRow(line, ids.get("qid"), ids.get("query"), ids.get("doc"), ratings, rest)

    def add_to(self, collector: LabelCollector, rows: Iterable[RatedRow] | None = None) -> None:
        """Add the labels and queries of the rows, which are the table's own unless others are given."""
        collector.is_rating_table, collector.is_sheet = self.is_rating_table, is_own_sheet(self.table.names)
        collector.is_copy = collector.is_sheet or list(self.table.names[:4]) == [*SHEET_START, RATING_SCALE]
        ratings = ((line, cell) for line, cells in self.table.flat_rows(self.raters) for cell in cells)
        collector.survey(((line, cell) for line, cell in ratings if "|" not in str(cell)), self.decimal_comma_is_usual)
        # Quepid and the labelling tools list unrated pairs too. In bare qrels, an empty label is a fault.
        lists_unrated = "query" in self.at or len(self.raters) != 1 or self.table.holds_lists(self.raters[0])
        fields = _QueryFields()
        names = self.table.short_names(range(len(self.table.names)))
        details = [name for name in names if name.lower() in LABEL_DETAILS]
        for _, of_one_query in groupby(self.rows() if rows is None else rows, lambda row: f"{row.qid!r}{row.query!r}"):
            group = list(of_one_query)
            qid = group[0].qid
            if "query" in self.at:
                qid = collector.query(group[0].line, group[0].query, qid)
                fields.add(qid, group)
            for row in group:
                given = filterfalse(is_empty, row.ratings) if lists_unrated else row.ratings
                told = {name.lower(): row.others.get(name) for name in details}
                collector.add_mean(row.line, qid, row.doc, given, told)
        for qid, query in collector.queries.items():
            collector.queries[qid] = replace(query, fields=fields.of(qid))


class _QueryFields:
    """The columns that describe the query, and not the document: those that have one value within each query."""

    def __init__(self) -> None:
        self._by_query: dict[str, Json] = {}
        self._not_ours = set(LABEL_DETAILS) - {"source"}

    def add(self, qid: str, rows: list[RatedRow]) -> None:
        fields, names = self._by_query.setdefault(qid, {}), list(rows[0].others)
        if "title" in names and "text" in names:  # From the title on, a sheet's columns describe the document.
            names = names[: names.index("title")]
        for name in names:
            if name in self._not_ours:
                continue
            cells = [fields.get(name), *(row.others[name] for row in rows)]
            plain = dict.fromkeys(cell for cell in cells if isinstance(cell, str | int | float))
            values = list(filterfalse(is_empty, plain))
            if len(values) > 1 or (name == "source" and values and source_named(values[0], "")):
                self._not_ours.add(name)
            elif plain:
                fields[name] = values[0] if values else ""

    def of(self, qid: str) -> Json:
        return {name: value for name, value in self._by_query[qid].items() if name not in self._not_ours}


def read_rows(rows: Rows, collector: LabelCollector) -> None:
    """Add the labels of objects, as JSON Lines, Parquet and data frames have them."""
    if not rows or not all(isinstance(row, Mapping) for _, row in rows):
        expected = "{query: {document: label}}, a judgment tool's export, or a list of objects"
        raise collector.origin.error(None, f"expected {expected}.")
    reading = collector.reading
    table = Table.of_objects(collector.origin, rows, reading.columns.names(LABEL_ROLES))
    is_named = bool(reading.columns.in_header([*rows[0][1], *table.names], ["doc", "label"]))
    column = list_column(rows[0][1], RELEVANT)
    if column is not None and not is_named:
        _read_list_rows(rows, column, collector)
    elif "answers" in rows[0][1] and not is_named:
        _read_question_rows(rows, collector)
    else:
        RatedRows.of(table, reading).add_to(collector)


def _read_question_rows(rows: Rows, collector: LabelCollector) -> None:
    """Add rows that each hold a question, with document ids as its answers and negative answers."""
    for query, line in parse_queries(rows, collector.origin):
        for key, label in (("answers", 1), ("negative_answers", 0)):
            for doc in as_list(query.fields.get(key)):
                collector.add(line, query.id, doc, label)
        fields = {name: value for name, value in query.fields.items() if not name.endswith("answers")}
        collector.queries[query.id] = replace(query, fields=fields)


def _read_list_rows(rows: Rows, column: Any, collector: LabelCollector) -> None:
    """Add rows that each hold a query, a list of its relevant documents, and perhaps one of others."""
    negatives = names_by_role(rows[0][1], {"ids": IRRELEVANT}).values()
    for name, implied in [(column, 1), *((name, 0) for name in negatives)]:
        # Beside positives and negatives, a score is that of the search that found them.
        figures = () if negatives or plain_name(name).startswith("positive") else (*LABEL_ROLES["label"], "score")
        for line, query, ids in listed_ids(rows, name, collector.origin, collector.reading.columns, figures):
            for doc, label in ids:
                collector.add(line, query.id, doc, implied if label is None else label)
            if query.text:
                collector.queries[query.id] = query
