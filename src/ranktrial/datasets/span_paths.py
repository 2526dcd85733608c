"""Paths that name one file in two ways: one in the true spans, and another in the hits or the corpus."""

import posixpath
from collections.abc import Iterable, Iterator
from dataclasses import replace

from ranktrial.core.labels import Labels
from ranktrial.core.records import TrueSpan
from ranktrial.core.warnings import warn
from ranktrial.datasets.span_files import SpanFiles, normal_path
from ranktrial.errors import InputError


def with_paths_as(labels: Labels, paths: Iterable[str], files: SpanFiles | None = None) -> Labels:
    """Return the labels with ./ and backslashes as these paths have them. Paths from another root are refused."""
    spelling = {}
    for true_path, path in _similar_paths(labels, paths):
        if normal_path(path) == normal_path(true_path):
            spelling[true_path] = path
        # A quote's path is that of a real file. If the other path is one too, they are two files.
        elif not labels.has_quotes or (files and path not in files.texts):
            raise InputError(
                f"No true span's path is among those searched, and '{true_path}' (true) and '{path}' (searched) "
                "differ only by a prefix. Write both from the same root, which for a job is dataset.root."
            )

    def respelt(truth: TrueSpan) -> TrueSpan:
        return truth._replace(locations=tuple(s._replace(path=spelling.get(s.path, s.path)) for s in truth.locations))

    if not spelling:
        return labels
    return replace(labels, spans={qid: list(map(respelt, truths)) for qid, truths in (labels.spans or {}).items()})


def warn_of_similar_paths(labels: Labels, paths: Iterable[str]) -> None:
    """Warn of a path that a grader, which compares them letter by letter, does not match with a true one."""
    if pair := next(_similar_paths(labels, paths), None):
        warn(
            f"The paths '{pair[1]}' (retrieved) and '{pair[0]}' (true) differ only by ./, backslashes "
            "or a prefix, and so do not match. Write both from the same root."
        )


def _similar_paths(labels: Labels, paths: Iterable[str]) -> Iterator[tuple[str, str]]:
    """Yield each true path that is not among these, with one that probably means the same file."""
    truths = (truth for listed in (labels.spans or {}).values() for truth in listed)
    true_paths, others = {location.path for truth in truths for location in truth.locations}, set(paths)
    some_agree = not set(map(normal_path, true_paths)).isdisjoint(map(normal_path, others))
    by_name: dict[str, list[str]] = {}
    for path in sorted(others):
        by_name.setdefault(posixpath.basename(normal_path(path)), []).append(path)
    for true_path in sorted(true_paths - others):
        for path in by_name.get(posixpath.basename(normal_path(true_path)), []):
            shorter, longer = sorted((normal_path(path), normal_path(true_path)), key=len)
            # Where other paths agree, docs/README.md and README.md are simply two files.
            if shorter == longer or (not some_agree and longer.endswith("/" + shorter.lstrip("/"))):
                yield true_path, path
