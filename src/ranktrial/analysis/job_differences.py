"""What differs between the jobs of a comparison: keys of their configs, and the corpus."""

import json
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from ranktrial.analysis.findings import Findings
from ranktrial.core.job_facts import JobFacts
from ranktrial.core.records import Json
from ranktrial.formats.version import FORMAT_1_EXCLUSIONS

_LEFT_OUT = ("name", "output_dir", "baseline", "gates", "show_fields", "resume", "judge.cache", "index.resolved_params")
"""None of these changes a figure."""


def config_differences(findings: Findings) -> dict[str, Json] | None:
    """Return the values that differ, by key (shallowest first) and by run. It takes two jobs with readable configs."""
    trees = {name: tree for name, run in findings.runs.items() if (tree := _tree(run.config_yaml))}
    if len(trees) < 2:
        return None
    # A group that a job lacks came with a later release, and was not in use.
    groups = set.intersection(*map(set, trees.values()))
    settings = {name: dict(_leaves({key: tree[key] for key in tree if key in groups})) for name, tree in trees.items()}
    keys = sorted(dict.fromkeys(key for own in settings.values() for key in own), key=lambda key: key.count("."))
    values = {key: {name: own.get(key) for name, own in settings.items()} for key in keys}
    return {key: by_run for key, by_run in values.items() if len(set(map(json.dumps, by_run.values()))) > 1}


def corpus_differs(one: JobFacts, other: JobFacts) -> bool:
    """Compare two jobs' corpora by the best sign that both have. Of a live index only the size is known."""

    def signs(facts: JobFacts) -> list[object]:
        known = facts.provenance.fingerprints
        return [known.corpus_file, known.corpus, facts.index and facts.index.documents]

    return next(
        (old != new for old, new in zip(signs(one), signs(other), strict=True) if None not in (old, new)), False
    )


@lru_cache(maxsize=64)
def _tree(config_yaml: str) -> Json:
    if not config_yaml:
        return {}
    import yaml  # Run files have no config, and start sooner without it.

    try:
        tree = json.loads(
            json.dumps(yaml.load(config_yaml, getattr(yaml, "CSafeLoader", yaml.SafeLoader)), default=str)
        )
    except (yaml.YAMLError, TypeError, ValueError):
        return {}
    return tree if isinstance(tree, dict) else {}


def _leaves(node: Any, key: str = "") -> Iterator[tuple[str, Any]]:
    """Flatten a config. A list of plain values is one leaf, and what is null or empty counts as absent."""
    if key in _LEFT_OUT or (key, node) == ("dataset.exclude", FORMAT_1_EXCLUSIONS):
        return
    if isinstance(node, list) and any(isinstance(item, dict) for item in node):
        node = dict(enumerate(node))
    if isinstance(node, dict):
        for name, child in node.items():
            yield from _leaves(child, f"{key}.{name}" if key else name)
    elif node not in (None, []):
        yield key, int(node) if isinstance(node, float) and node.is_integer() else node
