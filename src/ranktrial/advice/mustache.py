"""A job's search as a stored Mustache template.

The job's template is rendered with marks in place of the query's text and fields, and each mark becomes a tag. It is
rendered with and without each field, so that an optional filter becomes a section, even if no query has that field.
"""

import json
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any

from ranktrial.core.records import Json, Query
from ranktrial.errors import InputError, shorten, some_of

TEXT, SIZE, FROM = "query", "size", "from"
_DEFAULT_SIZE = 10
_MARK = "<Mark: ({})>"
_A_MARK = re.compile(r"<Mark: \((\w+)\)>")
_WHOLE_MARK = re.compile(f'"{_A_MARK.pattern}"')
_MOST_OPTIONAL = 4
_JINJA_TAG = re.compile(r"\{([{%])[-+]?\s*(.*?)\s*[-+]?[%}]\}", re.DOTALL)
_READS_THE_QUERY = re.compile(r"(?<![\w.])(question|query|terms)\b")
_QUOTED = r"""\\?['"](\w+)\\?['"]"""
_FIELD = re.compile(rf"(?<![\w.])query(?:\.get\({_QUOTED}(?:,[^(),]*)?\)|\[{_QUOTED}\]|\.(\w+))")
_VALUE = rf"(?:question|{_FIELD.pattern})"
_PUTS_IN_A_VALUE = re.compile(rf"{_VALUE}(\s*\|\s*(tojson|default\([^()]*\)))*")
_ASKS_IF_GIVEN = re.compile(rf"(el)?if\b([\s()]|\b(not|and|or|is|defined)\b|{_VALUE})*")


@dataclass(frozen=True)
class StoredTemplate:
    source: str
    fields: list[str]
    """Its parameters beside query, size and from."""
    has_size: bool
    """Whether the job's template has a size."""


def stored_template(
    render: Callable[[Query], Json], jinja: str, queries: Sequence[Query], place: str
) -> StoredTemplate:
    """Return a template that gives each query the body that `render` gives it, from the Jinja in `jinja`."""
    named = _values_read(jinja, place)
    if {SIZE, FROM, "id"} & set(named):
        raise InputError(f"{place} reads the query's id, size or from, which a stored template cannot be given.")

    def given_by(query: Query) -> tuple[str, ...]:
        return tuple(name for name in named if _values_of(query).get(name))

    examples = {given_by(query): query for query in reversed(queries)}
    bodies = {given: render(_with_marks(query, given, named)) for given, query in examples.items()}
    if any(_filled(bodies[given_by(query)], _values_of(query)) != render(query) for query in queries):
        raise InputError(f"{place} treats some queries in a way that a stored Mustache template cannot. Simplify it.")
    bodies |= _bodies_of_other_cases(render, queries[0], named, bodies, place)
    typical = {name: value for query in queries for name, value in _values_of(query).items() if value}
    sources = {given: _source_of(body, typical) for given, body in bodies.items()}
    # A section is repeated for each item of a list, so it asks only for the first.
    sections = [(name, f"{name}.0" if isinstance(typical.get(name), list) else name) for name in named]
    has_size = any(SIZE in body for body in bodies.values())
    return StoredTemplate(_choosing(sources, sections), [name for name in named if name != TEXT], has_size)


def _values_read(jinja: str, place: str) -> list[str]:
    """Return the query's fields that a template reads, and TEXT if it asks whether there is a text.

    Refuse a template that does more with them. Its text is checked, since no query may set that logic off.
    """
    named = set()
    for tag in _JINJA_TAG.finditer(jinja):
        kind, code = tag.groups()
        if not _READS_THE_QUERY.search(code):
            continue
        if not (_PUTS_IN_A_VALUE if kind == "{" else _ASKS_IF_GIVEN).fullmatch(code):
            raise InputError(
                f"{place} computes with the query, in {shorten(tag[0])}, and a stored Mustache template has no Jinja "
                "filter, loop or comparison. Leave that to an analyzer, or give the result as a field of the query."
            )
        named |= {"".join(groups) for groups in _FIELD.findall(code)} - {"text"}
        named |= {TEXT} if kind == "%" and re.search(r"\bquestion\b|\bquery\.text\b", code) else set()
    return sorted(named)


def _values_of(query: Query) -> Json:
    return {**query.fields, TEXT: query.text}


def _with_marks(query: Query, given: Sequence[str], named: Sequence[str]) -> Query:
    text = _MARK.format(TEXT) if TEXT in given or TEXT not in named else ""
    return replace(query, text=text, fields={**query.fields, **{name: _MARK.format(name) for name in given}})


def _bodies_of_other_cases(
    render: Callable[[Query], Json], query: Query, named: Sequence[str], known: dict[tuple[str, ...], Json], place: str
) -> dict[tuple[str, ...], Json]:
    """Render each choice of fields that no query has. The template fails on a choice that lacks a field it needs."""

    def body_with(given: tuple[str, ...]) -> Json | None:
        try:
            return known.get(given) or render(_with_marks(replace(query, fields={}), given, named))
        except InputError:
            return None

    optional = [name for name in named if body_with(tuple(other for other in named if other != name))]
    if len(optional) > _MOST_OPTIONAL or not body_with(tuple(named)):
        raise InputError(
            f"{place} has the optional parameters {some_of(named)}, which are too many or of unknown types. "
            f"Have some of the job's queries give them, {_MOST_OPTIONAL} at most."
        )
    left_out = (some for count in range(len(optional) + 1) for some in combinations(optional, count))
    cases = (tuple(name for name in named if name not in some) for some in left_out)
    return {given: body for given in cases if (body := body_with(given))}


def _filled(node: Any, values: Json) -> Any:
    if isinstance(node, dict):
        return {_filled(key, values): _filled(value, values) for key, value in node.items()}
    if isinstance(node, list):
        return [_filled(item, values) for item in node]
    if not isinstance(node, str):
        return node
    whole = _A_MARK.fullmatch(node)
    return values.get(whole[1]) if whole else _A_MARK.sub(lambda mark: str(values.get(mark[1])), node)


def _source_of(body: Json, typical: Json) -> str:
    def tag(mark: re.Match[str]) -> str:
        value = typical.get(mark[1], "")
        if isinstance(value, list | dict):
            return f"{{{{#toJson}}}}{mark[1]}{{{{/toJson}}}}"
        return f'"{{{{{mark[1]}}}}}"' if isinstance(value, str) else f"{{{{{mark[1]}}}}}"

    paging = {SIZE: body.get(SIZE, _DEFAULT_SIZE), FROM: body.get(FROM, 0)}
    text = json.dumps({key: value for key, value in body.items() if key not in paging}, ensure_ascii=False, indent=2)
    text = text.replace("{{", "{\\u007b")  # In the template's own strings, that would open a tag.
    text = _A_MARK.sub(lambda mark: f"{{{{{mark[1]}}}}}", _WHOLE_MARK.sub(tag, text))
    lines = (f'  "{key}": {{{{{key}}}}}{{{{^{key}}}}}{value}{{{{/{key}}}}},\n' for key, value in paging.items())
    return "{\n" + "".join(lines) + text.removeprefix("{\n")


def _choosing(sources: dict[tuple[str, ...], str], names: Sequence[tuple[str, str]]) -> str:
    """Return sections that choose among the sources by which parameters are given. Each name comes with a tag."""
    if not names or len(set(sources.values())) == 1:
        return next(iter(sources.values()))
    (name, tag), *others = names
    given, lacking = (
        {key: one for key, one in sources.items() if (name in key) == is_given} for is_given in (True, False)
    )
    if not (given and lacking):
        return _choosing(sources, others)
    sections = zip("#^", (_choosing(some, others) for some in (given, lacking)), strict=True)
    return "".join(f"{{{{{sign}{tag}}}}}{source}{{{{/{tag}}}}}" for sign, source in sections)
