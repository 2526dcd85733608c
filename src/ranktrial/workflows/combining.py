"""Several runs in, one file out: their fusion, or their pool of unjudged hits."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ranktrial.comparison.unjudged import pool
from ranktrial.errors import InputError, counted, some_of
from ranktrial.formats.runs import RunReader
from ranktrial.model import Run
from ranktrial.records import Judgments
from ranktrial.scoring.coverage import coverage_of
from ranktrial.scoring.fusion import Fusion
from ranktrial.scoring.measures import Conventions
from ranktrial.workflows.loading import load_labels
from ranktrial.workflows.options import Options


def fuse_runs(sources: Sequence[Any], fusion: Fusion, order: str, depth: int | None) -> tuple[Run, list[str]]:
    """The fused run, and warnings."""
    fusion.check(len(sources))
    Conventions(order=order)
    _check_positive("depth", depth)
    readers = [RunReader(source, order) for source in sources]
    runs = [reader.whole() for reader in readers]
    shared = set(runs[0].qids).intersection(*(run.qids for run in runs))
    if not shared:
        samples = "; ".join(some_of(run.qids, 3) for run in runs)
        raise InputError(f"The runs share no query id: {samples}. Fuse runs of the same queries.")
    fused = fusion.apply(runs)
    warnings = [f"{reader.file.name}: {text}" for reader in readers if reader.file for text in reader.warnings]
    if partial := [qid for qid in fused.qids if qid not in shared]:
        warnings.append(f"Only some runs have {counted(len(partial), 'query', 'queries')} ({some_of(partial, 3)}).")
    return (fused if depth is None else Run.from_hits(fused.hits(depth))), warnings


@dataclass(frozen=True)
class Pool:
    pairs: list[tuple[str, str]]
    """Query text and document id, most worth judging first."""
    unjudged: int
    warnings: list[str]


def pool_runs(sources: Sequence[Any], qrels: Any, options: Options, depth: int, limit: int | None) -> Pool:
    _check_positive("depth", depth)
    _check_positive("limit", limit)
    readers = [RunReader(source, options.order or "score") for source in sources]
    nothing_judged_yet = qrels is None and not any(reader.job for reader in readers)
    labels = load_labels(Judgments() if nothing_judged_yet else qrels, readers, options)
    if labels.judgments.spans is not None:
        raise InputError("Span labels have no unjudged hits to pool. Give document judgments.")
    runs = [Run.joined(reader.map(lambda block: Run.from_hits(block.hits(depth)))) for reader in readers]
    if labels.judgments.qrels:
        for run in runs:
            coverage_of(dict.fromkeys(run.qids, 1), labels.judgments, asked_is_known=False)
    pairs = pool(runs, labels.judgments.qrels, depth)
    texts = {qid: query.text for qid, query in labels.queries.items()}
    warnings = []
    if textless := list(dict.fromkeys(pair.qid for pair in pairs if pair.qid not in texts)):
        warnings.append(
            f"The id stands in for the text of {counted(len(textless), 'query', 'queries')} "
            f"({some_of(textless, 3)}). Give their text with --query-file."
        )
    return Pool([(texts.get(pair.qid, pair.qid), pair.doc) for pair in pairs[:limit]], len(pairs), warnings)


def _check_positive(name: str, value: int | None) -> None:
    if value is not None and value < 1:
        raise InputError(f"The {name} is {value}. Give 1 or more.")
