"""The connection to the cluster that a config names."""

import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager

from ranktrial.backends.elastic.aws_signer import AwsSigner
from ranktrial.backends.elastic.client import Client, Login, cloud_url, node_pool
from ranktrial.backends.elastic.cluster import Cluster
from ranktrial.backends.local_node import LocalEngine
from ranktrial.config.schema import ClusterConfig
from ranktrial.config.secrets import read_secret
from ranktrial.runtime.disk_limits import INDEX_LIMIT, disk_limit
from ranktrial.runtime.home import ranktrial_home
from ranktrial.runtime.progress import Progress

_REMOTE_CONCURRENCY = 4
_MOST_LOCAL_CONCURRENCY = 8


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
        yield Cluster(stack.enter_context(closing(client)), is_local=is_local)


def _names_the_local_engine(config: ClusterConfig, progress: Progress) -> bool:
    """Return whether cluster.url is the address of this home's engine, whose login is then taken from the home."""
    if sys.platform == "win32" or len(config.url) != 1 or config.username or config.api_key_env:
        return False
    return LocalEngine(ranktrial_home(), progress).is_at(config.url[0])
