"""Retries of requests to a server that is busy or restarting."""

import re
import time
from collections.abc import Callable
from dataclasses import dataclass
from email.utils import mktime_tz, parsedate_tz
from typing import Any, TypeVar, cast

from tenacity import (
    RetryCallState,
    Retrying,
    retry_if_exception_type,
    stop_after_attempt,
    stop_after_delay,
    wait_exponential,
    wait_random_exponential,
)

T = TypeVar("T")
_LONGEST_PAUSE = 5.0
_TRIES_IF_PERSISTENT = 5


@dataclass(eq=False)
class TryAgain(Exception):
    """A failure that may be gone on the next attempt."""

    outcome: Any
    """The error to raise, or else the value to return, if there is no next attempt."""
    persistent: bool = False
    """Whether this kind of failure, such as a plain 500, seldom goes away, so that a few tries are enough."""
    retry_after: float = 0
    """The seconds that the server asked the client to wait."""
    progressed: bool = False
    """Whether the attempt did some of the work, which restarts the time limit."""


def retried(attempt: Callable[[int], T], patience: float) -> T:
    """Call `attempt` until it stops raising TryAgain, for up to `patience` seconds after its first failure.

    `attempt` is given the number of tries in a row that have failed.
    """
    # Half of each pause is random, so that threads which failed together do not come back together.
    backoff = wait_exponential(0.1, _LONGEST_PAUSE / 2) + wait_random_exponential(0.1, _LONGEST_PAUSE / 2)

    def wait(state: RetryCallState) -> float:
        seconds_left = patience - (state.seconds_since_start or 0)
        return max(_failure(state).retry_after, min(backoff(state), seconds_left))

    def stop(state: RetryCallState) -> bool:
        if _failure(state).persistent and stop_after_attempt(_TRIES_IF_PERSISTENT)(state):
            return True
        # If the server asks for more time than is left, give up now: it must not be asked sooner.
        return stop_after_delay(patience - _failure(state).retry_after)(state)

    retrying = Retrying(
        retry=retry_if_exception_type(TryAgain), after=_restart_clock, wait=wait, stop=stop, reraise=True
    )
    try:
        for current in retrying:
            with current:
                result = attempt(current.retry_state.attempt_number - 1)
    except TryAgain as failure:
        if isinstance(failure.outcome, Exception):
            raise failure.outcome from None
        return cast(T, failure.outcome)
    return result


def _failure(state: RetryCallState) -> TryAgain:
    return cast(TryAgain, state.outcome and state.outcome.exception())


def _restart_clock(state: RetryCallState) -> None:
    """Count the time and the tries from the first failure, or from the last attempt that made progress."""
    if state.attempt_number == 1 or _failure(state).progressed:
        state.start_time = state.outcome_timestamp = time.monotonic()
        state.attempt_number = 1


def is_transient(status: int) -> bool:
    """Return whether an HTTP status reports a failure that may be gone on the next try."""
    return status in (408, 429) or (status >= 500 and status != 501)


def retry_for_status(status: int, retry_after: str | None, outcome: Any) -> TryAgain:
    return TryAgain(outcome, persistent=status == 500, retry_after=seconds_to_wait(retry_after))


def seconds_to_wait(retry_after: str | None) -> float:
    """Return the wait that a Retry-After header asks for, which it gives as seconds or as a date."""
    text = (retry_after or "").strip()
    if re.fullmatch(r"\d+(\.\d+)?", text):
        return float(text)
    date = parsedate_tz(text)
    return max(0.0, mktime_tz(date) - time.time()) if date else 0.0
