"""The place in a template where it looks for the query's words.

`improve` changes only that clause, so the filters, boosts and rescorers around it hold as they are written.
"""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from ranktrial.advice.signals import OWN_CLAUSE
from ranktrial.backends.elastic.clauses import rewritten
from ranktrial.backends.elastic.fields import MULTI_FIELD_QUERIES, ONE_FIELD_QUERIES
from ranktrial.core.records import Json, as_list, entries

_TAG = re.compile(r"\{\{\{.*?\}\}\}|\{\{.*?\}\}|\{%.*?%\}|\{#.*?#\}", re.DOTALL)
_STRING_OR_BRACE = re.compile(r'"(?:[^"\\]|\\.)*"|[{}]')
_TEXT_CLAUSE = re.compile(rf'\{{\s*"({"|".join((*ONE_FIELD_QUERIES, *MULTI_FIELD_QUERIES))})"\s*:')
_MARK = "ranktrial_slot"


@dataclass(frozen=True)
class Slot:
    """A template's text, in Jinja or Mustache, around one clause."""

    before: str
    own: str
    after: str

    def filled(self, clause: Any) -> Json | str:
        """Return the template with this clause in the slot. It is a tree if it can be one."""
        indent = "\n" + " " * _indent_of(self.before)
        text = json.dumps(clause, ensure_ascii=False, indent=2).replace("\n", indent)
        text = self.before + text.replace(json.dumps(OWN_CLAUSE), self.own) + self.after
        try:
            return dict(json.loads(text))
        except ValueError:
            return text

    def marked(self, clauses: list[Any]) -> Json | str:
        """Return the template with several clauses in the slot, for `Marked` to find once it is rendered."""
        return self.filled({"dis_max": {"_name": _MARK, "queries": clauses}})


def _indent_of(before: str) -> int:
    line = before.rpartition("\n")[2]
    return len(line) - len(line.lstrip())


def slots_in(template: Json | str) -> Iterator[Slot]:
    """Yield a slot for each full-text clause that has a variable, in the order in which they end."""
    text = template if isinstance(template, str) else json.dumps(template, ensure_ascii=False)
    masked, opened = _TAG.sub(lambda tag: " " * len(tag[0]), text), []
    for token in _STRING_OR_BRACE.finditer(masked):
        if token[0] == "{":
            opened.append(token.start())
        elif token[0] == "}" and opened:
            start, end = opened.pop(), token.end()
            if _TEXT_CLAUSE.match(masked, start) and masked[start:end] != text[start:end]:
                yield Slot(text[:start], text[start:end], text[end:])


@dataclass(frozen=True)
class Marked:
    """One query's request from a marked template."""

    query: Json
    """The part of the request that holds the slot and gives the scores."""
    slot: Json

    @classmethod
    def of(cls, body: Json) -> "Marked | None":
        """Find the slot, which a template may leave out for some queries."""
        whole = body.get("query", {})
        for query in as_list(whole["hybrid"]["queries"]) if "hybrid" in whole else [whole]:
            found = (value for key, value in entries(query) if key == "dis_max" and value.get("_name") == _MARK)
            slot = next(found, None)
            if slot:
                return cls(query, slot)
        return None

    @property
    def clauses(self) -> list[Json]:
        return list(self.slot["queries"])

    @property
    def is_whole(self) -> bool:
        """Whether nothing stands around the slot."""
        return self.query.get("dis_max") is self.slot

    def around(self, clause: Json) -> Json:
        """Return the query with this clause in the slot, and without inner hits, which a request may not name twice."""
        in_slot = {"dis_max": self.slot}
        body = rewritten({"query": self.query}, lambda node: clause if node == in_slot else None, without="inner_hits")
        return dict(body["query"])
