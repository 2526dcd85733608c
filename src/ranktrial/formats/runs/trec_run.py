"""A run as the TREC lines that ranktrial writes."""

from collections.abc import Callable, Iterator
from typing import TypeVar

import numpy as np

from ranktrial.core.run import Hit, Run
from ranktrial.errors import InputError
from ranktrial.formats.runs.run_blocks import map_blocks
from ranktrial.formats.runs.run_columns import TREC_COLUMNS
from ranktrial.formats.runs.run_lines import RunTable
from ranktrial.formats.runs.run_order import RunBuilder
from ranktrial.formats.text.cells import escape_id
from ranktrial.formats.text.delimited import DelimitedFile
from ranktrial.formats.text.text_file import TextFile

T = TypeVar("T")


def trec_lines(run: Run, tag: str, replaced: dict[str, list[float]] | None = None) -> Iterator[str]:
    """A query's lines at a time, tab-separated.

    With `replaced`, scores from which trec_eval would read another order count down, and the true ones go there.
    """
    if not tag:
        raise InputError("The run's name is empty. Give it one.")
    tag = escape_id(tag)
    for block in run.in_blocks():
        for qid, hits in block.hits().items():
            if replaced is not None and not _reads_the_same(hits):
                replaced[qid] = [score for _, score in hits]
                hits = [(doc, float(len(hits) - place)) for place, (doc, _) in enumerate(hits)]
            start = f"{escape_id(qid)}\tQ0\t"
            yield "".join(
                f"{start}{escape_id(doc)}\t{rank}\t{score!r}\t{tag}\n" for rank, (doc, score) in enumerate(hits, 1)
            )


def _reads_the_same(hits: list[Hit]) -> bool:
    """pytrec_eval compares scores as float32, and breaks ties on the ids as they are escaped."""
    with np.errstate(over="ignore"):
        narrow = np.array([score for _, score in hits]).astype(np.float32)
    tied = ((hits[at][0], hits[at + 1][0]) for at in np.flatnonzero(narrow[1:] == narrow[:-1]).tolist())
    return all(above > below and escape_id(above) > escape_id(below) for above, below in tied)


def map_written_run(file: TextFile, order: str, consume: Callable[[Run], T]) -> list[T]:
    """Exactly what `trec_lines` gives, with nothing guessed."""
    table = DelimitedFile(file, "\t", 1, TREC_COLUMNS | {"tag": 5}, width=6, header=None, free_text=False)
    return map_blocks(RunTable(table, is_ours=True), RunBuilder(order, file.error), consume)
