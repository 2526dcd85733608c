"""Work that a model is paid for. Each result is kept as it comes, so none is paid for twice."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, NamedTuple, TypeVar

from ranktrial.errors import EngineError, shorten
from ranktrial.runtime.cache import Cache, paid_work_file
from ranktrial.runtime.fingerprint import fingerprint
from ranktrial.runtime.progress import Progress
from ranktrial.runtime.threads import batched, in_threads

T = TypeVar("T")
MOST_FAILURES_IN_A_ROW = 20
_LONGEST_REASON = 400
_AHEAD = 64


class Outcome(NamedTuple):
    value: Any
    """None where it failed."""
    reason: str = ""
    """With no value, what went wrong."""
    prompt_tokens: int = 0
    completion_tokens: int = 0


@dataclass(frozen=True)
class Worker(Generic[T]):
    do: Callable[[Sequence[T]], list[Outcome]]
    broken: Callable[[int, str], EngineError]
    """The error for so many failures in a row, given their number and the cause of the last."""
    concurrency: int = 1
    batch: int = 1
    cached: bool = True
    url: str | None = None
    """Of the endpoint that does the work. Two servers may give one name to different models."""


class PaidWork(Generic[T]):
    """Nothing is sent until `run`."""

    def __init__(self, worker: Worker[T], tasks: Mapping[str, T], most: int | None, progress: Progress) -> None:
        """Each task's key stands for all that shapes its result, apart from the worker's URL."""
        self._worker, self._progress = worker, progress
        with self._open_cache() as cache:
            stored = cache.get(list(map(self._stored_key, tasks)), Outcome)
            self._earlier = {key: stored[own] for key in tasks if (own := self._stored_key(key)) in stored}
            # Format 1 kept no URL with a result, so that goes to the first endpoint that asks for it.
            unclaimed = cache.get([key for key in tasks if key not in self._earlier], Outcome) if worker.url else {}
        self._earlier |= unclaimed
        self._claims = {key: self._stored_key(key) for key in unclaimed}
        self.cached = {key: one for key, one in self._earlier.items() if one.value is not None}
        # What failed in an earlier run comes last, so that it cannot use up the limit again and again.
        waiting = sorted((key for key in tasks if key not in self.cached), key=self._earlier.__contains__)
        self.to_send = {key: tasks[key] for key in waiting[:most]}
        self.n_past_limit = len(waiting) - len(self.to_send)

    def run(self, activity: str) -> dict[str, Outcome]:
        """The outcomes of the tasks that were sent, by their keys."""
        with self._open_cache() as cache:
            cache.rename(self._claims)
        return dict(self._sent(activity))

    def _stored_key(self, key: str) -> str:
        return fingerprint(key, self._worker.url) if self._worker.url else key

    def _open_cache(self) -> closing[Cache]:
        return closing(Cache(paid_work_file() if self._worker.cached else None, self._progress))

    def _sent(self, activity: str) -> Iterator[tuple[str, Outcome]]:
        worker, in_a_row = self._worker, 0
        with self._open_cache() as cache, self._progress.task(activity, len(self.to_send)) as advance:
            step, batches = partial(self._do_and_keep, cache), batched(self.to_send.items(), worker.batch)
            is_parallel = worker.concurrency > 1
            for done in in_threads(step, batches, worker.concurrency, _AHEAD) if is_parallel else map(step, batches):
                advance(len(done))
                for key, result in done.items():
                    # What failed in an earlier run says nothing new of the model.
                    in_a_row = 0 if result.value is not None else in_a_row + (key not in self._earlier)
                    if in_a_row >= MOST_FAILURES_IN_A_ROW:
                        raise worker.broken(in_a_row, result.reason)
                    yield key, result

    def _do_and_keep(self, cache: Cache, batch: list[tuple[str, T]]) -> dict[str, Outcome]:
        results = self._worker.do([task for _, task in batch])
        done = {key: one._replace(reason=one_line(one.reason)) for (key, _), one in zip(batch, results, strict=True)}
        cache.put({self._stored_key(key): outcome for key, outcome in done.items()})
        return done


def one_line(said: str) -> str:
    return shorten(" ".join(said.split()), _LONGEST_REASON).encode(errors="replace").decode()


def about_tokens(count: int) -> str:
    """The end of a forecast."""
    return f", for about {int(float(f'{count:.2g}')):,} tokens" if count else ""
