"""Read judgments from wherever they are, and write them as TREC lines or as Quepid's CSV."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ranktrial.core.records import Judgments, Qrels, Query
from ranktrial.errors import InputError
from ranktrial.formats.labels.collector import LabelCollector
from ranktrial.formats.labels.judgment_tools import read_tool_export
from ranktrial.formats.labels.span_questions import parse_questions
from ranktrial.formats.queries import parse_queries
from ranktrial.formats.text import cells
from ranktrial.formats.text.cells import find_roles, is_number, unescape_id
from ranktrial.formats.text.delimited import TableKind, sniff_table
from ranktrial.formats.text.frames import InMemory, Origin, frame_rows
from ranktrial.formats.text.json_files import is_json, read_values
from ranktrial.formats.text.text_file import TextFile

_FILE_SUFFIXES = {".txt", ".tsv", ".csv", ".json", ".jsonl", ".gz", ".qrels", ".trec", ".parquet"}
_SWAPPED = "This looks like a run: are the run and the qrels swapped?"
_LONGEST_LABEL_SCALE = 6


def _positions(row: list[str]) -> dict[str, int] | None:
    if len(row) in (3, 4) and is_number(row[-1]):
        return {"qid": 0, "doc": len(row) - 2, "label": len(row) - 1}
    return {"rank": 3} if len(row) >= 6 and is_number(row[3]) and is_number(row[4]) else None


_QRELS_TABLE = TableKind(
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
)


class QrelsReader:
    """A file, an ir_datasets id, a nested dict or a data frame."""

    def __init__(self, source: Any, query_param: str | None = None) -> None:
        self.file: TextFile | None = None
        self.dataset_id: str | None = None
        self._source, self._query_param = source, query_param
        if isinstance(source, str) and _could_be_dataset_id(source):
            self.dataset_id = source
        elif isinstance(source, str | os.PathLike):
            self.file = TextFile(source)

    def read(self) -> Judgments:
        if self.dataset_id is not None:
            from ranktrial.datasets.ir_collection import IrCollection

            return IrCollection(self.dataset_id, or_file=True).judgments()
        if self.file is None:
            return self._from_memory(self._source, InMemory("the qrels"))
        if self.file.is_parquet:
            return _from_rows(list(frame_rows(self.file)), InMemory(self.file.name))
        if not is_json(self.file):
            return _from_table(self.file)
        values = read_values(self.file)
        return self._from_memory(values[0][1], self.file) if len(values) == 1 else _from_rows(values, self.file)

    def _from_memory(self, value: Any, origin: Origin) -> Judgments:
        if isinstance(value, Judgments):
            return value
        if not isinstance(value, Mapping):
            return _from_rows(list(frame_rows(value, origin)), InMemory(origin.name))
        if "rag_questions" in value:
            return parse_questions(value, origin)
        if "search_results" in value:
            raise origin.error(None, f"it holds search results. {_SWAPPED}")
        labels = LabelCollector(origin)
        if read_tool_export(value, labels, self._query_param):
            return labels.judgments()
        if value and not any(isinstance(judged, Mapping) for judged in value.values()):
            return _from_rows([(1, value)], origin)
        for qid, judged in value.items():
            if not isinstance(judged, Mapping):
                raise labels.error(f"query '{qid}'", "expected {document: label}.")
            for doc, label in judged.items():
                labels.add(f"query '{qid}', document '{doc}'", qid, doc, label)
        return labels.judgments()


def _could_be_dataset_id(source: str) -> bool:
    path = Path(source).expanduser()
    return (
        not (os.path.lexists(path) and not path.is_dir()) and source[:1].isalnum() and path.suffix not in _FILE_SUFFIXES
    )


def _from_table(file: TextFile) -> Judgments:
    table = sniff_table(file, _QRELS_TABLE)
    at = table.columns
    if "label" not in at and ("rank" in at or "score" not in at):
        raise file.error(table.first_line, f"there is a rank column and no label. {_SWAPPED}")
    label_at = at.get("label", at.get("score", 0))
    extras = {name: place for place, name in enumerate(table.header or ()) if name and place not in at.values()}
    labels = LabelCollector(file)
    for line, row in table.rows():
        table.check_width(line, row)
        qid, doc = row[at["qid"]] if "qid" in at else None, row[at["doc"]]
        if "text" in at:
            qid = labels.query(line, row[at["text"]], qid, {name: row[place] for name, place in extras.items()})
            if not row[label_at]:
                continue  # Quepid lists unrated pairs too.
        elif table.is_trec:
            qid, doc = unescape_id(qid or ""), unescape_id(doc)
        labels.add(line, qid, doc, row[label_at])
    if table.header is None and table.width == 3 and _all_ranks(labels.qrels):
        raise file.error(
            None, f"each query's labels count up like ranks. {_SWAPPED} If not, add 'qid doc label' on top."
        )
    return labels.judgments()


def _all_ranks(qrels: Qrels) -> bool:
    lists = [sorted(labels.values()) for labels in qrels.values()]
    counting = all(v[0] in (0, 1) and v == [v[0] + step for step in range(len(v))] for v in lists)
    return counting and max(map(len, lists), default=0) > _LONGEST_LABEL_SCALE


def _from_rows(rows: Sequence[tuple[int, Any]], origin: Origin) -> Judgments:
    labels = LabelCollector(origin)
    if not rows or not all(isinstance(row, Mapping) for _, row in rows):
        raise origin.error(None, "expected {query: {document: label}}, a judgment tool's export, or a list of objects.")
    if "answers" in rows[0][1]:
        return _from_questions(rows, labels)
    names = list(rows[0][1])
    keys = {role: names[place] for role, place in find_roles(names, _QRELS_TABLE.roles).items()}
    label_key = keys.get("label") or (None if "rank" in keys else keys.get("score"))
    if not _QRELS_TABLE.is_header(dict.fromkeys(keys, 0)) or label_key is None:
        found = ", ".join(map(str, names))
        raise origin.error(
            rows[0][0], f"expected the fields qid, doc_id and label, or question and answers; found {found}."
        )
    for line, row in rows:
        qid, label = row.get(keys["qid"]) if "qid" in keys else None, row.get(label_key)
        if "text" in keys:
            qid = labels.query(line, row.get(keys["text"]), qid)
            if label is None or str(label) in ("", "nan", "<NA>"):
                continue  # Unrated, as in Quepid's CSV.
        labels.add(line, qid, row.get(keys["doc"]), label)
    return labels.judgments()


def _from_questions(rows: Sequence[tuple[int, Any]], labels: LabelCollector) -> Judgments:
    by_line = dict(rows)
    for query, line in parse_queries(rows, labels.origin):
        for key, label in (("answers", 1), ("negative_answers", 0)):
            listed = by_line[line].get(key)
            for doc in listed if isinstance(listed, list) else [] if listed is None else [listed]:
                labels.add(line, query.id, doc, label)
        fields = {name: value for name, value in query.fields.items() if not name.endswith("answers")}
        labels.queries[query.id] = replace(query, fields=fields)
    return labels.judgments()


def keyed_like(judgments: Judgments, queries: Sequence[Query]) -> Judgments:
    """Judgment tools key on the query's text. Give their labels the ids that these queries have."""
    ids_of: dict[str, list[str]] = {}
    for query in queries:
        ids_of.setdefault(query.text.strip(), []).append(query.id)
    renamed = {
        query.id: ids_of[query.text]
        for query in judgments.queries
        if query.id == cells.id_from_text(query.text) and query.text in ids_of
    }
    qrels = {new: labels for qid, labels in judgments.qrels.items() for new in renamed.get(qid, [qid])}
    rekeyed = [replace(query, id=new) for query in judgments.queries for new in renamed.get(query.id, [query.id])]
    return replace(judgments, qrels=qrels, queries=rekeyed)


def merged(parts: Sequence[Judgments]) -> Judgments:
    """Several files of labels as one, such as the original and a newly judged pool."""
    if len(parts) == 1:
        return parts[0]
    if any(part.spans is not None for part in parts):
        raise InputError("Span labels cannot be merged with other files. Give one dataset.")
    labels = LabelCollector(InMemory("the qrels"))
    for number, part in enumerate(parts, 1):
        labels.queries |= {query.id: query for query in part.queries}
        for qid, judged in part.qrels.items():
            for doc, label in judged.items():
                labels.add(f"file {number}", qid, doc, label)
    return labels.judgments()
