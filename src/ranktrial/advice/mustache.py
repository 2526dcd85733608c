"""A job's search as a stored Mustache template.

The job's template is rendered with marks in place of the query's text and fields, and each mark becomes a tag.
"""

import json
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ranktrial.core.records import Json, Query
from ranktrial.errors import InputError, some_of

TEXT, SIZE, FROM = "query", "size", "from"
DEFAULT_SIZE = 10
# Whatever a template does to the text, such as lowering, escaping or splitting it, spoils a mark.
_MARK = "<Mark: ({})-É>"
_A_MARK = re.compile(r"<Mark: \((\w+)\)-É>")
_WHOLE_MARK = re.compile(f'"{_A_MARK.pattern}"')
_MOST_VARIANTS = 16


@dataclass(frozen=True)
class StoredTemplate:
    source: str
    fields: list[str]
    """The fields of a query that it takes as further parameters."""
    size: int | None
    """The size that the job's template has, if any."""


def stored_template(render: Callable[[Query], Json], text: str, queries: Sequence[Query], place: str) -> StoredTemplate:
    """Return a template that gives each query the body that `render` gives it. `text` is the job's own template."""
    named = sorted({name for query in queries for name in query.fields if re.search(rf"\b{re.escape(name)}\b", text)})
    groups: dict[tuple[str, ...], list[Query]] = {}
    for query in queries:
        groups.setdefault(tuple(name for name in named if query.fields.get(name)), []).append(query)
    bodies = {given: _marked_body(render, given, some, place) for given, some in groups.items()}
    size = next((body[SIZE] for body in bodies.values() if SIZE in body), None)
    sources = {given: _source_of(body, groups[given][0]) for given, body in bodies.items()}
    deciding = [] if len(set(sources.values())) == 1 else named
    fields = sorted({*deciding, *(name for body in bodies.values() for name in _marks_in(body))} - {TEXT})
    if len(sources) > _MOST_VARIANTS or {SIZE, FROM} & set(fields) or not all(map(str.isidentifier, fields)):
        raise InputError(
            f"{place} reads the query's fields {some_of(fields)}, which cannot be a template's parameters."
        )
    # A section is repeated for each item of a list, so it asks only for the first.
    lists = {name for query in queries for name in deciding if isinstance(query.fields.get(name), list)}
    sections = [(name, f"{name}.0" if name in lists else name) for name in deciding]
    return StoredTemplate(_choosing(sources, sections), fields, int(str(size)) if str(size).isdecimal() else None)


def _marked_body(render: Callable[[Query], Json], given: Sequence[str], queries: Sequence[Query], place: str) -> Json:
    """Render with marks, and refuse a template that does more with a query than put its values in."""
    first = queries[0]
    marks = {name: _MARK.format(name) for name in given}
    refusal = (
        f"{place} computes with the query's text, id or fields, as a Jinja filter, loop or comparison does, and a "
        "stored Mustache template cannot. Leave that to an analyzer, or give the result as a field of the query."
    )
    try:
        body = render(replace(first, text=_MARK.format(TEXT), fields={**first.fields, **marks}))
    except InputError:
        raise InputError(refusal) from None
    if any(_filled(body, {**query.fields, TEXT: query.text}) != render(query) for query in queries):
        raise InputError(refusal)
    return body


def _marks_in(body: Json) -> list[str]:
    return _A_MARK.findall(json.dumps(body, ensure_ascii=False))


def _filled(node: Any, values: Json) -> Any:
    if isinstance(node, dict):
        return {_filled(key, values): _filled(value, values) for key, value in node.items()}
    if isinstance(node, list):
        return [_filled(item, values) for item in node]
    if not isinstance(node, str):
        return node
    whole = _A_MARK.fullmatch(node)
    return values.get(whole[1]) if whole else _A_MARK.sub(lambda mark: str(values.get(mark[1])), node)


def _source_of(body: Json, example: Query) -> str:
    def tag(mark: re.Match[str]) -> str:
        value = example.fields.get(mark[1]) if mark[1] != TEXT else ""
        if isinstance(value, list | dict):
            return f"{{{{#toJson}}}}{mark[1]}{{{{/toJson}}}}"
        return f'"{{{{{mark[1]}}}}}"' if isinstance(value, str) else f"{{{{{mark[1]}}}}}"

    paging = {SIZE: body.get(SIZE, DEFAULT_SIZE), FROM: body.get(FROM, 0)}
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
