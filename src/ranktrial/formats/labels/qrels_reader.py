"""Labels from a file in any format, a nested dict or a data frame."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from ranktrial.core.labels import HUMAN, Qrels
from ranktrial.formats.labels.collector import LabelCollector, LabelFile
from ranktrial.formats.labels.judgment_tools import read_tool_export
from ranktrial.formats.labels.pair_keys import KEY, restored
from ranktrial.formats.labels.span_questions import parse_questions
from ranktrial.formats.queries import parse_queries
from ranktrial.formats.text import cells
from ranktrial.formats.text.cells import is_number, unescape_id
from ranktrial.formats.text.delimited import TableKind, sniff_table
from ranktrial.formats.text.frames import InMemory, Origin, frame_rows
from ranktrial.formats.text.json_files import is_json, read_values
from ranktrial.formats.text.text_file import TextFile

_SWAPPED = "This looks like a run: are the run and the qrels swapped?"
_LONGEST_LABEL_SCALE = 6
_OF_A_LABEL = ("source", "reason", "top_grade")


def _positions(row: list[str]) -> dict[str, int] | None:
    if len(row) in (3, 4) and is_number(row[-1]):
        return {"qid": 0, "doc": len(row) - 2, "label": len(row) - 1}
    return {"rank": 3} if len(row) >= 6 and is_number(row[3]) and is_number(row[4]) else None


QRELS_TABLE = TableKind(
    expected="'qid 0 doc label', 'qid doc label', or a header such as 'query,docid,rating'",
    roles={
        "qid": cells.QUERY_ID,
        "text": cells.QUERY_TEXT,
        "doc": (*cells.DOC_ID, "id"),
        "label": cells.LABEL,
        "score": ("score",),
        "rank": ("rank",),
    },
    is_header=lambda found: "doc" in found and bool({"qid", "text"} & found.keys()) and len(found) > 2,
    positions=_positions,
    own_columns=frozenset({"query", "docid", "rating", KEY}),
)


class QrelsReader:
    def __init__(self, source: Any, query_param: str | None = None, conflicts: str = "error", by: str = HUMAN) -> None:
        """`by` is who gave the labels that do not say."""
        self._source, self._query_param, self._conflicts, self._by = source, query_param, conflicts, by

    def read(self) -> LabelFile:
        if not isinstance(self._source, str | os.PathLike):
            return self._from_memory(self._source, InMemory("the qrels"))
        file = TextFile(self._source)
        return replace(self._from_file(file), origin=file.as_input())

    def _from_file(self, file: TextFile) -> LabelFile:
        if file.is_parquet:
            return _from_rows(list(frame_rows(file)), self._collector(InMemory(file.name)))
        if not is_json(file):
            return _from_table(file, self._collector(file))
        values = read_values(file)
        return self._from_memory(values[0][1], file) if len(values) == 1 else _from_rows(values, self._collector(file))

    def _collector(self, origin: Origin) -> LabelCollector:
        return LabelCollector(origin, self._conflicts, self._by)

    def _from_memory(self, value: Any, origin: Origin) -> LabelFile:
        if not isinstance(value, Mapping):
            return _from_rows(list(frame_rows(value, origin)), self._collector(InMemory(origin.name)))
        if "rag_questions" in value:
            return parse_questions(value, origin)
        if "search_results" in value:
            raise origin.error(None, f"it holds search results. {_SWAPPED}")
        collector = self._collector(origin)
        if read_tool_export(value, collector, self._query_param):
            return collector.collected()
        if value and not any(isinstance(judged, Mapping) for judged in value.values()):
            return _from_rows([(1, value)], collector)
        for qid, judged in value.items():
            if not isinstance(judged, Mapping):
                raise collector.error(f"query '{qid}'", "expected {document: label}.")
            for doc, label in judged.items():
                collector.add(f"query '{qid}', document '{doc}'", qid, doc, label)
        return collector.collected()


def _from_table(file: TextFile, collector: LabelCollector) -> LabelFile:
    table = sniff_table(file, QRELS_TABLE)
    at = table.columns
    if "label" not in at and ("rank" in at or "score" not in at):
        raise file.error(table.first_line, f"there is a rank column and no label. {_SWAPPED}")
    label_at = at.get("label", at.get("score", 0))
    extras = {name: place for place, name in enumerate(table.header or ()) if name and place not in at.values()}
    of_label = {name.lower(): place for name, place in extras.items() if name.lower() in _OF_A_LABEL}
    key_at, named_at = extras.get(KEY), at.get("qid", at.get("text", 0))
    if "title" in extras and "text" in extras:  # From there on, a sheet's columns tell of the document.
        extras = {name: place for name, place in extras.items() if place < extras["title"]}
    for line, row in table.rows():
        table.check_width(line, row)
        if key_at is not None:
            row[named_at], row[at["doc"]] = restored(row[named_at], row[at["doc"]], row[key_at])
        qid, doc = row[at["qid"]] if "qid" in at else None, row[at["doc"]]
        if "text" in at:
            qid = collector.query(line, row[at["text"]], qid, {name: row[place] for name, place in extras.items()})
            if not row[label_at]:
                continue  # Quepid lists unrated pairs too.
        elif table.is_trec:
            qid, doc = unescape_id(qid or ""), unescape_id(doc)
        collector.add(line, qid, doc, row[label_at], row={name: row[place] for name, place in of_label.items()})
    collected = collector.collected()
    if table.header is None and table.width == 3 and _all_ranks(collected.labels.qrels):
        raise file.error(
            None, f"each query's labels count up like ranks. {_SWAPPED} If not, add 'qid doc label' on top."
        )
    return collected


def _all_ranks(qrels: Qrels) -> bool:
    lists = [sorted(labels.values()) for labels in qrels.values()]
    counting = all(v[0] in (0, 1) and v == [v[0] + step for step in range(len(v))] for v in lists)
    return counting and max(map(len, lists), default=0) > _LONGEST_LABEL_SCALE


def _from_rows(rows: Sequence[tuple[int, Any]], collector: LabelCollector) -> LabelFile:
    origin = collector.origin
    if not rows or not all(isinstance(row, Mapping) for _, row in rows):
        raise origin.error(None, "expected {query: {document: label}}, a judgment tool's export, or a list of objects.")
    if "answers" in rows[0][1]:
        return _from_questions(rows, collector)
    names = list(rows[0][1])
    keys = {role: names[place] for role, place in QRELS_TABLE.roles_in(names).items()}
    label_key = keys.get("label") or (None if "rank" in keys else keys.get("score"))
    if not QRELS_TABLE.is_header(dict.fromkeys(keys, 0)) or label_key is None:
        found = ", ".join(map(str, names))
        raise origin.error(
            rows[0][0], f"expected the fields qid, doc_id and label, or question and answers; found {found}."
        )
    for line, row in rows:
        qid, label = row.get(keys["qid"]) if "qid" in keys else None, row.get(label_key)
        if "text" in keys:
            qid = collector.query(line, row.get(keys["text"]), qid)
            if label is None or str(label) in ("", "nan", "<NA>"):
                continue  # Unrated, as in Quepid's CSV.
        collector.add(line, qid, row.get(keys["doc"]), label, row=row)
    return collector.collected()


def _from_questions(rows: Sequence[tuple[int, Any]], collector: LabelCollector) -> LabelFile:
    by_line = dict(rows)
    for query, line in parse_queries(rows, collector.origin):
        for key, label in (("answers", 1), ("negative_answers", 0)):
            listed = by_line[line].get(key)
            for doc in listed if isinstance(listed, list) else [] if listed is None else [listed]:
                collector.add(line, query.id, doc, label)
        fields = {name: value for name, value in query.fields.items() if not name.endswith("answers")}
        collector.queries[query.id] = replace(query, fields=fields)
    return collector.collected()
