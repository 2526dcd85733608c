"""Config to collaborators. Nothing here is slow, so a mistake shows before any work."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from pathlib import Path

from ranktrial.backends.elastic.client import Client, Login, cloud_url, node_pool
from ranktrial.backends.elastic.cluster import Cluster
from ranktrial.backends.elastic.engine_searcher import Search
from ranktrial.backends.elastic.indexing.units import UnitLayout
from ranktrial.backends.local_node import LocalEngine
from ranktrial.config.schema import ClusterConfig, Config, DatasetConfig, ModelConfig, OneSearch
from ranktrial.config.secrets import read_secret
from ranktrial.datasets.chunker import Chunker
from ranktrial.datasets.corpus import Corpus, collection_corpus, file_corpus, folder_corpus
from ranktrial.datasets.dataset import SAMPLES, Dataset, beir_file, labelled_queries, span_questions
from ranktrial.datasets.ir_collection import IrCollection
from ranktrial.errors import InputError, did_you_mean
from ranktrial.formats.corpora.corpus_files import FieldMap
from ranktrial.neural.embedder import Embedder, Encoder, LocalEncoder
from ranktrial.neural.model_source import ModelSource
from ranktrial.retrieval.templates import Template
from ranktrial.runtime.cache import Cache
from ranktrial.runtime.home import ranktrial_home
from ranktrial.runtime.progress import Progress

_REMOTE_CONCURRENCY = 4
_MOST_LOCAL_CONCURRENCY = 8
_BM25_DEFAULTS = {"title_boost": 1, "tie_breaker": 0.5}


def cache_folder() -> Path:
    return ranktrial_home() / "cache"


@contextmanager
def connect(config: ClusterConfig, progress: Progress) -> Iterator[Cluster]:
    with ExitStack() as stack:
        urls, revive, concurrency = config.url, None, config.concurrency or _REMOTE_CONCURRENCY
        if config.cloud_id:
            urls = [cloud_url(config.cloud_id)]
        elif not urls:
            engine = LocalEngine(ranktrial_home(), progress)
            stack.enter_context(engine.in_use())
            urls, revive = [engine.start()], engine.start
            concurrency = config.concurrency or min(_MOST_LOCAL_CONCURRENCY, (os.cpu_count() or 1) + 1)
        login = Login(
            config.username,
            read_secret("cluster.password_env", config.password_env),
            read_secret("cluster.api_key_env", config.api_key_env),
        )
        client = Client(
            node_pool(urls, concurrency, config.ca_certs, config.verify_certs),
            login.headers(),
            progress,
            timeout=config.timeout,
            patience=config.retry_seconds,
            concurrency=concurrency,
            revive=revive,
        )
        yield Cluster(stack.enter_context(closing(client)))


def load_dataset(config: DatasetConfig, with_corpus: bool) -> Dataset:
    if config.kind == "spans":
        root = Path(config.root or SAMPLES / "rag/files")
        dataset = span_questions(Path(config.questions or SAMPLES / "rag/questions.json"))
        example = (
            "This is the bundled example, model-written and model-labelled. Set dataset.root and dataset.questions."
        )
        corpus = _corpus(root, config) if with_corpus else None
        return replace(dataset, corpus=corpus, warnings=() if config.root else (example,))
    queries = Path(config.queries) if config.queries else None
    if config.kind == "ir_datasets":
        collection = IrCollection(config.id or "")
        asked = queries or collection.queries(config.query_field)
        dataset = labelled_queries(config.qrels or [collection.id], asked, config.query_param).only_judged()
        field_map = FieldMap(config.id_field, config.fields)
        return replace(dataset, corpus=collection_corpus(collection, field_map) if with_corpus else None)
    if config.kind == "files":
        # A question list holds its own judgments.
        dataset = labelled_queries(
            config.qrels or [str(queries)], queries if config.qrels else None, config.query_param
        )
        return replace(dataset, corpus=_corpus(Path(config.corpus or ""), config) if with_corpus else None)
    folder = Path(config.path or SAMPLES / "shop")
    qrels = config.qrels or [str(beir_file(folder, f"qrels/{config.split}.tsv" if config.path else "qrels.txt"))]
    dataset = labelled_queries(qrels, queries or beir_file(folder, "queries.jsonl"), config.query_param).only_judged()
    return replace(dataset, corpus=_corpus(beir_file(folder, "corpus.jsonl"), config) if with_corpus else None)


def _corpus(path: Path, config: DatasetConfig) -> Corpus:
    if config.kind == "files" and (path / "corpus.jsonl").is_file():
        path /= "corpus.jsonl"
    if config.kind == "spans" or path.is_dir():
        labels = [Path(name).resolve() for name in (config.questions, config.queries, *config.qrels) if name]
        return folder_corpus(path, config.include, config.exclude, labels)
    return file_corpus(path, FieldMap(config.id_field, config.fields))


def searches_of(config: Config) -> list[Search]:
    """A hybrid's own params reach each of its searches."""
    top = config.search
    named: dict[str, OneSearch] = top.searches or {"search": top}
    searches = []
    for name, one in named.items():
        place = "search" if one is top else f"search.searches.{name}"
        template = Template(one.template or {}, f"{place}.template")
        _check_one_query(one, place)
        searches.append(Search(name, template, one.params | top.params, one.depth or config.depth))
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


def layout_of(config: Config, searches: list[Search]) -> UnitLayout:
    chunking = config.chunking
    chunker = Chunker(chunking.method, chunking.size, chunking.overlap_characters) if chunking.size else None
    declared = config.index.mappings.get("properties", {}).get("passages", {}).get("type") == "nested"
    queried = any('"passages.' in search.template.text for search in searches)
    return UnitLayout(chunker, spans=config.dataset.kind == "spans", nested=declared or queried)


def model_source(group: str, config: ModelConfig) -> ModelSource:
    source = ModelSource(group, config.model or "", config.revision, config.device, config.max_length)
    source.check_installed()
    return source


def embedder_of(config: Config, cache: Cache, progress: Progress) -> Embedder | None:
    chosen = config.embedding
    if chosen.model is None:
        return None
    encoder: Encoder
    if chosen.url is None:
        encoder = LocalEncoder(model_source("embedding", chosen), progress)
    else:
        from ranktrial.neural.endpoint import EndpointEncoder

        api_key = read_secret("embedding.api_key_env", chosen.api_key_env)
        encoder = EndpointEncoder(chosen.url, chosen.model, chosen.revision, chosen.dimensions, api_key)
    embedder = Embedder(encoder, cache, chosen.batch_size, chosen.query_prefix, chosen.document_prefix)
    if chosen.dimensions not in (None, actual := chosen.dimensions and embedder.dimensions()):
        raise InputError(
            f"embedding.dimensions is {chosen.dimensions}, but {chosen.model} gives {actual}. Leave it out."
        )
    return embedder
