"""Turning parsed hits into a run."""

from collections.abc import Sequence

import numpy as np

from ranktrial.core.ids import Floats, Ints, repeated_rows
from ranktrial.core.run import Run
from ranktrial.formats.runs.parsed_hits import ParsedHits
from ranktrial.formats.text.origin import Origin


class RunBuilder:
    """A builder that groups hits by query, orders them and refuses repeats. Threads may share one."""

    def __init__(self, order: str, origin: Origin) -> None:
        self._order = order
        self._origin = origin
        self._contradicted_qids: set[str] = set()
        self._ranks_start_low = False
        self._has_only_ranks = False

    @property
    def warnings(self) -> list[str]:
        if self._contradicted_qids:
            if self._order == "score":
                choice = "Scores decide, as in trec_eval; --order rank uses the ranks"
            else:
                choice = "The ranks decide, as asked"
            example = min(self._contradicted_qids)
            return [f"The rank column contradicts the scores, as for query '{example}'. {choice}."]
        if self._has_only_ranks and not self._ranks_start_low:
            return ["The third column was read as ranks, but none is 0 or 1. For scores, add a header 'qid doc score'."]
        return []

    def build(self, hits: ParsedHits) -> Run:
        hits = hits.regrouped()
        offsets = hits.offsets()
        if "score" in hits.numbers:
            hits = self._by_score(hits, offsets)
        if "score" in hits.numbers and self._order == "score":
            scores = hits.numbers["score"]
        elif "rank" in hits.numbers:
            hits = self._by_rank(hits, offsets)
            scores = -hits.numbers["rank"]
        else:
            raise self._origin.error(None, "there is no rank column to order by. Leave out --order rank.")
        run = Run(hits.qids, offsets, hits.docs, scores)
        rows = repeated_rows(run.hashes)
        if len(rows):
            self._refuse_repeats(hits, rows, [f"the document {doc!r}" for doc in hits.docs.at(rows)], "Keep one.")
        return run

    def _by_score(self, hits: ParsedHits, offsets: Ints) -> ParsedHits:
        """Sort the hits by falling score, and note a query whose ranks contradict that order."""
        scores, ranks = hits.numbers["score"], hits.numbers.get("rank")
        if ranks is None:
            return hits.sorted_by(-scores) if len(_rises(scores, offsets)) else hits
        if len(_rises(scores, offsets)) or len(_rises(-ranks, offsets)):
            hits = hits.sorted_by(-scores, ranks)
            falls = _rises(-hits.numbers["rank"], offsets)
            if len(falls):
                self._contradicted_qids.add(hits.qids[hits.group_of_rows()[falls[0]]])
        return hits

    def _by_rank(self, hits: ParsedHits, offsets: Ints) -> ParsedHits:
        """Sort the hits by rank, and refuse a rank that is repeated or is clearly something else."""
        if len(_rises(-hits.numbers["rank"], offsets)):
            hits = hits.sorted_by(hits.numbers["rank"])
        ranks = hits.numbers["rank"]
        fix = "Renumber them, or order by score."
        if "score" not in hits.numbers:
            fix = "If these are labels, the run and the qrels are swapped; for scores, add a header 'qid doc score'."
            self._has_only_ranks = True
            if ranks.min() <= 1:
                self._ranks_start_low = True
            invalid = np.flatnonzero((ranks < 0) | (ranks != np.floor(ranks)))
            if len(invalid):
                line, rank = int(hits.lines[invalid[0]]), ranks[invalid[0]]
                raise self._origin.error(line, f"the rank {rank:g} is not a whole number from 0 up. {fix}")
        repeats = np.setdiff1d(np.flatnonzero(ranks[1:] == ranks[:-1]) + 1, offsets)
        if len(repeats):
            rows = np.array([repeats[0] - 1, repeats[0]])
            self._refuse_repeats(hits, rows, [f"the rank {ranks[repeats[0]]:g}"] * 2, fix)
        return hits

    def _refuse_repeats(self, hits: ParsedHits, rows: Ints, values: Sequence[str], fix: str) -> None:
        """Raise if two of the rows have the same query and value. Rows whose hashes merely collided pass."""
        lines, queries = hits.lines[rows].tolist(), hits.group_of_rows()[rows].tolist()
        first_lines: dict[tuple[int, str], int] = {}
        for line, query, value in sorted(zip(lines, queries, values, strict=True)):
            if (query, value) in first_lines:
                where = f"here and on {self._origin.unit} {first_lines[query, value]}"
                raise self._origin.error(line, f"query {hits.qids[query]!r} has {value} twice, {where}. {fix}")
            first_lines[query, value] = line


def _rises(values: Floats, offsets: Ints) -> Ints:
    """Return the rows whose value is above that of the previous row of the same query."""
    rising = values[1:] > values[:-1]
    rising[offsets[1:-1] - 1] = False
    return np.flatnonzero(rising) + 1
