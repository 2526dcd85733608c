"""From the embedding and rerank groups to their models. None is loaded until it is needed."""

from collections.abc import Iterator
from contextlib import contextmanager

from ranktrial.config.schema import Config, ModelConfig, RerankConfig
from ranktrial.config.secrets import read_secret
from ranktrial.errors import InputError
from ranktrial.experiment.template_searches import searches_of
from ranktrial.neural.cross_encoder import CrossEncoder
from ranktrial.neural.embedder import Embedder, Encoder, LocalEncoder
from ranktrial.neural.model_source import ModelSource
from ranktrial.runtime.cache import Cache, open_cache
from ranktrial.runtime.progress import Progress


def embedder_of(config: Config, cache: Cache, progress: Progress) -> Embedder | None:
    chosen = config.embedding
    if chosen.model is None:
        return None
    encoder: Encoder
    if chosen.url is None:
        encoder = LocalEncoder(_model_source("embedding", chosen), progress)
    else:
        from ranktrial.neural.endpoint_encoder import EndpointEncoder

        api_key = read_secret("embedding.api_key_env", chosen.api_key_env)
        encoder = EndpointEncoder(chosen.url, chosen.model, chosen.revision, chosen.dimensions, api_key)
    embedder = Embedder(encoder, cache, chosen.batch_size, chosen.query_prefix, chosen.document_prefix)
    if chosen.dimensions not in (None, actual := chosen.dimensions and embedder.dimensions()):
        raise InputError(
            f"embedding.dimensions is {chosen.dimensions}, but {chosen.model} gives {actual}. Leave it out."
        )
    return embedder


def _model_source(group: str, config: ModelConfig) -> ModelSource:
    source = ModelSource(
        group, config.model or "", config.revision, config.device, config.max_length, config.trust_remote_code
    )
    source.check_installed()
    return source


@contextmanager
def open_reranker(config: RerankConfig, progress: Progress) -> Iterator[CrossEncoder | None]:
    with open_cache("reranks", progress) as cache:
        yield (
            CrossEncoder(_model_source("rerank", config), cache, progress, config.batch_size) if config.model else None
        )


def searches_vectors(config: Config) -> bool:
    return config.embedding.model is not None and any(search.template.needs_vector for search in searches_of(config))


def idle_model_warnings(config: Config) -> list[str]:
    if config.embedding.model is None or searches_vectors(config):
        return []
    return [
        "No search uses the vectors of embedding.model, so the model has no effect on the figures. "
        "Add search=dense or search=hybrid."
    ]
