"""Mustache templates, stored in the cluster or read from a file."""

import re
from dataclasses import dataclass
from typing import Any

import msgspec

from ranktrial.backends.elastic.client import Client
from ranktrial.backends.elastic.cluster import path_of
from ranktrial.core.records import Json
from ranktrial.errors import InputError, shorten, some_of

_TAG = re.compile(r"\{\{([#^/&{]?)\s*([\w-]+)")
_FUNCTION = re.compile(r"\{\{#(?:toJson|join)[^}]*\}\}\s*([\w-]+)", re.IGNORECASE)
_DOTTED_TAG = re.compile(r"\{\{([#^&{]?)\s*([\w-][\w.-]*)")
_SECTION = re.compile(r"\{\{([#^])\s*(?!url\b)([\w.-]+)[^}]*\}\}(.*?)\{\{/\s*\2[^}]*\}\}", re.DOTALL)
_BUILT_IN = {"toJson", "join", "url"}


class _RenderReply(msgspec.Struct):
    template_output: Json


@dataclass(frozen=True)
class Mustache:
    """A Mustache template. The engine renders it, so it means what it does in production."""

    place: str
    """Its config key, for messages."""
    question_param: str
    stored: str | None = None
    """The id under which the cluster stores it, if `source` is not given."""
    source: str | None = None

    def body(self, client: Client, params: Json, qid: str) -> Json:
        """Have the engine render the template for one query, and return the search body."""
        named = {"id": self.stored} if self.stored else {"source": self.source}
        reply = client.request("POST", "/_render/template", named | {"params": params})
        if reply.status == 404 and self.stored:
            raise InputError(f"{self.place}: {client.url} has no stored template '{self.stored}'. Check the id.")
        if not reply.ok and reply.status not in (400, 500):
            raise client.refusal(reply, "render the search template")
        try:
            return msgspec.json.decode(reply.data, type=_RenderReply).template_output
        except msgspec.DecodeError:  # The engine passes on whatever text the template gave.
            text = " ".join(reply.data.decode(errors="replace").partition(":")[2][:-1].split())
            cause = f"it gives no JSON object, but {shorten(text, 300)}" if reply.ok else reply.reason()
        raise InputError(
            f"{self.place}: the engine cannot render it for query '{qid}': {cause}. "
            "Fix it, or give the values that it lacks as search.params."
        )

    def visible_source(self, client: Client) -> str | None:
        """Return the template's text, or None if it is stored and the login may not read it."""
        if not self.stored:
            return self.source
        reply = client.request("GET", f"/_scripts{path_of(self.stored)}")
        source: Any = reply.json().get("script", {}).get("source") if reply.ok else None
        return source if isinstance(source, str) else None

    def with_question(self, params: Json, text: str) -> Json:
        """Return the params with the query's text added. A dotted name, as in {{query.text}}, makes nested objects."""
        return _with_value(params, self.question_param.split("."), text)

    def check_takes_question(self, client: Client, params: Json, qid: str, source: str | None) -> None:
        """Raise unless the body depends on the query's text.

        Mustache silently leaves out a tag that has no value, so every query would get the same hits.
        """
        is_named = source is None or self.question_param.partition(".")[0] in names_in(source)
        if not is_named or self.body(client, params, qid) == self.body(client, self.with_question(params, "0.1"), qid):
            names = sorted({name for _, name in _DOTTED_TAG.findall(source or "")} - params.keys() - _BUILT_IN)
            raise InputError(
                f"{self.place} does not read '{self.question_param}', which holds the query's text. "
                f"Set search.question_param to the one that it reads{f': {some_of(names, 8)}' if names else ''}."
            )

    def unfilled_warnings(self, source: str, params: Json) -> list[str]:
        """Warn of tags with no value and no default. Sections over a list are skipped, as its items may fill them."""

        def rendered_part(section: re.Match[str]) -> str:
            kind, name, content = section.groups()
            value = params.get(name)
            is_shown = bool(value) if kind == "#" else not value
            has_own_names = bool(value) and isinstance(value, list | dict)
            if is_shown and not has_own_names and name not in _BUILT_IN:
                return _SECTION.sub(rendered_part, content)
            return ""

        plain = {name for _, name in _TAG.findall(_SECTION.sub(rendered_part, source))} - _BUILT_IN
        optional = {name for kind, name in _TAG.findall(source) if kind in ("#", "^")}
        unfilled = sorted(plain - optional - params.keys())
        what = f"{self.place} reads {some_of(unfilled)}"
        return [f"{what}, which search.params does not give, so it is left empty."] if unfilled else []


def _with_value(tree: Json, path: list[str], value: str) -> Json:
    name, *rest = path
    return tree | {name: _with_value(tree.get(name) or {}, rest, value) if rest else value}


def names_in(source: str) -> set[str]:
    """Return the names of the params that a Mustache template reads."""
    return {*(name for _, name in _TAG.findall(source)), *_FUNCTION.findall(source)} - _BUILT_IN
