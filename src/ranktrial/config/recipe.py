"""An experiment file that reproduces one job's config, and needs only ./conf and the built-in options."""

import json
import tempfile
from collections.abc import Mapping
from pathlib import Path

from omegaconf import DictConfig

from ranktrial.config.composer import Composer
from ranktrial.config.overrides import by_key
from ranktrial.config.template_files import template_file
from ranktrial.config.trees import as_yaml, literal, plain
from ranktrial.config.typed_options import GROUPS
from ranktrial.core.records import Json
from ranktrial.formats.text.text_file import TextFile
from ranktrial.runtime.atomic_files import write_text
from ranktrial.store.file_names import WINNER, WINNER_FILE

_NOT_IN_RECIPES = ("output_dir", "baseline", "name", "resume")


def recipe(composer: Composer, composed: DictConfig, overrides: list[str]) -> str:
    """Return an experiment file that composes to this job's config, and needs only ./conf and the built-in options.

    Each group is written as its option and the values that differ. Where that fails, it is written in full.
    """
    wanted = {key: value for key, value in plain(composed, resolve=False).items() if key not in _NOT_IN_RECIPES}
    default_composer = Composer()
    _inline_templates(wanted.get("search") or {}, composer, default_composer)
    choices = composed.hydra.runtime.choices
    options = {
        group: choices.get(group) if choices.get(group) in default_composer.options(group) else None for group in GROUPS
    }
    while True:
        body = _changes(_compose_experiment(_experiment_text(options, {}), composer), wanted, set(by_key(overrides)))
        text = _experiment_text(options, body)
        given = _compose_experiment(text, composer)
        # They are compared as JSON, since the order of keys may matter and 1 must not equal true.
        wrong = [group for group in GROUPS if json.dumps(given.get(group)) != json.dumps(wanted.get(group))]
        if not wrong or not any(options.values()):
            return text
        # One group's option may set another's keys, so if dropping a group's own option does not help, all are dropped.
        options |= dict.fromkeys(wrong if any(options[group] for group in wrong) else GROUPS)


def _experiment_text(options: Mapping[str, str | None], body: Json) -> str:
    defaults = [{f"override /{group}": option} for group, option in options.items()]
    return "# @package _global_\n" + as_yaml({"defaults": defaults, **body})


def _compose_experiment(text: str, beside: Composer) -> Json:
    with tempfile.TemporaryDirectory(prefix="ranktrial-") as folder:
        write_text(Path(folder, WINNER_FILE), text)
        return Composer(folder, beside=beside).unresolved([f"experiment={WINNER}"])


def _inline_templates(search: Json, composer: Composer, default_composer: Composer) -> None:
    """Inline the templates whose files can be found only through --config-dir."""
    for one in (search, *(search.get("searches") or {}).values()):
        file = template_file(one.get("template"), composer.folders, composer.cwd)
        found = template_file(one.get("template"), default_composer.folders, default_composer.cwd)
        if file is not None and file != found:
            if file.suffix == ".mustache":
                one["syntax"] = "mustache"
            one["template"] = literal("".join(TextFile(file).lines()))


def _changes(before: Json, after: Json, named: set[str], prefix: str = "") -> Json:
    """Return the values that differ. A `named` key is kept even if it equals its default, which may change."""
    changes = {}
    for key, value in after.items():
        if isinstance(value, dict) and isinstance(before.get(key), dict):
            if inner := _changes(before[key], value, named, f"{prefix}{key}."):
                changes[key] = inner
        elif key not in before or before[key] != value or prefix + key in named:
            changes[key] = value
    return changes
