"""From a config to a job's searchers: templates, APIs and functions, with their models, rewriting and reranking."""

import json
import pickle
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from functools import lru_cache
from inspect import Parameter

from ranktrial.backends.elastic.templates import Mustache, TemplateSearch
from ranktrial.backends.outside.functions import FunctionSearcher
from ranktrial.backends.outside.hits import HitShape, KeptFields
from ranktrial.backends.outside.http import ApiSearcher, ApiTemplate
from ranktrial.backends.outside.libraries import as_search
from ranktrial.config.groups import OneSearch, SearchConfig
from ranktrial.config.schema import Config, ModelConfig
from ranktrial.config.secrets import read_header, read_secret
from ranktrial.core.job_facts import EngineInfo, IndexFacts, SearchFacts
from ranktrial.core.records import Json, Query
from ranktrial.core.warnings import warn
from ranktrial.errors import InputError, did_you_mean, refuse_all
from ranktrial.job.inputs import JobInputs
from ranktrial.job.judges import short_name
from ranktrial.models.embedding import Embedder, Encoder, EndpointEncoder, LocalEncoder
from ranktrial.models.hosted import HostedReranker
from ranktrial.models.local import CrossEncoder, ModelSource
from ranktrial.retrieval.documents import ALL_FIELDS, DocumentSource
from ranktrial.retrieval.fusion import FusedSearcher
from ranktrial.retrieval.query_stages import REWRITE, Rewrite, Rewriter, RewrittenSearcher, rewritten
from ranktrial.retrieval.reranking import FunctionReranker, ModelReranker, RerankedSearcher, Reranker
from ranktrial.retrieval.searcher import Searcher
from ranktrial.retrieval.templates import Template
from ranktrial.runtime.cache import open_cache
from ranktrial.runtime.cached_work import Journal
from ranktrial.runtime.http_client import HttpClient, HttpSettings
from ranktrial.runtime.user_code import UserFunction
from ranktrial.runtime.work import Progress


@dataclass(frozen=True)
class BackendFacts:
    """What a report says about the searched system. Most of it applies only to a cluster."""

    engine: EngineInfo | None = None
    index: IndexFacts | None = None
    index_fingerprint: str | None = None
    corpus_fingerprint: str | None = None
    dense: SearchFacts | None = None
    """How it searched vectors, if it did."""


class Backend(ABC):
    """The system that a job searches. A job calls `build`, then searches, and then asks for the `facts`."""

    id_setting: str | None = "dataset.id_field"
    """The config key to check if no labelled document is found, or None if it is unknown what a search can find."""
    prefers_hits = False
    """Whether its documents should be read only for what the hits lack."""

    def build(self) -> None:  # noqa: B027
        """Create whatever must exist before a search, such as an index."""

    @abstractmethod
    def searcher(self, name: str) -> Searcher: ...

    @abstractmethod
    def documents(self) -> DocumentSource: ...

    def titles(self, ids: Iterable[str]) -> dict[str, str]:
        return self.documents().titles(ids)

    def facts(self) -> BackendFacts:
        return BackendFacts()


OpenBackend = Callable[[JobInputs, Progress, Journal], AbstractContextManager[Backend]]
Read = Collection[str] | None
"""The names of the params that a search reads, or None if it may read any."""
_API_CONCURRENCY = 4
_BM25_DEFAULTS = {"title_boost": 1, "tie_breaker": 0.5}


def _read_by_any(readers: Iterable[Read]) -> Read:
    listed = list(readers)
    if None in listed:
        return None
    return {name for read in listed if read for name in read}


def refuse_unread_params(top: SearchConfig, by_search: Mapping[str, Read]) -> None:
    """Raise for a param that nothing reads. It is a typo, and a sweep over it would compare a search with itself.

    A search that is missing from `by_search` may read any param.
    """
    groups = [(top.config_key(name), one, by_search.get(name)) for name, one in top.searches.items()]
    groups.append(("search", top, _read_by_any(map(by_search.get, top.named()))))
    unread = []
    for place, search, read in groups:
        for name, value in search.params.items():
            # search.template=my.json leaves the default search's params behind, through no fault of the user's.
            is_left_over = name in _BM25_DEFAULTS and _BM25_DEFAULTS[name] == value
            if read is not None and name not in read and not is_left_over:
                reader = "function" if search.kind == "python" else "template"
                unread.append(f"{place}.params.{name} is read by no {reader}. {did_you_mean(name, read)}")
    refuse_all(unread)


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
        size = one.depth or top.depth
        searches.append(TemplateSearch(name, template, params, size, mustache, verbatim, cached, _is_default(one)))
    return searches


def _is_default(search: OneSearch) -> bool:
    """Return whether a search has the fields of search=bm25, as it also has in a hybrid and in a job's saved config."""
    match search.template:
        case {"query": {"multi_match": {"fields": ["title^{{ params.title_boost }}", "text"]}}}:
            return True
    return False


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
    for search in searches:
        for query in queries if "query" in search.template.variables else queries[:1]:
            search.rehearse(query)


def api_templates(config: Config) -> dict[str, ApiTemplate]:
    top = config.search
    return {
        name: ApiTemplate(top.config_key(name), one.method, one.url or "", one.template, one.params | top.params)
        for name, one in top.named().items()
        if one.is_http
    }


class OutsideSearches:
    """A config's APIs and functions. The functions are imported, and the params checked, before any other work."""

    def __init__(self, inputs: JobInputs, journal: Journal, resources: ExitStack) -> None:
        config, top = inputs.config, inputs.config.search
        self.templates = api_templates(config)
        self.needing_vectors = [name for name, template in self.templates.items() if "vector" in template.variables]
        functions = {
            name: inputs.function(f"{top.config_key(name)}.function", one.function, as_search)
            for name, one in top.named().items()
            if one.function
        }
        self.params_read: dict[str, Read] = {
            **{name: _read_by_any(one.params for one in api.templates) for name, api in self.templates.items()},
            **{name: _params_of(function) for name, function in functions.items()},
        }
        refuse_unread_params(top, self.params_read)
        self.searchers: dict[str, ApiSearcher | FunctionSearcher] = {}
        for name in (*self.templates, *functions):
            one, config_key = top.named()[name], top.config_key(name)
            kept, spans = _kept_fields(inputs), inputs.task.hits_are_spans
            shape = HitShape(config_key, one.hits, one.id, one.score, one.fields, kept, spans)
            qrels, cached = inputs.dataset.labels.qrels, one.cache or top.cache
            if name in functions:
                read = self.params_read[name]
                params = one.params | {key: value for key, value in top.params.items() if read is None or key in read}
                self.searchers[name] = FunctionSearcher(
                    name, functions[name], params, shape, qrels, journal, one.concurrency or 1, cached
                )
            else:
                settings, secret_values = _http_settings(one, config_key)
                client = resources.enter_context(closing(HttpClient(settings)))
                template = self.templates[name]
                self.searchers[name] = ApiSearcher(
                    name, template, shape, qrels, client, journal, one.errors, secret_values, one.page_size, cached
                )


def _params_of(function: UserFunction) -> Read:
    """Return the names of the params that a function takes, or None if it takes any."""
    listed = list(function.signature.parameters.values()) if function.signature else None
    if listed is None or any(one.kind == Parameter.VAR_KEYWORD for one in listed):
        return None
    return [one.name for one in listed[1:] if one.name != "depth"]


def _kept_fields(inputs: JobInputs) -> KeptFields:
    """Return the fields of the hits that a reranker, a judge or the report will read."""
    config, rerank = inputs.config, inputs.config.rerank
    names, top_n = [], 0
    if rerank.is_chosen:
        names = [ALL_FIELDS] if rerank.function else [*rerank.fields, "passages"]
        top_n = rerank.top_n
    if inputs.keeps_documents:
        names, top_n = [ALL_FIELDS], max(top_n, config.judge.depth)
    if config.show_fields:
        names, top_n = [ALL_FIELDS], max(top_n, inputs.task.listed_depth)
    # In a fusion, a hit from any depth may rise to the top.
    return KeptFields(names, None if config.search.searches else top_n)


def _http_settings(search: OneSearch, config_key: str) -> tuple[HttpSettings, dict[str, str]]:
    """Return a search's HTTP settings, and the secrets that go into its query string."""
    headers = {name: read_header(f"{config_key}.headers_env.{name}", text) for name, text in search.headers_env.items()}
    in_query = {name: read_header(f"{config_key}.query_env.{name}", text) for name, text in search.query_env.items()}
    settings = HttpSettings(
        config_key,
        search.headers | {name: value for name, (value, _) in headers.items()},
        [secret for _, secret in (*headers.values(), *in_query.values())],
        search.timeout,
        search.retry_seconds,
        search.concurrency or _API_CONCURRENCY,
        search.rate,
        search.ca_certs,
        search.client_cert,
        search.client_key,
    )
    return settings, {name: value for name, (value, _) in in_query.items()}


def embedder_of(inputs: JobInputs, resources: ExitStack, progress: Progress) -> Embedder | None:
    """Return the job's embedder, if the config chooses a model. It is closed with `resources`."""
    config, chosen = inputs.config, inputs.config.embedding
    if chosen.model is None:
        return None
    encoder: Encoder
    if chosen.url is None:
        encoder = LocalEncoder(_model_source("embedding", chosen), progress)
    else:
        api_key = read_secret("embedding.api_key_env", chosen.api_key_env)
        encoder = EndpointEncoder(chosen.url, chosen.model, chosen.revision, chosen.dimensions, api_key)
        resources.callback(encoder.warn_of_truncation)
    resources.callback(encoder.close)
    cache = resources.enter_context(open_cache("embeddings", progress))
    prefixes = chosen.query_prefix, chosen.document_prefix
    embedder = Embedder(encoder, cache, chosen.batch_size, *prefixes, config.reuses_results)
    if chosen.url is not None:
        # A gate vouches for the model that is served now.
        embedder.identify_served_model([query.text for query in inputs.dataset.queries], config.gates.are_set)
    if chosen.dimensions and embedder.dimensions() != chosen.dimensions:
        raise InputError(
            f"embedding.dimensions is {chosen.dimensions}, but {chosen.model} gives {embedder.dimensions()}. "
            "Leave it out."
        )
    return embedder


def _model_source(group: str, config: ModelConfig) -> ModelSource:
    source = ModelSource(
        group, config.model or "", config.revision, config.device, config.max_length, config.trust_remote_code
    )
    source.check_installed()
    return source


@contextmanager
def open_reranker(inputs: JobInputs, progress: Progress) -> Iterator[Reranker | None]:
    config = inputs.config.rerank
    if config.function:
        function = inputs.function("rerank.function", config.function)
        yield FunctionReranker(function, config.params, config.concurrency or 1, config.cache)
    elif config.url:
        api_key = read_secret("rerank.api_key_env", config.api_key_env)
        concurrency = config.concurrency or _API_CONCURRENCY
        with closing(HostedReranker(config.url, config.model, config.api, api_key, concurrency)) as hosted:
            yield ModelReranker(hosted, ["rerank", config.url, config.model, config.api], concurrency, config.cache)
    elif config.model:
        with open_cache("reranks", progress, inputs.config.reuses_results) as cache:
            yield ModelReranker(CrossEncoder(_model_source("rerank", config), cache, progress, config.batch_size))
    else:
        yield None


def reranker_names(config: Config) -> list[str]:
    """Return each name that may be the reranker's model, params included, to notice if it is the judge too."""
    rerank = config.rerank
    params = (value for value in rerank.params.values() if isinstance(value, str))
    return list(filter(None, [rerank.model, rerank.function and short_name(rerank.function), *params]))


def searches_vectors(config: Config) -> bool:
    return config.embedding.model is not None and needs_vectors(config)


def needs_vectors(config: Config) -> bool:
    templates = [one for api in api_templates(config).values() for one in api.templates]
    return any(template.needs_vector for template in (*templates, *(one.template for one in searches_of(config))))


def warn_of_idle_models(config: Config) -> None:
    """Warn of an embedding model or a rewriter that cannot affect the vectors that are searched."""
    if config.embedding.model is None:
        if config.rewrite.function and needs_vectors(config):
            warn("The queries' vectors come with the data, so rewrite.function does not change them.")
    elif not needs_vectors(config):
        warn(
            "No search uses the vectors of embedding.model, so the model has no effect on the figures. "
            "Add search=dense or search=hybrid."
        )


def with_rewrites(inputs: JobInputs, journal: Journal) -> tuple[JobInputs, dict[str, Rewrite]]:
    """Return the inputs with their queries rewritten, and the rewrites by query id.

    This comes before the backend is opened, since a dense search embeds the new text.
    """
    config, queries = inputs.config.rewrite, inputs.dataset.queries
    if config.function is None:
        return inputs, {}
    rewriter = Rewriter(inputs.function(REWRITE, config.function), config.params, config.concurrency, config.cache)
    rewrites = rewriter.rewrites(queries, journal)
    return replace(inputs, dataset=replace(inputs.dataset, queries=rewritten(queries, rewrites))), rewrites


def searcher_of(
    config: Config, backend: Backend, rewrites: Mapping[str, Rewrite], reranker: Reranker | None, journal: Journal
) -> Searcher:
    """Return one searcher that runs all the config's stages."""
    parts = [(backend.searcher(name), search.depth) for name, search in config.search.named().items()]
    searcher = FusedSearcher(parts, config.search.fusion_rule()) if len(parts) > 1 else parts[0][0]
    if rewrites:
        searcher = RewrittenSearcher(searcher, rewrites)
    if reranker is None:
        return searcher
    top_n, fields = config.rerank.top_n, config.rerank.fields
    return RerankedSearcher(searcher, reranker, backend.documents(), top_n, fields, journal, backend.prefers_hits)
