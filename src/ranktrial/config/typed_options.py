"""An option typed on the command line wins over an experiment.

Hydra merges an experiment's values over every option, so left alone it would score `dataset=scifact` on the
dataset.id that the experiment holds.
"""

from collections.abc import Collection, Sequence
from typing import Any

from omegaconf import DictConfig, OmegaConf

from ranktrial.config.trees import WARNINGS_KEY, dotted
from ranktrial.core.records import Json

GROUPS = ("cluster", "index", "search", "embedding", "rerank", "chunking", "metrics", "gates", "dataset")
"""An experiment that chooses every one of these is a whole config, as a sweep's winner is."""
_LATER_GROUPS = ("rewrite", "judge")
"""A released winner chooses none of these, and is whole all the same."""
_DEFINING_KEYS = {
    "dataset": ("kind", "id", "path", "corpus", "queries", "qrels", "root", "questions"),
    "index": ("params.analyzer",),
    "embedding": ("model",),
    "rerank": ("model",),
    "judge": ("model", "url", "function"),
    "chunking": ("method",),
    "metrics": ("measures",),
}


def typed_options(overrides: Sequence[str]) -> dict[str, str]:
    pairs = (override.partition("=") for override in overrides)
    return {
        group: option for group, _, option in pairs if group in (*GROUPS, *_LATER_GROUPS) and not option.startswith("{")
    }


def let_typed_win(composed: DictConfig, bare: DictConfig, typed: dict[str, str], chosen: Collection[str]) -> None:
    """`bare` is composed without the experiment, which chose options for the groups in `chosen`.

    A whole config gives up each typed group. Any other experiment adjusts whatever option is typed, and gives up
    only the keys that make the option what it is.
    """
    is_whole = set(GROUPS) <= set(chosen)
    warnings = []
    for group, option in typed.items():
        ours, theirs = _leaves(bare.get(group)), _leaves(composed.get(group))
        if is_whole:
            lost = [key for key in theirs if key not in ours or ours[key] != theirs[key]]
            composed[group] = bare.get(group)
        else:
            defined = [key for key in _DEFINING_KEYS.get(group, ()) if ours.get(key) not in (None, "???")]
            lost = [key for key in defined if ours[key] != theirs.get(key)]
            for key in lost:
                OmegaConf.update(composed, f"{group}.{key}", ours[key], merge=False)
        # Running a winner on another dataset is what it is for.
        if lost and not (is_whole and group == "dataset"):
            keys = ", ".join(f"{group}.{key}" for key in lost[:5]) + (" and more" if lost[5:] else "")
            warnings.append(
                f"{group}={option} replaces {keys}, which the experiment had set. To keep a value, type it."
            )
    if warnings:
        composed[WARNINGS_KEY] = warnings


def _leaves(group: Any) -> Json:
    tree = OmegaConf.to_container(group) if isinstance(group, DictConfig) else {}
    return {key: value for key, value in dotted(tree) if not isinstance(value, dict)}
