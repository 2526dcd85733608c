"""Writing a run as TREC lines, and reading those back."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from ranktrial.core.run import Floats, Ints, Run, queries_at_once
from ranktrial.errors import InputError
from ranktrial.formats.cells import escape_id
from ranktrial.formats.run_blocks import RunBuilder, map_blocks
from ranktrial.formats.run_tables import TREC_COLUMNS, RunParser
from ranktrial.formats.tables import DelimitedFile
from ranktrial.formats.text_file import TextFile

if TYPE_CHECKING:
    import polars as pl


T = TypeVar("T")
_MAY_NEED_ESCAPE = r'[\s\x00-\x1f\x{feff}\\]|^[#"]'


def trec_lines(run: Run, tag: str, replaced: dict[str, list[float]] | None = None) -> Iterator[str]:
    """Yield a run as tab-separated TREC lines, some whole queries at a time.

    With `replaced`, a query that trec_eval would read in another order gets scores that count down to 1, and its true
    scores are put in `replaced`.
    """
    if not tag:
        raise InputError("The run's name is empty. Give it one.")
    for block in run.in_blocks(queries_at_once(len(run.qids), len(run.scores))):
        yield _block_lines(block.cut(None), escape_id(tag), replaced)


def _block_lines(run: Run, tag: str, replaced: dict[str, list[float]] | None) -> str:
    import polars as pl  # Formatting each line in Python makes `fuse` take over twice as long.

    queries = np.repeat(np.arange(len(run.qids)), run.lengths)
    ranks = np.arange(len(queries)) - run.offsets[queries] + 1
    docs = _escaped_ids(run.docs.column())
    scores = run.scores
    if replaced is not None:
        scores = _scores_that_keep_order(run, queries, docs, replaced)
    qids = pl.Series(list(map(escape_id, run.qids)), dtype=pl.String).gather(queries)
    frame = pl.DataFrame({"qid": qids, "iteration": "Q0", "doc": docs, "rank": ranks, "score": scores, "tag": tag})
    return frame.write_csv(separator="\t", include_header=False, quote_style="never")


def _escaped_ids(ids: "pl.Series") -> "pl.Series":
    unusual = ids.filter(ids.str.contains(_MAY_NEED_ESCAPE))
    return ids.replace({text: escape_id(text) for text in unusual}) if len(unusual) else ids


def _scores_that_keep_order(run: Run, queries: Ints, escaped: "pl.Series", replaced: dict[str, list[float]]) -> Floats:
    """Return scores from which pytrec_eval reads the run's order, and note in `replaced` those that had to change.

    It compares scores as float32, and breaks ties on the ids as they are escaped.
    """
    with np.errstate(over="ignore"):
        narrow = run.scores.astype(np.float32)
    tied = np.flatnonzero((narrow[1:] == narrow[:-1]) & (queries[1:] == queries[:-1]))
    is_in_order = np.ones(len(tied), bool)
    for ids in (run.docs.column(), escaped):
        is_in_order &= (ids.gather(tied) > ids.gather(tied + 1)).to_numpy()
    scores = run.scores.copy()
    for query in dict.fromkeys(queries[tied[~is_in_order]].tolist()):
        start, end = run.offsets[query : query + 2]
        replaced[run.qids[query]] = run.scores[start:end].tolist()
        scores[start:end] = np.arange(end - start, 0, -1)
    return scores


def map_written_run(file: TextFile, order: str, consume: Callable[[Run], T]) -> list[T]:
    """Read a file that `trec_lines` wrote, guessing nothing, and call `consume` on blocks of whole queries."""
    table = DelimitedFile(file, "\t", 1, TREC_COLUMNS | {"tag": 5}, width=6, header=None, free_text=False)
    return map_blocks(RunParser(table, is_ours=True), RunBuilder(order, file), consume)
