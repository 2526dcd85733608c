"""The tokens that the analyzers make of a query's text and of a document."""

from collections.abc import Callable, Sequence
from fnmatch import fnmatchcase
from itertools import groupby
from urllib.parse import quote

from ranktrial.backends.elastic.cluster import Cluster, path_of
from ranktrial.backends.elastic.explaining.clauses import TextClause
from ranktrial.backends.elastic.msearch import RawHit
from ranktrial.core.explanation import FieldTokens
from ranktrial.core.records import Json

_MOST_WILDCARD_FIELDS = 8
_TERMS_ONLY = {"offsets": False, "payloads": False, "field_statistics": False}


class Tokens:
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
        """Return the tokens for one field.

        Term vectors miss what is copied into a field, so a search confirms each token that seems to be missing.
        """
        positions = self._query_tokens(hit.index, field, clause)
        query = [token for position in positions for token in position]
        if self._is_nested(field):
            return FieldTokens(field, query, None, None)
        unconfirmed = [token for token in dict.fromkeys(query) if token not in in_document]
        probes = [_probe(clause, field, token, is_last=token in positions[-1]) for token in unconfirmed]
        exists, *matched = self._matches(hit, [{"exists": {"field": field}}, *probes])
        absent = {token for token, found in zip(unconfirmed, matched, strict=True) if not found}
        missing = list(
            dict.fromkeys(token for position in positions if absent.issuperset(position) for token in position)
        )
        return FieldTokens(field, query, in_document if in_document or not exists else None, missing)

    def _is_nested(self, name: str) -> bool:
        return any("nested" in kinds and name.startswith(f"{path}.") for path, kinds in self._types.items())

    def _document_tokens(self, hit: RawHit, fields: Sequence[str]) -> dict[str, list[str]]:
        routing = f"?routing={quote(hit.routing, safe='')}" if hit.routing else ""
        return self._term_vectors(
            f"{path_of(hit.index)}/_termvectors/{quote(hit.id or '', safe='')}{routing}", {"fields": fields}
        )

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
            probe = self._client.request(
                "POST", f"{path_of(index)}/_analyze", {"analyzer": "default_search", "text": "a"}
            )
            return "default_search" if probe.ok else None
        return mapping.get("search_analyzer")


def _in_text_order(terms: Json) -> list[str]:
    return sorted(terms, key=lambda term: terms[term].get("tokens", [{}])[0].get("position", 0))


def _probe(clause: TextClause, field: str, token: str, is_last: bool) -> Json:
    """Return a query that matches a document if the clause would find this token in it."""
    if is_last and clause.ends_in_a_prefix:
        return {"prefix": {field: token}}
    if "fuzziness" in clause.options:
        loose = {key: clause.options[key] for key in ("fuzziness", "prefix_length") if key in clause.options}
        return {"fuzzy": {field: {"value": token, **loose}}}
    return {"term": {field: token}}
