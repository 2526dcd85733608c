"""Each query's candidate documents, with every signal's score for each."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from ranktrial.advice.listwise import Scores
from ranktrial.advice.signals import SYNONYMS, Signal
from ranktrial.advice.slots import Marked
from ranktrial.advice.words import replaced
from ranktrial.backends.elastic.cluster import Cluster, path_of
from ranktrial.backends.elastic.msearch import RawHit
from ranktrial.backends.elastic.target import IndexDocuments, Target
from ranktrial.core.records import Json, Query
from ranktrial.core.warnings import note
from ranktrial.errors import EngineError, counted, shorten
from ranktrial.runtime.work import Progress, in_threads

Rule = tuple[str, str]
"""A word and its synonym."""
_PRESENT_HITS = 15
_NO_SCORE = {"constant_score": {"filter": {"match_all": {}}, "boost": 0}}
_REST = "rest"
_REPLY = ",".join(f"hits.hits.{key}" for key in ("_id", "_index", "_source", "fields", "matched_queries"))


class _ScoredHit(RawHit):
    matched_queries: dict[str, float] | list[str] | None = None  # type: ignore[assignment]


class _Hits(msgspec.Struct):
    hits: list[_ScoredHit] = []


class _Reply(msgspec.Struct):
    hits: _Hits = msgspec.field(default_factory=_Hits)


class _Pool(NamedTuple):
    docs: list[str]
    scores: Scores
    by_rule: dict[Rule, Scores]


@dataclass(frozen=True)
class Pools:
    qids: list[str]
    docs: list[list[str]]
    scores: Scores
    """By query, document and signal. The last column is what the template gives beside the slot."""
    by_rule: list[dict[Rule, Scores]]
    """For each query, the scores of the synonyms signal if a rule rewords it."""

    @property
    def is_filled(self) -> NDArray[np.bool_]:
        """Which places of `scores` hold a document."""
        return np.arange(self.scores.shape[1]) < np.array(list(map(len, self.docs)))[:, None]


class PoolSearch:
    """A search whose hits come with the score of each signal, as the whole template would give it."""

    def __init__(
        self, cluster: Cluster, target: Target, signals: Sequence[Signal], rules: Sequence[Rule], size: int
    ) -> None:
        self._client, self._target, self._documents = cluster.client, target, IndexDocuments(cluster, target)
        self._signals, self._rules, self._size = signals, rules, min(size, target.window)
        self._refusals: list[str] = []
        options = f"include_named_queries_score=true&allow_partial_search_results=false&filter_path={_REPLY}"
        self._path = f"{path_of(target.name)}/_search?{options}&preference=ranktrial"
        if not (target.one_shard or target.is_live):
            self._path += "&search_type=dfs_query_then_fetch"

    def pools(
        self, bodies: Sequence[tuple[Query, Json]], present: Mapping[str, list[str]], progress: Progress
    ) -> Pools:
        """Search with each query's request from the marked template. `present` has the hits that it gets now."""
        found, workers = dict[str, _Pool](), self._client.concurrency
        with progress.task("Scoring the signals", len(bodies)) as advance:
            searched = in_threads(lambda one: self._pool(*one, present[one[0].id]), bodies, 2 * workers)
            for (query, _), pool in zip(bodies, searched, strict=True):
                found |= {query.id: pool} if pool and pool.docs else {}
                advance(1)
        if 2 * len(self._refusals) > len(bodies):
            raise EngineError(
                f"The engine refused to score the signals: {self._refusals[0]}. "
                "That takes Elasticsearch 8.8 or OpenSearch 2.13, and fuzzy queries must be allowed."
            )
        if self._refusals:
            queries = counted(len(self._refusals), "query", "queries")
            note(f"The weights were fitted without {queries} that the engine refused: {self._refusals[0]}.")
        scores = np.zeros((len(found), self._size, len(self._signals) + 1), np.float32)
        for row, pool in enumerate(found.values()):
            scores[row, : len(pool.docs)] = pool.scores
        return Pools(list(found), [pool.docs for pool in found.values()], scores, [p.by_rule for p in found.values()])

    def _pool(self, query: Query, body: Json, present: list[str]) -> _Pool | None:
        marked = Marked.of(body)
        if marked is None:
            return None
        clauses = list(zip(self._signals, marked.clauses, strict=True))
        reworded = self._reworded(query, clauses)
        clauses += reworded.values()
        named = [
            (signal, _named(str(number), marked.around(clause), signal.prior))
            for number, (signal, clause) in enumerate(clauses)
        ]
        lifting = [clause for signal, clause in named if not signal.finds]
        lifting += [] if marked.is_whole else [_named(_REST, marked.around(_NO_SCORE), 1)]
        first = self._documents.query_for(present[:_PRESENT_HITS]) if present else {"match_none": {}}
        lifting.append({"constant_score": {"filter": first, "boost": 1e6}})
        finding = {"bool": {"should": [clause for signal, clause in named if signal.finds]}}
        request = {"query": {"bool": {"must": finding, "should": lifting, "filter": body.get("post_filter", [])}}}
        hits = self._hits(request | {key: value for key, value in body.items() if key == "runtime_mappings"})
        by_doc: dict[str, dict[str, float]] = {}
        for doc, hit in zip(self._target.ids_of(query.id, list(hits)), hits, strict=True):
            if doc not in query.excluded and isinstance(hit.matched_queries, dict):
                by_doc.setdefault(doc, hit.matched_queries)  # A document counts as its best passage.
        # A tie must not be settled by the order in which all the signals together put the documents.
        by_doc = dict(sorted(by_doc.items(), reverse=True))
        names = [*map(str, range(len(clauses))), _REST]
        scores = np.array([[one.get(name, 0) for name in names] for one in by_doc.values()], np.float32)
        scores = np.nan_to_num(scores.reshape(-1, len(names)))
        scores[:, :-1] = np.maximum(0, scores[:, :-1] - scores[:, -1:])
        own = len(self._signals)
        by_rule = dict(zip(reworded, scores[:, own:-1].T, strict=True))
        return _Pool(list(by_doc), scores[:, [*range(own), -1]], by_rule)

    def _reworded(self, query: Query, clauses: Sequence[tuple[Signal, Json]]) -> dict[Rule, tuple[Signal, Json]]:
        """Return the clause of the synonyms signal with each rule that fits the query."""
        found, lowered = {}, query.text.lower()
        for signal, clause in clauses:
            for rule in self._rules if signal.name == SYNONYMS else ():
                text = replaced(query.text, dict([rule])) if rule[0].split()[0] in lowered else query.text
                if text != query.text:
                    found[rule] = signal, {signal.kind: clause[signal.kind] | {"query": text}}
        return found

    def _hits(self, request: Json) -> list[_ScoredHit]:
        target = self._target
        request |= {"size": self._size, "track_total_hits": False} | target.returning_ids(True)
        reply = self._client.call(
            "POST", self._path, request | target.without_pipeline, doing="score the signals", allowed=(400, 500)
        )
        if not reply.ok:
            self._refusals.append(shorten(reply.reason(), 200))
            return []
        return reply.parsed(_Reply).hits.hits


def _named(name: str, clause: Json, weight: float) -> Json:
    """Return a clause whose own score a hit reports under this name, whatever its weight in the ranking."""
    return {"bool": {"must": {"bool": {"must": clause, "_name": name}}, "boost": weight}}
