"""The clauses of a saved request: which look for the query's words, which filter, and how to change them."""

import json
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from ranktrial.backends.elastic.fields import MULTI_FIELD_QUERIES, ONE_FIELD_QUERIES
from ranktrial.core.records import Json, as_list, entries
from ranktrial.errors import shorten

WRAPPED_QUERY_KEY = {
    "function_score": "query",
    "script_score": "query",
    "constant_score": "filter",
    "boosting": "positive",
}
WITH_TYPOS: Json = {"fuzziness": "AUTO", "prefix_length": 1, "max_expansions": 10}
_OPERATOR = re.compile(r'(^|\s)[-+!]|[:"()~*^|\\]|\b(AND|OR|NOT)\b')
_MATCHING_OPTIONS = ("type", "operator", "default_operator", "minimum_should_match", "slop")
_LIMITS = ("min_score", "collapse")
_MATCH_ALL: Json = {"match_all": {}}


class TextClause(NamedTuple):
    """A full-text clause of a query, such as a match."""

    kind: str
    fields: list[str]
    """The fields that it searches, which may hold wildcards."""
    text: str
    options: Json

    @property
    def has_syntax(self) -> bool:
        """Return whether it is a query string with operators, whose words are not simply its terms."""
        return self.kind.endswith("query_string") and _OPERATOR.search(self.text) is not None

    @property
    def demands(self) -> Json:
        """How many of the words a document must have, as options of a multi_match."""
        operator = self.options.get("operator") or self.options.get("default_operator")
        if str(operator).lower() == "and" or "phrase" in self.kind + str(self.options.get("type")):
            return {"operator": "and"}
        return {key: value for key, value in self.options.items() if key == "minimum_should_match"}

    def with_text(self, text: str) -> Json:
        """Return the clause as a query for this text."""
        options = self.options | {"query": text}
        return {self.kind: {self.fields[0]: options} if self.kind in ONE_FIELD_QUERIES else options}


def text_clause(kind: str, keys: Any) -> TextClause | None:
    if not isinstance(keys, dict) or not keys:
        return None
    if kind in ONE_FIELD_QUERIES:
        name, given = next(iter(keys.items()))
        options = given if isinstance(given, dict) else {"query": given}
        return TextClause(kind, [name], str(options.get("query", "")), options)
    if kind in MULTI_FIELD_QUERIES:
        names = as_list(keys.get("fields") or keys.get("default_field") or "*")
        return TextClause(kind, [str(name).partition("^")[0] for name in names], str(keys.get("query", "")), keys)
    return None


def in_brief(clause: Json) -> str:
    [(kind, keys)] = clause.items()
    if text := text_clause(kind, keys):
        options = ", ".join(f"{key} {text.options[key]}" for key in _MATCHING_OPTIONS if key in text.options)
        typed = f" {short_json(text.text)}" if text.has_syntax else ""
        return f"{kind}{typed} on {', '.join(text.fields)}" + (f" ({options})" if options else "")
    if isinstance(keys, dict) and len(keys) == 1 and kind != "bool":
        [(name, value)] = keys.items()
        return f"{kind} {name} {short_json(value)}"
    return f"{kind} {short_json(keys)}"


def short_json(value: Any) -> str:
    return shorten(json.dumps(value, ensure_ascii=False), 120)


def _text_clause_of(clause: Any) -> TextClause | None:
    return text_clause(*next(iter(clause.items()))) if isinstance(clause, dict) and len(clause) == 1 else None


def _text_clauses_in(node: Any) -> Iterator[TextClause]:
    """Yield every full-text clause, at any depth."""
    return filter(None, (text_clause(kind, keys) for kind, keys in entries(node)))


def constant_clauses(bodies: Iterable[Json]) -> list[TextClause]:
    """Return the full-text clauses that the requests of different queries all have, such as a match on a category."""
    first, *others = (list(_text_clauses_in(body)) for body in bodies)
    others = [clauses for clauses in others if clauses != first]
    return [clause for clause in first if others and all(clause in clauses for clauses in others)]


def within(paths: Iterable[str], query: Json) -> Json:
    """Return a query on nested objects as a query on their documents. The outermost path comes first."""
    for path in reversed(list(paths)):
        query = {"nested": {"path": path, "query": query}}
    return query


@dataclass(frozen=True)
class Filter:
    """A part of a request that keeps documents out, whatever their words."""

    written: Any
    """The part as it stands in the request."""
    passing: Json | None
    """A query for the documents that pass. None for min_score and collapse, which depend on scores and other hits."""
    lifted: Any = None
    """What takes its place to let every document pass."""
    is_negated: bool = False

    @property
    def name(self) -> str:
        if isinstance(self.written, list):
            return f"one of {short_json(self.written)}"
        return ("must_not " if self.is_negated else "") + in_brief(self.written)


def _filters_in(clause: Json, paths: tuple[str, ...]) -> Iterator[Filter]:
    """Yield the parts of a required clause that must each hold."""
    keys = clause.get("bool")
    if keys is None or "should" in keys:
        yield Filter(clause, within(paths, clause), _MATCH_ALL)
        return
    for inner in (*as_list(keys.get("must")), *as_list(keys.get("filter"))):
        yield from _filters_in(inner, paths)
    for inner in as_list(keys.get("must_not")):
        yield Filter(inner, within(paths, {"bool": {"must_not": inner}}), {"match_none": {}}, is_negated=True)


class Matching(NamedTuple):
    """A full-text clause by which a document can become a hit, with what stands around it."""

    clause: TextClause
    paths: tuple[str, ...]
    """The paths of the nested queries that hold it."""
    filters: tuple[Filter, ...]


@dataclass(frozen=True)
class SavedRequest:
    """One query's request, as a job sent it."""

    body: Json
    question: str
    constants: Collection[TextClause] = ()

    @cached_property
    def matching(self) -> list[Matching]:
        """The clauses that look for the query's words, without those that only add to a hit's score."""
        return list(self._matching_in(self.body.get("query", {}), (), ()))

    @cached_property
    def filters(self) -> list[Filter]:
        """The filters that hold for every hit, and last the limits that only a search can test."""
        if self.matching:
            first, *others = (one.filters for one in self.matching)
            shared = [one for one in first if all(one in filters for filters in others)]
            clauses = []
        else:  # A vector search has its filters beside the vector.
            shared = []
            clauses = [one for key, value in entries(self.body) if key == "filter" for one in as_list(value)]
        clauses += as_list(self.body.get("post_filter"))
        limits = [Filter({key: self.body[key]}, None) for key in _LIMITS if key in self.body]
        return [*shared, *(one for clause in clauses for one in _filters_in(clause, ())), *limits]

    def without(self, *filters: Filter) -> Json:
        limits = {key for one in filters if one.passing is None for key in one.written}
        body = {key: value for key, value in self.body.items() if key not in limits}
        return rewritten(body, lambda node: next((one.lifted for one in filters if node == one.written), None))

    def reworded(self, reword: Callable[[str], str]) -> Json:
        """Return the request with other words in every clause that has the query's."""
        # A template that has a clause for each word would have none for a word that is left out.
        return self._with_texts(reword, lambda clause, text: clause.with_text(text) if text.strip() else _MATCH_ALL)

    def also_worded(self, reword: Callable[[str], str], boosts: Sequence[float], phrases: Sequence[str]) -> Json:
        """Return the request in which each clause scores by its own words or by others, whichever gives more.

        The others count only in a document that has the `phrases`.
        """

        def either(clause: TextClause, text: str) -> Json:
            in_fields = {"fields": clause.fields, "type": "phrase", "lenient": True}
            having = [{"multi_match": {"query": phrase} | in_fields} for phrase in phrases]
            own = {"bool": {"must": clause.with_text(clause.text), "boost": boosts[0]}}
            other = {"bool": {"must": clause.with_text(text), "filter": having, "boost": boosts[1]}}
            return {"dis_max": {"queries": [own, other]}}

        return self._with_texts(reword, either)

    def _with_texts(self, reword: Callable[[str], str], make: Callable[[TextClause, str], Json]) -> Json:
        def change(node: Any) -> Json | None:
            clause = _text_clause_of(node)
            if clause is None or not self._is_of_question(clause):
                return None
            text = reword(clause.text)
            return None if text == clause.text else make(clause, text)

        return rewritten(self.body, change)

    def with_clause(self, make: Callable[[TextClause], Json]) -> Json:
        """Return the request with another clause in place of its first matching one, and of those just like it."""
        first = self.matching[0].clause.with_text("")

        def change(node: Any) -> Json | None:
            clause = _text_clause_of(node)
            is_alike = clause and self._is_of_question(clause) and clause.with_text("") == first
            return make(clause) if clause and is_alike else None

        return rewritten(self.body, change)

    def _is_of_question(self, clause: TextClause, whole: bool = False) -> bool:
        """Return whether a clause has some of the query's words, or with `whole` all of them."""
        asked, given = (set(re.findall(r"\w+", text.casefold())) for text in (self.question, clause.text))
        return clause not in self.constants and (asked <= given if whole else not asked.isdisjoint(given))

    def _has_question(self, clause: Json, whole: bool = False) -> bool:
        return any(self._is_of_question(inner, whole) for inner in _text_clauses_in(clause))

    def _matching_in(self, clause: Json, paths: tuple[str, ...], filters: tuple[Filter, ...]) -> Iterator[Matching]:
        for kind, keys in clause.items():
            text = text_clause(kind, keys)
            if text and self._is_of_question(text):
                yield Matching(text, paths, filters)
            elif kind == "bool":
                yield from self._matching_in_bool(keys, paths, filters)
            elif kind == "nested":
                yield from self._matching_in(keys["query"], (*paths, keys["path"]), filters)
            elif kind in ("dis_max", "hybrid", *WRAPPED_QUERY_KEY):
                for inner in as_list(keys.get(WRAPPED_QUERY_KEY.get(kind, "queries"))):
                    yield from self._matching_in(inner, paths, filters)

    def _matching_in_bool(self, keys: Json, paths: tuple[str, ...], filters: tuple[Filter, ...]) -> Iterator[Matching]:
        must, filtering, should = (as_list(keys.get(role)) for role in ("must", "filter", "should"))
        # A filter by category may well share a word with the query.
        searching = [one for one in must if self._has_question(one)]
        searching += [one for one in filtering if self._has_question(one, whole=True)]
        others = [one for one in (*must, *filtering) if one not in searching]
        filters += tuple(_filters_in({"bool": {"filter": others, "must_not": keys.get("must_not")}}, paths))
        needs_one = str(keys.get("minimum_should_match", 0)) != "0"
        if any(map(self._has_question, should)):
            searching += should if needs_one or not searching else []
        elif should and needs_one:
            passing = {"bool": {key: keys[key] for key in ("should", "minimum_should_match")}}
            filters += (Filter(keys["should"], within(paths, passing), [_MATCH_ALL] * len(should)),)
        for inner in searching:
            yield from self._matching_in(inner, paths, filters)


def rewritten(body: Json, change: Callable[[Any], Any] = lambda _: None, without: str | None = None) -> Json:
    """Return a copy of the body in which each part stands replaced for which `change` gives a replacement.

    The key `without` is left out of the other parts.
    """

    def copy(node: Any) -> Any:
        if not isinstance(node, dict | list):
            return node
        replacement = change(node)
        if replacement is not None:
            return replacement
        if isinstance(node, list):
            return list(map(copy, node))
        return {key: copy(value) for key, value in node.items() if key != without}

    return {key: copy(value) for key, value in body.items()}
