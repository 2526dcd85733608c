"""Parsed lines of a run, in columns and in the file's order."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import TYPE_CHECKING, Any

import numpy as np

from ranktrial.core.ids import Floats, Ids, Ints, offsets_of

if TYPE_CHECKING:
    import polars as pl

NUMERIC_ROLES = ("rank", "score")


@dataclass(frozen=True)
class ParsedHits:
    """The hits of a run as its file lists them, in columns. A group is consecutive hits of one query."""

    qids: list[str]
    """The query of each group, so a query that reappears later in the file is listed again."""
    lengths: Ints
    docs: Ids
    lines: Ints
    numbers: dict[str, Floats]
    """The column `rank`, the column `score`, or both."""

    @classmethod
    def from_rows(cls, rows: Sequence[tuple[Any, ...]], numeric: Sequence[str]) -> "ParsedHits":
        """Take the hits from rows of a line number, a query id, a document id and the `numeric` columns."""
        groups = [(qid, sum(1 for _ in group)) for qid, group in groupby(row[1] for row in rows)]
        return cls(
            [qid for qid, _ in groups],
            np.array([length for _, length in groups], int),
            Ids([row[2] for row in rows]),
            np.array([row[0] for row in rows], int),
            {name: np.array([row[at] for row in rows], float) for at, name in enumerate(numeric, 3)},
        )

    @classmethod
    def from_frame(cls, frame: "pl.DataFrame") -> "ParsedHits":
        """Take the hits from the columns `qid`, `doc` and `line`, and from `rank` and `score` where they exist."""
        groups = frame["qid"].rle().struct.unnest()
        return cls(
            groups["value"].to_list(),
            groups["len"].to_numpy().astype(int),
            Ids(frame["doc"].rechunk()),
            frame["line"].to_numpy(),
            {role: frame[role].cast(float).to_numpy() for role in NUMERIC_ROLES if role in frame.columns},
        )

    def to_frame(self) -> "pl.DataFrame":
        import polars as pl

        qids = pl.Series(self.qids, dtype=pl.String).gather(self.group_of_rows())
        return pl.DataFrame({"qid": qids, "doc": self.docs.column(), "line": self.lines, **self.numbers})

    @classmethod
    def joined(cls, parts: Sequence["ParsedHits"]) -> "ParsedHits":
        return cls(
            [qid for part in parts for qid in part.qids],
            np.concatenate([part.lengths for part in parts]),
            Ids.joined([part.docs for part in parts]),
            np.concatenate([part.lines for part in parts]),
            {name: np.concatenate([part.numbers[name] for part in parts]) for name in parts[0].numbers},
        )

    def offsets(self) -> Ints:
        return offsets_of(self.lengths)

    def group_of_rows(self) -> Ints:
        return np.repeat(np.arange(len(self.qids)), self.lengths)

    def groups(self, first: int, end: int) -> "ParsedHits":
        """Return the groups from number `first` up to, but not including, number `end`."""
        offsets = self.offsets()
        return self._selected(
            self.qids[first:end], self.lengths[first:end], slice(int(offsets[first]), int(offsets[end]))
        )

    def sorted_by(self, *keys: Floats) -> "ParsedHits":
        """Sort the hits of each group by the first key, and break ties by the next."""
        return self._selected(self.qids, self.lengths, np.lexsort((*reversed(keys), self.group_of_rows())))

    def regrouped(self) -> "ParsedHits":
        """Return the hits with one group for each query, in the order in which the queries first appear."""
        qids = list(dict.fromkeys(self.qids))
        if qids == self.qids:
            return self
        number_of = {qid: number for number, qid in enumerate(qids)}
        numbers = np.repeat(np.array([number_of[qid] for qid in self.qids], int), self.lengths)
        return self._selected(qids, np.bincount(numbers), np.argsort(numbers, kind="stable"))

    def _selected(self, qids: list[str], lengths: Ints, rows: Ints | slice) -> "ParsedHits":
        numbers = {name: values[rows] for name, values in self.numbers.items()}
        return ParsedHits(qids, lengths, self.docs.taken(rows), self.lines[rows], numbers)
