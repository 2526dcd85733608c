"""Bounded, ordered work on threads."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from itertools import islice
from typing import TypeVar

T = TypeVar("T")
U = TypeVar("U")


def in_threads(work: Callable[[T], U], items: Iterable[T], workers: int, ahead: int = 0) -> Iterator[U]:
    """Results in order, and never far ahead of the caller, so memory stays flat.

    With `ahead`, so many more may be done while the first is still awaited.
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
    # Polars makes endless waits restart after SIGINT, which would put off Ctrl-C.
    while not future.done():
        wait([future], timeout=0.2)
    return future.result()


def batched(items: Iterable[T], size: int) -> Iterator[list[T]]:
    iterator = iter(items)
    while batch := list(islice(iterator, size)):
        yield batch


def spread(items: Sequence[T], most: int) -> list[T]:
    """A sample from the first item to the last, evenly apart."""
    if len(items) <= most:
        return list(items)
    return [items[place * (len(items) - 1) // (most - 1)] for place in range(most)]
