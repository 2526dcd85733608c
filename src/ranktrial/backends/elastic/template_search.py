"""One named template with its params, and the body that it gives for a query."""

from dataclasses import dataclass
from typing import Any

from ranktrial.backends.elastic.client import Client
from ranktrial.backends.elastic.mustache import Mustache
from ranktrial.backends.elastic.target import Target
from ranktrial.backends.elastic.ties import PASSAGES_PER_PARENT, first_size
from ranktrial.backends.elastic.vectors import MOST_CANDIDATES, VectorField
from ranktrial.core.records import Json, Query
from ranktrial.errors import InputError
from ranktrial.retrieval.templates import Template, context_of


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

    @property
    def place(self) -> str:
        """Return the template's config key, for messages."""
        return self.mustache.place if self.mustache else self.template.place

    def body(self, client: Client, query: Query, target: Target, depth: int) -> Json:
        """Return the search body for a query."""
        rendered = self.rendered(query, target, depth)
        return self.mustache.body(client, rendered, query.id) if self.mustache else rendered

    def rendered(self, query: Query, target: Target, depth: int) -> Json:
        """Render the Jinja, which needs no engine, and return the body or a Mustache template's parameters."""

        def nearest(vector: Any, k: int | None = None, num_candidates: int | None = None, filter: Any = None) -> Json:
            return self._nearest(target, depth, vector, k, num_candidates, filter)

        return self.template.render(context_of(query, self.params) | {"nearest": nearest})

    def _nearest(
        self, target: Target, depth: int, vector: Any, k: int | None, candidates: int | None, only: Any
    ) -> Json:
        """Return the body for a template's call of nearest(), with defaults for k and num_candidates."""
        vectors = vectors_of(target, self.template)
        if any(n is not None and (type(n) is not int or not 1 <= n <= MOST_CANDIDATES) for n in (k, candidates)):
            raise InputError(
                f"k is {k} and num_candidates {candidates}. Give whole numbers from 1 to {MOST_CANDIDATES}."
            )
        if k and candidates and candidates < k:
            raise InputError(f"num_candidates ({candidates}) is below k ({k}). Raise it.")
        # k counts passages, but the depth counts their parents.
        enough = first_size(depth) * (PASSAGES_PER_PARENT if target.has_passages else 1)
        wanted = k or min(enough, candidates or MOST_CANDIDATES)
        return vectors.nearest(vector, wanted, candidates or min(MOST_CANDIDATES, max(100, 2 * wanted)), only)


def vectors_of(target: Target, template: Template) -> VectorField:
    """Return the index's vector field, or raise if it has none."""
    if target.vectors is None:
        raise InputError(
            f"{template.place} searches vectors, and the index has none. Choose a model, such as embedding=minilm; "
            "or give the documents a 'vector'; or, on an existing index, set index.vector_field."
        )
    return target.vectors
