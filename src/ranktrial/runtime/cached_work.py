"""Cached, resumable work: look up what is stored, do the rest, and store each result as it comes.

Searches, rerankers, embeddings and judges all go through it. They differ in their keys and in their store.
"""

from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Any, Generic, Protocol, TypeVar

from ranktrial.runtime.threads import batched, in_threads

Q = TypeVar("Q")
T = TypeVar("T")


class Store(Protocol):
    """A place that keeps results by their keys, such as a cache or the notes of an unfinished job."""

    def get(self, keys: Sequence[str], shape: Any) -> Mapping[str, Any]: ...

    def put(self, entries: Mapping[str, Any]) -> None: ...


@dataclass(frozen=True)
class CachedWork(Generic[Q, T]):
    """A function of a batch of items, wrapped so that a stored result is not computed again."""

    do: Callable[[list[Q]], Sequence[T]]
    key: Callable[[Q], str | None]
    """Gives a hash of all that an item's result depends on, or None if the result must not be stored."""
    store: Store | None
    shape: Any
    """The type of a stored entry. An entry of another type is computed again."""
    encode: Callable[[T], Any] = lambda result: result
    decode: Callable[[Any], T] = lambda entry: entry
    batch: int = 1
    concurrency: int = 1
    """With 1, the work runs on the caller's thread, which a user's function may need."""
    ahead: int = 0
    """How many more batches may finish while a slow one is awaited."""

    def results(self, items: Sequence[Q]) -> Iterator[tuple[Q, T, bool]]:
        """Yield each item in order, with its result and whether that was stored already."""
        keyed = self._keyed(items)
        stored = self.store.get([key for key, _ in keyed if key], self.shape) if self.store else {}
        with closing(self._compute([(key, item) for key, item in keyed if key not in stored])) as fresh:
            for key, item in keyed:
                if key and key in stored:
                    yield item, self.decode(stored[key]), True
                else:
                    yield item, next(fresh), False

    def fresh_results(self, items: Sequence[Q]) -> Iterator[T]:
        """Yield each item's result in order, computed anew and stored in place of any earlier one."""
        return self._compute(self._keyed(items))

    def _keyed(self, items: Sequence[Q]) -> list[tuple[str | None, Q]]:
        return [(self.key(item) if self.store else None, item) for item in items]

    def _compute(self, keyed: list[tuple[str | None, Q]]) -> Generator[T, None, None]:
        batches = batched(keyed, self.batch)
        if self.concurrency > 1:
            for results in in_threads(self._do_and_store, batches, self.concurrency, self.ahead):
                yield from results
        else:
            for batch in batches:
                yield from self._do_and_store(batch)

    def _do_and_store(self, batch: list[tuple[str | None, Q]]) -> Sequence[T]:
        # The worker's own thread stores them, so an earlier batch that is slow or fails cannot lose them.
        results = self.do([item for _, item in batch])
        entries = {key: self.encode(result) for (key, _), result in zip(batch, results, strict=True) if key}
        if self.store:
            self.store.put(entries)
        return results
