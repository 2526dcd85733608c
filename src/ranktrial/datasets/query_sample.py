"""A query set drawn from a log, in proportion to traffic and without repeats."""

import random
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from ranktrial.core.ids import Floats
from ranktrial.core.records import Json
from ranktrial.errors import InputError, check_positive, counted, some_of
from ranktrial.formats.logs.dropped import Dropped
from ranktrial.formats.logs.log_files import log_files
from ranktrial.formats.logs.log_tables import folded_column
from ranktrial.formats.logs.query_logs import count_queries
from ranktrial.formats.logs.query_tables import QueryTables
from ranktrial.formats.text.query_keys import id_from_text
from ranktrial.formats.text.text_file import PathLike
from ranktrial.runtime.progress import Progress


@dataclass(frozen=True)
class QuerySample:
    rows: list[Json]
    """Each row has `id`, `text`, `count`, `traffic` and `segment`. The commonest query comes first."""
    searches: float
    distinct: int
    dropped: Dropped
    warnings: list[str]
    count_columns: list[str]

    def summary(self) -> str:
        source = f", by the column {some_of(dict.fromkeys(self.count_columns))}" if self.count_columns else ""
        return (
            f"Drew {len(self.rows):,} of {counted(self.distinct, 'distinct query', 'distinct queries')} "
            f"in {counted(round(self.searches), 'search', 'searches')}{source}."
        )


def sample_queries(
    logs: Sequence[PathLike], size: int, seed: int, progress: Progress, encoding: str | None
) -> QuerySample:
    """Draw `size` distinct queries from the logs, in proportion to their traffic."""
    check_positive("size", size)
    files = log_files(logs, encoding)
    dropped = Dropped(files)
    tables = QueryTables(dropped)
    with progress.task("Reading the log") as advance:
        spellings = count_queries(files, tables, dropped, advance)
    if not spellings.height:
        raise InputError(" ".join([f"{files[0].name} holds no query.", *dropped.warnings(), "Check the export."]))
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
    warnings = [*tables.warnings, *dropped.warnings()]
    return QuerySample(rows, float(counts.sum()), len(counts), dropped, warnings, tables.count_columns)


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
