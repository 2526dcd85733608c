"""The embedding of texts, each only once, with a local model or an OpenAI-compatible endpoint.

An endpoint's URL and name stay the same when somebody replaces its model, so a probe text identifies the model.
"""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import asdict
from typing import Any, Literal, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from ranktrial.core.job_facts import EmbeddedText
from ranktrial.core.warnings import warn
from ranktrial.errors import EngineError, shorten
from ranktrial.models.hosted import Misunderstood, ModelEndpoint, SizeLimits, TooLarge
from ranktrial.models.local import ModelSource, distinct_by_length
from ranktrial.models.text_limits import ALWAYS_READ, TokenLimit, counted_share, main_script, probed_share
from ranktrial.models.tokenizer import tokenizer_from
from ranktrial.runtime.cache import Cache
from ranktrial.runtime.cached_work import CachedWork
from ranktrial.runtime.files import fingerprint
from ranktrial.runtime.http_client import HttpReply, Unreachable
from ranktrial.runtime.work import Progress

Vector = NDArray[np.float32]
Role = Literal["query", "document"]
_PROMPT_NAMES = {"query": ["query"], "document": ["document", "passage", "corpus"]}
_DIMENSIONS_PROBE = "dimensions"
PROBE = "Which of these 12 blue jackets packs best for a rainy, freezing week? Quick answer: the baggy one."
_MOST_DRIFT = 0.03
"""The share of its length by which one model's vector may vary, with the hardware and the batch."""
_MOST_DRIFT_IN_A_BATCH = 0.001
_BISECTIONS = 6


class _ServedModels:
    """The models that were seen behind one URL and name. Each has a probe's vector, and a cache key of its own."""

    def __init__(self, name_key: str, cache: Cache) -> None:
        self._name_key, self._cache = name_key, cache
        self._list_key = fingerprint(name_key, "served models", PROBE)
        self._seen = cache.get([self._list_key], list[tuple[bytes, str]]).get(self._list_key, [])

    def current_key(self, embed: Callable[[str], Vector], usual_texts: Sequence[str]) -> str:
        """Return the cache key of the model that answers now.

        Format 1 cached vectors under the name alone. They stay in use if the model still gives the same vector
        for the first of `usual_texts` that is among them.
        """
        probe = embed(PROBE)
        known = next((model for model in self._seen if _are_alike(probe, model[0])), None)
        if known is None:
            if not self._seen and self._gave_the_earlier_vectors(embed, usual_texts):
                key = self._name_key
            else:
                # The key comes from the probe, so that another model's index is not reused once the cache is gone.
                key = fingerprint(self._name_key, probe.tobytes())
            known = (probe.tobytes(), key)
        self._cache.put({self._list_key: [known, *(model for model in self._seen if model != known)]})
        return known[1]

    def last_key(self) -> str:
        """Return the cache key of the model that answered last."""
        return self._seen[0][1] if self._seen else self._name_key

    def _gave_the_earlier_vectors(self, embed: Callable[[str], Vector], texts: Sequence[str]) -> bool:
        keys = {fingerprint(self._name_key, text): text for text in texts}
        stored = self._cache.get(list(keys), tuple[bytes, float])
        if not stored:
            return False
        key, (vector, _) = next(iter(stored.items()))
        return _are_alike(embed(keys[key]), vector)


def _are_alike(vector: Vector, stored: bytes, drift: float = _MOST_DRIFT) -> bool:
    if len(stored) != vector.nbytes:
        return False
    return bool(np.linalg.norm(vector - np.frombuffer(stored, np.float32)) <= drift * np.linalg.norm(vector))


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

    def check_for_truncation(self, texts: list[str]) -> None:  # noqa: B027
        """Find out whether it ignored the end of any text that it has just embedded."""

    def token_limit(self, prefix: str | None) -> tuple[str, int] | None:
        """Return its tokenizer.json and how many tokens it reads after a document's prefix, if those are known."""
        return None

    def characters_read(self, text: str) -> int:
        """Find out how much of a text it reads. Past that, more text does not move the vector."""
        drift = self._drift_if_cut(text)
        if drift is None:
            return len(text)
        whole, too_few, enough = self._probe([text])[0].tobytes(), 0, len(text)
        while enough - too_few > max(1, enough >> _BISECTIONS):
            middle = (too_few + enough) // 2
            if _are_alike(self._probe([text[:middle]])[0], whole, drift):
                enough = middle
            else:
                too_few = middle
        return enough

    def _drift_if_cut(self, text: str) -> float | None:
        """Return how far a text's vector varies by itself, or None if more text moves it further than that."""
        plain, extended = self._probe([text, f"{text} {PROBE * 4}"])
        drift = _MOST_DRIFT_IN_A_BATCH
        if _are_alike(plain, extended.tobytes()) and not _are_alike(plain, extended.tobytes(), drift):
            noise = float(np.linalg.norm(plain - self._probe([text])[0]) / np.linalg.norm(plain))
            drift = max(drift, 2 * noise)
        return drift if _are_alike(plain, extended.tobytes(), drift) else None

    def _probe(self, texts: list[str]) -> list[Vector]:
        self.prepare()
        return [np.asarray(vector, np.float32) for vector in self.encode(texts, "document", prompted=False)]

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
            if self._source.max_length:
                self._model.max_seq_length = self._source.max_length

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
            prompt = self._own_prompt(role) if prompted else ""
            encode = getattr(self._model, f"encode_{role}")
        return list(encode(texts, prompt=prompt, batch_size=len(texts), show_progress_bar=False))

    def _own_prompt(self, role: Role) -> str:
        # The library would pick its own empty document prompt over one of another name, or the default.
        names = [*_PROMPT_NAMES[role], self._model.default_prompt_name]
        return next(filter(None, map(self._model.prompts.get, names)), "")

    def token_limit(self, prefix: str | None) -> tuple[str, int] | None:
        self.prepare()
        tokenizer: Any = getattr(self._model, "tokenizer", None)
        limit = self._model.max_seq_length
        if not (hasattr(tokenizer, "backend_tokenizer") and isinstance(limit, int)):
            return None
        before = self._own_prompt("document") if prefix is None else prefix
        return tokenizer.backend_tokenizer.to_str(), max(1, limit - len(tokenizer(before)["input_ids"]))


class Embedded(NamedTuple):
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
        self._caches_queries = caches_queries  # Otherwise each query is embedded, and so timed, afresh.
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
        served = _ServedModels(self._model_key, self._cache)
        usual_texts = [_DIMENSIONS_PROBE, *(self._prefixes["query"] + text for text in queries)]
        try:
            self._model_key = served.current_key(self._embed_uncached, usual_texts)
        except Unreachable as error:
            if must_answer:
                raise
            # A job that is wholly cached needs no endpoint. Any other fails, so no two models' vectors are mixed.
            self._model_key, self._unreachable = served.last_key(), error
            warn("embedding.url did not answer, so the figures are those of the model that it last served.")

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

    def token_limit(self) -> TokenLimit | None:
        """Return how many tokens of a document it reads, if that is known. It is cached, to spare loading the model."""
        key = fingerprint(self.document_key, self._prompted["document"], "token limit")
        known = self._cache.get([key], tuple[str, int]).get(key)
        if known is None:
            prefix = None if self._prompted["document"] else self._prefixes["document"]
            known = self._encoder.token_limit(prefix) or ("", 0)
            self._cache.put({key: known})
        return TokenLimit(tokenizer_from(known[0]), known[1]) if known[0] else None

    def embedded_text(self, identity: Any, texts: Iterable[str]) -> EmbeddedText | None:
        """Return how much it reads of some documents, or None if that needs an endpoint which does not answer."""
        key = fingerprint(self.document_key, identity, "embedded text")
        known = self._cache.get([key], EmbeddedText).get(key)
        if known or self._unreachable:
            return known
        limit, prefix = self.token_limit(), self._prefixes["document"]
        if limit:
            found = counted_share(texts, limit)
        else:
            found = probed_share(texts, lambda text: self._encoder.characters_read(prefix + text) - len(prefix))
        self._cache.put({key: asdict(found)})
        return found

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
        by_text = {
            text: Embedded(self._checked(np.frombuffer(vector, np.float32)), milliseconds, is_cached)
            for text, (vector, milliseconds), is_cached in work.results(distinct_by_length(texts))
        }
        fresh = [text for text, embedded in by_text.items() if not embedded.is_cached]
        self._encoder.check_for_truncation(fresh)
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


class _EmbeddingRow(msgspec.Struct):
    embedding: list[float]
    index: int = 0


class _EmbeddingsReply(msgspec.Struct):
    data: list[_EmbeddingRow]


class EndpointEncoder(Encoder):
    """An embeddings endpoint, whose limits are learned from its refusals."""

    def __init__(
        self, url: str, model: str, revision: str | None = None, dimensions: int | None = None, key: str | None = None
    ) -> None:
        base, mark, query = url.partition("?")
        self._address = base.rstrip("/").removesuffix("/embeddings") + "/embeddings" + mark + query
        self._model, self._revision, self._dimensions = model, revision, dimensions
        self._endpoint = ModelEndpoint("embedding", self._address, key)
        self._limits = SizeLimits()
        self._dimensions_field = "dimensions"
        self._longest_checked: dict[str, int] = {}
        self._silently_truncated: str | None = None

    def identity(self) -> Any:
        return [self._address, self._model, self._revision, self._dimensions]

    def encode(self, texts: list[str], role: Role | None, prompted: bool = True) -> Sequence[Any]:
        return self._limits.results(self._request, texts)

    def check_for_truncation(self, texts: list[str]) -> None:
        """Check the longest text so far in each script, since scripts differ in how many tokens they take."""
        for size, text in sorted(((len(text.encode(errors="replace")), text) for text in texts), reverse=True):
            if self._silently_truncated or self._limits.truncated:
                return
            script = main_script(text)
            if size > self._longest_checked.get(script, ALWAYS_READ):
                self._longest_checked[script] = size
                self._check(text)

    def _check(self, text: str) -> None:
        with suppress(TooLarge):  # A server that refuses what does not fit has cut nothing.
            if self._drift_if_cut(text) is not None:
                self._silently_truncated = shorten(text, 40)

    def characters_read(self, text: str) -> int:
        with suppress(TooLarge):
            return super().characters_read(text)
        trial = SizeLimits()  # A text that is only tried is no cause for a warning.
        trial.results(self._request, [text])
        return trial.truncated.get(hash(text), ("", len(text)))[1]

    def _probe(self, texts: list[str]) -> list[Vector]:
        return [np.asarray(row, np.float32) for row in self._request(texts)]

    def warn_of_truncation(self) -> None:
        if self._limits.truncated:
            embedded = self._limits.describe_truncated()
        elif self._silently_truncated:
            embedded = f"only the start of each text past its limit of tokens, such as {self._silently_truncated!r}"
        else:
            return
        warn(f"The endpoint embedded {embedded}. To embed all of a document, choose a chunking, or smaller chunks.")

    def close(self) -> None:
        self._endpoint.close()

    def _request(self, texts: list[str]) -> list[list[float]]:
        reply = self._post({"model": self._model, "input": texts})
        try:
            rows = sorted(msgspec.json.decode(reply.content, type=_EmbeddingsReply).data, key=lambda row: row.index)
        except msgspec.DecodeError:
            rows = []
        if len(rows) != len(texts):
            raise EngineError(
                f"{self._address} gave {len(rows)} embeddings for {len(texts)} texts. Check embedding.url."
            )
        return [row.embedding for row in rows]

    def _post(self, body: dict[str, Any]) -> HttpReply:
        """Send a request with the dimensions, under Voyage's name for them if OpenAI's is refused."""
        field = self._dimensions_field
        try:
            return self._endpoint.post(body | ({field: self._dimensions} if self._dimensions else {}))
        except Misunderstood as refusal:
            if not self._dimensions or field not in str(refusal):
                raise
            if field != "dimensions":
                raise EngineError(f"{refusal} Leave embedding.dimensions out to get the model's own.") from None
        self._dimensions_field = "output_dimension"
        return self._post(body)
