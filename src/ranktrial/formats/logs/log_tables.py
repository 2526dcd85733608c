"""A log's rows as columns of text, a batch at a time, from CSV, TSV, JSON or Parquet."""

import io
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain
from typing import Any, TypeVar

import msgspec
import polars as pl

from ranktrial.errors import InputError, some_of
from ranktrial.formats.logs.dropped import Dropped
from ranktrial.formats.text import cells
from ranktrial.formats.text.cells import Roles, find_roles
from ranktrial.formats.text.delimited import DelimitedFile, TableKind, sniff_table
from ranktrial.formats.text.frames import frame_rows
from ranktrial.formats.text.json_files import is_json, stream_objects
from ranktrial.formats.text.query_keys import folded
from ranktrial.formats.text.text_file import TextFile, count_lines
from ranktrial.runtime.threads import batched

T = TypeVar("T")
BATCH_ROWS = 50_000
_BLOCK_BYTES = 1 << 22
SHARED_ROLES = {
    "query": (*cells.QUERY_TEXT, "userquery", "searchquery", "searchterms", "keyword", "keywords", "term", "q"),
    "search": ("searchid", "queryid", "requestid", "qid"),
    "session": ("sessionid", "sessid", "session", "visitid"),
    "doc": (*cells.DOC_ID, "clickeddocid", "objectid", "eventattributesobjectobjectid", "itemid", "resultid", "sku"),
}
_WITH_THOUSANDS = r"^[1-9]\d{0,2}([,.'\s]\d{3})+$"


def json_batches(file: TextFile, kind: type[T], dropped: Dropped) -> Iterator[tuple[Sequence[int], list[T]]]:
    """Yield batches of line numbers and JSON values. Few logs are flawless, so a broken line is only counted."""

    def readable(entries: Iterable[tuple[int, Any]], read: Callable[[Any], T]) -> tuple[list[int], list[T]]:
        lines, values = [], []
        for line, entry in entries:
            try:
                values.append(read(entry))
                lines.append(line)
            except (msgspec.DecodeError, RecursionError):
                dropped.fault("lines that are broken or of another shape", file, line)
        return lines, values

    start = file.head().lstrip().split("\n", 2)[:2]
    has_object_lines = any(line.startswith("{") and line.rstrip().endswith("}") for line in start)
    if start[0].startswith("[") or not has_object_lines:
        for batch in batched(stream_objects(file), BATCH_ROWS // 10):
            yield readable(batch, lambda value: msgspec.convert(value, kind))
        return
    decoder = msgspec.json.Decoder(kind)
    for first, block in file.blocks(_BLOCK_BYTES):
        with suppress(msgspec.DecodeError, RecursionError):
            values = decoder.decode_lines(block)
            if len(values) == count_lines(block):
                yield range(first, first + len(values)), values
                continue
        numbered = enumerate(block.replace(b'": NaN', b'": null').split(b"\n"), first)
        yield readable(((line, text) for line, text in numbered if text.strip()), decoder.decode)


def first_keys(file: TextFile) -> list[str]:
    """Return the keys of the objects in the file's first batch."""
    _, rows = next(json_batches(file, dict, Dropped()), ((), []))
    return list(dict.fromkeys(key for row in rows for key in row))


def text_column(values: list[Any]) -> pl.Series:
    """Return the values as a column of text, in which both 7 and 7.0 are "7"."""
    kinds = set(map(type, values)) - {type(None)}
    if kinds <= {str} or kinds == {bool} or kinds == {int}:
        with suppress(TypeError, OverflowError, RuntimeError):  # A number may be too large for a column.
            return pl.Series(values).cast(pl.String)
    return pl.Series(list(map(as_text, values)), dtype=pl.String)


def as_text(value: Any) -> str | None:
    """Return a value as text, or None if it is missing or nested."""
    if value is None or isinstance(value, dict | list) or value != value:  # Only NaN differs from itself.
        return None
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def row_frames(rows: Iterable[Sequence[Any]], schema: dict[str, Any]) -> Iterator[pl.DataFrame]:
    return (pl.DataFrame(batch, schema=schema, orient="row") for batch in batched(rows, BATCH_ROWS))


class LogTable:
    """A log whose columns are found by their names. `roles` holds the position of each among `names`."""

    def __init__(
        self, file: TextFile, roles: Roles, is_enough: Callable[[dict[str, int]], bool], expected: str, dropped: Dropped
    ) -> None:
        self._file, self._dropped, self._table = file, dropped, None
        if file.is_parquet:
            self.names = list(next(frame_rows(file), (0, {}))[1])
        elif is_json(file):
            self.names = first_keys(file)
        else:
            self.names = []
            with suppress(InputError):  # Its message would quote a line, which may hold people's ids.
                self._table = sniff_table(file, TableKind(expected, roles, is_enough, lambda _: None, free_text=True))
                self.names = self._table.header or []
        self.roles = find_roles(self.names, roles)
        self._schema = {"line": pl.Int64} | dict.fromkeys(self.roles, pl.String)
        if not is_enough(self.roles):
            found = f"its fields are {some_of(self.names, 12)}" if self.names else "it has no such header"
            raise file.error(None, f"expected {expected}, but {found}. Name the columns so.")

    def frames(self) -> Iterator[pl.DataFrame]:
        """Yield frames with `line` and a column of text for each role that was found. An empty cell is null."""
        frames = self._from_objects() if self._table is None else self._from_lines(self._table)
        for frame in frames:
            yield frame.with_columns(pl.col(pl.String).str.strip_chars().replace("", None))

    def _from_objects(self) -> Iterator[pl.DataFrame]:
        file, names = self._file, {role: self.names[at] for role, at in self.roles.items()}
        if file.is_parquet:
            rows = ((line, *(as_text(row[name]) for name in names.values())) for line, row in frame_rows(file))
            yield from row_frames(rows, self._schema)
            return
        for lines, objects in json_batches(file, dict, self._dropped):
            columns = {role: text_column([row.get(name) for row in objects]) for role, name in names.items()}
            yield pl.DataFrame({"line": pl.Series(lines, dtype=pl.Int64), **columns})

    def _from_lines(self, table: DelimitedFile) -> Iterator[pl.DataFrame]:
        """Split the ordinary lines in bulk, and give the others to the table's own reader.

        This halves the time that `clicks` takes on a CSV file. `tidy_frame` cannot do it, because queries have
        spaces, cells may be empty, and a few quoted or broken lines must not slow down their whole block.
        """
        text, cell = pl.col("text"), pl.col("cells").list.get
        query = cell(self.roles["query"], null_on_oob=True).str.strip_chars()
        is_ordinary = (pl.col("cells").list.len() == table.width) & ~text.str.contains('"', literal=True)
        is_ordinary &= ~query.is_in(["", self.names[self.roles["query"]]])
        blocks = self._file.blocks(_BLOCK_BYTES)
        for first, block in blocks:
            lines = pl.DataFrame({"text": block.decode().split("\n")})
            lines = lines.with_columns(line=pl.int_range(pl.len()) + first, cells=text.str.split(table.separator))
            lines = lines.filter(pl.col("line") >= table.first_line)
            others = lines.remove(is_ordinary)
            spans_lines = (others["text"].str.count_matches('"') % 2 == 1).any() and table.quotes_may_span_lines
            if spans_lines or 4 * others.height > lines.height:
                rest = (io.StringIO(data.decode(), newline="\n") for _, data in chain([(first, block)], blocks))
                yield from self._from_cells(table, table.rows(chain.from_iterable(rest), first))
                return
            yield lines.filter(is_ordinary).select("line", **{role: cell(at) for role, at in self.roles.items()})
            single = (table.rows([line], number) for line, number in others.select("text", "line").iter_rows())
            yield from self._from_cells(table, chain.from_iterable(single))

    def _from_cells(self, table: DelimitedFile, rows: Iterable[tuple[int, list[str]]]) -> Iterator[pl.DataFrame]:
        def whole_rows() -> Iterator[tuple[Any, ...]]:
            for line, values in rows:
                if len(values) == table.width:
                    yield line, *[values[at] for at in self.roles.values()]
                else:
                    self._dropped.fault("rows with too many or too few cells", self._file, line)

        return row_frames(whole_rows(), self._schema)

    def counts(self, rows: pl.DataFrame, role: str) -> pl.Expr:
        """Parse a column of counts, with null for what is not a number from 0 up. They are whole, so 1,200 is 1200."""
        cell = pl.col(role)
        with_point = rows.filter(cell.str.contains(r"^[1-9]\d{0,2}\.\d{3}$"))
        if with_point.height and self._table and self._table.separator != ";":
            raise self._file.error(
                with_point["line"][0],
                f"the count {with_point[role][0]} may be thousands or a fraction. Write it without the point.",
            )
        if with_point.height and self._table:
            self._file.warn("its counts have points, as in 1.500, which were taken to separate thousands.")
        has_thousands = cell.str.contains(_WITH_THOUSANDS) & (
            pl.lit(self._table is not None) | ~cell.str.contains(r"\.")
        )
        return number_from_zero(pl.when(has_thousands).then(cell.str.replace_all(r"\D", "")).otherwise(cell))


def number_from_zero(text: pl.Expr) -> pl.Expr:
    """Parse text as a number, with null for one that is negative, infinite or unreadable."""
    number = text.str.replace(",", ".").cast(pl.Float64, strict=False)
    return pl.when(number.is_finite() & (number >= 0)).then(number)


def folded_column(texts: pl.Series) -> pl.Series:
    """Return the queries in lower case and with single spaces."""
    distinct = texts.drop_nulls().unique()
    return texts.replace(distinct, pl.Series([folded(text) for text in distinct.to_list()], dtype=pl.String))
