"""Keep an order when it becomes a run, where only the scores speak."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from ranktrial.core.ids import Ids
from ranktrial.core.run import Run
from ranktrial.formats.text.cells import escape_id


def run_in_order(rankings: dict[str, tuple[list[str], Sequence[float | None]]]) -> Run:
    """Scores are kept where trec_eval would read the same order from them, and count down where not."""
    lengths = [len(ids) for ids, _ in rankings.values()]
    docs = pl.Series([doc for ids, _ in rankings.values() for doc in ids], dtype=pl.String)
    escaped = bool(docs.str.contains(r'[\s\x00\x1c-\x1f\x{feff}\\]|^[#"]').any())
    scores = [_telling_scores(ids, given, escaped) for ids, given in rankings.values()]
    return Run(list(rankings), np.cumsum([0, *lengths]), Ids(docs), np.concatenate([np.zeros(0), *scores]))


def _telling_scores(ids: list[str], given: Sequence[float | None], escaped: bool) -> np.typing.NDArray[np.float64]:
    scores = np.array(given, float)
    narrow = scores.astype(np.float32)  # pytrec_eval compares scores as float32.
    if np.isfinite(narrow).all() and (scores[1:] <= scores[:-1]).all():
        ties = np.flatnonzero(narrow[1:] == narrow[:-1]).tolist()
        spellings = [ids, list(map(escape_id, ids))] if escaped else [ids]
        if all(names[at] > names[at + 1] for names in spellings for at in ties):
            return scores
    return np.arange(len(ids), 0, -1, dtype=float)


def cut_to(run: Run, depth: int) -> Run:
    parts = []
    for block in run.in_blocks():
        hits = block.hits(depth).items()
        parts.append(run_in_order({qid: ([d for d, _ in top], [s for _, s in top]) for qid, top in hits}))
    return Run.joined(parts)
