"""A job's saved request, replayed to explain one document."""

import math
from functools import cache, partial

from ranktrial.backends.elastic.cluster import Cluster
from ranktrial.backends.elastic.explaining.clauses import ClauseTester, text_clauses
from ranktrial.backends.elastic.explaining.score_parts import score_parts
from ranktrial.backends.elastic.explaining.tokens import Tokens
from ranktrial.backends.elastic.index_documents import IndexDocuments
from ranktrial.backends.elastic.msearch import MultiSearch, RawHit, is_hybrid
from ranktrial.backends.elastic.sizing import runs_pipeline
from ranktrial.backends.elastic.target import Target
from ranktrial.core.explanation import Reason, ScorePart
from ranktrial.core.json_values import as_list
from ranktrial.core.records import Json
from ranktrial.retrieval.answers import is_abridged

_HIT_KEYS = ["_source", "_index", "_routing", "_explanation"]
_NAME_IN_ERRORS = "the request that explains it"
_MOST_PASSAGES = 100
_DEPEND_ON_THE_OTHER_HITS = {"rescore", "knn", "retriever", "rank"}
_KEYS_THAT_AFFECT_SCORES = ("query", "runtime_mappings", "indices_boost", "search_type", "routing", "preference")


class Explainer:
    """An explainer that replays one query's saved request against the index."""

    def __init__(self, cluster: Cluster, target: Target, request: Json, verbatim: bool) -> None:
        self._target = target
        self._request = request
        self._query_part = {key: request[key] for key in _KEYS_THAT_AFFECT_SCORES if key in request}
        self._search = MultiSearch(cluster.client, target.name, not target.one_shard, _HIT_KEYS, verbatim)
        self._documents = IndexDocuments(cluster, target)
        self._tokens = Tokens(cluster, target.name, self._matches)
        self._all_hits = cache(lambda: self._hits(request | {"explain": True, "_source": False, "stored_fields": []}))

    def reason(self, doc: str) -> Reason:
        """Return what a document's score is made of, or why the document does not match."""
        request = self._request
        if is_abridged(request):
            return Reason(notes=["It ranks by the similarity of vectors, which has no terms to show."])
        stored = self._engine_documents(doc)
        if not stored:
            return Reason(failures=["The index has no such document."])
        hit, notes = self._best_match(stored), self._notes()
        shown = hit or stored[0]
        clauses = text_clauses([request.get("query"), request.get("retriever")])
        analysed = [tokens for clause in clauses for tokens in self._tokens.of(clause, shown)]
        tokens = list({(one.field, *one.query): one for one in analysed}.values())
        if any(clause.has_syntax for clause in clauses):
            notes.append("A query string with operators has no plain tokens to show.")
        if self._tokens.is_approximate:
            notes.append("The login may not call _analyze, so the query's tokens are those of the index analyzer.")
        tester = ClauseTester(
            lambda clause: self._matches(shown, [clause])[0],
            shown.source or stored[0].source or {},
            partial(self._tokens.of, hit=shown),
            self._tokens.lacks,
        )
        if hit is None and not tester.matches({"match_all": {}}):
            return Reason(failures=["It lies on a shard that the request's routing or preference leaves out."])
        if hit is None:
            can_try = "query" in request and not is_hybrid(request)
            failures = list(tester.failures(request["query"])) if can_try else []
            failures = failures or ["It is not among the hits that the request gives."]
            return Reason(None, [], failures, tokens, notes, len(stored))
        parts = score_parts(hit.explanation) if hit.explanation else []
        score = sum(part.score for part in parts) if hit.score is None else hit.score
        failures = list(tester.failures(request["post_filter"], "post_filter")) if "post_filter" in request else []
        if score < float(request.get("min_score", score)):
            failures.append(f"It scores below min_score, {request['min_score']}.")
        weight = self._weight_past_the_window()
        if weight != 1 and hit not in self._all_hits():
            parts.append(ScorePart(f"times {weight:g}: past the rescore window", score * (weight - 1)))
            score *= weight
        if abs(sum(part.score for part in parts) - score) > 1e-3 * max(abs(score), 1e-3):
            notes.append("The engine's account does not add up to the score, so a later step changed it.")
        return Reason(score, parts, failures, tokens, notes, len(stored))

    def chunks_of(self, path: str) -> list[str]:
        """Return the ids of a file's chunks, in an index of spans."""
        body = {"query": {"match_phrase": {"path": path}}, "size": self._target.window}
        return [self._target.id_of(hit) for hit in self._plain_hits(body | self._target.returning_ids(True))]

    def _engine_documents(self, doc: str) -> list[RawHit]:
        """Return the engine documents that have this id: one, or one for each passage."""
        body = {"query": self._documents.query_for([doc]), "size": min(_MOST_PASSAGES, self._target.window)}
        hits = self._plain_hits(body | self._target.also_returning_ids(body))
        return [hit for hit in hits if self._target.id_of(hit) == doc]

    def _best_match(self, stored: list[RawHit]) -> RawHit | None:
        """Return the best of these documents that the request matches, with its explanation."""
        request, addresses = self._request, {(hit.index, hit.id) for hit in stored}
        if request.keys() & _DEPEND_ON_THE_OTHER_HITS or is_hybrid(request) or runs_pipeline(request, self._target):
            for hit in self._all_hits():
                if (hit.index, hit.id) in addresses:
                    return hit
            if is_hybrid(request) or "query" not in request:
                return None
        # A post_filter leaves the scores as they are.
        only = {"post_filter": {"ids": {"values": [hit.id for hit in stored]}}, "explain": True, "size": len(stored)}
        hits = self._plain_hits(self._query_part | only)
        return next((hit for hit in hits if (hit.index, hit.id) in addresses), None)

    def _weight_past_the_window(self) -> float:
        """Return the factor by which rescoring multiplies the score of a hit outside its window."""
        rescorers = as_list(self._request.get("rescore"))
        return math.prod(float(rescorer.get("query", {}).get("query_weight", 1)) for rescorer in rescorers)

    def _matches(self, hit: RawHit, clauses: list[Json]) -> list[bool]:
        """Return whether the document matches each of the clauses."""
        body = self._query_part | self._target.without_pipeline
        body |= {"post_filter": {"ids": {"values": [hit.id]}}, "_source": False}
        responses = self._search.search([(_NAME_IN_ERRORS, body | {"query": clause}) for clause in clauses])
        return [any(found.index == hit.index for found in response.hits.hits) for response in responses]

    def _plain_hits(self, body: Json) -> list[RawHit]:
        """Return a body's hits without running the index's search pipeline."""
        return self._hits(body | self._target.without_pipeline)

    def _hits(self, body: Json) -> list[RawHit]:
        return self._search.search([(_NAME_IN_ERRORS, body)])[0].hits.hits

    def _notes(self) -> list[str]:
        """Return notes on what else in the request decides a hit's rank."""
        first = next(iter(as_list(self._request.get("sort"))), "_score")
        key = first if isinstance(first, str) else next(iter(first))
        notes = [] if key == "_score" else [f"The hits are sorted by {key}, not by their scores."]
        if skipped := self._request.get("from"):
            notes.append(f"The request skips its first {skipped} hits.")
        if collapse := self._request.get("collapse"):
            notes.append(f"Only the best hit of each {collapse.get('field')} is kept.")
        return notes
