"""Several stored runs as one."""

from collections.abc import Sequence
from typing import Any

from ranktrial.analysis.run_source import RunSource
from ranktrial.core.run import Run
from ranktrial.core.scores import Conventions
from ranktrial.errors import InputError, check_positive, counted, some_of
from ranktrial.retrieval.fusion import Fusion


def fuse_runs(sources: Sequence[Any], fusion: Fusion, order: str, depth: int | None) -> tuple[Run, list[str]]:
    """The fused run, and warnings."""
    fusion.check(len(sources))
    Conventions(order=order)
    check_positive("depth", depth)
    stored = [RunSource(source, order) for source in sources]
    runs = [run.whole() for run in stored]
    shared = set(runs[0].qids).intersection(*(run.qids for run in runs))
    if not shared:
        samples = "; ".join(some_of(run.qids, 3) for run in runs)
        raise InputError(f"The runs share no query id: {samples}. Fuse runs of the same queries.")
    fused = fusion.apply(runs)
    warnings = [f"{run.file.name}: {text}" for run in stored if run.file for text in run.warnings]
    if partial := [qid for qid in fused.qids if qid not in shared]:
        warnings.append(f"Only some runs have {counted(len(partial), 'query', 'queries')} ({some_of(partial, 3)}).")
    return (fused if depth is None else fused.cut(depth)), warnings
