"""Requests to somebody's HTTP API, limited in concurrency, rate, time and size, and retried if a failure may pass.

A socket's timeout restarts with each byte, so it never ends a reply that drips. Deadlines cover the whole reply.
"""

import json
import os
import re
import socket
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from http.cookiejar import DefaultCookiePolicy
from typing import TYPE_CHECKING, Any, cast
from urllib.parse import quote, quote_plus, urljoin, urlsplit

import requests
import urllib3
from requests.adapters import HTTPAdapter
from urllib3 import HTTPResponse
from urllib3.connection import HTTPConnection

from ranktrial.core.records import entries
from ranktrial.errors import EngineError, shorten
from ranktrial.runtime.retries import TryAgain, is_transient, retried, retry_for_status, seconds_to_wait

if TYPE_CHECKING:
    from pyrate_limiter import Limiter

_TICK_SECONDS = 0.05
MASK = "***"
MOST_REPLY_BYTES = 200_000_000
_MOST_REDIRECTS = 5
_SHORTEST_SECRET_IN_CONTENT = 8
_TRIES_BEFORE_CONTACT = 3
_DEFAULT_HEADERS = {"user-agent": "ranktrial", "accept": "application/json", "accept-encoding": "gzip"}
_MESSAGE_KEYS = ("msg", "message", "detail", "reason", "error")
_CA_VARIABLES = ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE", "SSL_CERT_DIR")


@dataclass(eq=False)
class _Deadline:
    due: float
    hang_up: Callable[[], object]
    passed: bool = False


class _Watchdog:
    """One thread that watches all deadlines, and ends when there are none."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._watched: set[_Deadline] = set()
        self._thread: threading.Thread | None = None

    def add(self, watched: _Deadline) -> None:
        with self._lock:
            self._watched.add(watched)
            if self._thread is None or not self._thread.is_alive():
                self._thread = threading.Thread(target=self._watch, daemon=True)
                self._thread.start()

    def remove(self, watched: _Deadline) -> None:
        with self._lock:
            self._watched.discard(watched)

    def _watch(self) -> None:
        while not threading.Event().wait(_TICK_SECONDS):
            with self._lock:
                if not self._watched:
                    self._thread = None
                    return
                overdue = [watched for watched in self._watched if watched.due <= time.monotonic()]
                for watched in overdue:
                    self._watched.remove(watched)
                    watched.passed = True
                    with suppress(OSError, ValueError, RuntimeError):  # The reply ended just now.
                        watched.hang_up()


_WATCHDOG = _Watchdog()


@contextmanager
def deadline(seconds: float, hang_up: Callable[[], object]) -> Iterator[None]:
    """Raise TimeoutError if the block takes too long. Another thread calls `hang_up`, which must end its read."""
    watched = _Deadline(time.monotonic() + seconds, hang_up)
    _WATCHDOG.add(watched)
    try:
        yield
    except Exception:
        if not watched.passed:
            raise
    finally:
        _WATCHDOG.remove(watched)
    if watched.passed:
        raise TimeoutError


class _DeadlineConnection(HTTPConnection):
    def getresponse(self) -> HTTPResponse:  # type: ignore[override]
        # Shutting down the plain socket leaves the TLS state to the thread that reads.
        with deadline(cast(float, self.timeout), partial(socket.socket.shutdown, self.sock, socket.SHUT_RDWR)):
            return super().getresponse()


def bound_replies(pool: Any) -> None:
    """Make the timeout of a urllib3 pool cover all of a reply's headers, and its body too if that is preloaded."""
    connection = pool.ConnectionCls
    if not issubclass(connection, _DeadlineConnection):
        pool.ConnectionCls = type(connection.__name__, (_DeadlineConnection, connection), {})


class Unreachable(EngineError):
    """No reply came from the address."""


class TimedOut(Unreachable):
    """The server took the request, and gave no whole reply in time."""


@dataclass(frozen=True)
class HttpSettings:
    """How to reach one API, and how hard it may be pressed."""

    group: str
    """The config group that error messages name."""
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    secrets: Sequence[str] = field(default=(), repr=False)
    timeout: float = 120
    patience: float = 120
    """For how many seconds a failing request is retried."""
    concurrency: int = 4
    rate: float | None = None
    """The most requests that may start in a second."""
    ca_certs: str | None = None
    client_cert: str | None = None
    client_key: str | None = None
    retries_timeouts: bool = True


@dataclass(frozen=True)
class HttpReply:
    status: int
    content: bytes
    headers: Mapping[str, str]
    milliseconds: float
    """The time of this request and its redirects, without earlier tries or the wait for its turn."""

    @property
    def ok(self) -> bool:
        return self.status < 300

    @property
    def text(self) -> str:
        return self.content.decode(errors="replace")


class _DeadlineAdapter(HTTPAdapter):
    """An adapter whose timeout covers all of a reply's headers, however slowly they come."""

    def get_connection_with_tls_context(self, *arguments: Any, **keywords: Any) -> Any:
        pool = super().get_connection_with_tls_context(*arguments, **keywords)
        bound_replies(pool)
        return pool


class _ApiSession(requests.Session):
    """A session that keeps no cookies, never loses a query to a redirect, and sends the user's headers to one host."""

    def __init__(self, settings: HttpSettings) -> None:
        super().__init__()
        self._user_headers = settings.headers
        self._settings_by_origin: dict[tuple[str, str], Any] = {}
        self.headers.update(_DEFAULT_HEADERS)
        self.max_redirects = _MOST_REDIRECTS
        # With cookies, a query's hits could depend on the queries before it.
        self.cookies.set_policy(DefaultCookiePolicy(allowed_domains=[]))
        for scheme in ("http://", "https://"):
            self.mount(scheme, _DeadlineAdapter(pool_maxsize=settings.concurrency))

    def merge_environment_settings(self, url: Any, *settings: Any) -> Any:
        """Read the proxy settings once for each host, which is over a tenth faster at high concurrency."""
        origin = urlsplit(url)[:2]
        if origin not in self._settings_by_origin:
            self._settings_by_origin[origin] = super().merge_environment_settings(url, *settings)
        return self._settings_by_origin[origin]

    def prepare_request(self, request: requests.Request) -> requests.PreparedRequest:
        """Add the user's headers last, so that a login in .netrc does not replace theirs."""
        prepared = super().prepare_request(request)
        prepared.headers.update(self._user_headers)
        return prepared

    def get_redirect_target(self, resp: requests.Response) -> str | None:
        """Return where a reply redirects to, unless the request would lose its body or its query string."""
        target = None
        with suppress(UnicodeDecodeError):  # An address that is not UTF-8 is not followed.
            target = super().get_redirect_target(resp)
        if target is None:
            return None
        if resp.request.method == "GET":
            keeps_query = _query_of(urljoin(resp.url, target)) == _query_of(resp.url)
        else:
            keeps_query = resp.status_code in (307, 308)
        return target if keeps_query else None

    def rebuild_auth(self, prepared_request: requests.PreparedRequest, response: requests.Response) -> None:
        """Keep all of the user's headers on a redirect within one host, and drop them on a redirect to another."""
        previous, headers = response.request, prepared_request.headers
        headers.pop("cookie", None)  # requests passes on those that the redirect set, whatever the session's policy.
        if not self.should_strip_auth(previous.url or "", prepared_request.url or ""):  # type: ignore[no-untyped-call]
            headers.update({name: previous.headers[name] for name in self._user_headers if name in previous.headers})
            return
        for name in self._user_headers:
            if name.lower() != "content-type":  # That one belongs to the body.
                headers.pop(name, None)
        super().rebuild_auth(prepared_request, response)  # type: ignore[no-untyped-call]


class HttpClient:
    """A client for one API, which any number of threads may share."""

    def __init__(self, settings: HttpSettings) -> None:
        self.settings = settings
        self._session = _ApiSession(settings)
        self._verify = settings.ca_certs or next(filter(None, map(os.environ.get, _CA_VARIABLES)), True)
        self._cert: Any = (settings.client_cert, settings.client_key) if settings.client_cert else None
        self._slots = threading.Semaphore(settings.concurrency)
        self._limiter = _rate_limiter(settings.rate) if settings.rate else None
        self._paused_until = 0.0
        self._closed = threading.Event()
        self._has_replied = False
        self._secret_spellings = [spelling for secret in settings.secrets for spelling in _spellings_of(secret)]

    def close(self) -> None:
        self._closed.set()
        self._session.close()
        if self._limiter:
            self._limiter.close()

    def masked(self, text: str) -> str:
        """Return the text without the secrets, since a reply may quote the request."""
        for secret in self._secret_spellings:
            text = text.replace(secret, MASK)
        return text

    def masked_content(self, reply: HttpReply) -> bytes:
        """Return a reply's content without the secrets. A short one may be part of an id by chance, so it stays."""
        content = reply.content
        for secret in self._secret_spellings:
            if len(secret) >= _SHORTEST_SECRET_IN_CONTENT:
                content = content.replace(secret.encode(), MASK.encode())
        return content

    def excerpt(self, reply: HttpReply, width: int = 200) -> str:
        """Return a failed reply in brief: its message, if it has one under a usual key, or else its start."""
        text = reply.text
        with suppress(ValueError, RecursionError):
            messages = (value for key, value in entries(json.loads(text)) if key in _MESSAGE_KEYS)
            text = "; ".join(dict.fromkeys(value for value in messages if isinstance(value, str))) or text
        return shorten(" ".join(self.masked(text)[: 100 * width].split()), width)

    def send(
        self,
        method: str,
        url: str,
        body: bytes | None = None,
        is_final: Callable[[HttpReply], bool] | None = None,
        status_of: Callable[[HttpReply], int] = lambda reply: reply.status,
    ) -> HttpReply:
        """Send a request with retries, and return the last reply, which may be a failure.

        `is_final` recognises a failure that no retry will fix. `status_of` is for a server that fails with status 200.
        """

        def attempt(failures: int) -> HttpReply:
            try:
                reply = self._send_once(method, url, body)
            except (OSError, urllib3.exceptions.HTTPError) as cause:  # The errors of requests are OSErrors.
                failure = self._unreachable(url, cause)
                if isinstance(failure, TimedOut) and not self.settings.retries_timeouts:
                    raise failure from None
                # An address that has never replied is probably wrong, so it gets only a few tries.
                if self._has_replied or failures < _TRIES_BEFORE_CONTACT - 1:
                    raise TryAgain(failure) from None
                raise failure from None
            self._has_replied = True
            reply = replace(reply, status=status_of(reply))
            if not is_transient(reply.status) or (is_final and is_final(reply)):
                return reply
            retry_after = reply.headers.get("retry-after")
            seconds = seconds_to_wait(retry_after)
            if seconds < self.settings.patience:
                self._paused_until = max(self._paused_until, time.monotonic() + seconds)
            raise retry_for_status(reply.status, retry_after, reply)

        return retried(attempt, self.settings.patience)

    def _send_once(self, method: str, url: str, body: bytes | None) -> HttpReply:
        replies = []

        def read_reply(response: requests.Response, **_: object) -> None:
            # As a hook, it also limits the size, time and rate of redirects.
            replies.append(self._read(response))
            if self._session.get_redirect_target(response):
                self._wait_for_turn()

        with self._slots, suppress(requests.TooManyRedirects):
            self._wait_for_turn()
            self._session.request(
                method,
                url,
                data=body,
                headers={} if body is None else {"content-type": "application/json"},
                hooks={"response": read_reply},
                stream=True,
                timeout=self.settings.timeout,
                verify=self._verify,
                cert=self._cert,
            )
        return replace(replies[-1], milliseconds=sum(reply.milliseconds for reply in replies))

    def _wait_for_turn(self) -> None:
        """Wait until both the rate and any Retry-After allow a request. Closing the client ends the wait."""
        while not self._closed.wait(max(0, self._paused_until - time.monotonic())):
            is_within_rate = self._limiter is None or self._limiter.try_acquire(timeout=0.2)
            if is_within_rate and time.monotonic() >= self._paused_until:
                return
        raise EngineError("The connection is closed.")

    def _read(self, response: requests.Response) -> HttpReply:
        """Read a reply's body within the limits on its time and size."""
        self._mask_login(response.request)
        started, content = time.perf_counter(), bytearray()
        with response, deadline(self.settings.timeout, response.raw.shutdown):
            for piece in response.raw.stream(1 << 16, decode_content=True):
                content += piece
                if len(content) > MOST_REPLY_BYTES:
                    raise EngineError(
                        f"{address_of(self.masked(response.url))} sent more than the limit of "
                        f"{MOST_REPLY_BYTES // 10**6} MB in one reply. Ask it for less at once."
                    )
        seconds = response.elapsed.total_seconds() + time.perf_counter() - started
        return HttpReply(response.status_code, bytes(content), response.headers, seconds * 1000)

    def _mask_login(self, request: requests.PreparedRequest) -> None:
        """Treat a login as a secret from now on, since the session may have taken it from .netrc."""
        scheme, _, login = str(request.headers.get("authorization", "")).partition(" ")
        if scheme == "Basic" and login and login not in self._secret_spellings:
            self._secret_spellings.append(login)

    def _unreachable(self, url: str, error: Exception) -> Unreachable:
        """Explain a failure to connect. The error's own text is not shown, since it quotes the whole URL."""
        group, text = self.settings.group, str(error)
        found = re.search(r"\[(?:Errno -?\d+|SSL[^\]]*)\] ?([^'\"()]*)", text)
        cause = found[1].strip() if found else type(error).__name__
        kind, advice = Unreachable, f"Check {group}.url"
        if isinstance(error, TimeoutError | requests.ReadTimeout | urllib3.exceptions.ReadTimeoutError):
            kind, cause = TimedOut, f"no whole reply within {self.settings.timeout:g} s"
        elif isinstance(error, requests.exceptions.ProxyError):
            advice = "The proxy failed; check HTTPS_PROXY, HTTP_PROXY and NO_PROXY"
        elif "CERTIFICATE_VERIFY_FAILED" in text or "CA certificate bundle" in text:
            advice = "Name its authority's file in REQUESTS_CA_BUNDLE"
        elif isinstance(error, requests.exceptions.SSLError | urllib3.exceptions.SSLError):
            advice = f"Check {group}.url, and whether it wants a client certificate"
        return kind(f"Cannot reach {address_of(url)} ({cause}). {advice}, then run the command again.")


def _rate_limiter(per_second: float) -> "Limiter":
    """Return a limiter that spaces requests evenly, with no bursts."""
    from pyrate_limiter import Limiter, Rate, StateBucket  # It loads asyncio, and few searches set a rate.

    milliseconds_for_1000 = max(1, round(1e6 / per_second))
    return Limiter(StateBucket([Rate(1000, milliseconds_for_1000, burst=1)]), buffer_ms=0)


def _spellings_of(secret: str) -> list[str]:
    """Return a secret as it is, and as a URL or JSON may escape it."""
    return list({secret, quote(secret, safe=""), quote_plus(secret), secret.replace("/", "\\/")})


def _query_of(url: str) -> str:
    return urlsplit(requests.utils.requote_uri(url)).query


def address_of(url: str) -> str:
    """Return a URL for a message, without its query string, which is long and may hold a key."""
    return shorten(url.partition("?")[0], 160)
