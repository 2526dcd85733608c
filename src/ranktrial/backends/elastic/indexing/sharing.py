"""How jobs share indexes: one builder holds a lease, similar indexes are cloned, and unused ones are evicted."""

import secrets
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from ranktrial.backends.elastic.cluster import Cluster, IndexState, path_of, stamped, write_alias
from ranktrial.backends.elastic.indexing.bulk import Checkpoint, checkpoint_path, delete_with_checkpoint
from ranktrial.backends.elastic.indexing.definition import changed_settings, damage_to, search_time_settings
from ranktrial.backends.elastic.indexing.plan import INDEX_PREFIX, IndexPlan
from ranktrial.core.records import Json
from ranktrial.errors import EngineError, RanktrialError, counted, some_of
from ranktrial.runtime.cache import INDEX_LIMIT, disk_limit
from ranktrial.runtime.files import fingerprint
from ranktrial.runtime.home import alone, marked_in_use
from ranktrial.runtime.work import Progress

_BEAT_SECONDS = 5.0
STALE_SECONDS = 30.0
_SETTLE_SECONDS = 1.0
MOST_SHARDS = 500
"""The limit on shards is half of what a node allows, which leaves room for running jobs."""
_WRITE_BLOCK = "index.blocks.write"
_NOT_INHERITED = ("number_of_replicas", "auto_expand_replicas")
_MOST_SOURCES = 3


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
        self.write(index, stamp)
        self._cluster.client.request("DELETE", f"{path_of(index.name)}/_alias{path_of(write_alias(index.name))}")

    @contextmanager
    def held(self, index: IndexState) -> Iterator[None]:
        """Write the heartbeat while the block runs, and release the lease if the block fails."""
        stamp = (index.stamp or {}) | {"builder": self.owner}
        done = threading.Event()

        def beat() -> None:
            while not done.wait(_BEAT_SECONDS):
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


@dataclass(frozen=True)
class LocalIndex:
    name: str
    corpus: str | None
    size_bytes: int
    shards: int
    family: str | None
    files_of: str
    """An id that an index shares with its clones, since they share their files on disk."""
    last_use: float
    """The time of its last use, or 0 if none was recorded."""
    is_evictable: bool
    """Whether it may be evicted, which is so only if a job built and named it and no user gave it an alias."""


def index_in_use(home: Path, name: str) -> AbstractContextManager[None]:
    """Return a context in which the index is safe from eviction, and which records its use."""
    return marked_in_use(_use_lock(home, name)) if name.startswith(INDEX_PREFIX) else nullcontext()


def _use_lock(home: Path, name: str) -> Path:
    return home / "locks" / f"{fingerprint(name)[:16]}.use"


def local_indexes(cluster: Cluster, home: Path) -> list[LocalIndex]:
    """Return all of the cluster's indexes, the least recently used first."""
    stamps, aliases, held = cluster.stamps("*"), cluster.aliases(), []
    for name, (size, shards) in cluster.sizes().items():
        stamp, last_use = stamps.get(name, {}), 0.0
        with suppress(OSError):
            last_use = _use_lock(home, name).stat().st_mtime
        named_by_a_job = name == INDEX_PREFIX + str(stamp.get("fingerprint"))[:16]
        is_evictable = named_by_a_job and set(aliases.get(name, ())) <= {write_alias(name)}
        files_of = stamp.get("files_of") or stamp.get("build") or name
        held.append(
            LocalIndex(name, stamp.get("corpus"), size, shards, stamp.get("family"), files_of, last_use, is_evictable)
        )
    return sorted(held, key=lambda index: (index.last_use, index.name))


def bytes_on_disk(indexes: list[LocalIndex]) -> int:
    """Return the total size of the indexes, counting only the largest of those that share their files."""
    largest: dict[str, int] = {}
    for index in indexes:
        largest[index.files_of] = max(index.size_bytes, largest.get(index.files_of, 0))
    return sum(largest.values())


def evict_indexes(cluster: Cluster, home: Path, progress: Progress, family: str, started: float) -> None:
    """Delete the local engine's least recently used indexes until the rest are within the limits.

    Those that the command has used since it `started`, or may clone, are deleted only to free shards.
    """
    limit, held, removed = disk_limit(INDEX_LIMIT), local_indexes(cluster, home), []
    for index in [index for index in held if index.is_evictable]:
        is_large = bytes_on_disk([one for one in held if one.is_evictable]) > limit
        is_crowded = sum(one.shards for one in held) >= MOST_SHARDS
        if not (is_large or is_crowded):
            break
        if not is_crowded and (index.family == family or index.last_use >= started):
            continue
        with alone(_use_lock(home, index.name)) as is_unused:
            if not is_unused:
                continue
            for state in cluster.describe(index.name):
                delete_with_checkpoint(cluster, home, state)
                held.remove(index)
                removed.append(index.name)
    if removed:
        progress.note(
            f"Removed {counted(len(removed), 'index', 'indexes')} that went unused the longest "
            f"({some_of(removed, 3)}), to keep within {INDEX_LIMIT} and {MOST_SHARDS} shards."
        )


class IndexCloner:
    """A maker of a planned index by cloning one of its family. If cloning fails, the index is built as usual.

    Cloning pays: a sweep over search-time settings, such as k1 and b, indexes its corpus only once. The caller holds
    the family's lock, so no other job on this machine lifts a write block that this one has set.
    """

    def __init__(self, cluster: Cluster, plan: IndexPlan, home: Path, lease: Lease) -> None:
        self._cluster, self._plan, self._home, self._lease = cluster, plan, home, lease
        self._spare = f"{plan.name}-spare-{fingerprint(plan.name)[:12]}"  # No user would choose this name.

    def clone(self) -> bool:
        """Try to clone an index of the same family, and return whether the planned index now exists."""
        if self._cluster.info.serverless:
            return False
        stamps = self._cluster.stamps(f"{INDEX_PREFIX}*,{self._spare}*")
        sources = [name for name, stamp in stamps.items() if self._is_in_family(stamp)]
        cloned = any(self._copy(source, self._plan.name) for source in sources[:_MOST_SOURCES])
        if self._spare in stamps:
            self._remove(self._spare)
        return cloned

    def set_aside(self, index: IndexState) -> None:
        """Keep a spare copy to clone from, before an index gives up its index.name to the planned one."""
        if self._is_in_family(index.stamp or {}) and not self._cluster.info.serverless:
            self._remove(self._spare)
            self._copy(index.name, self._spare)

    def _is_in_family(self, stamp: Json) -> bool:
        return bool(stamp.get("complete") and stamp.get("family") == self._plan.family)

    def _copy(self, source_name: str, name: str) -> bool:
        """Clone an index under a new name, and return whether that worked. An unfinished clone is removed."""
        try:
            with index_in_use(self._home, source_name), suppress(EngineError):
                for source in filter(self._can_be_cloned, self._cluster.describe(source_name)):
                    with self._writes_blocked(source):
                        path = f"{path_of(source.name)}/_clone{path_of(name)}"
                        self._cluster.client.call("POST", path, self._body(name), doing="clone an index")
                    return self._finish(source, name)
        finally:
            self._remove(name, only_unfinished=True)
        return False

    def _can_be_cloned(self, source: IndexState) -> bool:
        """Return whether an index is intact and suits the plan. A clone can change a setting, but not remove one."""
        stamp, planned = source.stamp or {}, self._plan.definition
        known = {*planned.settings, *stamp.get("unplanned", ())}
        has_no_others = known.issuperset(search_time_settings(source.settings, planned.mappings))
        return self._is_in_family(stamp) and has_no_others and not damage_to(self._cluster, source, planned)

    @contextmanager
    def _writes_blocked(self, source: IndexState) -> Iterator[None]:
        path, client = f"{path_of(source.name)}/_settings", self._cluster.client
        try:
            client.call("PUT", path, {_WRITE_BLOCK: True}, doing="block writes to an index")
            yield
        finally:
            client.request("PUT", path, {_WRITE_BLOCK: None})

    def _body(self, name: str) -> Json:
        planned = self._plan.definition.settings
        settings = search_time_settings(planned, self._plan.definition.mappings)
        settings |= {key: planned[key] for key in _NOT_INHERITED if key in planned}
        prefixed = {f"index.{key}": value for key, value in settings.items()}
        return {"settings": {**prefixed, _WRITE_BLOCK: None}, "aliases": {write_alias(name): {}}}

    def _finish(self, source: IndexState, name: str) -> bool:
        """Check a clone against the plan, give it its own stamp and checkpoint, and return whether it is usable."""
        cluster, plan, inherited = self._cluster, self._plan, source.stamp or {}
        cluster.await_copies(name)
        stamp = inherited | {"index": name, "fingerprint": plan.fingerprint, "build": secrets.token_hex(8)}
        stamp["files_of"] = inherited.get("files_of", inherited["build"])
        for clone in cluster.describe(name):
            finished = replace(clone, mappings=clone.mappings | {"_meta": stamped(clone.mappings, stamp)})
            if changed_settings(finished, plan.definition) or damage_to(cluster, finished, plan.definition):
                return False
            if log := Checkpoint.read(checkpoint_path(self._home, source)):  # It names the rejected documents.
                log = replace(log, index_name=name, index_uuid=finished.identity, fingerprint=plan.fingerprint)
                log.write(checkpoint_path(self._home, finished))
            self._lease.finish(clone, stamp)
            return True
        return False

    def _remove(self, name: str, only_unfinished: bool = False) -> None:
        for index in self._cluster.describe(name, needed=False):
            if index.name == name and index.stamp and not (only_unfinished and index.stamp["fingerprint"]):
                delete_with_checkpoint(self._cluster, self._home, index)
