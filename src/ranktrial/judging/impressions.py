"""From click logs to how often each document was shown, seen and clicked, at each rank for each query."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack

import polars as pl

from ranktrial.formats.logs.click_logs import DEEPEST, ClickLog
from ranktrial.formats.logs.dropped import Dropped
from ranktrial.formats.logs.ubi import ASKED, CLICKED, LISTED, SHOWN
from ranktrial.formats.text.text_file import TextFile
from ranktrial.runtime.progress import Progress
from ranktrial.runtime.spill import Spill

NO_RANK = 0
_EVENT_KIND = pl.col("kind")
_TALLIES = pl.col("views", "seen", "clicks")


class Impressions:
    """How often each document was shown, seen and clicked, at each rank for each query.

    A search's events may lie anywhere in the logs, so they are grouped on disk: first by search, and then by query.
    """

    def __init__(self, resources: ExitStack, dropped: Dropped) -> None:
        self._events, self._counts = (resources.enter_context(Spill(key)) for key in ("search", "query"))
        self._pairs = resources.enter_context(Spill("query"))
        self._dropped = dropped
        self._from_zero: set[int] = set()
        self._by_rank: list[pl.DataFrame] = []
        self.searches = self.repeats = 0
        self.counted_views = 0.0
        """The number of impressions that came as counts, with no search behind them."""

    def read(self, files: Sequence[TextFile], click_actions: Collection[str], progress: Progress) -> None:
        with progress.task("Reading the log") as advance:
            for number, file in enumerate(files):
                for rows in ClickLog(file, number, click_actions, self._dropped).frames():
                    self._from_zero.update(rows.filter(position=0)["origin"].unique())
                    (self._events if "search" in rows.columns else self._counts).add(rows)
                    advance(rows.height)
        with progress.task("Grouping by search"):
            for events in self._events.parts():
                self._add(self._hits_of_searches(self._with_texts(self._ranked(events))))
            for counts in self._counts.parts():
                self.counted_views += float(counts["views"].sum())
                self._add(self._ranked(counts).with_columns(pl.col("rank").fill_null(NO_RANK), seen="views"))

    def by_rank(self) -> pl.DataFrame:
        """Return `views`, `seen` and `clicks` for each `rank`, over the whole log."""
        empty = pl.DataFrame(schema={"rank": pl.Int32} | dict.fromkeys(("views", "seen", "clicks"), pl.Float64))
        return pl.concat([empty, *self._by_rank]).group_by("rank").sum()

    def by_query(self) -> Iterator[pl.DataFrame]:
        """Yield `views`, `seen` and `clicks` for each `query`, `doc` and `rank`, some whole queries at a time."""
        return self._pairs.parts()

    def _add(self, rows: pl.DataFrame) -> None:
        pairs = rows.group_by("query", "doc", "rank").agg(_TALLIES.cast(pl.Float64).sum())
        self._by_rank.append(pairs.group_by("rank").agg(_TALLIES.sum()))
        self._pairs.add(pairs)

    def _ranked(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Add ranks that start at 1. An origin that has a position 0 anywhere is taken to count from 0."""
        from_zero = pl.col("origin").is_in(pl.Series(list(self._from_zero), dtype=pl.UInt64).implode())
        return rows.with_columns(rank=pl.col("position") + from_zero.fill_null(False))

    def _with_texts(self, events: pl.DataFrame) -> pl.DataFrame:
        """Give each event with no query text that of its search, unless the search's id was used for several texts."""
        texts = events.select("search", "query").drop_nulls().unique().unique("search", keep="none")
        events = events.filter(_EVENT_KIND != ASKED).join(texts, on="search", how="left", suffix="_of_search")
        events = events.with_columns(query=pl.coalesce("query", "query_of_search").fill_null(""))
        self._dropped.note(
            "events whose query is empty or unknown", events.filter(_EVENT_KIND >= SHOWN, query="").height
        )
        return events.filter(pl.col("query") != "").with_columns(search=pl.struct("search", "query").hash())

    def _hits_of_searches(self, events: pl.DataFrame) -> pl.DataFrame:
        """Return a row for each document of each search. The response's hits stand in if no impression was logged."""
        events = events.filter((_EVENT_KIND != LISTED) | ~(_EVENT_KIND == SHOWN).any().over("search"))
        is_click = _EVENT_KIND == CLICKED
        hits = events.group_by("search", "doc").agg(
            pl.col("query").first(),
            # The rank of an impression wins over that of a click, which is pushed behind it for the minimum.
            rank=(pl.col("rank") + is_click.cast(pl.Int32) * 2 * DEEPEST).min() % (2 * DEEPEST),
            clicks=pl.col("clicked").any(),
            is_shown=(~is_click).any(),
            impression_events=(_EVENT_KIND == SHOWN).sum(),
            click_events=is_click.sum(),
        )
        repeats = sum(int((hits[name].clip(lower_bound=1) - 1).sum()) for name in ("impression_events", "click_events"))
        self.repeats += repeats
        self._dropped.note("repeats of an event within one search", repeats)
        usable = hits.filter(pl.col("is_shown").any().over("search"), pl.col("rank").is_not_null())
        self._dropped.note("clicks with no position, or no record of what was shown", hits.height - usable.height)
        self.searches += usable["search"].n_unique()
        last_click = pl.when("clicks").then("rank").max().over("search")
        return usable.with_columns(views=1, seen=(pl.col("rank") <= last_click).fill_null(False))
