"""Standard output and error that survive any character and a pipe that closes."""

import io
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any, TextIO

from ranktrial.errors import printable
from ranktrial.runtime.atomic_files import write_text


class _UntilClosed(io.FileIO):
    """A reader that has seen enough, as head has, changes neither the work nor the exit status."""

    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except BrokenPipeError:
            return len(data)


def print_lines(lines: Iterable[str]) -> None:
    """A file's content: UTF-8 whatever the locale, and made safe only for a terminal."""
    if sys.stdout.isatty():
        lines = map(printable, lines)
    elif isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="replace")
    sys.stdout.writelines(lines)


def prepare_streams() -> None:
    sys.stdout, sys.stderr = _prepared(sys.stdout), _prepared(sys.stderr)


def _prepared(stream: TextIO | None) -> TextIO:
    if stream is None:  # The shell closed it.
        return io.StringIO()
    if not isinstance(stream, io.TextIOWrapper):
        return stream
    stream.reconfigure(errors="replace")
    if stream.isatty() or stream not in (sys.__stdout__, sys.__stderr__):
        return stream
    file = io.BufferedWriter(_UntilClosed(stream.fileno(), "w", closefd=False))
    return io.TextIOWrapper(
        file, stream.encoding, "replace", line_buffering=stream.line_buffering or stream.write_through
    )


def emit(lines: Iterable[str], path: Path | None) -> None:
    if path is None:
        print_lines(lines)
    else:
        write_text(path, lines)
