"""A command's flags and --help, which cyclopts generates from its function's signature and docstring."""

import inspect
from collections.abc import Mapping, Sequence
from functools import partial
from os import PathLike
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, TypedDict, Union, get_args, get_origin

import cyclopts
from cyclopts.exceptions import CycloptsError, MissingArgumentError, RepeatArgumentError, UnusedCliTokensError

from ranktrial.commands import PRINT_SCORES, function_of
from ranktrial.commands.calling import keywords_of, summary_and_examples, with_flag_help
from ranktrial.errors import InputError, did_you_mean, some_of
from ranktrial.options import HELP_SECTIONS, Flag, declared, flag_of

_SECTIONS = {title: cyclopts.Group(title, sort_key=number) for number, title in enumerate(["Options", *HELP_SECTIONS])}


class PrintingOptions(TypedDict, total=False):
    """The flags that only the terminal has. In Python they are the arguments of a result's `to_text`."""

    format: Annotated[
        Literal["table", "json", "tsv", "trec", "markdown", "latex"],
        Flag("How the scores are printed.", default="table"),
    ]
    per_query: Annotated[bool, Flag("Print each query's scores too.", default=False)]


def print_help(command: str) -> None:
    _app(command).help_print([])


def read_flags(command: str, words: Sequence[str]) -> dict[str, Any]:
    """Return the arguments that a command line gives, by the names of the function's parameters."""
    _refuse_two_readers_of_stdin(words)
    try:
        _, bound, _ = _app(command).parse_args(words, exit_on_error=False, print_error=False, verbose=False)
    except CycloptsError as error:
        raise _explained(command, words, error) from None
    given = dict(bound.arguments)
    for name, parameter in inspect.signature(function_of(command)).parameters.items():
        flag = flag_of(parameter.annotation)
        if given.get(name) == []:  # A list flag that stands alone.
            given[name] = flag.default
        elif name in given and flag.parse:
            given[name] = flag.parse(given[name])
    return given


def _app(command: str) -> cyclopts.App:
    function = function_of(command)
    printing = keywords_of(PrintingOptions) if command in PRINT_SCORES else []
    parameters = [*inspect.signature(function).parameters.values(), *printing]
    flags = [_as_flag(parameter) for parameter in parameters if not flag_of(parameter.annotation).python_only]
    flags.sort(key=lambda flag: flag.kind)

    def as_typed() -> None:
        """Stand in for the function, whose types also admit frames, dicts and functions."""

    vars(as_typed)["__signature__"] = inspect.Signature(flags)
    as_typed.__annotations__ = {flag.name: flag.annotation for flag in flags}
    as_typed.__doc__ = with_flag_help(function.__doc__ or "", printing)
    return cyclopts.App(
        name=f"ranktrial {command}",
        help=summary_and_examples(function),
        default_command=as_typed,
        default_parameter=cyclopts.Parameter(negative=(), json_list=False),
        help_flags=(),
        version_flags=(),
        help_format="plaintext",
    )


def _as_flag(parameter: inspect.Parameter) -> inspect.Parameter:
    """Return a parameter as the command line has it: a switch, one value, or a list of values."""
    flag = flag_of(parameter.annotation)
    name = flag.name or "--" + parameter.name.replace("_", "-")
    item, is_list = _value_type(parameter.annotation)
    is_list = is_list or flag.repeats
    takes_several = is_list and not flag.repeats
    hint: Any = list[item] if is_list else item  # type: ignore[valid-type]
    kind: inspect._ParameterKind = parameter.KEYWORD_ONLY
    if flag.positional:
        kind = parameter.POSITIONAL_OR_KEYWORD if flag.name else parameter.POSITIONAL_ONLY
    converter = None
    if flag.parse:
        hint, converter = list[Any], _by_occurrence
    elif item in (int, float):
        converter = partial(_numbers, item, is_list)
    metavar = (flag.metavar or _metavar(parameter, name, item)) + ("..." if takes_several else "")
    settings = cyclopts.Parameter(
        name=None if kind is parameter.POSITIONAL_ONLY else name,
        metavar=None if item is bool else metavar,
        group=_SECTIONS[_section_of(parameter)],
        converter=converter,
        # A list flag with a default of its own, such as --charts, may stand alone.
        consume_multiple=(0 if flag.default else 1) if takes_several else False,
        # The last of a repeated flag wins, but a second file must not replace the first without a word.
        allow_repeating=is_list or not name.endswith(("-run", "-file")),
        show_default=parameter.default not in (None, (), parameter.empty) and item is not bool,
    )
    return parameter.replace(
        kind=kind, annotation=Annotated[hint | None if parameter.default is None else hint, settings]
    )


def _value_type(annotation: Any) -> tuple[Any, bool]:
    """Return the type of one value on the command line, and whether there may be several. Most are strings."""
    members = _members(annotation)
    lists = [member for member in members if get_origin(member) in (Sequence, Mapping)]
    if lists:
        members = _members(get_args(lists[-1])[-1])
    is_plain = len(members) == 1 and (members[0] in (bool, int, float) or get_origin(members[0]) is Literal)
    return members[0] if is_plain else str, bool(lists)


def _members(annotation: Any) -> list[Any]:
    """Return the types that an annotation allows, other than None."""
    if get_origin(annotation) is Annotated:
        annotation = get_args(annotation)[0]
    types = get_args(annotation) if get_origin(annotation) in (Union, UnionType) else [annotation]
    return [member for member in types if member is not NoneType]


def _metavar(parameter: inspect.Parameter, name: str, item: Any) -> str:
    if item in (int, float):
        return "N" if item is int else "X"
    is_path = any(get_origin(member) is PathLike for member in _members(parameter.annotation))
    return "PATH" if is_path else name.rpartition("-")[2].upper()


def _section_of(parameter: inspect.Parameter) -> str:
    for title, groups in HELP_SECTIONS.items():
        if any(declared(group).get(parameter.name) == parameter.annotation for group in groups):
            return title
    return "Options"


def _by_occurrence(hint: Any, tokens: Sequence[cyclopts.Token]) -> list[list[str]]:
    """Return a flag's words, as one list for each time that it was given."""
    occurrences: list[list[str]] = []
    for token in tokens:
        if token.index == 0:
            occurrences.append([])
        occurrences[-1].append(token.value)
    return occurrences


def _numbers(kind: type, is_list: bool, hint: Any, tokens: Sequence[cyclopts.Token]) -> Any:
    """Read numbers strictly. cyclopts would round 1.5 to 2, and take 'none' for no value."""
    numbers = []
    for token in tokens:
        try:
            numbers.append(kind(token.value))
        except ValueError:
            wanted = "a whole number" if kind is int else "a number"
            raise InputError(f"{token.keyword} is '{token.value}'. Give {wanted}.") from None
    return numbers if is_list else numbers[-1]


def _refuse_two_readers_of_stdin(words: Sequence[str]) -> None:
    """Refuse a second dash among the inputs. After --output, a dash is standard output."""
    inputs = [word for before, word in zip(["", *words], words, strict=False) if "--output" not in (before, word[:8])]
    if sum(word == "-" or word.endswith("=-") for word in inputs) > 1:
        raise InputError("Standard input is named twice, and holds one file. Give the other by its path.")


def _explained(command: str, words: Sequence[str], error: CycloptsError) -> InputError:
    """Return the error as one line, with its fix."""
    # A misspelt flag comes first, since it may be why a required one is missing.
    arguments = _app(command).assemble_argument_collection()
    known = [name for argument in arguments for name in argument.names if name.startswith("--")]
    for word in words:
        flag = word.partition("=")[0].replace("_", "-")
        if flag.startswith("--") and flag not in ("--", *known):
            return InputError(f"ranktrial {command} has no flag {flag}. {did_you_mean(flag, known)}")
    if isinstance(error.__cause__, InputError):
        return error.__cause__
    if isinstance(error, RepeatArgumentError):
        flag = (error.token.keyword or "").replace("_", "-")
        fix = "For several runs, use 'ranktrial matrix'." if flag.endswith("-run") else "Join the files."
        return InputError(f"ranktrial {command} takes {flag} once. {fix}")
    if isinstance(error, MissingArgumentError) and error.argument and error.argument.name in known:
        flag = error.argument.name
        if flag not in words:
            return InputError(f"ranktrial {command} needs {flag}. See 'ranktrial {command} --help'.")
        return InputError(f"{flag} needs a value. Write one that starts with a dash as {flag}=VALUE.")
    cause = " ".join(str(error).split())
    if isinstance(error, UnusedCliTokensError):
        cause = f"ranktrial {command} has no use for {some_of(error.unused_tokens or ())}."
    return InputError(f"{cause} See 'ranktrial {command} --help'.")
