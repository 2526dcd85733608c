"""Deadlines for whole replies. A socket's timeout restarts with each byte, so it never ends a reply that drips."""

import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, cast

from urllib3 import HTTPResponse
from urllib3.connection import HTTPConnection

_TICK_SECONDS = 0.05


@dataclass(eq=False)
class _Deadline:
    due: float
    hang_up: Callable[[], object]
    passed: bool = False


class _Watchdog:
    """One thread that watches all deadlines, and ends when there are none."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._watched: set[_Deadline] = set()
        self._thread: threading.Thread | None = None

    def add(self, watched: _Deadline) -> None:
        with self._lock:
            self._watched.add(watched)
            if self._thread is None or not self._thread.is_alive():
                self._thread = threading.Thread(target=self._watch, daemon=True)
                self._thread.start()

    def remove(self, watched: _Deadline) -> None:
        with self._lock:
            self._watched.discard(watched)

    def _watch(self) -> None:
        while not threading.Event().wait(_TICK_SECONDS):
            with self._lock:
                if not self._watched:
                    self._thread = None
                    return
                overdue = [watched for watched in self._watched if watched.due <= time.monotonic()]
                for watched in overdue:
                    self._watched.remove(watched)
                    watched.passed = True
                    with suppress(OSError, ValueError, RuntimeError):  # The reply ended just now.
                        watched.hang_up()


_WATCHDOG = _Watchdog()


@contextmanager
def deadline(seconds: float, hang_up: Callable[[], object]) -> Iterator[None]:
    """Raise TimeoutError if the block takes too long. Another thread calls `hang_up`, which must end its read."""
    watched = _Deadline(time.monotonic() + seconds, hang_up)
    _WATCHDOG.add(watched)
    try:
        yield
    except Exception:
        if not watched.passed:
            raise
    finally:
        _WATCHDOG.remove(watched)
    if watched.passed:
        raise TimeoutError


class _DeadlineConnection(HTTPConnection):
    def getresponse(self) -> HTTPResponse:  # type: ignore[override]
        # Shutting down the plain socket leaves the TLS state to the thread that reads.
        with deadline(cast(float, self.timeout), partial(socket.socket.shutdown, self.sock, socket.SHUT_RDWR)):
            return super().getresponse()


def bound_replies(pool: Any) -> None:
    """Make the timeout of a urllib3 pool cover all of a reply's headers, and its body too if that is preloaded."""
    connection = pool.ConnectionCls
    if not issubclass(connection, _DeadlineConnection):
        pool.ConnectionCls = type(connection.__name__, (_DeadlineConnection, connection), {})
