"""Bulk writes, in which each document is either stored once or reported as rejected, and their checkpoint."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

import msgspec

from ranktrial.backends.elastic.client import Client, TooMuchAtOnce, is_blocked, reason_of
from ranktrial.backends.elastic.cluster import Cluster, IndexState, path_of
from ranktrial.backends.elastic.indexing.corpus import Unit, encode, engine_id
from ranktrial.backends.elastic.indexing.definition import FIELD_LIMIT
from ranktrial.backends.elastic.indexing.plan import Embedding
from ranktrial.backends.elastic.plugins import plugin_advice
from ranktrial.backends.elastic.vectors import VectorField
from ranktrial.core.records import text_of
from ranktrial.errors import EngineError, counted, some_of
from ranktrial.formats.json_files import FORMAT_VERSION
from ranktrial.runtime.files import fingerprint, json_text, write_text
from ranktrial.runtime.retries import TryAgain, is_transient, retried
from ranktrial.runtime.work import Advance, batched, in_threads

BULK_DOCUMENTS = 4000
_BULK_BYTES = 1 << 20
_EMBEDDED_AT_ONCE = 256
_STORED = (201, 409)
"""The statuses of a document that was created now, or by an earlier try."""


class IndexGone(EngineError):
    """An index that was deleted, or finished by another job, while this job wrote to it."""


class _BulkItem(NamedTuple):
    name: str
    """The document's name in messages."""
    lines: bytes
    """Its two lines of a bulk request."""


@dataclass
class _BulkOutcome:
    rejected: dict[str, str] = field(default_factory=dict)
    """The engine's reason for each document that it rejected."""
    dropped: list[str] = field(default_factory=list)
    """The documents that the ingest pipeline dropped on purpose."""


class _ItemResult(msgspec.Struct, gc=False):
    status: int
    error: Any = None


class _ActionResult(msgspec.Struct, gc=False):
    create: _ItemResult


class _BulkReply(msgspec.Struct):
    items: list[_ActionResult]


class BulkWriter:
    def __init__(self, client: Client, target: str, pipeline: str | None, through_alias: bool) -> None:
        self._client = client
        self._target = target
        self._path = f"{path_of(target)}/_bulk?filter_path=items.*.status,items.*.error"
        self._path += "&timeout=10s"  # A lost shard is then reported as such, before the request times out.
        if through_alias:  # Otherwise a bulk to a deleted index silently creates one with guessed mappings.
            self._path += "&require_alias=true"
        if pipeline:
            self._path += f"&pipeline={quote(pipeline, safe='')}"

    def send(self, documents: Sequence[_BulkItem]) -> _BulkOutcome:
        """Store the documents, retrying those that fail for a transient reason, and return those not stored."""
        outcome, waiting = _BulkOutcome(), documents

        def attempt(failures: int) -> _BulkOutcome:
            nonlocal waiting
            to_retry = self._send_once(waiting, outcome)
            if not to_retry:
                return outcome
            progressed = len(to_retry) < len(waiting)
            waiting = [document for document, _ in to_retry]
            error = EngineError(
                f"The cluster still cannot take document '{waiting[0].name}': {reason_of(to_retry[0][1].error)}. "
                "Once it has recovered, the same command resumes; replicas let a job outlive a node."
            )
            raise TryAgain(error, progressed=progressed)

        return retried(attempt, self._client.patience)

    def _send_once(self, documents: Sequence[_BulkItem], outcome: _BulkOutcome) -> list[tuple[_BulkItem, _ItemResult]]:
        """Send the documents, in halves if need be, and return those that are worth sending again."""
        try:
            items = self._request(documents)
        except TooMuchAtOnce as error:
            if len(documents) > 1:
                half = len(documents) // 2
                return self._send_once(documents[:half], outcome) + self._send_once(documents[half:], outcome)
            outcome.rejected[documents[0].name] = str(error)
            return []
        to_retry = []
        for document, item in zip(documents, items, strict=True):
            if item.status in _STORED:
                continue
            reason = reason_of(item.error)
            if item.status == 200:
                outcome.dropped.append(document.name)
            elif is_blocked(reason) or "No space left" in reason:
                raise EngineError(
                    f"The cluster blocks writes: {reason}. Free disk space or lift the block; the same command resumes."
                )
            elif item.status == 404:
                raise IndexGone(f"'{self._target}' vanished while it was being written: {reason}.")
            elif item.status == 403:
                raise EngineError(f"The login may not write to '{self._target}': {reason}. Give it that right.")
            elif is_transient(item.status) and not reason.startswith("fail_processor"):
                to_retry.append((document, item))
            else:
                outcome.rejected[document.name] = reason
        return to_retry

    def _request(self, documents: Sequence[_BulkItem]) -> list[_ItemResult]:
        body = b"".join([document.lines for document in documents])
        reply = self._client.request("POST", self._path, body, divisible=len(documents) > 1)
        if not reply.ok:
            raise self._client.refusal(reply, "index documents")
        try:
            items = [wrapped.create for wrapped in msgspec.json.decode(reply.data, type=_BulkReply).items]
        except msgspec.DecodeError:
            items = []
        if len(items) != len(documents):
            raise EngineError(f"The reply to a bulk of {len(documents)} lists {len(items)}. Does a proxy alter it?")
        return items


@dataclass
class Checkpoint:
    """A record of how far indexing has come. It is only a hint, and is checked against the engine's count."""

    index_name: str
    index_uuid: str = ""
    fingerprint: str = ""
    processed_count: int = 0
    last_processed_id: str | None = None
    last_checkpoint_timestamp: str = ""
    rejected: dict[str, str] = field(default_factory=dict)
    dropped: list[str] = field(default_factory=list)
    format_version: int = FORMAT_VERSION

    @classmethod
    def read(cls, path: Path) -> "Checkpoint | None":
        """Return the checkpoint in a file, or None if it is missing or damaged."""
        try:
            checkpoint = msgspec.json.decode(path.read_bytes(), type=cls)
        except (OSError, ValueError):
            return None
        return checkpoint if checkpoint.processed_count >= 0 else None

    def write(self, path: Path) -> None:
        self.last_checkpoint_timestamp = datetime.now(UTC).isoformat(timespec="seconds")
        write_text(path, json_text(vars(self)))

    @property
    def stored(self) -> int:
        """Return how many documents the index should hold."""
        return self.processed_count - len(self.rejected) - len(self.dropped)


def checkpoint_path(home: Path, index: IndexState) -> Path:
    """Return the path of an index's checkpoint. It depends on the uuid, since two clusters may use one name."""
    return home / "checkpoints" / f"{index.name}-{fingerprint(index.identity)[:8]}.json"


def delete_with_checkpoint(cluster: Cluster, home: Path, index: IndexState) -> None:
    cluster.delete(index)
    checkpoint_path(home, index).unlink(missing_ok=True)


def with_vectors(units: Iterable[Unit], vectors: VectorField, embedding: Embedding) -> Iterator[Unit]:
    """Yield the units with their vectors ready to index. A model's vectors replace any that came with the data."""
    for batch in batched(units, _EMBEDDED_AT_ONCE):
        holders = [(unit, holder) for unit in batch for holder in unit.holders()]
        if embedding.embedder is not None:
            texts = [text_of(unit.source | holder, embedding.fields) for unit, holder in holders]
            computed = iter(embedding.embedder.documents([text for text in texts if text]))
            for (_, holder), text in zip(holders, texts, strict=True):
                holder["vector"] = next(computed) if text else None
        for _, holder in holders:
            vector = holder.pop("vector", None)
            if vector is not None:
                holder["vector"] = vectors.stored(vector)
        yield from batch


def bulks(units: Iterable[Unit]) -> Iterator[list[_BulkItem]]:
    bulk: list[_BulkItem] = []
    size = 0
    for name, source in units:
        # With `create`, a second try does nothing. A replaced document leaves a deleted copy, which changes scores.
        bulk.append(_BulkItem(name, b'{"create":{"_id":%b}}\n%b\n' % (encode(engine_id(name)), encode(source))))
        size += len(bulk[-1].lines)
        if size >= _BULK_BYTES or len(bulk) >= BULK_DOCUMENTS:
            yield bulk
            bulk, size = [], 0
    if bulk:
        yield bulk


def feed(
    units: Iterable[Unit],
    writer: BulkWriter,
    checkpoint: Checkpoint,
    log: Path,
    advance: Advance,
    *,
    concurrency: int,
    max_rejected: int = 0,
) -> None:
    """Send the units in parallel bulks, and move the checkpoint only past those that the engine has acknowledged."""

    def send(bulk: list[_BulkItem]) -> tuple[int, str, _BulkOutcome]:
        return len(bulk), bulk[-1].name, writer.send(bulk)

    for sent, last_name, outcome in in_threads(send, bulks(units), concurrency):
        check_rejected(checkpoint.rejected | outcome.rejected, max_rejected)
        checkpoint.processed_count += sent
        checkpoint.last_processed_id = last_name
        checkpoint.rejected |= outcome.rejected
        checkpoint.dropped += outcome.dropped
        checkpoint.write(log)
        advance(sent)


def check_rejected(rejected: dict[str, str], allowed: int, total: int | None = None) -> None:
    """Raise if too many documents were rejected. `total` is their number if `rejected` lists only some."""
    count = total or len(rejected)
    if count > allowed:
        first = next(iter(rejected.values()))
        fix = plugin_advice(first) or "Fix them or the mapping, or allow it with index.max_rejected."
        if "Limit of total fields" in first:
            fix = f"Raise the limit, as with ++index.settings.{FIELD_LIMIT}=20000."
        raise EngineError(
            f"The engine rejected {counted(count, 'document')} ({some_of(rejected, 10)}). The first: {first}.\n{fix}"
        )
