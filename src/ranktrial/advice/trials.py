"""Trying a change to the search on every query that it touches, by searches alone."""

from collections.abc import Callable, Iterable, Mapping, Sequence

from ranktrial.advice.inspection import Inspector
from ranktrial.advice.losses import NEGLIGIBLE, Losses
from ranktrial.backends.elastic.clauses import SavedRequest
from ranktrial.core.diagnosis import Trial
from ranktrial.core.records import Json, Query
from ranktrial.runtime.work import batched, in_threads

Change = Callable[[Query, SavedRequest], Json]
_SEARCHES_AT_ONCE = 50


class Trials:
    def __init__(self, losses: Losses, inspector: Inspector) -> None:
        self._losses, self._inspector = losses, inspector
        self.queries = [query for query in losses.queries if losses.can_be_scored(query.id)]
        """The queries on which a change can show."""
        requests = {query.id: inspector.request(query) for query in self.queries}
        self.requests = {qid: request for qid, request in requests.items() if request}
        self._unchanged = self._values([(query, request.body) for query, request in self._of(self.queries)])

    def of(self, change: Change) -> Trial | None:
        """Return what a change does to all the queries, or None if it cannot be tried."""
        return self.of_each([(change, self.queries)])[0]

    def of_each(self, changes: Sequence[tuple[Change, Sequence[Query]]]) -> list[Trial | None]:
        """Try several changes, each on its own queries."""
        if self._unchanged is None:
            return [None] * len(changes)
        bodies = (
            (number, query, change(query, request))
            for number, (change, queries) in enumerate(changes)
            for query, request in self._of(queries)
        )
        changed = (one for one in bodies if one[2] != self.requests[one[1].id].body)
        gains: list[dict[str, float] | None] = [{} for _ in changes]
        for batch, values in in_threads(self._scored, batched(changed, _SEARCHES_AT_ONCE), self._inspector.concurrency):
            for position, (number, query, _) in enumerate(batch):
                so_far = gains[number]
                if not values:
                    gains[number] = None
                elif so_far is not None:
                    so_far[query.id] = values[position] - self._unchanged[query.id]
        return [None if one is None else trial_of(one, self._losses.weights) for one in gains]

    def _of(self, queries: Iterable[Query]) -> list[tuple[Query, SavedRequest]]:
        return [(query, self.requests[query.id]) for query in queries if query.id in self.requests]

    def _scored(self, batch: list[tuple[int, Query, Json]]) -> tuple[list[tuple[int, Query, Json]], list[float]]:
        """Return the batch with its scores, of which there are none if it cannot be tried."""
        rankings = self._inspector.rankings([one[1:] for one in batch], self._losses.scored_depth)
        qids = [query.id for _, query, _ in batch]
        return batch, self._losses.values(list(zip(qids, rankings, strict=False)))

    def _values(self, searches: Sequence[tuple[Query, Json]]) -> dict[str, float] | None:
        batches = batched(((0, *search) for search in searches), _SEARCHES_AT_ONCE)
        scored = in_threads(self._scored, batches, self._inspector.concurrency)
        values = {one[1].id: value for batch, some in scored for one, value in zip(batch, some, strict=False)}
        return values if values and len(values) == len(searches) else None

    def changed_since_the_job(self) -> list[str]:
        """Return the queries to which the index now gives another score than the job has."""
        now = self._unchanged or {}
        then = self._losses.values([(qid, self._losses.rankings[qid]) for qid in now])
        return [qid for qid, value in zip(now, then, strict=True) if abs(value - now[qid]) > NEGLIGIBLE]


def trial_of(gains: Mapping[str, float], weights: Mapping[str, float]) -> Trial:
    """Sum up what each query gains."""
    moved = sorted((qid for qid in gains if abs(gains[qid]) > NEGLIGIBLE), key=lambda q: -abs(gains[q]) * weights[q])
    won_back = sum((weights[qid] * gains[qid] for qid in moved), 0.0)
    return Trial(won_back, [qid for qid in moved if gains[qid] > 0], [qid for qid in moved if gains[qid] < 0])
