"""An OpenSearch node with the project's own k-NN plugin. It has no native libraries: use `lucene`."""

from contextlib import contextmanager
from dataclasses import dataclass

import pytest

from ranktrial.backends.local_node.layout import OPENSEARCH_VERSION
from ranktrial.backends.local_node.lifecycle import install_knn
from ranktrial.backends.local_node.node import free_port
from ranktrial.runtime.work import Progress
from support.json_http import json_request
from support.maven import Refused, Unavailable, maven_zip
from support.needs import lacking
from support.scratch_nodes import await_start, opensearch_node, scratch_folder, scratch_installation


@dataclass
class Node:
    url: str

    def request(self, method, path, body=None):
        return json_request(self.url, method, path, body)


def knn_archive():
    """Fetched by the machine's own Maven, so that a registry's refusal is not taken for a fault of ranktrial's."""
    return maven_zip("org.opensearch.plugin", "opensearch-knn", f"{OPENSEARCH_VERSION}.0")


def need_knn_plugin():
    try:
        knn_archive()
    except Refused as reason:
        pytest.skip(str(reason))
    except Unavailable as reason:
        lacking(str(reason))


@contextmanager
def opensearch_with_knn():
    knn_archive()
    with scratch_folder() as folder:
        installation = scratch_installation(folder)
        install_knn(installation, Progress())
        port = free_port()
        settings = {"discovery.type": "single-node", "http.port": port}
        with opensearch_node(installation, folder / "node", settings) as process:
            node = Node(f"http://127.0.0.1:{port}")
            green = "/_cluster/health?wait_for_status=green&timeout=1s"
            await_start(lambda: node.request("GET", green)[0] == 200, {process: folder / "node" / "node.log"})
            yield node
