"""What a search gives for one query, and many of those as one result."""

from collections.abc import Iterable
from dataclasses import replace
from operator import itemgetter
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
_MOST_DRIFT = 0.1


class Answer(NamedTuple):
    ids: list[str]
    scores: list[float | None]
    milliseconds: float
    remarks: list[str]
    """What the user should know of this list. Each ends a sentence that names the queries."""
    request: Any = None
    titles: list[str] | None = None
    """The titles that came with the hits, one for each id."""
    passages: dict[str, list[Json]] | None = None
    cached: bool = False


def are_alike(one: Answer, other: Answer) -> bool:
    """On a live system, scores and the tail move a little with every write."""

    def top(answer: Answer) -> list[Any]:
        fields = {name for found in (answer.passages or {}).values() for passage in found for name in passage}
        return [answer.ids[:TOP], (answer.titles or [])[:TOP], fields]

    return top(one) == top(other) and len({*one.ids} ^ {*other.ids}) <= _MOST_DRIFT * len(one.ids)


def gathered(name: str, place: str, timed: str, answers: Iterable[tuple[Query, Answer, bool]]) -> Retrieved:
    """Each answer comes with whether it is from an earlier run. Many ids turn into columns as they come."""
    runs, remarks, hits = [], {}, 0
    found = Retrieved(Run.from_hits({}), {}, (timed,))
    for block in batched(answers, _QUERIES_IN_BLOCK):
        run, unscored = run_in_order({query.id: (answer.ids, answer.scores) for query, answer, _ in block})
        runs.append(run.in_columns() if (hits := hits + len(run.docs)) > FEW else run)
        found.unscored.update(unscored)
        for query, answer, is_earlier in block:
            found.milliseconds[query.id] = answer.milliseconds
            found.requests[query.id] = {name: answer.request}
            found.cached.update([query.id] if is_earlier or answer.cached else [])
            found.titles.update(filter(itemgetter(1), zip(answer.ids, answer.titles or (), strict=False)))
            found.passages[query.id] = answer.passages or {}
            remarks[query.id] = answer.remarks
    return replace(
        found, run=Run.joined(runs), warnings=remark_warnings(place, remarks), timed_earlier=set(found.cached)
    )


def remark_warnings(place: str, by_query: dict[str, list[str]]) -> list[str]:
    qids: dict[str, list[str]] = {}
    for qid, remarks in by_query.items():
        for remark in remarks:
            qids.setdefault(remark, []).append(qid)
    return [
        f"{place}: for {counted(len(those), 'query', 'queries')} ({some_of(those, 3)}), {remark}"
        for remark, those in qids.items()
    ]


def abridged(node: Any) -> Any:
    """A request with its vectors cut short."""
    if isinstance(node, dict):
        return {key: abridged(value) if isinstance(value, (dict, list)) else value for key, value in node.items()}
    if not isinstance(node, list):
        return node
    if len(node) > 4 * _SHOWN_NUMBERS and isinstance(node[0], float):
        return [*node[:_SHOWN_NUMBERS], f"… {len(node) - _SHOWN_NUMBERS} more"]
    return [abridged(item) for item in node]


def is_abridged(request: Any) -> bool:
    lists = (value for _, value in entries(request) if isinstance(value, list) and len(value) == _SHOWN_NUMBERS + 1)
    return any(isinstance(items[0], float) and isinstance(items[-1], str) for items in lists)
