"""A cross-encoder's scores, each computed once."""

import time
from collections.abc import Sequence
from typing import Any

from ranktrial.neural.model_source import ModelSource, distinct_by_length
from ranktrial.runtime.cache import Cache
from ranktrial.runtime.cached_work import CachedWork
from ranktrial.runtime.fingerprint import fingerprint
from ranktrial.runtime.progress import Progress


class CrossEncoder:
    """A local cross-encoder, which is loaded only once a score is missing from the cache."""

    def __init__(self, source: ModelSource, cache: Cache, progress: Progress, batch_size: int) -> None:
        self._source = source
        self._cache = cache
        self._progress = progress
        self._batch_size = batch_size
        self._model_key = fingerprint(source.identity())
        self._model: Any = None

    def score(self, question: str, texts: Sequence[str]) -> tuple[list[float], float, bool]:
        """Return each text's score, the milliseconds that they took when first computed, and whether any was cached."""
        work: CachedWork[str, tuple[float, float]] = CachedWork(
            lambda missing: self._predict(question, missing),
            lambda text: fingerprint(self._model_key, question, text),
            self._cache,
            tuple[float, float],
            batch=len(texts),
        )
        scores, milliseconds, any_cached = {}, 0.0, False
        for text, (score, share), is_cached in work.results(distinct_by_length(texts)):
            scores[text] = score
            milliseconds += share
            any_cached |= is_cached
        return [scores[text] for text in texts], milliseconds, any_cached

    def _predict(self, question: str, texts: list[str]) -> list[tuple[float, float]]:
        """Return each text's score, and its share of the milliseconds."""
        if self._model is None:
            self._model = self._source.load("CrossEncoder", self._progress)
        started = time.perf_counter()
        scores = self._model.predict(
            [(question, text) for text in texts],
            batch_size=self._batch_size,
            show_progress_bar=False,
            activation_fn=lambda logits: logits,  # A sigmoid would round the best scores into ties.
        )
        share = (time.perf_counter() - started) * 1000 / len(texts)
        return [(float(score), share) for score in scores]
