"""A long table of bare labels, read into columns. Only distinct cells and repeated pairs are checked singly."""

import io
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from ranktrial.core.grade_columns import GradeColumns
from ranktrial.core.ids import Ids, Ints, offsets_of, repeated_rows
from ranktrial.formats.labels.collector import LabelCollector
from ranktrial.formats.text import limits, tidy_blocks
from ranktrial.formats.text.cells import unescape_id
from ranktrial.formats.text.delimited import DelimitedFile
from ranktrial.formats.text.query_keys import has_no_break_space, query_key
from ranktrial.runtime.threads import batched

if TYPE_CHECKING:
    import polars as pl

BLOCK_BYTES = limits.MIB
_ROWS_AT_ONCE = 50_000


@dataclass(frozen=True)
class LabelColumns:
    """A long table of bare labels in columns. Only distinct cells and repeated pairs are checked one by one.

    With two million labels, scoring is six times as fast as with dicts, in less than a third of the memory.
    """

    table: DelimitedFile
    cells: "pl.DataFrame"
    """The table's columns, followed by one with each row's line."""

    @classmethod
    def of(cls, table: DelimitedFile) -> "LabelColumns | None":
        """Read the table into columns. Return None if it is short or has an empty cell."""
        if not any(tidy_blocks.is_worth_polars(block) for _, block in islice(_blocks(table), 1)):
            return None
        import polars as pl

        repetitive = [str(index) for index in range(table.width) if index != table.columns["doc"]]
        frames = []
        for frame in _frames(table):
            if any((frame.to_series(index) == "").any() for index in range(table.width)):
                return None
            frames.append(frame.cast(dict.fromkeys(repetitive, pl.Categorical)))
        return cls(table, pl.concat(frames)) if any(map(len, frames)) else None

    def sample_rows(self, first: int) -> list[tuple[int, list[str]]]:
        """Return the rows that show the table's shape: the first few, and those whose pair is repeated."""
        return list(self._rows(np.union1d(np.arange(min(first, len(self.cells))), self._repeated)))

    def grades(self, collector: LabelCollector) -> GradeColumns:
        """Return the grades. The collector parses each distinct label, and settles the repeated pairs."""
        at, cells = self.table.columns, self.cells
        label_at = at.get("label", at.get("score", 0))
        labels, firsts, codes = _distinct(cells.to_series(label_at))
        lines = cells["line"].gather(firsts).to_list()
        collector.survey(zip(lines, labels, strict=True), self.table.separator == ";")
        scale = list(map(collector.grade, lines, labels))
        repeated, first_rows = self._repeated, dict[tuple[str, str], int]()
        is_kept = np.ones(len(cells), bool)
        for row, (line, texts) in zip(repeated.tolist(), self._rows(repeated), strict=True):
            pair = texts[at["qid"]], texts[at["doc"]]
            collector.add(line, *pair, texts[label_at])
            is_kept[row] = first_rows.setdefault(pair, row) == row
        for (qid, doc), row in first_rows.items():
            codes[row] = len(scale)
            scale.append(collector.grade_of(qid, doc))
        qids, _, numbers = _distinct(cells.to_series(at["qid"]))
        docs = Ids(cells.to_series(at["doc"]))
        if len(repeated) or (numbers[1:] < numbers[:-1]).any():
            rows = np.flatnonzero(is_kept)[numbers[is_kept].argsort(kind="stable")]
            docs, codes, numbers = docs.taken(rows), codes[rows], numbers[rows]
        return GradeColumns(qids, offsets_of(np.bincount(numbers)), docs, scale, codes)

    @cached_property
    def _repeated(self) -> Ints:
        """The indexes of the rows whose pair may occur more than once, going by hashes."""
        pairs = self.cells.select(str(self.table.columns[role]) for role in ("qid", "doc"))
        return repeated_rows(np.concatenate([part.hash_rows().to_numpy() for part in pairs.iter_slices(_ROWS_AT_ONCE)]))

    def _rows(self, rows: Ints) -> Iterator[tuple[int, list[str]]]:
        return ((line, cells) for *cells, line in self.cells[rows].iter_rows(buffer_size=_ROWS_AT_ONCE))


def _blocks(table: DelimitedFile) -> Iterator[tuple[int, bytes]]:
    return (tidy_blocks.past_header(table, *one) for one in table.file.blocks(BLOCK_BYTES, limits.TABLE_LINE_BYTES))


def _frames(table: DelimitedFile) -> Iterator["pl.DataFrame"]:
    if table.quotes_may_span_lines and any(b'"' in block for _, block in _blocks(table)):
        yield from (_frame_from_rows(table, rows) for rows in batched(table.rows(), _ROWS_AT_ONCE))
        return
    for first_line, block in _blocks(table):
        frame = _tidy_frame(table, first_line, block)
        if frame is None:
            frame = _frame_from_rows(table, list(table.rows(io.StringIO(block.decode(), newline="\n"), first_line)))
        yield frame


def _tidy_frame(table: DelimitedFile, first_line: int, block: bytes) -> "pl.DataFrame | None":
    """Split a block with Polars, which makes scoring 2.5 times as fast. Return None if its lines are untidy."""
    import polars as pl

    if not tidy_blocks.is_worth_polars(block) or has_no_break_space(block.decode()):
        return None
    for respace in (False, True):
        if (frame := tidy_blocks.tidy_frame(table, block, {}, respace)) is not None:
            frame.columns = list(map(str, range(table.width)))
            frame = frame.with_columns(line=pl.int_range(first_line, first_line + len(frame), dtype=pl.UInt32))
            is_header = [pl.col(str(index)) == name for index, name in enumerate(table.header or ())]
            return frame.filter(~pl.all_horizontal(is_header)) if is_header else frame
    return None


def _frame_from_rows(table: DelimitedFile, rows: list[tuple[int, list[str]]]) -> "pl.DataFrame":
    """Return rows that were split line by line as a frame."""
    import polars as pl

    qid_at, doc_at = table.columns["qid"], table.columns["doc"]
    for line, cells in rows:
        table.check_width(line, cells)
        if table.is_trec:
            cells[qid_at], cells[doc_at] = unescape_id(cells[qid_at]), unescape_id(cells[doc_at])
        cells[qid_at] = query_key(cells[qid_at])
    columns = [pl.Series(str(index), [cells[index] for _, cells in rows], pl.String) for index in range(table.width)]
    return pl.DataFrame([*columns, pl.Series("line", [line for line, _ in rows], pl.UInt32)])


def _distinct(column: "pl.Series") -> tuple[list[str], Ints, NDArray[np.int32]]:
    """Return a column's distinct values in order, the first row of each, and each row's index among them."""
    codes = column.to_physical()
    firsts = codes.arg_unique().to_numpy().astype(int)
    numbers = np.zeros(int(codes.to_numpy().max()) + 1, np.int32)
    numbers[codes.gather(firsts).to_numpy()] = np.arange(len(firsts))
    return column.gather(firsts).to_list(), firsts, numbers[codes.to_numpy()]
