"""Parsed hits to a Run: group them by query, order them, and refuse repeats."""

from collections.abc import Callable

import numpy as np
import polars as pl

from ranktrial.errors import InputError
from ranktrial.model import Floats, Ints, Run


class RunBuilder:
    """`hits` have the columns line, qid, doc, and rank or score or both. Safe to share between threads."""

    def __init__(self, order: str, error: Callable[[int | None, str], InputError], unit: str = "line") -> None:
        self._order = order
        self._error = error
        self._unit = unit
        self._contradicted: set[str] = set()
        self._ranks_start_low = False
        self._ranks_only = False

    @property
    def warnings(self) -> list[str]:
        if self._contradicted:
            used = "Scores decide, as in trec_eval; --order rank uses the ranks"
            used = used if self._order == "score" else "The ranks decide, as asked"
            return [f"The rank column contradicts the scores, as for query '{min(self._contradicted)}'. {used}."]
        if self._ranks_only and not self._ranks_start_low:
            return ["The third column was read as ranks, but none is 0 or 1. For scores, add a header 'qid doc score'."]
        return []

    def build(self, hits: pl.DataFrame) -> Run:
        groups = hits["qid"].rle().struct.unnest()
        if groups["value"].n_unique() < len(groups):
            hits = hits.sort(pl.col("line").min().over("qid"), maintain_order=True)
            groups = hits["qid"].rle().struct.unnest()
        qids = groups["value"].to_list()
        offsets = np.concatenate([[0], groups["len"].to_numpy().cumsum(dtype=np.int64)])
        if "score" in hits.columns:
            hits = self._by_score(hits, offsets)
        if "rank" in hits.columns and (self._order == "rank" or "score" not in hits.columns):
            hits = self._by_rank(hits, offsets)
        elif self._order == "rank":
            raise self._error(None, "there is no rank column to order by. Leave out --order rank.")
        run = Run(qids, offsets, hits["doc"], hits["score"].to_numpy())
        in_order = np.sort(run.hashes)
        if (in_order[1:] == in_order[:-1]).any():
            self._refuse_repeats(hits, "doc", "lists the document", "Keep one of them.")
        return run

    def _by_score(self, hits: pl.DataFrame, offsets: Ints) -> pl.DataFrame:
        keys = [key for key in ("score", "rank") if key in hits.columns]
        rises = len(_rises(hits["score"].to_numpy(), offsets))
        if rises or ("rank" in keys and len(_rises(-hits["rank"].to_numpy(), offsets))):
            hits = hits.sort(_query_numbers(offsets), *keys, descending=[False, *(key == "score" for key in keys)])
            if "rank" in keys and len(falls := _rises(-hits["rank"].to_numpy(), offsets)):
                self._contradicted.add(hits["qid"][int(falls[0])])
        return hits

    def _by_rank(self, hits: pl.DataFrame, offsets: Ints) -> pl.DataFrame:
        if len(_rises(-hits["rank"].to_numpy(), offsets)):
            hits = hits.sort(_query_numbers(offsets), "rank")
        ranks = hits["rank"].to_numpy()
        mend = "Renumber them, or order by score."
        if "score" not in hits.columns:
            mend = "If these are labels, the run and the qrels are swapped; for scores, add a header 'qid doc score'."
            self._ranks_only = True
            if ranks.min() <= 1:
                self._ranks_start_low = True
            if len(odd := np.flatnonzero((ranks < 0) | (ranks != np.floor(ranks)))):
                row = hits.row(int(odd[0]), named=True)
                raise self._error(row["line"], f"the rank {row['rank']:g} is not a whole number from 0 up. {mend}")
        if not np.isin(np.flatnonzero(ranks[1:] == ranks[:-1]) + 1, offsets).all():
            self._refuse_repeats(hits, "rank", "has the rank", mend)
        return hits.with_columns(score=-pl.col("rank"))

    def _refuse_repeats(self, hits: pl.DataFrame, column: str, has: str, mend: str) -> None:
        repeats = hits.filter(pl.struct("qid", column).is_duplicated()).sort("line")
        if repeats.is_empty():
            return  # Two hashes met by chance.
        qid, value = repeats["qid"][0], repeats[column][0]
        first, second = repeats.filter((pl.col("qid") == qid) & (pl.col(column) == value))["line"][:2]
        shown = f"{value:g}" if column == "rank" else repr(value)
        raise self._error(second, f"query {qid!r} {has} {shown} twice, here and on {self._unit} {first}. {mend}")


def _rises(values: Floats, offsets: Ints) -> Ints:
    """The rows whose value is above that of the row before, within a query."""
    rising = values[1:] > values[:-1]
    rising[offsets[1:-1] - 1] = False
    return np.flatnonzero(rising) + 1


def _query_numbers(offsets: Ints) -> pl.Expr:
    return pl.lit(pl.Series("query", np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))))
