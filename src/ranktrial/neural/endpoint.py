"""A model behind an HTTP endpoint: its key, and what its refusals mean."""

import json
import re
from typing import Any
from urllib.parse import urlsplit

from ranktrial.errors import EngineError
from ranktrial.runtime.http_client import HttpClient, HttpReply, HttpSettings, address_of

_TIMEOUT_SECONDS = 120
_PATIENCE_SECONDS = 120
# Servers agree on neither a status nor a code for a request that is too large.
_PAST_A_LIMIT = re.compile(r"tokens|batch|length|too (long|large|many|big)|at most|max|exceed|limit", re.IGNORECASE)


class TooLarge(EngineError):
    """The request is over a limit, and a smaller one may succeed."""


class Misunderstood(EngineError):
    """The endpoint does not take a body of this shape."""


class Choked(EngineError):
    """The server failed on this request time and again, and may well answer another."""


_REFUSALS = {400: Misunderstood, 422: Misunderstood, 500: Choked}


class ModelEndpoint:
    """The URL of a hosted model, with its API key."""

    def __init__(self, group: str, url: str, api_key: str | None, concurrency: int = 4) -> None:
        self._group = group
        self._url = url
        secrets = [api_key] if api_key else []
        self._client = HttpClient(
            HttpSettings(group, _login_header(url, api_key), secrets, _TIMEOUT_SECONDS, _PATIENCE_SECONDS, concurrency)
        )

    def close(self) -> None:
        self._client.close()

    def masked(self, text: str) -> str:
        return self._client.masked(text)

    def post(self, body: dict[str, Any]) -> HttpReply:
        """Send a JSON body and return the successful reply, or raise an error that fits the failure."""
        reply = self._client.send("POST", self._url, json.dumps(body).encode(), is_final=_is_too_large)
        if reply.ok:
            return reply
        group, status, address = self._group, reply.status, address_of(self._url)
        if status in (401, 403):  # Such a reply may quote a part of the key.
            raise EngineError(f"{address} refused the key ({status}). Check {group}.api_key_env.")
        kind = TooLarge if _is_too_large(reply) else _REFUSALS.get(status, EngineError)
        if kind is TooLarge and "context" in reply.text:
            advice = "Send less text, or choose a model that takes more."
        elif status == 404:
            advice = f"Check {group}.url and {group}.model."
        elif status == 429:
            advice = "Wait for the rate limit or the quota, then run the command again."
        elif status >= 500:
            advice = "Once it has recovered, run the command again."
        else:
            advice = f"Check the keys of {group}."
        raise kind(f"{address} failed ({status}): {self._client.excerpt(reply)}. {advice}")


def _login_header(url: str, api_key: str | None) -> dict[str, str]:
    """Return the header that carries the key. Azure has its own, and takes only a signed token as a bearer."""
    if not api_key:
        return {}
    address = urlsplit(url)
    on_azure = "api-version=" in address.query or "/openai/deployments/" in address.path
    if on_azure and not api_key.startswith("eyJ"):
        return {"api-key": api_key}
    return {"Authorization": f"Bearer {api_key}"}


def _is_too_large(reply: HttpReply) -> bool:
    if reply.status in (400, 422):
        return bool(_PAST_A_LIMIT.search(reply.text))
    return reply.status == 413 or bool(re.search("too (large|long)|context length", reply.text))
