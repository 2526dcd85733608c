"""Converting a config to plain dicts and to YAML."""

import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any

import yaml
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import InterpolationToMissingValueError, MissingMandatoryValue, OmegaConfBaseException

from ranktrial.config.schema import Config
from ranktrial.core.records import Json
from ranktrial.errors import InputError

WARNINGS_KEY = "_warnings_"
"""A composed config keeps its warnings under this key, because it is cached, and sent alone to other processes."""


def plain(composed: DictConfig, resolve: bool) -> Json:
    """Return the composed config as plain dicts, without Hydra's own keys."""
    keys = [key for key in composed if key not in ("hydra", WARNINGS_KEY)]
    as_plain = partial(OmegaConf.to_container, resolve=resolve, throw_on_missing=resolve)
    try:
        return {str(k): as_plain(v) if OmegaConf.is_config(v) else v for k, v in composed.items_ex(resolve, keys)}
    except OmegaConfBaseException as error:
        raise _resolving_error(error) from None


def _resolving_error(error: OmegaConfBaseException) -> InputError:
    if isinstance(error, MissingMandatoryValue):
        return InputError(f"{error.full_key} is not set. Give it, as in {error.full_key}=...")
    cause = str(error).partition("\n")[0]
    return InputError(f"{error.full_key}: {cause}. For a literal ${{, write \\${{.")


def resolved_by_key(composed: DictConfig) -> tuple[Json, dict[str, InputError | None]]:
    """Return the config as plain dicts without the keys that cannot be resolved, and the error of each of those.

    A key that only refers to one that is not set has no error of its own.
    """
    errors: dict[str, InputError | None] = {}

    def resolved(node: DictConfig, names: Iterable[Any], prefix: str) -> Json:
        tree: Json = {}
        for name in names:
            try:
                value = node[name]
                if isinstance(value, DictConfig):
                    value = resolved(value, value, f"{prefix}{name}.")
                elif OmegaConf.is_config(value):
                    value = OmegaConf.to_container(value, resolve=True, throw_on_missing=True)
                tree[name] = value
            except OmegaConfBaseException as error:
                follows = isinstance(error, InterpolationToMissingValueError)
                errors[f"{prefix}{name}"] = None if follows else _resolving_error(error)
        return tree

    return resolved(composed, plain(composed, resolve=False), ""), errors


def chosen_holdout(composed: DictConfig, typed_keys: Collection[str]) -> Any:
    """Return the holdout that the user set, or None.

    A job's config.yaml from before the key gates.accept holds 0.3 whether or not anybody chose it.
    """
    tree, share = plain(composed, resolve=False), composed.get("holdout")
    is_saved = "resolved_params" in (tree.get("index") or ()) and "accept" not in (tree.get("gates") or ())
    return None if share == 0.3 and is_saved and "holdout" not in typed_keys else share


def saved_form(config: Config) -> Json:
    """Return what a job writes as config.yaml. Running that again uses a new folder, and resumes only if told to."""
    tree = config.model_dump()
    tree["index"]["resolved_params"] = dict(config.index.params)
    return dict(literal(tree | {"output_dir": None, "resume": False}))


def literal(node: Any) -> Any:
    """Escape every ${ in the value, so that OmegaConf reads it back unchanged."""
    if isinstance(node, dict):
        return {key: literal(value) for key, value in node.items()}
    if isinstance(node, list):
        return [literal(item) for item in node]
    return re.sub(r"(\\*)\$\{", lambda match: match[1] * 2 + "\\${", node) if isinstance(node, str) else node


class _Dumper(getattr(yaml, "CSafeDumper", yaml.SafeDumper)):  # type: ignore[misc]
    """A dumper that writes what OmegaConf.to_yaml would, ten times as fast, which counts with inlined word lists."""

    def ignore_aliases(self, data: Any) -> bool:
        return True


def _represent_text(dumper: Any, text: str) -> Any:
    """Quote text that another YAML reader may take for a boolean or a number, as OmegaConf does with 1e3."""
    needs_quotes = text in ("y", "Y", "n", "N")
    with suppress(ValueError):
        float(text)
        needs_quotes = True
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, style="'" if needs_quotes else None)


_Dumper.add_representer(str, _represent_text)


def as_yaml(tree: Json) -> str:
    return yaml.dump(tree, Dumper=_Dumper, allow_unicode=True, sort_keys=False)


def dotted(tree: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield the dotted key and the value of every entry, at any depth."""
    for key, value in tree.items():
        yield f"{prefix}{key}", value
        if isinstance(value, dict):
            yield from dotted(value, f"{prefix}{key}.")
