"""The unjudged hits of several runs, most worth judging first."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ranktrial.analysis.options import Options
from ranktrial.analysis.run_labels import RunLabels
from ranktrial.analysis.run_source import RunSource
from ranktrial.comparison.unjudged import unjudged_pairs
from ranktrial.core.run import Run
from ranktrial.errors import InputError, check_positive, counted, some_of
from ranktrial.scoring.coverage import coverage_of


@dataclass(frozen=True)
class Pool:
    pairs: list[tuple[str, str]]
    """Query text and document id, most worth judging first."""
    unjudged: int
    warnings: list[str]
    on_jobs_labels: bool


def pool_runs(sources: Sequence[Any], qrels: Any, options: Options, depth: int, limit: int | None) -> Pool:
    check_positive("depth", depth)
    check_positive("limit", limit)
    stored = [RunSource(source, options.order) for source in sources]
    jobs = [run.job for run in stored if run.job]
    options = options.filled_from([job.record.settings for job in jobs], ["conflicts"])
    loaded = RunLabels(jobs, qrels, options).shared(default=())
    if loaded.labels.spans is not None:
        raise InputError("Span labels have no unjudged hits to pool. Give document judgments.")
    runs = [Run.joined(run.map(lambda block: block.cut(depth))) for run in stored]
    if loaded.labels.qrels:
        for run in runs:
            coverage_of(dict.fromkeys(run.qids, 1), loaded.labels, asked_is_known=False)
    pairs = unjudged_pairs(runs, loaded.labels.qrels, depth)
    texts = {qid: query.text for qid, query in loaded.queries.items()}
    warnings = list(loaded.warnings)
    if textless := list(dict.fromkeys(pair.qid for pair in pairs if pair.qid not in texts)):
        warnings.append(
            f"The id stands in for the text of {counted(len(textless), 'query', 'queries')} "
            f"({some_of(textless, 3)}). Give their text with --query-file."
        )
    return Pool(
        [(texts.get(pair.qid, pair.qid), pair.doc) for pair in pairs[:limit]],
        len(pairs),
        warnings,
        bool(jobs) and qrels is None,
    )
