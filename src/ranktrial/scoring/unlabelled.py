"""The scorer for a run that has no labels."""

from collections.abc import Iterable

from ranktrial.core.run import Run, ids_and_scores
from ranktrial.core.scores import Conventions, Coverage, JudgedList, Scores


class UnlabelledScorer:
    """A scorer for runs with no labels. It computes no measure, and keeps only each query's first hits."""

    def __init__(self, conventions: Conventions, keep_top: int) -> None:
        self.conventions = conventions
        self.keep_top = keep_top

    def summarise(self, run: Run) -> dict[str, JudgedList]:
        top = {qid: ids_and_scores(hits) for qid, hits in run.hits(self.keep_top).items()}
        return {
            qid: JudgedList(returned, [], [], top[qid][0], scores=top[qid][1])
            for qid, returned in zip(run.qids, run.lengths.tolist(), strict=True)
        }

    def finish(self, parts: Iterable[dict[str, JudgedList]], asked_is_known: bool) -> Scores:
        asked = {qid: listed for part in parts for qid, listed in part.items()}
        coverage = Coverage(tuple(asked), (), tuple(asked), (), (), (), asked_is_known)
        return Scores((), {}, {}, coverage, self.conventions.applied_to("documents"), asked=asked)
