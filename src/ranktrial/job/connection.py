"""Connecting to a config's cluster, and the way back from a finished job to the index or corpus that it searched."""

import os
import sys
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager

from ranktrial.backends.elastic.client import AwsSigner, Client, Login, cloud_url, node_pool
from ranktrial.backends.elastic.cluster import Cluster
from ranktrial.backends.elastic.target import IndexDocuments, Target
from ranktrial.backends.local_node import LocalEngine
from ranktrial.config.schema import ClusterConfig, SavedConfig, read_saved_config
from ranktrial.config.secrets import read_secret
from ranktrial.core.job_facts import EngineInfo
from ranktrial.core.labels import Pair
from ranktrial.core.warnings import quietly
from ranktrial.datasets.corpus import Corpus
from ranktrial.errors import InputError, some_of
from ranktrial.job.inputs import source_of
from ranktrial.retrieval.documents import CorpusDocuments, Documents, SpanDocuments, documents_in
from ranktrial.runtime.cache import INDEX_LIMIT, disk_limit
from ranktrial.runtime.home import ranktrial_home
from ranktrial.runtime.work import Progress
from ranktrial.store.file_names import CONFIG_FILE
from ranktrial.store.job_folder import JobFolder

_REMOTE_CONCURRENCY = 4
_MOST_LOCAL_CONCURRENCY = 8
_AMAZON_SERVERLESS = EngineInfo("opensearch", "unknown", serverless=True)


@contextmanager
def connect(config: ClusterConfig, progress: Progress) -> Iterator[Cluster]:
    """Connect to the config's cluster, or start the local engine if it names none."""
    with ExitStack() as stack:
        urls, revive, concurrency = config.url, None, config.concurrency or _REMOTE_CONCURRENCY
        login = Login(
            config.username,
            read_secret("cluster.password_env", config.password_env),
            read_secret("cluster.api_key_env", config.api_key_env),
        )
        is_local = not (config.cloud_id or urls)
        if is_local:
            disk_limit(INDEX_LIMIT)  # An invalid limit is reported now, and not after indexing.
            concurrency = config.concurrency or min(_MOST_LOCAL_CONCURRENCY, (os.cpu_count() or 1) + 1)
        if config.cloud_id:
            urls = [cloud_url(config.cloud_id)]
        elif is_local or _names_the_local_engine(config, progress):
            engine = LocalEngine(ranktrial_home(), progress)
            stack.enter_context(engine.in_use())
            urls, revive = [engine.start()], engine.start
        client = Client(
            node_pool(urls, concurrency, config.ca_certs, config.verify_certs, config.client_cert, config.client_key),
            login.headers(),
            progress,
            timeout=config.timeout,
            patience=config.retry_seconds,
            concurrency=concurrency,
            revive=revive,
            sign=AwsSigner(config.aws_region, config.aws_service) if config.aws_region else None,
        )
        info = _AMAZON_SERVERLESS if config.aws_service == "aoss" else None
        yield Cluster(stack.enter_context(closing(client)), is_local, info)


def add_knn_plugin(config: ClusterConfig, progress: Progress) -> None:
    """Have the local engine run with the k-NN plugin, if it is the config's cluster."""
    if not (config.cloud_id or config.url) or _names_the_local_engine(config, progress):
        LocalEngine(ranktrial_home(), progress).start(with_knn=True)


def _names_the_local_engine(config: ClusterConfig, progress: Progress) -> bool:
    """Return whether cluster.url is the address of this home's engine, whose login is then taken from the home."""
    if sys.platform == "win32" or len(config.url) != 1 or config.username or config.api_key_env:
        return False
    return LocalEngine(ranktrial_home(), progress).is_at(config.url[0])


def searched_target(job: JobFolder, config: SavedConfig, cluster: Cluster) -> Target:
    facts = job.record.facts.index
    if facts is None:
        raise InputError(f"{job.path / CONFIG_FILE} is not that of this job. Restore it, or run the job again.")
    fingerprint = job.record.facts.provenance.fingerprints.index
    if fingerprint is None:
        return Target.existing(cluster, facts.name, config.index.id_field, "vector")
    for index in cluster.describe(facts.name):
        stamp = index.stamp or {}
        if stamp.get("fingerprint") == fingerprint and stamp.get("complete"):
            return Target.own(index, None, has_passages=bool(facts.passages) and not job.record.spans)
    raise InputError(
        f"The index that {job.path} searched, {facts.name}, is gone or was rebuilt. "
        f"This builds it again: ranktrial --config {job.path / CONFIG_FILE}"
    )


def searched_corpus(job: JobFolder, config: SavedConfig, ids: Collection[str]) -> Corpus | None:
    """Open the job's corpus, if it has one and that is at hand. `ids` are some that its documents are known by."""
    if not config.dataset.has_corpus:
        return None
    with quietly():  # The job gave the warnings about its dataset when it ran.
        corpus = source_of(config.dataset, config.index, config.dataset.reading).corpus(lambda: ids)
    if not config.on_engine and corpus.is_large():
        return None
    if job.record.facts.provenance.fingerprints.corpus_file not in (None, corpus.sha256):
        raise InputError(f"{corpus.name} has changed since {job.path} searched it. Run the job again.")
    return corpus


def searched_documents(job: JobFolder, pairs: Sequence[Pair], progress: Progress) -> Documents:
    config = read_saved_config(job.path / CONFIG_FILE)
    if config.on_engine and config.index.existing:
        with connect(config.cluster, progress) as cluster:
            return documents_in(IndexDocuments(cluster, searched_target(job, config, cluster)), pairs)
    corpus = searched_corpus(job, config, {doc for _, doc in pairs})
    if corpus is None:
        return {}
    if not job.record.spans:
        return documents_in(CorpusDocuments(corpus.read_quietly), pairs)
    chunks, kept = SpanDocuments(CorpusDocuments(corpus.read_quietly)), job.details.span_texts
    now = chunks.documents(list(kept), ["text"])
    changed = sorted({found["path"] for doc, [found] in now.items() if not found["text"].startswith(kept[doc])})
    if changed:
        raise InputError(f"{some_of(changed, 3)} changed after it ran, so its deeper hits are lost. Run it again.")
    return documents_in(chunks, pairs)
