"""A saved request, replayed to explain one document: its score, the clauses that it fails and its tokens."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cache, partial
from itertools import groupby
from urllib.parse import quote

from ranktrial.backends.elastic.clauses import WRAPPED_QUERY_KEY, TextClause, in_brief, short_json, text_clause
from ranktrial.backends.elastic.cluster import Cluster, path_of
from ranktrial.backends.elastic.fields import fields_named
from ranktrial.backends.elastic.msearch import MultiSearch, RawHit, is_hybrid
from ranktrial.backends.elastic.score_parts import score_parts
from ranktrial.backends.elastic.target import IndexDocuments, Target
from ranktrial.backends.elastic.ties import runs_pipeline
from ranktrial.core.job_facts import FieldTokens, Reason, ScorePart
from ranktrial.core.records import Json, as_list, entries, field_value
from ranktrial.errors import some_of
from ranktrial.retrieval.searcher import is_abridged

_MOST_WILDCARD_FIELDS = 8
_TERMS_ONLY = {"offsets": False, "payloads": False, "field_statistics": False}
_HIT_KEYS = ["_source", "_index", "_routing", "_explanation"]
_NAME_IN_ERRORS = "the request that explains it"
_MOST_PASSAGES = 100
_DEPEND_ON_THE_OTHER_HITS = {"rescore", "knn", "retriever", "rank"}
_KEYS_THAT_AFFECT_SCORES = ("query", "runtime_mappings", "indices_boost", "search_type", "routing", "preference")


@dataclass(frozen=True)
class _ClauseTester:
    """A tester of clauses on one document, which works down from the whole query to the clauses that fail."""

    matches: Callable[[Json], bool]
    source: Json
    tokens_of: Callable[[TextClause], Sequence[FieldTokens]]
    index_lacks: Callable[[str], bool]

    def failures(self, clause: Json, role: str = "query") -> Iterator[str]:
        """Yield a sentence for each part of the clause that keeps the document from matching."""
        if self.matches(clause):
            return
        [(kind, keys)] = clause.items()
        if kind == "bool":
            found = list(self._bool_failures(keys))
        elif kind == "dis_max":
            found = [text for inner in keys["queries"] for text in self.failures(inner, "alternative")]
        elif kind in WRAPPED_QUERY_KEY and WRAPPED_QUERY_KEY[kind] in keys:
            found = list(self.failures(keys[WRAPPED_QUERY_KEY[kind]], role))
            found = found or [f"It scores below the min_score of the {kind}, {keys.get('min_score')}."]
        else:
            found = []
        yield from found or [f"It fails the {role} {in_brief(clause)}.{self._evidence(clause)}"]

    def _bool_failures(self, keys: Json) -> Iterator[str]:
        for role in ("must", "filter"):
            for inner in as_list(keys.get(role)):
                yield from self.failures(inner, "filter" if role == "filter" else "required clause")
        for inner in filter(self.matches, as_list(keys.get("must_not"))):
            yield f"It is shut out by must_not {in_brief(inner)}.{self._field_values(inner)}"
        optional, needed = as_list(keys.get("should")), keys.get("minimum_should_match")
        if needed is None and not (keys.get("must") or keys.get("filter")):
            needed = 1
        if optional and needed and not self.matches({"bool": {"should": optional, "minimum_should_match": needed}}):
            if len(optional) > 1:
                met = sum(map(self.matches, optional))
                yield f"It meets {met} of the {len(optional)} should clauses, and needs {needed}."
            yield from (text for inner in optional for text in self.failures(inner, "should clause"))

    def _evidence(self, clause: Json) -> str:
        """Return sentences on what the index or the document lacks for this clause."""
        unknown = [name for name in dict.fromkeys(fields_named(clause)) if self.index_lacks(name)]
        return (f" The index has no field {some_of(unknown)}." if unknown else "") + self._document_evidence(clause)

    def _document_evidence(self, clause: Json) -> str:
        kind, keys = next(iter(clause.items()))
        text = text_clause(kind, keys)
        if text is None:
            return self._field_values(clause)
        known = [tokens for tokens in self.tokens_of(text) if tokens.missing is not None]
        if known and not any(tokens.query for tokens in known):
            return " The analyzer leaves no token of the query."
        lacks = [f"{tokens.field} lacks {some_of(tokens.missing, 8)}" for tokens in known if tokens.missing]
        if lacks:
            return f" Its {'; '.join(lacks)}."
        return " It has the terms, but not together as needed." if known else ""

    def _field_values(self, clause: Json) -> str:
        """Return sentences that give the document's values for up to three of the clause's fields."""
        known = [name for name in fields_named(clause) if name[0] != "_" and not self.index_lacks(name)]
        names = dict.fromkeys(name.removesuffix(".keyword") for name in known)
        sentences = []
        for name in list(names)[:3]:
            value = field_value(self.source, name)
            if value is not None:
                sentences.append(f" Its {name} is {short_json(value)}.")
            elif "." not in name:
                sentences.append(f" Its source has no {name}.")
        return "".join(sentences)


class _Tokens:
    """The analysis of query texts and documents in one index. `matches` tests clauses on a document."""

    def __init__(self, cluster: Cluster, name: str, matches: Callable[[RawHit, list[Json]], list[bool]]) -> None:
        self._client = cluster.client
        self._types = cluster.field_caps(name).fields
        self._matches = matches
        self._analysed: dict[tuple[str, ...], list[list[str]]] = {}
        self.is_approximate = False
        """Whether the index analyzer was used for a query, because the login may not call _analyze."""

    def lacks(self, field: str) -> bool:
        """Return whether the index is known to have no field of this name or pattern."""
        return bool(self._types) and not any(fnmatchcase(name, field) for name in self._types)

    def of(self, clause: TextClause, hit: RawHit) -> list[FieldTokens]:
        """Return the tokens of the query and of the document, for each field that the clause searches."""
        if clause.has_syntax:
            return []
        texts = [name for name, kinds in self._types.items() if "text" in kinds]
        in_document = self._document_tokens(hit, clause.fields)
        named = [name for name in clause.fields if {"text", "keyword"} & self._types.get(name, {}).keys()]
        wild = [name for name in texts if name in in_document and any(fnmatchcase(name, one) for one in clause.fields)]
        fields = dict.fromkeys([*named, *wild[:_MOST_WILDCARD_FIELDS]])
        return [self._of_field(clause, hit, name, in_document.get(name, [])) for name in fields]

    def _of_field(self, clause: TextClause, hit: RawHit, field: str, in_document: list[str]) -> FieldTokens:
        """Term vectors miss what is copied into a field, so a search confirms each token that seems missing."""
        positions = self._query_tokens(hit.index, field, clause)
        query = [token for position in positions for token in position]
        if any("nested" in kinds and field.startswith(f"{path}.") for path, kinds in self._types.items()):
            return FieldTokens(field, query, None, None)
        unconfirmed = [token for token in dict.fromkeys(query) if token not in in_document]
        probes = [_probe(clause, field, token, is_last=token in positions[-1]) for token in unconfirmed]
        exists, *matched = self._matches(hit, [{"exists": {"field": field}}, *probes])
        absent = {token for token, found in zip(unconfirmed, matched, strict=True) if not found}
        missing = dict.fromkeys(token for position in positions if absent.issuperset(position) for token in position)
        return FieldTokens(field, query, in_document if in_document or not exists else None, list(missing))

    def _document_tokens(self, hit: RawHit, fields: Sequence[str]) -> dict[str, list[str]]:
        routing = f"?routing={quote(hit.routing, safe='')}" if hit.routing else ""
        path = f"{path_of(hit.index)}/_termvectors/{quote(hit.id or '', safe='')}{routing}"
        return self._term_vectors(path, {"fields": fields})

    def _term_vectors(self, path: str, body: Json) -> dict[str, list[str]]:
        """Return each field's terms, in the order in which they first appear."""
        reply = self._client.call("POST", path, body | _TERMS_ONLY, doing="list a document's terms").json()
        return {name: _in_text_order(vector["terms"]) for name, vector in reply.get("term_vectors", {}).items()}

    def _query_tokens(self, index: str, field: str, clause: TextClause) -> list[list[str]]:
        """Return the query's tokens grouped by position, since synonyms share one."""
        key = (index, field, clause.text, str(clause.options.get("analyzer")))
        if key not in self._analysed:
            analyzer = clause.options.get("analyzer") or self._search_analyzer(index, field)
            body = {"text": clause.text} | ({"analyzer": analyzer} if analyzer else {"field": field})
            reply = self._client.request("POST", f"{path_of(index)}/_analyze", body)
            if reply.ok:
                positions = groupby(reply.json()["tokens"], lambda token: token["position"])
                self._analysed[key] = [[token["token"] for token in position] for _, position in positions]
            else:
                self.is_approximate = True
                parent = field.rpartition(".")[0]
                owner = parent if "text" in self._types.get(parent, ()) else field  # A multi-field reads its parent.
                made_up = {"doc": {owner: clause.text}, "fields": [field]}
                terms = self._term_vectors(f"{path_of(index)}/_termvectors", made_up).get(field, [])
                self._analysed[key] = [[term] for term in terms]
        return self._analysed[key]

    def _search_analyzer(self, index: str, field: str) -> str | None:
        """Return a field's search analyzer, if it has one. Given only the field, _analyze uses the index analyzer."""
        reply = self._client.request("GET", f"{path_of(index)}/_mapping/field{path_of(field)}")
        found = reply.json().get(index, {}).get("mappings", {}).get(field, {}).get("mapping", {}) if reply.ok else {}
        mapping: Json = next(iter(found.values()), {})
        if mapping.get("type") == "text" and not mapping.keys() & {"analyzer", "search_analyzer"}:
            probe = {"analyzer": "default_search", "text": "a"}
            return "default_search" if self._client.request("POST", f"{path_of(index)}/_analyze", probe).ok else None
        return mapping.get("search_analyzer")


def _in_text_order(terms: Json) -> list[str]:
    return sorted(terms, key=lambda term: terms[term].get("tokens", [{}])[0].get("position", 0))


def _probe(clause: TextClause, field: str, token: str, is_last: bool) -> Json:
    """Return a query that matches a document if the clause would find this token in it."""
    if is_last and "prefix" in clause.kind + str(clause.options.get("type")):
        return {"prefix": {field: token}}
    if "fuzziness" in clause.options:
        loose = {key: clause.options[key] for key in ("fuzziness", "prefix_length") if key in clause.options}
        return {"fuzzy": {field: {"value": token, **loose}}}
    return {"term": {field: token}}


class Explainer:
    """An explainer that replays one query's saved request against the index."""

    def __init__(self, cluster: Cluster, target: Target, request: Json, verbatim: bool) -> None:
        self._target = target
        self._request = request
        self._query_part = {key: request[key] for key in _KEYS_THAT_AFFECT_SCORES if key in request}
        self._search = MultiSearch(cluster.client, target.name, not target.one_shard, _HIT_KEYS, verbatim)
        self._documents = IndexDocuments(cluster, target)
        self._tokens = _Tokens(cluster, target.name, self._matches)
        explained = request | {"explain": True, "_source": False, "stored_fields": []}
        self._all_hits = cache(lambda: self._search.hits(_NAME_IN_ERRORS, explained))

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
        queries = entries([request.get("query"), request.get("retriever")])
        clauses = [clause for kind, keys in queries if (clause := text_clause(kind, keys))]
        analysed = [tokens for clause in clauses for tokens in self._tokens.of(clause, shown)]
        tokens = list({(one.field, *one.query): one for one in analysed}.values())
        if any(clause.has_syntax for clause in clauses):
            notes.append("A query string with operators has no plain tokens to show.")
        if self._tokens.is_approximate:
            notes.append("The login may not call _analyze, so the query's tokens are those of the index analyzer.")
        tester = _ClauseTester(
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
        rescorers = as_list(request.get("rescore"))  # Each also weighs the score of a hit outside its window.
        weight = math.prod(float(rescorer.get("query", {}).get("query_weight", 1)) for rescorer in rescorers)
        if weight != 1 and hit not in self._all_hits():
            parts.append(ScorePart(f"times {weight:g}: past the rescore window", score * (weight - 1)))
            score *= weight
        if abs(sum(part.score for part in parts) - score) > 1e-3 * max(abs(score), 1e-3):
            notes.append("The engine's account does not add up to the score, so a later step changed it.")
        return Reason(score, parts, failures, tokens, notes, len(stored))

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

    def _matches(self, hit: RawHit, clauses: list[Json]) -> list[bool]:
        body = self._query_part | self._target.without_pipeline
        body |= {"post_filter": {"ids": {"values": [hit.id]}}, "_source": False}
        responses = self._search.search([(_NAME_IN_ERRORS, body | {"query": clause}) for clause in clauses])
        return [any(found.index == hit.index for found in response.hits.hits) for response in responses]

    def _plain_hits(self, body: Json) -> list[RawHit]:
        return self._search.hits(_NAME_IN_ERRORS, body | self._target.without_pipeline)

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
