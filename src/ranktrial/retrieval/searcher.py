"""The interface of every search, be it an engine, an API, a function, a fusion or a reranking."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Protocol

import numpy as np

from ranktrial.core.job_facts import Latency
from ranktrial.core.records import Json, Query, title_of
from ranktrial.core.run import Run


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
    warnings: list[str] = field(default_factory=list)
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
