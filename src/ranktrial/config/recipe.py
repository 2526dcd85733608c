"""An experiment file that composes to one job's config, and needs nothing but ./conf and the built-in options."""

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
    """A group is its option and what differs from that. Where that cannot give it, it is written out in full."""
    wanted = {key: value for key, value in plain(composed, resolve=False).items() if key not in _NOT_IN_RECIPES}
    anywhere = Composer()
    _inline_templates(wanted.get("search") or {}, composer, anywhere)
    choices = composed.hydra.runtime.choices
    options = {group: choices.get(group) if choices.get(group) in anywhere.options(group) else None for group in GROUPS}
    while True:
        body = _changes(_composed(_text(options, {}), composer), wanted, set(by_key(overrides)))
        given = _composed(text := _text(options, body), composer)
        # As JSON, since the order of keys may matter, and 1 is not true.
        wrong = [group for group in GROUPS if json.dumps(given.get(group)) != json.dumps(wanted.get(group))]
        if not wrong or not any(options.values()):
            return text
        # One group's option may set another's keys, so if giving up its own is no help, all go.
        options |= dict.fromkeys(wrong if any(options[group] for group in wrong) else GROUPS)


def _text(options: Mapping[str, str | None], body: Json) -> str:
    defaults = [{f"override /{group}": option} for group, option in options.items()]
    return "# @package _global_\n" + as_yaml({"defaults": defaults, **body})


def _composed(text: str, beside: Composer) -> Json:
    with tempfile.TemporaryDirectory(prefix="ranktrial-") as folder:
        write_text(Path(folder, WINNER_FILE), text)
        return Composer(folder, beside=beside).unresolved([f"experiment={WINNER}"])


def _inline_templates(search: Json, composer: Composer, anywhere: Composer) -> None:
    """Those whose file only --config-dir made visible."""
    for one in (search, *(search.get("searches") or {}).values()):
        file, found = (template_file(one.get("template"), c.folders, c.cwd) for c in (composer, anywhere))
        if file is not None and file != found:
            one |= {"syntax": "mustache"} if file.suffix == ".mustache" else {}
            one["template"] = literal("".join(TextFile(file).lines()))


def _changes(before: Json, after: Json, named: set[str], prefix: str = "") -> Json:
    """What differs, and what was `named` even if it equals a default, since that may change."""
    changes = {}
    for key, value in after.items():
        if isinstance(value, dict) and isinstance(before.get(key), dict):
            if inner := _changes(before[key], value, named, f"{prefix}{key}."):
                changes[key] = inner
        elif key not in before or before[key] != value or prefix + key in named:
            changes[key] = value
    return changes
