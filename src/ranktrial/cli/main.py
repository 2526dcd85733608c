"""The entry point: choose the command, and turn errors and signals into exit statuses."""

import argparse
import ctypes
import gc
import inspect
import io
import logging
import os
import re
import signal
import sys
from contextlib import nullcontext, suppress
from types import FrameType
from typing import Any, NoReturn, TextIO

from ranktrial.commands import ALIASES, COMMANDS, DEFAULTS_OF_ALIAS, TAKE_OVERRIDES, function_of
from ranktrial.errors import InputError, RanktrialError, describe, did_you_mean, exit_status_of, notes_on
from ranktrial.runtime.second_process import SecondProcess, collect_rarely, second_process

_FOR_REPORTS = (
    "ranktrial.job.saving",
    "polars",
    "ranktrial.reports.html.page",
    "ranktrial.reports.html.charts",
    "matplotlib.backends.backend_svg",
)
"""What a sweep's second process imports at once."""
_M_ARENA_MAX = -8


class Interrupted(KeyboardInterrupt):
    def __init__(self, signal_number: int) -> None:
        self.signal_number = signal_number


def _interrupt(signal_number: int, frame: FrameType | None) -> None:
    signal.signal(signal_number, signal.SIG_DFL)  # A second one ends the process at once.
    raise Interrupted(signal_number)


def main() -> NoReturn:
    collect_rarely()
    # Polars otherwise holds freed memory for over a second, which adds up to a tenth to the peak of a large run.
    os.environ.setdefault("_RJEM_MALLOC_CONF", "dirty_decay_ms:100,muzzy_decay_ms:0")
    _share_freed_memory()
    sys.stdout, sys.stderr = _prepared(sys.stdout), _prepared(sys.stderr)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, _interrupt)
    # ir_datasets tells of its downloads, which is welcome, and of every file that it opens, which is not.
    logging.getLogger("ir_datasets").addFilter(lambda record: "opening" not in str(record.msg).lower())
    try:
        with second_process(_FOR_REPORTS) if {"-m", "--multirun"} & set(sys.argv) else nullcontext() as helper:
            status = run(sys.argv[1:], helper)
        sys.stdout.flush()
    except KeyboardInterrupt as interruption:
        print(_after_interruption(interruption, sys.argv[1:]), file=sys.stderr, flush=True)
        # Threads may be waiting on the network, and an orderly exit would wait for them.
        os._exit(128 + getattr(interruption, "signal_number", signal.SIGINT))
    if "torch" not in sys.modules:  # Its libraries list as leaks whatever was not collected.
        gc.freeze()  # The last collection would add a quarter to the time of a small evaluation.
    sys.exit(status)


def _share_freed_memory() -> None:
    """Give all threads one pool of glibc's. With one each, a large comparison peaks a seventh higher."""
    set_option = getattr(ctypes.CDLL(None), "mallopt", None) if sys.platform == "linux" else None
    if set_option:
        set_option(_M_ARENA_MAX, 1)


class _UntilClosed(io.FileIO):
    """An output whose reader may stop early, as head does. That changes neither the work nor the exit status."""

    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except BrokenPipeError:
            return len(data)


def _prepared(stream: TextIO | None) -> TextIO:
    """Return a standard stream that survives any character, and a pipe that closes."""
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


def _after_interruption(interruption: KeyboardInterrupt, arguments: list[str]) -> str:
    sentences = [
        "Interrupted. The same command resumes from what is indexed, saved or cached.",
        *notes_on(interruption),
    ]
    if _command_in(arguments) is None:  # A sweep's jobs may have run in other processes, whose notes do not come here.
        from ranktrial.runtime.cached_work import HOW_TO_RESUME

        sentences.append(HOW_TO_RESUME)
    return " ".join(dict.fromkeys(sentences))


def run(arguments: list[str], helper: SecondProcess | None = None) -> int:
    try:
        words = [word for word in arguments if word not in ("--debug", "--verbose")]
        return _dispatch(words, "--debug" in arguments, "--verbose" in arguments, helper)
    except Exception as error:
        if "--debug" in arguments:
            sys.excepthook(type(error), error, error.__traceback__)
        else:
            print(f"error: {describe(error)}", file=sys.stderr)
        return exit_status_of(error)


def _dispatch(arguments: list[str], debug: bool, verbose: bool, helper: SecondProcess | None) -> int:
    command = _command_in(arguments)
    if command in (None, *TAKE_OVERRIDES) and "--version" in arguments:
        from importlib.metadata import version

        print(f"ranktrial {version('ranktrial')}")
        return 0
    from ranktrial.cli import flags  # A sweep's second process starts sooner than this loads.

    if command is None:
        return _run_job_or_sweep(flags.read_overrides(None, arguments), debug, verbose, helper)
    words = arguments[1:]
    if command in TAKE_OVERRIDES:
        return _call(command, flags.read_overrides(command, words), verbose)
    try:
        given = flags.read_flags(command, words)
    except InputError as error:
        _move_earlier_report(command, words, error)
        raise
    return _call(command, DEFAULTS_OF_ALIAS.get(arguments[0].replace("-", "_"), {}) | given, verbose)


def _call(command: str, given: dict[str, Any], verbose: bool) -> int:
    from ranktrial.cli.terminal import Terminal

    printing = {name: given.pop(name) for name in ("format", "per_query") if name in given}
    result = Terminal(given, verbose, **printing).call(inspect.unwrap(function_of(command)), **given)
    return int(getattr(result, "exit_status", 0))


def _run_job_or_sweep(flags: dict[str, Any], debug: bool, verbose: bool, helper: SecondProcess | None) -> int:
    from ranktrial.cli.terminal import Terminal
    from ranktrial.commands import jobs

    config = flags["overrides"], flags["config_dir"], flags["config_name"]
    if flags["cfg"]:
        print(jobs.config_text(*config), end="")
        return 0
    return Terminal({}, verbose).call(jobs.run_or_sweep, *config, flags["multirun"], debug, helper).exit_status


def _command_in(arguments: list[str]) -> str | None:
    """Return the command that the first word names, or None for a job or a sweep."""
    first = arguments[0] if arguments else ""
    command = ALIASES.get(first.replace("-", "_"), first.replace("_", "-"))
    if command in COMMANDS:
        return command
    if re.fullmatch(r"[a-zA-Z][\w-]*", first):
        raise InputError(f"'{first}' is neither a command nor key=value. {did_you_mean(first, COMMANDS)}")
    return None


def _move_earlier_report(command: str, words: list[str], error: InputError) -> None:
    """Move aside the report of an earlier command, so that it cannot pass for that of one whose flags are wrong."""
    from ranktrial.commands.calling import paths_among
    from ranktrial.store.output_folder import OutputFolder

    if "output_dir" not in inspect.signature(function_of(command)).parameters:
        return
    finder = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    finder.add_argument("--output-dir", "--output_dir", nargs="?")
    found, others = finder.parse_known_args(words)
    if found.output_dir is None:
        return
    with suppress(RanktrialError, OSError), OutputFolder(found.output_dir, paths_among(others)) as output:
        output.clear_for_report()
        output.tell_of_earlier_results(error)
