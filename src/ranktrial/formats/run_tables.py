"""Run files with a hit on each line: which column is which, and parsing their lines.

A block of tidy lines is split in bulk, for long tables of labels too. Any other block is read line by line.
"""

import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby, islice
from typing import TYPE_CHECKING, Any

import numpy as np

from ranktrial.core.records import NumberColumn, ambiguity, needs_its_column
from ranktrial.core.run import Floats, Ids, Ints, offsets_of
from ranktrial.errors import InputError, shorten
from ranktrial.formats.cells import (
    BadValue,
    Origin,
    has_no_break_space,
    identifier,
    is_number,
    number,
    query_key,
    unescape_id,
)
from ranktrial.formats.columns import Columns
from ranktrial.formats.paths import Table, sampled
from ranktrial.formats.roles import NOT_A_RUN, RUN_ROLES, run_roles
from ranktrial.formats.tables import SPACES, DelimitedFile, TableKind, sniff_table
from ranktrial.formats.text_file import TextFile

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


TREC_COLUMNS = {"qid": 0, "doc": 2, "rank": 3, "score": 4}


def _columns_by_position(cells: list[str]) -> dict[str, int] | None:
    """Return the roles of the cells in a row that has no header, or None if it fits no layout.

    Four cells are taken for a label, until `sniff_run` distinguishes ColBERT's rankings from qrels.
    """
    if len(cells) >= 6 and is_number(cells[3]) and (is_number(cells[4]) or cells[1].upper() == "Q0"):
        return TREC_COLUMNS | {"tag": 5}
    if len(cells) == 5 and is_number(cells[3]) and is_number(cells[4]):
        return TREC_COLUMNS
    if len(cells) == 3 and is_number(cells[2]):
        return {"qid": 0, "doc": 1, "rank": 2}
    if len(cells) == 4 and is_number(cells[3]):
        return {"label": 3}
    return None


def _names_a_hit(found: dict[str, int]) -> bool:
    return "doc" in found and bool({"qid", "query"} & found.keys())


RUN_TABLE = TableKind(
    expected="'qid Q0 doc rank score tag', 'qid doc rank [score]', JSON, or a header that names the columns",
    roles=RUN_ROLES,
    is_header=lambda found: _names_a_hit(found) and bool({"rank", "score", "label"} & found.keys()),
    is_partial_header=_names_a_hit,
    positions=_columns_by_position,
)


def has_rank_and_score(rows: Sequence[list[str]]) -> bool:
    """Return whether rows of four cells are ColBERT's rankings and not qrels.

    Qrels repeat their second column, and their third does not count up from 1.
    """
    if any(len(row) != 4 for row in rows) or {row[1].upper() for row in rows} <= {"0", "Q0"}:
        return False
    lists = [list(group) for _, group in groupby(rows, lambda row: row[0])]
    return all(
        [row[2] for row in hits] == list(map(str, range(1, len(hits) + 1)))
        and len({row[1] for row in hits}) == len(hits)
        for hits in lists
    )


def sniff_run(file: TextFile, columns: Columns) -> DelimitedFile | Table:
    """Find the layout of a delimited run file, and refuse one that looks like qrels.

    One whose cells hold lists or objects cannot be streamed, and is returned whole.
    """
    table = sniff_table(file, replace(RUN_TABLE, columns=columns))
    if table.header is None:
        return _by_position(table)
    if table.header == ["query-id", "corpus-id", "score"] and "." not in file.head().partition("score")[2][:2000]:
        raise file.error(table.first_line - 1, f"the header is BEIR's, over whole numbers. {NOT_A_RUN}")
    wanted, start = columns.names(RUN_ROLES), sampled(table.rows())
    if not start:
        raise no_hits_error(file)
    if table.named_table(start, wanted).paths is not None:
        return table.named_table(list(table.rows()), wanted)
    return replace(table, columns=run_roles(table.named_table(start, wanted), columns))


def no_hits_error(file: TextFile) -> InputError:
    return file.error(None, "the file has a header but no hits. Check that whatever wrote it finished.")


def _by_position(table: DelimitedFile) -> DelimitedFile:
    if table.width == 4:
        if has_rank_and_score([row for _, row in islice(table.rows(), 200)]):
            return replace(table, columns={"qid": 0, "doc": 1, "rank": 2, "score": 3})
        cause = "it has four columns, and the third is no rank that counts up from 1"
        fix = "If it is a run, add a header such as 'qid doc rank score'."
        raise table.file.error(table.first_line, f"{cause}. {NOT_A_RUN} {fix}")
    if table.width == 5:
        # Without tags, only the Q0 shows that these are TREC's columns.
        line, cells = next(table.rows(), (table.first_line, []))
        table.check_width(line, cells)
        if cells[1].upper() not in ("Q0", "0"):
            raise table.file.error(line, f"five columns are ambiguous. Expected {RUN_TABLE.expected}.")
    return table


NUMERIC_ROLES = ("rank", "score")


@dataclass(frozen=True)
class ParsedHits:
    """The hits of a run as its file lists them, in columns. A group is consecutive hits of one query."""

    qids: list[str]
    """The query of each group, so a query that reappears later in the file is listed again."""
    lengths: Ints
    docs: Ids
    lines: Ints
    numbers: dict[str, Floats]
    """The column `rank`, the column `score`, or both."""

    @classmethod
    def from_rows(cls, rows: Sequence[tuple[Any, ...]], numeric: Sequence[str]) -> "ParsedHits":
        """Take the hits from rows of a line number, a query id, a document id and the `numeric` columns."""
        groups = [(qid, sum(1 for _ in group)) for qid, group in groupby(row[1] for row in rows)]
        return cls(
            [qid for qid, _ in groups],
            np.array([length for _, length in groups], int),
            Ids([row[2] for row in rows]),
            np.array([row[0] for row in rows], int),
            {name: np.array([row[at] for row in rows], float) for at, name in enumerate(numeric, 3)},
        )

    @classmethod
    def from_frame(cls, frame: "pl.DataFrame") -> "ParsedHits":
        """Take the hits from the columns `qid`, `doc` and `line`, and from `rank` and `score` where they exist."""
        groups = frame["qid"].rle().struct.unnest()
        return cls(
            groups["value"].to_list(),
            groups["len"].to_numpy().astype(int),
            Ids(frame["doc"].rechunk()),
            frame["line"].to_numpy(),
            {role: frame[role].cast(float).to_numpy() for role in NUMERIC_ROLES if role in frame.columns},
        )

    def to_frame(self) -> "pl.DataFrame":
        import polars as pl

        qids = pl.Series(self.qids, dtype=pl.String).gather(self.group_of_rows())
        return pl.DataFrame({"qid": qids, "doc": self.docs.column(), "line": self.lines, **self.numbers})

    @classmethod
    def joined(cls, parts: Sequence["ParsedHits"]) -> "ParsedHits":
        return cls(
            [qid for part in parts for qid in part.qids],
            np.concatenate([part.lengths for part in parts]),
            Ids.joined([part.docs for part in parts]),
            np.concatenate([part.lines for part in parts]),
            {name: np.concatenate([part.numbers[name] for part in parts]) for name in parts[0].numbers},
        )

    def offsets(self) -> Ints:
        return offsets_of(self.lengths)

    def group_of_rows(self) -> Ints:
        return np.repeat(np.arange(len(self.qids)), self.lengths)

    def groups(self, first: int, end: int) -> "ParsedHits":
        """Return the groups from number `first` up to, but not including, number `end`."""
        offsets = self.offsets()
        rows = slice(int(offsets[first]), int(offsets[end]))
        return self._selected(self.qids[first:end], self.lengths[first:end], rows)

    def sorted_by(self, *keys: Floats) -> "ParsedHits":
        """Sort the hits of each group by the first key, and break ties by the next."""
        return self._selected(self.qids, self.lengths, np.lexsort((*reversed(keys), self.group_of_rows())))

    def regrouped(self) -> "ParsedHits":
        """Return the hits with one group for each query, in the order in which the queries first appear."""
        qids = list(dict.fromkeys(self.qids))
        if qids == self.qids:
            return self
        number_of = {qid: number for number, qid in enumerate(qids)}
        numbers = np.repeat(np.array([number_of[qid] for qid in self.qids], int), self.lengths)
        return self._selected(qids, np.bincount(numbers), np.argsort(numbers, kind="stable"))

    def _selected(self, qids: list[str], lengths: Ints, rows: Ints | slice) -> "ParsedHits":
        numbers = {name: values[rows] for name, values in self.numbers.items()}
        return ParsedHits(qids, lengths, self.docs.taken(rows), self.lines[rows], numbers)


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
        first_line, block = past_header(self.table, first_line, block)
        is_bulk = is_worth_polars(block) and not self.number_columns
        hits = _parse_tidy(self.table, first_line, block) if is_bulk else None
        if hits is None:
            hits = _parse_each_line(self, first_line, block)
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


def _parse_tidy(table: DelimitedFile, first_line: int, block: bytes) -> ParsedHits | None:
    """Parse a block in bulk, or return None if it is not tidy."""
    import polars as pl

    # Whole ranks and single separators are tried first, since they parse faster.
    for rank_type, respace in ((pl.UInt32, False), (pl.Float64, True)):
        frame = tidy_frame(table, block, {"rank": rank_type, "score": pl.Float64}, respace)
        if frame is not None:
            lines = pl.Series("line", np.arange(first_line, first_line + len(frame)))
            hits = ParsedHits.from_frame(frame.hstack([lines]))
            return hits if all(np.isfinite(values).all() for values in hits.numbers.values()) else None
    return None


def _parse_each_line(parser: RunParser, first_line: int, block: bytes) -> ParsedHits:
    table, at, columns = parser.table, parser.table.columns, parser.number_columns
    numeric = [role for role in NUMERIC_ROLES if role in at]
    is_trec = table.is_trec
    rows = []
    for line, cells in table.rows(io.StringIO(block.decode(), newline="\n"), first_line):
        # Extra cells at the end are taken for a tag with spaces in it.
        if at.get("tag") == table.width - 1 and len(cells) > table.width:
            if is_number(cells[table.width - 1]):
                cause = f"the columns of {shorten(' '.join(cells), 60)!r} look shifted by a space in an id"
                raise table.file.error(line, f"{cause}. Separate them with tabs.")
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
