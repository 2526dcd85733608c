"""Command-line overrides, checked and quoted before Hydra's grammar sees them.

The errors that Hydra and YAML still raise are each turned into one line that names the fix.
"""

import re
from collections.abc import Callable, Sequence
from pathlib import Path

import yaml
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, Quote, QuotedString
from hydra.errors import HydraException, MissingConfigException

from ranktrial.config.schema import keys_under
from ranktrial.config.secrets import refuse_secret, without_engine_login
from ranktrial.errors import InputError, closest, did_you_mean, shorten

_OVERRIDE = re.compile(r"(\+\+|\+|~)?([\w./@-]+)(?:=(.*))?", re.DOTALL)
_SWEEP_FUNCTIONS = re.compile(r"(range|interval|choice|glob|sort|shuffle|tag|int|float|str|bool)\(")
_ALWAYS_TEXT = re.compile(
    r"name|output_dir|baseline|gates\.baseline|index\.name|dataset\.(id|path|split|corpus|table|queries|(model_)?qrels|root|questions)"
)
_FREE_KEYS = re.compile(r"\.(params|settings|fields|columns|label_map|weights|headers|headers_env|query_env)\.")
"""Under these keys, the user chooses the names."""
_UNPACKAGED_EXPERIMENT = "The experiment's file must start with this line, which it lacks: # @package _global_"


def by_key(overrides: Sequence[str]) -> dict[str, str]:
    """Return each override's value as it was typed, by its key."""
    pairs = (override.lstrip("+").partition("=") for override in overrides)
    return {key: _as_typed(value) for key, _, value in pairs}


def _as_typed(value: str) -> str:
    """Return the value without its quotes, or without the backslashes that Hydra adds in a sweep."""
    quoted = re.fullmatch(r"(['\"])([^'\"]*)\1", value)
    return quoted[2] if quoted else re.sub(r"\\([:= {}])", r"\1", value)


def prepared(word: str, is_group: Callable[[str], bool]) -> str:
    """Check one typed word, and return it with the prefix and the quotes that Hydra needs."""
    match = _OVERRIDE.fullmatch(word)
    if match is None or (match[3] is None and match[1] != "~"):
        # The word itself is not repeated: it may be a stray secret.
        raise InputError("An argument is not of the form key=value. See 'ranktrial --help'.")
    prefix, key, value = match[1] or "", match[2], match[3]
    if value is None:
        return word
    if key == "cluster.url":
        value = without_engine_login(value)
    tree = parse(f"key={value}") if key.startswith("search") and value.startswith("{") else None
    refuse_secret(key, tree.value() if tree and not tree.is_sweep_override() else value)
    if key in ("cluster", "embedding", "judge") and value.startswith("{"):
        raise InputError(f"Set the keys of {key} one by one, as in {key}.url=...")
    if is_group(key.partition("@")[0]):
        if key == "experiment" and prefix != "~":
            prefix = ""  # People type +experiment= from habit, since other Hydra projects need it.
    elif not key.startswith(("hydra.", "hydra/")) and _is_checked_by_schema(key) and prefix != "~":
        prefix = "++"  # The schema catches typos, so an option need not list a key for it to be set.
    return f"{prefix}{key}={_quoted_as_needed(key, value)}"


def _is_checked_by_schema(key: str) -> bool:
    """Return whether the schema covers this key, and raise if the key is misspelt."""
    parts = key.split(".")
    position = misspelt_part(key)
    if position is not None:
        raise unknown_key(parts[:position], parts[position])
    return keys_under(parts[:-1]) is not None or _FREE_KEYS.search(key) is not None


def misspelt_part(key: str) -> int | None:
    """Return the position of the first part of a dotted key that the schema does not know, if there is one."""
    parts = key.split(".")
    for position, part in enumerate(parts):
        known = keys_under(parts[:position])
        if known and part not in known:
            return position
    return None


def unknown_key(path: list[str], name: str) -> InputError:
    """Return the error for an unknown key, suggesting a similar one or the same name in another group."""
    if not path and name == "experiment":  # Hydra put the file's keys under its folder's name.
        return InputError(_UNPACKAGED_EXPERIMENT)
    intended = intended_key(path, name)
    hint = f"Did you mean '{intended}'?" if intended else did_you_mean(name, _allowed_under(path))
    return InputError(f"Unknown config key '{'.'.join([*path, name])}'. {hint}")


def intended_key(path: list[str], name: str) -> str | None:
    """Return the dotted key that an unknown one was probably meant to be, if there is one."""
    elsewhere = [f"{group}.{name}" for group in keys_under([]) or () if name in (keys_under([group]) or ())]
    if elsewhere:
        return elsewhere[0]
    similar = closest(name, _allowed_under(path))
    return similar and ".".join([*path, similar])


def _allowed_under(path: list[str]) -> list[str]:
    allowed = keys_under(path) or []
    return allowed if path else [*allowed, "experiment"]


def parse(override: str) -> Override | None:
    """Parse one override with Hydra's grammar, or return None if the grammar refuses it."""
    try:
        return OverridesParser.create().parse_override(override)
    except HydraException:
        return None


def in_quotes(text: str) -> str:
    return QuotedString(text, Quote.single).with_quotes()


def _quoted_as_needed(key: str, value: str) -> str:
    """Quote a value that Hydra's grammar would refuse, such as a URL with a query, or misread, such as the name 007."""
    parsed = parse(f"key={value}")
    if parsed is not None:
        if key == "baseline" and parsed.is_sweep_override():
            return in_quotes(value)
        number = not parsed.is_sweep_override() and type(parsed.value()) in (int, float)
        return in_quotes(value) if number and (_ALWAYS_TEXT.fullmatch(key) or re.match(r"0\d", value)) else value
    if _SWEEP_FUNCTIONS.match(value):
        raise InputError(f"{key}: Hydra cannot read the sweep '{value}'. Check its arguments.")
    if key in ("metrics.measures", "gates.require") and "(" in value and not re.search("['\"]", value):
        named = re.findall(r"(?:[^,(]|\([^()]*\)|\()+", value.removeprefix("[").removesuffix("]"))
        if value.startswith("[") or len(named) == 1:
            return f"[{','.join(in_quotes(item.strip()) for item in named)}]"
    if listed := re.fullmatch(r"\[([^\[\]{}'\"]*)\]", value):
        items = (item.strip() for item in listed[1].split(","))
        return f"[{','.join(item if parse(f'key=[{item}]') else in_quotes(item) for item in items)}]"
    if "," in value and key != "baseline":
        one, several = in_quotes(value), ",".join(map(in_quotes, value.split(",")))
        raise InputError(
            f'{key}: is that one value or several? Write "{key}={one}" for one, or "{key}={several}" with -m.'
        )
    return in_quotes(value)


_EXTRAS = {"joblib": "parallel", "ray": "ray", "optuna": "tune"}


def missing_config_error(
    error: MissingConfigException, folders: Sequence[Path], options_of: Callable[[str], list[str]]
) -> InputError:
    group, _, option = str(error.missing_cfg_file).rpartition("/")
    if group.startswith("hydra/") and option in _EXTRAS:
        extra = _EXTRAS[option]
        return InputError(
            f"{group}={option} needs ranktrial's extra '{extra}': pip install \".[{extra}]\" in its checkout."
        )
    if not group:
        return InputError(f"There is no config '{option}' in {', '.join(map(str, folders))}. Check the name.")
    if any((folder / group / f"{option}.yml").exists() for folder in folders):
        return InputError(f"Hydra reads only .yaml files. Rename {group}/{option}.yml.")
    return InputError(f"{group} has no option '{option}'. {did_you_mean(option, error.options or options_of(group))}")


def composition_error(error: Exception, keys_without: Callable[[str], list[str]]) -> InputError:
    """Explain why Hydra refused the config. `keys_without` lists the config's keys with one override left out."""
    text = " ".join(str(error).split())
    if ambiguous := re.match(r"Ambiguous value for argument '\+*([^=]+)=", text):
        return InputError(f"{ambiguous[1]} has several values. Add -m to sweep them, or put a list in [brackets].")
    if "Sweep parameters" in text:
        return InputError("A range of values needs a sweep. Add -m.")
    if unknown := re.match(r"Could not override '(?!hydra)([\w.-]+\.[\w-]+)'", text):
        key = unknown[1]
        similar = closest(key, keys_without(key))
        hint = f"Did you mean '{similar}'? " if similar else ""
        return InputError(f"Unknown config key '{key}'. {hint}To add it, write +{key}=...")
    if re.match(r"In 'experiment/[^']+': Could not override '\w+@experiment\.", text):
        return InputError(_UNPACKAGED_EXPERIMENT)
    cause = f" ({' '.join(str(error.__cause__).split())})" if error.__cause__ else ""
    return InputError(f"Cannot compose the config: {shorten(text + cause, 300)}")


def yaml_error(error: yaml.MarkedYAMLError) -> InputError:
    mark = error.problem_mark or error.context_mark
    if mark is None:
        return InputError(f"Broken YAML: {error.problem}.")
    path, fix = Path(mark.name), "Fix it there."
    lines = path.read_text(errors="replace").splitlines() if path.is_file() else []
    if "{{" in "".join(lines[max(0, mark.line - 1) : mark.line + 1]):
        fix = 'Put a value that starts with {{ in quotes: "{{ question }}".'
    return InputError(f"{path}, line {mark.line + 1}: broken YAML ({error.problem}). {fix}")
