"""Turns texts into vectors, computing each only once."""

import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from ranktrial.errors import EngineError
from ranktrial.neural.model_source import ModelSource, distinct_by_length
from ranktrial.neural.served_model import ServedModels, Vector
from ranktrial.runtime.cache import Cache
from ranktrial.runtime.cached_work import CachedWork
from ranktrial.runtime.fingerprint import fingerprint
from ranktrial.runtime.http_client import Unreachable
from ranktrial.runtime.progress import Progress

Role = Literal["query", "document"]
_DIMENSIONS_PROBE = "dimensions"
_PROMPT_NAMES = {"query": ["query"], "document": ["document", "passage", "corpus"]}


class Encoder(ABC):
    """An embedding model, local or behind an endpoint, with no cache."""

    @abstractmethod
    def identity(self) -> Any:
        """Return everything that affects its vectors, for cache keys."""

    def prepare(self) -> None:  # noqa: B027
        """Do any slow set-up now, so that it is not timed."""

    def depends_on_role(self, role: Role, prompted: bool) -> bool:
        """Return whether its prompts or routes give texts of this role other vectors than texts with no role."""
        return False

    @abstractmethod
    def encode(self, texts: list[str], role: Role | None, prompted: bool = True) -> Sequence[Any]: ...

    def warnings(self) -> list[str]:
        return []

    def close(self) -> None:  # noqa: B027
        """Close its connections, if it has any."""


class LocalEncoder(Encoder):
    """A sentence-transformers model that runs in this process."""

    def __init__(self, source: ModelSource, progress: Progress) -> None:
        self._source = source
        self._progress = progress
        self._model: Any = None

    def identity(self) -> Any:
        return self._source.identity()

    def prepare(self) -> None:
        if self._model is None:
            self._model = self._source.load("SentenceTransformer", self._progress)

    def depends_on_role(self, role: Role, prompted: bool) -> bool:
        self.prepare()
        try:
            plain = self.encode(["a probe"], None)
        except ValueError:  # It has a route for each role, and none for no role.
            return True
        return not np.allclose(plain, self.encode(["a probe"], role, prompted), rtol=0, atol=1e-5)

    def encode(self, texts: list[str], role: Role | None, prompted: bool = True) -> Sequence[Any]:
        encode, prompt = self._model.encode, None
        if role:
            # The library would pick its own empty document prompt over one of another name, or the default.
            names = [*_PROMPT_NAMES[role], self._model.default_prompt_name] if prompted else []
            prompt = next(filter(None, map(self._model.prompts.get, names)), "")
            encode = getattr(self._model, f"encode_{role}")
        return list(encode(texts, prompt=prompt, batch_size=len(texts), show_progress_bar=False))


class Embedded(NamedTuple):
    """A text's vector, and the time that it took."""

    vector: Vector
    milliseconds: float
    """Its share of the batch that first computed it."""
    is_cached: bool


class Embedder:
    """An encoder with a cache, batches, and the prefixes for queries and documents."""

    def __init__(
        self,
        encoder: Encoder,
        cache: Cache,
        batch_size: int = 32,
        query_prefix: str | None = None,
        document_prefix: str | None = None,
        caches_queries: bool = True,
    ) -> None:
        """Set up the embedder. Without `caches_queries`, each query is embedded, and so timed, afresh."""
        self._caches_queries = caches_queries
        self._encoder = encoder
        self._cache = cache
        self._batch_size = batch_size
        self._prefixes: dict[Role, str] = {"query": query_prefix or "", "document": document_prefix or ""}
        # A prefix replaces the model's own prompt.
        self._prompted = {"query": query_prefix is None, "document": document_prefix is None}
        self._keys: dict[Role, str] = {}
        self._model_key = fingerprint(encoder.identity())
        self._dimensions: int | None = None
        self._unreachable: Unreachable | None = None

    def identify_served_model(self, queries: Sequence[str], must_answer: bool) -> None:
        """Ask an endpoint which model it serves now, so that only that model's vectors and indexes are reused."""
        served = ServedModels(self._model_key, self._cache)
        usual_texts = [_DIMENSIONS_PROBE, *(self._prefixes["query"] + text for text in queries)]
        try:
            self._model_key = served.current_key(self._embed_uncached, usual_texts)
        except Unreachable as error:
            if must_answer:
                raise
            # A job that is wholly cached needs no endpoint. Any other fails, so no two models' vectors are mixed.
            self._model_key, self._unreachable = served.last_key(), error

    def _embed_uncached(self, text: str) -> Vector:
        [vector] = self._encoder.encode([text], None)
        return np.asarray(vector, np.float32)

    @property
    def document_key(self) -> str:
        """A hash of all that a document's vector depends on, apart from its text."""
        return fingerprint(self._key_for("document"), self._prefixes["document"])

    def dimensions(self) -> int:
        return self._dimensions or len(self._embed([_DIMENSIONS_PROBE], "document")[0].vector)

    def queries(self, texts: Sequence[str]) -> list[Embedded]:
        return self._embed([self._prefixes["query"] + text for text in texts], "query")

    def documents(self, texts: Sequence[str]) -> list[Vector]:
        prefixed = [self._prefixes["document"] + text for text in texts]
        return [embedded.vector for embedded in self._embed(prefixed, "document")]

    def warnings(self) -> list[str]:
        if self._unreachable:
            return ["embedding.url did not answer, so the figures are those of the model that it last served."]
        return self._encoder.warnings()

    def _key_for(self, role: Role) -> str:
        """Return the model's cache key, or one for this role if the role changes the vectors."""
        if role not in self._keys:
            role_key = fingerprint(self._model_key, role, self._prompted[role])
            role_matters = self._cache.get([role_key], bool).get(role_key)
            if role_matters is None:
                role_matters = self._encoder.depends_on_role(role, self._prompted[role])
                self._cache.put({role_key: role_matters})  # It is cached because finding out loads the model.
            self._keys[role] = role_key if role_matters else self._model_key
        return self._keys[role]

    def _embed(self, texts: list[str], role: Role) -> list[Embedded]:
        model_key = self._key_for(role)
        work: CachedWork[str, tuple[bytes, float]] = CachedWork(
            lambda batch: self._encode(batch, role),
            lambda text: fingerprint(model_key, text),
            self._cache if role == "document" or self._caches_queries else None,
            tuple[bytes, float],
            batch=self._batch_size,
        )
        results = list(work.results(distinct_by_length(texts)))
        by_text = {
            text: Embedded(self._checked(np.frombuffer(vector, np.float32)), milliseconds, is_cached)
            for text, (vector, milliseconds), is_cached in results
        }
        return [by_text[text] for text in texts]

    def _encode(self, texts: list[str], role: Role) -> list[tuple[bytes, float]]:
        """Return each text's vector as bytes, and its share of the milliseconds."""
        if self._unreachable:
            raise self._unreachable
        self._encoder.prepare()
        role_matters = self._key_for(role) != self._model_key
        started = time.perf_counter()
        encoded = self._encoder.encode(texts, role if role_matters else None, self._prompted[role])
        vectors = [self._checked(np.asarray(vector, np.float32)) for vector in encoded]
        share = (time.perf_counter() - started) * 1000 / len(texts)
        return [(vector.tobytes(), share) for vector in vectors]

    def _checked(self, vector: Vector) -> Vector:
        self._dimensions = self._dimensions or vector.size
        if vector.shape != (self._dimensions,) or not vector.size or not np.isfinite(vector).all():
            raise EngineError(
                f"The embedding model gave a vector of {vector.size} numbers where {self._dimensions} finite ones "
                "were expected. If the model behind this name changed, set embedding.revision to something new."
            )
        return vector
