"""The builder that reuses, resumes, clones or builds a planned index."""

import secrets
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from filelock import FileLock, Timeout

from ranktrial.backends.elastic.client import Client, TooMuchAtOnce
from ranktrial.backends.elastic.cluster import Cluster, IndexState, path_of, write_alias
from ranktrial.backends.elastic.indexing import bulk
from ranktrial.backends.elastic.indexing.bulk import Checkpoint, IndexGone, checkpoint_path, delete_with_checkpoint
from ranktrial.backends.elastic.indexing.corpus import CorpusChanged, Unit, encode
from ranktrial.backends.elastic.indexing.definition import (
    changed_settings,
    damage_to,
    mappings_fingerprint,
    unplanned_settings,
)
from ranktrial.backends.elastic.indexing.plan import INDEX_FORMAT, IndexPlan
from ranktrial.backends.elastic.indexing.sharing import IndexCloner, Lease, evict_indexes
from ranktrial.core.records import Json, as_list, entries
from ranktrial.core.warnings import warn
from ranktrial.errors import EngineError, InputError, counted, some_of
from ranktrial.runtime.files import fingerprint, make_folder
from ranktrial.runtime.work import Progress

WORTH_A_PASS = 100
"""The fewest unmapped fields for which mapping ahead is worth reading the corpus once more."""
_NEVER_STORED = b'{"index":{"_id":"fields","if_seq_no":0,"if_primary_term":%d}}\n' % 2**62
_ATTEMPTS = 3
_NAMES_IN_STAMP = 20


def _map_dynamic_fields(client: Client, plan: IndexPlan, index: IndexState) -> None:
    """Have the engine map the corpus's undeclared fields in one step, before any document is indexed.

    The engine rewrites the whole mapping for each document that brings a new field, which takes minutes for a shop with
    thousands of attributes. So it is first sent one made-up document with the first value of each such field, on a
    condition that never holds. It maps the fields by its own rules, then finds the condition false and stores nothing.
    Whatever this leaves unmapped is mapped as the documents come.

    Nothing is done if a field's first value may come from a pipeline or from another field.
    """
    copied_to = {name for key, value in entries(index.mappings) if key == "copy_to" for name in as_list(value)}
    has_pipeline = plan.pipeline or index.settings.keys() & {"default_pipeline", "final_pipeline"}
    if has_pipeline or not copied_to <= index.mappings["properties"].keys():
        return
    document = encode(_first_values(plan, _unmapped(plan, index.mappings)))
    path = f"{path_of(write_alias(index.name))}/_bulk?require_alias=true"
    with suppress(TooMuchAtOnce):
        client.request("POST", path, _NEVER_STORED + document + b"\n", divisible=True)


def _unmapped(plan: IndexPlan, mappings: Json) -> set[str]:
    """Return the corpus's unmapped fields. Dotted names are left out, since other documents may nest them."""
    if str(mappings.get("dynamic", True)).lower() != "true":
        return set()
    return {name for name in plan.survey.fields if name not in mappings["properties"] and "." not in name}


def _first_values(plan: IndexPlan, names: set[str]) -> Json:
    """Return the first value of each field. Objects are left out, since any document may add to their fields."""
    values: Json = {}
    for unit in plan.corpus_units.units(plan.survey):
        if len(values) == len(names):
            break
        for name, value in unit.source.items():
            if name in names and value not in (None, []):
                values.setdefault(name, value)
    return {name: value for name, value in values.items() if not any(entries(value))}


@dataclass(frozen=True)
class BuiltIndex:
    state: IndexState
    reused: bool
    checkpoint: Path


class _MustRebuild(Exception):
    """An index that must be built again. The message completes a sentence that starts with the index's name."""


def find_own_index(cluster: Cluster, name: str) -> IndexState | None:
    """Return the index of this name, or None if there is none. Raise if no ranktrial job built it."""
    states = cluster.describe(name)
    if states and (len(states) > 1 or states[0].name != name or "fingerprint" not in (states[0].stamp or {})):
        raise InputError(
            f"'{name}' exists and no ranktrial job built it, so it stays untouched. "
            "To evaluate it use index=existing; to build one, choose another index.name."
        )
    return states[0] if states else None


class IndexBuilder:
    """A builder of one planned index. If it can, it evicts no index that was used since the command `started`."""

    def __init__(
        self, cluster: Cluster, plan: IndexPlan, home: Path, progress: Progress, max_rejected: int, started: float
    ) -> None:
        self._cluster = cluster
        self._started = started
        self._plan = plan
        self._home = home
        self._progress = progress
        self._max_rejected = max_rejected
        self._lease = Lease(cluster, fingerprint(socket.gethostname(), str(home))[:16])
        self._cloner = IndexCloner(cluster, plan, home, self._lease)

    def ensure(self) -> BuiltIndex:
        """Return the complete index. First wait for any job that builds one of its family, which can be cloned."""
        with self._locked(self._plan.family), self._locked(self._plan.name):
            return self._ensure()

    @contextmanager
    def _locked(self, key: str) -> Iterator[None]:
        lock = FileLock(make_folder(self._home / "locks") / f"{fingerprint(key)[:16]}.lock")
        try:
            held = lock.acquire(timeout=1)
        except Timeout:
            self._progress.note(f"Waiting for another job that is building {self._plan.name}, or one like it.")
            held = lock.acquire()
        with held:
            yield

    def _ensure(self) -> BuiltIndex:
        """Take the next step that the index's state calls for, until the index is complete."""
        built, waited, attempts = False, False, 0
        while True:
            index = find_own_index(self._cluster, self._plan.name)
            stamp = (index and index.stamp) or {}
            try:
                if index is None:
                    self._evict_indexes()
                    built = not built and self._cloner.clone()
                    if built:
                        self._progress.note(f"Cloned {self._plan.name} from an index with the same documents.")
                    else:
                        self._create()
                elif not stamp["complete"] and not self._lease.is_free(stamp):
                    if not waited:
                        self._progress.note(f"Waiting for another machine that is building {index.name}.")
                    waited = True
                    time.sleep(0.5)
                elif stamp["fingerprint"] != self._plan.fingerprint:
                    self._cloner.set_aside(index)
                    raise _MustRebuild("was built from another corpus or config")
                elif changed := changed_settings(index, self._plan.definition):
                    raise _MustRebuild(f"has had its settings changed ({some_of(changed, 3)})")
                elif stamp["complete"]:
                    if damage := damage_to(self._cluster, index, self._plan.definition) or self._stale_files(stamp):
                        raise _MustRebuild(damage)
                    return self._ready(index, stamp, reused=not built)
                elif stamp.get("maps_ahead") and self._max_rejected:
                    raise _MustRebuild("may have mapped the fields of a rejected document")
                elif self._lease.claim(index):
                    self._build(index, stamp)
                    built = True
                    self._evict_indexes()
            except (_MustRebuild, IndexGone) as error:
                what = error if isinstance(error, _MustRebuild) else "vanished while it was being written"
                attempts += 1
                if attempts >= _ATTEMPTS:
                    raise EngineError(
                        f"The index {self._plan.name} {what}, again. Does something else write to it?"
                    ) from None
                self._progress.note(f"The index {self._plan.name} {what}. Building it again.")
                if index and isinstance(error, _MustRebuild):
                    delete_with_checkpoint(self._cluster, self._home, index)

    def _stale_files(self, stamp: Json) -> str | None:
        """Return why an index cannot be reused, if it read a file on the cluster before this command started."""
        if self._plan.cluster_files and stamp.get("finished", 0) < self._started:
            return f"was built with a file on the cluster that may have changed ({some_of(self._plan.cluster_files)})"
        return None

    def _evict_indexes(self) -> None:
        if self._cluster.is_local:
            evict_indexes(self._cluster, self._home, self._progress, self._plan.family, self._started)

    def _create(self) -> None:
        """Create the empty index, stamped as incomplete and with refreshes turned off."""
        plan = self._plan
        stamp = {
            "format": INDEX_FORMAT,
            "index": plan.name,
            "fingerprint": plan.fingerprint,
            "family": plan.family,
            "corpus": Path(plan.corpus_units.corpus.name).name,
            "complete": False,
            "builder": self._lease.owner,
            "build": secrets.token_hex(8),
        }
        # Mapping ahead would let a rejected document decide a field's type, and is known to work only locally.
        has_many_unmapped = len(_unmapped(plan, plan.definition.mappings)) >= WORTH_A_PASS
        if self._cluster.is_local and not self._max_rejected and has_many_unmapped:
            stamp["maps_ahead"] = True
        body = plan.definition.body(stamp)
        body["aliases"] = {write_alias(plan.name): {}}
        body["settings"]["refresh_interval"] = "-1"
        self._cluster.create(plan.name, body)
        for index in self._cluster.describe(plan.name):
            unplanned = unplanned_settings(index, plan.definition)
            if index.stamp == stamp and unplanned:
                self._lease.write(index, stamp | {"unplanned": unplanned})

    def _ready(self, index: IndexState, stamp: Json, reused: bool) -> BuiltIndex:
        """Return a complete index, and warn of the documents that it did not store."""
        bulk.check_rejected(stamp["rejected"], self._max_rejected, stamp["n_rejected"])
        log = checkpoint_path(self._home, index)
        if Checkpoint.read(log) is None:  # Another machine built the index, or the log was lost.
            done = self._plan.survey.units
            Checkpoint(index.name, index.identity, stamp["fingerprint"], done, stamp["last_id"]).write(log)
        for key, who in (("rejected", "The engine rejected"), ("dropped", "The ingest pipeline dropped")):
            if count := stamp[f"n_{key}"]:
                warn(f"{who} {counted(count, 'document')}, such as {some_of(list(stamp[key])[:5])}. See {log}.")
        return BuiltIndex(index, reused, log)

    def _build(self, index: IndexState, stamp: Json) -> None:
        """Send the documents that the index lacks, check its count, and stamp it as complete."""
        plan, cluster = self._plan, self._cluster
        fresh = Checkpoint(index.name, index.identity, plan.fingerprint)
        with self._lease.held(index):
            if not cluster.info.serverless and str(plan.definition.settings.get("number_of_replicas")) != "0":
                cluster.await_copies(index.name)
            if plan.pipeline and plan.inline_pipeline is not None:
                cluster.put_pipeline(plan.pipeline, plan.inline_pipeline)
            if stamp.get("maps_ahead"):
                with self._progress.task("Mapping the fields"), self._deleted_if_the_corpus_changed():
                    _map_dynamic_fields(cluster.client, plan, index)
            checkpoint = self._resume_point(index) or fresh
            count = self._send_documents(index, checkpoint)
            if count < checkpoint.stored and checkpoint is not fresh:
                self._progress.note("The checkpoint was ahead of the index. Sending everything again.")
                checkpoint = fresh
                count = self._send_documents(index, checkpoint)
            if count != checkpoint.stored:
                raise _MustRebuild(f"holds {counted(count, 'document')}, not {checkpoint.stored:,}")
            stats = cluster.stats(index.name)
            # A rejected document can leave a deleted copy. Any other such copy means that someone else wrote here.
            if stats and stats.deleted and not checkpoint.rejected:
                raise _MustRebuild("holds deleted copies, which change scores")
            if plan.measures_graph:
                with self._progress.task("Merging the segments"):
                    cluster.merge_segments(index.name)
                stats = cluster.stats(index.name)
            interval = {"refresh_interval": plan.definition.settings.get("refresh_interval")}
            cluster.client.call("PUT", f"{path_of(index.name)}/_settings", interval, doing="turn refresh back on")
            if not cluster.info.serverless:
                cluster.client.request("POST", f"{path_of(index.name)}/_flush")  # This makes its reported size right.
        outcome = {
            "complete": True,
            "builder": None,
            "finished": time.time(),
            "stored": count,
            "lucene_docs": stats and stats.lucene_docs,
            "deleted": stats.deleted if stats else 0,
            "writes": stats and stats.writes,
            "mappings": next(map(mappings_fingerprint, cluster.describe(index.name)), None),
            "last_id": checkpoint.last_processed_id,
            "n_rejected": len(checkpoint.rejected),
            "rejected": dict(list(checkpoint.rejected.items())[:_NAMES_IN_STAMP]),
            "n_dropped": len(checkpoint.dropped),
            "dropped": checkpoint.dropped[:_NAMES_IN_STAMP],
        }
        self._lease.finish(index, stamp | outcome)

    def _resume_point(self, index: IndexState) -> Checkpoint | None:
        log = checkpoint_path(self._home, index)
        checkpoint = Checkpoint.read(log)
        units = self._plan.survey.units
        if checkpoint and checkpoint.index_uuid == index.identity and checkpoint.processed_count <= units:
            self._progress.note(f"Resuming {index.name} after {counted(checkpoint.processed_count, 'document')}.")
            return checkpoint
        if log.exists():
            self._progress.note(f"The checkpoint {log} is damaged or stale. Sending everything again.")
        return None

    def _send_documents(self, index: IndexState, checkpoint: Checkpoint) -> int:
        """Send the documents after the checkpoint, and return how many the index then holds."""
        plan, client, allowed = self._plan, self._cluster.client, self._max_rejected
        units = self._unsent(checkpoint.processed_count)
        if plan.definition.vectors:
            units = bulk.with_vectors(units, plan.definition.vectors, plan.embedding)
        writer = bulk.BulkWriter(client, write_alias(index.name), plan.pipeline, through_alias=True)
        concurrency = 1 if plan.measures_graph else client.concurrency
        label = "Embedding and indexing" if plan.embedding.embedder else "Indexing"
        with self._progress.task(label, plan.survey.units, checkpoint.processed_count) as advance:
            log = checkpoint_path(self._home, index)
            bulk.feed(units, writer, checkpoint, log, advance, concurrency=concurrency, max_rejected=allowed)
            count = self._cluster.refreshed_count(index.name)
        if count is None:
            raise IndexGone(index.name)
        return count

    def _unsent(self, sent: int) -> Iterator[Unit]:
        with self._deleted_if_the_corpus_changed():
            yield from islice(self._plan.corpus_units.units(self._plan.survey), sent, None)

    @contextmanager
    def _deleted_if_the_corpus_changed(self) -> Iterator[None]:
        try:
            yield
        except CorpusChanged:
            if index := find_own_index(self._cluster, self._plan.name):
                delete_with_checkpoint(self._cluster, self._home, index)
            raise
