"""A run: the ranked documents of many queries, with their ids and scores held in columns."""

from array import array
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import chain, filterfalse, pairwise
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    import polars as pl


Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Hashes = NDArray[np.uint64]
FEW = 40_000
"""Up to this many ids stay in a list."""


class Ids:
    """Document ids in a Polars column, or in a plain list when there are few.

    Both forms pay. With columns alone, importing Polars makes scoring a small run take 40% longer. With lists alone,
    scoring 7 million lines takes 80% longer.
    """

    def __init__(self, values: "list[str] | pl.Series") -> None:
        self._values = values
        if isinstance(values, list) and len(values) > FEW:
            self._values = self.column()

    @classmethod
    def joined(cls, parts: Sequence["Ids"]) -> "Ids":
        if not any(part.is_column for part in parts):
            return cls(list(chain.from_iterable(part._values for part in parts)))
        import polars as pl

        return cls(pl.concat([part.column() for part in parts]))

    def __reduce__(self) -> tuple[Any, ...]:
        """Pack a list with MessagePack, because pickle is slow with many short strings."""
        if isinstance(self._values, list):
            return _unpacked, (msgspec.msgpack.encode(self._values),)
        return Ids, (self._values,)

    def __len__(self) -> int:
        return len(self._values)

    @property
    def is_column(self) -> bool:
        return not isinstance(self._values, list)

    def column(self) -> "pl.Series":
        import polars as pl

        return pl.Series(self._values, dtype=pl.String) if isinstance(self._values, list) else self._values

    def as_list(self) -> list[str]:
        return self._values if isinstance(self._values, list) else self._values.to_list()

    def at(self, rows: Ints) -> list[str]:
        """Return the ids at these rows as a list."""
        if isinstance(self._values, list):
            return [self._values[row] for row in rows.tolist()]
        return self._values.gather(rows).to_list()

    def taken(self, rows: Ints | slice) -> "Ids":
        """Return the ids at these rows as new `Ids`."""
        if isinstance(rows, slice):
            return Ids(self._values[rows])
        return Ids(self.at(rows) if isinstance(self._values, list) else self._values.gather(rows))

    def not_ascii(self) -> set[str]:
        if isinstance(self._values, list):
            return set(filterfalse(str.isascii, self._values))
        return set(self._values.filter(self._values.str.len_bytes() != self._values.str.len_chars()).unique())

    def hashes_under(self, qids: Sequence[str], lengths: Ints) -> Hashes:
        """Return a hash of each row's query and document, where query i owns `lengths[i]` rows.

        The hashes are valid only in this process, and those of a list differ from those of a column.
        """
        hashes: Hashes = np.repeat(_hashed(qids) * np.uint64(0x9E3779B97F4A7C15), lengths)
        hashes += _hashed(self._values) if isinstance(self._values, list) else self._values.hash().to_numpy()
        return hashes

    def descending_within(self, groups: Ints, rows: Ints) -> Ints:
        """Sort the rows by group, and then by id descending. Code points sort as trec_eval's UTF-8 bytes do."""
        if isinstance(self._values, list) or len(rows) < 500:
            keys = sorted(zip((-groups).tolist(), self.at(rows), rows.tolist(), strict=True), reverse=True)
            return np.array([row for _, _, row in keys], int)
        import polars as pl

        frame = pl.DataFrame({"group": groups, "id": self._values.gather(rows), "row": rows})
        return frame.sort("group", "id", descending=[False, True])["row"].to_numpy()


def _unpacked(packed: bytes) -> Ids:
    return Ids(msgspec.msgpack.decode(packed))


def offsets_of(lengths: Ints) -> Ints:
    """Return the row at which each group starts, followed by the total number of rows."""
    return np.concatenate([[0], lengths.cumsum()])


def repeated_rows(hashes: Hashes) -> Ints:
    """Return the rows whose hash occurs more than once. A few may be collisions, so the caller checks them."""
    in_order = np.sort(hashes)
    repeated = in_order[1:][in_order[1:] == in_order[:-1]]
    return np.flatnonzero(np.isin(hashes, repeated)) if len(repeated) else np.zeros(0, int)


def _hashed(texts: Sequence[str]) -> Hashes:
    return np.fromiter(map(hash, texts), np.int64, len(texts)).view(np.uint64)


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

    def in_float32(self) -> "Run":
        """Return the run with its scores rounded to 32 bits. That makes some of them tie, and reverses none."""
        with np.errstate(over="ignore"):
            return Run(self.qids, self.offsets, self.docs, self.scores.astype(np.float32).astype(float))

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
    return [doc for doc, _ in hits], array("d", [score for _, score in hits])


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
