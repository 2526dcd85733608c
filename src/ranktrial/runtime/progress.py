"""How long work tells of itself. Only the command line prints; it passes in a subclass."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

Advance = Callable[[int], None]


class Progress:
    """Says nothing."""

    def note(self, message: str) -> None:
        """One line on what is happening."""

    @contextmanager
    def task(self, label: str, total: int | None = None, done: int = 0) -> Iterator[Advance]:
        """A bar, or a spinner when the total is unknown. Yields a function that advances it."""
        yield lambda steps: None
