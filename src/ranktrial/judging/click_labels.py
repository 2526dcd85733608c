"""Labels from clicks, by a model that allows for people looking at the first hits most."""

import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import polars as pl

from ranktrial.core.labels import CLICKS
from ranktrial.errors import InputError, counted, did_you_mean
from ranktrial.formats.logs.dropped import Dropped
from ranktrial.formats.logs.log_files import log_files
from ranktrial.formats.logs.ubi import CLICK_ACTIONS
from ranktrial.formats.text.query_keys import id_from_text
from ranktrial.formats.text.text_file import PathLike
from ranktrial.judging.impressions import NO_RANK, Impressions
from ranktrial.runtime.progress import Progress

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
def labelled_clicks(
    logs: Sequence[PathLike], settings: ClickSettings, progress: Progress, encoding: str | None
) -> Iterator["ClickLabeller"]:
    """Read the logs and give their labeller, whose temporary files last until the context ends."""
    files = log_files(logs, encoding)
    dropped = Dropped(files)
    with ExitStack() as resources:
        impressions = Impressions(resources, dropped)
        impressions.read(files, settings.actions, progress)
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
        self._unranked = float(ranks.filter(rank=NO_RANK)["views"].sum())
        self.model = settings.model or (COEC if impressions.counted_views > self._unranked else SDBN)
        default_grade = min(1.0, self._clicks / seen) if self.model == SDBN else 1.0
        self.prior_grade = default_grade if settings.prior_grade is None else settings.prior_grade
        self.prior_weight = _PRIOR_WEIGHTS[self.model] if settings.prior_weight is None else settings.prior_weight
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
            # The prior alone would call whatever was shown for them relevant.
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
            reason=pl.format(
                "clicked {} of {} times {}", clicks, views, pl.lit("seen" if self.model == SDBN else "shown")
            ),
        )
        return rows.sort("query", "label", "doc_id", descending=[False, True, False])

    @property
    def _has_prior(self) -> bool:
        return self.prior_grade * self.prior_weight > 0

    def _no_labels_error(self, cause: str, fix: str) -> InputError:
        return InputError(" ".join([cause, *self.dropped.warnings(), *self.dropped.notes(), fix]))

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

    def warnings(self) -> list[str]:
        """Return the warnings about the log and the model. Call it after the frames have been read."""
        found, impressions = self.dropped.warnings(), self._impressions
        if self._unranked:
            found.append("Counts with no position cannot be corrected for it, so their labels favour the first hits.")
        elif self.model == SDBN and impressions.counted_views:
            found.append(
                "Counts do not tell a search's last click, so SDBN took every impression as seen, which favours the "
                "first hits. Use --model coec, or give the id of each search."
            )
        if impressions.repeats > self._views:
            found.append("Most events repeat another of their search, and count once. Is each search's id its own?")
        if self._has_prior:
            found.append(
                "The prior makes every label positive. nDCG needs no more, but for MRR, precision and recall set "
                f"--min-relevance or metrics.min_relevance to at least the prior grade, {self.prior_grade:.4g}."
            )
        return found
