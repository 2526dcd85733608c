"""One builder for each index, across machines. The lock lives in the index's own _meta.

Creating an index is atomic, so one job wins it. The winner counts a beat upwards while it works,
and a waiter takes over when the beat stands still by its own clock. Should two ever write at
once, nothing is harmed: a document is only ever created, never replaced.
"""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from ranktrial.backends.elastic.cluster import Cluster, path_of
from ranktrial.backends.elastic.index_state import IndexState, stamped, write_alias
from ranktrial.core.records import Json
from ranktrial.errors import RanktrialError

BEAT_SECONDS = 5.0
STALE_SECONDS = 30.0
_SETTLE_SECONDS = 1.0


class Lease:
    """`owner` names a machine's home. Its caller holds that home's file lock, so a lease in its name is dead."""

    def __init__(self, cluster: Cluster, owner: str) -> None:
        self._cluster = cluster
        self.owner = owner
        self._last_seen: object = None
        self._seen_at = 0.0

    def is_free(self, stamp: Json) -> bool:
        if stamp.get("builder") in (None, self.owner):
            return True
        if (seen := (stamp["builder"], stamp.get("beat"))) != self._last_seen:
            self._last_seen, self._seen_at = seen, time.monotonic()
        return time.monotonic() - self._seen_at > STALE_SECONDS

    def claim(self, index: IndexState) -> bool:
        stamp = index.stamp or {}
        alias = {"add": {"index": index.name, "alias": write_alias(index.name)}}
        self._cluster.client.call("POST", "/_aliases", {"actions": [alias]}, doing="open the index for writing")
        if stamp.get("builder") == self.owner:
            return True
        self.write(index, stamp | {"builder": self.owner})
        time.sleep(_SETTLE_SECONDS)  # Of several who claim at once, the last to write wins.
        return any((now.stamp or {}).get("builder") == self.owner for now in self._cluster.describe(index.name))

    def write(self, index: IndexState, stamp: Json, retry: bool = True) -> None:
        path = f"{path_of(write_alias(index.name))}/_mapping"
        reply = self._cluster.client.request("PUT", path, {"_meta": stamped(index.mappings, stamp)}, retry=retry)
        if not reply.ok and reply.status != 404:
            raise self._cluster.client.refusal(reply, f"mark the index '{index.name}'")

    def finish(self, index: IndexState, stamp: Json) -> None:
        self.write(index, stamp)
        self._cluster.client.request("DELETE", f"{path_of(index.name)}/_alias{path_of(write_alias(index.name))}")

    @contextmanager
    def held(self, index: IndexState) -> Iterator[None]:
        stamp = (index.stamp or {}) | {"builder": self.owner}
        done = threading.Event()

        def beat() -> None:
            while not done.wait(BEAT_SECONDS):
                with suppress(RanktrialError):  # The builder's own requests will tell of a lost cluster.
                    self.write(index, stamp | {"beat": time.time_ns()}, retry=False)

        heart = threading.Thread(target=beat, daemon=True)
        heart.start()
        try:
            yield
        except Exception:
            done.set()
            with suppress(RanktrialError):
                self.write(index, stamp | {"builder": None}, retry=False)
            raise
        finally:
            done.set()
        heart.join()
