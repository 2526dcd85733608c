"""A lease that gives each index one builder, across machines."""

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
    """The right to build an index, which one machine holds at a time. It is recorded in the index's own _meta.

    Creating an index is atomic, so one job wins it. The winner writes a heartbeat while it works, and a waiting job
    takes over when the heartbeat has stopped, by its own clock. If two ever write at once, no harm is done, since a
    document is only ever created and never replaced.

    `owner` identifies a machine's home folder. The caller holds that home's file lock, so a lease that is already in
    its name was left by a job that has died.
    """

    def __init__(self, cluster: Cluster, owner: str) -> None:
        self._cluster = cluster
        self.owner = owner
        self._last_seen: object = None
        self._seen_at = 0.0

    def is_free(self, stamp: Json) -> bool:
        """Return whether the lease has no holder, is this machine's, or has a heartbeat that has stopped."""
        if stamp.get("builder") in (None, self.owner):
            return True
        seen = (stamp["builder"], stamp.get("beat"))
        if seen != self._last_seen:
            self._last_seen, self._seen_at = seen, time.monotonic()
        return time.monotonic() - self._seen_at > STALE_SECONDS

    def claim(self, index: IndexState) -> bool:
        """Open the index for writing, try to take its lease, and return whether that worked."""
        stamp = index.stamp or {}
        alias = {"add": {"index": index.name, "alias": write_alias(index.name)}}
        self._cluster.client.call("POST", "/_aliases", {"actions": [alias]}, doing="open the index for writing")
        if stamp.get("builder") == self.owner:
            return True
        self.write(index, stamp | {"builder": self.owner})
        time.sleep(_SETTLE_SECONDS)  # Of several who claim at once, the last to write wins.
        return any((now.stamp or {}).get("builder") == self.owner for now in self._cluster.describe(index.name))

    def write(self, index: IndexState, stamp: Json, retry: bool = True) -> None:
        """Replace the stamp of an index that is being built. Do nothing if it has been finished or deleted."""
        path = f"{path_of(write_alias(index.name))}/_mapping"
        reply = self._cluster.client.request("PUT", path, {"_meta": stamped(index.mappings, stamp)}, retry=retry)
        if not reply.ok and reply.status != 404:
            raise self._cluster.client.refusal(reply, f"mark the index '{index.name}'")

    def finish(self, index: IndexState, stamp: Json) -> None:
        """Write the final stamp, and remove the write alias."""
        self.write(index, stamp)
        self._cluster.client.request("DELETE", f"{path_of(index.name)}/_alias{path_of(write_alias(index.name))}")

    @contextmanager
    def held(self, index: IndexState) -> Iterator[None]:
        """Write the heartbeat while the block runs, and release the lease if the block fails."""
        stamp = (index.stamp or {}) | {"builder": self.owner}
        done = threading.Event()

        def beat() -> None:
            while not done.wait(BEAT_SECONDS):
                with suppress(RanktrialError):  # The builder's own requests will report a lost cluster.
                    self.write(index, stamp | {"beat": time.time_ns()}, retry=False)

        heartbeat = threading.Thread(target=beat, daemon=True)
        heartbeat.start()
        try:
            yield
        except Exception:
            done.set()
            with suppress(RanktrialError):
                self.write(index, stamp | {"builder": None}, retry=False)
            raise
        finally:
            done.set()
        heartbeat.join()
