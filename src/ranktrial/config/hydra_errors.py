"""The errors of Hydra and of YAML, each turned into one line that names the fix."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path

import yaml
from hydra.errors import MissingConfigException

from ranktrial.config.overrides import UNPACKAGED_EXPERIMENT
from ranktrial.errors import InputError, did_you_mean, shorten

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
        hint = did_you_mean(key, keys_without(key))
        hint = f"{hint} " if hint.startswith("Did") else ""
        return InputError(f"Unknown config key '{key}'. {hint}To add it, write +{key}=...")
    if re.match(r"In 'experiment/[^']+': Could not override '\w+@experiment\.", text):
        return InputError(UNPACKAGED_EXPERIMENT)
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
