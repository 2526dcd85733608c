"""From the search group to the engine's templates, checked before any engine is started."""

import json
from dataclasses import replace

from ranktrial.backends.elastic.target import Target
from ranktrial.backends.elastic.template_search import TemplateSearch
from ranktrial.backends.elastic.vectors import EXACT, VectorField
from ranktrial.config.schema import DEFAULT_DEPTH, Config, OneSearch
from ranktrial.core.records import Query
from ranktrial.errors import InputError, did_you_mean
from ranktrial.retrieval.templates import Template

_BM25_DEFAULTS = {"title_boost": 1, "tie_breaker": 0.5}


def searches_of(config: Config) -> list[TemplateSearch]:
    """A hybrid's own params reach each of its searches."""
    top = config.search
    searches = []
    for name, one in top.named().items():
        place = "search" if one is top else f"search.searches.{name}"
        template = Template(one.template or {}, f"{place}.template")
        template.refuse_placeholders(json.dumps(one.params | top.params), f"{place}.params")
        _check_one_query(one, place)
        searches.append(TemplateSearch(name, template, one.params | top.params, one.depth or top.depth))
        if one is not top:
            _check_params_are_read(one, [template], place)
    _check_params_are_read(top, [search.template for search in searches], "search")
    return searches


def _check_one_query(search: OneSearch, place: str) -> None:
    query = search.template.get("query") if isinstance(search.template, dict) else None
    if isinstance(query, dict) and len(query) > 1:
        raise InputError(
            f"{place}.template.query holds {' and '.join(query)}, but takes one clause. Hydra merges a template into "
            "the chosen search's; start from nothing with search=custom, or 'override /search: custom'."
        )


def _check_params_are_read(search: OneSearch, templates: list[Template], place: str) -> None:
    if any(template.params is None for template in templates):
        return
    read = {name for template in templates for name in template.params or ()}
    for name, value in search.params.items():
        # search.template=my.json leaves the default search's params behind, through no fault of the user's.
        if name not in read and _BM25_DEFAULTS.get(name, object()) != value:
            raise InputError(f"{place}.params.{name} is read by no template. {did_you_mean(name, read)}")


def check_rendering(searches: list[TemplateSearch], queries: list[Query]) -> None:
    """A field that only the last query lacks should not cost hours of indexing first."""
    stand_in = Target("", vectors=VectorField(EXACT, 1))
    for search in searches:
        for query in queries if "query" in search.template.variables else queries[:1]:
            if query.vector or "vector" not in search.template.variables or "nearest" in search.template.variables:
                search.body(replace(query, vector=query.vector or [1.0]), stand_in, DEFAULT_DEPTH)
