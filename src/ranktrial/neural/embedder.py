"""Text to vectors, each computed once."""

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
_FOR_DIMENSIONS = "dimensions"
_PROMPT_NAMES = {"query": ["query"], "document": ["document", "passage", "corpus"]}


class Encoder(ABC):
    @abstractmethod
    def identity(self) -> Any: ...

    def prepare(self) -> None:  # noqa: B027
        """Slow set-up, kept out of the timings."""

    def tells_apart(self, role: Role, prompted: bool) -> bool:
        """Whether such texts get other vectors than those of no role, by its prompts or its routes."""
        return False

    @abstractmethod
    def encode(self, texts: list[str], role: Role | None, prompted: bool = True) -> Sequence[Any]: ...

    def warnings(self) -> list[str]:
        return []

    def close(self) -> None:  # noqa: B027
        """Its connections, if it has any."""


class LocalEncoder(Encoder):
    def __init__(self, source: ModelSource, progress: Progress) -> None:
        self._source = source
        self._progress = progress
        self._model: Any = None

    def identity(self) -> Any:
        return self._source.identity()

    def prepare(self) -> None:
        if self._model is None:
            self._model = self._source.load("SentenceTransformer", self._progress)

    def tells_apart(self, role: Role, prompted: bool) -> bool:
        self.prepare()
        try:
            plain = self.encode(["a probe"], None)
        except ValueError:  # It has a route for each role, and none for no role.
            return True
        return not np.allclose(plain, self.encode(["a probe"], role, prompted), rtol=0, atol=1e-5)

    def encode(self, texts: list[str], role: Role | None, prompted: bool = True) -> Sequence[Any]:
        encode, prompt = self._model.encode, None
        if role:
            # Left to the library, its empty prompt for documents would hide one of another name, or the default.
            names = [*_PROMPT_NAMES[role], self._model.default_prompt_name] if prompted else []
            prompt = next(filter(None, map(self._model.prompts.get, names)), "")
            encode = getattr(self._model, f"encode_{role}")
        return list(encode(texts, prompt=prompt, batch_size=len(texts), show_progress_bar=False))


class Embedded(NamedTuple):
    vector: Vector
    milliseconds: float
    """Its share of the batch that first computed it."""
    is_cached: bool


class Embedder:
    def __init__(
        self,
        encoder: Encoder,
        cache: Cache,
        batch_size: int = 32,
        query_prefix: str | None = None,
        document_prefix: str | None = None,
        caches_queries: bool = True,
    ) -> None:
        """Without `caches_queries`, each query is embedded, and so timed, afresh."""
        self._caches_queries = caches_queries
        self._encoder = encoder
        self._cache = cache
        self._batch_size = batch_size
        self._prefixes: dict[Role, str] = {"query": query_prefix or "", "document": document_prefix or ""}
        self._prompted = {"query": query_prefix is None, "document": document_prefix is None}
        self._keys: dict[Role, str] = {}
        self._model_key = fingerprint(encoder.identity())
        self._dimensions: int | None = None
        self._unreachable: Unreachable | None = None

    def identify_served_model(self, queries: Sequence[str], must_answer: bool) -> None:
        """Ask an endpoint which model it serves now, so that only that model's vectors and indexes are reused."""
        served = ServedModels(self._model_key, self._cache)
        usual_texts = [_FOR_DIMENSIONS, *(self._prefixes["query"] + text for text in queries)]
        try:
            self._model_key = served.current_key(self._afresh, usual_texts)
        except Unreachable as error:
            if must_answer:
                raise
            # A job that is wholly cached needs no endpoint. Any other fails, so no two models' vectors are mixed.
            self._model_key, self._unreachable = served.last_key(), error

    def _afresh(self, text: str) -> Vector:
        [vector] = self._encoder.encode([text], None)
        return np.asarray(vector, np.float32)

    @property
    def document_key(self) -> str:
        """All that a document's vector depends on, apart from its text."""
        return fingerprint(self._key_for("document"), self._prefixes["document"])

    def dimensions(self) -> int:
        return self._dimensions or len(self._embed([_FOR_DIMENSIONS], "document")[0].vector)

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
        """The model's cache key, or one for this role if it changes the vectors. A prefix replaces the prompt."""
        if role not in self._keys:
            own_key = fingerprint(self._model_key, role, self._prompted[role])
            if (own := self._cache.get([own_key], bool).get(own_key)) is None:
                own = self._encoder.tells_apart(role, self._prompted[role])
                self._cache.put({own_key: own})  # Finding out loads the model.
            self._keys[role] = own_key if own else self._model_key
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
