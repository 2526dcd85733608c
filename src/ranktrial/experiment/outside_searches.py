"""Sets up the searches that need no engine, from the config's search group."""

from contextlib import ExitStack, closing
from inspect import Parameter

from ranktrial.backends.outside.api_request import ApiTemplate
from ranktrial.backends.outside.api_searcher import ApiSearcher
from ranktrial.backends.outside.function_searcher import FunctionSearcher
from ranktrial.backends.outside.hits import HitShape, KeptFields
from ranktrial.config.schema import Config
from ranktrial.config.search_schema import OneSearch
from ranktrial.config.secrets import read_header
from ranktrial.experiment.job_inputs import JobInputs
from ranktrial.experiment.unread_params import Read, read_by_any, refuse_unread_params
from ranktrial.retrieval.documents import ALL_FIELDS
from ranktrial.runtime.http_client import HttpClient, HttpSettings
from ranktrial.runtime.journal import Journal
from ranktrial.runtime.user_code import UserFunction

_API_CONCURRENCY = 4


def api_templates(config: Config) -> dict[str, ApiTemplate]:
    """Return the template of each HTTP search, by its name."""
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
        functions = {
            name: inputs.function(f"{top.config_key(name)}.function", one.function)
            for name, one in top.named().items()
            if one.function
        }
        self.params_read: dict[str, Read] = {
            **{name: read_by_any(one.params for one in api.templates) for name, api in self.templates.items()},
            **{name: _params_of(function) for name, function in functions.items()},
        }
        refuse_unread_params(top, self.params_read)
        self.searchers: dict[str, ApiSearcher | FunctionSearcher] = {}
        for name in (*self.templates, *functions):
            one, config_key = top.named()[name], top.config_key(name)
            shape = HitShape(
                config_key,
                one.hits,
                one.id,
                one.score,
                one.fields,
                _kept_fields(inputs),
                config.dataset.kind == "spans",
            )
            cached = one.cache or top.cache
            if name in functions:
                read = self.params_read[name]
                params = one.params | {key: value for key, value in top.params.items() if read is None or key in read}
                self.searchers[name] = FunctionSearcher(
                    name, functions[name], params, shape, journal, one.concurrency or 1, cached
                )
            else:
                settings, secret_values = _http_settings(one, config_key)
                client = resources.enter_context(closing(HttpClient(settings)))
                self.searchers[name] = ApiSearcher(
                    name, self.templates[name], shape, client, journal, one.errors, secret_values, one.page_size, cached
                )

    @property
    def needing_vectors(self) -> list[str]:
        return [name for name, template in self.templates.items() if "vector" in template.variables]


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
        names, top_n = [ALL_FIELDS], max(top_n, inputs.listed_depth)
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
