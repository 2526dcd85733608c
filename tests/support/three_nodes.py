"""A three-node OpenSearch cluster on loopback, for tests of shards, replicas and lost nodes."""

from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from support.json_http import json_request
from support.scratch_nodes import (
    await_start,
    free_ports,
    opensearch_node,
    scratch_folder,
    scratch_installation,
)

NAMES = ("node-0", "node-1", "node-2")


@dataclass
class Cluster:
    urls: list
    processes: list

    def kill(self, number):
        """SIGKILL the node at `urls[number]`. The other two elect a new manager if they must."""
        self.processes[number].kill()
        self.processes[number].wait()

    def request(self, method, path, body=None):
        """(status, json) from the first node that is alive."""
        alive = [url for url, node in zip(self.urls, self.processes, strict=True) if node.poll() is None]
        return json_request(alive[0], method, path, body)


@contextmanager
def three_nodes():
    with scratch_folder() as folder, ExitStack() as running:
        installation = scratch_installation(folder)
        ports = free_ports(6)
        http_ports, transport_ports = ports[:3], ports[3:]
        logs = {}
        for name, http_port, transport_port in zip(NAMES, http_ports, transport_ports, strict=True):
            settings = {
                "node.name": name,
                "http.port": http_port,
                "transport.port": transport_port,
                "discovery.seed_hosts": [f"127.0.0.1:{port}" for port in transport_ports],
                "cluster.initial_cluster_manager_nodes": NAMES,
            }
            process = running.enter_context(opensearch_node(installation, folder / name, settings))
            logs[process] = folder / name / "node.log"
        urls = [f"http://127.0.0.1:{port}" for port in http_ports]
        formed = "/_cluster/health?wait_for_nodes=3&wait_for_status=green&timeout=1s"
        await_start(lambda: all(json_request(url, "GET", formed)[0] == 200 for url in urls), logs)
        yield Cluster(urls, list(logs))
