"""Counting the queries of a log, and drawing a query set from them in proportion to traffic."""

import random
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from ranktrial.core.records import Json
from ranktrial.core.run import Floats
from ranktrial.core.warnings import collecting, first_few, warn, warnings_so_far
from ranktrial.errors import InputError, check_positive, counted, some_of
from ranktrial.formats.cells import id_from_text
from ranktrial.formats.columns import Columns, find_roles, plain_name
from ranktrial.formats.entries import data_lines, is_plain_lines, plain_lines, sampled_lines
from ranktrial.formats.inputs import Reading
from ranktrial.formats.json_files import is_json
from ranktrial.formats.roles import is_like_an_id
from ranktrial.formats.text_file import PathLike, TextFile
from ranktrial.logs.reading import (
    CLICK_ACTIONS,
    LISTED,
    SHARED_ROLES,
    WITH_THOUSANDS,
    Dropped,
    LogTable,
    folded_column,
    is_ubi,
    log_files,
    row_frames,
    ubi_frames,
)
from ranktrial.logs.requests import is_request_log, searches_in
from ranktrial.runtime.spill import Spill
from ranktrial.runtime.work import Advance, Progress

_COUNT_NAMES = (
    "count", "searches", "searchcount", "querycount", "totalsearches", "totaluniquesearches", "doccount", "eventcount",
    "frequency", "freq", "cnt", "n", "traffic", "volume", "weight", "impressions", "nbvisits",
)  # fmt: skip
_QUERY_LOG_ROLES = {
    **SHARED_ROLES,
    "query": (*SHARED_ROLES["query"], "text", "topqueries", "key", "search", "label"),
    "count": _COUNT_NAMES,
}
_EXPECTED_LOG = (
    "a query on each line (under the header query, if all begin with a number), UBI records, a request log, "
    "or a header with the column query and perhaps count"
)
_SIGNS_OF_SINGLE_SEARCHES = {"column": ("userid", "clientid", "visitorid", *SHARED_ROLES["session"], "timestamp")}
_MAY_COUNT_RESULTS = ("count", "doccount", "cnt", "n")
_LIKE_A_COUNT = re.compile(
    r"(?i)(?!.*(result|hit|found)).*((?<![a-z])count(?!r)|total|searches|queries|sessions|users|views|visits|impressions)"
)
_NO_COUNT = re.compile(r"(?i)result|found|time|latency|took|duration|page|position|rank|status|(\b|_)(id|ms)$")


class _QueryTables:
    """A reader of tables in which each row is one search, a count of searches, or one of a search's documents.

    A wrong guess at the count would skew every weighted figure, so it reports which column it took.
    """

    def __init__(self, columns: Columns, dropped: Dropped) -> None:
        self.columns, self._dropped = columns, dropped
        self.count_columns: list[str] = []

    def _table(self, file: TextFile) -> LogTable:
        table = LogTable(file, _QUERY_LOG_ROLES, ["query"], self.columns, self._dropped)
        if "query" not in table.roles:
            table.found.look_deeper("query", "search", "session")
            if "query" in table.roles and table.found.table.lists(table.roles["query"]):
                table.found.look_deeper("count")  # Elsewhere, a nested count is more likely one of results.
        return table

    def names_queries(self, file: TextFile) -> bool:
        """Return whether the file is anything but a table with no column that is named for the queries."""
        if is_ubi(file, self.columns) or is_request_log(file) or _count_pattern(file):
            return True
        return is_plain_lines(file, _QUERY_LOG_ROLES, self.columns) or "query" in self._table(file).roles

    def frames(self, file: TextFile, number: int) -> Iterator[pl.DataFrame]:
        """Return frames of `query` with either `count` or `search`. `number` keeps each file's search ids apart."""
        table = self._table(file)
        if "query" not in table.roles:
            shapes = {"query": _are_words} | ({} if "count" in table.roles else {"count": _are_counts})
            if not table.found.by_shape(shapes, _are_distinct):
                raise table.refusal(list(shapes), _EXPECTED_LOG)
        elif not table.found.has("count", "doc"):
            _find_count(table)
        table.found.settled()
        if "doc" not in table.roles:
            return self._with_counts(file, table) if "count" in table.roles else _single_searches(table)
        ids = [role for role in ("search", "session") if role in table.roles]
        if not ids:
            fix = "Give each search's id as search_id, or a table of queries and their count."
            raise file.error(None, f"its rows are documents, which do not tell how many searches there were. {fix}")
        search = pl.concat_str(pl.lit(str(number)), *ids, separator="\0")
        return (rows.select("query", search=search) for rows in table.frames())

    def _with_counts(self, file: TextFile, table: LogTable) -> Iterator[pl.DataFrame]:
        column = table.names[table.roles["count"]]
        self.count_columns.append(column)
        signs = find_roles(table.names, _SIGNS_OF_SINGLE_SEARCHES).values()
        if signs and plain_name(column) in _MAY_COUNT_RESULTS and "count" not in table.found.named:
            raise file.error(
                None,
                f"it has {some_of(table.names[at] for at in signs)}, as a log of single searches does, so "
                f"{some_of([column])} may count searches or their results. "
                f"Give --columns count={column} if it counts searches, and otherwise rename it to results.",
            )
        unreadable = {"rows whose count cannot be read": pl.col("count").is_null()}
        for rows in table.frames():
            rows = self._dropped.without_faults(rows.with_columns(count=table.counts(rows, "count")), file, unreadable)
            self._dropped.note("rows with a count of 0", rows.filter(count=0).height)
            yield rows.select("query", "count")


def _single_searches(table: LogTable) -> Iterator[pl.DataFrame]:
    return (rows.select("query", count=1.0) for rows in table.frames())


def _find_count(table: LogTable) -> None:
    """Find the count of a report that does not name it, or refuse one whose rows may not be single searches."""
    found = table.found
    if suspects := [table.names[at] for at in found.free() if _LIKE_A_COUNT.match(found.name(at))]:
        raise found.table.origin.error(
            None,
            f"{some_of(suspects, 8)} may count each row's searches. Name the column that does with "
            "--columns count=NAME; or, if each row is one search, leave those columns out.",
        )
    queries = found.table.cells(found.at["query"])
    if len(set(queries)) < len(queries) or find_roles(table.names, _SIGNS_OF_SINGLE_SEARCHES):
        return
    numbers = [at for at in found.free() if found.table.cells(at) and _are_counts(found.table.cells(at))]
    counts = [at for at in numbers if not _NO_COUNT.search(found.name(at))]
    if len(numbers) == 1:  # Only beside a number of results does a shop's report mean searches by hits.
        counts = [at for at in counts if "hit" not in found.name(at).lower()]
    if len(counts) > 1:
        raise found.either("count", counts)
    if counts:
        found.choose("count", counts[0])


def _are_words(cells: list[str]) -> bool:
    return not all(map(is_like_an_id, cells))


def _are_counts(cells: list[str]) -> bool:
    return all(cell.isdecimal() or re.match(WITH_THOUSANDS, cell) for cell in cells)


def _are_distinct(cells: dict[str, list[str]], _: object) -> bool:
    """Return whether no query repeats, as in a report. In a log of single searches, a number is not their count."""
    return len(set(cells["query"])) == len(cells["query"])


_COUNTED_LINES = (
    re.compile(r" +(?P<count>\d+)(?: (?P<query>.*))?"),  # This is what uniq -c writes.
    re.compile(r"(?P<query>[^\t]*)\t(?P<count>\d+)"),
    re.compile(r'(?P<query>[^\t",;]*)[,;](?P<count>\d+)'),
)
_ADDRESS_AND_MORE = re.compile(r"\b\d{1,3}(\.\d{1,3}){3}\b.* .* .* |\b(GET|POST) +\S*/")
_COUNTS_SCHEMA = {"query": pl.String, "count": pl.Float64}
_NO_TEXT = r"^[\s\x1c-\x1f]*$|^\((not set|not provided|other)\)$|^Keyword not defined$"
"""This matches a blank query, and what Google Analytics and Matomo write for one."""
_THE_REST = r"^(Others|Andere|Sonstige|Autres|Otros|Altri|Outros|Overige|Inne|その他|其他)$"
"""Matomo sums the rarer queries in a row with this name. It writes people's own queries in lower case."""
_TOTAL = r"(?i)^\s*((grand|sub) ?)?(totals?|totale|totaal|sum|summe|gesamt\w*|all)\s*:?\s*$"


def _count_queries(files: Sequence[TextFile], tables: _QueryTables, dropped: Dropped, advance: Advance) -> pl.DataFrame:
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
        self._frames = [pl.DataFrame(schema=_COUNTS_SCHEMA)]

    def add(self, rows: pl.DataFrame) -> None:
        self._frames.append(rows)
        if sum(frame.height for frame in self._frames) > 2 * self._frames[0].height + 200_000:
            self._frames = [self.summed()]

    def summed(self) -> pl.DataFrame:
        return pl.concat(self._frames).group_by("query").sum()


def _without_total_rows(frames: Iterable[pl.DataFrame], dropped: Dropped) -> Iterator[pl.DataFrame]:
    """Leave out a report's rows for the total and for the rest.

    People do search for "total", but less than for all else together.
    """
    says_total = pl.col("query").str.contains(_TOTAL).fill_null(False) & (pl.col("count") > 1)
    is_the_rest = pl.col("query").str.contains(_THE_REST).fill_null(False) & (pl.col("count") > 1)
    held, others = [pl.DataFrame(schema=_COUNTS_SCHEMA)], 0.0
    for rows in frames:
        if "count" in rows.columns:
            held.append(rows.filter(says_total))
            dropped.note("searches in a report's row for the rest", float(rows.filter(is_the_rest)["count"].sum()))
            rows = rows.remove(says_total | is_the_rest)
            others += float(rows.filter(~pl.col("query").str.contains(_NO_TEXT))["count"].sum())
        yield rows
    named = pl.concat(held)
    queries = named.filter(pl.col("count") < others) if others else named
    dropped.note("rows that give a total", named.height - queries.height)
    yield queries


def _query_frames(file: TextFile, number: int, tables: _QueryTables, dropped: Dropped) -> Iterator[pl.DataFrame]:
    """Yield frames of `query` with either its `count` or the id of its `search`, which may repeat."""
    if is_ubi(file, tables.columns):
        for rows in ubi_frames(file, CLICK_ACTIONS, dropped):
            is_search = (pl.col("kind") < LISTED) | ((pl.col("kind") > LISTED) & pl.col("search").is_not_null())
            yield rows.filter(is_search, pl.col("query").is_not_null()).select("query", "search")
        dropped.actions.clear()  # Any action shows that its search took place, so none was left out.
    elif is_request_log(file):
        yield from row_frames(((text, 1.0) for text in searches_in(file, tables.columns, dropped)), _COUNTS_SCHEMA)
    elif pattern := _count_pattern(file):
        yield from row_frames(_counted_queries(file, pattern, dropped), _COUNTS_SCHEMA)
    elif is_plain_lines(file, _QUERY_LOG_ROLES, tables.columns):
        lines = sampled_lines(file)
        if 2 * sum(_ADDRESS_AND_MORE.search(line) is not None for line in lines) >= len(lines):
            raise file.error(None, "it is a server's log in an unknown format. Give its queries, one on each line.")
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


@dataclass(frozen=True)
class QuerySample:
    rows: list[Json]
    """Each row has `id`, `text`, `count`, `traffic` and `segment`. The commonest query comes first."""
    searches: float
    distinct: int
    dropped: Dropped
    count_columns: list[str]

    def summary(self) -> str:
        source = f", by the column {some_of(dict.fromkeys(self.count_columns))}" if self.count_columns else ""
        return (
            f"Drew {len(self.rows):,} of {counted(self.distinct, 'distinct query', 'distinct queries')} "
            f"in {counted(round(self.searches), 'search', 'searches')}{source}."
        )


def sample_queries(logs: Sequence[PathLike], size: int, seed: int, progress: Progress, reading: Reading) -> QuerySample:
    """Draw `size` distinct queries from the logs, in proportion to their traffic."""
    check_positive("size", size)
    dropped = Dropped()
    tables = _QueryTables(reading.columns, dropped)
    with collecting() as of_files, progress.task("Reading the log") as advance:
        files = log_files(logs, reading, tables.names_queries)
        spellings = _count_queries(files, tables, dropped, advance)
    reading.columns.check_all_found()
    warn(*first_few(of_files))
    dropped.warn_of_faults()
    if not spellings.height:
        raise InputError(" ".join([f"{files[0].name} holds no query.", *warnings_so_far(), "Check the export."]))
    queries = _merge_spellings(spellings)
    counts = queries["count"].to_numpy()
    chances = chances_of(counts, size)
    drawn = systematic_draw(chances, counts, seed)
    queries = queries.with_columns(traffic=counts / chances, segment=pl.Series(_segments(counts)))[drawn.tolist()]
    rows = [
        {
            "id": id_from_text(key),
            "text": text,
            "count": _rounded(count),
            "traffic": _rounded(traffic),
            "segment": segment,
        }
        for key, text, count, traffic, segment in queries.iter_rows()
    ]
    return QuerySample(rows, float(counts.sum()), len(counts), dropped, tables.count_columns)


def _merge_spellings(spellings: pl.DataFrame) -> pl.DataFrame:
    """Return one row for each query, by falling count. It keeps its commonest spelling, since case may matter."""
    spaced = spellings.group_by(pl.col("query").str.replace_all(r"\s+", " ").str.strip_chars()).sum()
    by_use = spaced.with_columns(key=folded_column(spaced["query"])).sort("count", "query", descending=True)
    merged = by_use.group_by("key").agg(pl.col("query").first(), pl.col("count").sum())
    return merged.sort("count", "key", descending=[True, False])


def chances_of(counts: Floats, size: int) -> Floats:
    """Return each query's chance of being drawn, given the counts in falling order.

    The chances are proportional to the counts, but at most 1, and add up to `size`.
    """
    if size >= len(counts):
        return np.ones(len(counts))
    rest = counts[::-1].cumsum()[::-1][:size]
    scales = (size - np.arange(size)) / rest
    certain = int(np.argmax(counts[:size] * scales <= 1))
    return np.concatenate([np.ones(certain), counts[certain:] * scales[certain]])


def systematic_draw(chances: Floats, counts: Floats, seed: int) -> np.typing.NDArray[np.int64]:
    """Return the rows of a systematic sample (Madow 1949) along the counts, so that head and tail get their share."""
    generator = np.random.default_rng(random.Random(seed).getrandbits(64))
    order = np.lexsort((generator.random(len(counts)), -counts))
    certain, others = order[chances[order] >= 1], order[chances[order] < 1]
    edges = chances[others].cumsum()
    points = generator.random() + np.arange(round(chances.sum()) - len(certain))
    return np.sort(np.concatenate([certain, others[np.searchsorted(edges, points).clip(max=len(others) - 1)]]))


def _segments(counts: Floats) -> list[str]:
    """Name each query's third of the traffic. Equal counts stay together, and the rarest are never the torso."""
    share_above = ((counts.cumsum() - counts) / counts.sum())[np.searchsorted(-counts, -counts)]
    is_tail = (share_above >= 2 / 3) | ((counts == counts[-1]) & (share_above > 0))
    return list(np.where(is_tail, "tail", np.where(share_above < 1 / 3, "head", "torso")).tolist())


def _rounded(number: float) -> float:
    return int(number) if number.is_integer() else float(f"{number:.12g}")
