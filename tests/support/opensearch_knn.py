"""An OpenSearch node with the project's own k-NN plugin. It has no native libraries: use `lucene`."""

import zipfile
from contextlib import contextmanager
from dataclasses import dataclass

from ranktrial.backends.local_node.layout import OPENSEARCH_VERSION
from ranktrial.backends.local_node.node import free_port
from support.json_http import json_request
from support.maven import maven_zip
from support.scratch_nodes import await_start, opensearch_node, scratch_folder, scratch_installation


@dataclass
class Node:
    url: str

    def request(self, method, path, body=None):
        return json_request(self.url, method, path, body)


@contextmanager
def opensearch_with_knn():
    archive = maven_zip("org.opensearch.plugin", "opensearch-knn", f"{OPENSEARCH_VERSION}.0")
    with scratch_folder() as folder:
        installation = scratch_installation(folder)
        needed = "transport-grpc"  # the plugin extends it
        (installation.unused_modules / needed).rename(installation.modules / needed)
        plugin = installation.opensearch / "plugins" / "opensearch-knn"
        with zipfile.ZipFile(archive) as files:
            files.extractall(plugin)
        for path in (plugin, *plugin.rglob("*")):
            path.chmod(0o755)
        port = free_port()
        settings = {"discovery.type": "single-node", "http.port": port}
        with opensearch_node(installation, folder / "node", settings) as process:
            node = Node(f"http://127.0.0.1:{port}")
            green = "/_cluster/health?wait_for_status=green&timeout=1s"
            await_start(lambda: node.request("GET", green)[0] == 200, {process: folder / "node" / "node.log"})
            yield node
