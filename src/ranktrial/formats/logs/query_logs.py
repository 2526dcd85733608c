"""How often each query was searched for, from plain lines, a table or UBI."""

import re
from collections.abc import Iterable, Iterator, Sequence

import polars as pl

from ranktrial.formats.logs.dropped import Dropped
from ranktrial.formats.logs.log_tables import folded_column, row_frames
from ranktrial.formats.logs.query_tables import QUERY_LOG_ROLES, QueryTables
from ranktrial.formats.logs.ubi import CLICK_ACTIONS, LISTED, is_ubi, ubi_frames
from ranktrial.formats.text.json_files import is_json
from ranktrial.formats.text.plain_lines import data_lines, is_plain_lines, plain_lines, sampled_lines
from ranktrial.formats.text.text_file import TextFile
from ranktrial.runtime.progress import Advance
from ranktrial.runtime.spill import Spill

_COUNTED_LINES = (
    re.compile(r" +(?P<count>\d+)(?: (?P<query>.*))?"),  # This is what uniq -c writes.
    re.compile(r"(?P<query>[^\t]*)\t(?P<count>\d+)"),
    re.compile(r'(?P<query>[^\t",;]*)[,;](?P<count>\d+)'),
)
_COUNTS_SCHEMA = {"query": pl.String, "count": pl.Float64}
_NO_TEXT = r"^[\s\x1c-\x1f]*$|^\((not set|not provided|other)\)$"
"""This matches a blank query, and what Google Analytics writes for one."""
_TOTAL = r"(?i)^\s*((grand|sub) ?)?(totals?|totale|totaal|sum|summe|gesamt\w*|all)\s*:?\s*$"


def count_queries(files: Sequence[TextFile], tables: QueryTables, dropped: Dropped, advance: Advance) -> pl.DataFrame:
    """Return each `query` as it was spelt, with its `count`."""
    running = _RunningCounts()
    with Spill("search") as searches:
        for number, file in enumerate(files):
            for rows in _without_total_rows(_query_frames(file, number, tables, dropped), dropped):
                advance(rows.height)
                if "search" in rows.columns:
                    running.add(rows.filter(pl.col("search").is_null()).select("query", count=1.0))
                    named = rows.drop_nulls().select(pl.col("search").hash(), "query").unique()
                    searches.add(named.with_columns(key=folded_column(named["query"])))
                else:
                    running.add(rows)
        for part in searches.parts():
            running.add(part.group_by("search", "key").agg(pl.col("query").min()).select("query", count=1.0))
    counts = running.summed().with_columns(pl.col("query").fill_null(""))
    is_empty = pl.col("query").str.contains(_NO_TEXT)
    dropped.note("searches with no text", float(counts.filter(is_empty)["count"].sum()))
    return counts.filter(~is_empty, pl.col("count") > 0)


class _RunningCounts:
    """The counts of queries so far, summed now and then so that memory follows the number of distinct ones."""

    def __init__(self) -> None:
        self._query_frames = [pl.DataFrame(schema=_COUNTS_SCHEMA)]

    def add(self, rows: pl.DataFrame) -> None:
        self._query_frames.append(rows)
        if sum(frame.height for frame in self._query_frames) > 2 * self._query_frames[0].height + 200_000:
            self._query_frames = [self.summed()]

    def summed(self) -> pl.DataFrame:
        return pl.concat(self._query_frames).group_by("query").sum()


def _without_total_rows(frames: Iterable[pl.DataFrame], dropped: Dropped) -> Iterator[pl.DataFrame]:
    """Leave out a report's row of totals. People do search for "total", but less than for all else together."""
    says_total = pl.col("query").str.contains(_TOTAL).fill_null(False) & (pl.col("count") > 1)
    held, others = [pl.DataFrame(schema=_COUNTS_SCHEMA)], 0.0
    for rows in frames:
        if "count" in rows.columns:
            held.append(rows.filter(says_total))
            rows = rows.remove(says_total)
            others += float(rows.filter(~pl.col("query").str.contains(_NO_TEXT))["count"].sum())
        yield rows
    named = pl.concat(held)
    queries = named.filter(pl.col("count") < others) if others else named
    dropped.note("rows that give a total", named.height - queries.height)
    yield queries


def _query_frames(file: TextFile, number: int, tables: QueryTables, dropped: Dropped) -> Iterator[pl.DataFrame]:
    """Yield frames of `query` with either its `count` or the id of its `search`, which may repeat."""
    if is_ubi(file):
        for rows in ubi_frames(file, CLICK_ACTIONS, dropped):
            is_search = (pl.col("kind") < LISTED) | ((pl.col("kind") > LISTED) & pl.col("search").is_not_null())
            yield rows.filter(is_search, pl.col("query").is_not_null()).select("query", "search")
        dropped.actions.clear()  # Any action shows that its search took place, so none was left out.
    elif pattern := _count_pattern(file):
        yield from row_frames(_counted_queries(file, pattern, dropped), _COUNTS_SCHEMA)
    elif is_plain_lines(file, QUERY_LOG_ROLES):
        yield from row_frames(((text, 1.0) for _, text in plain_lines(file)), _COUNTS_SCHEMA)
    else:
        yield from tables.frames(file, number)


def _count_pattern(file: TextFile) -> re.Pattern[str] | None:
    """Return the pattern of the file's lines, if each is a query and its count and there is no header."""
    if file.is_parquet or is_json(file):
        return None
    lines = [line.rstrip("\r") for line in sampled_lines(file)]
    return next((pattern for pattern in _COUNTED_LINES if all(map(pattern.fullmatch, lines))), None)


def _counted_queries(file: TextFile, pattern: re.Pattern[str], dropped: Dropped) -> Iterator[tuple[str, float]]:
    for number, line in data_lines(file.lines()):
        match = pattern.fullmatch(line.rstrip("\r\n"))
        if match:
            yield match["query"], float(match["count"])
        else:
            dropped.fault("lines that are not a query and its count", file, number)
