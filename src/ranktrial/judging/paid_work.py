"""A budget around cached work that a model is paid for. No result is paid for twice."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeVar

from ranktrial.errors import EngineError, shorten
from ranktrial.runtime.cache import Cache, paid_work_file
from ranktrial.runtime.cached_work import CachedWork
from ranktrial.runtime.fingerprint import fingerprint
from ranktrial.runtime.progress import Progress

T = TypeVar("T")
MOST_FAILURES_IN_A_ROW = 20
_LONGEST_REASON = 400
_REQUESTS_AHEAD = 64


class Outcome(NamedTuple):
    """What a model gave for one task, and the tokens that it cost."""

    value: Any
    """None if the task failed."""
    reason: str = ""
    """The model's reason for the value, or else what went wrong."""
    prompt_tokens: int = 0
    completion_tokens: int = 0


@dataclass(frozen=True)
class Worker(Generic[T]):
    """A model or a function that does paid tasks, and how it is to be called."""

    do: Callable[[Sequence[T]], list[Outcome]]
    broken: Callable[[int, str], EngineError]
    """Makes the error for too many failures in a row, from their number and the cause of the last."""
    concurrency: int = 1
    batch: int = 1
    cached: bool = True
    url: str | None = None
    """The endpoint that does the work. It is part of each key, since two servers may give one name to two models."""


class PaidWork(Generic[T]):
    """Tasks divided into those that are cached, those to send, and those past the limit. Only `run` sends any."""

    def __init__(self, worker: Worker[T], tasks: Mapping[str, T], limit: int | None, progress: Progress) -> None:
        """Look up the tasks. Each key must cover all that affects its outcome, apart from the worker's URL."""
        self._worker, self._progress = worker, progress
        self._stored_keys = {key: fingerprint(key, worker.url) if worker.url else key for key in tasks}
        with self._open_cache() as cache:
            stored = cache.get(list(self._stored_keys.values()), Outcome)
            self._earlier = {key: stored[full] for key, full in self._stored_keys.items() if full in stored}
            # Format 1 kept no URL with an outcome, so that outcome goes to the first endpoint that asks for it.
            unclaimed = cache.get([key for key in tasks if key not in self._earlier], Outcome) if worker.url else {}
        self._earlier |= unclaimed
        self._claims = {key: self._stored_keys[key] for key in unclaimed}
        self.cached = {key: outcome for key, outcome in self._earlier.items() if outcome.value is not None}
        # Tasks that failed in an earlier run come last, so that they cannot use up the limit again and again.
        waiting = sorted((key for key in tasks if key not in self.cached), key=lambda key: key in self._earlier)
        self.to_send = {key: tasks[key] for key in waiting[:limit]}
        self.n_past_limit = len(waiting) - len(self.to_send)

    def run(self, activity: str) -> dict[str, Outcome]:
        """Send the tasks within the limit, and return their outcomes by key. Many failures in a row are an error."""
        worker, outcomes, failures_in_a_row = self._worker, {}, 0
        with self._open_cache() as cache, self._progress.task(activity, len(self.to_send)) as advance:
            cache.rename(self._claims)
            work: CachedWork[str, Outcome] = CachedWork(
                self._send,
                self._stored_keys.get,
                cache,
                Outcome,
                batch=worker.batch,
                concurrency=worker.concurrency,
                ahead=_REQUESTS_AHEAD,
            )
            for key, outcome in zip(self.to_send, work.fresh_results(list(self.to_send)), strict=True):
                advance(1)
                outcomes[key] = outcome
                if outcome.value is not None:
                    failures_in_a_row = 0
                elif key not in self._earlier:  # A task that has failed before says nothing new about the model.
                    failures_in_a_row += 1
                if failures_in_a_row >= MOST_FAILURES_IN_A_ROW:
                    raise worker.broken(failures_in_a_row, outcome.reason)
        return outcomes

    def _send(self, keys: list[str]) -> list[Outcome]:
        outcomes = self._worker.do([self.to_send[key] for key in keys])
        return [outcome._replace(reason=one_line(outcome.reason)) for outcome in outcomes]

    def _open_cache(self) -> closing[Cache]:
        return closing(Cache(paid_work_file() if self._worker.cached else None, self._progress))


def one_line(text: str) -> str:
    """Return a model's words as one short line of valid Unicode."""
    return shorten(" ".join(text.split()), _LONGEST_REASON).encode(errors="replace").decode()


def about_tokens(count: int) -> str:
    """Return the clause that ends a forecast, with the tokens rounded to two digits."""
    return f", for about {int(float(f'{count:.2g}')):,} tokens" if count else ""
