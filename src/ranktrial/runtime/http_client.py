"""Requests to somebody's HTTP API: bounded in number, rate and time, and retried where the trouble may pass."""

import json
import os
import re
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple
from urllib.parse import quote, quote_plus, urljoin, urlsplit

import requests
import urllib3
from requests.adapters import HTTPAdapter
from requests.sessions import SessionRedirectMixin

from ranktrial.core.json_values import entries
from ranktrial.errors import EngineError, shorten
from ranktrial.runtime.deadlines import bound_replies, deadline
from ranktrial.runtime.retries import TryAgain, after_status, is_passing, retried, seconds_to_wait

MASK = "***"
MOST_REPLY_BYTES = 200_000_000
_MOST_REDIRECTS = 5
_SHORTEST_IN_CONTENT = 8
_AS_IT_COMES = dict.fromkeys(["retries", "redirect", "assert_same_host", "preload_content"], False)
_TRIES_BEFORE_CONTACT = 3
_MESSAGE_KEYS = ("msg", "message", "detail", "reason", "error")
_CA_VARIABLES = ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE", "SSL_CERT_DIR")


class Unreachable(EngineError):
    """No reply came from the address."""


@dataclass(frozen=True)
class HttpSettings:
    group: str
    """The config group that messages name."""
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    secrets: Sequence[str] = field(default=(), repr=False)
    timeout: float = 120
    patience: float = 120
    concurrency: int = 4
    rate: float | None = None
    """Requests a second."""
    ca_certs: str | None = None
    client_cert: str | None = None
    client_key: str | None = None


@dataclass(frozen=True)
class HttpReply:
    status: int
    content: bytes
    headers: Mapping[str, str]
    milliseconds: float
    """Of this try, without the wait for its turn."""

    @property
    def ok(self) -> bool:
        return self.status < 300

    @property
    def text(self) -> str:
        return self.content.decode(errors="replace")


class _Route(NamedTuple):
    """How requests go to one origin."""

    pool: Any
    headers: dict[str, str]
    """A login from .netrc."""
    names_the_host: bool
    """Requests give the whole URL and not only its path, as a plain proxy needs."""


class _Pace:
    """Spaces the starts of requests, over all threads."""

    def __init__(self, rate: float | None) -> None:
        self.stopped = threading.Event()
        self._gap = 1 / rate if rate else 0.0
        self._next = self._held_until = 0.0
        self._lock = threading.Lock()

    def hold(self, seconds: float) -> None:
        self._held_until = max(self._held_until, time.monotonic() + seconds)

    def await_turn(self) -> None:
        with self._lock:
            while (wait := max(self._next, self._held_until) - time.monotonic()) > 0 and not self.stopped.wait(wait):
                pass
            self._next = time.monotonic() + self._gap
        if self.stopped.is_set():  # The job is over, and its other threads should not go on trying.
            raise EngineError("The connection is closed.")


class HttpClient:
    """It keeps no cookies, so no query's answer depends on those before it."""

    def __init__(self, settings: HttpSettings) -> None:
        self.settings = settings
        self._adapter = HTTPAdapter(pool_maxsize=settings.concurrency)
        self._slots = threading.Semaphore(settings.concurrency)
        self._pace = _Pace(settings.rate)
        self._verify = settings.ca_certs or next(filter(None, map(os.environ.get, _CA_VARIABLES)), True)
        self._routes: dict[str, _Route] = {}
        self._routing = threading.Lock()
        self._reached = False
        self._secret_forms = [form for secret in settings.secrets for form in _forms_of(secret)]

    def close(self) -> None:
        self._pace.stopped.set()
        self._adapter.close()

    def masked(self, text: str) -> str:
        """A reply may quote the request."""
        for form in self._secret_forms:
            text = text.replace(form, MASK)
        return text

    def masked_content(self, reply: HttpReply) -> bytes:
        """The reply's content without the secrets. A short one may be part of an id by chance, and stays."""
        content = reply.content
        for form in self._secret_forms:
            content = content.replace(form.encode(), MASK.encode()) if len(form) >= _SHORTEST_IN_CONTENT else content
        return content

    def excerpt(self, reply: HttpReply, width: int = 200) -> str:
        """A refusal in brief: its message, if it has one under a usual key, or else its start."""
        text = reply.text
        with suppress(ValueError, RecursionError):
            messages = (value for key, value in entries(json.loads(text)) if key in _MESSAGE_KEYS)
            text = "; ".join(dict.fromkeys(value for value in messages if isinstance(value, str))) or text
        return shorten(" ".join(self.masked(text)[: 100 * width].split()), width)

    def send(
        self, method: str, url: str, body: bytes | None = None, is_final: Callable[[HttpReply], bool] | None = None
    ) -> HttpReply:
        """The last reply, which may be a refusal. `is_final` tells a failure that no retry will mend."""

        def attempt(failures: int) -> HttpReply:
            try:
                reply = self._followed(method, url, body)
            except (OSError, urllib3.exceptions.HTTPError) as cause:  # The errors of requests are OSErrors.
                raise self._unreachable(url, cause, failures) from None
            self._reached = True
            if not is_passing(reply.status) or (is_final and is_final(reply)):
                return reply
            if (seconds := seconds_to_wait(retry_after := reply.headers.get("retry-after"))) < self.settings.patience:
                self._pace.hold(seconds)
            raise after_status(reply.status, retry_after, reply)

        return retried(attempt, self.settings.patience)

    def _followed(self, method: str, url: str, body: bytes | None) -> HttpReply:
        """Only a redirect that keeps the question is followed, and no header of the user's goes to another host."""
        headers = self.settings.headers
        for _ in range(_MOST_REDIRECTS):
            reply = self._sent(method, url, body, headers)
            if not (300 < reply.status < 400 and "location" in reply.headers):
                break
            target = urljoin(url, reply.headers["location"])
            keeps_method = reply.status in (307, 308) or method == "GET"
            if not keeps_method or (method == "GET" and urlsplit(target).query != urlsplit(url).query):
                break
            if SessionRedirectMixin().should_strip_auth(url, target):  # type: ignore[no-untyped-call]
                headers = {}
            url = target
        return reply

    def _sent(self, method: str, url: str, body: bytes | None, given: Mapping[str, str]) -> HttpReply:
        scheme, host, path, query, _ = urlsplit(url)
        route, timeout = self._route_to(f"{scheme}://{host}/"), self.settings.timeout
        headers = {"user-agent": "ranktrial", "accept": "application/json", "accept-encoding": "gzip", **route.headers}
        headers |= {} if body is None else {"content-type": "application/json"}
        headers |= {name.lower(): value for name, value in given.items()}
        target = url if route.names_the_host else (path or "/") + (f"?{query}" if query else "")
        with self._slots:
            self._pace.await_turn()
            started = time.perf_counter()
            reply = route.pool.urlopen(method, target, body, headers, timeout=timeout, **_AS_IT_COMES)
            with reply, deadline(timeout, reply.shutdown):
                content = self._content(url, reply)
            return HttpReply(reply.status, content, reply.headers, (time.perf_counter() - started) * 1000)

    def _content(self, url: str, reply: urllib3.HTTPResponse) -> bytes:
        content = bytearray()
        for piece in reply.stream(1 << 16, decode_content=True):
            content += piece
            if len(content) > MOST_REPLY_BYTES:
                raise EngineError(
                    f"{address_of(url)} sent more than the limit of {MOST_REPLY_BYTES // 10**6} MB in one reply. "
                    "Ask it for less at once."
                )
        return bytes(content)

    def _route_to(self, origin: str) -> _Route:
        """requests knows the environment's conventions. Asking it each time would take longer than a quick reply."""
        with self._routing:
            if origin not in self._routes:
                settings, adapter = self.settings, self._adapter
                cert: Any = settings.client_cert and (settings.client_cert, settings.client_key)
                proxies = requests.utils.get_environ_proxies(origin)
                request = requests.Request("GET", origin, auth=requests.utils.get_netrc_auth(origin)).prepare()
                bound_replies(pool := adapter.get_connection_with_tls_context(request, self._verify, proxies, cert))
                adapter.cert_verify(pool, origin, self._verify, cert)  # type: ignore[no-untyped-call]
                headers = {name.lower(): str(value) for name, value in request.headers.items()}
                self._secret_forms += [login.rpartition(" ")[2] for login in headers.values()]
                self._routes[origin] = _Route(pool, headers, adapter.request_url(request, proxies) != "/")
            return self._routes[origin]

    def _unreachable(self, url: str, error: Exception, failures: int) -> Exception:
        group, text = self.settings.group, str(error)
        found = re.search(r"\[(?:Errno -?\d+|SSL[^\]]*)\] ?([^'\"()]*)", text)
        cause, mend = found[1].strip() if found else type(error).__name__, f"Check {group}.url"
        is_late = isinstance(error, TimeoutError | urllib3.exceptions.ReadTimeoutError)
        if is_late:
            cause = f"no whole reply within {self.settings.timeout:g} s"
        elif isinstance(error, urllib3.exceptions.ProxyError):
            mend = "The proxy failed; check HTTPS_PROXY, HTTP_PROXY and NO_PROXY"
        elif "CERTIFICATE_VERIFY_FAILED" in text or "CA certificate bundle" in text:
            mend = "Name its authority's file in REQUESTS_CA_BUNDLE"
        elif "SSL" in text:
            mend = f"Check {group}.url, and whether it wants a client certificate"
        failure = Unreachable(f"Cannot reach {address_of(url)} ({cause}). {mend}, then run the command again.")
        return TryAgain(failure) if self._reached or failures < _TRIES_BEFORE_CONTACT - 1 else failure


def _forms_of(secret: str) -> list[str]:
    return list({secret, quote(secret, safe=""), quote_plus(secret), secret.replace("/", "\\/")})


def address_of(url: str) -> str:
    """For messages. The query string is long, and may hold a key."""
    return shorten(url.partition("?")[0], 160)
