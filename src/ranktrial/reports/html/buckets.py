"""Queries grouped by their first relevant hit: where it is in one run, or how it moved between two."""

from dataclasses import dataclass

from ranktrial.analysis.findings import SHOWN_HITS, Findings
from ranktrial.core.scores import Scores
from ranktrial.reports.tables import MOVES

_RANK_BUCKETS = {
    "first": ("At rank 1", "good"),
    "near_top": ("At rank 2 or 3", ""),
    "shown": (f"At rank 4 to {SHOWN_HITS}", ""),
    "deep": ("Further down", ""),
    "absent": ("Not retrieved", "bad"),
}


@dataclass(frozen=True)
class Bucket:
    key: str
    label: str
    tone: str
    queries: int
    share: float


def buckets(findings: Findings) -> list[Bucket]:
    """Group the queries by their first relevant hit: its rank in a single run, or how it moved in the challenger."""
    if not findings.labels_hits:
        return []
    comparison = findings.comparison
    keys = bucket_keys(findings, comparison.challenger if comparison else next(iter(findings.runs)))
    return [
        Bucket(key, label.capitalize(), tone, keys.count(key), keys.count(key) / max(1, len(keys)))
        for key, (label, tone) in (MOVES if comparison else _RANK_BUCKETS).items()
    ]


def bucket_keys(findings: Findings, name: str) -> list[str]:
    """Return each query's bucket in a run. A baseline has none, since movement is measured from it."""
    if comparison := findings.comparison:
        return [row["bucket"] for row in comparison.movements[name].rows] if name in comparison.movements else []
    scores = findings.scores[name]
    return [_rank_bucket(_first_relevant_rank(scores, qid)) for qid in scores.qids]


def _first_relevant_rank(scores: Scores, qid: str) -> int | None:
    return next((rank for rank, label in scores.lists[qid].hits if scores.conventions.is_relevant(label)), None)


def _rank_bucket(rank: int | None) -> str:
    if rank is None:
        return "absent"
    if rank == 1:
        return "first"
    if rank <= 3:
        return "near_top"
    return "shown" if rank <= SHOWN_HITS else "deep"
