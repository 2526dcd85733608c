"""A socket's timeout starts anew with each byte, so a reply that drips needs a clock of its own."""

import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, cast

from urllib3 import HTTPResponse
from urllib3.connection import HTTPConnection


@contextmanager
def deadline(seconds: float, hang_up: Callable[[], object]) -> Iterator[None]:
    """`hang_up` is called from another thread, and must end the block's read. The block then raises TimeoutError."""
    late = threading.Event()

    def expire() -> None:
        late.set()
        with suppress(OSError, ValueError, RuntimeError):  # The reply ended just now.
            hang_up()

    timer = threading.Timer(seconds, expire)
    timer.daemon = True
    timer.start()
    try:
        yield
    except Exception:
        if not late.is_set():
            raise
    finally:
        timer.cancel()
    if late.is_set():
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
