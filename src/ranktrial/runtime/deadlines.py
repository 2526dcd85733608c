"""A socket's timeout starts anew with each byte, so a reply that drips needs a clock of its own."""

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
    """One thread for all deadlines, since starting a timer takes longer than a quick request. It ends when idle."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._watched: set[_Deadline] = set()
        self._thread: threading.Thread | None = None

    def add(self, one: _Deadline) -> None:
        with self._lock:
            self._watched.add(one)
            if self._thread is None or not self._thread.is_alive():
                self._thread = threading.Thread(target=self._watch, daemon=True)
                self._thread.start()

    def remove(self, one: _Deadline) -> None:
        with self._lock:
            self._watched.discard(one)

    def _watch(self) -> None:
        while not threading.Event().wait(_TICK_SECONDS):
            with self._lock:
                if not self._watched:
                    self._thread = None
                    return
                for one in [one for one in self._watched if one.due <= time.monotonic()]:
                    self._watched.remove(one)
                    one.passed = True
                    with suppress(OSError, ValueError, RuntimeError):  # The reply ended just now.
                        one.hang_up()


_WATCHDOG = _Watchdog()


@contextmanager
def deadline(seconds: float, hang_up: Callable[[], object]) -> Iterator[None]:
    """`hang_up` is called from another thread, and must end the block's read. The block then raises TimeoutError."""
    _WATCHDOG.add(one := _Deadline(time.monotonic() + seconds, hang_up))
    try:
        yield
    except Exception:
        if not one.passed:
            raise
    finally:
        _WATCHDOG.remove(one)
    if one.passed:
        raise TimeoutError


class _ReplyInTime(HTTPConnection):
    def getresponse(self) -> HTTPResponse:  # type: ignore[override]
        """The plain socket's shutdown leaves the TLS state to the reading thread."""
        with deadline(cast(float, self.timeout), partial(socket.socket.shutdown, self.sock, socket.SHUT_RDWR)):
            return super().getresponse()


def bound_replies(pool: Any) -> None:
    """The timeout of a urllib3 pool then holds for all of a reply's headers, and for its body if that is preloaded."""
    if not issubclass(pool.ConnectionCls, _ReplyInTime):
        pool.ConnectionCls = type(pool.ConnectionCls.__name__, (_ReplyInTime, pool.ConnectionCls), {})
