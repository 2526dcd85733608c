"""Any OpenAI-compatible embeddings endpoint."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

import msgspec
import requests
from requests.adapters import HTTPAdapter

from ranktrial.errors import EngineError, counted, shorten, some_of
from ranktrial.neural.embedder import Encoder, Role
from ranktrial.runtime.deadlines import bound_replies, deadline
from ranktrial.runtime.retries import TryAgain, after_status, is_passing, retried
from ranktrial.runtime.threads import batched

_TIMEOUT_SECONDS = 120
_PATIENCE_SECONDS = 120
_KEPT_OF_A_LONG_TEXT = 0.75
_SHORTEST_TEXT = 64
# Servers agree on neither a status nor a code for these.
_PAST_A_LIMIT = re.compile(r"tokens|batch|length|too (long|large|many|big)|at most|max|exceed|limit", re.IGNORECASE)
_MENDS = {
    404: "Check embedding.url and embedding.model.",
    429: "Wait for the rate limit or the quota; the same command resumes.",
}


class _TooLarge(EngineError):
    pass


class _TimedAdapter(HTTPAdapter):
    def get_connection_with_tls_context(self, *arguments: Any, **keywords: Any) -> Any:
        bound_replies(pool := super().get_connection_with_tls_context(*arguments, **keywords))
        return pool


class _Row(msgspec.Struct):
    embedding: list[float]
    index: int = 0


class _Reply(msgspec.Struct):
    data: list[_Row]


@dataclass
class EndpointEncoder(Encoder):
    """It learns the endpoint's limits from its refusals."""

    url: str
    model: str
    revision: str | None = None
    dimensions: int | None = None
    api_key: str | None = field(default=None, repr=False)
    _reached: bool = False
    _most_at_once: int | None = None
    _shortened: list[str] = field(default_factory=list)

    def identity(self) -> Any:
        return [self._address, self.model, self.revision, self.dimensions]

    def encode(self, texts: list[str], role: Role | None, prompted: bool = True) -> Sequence[Any]:
        return [vector for batch in batched(texts, self._most_at_once or len(texts)) for vector in self._fitted(batch)]

    def warnings(self) -> list[str]:
        if not self._shortened:
            return []
        return [
            f"The endpoint embedded only the start of {counted(len(self._shortened), 'text')} past its limit of tokens "
            f"({some_of(self._shortened, 2)}). To embed all of a document, choose a chunking."
        ]

    @property
    def _address(self) -> str:
        base, mark, query = self.url.partition("?")
        return base.rstrip("/").removesuffix("/embeddings") + "/embeddings" + mark + query

    def _fitted(self, texts: list[str]) -> list[list[float]]:
        try:
            return self._embeddings(texts)
        except _TooLarge as refusal:
            if len(texts) == 1:
                return self._of_its_start(texts[0], refusal)
        half, shortened = (len(texts) + 1) // 2, len(self._shortened)
        vectors = [*self.encode(texts[:half], None), *self.encode(texts[half:], None)]
        if len(self._shortened) == shortened:  # So it was their number, and no one text.
            self._most_at_once = min(half, self._most_at_once or half)
        return vectors

    def _of_its_start(self, text: str, refusal: _TooLarge) -> list[list[float]]:
        """As a local model does with a text past its length."""
        length = len(text)
        while (length := int(length * _KEPT_OF_A_LONG_TEXT)) >= _SHORTEST_TEXT:
            with suppress(_TooLarge):
                vectors = self._embeddings([text[:length]])
                self._shortened.append(shorten(text, 40))
                return vectors
        raise refusal

    def _embeddings(self, texts: list[str]) -> list[list[float]]:
        body: dict[str, Any] = {"model": self.model, "input": texts, "encoding_format": "float"}
        reply = self._post(body | ({"dimensions": self.dimensions} if self.dimensions else {}))
        try:
            rows = sorted(msgspec.json.decode(reply, type=_Reply).data, key=lambda row: row.index)
        except msgspec.DecodeError:
            rows = []
        if len(rows) != len(texts):
            raise EngineError(
                f"{self._address} gave {len(rows)} embeddings for {len(texts)} texts. Check embedding.url."
            )
        return [row.embedding for row in rows]

    def _login(self) -> dict[str, str]:
        """An Azure deployment takes a key in a header of its own, and only a signed token as a bearer."""
        if not self.api_key:
            return {}
        address = urlsplit(self.url)
        on_azure = "api-version=" in address.query or "/openai/deployments/" in address.path
        if on_azure and not self.api_key.startswith("eyJ"):
            return {"api-key": self.api_key}
        return {"Authorization": f"Bearer {self.api_key}"}

    def _post(self, body: dict[str, Any]) -> bytes:
        headers = self._login()
        follows = "api-key" not in headers  # Only Authorization is kept from another host.

        def attempt(failures: int) -> bytes:
            try:
                with requests.Session() as session:
                    session.mount(f"{urlsplit(self.url).scheme}://", _TimedAdapter())
                    options: dict[str, Any] = {"timeout": _TIMEOUT_SECONDS, "stream": True, "allow_redirects": follows}
                    reply = session.post(self._address, json=body, headers=headers, **options)
                    with reply, deadline(_TIMEOUT_SECONDS, reply.raw.shutdown):
                        content = reply.content
            except (requests.RequestException, TimeoutError) as cause:
                error = EngineError(
                    f"Cannot reach {self._address} ({type(cause).__name__}). Check embedding.url; "
                    "the same command resumes."
                )
                raise (TryAgain(error) if self._reached or failures < 2 else error) from None
            self._reached = True
            if reply.status_code >= 300:
                raise self._refusal(reply)
            return content

        return retried(attempt, _PATIENCE_SECONDS)

    def _refusal(self, reply: requests.Response) -> Exception:
        status = reply.status_code
        if status in (401, 403):  # Such a reply may quote the key.
            return EngineError(f"{self._address} refused the key ({status}). Check embedding.api_key_env.")
        text = reply.text.replace(self.api_key, "***") if self.api_key else reply.text
        mend = "Once it is well, the same command resumes." if status >= 500 else "Check the keys of embedding."
        message = (
            f"{self._address} failed ({status}): {shorten(' '.join(text.split()), 200)}. {_MENDS.get(status, mend)}"
        )
        if status == 413 or (
            _PAST_A_LIMIT.search(text) if status in (400, 422) else re.search("too (large|long)|context length", text)
        ):
            return _TooLarge(message)
        error = EngineError(message)
        return after_status(status, reply.headers.get("retry-after"), error) if is_passing(status) else error
