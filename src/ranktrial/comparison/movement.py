"""How each query's first relevant hit moved between two runs."""

from dataclasses import dataclass

from ranktrial.core.records import Json
from ranktrial.core.scores import Conventions, JudgedList, Scores

BUCKETS = ("unchanged_miss", "new_hit", "lost_hit", "promoted", "demoted", "unchanged_hit")


@dataclass(frozen=True)
class Movement:
    """How each query's first relevant hit moved between two runs, as one row for each query."""

    k_rank: int
    k_recall: int
    rows: list[Json]

    def summary(self) -> Json:
        means = {
            f"mean_{key}": sum(row[key] for row in self.rows) / len(self.rows)
            for key in (f"rr_delta@{self.k_rank}", f"recall_delta@{self.k_recall}")
        }
        buckets = {bucket: sum(row["bucket"] == bucket for row in self.rows) for bucket in BUCKETS}
        return {"k_rank": self.k_rank, "k_recall": self.k_recall, "buckets": buckets, **means}


def movement(baseline: Scores, candidate: Scores, k_rank: int, k_recall: int) -> Movement:
    rows = []
    for qid in baseline.qids:
        before, recall_before, relevant = _rank_and_recall(baseline.lists[qid], baseline.conventions, k_rank, k_recall)
        after, recall_after, _ = _rank_and_recall(candidate.lists[qid], candidate.conventions, k_rank, k_recall)
        rr_before, rr_after = 1 / before if before else 0.0, 1 / after if after else 0.0
        rows.append(
            {
                "qid": qid,
                "bucket": _bucket(before, after),
                "n_relevant": relevant,
                "before_first_relevant_rank": before,
                "after_first_relevant_rank": after,
                "rank_movement": before - after if before and after else None,
                f"before_rr@{k_rank}": rr_before,
                f"after_rr@{k_rank}": rr_after,
                f"rr_delta@{k_rank}": rr_after - rr_before,
                f"before_recall@{k_recall}": recall_before,
                f"after_recall@{k_recall}": recall_after,
                f"recall_delta@{k_recall}": recall_after - recall_before,
            }
        )
    return Movement(k_rank, k_recall, rows)


def _rank_and_recall(
    judged: JudgedList, rules: Conventions, k_rank: int, k_recall: int
) -> tuple[int | None, float, int]:
    """Return the first relevant rank within k_rank, the recall at k_recall, and the number of relevant documents."""
    ranks = [rank for rank, label in judged.hits if rules.is_relevant(label)]
    relevant = sum(map(rules.is_relevant, judged.labels))
    recall = sum(rank <= k_recall for rank in ranks) / relevant if relevant else 0.0
    return (ranks[0] if ranks and ranks[0] <= k_rank else None), recall, relevant


def _bucket(before: int | None, after: int | None) -> str:
    if before is None:
        return "unchanged_miss" if after is None else "new_hit"
    if after is None:
        return "lost_hit"
    if after == before:
        return "unchanged_hit"
    return "promoted" if after < before else "demoted"
