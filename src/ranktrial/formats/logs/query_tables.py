"""A table of searches: each row is one search, a count of them, or one of a search's documents."""

import re
from collections.abc import Iterator

import polars as pl

from ranktrial.errors import some_of
from ranktrial.formats.logs.dropped import Dropped
from ranktrial.formats.logs.log_tables import SHARED_ROLES, LogTable
from ranktrial.formats.text.cells import find_roles
from ranktrial.formats.text.text_file import TextFile

_COUNT_NAMES = ("count", "searches", "searchcount", "querycount", "totalsearches", "totaluniquesearches", "doccount")
QUERY_LOG_ROLES = {
    **SHARED_ROLES,
    "query": (*SHARED_ROLES["query"], "text", "topqueries", "key", "search"),
    "count": (
        *_COUNT_NAMES,
        "eventcount",
        "frequency",
        "freq",
        "cnt",
        "n",
        "traffic",
        "volume",
        "weight",
        "impressions",
    ),
}
_EXPECTED_LOG = (
    "a query on each line (under the header query, if all begin with a number), UBI records, "
    "or a header with the column query and perhaps count"
)
_SIGNS_OF_SINGLE_SEARCHES = {"column": ("userid", "clientid", "visitorid", *SHARED_ROLES["session"], "timestamp")}
_LIKE_A_COUNT = re.compile(r"(?i)(?!.*(result|hit|found)).*((?<![a-z])count(?!r)|total|searches|sessions|users|views)")


class QueryTables:
    """A reader of tables in which each row is one search, a count of searches, or one of a search's documents.

    A wrong guess at the count would skew every weighted figure, so it reports which column it took.
    """

    def __init__(self, dropped: Dropped) -> None:
        self._dropped = dropped
        self.count_columns: list[str] = []
        self.warnings: list[str] = []

    def frames(self, file: TextFile, number: int) -> Iterator[pl.DataFrame]:
        """Return frames of `query` with either `count` or `search`. `number` keeps each file's search ids apart."""
        table = LogTable(file, QUERY_LOG_ROLES, lambda roles: "query" in roles, _EXPECTED_LOG, self._dropped)
        if "doc" not in table.roles:
            return self._with_counts(file, table) if "count" in table.roles else self._single_searches(file, table)
        ids = [role for role in ("search", "session") if role in table.roles]
        if not ids:
            fix = "Give each search's id as search_id, or a table of queries and their count."
            raise file.error(None, f"its rows are documents, which do not tell how many searches there were. {fix}")
        search = pl.concat_str(pl.lit(str(number)), *ids, separator="\0")
        return (rows.select("query", search=search) for rows in table.frames())

    def _with_counts(self, file: TextFile, table: LogTable) -> Iterator[pl.DataFrame]:
        column = table.names[table.roles["count"]]
        self.count_columns.append(column)
        for at in find_roles(table.names, _SIGNS_OF_SINGLE_SEARCHES).values():
            self.warnings.append(
                f"{file.name} has {some_of([table.names[at]])}, as a log of single searches does, and "
                f"{some_of([column])} was taken for the number of searches. If it counts results, rename it."
            )
        unreadable = {"rows whose count cannot be read": pl.col("count").is_null()}
        for rows in table.frames():
            rows = self._dropped.without_faults(rows.with_columns(count=table.counts(rows, "count")), file, unreadable)
            self._dropped.note("rows with a count of 0", rows.filter(count=0).height)
            yield rows.select("query", "count")

    def _single_searches(self, file: TextFile, table: LogTable) -> Iterator[pl.DataFrame]:
        has_repeats = False
        for rows in table.frames():
            has_repeats = has_repeats or rows["query"].is_duplicated().any()
            yield rows.select("query", count=1.0)
        others = [name for at, name in enumerate(table.names) if at not in table.roles.values()]
        suspects = list(filter(_LIKE_A_COUNT.match, others))
        if not suspects and not has_repeats:
            suspects = others
        if suspects:
            self.warnings.append(
                f"{file.name}: each row was taken as one search. If a column counts the searches "
                f"({some_of(suspects, 8)}), name it count."
            )
