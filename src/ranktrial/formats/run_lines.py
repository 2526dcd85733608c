"""Lines of a run file to columns: at full speed when they are tidy, one by one when not."""

import io
import re

import polars as pl

from ranktrial.errors import shorten
from ranktrial.formats.cells import (
    DOC_ID,
    QUERY_ID,
    QUERY_TEXT,
    BadValue,
    identifier,
    is_number,
    number,
    unescape_id,
)
from ranktrial.formats.tables import SPACES, Table, TableKind, sniff_table
from ranktrial.formats.text import TextFile

_TREC = {"qid": 0, "doc": 2, "rank": 3, "score": 4}
_TYPES = {"qid": pl.String, "doc": pl.String, "rank": pl.Float64, "score": pl.Float64}
_SWAPPED = "This looks like qrels: are the run and the qrels swapped?"


def _positions(cells: list[str]) -> dict[str, int] | None:
    if len(cells) >= 6 and is_number(cells[3]) and (is_number(cells[4]) or cells[1].upper() == "Q0"):
        return _TREC | {"tag": 5}
    if len(cells) == 5 and is_number(cells[3]) and is_number(cells[4]):
        return _TREC
    if len(cells) == 3 and is_number(cells[2]):
        return {"qid": 0, "doc": 1, "rank": 2}
    if len(cells) == 4 and is_number(cells[3]):
        return {"label": 3}
    return None


RUN_TABLE = TableKind(
    expected="'qid Q0 doc rank score tag', 'qid doc rank', or a header that names the columns",
    roles={
        "qid": QUERY_ID + QUERY_TEXT,
        "doc": (*DOC_ID, "id"),
        "rank": ("rank", "position", "pos", "ranking"),
        "score": ("score", "sim", "similarity"),
        "tag": ("tag", "run", "runid", "runname", "runtag", "system"),
        "label": ("label", "relevance", "rel", "rating", "grade"),
    },
    is_header=lambda found: {"qid", "doc"} <= found.keys() and bool({"rank", "score", "label"} & found.keys()),
    positions=_positions,
)


def sniff_run(file: TextFile) -> Table:
    table = sniff_table(file, RUN_TABLE)
    if not {"rank", "score"} & table.columns.keys():
        mend = "If it is a run, add a header such as 'qid doc rank score'."
        raise file.error(table.first_line, f"no rank or score column. {_SWAPPED} {mend}")
    if table.header == ["query-id", "corpus-id", "score"] and "." not in file.head().partition("score")[2][:2000]:
        raise file.error(table.first_line - 1, f"the header is BEIR's, over whole numbers. {_SWAPPED}")
    if table.header is None and table.width == 5:
        # A last line cut before its tag must not pass for a file that has no tags.
        first = next(table.rows())
        if first[1][1].upper() not in ("Q0", "0"):
            raise file.error(first[0], f"five columns are ambiguous. Expected {RUN_TABLE.expected}.")
    return table


def parse_block(table: Table, first_line: int, block: bytes) -> pl.DataFrame:
    """Columns qid, doc, line, and whichever of rank and score the file has."""
    while first_line < table.first_line and block:
        first_line, block = first_line + 1, block[block.find(b"\n") + 1 :] if b"\n" in block else b""
    if b'"' not in block and b"\\" not in block and not block.isspace():
        if (hits := _parse_tidy(table, first_line, block, table.separator)) is not None:
            return hits
        if table.is_trec and (hits := _parse_tidy(table, first_line, _single_spaced(block), SPACES)) is not None:
            return hits
    return _parse_each_line(table, first_line, block)


def _single_spaced(block: bytes) -> bytes:
    block = block.replace(b"\t", b" ").replace(b"\r\n", b"\n")
    while b"  " in block:
        block = block.replace(b"  ", b" ")
    return block.replace(b" \n", b"\n").replace(b"\n ", b"\n").lstrip(b" ")


def _parse_tidy(table: Table, first_line: int, block: bytes, separator: str) -> pl.DataFrame | None:
    """None unless every line has exactly its columns, parted by one separator."""
    if (b"\t" if separator == SPACES else b" ") in block or (b"#" in block and re.search(rb"(?m)^#", block)):
        return None
    role_at = {place: role for role, place in table.columns.items() if role in _TYPES}
    schema = {role_at.get(at, f"_{at}"): _TYPES.get(role_at.get(at, ""), pl.String) for at in range(table.width)}
    try:
        hits = pl.read_csv(block, has_header=False, separator=separator, quote_char=None, schema=schema)
    except pl.exceptions.PolarsError:
        return None
    numbers = [hits[role] for role in ("rank", "score") if role in schema]
    if any(column.null_count() for column in hits) or not all(column.is_finite().all() for column in numbers):
        return None
    return hits.select(role for role in _TYPES if role in schema).with_row_index("line", first_line)


def _parse_each_line(table: Table, first_line: int, block: bytes) -> pl.DataFrame:
    at = table.columns
    numeric = [role for role in ("rank", "score") if role in at]
    rows, decimal_marks = [], {}
    for line, cells in table.rows(io.StringIO(block.decode(), newline="\n"), first_line):
        if at.get("tag") == table.width - 1 and len(cells) > table.width:
            if is_number(cells[table.width - 1]):
                shown = shorten(" ".join(cells), 60)
                raise table.file.error(
                    line,
                    f"the columns of {shown!r} look shifted by a space in an id. Separate them with tabs.",
                )
            del cells[table.width :]
        table.check_width(line, cells)
        try:
            ids = [identifier(cells[at["qid"]], "query id"), identifier(cells[at["doc"]], "document id")]
            numbers = [number(cells[at[role]], role) for role in numeric]
        except BadValue as fault:
            raise table.file.error(line, str(fault)) from None
        decimal_marks.update({mark: line for mark in ".," if mark in cells[at[numeric[-1]]]})
        if len(decimal_marks) == 2:
            raise table.file.error(
                line,
                f"the numbers mix points and commas (line {min(decimal_marks.values())}). Use points only.",
            )
        rows.append((line, *(map(unescape_id, ids) if table.is_trec else ids), *numbers))
    schema = {"line": pl.UInt32} | {role: _TYPES[role] for role in ("qid", "doc", *numeric)}
    return pl.DataFrame(rows, schema=schema, orient="row")
