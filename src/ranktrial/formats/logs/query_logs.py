"""How often each query was searched for, from plain lines, a table or UBI."""

import re
from collections.abc import Iterable, Iterator, Sequence

import polars as pl

from ranktrial.errors import some_of
from ranktrial.formats.logs.dropped import Dropped
from ranktrial.formats.logs.log_tables import SHARED_ROLES, LogTable, batches, folded_column
from ranktrial.formats.logs.ubi import CLICKS, LISTED, is_ubi, ubi_frames
from ranktrial.formats.text.json_files import is_json
from ranktrial.formats.text.plain_lines import is_plain_lines, plain_lines, sampled_lines
from ranktrial.formats.text.text_file import TextFile
from ranktrial.runtime.progress import Advance
from ranktrial.runtime.spill import Spill

_COUNTS = ("count", "searches", "searchcount", "querycount", "totalsearches", "totaluniquesearches", "doccount")
_ROLES = {
    **SHARED_ROLES,
    "query": (*SHARED_ROLES["query"], "text", "topqueries", "key"),
    "count": (*_COUNTS, "frequency", "freq", "cnt", "n", "traffic", "volume", "weight", "impressions"),
}
_EXPECTED = "a query on each line, UBI records, or a header with the column query and perhaps count"
_COUNTED_LINES = (
    re.compile(r" +(?P<count>\d+)(?: (?P<query>.*))?"),  # As uniq -c writes.
    re.compile(r"(?P<query>[^\t]*)\t(?P<count>\d+)"),
    re.compile(r'(?P<query>[^\t",;]*)[,;](?P<count>\d+)'),
)
_SCHEMA = {"query": pl.String, "count": pl.Float64}
_TOTAL = r"(?i)^\s*((grand|sub) ?)?(totals?|totale|totaal|sum|summe|gesamt\w*|all)\s*:?\s*$"


def count_queries(files: Sequence[TextFile], dropped: Dropped, advance: Advance) -> tuple[pl.DataFrame, list[str]]:
    """Each `query` as it was spelt, with its `count`; and warnings."""
    totals, warnings = _Totals(), list[str]()
    with Spill("search") as searches:
        for number, file in enumerate(files):
            for rows in _without_totals(_frames(file, number, dropped, warnings), dropped):
                advance(rows.height)
                if "search" in rows.columns:
                    totals.add(rows.filter(pl.col("search").is_null()).select("query", count=1.0))
                    named = rows.drop_nulls().select(pl.col("search").hash(), "query").unique()
                    searches.add(named.with_columns(key=folded_column(named["query"])))
                else:
                    totals.add(rows)
        for part in searches.parts():
            totals.add(part.group_by("search", "key").agg(pl.col("query").min()).select("query", count=1.0))
    counts = totals.summed().with_columns(pl.col("query").fill_null(""))
    is_empty = pl.col("query").str.contains(r"^[\s\x1c-\x1f]*$")
    dropped.note("searches with no text", float(counts.filter(is_empty)["count"].sum()))
    return counts.filter(~is_empty, pl.col("count") > 0), warnings


class _Totals:
    def __init__(self) -> None:
        self._frames = [pl.DataFrame(schema=_SCHEMA)]

    def add(self, rows: pl.DataFrame) -> None:
        self._frames.append(rows)
        if sum(frame.height for frame in self._frames) > 2 * self._frames[0].height + 200_000:
            self._frames = [self.summed()]

    def summed(self) -> pl.DataFrame:
        return pl.concat(self._frames).group_by("query").sum()


def _without_totals(frames: Iterable[pl.DataFrame], dropped: Dropped) -> Iterator[pl.DataFrame]:
    """People do search for "total", but not as often as for all else together."""
    is_named_so = pl.col("query").str.contains(_TOTAL).fill_null(False) & (pl.col("count") > 1)
    held, others = [pl.DataFrame(schema=_SCHEMA)], 0.0
    for rows in frames:
        if "count" in rows.columns:
            held.append(rows.filter(is_named_so))
            rows = rows.remove(is_named_so)
            others += float(rows.drop_nulls()["count"].sum())
        yield rows
    named = pl.concat(held)
    queries = named.filter(pl.col("count") < others) if others else named
    dropped.note("rows that give a total", named.height - queries.height)
    yield queries


def _frames(file: TextFile, number: int, dropped: Dropped, warnings: list[str]) -> Iterator[pl.DataFrame]:
    """Of `query`, and either its `count` or the id of its `search`, which may come many times."""
    if is_ubi(file):
        for rows in ubi_frames(file, CLICKS, dropped):
            is_search = (pl.col("kind") < LISTED) | ((pl.col("kind") > LISTED) & pl.col("search").is_not_null())
            yield rows.filter(is_search, pl.col("query").is_not_null()).select("query", "search")
        dropped.actions.clear()  # Any action tells of its search.
    elif pattern := _counted_lines(file):
        yield from batches(_counted(file, pattern, dropped), _SCHEMA)
    elif is_plain_lines(file, _ROLES):
        yield from batches(((text, 1.0) for _, text in plain_lines(file)), _SCHEMA)
    else:
        yield from _of_table(file, number, dropped, warnings)


def _counted_lines(file: TextFile) -> re.Pattern[str] | None:
    """For counts with no header."""
    if file.is_parquet or is_json(file):
        return None
    lines = [line.rstrip("\r") for line in sampled_lines(file)]
    return next((pattern for pattern in _COUNTED_LINES if all(map(pattern.fullmatch, lines))), None)


def _counted(file: TextFile, pattern: re.Pattern[str], dropped: Dropped) -> Iterator[tuple[str, float]]:
    for number, line in enumerate(file.lines(), 1):
        if match := pattern.fullmatch(line.rstrip("\r\n")):
            yield match["query"], float(match["count"])
        elif line.strip():
            dropped.fault("lines that are not a query and its count", file, number)


def _of_table(file: TextFile, number: int, dropped: Dropped, warnings: list[str]) -> Iterator[pl.DataFrame]:
    table = LogTable(file, _ROLES, lambda roles: "query" in roles, _EXPECTED, dropped)
    ids = [role for role in ("search", "session") if role in table.roles]
    has_repeats = False
    for rows in table.frames():
        if "doc" in table.roles and ids:
            yield rows.select("query", search=pl.concat_str(pl.lit(str(number)), *ids, separator="\0"))
        elif "doc" in table.roles:
            mend = "Give each search's id as search_id, or a table of queries and their count."
            raise file.error(None, f"its rows are documents, which do not tell how many searches there were. {mend}")
        elif "count" in table.roles:
            rows = rows.with_columns(count=table.counts(rows, "count"))
            rows = dropped.without_faults(rows, file, {"rows whose count cannot be read": pl.col("count").is_null()})
            yield rows.select("query", "count")
        else:
            has_repeats = has_repeats or rows["query"].is_duplicated().any()
            yield rows.select("query", count=1.0)
    if not has_repeats and table.roles.keys().isdisjoint(["doc", "count"]) and len(table.names) > 1:
        warnings.append(
            f"{file.name}: no query comes twice, and each row was taken as one search. If one of "
            f"{some_of(table.names, 8)} counts the searches, name it count."
        )
