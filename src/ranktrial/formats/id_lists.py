"""Rows that hold a query and a list of document ids, as those of Ragas and of most RAG scripts do."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from ranktrial.core.records import Json, Query
from ranktrial.errors import shorten
from ranktrial.formats.queries.query_rows import ROLES, parse_queries
from ranktrial.formats.text.cells import DOC_ID, LABEL, find_roles, names_by_role, python_literal
from ranktrial.formats.text.entries import read_entries
from ranktrial.formats.text.origin import Origin
from ranktrial.formats.text.text_file import TextFile

RELEVANT = (
    "referencecontextids", "relevantids", "relevantdocids", "relevantdocs", "expectedids", "expecteddocids",
    "groundtruthids", "goldids", "positiveids",
)  # fmt: skip
RETRIEVED = ("retrievedcontextids", "retrievedids", "retrieveddocids")
_NUMPY_GAP = re.compile(r"""('[^']*+'|"[^"]*+"|[\d.]++)\s*+,?""")
_ListedIds = list[Any] | Mapping[Any, Any]
"""Document ids, either bare or each with its label or score."""
_PAIR_ROLES = {"doc": DOC_ID, "figure": (*LABEL, "score", "rank")}
_LIST_ROLES = {"relevant": RELEVANT, "retrieved": RETRIEVED}


def list_column(names: Iterable[Any], kind: tuple[str, ...]) -> Any:
    """Return the name of the column of id lists, or None if there is none or the rows are single pairs."""
    names = list(names)
    if len(find_roles(names, _PAIR_ROLES)) == len(_PAIR_ROLES):
        return None
    return names_by_role(names, {"ids": kind}).get("ids")


def has_list_header(file: TextFile) -> bool:
    header = file.head().lstrip().partition("\n")[0]
    names = re.split("[\t,;]", header)
    return len(names) > 1 and list_column(names, RELEVANT + RETRIEVED) is not None


def table_rows(file: TextFile) -> list[tuple[int, Json]]:
    """Return the rows of a table that has a query and a list of document ids on each."""
    return list(read_entries(file, _LIST_ROLES | {"any": (*ROLES["text"], *ROLES["id"])}, "any", "a column of queries"))


def listed_ids(rows: Sequence[tuple[int, Any]], column: Any, origin: Origin) -> Iterator[tuple[int, Query, _ListedIds]]:
    """Yield each row's line, query and document ids. A query that came with only an id has no text."""
    for line, row in rows:
        if not isinstance(row, Mapping):
            raise origin.error(line, "expected an object. Fix or remove it.")
    roles = names_by_role(rows[0][1], ROLES)
    textless = "text" not in roles and "id" in roles
    named = [(line, {**row, "text": row.get(roles["id"])}) for line, row in rows] if textless else rows
    for query, line in parse_queries(named, origin):
        fields = {name: value for name, value in query.fields.items() if not find_roles([name], _LIST_ROLES)}
        if column not in query.fields:
            raise origin.error(line, f"'{column}' is missing. Give a list, even if empty.")
        ids = _parse_id_list(query.fields[column], line, origin)
        yield line, replace(query, text="" if textless else query.text, fields=fields), ids


def _parse_id_list(value: Any, line: int, origin: Origin) -> _ListedIds:
    """Return the ids in a value. A cell may hold them as JSON or Python writes a list, or as NumPy does."""
    if isinstance(value, Mapping):
        return value
    if not isinstance(value, str):
        if isinstance(value, Iterable):
            return list(value)
        return [] if value is None or value != value else [value]  # pandas writes NaN for an empty cell.
    if not re.search(r"^[\[{(]|[,;|\s]", value):
        return [value] if value else []
    listed = python_literal(value if value.startswith("{") else _NUMPY_GAP.sub(r"\1,", value))
    if not (value.startswith(("[", "{", "(")) and isinstance(listed, list | tuple | set | dict)):
        raise origin.error(line, f'{shorten(value, 60)!r} is no list of ids. Write it like ["a", "b"].')
    return listed if isinstance(listed, dict) else list(listed)
