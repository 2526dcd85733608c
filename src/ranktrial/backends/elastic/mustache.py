"""Mustache templates, stored or from a file. The engine renders them, so they mean what they do in production."""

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
_SECTION = re.compile(r"\{\{[#^]\s*(?!url\b)([\w.-]+)[^}]*\}\}.*?\{\{/\s*\1[^}]*\}\}", re.DOTALL)
_BUILT_IN = {"toJson", "join", "url"}


class _Rendered(msgspec.Struct):
    template_output: Json


@dataclass(frozen=True)
class Mustache:
    place: str
    question_param: str
    stored: str | None = None
    source: str | None = None

    def body(self, client: Client, params: Json, qid: str) -> Json:
        named = {"id": self.stored} if self.stored else {"source": self.source}
        reply = client.request("POST", "/_render/template", named | {"params": params})
        if reply.status == 404 and self.stored:
            raise InputError(f"{self.place}: {client.url} has no stored template '{self.stored}'. Check the id.")
        if not reply.ok and reply.status not in (400, 500):
            raise client.refusal(reply, "render the search template")
        try:
            return msgspec.json.decode(reply.data, type=_Rendered).template_output
        except msgspec.DecodeError:  # The engine passes on whatever text the template gave.
            text = " ".join(reply.data.decode(errors="replace").partition(":")[2][:-1].split())
            cause = f"it gives no JSON object, but {shorten(text, 300)}" if reply.ok else reply.reason()
        raise InputError(
            f"{self.place}: the engine cannot render it for query '{qid}': {cause}. "
            "Mend it, or give the values that it lacks as search.params."
        )

    def visible_source(self, client: Client) -> str | None:
        """None for a stored one that the login may not read."""
        if not self.stored:
            return self.source
        reply = client.request("GET", f"/_scripts{path_of(self.stored)}")
        source: Any = reply.json().get("script", {}).get("source") if reply.ok else None
        return source if isinstance(source, str) else None

    def check_takes_question(self, client: Client, params: Json, qid: str, source: str | None) -> None:
        """Mustache leaves out what has no value without a word, and every query would get the same hits."""
        bodies = (self.body(client, params | {self.question_param: text}, qid) for text in "12")
        if (source and self.question_param not in names_in(source)) or next(bodies) == next(bodies):
            names = sorted(names_in(source or "") - params.keys())
            raise InputError(
                f"{self.place} does not read '{self.question_param}', which holds the query's text. "
                f"Set search.question_param to the one that it reads{f': {some_of(names, 8)}' if names else ''}."
            )

    def unfilled_warnings(self, source: str, params: Json) -> list[str]:
        """Of those that stand outside any section, and so have no default."""
        plain = {name for _, name in _TAG.findall(_SECTION.sub("", source))} - _BUILT_IN
        optional = {name for kind, name in _TAG.findall(source) if kind in ("#", "^")}
        unfilled = sorted(plain - optional - params.keys())
        what = f"{self.place} reads {some_of(unfilled)}"
        return [f"{what}, which search.params does not give, so it is left empty."] if unfilled else []


def names_in(source: str) -> set[str]:
    return {*(name for _, name in _TAG.findall(source)), *_FUNCTION.findall(source)} - _BUILT_IN
