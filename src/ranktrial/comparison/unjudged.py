"""What the hits that nobody judged could change, and which of them to judge first."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from ranktrial.comparison.matched import Comparison
from ranktrial.core.labels import Qrels
from ranktrial.core.run import Run
from ranktrial.core.scores import JudgedList, mean_of
from ranktrial.errors import counted
from ranktrial.scoring.formulas import per_query_values
from ranktrial.scoring.measures import direction, parse_measure


def reversal_warning(comparison: Comparison) -> str | None:
    """Give the top label to each unjudged hit that favours the loser, and see whether it then leads."""
    measure = parse_measure(comparison.primary)
    conventions = comparison.runs[comparison.baseline].conventions
    verdict = comparison.selection.verdict
    if verdict == "no_detectable_difference" or conventions.labels != "documents" or measure.name in ("judged", "fpr"):
        return None
    names = [comparison.challenger, comparison.baseline]
    winner, loser = names if verdict == "better" else names[::-1]
    pairs = [(comparison.runs[winner].lists[q], comparison.runs[loser].lists[q]) for q in comparison.qids]
    top_label = max(label for ahead, _ in pairs for label in ahead.labels)
    relabelled: tuple[list[JudgedList], list[JudgedList]] = ([], [])
    hits = 0
    for ahead, behind in pairs:
        judged_ranks = {rank for rank, _ in behind.hits}
        favouring = {
            doc
            for rank, doc in enumerate(behind.top[: measure.k], 1)
            if rank not in judged_ranks and doc not in ahead.top[:rank]
        }
        hits += len(favouring)
        for lists, judged in zip(relabelled, (ahead, behind), strict=True):
            lists.append(_with_labels(judged, favouring, top_label))
    of_winner, of_loser = (per_query_values(lists, [measure], conventions)[str(measure)] for lists in relabelled)
    lead = (mean_of(of_loser - of_winner) or 0) * direction(str(measure))
    if not hits or lead <= 0:
        return None
    return (
        f"Unjudged hits could reverse this verdict: if the {counted(hits, 'unjudged hit')} that {loser} ranks "
        f"higher were all fully relevant, it would lead by {lead:.4f}. 'ranktrial pool' lists what to judge."
    )


def _with_labels(judged: JudgedList, docs: set[str], label: float) -> JudgedList:
    found = [(rank, label) for rank, doc in enumerate(judged.top, 1) if doc in docs]
    return judged._replace(hits=sorted(judged.hits + found), labels=judged.labels + [label] * len(docs))


class PooledPair(NamedTuple):
    qid: str
    doc: str
    worth: float


def unjudged_pairs(runs: Sequence[Run], qrels: Qrels, depth: int) -> list[PooledPair]:
    """Unjudged pairs, first those whose label would move one run's nDCG most against another's."""
    discounts: dict[tuple[str, str], list[float]] = {}
    for number, run in enumerate(runs):
        for qid, hits in run.hits(depth).items():
            for rank, (doc, _) in enumerate(hits, 1):
                if doc not in qrels.get(qid, ()):
                    discounts.setdefault((qid, doc), [0.0] * len(runs))[number] = 1 / math.log2(rank + 1)
    # Disagreement decides comparisons; a little weight on the mean orders the pairs that all runs share.
    pairs = [PooledPair(*pair, max(d) - min(d) + 0.25 * sum(d) / len(d)) for pair, d in discounts.items()]
    return sorted(pairs, key=lambda pair: -pair.worth)
