"""Finding all the faults of a config that has been refused, so that they can be fixed in one go.

Each word or key at fault is set aside, and the rest is checked again. A group that has lost a key on which others
depend is no longer checked as a whole, since what that found might only follow from the loss.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any

from hydra.types import RunMode
from omegaconf import DictConfig
from pydantic import ValidationError

from ranktrial.config.checking import FILE_KEYS, completing_steps, key_faults
from ranktrial.config.composer import Composer
from ranktrial.config.groups import Group
from ranktrial.config.hydra_sweep import mixes_searches, without_foreign_keys
from ranktrial.config.overrides import by_key, intended_key, misspelt_part
from ranktrial.config.schema import GROUPS_THAT_MUST_AGREE, Config
from ranktrial.config.secrets import refuse_interpolated_secrets, refuse_secret, without_engine_login
from ranktrial.config.trees import plain, resolved_by_key
from ranktrial.core.records import Json, as_list
from ranktrial.core.warnings import quietly
from ranktrial.errors import InputError, faults_in

_GROUPS: dict[str, type[Group]] = {
    name: key.annotation
    for name, key in Config.model_fields.items()
    if isinstance(key.annotation, type) and issubclass(key.annotation, Group)
}
_DECIDING_KEYS = {
    "kind", "url", "cloud_id", "username", "password_env", "client_cert", "aws_region", "id", "path", "corpus", "table",
    "queries", "qrels", "model_qrels", "root", "questions", "encoding", "existing", "name", "definition", "params",
    "settings", "mappings", "template", "stored", "syntax", "searches", "function", "model", "thresholds", "method",
    "size", "default_size", "unit", "baseline",
}  # fmt: skip
"""What the other keys of their group mean, or whether they are needed, depends on these."""
_CHOSEN_BY = {"experiment": tuple(_GROUPS), "dataset": ("dataset", "search", "chunking", "metrics")}
"""An option of these groups may choose the options of others."""
_MOST_SWEPT_VALUES = 12
"""Each takes a tenth of a second to compose, and a long range seldom goes wrong only near its end."""

FurtherFaults = Callable[[Config], list[str]]


@dataclass
class _Survey:
    """The faults found so far, and what is no longer known because of them."""

    faults: list[str] = field(default_factory=list)
    incomplete: set[str] = field(default_factory=set)
    """The groups that have lost a key."""
    unsure: set[str] = field(default_factory=set)
    """The groups that have lost their option, or a key on which others depend."""

    @contextmanager
    def checking(self, key: str) -> Iterator[None]:
        """Record an error in the block as a fault, and do without the key."""
        try:
            yield
        except InputError as error:
            self.faults += faults_in(error)
            self.lose(key)

    def lose(self, key: str) -> None:
        parts, position = key.split("."), misspelt_part(key)
        if position is not None and parts[0] not in ("experiment", "hydra") and not key.startswith("hydra/"):
            # With no similar key, it may have been meant for any of its group, or for anything at all.
            intended = intended_key(parts[:position], parts[position]) or ".".join(parts[:position]) or "experiment"
            if parts[:position] != intended.split(".")[:position]:
                self.lose(parts[0])
            parts = [*intended.split("."), *parts[position + 1 :]]
        groups = _CHOSEN_BY.get(parts[0], parts[:1]) if len(parts) == 1 else parts[:1]
        self.incomplete.update(groups)
        if len(parts) == 1 or parts[1] in _DECIDING_KEYS:
            self.unsure.update(set(groups) - {"metrics"})  # Each key of metrics stands alone.

    def lose_group(self, group: str) -> None:
        self.incomplete.add(group)
        self.unsure.add(group)


@quietly()
def config_faults(composer: Composer, words: Sequence[str], further: FurtherFaults) -> list[str]:
    """Return each independent fault of a job or a sweep once. `further` finds those that the schema cannot."""
    survey, readable = _Survey(), []
    for word in words:
        with survey.checking(_key_of(word)):
            composer.prepare_word(word)
            readable.append(word)

    def compose_typed(some: list[str]) -> DictConfig:
        return composer.compose(composer.prepare(some), RunMode.MULTIRUN)

    with suppress(InputError):  # Even with no words there is no config, so nothing more can be known.
        usable = _composable(readable, compose_typed, survey)
        overrides, hydra = composer.prepare(usable), compose_typed(usable).hydra
        is_sweep = composer.is_for_sweep or hydra.mode == RunMode.MULTIRUN
        for of_job in _some_jobs(composer, overrides, hydra.sweeper, survey) if is_sweep else [overrides]:
            job_survey = _Survey(survey.faults, set(survey.incomplete), set(survey.unsure))
            kept = _composable(of_job, composer.compose, job_survey)
            composed = deepcopy(composer.compose(kept))
            if is_sweep and mixes_searches(composer, overrides):
                without_foreign_keys(composed, kept)
            survey.faults += further(_checked_parts(composed, composer, job_survey))
    return list(dict.fromkeys(survey.faults))


def _key_of(word: str) -> str:
    return re.split("[=@]", word.lstrip("+~"))[0]


def _composable(words: list[str], compose: Callable[[list[str]], object], survey: _Survey) -> list[str]:
    """Return the words without those that Hydra refuses, which are found by adding the words one at a time."""
    with suppress(InputError):
        compose(words)
        return words
    compose([])
    kept: set[str] = set()
    # The options come first, and last a template's keys, since the others decide which of them exist.
    for word in sorted(words, key=lambda word: ("." in _key_of(word), "search.template." in word)):
        key = _key_of(word)
        try:
            compose([other for other in words if other in kept or other == word])
            kept.add(word)
        except InputError as error:
            group = key.partition(".")[0]
            lacks_its_option = group in survey.unsure and str(error).startswith("Unknown config key")
            if not (lacks_its_option or (group == "hydra" and any("/" in lost for lost in survey.unsure))):
                survey.faults += faults_in(error)
            survey.lose(key)
    return [word for word in words if word in kept]


def _some_jobs(composer: Composer, overrides: list[str], sweeper: DictConfig, survey: _Survey) -> list[list[str]]:
    """Return the overrides of a sweep's first job, and of each job that differs from it in one value."""
    in_config = [f"{key}={values}" for key, values in (sweeper.get("params") or {}).items()]
    values = {key: composer.values_of(word) for word in (*in_config, *overrides) for key in by_key([word])}
    for key in values:
        if not values[key]:  # Only the tuner will know its value.
            survey.lose(key)
    first = {key: words[0] for key, words in values.items() if words}
    others = (first | {key: word} for key, words in values.items() for word in words[1:_MOST_SWEPT_VALUES])
    return [list(job.values()) for job in (first, *others)]


def _checked_parts(composed: DictConfig, composer: Composer, survey: _Survey) -> Config:
    """Check a composed config, and return it with only the names of files left in each group that is unsure."""
    unresolved = plain(composed, resolve=False)
    tree, unresolvable = resolved_by_key(composed)
    _drop_secrets(tree, unresolved, survey)
    _drop_bad_keys(tree, survey)
    unsure = set(survey.unsure)
    for key, error in unresolvable.items():
        # A lost key may be the one that would have given the value.
        follows = key.partition(".")[0] in unsure or any(f"key '{group}." in str(error) for group in unsure)
        if error and not follows:
            survey.faults.append(str(error))
        survey.lose(key)

    config = Config.model_construct(**{name: _checked_group(name, tree.get(name), survey) for name in _GROUPS})  # type: ignore[arg-type]
    if survey.incomplete.isdisjoint(GROUPS_THAT_MUST_AGREE):
        try:
            Config.model_validate({name: value for name, value in tree.items() if name not in survey.unsure})
        except ValidationError as invalid:
            survey.faults += [fault.message for fault in key_faults(invalid)]
    for group, step in completing_steps(config, unresolved, composer.folders, composer.cwd):
        with survey.checking(f"{group}.kind"):
            step()
    if "search" in survey.unsure:
        config.search.kind, config.search.searches = None, {}  # Its template may not have been read.
    return config


def _drop_secrets(tree: Json, unresolved: Json, survey: _Survey) -> None:
    """Remove each key that holds a secret, so that no other message can repeat it."""
    if isinstance(tree.get("cluster"), dict):
        tree["cluster"]["url"] = without_engine_login(tree["cluster"].get("url"))
    for name in list(tree):
        value = tree.pop(name)
        with survey.checking(name):
            refuse_interpolated_secrets({name: unresolved[name]})
            for key in list(value) if isinstance(value, dict) else ():
                inner = value.pop(key)
                with survey.checking(f"{name}.{key}"):
                    refuse_secret(f"{name}.{key}", inner)
                    value[key] = inner
            refuse_secret(name, value)
            tree[name] = value


def _drop_bad_keys(tree: Json, survey: _Survey) -> None:
    """Remove each key that is unknown, or whose value is wrong whatever the other keys hold."""
    try:
        Config.model_validate(tree)
    except ValidationError as invalid:
        for fault in key_faults(invalid):
            if fault.is_of_one_key:
                survey.faults.append(fault.message)
                survey.lose(".".join(fault.path))
                name, *inner = fault.path
                if inner and isinstance(tree.get(name), dict):
                    tree[name] = {key: value for key, value in tree[name].items() if str(key) != inner[0]}
                else:
                    tree.pop(name, None)


def _checked_group(name: str, keys: Any, survey: _Survey) -> Group:
    """Return a group whose keys agree, or else one that has only the files that it names."""
    if keys is not None and name not in survey.unsure:
        try:
            return _GROUPS[name].model_validate(keys)
        except ValidationError as invalid:
            survey.faults += [fault.message for fault in key_faults(invalid, [name])]
            survey.lose_group(name)
    group = _GROUPS[name].model_construct()
    for key, value in (keys or {}).items():
        if key in FILE_KEYS and value and all(isinstance(path, str) for path in as_list(value)):
            setattr(group, key, as_list(value) if isinstance(getattr(group, key), list) else value)
    return group
