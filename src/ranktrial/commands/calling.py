"""How a function becomes a command, which a Python program and the command line both call."""

import inspect
import io
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Set, ValuesView
from functools import wraps
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar, get_args

from ranktrial.core.warnings import as_python_warnings
from ranktrial.errors import InputError, did_you_mean
from ranktrial.options import declared, flag_of
from ranktrial.reports.blocks import Section
from ranktrial.runtime.files import write_text
from ranktrial.runtime.work import Progress

P = ParamSpec("P")
R = TypeVar("R")


class Caller:
    """Whoever called a command. This one is a Python program, to which nothing is printed; cli/ has the terminal."""

    is_terminal = False
    progress = Progress()
    format = "table"
    """How scores are printed."""
    per_query = False
    verbose = False

    def __init__(self, arguments: Mapping[str, Any]) -> None:
        given = [value for name, value in arguments.items() if name not in ("output", "output_dir")]
        self.inputs = paths_among(given)
        """The files and folders that the arguments name, which no output may replace."""

    def show_warnings(self, messages: Iterable[str]) -> None:
        """Print these warnings now, on standard error. Any others of the command are printed when it ends."""

    def say(self, message: str, style: str = "") -> None:
        """Tell a person something, on standard error."""

    def print(self, text: str) -> None:
        """Print a line of the command's result, on standard output."""

    def show(self, sections: Iterable[Section]) -> None:
        """Print the tables and sentences of a report, on standard output."""

    def write(self, lines: Iterable[str], path: Path | None) -> None:
        """Write the command's output file. With no path, the terminal prints it."""
        if path is not None:
            write_text(path, lines)


def paths_among(values: Iterable[Any]) -> list[Path]:
    """Return the existing paths among some values, and among the items of any that is a list or a dict."""
    paths = []
    for value in values:
        items = value.values() if isinstance(value, Mapping) else value if isinstance(value, list | tuple) else [value]
        paths += [Path(path).resolve() for item in items for path in _readings(item) if os.path.exists(path)]  # noqa: PTH110 (Path.exists raises on some bad names)
    return paths


def _readings(value: Any) -> Iterator[str]:
    """Yield each path that a value may stand for: itself, the end of NAME=PATH, or the inputs of an earlier result."""
    if isinstance(value, str | os.PathLike):
        parts = str(os.fspath(value)).split("=")
        yield from (os.path.expanduser("=".join(parts[first:])) for first in range(len(parts)))  # noqa: PTH111
    elif isinstance(value, HasInputs):
        yield from map(str, value.inputs)


class HasInputs:
    """A result that remembers which files it was made from, so that saving it cannot replace them."""

    inputs: Iterable[Path] = ()


def command(function: Callable[Concatenate[Caller, P], R]) -> Callable[P, R]:
    """Turn a function that takes a Caller into a public function, which has the remaining parameters.

    Its `**options: Unpack[Groups]` become keywords of their own, in the signature and at the end of the docstring.
    The docstring gives a summary, an example for the shell and one for Python, and lastly its own `Args:`.
    """
    signature = _public_signature(function)

    @wraps(function)
    def public(*args: P.args, **kwargs: P.kwargs) -> R:
        for name in kwargs:
            if name not in signature.parameters:
                hint = did_you_mean(name, signature.parameters)
                raise InputError(f"ranktrial.{function.__name__} has no option '{name}'. {hint}")
        bound = signature.bind(*args, **kwargs)
        bound.arguments = {name: _rereadable(value) for name, value in bound.arguments.items()}
        with as_python_warnings():
            return function(Caller(bound.arguments), *bound.args, **bound.kwargs)

    vars(public)["__signature__"] = signature
    public.__doc__ = _with_flag_help(inspect.getdoc(function) or "", signature.parameters.values())
    return public


def _rereadable(value: Any) -> Any:
    """Turn a generator, a set or a dict's view into a list, since a command may read an argument more than once."""
    needs_list = isinstance(value, Iterator | Set | ValuesView) and not isinstance(value, io.IOBase)
    return list(value) if needs_list else value


def _public_signature(function: Callable[..., Any]) -> inspect.Signature:
    signature = inspect.signature(function)
    parameters = []
    for parameter in list(signature.parameters.values())[1:]:
        if parameter.kind is parameter.VAR_KEYWORD:
            [group] = get_args(parameter.annotation)
            parameters += keywords_of(group)
        else:
            parameters.append(parameter)
    return signature.replace(parameters=parameters)


def keywords_of(group: type) -> list[inspect.Parameter]:
    """Return a keyword parameter for each option of a group."""
    return [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=flag_of(hint).default, annotation=hint)
        for name, hint in declared(group).items()
    ]


def _with_flag_help(docstring: str, parameters: Iterable[inspect.Parameter]) -> str:
    """Add the parameters whose help is in a Flag to the `Args:` that end a docstring."""
    helps = {parameter.name: flag_of(parameter.annotation).help for parameter in parameters}
    return "\n".join([docstring, *(f"    {name}: {text}" for name, text in helps.items() if text)])
