"""How alike two rankings are. This shows how much changed, but never whether it got better."""

from collections.abc import Sequence
from functools import lru_cache

DEPTH = 10
PERSISTENCE = 0.9
JACCARD, RBO, CHANGED = OVERLAPS = tuple(f"{name}@{DEPTH}" for name in ("jaccard", "rbo", "changed"))


def jaccard(first: Sequence[str], second: Sequence[str]) -> float:
    either = {*first, *second}
    return len(set(first).intersection(second)) / len(either) if either else 1.0


def rank_biased_overlap(first: Sequence[str], second: Sequence[str]) -> float:
    """Return the extrapolated RBO of two lists of any lengths (Webber, Moffat and Zobel 2010, equation 32)."""
    short, long = sorted((first, second), key=len)
    if first == second or not short:
        return float(first == second)
    in_long = {doc: rank for rank, doc in enumerate(long, 1)}
    shared_from = [max(rank, in_long[doc]) for rank, doc in enumerate(short, 1) if doc in in_long]
    return _rbo_from_depths(tuple(sorted(shared_from)), len(short), len(long))


@lru_cache(10_000)  # Most pairs of top tens agree in one of a few ways.
def _rbo_from_depths(shared_from: tuple[int, ...], short: int, long: int) -> float:
    """Compute RBO from the two lists' lengths, and from the depth at which each shared document is in both."""
    at_end_of_short = sum(depth <= short for depth in shared_from) / short
    total, shared, agreement = 0.0, 0, 0.0
    for depth in range(1, long + 1):
        shared += shared_from.count(depth)
        agreement = (shared + at_end_of_short * max(0, depth - short)) / depth
        total += (1 - PERSISTENCE) * PERSISTENCE ** (depth - 1) * agreement
    return min(1.0, total + agreement * PERSISTENCE**long)
