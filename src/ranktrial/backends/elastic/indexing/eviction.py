"""Eviction, which keeps the local engine's indexes within their limits."""

from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path

from ranktrial.backends.elastic.cluster import Cluster
from ranktrial.backends.elastic.index_state import write_alias
from ranktrial.backends.elastic.indexing.checkpoint import delete_with_checkpoint
from ranktrial.backends.elastic.indexing.plan import INDEX_PREFIX
from ranktrial.errors import counted, some_of
from ranktrial.runtime.disk_limits import INDEX_LIMIT, disk_limit
from ranktrial.runtime.fingerprint import fingerprint
from ranktrial.runtime.locks import alone, marked_in_use
from ranktrial.runtime.progress import Progress

MOST_SHARDS = 500
"""The limit on shards. It is half of what a node allows, which leaves room for running jobs."""


@dataclass(frozen=True)
class LocalIndex:
    """An index on the local engine, with what eviction needs to know of it."""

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
