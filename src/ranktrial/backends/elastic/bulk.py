"""Bulk writes, in which each document is either stored once or reported as rejected."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple
from urllib.parse import quote

import msgspec

from ranktrial.backends.elastic.client import Client, TooMuchAtOnce, is_blocked, reason_of
from ranktrial.backends.elastic.cluster import path_of
from ranktrial.errors import EngineError
from ranktrial.runtime.retries import TryAgain, is_transient, retried

_STORED = (201, 409)
"""The statuses of a document that was created now, or by an earlier try."""


class IndexGone(EngineError):
    """An index that was deleted, or finished by another job, while this job wrote to it."""


class BulkItem(NamedTuple):
    """One document as the two lines of a bulk request."""

    name: str
    """The document's name in messages."""
    lines: bytes


def bulk_item(name: str, engine_id: str, source: bytes) -> BulkItem:
    """Return the lines that create a document.

    With `create`, sending a document twice does nothing. Replacing it would leave a deleted copy, which changes every
    score.
    """
    return BulkItem(name, b'{"create":{"_id":%b}}\n%b\n' % (msgspec.json.encode(engine_id), source))


@dataclass
class BulkOutcome:
    """The documents of a bulk that were not stored."""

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
    """A writer of documents to one index."""

    def __init__(self, client: Client, target: str, pipeline: str | None, through_alias: bool) -> None:
        self._client = client
        self._target = target
        self._path = f"{path_of(target)}/_bulk?filter_path=items.*.status,items.*.error"
        self._path += "&timeout=10s"  # A lost shard is then reported as such, before the request times out.
        if through_alias:  # Otherwise a bulk to a deleted index silently creates one with guessed mappings.
            self._path += "&require_alias=true"
        if pipeline:
            self._path += f"&pipeline={quote(pipeline, safe='')}"

    def send(self, documents: Sequence[BulkItem]) -> BulkOutcome:
        """Store the documents, retrying those that fail for a transient reason, and return those not stored."""
        outcome, waiting = BulkOutcome(), documents

        def attempt(failures: int) -> BulkOutcome:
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

    def _send_once(self, documents: Sequence[BulkItem], outcome: BulkOutcome) -> list[tuple[BulkItem, _ItemResult]]:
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
            if item.status not in _STORED and not self._record_if_final(document.name, item, outcome):
                to_retry.append((document, item))
        return to_retry

    def _request(self, documents: Sequence[BulkItem]) -> list[_ItemResult]:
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

    def _record_if_final(self, name: str, item: _ItemResult, outcome: BulkOutcome) -> bool:
        """Record a document as dropped or rejected and return True, or return False if a retry may store it."""
        reason = reason_of(item.error)
        if item.status == 200:
            outcome.dropped.append(name)
        elif is_blocked(reason) or "No space left" in reason:
            raise EngineError(
                f"The cluster blocks writes: {reason}. Free disk space or lift the block; the same command resumes."
            )
        elif item.status == 404:
            raise IndexGone(f"'{self._target}' vanished while it was being written: {reason}.")
        elif item.status == 403:
            raise EngineError(f"The login may not write to '{self._target}': {reason}. Give it that right.")
        elif is_transient(item.status) and not reason.startswith("fail_processor"):
            return False
        else:
            outcome.rejected[name] = reason
        return True
