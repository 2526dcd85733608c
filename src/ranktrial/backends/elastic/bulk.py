"""Send documents so that each is stored once or named as rejected."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple
from urllib.parse import quote

import msgspec

from ranktrial.backends.elastic.client import Client, TooMuchAtOnce, is_blocked, reason_of
from ranktrial.backends.elastic.cluster import path_of
from ranktrial.errors import EngineError
from ranktrial.runtime.retries import TryAgain, is_passing, retried

_STORED = (201, 409)
"""Created now, or by an earlier try."""


class IndexGone(EngineError):
    """The index was deleted, or finished by another job, while this one wrote to it."""


class BulkItem(NamedTuple):
    name: str
    """What to call it in a message."""
    lines: bytes


def bulk_item(name: str, engine_id: str, source: bytes) -> BulkItem:
    """`create` makes a re-sent document a no-op. A replaced copy would change every score."""
    return BulkItem(name, b'{"create":{"_id":%b}}\n%b\n' % (msgspec.json.encode(engine_id), source))


@dataclass
class BulkOutcome:
    rejected: dict[str, str] = field(default_factory=dict)
    dropped: list[str] = field(default_factory=list)
    """By the ingest pipeline, on purpose."""


class _Item(msgspec.Struct, gc=False):
    status: int
    error: Any = None


class _Wrapped(msgspec.Struct, gc=False):
    create: _Item


class _Reply(msgspec.Struct):
    items: list[_Wrapped]


class BulkWriter:
    def __init__(self, client: Client, target: str, pipeline: str | None, through_alias: bool) -> None:
        self._client = client
        self._target = target
        self._path = f"{path_of(target)}/_bulk?filter_path=items.*.status,items.*.error"
        self._path += "&timeout=10s"  # A lost shard is then reported as such, before the request times out.
        # Without this, a bulk to a deleted index quietly creates one with guessed mappings.
        self._path += "&require_alias=true" if through_alias else ""
        self._path += f"&pipeline={quote(pipeline, safe='')}" if pipeline else ""

    def send(self, documents: Sequence[BulkItem]) -> BulkOutcome:
        outcome, waiting = BulkOutcome(), documents

        def attempt(failures: int) -> BulkOutcome:
            nonlocal waiting
            again = self._turned_away(waiting, outcome)
            if not again:
                return outcome
            progressed, waiting = len(again) < len(waiting), [document for document, _ in again]
            error = EngineError(
                f"The cluster still cannot take document '{waiting[0].name}': {reason_of(again[0][1].error)}. "
                "Once it is well the same command resumes; replicas let a job outlive a node."
            )
            raise TryAgain(error, progressed=progressed)

        return retried(attempt, self._client.patience)

    def _turned_away(self, documents: Sequence[BulkItem], outcome: BulkOutcome) -> list[tuple[BulkItem, _Item]]:
        """Sends them once, in halves if need be, and gives those that are worth sending again."""
        try:
            items = self._items(documents)
        except TooMuchAtOnce as error:
            if half := len(documents) // 2:
                return self._turned_away(documents[:half], outcome) + self._turned_away(documents[half:], outcome)
            outcome.rejected[documents[0].name] = str(error)
            return []
        unstored = [(d, item) for d, item in zip(documents, items, strict=True) if item.status not in _STORED]
        return [(document, item) for document, item in unstored if not self._settled(document.name, item, outcome)]

    def _items(self, documents: Sequence[BulkItem]) -> list[_Item]:
        body = b"".join([document.lines for document in documents])
        reply = self._client.request("POST", self._path, body, divisible=len(documents) > 1)
        if not reply.ok:
            raise self._client.refusal(reply, "index documents")
        try:
            items = [wrapped.create for wrapped in msgspec.json.decode(reply.data, type=_Reply).items]
        except msgspec.DecodeError:
            items = []
        if len(items) != len(documents):
            raise EngineError(f"The reply to a bulk of {len(documents)} lists {len(items)}. Does a proxy alter it?")
        return items

    def _settled(self, name: str, item: _Item, outcome: BulkOutcome) -> bool:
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
        elif is_passing(item.status) and not reason.startswith("fail_processor"):
            return False
        else:
            outcome.rejected[name] = reason
        return True
