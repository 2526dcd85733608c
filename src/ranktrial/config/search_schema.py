"""The keys of the search group."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from ranktrial.config.group import Address, Concurrency, FunctionName, Group, Positive, Seconds, Texts, Tree
from ranktrial.errors import did_you_mean
from ranktrial.retrieval.fusion import Fusion

Names = Annotated[dict[str, str], BeforeValidator(lambda value: {} if value is None else value)]
_KEYS_ABOUT_HITS = {"hits", "id", "score", "fields", "concurrency"}
_KEYS_OF_SEARCH = {
    "engine": {"template", "syntax", "stored", "question_param", "verbatim"},
    "python": {"function", *_KEYS_ABOUT_HITS},
    "http": {
        "url", "method", "template", "errors", "headers", "headers_env", "query_env", "rate", "page_size", "timeout",
        "retry_seconds", "ca_certs", "client_cert", "client_key", *_KEYS_ABOUT_HITS,
    },
}  # fmt: skip
_KIND_SPECIFIC_KEYS: set[str] = set().union(*_KEYS_OF_SEARCH.values())
_USUAL_SIGNS_OF_FAILURE = [
    "error", "errors", "success == `false`", "ok == `false`", "timed_out", "_shards.failed",
    "responseHeader.partialResults", "status && contains(['error', 'ERROR', 'fail', 'failed', 'failure'], status)",
    "code && to_number(code) >= `400` && to_number(code) < `600`",
]  # fmt: skip


def foreign_keys(kind: str) -> set[str]:
    """Return the keys that only other kinds of search have."""
    return _KIND_SPECIFIC_KEYS - _KEYS_OF_SEARCH.get("http" if kind == "solr" else kind, _KIND_SPECIFIC_KEYS)


def foreign_keys_beside(option: Mapping[str, Any]) -> set[str]:
    """Return the keys that no kind of search can have together with the keys of this option."""
    if option.get("searches"):
        return _KIND_SPECIFIC_KEYS - {"verbatim"}
    if option.get("kind"):
        return foreign_keys(str(option["kind"]))
    given = {key for key, value in option.items() if value} & _KIND_SPECIFIC_KEYS
    kinds = [kind for kind, keys in _KEYS_OF_SEARCH.items() if given <= keys]
    return _KIND_SPECIFIC_KEYS.difference(*(_KEYS_OF_SEARCH[kind] for kind in kinds))


class OneSearch(Group):
    """The keys of a single search, whether on the engine, through an API or by a function."""

    kind: Literal["engine", "http", "solr", "python"] | None = None
    template: dict[str, Any] | str | None = None
    params: Tree = {}
    depth: Positive | None = None
    cache: bool = False

    syntax: Literal["jinja", "mustache"] = "jinja"
    stored: str | None = None
    question_param: str = "query"
    verbatim: bool = False

    function: FunctionName | None = None
    url: Address | None = None
    method: Annotated[Literal["GET", "POST"], BeforeValidator(lambda value: str(value).upper())] = "GET"
    hits: str | None = None
    id: str | None = None
    score: str | None = None
    fields: Names = {}
    errors: Texts = _USUAL_SIGNS_OF_FAILURE
    headers: Names = {}
    headers_env: Names = {}
    query_env: Names = {}
    concurrency: Concurrency | None = None
    rate: Annotated[float, Field(gt=0, allow_inf_nan=False)] | None = None
    """The most requests to send in a second."""
    page_size: Positive | None = None
    timeout: Seconds = 60
    retry_seconds: Annotated[float, Field(ge=0)] = 90
    ca_certs: str | None = None
    client_cert: str | None = None
    client_key: str | None = None

    @model_validator(mode="after")
    def _fit_kind(self) -> Self:
        if getattr(self, "searches", None):
            return self
        self.kind = self.kind or ("python" if self.function else "http" if self.url else "engine")
        foreign = self.changed() & foreign_keys(self.kind)
        if foreign:
            key = min(foreign & {"url", "function"} or foreign)  # These two show best which kind was meant.
            kind = next(kind for kind, keys in _KEYS_OF_SEARCH.items() if key in keys).replace("engine", "custom")
            this = "a search on the engine" if self.kind == "engine" else f"search={self.kind}"
            raise ValueError(f"{key} means nothing to {this}; choose search={kind}, or leave it out")
        if self.kind == "python" and not self.function:
            raise ValueError("function is not set; give it as package.module:name or file.py:name")
        if self.is_http and not self.url:
            raise ValueError("url is not set; give it")
        if self.kind == "solr":
            self.url = re.sub(r"(/solr/[^/?]+)/?$", r"\1/select", self.url or "")
        if self.client_key and not self.client_cert:
            raise ValueError("client_key needs client_cert; set both")
        if self.kind == "engine":
            self._check_template()
        return self

    def _check_template(self) -> None:
        if self.stored and self.template is not None:
            raise ValueError("give a template or a stored one, not both; start from search=custom")
        if not self.stored and self.template is None:
            raise ValueError("there is no template; give one as search.template, or the id of one as search.stored")
        if isinstance(self.template, str) and self.template.endswith(".mustache"):
            self.syntax = "mustache"
        if "question_param" in self.changed() and not self.is_mustache:
            raise ValueError("question_param is for a Mustache template; give search.stored or a .mustache file")

    @property
    def is_http(self) -> bool:
        return self.kind in ("http", "solr")

    @property
    def is_mustache(self) -> bool:
        return self.stored is not None or self.syntax == "mustache"


class FusionConfig(Group):
    method: Literal["rrf", "minmax", "zscore"] = "rrf"
    k: float = 60
    weights: dict[str, float] | list[float] = {}


class SearchConfig(OneSearch):
    """The keys of the search group, which is either one search or several whose results are fused."""

    searches: dict[str, OneSearch] = {}
    fusion: FusionConfig = FusionConfig()

    @model_validator(mode="after")
    def _one_or_several(self) -> Self:
        if self.searches:
            if self.template is not None:
                raise ValueError("give a template or several searches, not both")
            misplaced = self.changed() & (_KIND_SPECIFIC_KEYS - {"verbatim"})
            if misplaced:
                key = min(misplaced)
                raise ValueError(f"{key} belongs to one of the searches; set it as search.searches.NAME.{key}")
            if self.verbatim and not self.uses_engine:
                raise ValueError("verbatim is for a search on the engine; leave it out")
            self.fusion_rule().check(len(self.searches))
        elif self.fusion.changed():
            raise ValueError("fusion needs several searches; choose search=hybrid")
        return self

    def named(self) -> dict[str, OneSearch]:
        """Return each search by its name. A single search is named "search"."""
        return self.searches or {"search": self}

    def config_key(self, name: str) -> str:
        """Return the dotted config key of the search with this name."""
        return f"search.searches.{name}" if self.searches else "search"

    @property
    def uses_engine(self) -> bool:
        return any(search.kind == "engine" for search in self.named().values())

    def fusion_rule(self) -> Fusion:
        weights = self.fusion.weights
        if isinstance(weights, dict):
            unknown = weights.keys() - self.searches.keys()
            if unknown:
                name = min(unknown)
                raise ValueError(
                    f"fusion.weights names '{name}', which is no search. {did_you_mean(name, self.searches)}"
                )
            weights = [weights.get(name, 1.0) for name in self.searches]
        return Fusion(self.fusion.method, weights, self.fusion.k)
