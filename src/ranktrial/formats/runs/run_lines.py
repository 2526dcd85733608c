"""Lines of a run file to columns: at full speed when they are tidy, one by one when not."""

import io

import numpy as np

from ranktrial.core.ids import Ids
from ranktrial.errors import shorten
from ranktrial.formats.runs.hits import Hits
from ranktrial.formats.text.cells import (
    DOC_ID,
    QUERY_ID,
    QUERY_TEXT,
    BadValue,
    identifier,
    is_number,
    number,
    unescape_id,
)
from ranktrial.formats.text.delimited import SPACES, DelimitedFile, TableKind, sniff_table
from ranktrial.formats.text.text_file import TextFile

TREC_COLUMNS = {"qid": 0, "doc": 2, "rank": 3, "score": 4}
FEW_BYTES = 300_000
"""Up to here, parsing line by line is quicker than importing Polars."""
_SWAPPED = "This looks like qrels: are the run and the qrels swapped?"


def _positions(cells: list[str]) -> dict[str, int] | None:
    if len(cells) >= 6 and is_number(cells[3]) and (is_number(cells[4]) or cells[1].upper() == "Q0"):
        return TREC_COLUMNS | {"tag": 5}
    if len(cells) == 5 and is_number(cells[3]) and is_number(cells[4]):
        return TREC_COLUMNS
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


def sniff_run(file: TextFile) -> DelimitedFile:
    table = sniff_table(file, RUN_TABLE)
    if not {"rank", "score"} & table.columns.keys():
        mend = "If it is a run, add a header such as 'qid doc rank score'."
        raise file.error(table.first_line, f"no rank or score column. {_SWAPPED} {mend}")
    if table.header == ["query-id", "corpus-id", "score"] and "." not in file.head().partition("score")[2][:2000]:
        raise file.error(table.first_line - 1, f"the header is BEIR's, over whole numbers. {_SWAPPED}")
    if table.header is None and table.width == 5:
        # Without tags, only the Q0 shows that these are TREC's columns.
        line, cells = next(table.rows(), (table.first_line, []))
        table.check_width(line, cells)
        if cells[1].upper() not in ("Q0", "0"):
            raise file.error(line, f"five columns are ambiguous. Expected {RUN_TABLE.expected}.")
    return table


def parse_block(table: DelimitedFile, first_line: int, block: bytes) -> Hits:
    while first_line < table.first_line and block:
        first_line, block = first_line + 1, block[block.find(b"\n") + 1 :] if b"\n" in block else b""
    if block.isspace():
        block = b""
    if _is_worth_polars(block) and b'"' not in block and b"\\" not in block:
        if (hits := _parse_tidy(table, first_line, block, table.separator, whole_ranks=True)) is not None:
            return hits
        tidied = (_single_spaced(block), SPACES) if table.is_trec else (block, table.separator)
        if (hits := _parse_tidy(table, first_line, *tidied, whole_ranks=False)) is not None:
            return hits
    return _parse_each_line(table, first_line, block)


def _is_worth_polars(block: bytes) -> bool:
    """Not for a little text, nor for mostly blank lines, each of which would fill a row."""
    return len(block) > FEW_BYTES and block.count(b"\n", -4000) < 1000


def _single_spaced(block: bytes) -> bytes:
    block = block.replace(b"\t", b" ").replace(b"\r\n", b"\n")
    while b"  " in block:
        block = block.replace(b"  ", b" ")
    return block.replace(b" \n", b"\n").replace(b"\n ", b"\n").lstrip(b" ")


def _parse_tidy(table: DelimitedFile, first_line: int, block: bytes, separator: str, whole_ranks: bool) -> Hits | None:
    """None unless every line has exactly its columns, parted by one separator. Whole ranks parse faster."""
    import polars as pl

    if (b"\t" if separator == SPACES else b" ") in block:
        return None
    types = {"rank": pl.UInt32 if whole_ranks else pl.Float64, "score": pl.Float64}
    role_at = {place: role for role, place in table.columns.items()}
    # Every column is read: selecting some would switch off the check of their number.
    schema = {role_at.get(at, f"_{at}"): types.get(role_at.get(at, ""), pl.String) for at in range(table.width)}
    try:
        frame = pl.read_csv(block, has_header=False, separator=separator, quote_char=None, schema=schema)
    except pl.exceptions.PolarsError:
        return None
    if any(column.null_count() for column in frame):
        return None
    numbers = {role: frame[role].cast(pl.Float64).to_numpy() for role in types if role in schema}
    stretches = frame["qid"].rle().struct.unnest()
    has_comment = b"#" in block and frame.to_series(0).cast(pl.String).str.starts_with("#").any()
    if has_comment or not all(np.isfinite(values).all() for values in numbers.values()):
        return None
    lines = np.arange(first_line, first_line + len(frame))
    return Hits(
        stretches["value"].to_list(),
        stretches["len"].to_numpy().astype(int),
        Ids(frame["doc"].rechunk()),
        lines,
        numbers,
    )


def _parse_each_line(table: DelimitedFile, first_line: int, block: bytes) -> Hits:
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
    return Hits.from_rows(rows, numeric)
