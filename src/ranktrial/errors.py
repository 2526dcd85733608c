"""What can go wrong, by exit status. A message gives the cause, the place and the fix."""

import re
from collections.abc import Iterable
from difflib import get_close_matches

_MOST_CHOICES = 40
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


class RanktrialError(Exception):
    """Base of every error that ranktrial raises on purpose."""

    exit_status = 3

    def __str__(self) -> str:
        return printable(super().__str__())


class InputError(RanktrialError, ValueError):
    """A file, flag or config value is wrong."""

    exit_status = 2


class EngineError(RanktrialError):
    """The engine, a model endpoint or a job failed."""


class RanktrialWarning(UserWarning):
    """Something that should change how a figure is read."""

    def __str__(self) -> str:
        return printable(super().__str__())


def printable(text: str) -> str:
    """Replace control characters, so that no terminal code in users' text takes effect. Tabs and line ends stay."""
    return _CONTROL.sub("\ufffd", text)


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """Return a sentence that names the closest choice, or all of them when none is close."""
    options = sorted(choices)
    if close := get_close_matches(word, options, n=1):
        return f"Did you mean '{close[0]}'?"
    more = " and more" if len(options) > _MOST_CHOICES else ""
    return f"Choose from: {', '.join(options[:_MOST_CHOICES])}{more}." if options else "Remove it."


def some_of(names: Iterable[object], most: int = 5) -> str:
    """Return the first few names, quoted, for a one-line message."""
    listed = list(names)
    shown = ", ".join(repr(shorten(str(name))) for name in listed[:most])
    return shown + (f" and {len(listed) - most:,} more" if len(listed) > most else "")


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
