"""The flags and --help: a command's are generated from its function's signature and docstring, and a job has a few."""

import argparse
import inspect
import re
import textwrap
from collections.abc import Mapping, Sequence
from os import PathLike
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, NoReturn, TypedDict, Union, get_args, get_origin

from ranktrial.commands import GROUPS, PRINT_SCORES, function_of
from ranktrial.commands.calling import keywords_of
from ranktrial.errors import InputError, did_you_mean, some_of
from ranktrial.options import HELP_SECTIONS, Flag, declared, flag_of

_SEARCHES = """\
Did this change make search better?

Run and compare searches (a job indexes, searches, scores and reports):
  ranktrial                            one job on the bundled sample
  ranktrial dataset=scifact            the same on another dataset
  ranktrial search.function=my.py:f    your own code; search.url=... for an API
  ranktrial -m index=standard,english  a sweep: a job for each, and a verdict
  ranktrial cluster=opensearch cluster.url=http://localhost:9200 \\
      index=existing index.name=products dataset=files dataset.qrels=quepid.csv"""

_BEFORE_PARSING = {"--verbose": "Print the whole report.", "--debug": "Show the traceback of an error."}
"""Every command has these flags. They are acted on before parsing, and are here for the help."""


class PrintingOptions(TypedDict, total=False):
    """The flags that only the terminal has. In Python they are the arguments of a result's `to_text`."""

    format: Annotated[
        Literal["table", "json", "tsv", "trec", "markdown", "latex"],
        Flag("How the scores are printed.", default="table"),
    ]
    per_query: Annotated[bool, Flag("Print each query's scores too.", default=False)]


class _Formatter(argparse.RawDescriptionHelpFormatter):
    def _format_args(self, action: argparse.Action, default_metavar: str) -> str:
        """Show a list as `K...`, which is shorter than argparse's `K [K ...]`, and several named values as they are."""
        if action.nargs not in ("*", "+"):
            return super()._format_args(action, default_metavar)
        return f"{action.metavar}{'' if ' ' in str(action.metavar) else '...'}"


class _Parser(argparse.ArgumentParser):
    """A parser whose errors are one line, with their fix. A flag may be typed with underscores for its dashes."""

    def __init__(self, command: str | None) -> None:
        super().__init__(
            f"ranktrial {command or ''}".strip(),
            description=command and _summary_and_examples(command),
            allow_abbrev=False,
            formatter_class=_Formatter,
            add_help=False,
        )
        self.options = self.add_argument_group("Options" if command else "Options of a job or a sweep")

    def read(self, words: Sequence[str]) -> dict[str, Any]:
        for flag, help in _BEFORE_PARSING.items():
            self.options.add_argument(flag, action="store_true", default=argparse.SUPPRESS, help=help)
        self.options.add_argument("-h", "--help", action="help", help="Print this help.")
        end = words.index("--") if "--" in words else len(words)
        flags = [re.sub(r"^--[\w-]+", lambda flag: flag[0].replace("_", "-"), word) for word in words[:end]]
        known = self._option_string_actions
        for flag in (word.partition("=")[0] for word in flags):
            if flag.startswith("--") and flag not in known:  # argparse would suggest no other spelling.
                raise InputError(f"{self.prog} has no flag {flag}. {did_you_mean(flag, known)}")
        given, unused = self.parse_known_intermixed_args([*flags, *words[end:]])
        if unused:
            self.error(f"{self.prog} has no use for {some_of(unused)}")
        return vars(given)

    def error(self, message: str) -> NoReturn:
        lacking = re.match(r"argument (?:\S+/)?(\S+): expected", message)
        if lacking:
            flag = lacking[1]
            raise InputError(f"{flag} needs a value. Write one that starts with a dash as {flag}=VALUE.")
        message = message.replace("the following arguments are required:", f"{self.prog} needs")
        raise InputError(f"{message.removeprefix('argument ')}. See '{self.prog} --help'.")


def read_flags(command: str, words: Sequence[str]) -> dict[str, Any]:
    """Return the arguments that a command line gives, by the names of the function's parameters."""
    _refuse_two_readers_of_stdin(words)
    function = function_of(command)
    parameters = [*inspect.signature(function).parameters.values()]
    parameters += keywords_of(PrintingOptions) if command in PRINT_SCORES else []
    arguments = [_Argument(parameter) for parameter in parameters if not flag_of(parameter.annotation).python_only]
    parser, helps = _Parser(command), _help_by_parameter(function.__doc__ or "")
    shown = (argument.usage for argument in arguments if argument.is_required or argument.flag.positional)
    parser.usage = " ".join([parser.prog, *shown, "[options]"])
    sections = {title: parser.add_argument_group(title) for title in HELP_SECTIONS}
    for argument in arguments:
        argument.add_to(sections.get(argument.section, parser.options), helps.get(argument.name, argument.flag.help))
    typed, given = parser.read(words), {}
    for argument in arguments:
        occurrences = argument.occurrences_in(typed)
        if occurrences:
            given[argument.name] = argument.value_of(occurrences, parser.prog)
        elif argument.is_required:
            parser.error(f"{parser.prog} needs {argument.option or argument.metavar}")
    return given


class _Argument:
    """A parameter as the command line has it: a switch, one value, or a list of values."""

    def __init__(self, parameter: inspect.Parameter) -> None:
        self.name, self._annotation, self._default = parameter.name, parameter.annotation, parameter.default
        self.flag = flag = flag_of(parameter.annotation)
        self.option = flag.name or (None if flag.positional else "--" + self.name.replace("_", "-"))
        self.is_required = parameter.default is parameter.empty
        self._type, is_list = _value_type(parameter.annotation)
        self._takes_several = is_list and not flag.repeats
        self._choices = get_args(self._type) or None

    @property
    def metavar(self) -> str:
        if self.flag.metavar:
            return self.flag.metavar
        if self._choices:
            return "|".join(self._choices)
        if self._type in (int, float):
            return "N" if self._type is int else "X"
        if self.option is None:
            return self.name.upper()
        is_path = any(get_origin(member) is PathLike for member in _members(self._annotation))
        return "PATH" if is_path else self.option.rpartition("-")[2].upper()

    @property
    def usage(self) -> str:
        values = f"{self.metavar}..." if self._takes_several else self.metavar
        words = values if self.flag.positional else f"{self.option} {values}"
        return words if self.is_required else f"[{words}]"

    @property
    def section(self) -> str:
        for title, groups in HELP_SECTIONS.items():
            if any(declared(group).get(self.name) == self._annotation for group in groups):
                return title
        return "Options"

    def add_to(self, section: Any, help: str) -> None:
        if self._default not in (None, (), inspect.Parameter.empty) and self._type is not bool:
            help = f"{help.removesuffix('.')} (default: {self._default})."
        help = help.replace("%", "%%")
        if self._type is bool:
            section.add_argument(self.option, dest=self.name, action="append_const", const=[], help=help)
            return
        if self.option:
            # A list flag with a default of its own, such as --charts, may stand alone.
            count = ("*" if self.flag.default else "+") if self._takes_several else 1
            added = section.add_argument(self.option, dest=self.name, action="append", nargs=count, help=help)
            added.metavar, added.required = self.metavar, self.is_required and not self.flag.positional
        if self.flag.positional:
            section.add_argument(
                f"bare {self.name}",
                nargs="*" if self._takes_several else "?",
                metavar=self.metavar,
                help=f"The same as {self.option}." if self.option else help,
            )

    def occurrences_in(self, typed: Mapping[str, Any]) -> list[list[str]]:
        """Return its words, as one list for each time that it was given."""
        bare = typed.get(f"bare {self.name}")
        first = [] if bare in (None, []) else [[bare] if isinstance(bare, str) else bare]
        return first + (typed.get(self.name) or [])

    def value_of(self, occurrences: list[list[str]], program: str) -> Any:
        if self._type is bool:
            return True
        if self.flag.parse:
            return self.flag.parse(occurrences)
        values = [self._converted(word) for words in occurrences for word in words]
        if self._takes_several or self.flag.repeats:
            return values or self.flag.default
        # The last of a repeated flag wins, but a second file must not replace the first without a word.
        if len(values) > 1 and self.option and self.option.endswith(("-run", "-file")):
            fix = "For several runs, use 'ranktrial matrix'." if self.option.endswith("-run") else "Join the files."
            raise InputError(f"{program} takes {self.option} once. {fix}")
        return values[-1]

    def _converted(self, word: str) -> Any:
        fault = f"{self.option or f'The {self.name}'} is '{word}'."
        if self._choices and word not in self._choices:
            raise InputError(f"{fault} {did_you_mean(word, self._choices)}")
        try:
            return self._type(word) if self._type in (int, float) else word
        except ValueError:
            raise InputError(f"{fault} Give {'a whole number' if self._type is int else 'a number'}.") from None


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


def _refuse_two_readers_of_stdin(words: Sequence[str]) -> None:
    """Refuse a second dash among the inputs. After --output, a dash is standard output."""
    inputs = [word for before, word in zip(["", *words], words, strict=False) if "--output" not in (before, word[:8])]
    if sum(word == "-" or word.endswith("=-") for word in inputs) > 1:
        raise InputError("Standard input is named twice, and holds one file. Give the other by its path.")


def _summary_and_examples(command: str) -> str:
    """Return what --help shows of a command's docstring: its first line, and its examples for the shell."""
    summary, *lines = (function_of(command).__doc__ or "\n").splitlines()
    examples = [f"  {line.strip().removeprefix('$ ')}" for line in lines if line.strip().startswith("$ ")]
    return "\n".join([summary, "", "For example:", *examples])


def _help_by_parameter(docstring: str) -> dict[str, str]:
    entries = re.findall(r"(?m)^    (\w+): (.*(?:\n     .*)*)", docstring.partition("Args:")[2])
    return {name: " ".join(text.split()) for name, text in entries}


def read_overrides(command: str | None, words: Sequence[str]) -> dict[str, Any]:
    """Read Hydra's key=value words and the few flags that go with them. With no command, they are a job or a sweep."""
    parser = _Parser(command)
    add = parser.options.add_argument
    add("overrides", nargs="*", metavar="key=value", help="Such as index=english or search.params.title_boost=2.")
    if command:
        parser.usage = f"{parser.prog} [key=value ...]"
    else:
        parser.usage = "ranktrial [-m] [key=value ...]\n       ranktrial COMMAND ...  (each has --help)"
        if "-h" in words or "--help" in words:  # It takes a while to gather.
            parser.description, parser.epilog = _list_of_commands(), _list_of_config_groups()
        add("-m", "--multirun", action="store_true", help="Sweep comma-separated values, and compare the jobs.")
        add("-c", "--cfg", choices=["job"], metavar="job", help="Print every config key with its value, and stop.")
        add("--resolve", action="store_true", help=argparse.SUPPRESS)  # Hydra's flag, for what --cfg does anyway.
    add("-cd", "--config-dir", "-cp", "--config-path", metavar="DIR", help="A conf folder to look in before ./conf.")
    add("-cn", "--config-name", "--config", metavar="FILE", help="Another root config, such as a job's config.yaml.")
    add("--version", action="store_true", default=argparse.SUPPRESS, help="Print the version.")
    return parser.read(words)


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
