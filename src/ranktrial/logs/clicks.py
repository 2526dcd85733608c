"""Labels from click logs, by models that allow for people looking at the first hits most."""

import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import polars as pl

from ranktrial.core.labels import CLICKS
from ranktrial.core.warnings import collecting, first_few, warn, warnings_so_far
from ranktrial.errors import InputError, counted, did_you_mean
from ranktrial.formats.cells import id_from_text
from ranktrial.formats.inputs import AS_IT_COMES, Reading
from ranktrial.formats.text_file import PathLike, TextFile
from ranktrial.logs.reading import (
    ASKED,
    CLICK_ACTIONS,
    CLICKED,
    IMPRESSION_ACTIONS,
    LISTED,
    SHARED_ROLES,
    SHOWN,
    Dropped,
    LogTable,
    folded_column,
    is_ubi,
    log_files,
    number_from_zero,
    ubi_frames,
)
from ranktrial.runtime.spill import Spill
from ranktrial.runtime.work import Progress

_DEEPEST = 1_000_000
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
_POSITION = number_from_zero(pl.col("position")).add(0.5).floor().clip(upper_bound=_DEEPEST).cast(pl.Int32)


def _missing_roles(table: LogTable) -> list[str]:
    needs = [("query",), ("doc",), ("clicks", "action")]
    return [roles[0] for roles in needs if not table.found.has(*roles)]


class _ClickLog:
    """One file of a click log, read as the events of single searches or as counts.

    Both kinds of row have `origin`, `query`, `doc` and `position`. The rows of one origin number their positions
    alike. Events add `search`, `kind` and `clicked`, and counts add `views` and `clicks`. A search's id is kept only
    as a hash.
    """

    def __init__(self, file: TextFile, number: int, settings: "ClickSettings", dropped: Dropped) -> None:
        self._file, self._number, self._dropped = file, number, dropped
        self._actions, self._columns = settings.actions, settings.reading.columns

    def frames(self) -> Iterator[pl.DataFrame]:
        if is_ubi(self._file, self._columns):
            for rows in ubi_frames(self._file, self._actions, self._dropped):
                rows = rows.filter((_KIND >= SHOWN) | pl.col("search").is_not_null())
                yield self._events(rows.with_columns(clicked=_KIND == CLICKED))
            return
        table = LogTable(self._file, _CLICK_ROLES, ["query", "doc"], self._columns, self._dropped)
        if _missing_roles(table):
            table.found.look_deeper(*_CLICK_ROLES)
        if missing := _missing_roles(table):
            raise table.refusal(missing, _EXPECTED_LOG)
        table.found.settled()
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


_NO_RANK = 0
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
        self._listed = self._unlisted = 0
        """How many events were on a document that their search's response listed, and how many were not."""
        self._rests_on_lists = False
        self.counted_views = 0.0
        """The number of impressions that came as counts, with no search behind them."""

    def read(self, files: Sequence[TextFile], settings: "ClickSettings", progress: Progress) -> None:
        with progress.task("Reading the log") as advance:
            for number, file in enumerate(files):
                for rows in _ClickLog(file, number, settings, self._dropped).frames():
                    self._from_zero.update(rows.filter(position=0)["origin"].unique())
                    (self._events if "search" in rows.columns else self._counts).add(rows)
                    advance(rows.height)
        with progress.task("Grouping by search"):
            for events in self._events.parts():
                self._add(self._hits_of_searches(self._with_texts(self._ranked(events))))
            for counts in self._counts.parts():
                self.counted_views += float(counts["views"].sum())
                self._add(self._ranked(counts).with_columns(pl.col("rank").fill_null(_NO_RANK), seen="views"))
        if self._rests_on_lists and 2 * self._unlisted > self._listed + self._unlisted:
            raise InputError(
                f"{self._unlisted:,} of {self._listed + self._unlisted:,} clicks and impressions are on documents that "
                "their search did not list, so query_response_hit_ids holds other ids. Unless a search sets "
                "object_id_field, UBI logs Lucene's numbers there. Set it, or log impressions and leave that field out."
            )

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
        events = events.filter(_KIND != ASKED).join(texts, on="search", how="left", suffix="_of_search")
        events = events.with_columns(query=pl.coalesce("query", "query_of_search").fill_null(""))
        self._dropped.note("events whose query is empty or unknown", events.filter(_KIND >= SHOWN, query="").height)
        return events.filter(pl.col("query") != "").with_columns(search=pl.struct("search", "query").hash())

    def _hold_against_lists(self, events: pl.DataFrame) -> None:
        lists = events.filter(kind=LISTED)
        checked = events.filter(_KIND >= SHOWN).join(lists, on="search", how="semi")
        listed = checked.join(lists, on=["search", "doc"], how="semi").height
        self._listed, self._unlisted = self._listed + listed, self._unlisted + checked.height - listed

    def _hits_of_searches(self, events: pl.DataFrame) -> pl.DataFrame:
        """Return a row for each document of each search. The response's hits stand in if no impression was logged."""
        self._hold_against_lists(events)
        events = events.filter((_KIND != LISTED) | ~(_KIND == SHOWN).any().over("search"))
        self._rests_on_lists |= events["kind"].eq(LISTED).any()
        is_click = _KIND == CLICKED
        hits = events.group_by("search", "doc").agg(
            pl.col("query").first(),
            # The rank of an impression wins over that of a click, which is pushed behind it for the minimum.
            rank=(pl.col("rank") + is_click.cast(pl.Int32) * 2 * _DEEPEST).min() % (2 * _DEEPEST),
            clicks=pl.col("clicked").any(),
            is_shown=(~is_click).any(),
            impression_events=(_KIND == SHOWN).sum(),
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


SDBN, COEC = "sdbn", "coec"
_PRIOR_WEIGHTS = {SDBN: 10.0, COEC: 2.0}
"""The default weight of the prior counts times seen for SDBN, and expected clicks for COEC."""


@dataclass(frozen=True)
class ClickSettings:
    """The choices for making labels from clicks. One that is None takes a default that suits the log."""

    model: str | None = None
    prior_grade: float | None = None
    prior_weight: float | None = None
    min_views: int = 1
    click_actions: Sequence[str] | str | None = None
    reading: Reading = AS_IT_COMES

    def __post_init__(self) -> None:
        if self.model not in (None, *_PRIOR_WEIGHTS):
            raise InputError(f"Unknown click model '{self.model}'. {did_you_mean(str(self.model), _PRIOR_WEIGHTS)}")
        for name, value in (("prior grade", self.prior_grade), ("prior weight", self.prior_weight)):
            if value is not None and not 0 <= value < math.inf:
                raise InputError(f"The {name} is {value}. Give a number of 0 or more.")
        if self.min_views < 0:
            raise InputError(f"The least number of views is {self.min_views}. Give 1 or more.")

    @property
    def actions(self) -> list[str]:
        named = [self.click_actions] if isinstance(self.click_actions, str) else self.click_actions
        return [action.lower() for action in named or CLICK_ACTIONS]


@contextmanager
def labelled_clicks(logs: Sequence[PathLike], settings: ClickSettings, progress: Progress) -> Iterator["ClickLabeller"]:
    """Read the logs and give their labeller, whose temporary files last until the context ends."""
    dropped = Dropped()
    with ExitStack() as resources:
        impressions = Impressions(resources, dropped)
        with collecting() as of_files:
            impressions.read(log_files(logs, settings.reading, lambda _: True), settings, progress)
        settings.reading.columns.check_all_found()
        warn(*first_few(of_files))
        dropped.warn_of_faults()
        yield ClickLabeller(impressions, settings, dropped)


class ClickLabeller:
    """A click model, for which a label is (prior grade x prior weight + clicks) / (prior weight + chances).

    For SDBN (Chapelle and Zhang 2009) a chance is a time seen: at or above the search's last click.
    For COEC (Zhang and Jones 2007) it is an expected click: the log's click rate at the rank shown.
    """

    def __init__(self, impressions: Impressions, settings: ClickSettings, dropped: Dropped) -> None:
        self._impressions, self._min_views, self.dropped = impressions, settings.min_views, dropped
        ranks = impressions.by_rank()
        self._views, seen, self._clicks = (float(ranks[name].sum()) for name in ("views", "seen", "clicks"))
        if not (self._clicks and self._views):
            raise self._no_labels_error(
                "The log has no click on a hit that was shown.", "--click-actions names other actions."
            )
        if self._clicks >= self._views:
            raise self._no_labels_error(
                "The log has only clicks, which would all get one label.",
                "Add the hits that were shown and passed over.",
            )
        self._unranked = float(ranks.filter(rank=_NO_RANK)["views"].sum())
        self.model = settings.model or COEC
        default_grade = min(1.0, self._clicks / seen) if self.model == SDBN else 1.0
        self.prior_grade = default_grade if settings.prior_grade is None else settings.prior_grade
        self.prior_weight = _PRIOR_WEIGHTS[self.model] if settings.prior_weight is None else settings.prior_weight
        self._has_prior = self.prior_grade * self.prior_weight > 0
        if self.model == SDBN and self.prior_grade > 1:
            raise InputError(f"The prior grade is {self.prior_grade:g}, and SDBN's grades end at 1. Give a click rate.")
        self._rates = ranks.select("rank", rate=(pl.col("clicks") / pl.col("views")).clip(0, 1).fill_nan(0))
        self._labels = self._queries = 0

    def frames(self) -> Iterator[pl.DataFrame]:
        """Yield the rows of a label file, some whole queries at a time. They can be read only once."""
        for part in self._impressions.by_query():
            pairs = self._kept(self._pairs(part))
            if pairs.height:
                self._labels += pairs.height
                self._queries += pairs["query"].n_unique()
                yield self._rows(pairs)
        if not self._labels:
            raise self._no_labels_error("No label is left.", "Lower --min-views, or give a longer log.")
        self._warn_of_bias()

    def _pairs(self, part: pl.DataFrame) -> pl.DataFrame:
        """Sum the clicks, views and chances of each pair of a query and a document."""
        views = pl.col("seen" if self.model == SDBN else "views")
        chances = views if self.model == SDBN else views * pl.col("rate")
        pairs = part.join(self._rates, on="rank").group_by("query", "doc")
        return pairs.agg(pl.col("clicks").sum(), views=views.sum(), chances=chances.sum())

    def _kept(self, pairs: pl.DataFrame) -> pl.DataFrame:
        """Return the pairs that have enough evidence for a label, and count the others as dropped."""
        views, clicks = pl.col("views"), pl.col("clicks")
        self.dropped.note("clicks beyond a pair's impressions", pairs.select((clicks - views).clip(0).sum()).item())
        pairs = pairs.with_columns(clicks=pl.min_horizontal(clicks, views))
        unseen = (
            "only where nobody clicked or looked further" if self.model == SDBN else "only at ranks that nobody clicks"
        )
        reasons = {
            f"pairs shown {unseen}": pl.col("chances") == 0,
            f"pairs with fewer than {self._min_views:,} views": views < self._min_views,
            # Nothing lies above the prior there, and a lack of clicks does not tell which hit is the worse.
            "pairs of queries with no click": (clicks.sum().over("query") == 0) & self._has_prior,
        }
        for reason, is_left_out in reasons.items():
            kept = pairs.remove(is_left_out)
            self.dropped.note(reason, pairs.height - kept.height)
            pairs = kept
        return pairs

    def _rows(self, pairs: pl.DataFrame) -> pl.DataFrame:
        texts = pairs["query"].unique()
        grade = (self.prior_grade * self.prior_weight + pl.col("clicks")) / (self.prior_weight + pl.col("chances"))
        clicks, views = (pl.col(name).round().cast(pl.Int64) for name in ("clicks", "views"))
        rows = pairs.select(
            qid=pl.col("query").replace(texts, pl.Series([id_from_text(text) for text in texts.to_list()])),
            query="query",
            doc_id="doc",
            label=grade.round(10),  # Further digits would depend on the order of a sum.
            source=pl.lit(f"{CLICKS}:{self.model}"),
            reason=pl.format("clicked {} of {} times " + ("seen" if self.model == SDBN else "shown"), clicks, views),
            prior_grade=pl.lit(round(self.prior_grade, 10) if self._has_prior else 0.0, pl.Float64),
        )
        return rows.sort("query", "label", "doc_id", descending=[False, True, False])

    def _no_labels_error(self, cause: str, fix: str) -> InputError:
        return InputError(" ".join([cause, *warnings_so_far(), *self.dropped.notes(), fix]))

    def summary(self) -> str:
        """Return a sentence about the labels. Call it after the frames have been read."""
        searches = self._impressions.searches
        prior = f"a prior grade of {self.prior_grade:.4g} and weight {self.prior_weight:g}"
        return (
            f"{counted(self._labels, 'label')} for {counted(self._queries, 'query', 'queries')} by "
            f"{self.model.upper()}, with {prior if self.prior_weight else 'no prior'}, from "
            f"{counted(round(self._clicks), 'click')} on {counted(round(self._views), 'impression')}"
            f"{' in ' + counted(searches, 'search', 'searches') if searches else ''}."
        )

    def _warn_of_bias(self) -> None:
        impressions = self._impressions
        if self._unranked:
            warn("Counts with no position cannot be corrected for it, so their labels favour the first hits.")
        elif self.model == SDBN and impressions.counted_views:
            warn(
                "Counts do not tell a search's last click, so SDBN took every impression as seen, which favours the "
                "first hits. Use --model coec, or give the id of each search."
            )
        if impressions.repeats > self._views:
            warn("Most events repeat another of their search, and count once. Is each search's id its own?")
