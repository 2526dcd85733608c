"""The seconds that each stage of some work took."""

import time


class Stopwatch:
    """A record of the seconds that each stage of some work took."""

    def __init__(self) -> None:
        self.seconds: dict[str, float] = {}
        self._last = time.perf_counter()

    def lap(self, stage: str) -> None:
        """Record the time since the previous lap under the name of the stage that just ended."""
        now = time.perf_counter()
        self.seconds[stage], self._last = now - self._last, now
