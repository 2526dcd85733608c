"""Parsing the lines of a run file: in bulk when they are tidy, and one by one when they are not."""

import io
from dataclasses import dataclass, field, replace

import numpy as np

from ranktrial.core.numbers import NumberColumn, ambiguity, needs_its_column
from ranktrial.errors import shorten
from ranktrial.formats.runs.parsed_hits import NUMERIC_ROLES, ParsedHits
from ranktrial.formats.text import tidy_blocks
from ranktrial.formats.text.cells import BadValue, identifier, is_number, number, unescape_id
from ranktrial.formats.text.delimited import SPACES, DelimitedFile
from ranktrial.formats.text.origin import Origin
from ranktrial.formats.text.query_keys import has_no_break_space, query_key


class NeedsWholeColumn(Exception):
    """A number such as 1,200 was met, so the file must be read again after `with_number_columns`."""


@dataclass(frozen=True)
class RunParser:
    """A parser for blocks of one run file's lines."""

    table: DelimitedFile
    is_ours: bool = False
    """Whether ranktrial wrote the file, in which case its query ids are taken exactly as they are."""
    number_columns: dict[str, NumberColumn[int]] = field(default_factory=dict)

    def with_number_columns(self) -> "RunParser":
        """Read the whole file to learn its decimal mark, and return a parser that knows it."""
        table, columns = self.table, {}
        for role in table.columns.keys() & NUMERIC_ROLES:
            at = table.columns[role]
            column = NumberColumn((line, cells[at]) for line, cells in table.rows() if at < len(cells))
            columns[role] = checked_column(column, role, table.file)
            if table.separator == SPACES:  # No spreadsheet wrote it, so a second mark is not a thousands separator.
                _refuse_two_marks({mark: line for mark, (line, _) in column.unsure.items()} | column.shown, table.file)
        return replace(self, number_columns=columns)

    def parse(self, first_line: int, block: bytes) -> ParsedHits:
        hits = _parse_block(self, first_line, block)
        if self.is_ours or not has_no_break_space("".join(hits.qids)):
            return hits
        return replace(hits, qids=list(map(query_key, hits.qids)))


def checked_column(column: NumberColumn[int], role: str, origin: Origin) -> NumberColumn[int]:
    """Return the column once its decimal mark is settled, and refuse it if the mark is mixed or ambiguous."""
    _refuse_two_marks(column.shown, origin)
    if role == "rank" and not column.shown and "," in column.unsure and not column.is_one_scale:
        column.shown["."] = column.unsure[","][0]  # Ranks are whole, so the comma separates thousands.
    if column.ambiguous and not column.is_one_scale:
        raise origin.error(column.ambiguous[0], ambiguity(role, column.ambiguous[1]))
    return column


def _refuse_two_marks(lines: dict[str, int], origin: Origin) -> None:
    if len(lines) == 2:
        first, second = sorted(lines.values())
        raise origin.error(second, f"the numbers mix points and commas (line {first}). Use points only.")


def _parse_block(parser: RunParser, first_line: int, block: bytes) -> ParsedHits:
    first_line, block = tidy_blocks.past_header(parser.table, first_line, block)
    if tidy_blocks.is_worth_polars(block) and not parser.number_columns:
        for is_strict in (True, False):
            hits = _parse_tidy(parser.table, first_line, block, is_strict)
            if hits is not None:
                return hits
    return _parse_each_line(parser, first_line, block)


def _parse_tidy(table: DelimitedFile, first_line: int, block: bytes, is_strict: bool) -> ParsedHits | None:
    """Parse a block in bulk, or return None if it is not tidy.

    The strict attempt also requires whole ranks and single separators, which parse faster.
    """
    import polars as pl

    types = {"rank": pl.UInt32 if is_strict else pl.Float64, "score": pl.Float64}
    frame = tidy_blocks.tidy_frame(table, block, types, respace=not is_strict)
    if frame is None:
        return None
    lines = pl.Series("line", np.arange(first_line, first_line + len(frame)))
    hits = ParsedHits.from_frame(frame.hstack([lines]))
    return hits if all(np.isfinite(values).all() for values in hits.numbers.values()) else None


def _parse_each_line(parser: RunParser, first_line: int, block: bytes) -> ParsedHits:
    table, at, columns = parser.table, parser.table.columns, parser.number_columns
    numeric = [role for role in NUMERIC_ROLES if role in at]
    is_trec = table.is_trec
    rows = []
    for line, cells in table.rows(io.StringIO(block.decode(), newline="\n"), first_line):
        # Extra cells at the end are taken for a tag with spaces in it.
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
        if is_trec:
            ids = [unescape_id(text) for text in ids]
        rows.append((line, *ids, *numbers))
    return ParsedHits.from_rows(rows, numeric)
