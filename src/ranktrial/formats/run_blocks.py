"""Stream a delimited run file as blocks of whole queries, on several threads."""

import os
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeVar

import polars as pl

from ranktrial.formats import limits
from ranktrial.formats.run_lines import parse_block
from ranktrial.formats.run_order import RunBuilder
from ranktrial.formats.tables import Table
from ranktrial.formats.text import count_lines
from ranktrial.model import Run
from ranktrial.threads import in_threads

BLOCK_BYTES = 4 * limits.MIB
PARTITION_BYTES = 16 * limits.MIB
_GZIP_EXPANSION = 5
_WORKERS = min(4, os.cpu_count() or 1)
T = TypeVar("T")


def map_blocks(table: Table, builder: RunBuilder, consume: Callable[[Run], T]) -> list[T]:
    """`consume` sees each query in exactly one of the blocks whose results are returned."""

    def work(block: tuple[int, bytes]) -> tuple[list[str], list[T]]:
        hits = parse_block(table, *block)
        if hits.is_empty():
            return [], []
        run = builder.build(hits)
        return run.qids, [consume(run)]

    seen: set[str] = set()
    results: list[T] = []
    for qids, result in in_threads(work, _whole_queries(table), _WORKERS):
        if not seen.isdisjoint(qids):
            return [consume(builder.build(hits)) for hits in _partitions(table)]
        seen.update(qids)
        results += result
    return results


def _whole_queries(table: Table) -> Iterator[tuple[int, bytes]]:
    held, held_line = b"", 1
    for line, block in table.file.blocks(BLOCK_BYTES, limits.TABLE_LINE_BYTES):
        cut = _start_of_last_query(block, table)
        if cut:
            yield held_line, b"".join([held, memoryview(block)[:cut]])
            held = block[cut:]
            held_line = line + count_lines(memoryview(block)[:cut])
        else:
            held += block
            if len(held) > limits.QUERY_HITS_BYTES:
                limit = limits.QUERY_HITS_BYTES // limits.MIB
                raise table.file.error(held_line, f"one query's hits pass the limit of {limit} MiB. Cut its list.")
    if held:
        yield held_line, held


def _start_of_last_query(block: bytes, table: Table) -> int:
    """By bisection. A wrong guess costs time only: the query is then seen to reappear."""

    def line_at(position: int) -> tuple[int, list[bytes]]:
        start = block.rfind(b"\n", 0, position) + 1
        text = block[start : block.find(b"\n", start) % (len(block) + 1)]
        cells = text.split(None if table.is_trec else table.separator.encode())
        return start, [] if text.startswith(b"#") else cells[table.columns["qid"] :][:1]

    high, last = line_at(len(block) - 1)
    while not last and high > max(0, len(block) - 4096):  # Blank lines and comments.
        high, last = line_at(high - 1)
    if not last:
        return len(block)
    low = 0
    while low < high:
        start, qid = line_at((low + high) // 2)
        if qid == last:
            high = start
        else:
            low = block.find(b"\n", start) + 1
    return high


def _partitions(table: Table) -> Iterator[pl.DataFrame]:
    """For a file whose queries are interleaved: deal them out to temporary files by hash."""
    size = table.file.path.stat().st_size * (_GZIP_EXPANSION if table.file.is_gzip else 1)
    count = size // PARTITION_BYTES + 1
    blocks = table.file.blocks(BLOCK_BYTES, limits.TABLE_LINE_BYTES)
    with tempfile.TemporaryDirectory(prefix="ranktrial-") as folder:
        lengths: dict[int, list[int]] = {}
        for hits in in_threads(lambda block: parse_block(table, *block), blocks, _WORKERS):
            dealt = hits.with_columns(part=pl.col("qid").hash() % count).partition_by("part", as_dict=True)
            for (part,), frame in dealt.items():
                with (Path(folder) / str(part)).open("ab") as spill:
                    written = spill.write(frame.drop("part").write_ipc_stream(None, compression="lz4").getvalue())
                lengths.setdefault(part, []).append(written)
        for part in sorted(lengths):
            with (Path(folder) / str(part)).open("rb") as spill:
                yield pl.concat([pl.read_ipc_stream(spill.read(length)) for length in lengths[part]])
