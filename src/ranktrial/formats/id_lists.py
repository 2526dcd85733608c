"""Rows that hold a query and a list of document ids, as those of Ragas, MIRACL and most RAG scripts do."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from ranktrial.core.records import Json, Query
from ranktrial.errors import shorten
from ranktrial.formats.cells import BadValue, Origin, python_literal
from ranktrial.formats.columns import ANY_DOC_ID, DOC_ID, LABEL, Columns, find_roles, names_by_role, with_known_names
from ranktrial.formats.entries import read_entries
from ranktrial.formats.inputs import Reading
from ranktrial.formats.paths import Rows, is_empty, items_in, opened_cell
from ranktrial.formats.queries import parse_queries
from ranktrial.formats.roles import QUERY_ROLES
from ranktrial.formats.text_file import TextFile

RELEVANT = (
    "referencecontextids", "relevantids", "relevantdocids", "relevantdocs", "expectedids", "expecteddocids",
    "groundtruthids", "goldids", "positiveids", "positivepassages", "retrievalgt",
)  # fmt: skip
IRRELEVANT = ("negativepassages", "negativeids")
RETRIEVED = ("retrievedcontextids", "retrievedids", "retrieveddocids")
_NUMPY_GAP = re.compile(r"""('[^']*+'|"[^"]*+"|[\d.]++)\s*+,?""")
_ListedIds = list[tuple[Any, Any]]
"""Document ids, each with its label or score, or with None."""
_PAIR_ROLES = {"doc": DOC_ID, "figure": (*LABEL, "score", "rank")}
_LIST_ROLES = {"relevant": RELEVANT, "irrelevant": IRRELEVANT, "retrieved": RETRIEVED}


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


def table_rows(file: TextFile, columns: Columns) -> list[tuple[int, Json]]:
    """Return the rows of a table that has a query and a list of document ids on each."""
    roles = {"ids": RELEVANT + RETRIEVED, **QUERY_ROLES}
    return list(read_entries(file, roles, "ids", "a column of queries, and one of lists of ids", columns))


def listed_ids(
    rows: Rows, column: Any, origin: Origin, columns: Columns, figures: tuple[str, ...]
) -> Iterator[tuple[int, Query, _ListedIds]]:
    """Yield each row's line, query and document ids. A query that came with only an id has no text.

    Where the list holds objects, `figures` are the names that their label or score may have.
    """
    for line, row in rows:
        if not isinstance(row, Mapping):
            raise origin.error(line, "expected an object. Fix or remove it.")
        if column not in row:
            raise origin.error(line, f"'{column}' is missing. Give a list, even if empty.")
    names = list(_without_lists(rows[0][1]))
    roles = with_known_names(columns.in_header(names, QUERY_ROLES), names, QUERY_ROLES)
    is_textless = roles.keys() == {"id"}
    if is_textless:
        rows = [(line, {**row, "text": row.get(names[roles["id"]])}) for line, row in rows]
    of_queries = [(line, {**_without_lists(row), column: _Listed(row[column])}) for line, row in rows]
    for query, line in parse_queries(of_queries, origin, Reading(columns=columns)):
        bare = replace(query, text="" if is_textless else query.text, fields=_without_lists(query.fields))
        try:
            yield line, bare, _ids_in(query.fields[column].value, figures)
        except BadValue as fault:
            raise origin.error(line, str(fault)) from None


@dataclass
class _Listed:
    """A list of documents, wrapped so that no text or id within it is taken for the query's."""

    value: Any


def _without_lists(row: Mapping[Any, Any]) -> Json:
    return {name: value for name, value in row.items() if not find_roles([name], _LIST_ROLES)}


def _ids_in(value: Any, figures: tuple[str, ...]) -> _ListedIds:
    if isinstance(value, str):
        value = _list_in_cell(value)
    if isinstance(value, Mapping):
        return list(value.items())
    listed = []
    for item in () if is_empty(value) else items_in(value):
        found = names_by_role(item, {"doc": ANY_DOC_ID, "figure": figures}) if isinstance(item, Mapping) else {}
        listed.append((item[found["doc"]], item.get(found.get("figure"))) if "doc" in found else (item, None))
    return listed


def _list_in_cell(cell: str) -> Any:
    """Return the ids in a cell, which may hold them as JSON or Python writes a list, or as NumPy does."""
    if not re.search(r"^[\[{(]|[,;|\s]", cell):
        return cell
    listed = opened_cell(cell) if "{" in cell[:2] else python_literal(_NUMPY_GAP.sub(r"\1,", cell))
    if not (cell.startswith(("[", "{", "(")) and isinstance(listed, list | tuple | set | dict)):
        raise BadValue(f'{shorten(cell, 60)!r} is no list of ids. Write it like ["a", "b"].')
    return listed
