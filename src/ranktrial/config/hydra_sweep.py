"""Hand a sweep to Hydra's sweeper and launcher."""

import importlib.util
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from hydra._internal.hydra import Hydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from ranktrial.config.checked_config import as_yaml, plain, validated
from ranktrial.config.composer import ROOT_NAME, Composer, Job, by_key
from ranktrial.config.overrides import parse
from ranktrial.config.secrets import refuse_secret
from ranktrial.core.records import Json
from ranktrial.errors import InputError

_NOT_IN_RECIPES = ("output_dir", "baseline", "name")


@dataclass(frozen=True)
class Trial:
    """One job of a sweep, before its config is checked."""

    folder: Path
    overrides: list[str]
    load: Callable[[], Job]


@dataclass(frozen=True)
class _Task:
    """What Hydra calls for each job, maybe in another process or on another machine."""

    work: Callable[[Trial], float]
    folders: list[Path]
    cwd: Path

    def __call__(self, composed: DictConfig) -> float:
        hydra = HydraConfig.get()
        overrides = list(map(str, OmegaConf.to_container(hydra.overrides.task) or ()))
        return self.work(Trial(Path(hydra.runtime.output_dir), overrides, partial(self.load, composed, overrides)))

    def load(self, composed: DictConfig, overrides: list[str]) -> Job:
        return Job(validated(composed, self.folders, self.cwd), by_key(overrides))


class Sweep:
    def __init__(self, composer: Composer, words: Sequence[str]) -> None:
        self._composer = composer
        self._overrides = composer.prepare(words)
        composed = composer.compose(self._overrides, RunMode.MULTIRUN)
        tree = plain(composed, resolve=False)
        refuse_secret("", tree)
        for group in ("cluster", "embedding", "experiment"):  # A swept option may hold one too.
            for option in by_key(self._overrides).get(group, "").split(",")[1:]:
                refuse_secret("", composer.unresolved([f"{group}={option}"]))
        with composer.explaining(self._overrides):
            self.output_dir: str | None = by_key(self._overrides).get("hydra.sweep.dir") or composed.get("output_dir")
            self.baseline: str | None = None if composed.get("baseline") is None else str(composed.baseline)
        choices = composed.hydra.runtime.choices
        self.tunes: bool = choices["hydra/sweeper"] != "basic"
        self._on_ray = str(choices["hydra/launcher"]).startswith("ray")
        self._sweeper = composed.hydra.sweeper
        if not self.tunes and (spans := [o for o in self._overrides if "interval(" in o]):
            raise InputError(f"{spans[0].lstrip('+')} needs a tuner. Add hydra/sweeper=optuna, or use range().")

    def run(self, work: Callable[[Trial], float], folder: Path) -> None:
        """`work` must not raise, and returns what a tuner is to maximise."""
        fixed = [
            f"hydra.sweep.dir={QuotedString(str(folder.resolve()), Quote.single).with_quotes()}",
            "hydra.sweep.subdir=${hydra.job.num}",
            "hydra.output_subdir=null",
            "hydra.job.chdir=false",
            "hydra.mode=MULTIRUN",
            "hydra/job_logging=none",
            "hydra/hydra_logging=none",
        ]
        if "direction" in self._sweeper:
            fixed.append("hydra.sweeper.direction=maximize")
            if self._sweeper.get("sampler") and self._sweeper.sampler.get("seed", 0) is None:
                fixed.append("hydra.sweeper.sampler.seed=0")  # The same points, so a rerun finds them cached.
        self._quieten()
        taken = by_key(fixed)
        overrides = [override for override in self._overrides if next(iter(by_key([override]))) not in taken]
        task = _Task(work, self._composer.folders, self._composer.cwd)
        with self._composer.explaining(overrides):
            hydra = Hydra(ROOT_NAME, self._composer.loader)
            hydra.multirun(self._composer.root, task, [*overrides, *fixed], with_log_configuration=False)

    def run_untuned(self, work: Callable[[Trial], float], folder: Path) -> None:
        """One job with the config's own values for all that the tuner will vary."""
        parsed = [
            (override, parse(override)) for override in self._overrides if not override.lstrip("+").startswith("hydra")
        ]
        fixed = [override for override, meaning in parsed if meaning and not meaning.is_sweep_override()]
        composer = self._composer
        task = _Task(work, composer.folders, composer.cwd)
        composed = composer.compose(fixed, RunMode.MULTIRUN)
        work(Trial(folder, fixed, partial(task.load, composed, fixed)))

    def _quieten(self) -> None:
        if self.tunes and importlib.util.find_spec("optuna"):
            importlib.import_module("optuna.logging").set_verbosity("WARNING")
        if self._on_ray:
            os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")

    def recipe(self, overrides: list[str]) -> str:
        """An experiment file that gives one job's config, and needs no other experiment."""
        composer = self._composer
        composed = composer.compose(overrides, RunMode.MULTIRUN)
        chosen = {
            group: option
            for group, option in reversed(list(composed.hydra.runtime.choices.items()))
            if option and group != "experiment" and composer.options(group) and not group.startswith("hydra")
        }
        base = plain(composer.compose([f"{group}={option}" for group, option in chosen.items()]), resolve=False)
        changes = _changes(base, plain(composed, resolve=False), set(by_key(overrides)))
        defaults = [{f"override /{group}": option} for group, option in chosen.items()]
        kept = {key: value for key, value in changes.items() if key not in _NOT_IN_RECIPES}
        return "# @package _global_\n" + as_yaml({"defaults": defaults, **kept})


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
