"""Work that is done while its caller goes on."""

from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Self

from ranktrial.runtime.threads import awaited


class Background:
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
        self._pending.append(self._pool.submit(work))

    def wait(self, leaving: int = 0) -> None:
        """Wait until at most `leaving` pieces of work are pending, and raise what the work raised."""
        while len(self._pending) > leaving:
            awaited(self._pending.popleft())
