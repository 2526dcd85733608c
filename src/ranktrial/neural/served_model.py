"""Identifies the model that an endpoint serves. Its URL and name stay the same when somebody replaces it."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from ranktrial.runtime.cache import Cache
from ranktrial.runtime.fingerprint import fingerprint

Vector = NDArray[np.float32]
PROBE = "Which of these 12 blue jackets packs best for a rainy, freezing week? Quick answer: the baggy one."
_MOST_DRIFT = 0.03
"""The share of its length by which one model's vector may vary, with the hardware and the batch."""


class ServedModels:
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


def _are_alike(vector: Vector, stored: bytes) -> bool:
    if len(stored) != vector.nbytes:
        return False
    return bool(np.linalg.norm(vector - np.frombuffer(stored, np.float32)) <= _MOST_DRIFT * np.linalg.norm(vector))
