"""Questions put to a node. They use http.client, which loads quickly and ignores proxy settings."""

import json
from http.client import HTTPConnection, HTTPException
from typing import Any, Literal

Recovery = Literal["silent", "recovering", "stalled", "done"]


def answers_as(port: int, cluster_name: str) -> bool:
    return bool(_get(port, "/").get("cluster_name") == cluster_name)


def recovery(port: int, cluster_name: str) -> Recovery:
    """How far the indexes on disk have come. A damaged one leaves it at "stalled"."""
    if not answers_as(port, cluster_name):
        return "silent"
    # Until its state is read from disk, a node is blocked and knows of no indexes.
    blocks = _get(port, "/_cluster/state/blocks?local=true").get("blocks")
    if blocks is None or any(block["retryable"] for block in blocks.get("global", {}).values()):
        return "silent"
    health = _get(port, "/_cluster/health?local=true")
    if not health:
        return "silent"
    if health["initializing_shards"] or health["number_of_in_flight_fetch"]:
        return "recovering"
    return "stalled" if health["status"] == "red" else "done"


def traffic(port: int) -> object:
    """A value that changes whenever any client indexes, deletes, gets or searches."""
    counters = "**.index_total,**.delete_total,**.get.total,**.query_total,**.fetch_total"
    return _get(port, f"/_nodes/_local/stats/indices/indexing,get,search?filter_path={counters}")


def _get(port: int, path: str) -> dict[str, Any]:
    """The reply, or nothing if whatever is on the port does not give one."""
    connection = HTTPConnection("127.0.0.1", port, timeout=5)
    try:
        connection.request("GET", path)
        response = connection.getresponse()
        reply = json.loads(response.read())
    except (OSError, HTTPException, ValueError):
        return {}
    finally:
        connection.close()
    return reply if response.status == 200 and isinstance(reply, dict) else {}
