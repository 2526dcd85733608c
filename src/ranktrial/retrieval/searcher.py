"""What every search gives, be it an engine, an API, a function, a fusion or a reranking.

A backend gives a hit list for each query. They are joined into a run that keeps their order, although a run is ordered
by score alone.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any, NamedTuple, Protocol

import numpy as np

from ranktrial.core.job_facts import Latency
from ranktrial.core.records import Json, Query, entries, title_of
from ranktrial.core.run import FEW, Floats, Ids, Ints, Run
from ranktrial.core.warnings import warn
from ranktrial.errors import counted, some_of
from ranktrial.runtime.work import batched

TOP = 10
_QUERIES_IN_BLOCK = 200
_SHOWN_NUMBERS = 4
_MOST_CHANGED_HITS = 0.1


class StageTime(NamedTuple):
    """The time that a stage before or after the search took for one query."""

    milliseconds: float
    is_from_earlier_run: bool


@dataclass(frozen=True)
class Retrieved:
    """What a search found for all its queries, and how long each took."""

    run: Run
    """It holds every query that was asked, with the search's own scores."""
    milliseconds: dict[str, float]
    timed: tuple[str, ...]
    """The parts that add up to those times, as phrases for a report."""
    requests: dict[str, Json] = field(default_factory=dict)
    """What was sent, by query and then by the search's name."""
    cached: set[str] = field(default_factory=set)
    unscored: set[str] = field(default_factory=set)
    """The queries whose scores did not match their order, and were replaced by descending ranks."""
    titles: dict[str, str] = field(default_factory=dict)
    """The titles that came with the hits."""
    passages: dict[str, dict[str, list[Json]]] = field(default_factory=dict)
    """The fields that came with the first hits, by query and document, if a later stage will read them."""
    timed_earlier: set[str] = field(default_factory=set)
    """The queries for which the time of any search or stage comes from an earlier run."""

    def latency(self) -> Latency:
        took = np.array(list(self.milliseconds.values()), float)
        p50, p95 = np.percentile(took, [50, 95]).tolist()
        timed = ", plus ".join(self.timed)
        return Latency(p50, p95, float(took.mean()), timed, len(took), len(self.cached), len(self.timed_earlier))

    def titles_of(self, ids: Iterable[str]) -> dict[str, str]:
        """Return these documents' titles, fit for a report. A snippet may have been cut inside a character."""
        given = {doc: self.titles[doc].encode(errors="replace").decode() for doc in ids if doc in self.titles}
        return {doc: title_of({"title": title}) for doc, title in given.items()}

    def after(self, stage: str, times: Mapping[str, StageTime]) -> "Retrieved":
        """Return a copy with another stage's time added."""
        total = {qid: spent + times[qid].milliseconds for qid, spent in self.milliseconds.items()}
        earlier = self.timed_earlier | {qid for qid in total if times[qid].is_from_earlier_run}
        return replace(self, milliseconds=total, timed=(*self.timed, stage), timed_earlier=earlier)


class Searcher(Protocol):
    """Anything that ranks documents for queries, down to a depth."""

    def search(self, queries: Sequence[Query], depth: int) -> Retrieved: ...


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


class HitList(NamedTuple):
    """One query's hits, best first. Caches store its fields by position, so their order must not change."""

    ids: list[str]
    scores: list[float | None]
    milliseconds: float
    remarks: list[str]
    """Warnings about this list. Each is the end of a sentence that begins by naming the queries."""
    request: Any = None
    titles: list[str] | None = None
    """The titles that came with the hits, one for each id."""
    passages: dict[str, list[Json]] | None = None
    """The fields that came with the hits, by document, if a later stage will read them."""
    cached: bool = False
    paging: list[str] | None = None
    """What an API's pages showed of how it pages."""
    other_ids: dict[str, list[str]] | None = None
    """What else the labels may call these hits, by its path in a hit."""


def are_alike(one: HitList, other: HitList) -> bool:
    """Return whether two lists agree as far as a live system allows, where every write moves scores and the tail."""

    def top(hits: HitList) -> list[Any]:
        passages = chain.from_iterable((hits.passages or {}).values())
        field_names = {name for passage in passages for name in passage}
        return [hits.ids[:TOP], (hits.titles or [])[:TOP], field_names]

    return top(one) == top(other) and len(set(one.ids) ^ set(other.ids)) <= _MOST_CHANGED_HITS * len(one.ids)


def gather(name: str, config_key: str, timed: str, results: Iterable[tuple[Query, HitList, bool]]) -> Retrieved:
    """Join the hit lists of one search. Each comes with its query, and with whether it is from an earlier run."""
    runs, remarks, n_hits = [], {}, 0
    found = Retrieved(Run.from_hits({}), {}, (timed,))
    for block in batched(results, _QUERIES_IN_BLOCK):
        run, unscored = run_in_order({query.id: (hits.ids, hits.scores) for query, hits, _ in block})
        n_hits += len(run.docs)
        runs.append(run.in_columns() if n_hits > FEW else run)
        found.unscored.update(unscored)
        for query, hits, is_earlier in block:
            found.milliseconds[query.id] = hits.milliseconds
            found.requests[query.id] = {name: hits.request}
            if is_earlier or hits.cached:
                found.cached.add(query.id)
            if hits.titles:
                found.titles.update({doc: title for doc, title in zip(hits.ids, hits.titles, strict=True) if title})
            found.passages[query.id] = hits.passages or {}
            remarks[query.id] = hits.remarks
    warn_of_remarks(config_key, remarks)
    return replace(found, run=Run.joined(runs), timed_earlier=set(found.cached))


def warn_of_remarks(config_key: str, by_query: dict[str, list[str]]) -> None:
    """Give one warning for each distinct remark, naming the queries that it applies to."""
    by_remark: dict[str, list[str]] = {}
    for qid, remarks in by_query.items():
        for remark in remarks:
            by_remark.setdefault(remark, []).append(qid)
    for remark, qids in by_remark.items():
        warn(f"{config_key}: for {counted(len(qids), 'query', 'queries')} ({some_of(qids, 3)}), {remark}")


def abridged(node: Any) -> Any:
    """Return a request with its vectors cut short."""
    if isinstance(node, dict):
        return {key: abridged(value) if isinstance(value, (dict, list)) else value for key, value in node.items()}
    if not isinstance(node, list):
        return node
    if len(node) > 4 * _SHOWN_NUMBERS and isinstance(node[0], float):
        return [*node[:_SHOWN_NUMBERS], f"… {len(node) - _SHOWN_NUMBERS} more"]
    return [abridged(item) for item in node]


def is_abridged(request: Any) -> bool:
    """Return whether a vector of this request was cut short, so that it cannot be sent again."""
    lists = (value for _, value in entries(request) if isinstance(value, list) and len(value) == _SHOWN_NUMBERS + 1)
    return any(isinstance(items[0], float) and isinstance(items[-1], str) for items in lists)
