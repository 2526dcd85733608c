"""Letting an option that is typed on the command line win over an experiment."""

from collections.abc import Collection, Sequence
from typing import Any

from omegaconf import DictConfig, OmegaConf

from ranktrial.config.trees import WARNINGS_KEY, dotted
from ranktrial.core.records import Json

GROUPS = ("cluster", "index", "search", "embedding", "rerank", "chunking", "metrics", "gates", "dataset")
"""An experiment that chooses every one of these is a complete config, as a sweep's winner is."""
_LATER_GROUPS = ("rewrite", "judge")
"""A winner from an earlier release chooses none of these, and still counts as complete."""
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
    """Return the option that the overrides choose for each group."""
    pairs = (override.partition("=") for override in overrides)
    return {
        group: option for group, _, option in pairs if group in (*GROUPS, *_LATER_GROUPS) and not option.startswith("{")
    }


def prefer_typed_options(
    composed: DictConfig, without_experiment: DictConfig, typed: dict[str, str], chosen: Collection[str]
) -> None:
    """Change the composed config so that typed options win over the experiment, and record a warning for each.

    Hydra merges an experiment's values over every option, so it would otherwise score `dataset=scifact` on the
    experiment's own dataset.id. `chosen` holds the groups whose options the experiment chose. If it is a complete
    config, each typed group is replaced whole. Otherwise only the keys that define the typed option are replaced.
    """
    is_complete = set(GROUPS) <= set(chosen)
    warnings = []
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
            warnings.append(
                f"{group}={option} replaces {keys}, which the experiment had set. To keep a value, type it."
            )
    if warnings:
        composed[WARNINGS_KEY] = warnings


def _leaves(group: Any) -> Json:
    tree = OmegaConf.to_container(group) if isinstance(group, DictConfig) else {}
    return {key: value for key, value in dotted(tree) if not isinstance(value, dict)}
