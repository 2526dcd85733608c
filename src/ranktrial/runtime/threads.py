"""Bounded, ordered work on threads."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from itertools import islice
from typing import TypeVar

T = TypeVar("T")
U = TypeVar("U")


def in_threads(work: Callable[[T], U], items: Iterable[T], workers: int, ahead: int = 0) -> Iterator[U]:
    """Yield the results in order, never running far ahead of the caller, so that memory stays flat.

    `ahead` is how many more items may be done while a slow one is awaited.
    """
    pool = ThreadPoolExecutor(workers)
    pending: deque[Future[U]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(work, item))
            while pending and (len(pending) > workers + ahead or pending[0].done()):
                yield awaited(pending.popleft())
        while pending:
            yield awaited(pending.popleft())
    finally:
        # After an error or Ctrl-C, nobody should wait for a request that is backing off.
        pool.shutdown(wait=False, cancel_futures=True)


def awaited(future: Future[U]) -> U:
    """Return a future's result, in a way that Ctrl-C can interrupt."""
    # Polars makes a wait with no timeout restart after SIGINT.
    while not future.done():
        wait([future], timeout=0.2)
    return future.result()


def batched(items: Iterable[T], size: int) -> Iterator[list[T]]:
    iterator = iter(items)
    while batch := list(islice(iterator, size)):
        yield batch


def spread(items: Sequence[T], most: int) -> list[T]:
    """Return an evenly spaced sample that includes the first item and the last."""
    if len(items) <= most:
        return list(items)
    return [items[step * (len(items) - 1) // (most - 1)] for step in range(most)]
