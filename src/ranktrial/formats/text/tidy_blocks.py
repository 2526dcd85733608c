"""A block of a table's lines as columns, at full speed, where every line is tidy."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from ranktrial.formats.text.delimited import SPACES, DelimitedFile

if TYPE_CHECKING:
    import polars as pl

FEW_BYTES = 300_000
"""Up to here, parsing line by line is quicker than importing Polars."""


def past_header(table: DelimitedFile, first_line: int, block: bytes) -> tuple[int, bytes]:
    while first_line < table.first_line and block:
        first_line, block = first_line + 1, block[block.find(b"\n") + 1 :] if b"\n" in block else b""
    return first_line, b"" if block.isspace() else block


def is_worth_polars(block: bytes) -> bool:
    """Not for a little text, nor for mostly blank lines, each of which would fill a row."""
    return len(block) > FEW_BYTES and block.count(b"\n", -4000) < 1000


def tidy_frame(table: DelimitedFile, block: bytes, types: Mapping[str, Any], respace: bool) -> "pl.DataFrame | None":
    """A row for each line, with columns named by role. None unless each has all its cells, and one separator.

    `types` are of the roles that are no text. With `respace`, the gaps of TREC lines are made even first.
    """
    import polars as pl

    if b'"' in block or b"\\" in block:
        return None
    block, separator = (_single_spaced(block), SPACES) if respace and table.is_trec else (block, table.separator)
    if (b"\t" if separator == SPACES else b" ") in block:
        return None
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
    has_comment = b"#" in block and frame.to_series(0).cast(pl.String).str.starts_with("#").any()
    return None if has_comment else frame


def _single_spaced(block: bytes) -> bytes:
    block = block.replace(b"\t", b" ").replace(b"\r\n", b"\n")
    while b"  " in block:
        block = block.replace(b"  ", b" ")
    return block.replace(b" \n", b"\n").replace(b"\n ", b"\n").lstrip(b" ")
