"""Preserves a search's order when it becomes a run, which is ordered by score alone."""

import math
from collections.abc import Mapping, Sequence
from itertools import chain

import numpy as np

from ranktrial.core.ids import Floats, Ids, Ints
from ranktrial.core.run import Run

Ranking = tuple[list[str], Sequence[float | None]]
"""Ids, best first, and their scores."""


def run_in_order(rankings: Mapping[str, Ranking]) -> tuple[Run, set[str]]:
    """Return a run that keeps each ranking's order, and the queries whose scores had to be replaced for that.

    Scores that do not match the order, as after a sort, become descending ranks.
    """
    docs = list(chain.from_iterable(ids for ids, _ in rankings.values()))
    scores = np.array(list(chain.from_iterable(given for _, given in rankings.values())), float)
    offsets = np.cumsum([0, *(len(ids) for ids, _ in rankings.values())])
    run, unscored = Run(list(rankings), offsets, Ids(docs), scores), set()
    for number in set(run.query_of(_out_of_order(run, docs)).tolist()):
        rows = slice(offsets[number], offsets[number + 1])
        if not _separate_ties(scores[rows]):
            scores[rows] = np.arange(run.lengths[number], 0, -1)
            unscored.add(run.qids[number])
    return run, unscored


def _out_of_order(run: Run, docs: list[str]) -> Ints:
    """Return the rows that their score, or in a tie their id, would not put after the row before."""
    follows = np.ones(len(docs) + 1, bool)
    follows[1:-1] = run.scores[1:] < run.scores[:-1]
    for row in (np.flatnonzero(run.scores[1:] == run.scores[:-1]) + 1).tolist():
        follows[row] = docs[row - 1] > docs[row]
    follows[run.offsets] = True
    return np.flatnonzero(~(follows[:-1] & np.isfinite(run.scores)))


def _separate_ties(scores: Floats) -> bool:
    """Lower tied scores by the smallest possible step, in place, and return whether the scores then give the order.

    A run breaks ties by id, and the search may have broken them otherwise.
    """
    if not (np.isfinite(scores).all() and (scores[1:] <= scores[:-1]).all()) or scores[0] == scores[-1]:
        return False
    for at in range(1, len(scores)):
        scores[at] = min(float(scores[at]), math.nextafter(scores[at - 1], -math.inf))
    return True
