"""A socket's timeout starts anew with each byte, so a reply that drips needs a clock of its own."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress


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
