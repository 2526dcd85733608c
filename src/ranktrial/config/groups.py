"""The base class and the value types of the config's groups, and the keys of the search and judge groups."""

import re
from collections.abc import Mapping
from itertools import pairwise
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from ranktrial.core.scale import TOP_GRADE
from ranktrial.errors import did_you_mean
from ranktrial.retrieval.fusion import Fusion


def _function_name(name: str) -> str:
    if not re.fullmatch(r".+:[^\W\d][\w.]*", name):
        raise ValueError("write it as package.module:name or file.py:name")
    return name


def _address(url: str) -> str:
    if not re.match(r"https?://[^/]", url):
        raise ValueError("it must start with http:// or https://")
    return url


Positive = Annotated[int, Field(gt=0)]
Seconds = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Texts = Annotated[list[str], BeforeValidator(lambda value: [value] if isinstance(value, str) else value or [])]
Tree = Annotated[dict[str, Any], BeforeValidator(lambda value: {} if value is None else value)]
Names = Annotated[dict[str, str], BeforeValidator(lambda value: {} if value is None else value)]
Concurrency = Annotated[int, Field(gt=0, le=256)]
FunctionName = Annotated[str, AfterValidator(_function_name)]
Address = Annotated[str, AfterValidator(_address)]


class Group(BaseModel):
    """A group of config keys. It refuses unknown keys, and never repeats a value in an error, as it may be a secret."""

    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True, hide_input_in_errors=True, defer_build=True)

    def changed(self) -> set[str]:
        """Return the keys whose values are not the defaults."""
        return set(self.model_dump(exclude_defaults=True))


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


def _foreign_keys(kind: str) -> set[str]:
    """Return the keys that only other kinds of search have."""
    return _KIND_SPECIFIC_KEYS - _KEYS_OF_SEARCH.get("http" if kind == "solr" else kind, _KIND_SPECIFIC_KEYS)


def foreign_keys_beside(option: Mapping[str, Any]) -> set[str]:
    """Return the keys that no kind of search can have together with the keys of this option."""
    if option.get("searches"):
        return _KIND_SPECIFIC_KEYS - {"verbatim"}
    if option.get("kind"):
        return _foreign_keys(str(option["kind"]))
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
        foreign = self.changed() & _foreign_keys(self.kind)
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


def question_tag(mustache_param: str | None) -> str:
    """Return what stands for the query's text in a Jinja template, or in a Mustache one that has this parameter."""
    return "{{ question }}" if mustache_param is None else f"{{{{{mustache_param}}}}}"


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


MINILM = "cross-encoder/ms-marco-MiniLM-L6-v2"
_MINILM_THRESHOLDS = [0.5, 4.4, 7.3]
"""These give each grade the share that it has in NIST's labels for TREC DL 2021."""
_KEYS_OF_JUDGE = {
    "url": {"url", "model", "api_key_env", "prompt", "params", "concurrency", "timeout"},
    "model": {"model", "thresholds", "revision", "device"},
    "function": {"function", "model", "params", "concurrency"},
}
_KEYS_OF_EVERY_JUDGE = {"fields", "depth", "max_pairs", "shared_pairs", "cache"}


class JudgeConfig(Group):
    """The keys of the judge group, which the judge command takes as flags."""

    url: Address | None = None
    model: str | None = None
    api_key_env: str | None = None
    prompt: str | None = None
    function: FunctionName | None = None
    params: Tree = {}
    thresholds: list[float] = []
    revision: str | None = None
    device: str | None = None
    fields: Texts = []
    depth: Positive = 10
    max_pairs: Annotated[int, Field(ge=0)] | None = None
    shared_pairs: Annotated[int, Field(ge=0)] = 0
    concurrency: Concurrency | None = None
    timeout: Seconds | None = None
    cache: bool | None = None

    @model_validator(mode="after")
    def _of_one_kind(self) -> Self:
        if not self.is_chosen:
            # A format 1 job stored cache: true, the default at the time, even if it had no judge.
            unused = self.changed() - {"cache"} if self.cache else self.changed()
            if unused:
                raise ValueError(f"judge.{min(unused)} has no effect without a judge; choose one, such as judge=openai")
            return self
        kind = "function" if self.function else "url" if self.url else "model"
        if kind == "model" and self.model == "minilm":
            self.model = MINILM
        if kind == "model" and not self.grade_thresholds:
            raise ValueError("judge.model needs judge.url, or for a local cross-encoder judge.thresholds; give one")
        unused = self.changed() - _KEYS_OF_EVERY_JUDGE - _KEYS_OF_JUDGE[kind]
        if unused:
            raise ValueError(f"judge.{min(unused)} has no effect beside judge.{kind}; leave one of them out")
        if kind == "url" and not self.model:
            raise ValueError("judge.url needs judge.model, which names the labels; give it")
        if self.thresholds and (len(self.thresholds) != TOP_GRADE or any(a > b for a, b in pairwise(self.thresholds))):
            raise ValueError(
                "judge.thresholds are the scores from which the grades 1, 2 and 3 start; give three, rising"
            )
        return self

    @property
    def is_chosen(self) -> bool:
        return bool(self.model or self.function or self.url)

    @property
    def is_cached(self) -> bool:
        """Whether grades are cached. A function's are only on request, since we cannot see all that it depends on."""
        return self.function is None if self.cache is None else self.cache

    @property
    def grade_thresholds(self) -> list[float]:
        return self.thresholds or (_MINILM_THRESHOLDS if self.model == MINILM else [])
