"""Cloning of an index that stores the same data as the planned one."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from ranktrial.backends.elastic.cluster import Cluster, path_of
from ranktrial.backends.elastic.index_state import IndexState, stamped, write_alias
from ranktrial.backends.elastic.indexing.checkpoint import Checkpoint, checkpoint_path, delete_with_checkpoint
from ranktrial.backends.elastic.indexing.drift import changed_settings, damage_to
from ranktrial.backends.elastic.indexing.eviction import index_in_use
from ranktrial.backends.elastic.indexing.lease import Lease
from ranktrial.backends.elastic.indexing.plan import INDEX_PREFIX, IndexPlan
from ranktrial.backends.elastic.indexing.search_time import search_time_settings
from ranktrial.core.records import Json
from ranktrial.errors import EngineError
from ranktrial.runtime.fingerprint import fingerprint

_WRITE_BLOCK = "index.blocks.write"
_NOT_INHERITED = ("number_of_replicas", "auto_expand_replicas")
_MOST_SOURCES = 3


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
