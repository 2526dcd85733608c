"""Lines of a run file to columns: at full speed when they are tidy, one by one when not."""

import io
from dataclasses import dataclass, field, replace

import numpy as np

from ranktrial.core.ids import Ids
from ranktrial.core.numbers import NumberColumn, ambiguity, needs_its_column
from ranktrial.errors import shorten
from ranktrial.formats.runs.hits import Hits
from ranktrial.formats.text.cells import (
    BadValue,
    identifier,
    is_number,
    number,
    query_key,
    unescape_id,
)
from ranktrial.formats.text.delimited import SPACES, DelimitedFile
from ranktrial.formats.text.frames import Origin

FEW_BYTES = 300_000
"""Up to here, parsing line by line is quicker than importing Polars."""


class NeedsWholeColumn(Exception):
    """A number was met that its column must explain."""


@dataclass(frozen=True)
class RunTable:
    table: DelimitedFile
    is_ours: bool = False
    """ranktrial wrote it, so its ids are exact."""
    number_columns: dict[str, NumberColumn[int]] = field(default_factory=dict)

    def with_number_columns(self) -> "RunTable":
        """It reads the whole file."""
        table, columns = self.table, {}
        for role in table.columns.keys() & {"rank", "score"}:
            at = table.columns[role]
            columns[role] = checked_column(
                NumberColumn((line, cells[at]) for line, cells in table.rows() if at < len(cells)), role, table.file
            )
            if table.separator == SPACES and any(mark not in columns[role].shown for mark in columns[role].unsure):
                _refuse_two_marks(
                    {mark: line for mark, (line, _) in columns[role].unsure.items()} | columns[role].shown, table.file
                )
        return replace(self, number_columns=columns)

    def parse(self, first_line: int, block: bytes) -> Hits:
        hits = _parse_block(self, first_line, block)
        return hits if self.is_ours else replace(hits, qids=list(map(query_key, hits.qids)))


def checked_column(column: NumberColumn[int], role: str, origin: Origin) -> NumberColumn[int]:
    _refuse_two_marks(column.shown, origin)
    if role == "rank" and not column.shown and "," in column.unsure and not column.is_one_scale:
        column.shown["."] = column.unsure[","][0]  # Ranks are whole.
    if column.ambiguous and not column.is_one_scale:
        raise origin.error(column.ambiguous[0], ambiguity(role, column.ambiguous[1]))
    return column


def _refuse_two_marks(lines: dict[str, int], origin: Origin) -> None:
    if len(lines) == 2:
        first, second = sorted(lines.values())
        raise origin.error(second, f"the numbers mix points and commas (line {first}). Use points only.")


def _parse_block(run: RunTable, first_line: int, block: bytes) -> Hits:
    table = run.table
    while first_line < table.first_line and block:
        first_line, block = first_line + 1, block[block.find(b"\n") + 1 :] if b"\n" in block else b""
    if block.isspace():
        block = b""
    if _is_worth_polars(block) and not run.number_columns and b'"' not in block and b"\\" not in block:
        if (hits := _parse_tidy(table, first_line, block, table.separator, whole_ranks=True)) is not None:
            return hits
        tidied = (_single_spaced(block), SPACES) if table.is_trec else (block, table.separator)
        if (hits := _parse_tidy(table, first_line, *tidied, whole_ranks=False)) is not None:
            return hits
    return _parse_each_line(run, first_line, block)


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
    if not table.file.is_ascii_so_far:  # As the other parser strips a no-break space.
        frame = frame.with_columns(pl.col(pl.String).str.strip_chars().replace("", None))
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


def _parse_each_line(run: RunTable, first_line: int, block: bytes) -> Hits:
    table, at, columns = run.table, run.table.columns, run.number_columns
    numeric = [role for role in ("rank", "score") if role in at]
    rows = []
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
        texts = {role: cells[at[role]] for role in numeric}
        if not columns and any(map(needs_its_column, texts.values())):
            raise NeedsWholeColumn
        try:
            ids = [identifier(cells[at["qid"]], "query id"), identifier(cells[at["doc"]], "document id")]
            numbers = [number(columns[role].plain(text) if columns else text, role) for role, text in texts.items()]
        except BadValue as fault:
            raise table.file.error(line, str(fault)) from None
        rows.append((line, *(map(unescape_id, ids) if table.is_trec else ids), *numbers))
    return Hits.from_rows(rows, numeric)
