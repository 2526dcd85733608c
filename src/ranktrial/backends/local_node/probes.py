"""Requests that check a node's state."""

import json
from http.client import HTTPConnection, HTTPException
from typing import Any, Literal

from ranktrial.backends.local_node.layout import Layout
from ranktrial.backends.local_node.login import EngineLogin
from ranktrial.backends.local_node.record import NodeRecord

Recovery = Literal["silent", "recovering", "stalled", "done"]


class Probes:
    """Requests that check a node's state. They use http.client, which loads quickly and ignores proxy settings."""

    def __init__(self, layout: Layout, node: NodeRecord) -> None:
        self._layout, self._node = layout, node
        self._login = EngineLogin.read(layout)

    def responds(self) -> bool:
        return bool(self._get("/").get("cluster_name") == self._node.cluster_name)

    def recovery(self) -> Recovery:
        """Return how far the node is in recovering its indexes from disk. A damaged index leaves it at "stalled"."""
        if not self.responds():
            return "silent"
        # Until its state is read from disk, a node is blocked and knows of no indexes.
        blocks = self._get("/_cluster/state/blocks?local=true").get("blocks")
        if blocks is None or any(block["retryable"] for block in blocks.get("global", {}).values()):
            return "silent"
        health = self._get("/_cluster/health?local=true")
        if not health:
            return "silent"
        if health["initializing_shards"] or health["number_of_in_flight_fetch"]:
            return "recovering"
        return "stalled" if health["status"] == "red" else "done"

    def traffic(self) -> object:
        """Return a value that changes whenever any client indexes, deletes, gets or searches."""
        counters = "**.index_total,**.delete_total,**.get.total,**.query_total,**.fetch_total"
        return self._get(f"/_nodes/_local/stats/indices/indexing,get,search?filter_path={counters}")

    def _get(self, path: str) -> dict[str, Any]:
        """Return the node's reply, or an empty dict if it gives none."""
        # Until the node has its port, another user may be listening there for the login.
        if not (self._login and self._layout.bound_ports.exists() and self._node.is_running()):
            return {}
        connection = HTTPConnection("127.0.0.1", self._node.port, timeout=5)
        try:
            connection.request("GET", path, headers={"Authorization": self._login.header})
            response = connection.getresponse()
            reply = json.loads(response.read())
        except (OSError, HTTPException, ValueError):
            return {}
        finally:
            connection.close()
        return reply if response.status == 200 and isinstance(reply, dict) else {}
