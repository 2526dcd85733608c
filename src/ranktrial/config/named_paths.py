"""Finding a command's output folder and inputs without a checked config, as for a sweep or after a mistake."""

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from hydra.types import RunMode
from omegaconf import DictConfig
from omegaconf.errors import OmegaConfBaseException

from ranktrial.config.composer import Composer, input_paths
from ranktrial.config.overrides import by_key, misspelt_part
from ranktrial.config.trees import dotted, plain
from ranktrial.errors import InputError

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
    paths = [*input_paths(typed), *map(Path, filter(None, strays))]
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
        paths += [*input_paths(dict(dotted(tree))), *composer.config_files(composed)]
    return paths


def _try_composing(composer: Composer, words: Sequence[str]) -> DictConfig | None:
    try:
        return composer.compose(composer.prepare(words), RunMode.MULTIRUN)
    except InputError:
        return None


def _is_misspelt(key: str) -> bool:
    return key != "experiment" and not key.startswith("hydra") and misspelt_part(key) is not None
