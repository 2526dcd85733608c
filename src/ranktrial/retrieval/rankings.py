"""Keep an order when it becomes a run, where only the scores speak."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from ranktrial.core.ids import Floats, Ids
from ranktrial.core.run import Run

Ranking = tuple[list[str], Sequence[float | None]]
"""Ids, best first, and their scores."""


def run_in_order(rankings: Mapping[str, Ranking]) -> tuple[Run, set[str]]:
    """Also the queries whose scores do not tell their order, as after a sort. Theirs count down."""
    parts, unscored = [np.zeros(0)], set()
    for qid, (ids, given) in rankings.items():
        scores = np.array(given, float)
        if not _made_to_tell_the_order(ids, scores):
            scores = np.arange(len(ids), 0, -1, dtype=float)
            unscored.add(qid)
        parts.append(scores)
    docs = Ids(Ids([doc for ids, _ in rankings.values() for doc in ids]).column())
    return Run(list(rankings), np.cumsum([len(part) for part in parts]), docs, np.concatenate(parts)), unscored


def _made_to_tell_the_order(ids: list[str], scores: Floats) -> bool:
    """A run breaks ties by id. Where the search broke them otherwise, they part by the least step there is."""
    if not (np.isfinite(scores).all() and (scores[1:] <= scores[:-1]).all()):
        return False
    if all(ids[at] > ids[at + 1] for at in np.flatnonzero(scores[1:] == scores[:-1]).tolist()):
        return True
    if scores[0] == scores[-1]:
        return False
    for at in range(1, len(scores)):
        scores[at] = min(float(scores[at]), math.nextafter(scores[at - 1], -math.inf))
    return True
