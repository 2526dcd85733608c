"""A run as TREC lines."""

from collections.abc import Iterator

from ranktrial.core.run import Run
from ranktrial.errors import InputError
from ranktrial.formats.text.cells import escape_id


def trec_lines(run: Run, tag: str) -> Iterator[str]:
    """A query's lines at a time, tab-separated."""
    if not tag:
        raise InputError("The run's name is empty. Give it one.")
    tag = escape_id(tag)
    for block in run.in_blocks():
        for qid, hits in block.hits().items():
            start = f"{escape_id(qid)}\tQ0\t"
            yield "".join(
                f"{start}{escape_id(doc)}\t{rank}\t{score!r}\t{tag}\n" for rank, (doc, score) in enumerate(hits, 1)
            )
