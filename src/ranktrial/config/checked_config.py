"""Checking a composed config, making its paths absolute and reading the files that it names."""

import json
import re
from collections.abc import Sequence
from pathlib import Path

from omegaconf import DictConfig
from pydantic import ValidationError

from ranktrial.config.absolute_paths import make_paths_absolute
from ranktrial.config.analysis_files import inline_word_lists
from ranktrial.config.index_definition import inline_definition
from ranktrial.config.overrides import unknown_key
from ranktrial.config.schema import Config, RerankConfig, RewriteConfig
from ranktrial.config.search_schema import OneSearch
from ranktrial.config.secrets import read_secret, refuse_interpolated_secrets, refuse_secret, without_engine_login
from ranktrial.config.template_files import inline_template, prompt_text
from ranktrial.config.trees import plain
from ranktrial.core.records import Json
from ranktrial.errors import InputError, did_you_mean
from ranktrial.runtime.user_code import NO_NAME


def checked_config(composed: DictConfig, folders: Sequence[Path], cwd: Path) -> tuple[Config, list[str]]:
    """Return the checked config and any warnings. `folders` are the conf folders, which may hold template files."""
    unresolved = plain(composed, resolve=False)
    refuse_interpolated_secrets(unresolved)
    tree = plain(composed, resolve=True)
    if isinstance(tree.get("cluster"), dict):  # An interpolation may have given the login.
        tree["cluster"]["url"] = without_engine_login(tree["cluster"].get("url"))
    refuse_secret("", tree)
    try:
        config = Config.model_validate(tree)
    except ValidationError as error:
        raise validation_error(error) from None
    _check_index_params(config, unresolved)
    for group, key in (("cluster", "password_env"), ("cluster", "api_key_env"), ("embedding", "api_key_env")):
        read_secret(f"{group}.{key}", getattr(getattr(config, group), key))
    _refuse_caching_unnamed_functions(config)
    make_paths_absolute(config, cwd)
    encoding = config.dataset.encoding
    beside = [Path(config.index.definition).parent] if config.index.definition else []
    warnings = inline_definition(config.index, encoding)
    word_list_folders = [*beside, cwd, *(folder / "index" for folder in folders), *folders]
    warnings += inline_word_lists(config.index, word_list_folders, encoding)
    config.judge.prompt = prompt_text(config.judge.prompt, [*(folder / "judge" for folder in folders), *folders, cwd])
    for search in (config.search, *config.search.searches.values()):
        warnings += inline_template(search, folders, cwd, encoding)
    return config, warnings


def validation_error(error: ValidationError, within: Sequence[str] = ()) -> InputError:
    """Turn pydantic's error into one line about one mistake.

    An unknown key is reported first, since a typo also leaves the intended key unset.
    """
    first = min(error.errors(), key=lambda fault: fault["type"] != "extra_forbidden")
    # Pydantic's location also names the members of a union, such as str or list[str], which are not keys.
    path = [str(part) for part in (*within, *first["loc"]) if not re.search(r"[\[\]]|^(str|int|float)$", str(part))]
    if first["type"] == "extra_forbidden":
        return unknown_key(path[:-1], path[-1])
    message = first["msg"].removeprefix("Value error, ")
    if first["type"] == "literal_error":
        choices = re.findall(r"'(\w+)'", first["ctx"]["expected"])
        message = f"'{first['input']}' is not known. {did_you_mean(str(first['input']), choices)}"
    if not message.endswith((".", "?")):
        message += "."
    return InputError(f"{'.'.join(path) or 'Config'}: {message}")


def _check_index_params(config: Config, unresolved: Json) -> None:
    """Refuse an index param that no ${...} reads, since it is probably a typo."""
    read = set(re.findall(r"\$\{(?:index|\.*)\.params\.(\w+)", json.dumps(unresolved, default=str)))
    for name in sorted(config.index.params.keys() - read):
        if config.index.resolved_params.get(name) == config.index.params[name]:
            continue
        hint = did_you_mean(name, read) if read else f"Use it as ${{index.params.{name}}}, or remove it."
        raise InputError(f"index.params.{name} is read by no setting or mapping. {hint}")


def _refuse_caching_unnamed_functions(config: Config) -> None:
    stages: list[OneSearch | RewriteConfig | RerankConfig] = [
        *config.search.named().values(),
        config.rewrite,
        config.rerank,
    ]
    for stage in stages:
        file, _, function = (stage.function or "").rpartition(":")
        if file == NO_NAME and (stage.cache or (config.search.cache and isinstance(stage, OneSearch))):
            raise InputError(
                f"The results of '{function}' cannot be cached: a function with no name to import it by "
                "cannot be distinguished from another. Leave cache out, or move it to a module."
            )
