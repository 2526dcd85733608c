"""Many labels, stored in columns."""

from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ranktrial.core.ids import Ids, Ints

_CACHED_QUERIES = 8


class GradeColumns(Mapping[str, dict[str, float]]):
    """Many labels in columns, which read as {query: {document: grade}}.

    Query i owns the rows from `offsets[i]` to `offsets[i + 1]`, and has at least one.
    """

    def __init__(self, qids: list[str], offsets: Ints, docs: Ids, scale: list[float], codes: NDArray[Any]) -> None:
        """Give row i the grade `scale[codes[i]]`, so that equal grades share one Python object."""
        self.offsets, self.docs, self._codes = offsets, docs, codes
        self._scale = np.array(scale, object)
        self._numbers = {qid: number for number, qid in enumerate(qids)}
        self._grades_of = lru_cache(_CACHED_QUERIES)(self._read)

    def __reduce__(self) -> tuple[Any, ...]:
        return GradeColumns, (list(self), self.offsets, self.docs, self._scale.tolist(), self._codes)

    def __len__(self) -> int:
        return len(self._numbers)

    def __iter__(self) -> Iterator[str]:
        return iter(self._numbers)

    def __contains__(self, qid: object) -> bool:
        return qid in self._numbers

    def __getitem__(self, qid: str) -> dict[str, float]:
        return self._grades_of(self._numbers[qid])

    def best_grades(self) -> list[float]:
        """Return each query's highest grade, in the order of the queries."""
        return list(np.maximum.reduceat(self._scale.astype(float)[self._codes], self.offsets[:-1]).tolist())

    def _read(self, number: int) -> dict[str, float]:
        rows = slice(*self.offsets[number : number + 2].tolist())
        return dict(zip(self.docs.taken(rows).as_list(), self._scale[self._codes[rows]].tolist(), strict=True))
