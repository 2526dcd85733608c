"""What can go wrong, by exit status. A message gives the cause, the place and the fix."""

import re
from collections.abc import Callable, Iterable, Sequence
from difflib import get_close_matches
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

_LONGEST_LIST = 120
"""A list of names that is wider than this is cut to a few."""
_FEW = 5
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


class RanktrialError(Exception):
    """Base of every error that ranktrial raises on purpose."""

    exit_status = 3

    def __str__(self) -> str:
        return printable(super().__str__())


class InputError(RanktrialError, ValueError):
    """A file, flag or config value is wrong."""

    exit_status = 2


class SeveralFaults(InputError):
    """Several things are wrong, and none follows from another. `faults` has the message of each."""

    def __init__(self, faults: Sequence[str]) -> None:
        super().__init__(faults)
        self.faults = list(faults)

    def __str__(self) -> str:
        listed = (f"  {number}. {fault}" for number, fault in enumerate(self.faults, 1))
        return printable("\n".join([f"The config has {len(self.faults)} faults.", *listed]))


def faults_in(error: Exception) -> list[str]:
    return error.faults if isinstance(error, SeveralFaults) else [str(error)]


def refuse_all(faults: Iterable[str]) -> None:
    """Raise one error with these messages, if there are any."""
    distinct = list(dict.fromkeys(faults))
    if distinct:
        raise SeveralFaults(distinct) if len(distinct) > 1 else InputError(distinct[0])


def check_each(items: Iterable[T], check: Callable[[T], R]) -> list[R]:
    """Return what `check` makes of each item, or raise one error for all the items that it refuses."""
    results, faults = [], []
    for item in items:
        try:
            results.append(check(item))
        except InputError as error:
            faults += faults_in(error)
    refuse_all(faults)
    return results


class EngineError(RanktrialError):
    """The engine, a model endpoint or a job failed."""


class RanktrialWarning(UserWarning):
    """Something that should change how a figure is read."""

    def __str__(self) -> str:
        return printable(super().__str__())


def printable(text: str) -> str:
    """Replace control characters, so that no terminal code in users' text takes effect. Tabs and line ends stay."""
    return _CONTROL.sub("\ufffd", text)


def closest(word: str, choices: Iterable[str]) -> str | None:
    """Return the choice that the word is most probably a misspelling of, if any is close."""
    return next(iter(get_close_matches(word, list(choices), n=1)), None)


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """Return a sentence that names the closest choice. If none is close, it names all of a few, or the nearest."""
    options = sorted(set(choices))
    if close := closest(word, options):
        return f"Did you mean '{close}'?"
    if not options:
        return "Remove it."
    if len(", ".join(options)) <= _LONGEST_LIST or len(options) <= _FEW:
        return f"Choose from: {', '.join(map(shorten, options))}."
    return f"The nearest of {len(options):,} are {some_of(_nearest(word, options))}."


def _nearest(word: str, options: list[str]) -> list[str]:
    """Return the few options that are most like the word, in any case. Those that contain it come first."""
    by_folded = {option.casefold(): option for option in options}
    ranked = get_close_matches(word.casefold(), by_folded, n=len(options), cutoff=0)
    ranked.sort(key=lambda option: word.casefold() not in option)
    return [by_folded[option] for option in ranked[:3]]


def some_of(names: Iterable[object], most: int = _FEW) -> str:
    """Return the first few names, quoted, for a one-line message. Long names leave room for fewer than `most`."""
    listed = list(names)
    shown = [repr(shorten(str(name))) for name in listed[:most]]
    while len(shown) > _FEW and len(", ".join(shown)) > _LONGEST_LIST:
        shown.pop()
    return ", ".join(shown) + (f" and {len(listed) - len(shown):,} more" if len(listed) > len(shown) else "")


def shorten(text: str, width: int = 80) -> str:
    return text if len(text) <= width else text[: width - 1] + "…"


def rounded(value: str) -> str:
    """Round a long number. A tuner's 17 digits say no more in a label than four."""
    return f"{float(value):.4g}" if re.fullmatch(r"-?\d+\.\d{9,}", value) else value


def counted(number: int, singular: str, plural: str | None = None) -> str:
    return f"{number:,} {singular if number == 1 else plural or singular + 's'}"


def describe(error: Exception) -> str:
    """Return the message that the user sees. What was noted on the error's way up follows its first line."""
    first, line_end, rest = _message_of(error).partition("\n")
    return " ".join([first, *notes_on(error)]) + line_end + rest


def notes_on(error: BaseException) -> list[str]:
    return [printable(note) for note in dict.fromkeys(getattr(error, "__notes__", ()))]


def _message_of(error: Exception) -> str:
    if isinstance(error, RanktrialError):
        return str(error)
    if isinstance(error, MemoryError):
        return "Out of memory. Free some, or work on a smaller input."
    if isinstance(error, OSError) and error.strerror:
        place = printable(f" ({error.filename})") if error.filename else ""
        return f"{error.strerror}{place}. Fix that, then run the same command again."
    cause = printable(shorten(" ".join(str(error).split()), 300))
    return f"Unexpected {type(error).__name__}: {cause}. --debug shows where."


def exit_status_of(error: Exception) -> int:
    return error.exit_status if isinstance(error, RanktrialError) else RanktrialError.exit_status


def check_positive(name: str, value: int | None) -> None:
    if value is not None and value < 1:
        raise InputError(f"The {name} is {value}. Give 1 or more.")
