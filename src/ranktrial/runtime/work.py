"""Long work: reporting its progress, timing it, running it on threads, and sharing it among the jobs of a command."""

import threading
import time
from collections import deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from contextvars import copy_context
from itertools import islice
from typing import Any, Self, TypeVar

from ranktrial.core.warnings import collecting, warn, warnings_among

T = TypeVar("T")
U = TypeVar("U")
Advance = Callable[[int], None]


class Progress:
    """A receiver of progress reports that shows nothing. The command line passes in a subclass that prints them."""

    def note(self, message: str) -> None:
        """Report in one line what is happening."""

    @contextmanager
    def task(self, label: str, total: int | None = None, done: int = 0) -> Iterator[Advance]:
        """Show a bar, or a spinner if the total is unknown, and yield a function that advances it."""
        yield lambda steps: None

    @contextmanager
    def noting_warnings(self) -> Iterator[list[str]]:
        """Report the block's warnings as soon as it ends, as well as with the result, which may be long in coming."""
        with collecting() as warnings:
            yield warnings
        for warning in warnings_among(warnings):
            self.note(f"warning: {warning}")
        warn(*warnings)


class Stopwatch:
    """A record of the seconds that each stage of some work took."""

    def __init__(self) -> None:
        self.seconds: dict[str, float] = {}
        self._last = time.perf_counter()

    def lap(self, stage: str) -> None:
        """Record the time since the previous lap under the name of the stage that just ended."""
        now = time.perf_counter()
        self.seconds[stage], self._last = now - self._last, now


def in_threads(work: Callable[[T], U], items: Iterable[T], workers: int, ahead: int = 0) -> Iterator[U]:
    """Yield the results in order, never running far ahead of the caller, so that memory stays flat.

    `ahead` is how many more items may be done while a slow one is awaited. The work's warnings go to the collector
    of whoever asks for the results.
    """
    pool = ThreadPoolExecutor(workers)
    pending: deque[Future[U]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(copy_context().run, work, item))
            while pending and (len(pending) > workers + ahead or pending[0].done()):
                yield awaited(pending.popleft())
        while pending:
            yield awaited(pending.popleft())
    finally:
        # After an error or Ctrl-C, nobody should wait for a request that is backing off.
        pool.shutdown(wait=False, cancel_futures=True)


def started(work: Callable[[], U]) -> Future[U]:
    """Start some work on a thread of its own, which the command does not wait for if it fails meanwhile."""
    future, context = Future[U](), copy_context()

    def run() -> None:
        try:
            future.set_result(context.run(work))
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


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


class Background:
    """Work that runs on other threads, a few pieces at a time, while the caller goes on."""

    def __init__(self, at_once: int) -> None:
        self._at_once = at_once
        self._pool = ThreadPoolExecutor(at_once)
        self._pending: deque[Future[None]] = deque()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """Wait for the work that was started, even after an error."""
        try:
            self.wait()
        finally:
            self._pool.shutdown(wait=False)

    def start(self, work: Callable[[], None]) -> None:
        self.wait(leaving=self._at_once - 1)
        self._pending.append(self._pool.submit(copy_context().run, work))

    def wait(self, leaving: int = 0) -> None:
        """Wait until at most `leaving` pieces of work are pending, and raise what the work raised."""
        while len(self._pending) > leaving:
            awaited(self._pending.popleft())


_KEPT_PER_KIND = 4


class SharedWork:
    """The results and open resources that the jobs of one command share. A copy in another process starts empty."""

    def __init__(self, started: float | None = None) -> None:
        self.started = started or time.time()
        self._kept: dict[str, dict[Hashable, tuple[Any, list[str]]]] = {}
        self._holding: ExitStack | None = None
        self._held: dict[Hashable, Any] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return SharedWork, (self.started,)

    def once(self, kind: str, key: Hashable, work: Callable[[], T]) -> T:
        """Return the remembered result for this key, or else do the work and remember its result.

        Each caller gets the work's warnings. Only the most recent few results of each kind are kept, since each may be
        as large as a dataset.
        """
        kept = self._kept.setdefault(kind, {})
        result: T
        if key in kept:
            result, warnings = kept.pop(key)
        else:
            with collecting() as warnings:
                result = work()
        kept[key] = result, warnings
        warn(*warnings)
        if len(kept) > _KEPT_PER_KIND:
            del kept[next(iter(kept))]
        return result

    @contextmanager
    def holding(self) -> Iterator[None]:
        """Keep whatever jobs open through `opened` open until this block ends."""
        try:
            with ExitStack() as self._holding:
                yield
        finally:
            self._holding, self._held = None, {}

    def opened(self, key: Hashable, opening: Callable[[], AbstractContextManager[T]]) -> AbstractContextManager[T]:
        """Return a context for a resource. Within `holding`, the resource is opened only once for each key."""
        if self._holding is None:
            return opening()
        if key not in self._held:
            self._held[key] = self._holding.enter_context(opening())
        return nullcontext(self._held[key])
