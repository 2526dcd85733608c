"""An HTTP client that sends raw JSON, which Elasticsearch 8 and 9 and OpenSearch all accept."""

import base64
import hashlib
import re
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar
from urllib.parse import parse_qsl

import elastic_transport as transport
import msgspec
from elastic_transport import NodeConfig, Urllib3HttpNode
from elastic_transport.client_utils import parse_cloud_id, url_to_node_config

from ranktrial.errors import EngineError, InputError, shorten
from ranktrial.runtime.http_client import bound_replies
from ranktrial.runtime.retries import TryAgain, is_transient, retried, retry_for_status
from ranktrial.runtime.work import Progress

T = TypeVar("T")
_FIRST_CONTACT_SECONDS = 10
_TRIES_BEFORE_CONTACT = 2
_SURROGATE_ESCAPE = re.compile(rb"\\\\|\\ud[89ab]..\\ud[c-f]..|(\\ud[89a-f]..)", re.IGNORECASE)
_CLIENT_CERTIFICATE_ERROR = re.compile(
    "ALERT_(CERTIFICATE|BAD_CERTIFICATE|UNKNOWN_CA|HANDSHAKE)|PEM|KEY_VALUES|private key"
)


class _TimedNode(Urllib3HttpNode):
    """A node whose timeout limits the whole reply, and not only each read from the socket."""

    def __init__(self, config: NodeConfig) -> None:
        super().__init__(config)
        bound_replies(self.pool)


class TooMuchAtOnce(EngineError):
    """A request that was too large or too slow, where a smaller one may succeed."""


@dataclass(frozen=True)
class Login:
    username: str | None = None
    password: str | None = field(default=None, repr=False)
    api_key: str | None = field(default=None, repr=False)

    def headers(self) -> dict[str, str]:
        if self.api_key is not None:
            encoded = _base64(self.api_key) if ":" in self.api_key else self.api_key
            return {"authorization": f"ApiKey {encoded}"}
        if self.password is None:
            return {}
        return {"authorization": "Basic " + _base64(f"{self.username}:{self.password}")}


def _base64(text: str) -> str:
    return base64.b64encode(text.encode()).decode()


def cloud_url(cloud_id: str) -> str:
    try:
        address = parse_cloud_id(cloud_id).es_address
    except ValueError:
        address = None
    if address is None:
        raise InputError("cluster.cloud_id is not a Cloud ID. Copy it whole from the deployment's page.")
    return f"https://{address[0]}:{address[1]}"


def node_pool(
    urls: Sequence[str],
    connections: int,
    ca_certs: str | None = None,
    verify_certs: bool = True,
    client_cert: str | None = None,
    client_key: str | None = None,
) -> transport.NodePool:
    """Return the pool of these nodes. A login in a URL becomes a header, so no message can show it."""
    try:
        nodes = [url_to_node_config(url.rstrip("/"), use_default_ports_for_scheme=True) for url in urls]
        tls = {"ca_certs": ca_certs if verify_certs else None, "verify_certs": verify_certs}
        tls |= {"client_cert": client_cert, "client_key": client_key}
        nodes = [n.replace(connections_per_node=connections + 2, **(tls if n.scheme == "https" else {})) for n in nodes]
        return transport.NodePool(nodes, node_class=_TimedNode, randomize_nodes=False)
    except (ValueError, OSError) as error:
        raise InputError(f"cluster.url, ca_certs, client_cert or client_key is not usable: {error}") from None


@dataclass(frozen=True)
class Reply:
    status: int
    data: bytes
    is_elastic: bool
    """Whether it has the header by which Elasticsearch identifies itself."""
    origin: str
    """The URL of the node that sent it."""

    @property
    def ok(self) -> bool:
        return self.status < 300

    def json(self) -> Any:
        """Return the parsed body. A body that is not JSON is returned as the text of an error."""
        try:
            return msgspec.json.decode(self.data)
        except msgspec.DecodeError:
            return {"error": shorten(" ".join(self.data.decode(errors="replace").split()), 120)}

    def parsed(self, shape: type[T]) -> T:
        """Return the body as the given type, or raise an error that says it did not come from an engine."""
        try:
            return msgspec.json.decode(self.data, type=shape)
        except msgspec.DecodeError:
            raise self.not_from_an_engine() from None

    def not_from_an_engine(self) -> EngineError:
        start = shorten(" ".join(self.data[:2000].decode(errors="replace").split()), 80)
        return EngineError(
            f"{self.origin} does not answer like Elasticsearch or OpenSearch (HTTP {self.status}): {start!r}. "
            "Check cluster.url, and any proxy or login page before the cluster."
        )

    def reason(self) -> str:
        """Return the engine's error as one line, or else the HTTP status."""
        body = self.json()
        return reason_of(body.get("error") if isinstance(body, dict) else None) or f"HTTP {self.status}"


def reason_of(error: Any) -> str:
    """Return an engine's nested error as one line, which holds its first and its deepest cause."""
    if not isinstance(error, dict):
        return str(error or "")
    causes = [error]
    if error.get("type") == "search_phase_execution_exception" and error.get("failed_shards"):
        causes = [error["failed_shards"][0].get("reason") or error]
    while isinstance(causes[-1].get("caused_by"), dict):
        causes.append(causes[-1]["caused_by"])
    texts = dict.fromkeys(shorten(str(c.get("reason") or ""), 220) for c in (causes[0], causes[-1]))
    return " ".join(f"{causes[0].get('type')}: {'; '.join(filter(None, texts))}".split())


def is_blocked(reason: str) -> bool:
    """Return whether an error is a block, as for a full disk. Its status may be 429, but waiting will not fix it."""
    return "cluster_block_exception" in reason and "SERVICE_UNAVAILABLE" not in reason


class Client:
    """A client that retries transient failures. Every request that ranktrial makes is safe to send twice.

    `patience` is how many seconds it retries for. `revive` starts the local engine again and returns its URL. `sign`
    returns the headers that sign a request.
    """

    def __init__(
        self,
        pool: transport.NodePool,
        headers: Mapping[str, str],
        progress: Progress,
        *,
        timeout: float = 60,
        patience: float = 90,
        concurrency: int = 4,
        revive: Callable[[], str] | None = None,
        sign: Callable[[str, str, bytes | None], Mapping[str, str]] | None = None,
    ) -> None:
        self.patience = patience
        self.concurrency = concurrency
        self._pool = pool
        self._headers = {name.lower(): value for name, value in headers.items()} | {"accept": "application/json"}
        self._progress = progress
        self._timeout = timeout
        self._revive = revive
        self._sign = sign
        self._reached = self._closed = False
        self._last_reply = time.monotonic()

    @property
    def url(self) -> str:
        return ", ".join(node.base_url for node in self._pool.all())

    def close(self) -> None:
        self._closed = True
        for node in self._pool.all():
            node.close()

    def call(self, method: str, path: str, body: Any = None, *, doing: str, allowed: Collection[int] = ()) -> Reply:
        """Send a request, and raise if it fails with a status that is not allowed. `doing` follows "refused to"."""
        reply = self.request(method, path, body)
        if not reply.ok and reply.status not in allowed:
            raise self.refusal(reply, doing)
        return reply

    def refusal(self, reply: Reply, doing: str) -> EngineError:
        fix = ""
        if is_blocked(reply.reason()):
            fix = " Free disk space on the cluster, or lift the block."
        elif reply.status == 403:
            fix = " Give the login that right."
        return EngineError(f"{self.url} refused to {doing} ({reply.status}): {reply.reason()}.{fix}")

    def request(
        self, method: str, path: str, body: Any = None, *, retry: bool = True, divisible: bool = False
    ) -> Reply:
        """Send a request and return its reply, which may be a refusal.

        A body of bytes is sent as NDJSON. A `divisible` request that times out raises TooMuchAtOnce and is not retried,
        so that the caller can split it.
        """
        kind = "application/x-ndjson" if isinstance(body, bytes) else "application/json"
        data = body if body is None or isinstance(body, bytes) else msgspec.json.encode(body)
        lost = False

        def attempt(failures: int) -> Reply:
            nonlocal lost
            if lost:
                self._restart_local_engine()
            node, lost = self._pool.get(), False
            timeout = self._timeout if self._reached else min(self._timeout, _FIRST_CONTACT_SECONDS)
            signature = self._sign(method, node.base_url + path, data) if self._sign else {}
            headers = transport.HttpHeaders({**self._headers, "content-type": kind, **signature})
            try:
                meta, raw = node.perform_request(method, path, data, headers, request_timeout=timeout)
            except transport.TransportError as error:
                # Splitting a request helps with a slow cluster, but not with one that has stopped answering.
                silent = time.monotonic() - self._last_reply > timeout + self.patience
                if divisible and isinstance(error, transport.ConnectionTimeout) and not silent:
                    raise TooMuchAtOnce(f"no answer within cluster.timeout, {timeout:g} s") from None
                lost = True
                raise self._connection_error(node, error, failures) from None
            self._pool.mark_live(node)
            self._reached, self._last_reply = True, time.monotonic()
            return self._checked(node, meta, raw)

        return retried(attempt, self.patience if retry else 0)

    def _restart_local_engine(self) -> None:
        """Start the local engine if it has stopped, and follow it if it comes back on another port."""
        if self._revive is None:
            return
        pool = node_pool([self._revive()], self.concurrency)
        if pool.get().base_url != self.url:
            self._pool = pool

    def _checked(self, node: transport.BaseNode, meta: transport.ApiResponseMeta, raw: bytes) -> Reply:
        """Return the reply, or raise if its login was refused, it was too large or it should be retried."""
        raw = _without_lone_surrogates(raw)
        reply = Reply(meta.status, raw, "x-elastic-product" in meta.headers, node.base_url)
        if self._sign and reply.status in (401, 403) and re.search(rb"(?i)signature|security token|credential", raw):
            raise EngineError(  # The reply is not shown, since it quotes the session's token.
                f"{node.base_url} refused the AWS signature ({reply.status}). "
                "Check cluster.aws_region, cluster.aws_service, your credentials and this machine's clock."
            )
        if reply.status == 401:
            has_login = "authorization" in self._headers or "authorization" in node.headers
            given = "the login" if has_login else "to answer without a login"
            raise EngineError(
                f"{node.base_url} refused {given} (401). "
                "Check cluster.username and cluster.password_env, or cluster.api_key_env."
            )
        if reply.status == 413:
            raise TooMuchAtOnce("it is larger than the cluster accepts (413)")
        if is_transient(reply.status) and not is_blocked(reply.reason()):
            raise retry_for_status(reply.status, meta.headers.get("retry-after"), reply)
        if reply.ok and raw[:100].lstrip()[:1] != b"{":  # It may be a proxy's temporary error page.
            raise TryAgain(reply.not_from_an_engine(), persistent=True)
        return reply

    def _connection_error(self, node: transport.BaseNode, error: transport.TransportError, failures: int) -> Exception:
        """Return the error for a request that got no reply, which is a TryAgain if a retry may help."""
        if self._closed:  # The job is over, and its other threads should not go on trying.
            return EngineError("The connection is closed.")
        cause = _cause_of(error)
        if isinstance(error, transport.TlsError) and not self._reached:
            if _CLIENT_CERTIFICATE_ERROR.search(cause):
                fix = "Check cluster.client_cert and cluster.client_key."
            elif "CERTIFICATE" in cause:
                fix = "Set cluster.ca_certs to its authority's file."
            else:
                fix = "Is it plain http?"
            return EngineError(f"TLS with {node.base_url} failed: {cause}. {fix}")
        self._pool.mark_dead(node)
        if not self._reached and not self._revive and failures >= _TRIES_BEFORE_CONTACT * len(self._pool) - 1:
            return EngineError(f"Cannot reach {self.url}: {cause}. Check cluster.url, and http against https.")
        if failures == 3:
            self._progress.note(f"No answer from {node.base_url} ({cause}). Trying for up to {self.patience:g} s.")
        return TryAgain(
            EngineError(f"Lost the connection to {self.url}: {cause}. Once it is back, run the command again.")
        )


def _without_lone_surrogates(raw: bytes) -> bytes:
    """Replace each escaped half of a surrogate pair with U+FFFD.

    The engine stores a text that was cut inside a character, and returns it as JSON that strict parsers reject.
    """
    if b"\\" not in raw or (b"\\ud" not in raw and b"\\uD" not in raw):  # One byte is much faster to find.
        return raw
    return _SURROGATE_ESCAPE.sub(lambda found: b"\\ufffd" if found[1] else found[0], raw)


def _cause_of(error: transport.TransportError) -> str:
    if isinstance(error, transport.ConnectionTimeout):
        return "timed out"
    text = str(error.errors[0] if error.errors else error.message)
    return shorten(re.sub(r"^.*\[Errno -?\d+\] | \(_ssl\.c:\d+\)", "", text), 140)


class AwsSigner:
    """A signer whose credentials come from wherever the AWS tools look, and are renewed as they expire."""

    def __init__(self, region: str, service: str) -> None:
        try:
            from botocore.exceptions import BotoCoreError
            from botocore.session import Session
        except ImportError:
            raise InputError(
                "cluster.aws_region needs ranktrial's extra 'aws': pip install \".[aws]\" in its checkout."
            ) from None
        try:
            self._credentials = Session().get_credentials()
        except BotoCoreError as error:
            raise InputError(f"cluster.aws_region: {shorten(str(error), 200)}. Fix your AWS config.") from None
        if self._credentials is None:
            raise InputError(
                "cluster.aws_region: there are no AWS credentials. "
                "Set AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY."
            )
        self._region, self._service = region, service

    def __call__(self, method: str, url: str, body: bytes | None) -> dict[str, str]:
        from botocore.auth import SigV4Auth
        from botocore.awsrequest import AWSRequest
        from botocore.exceptions import BotoCoreError, ClientError

        base, _, query = url.partition("?")
        headers = {"x-amz-content-sha256": hashlib.sha256(body or b"").hexdigest()}  # Serverless requires it.
        # The query string is passed as params, so that * and commas are encoded as AWS encodes them to check it.
        request = AWSRequest(method, base, headers, body, dict(parse_qsl(query, keep_blank_values=True)))
        try:
            SigV4Auth(self._credentials.get_frozen_credentials(), self._service, self._region).add_auth(request)
        except (BotoCoreError, ClientError) as error:
            raise EngineError(f"Cannot renew the AWS credentials: {shorten(str(error), 200)}. Log in again.") from None
        return {name.lower(): value for name, value in request.headers.items()}
