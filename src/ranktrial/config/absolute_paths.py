"""Making a config's paths absolute."""

from collections.abc import Callable
from itertools import product
from pathlib import Path

from ranktrial.config.judge_schema import JudgeConfig
from ranktrial.config.schema import Config, ModelConfig, RerankConfig, RewriteConfig
from ranktrial.config.search_schema import OneSearch
from ranktrial.errors import InputError

_PATH_KEYS = {
    "index": ("definition",),
    "dataset": ("path", "corpus", "queries", "model_qrels", "root", "questions"),
    "gates": ("baseline",),
}
_CERTIFICATE_KEYS = ("ca_certs", "client_cert", "client_key")


def make_paths_absolute(config: Config, cwd: Path) -> None:
    """Make the config's paths absolute, since its jobs and its saved copy may run from another folder."""

    def absolute(path: str) -> str:
        return str(cwd / Path(path).expanduser())

    for name, keys in _PATH_KEYS.items():
        group = getattr(config, name)
        for key in keys:
            value = getattr(group, key)
            if isinstance(value, str):
                setattr(group, key, absolute(value))
            elif value is not None:
                setattr(group, key, [absolute(path) for path in value])
    _resolve_paths_or_names(config, absolute)
    _resolve_function_files(config, absolute)
    _resolve_certificates(config, absolute)


def _resolve_paths_or_names(config: Config, absolute: Callable[[str], str]) -> None:
    """Resolve the labels and models that exist on disk. Any other is an ir_datasets id or a model on the hub."""
    config.dataset.qrels = [absolute(path) if Path(absolute(path)).is_file() else path for path in config.dataset.qrels]
    models: list[ModelConfig | JudgeConfig] = [config.embedding, config.rerank]
    if config.judge.thresholds:  # Only then is its model a local one of the user's choice.
        models.append(config.judge)
    for group in models:
        if group.model and Path(absolute(group.model)).is_dir():
            group.model = absolute(group.model)


def _resolve_function_files(config: Config, absolute: Callable[[str], str]) -> None:
    groups: list[OneSearch | RewriteConfig | RerankConfig | JudgeConfig] = [config.rewrite, config.rerank, config.judge]
    for group in (*groups, *config.search.named().values()):
        file, _, name = (group.function or "").rpartition(":")
        if file.endswith(".py"):
            group.function = f"{absolute(file)}:{name}"


def _resolve_certificates(config: Config, absolute: Callable[[str], str]) -> None:
    searches = {config.search.config_key(name): search for name, search in config.search.named().items()}
    for (prefix, group), key in product({"cluster": config.cluster, **searches}.items(), _CERTIFICATE_KEYS):
        if getattr(group, key) is not None:
            path = absolute(getattr(group, key))
            if not Path(path).exists():
                raise InputError(f"{prefix}.{key}: there is no file {path}. Check the path.")
            setattr(group, key, path)
