"""A query's clauses: the texts that they search for, and the ones that a document fails."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from ranktrial.backends.elastic.template_fields import fields_named
from ranktrial.core.explanation import FieldTokens
from ranktrial.core.json_values import as_list, entries, field_value
from ranktrial.core.records import Json
from ranktrial.errors import shorten, some_of

_ONE_FIELD_QUERIES = ("match", "match_phrase", "match_phrase_prefix", "match_bool_prefix")
_MULTI_FIELD_QUERIES = ("multi_match", "combined_fields", "query_string", "simple_query_string")
_WRAPPED_QUERY_KEY = {
    "function_score": "query",
    "script_score": "query",
    "constant_score": "filter",
    "boosting": "positive",
}
_OPERATOR = re.compile(r'(^|\s)[-+!]|[:"()~*^|\\]|\b(AND|OR|NOT)\b')
_MATCHING_OPTIONS = ("type", "operator", "default_operator", "minimum_should_match", "slop")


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
    def ends_in_a_prefix(self) -> bool:
        return "prefix" in self.kind + str(self.options.get("type"))


def text_clauses(node: Any) -> list[TextClause]:
    """Return every full-text clause in a part of a search body."""
    return [clause for kind, keys in entries(node) if (clause := _text_clause(kind, keys))]


def _text_clause(kind: str, keys: Any) -> TextClause | None:
    if not isinstance(keys, dict) or not keys:
        return None
    if kind in _ONE_FIELD_QUERIES:
        name, given = next(iter(keys.items()))
        options = given if isinstance(given, dict) else {"query": given}
        return TextClause(kind, [name], str(options.get("query", "")), options)
    if kind in _MULTI_FIELD_QUERIES:
        names = as_list(keys.get("fields") or keys.get("default_field") or "*")
        return TextClause(kind, [str(name).partition("^")[0] for name in names], str(keys.get("query", "")), keys)
    return None


@dataclass(frozen=True)
class ClauseTester:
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
        elif kind in _WRAPPED_QUERY_KEY and _WRAPPED_QUERY_KEY[kind] in keys:
            found = list(self.failures(keys[_WRAPPED_QUERY_KEY[kind]], role))
            found = found or [f"It scores below the min_score of the {kind}, {keys.get('min_score')}."]
        else:
            found = []
        yield from found or [f"It fails the {role} {_in_brief(clause)}.{self._evidence(clause)}"]

    def _bool_failures(self, keys: Json) -> Iterator[str]:
        for role in ("must", "filter"):
            for inner in as_list(keys.get(role)):
                yield from self.failures(inner, "filter" if role == "filter" else "required clause")
        for inner in filter(self.matches, as_list(keys.get("must_not"))):
            yield f"It is shut out by must_not {_in_brief(inner)}.{self._field_values(inner)}"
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
        text = _text_clause(kind, keys)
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
        names = dict.fromkeys(
            name.removesuffix(".keyword")
            for name in fields_named(clause)
            if name[0] != "_" and not self.index_lacks(name)
        )
        sentences = []
        for name in list(names)[:3]:
            value = field_value(self.source, name)
            if value is not None:
                sentences.append(f" Its {name} is {_short_json(value)}.")
            elif "." not in name:
                sentences.append(f" Its source has no {name}.")
        return "".join(sentences)


def _in_brief(clause: Json) -> str:
    """Return a clause in a few words, for a sentence."""
    [(kind, keys)] = clause.items()
    if text := _text_clause(kind, keys):
        options = ", ".join(f"{key} {text.options[key]}" for key in _MATCHING_OPTIONS if key in text.options)
        typed = f" {_short_json(text.text)}" if text.has_syntax else ""
        return f"{kind}{typed} on {', '.join(text.fields)}" + (f" ({options})" if options else "")
    if isinstance(keys, dict) and len(keys) == 1 and kind != "bool":
        [(name, value)] = keys.items()
        return f"{kind} {name} {_short_json(value)}"
    return f"{kind} {_short_json(keys)}"


def _short_json(value: Any) -> str:
    return shorten(json.dumps(value, ensure_ascii=False), 120)
