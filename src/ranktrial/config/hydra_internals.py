"""All that ranktrial needs of Hydra beyond its public API, hence the cap on its version.

A loader of our own needs no global Hydra, and disturbs none.
"""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.config_repository import IConfigRepository
from hydra._internal.hydra import Hydra
from hydra._internal.utils import create_config_search_path
from hydra.core.default_element import GroupDefault, ResultDefault
from omegaconf import DictConfig

from ranktrial.config.typed_options import let_typed_win, typed_options


class Loader(ConfigLoaderImpl):
    """The first of the folders that has an option wins."""

    def __init__(self, folders: Sequence[Path]) -> None:
        search_path = create_config_search_path(None)
        for folder in reversed(folders):
            search_path.prepend(f"ranktrial:{folder}", f"file://{folder}")
        super().__init__(search_path)
        self._overrides: list[str] = []

    def load_configuration(
        self, config_name: str | None, overrides: list[str], *args: Any, **kwargs: Any
    ) -> DictConfig:
        self._overrides = overrides
        return super().load_configuration(config_name, overrides, *args, **kwargs)

    def _compose_config_from_defaults_list(self, defaults: list[ResultDefault], repo: IConfigRepository) -> DictConfig:
        """Hydra applies the typed values after this, so they win over all."""
        composed = super()._compose_config_from_defaults_list(defaults, repo)
        experiments = [default for default in defaults if _is_in("experiment", default.config_path)]
        if experiments and (typed := typed_options(self._overrides)):
            others = [
                d
                for d in defaults
                if not any(_is_in(g, path) for g in ("experiment", "hydra") for path in (d.config_path, d.parent))
            ]
            chosen = {group for default in experiments for group in _groups_chosen(default, repo)}
            let_typed_win(composed, super()._compose_config_from_defaults_list(others, repo), typed, chosen)
        return composed

    def multirun(self, name: str, root: str, task: Callable[[DictConfig], float], overrides: list[str]) -> None:
        Hydra(name, self).multirun(root, task, overrides, with_log_configuration=False)


def _is_in(group: str, config_path: str | None) -> bool:
    return (config_path or "").startswith(f"{group}/")


def _groups_chosen(default: ResultDefault, repo: IConfigRepository) -> list[str]:
    loaded = repo.load_config(default.config_path or "")
    listed = (loaded and loaded.defaults_list) or []
    return [str(entry.group).lstrip("/") for entry in listed if isinstance(entry, GroupDefault)]
