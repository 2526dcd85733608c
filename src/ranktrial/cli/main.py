"""The entry point: pick the command, and turn errors and signals into exit statuses."""

import gc
import importlib
import logging
import os
import re
import signal
import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from types import FrameType
from typing import NoReturn

from ranktrial.cli.commands import ALIASES, COMMANDS, REPORTING, TAKE_OVERRIDES
from ranktrial.cli.flags import job_parser, parser_for
from ranktrial.cli.parser import output_and_inputs
from ranktrial.cli.streams import prepare_streams
from ranktrial.errors import InputError, RanktrialError, describe, did_you_mean, exit_status_of, notes_on
from ranktrial.runtime.checksums import started_early
from ranktrial.runtime.second_process import SecondProcess, collect_rarely, second_process

_FOR_REPORTS = (
    "ranktrial.experiment.finished_job",
    "polars",
    "ranktrial.reports.html.page",
    "ranktrial.reports.html.sweep_charts",
    "ranktrial.reports.html.comparison_charts",
    "matplotlib.backends.backend_svg",
)
"""What a sweep's second process imports at once."""


class Interrupted(KeyboardInterrupt):
    def __init__(self, signal_number: int) -> None:
        self.signal_number = signal_number


def _interrupt(signal_number: int, frame: FrameType | None) -> None:
    signal.signal(signal_number, signal.SIG_DFL)  # A second one ends the process at once.
    raise Interrupted(signal_number)


def main() -> NoReturn:
    collect_rarely()
    # OpenBLAS's idle threads otherwise spin for a tenth of a second, on cores that have work to do.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "16")
    # Polars otherwise holds freed memory for over a second, which adds a tenth to the peak.
    os.environ.setdefault("_RJEM_MALLOC_CONF", "dirty_decay_ms:100,muzzy_decay_ms:0")
    prepare_streams()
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
        gc.freeze()  # Spares the last collection.
    sys.exit(status)


def _after_interruption(interruption: KeyboardInterrupt, arguments: list[str]) -> str:
    sentences = [
        "Interrupted. The same command resumes from what is indexed, saved or cached.",
        *notes_on(interruption),
    ]
    if _command_in(arguments) is None:  # A sweep's jobs may have run in other processes, whose notes do not come here.
        from ranktrial.runtime.journal import HOW_TO_RESUME

        sentences.append(HOW_TO_RESUME)
    return " ".join(dict.fromkeys(sentences))


def run(arguments: list[str], helper: SecondProcess | None = None) -> int:
    try:
        return _dispatch([word for word in arguments if word != "--debug"], "--debug" in arguments, helper)
    except Exception as error:
        if "--debug" in arguments:
            sys.excepthook(type(error), error, error.__traceback__)
        else:
            print(f"error: {describe(error)}", file=sys.stderr)
        return exit_status_of(error)


def _dispatch(arguments: list[str], debug: bool, helper: SecondProcess | None) -> int:
    command = _command_in(arguments)
    if command in (None, *TAKE_OVERRIDES) and "--version" in arguments:
        from importlib.metadata import version

        print(f"ranktrial {version('ranktrial')}")
        return 0
    if command is None:
        flags = job_parser(wants_help=not {"-h", "--help"}.isdisjoint(arguments)).read(arguments)
        from ranktrial.cli import experiment_commands

        return experiment_commands.run(flags, debug, helper)
    with (
        _flags_of(command, arguments[1:]) as flags,
        # The run's checksum is taken while the command is imported.
        started_early(Path(flags.run)) if command == "evaluate" else nullcontext(),
    ):
        module = importlib.import_module(f"ranktrial.cli.{COMMANDS[command].module}")
        return int(getattr(module, command.replace("-", "_"))(flags))


def _command_in(arguments: list[str]) -> str | None:
    """None for a job or a sweep."""
    first = arguments[0] if arguments else ""
    if (command := ALIASES.get(first.replace("-", "_"), first.replace("_", "-"))) in COMMANDS:
        return command
    if re.fullmatch(r"[a-zA-Z][\w-]*", first):
        raise InputError(f"'{first}' is neither a command nor key=value. {did_you_mean(first, COMMANDS)}")
    return None


@contextmanager
def _flags_of(command: str, arguments: list[str]) -> Iterator[Namespace]:
    """A command that reports gets its `folder`. If its flags are wrong, the earlier report still moves aside."""
    if command not in REPORTING:
        yield parser_for(command).read(arguments)
        return
    from ranktrial.store.output_folder import OutputFolder

    with OutputFolder(*output_and_inputs(arguments)) as folder:
        try:
            flags = parser_for(command).read(arguments)
        except InputError:
            with suppress(RanktrialError, OSError):
                folder.clear_for_report()
            raise
        yield Namespace(**vars(flags), folder=folder)
