"""Any click log as two kinds of rows: the events of single searches, and counts."""

from collections.abc import Collection, Iterator

import polars as pl

from ranktrial.formats.logs.dropped import Dropped
from ranktrial.formats.logs.log_tables import SHARED_ROLES, LogTable, folded_column, number_from_zero
from ranktrial.formats.logs.ubi import ASKED, CLICKED, IMPRESSION_ACTIONS, LISTED, SHOWN, is_ubi, ubi_frames
from ranktrial.formats.text.text_file import TextFile

DEEPEST = 1_000_000
_CLICK_ROLES = {
    **SHARED_ROLES,
    "position": ("position", "rank", "ordinal", "pos", "eventattributespositionordinal", "avgposition"),
    "clicks": ("clicked", "isclicked", "click", "isclick", "clicks", "clickcount", "numclicks"),
    "views": ("impressions", "views", "examines", "impressioncount", "numimpressions"),
    "action": ("actionname", "action", "eventtype", "event"),
    "application": ("application",),
}
_EXPECTED_LOG = (
    "UBI records, or the columns query, doc_id, position, and either session_id and clicked or impressions and clicks"
)
_BOOLEANS = dict.fromkeys(("true", "t", "yes", "y"), "1") | dict.fromkeys(("false", "f", "no", "n"), "0")
_KIND = pl.col("kind")
_POSITION = number_from_zero(pl.col("position")).add(0.5).floor().clip(upper_bound=DEEPEST).cast(pl.Int32)


class ClickLog:
    """One file of a click log, read as the events of single searches or as counts.

    Both kinds of row have `origin`, `query`, `doc` and `position`. The rows of one origin number their positions
    alike. Events add `search`, `kind` and `clicked`, and counts add `views` and `clicks`. A search's id is kept only
    as a hash.
    """

    def __init__(self, file: TextFile, number: int, click_actions: Collection[str], dropped: Dropped) -> None:
        self._file, self._number, self._actions, self._dropped = file, number, click_actions, dropped

    def frames(self) -> Iterator[pl.DataFrame]:
        if is_ubi(self._file):
            for rows in ubi_frames(self._file, self._actions, self._dropped):
                rows = rows.filter((_KIND >= SHOWN) | pl.col("search").is_not_null())
                yield self._events(rows.with_columns(clicked=_KIND == CLICKED))
            return
        table = LogTable(self._file, _CLICK_ROLES, _has_click_columns, _EXPECTED_LOG, self._dropped)
        for rows in table.frames():
            absent = (pl.lit(None, pl.String).alias(role) for role in _CLICK_ROLES if role not in table.roles)
            yield self._from_table(table, rows.with_columns(absent))

    def _from_table(self, table: LogTable, rows: pl.DataFrame) -> pl.DataFrame:
        roles = table.roles.keys()
        if "clicks" in roles:
            rows = rows.with_columns(pl.col("clicks").fill_null("0").str.to_lowercase().replace(_BOOLEANS))
            views = table.counts(rows, "views") if "views" in roles else pl.lit(1.0)
            rows = rows.with_columns(clicks=table.counts(rows, "clicks"), views=views, kind=pl.lit(SHOWN, pl.Int8))
            unreadable = pl.col("clicks").is_null() | pl.col("views").is_null()
            faults = {"rows whose clicks or impressions cannot be read": unreadable}
            rows = self._dropped.without_faults(rows, self._file, faults)
        else:
            rows = self._by_action(rows)
        ids = [pl.col(role) for role in ("search", "session") if role in roles]
        if "views" in roles or "position" not in roles or not ids:
            if "views" not in roles and not ids and (rows["clicks"] > 1).any():
                raise self._file.error(None, "it counts clicks but not impressions. Add a column named impressions.")
            return self._counts(rows, has_positions="position" in roles, has_views="views" in roles)
        # A row that holds its own click needs no other file, and each file may number its sessions from 1.
        prefix = [pl.lit(str(self._number))] if "clicks" in roles else []
        search = pl.when(pl.coalesce(ids).is_not_null()).then(
            pl.concat_str(*prefix, *ids, separator="\0", ignore_nulls=True)
        )
        return self._events(rows.with_columns(search=search, clicked=pl.col("clicks") > 0))

    def _by_action(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Keep the rows whose action is a click or an impression, and give them `kind`, `clicks` and `views`."""
        action = pl.col("action").fill_null("").str.to_lowercase()
        is_click = action.is_in(list(self._actions))
        is_known = is_click | action.is_in(IMPRESSION_ACTIONS)
        self._dropped.actions.update(rows.filter(~is_known)["action"].fill_null("").to_list())
        kind = pl.when(is_click).then(CLICKED).otherwise(SHOWN).cast(pl.Int8)
        return rows.filter(is_known).with_columns(kind=kind, clicks=is_click.cast(float), views=(~is_click).cast(float))

    def _events(self, rows: pl.DataFrame) -> pl.DataFrame:
        faults = {
            "events with no id of their search": pl.col("search").is_null(),
            "events with no document": (_KIND != ASKED) & (pl.col("doc").str.strip_chars().fill_null("") == ""),
            "impressions with no position": (_KIND == SHOWN) & _POSITION.is_null(),
        }
        rows = self._normalised(self._dropped.without_faults(rows, self._file, faults))
        origin = pl.when(_KIND != LISTED).then("origin")
        return rows.select(origin, "query", "doc", "position", pl.col("search").hash(), "kind", "clicked")

    def _counts(self, rows: pl.DataFrame, has_positions: bool, has_views: bool) -> pl.DataFrame:
        faults = {
            "rows with no query or no document": pl.col("query").is_null() | pl.col("doc").is_null(),
            "rows with no position": _POSITION.is_null() & has_positions,
        }
        rows = self._normalised(self._dropped.without_faults(rows, self._file, faults))
        clicks = pl.col("clicks") if has_views else pl.col("clicks").clip(upper_bound=1)
        return rows.group_by("origin", "query", "doc", "position").agg(pl.col("views").sum(), clicks.sum())

    def _normalised(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Fold the queries, parse the positions, and add the origin, which is the file and the application."""
        origin = (f"{self._number} " + pl.col("application").fill_null("")).hash()
        return rows.with_columns(folded_column(rows["query"]), origin=origin, position=_POSITION)


def _has_click_columns(roles: dict[str, int]) -> bool:
    return {"query", "doc"} <= roles.keys() and not roles.keys().isdisjoint(["clicks", "action"])
