"""Reading a finished job's config.yaml."""

from dataclasses import dataclass
from pathlib import Path

import yaml

from ranktrial.config.schema import ClusterConfig, DatasetConfig, IndexConfig
from ranktrial.errors import InputError


@dataclass(frozen=True)
class SavedConfig:
    """What a finished job searched, according to its config.yaml."""

    cluster: ClusterConfig
    dataset: DatasetConfig
    index: IndexConfig
    on_engine: dict[str, bool]
    """Whether it was sent verbatim, for each search that ran on the engine."""
    searches: list[str]
    is_reranked: bool


def read_saved_config(path: Path) -> SavedConfig:
    """Read a job's config.yaml, without importing or running anything that it names."""
    try:
        tree = yaml.safe_load(path.read_bytes())
        top, rerank = tree["search"], tree["rerank"]
        named = top["searches"] or {"search": top}
        return SavedConfig(
            ClusterConfig.model_validate(tree["cluster"]),
            DatasetConfig.model_validate(tree["dataset"]),
            IndexConfig.model_validate(tree["index"]),
            {
                name: bool(search.get("verbatim") or top.get("verbatim"))
                for name, search in named.items()
                if search.get("kind", "engine") == "engine"
            },
            list(named),
            any(rerank.get(key) for key in ("model", "function", "url")),
        )
    except (OSError, yaml.YAMLError, AttributeError, KeyError, TypeError, ValueError):
        raise InputError(f"{path} is missing or damaged. Restore it, or run the job again.") from None
