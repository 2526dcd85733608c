"""Streaming a run file as ordered blocks of whole queries, on several threads."""

import os
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

import numpy as np

from ranktrial.core.run import Floats, Ints, Run, repeated_rows
from ranktrial.core.warnings import warn
from ranktrial.formats import limits
from ranktrial.formats.cells import Origin
from ranktrial.formats.run_tables import ParsedHits, RunParser
from ranktrial.runtime.work import in_threads


class RunBuilder:
    """A builder that groups hits by query, orders them and refuses repeats. Threads may share one."""

    def __init__(self, order: str | None, origin: Origin) -> None:
        """`order` is None if the user chose none. Scores then decide, unless the file shows that to be a mistake."""
        self._is_chosen = order is not None
        self._order = order or "score"
        self._origin = origin
        self._contradicted_qids: set[str] = set()
        self._ranks_ever_agree = False
        self._ranks_start_low = False
        self._has_only_ranks = False

    def check_order(self, has_header: bool = True) -> None:
        """Refuse hits whose order is in doubt. Call it once all the blocks are built."""
        if self._is_chosen:
            return
        if self._contradicted_qids and not self._ranks_ever_agree:
            raise self._origin.error(
                None,
                "its scores exactly reverse its ranks, as distances do. "
                "Choose with --order rank, or with --order score if a higher score is better.",
            )
        if self._contradicted_qids:
            warn(
                f"The rank column contradicts the scores, as for query '{min(self._contradicted_qids)}'. "
                "Scores decide, as in trec_eval; --order rank uses the ranks."
            )
        if self._has_only_ranks and not (self._ranks_start_low or has_header):
            raise self._origin.error(
                None,
                "its third column may be ranks or scores, since none is 0 or 1. "
                "For ranks, give --order rank; for scores, add a header 'qid doc score'.",
            )

    def build(self, hits: ParsedHits) -> Run:
        hits = hits.regrouped()
        offsets = hits.offsets()
        if "score" in hits.numbers:
            hits = self._by_score(hits, offsets)
        if "score" in hits.numbers and self._order != "rank":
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
        """Sort the hits by falling score, and note whether the ranks contradict that order."""
        scores, ranks = hits.numbers["score"], hits.numbers.get("rank")
        if ranks is None:
            return hits.sorted_by(-scores) if len(_rises(scores, offsets)) else hits
        if len(_rises(scores, offsets)) or len(_rises(-ranks, offsets)):
            hits = hits.sorted_by(-scores, ranks)
            falls = _rises(-hits.numbers["rank"], offsets)
            if len(falls):
                self._contradicted_qids.add(hits.qids[hits.group_of_rows()[falls[0]]])
        if not self._ranks_ever_agree:
            steps_down, ranks = _rises(-hits.numbers["score"], offsets), hits.numbers["rank"]
            if (ranks[steps_down] > ranks[steps_down - 1]).any():
                self._ranks_ever_agree = True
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


BLOCK_BYTES = 6 * limits.MIB
_INTERLEAVED_BLOCK_BYTES = limits.MIB
"""These are smaller, because every line may then need a Python string for its query."""
_WORKERS = min(4, os.cpu_count() or 1)
T = TypeVar("T")


def map_blocks(parser: RunParser, builder: RunBuilder, consume: Callable[[Run], T]) -> list[T]:
    """Call `consume` on blocks of whole queries, and return its results. Each query counts in exactly one result.

    If a query turns out to reappear later in the file, the results so far are discarded and the file is read again.
    """
    seen: set[str] = set()
    results: list[T] = []
    for qids, result in _in_file_order(parser, lambda hits: consume(builder.build(hits))):
        if len(set(qids)) < len(qids) or not seen.isdisjoint(qids):
            return [consume(builder.build(hits)) for hits in _grouped_on_disk(parser)]
        seen.update(qids)
        results += result
    return results


def _in_file_order(parser: RunParser, process: Callable[[ParsedHits], T]) -> Iterator[tuple[list[str], list[T]]]:
    """Yield the ids of some consecutive queries, and the result of processing them.

    A block's inner queries are processed on the thread that parsed it. Its first and last query may continue in the
    neighbouring blocks, so they are put together here. Inner queries among which one repeats get no result.
    """
    file = parser.table.file

    def work(block: tuple[int, bytes]) -> tuple[list[ParsedHits], list[str], list[T]]:
        hits = parser.parse(*block)
        if not hits.qids:
            return [], [], []
        last = len(hits.qids) - 1
        edges = [hits.groups(number, number + 1) for number in sorted({0, last})]
        inner = hits.qids[1:last]
        if not inner or len(set(inner)) < len(inner):
            return edges, inner, []
        return edges, inner, [process(hits.groups(1, last))]

    unfinished: list[ParsedHits] = []
    for edges, inner, result in in_threads(work, file.blocks(BLOCK_BYTES, limits.TABLE_LINE_BYTES), _WORKERS):
        for number, edge in enumerate(edges):
            follows_inner = number > 0
            if unfinished and (follows_inner or edge.qids != unfinished[0].qids):
                yield unfinished[0].qids, [process(ParsedHits.joined(unfinished))]
                unfinished = []
            if follows_inner:
                yield inner, result
            unfinished.append(edge)
            if sum(len(part.docs) for part in unfinished) > limits.QUERY_HITS:
                raise file.error(
                    int(unfinished[0].lines[0]),
                    f"query {edge.qids[0]!r} passes the limit of {limits.QUERY_HITS:,} hits. Cut its list.",
                )
    if unfinished:
        yield unfinished[0].qids, [process(ParsedHits.joined(unfinished))]


def _grouped_on_disk(parser: RunParser) -> Iterator[ParsedHits]:
    """Yield blocks of whole queries from a file whose queries are interleaved."""
    import polars as pl

    from ranktrial.runtime.spill import Spill

    with Spill("qid") as spill:
        for block in parser.table.file.blocks(_INTERLEAVED_BLOCK_BYTES, limits.TABLE_LINE_BYTES):
            spill.add(parser.parse(*block).to_frame())
        for part in spill.parts():
            yield ParsedHits.from_frame(part.sort(pl.col("line").min().over("qid"), "line"))
