"""Splitting a block of a table's lines in bulk, where every line is tidy."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from ranktrial.formats.text.delimited import SPACES, DelimitedFile

if TYPE_CHECKING:
    import polars as pl

_FEW_BYTES = 300_000
"""Up to this size, parsing line by line is quicker than importing Polars."""


def past_header(table: DelimitedFile, first_line: int, block: bytes) -> tuple[int, bytes]:
    """Return the block without the lines before the table's first row, and the number of its new first line."""
    while first_line < table.first_line and block:
        first_line += 1
        block = block.partition(b"\n")[2]
    return first_line, b"" if block.isspace() else block


def is_worth_polars(block: bytes) -> bool:
    """Return whether a block is large, and not mostly blank lines, each of which would fill a row."""
    return len(block) > _FEW_BYTES and block.count(b"\n", -4000) < 1000


def tidy_frame(table: DelimitedFile, block: bytes, types: Mapping[str, Any], respace: bool) -> "pl.DataFrame | None":
    """Return a row for each line, with columns named by role, or None if a line is not tidy.

    A tidy line has all its cells, one kind of separator, and no quote, backslash or comment. `types` gives the types
    of the roles that are not text. With `respace`, the gaps of TREC lines are first made single spaces.

    Scoring a large run takes about 17 times as long without this, and 8 times without `respace` if its gaps are
    uneven.
    """
    import polars as pl

    if b'"' in block or b"\\" in block:
        return None
    separator = table.separator
    if respace and table.is_trec:
        block, separator = _single_spaced(block), SPACES
    other_gap = b"\t" if separator == SPACES else b" "
    if other_gap in block:
        return None
    role_at = {at: role for role, at in table.columns.items()}
    # Every column is read: selecting some would switch off the check of their number.
    schema = {role_at.get(at, f"_{at}"): types.get(role_at.get(at, ""), pl.String) for at in range(table.width)}
    try:
        frame = pl.read_csv(block, has_header=False, separator=separator, quote_char=None, schema=schema)
    except pl.exceptions.PolarsError:
        return None
    if not table.file.is_ascii_so_far:  # The line-by-line parser strips no-break spaces too.
        frame = frame.with_columns(pl.col(pl.String).str.strip_chars().replace("", None))
    if any(column.null_count() for column in frame):
        return None
    has_comment = b"#" in block and frame.to_series(0).cast(pl.String).str.starts_with("#").any()
    return None if has_comment else frame


def _single_spaced(block: bytes) -> bytes:
    block = block.replace(b"\t", b" ").replace(b"\r\n", b"\n")
    while b"  " in block:
        block = block.replace(b"  ", b" ")
    return block.replace(b" \n", b"\n").replace(b"\n ", b"\n").lstrip(b" ")
