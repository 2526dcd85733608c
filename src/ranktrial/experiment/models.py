"""Opens the models that the config's embedding and rerank groups choose. None is loaded until it is needed."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager

from ranktrial.config.schema import Config, ModelConfig
from ranktrial.config.secrets import read_secret
from ranktrial.errors import InputError
from ranktrial.experiment.job_inputs import JobInputs
from ranktrial.experiment.judges import short_name
from ranktrial.experiment.outside_searches import api_templates
from ranktrial.experiment.template_searches import searches_of
from ranktrial.neural.cross_encoder import CrossEncoder
from ranktrial.neural.embedder import Embedder, Encoder, LocalEncoder
from ranktrial.neural.endpoint_encoder import EndpointEncoder
from ranktrial.neural.hosted_reranker import HostedReranker
from ranktrial.neural.model_source import ModelSource
from ranktrial.retrieval.rerankers import FunctionReranker, ModelReranker, Reranker
from ranktrial.runtime.cache import open_cache
from ranktrial.runtime.progress import Progress

_RERANK_CONCURRENCY = 4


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
    """Open the job's reranker, if the config chooses one."""
    config = inputs.config.rerank
    if config.function:
        function = inputs.function("rerank.function", config.function)
        yield FunctionReranker(function, config.params, config.concurrency or 1, config.cache)
    elif config.url:
        api_key = read_secret("rerank.api_key_env", config.api_key_env)
        concurrency = config.concurrency or _RERANK_CONCURRENCY
        with closing(HostedReranker(config.url, config.model, config.api, api_key, concurrency)) as hosted:
            yield ModelReranker(hosted, ["rerank", config.url, config.model, config.api], concurrency, config.cache)
    elif config.model:
        with open_cache("reranks", progress, inputs.config.reuses_results) as cache:
            yield ModelReranker(CrossEncoder(_model_source("rerank", config), cache, progress, config.batch_size))
    else:
        yield None


def reranker_names(config: Config) -> list[str]:
    """Return all that may name the reranker's model, to notice a judge that is the same. A param may name it."""
    rerank = config.rerank
    params = (value for value in rerank.params.values() if isinstance(value, str))
    return list(filter(None, [rerank.model, rerank.function and short_name(rerank.function), *params]))


def searches_vectors(config: Config) -> bool:
    """Return whether any search uses the vectors of the embedding model."""
    return config.embedding.model is not None and _needs_vectors(config)


def _needs_vectors(config: Config) -> bool:
    templates = [one for api in api_templates(config).values() for one in api.templates]
    return any(template.needs_vector for template in (*templates, *(one.template for one in searches_of(config))))


def idle_model_warnings(config: Config) -> list[str]:
    """Warn of an embedding model or a rewriter that cannot affect the vectors that are searched."""
    if config.embedding.model is None:
        if config.rewrite.function and _needs_vectors(config):
            return ["The queries' vectors come with the data, so rewrite.function does not change them."]
    elif not _needs_vectors(config):
        return [
            "No search uses the vectors of embedding.model, so the model has no effect on the figures. "
            "Add search=dense or search=hybrid."
        ]
    return []
