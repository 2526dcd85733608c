"""Embeds texts with any OpenAI-compatible endpoint."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import msgspec

from ranktrial.errors import EngineError, counted, shorten, some_of
from ranktrial.neural.embedder import Encoder, Role
from ranktrial.neural.endpoint import ModelEndpoint, TooLarge
from ranktrial.runtime.threads import batched

_TRUNCATION_FACTOR = 0.75
_SHORTEST_TEXT = 64


class _EmbeddingRow(msgspec.Struct):
    embedding: list[float]
    index: int = 0


class _EmbeddingsReply(msgspec.Struct):
    data: list[_EmbeddingRow]


@dataclass
class EndpointEncoder(Encoder):
    """An embeddings endpoint, whose limits are learned from its refusals."""

    url: str
    model: str
    revision: str | None = None
    dimensions: int | None = None
    api_key: str | None = field(default=None, repr=False)
    _largest_batch: int | None = None
    _truncated: list[str] = field(default_factory=list)

    def identity(self) -> Any:
        return [self._address, self.model, self.revision, self.dimensions]

    def encode(self, texts: list[str], role: Role | None, prompted: bool = True) -> Sequence[Any]:
        return [
            vector
            for batch in batched(texts, self._largest_batch or len(texts))
            for vector in self._encode_within_limits(batch)
        ]

    def warnings(self) -> list[str]:
        if not self._truncated:
            return []
        return [
            f"The endpoint embedded only the start of {counted(len(self._truncated), 'text')} past its limit of tokens "
            f"({some_of(self._truncated, 2)}). To embed all of a document, choose a chunking."
        ]

    def close(self) -> None:
        if "_endpoint" in vars(self):
            self._endpoint.close()

    @cached_property
    def _endpoint(self) -> ModelEndpoint:
        return ModelEndpoint("embedding", self._address, self.api_key)

    @property
    def _address(self) -> str:
        base, mark, query = self.url.partition("?")
        return base.rstrip("/").removesuffix("/embeddings") + "/embeddings" + mark + query

    def _encode_within_limits(self, texts: list[str]) -> list[list[float]]:
        """Embed the texts, halving a batch or truncating a text that the endpoint finds too large."""
        try:
            return self._request(texts)
        except TooLarge as refusal:
            if len(texts) == 1:
                return self._encode_truncated(texts[0], refusal)
        half, truncated_before = (len(texts) + 1) // 2, len(self._truncated)
        vectors = [*self.encode(texts[:half], None), *self.encode(texts[half:], None)]
        if len(self._truncated) == truncated_before:  # No text was too long, so there were too many.
            self._largest_batch = min(half, self._largest_batch or half)
        return vectors

    def _encode_truncated(self, text: str, refusal: TooLarge) -> list[list[float]]:
        """Embed as much of the text as the endpoint takes, as a local model does."""
        length = int(len(text) * _TRUNCATION_FACTOR)
        while length >= _SHORTEST_TEXT:
            with suppress(TooLarge):
                vectors = self._request([text[:length]])
                self._truncated.append(shorten(text, 40))
                return vectors
            length = int(length * _TRUNCATION_FACTOR)
        raise refusal

    def _request(self, texts: list[str]) -> list[list[float]]:
        body: dict[str, Any] = {"model": self.model, "input": texts, "encoding_format": "float"}
        reply = self._endpoint.post(body | ({"dimensions": self.dimensions} if self.dimensions else {}))
        try:
            rows = sorted(msgspec.json.decode(reply.content, type=_EmbeddingsReply).data, key=lambda row: row.index)
        except msgspec.DecodeError:
            rows = []
        if len(rows) != len(texts):
            raise EngineError(
                f"{self._address} gave {len(rows)} embeddings for {len(texts)} texts. Check embedding.url."
            )
        return [row.embedding for row in rows]
