"""A cross-encoder's scores, each computed once."""

import time
from collections.abc import Sequence
from typing import Any

from ranktrial.neural.model_source import ModelSource
from ranktrial.runtime.cache import Cache
from ranktrial.runtime.fingerprint import fingerprint
from ranktrial.runtime.progress import Progress


class CrossEncoder:
    def __init__(self, source: ModelSource, cache: Cache, progress: Progress, batch_size: int) -> None:
        self._source = source
        self._cache = cache
        self._progress = progress
        self._batch_size = batch_size
        self._model_key = fingerprint(source.identity())
        self._model: Any = None

    def score(self, question: str, texts: Sequence[str]) -> tuple[list[float], float, bool]:
        """A score for each text, the milliseconds that they took when first computed, and whether any was cached."""
        keys = {text: fingerprint(self._model_key, question, text) for text in texts}
        known = self._cache.get(list(keys.values()), tuple[float, float])
        any_cached = bool(known)
        if missing := sorted((text for text, key in keys.items() if key not in known), key=len):
            if self._model is None:
                self._model = self._source.load("CrossEncoder", self._progress)
            started = time.perf_counter()
            # Raw logits: a sigmoid would round the best scores into ties.
            scores = self._model.predict(
                [(question, text) for text in missing],
                batch_size=self._batch_size,
                show_progress_bar=False,
                activation_fn=lambda logits: logits,
            )
            share = (time.perf_counter() - started) * 1000 / len(missing)
            fresh = {keys[text]: (float(score), share) for text, score in zip(missing, scores, strict=True)}
            self._cache.put(fresh)
            known |= fresh
        return [known[keys[text]][0] for text in texts], sum(known[key][1] for key in keys.values()), any_cached
