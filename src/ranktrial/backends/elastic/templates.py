"""Search bodies from Jinja and Mustache templates, and checks of the fields that they name against the index."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import msgspec

from ranktrial.backends.elastic.client import Client
from ranktrial.backends.elastic.cluster import path_of
from ranktrial.backends.elastic.fields import with_fields
from ranktrial.backends.elastic.indexing.vector_mapping import VectorUse
from ranktrial.backends.elastic.target import Target
from ranktrial.backends.elastic.ties import PASSAGES_PER_PARENT, first_size
from ranktrial.backends.elastic.vectors import EXACT, MOST_CANDIDATES, VectorField
from ranktrial.core.records import Json, Query
from ranktrial.core.warnings import warn
from ranktrial.errors import InputError, shorten, some_of
from ranktrial.retrieval.templates import Template, context_of

_TAG = re.compile(r"\{\{([#^/&{]?)\s*([\w-]+)")
_FUNCTION = re.compile(r"\{\{#(?:toJson|join)[^}]*\}\}\s*([\w-]+)", re.IGNORECASE)
_DOTTED_TAG = re.compile(r"\{\{([#^&{]?)\s*([\w-][\w.-]*)")
_SECTION = re.compile(r"\{\{([#^])\s*(?!url\b)([\w.-]+)[^}]*\}\}(.*?)\{\{/\s*\2[^}]*\}\}", re.DOTALL)
_KNN_QUERY = re.compile(r'"knn"\s*:\s*\{\s*"[^"]+"\s*:\s*\{(?=.*"vector"\s*:)', re.DOTALL)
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
        named = {"id": self.stored} if self.stored else {"source": self.source}
        allowed = (400, 404, 500) if self.stored else (400, 500)
        body = named | {"params": params}
        reply = client.call("POST", "/_render/template", body, doing="render the search template", allowed=allowed)
        if reply.status == 404:
            raise InputError(f"{self.place}: {client.url} has no stored template '{self.stored}'. Check the id.")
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

    def warn_of_unfilled_tags(self, source: str, params: Json) -> None:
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
        if unfilled:
            warn(f"{self.place} reads {some_of(unfilled)}, which search.params does not give, so it is left empty.")


def _with_value(tree: Json, path: list[str], value: str) -> Json:
    name, *rest = path
    return tree | {name: _with_value(tree.get(name) or {}, rest, value) if rest else value}


def names_in(source: str) -> set[str]:
    """Return the names of the params that a Mustache template reads."""
    return {*(name for _, name in _TAG.findall(source)), *_FUNCTION.findall(source)} - _BUILT_IN


@dataclass(frozen=True)
class TemplateSearch:
    """One named search on the engine: a template and its params."""

    name: str
    template: Template
    params: Json
    size: int | None = None
    """The search.depth that the user set, if any. It is the size of a body that has none."""
    mustache: Mustache | None = None
    """The Mustache template, if there is one. `template` then gives its parameters and not the body."""
    verbatim: bool = False
    cached: bool = False
    """Whether the user asked for its results to be cached, whatever they depend on."""
    is_default: bool = False
    """Whether the template is that of search=bm25, whose fields the user did not choose."""
    fields: Sequence[str] = ()
    """The fields that the default template searches, on an index that has neither of its own two."""

    @property
    def place(self) -> str:
        """Return the template's config key, for messages."""
        return self.mustache.place if self.mustache else self.template.place

    def body(self, client: Client, query: Query, target: Target, depth: int) -> Json:
        rendered = self.rendered(query, target, depth)
        if self.mustache:
            return self.mustache.body(client, rendered, query.id)
        return with_fields(rendered, self.fields) if self.fields else rendered

    def rendered(self, query: Query, target: Target, depth: int) -> Json:
        """Render the Jinja, which needs no engine, and return the body or a Mustache template's parameters."""

        def nearest(vector: Any, *arguments: Any, **keywords: Any) -> Json:
            vectors, asked = vectors_of(target, self.template), Nearest(*arguments, **keywords)
            return vectors.nearest(
                vector, *asked.k_and_candidates(depth, target.has_passages), asked.filter, asked.exact
            )

        return self.template.render(context_of(query, self.params) | {"nearest": nearest})

    def rehearse(self, query: Query) -> list["Nearest"]:
        """Render the template before there is an index or a vector, and return what it asks of nearest()."""
        calls: list[Nearest] = []

        def nearest(vector: Any, *arguments: Any, **keywords: Any) -> Json:
            calls.append(Nearest(*arguments, **keywords))
            return VectorField("dense_vector", 1).nearest(vector, 1, 1) | VectorField(EXACT, 1).nearest(vector, 1, 1)

        variables = self.template.variables
        if query.vector or "vector" not in variables or "nearest" in variables:
            asked = replace(query, vector=query.vector or [1.0])
            self.template.render(context_of(asked, self.params) | {"nearest": nearest})
        return calls

    def vector_use(self, query: Query) -> VectorUse:
        """Return how it searches vectors. OpenSearch's own knn query is approximate, and takes the field as a key."""
        calls = self.rehearse(query)
        if calls and all(call.exact for call in calls):
            return "exact"
        has_knn_query = _KNN_QUERY.search(self.mustache.source or "" if self.mustache else self.template.text)
        if has_knn_query or any(call.asks_for_graph for call in calls):
            return "approximate"
        return "usual" if self.template.needs_vector else "none"


@dataclass(frozen=True)
class Nearest:
    """The arguments of a template's call of nearest(), after the vector."""

    k: int | None = None
    num_candidates: int | None = None
    filter: Json | None = None
    exact: bool | None = None

    def __post_init__(self) -> None:
        k, candidates = self.k, self.num_candidates
        if any(n is not None and (type(n) is not int or not 1 <= n <= MOST_CANDIDATES) for n in (k, candidates)):
            raise InputError(
                f"k is {k} and num_candidates {candidates}. Give whole numbers from 1 to {MOST_CANDIDATES}."
            )
        if k and candidates and candidates < k:
            raise InputError(f"num_candidates ({candidates}) is below k ({k}). Raise it.")
        if self.exact is not None and type(self.exact) is not bool:
            raise InputError(f"exact is {self.exact!r}. Give true or false.")

    @property
    def asks_for_graph(self) -> bool:
        return not self.exact and (self.exact is False or self.num_candidates is not None)

    def k_and_candidates(self, depth: int, has_passages: bool) -> tuple[int, int | None]:
        """Return k with its default filled in, and the number of candidates if the search has a use for it."""
        # k counts passages, but the depth counts their parents.
        enough = first_size(depth) * (PASSAGES_PER_PARENT if has_passages else 1)
        candidates = None if self.exact else self.num_candidates
        return self.k or min(enough, candidates or MOST_CANDIDATES), candidates


def vectors_of(target: Target, template: Template) -> VectorField:
    if target.vectors is None:
        raise InputError(
            f"{template.place} searches vectors, and the index has none. Choose a model, such as embedding=minilm; "
            "or give the documents a 'vector'; or, on an existing index, set index.vector_field."
        )
    return target.vectors
