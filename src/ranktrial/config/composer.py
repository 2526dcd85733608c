"""Overrides and conf folders to a job."""

import os
import re
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import yaml
from hydra.errors import HydraException, MissingConfigException
from hydra.types import RunMode
from omegaconf import DictConfig
from omegaconf.errors import OmegaConfBaseException

from ranktrial.config.checked_config import validated
from ranktrial.config.hydra_errors import broken_yaml, missing_config, refused
from ranktrial.config.hydra_internals import Loader, initialise_hydra
from ranktrial.config.overrides import by_key, parse, prepare_overrides
from ranktrial.config.schema import Config
from ranktrial.config.trees import WARNINGS_KEY, dotted, plain
from ranktrial.core.records import Json
from ranktrial.errors import InputError, shorten
from ranktrial.formats.text.text_file import PathLike
from ranktrial.runtime.shared_work import SharedWork

_PACKAGE = Path(__file__).parents[1]
BUILT_IN = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parents[1] / "conf"
ROOT_NAME = "ranktrial"
Functions = Mapping[str, Callable[..., Any]]
"""Those that were passed from Python, by the config key that they stand for."""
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
class Job:
    config: Config
    overrides: dict[str, str]
    default_name: str = "defaults"
    """The name when nothing else gives one."""
    inputs: Sequence[Path] = ()
    """What it reads that an earlier run may have written."""
    warnings: Sequence[str] = ()
    shares_vectors: bool = False
    """Another job of its sweep searches the vectors that it embeds."""
    functions: Functions = field(default_factory=dict)
    shared: SharedWork = field(default_factory=SharedWork, compare=False)

    @property
    def name(self) -> str:
        telling = [f"{k}={Path(v).name or v}" for k, v in self.overrides.items() if not _NOT_IN_NAMES.match(k)]
        while len(" ".join(telling)) > _LONGEST_NAME and len(telling) > 1:
            del telling[0]  # What is being tried usually comes last.
        return self.config.name or shorten(" ".join(telling), _LONGEST_NAME) or self.default_name


def checked_job(composed: DictConfig, overrides: Sequence[str], folders: Sequence[Path], cwd: Path) -> Job:
    config, doubts = validated(composed, folders, cwd)
    inputs = input_paths(dict(dotted(config.model_dump(include={"dataset", "gates"}))))
    return Job(config, by_key(overrides), inputs=inputs, warnings=[*composed.get(WARNINGS_KEY, ()), *doubts])


def warned_of_idle_keys(job: Job) -> Job:
    idle = [key for key in job.overrides if re.match(r"(cluster|index|chunking)\b", key)]
    if job.config.search.uses_engine or not idle:
        return job
    warning = f"No search runs on the engine, so {' and '.join(idle)} can have no effect on the figures."
    return replace(job, warnings=[*job.warnings, warning])


def input_paths(by_dotted_key: Mapping[str, Any]) -> list[Path]:
    """Of the keys that may name an earlier run's files. Only a baseline is read as a whole folder."""
    paths = []
    files = ("corpus", "queries", "qrels", "model_qrels", "questions")
    for key in (*(f"dataset.{name}" for name in files), "gates.baseline"):
        value = by_dotted_key.get(key)
        named = [os.path.expanduser(str(item)) for item in (value if isinstance(value, list) else [value]) if item]  # noqa: PTH111
        paths += [Path(name) for name in named if key == "gates.baseline" or os.path.isfile(name)]  # noqa: PTH113
    return paths


class Composer:
    """The first folder that has an option wins: --config-dir, then ./conf, then the built-in one."""

    def __init__(
        self, config_dir: PathLike | None = None, config_name: str | None = None, beside: "Composer | None" = None
    ) -> None:
        """It parses no file again that the composer `beside` it has parsed."""
        self.cwd = Path.cwd()
        self.root = config_name or ROOT_NAME
        chosen = [] if config_dir is None else [Path(config_dir).expanduser().resolve()]
        if not chosen and (file := Path(self.root)).suffix == ".yaml" and file.is_file():
            chosen, self.root = [file.resolve().parent], file.name
        if chosen and not chosen[0].is_dir():
            raise InputError(f"--config-dir: there is no folder {config_dir}. Check the path.")
        self.folders = [folder for folder in dict.fromkeys([*chosen, self.cwd / "conf", BUILT_IN]) if folder.is_dir()]
        self.loader: Loader = Loader(self.folders, beside.loader if beside else None)
        self._composed: dict[tuple[object, ...], DictConfig] = {}

    def prepare(self, words: Sequence[str]) -> list[str]:
        """From the words as they were typed to overrides that Hydra takes."""
        overrides = prepare_overrides(words, lambda key: key.startswith("hydra/") or bool(self.options(key)))
        overrides = [*self._implied_options(overrides), *overrides]
        if any(word.startswith("search.template.") for word in overrides) and self._chooses_an_api(overrides):
            # An API takes whatever parameters it likes, so a new one is no typo.
            return [f"++{word}" if word.startswith("search.template.") else word for word in overrides]
        return overrides

    def _chooses_an_api(self, overrides: list[str]) -> bool:
        options = [word.partition(",")[0] for word in overrides if word.startswith(("search=", "experiment="))]
        search = plain(self.compose(options, RunMode.MULTIRUN), resolve=False).get("search") or {}
        return bool(by_key(overrides).get("search.url") or search.get("url"))

    def _implied_options(self, overrides: list[str]) -> list[str]:
        """A key that makes no sense beside the default option chooses the one that it belongs to."""
        typed = [word.lstrip("+") for word in overrides if not word.endswith("=null")]
        implied = by_key([option for key, option in _IMPLIED_OPTIONS.items() if any(re.match(key, w) for w in typed)])
        if not (groups := sorted(implied.keys() - by_key(overrides).keys())):
            return []
        experiment = [word for word in overrides if word.startswith("experiment=")]
        if any(parsed and parsed.is_sweep_override() for parsed in map(parse, experiment)):
            return []
        choices = self.compose(experiment, RunMode.MULTIRUN).hydra.runtime.choices
        return [f"{group}={implied[group]}" for group in groups if choices.get(group) == _DEFAULT_OPTIONS[group]]

    def options(self, group: str) -> list[str]:
        return sorted({path.stem for folder in self.folders for path in (folder / group).glob("*.yaml")})

    def compose(self, overrides: list[str], mode: RunMode = RunMode.RUN) -> DictConfig:
        """Composing is slow, and with nothing to sweep both modes give the same."""
        sweeps = any(parsed.is_sweep_override() for parsed in map(parse, overrides) if parsed)
        if (key := (*overrides, mode if sweeps else None)) not in self._composed:
            with self.explaining(overrides):
                self._composed[key] = self.loader.load_configuration(self.root, overrides, mode, from_shell=False)
        return self._composed[key]

    def job(self, words: Sequence[str]) -> Job:
        overrides = self.prepare(words)
        composed = self.compose(overrides)
        job = warned_of_idle_keys(checked_job(composed, overrides, self.folders, self.cwd))
        job.config.output_dir = job.overrides.get("hydra.run.dir", job.config.output_dir)
        default_name = job.default_name if self.root == ROOT_NAME else self.root
        return replace(job, default_name=default_name, inputs=[*job.inputs, *self.files_behind(composed)])

    def files_behind(self, composed: DictConfig) -> list[Path]:
        """Where its root config and its experiment may lie. A job writes the one, and a sweep the other."""
        names = [self.root, f"experiment/{composed.hydra.runtime.choices.get('experiment')}"]
        return [folder / f"{name.removesuffix('.yaml')}.yaml" for folder in self.folders for name in names]

    def unresolved(self, words: Sequence[str]) -> Json:
        return plain(self.compose(self.prepare(words)), resolve=False)

    def wants_sweep(self, words: Sequence[str]) -> bool:
        """An experiment file may ask for one with hydra.mode."""
        return bool(self.compose(self.prepare(words), RunMode.MULTIRUN).hydra.mode == RunMode.MULTIRUN)

    @contextmanager
    def explaining(self, overrides: list[str]) -> Iterator[None]:
        """Hydra's errors as one line."""
        initialise_hydra()
        try:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", message=".*missing `_self_`")
                yield
        except MissingConfigException as error:
            raise missing_config(error, self.folders, self.options) from None
        except yaml.MarkedYAMLError as error:
            raise broken_yaml(error) from None
        except RecursionError:
            raise InputError(
                "An option in conf/ extends its own name, and so itself. "
                "Give your file another name than the built-in one."
            ) from None
        except InputError:  # It is a ValueError too.
            raise
        except (HydraException, OmegaConfBaseException, yaml.YAMLError, ValueError) as error:
            raise refused(error, lambda key: self._keys_without(key, overrides)) from None

    def _keys_without(self, key: str, overrides: list[str]) -> list[str]:
        """Those of the config that the other overrides compose."""
        others = [override for override in overrides if override.partition("=")[0] != key]
        return [name for name, _ in dotted(plain(self.compose(others, RunMode.MULTIRUN), resolve=False))]
