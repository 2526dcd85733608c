"""Waiting for a busy or restarting server."""

import random
import time

_LONGEST_PAUSE = 5.0
_TRIES_ON_SERVER_ERROR = 4


class Backoff:
    """One piece of work's tries. The clock starts at its first failure."""

    def __init__(self, patience: float) -> None:
        self.patience = patience
        self.tries = 0
        self._deadline = 0.0

    def pause(self, status: int | None = None, at_least: float = 0) -> bool:
        """Sleep before another try; False when it is time to give up. A plain 500 seldom mends itself."""
        if not self.tries:
            self._deadline = time.monotonic() + self.patience
        self.tries += 1
        left = self._deadline - time.monotonic()
        if left <= 0 or (status == 500 and self.tries > _TRIES_ON_SERVER_ERROR):
            return False
        pause = min(_LONGEST_PAUSE, 0.1 * 2 ** min(self.tries, 10)) * random.uniform(0.5, 1)
        time.sleep(min(left, max(at_least, pause)))
        return True


def is_passing(status: int) -> bool:
    """Whether an HTTP status may be gone on the next try."""
    return status in (408, 429) or (status >= 500 and status != 501)


def retry_after(header: str | None) -> float:
    return float(header) if header and header.isdecimal() else 0.0
