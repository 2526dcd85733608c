"""Stream a delimited run file as blocks of whole queries, on several threads."""

import os
from collections.abc import Callable, Iterator
from typing import TypeVar

from ranktrial.core.run import Run
from ranktrial.formats.runs.parsed_hits import ParsedHits
from ranktrial.formats.runs.run_order import RunBuilder
from ranktrial.formats.runs.run_parser import RunParser
from ranktrial.formats.text import limits
from ranktrial.runtime.threads import in_threads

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
