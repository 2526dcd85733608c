"""Composing a job from overrides and conf folders.

A command's output folder and inputs can also be found without a checked config, as for a sweep or after a mistake.
"""

import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any
from warnings import catch_warnings, filterwarnings

import yaml
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import HydraException, MissingConfigException
from hydra.types import RunMode
from omegaconf import DictConfig
from omegaconf.errors import OmegaConfBaseException

from ranktrial.config.checking import checked_config
from ranktrial.config.hydra_internals import Loader, initialise_hydra
from ranktrial.config.overrides import (
    by_key,
    composition_error,
    missing_config_error,
    misspelt_part,
    parse,
    prepared,
    yaml_error,
)
from ranktrial.config.schema import Config
from ranktrial.config.trees import WARNINGS_KEY, dotted, plain
from ranktrial.core.records import Json
from ranktrial.core.warnings import collecting, warn
from ranktrial.errors import InputError, shorten
from ranktrial.formats.text_file import PathLike
from ranktrial.runtime.work import SharedWork

_PACKAGE = Path(__file__).parents[1]
BUILT_IN = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parents[1] / "conf"
ROOT_NAME = "ranktrial"
Functions = Mapping[str, Callable[..., Any]]
"""The functions that were passed from Python, by the config key that each stands for."""
_LONGEST_NAME = 80
_NOT_IN_NAMES = re.compile(r"show_fields|hydra|output_dir|baseline|cluster|gates|judge|cache|resume")
_IMPLIED_OPTIONS = {
    r"search\.url=": "search=http",
    r"search\.function=": "search=python",
    r"search\.stored=|search\.template=.*\.mustache'?$": "search=custom",
    r"index\.definition=": "index=custom",
}
_DEFAULT_OPTIONS = {"search": "bm25", "index": "english"}


@dataclass(frozen=True)
class PlannedJob:
    """A job that is ready to run: its checked config, and the overrides that it was composed from."""

    config: Config
    overrides: dict[str, str]
    default_name: str = "defaults"
    """The job's name if neither its config nor its overrides give one."""
    inputs: Sequence[Path] = ()
    """The paths that the job reads and an earlier run may have written."""
    warnings: Sequence[str] = ()
    """The warnings about its config, which count only if the job is run or checked."""
    shares_vectors: bool = False
    """Whether another job of the sweep searches the vectors that this one embeds."""
    functions: Functions = field(default_factory=dict)
    shared: SharedWork = field(default_factory=SharedWork, compare=False)

    @property
    def name(self) -> str:
        """The name in the config, or else one made of the overrides that affect the results."""
        parts = [f"{k}={Path(v).name or v}" for k, v in self.overrides.items() if not _NOT_IN_NAMES.match(k)]
        while len(" ".join(parts)) > _LONGEST_NAME and len(parts) > 1:
            del parts[0]  # What is being tried usually comes last.
        return self.config.name or shorten(" ".join(parts), _LONGEST_NAME) or self.default_name


def checked_job(composed: DictConfig, overrides: Sequence[str], folders: Sequence[Path], cwd: Path) -> PlannedJob:
    with collecting(composed.get(WARNINGS_KEY, ())) as warnings:
        config = checked_config(composed, by_key(overrides), folders, cwd)
    inputs = _input_paths(dict(dotted(config.model_dump(include={"dataset", "gates"}))))
    return PlannedJob(config, by_key(overrides), inputs=inputs, warnings=warnings)


def with_unused_key_warning(job: PlannedJob) -> PlannedJob:
    """Return the job with a warning if it overrides the engine's keys but runs no search on the engine."""
    unused = [key for key in job.overrides if re.match(r"(cluster|index|chunking)\b", key)]
    if job.config.search.uses_engine or not unused:
        return job
    with collecting(job.warnings) as warnings:
        warn(f"No search runs on the engine, so {' and '.join(unused)} can have no effect on the figures.")
    return replace(job, warnings=warnings)


def _input_paths(by_dotted_key: Mapping[str, Any]) -> list[Path]:
    """Return the config's paths that may name an earlier run's files. Only a baseline is read as a whole folder."""
    paths = []
    files = ("corpus", "table", "queries", "qrels", "model_qrels", "questions")
    for key in (*(f"dataset.{name}" for name in files), "gates.baseline", "gates.accept"):
        value = by_dotted_key.get(key)
        items = value if isinstance(value, list) else [value]
        # Unlike Path's methods, these functions do not raise on a malformed name.
        named = [os.path.expanduser(str(item)) for item in items if item]  # noqa: PTH111
        paths += [Path(name) for name in named if key == "gates.baseline" or os.path.isfile(name)]  # noqa: PTH113
    return paths


class Composer:
    """A composer of configs. It looks for an option in --config-dir, then in ./conf, then among the built-in ones."""

    def __init__(
        self, config_dir: PathLike | None = None, config_name: str | None = None, beside: "Composer | None" = None
    ) -> None:
        """Find the conf folders. A composer made `beside` another reuses the files that the other has parsed."""
        self.cwd = Path.cwd()
        self.root = config_name or ROOT_NAME
        chosen = [] if config_dir is None else [Path(config_dir).expanduser().resolve()]
        file = Path(self.root)
        if not chosen and file.suffix == ".yaml" and file.is_file():
            chosen, self.root = [file.resolve().parent], file.name
        if chosen and not chosen[0].is_dir():
            raise InputError(f"--config-dir: there is no folder {config_dir}. Check the path.")
        self.folders = [folder for folder in dict.fromkeys([*chosen, self.cwd / "conf", BUILT_IN]) if folder.is_dir()]
        self.loader: Loader = Loader(self.folders, beside.loader if beside else None)
        self._composed: dict[tuple[object, ...], DictConfig] = {}
        self.is_for_sweep = False
        """Whether a sweep was asked of it, so that a key with several values is no fault."""

    def prepare_word(self, word: str) -> str:
        return prepared(word, lambda key: key.startswith("hydra/") or bool(self.options(key)))

    def prepare(self, words: Sequence[str]) -> list[str]:
        """Turn the words as they were typed into overrides that Hydra accepts."""
        overrides = list(map(self.prepare_word, words))
        overrides = [*self._implied_options(overrides), *overrides]
        if any(word.startswith("search.template.") for word in overrides) and self._chooses_an_api(overrides):
            # An API takes whatever parameters it likes, so a new one is not a typo.
            return [f"++{word}" if word.startswith("search.template.") else word for word in overrides]
        return overrides

    def _chooses_an_api(self, overrides: list[str]) -> bool:
        options = [word.partition(",")[0] for word in overrides if word.startswith(("search=", "experiment="))]
        search = plain(self.compose(options, RunMode.MULTIRUN), resolve=False).get("search") or {}
        return bool(by_key(overrides).get("search.url") or search.get("url"))

    def _implied_options(self, overrides: list[str]) -> list[str]:
        """Return the options that typed keys imply, as search.url implies search=http in place of the default."""
        typed = [word.lstrip("+") for word in overrides if not word.endswith("=null")]
        implied = by_key(
            [option for pattern, option in _IMPLIED_OPTIONS.items() if any(re.match(pattern, word) for word in typed)]
        )
        groups = sorted(implied.keys() - by_key(overrides).keys())
        if not groups:
            return []
        experiment = [word for word in overrides if word.startswith("experiment=")]
        if any(parsed and parsed.is_sweep_override() for parsed in map(parse, experiment)):
            return []
        choices = self.compose(experiment, RunMode.MULTIRUN).hydra.runtime.choices
        return [f"{group}={implied[group]}" for group in groups if choices.get(group) == _DEFAULT_OPTIONS[group]]

    def options(self, group: str) -> list[str]:
        """Return the names of a config group's options, from all the conf folders."""
        return sorted({path.stem for folder in self.folders for path in (folder / group).glob("*.yaml")})

    def compose(self, overrides: list[str], mode: RunMode = RunMode.RUN) -> DictConfig:
        """Compose the config. That is slow, so the result is cached, and both modes share it if nothing is swept."""
        sweeps = any(parsed.is_sweep_override() for parsed in map(parse, overrides) if parsed)
        key = (*overrides, mode if sweeps else None)
        if key not in self._composed:
            with self.explaining(overrides):
                self._composed[key] = self.loader.load_configuration(self.root, overrides, mode, from_shell=False)
        return self._composed[key]

    def values_of(self, word: str) -> list[str]:
        """Return one override for each value that the word sweeps. A tuner's interval gives none."""
        with suppress(HydraException):
            parsed = OverridesParser.create(self.loader).parse_override(word)
            if parsed.is_discrete_sweep():
                return [f"{parsed.get_key_element()}={value}" for value in parsed.sweep_string_iterator()]
            return [] if parsed.is_sweep_override() else [word]
        return []

    def job(self, words: Sequence[str]) -> PlannedJob:
        overrides = self.prepare(words)
        composed = self.compose(overrides)
        job = with_unused_key_warning(checked_job(composed, overrides, self.folders, self.cwd))
        job.config.output_dir = job.overrides.get("hydra.run.dir", job.config.output_dir)
        default_name = job.default_name if self.root == ROOT_NAME else self.root
        return replace(job, default_name=default_name, inputs=[*job.inputs, *self.config_files(composed)])

    def config_files(self, composed: DictConfig) -> list[Path]:
        """Return the possible paths of the root config and the experiment, which a job or a sweep may have written."""
        names = [self.root, f"experiment/{composed.hydra.runtime.choices.get('experiment')}"]
        return [folder / f"{name.removesuffix('.yaml')}.yaml" for folder in self.folders for name in names]

    def unresolved(self, words: Sequence[str]) -> Json:
        return plain(self.compose(self.prepare(words)), resolve=False)

    def wants_sweep(self, words: Sequence[str]) -> bool:
        """Return whether the config asks for a sweep with hydra.mode, as an experiment file may."""
        return bool(self.compose(self.prepare(words), RunMode.MULTIRUN).hydra.mode == RunMode.MULTIRUN)

    @contextmanager
    def explaining(self, overrides: list[str]) -> Iterator[None]:
        """Set Hydra up, and turn any error that it raises in the block into a one-line InputError."""
        initialise_hydra()
        try:
            with catch_warnings():
                filterwarnings("ignore", message=".*missing `_self_`")
                yield
        except MissingConfigException as error:
            raise missing_config_error(error, self.folders, self.options) from None
        except yaml.MarkedYAMLError as error:
            raise yaml_error(error) from None
        except RecursionError:
            raise InputError(
                "An option in conf/ extends its own name, and so itself. "
                "Give your file another name than the built-in one."
            ) from None
        except InputError:  # It is a ValueError too.
            raise
        except (HydraException, OmegaConfBaseException, yaml.YAMLError, ValueError) as error:
            raise composition_error(error, lambda key: self._keys_without(key, overrides)) from None

    def _keys_without(self, key: str, overrides: list[str]) -> list[str]:
        """Return the dotted keys of the config that is composed without the override of this key."""
        others = [override for override in overrides if override.partition("=")[0] != key]
        return [name for name, _ in dotted(plain(self.compose(others, RunMode.MULTIRUN), resolve=False))]


_HYDRAS_OUTPUT_KEYS = ("hydra.sweep.dir", "hydra.run.dir")


def named_output(words: Sequence[str], composer: Composer | None) -> str | None:
    """Return the output folder that the words or the config name, or None if it cannot be known for sure."""
    typed = by_key(words)
    folder = next((typed[key] for key in (*_HYDRAS_OUTPUT_KEYS, "output_dir") if typed.get(key)), None)
    composed = _try_composing(composer, words) if composer else None
    if composed:
        if typed.keys().isdisjoint(_HYDRAS_OUTPUT_KEYS):
            with suppress(OmegaConfBaseException):
                folder = composed.get("output_dir")
    elif composer and folder is None:
        experiment = _try_composing(composer, [word for word in words if word.lstrip("+").startswith("experiment=")])
        folder = plain(experiment, resolve=False).get("output_dir") if experiment else None
    return None if folder in (None, "null") or "${" in str(folder) else str(folder)


def named_inputs(words: Sequence[str], composer: Composer | None) -> list[Path]:
    """Return the input paths of every value and option that the words name, including swept ones."""
    # Each value counts both whole and split, since it may be a list or a sweep.
    typed = {key: [value, *map(str.strip, re.split(r"""[,\[\]'"]""", value))] for key, value in by_key(words).items()}
    # A misspelt key may have been meant for an input.
    strays = (value for key, values in typed.items() if _is_misspelt(key) for value in values)
    paths = [*_input_paths(typed), *map(Path, filter(None, strays))]
    if composer is None:
        return paths
    variants: list[Sequence[str]] = [words, []]
    for group in ("experiment", "dataset", "gates"):
        variants += [[f"{group}={option}"] for option in typed.get(group, ())[1:]]
    for variant in variants:
        composed = _try_composing(composer, variant)
        if not composed:
            continue
        try:
            tree = plain(composed, resolve=True)
        except InputError:
            tree = plain(composed, resolve=False)
        paths += [*_input_paths(dict(dotted(tree))), *composer.config_files(composed)]
    return paths


def _try_composing(composer: Composer, words: Sequence[str]) -> DictConfig | None:
    try:
        return composer.compose(composer.prepare(words), RunMode.MULTIRUN)
    except InputError:
        return None


def _is_misspelt(key: str) -> bool:
    return key != "experiment" and not key.startswith("hydra") and misspelt_part(key) is not None
