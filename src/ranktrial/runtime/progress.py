"""Progress reports for long work."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

Advance = Callable[[int], None]


class Progress:
    """A receiver of progress reports that shows nothing. The command line passes in a subclass that prints them."""

    def note(self, message: str) -> None:
        """Report in one line what is happening."""

    @contextmanager
    def task(self, label: str, total: int | None = None, done: int = 0) -> Iterator[Advance]:
        """Show a bar, or a spinner if the total is unknown, and yield a function that advances it."""
        yield lambda steps: None
