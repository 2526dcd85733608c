"""What the hits that nobody judged could change, and which of them to judge first."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ranktrial.comparison.matched import Comparison
from ranktrial.comparison.selection import NO_DIFFERENCE
from ranktrial.core.labels import Qrels
from ranktrial.core.run import Run
from ranktrial.core.scores import JudgedList, mean_of
from ranktrial.errors import counted
from ranktrial.scoring.measures import direction, parse_measure, per_query_values

_QUERIES_AT_ONCE = 200


def reversal_warning(comparison: Comparison) -> str | None:
    """Return a warning if the loser would lead once every unjudged hit that favours it had the top label."""
    measure = parse_measure(comparison.primary)
    conventions = comparison.runs[comparison.baseline].conventions
    verdict = comparison.selection.verdict
    can_reverse = measure.definition.unjudged_can_reverse and not measure.judged_only
    if verdict == NO_DIFFERENCE or conventions.labels != "documents" or not can_reverse:
        return None
    names = [comparison.challenger, comparison.baseline]
    winner, loser = names if verdict == "better" else names[::-1]
    pairs = [(comparison.runs[winner].lists[q], comparison.runs[loser].lists[q]) for q in comparison.qids]
    top_label = max(label for ahead, _ in pairs for label in ahead.labels)
    hits, leads = 0, []
    for first in range(0, len(pairs), _QUERIES_AT_ONCE):
        relabelled = [
            _labelled_for_the_loser(*pair, measure.k, top_label) for pair in pairs[first : first + _QUERIES_AT_ONCE]
        ]
        of_winner, of_loser, added = zip(*relabelled, strict=True)
        ahead, behind = (
            per_query_values(lists, [measure], conventions)[str(measure)] for lists in (of_winner, of_loser)
        )
        leads.append(behind - ahead)
        hits += sum(added)
    lead = (mean_of(np.concatenate(leads)) or 0) * direction(str(measure))
    if not hits or lead <= 0:
        return None
    return (
        f"Unjudged hits could reverse this verdict: if the {counted(hits, 'unjudged hit')} that {loser} ranks "
        f"higher were all fully relevant, it would lead by {lead:.4f}. 'ranktrial pool' lists what to judge."
    )


def _labelled_for_the_loser(
    ahead: JudgedList, behind: JudgedList, k: int | None, label: float
) -> tuple[JudgedList, JudgedList, int]:
    """Label each unjudged hit that the loser ranks higher. Return both lists, and the number of those hits."""
    in_ahead, in_behind = (_rank_by_doc(judged, k) for judged in (ahead, behind))
    judged_ranks = {rank for rank, _ in behind.hits}
    docs = [doc for doc, rank in in_behind.items() if rank not in judged_ranks and rank < in_ahead.get(doc, math.inf)]

    def relabelled(judged: JudgedList, ranks: dict[str, int]) -> JudgedList:
        found = [(ranks[doc], label) for doc in docs if doc in ranks]
        return judged._replace(hits=sorted(judged.hits + found), labels=judged.labels + [label] * len(docs))

    return relabelled(ahead, in_ahead), relabelled(behind, in_behind), len(docs)


def _rank_by_doc(judged: JudgedList, k: int | None) -> dict[str, int]:
    docs = judged.top[:k] if judged.ranked is None else judged.ranked.as_list()
    return {doc: rank for rank, doc in enumerate(docs, 1)}


class PooledPair(NamedTuple):
    """An unjudged query and document, with how much its label could matter."""

    qid: str
    doc: str
    worth: float


def unjudged_pairs(runs: Sequence[Run], qrels: Qrels, depth: int) -> list[PooledPair]:
    """Return the runs' unjudged pairs, starting with those whose label would most move one's nDCG against another's."""
    discounts: dict[tuple[str, str], list[float]] = {}
    for number, run in enumerate(runs):
        for qid, hits in run.hits(depth).items():
            for rank, (doc, _) in enumerate(hits, 1):
                if doc not in qrels.get(qid, ()):
                    discounts.setdefault((qid, doc), [0.0] * len(runs))[number] = 1 / math.log2(rank + 1)
    # Disagreement decides comparisons; a little weight on the mean orders the pairs that all runs share.
    pairs = [PooledPair(*pair, max(d) - min(d) + 0.25 * sum(d) / len(d)) for pair, d in discounts.items()]
    return sorted(pairs, key=lambda pair: -pair.worth)
