"""Reading a log in batches of rows, from CSV, TSV, JSON, Parquet or User Behavior Insights (UBI) records.

UBI may come as JSON Lines, a bulk request or the hits of a search. What cannot be read is counted and left out.
"""

import io
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import polars as pl

from ranktrial.core.records import Json
from ranktrial.core.warnings import warn
from ranktrial.errors import InputError, counted, some_of
from ranktrial.formats.cells import folded
from ranktrial.formats.columns import NAMED_DOC_ID, QUERY_TEXT, Columns, Roles, find_roles
from ranktrial.formats.inputs import (
    Reading,
    frame_rows,
    is_archive,
    is_data,
    is_office_file,
    member_names,
    opened_members,
    sheets_of,
)
from ranktrial.formats.json_files import is_json, stream_objects
from ranktrial.formats.paths import Table, sampled
from ranktrial.formats.roles import RoleFinder
from ranktrial.formats.tables import DelimitedFile, TableKind, sniff_table
from ranktrial.formats.text_file import PathLike, TextFile, count_lines
from ranktrial.runtime.work import batched


class Dropped:
    """A tally of what was left out of a log. It names lines and never quotes them, since they hold people's ids."""

    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        """How much was left out for each reason, such as "rows with no position"."""
        self.actions: Counter[str] = Counter()
        """How many events had each action that is neither a click nor an impression."""
        self._first_faults: dict[str, str] = {}

    def note(self, reason: str, number: float) -> None:
        """Count something that every log has, and that therefore deserves no warning."""
        if number:
            self.counts[reason] += int(number)

    def fault(self, reason: str, file: TextFile, line: int, number: int = 1) -> None:
        """Count something broken, and remember its first line for the warning."""
        self.counts[reason] += number
        self._first_faults.setdefault(reason, file.place(line))

    def without_faults(self, rows: pl.DataFrame, file: TextFile, faults: dict[str, pl.Expr]) -> pl.DataFrame:
        """Remove and count the rows that match each reason's test. The rows must have a column `line`."""
        for reason, is_faulty in faults.items():
            faulty = rows.filter(is_faulty)
            if faulty.height:
                self.fault(reason, file, faulty["line"][0], faulty.height)
                rows = rows.remove(is_faulty)
        return rows

    def as_dict(self) -> dict[str, int]:
        return {"events of other actions": self.actions.total(), **self.counts} if self.actions else dict(self.counts)

    def notes(self) -> list[str]:
        """Return a sentence for each ordinary reason, which is one that is not a fault."""
        notes = []
        others = some_of(name for name, _ in self.actions.most_common())
        if others:
            notes.append(f"Left out {counted(self.actions.total(), 'event')} of other actions: {others}.")
        for reason, count in self.counts.items():
            if reason not in self._first_faults:
                notes.append(f"Left out, {reason}: {count:,}.")
        return notes

    def warn_of_faults(self) -> None:
        for reason, place in self._first_faults.items():
            warn(f"Left out, {reason}: {self.counts[reason]:,}. The first is in {place}.")


def log_files(logs: Sequence[PathLike], reading: Reading, is_log: Callable[[TextFile], bool]) -> list[TextFile]:
    """Open every file of the logs, each only once, so that no search is counted twice.

    A report's archive, folder or workbook holds tables of other things too, which `is_log` tells apart.
    """
    files, opened = list[TextFile](), set[Path]()
    for log in logs:
        folder = Path(log).expanduser()
        paths: Sequence[PathLike] = [log]
        if folder.is_dir():
            found = filter(Path.is_file, sorted(folder.rglob("*")))
            paths = [path for path in found if is_data(path.relative_to(folder).as_posix())]
        new = {Path(path).expanduser().resolve(): path for path in paths}
        parts = [
            part
            for key, path in new.items()
            if key not in opened
            for part in _unpacked(TextFile(path, reading.encoding))
        ]
        opened.update(new)
        tables = [table for part in parts for table in (sheets_of(part) if is_office_file(part) else [part])]
        files += _only_logs(tables, is_log)
    if not files:
        raise InputError(f"The folder {logs[0]} holds no log. Name a file.")
    return files


def _only_logs(files: list[TextFile], is_log: Callable[[TextFile], bool]) -> list[TextFile]:
    kept = list(filter(is_log, files)) if len(files) > 1 else files
    if 0 < len(kept) < len(files):
        others = some_of(file.name for file in files if file not in kept)
        warn(f"Left out {others}, with no column of queries. If one has any, name it with --columns query=NAME.")
    return kept or files


def _unpacked(file: TextFile) -> list[TextFile]:
    if not is_archive(file):
        return [file]
    names = list(filter(is_data, member_names(file)))
    if not names:
        raise file.error(None, "the archive holds no log. Give CSV or JSON Lines.")
    return [member for _, member in opened_members(file, names)]


T = TypeVar("T")
_BATCH_ROWS = 50_000
_BLOCK_BYTES = 1 << 22
SHARED_ROLES = {
    "query": (*QUERY_TEXT, "userquery", "searchterms", "keyword", "keywords", "term", "q"),
    "search": ("searchid", "queryid", "requestid", "qid"),
    "session": ("sessionid", "sessid", "session", "visitid"),
    "doc": (*NAMED_DOC_ID, "clickeddocid", "objectid", "eventattributesobjectobjectid", "resultid"),
}
WITH_THOUSANDS = r"^[1-9]\d{0,2}([,.'\s]\d{3})+$"


def _json_batches(file: TextFile, kind: type[T], dropped: Dropped) -> Iterator[tuple[Sequence[int], list[T]]]:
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
        for batch in batched(stream_objects(file), _BATCH_ROWS // 10):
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


def _first_objects(file: TextFile) -> list[tuple[int, Json]]:
    lines, rows = next(_json_batches(file, dict, Dropped()), ((), []))
    return list(zip(lines, rows, strict=True))


def _text_column(values: list[Any]) -> pl.Series:
    """Return the values as a column of text, in which both 7 and 7.0 are "7"."""
    kinds = set(map(type, values)) - {type(None)}
    if kinds <= {str} or kinds == {bool} or kinds == {int}:
        with suppress(TypeError, OverflowError, RuntimeError):  # A number may be too large for a column.
            return pl.Series(values).cast(pl.String)
    return pl.Series(list(map(_as_text, values)), dtype=pl.String)


def _as_text(value: Any) -> str | None:
    """Return a value as text, or None if it is missing or nested."""
    if value is None or isinstance(value, dict | list) or value != value:  # Only NaN differs from itself.
        return None
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def row_frames(rows: Iterable[Sequence[Any]], schema: dict[str, Any]) -> Iterator[pl.DataFrame]:
    return (pl.DataFrame(batch, schema=schema, orient="row") for batch in batched(rows, _BATCH_ROWS))


class LogTable:
    """A log with named columns. `found` has those that the user names or that have known names."""

    def __init__(
        self, file: TextFile, roles: Roles, needed: Collection[str], columns: Columns, dropped: Dropped
    ) -> None:
        """Find the header, which in delimited text is the line that names the `needed` roles."""
        self._file, self._dropped, self._table = file, dropped, None
        if file.is_parquet or is_json(file):
            start = sampled(frame_rows(file)) if file.is_parquet else _first_objects(file)
            self._start = Table.of_objects(file, start, columns.names(roles))
        else:
            self._start = Table(file, [], [])
            kind = TableKind("", roles, lambda found: found.keys() >= {*needed}, lambda _: None, True, columns=columns)
            with suppress(InputError):  # Its message would quote a line, which may hold people's ids.
                self._table = table = sniff_table(file, kind)
                self._start = Table(file, table.header or [], [])
                self._start = replace(self._start, rows=sampled(table.rows()))
        self.found = RoleFinder(self._start, roles, columns)
        self.names, self.roles = self._start.names, self.found.at

    def refusal(self, missing: Sequence[str], expected: str) -> InputError:
        if self.names:
            return self.found.missing(missing, f"Expected {expected}.")
        return self._file.error(None, f"expected {expected}, but it has no such header. Add one, or give --columns.")

    @property
    def _schema(self) -> dict[str, Any]:
        return {"line": pl.Int64} | dict.fromkeys(self.roles, pl.String)

    def frames(self) -> Iterator[pl.DataFrame]:
        """Yield frames with `line` and a column of text for each role that was found. An empty cell is null."""
        frames = self._from_objects() if self._table is None else self._from_lines(self._table)
        for frame in frames:
            yield frame.with_columns(pl.col(pl.String).str.strip_chars().replace("", None))

    def _from_objects(self) -> Iterator[pl.DataFrame]:
        file, columns = self._file, list(self.roles.values())
        if file.is_parquet:
            batches: Iterable[Iterable[tuple[int, Any]]] = batched(frame_rows(file), _BATCH_ROWS)
        else:
            batches = (zip(*batch, strict=True) for batch in _json_batches(file, dict, self._dropped))
        for batch in batches:
            rows = list(self._start.flat_rows(columns, rows=batch))
            texts = {role: _text_column([values[at] for _, values in rows]) for at, role in enumerate(self.roles)}
            yield pl.DataFrame({"line": pl.Series([line for line, _ in rows], dtype=pl.Int64), **texts})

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
        has_thousands = cell.str.contains(WITH_THOUSANDS) & (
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


ASKED, LISTED, SHOWN, CLICKED = range(4)
"""The kinds of event: the text of a search, a hit in its response, an impression and a click."""
IMPRESSION_ACTIONS = ("impression",)
CLICK_ACTIONS = ("click", "click_through", "item_click", "product_click", "result_click")
_UBI_TEXTS = ("search", "application", "query", "doc", "position")
_UBI_SCHEMA = {"line": pl.Int64, "kind": pl.Int8} | dict.fromkeys(_UBI_TEXTS, pl.String)
_UBI_KEYS = {"event_attributes", "query_response_hit_ids", "query_attributes", "_source", "_shards"}
_Id = str | int | float | None


class _Object(msgspec.Struct, gc=False):
    object_id: _Id = None


class _Ordinal(msgspec.Struct, gc=False):
    index: _Id = None


class _Position(msgspec.Struct, gc=False):
    ordinal: _Id | _Ordinal = None
    """It is an object in UBI 1.0 to 1.2."""

    @property
    def number(self) -> _Id:
        return self.ordinal.index if isinstance(self.ordinal, _Ordinal) else self.ordinal


class _Attributes(msgspec.Struct, gc=False):
    object: _Object | None = None
    position: _Position | None = None


class _Hits(msgspec.Struct):
    hits: list["_Record"]


class _Record(msgspec.Struct, gc=False):
    """The fields of a UBI record that are needed. The ids of users and their devices are never read."""

    action_name: str | None = None
    query_id: _Id = None
    user_query: _Id = None
    application: _Id = None
    event_attributes: _Attributes | None = None
    query_response_hit_ids: list[_Id] | None = None
    query_response_object_ids: list[_Id] | None = None
    source: "_Record | None" = msgspec.field(default=None, name="_source")
    hits: _Hits | None = None
    index: Any = None
    create: Any = None


def is_ubi(file: TextFile, columns: Columns) -> bool:
    if columns or file.is_parquet or not is_json(file):
        return False
    keys = list(dict.fromkeys(key for _, row in _first_objects(file) for key in row))
    if "doc" in find_roles(keys, SHARED_ROLES):
        return False
    return {"query_id", "user_query"} <= set(keys) or keys == ["hits"] or not _UBI_KEYS.isdisjoint(keys)


def ubi_frames(file: TextFile, click_actions: Collection[str], dropped: Dropped) -> Iterator[pl.DataFrame]:
    """Yield frames of `line`, `kind`, `search`, `application`, `query`, `doc` and `position`."""
    kinds = dict.fromkeys(IMPRESSION_ACTIONS, SHOWN) | dict.fromkeys(click_actions, CLICKED)
    action, query, kind = pl.col("action"), pl.col("query"), pl.col("kind")
    name = action.str.strip_chars().str.to_lowercase()
    for lines, records in _json_batches(file, _Record, dropped):
        if any(record.source or record.hits for record in records):
            hits = [(line, hit) for line, record in zip(lines, records, strict=True) for hit in _records_within(record)]
            lines, records = [line for line, _ in hits], [hit for _, hit in hits]
        rows = _record_columns(lines, records).with_columns(
            pl.col("search").replace("", None),
            query=pl.when(action.is_null() | (query != "")).then(query),
            kind=name.replace_strict(kinds, default=ASKED, return_dtype=pl.Int8).fill_null(ASKED),
        )
        is_unknown = action.is_null() & query.is_null() & ~pl.col("is_bulk_action")
        rows = dropped.without_faults(rows, file, {"records with neither user_query nor action_name": is_unknown})
        dropped.actions.update(dict(rows.filter(kind=ASKED)["action"].drop_nulls().value_counts().iter_rows()))
        gives_text = query.is_not_null() & (action.is_null() | pl.col("search").is_not_null())
        yield pl.concat(
            [rows.filter((kind != ASKED) | gives_text).select(list(_UBI_SCHEMA)), _listed_hits(lines, records)]
        )


def _records_within(record: _Record) -> list[_Record]:
    """Return the records inside a search response or a hit, or else the record itself."""
    return [hit.source or hit for hit in (record.hits.hits if record.hits else [record])]


def _record_columns(lines: Sequence[int], records: list[_Record]) -> pl.DataFrame:
    attributes = [record.event_attributes for record in records]
    texts: dict[str, list[Any]] = {
        "action": [record.action_name for record in records],
        "search": [record.query_id for record in records],
        "application": [record.application for record in records],
        "query": [record.user_query for record in records],
        "doc": [one and one.object and one.object.object_id for one in attributes],
        "position": [one and one.position and one.position.number for one in attributes],
    }
    is_bulk_action = [record.index is not None or record.create is not None for record in records]
    columns = {"line": pl.Series(lines, dtype=pl.Int64), "is_bulk_action": pl.Series(is_bulk_action, dtype=pl.Boolean)}
    return pl.DataFrame(columns | {name: _text_column(values) for name, values in texts.items()})


def _listed_hits(lines: Sequence[int], records: list[_Record]) -> pl.DataFrame:
    """Return a row for each hit that a query's record lists."""
    rows = [
        (line, LISTED, _as_text(record.query_id) or None, None, _as_text(record.user_query), _as_text(hit), str(rank))
        for line, record in zip(lines, records, strict=True)
        if record.action_name is None
        for rank, hit in enumerate(record.query_response_hit_ids or record.query_response_object_ids or (), 1)
    ]
    return pl.DataFrame(rows, schema=_UBI_SCHEMA, orient="row")
