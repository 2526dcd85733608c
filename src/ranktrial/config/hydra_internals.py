"""Everything that ranktrial needs of Hydra beyond its public API, which is why Hydra's version is capped.

A loader of our own needs no global Hydra instance, and does not disturb the caller's. It also lets an option that is
typed on the command line win over an experiment.
"""

import pickle
from collections.abc import Callable, Collection, Sequence
from copy import copy
from dataclasses import dataclass
from itertools import compress
from pathlib import Path
from typing import Any

from hydra import version
from hydra._internal.callbacks import Callbacks
from hydra._internal.config_loader_impl import ConfigLoaderImpl, get_overrides_dirname
from hydra._internal.config_repository import ConfigRepository, IConfigRepository
from hydra._internal.hydra import Hydra
from hydra._internal.utils import create_config_search_path
from hydra.core.config_search_path import ConfigSearchPath
from hydra.core.default_element import GroupDefault, ResultDefault
from hydra.core.hydra_config import HydraConfig
from hydra.core.object_type import ObjectType
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from hydra.core.plugins import Plugins
from hydra.core.utils import JobReturn, JobStatus, env_override, setup_globals
from hydra.plugins.config_source import ConfigResult
from hydra.types import HydraContext, RunMode
from omegaconf import DictConfig, OmegaConf

from ranktrial.config.secrets import without_engine_login
from ranktrial.config.trees import WARNINGS_KEY, dotted
from ranktrial.core.records import Json
from ranktrial.core.warnings import collecting, warn
from ranktrial.runtime.files import make_folder

Task = Callable[[DictConfig], float]


def initialise_hydra() -> None:
    """Set the globals that hydra.main would, unless the caller's own Hydra program has set them."""
    if not hasattr(version.getbase(), "major"):
        version.setbase("1.3")
    if not OmegaConf.has_resolver("now"):
        setup_globals()


class _Repository(ConfigRepository):
    """A config repository that parses each file once. The copies that Hydra makes of it share the parsed files."""

    def __init__(self, search_path: ConfigSearchPath, loaded: dict[tuple[str, str], bytes]) -> None:
        super().__init__(search_path)
        self._loaded = loaded

    def __deepcopy__(self, memo: dict[int, Any]) -> "_Repository":
        return copy(self)

    def load_config(self, config_path: str) -> ConfigResult | None:
        key = (config_path, repr(self._find_object_source(config_path, ObjectType.CONFIG)))
        if key not in self._loaded:
            self._loaded[key] = pickle.dumps(super().load_config(config_path))
        loaded: ConfigResult | None = pickle.loads(self._loaded[key])
        return loaded


class Loader(ConfigLoaderImpl):
    """Hydra's config loader, with caches that hold pickles so that each caller gets its own copy.

    The first of the folders that has an option wins.
    """

    def __init__(self, folders: Sequence[Path], beside: "Loader | None" = None) -> None:
        """Search the folders in order. A loader made `beside` another reuses the files that the other has parsed."""
        search_path = create_config_search_path(None)
        for folder in reversed(folders):
            search_path.prepend(f"ranktrial:{folder}", f"file://{folder}")
        super().__init__(search_path)
        self._loaded: dict[tuple[str, str], bytes] = beside._loaded if beside else {}
        self.repository = _Repository(search_path, self._loaded)
        self._overrides: list[str] = []
        self._master: DictConfig | None = None
        self._bases: dict[tuple[str, ...], bytes] = {}
        self._merged: dict[str, bytes] = {}
        self._parsed: dict[str, Override] = {}

    def __getstate__(self) -> dict[str, Any]:
        """Leave the large caches out, because a launcher sends the loader along with each job."""
        return vars(self) | {"_bases": {}, "_merged": {}, "_parsed": {}, "_master": None}

    def load_sweep_config(self, master_config: DictConfig, sweep_overrides: list[str]) -> DictConfig:
        """Compose one job of a sweep. Hydra composes each twice, but here jobs with the same options share a base."""
        self._master = master_config
        for word in set(sweep_overrides) - self._parsed.keys():
            self._parsed[word] = OverridesParser.create().parse_override(word)
        typed = [self._parsed[word] for word in sweep_overrides]
        is_value = list(map(self._sets_a_value, typed))
        options = [word for word, sets_one in zip(sweep_overrides, is_value, strict=True) if not sets_one]
        key = tuple(options)
        if key not in self._bases:
            self._bases[key] = pickle.dumps(super().load_sweep_config(master_config, options))
        composed: DictConfig = pickle.loads(self._bases[key])
        self._apply_overrides_to_config(list(compress(typed, is_value)), composed)
        task_overrides = [parsed for parsed in typed if not parsed.is_hydra_override()]
        job = composed.hydra.job
        composed.hydra.overrides.task = [parsed.input_line for parsed in task_overrides]
        job.override_dirname = get_overrides_dirname(task_overrides, **job.config.override_dirname)
        return composed

    def _sets_a_value(self, override: Override) -> bool:
        """Return whether the override sets a value within a group. Those can be applied last, in their own order."""
        key = override.key_or_group
        if override.package is not None or override.is_sweep_override() or override.is_hydra_override():
            return False
        return isinstance(override.value(), dict) or ("." in key and not self.repository.group_exists(key))

    def swept_job(self, overrides: list[str]) -> DictConfig | None:
        """Compose a job of the sweep that has run, or return None if only other processes composed its jobs."""
        return None if self._master is None else self.load_sweep_config(self._master, overrides)

    def load_configuration(
        self, config_name: str | None, overrides: list[str], *args: Any, **kwargs: Any
    ) -> DictConfig:
        self._overrides = overrides
        return super().load_configuration(config_name, overrides, *args, **kwargs)

    def _compose_config_from_defaults_list(self, defaults: list[ResultDefault], repo: IConfigRepository) -> DictConfig:
        """Merge the options, letting typed ones win over an experiment. Hydra applies typed values afterwards."""
        composed = self._merge(defaults, repo)
        experiments = [default for default in defaults if _is_in("experiment", default.config_path)]
        pairs = (override.partition("=") for override in self._overrides)
        typed = {key: value for key, _, value in pairs if key in _ALL_GROUPS and not value.startswith("{")}
        if experiments and typed:
            others = [default for default in defaults if not _comes_from(("experiment", "hydra"), default)]
            chosen = {group for default in experiments for group in _groups_chosen(default, repo)}
            with collecting() as warnings:
                _prefer_typed_options(composed, self._merge(others, repo), typed, chosen)
            if warnings:
                composed[WARNINGS_KEY] = warnings
        _drop_engine_login(composed)
        return composed

    def _merge(self, defaults: list[ResultDefault], repo: IConfigRepository) -> DictConfig:
        """Merge the options' files, once for each choice of options, whatever values are typed."""
        key = repr((defaults, repo.get_sources()))
        if key not in self._merged:
            self._merged[key] = pickle.dumps(super()._compose_config_from_defaults_list(defaults, repo))
        merged: DictConfig = pickle.loads(self._merged[key])
        return merged

    def multirun(self, name: str, root: str, task: Task, overrides: list[str], in_turn: bool) -> None:
        """Run a sweep. `in_turn` replaces the basic launcher with a faster one, which supports no callbacks."""
        hydra = Hydra(name, self)
        if not in_turn:
            hydra.multirun(root, task, overrides, with_log_configuration=False)
            return
        master = hydra.compose_config(root, overrides, RunMode.MULTIRUN)
        sweeper: Any = Plugins.instance().instantiate_sweeper(
            config=master, hydra_context=HydraContext(self, Callbacks(master)), task_function=task
        )
        sweeper.launcher = _SerialLauncher(self, master, task)
        sweeper.validate_batch_is_legal = lambda batch: None  # The launcher composes them all before the first runs.
        sweeper.sweep(list(map(str, OmegaConf.to_container(master.hydra.overrides.task) or ())))


@dataclass(frozen=True)
class _SerialLauncher:
    """A launcher like Hydra's basic one, without its four copies of each job's config."""

    loader: Loader
    master: DictConfig
    task: Task

    def launch(self, job_overrides: Sequence[Sequence[str]], initial_job_idx: int) -> list[JobReturn]:
        jobs = [self.loader.load_sweep_config(self.master, list(overrides)) for overrides in job_overrides]
        return [self._run(number, composed) for number, composed in enumerate(jobs, initial_job_idx)]

    def _run(self, number: int, composed: DictConfig) -> JobReturn:
        current: Any = HydraConfig.instance()
        hydra, earlier, current.cfg = composed.hydra, current.cfg, composed
        try:
            hydra.job.id = hydra.job.num = number
            hydra.runtime.output_dir = str(make_folder(Path(hydra.sweep.dir, str(number))))
            with env_override(hydra.job.env_set):
                return JobReturn(status=JobStatus.COMPLETED, _return_value=self.task(composed))
        finally:
            current.cfg = earlier


def _drop_engine_login(composed: DictConfig) -> None:
    """Remove the local engine's login from cluster.url, because Hydra saves a sweep's config as it was composed."""
    cluster = dict(composed.items_ex(resolve=False)).get("cluster")
    written: Any = OmegaConf.to_container(cluster) if isinstance(cluster, DictConfig) else {}
    urls = without_engine_login(written.get("url"))
    if urls != written.get("url"):
        composed.cluster.url = urls


def _is_in(group: str, config_path: str | None) -> bool:
    return (config_path or "").startswith(f"{group}/")


def _comes_from(groups: Sequence[str], default: ResultDefault) -> bool:
    """Return whether the default is an option of one of these groups, or was included by one."""
    return any(_is_in(group, default.config_path) or _is_in(group, default.parent) for group in groups)


def _groups_chosen(default: ResultDefault, repo: IConfigRepository) -> list[str]:
    loaded = repo.load_config(default.config_path or "")
    listed = (loaded and loaded.defaults_list) or []
    return [str(entry.group).lstrip("/") for entry in listed if isinstance(entry, GroupDefault)]


GROUPS = ("cluster", "index", "search", "embedding", "rerank", "chunking", "metrics", "gates", "dataset")
"""An experiment that chooses every one of these is a complete config, as a sweep's winner is."""
_ALL_GROUPS = (*GROUPS, "rewrite", "judge")
"""A winner from an earlier release chooses neither of the last two, and still counts as complete."""
_DEFINING_KEYS = {
    "dataset": ("kind", "id", "path", "corpus", "table", "queries", "qrels", "root", "questions"),
    "index": ("params.analyzer",),
    "embedding": ("model",),
    "rerank": ("model",),
    "judge": ("model", "url", "function"),
    "chunking": ("method",),
    "metrics": ("measures",),
}


def _prefer_typed_options(
    composed: DictConfig, without_experiment: DictConfig, typed: dict[str, str], chosen: Collection[str]
) -> None:
    """Change the composed config so that typed options win over the experiment, and warn of each.

    Hydra merges an experiment's values over every option, so it would otherwise score `dataset=scifact` on the
    experiment's own dataset.id. `chosen` holds the groups whose options the experiment chose. If it is a complete
    config, each typed group is replaced whole. Otherwise only the keys that define the typed option are replaced.
    """
    is_complete = set(GROUPS) <= set(chosen)
    for group, option in typed.items():
        of_option, of_experiment = _leaves(without_experiment.get(group)), _leaves(composed.get(group))
        if is_complete:
            replaced = [key for key in of_experiment if key not in of_option or of_option[key] != of_experiment[key]]
            composed[group] = without_experiment.get(group)
        else:
            defined = [key for key in _DEFINING_KEYS.get(group, ()) if of_option.get(key) not in (None, "???")]
            replaced = [key for key in defined if of_option[key] != of_experiment.get(key)]
            for key in replaced:
                OmegaConf.update(composed, f"{group}.{key}", of_option[key], merge=False)
        # A winner is meant to be run on other datasets, so that needs no warning.
        if replaced and not (is_complete and group == "dataset"):
            keys = ", ".join(f"{group}.{key}" for key in replaced[:5]) + (" and more" if len(replaced) > 5 else "")
            warn(f"{group}={option} replaces {keys}, which the experiment had set. To keep a value, type it.")


def _leaves(group: Any) -> Json:
    tree = OmegaConf.to_container(group) if isinstance(group, DictConfig) else {}
    return {key: value for key, value in dotted(tree) if not isinstance(value, dict)}
