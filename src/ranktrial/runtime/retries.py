"""The one way of waiting for a busy or restarting server."""

import random
import re
import time
from collections.abc import Callable
from dataclasses import dataclass
from email.utils import mktime_tz, parsedate_tz
from typing import Any, TypeVar

from tenacity import RetryCallState, Retrying, retry_if_exception_type

T = TypeVar("T")
_LONGEST_PAUSE = 5.0
_RETRIES_IF_LASTING = 4


@dataclass(eq=False)
class TryAgain(Exception):
    """Raised by an attempt whose trouble may pass."""

    last_word: Any
    """What to raise, or else to return, when it is time to give up."""
    lasting: bool = False
    """It seldom mends itself, as with a plain 500, so a few retries are enough."""
    at_least: float = 0
    """The seconds that the server asked for."""
    progressed: bool = False
    """Some of the work was done, so the patience starts anew."""


def retried(attempt: Callable[[int], T], patience: float) -> T:
    """`attempt` is told how many tries in a row have failed. The patience counts from the first of them."""
    try:
        return attempt(0)  # Most need no retry, and setting one up is slow beside a quick request.
    except TryAgain as first:
        troubles = [first]

    def again() -> T:
        if troubles:
            raise troubles.pop()
        return attempt(streak.failures)

    streak = _Streak(patience)
    retrying = Retrying(
        retry=retry_if_exception_type(TryAgain),
        after=streak.count,
        stop=streak.is_hopeless,
        wait=streak.pause,
        reraise=True,
    )
    try:
        return retrying(again)
    except TryAgain as trouble:
        if isinstance(trouble.last_word, Exception):
            raise trouble.last_word from None
        result: T = trouble.last_word
        return result


class _Streak:
    def __init__(self, patience: float) -> None:
        self.failures = 0
        self._patience = patience
        self._deadline = 0.0
        self._latest = TryAgain(None)

    def count(self, state: RetryCallState) -> None:
        trouble = state.outcome and state.outcome.exception()
        assert isinstance(trouble, TryAgain)
        if trouble.progressed or not self.failures:
            self.failures, self._deadline = 0, time.monotonic() + self._patience
        self.failures += 1
        self._latest = trouble

    def is_hopeless(self, state: RetryCallState) -> bool:
        """Rather than come back before the server asked, it gives up."""
        is_late = time.monotonic() + self._latest.at_least >= self._deadline
        return is_late or (self._latest.lasting and self.failures > _RETRIES_IF_LASTING)

    def pause(self, state: RetryCallState) -> float:
        jittered = min(_LONGEST_PAUSE, 0.1 * 2.0 ** min(self.failures, 10)) * random.uniform(0.5, 1)
        return max(0, min(self._deadline - time.monotonic(), max(self._latest.at_least, jittered)))


def is_passing(status: int) -> bool:
    """Whether an HTTP status may be gone on the next try."""
    return status in (408, 429) or (status >= 500 and status != 501)


def after_status(status: int, retry_after: str | None, last_word: Any) -> TryAgain:
    """For a reply whose status is passing. `retry_after` is its header of that name."""
    return TryAgain(last_word, lasting=status == 500, at_least=seconds_to_wait(retry_after))


def seconds_to_wait(retry_after: str | None) -> float:
    """The header holds seconds or a date."""
    if re.fullmatch(r"\d+(\.\d+)?", text := (retry_after or "").strip()):
        return float(text)
    date = parsedate_tz(text)
    return max(0.0, mktime_tz(date) - time.time()) if date else 0.0
