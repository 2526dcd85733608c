"""Text to vectors, each computed once."""

import time
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from ranktrial.errors import EngineError
from ranktrial.neural.model_source import ModelSource
from ranktrial.runtime.cache import Cache
from ranktrial.runtime.fingerprint import fingerprint
from ranktrial.runtime.progress import Progress
from ranktrial.runtime.threads import batched

Vector = NDArray[np.float32]


class Encoder(Protocol):
    def identity(self) -> Any: ...

    def prepare(self) -> None:
        """Slow set-up, kept out of the timings."""

    def encode(self, texts: list[str]) -> Sequence[Any]: ...


class LocalEncoder:
    def __init__(self, source: ModelSource, progress: Progress) -> None:
        self._source = source
        self._progress = progress
        self._model: Any = None

    def identity(self) -> Any:
        return self._source.identity()

    def prepare(self) -> None:
        if self._model is None:
            self._model = self._source.load("SentenceTransformer", self._progress)

    def encode(self, texts: list[str]) -> Sequence[Any]:
        return list(self._model.encode(texts, batch_size=len(texts), show_progress_bar=False))


class Embedded(NamedTuple):
    vector: Vector
    milliseconds: float
    """Its share of the batch that first computed it."""


class Embedder:
    def __init__(
        self, encoder: Encoder, cache: Cache, batch_size: int = 32, query_prefix: str = "", document_prefix: str = ""
    ) -> None:
        self._encoder = encoder
        self._cache = cache
        self._batch_size = batch_size
        self._query_prefix = query_prefix
        self._document_prefix = document_prefix
        self._model_key = fingerprint(encoder.identity())
        self._dimensions: int | None = None

    @property
    def document_key(self) -> str:
        """All that a document's vector depends on, apart from its text."""
        return fingerprint(self._model_key, self._document_prefix)

    def dimensions(self) -> int:
        return self._dimensions or len(self._embed(["dimensions"])[0].vector)

    def queries(self, texts: Sequence[str]) -> list[Embedded]:
        return self._embed([self._query_prefix + text for text in texts])

    def documents(self, texts: Sequence[str]) -> list[Vector]:
        return [embedded.vector for embedded in self._embed([self._document_prefix + text for text in texts])]

    def _embed(self, texts: list[str]) -> list[Embedded]:
        keys = {text: fingerprint(self._model_key, text) for text in texts}
        known = self._cache.get(list(keys.values()))
        # Texts of like length share a batch, so little of it is padding.
        for batch in batched(sorted((t for t, key in keys.items() if key not in known), key=len), self._batch_size):
            self._encoder.prepare()
            started = time.perf_counter()
            vectors = [self._checked(np.asarray(vector, np.float32)) for vector in self._encoder.encode(batch)]
            share = (time.perf_counter() - started) * 1000 / len(batch)
            fresh = {keys[text]: (vector.tobytes(), share) for text, vector in zip(batch, vectors, strict=True)}
            self._cache.put(fresh)
            known |= fresh
        entries = (known[keys[text]] for text in texts)
        return [Embedded(self._checked(np.frombuffer(data, np.float32)), share) for data, share in entries]

    def _checked(self, vector: Vector) -> Vector:
        self._dimensions = self._dimensions or vector.size
        if vector.shape != (self._dimensions,) or not vector.size or not np.isfinite(vector).all():
            raise EngineError(
                f"The embedding model gave a vector of {vector.size} numbers where {self._dimensions} finite ones "
                "were expected. If the model behind this name changed, set embedding.revision to something new."
            )
        return vector
