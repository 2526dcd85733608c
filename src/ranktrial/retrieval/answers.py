"""The hit list that a search gives for one query, and how many of them become one run."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import chain
from typing import Any, NamedTuple

from ranktrial.core.ids import FEW
from ranktrial.core.json_values import entries
from ranktrial.core.records import Json, Query
from ranktrial.core.run import Run
from ranktrial.errors import counted, some_of
from ranktrial.retrieval.rankings import run_in_order
from ranktrial.retrieval.searcher import Retrieved
from ranktrial.runtime.threads import batched

TOP = 10
_QUERIES_IN_BLOCK = 200
_SHOWN_NUMBERS = 4
_MOST_CHANGED_HITS = 0.1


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
    return replace(
        found, run=Run.joined(runs), warnings=remark_warnings(config_key, remarks), timed_earlier=set(found.cached)
    )


def remark_warnings(config_key: str, by_query: dict[str, list[str]]) -> list[str]:
    """Return one warning for each distinct remark, naming the queries that it applies to."""
    by_remark: dict[str, list[str]] = {}
    for qid, remarks in by_query.items():
        for remark in remarks:
            by_remark.setdefault(remark, []).append(qid)
    return [
        f"{config_key}: for {counted(len(qids), 'query', 'queries')} ({some_of(qids, 3)}), {remark}"
        for remark, qids in by_remark.items()
    ]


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
