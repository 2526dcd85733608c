"""Searches sent in batches through _msearch. Each is answered in full, or the job stops and names it."""

import threading
from collections.abc import Sequence
from typing import Any

import msgspec

from ranktrial.backends.elastic.client import Client, Reply, TooMuchAtOnce, reason_of
from ranktrial.backends.elastic.cluster import path_of
from ranktrial.backends.elastic.plugins import plugin_advice
from ranktrial.core.records import Json, entries_ending
from ranktrial.errors import EngineError, shorten
from ranktrial.runtime.retries import TryAgain, is_transient, retried

# Without responses.status, the filter would drop an empty response and shift those after it.
_REPLY_FILTER = ",".join(
    f"responses.{key}"
    for key in (
        "status", "error", "took", "timed_out", "_shards", "_clusters.skipped", "hits.total.value",
        "hits.hits._score", "hits.hits._id", "hits.hits.fields", "hits.hits.sort", "hits.hits._seq_no",
    )
)  # fmt: skip
WITH_NUMBERS: Json = {"seq_no_primary_term": True}
"""The part of a body that asks for each hit's sequence number."""
_URL_PARAMETERS = ("search_type", "preference", "routing")
_CAUSED_BY_ONE_SEARCH = (200, 400, 500)
"""The statuses with which one bad search can fail a whole batch."""
_NODE_ERRORS = ("node_", "connect_", "no_shard", "shard_not", "unavailable_shards", "already_closed", "transport_")


class FailedSearch(EngineError):
    """The engine answered, but not this search."""

    reason = ""


class RawHit(msgspec.Struct, gc=False):
    score: float | None = msgspec.field(name="_score", default=None)
    id: str | None = msgspec.field(name="_id", default=None)
    index: str = msgspec.field(name="_index", default="")
    source: Json | None = msgspec.field(name="_source", default=None)
    fields: dict[str, list[Any]] | None = None
    sort: list[Any] | None = None
    number: int | None = msgspec.field(name="_seq_no", default=None)
    routing: str | None = msgspec.field(name="_routing", default=None)
    explanation: Json | None = msgspec.field(name="_explanation", default=None)
    matched_queries: list[str] | None = None


class _Total(msgspec.Struct):
    value: int = 0


class _Hits(msgspec.Struct):
    hits: list[RawHit] = []
    total: _Total | None = None


class Response(msgspec.Struct):
    """The engine's response to one search of a batch."""

    status: int = 200
    error: Any = None
    took: float = 0
    timed_out: bool = False
    shards: Json = msgspec.field(name="_shards", default_factory=dict)
    clusters: Json = msgspec.field(name="_clusters", default_factory=dict)
    hits: _Hits = msgspec.field(default_factory=_Hits)

    def failure(self) -> str | None:
        """Return why the search failed or gave partial results, or None if it is complete."""
        if self.error is not None or self.status >= 300:
            return reason_of(self.error) or f"status {self.status}"
        if self.timed_out:
            return "it timed out, with partial results"
        if self.clusters.get("skipped"):
            return "a remote cluster was skipped"
        if self.shards.get("failed") or self.shards.get("successful", 0) < self.shards.get("total", 0):
            causes = [reason_of(failure.get("reason")) for failure in self.shards.get("failures", [])]
            answered = f"only {self.shards.get('successful')} of {self.shards.get('total')} shards answered"
            return f"{answered} ({causes[0]})" if causes else answered
        return None


class _Reply(msgspec.Struct):
    responses: list[Response]


class MultiSearch:
    """A sender of batches of searches to one index.

    `global_statistics` scores with the term statistics of all shards. `hit_keys` names what to return of each hit
    beside its score, id, fields and sort values. `verbatim` leaves the search type and preference to the body.
    """

    def __init__(
        self, client: Client, index: str, global_statistics: bool, hit_keys: Sequence[str], verbatim: bool = False
    ) -> None:
        self._verbatim = verbatim
        self._client = client
        self._slots = threading.Semaphore(client.concurrency)
        self._fatal_outcome: Reply | EngineError | None = None
        self._global_statistics = global_statistics
        kept = ",".join([_REPLY_FILTER, *(f"responses.hits.hits.{key}" for key in hit_keys)])
        # One search at a time in each batch makes cluster.concurrency the true bound on the load.
        self._path = f"{path_of(index)}/_msearch?max_concurrent_searches=1"
        self._filtered_path = f"{self._path}&filter_path={kept}"

    def search(self, named_bodies: Sequence[tuple[str, Json]]) -> list[Response]:
        """Return a response for each body, retrying those that fail for a transient reason.

        Each body comes with a name, such as "query 'q1'", for the error message.
        """
        answered: dict[int, Response] = {}

        def attempt(failures: int) -> list[Response]:
            waiting = [position for position in range(len(named_bodies)) if position not in answered]
            failed = []
            responses = self._send([named_bodies[position] for position in waiting])
            for position, response in zip(waiting, responses, strict=True):
                failure = response.failure()
                if failure is None:
                    answered[position] = response
                elif response.status == 200 or is_transient(response.status):
                    failed.append((position, response, failure))
                else:
                    raise _search_error(named_bodies[position][0], failure)
            if not failed:
                return [answered[position] for position in range(len(named_bodies))]
            position, response, failure = failed[0]
            persistent = response.status in (200, 500) and not any(word in failure for word in _NODE_ERRORS)
            error = _search_error(named_bodies[position][0], failure)
            raise TryAgain(error, persistent, progressed=len(failed) < len(waiting))

        return retried(attempt, self._client.patience)

    def hits(self, name: str, body: Json) -> list[RawHit]:
        return self.search([(name, body)])[0].hits.hits

    def _lines_of(self, body: Json) -> bytes:
        """Return a search's header and body as NDJSON. What production puts in the URL moves to the header."""
        header: Json = {"allow_partial_search_results": False}
        if not self._verbatim:
            header["preference"] = "ranktrial"
            if self._global_statistics and not is_hybrid(body):  # Under DFS a hybrid is refused or not normalised.
                header["search_type"] = "dfs_query_then_fetch"
        header |= {key: body[key] for key in _URL_PARAMETERS if key in body}
        rest = {key: value for key, value in body.items() if key not in _URL_PARAMETERS}
        return msgspec.json.Encoder().encode_lines([header, rest])

    def _request(self, path: str, lines: bytes) -> Reply:
        """Send a batch when a slot is free.

        Once one batch has given up on the cluster, the others end in the same way and do not retry for as long again.
        """
        with self._slots:
            fatal = self._fatal_outcome  # It is read once, since another thread may set it at any moment.
            if isinstance(fatal, EngineError):
                raise fatal
            if fatal is not None:
                return fatal
            try:
                reply = self._client.request("POST", path, lines, divisible=True)
            except EngineError as error:
                if not isinstance(error, TooMuchAtOnce):
                    self._fatal_outcome = error
                raise
            if not reply.ok and reply.status not in _CAUSED_BY_ONE_SEARCH:
                self._fatal_outcome = reply
            return reply

    def _send(self, named_bodies: Sequence[tuple[str, Json]]) -> list[Response]:
        """Send the searches once, splitting a batch that is too large or that one bad search may have failed."""
        lines = b"".join(self._lines_of(body) for _, body in named_bodies)
        # When hits hold only sequence numbers, filtering the reply takes the engine longer than sending it all.
        only_numbers = all(WITH_NUMBERS.items() <= body.items() for _, body in named_bodies)
        try:
            reply = self._request(self._path if only_numbers else self._filtered_path, lines)
            failure = "" if reply.ok else reply.reason()
        except TooMuchAtOnce as error:
            reply, failure = None, str(error)
        if reply is not None and reply.ok:
            try:
                responses = msgspec.json.decode(reply.data, type=_Reply).responses
            except msgspec.DecodeError:
                responses = []
            if len(responses) == len(named_bodies):
                return responses
            failure = f"the reply holds {len(responses)} answers to {len(named_bodies)} searches"
        # One search that cannot be parsed fails its whole batch. Halving finds it.
        if len(named_bodies) == 1 or (reply is not None and reply.status not in _CAUSED_BY_ONE_SEARCH):
            raise _search_error(named_bodies[0][0], failure)
        half = len(named_bodies) // 2
        return self._send(named_bodies[:half]) + self._send(named_bodies[half:])


def is_hybrid(body: Json) -> bool:
    """Return whether the body holds OpenSearch's hybrid query."""
    return any(
        key == "hybrid" and isinstance(value, dict) and "queries" in value
        for key, value in entries_ending(body, "hybrid")
    )


def _search_error(name: str, failure: str) -> FailedSearch:
    fix = plugin_advice(failure) or "Fix the query, the template or the cluster; 'ranktrial check' shows a request."
    error = FailedSearch(f"The engine failed {name}: {shorten(failure, 400)}.\nNothing was scored. {fix}")
    error.reason = shorten(failure, 200)
    return error
