"""Running a sweep through Hydra's sweeper and launcher, and writing an experiment file that reproduces a job."""

import importlib.util
import json
import os
import re
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from itertools import product
from pathlib import Path

from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf, open_dict

from ranktrial.config.checking import template_file
from ranktrial.config.composer import (
    ROOT_NAME,
    Composer,
    PlannedJob,
    checked_job,
    named_inputs,
    with_unused_key_warning,
)
from ranktrial.config.groups import foreign_keys_beside
from ranktrial.config.hydra_internals import GROUPS
from ranktrial.config.overrides import by_key, in_quotes, parse
from ranktrial.config.secrets import refuse_interpolated_secrets, refuse_secret
from ranktrial.config.trees import as_yaml, chosen_holdout, dotted, literal, plain
from ranktrial.core.records import Json
from ranktrial.core.warnings import quietly, warn
from ranktrial.errors import InputError
from ranktrial.formats.text_file import TextFile
from ranktrial.runtime.files import write_text
from ranktrial.store.file_names import WINNER, WINNER_FILE

_CHOOSES_A_SEARCH = re.compile(r"(experiment|embedding|search|search\..*template|search@.*)$")
_MAY_HOLD_SECRETS = ("cluster", "embedding", "experiment", "search", "rewrite", "rerank", "judge")
_TO_MAXIMISE = {"direction": "maximize", "maximize": "true", "minimize": "false"}
"""The settings that make Optuna, Nevergrad and Ax maximise. The last two minimise by default."""


class UnfitSweep(InputError):
    """The sweep as a whole cannot run, though each of its jobs might."""


@dataclass(frozen=True)
class Trial:
    """One job of a sweep, before its config is checked."""

    folder: Path
    overrides: list[str]
    load: Callable[[], PlannedJob]


@dataclass(frozen=True)
class _Task:
    """The function that Hydra calls for each job, possibly in another process or on another machine."""

    work: Callable[[Trial], float]
    folders: list[Path]
    cwd: Path
    mixes_searches: bool
    """Whether the sweep tries several searches. A typed key such as search.url then applies only where it fits."""

    def __call__(self, composed: DictConfig) -> float:
        hydra = HydraConfig.get()
        overrides = list(map(str, OmegaConf.to_container(hydra.overrides.task) or ()))
        return self.run(Path(hydra.runtime.output_dir), composed, overrides)

    def run(self, folder: Path, composed: DictConfig, overrides: list[str]) -> float:
        if self.mixes_searches:
            overrides = without_foreign_keys(composed, overrides)
        return self.work(Trial(folder, overrides, partial(self.load, composed, overrides)))

    def load(self, composed: DictConfig, overrides: list[str]) -> PlannedJob:
        job = checked_job(composed, overrides, self.folders, self.cwd)
        return job if self.mixes_searches else with_unused_key_warning(job)


def mixes_searches(composer: Composer, overrides: list[str]) -> bool:
    return any(len(composer.values_of(word)) > 1 for word in overrides if re.match("(search|experiment)=", word))


def without_foreign_keys(composed: DictConfig, overrides: list[str]) -> list[str]:
    """Drop the typed keys that this job's kind of search lacks, from both the overrides and the composed config."""
    typed = {word: match[1] for word in overrides if (match := re.match(r"\+*search\.(\w+)", word))}
    search = plain(composed, resolve=False).get("search") or {}
    foreign = foreign_keys_beside({key: value for key, value in search.items() if key not in typed.values()})
    dropped = {word: key for word, key in typed.items() if key in foreign}
    for key in set(dropped.values()):
        with open_dict(composed):
            composed.search.pop(key, None)
    return [word for word in overrides if word not in dropped]


def _maximising(sweeper: DictConfig) -> list[str]:
    """Return the overrides that make a tuner look for the highest value."""
    overrides = []
    for key, _ in dotted(OmegaConf.to_container(sweeper)):
        name = key.rpartition(".")[2]
        if name in _TO_MAXIMISE and not key.startswith("params."):
            overrides.append(f"hydra.sweeper.{key}={_TO_MAXIMISE[name]}")
    return overrides


class Sweep:
    """A sweep that is composed, checked for secrets and ready to run."""

    def __init__(self, composer: Composer, words: Sequence[str]) -> None:
        self.composer = composer
        self.words = words
        composer.is_for_sweep = True
        self._overrides = composer.prepare(words)
        composed = composer.compose(self._overrides, RunMode.MULTIRUN)
        tree = plain(composed, resolve=False)
        swept = [
            self.composer.values_of(word) for word in self._overrides if word.partition("=")[0] in _MAY_HOLD_SECRETS
        ]
        options = [composer.unresolved([option]) for values in swept if len(values) > 1 for option in values]
        for written in (tree, *options):
            refuse_secret("", written)
            refuse_interpolated_secrets(written)
        self._mixes_searches = mixes_searches(composer, self._overrides)
        with composer.explaining(self._overrides):
            output_dir = by_key(self._overrides).get("hydra.sweep.dir") or composed.get("output_dir")
            baseline = composed.get("baseline")
            holdout = chosen_holdout(composed, by_key(self._overrides))
        if OmegaConf.is_config(output_dir):
            raise InputError("output_dir: it is a list or a mapping. Give one folder.")
        self.output_dir = None if output_dir is None else str(output_dir)
        self.baseline = None if baseline is None else str(baseline)
        self.holdout = holdout if isinstance(holdout, float) else None
        """The share of the queries to hold out even with no tuner, if the user set one. Each job checks its value."""
        choices = composed.hydra.runtime.choices
        self.tunes: bool = choices["hydra/sweeper"] != "basic"
        self.runs_in_turn: bool = not (self.tunes or choices["hydra/launcher"] != "basic" or composed.hydra.callbacks)
        """Whether the jobs run in this process, with no tuner or callback that waits for their results or files."""
        self._on_ray = str(choices["hydra/launcher"]).startswith("ray")
        self._sweeper = composed.hydra.sweeper
        self._has_model = bool((tree.get("embedding") or {}).get("model"))
        self._maximising = _maximising(self._sweeper)
        self._sweeper_name = choices["hydra/sweeper"]
        if self.tunes and any((tree.get("judge") or {}).get(key) for key in ("url", "model", "function")):
            raise UnfitSweep(
                "A tuner needs the same labels in every trial, and a judge would add to them. Label a few varied "
                "jobs with 'ranktrial judge', and tune with its file as dataset.model_qrels."
            )
        intervals = [word for word in self._overrides if "interval(" in word]
        if intervals and not self.tunes:
            raise UnfitSweep(f"{intervals[0].lstrip('+')} needs a tuner. Add hydra/sweeper=optuna, or use range().")

    def warn_if_it_may_minimise(self) -> None:
        if self.tunes and not self._maximising:
            warn(
                f"hydra/sweeper={self._sweeper_name} has no key direction, maximize or minimize for ranktrial to "
                "set. Jobs return a value to maximise: a sweeper that minimises looks for the worst config."
            )

    def inputs(self) -> list[Path]:
        """Return the paths that the jobs read and an earlier run may have written."""
        used = self.output_dir is not None and any(Path(self.output_dir).expanduser().glob("*"))
        return named_inputs(self.words, self.composer) if used else []  # Finding them takes a while.

    def searches_with_a_model(self) -> Iterator[Callable[[], PlannedJob]]:
        """Yield a job's loader for each search that the sweep tries, if there are several and a model may be used."""
        in_config = (f"{key}={values}" for key, values in (self._sweeper.get("params") or {}).items())
        values = {
            key: self.composer.values_of(word) for word in (*in_config, *self._overrides) for key in by_key([word])
        }
        values = {key: words if _CHOOSES_A_SEARCH.match(key) else words[:1] for key, words in values.items() if words}
        may_have_model = self._has_model or any(key.startswith(("embedding", "experiment")) for key in values)
        if may_have_model and any(len(words) > 1 for words in values.values()):
            for words in map(list, product(*values.values())):
                yield partial(self._job, words)

    def _job(self, words: list[str]) -> PlannedJob:
        return checked_job(self.composer.compose(words), words, self.composer.folders, self.composer.cwd)

    def run(self, work: Callable[[Trial], float], folder: Path) -> None:
        """Call `work` for each job. It must not raise, and it returns the value that a tuner is to maximise."""
        fixed = [
            f"hydra.sweep.dir={in_quotes(str(folder.resolve()))}",
            "hydra.sweep.subdir=${hydra.job.num}",
            "hydra.output_subdir=null",
            "hydra.job.chdir=false",
            "hydra.mode=MULTIRUN",
        ]
        if not self.runs_in_turn:
            fixed += ["hydra/job_logging=none", "hydra/hydra_logging=none"]
        fixed += self._maximising
        sampler = self._sweeper.get("sampler")
        if isinstance(sampler, DictConfig) and sampler.get("seed", 0) is None:
            fixed.append("hydra.sweeper.sampler.seed=0")  # A rerun then tries the same points, and finds them cached.
        if self.tunes and importlib.util.find_spec("optuna"):
            importlib.import_module("optuna.logging").set_verbosity("WARNING")
        if self._on_ray:
            os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
        taken = by_key(fixed)
        overrides = [override for override in self._overrides if by_key([override]).keys().isdisjoint(taken)]
        with self.composer.explaining(overrides):
            loader, root = self.composer.loader, self.composer.root
            loader.multirun(ROOT_NAME, root, self._task(work), [*overrides, *fixed], self.runs_in_turn)

    def _task(self, work: Callable[[Trial], float]) -> _Task:
        return _Task(work, self.composer.folders, self.composer.cwd, self._mixes_searches)

    def run_untuned(self, work: Callable[[Trial], float], folder: Path) -> None:
        """Run one job that has the config's own values for every key that the tuner will vary."""
        fixed = []
        for override in self._overrides:
            parsed = parse(override)
            if parsed and not parsed.is_sweep_override() and not override.lstrip("+").startswith("hydra"):
                fixed.append(override)
        self._task(work).run(folder, deepcopy(self.composer.compose(fixed, RunMode.MULTIRUN)), fixed)

    def recipe(self, overrides: list[str]) -> str:
        """Return the text of an experiment file that reproduces one of the sweep's jobs."""
        with self.composer.explaining(overrides):
            composed = self.composer.loader.swept_job(overrides)
        return recipe(self.composer, composed or self.composer.compose(overrides, RunMode.MULTIRUN), overrides)


def varied_job(
    composer: Composer, words: Sequence[str], added: Json, replaced: Json
) -> tuple[PlannedJob, Callable[[], str]]:
    """Return a job with a tree merged into its config and some dotted keys replaced, and a writer of its recipe."""
    overrides = composer.prepare(words)
    composed = deepcopy(composer.compose(overrides))
    OmegaConf.set_struct(composed, False)
    composed.merge_with(literal(added))
    for key, value in replaced.items():
        OmegaConf.update(composed, key, literal(value), merge=False, force_add=True)
    job = checked_job(composed, overrides, composer.folders, composer.cwd)
    return job, partial(recipe, composer, composed, overrides)


_NOT_IN_RECIPES = ("output_dir", "baseline", "holdout", "name", "resume")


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


@quietly()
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
