"""From a composed config to a checked one, whose paths are absolute and whose templates are read."""

import json
import re
from collections.abc import Sequence
from itertools import product
from pathlib import Path

from omegaconf import DictConfig
from pydantic import ValidationError

from ranktrial.config.analysis_files import take_in_word_lists
from ranktrial.config.index_definition import take_in_definition
from ranktrial.config.judge_schema import JudgeConfig
from ranktrial.config.overrides import unknown_key
from ranktrial.config.pasted_search import search_body
from ranktrial.config.schema import Config, ModelConfig, RerankConfig, RewriteConfig
from ranktrial.config.search_schema import OneSearch
from ranktrial.config.secrets import read_secret, refuse_interpolated_secrets, refuse_secret
from ranktrial.config.trees import plain
from ranktrial.core.records import Json
from ranktrial.errors import InputError, did_you_mean
from ranktrial.formats.text.text_file import TextFile
from ranktrial.runtime.user_code import NO_NAME

_PATHS = {
    "index": ("definition",),
    "dataset": ("path", "corpus", "queries", "root", "questions"),
    "gates": ("baseline",),
}
_CERTIFICATES = ("ca_certs", "client_cert", "client_key")


def validated(composed: DictConfig, folders: Sequence[Path], cwd: Path) -> tuple[Config, list[str]]:
    """And warnings. `folders` are the conf folders, where template files may lie."""
    refuse_interpolated_secrets(unresolved := plain(composed, resolve=False))
    tree = plain(composed, resolve=True)
    refuse_secret("", tree)
    try:
        config = Config.model_validate(tree)
    except ValidationError as error:
        raise explained(error) from None
    _check_index_params(config, unresolved)
    for group, key in (("cluster", "password_env"), ("cluster", "api_key_env"), ("embedding", "api_key_env")):
        read_secret(f"{group}.{key}", getattr(getattr(config, group), key))
    _anchor_paths(config, cwd)
    encoding = config.dataset.encoding
    beside = [Path(config.index.definition).parent] if config.index.definition else []
    warnings = take_in_definition(config.index, encoding)
    places = [*beside, cwd, *(folder / "index" for folder in folders), *folders]
    warnings += take_in_word_lists(config.index, places, encoding)
    config.judge.prompt = prompt_text(config.judge.prompt, [*(folder / "judge" for folder in folders), *folders, cwd])
    for search in (config.search, *config.search.searches.values()):
        warnings += _read_template(search, folders, cwd, encoding)
    return config, warnings


def explained(error: ValidationError, within: Sequence[str] = ()) -> InputError:
    first = min(error.errors(), key=lambda fault: fault["type"] != "extra_forbidden")
    path = [str(part) for part in (*within, *first["loc"]) if not re.search(r"[\[\]]|^(str|int|float)$", str(part))]
    if first["type"] == "extra_forbidden":
        return unknown_key(path[:-1], path[-1])
    message = first["msg"].removeprefix("Value error, ")
    if first["type"] == "literal_error":
        choices = re.findall(r"'(\w+)'", first["ctx"]["expected"])
        message = f"'{first['input']}' is not known. {did_you_mean(str(first['input']), choices)}"
    return InputError(f"{'.'.join(path) or 'Config'}: {message}{'' if message[-1] in '.?' else '.'}")


def _check_index_params(config: Config, unresolved: Json) -> None:
    read = set(re.findall(r"\$\{(?:index|\.*)\.params\.(\w+)", json.dumps(unresolved, default=str)))
    for name in sorted(config.index.params.keys() - read):
        if config.index.resolved_params.get(name) == config.index.params[name]:
            continue
        hint = did_you_mean(name, read) if read else f"Use it as ${{index.params.{name}}}, or remove it."
        raise InputError(f"index.params.{name} is read by no setting or mapping. {hint}")


def _anchor_paths(config: Config, cwd: Path) -> None:
    def anchored(path: str) -> str:
        return str(cwd / Path(path).expanduser())

    for name, keys in _PATHS.items():
        group = getattr(config, name)
        for key in keys:
            if (path := getattr(group, key)) is not None:
                setattr(group, key, anchored(path) if isinstance(path, str) else list(map(anchored, path)))
    # These may be names instead: an ir_datasets id, a model on the hub.
    config.dataset.model_qrels = list(map(anchored, config.dataset.model_qrels))
    config.dataset.qrels = [anchored(path) if Path(anchored(path)).is_file() else path for path in config.dataset.qrels]
    models: list[ModelConfig | JudgeConfig] = [config.embedding, config.rerank]
    for model in [*models, config.judge] if config.judge.thresholds else models:
        if model.model and Path(anchored(model.model)).is_dir():
            model.model = anchored(model.model)
    searches = {config.search.place_of(name): search for name, search in config.search.named().items()}
    stages: list[OneSearch | RewriteConfig | RerankConfig] = [*searches.values(), config.rewrite, config.rerank]
    for group in stages:
        file, _, function = (group.function or "").rpartition(":")
        if file == NO_NAME and (group.cache or (config.search.cache and isinstance(group, OneSearch))):
            raise InputError(
                f"The results of '{function}' cannot be cached: a function with no name to import it by "
                "cannot be told from another. Leave cache out, or move it to a module."
            )
        if file.endswith(".py"):
            group.function = f"{anchored(file)}:{function}"
    if (file := (config.judge.function or "").rpartition(":")[0]).endswith(".py"):
        config.judge.function = anchored(file) + (config.judge.function or "").removeprefix(file)
    for (place, group), key in product({"cluster": config.cluster, **searches}.items(), _CERTIFICATES):
        if (path := getattr(group, key)) is not None:
            setattr(group, key, anchored(path))
            if not Path(anchored(path)).exists():
                raise InputError(f"{place}.{key}: there is no file {anchored(path)}. Check the path.")


def template_file(name: object, folders: Sequence[Path], cwd: Path) -> Path | None:
    """None for a template that is written in place."""
    if not isinstance(name, str) or "{" in name:
        return None
    places = [*(folder / "search" for folder in folders), *folders, cwd]
    return next((path for place in places if (path := place / Path(name).expanduser()).is_file()), None)


def _read_template(search: OneSearch, folders: Sequence[Path], cwd: Path, encoding: str | None) -> list[str]:
    """It gives warnings."""
    file = TextFile(found, encoding) if (found := template_file(search.template, folders, cwd)) else None
    if file:
        search.template = "".join(file.lines())
    elif isinstance(name := search.template, str) and "{" not in name:
        raise InputError(f"search.template: there is no file '{name}', here or in conf/search. Check the path.")
    if isinstance(search.template, str) and search.kind == "engine":
        search.template = search_body(search.template, file.name if file else "search.template")
    return file.warnings if file else []


def prompt_text(prompt: str | None, places: Sequence[Path]) -> str | None:
    """A prompt is the name of a file or, as a job saves it, its text."""
    if prompt is None or "{{" in prompt:
        return prompt
    for path in (place / Path(prompt).expanduser() for place in places):
        if path.is_file():
            text = "".join(TextFile(path).lines()).replace("\r\n", "\n")
            if "{{" in text:
                return text
            raise InputError(f"judge.prompt: {path} has no variable. Put {{{{ query }}}} and {{{{ document }}}} in it.")
    raise InputError(f"judge.prompt: there is no file '{prompt}', here or in conf/judge. Check the path.")
