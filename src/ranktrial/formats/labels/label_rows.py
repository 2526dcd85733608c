"""Labels as rows with named fields: JSON Lines, Parquet and frames."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from ranktrial.core.json_values import as_list
from ranktrial.errors import some_of
from ranktrial.formats.id_lists import RELEVANT, list_column, listed_ids
from ranktrial.formats.labels.collector import LabelCollector
from ranktrial.formats.labels.label_tables import QRELS_TABLE
from ranktrial.formats.queries.query_rows import parse_queries

_NamedRows = Sequence[tuple[int, Any]]


def read_rows(rows: _NamedRows, collector: LabelCollector) -> None:
    """Add the labels of rows with named fields, as JSON Lines, Parquet and data frames have them."""
    if not rows or not all(isinstance(row, Mapping) for _, row in rows):
        expected = "{query: {document: label}}, a judgment tool's export, or a list of objects"
        raise collector.origin.error(None, f"expected {expected}.")
    if "answers" in rows[0][1]:
        _read_question_rows(rows, collector)
    elif (column := list_column(rows[0][1], RELEVANT)) is not None:
        _read_list_rows(rows, column, collector)
    else:
        _read_pair_rows(rows, collector)


def _read_pair_rows(rows: _NamedRows, collector: LabelCollector) -> None:
    """Add rows that each hold a query, a document and a label."""
    names = list(rows[0][1])
    keys = {role: names[index] for role, index in QRELS_TABLE.roles_in(names).items()}
    label_key = keys.get("label") or (None if "rank" in keys else keys.get("score"))
    if not QRELS_TABLE.is_header(dict.fromkeys(keys, 0)) or label_key is None:
        raise collector.origin.error(
            rows[0][0],
            "expected the fields qid, doc_id and label, a question with answers or relevant_ids, or a judgment "
            f"tool's export; found {some_of(names, 12)}.",
        )
    collector.survey((line, row.get(label_key)) for line, row in rows)
    for line, row in rows:
        qid, label = row.get(keys["qid"]) if "qid" in keys else None, row.get(label_key)
        if "text" in keys:
            qid = collector.query(line, row.get(keys["text"]), qid)
            if label is None or str(label) in ("", "nan", "<NA>"):
                continue  # The pair is unrated, as in Quepid's CSV.
        collector.add(line, qid, row.get(keys["doc"]), label, row=row)


def _read_question_rows(rows: _NamedRows, collector: LabelCollector) -> None:
    """Add rows that each hold a question, with document ids as its answers and negative answers."""
    for query, line in parse_queries(rows, collector.origin):
        for key, label in (("answers", 1), ("negative_answers", 0)):
            for doc in as_list(query.fields.get(key)):
                collector.add(line, query.id, doc, label)
        fields = {name: value for name, value in query.fields.items() if not name.endswith("answers")}
        collector.queries[query.id] = replace(query, fields=fields)


def _read_list_rows(rows: _NamedRows, column: Any, collector: LabelCollector) -> None:
    """Add rows that each hold a query and a list of its relevant documents."""
    for line, query, ids in listed_ids(rows, column, collector.origin):
        labelled = ids.items() if isinstance(ids, Mapping) else [(doc, 1) for doc in ids]
        for doc, label in labelled:
            collector.add(line, query.id, doc, label)
        if query.text:
            collector.queries[query.id] = query
