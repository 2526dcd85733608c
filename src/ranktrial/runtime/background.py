"""One piece of work at a time, done while its caller goes on."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import Any, Self, TypeVar

from ranktrial.runtime.threads import awaited

T = TypeVar("T")


class Background:
    def __init__(self) -> None:
        self._pool = ThreadPoolExecutor(1)
        self._pending: Future[Any] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """The last piece is finished even after an error."""
        try:
            self.wait()
        finally:
            self._pool.shutdown(wait=False)

    def start(self, work: Callable[[], T]) -> Callable[[], T]:
        """What it gives waits for the result."""
        self.wait()
        self._pending = self._pool.submit(work)
        return partial(awaited, self._pending)

    def wait(self) -> None:
        """Raises what the work raised."""
        pending, self._pending = self._pending, None
        if pending is not None:
            awaited(pending)
