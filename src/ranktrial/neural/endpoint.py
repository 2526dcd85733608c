"""Any OpenAI-compatible embeddings endpoint."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import msgspec
import requests

from ranktrial.errors import EngineError, shorten
from ranktrial.runtime.retries import TryAgain, after_status, is_passing, retried

_TIMEOUT_SECONDS = 120
_PATIENCE_SECONDS = 120


class _Row(msgspec.Struct):
    embedding: list[float]
    index: int = 0


class _Reply(msgspec.Struct):
    data: list[_Row]


@dataclass
class EndpointEncoder:
    url: str
    model: str
    revision: str | None = None
    dimensions: int | None = None
    api_key: str | None = field(default=None, repr=False)
    _reached: bool = False

    def identity(self) -> Any:
        return [self._address, self.model, self.revision, self.dimensions]

    def prepare(self) -> None:
        """Nothing to load."""

    @property
    def _address(self) -> str:
        return self.url.rstrip("/").removesuffix("/embeddings") + "/embeddings"

    def encode(self, texts: list[str]) -> Sequence[Any]:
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

    def _post(self, body: dict[str, Any]) -> bytes:
        headers = {"Authorization": f"Bearer {self.api_key}"} if self.api_key else {}

        def attempt(failures: int) -> bytes:
            try:
                reply = requests.post(self._address, json=body, headers=headers, timeout=_TIMEOUT_SECONDS)
            except requests.RequestException as cause:
                error = EngineError(
                    f"Cannot reach {self._address} ({type(cause).__name__}). Check embedding.url; "
                    "the same command resumes."
                )
                raise (TryAgain(error) if self._reached or failures < 2 else error) from None
            self._reached = True
            if reply.ok:
                return reply.content
            status = reply.status_code
            if status in (401, 403):  # Such a reply may quote the key.
                raise EngineError(f"{self._address} refused the key ({status}). Check embedding.api_key_env.")
            text = reply.text.replace(self.api_key, "***") if self.api_key else reply.text
            error = EngineError(
                f"{self._address} failed ({status}): {shorten(' '.join(text.split()), 200)}. "
                "Check embedding.model; for long texts, choose a chunking."
            )
            raise after_status(status, reply.headers.get("retry-after"), error) if is_passing(status) else error

        return retried(attempt, _PATIENCE_SECONDS)
