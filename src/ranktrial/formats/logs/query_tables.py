"""A table of searches: each row is one search, a count of them, or one of a search's documents."""

import re
from collections.abc import Iterator

import polars as pl

from ranktrial.errors import some_of
from ranktrial.formats.logs.dropped import Dropped
from ranktrial.formats.logs.log_tables import SHARED_ROLES, LogTable
from ranktrial.formats.text.cells import find_roles
from ranktrial.formats.text.text_file import TextFile

_COUNTS = ("count", "searches", "searchcount", "querycount", "totalsearches", "totaluniquesearches", "doccount")
ROLES = {
    **SHARED_ROLES,
    "query": (*SHARED_ROLES["query"], "text", "topqueries", "key", "search"),
    "count": (*_COUNTS, "eventcount", "frequency", "freq", "cnt", "n", "traffic", "volume", "weight", "impressions"),
}
_EXPECTED = (
    "a query on each line (under the header query, if all begin with a number), UBI records, "
    "or a header with the column query and perhaps count"
)
_OF_ONE_SEARCH = {"column": ("userid", "clientid", "visitorid", *SHARED_ROLES["session"], "timestamp")}
_LIKE_A_COUNT = re.compile(r"(?i)(?!.*(result|hit|found)).*((?<![a-z])count(?!r)|total|searches|sessions|users|views)")


class QueryTables:
    """A wrong guess at the count would skew every weighted figure, so it tells which column it took."""

    def __init__(self, dropped: Dropped) -> None:
        self._dropped = dropped
        self.count_columns: list[str] = []
        self.warnings: list[str] = []

    def frames(self, file: TextFile, number: int) -> Iterator[pl.DataFrame]:
        table = LogTable(file, ROLES, lambda roles: "query" in roles, _EXPECTED, self._dropped)
        if "doc" not in table.roles:
            return self._counted(file, table) if "count" in table.roles else self._single(file, table)
        if not (ids := [role for role in ("search", "session") if role in table.roles]):
            mend = "Give each search's id as search_id, or a table of queries and their count."
            raise file.error(None, f"its rows are documents, which do not tell how many searches there were. {mend}")
        search = pl.concat_str(pl.lit(str(number)), *ids, separator="\0")
        return (rows.select("query", search=search) for rows in table.frames())

    def _counted(self, file: TextFile, table: LogTable) -> Iterator[pl.DataFrame]:
        self.count_columns.append(column := table.names[table.roles["count"]])
        for place in find_roles(table.names, _OF_ONE_SEARCH).values():
            self.warnings.append(
                f"{file.name} has {some_of([table.names[place]])}, as a log of single searches does, and "
                f"{some_of([column])} was taken for the number of searches. If it counts results, rename it."
            )
        unread = {"rows whose count cannot be read": pl.col("count").is_null()}
        for rows in table.frames():
            rows = self._dropped.without_faults(rows.with_columns(count=table.counts(rows, "count")), file, unread)
            self._dropped.note("rows with a count of 0", rows.filter(count=0).height)
            yield rows.select("query", "count")

    def _single(self, file: TextFile, table: LogTable) -> Iterator[pl.DataFrame]:
        has_repeats = False
        for rows in table.frames():
            has_repeats = has_repeats or rows["query"].is_duplicated().any()
            yield rows.select("query", count=1.0)
        others = [name for place, name in enumerate(table.names) if place not in table.roles.values()]
        if suspects := list(filter(_LIKE_A_COUNT.match, others)) or ([] if has_repeats else others):
            self.warnings.append(
                f"{file.name}: each row was taken as one search. If a column counts the searches "
                f"({some_of(suspects, 8)}), name it count."
            )
