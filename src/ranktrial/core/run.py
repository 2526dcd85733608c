"""A run: the ranked documents of some queries, whichever search, file or fusion ranked them."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from ranktrial.core.ids import Floats, Hashes, Ids, Ints, offsets_of

Hit = tuple[str, float]
_HITS_AT_ONCE = 100_000


class Run:
    """Ranked documents for some queries, in columns.

    Query i owns rows `offsets[i]` to `offsets[i + 1]`, whose scores never rise. Equal scores rank
    by id descending, as in trec_eval; rows inside a tie may lie in any order, because most ties
    never matter and comparing their ids is the slowest part of scoring.
    """

    def __init__(self, qids: list[str], offsets: Ints, docs: Ids, scores: Floats) -> None:
        self.qids = qids
        self.offsets = offsets
        self.docs = docs
        self.scores = scores
        self.lengths: Ints = np.diff(offsets)

    def __reduce__(self) -> tuple[Any, ...]:
        """Leave out the cached hashes, because Python salts them anew in each process."""
        return type(self), (self.qids, self.offsets, self.docs, self.scores)

    @cached_property
    def hashes(self) -> Hashes:
        """Return a hash of each row's query and document."""
        return self.docs.hashes_under(self.qids, self.lengths)

    @classmethod
    def from_hits(cls, hits: Mapping[str, Iterable[Hit]]) -> "Run":
        """Build a run from hits in any order. A query with no hits stays in the run, since it was asked."""
        docs: list[str] = []
        scores: list[float] = []
        offsets = [0]
        for ranking in hits.values():
            ordered = sorted(ranking, key=lambda hit: -hit[1])
            docs += [doc for doc, _ in ordered]
            scores += [score for _, score in ordered]
            offsets.append(len(docs))
        return cls(list(hits), np.array(offsets), Ids(docs), np.array(scores, float))

    @classmethod
    def joined(cls, parts: Sequence["Run"]) -> "Run":
        """Join runs over different queries into one."""
        return cls(
            [qid for part in parts for qid in part.qids],
            np.concatenate([[0], *(part.lengths for part in parts)]).cumsum(),
            Ids.joined([part.docs for part in parts]),
            np.concatenate([part.scores for part in parts]),
        )

    def in_blocks(self, queries: int = 200) -> Iterator["Run"]:
        """Yield the run a few queries at a time, for work that would need too much memory on all of it."""
        for first in range(0, len(self.qids), queries):
            offsets = self.offsets[first : first + queries + 1]
            rows = slice(int(offsets[0]), int(offsets[-1]))
            yield Run(
                self.qids[first : first + queries], offsets - offsets[0], self.docs.taken(rows), self.scores[rows]
            )

    def of_queries(self, qids: Iterable[str]) -> "Run":
        """Return the run for these queries only, in their order. Those that it lacks are skipped."""
        present = [qid for qid in qids if qid in self._numbers]
        numbers = np.array([self._numbers[qid] for qid in present], int)
        lengths = self.lengths[numbers]
        rows = _ranges(self.offsets[numbers], lengths)
        return Run(present, offsets_of(lengths), self.docs.taken(rows), self.scores[rows])

    @cached_property
    def _numbers(self) -> dict[str, int]:
        return {qid: number for number, qid in enumerate(self.qids)}

    def in_columns(self) -> "Run":
        """Return the run with its ids in a Polars column, however few they are."""
        return Run(self.qids, self.offsets, Ids(self.docs.column()), self.scores)

    def renamed(self, qids: Mapping[str, str]) -> "Run":
        return Run([qids.get(qid, qid) for qid in self.qids], self.offsets, self.docs, self.scores)

    def query_of(self, rows: Ints) -> Ints:
        """Return the number of the query that owns each row."""
        return np.searchsorted(self.offsets, rows, side="right") - 1

    def ranks_of(self, rows: Ints) -> Ints:
        """Return the 1-based rank of each row within its query."""
        slots, occupants = self._ties_around(rows)
        by_row = np.argsort(occupants)
        return _translate(rows, occupants[by_row], slots[by_row]) - self.offsets[self.query_of(rows)] + 1

    def hits(self, depth: int | None = None) -> dict[str, list[Hit]]:
        """Return each query's first `depth` hits, best first."""
        rows, lengths = self._first_rows(depth)
        flat = list(zip(self.docs.at(rows), self.scores[rows].tolist(), strict=True))
        bounds = pairwise(offsets_of(lengths).tolist())
        return {qid: flat[start:end] for qid, (start, end) in zip(self.qids, bounds, strict=True)}

    def cut(self, depth: int | None) -> "Run":
        """Return a run of each query's first `depth` hits, in which even tied rows lie in their ranked order."""
        rows, lengths = self._first_rows(depth)
        return Run(self.qids, offsets_of(lengths), self.docs.taken(rows), self.scores[rows])

    def ranked_ids(self, depth: int | None) -> dict[str, Ids]:
        """Return the ids of each query's first `depth` hits, best first."""
        cut = self.cut(depth)
        bounds = pairwise(cut.offsets.tolist())
        return {qid: cut.docs.taken(slice(start, end)) for qid, (start, end) in zip(self.qids, bounds, strict=True)}

    def without(self, excluded: Mapping[str, Collection[str]]) -> "Run":
        """Return the run without the documents that are excluded for each query."""
        kept = {}
        for qid, hits in self.hits().items():
            unwanted = excluded.get(qid, ())
            kept[qid] = [(doc, score) for doc, score in hits if doc not in unwanted]
        return Run.from_hits(kept)

    def _first_rows(self, depth: int | None) -> tuple[Ints, Ints]:
        """Return the rows of each query's first hits, best first, and how many each query has."""
        lengths = self.lengths if depth is None else np.minimum(self.lengths, depth)
        wanted = _ranges(self.offsets[:-1], lengths)
        return _translate(wanted, *self._ties_around(wanted)), lengths

    def _ties_around(self, rows: Ints) -> tuple[Ints, Ints]:
        """Return the rows of every tie that holds one of `rows`, and for each the row that ranks there."""
        starts_tie = np.ones(len(self.scores) + 1, bool)
        np.not_equal(self.scores[1:], self.scores[:-1], out=starts_tie[1:-1])
        starts_tie[self.offsets] = True
        tied = rows[~(starts_tie[rows] & starts_tie[rows + 1])]
        if not len(tied):
            return tied, tied
        starts = np.flatnonzero(starts_tie)
        groups = np.sort(np.searchsorted(starts, tied, side="right") - 1)
        groups = groups[np.diff(groups, prepend=-1) > 0]  # np.unique would import numpy.ma, which is slow.
        sizes = starts[groups + 1] - starts[groups]
        slots = _ranges(starts[groups], sizes)
        return slots, self.docs.descending_within(np.repeat(groups, sizes), slots)


def ids_and_scores(hits: Sequence[Hit]) -> tuple[list[str], Sequence[float]]:
    return [doc for doc, _ in hits], tuple(score for _, score in hits)


def queries_at_once(queries: int, hits: int) -> int:
    """Return how many queries to take at a time so that a block has about 100,000 hits."""
    return max(1, queries * _HITS_AT_ONCE // max(1, hits))


def _ranges(starts: Ints, lengths: Ints) -> Ints:
    """Return `range(start, start + length)` for each pair, end to end."""
    rows: Ints = np.repeat(starts - (lengths.cumsum() - lengths), lengths) + np.arange(lengths.sum())
    return rows


def _translate(rows: Ints, sorted_keys: Ints, values: Ints) -> Ints:
    """Replace each row that is among the keys by that key's value, and leave the others as they are."""
    if not len(sorted_keys):
        return rows
    found = np.minimum(np.searchsorted(sorted_keys, rows), len(sorted_keys) - 1)
    return np.where(sorted_keys[found] == rows, values[found], rows)
