"""The entry point: choose the command, and turn errors and signals into exit statuses."""

import argparse
import gc
import inspect
import io
import logging
import os
import re
import signal
import sys
import textwrap
from contextlib import nullcontext, suppress
from types import FrameType
from typing import Any, NoReturn, TextIO

from ranktrial.commands import ALIASES, COMMANDS, GROUPS, TAKE_OVERRIDES, function_of
from ranktrial.errors import InputError, RanktrialError, describe, did_you_mean, exit_status_of, notes_on
from ranktrial.runtime.second_process import SecondProcess, collect_rarely, second_process

_USAGE = "ranktrial [-m] [key=value ...]\n       ranktrial COMMAND ...  (each has --help)"
_SEARCHES = """\
Did this change make search better?

Run and compare searches (a job indexes, searches, scores and reports):
  ranktrial                            one job on the bundled sample
  ranktrial dataset=scifact            the same on another dataset
  ranktrial search.function=my.py:f    your own code; search.url=... for an API
  ranktrial -m index=standard,english  a sweep: a job for each, and a verdict
  ranktrial cluster=opensearch cluster.url=http://localhost:9200 \\
      index=existing index.name=products dataset=files dataset.qrels=quepid.csv"""
_FOR_REPORTS = (
    "ranktrial.job.saving",
    "polars",
    "ranktrial.reports.html.page",
    "ranktrial.reports.html.charts",
    "ranktrial.reports.html.charts",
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
        gc.freeze()  # Spares the last collection.
    sys.exit(status)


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
        return _run_job_or_sweep(arguments, debug, helper)
    words = _with_dashes(arguments[1:])
    if command in TAKE_OVERRIDES:
        return _call(command, vars(_OverridesParser(command).read(words)))
    from ranktrial.cli import flags  # A job or a sweep does not wait for cyclopts.

    if _asks_for_help(words):
        flags.print_help(command)
        return 0
    try:
        given = flags.read_flags(command, words)
    except InputError as error:
        _move_earlier_report(command, words, error)
        raise
    return _call(command, given)


def _call(command: str, given: dict[str, Any]) -> int:
    from ranktrial.cli.terminal import Terminal

    printing = {name: given.pop(name) for name in ("format", "per_query") if name in given}
    result = Terminal(given, **printing).call(inspect.unwrap(function_of(command)), **given)
    return int(getattr(result, "exit_status", 0))


def _run_job_or_sweep(arguments: list[str], debug: bool, helper: SecondProcess | None) -> int:
    flags = _OverridesParser(None, _asks_for_help(arguments)).read(_with_dashes(arguments))
    from ranktrial.cli.terminal import Terminal
    from ranktrial.commands import jobs

    config = flags.overrides, flags.config_dir, flags.config_name
    if flags.cfg:
        print(jobs.config_text(*config), end="")
        return 0
    return Terminal({}).call(jobs.run_or_sweep, *config, flags.multirun, debug, helper).exit_status


def _command_in(arguments: list[str]) -> str | None:
    """Return the command that the first word names, or None for a job or a sweep."""
    first = arguments[0] if arguments else ""
    command = ALIASES.get(first.replace("-", "_"), first.replace("_", "-"))
    if command in COMMANDS:
        return command
    if re.fullmatch(r"[a-zA-Z][\w-]*", first):
        raise InputError(f"'{first}' is neither a command nor key=value. {did_you_mean(first, COMMANDS)}")
    return None


def _with_dashes(words: list[str]) -> list[str]:
    """Spell each flag with dashes, since it may have been typed with underscores."""
    return [re.sub(r"^--[\w-]+", lambda flag: flag[0].replace("_", "-"), word) for word in words]


def _asks_for_help(words: list[str]) -> bool:
    return "-h" in words or "--help" in words


def _value_of(flag: str, words: list[str]) -> str | None:
    """Return a flag's last value without parsing the command line, whose other flags may be wrong."""
    value = None
    for before, word in zip(["", *words], words, strict=False):
        if word.startswith(f"{flag}="):
            value = word.partition("=")[2]
        elif before == flag and not word.startswith("--"):
            value = word
    return value


def _move_earlier_report(command: str, words: list[str], error: InputError) -> None:
    """Move aside the report of an earlier command, so that it cannot pass for that of one whose flags are wrong."""
    from ranktrial.commands.calling import paths_among
    from ranktrial.store.output_folder import OutputFolder

    folder = _value_of("--output-dir", words)
    if folder is None or "output_dir" not in inspect.signature(function_of(command)).parameters:
        return
    others = list(words)
    others.remove(folder if f"--output-dir={folder}" not in words else f"--output-dir={folder}")
    with suppress(RanktrialError, OSError), OutputFolder(folder, paths_among(others)) as output:
        output.clear_for_report()
        output.tell_of_earlier_results(error)


class _OverridesParser(argparse.ArgumentParser):
    """Reads Hydra's key=value words, and the few flags that go with them. Its errors are one line."""

    def __init__(self, command: str | None, wants_help: bool = False) -> None:
        """With no command, it is for a job or a sweep, whose help takes a while to gather."""
        super().__init__(
            f"ranktrial {command or ''}".strip(),
            allow_abbrev=False,
            formatter_class=argparse.RawDescriptionHelpFormatter,
            add_help=False,
        )
        add = self.add_argument_group("Options" if command else "Options of a job or a sweep").add_argument
        if command:
            from ranktrial.commands.calling import summary_and_examples

            self.usage = f"{self.prog} [key=value ...]"
            self.description = summary_and_examples(function_of(command))
        else:
            self.usage = _USAGE
            if wants_help:
                self.description, self.epilog = _list_of_commands(), _list_of_config_groups()
            add("-m", "--multirun", action="store_true", help="sweep comma-separated values, and compare the jobs")
            add("-c", "--cfg", choices=["job"], metavar="job", help="print every config key with its value, and stop")
            add("--resolve", action="store_true", help=argparse.SUPPRESS)  # Hydra's flag, for what --cfg does anyway.
        add("overrides", nargs="*", metavar="key=value", help="such as index=english or search.params.title_boost=2")
        add("-cd", "--config-dir", "-cp", "--config-path", metavar="DIR", help="a conf folder to look in before ./conf")
        another = "another root config, such as a job's config.yaml"
        add("-cn", "--config-name", "--config", metavar="FILE", help=another)
        # These two are acted on before parsing, and are here for the help.
        add("--debug", action="store_true", default=argparse.SUPPRESS, help="show the traceback of an error")
        add("--version", action="store_true", default=argparse.SUPPRESS, help="print the version")
        add("-h", "--help", action="help", help="print this help")

    def read(self, words: list[str]) -> argparse.Namespace:
        known = self._option_string_actions
        for flag in (word.partition("=")[0] for word in words):
            if flag.startswith("--") and flag not in known:  # argparse would suggest no other spelling.
                raise InputError(f"{self.prog} has no flag {flag}. {did_you_mean(flag, known)}")
        return self.parse_intermixed_args(words)

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message[:1].upper()}{message[1:]}. See '{self.prog} --help'.")


def _list_of_commands() -> str:
    def summary(command: str) -> str:
        sentence = (function_of(command).__doc__ or "").partition("\n")[0]
        return sentence[:1].lower() + sentence[1:].removesuffix(".")

    groups = (_listing(title, {name: summary(name) for name in names}) for title, names in GROUPS.items())
    return "\n\n".join([_SEARCHES, *groups])


def _list_of_config_groups() -> str:
    from ranktrial.config.composer import Composer  # Hydra is slow to import.
    from ranktrial.config.schema import keys_under

    composer = Composer()
    options = {group: " ".join(composer.options(group)) for group in [*(keys_under([]) or ()), "experiment"]}
    title = "Config groups, chosen as GROUP=OPTION (./conf adds your own)"
    listed = _listing(title, {group: names for group, names in options.items() if names})
    return f"{listed}\n\nExit status: 0 done, 1 a gate failed, 2 bad input, 3 the engine or a job failed"


def _listing(title: str, texts: dict[str, str]) -> str:
    width = max(10, *map(len, texts)) + 2
    rows = (f"  {name:<{width}}{text}" for name, text in texts.items())
    return "\n".join([f"{title}:", *(textwrap.fill(row, 80, subsequent_indent=" " * (width + 2)) for row in rows)])
