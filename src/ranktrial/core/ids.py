"""A column of document ids."""

from collections.abc import Sequence
from itertools import chain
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
