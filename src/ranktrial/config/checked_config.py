"""From a composed config to a checked one, whose paths are absolute and whose templates are read."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import MissingMandatoryValue, OmegaConfBaseException
from pydantic import ValidationError

from ranktrial.config.overrides import unknown_key
from ranktrial.config.schema import Config, OneSearch
from ranktrial.config.secrets import read_secret, refuse_secret
from ranktrial.core.records import Json
from ranktrial.errors import InputError, did_you_mean
from ranktrial.formats.text.text_file import TextFile

_PATHS = {
    "cluster": ("ca_certs",),
    "dataset": ("path", "corpus", "queries", "root", "questions"),
    "gates": ("baseline",),
}


def plain(composed: DictConfig, resolve: bool) -> Json:
    job = OmegaConf.masked_copy(composed, [str(key) for key in composed if key != "hydra"])
    try:
        return dict(OmegaConf.to_container(job, resolve=resolve, throw_on_missing=resolve))  # type: ignore[arg-type]
    except MissingMandatoryValue as error:
        raise InputError(f"{error.full_key} is not set. Give it, as in {error.full_key}=...") from None
    except OmegaConfBaseException as error:
        cause = str(error).partition("\n")[0]
        raise InputError(f"{error.full_key}: {cause}. For a literal ${{, write \\${{.") from None


def validated(composed: DictConfig, folders: Sequence[Path], cwd: Path) -> Config:
    """`folders` are the conf folders, where template files may lie."""
    tree = plain(composed, resolve=True)
    refuse_secret("", tree)
    try:
        config = Config.model_validate(tree)
    except ValidationError as error:
        raise _explained(error) from None
    _check_index_params(config, plain(composed, resolve=False))
    for group, key in (("cluster", "password_env"), ("cluster", "api_key_env"), ("embedding", "api_key_env")):
        read_secret(f"{group}.{key}", getattr(getattr(config, group), key))
    _anchor_paths(config, cwd)
    for search in (config.search, *config.search.searches.values()):
        _read_template(search, [*(folder / "search" for folder in folders), *folders, cwd])
    return config


def _explained(error: ValidationError) -> InputError:
    first = min(error.errors(), key=lambda fault: fault["type"] != "extra_forbidden")
    path = [str(part) for part in first["loc"] if not re.search(r"[\[\]]|^(str|int|float)$", str(part))]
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
                setattr(group, key, anchored(path))
    # These may be names instead: an ir_datasets id, a model on the hub.
    config.dataset.qrels = [anchored(path) if Path(anchored(path)).is_file() else path for path in config.dataset.qrels]
    for model in (config.embedding, config.rerank):
        if model.model and Path(anchored(model.model)).is_dir():
            model.model = anchored(model.model)
    if config.cluster.ca_certs and not Path(config.cluster.ca_certs).exists():
        raise InputError(f"cluster.ca_certs: there is no file {config.cluster.ca_certs}. Check the path.")


def _read_template(search: OneSearch, folders: Sequence[Path]) -> None:
    name = search.template
    if not isinstance(name, str) or "{" in name:
        return
    found = next((path for folder in folders if (path := folder / Path(name).expanduser()).is_file()), None)
    if found is None:
        raise InputError(f"search.template: there is no file '{name}', here or in conf/search. Check the path.")
    search.template = "".join(TextFile(found).lines())


def saved_form(config: Config) -> Json:
    """What a job writes as config.yaml. Running it again goes to a new folder."""
    tree = config.model_dump()
    tree["index"]["resolved_params"] = dict(config.index.params)
    return dict(literal(tree | {"output_dir": None}))


def literal(node: Any) -> Any:
    """Escaped so that OmegaConf reads it back unchanged."""
    if isinstance(node, dict):
        return {key: literal(value) for key, value in node.items()}
    if isinstance(node, list):
        return [literal(item) for item in node]
    return re.sub(r"(\\*)\$\{", lambda match: match[1] * 2 + "\\${", node) if isinstance(node, str) else node


def as_yaml(tree: Json) -> str:
    return OmegaConf.to_yaml(OmegaConf.create(tree))
