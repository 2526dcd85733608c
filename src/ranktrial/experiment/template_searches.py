"""A config's searches on the engine, checked before any engine is started."""

import json
import pickle
from dataclasses import replace
from functools import lru_cache

from ranktrial.backends.elastic.mustache import Mustache
from ranktrial.backends.elastic.target import Target
from ranktrial.backends.elastic.template_search import TemplateSearch
from ranktrial.backends.elastic.vectors import EXACT, VectorField
from ranktrial.config.schema import Config
from ranktrial.config.search_schema import OneSearch
from ranktrial.core.records import Json, Query
from ranktrial.errors import InputError
from ranktrial.retrieval.templates import Template
from ranktrial.scoring.measures import DEFAULT_DEPTH


def searches_of(config: Config) -> list[TemplateSearch]:
    """Return the config's searches that run on the engine. A hybrid's own params reach each of its searches."""
    top, searches = config.search, []
    for name, one in top.named().items():
        if one.kind != "engine":
            continue
        place, params = top.config_key(name), one.params | top.params
        if one.is_mustache:
            template, mustache = _mustache_template(one, place, params)
        else:
            template, mustache = _jinja_template(one, place), None
        template.refuse_placeholders(json.dumps(params), f"{place}.params")
        verbatim, cached = one.verbatim or top.verbatim, one.cache or top.cache
        searches.append(TemplateSearch(name, template, params, one.depth or top.depth, mustache, verbatim, cached))
    return searches


def _jinja_template(search: OneSearch, place: str) -> Template:
    template = _compiled_template(pickle.dumps(search.template or {}), f"{place}.template")
    query = search.template.get("query") if isinstance(search.template, dict) else None
    if isinstance(query, dict) and len(query) > 1:
        raise InputError(
            f"{place}.template.query holds {' and '.join(query)}, but takes one clause. Hydra merges a template into "
            "the chosen search's; start from nothing with search=custom, or 'override /search: custom'."
        )
    return template


@lru_cache(16)
def _compiled_template(source: bytes, place: str) -> Template:
    """Compile a pickled template. It is cached, since a sweep's jobs mostly differ only in their params."""
    return Template(pickle.loads(source), place)


def _mustache_template(search: OneSearch, place: str, params: Json) -> tuple[Template, Mustache]:
    """Return a Jinja template of the params, and the Mustache template that takes them.

    The params may hold Jinja, which is how a query's other fields and its vector reach the Mustache template.
    """
    if search.question_param in params:
        raise InputError(f"{place}.params.{search.question_param} takes the query's text. Leave it out.")
    source = json.dumps(search.template) if isinstance(search.template, dict) else search.template
    named = f"{place}.{'stored' if search.stored else 'template'}"
    mustache = Mustache(named, search.question_param, search.stored, source)
    return Template(mustache.with_question(params, "{{ question }}"), f"{place}.params"), mustache


def check_rendering(searches: list[TemplateSearch], queries: list[Query]) -> None:
    """Render each template now, so that a field which only the last query lacks does not fail after indexing."""
    stand_in = Target("", vectors=VectorField(EXACT, 1))
    for search in searches:
        variables = search.template.variables
        to_render = queries if "query" in variables else queries[:1]
        for query in to_render:
            if query.vector or "vector" not in variables or "nearest" in variables:
                search.rendered(replace(query, vector=query.vector or [1.0]), stand_in, DEFAULT_DEPTH)
