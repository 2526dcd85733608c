"""Warnings and notes, which the innermost `collecting` block receives.

A warning is worth acting on, though the result beside it is right. A note only tells how the figures were made, so it
goes into the report's method section and is not printed. Both travel in one list of messages.

Each command has a collector. So has each part of it that reports its warnings apart: a job, a dataset of a sweep, and
one run among several. The collector is a context variable, which follows neither a thread nor a pickle by itself:
runtime/work.py hands it to its threads, and whatever is cached or sent to another process keeps its list of warnings.
"""

import threading
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from typing import TypeVar

from ranktrial.errors import RanktrialWarning, counted, some_of

T = TypeVar("T")

_collector: ContextVar[list[str] | None] = ContextVar("collector", default=None)
_adding = threading.Lock()
_NOTE = "Note: "


def warn(*messages: str) -> None:
    """Give warnings to the collector, which keeps each once. With no collector, they become Python warnings."""
    collected = _collector.get()
    if collected is None:
        for message in warnings_among(messages):
            warnings.warn(message, RanktrialWarning, stacklevel=2)
        return
    with _adding:
        collected += [message for message in dict.fromkeys(messages) if message not in collected]


def note(fact: str) -> None:
    warn(_NOTE + fact)


def warnings_among(messages: Iterable[str]) -> list[str]:
    return [message for message in messages if not message.startswith(_NOTE)]


def notes_among(messages: Iterable[str]) -> list[str]:
    return [message.removeprefix(_NOTE) for message in messages if message.startswith(_NOTE)]


@contextmanager
def collecting(earlier: Iterable[str] = ()) -> Iterator[list[str]]:
    """Collect the block's warnings in a list that starts with `earlier`. No outer collector sees them.

    A generator must not yield inside the block, or it would take its consumer's warnings too. See `collecting_from`.
    """
    collected = list(dict.fromkeys(earlier))
    token = _collector.set(collected)
    try:
        yield collected
    finally:
        _collector.reset(token)


def collecting_from(items: Iterable[T], collected: list[str]) -> Iterator[T]:
    """Yield the items of a lazy iterable, and add to `collected` the warnings that arise in producing them."""
    context, iterator = copy_context(), iter(items)
    context.run(_collector.set, collected)
    while True:
        try:
            item = context.run(next, iterator)
        except StopIteration:
            return
        yield item


@contextmanager
def quietly() -> Iterator[None]:
    """Discard the warnings of a block or function that only probes an input, or reads it a second time."""
    with collecting():
        yield


@contextmanager
def as_python_warnings() -> Iterator[None]:
    """Collect the warnings of a public function's body, and then issue them at the line that called the function."""
    with collecting() as collected:
        yield
    for message in warnings_among(collected):
        warnings.warn(message, RanktrialWarning, stacklevel=4)  # This generator, contextlib, the function, its caller.


def messages_so_far() -> list[str]:
    return list(_collector.get() or ())


def warnings_so_far() -> list[str]:
    return warnings_among(messages_so_far())


def warn_of_runs(by_run: Mapping[str, Iterable[str]]) -> None:
    """Give each of the runs' warnings once, naming the runs that it is about unless it is about all of them."""
    about: dict[str, list[str]] = {}
    for name, messages in by_run.items():
        for message in messages:
            about.setdefault(message, []).append(name)
    for message, names in about.items():
        warn(message if len(names) == len(by_run) else f"{message} In {some_of(names, 2)}.")


def first_few(messages: list[str], most: int = 3) -> list[str]:
    """Keep the first few warnings and notes, and count the other warnings, where many files give them."""
    found = warnings_among(messages)
    notes = [message for message in messages if message.startswith(_NOTE)][:most]
    if len(found) > most:
        found = [*found[:most], f"Other files gave {counted(len(found) - most, 'such warning')} more."]
    return [*found, *notes]
