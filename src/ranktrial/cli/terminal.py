"""The terminal: results on standard output, and progress and warnings on standard error."""

import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from io import TextIOWrapper
from pathlib import Path
from typing import Any, TypeVar

from rich.console import Console

from ranktrial.commands.calling import Caller
from ranktrial.core.warnings import collecting, warnings_among
from ranktrial.errors import printable
from ranktrial.reports.blocks import Section
from ranktrial.reports.terminal import UNLIMITED_WIDTH, print_sections, safe_text
from ranktrial.runtime.work import Advance, Progress

_SECONDS_BETWEEN_LINES = 10
R = TypeVar("R")


def _say(message: str, style: str = "") -> None:
    Console(stderr=True).print(safe_text(message, style), soft_wrap=True)


class Terminal(Caller):
    """A person at the command line, or the pipe that they made."""

    is_terminal = True

    def __init__(
        self, arguments: Mapping[str, Any], verbose: bool, format: str = "table", per_query: bool = False
    ) -> None:
        super().__init__(arguments)
        self.progress = TerminalProgress()
        self.verbose = verbose
        self.format = format
        self.per_query = per_query
        self._shown: set[str] = set()

    def call(self, function: Callable[..., R], /, *args: Any, **kwargs: Any) -> R:
        """Run a command, and then show those of its warnings that it has not shown itself."""
        with collecting() as warnings:
            result = function(self, *args, **kwargs)
        self.show_warnings([warning for warning in warnings if warning not in self._shown])
        return result

    def show_warnings(self, messages: Iterable[str]) -> None:
        for message in warnings_among(messages):
            self._shown.add(message)
            _say(f"warning: {message}", "yellow")

    def say(self, message: str, style: str = "") -> None:
        _say(message, style)

    def print(self, text: str) -> None:
        print(printable(text), flush=True)

    def show(self, sections: Iterable[Section]) -> None:
        print_sections(Console() if sys.stdout.isatty() else Console(width=UNLIMITED_WIDTH), sections, self.verbose)

    def write(self, lines: Iterable[str], path: Path | None) -> None:
        """Write or print a file's content. It is printed as UTF-8, and made safe only where a person reads it."""
        if path is not None:
            super().write(lines, path)
            return
        if sys.stdout.isatty():
            lines = map(printable, lines)
        elif isinstance(sys.stdout, TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8", errors="replace")
        sys.stdout.writelines(lines)


class TerminalProgress(Progress):
    """Shows bars on a terminal, and an occasional line in a log. It holds nothing, so other processes can have it."""

    def note(self, message: str) -> None:
        _say(message, "dim")

    @contextmanager
    def task(self, label: str, total: int | None = None, done: int = 0) -> Iterator[Advance]:
        if not sys.stderr.isatty():
            yield _ProgressLines(label, total, done).advance
            return
        from rich import progress

        columns = [progress.SpinnerColumn(), progress.TextColumn("{task.description}", markup=False)]
        if total is not None:
            columns += [progress.BarColumn(), progress.MofNCompleteColumn(), progress.TimeRemainingColumn()]
        else:
            columns.append(progress.TimeElapsedColumn())
        with progress.Progress(*columns, console=Console(stderr=True), transient=True) as bars:
            bar = bars.add_task(printable(label), total=total, completed=done)
            yield lambda steps: bars.advance(bar, steps)


class _ProgressLines:
    def __init__(self, label: str, total: int | None, done: int) -> None:
        self.label, self.total, self.done = label, total, done
        self.said_at = time.monotonic()

    def advance(self, steps: int) -> None:
        self.done += steps
        if time.monotonic() - self.said_at >= _SECONDS_BETWEEN_LINES:
            self.said_at = time.monotonic()
            _say(f"{self.label}: {self.done:,}" + (f" of {self.total:,}" if self.total else ""))
