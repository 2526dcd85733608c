"""The unjudged hits of several runs, most worth judging first."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ranktrial.analysis.options import Options
from ranktrial.analysis.scored_runs import load_labels
from ranktrial.comparison.unjudged import unjudged_pairs
from ranktrial.core.records import Judgments
from ranktrial.core.run import Run
from ranktrial.errors import InputError, check_positive, counted, some_of
from ranktrial.formats.runs.run_reader import RunReader
from ranktrial.scoring.coverage import coverage_of


@dataclass(frozen=True)
class Pool:
    pairs: list[tuple[str, str]]
    """Query text and document id, most worth judging first."""
    unjudged: int
    warnings: list[str]


def pool_runs(sources: Sequence[Any], qrels: Any, options: Options, depth: int, limit: int | None) -> Pool:
    check_positive("depth", depth)
    check_positive("limit", limit)
    readers = [RunReader(source, options.order or "score") for source in sources]
    nothing_judged_yet = qrels is None and not any(reader.job for reader in readers)
    labels = load_labels(Judgments() if nothing_judged_yet else qrels, readers, options)
    if labels.judgments.spans is not None:
        raise InputError("Span labels have no unjudged hits to pool. Give document judgments.")
    runs = [Run.joined(reader.map(lambda block: Run.from_hits(block.hits(depth)))) for reader in readers]
    if labels.judgments.qrels:
        for run in runs:
            coverage_of(dict.fromkeys(run.qids, 1), labels.judgments, asked_is_known=False)
    pairs = unjudged_pairs(runs, labels.judgments.qrels, depth)
    texts = {qid: query.text for qid, query in labels.queries.items()}
    warnings = []
    if textless := list(dict.fromkeys(pair.qid for pair in pairs if pair.qid not in texts)):
        warnings.append(
            f"The id stands in for the text of {counted(len(textless), 'query', 'queries')} "
            f"({some_of(textless, 3)}). Give their text with --query-file."
        )
    return Pool([(texts.get(pair.qid, pair.qid), pair.doc) for pair in pairs[:limit]], len(pairs), warnings)
