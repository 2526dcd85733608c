"""Results and open resources that the jobs of one command share."""

import time
from collections.abc import Callable, Hashable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from typing import Any, TypeVar

T = TypeVar("T")
_KEPT_PER_KIND = 4


class SharedWork:
    """The results and open resources that the jobs of one command share. A copy in another process starts empty."""

    def __init__(self, started: float | None = None) -> None:
        self.started = started or time.time()
        self._kept: dict[str, dict[Hashable, Any]] = {}
        self._holding: ExitStack | None = None
        self._held: dict[Hashable, Any] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return SharedWork, (self.started,)

    def once(self, kind: str, key: Hashable, work: Callable[[], T]) -> T:
        """Return the remembered result for this key, or else do the work and remember its result.

        Only the most recent few of each kind are kept, since each may be as large as a dataset.
        """
        kept = self._kept.setdefault(kind, {})
        result: T = kept.pop(key) if key in kept else work()
        kept[key] = result
        if len(kept) > _KEPT_PER_KIND:
            del kept[next(iter(kept))]
        return result

    @contextmanager
    def holding(self) -> Iterator[None]:
        """Keep whatever jobs open through `opened` open until this block ends."""
        try:
            with ExitStack() as self._holding:
                yield
        finally:
            self._holding, self._held = None, {}

    def opened(self, key: Hashable, opening: Callable[[], AbstractContextManager[T]]) -> AbstractContextManager[T]:
        """Return a context for a resource. Within `holding`, the resource is opened only once for each key."""
        if self._holding is None:
            return opening()
        if key not in self._held:
            self._held[key] = self._holding.enter_context(opening())
        return nullcontext(self._held[key])
