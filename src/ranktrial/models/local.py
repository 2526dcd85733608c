"""Loads sentence-transformers models, only when something is not in the cache, and scores with a cross-encoder."""

import hashlib
import importlib.util
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ranktrial.errors import InputError, shorten
from ranktrial.runtime.cache import Cache
from ranktrial.runtime.cached_work import CachedWork
from ranktrial.runtime.files import fingerprint
from ranktrial.runtime.work import Progress


@dataclass(frozen=True)
class ModelSource:
    """Where a sentence-transformers model comes from: a name on the Hugging Face hub, or a folder."""

    group: str
    """The config group that chose it."""
    model: str
    revision: str | None = None
    device: str | None = None
    max_length: int | None = None
    trust_remote_code: bool = False

    def check_installed(self) -> None:
        if importlib.util.find_spec("sentence_transformers") is None:
            raise InputError(
                f"{self.group}.model needs sentence-transformers, which is not installed. "
                "Install ranktrial's extra 'neural': pip install \".[neural]\" in its checkout."
            )

    def identity(self) -> list[Any]:
        """Return what identifies the model. A folder is known by its content, since it may be trained again."""
        folder = Path(self.model)
        own_code = ["own code"] if self.trust_remote_code else []
        if not folder.is_dir():
            return [self.model, self.revision, self.max_length, *own_code]
        digests = {}
        for path in sorted(folder.rglob("*")):
            name = path.relative_to(folder)
            if path.is_file() and not any(part.startswith(".") for part in name.parts):
                with path.open("rb") as file:
                    digests[name.as_posix()] = hashlib.file_digest(file, "sha256").hexdigest()
        return [digests, self.max_length, *own_code]

    def load(self, class_name: str, progress: Progress, **keywords: Any) -> Any:
        """Load the model as this class of sentence-transformers. With no device given, it uses a GPU if it can."""
        self.check_installed()
        with progress.task(f"Loading {self.model}"):
            import sentence_transformers

            try:
                with _without_progress_bars():
                    return getattr(sentence_transformers, class_name)(
                        self.model,
                        revision=self.revision,
                        device=self.device,
                        trust_remote_code=self.trust_remote_code,
                        **keywords,
                    )
            except Exception as error:  # The hub, transformers and torch each raise their own errors.
                if "trust_remote_code" in str(error) and not self.trust_remote_code:
                    raise InputError(
                        f"{self.group}.model: '{self.model}' comes with code of its own, which would run here. "
                        f"If you trust it, set {self.group}.trust_remote_code=true."
                    ) from error
                cause = shorten(" ".join(str(error).split()), 200)
                raise InputError(
                    f"{self.group}.model: cannot load '{self.model}' ({cause}). Check the name."
                ) from error


def distinct_by_length(texts: Iterable[str]) -> list[str]:
    """Return each text once, the shortest first. Texts of like length then share a batch, and need little padding."""
    return sorted(dict.fromkeys(texts), key=len)


@contextmanager
def _without_progress_bars() -> Iterator[None]:
    from transformers.utils import logging

    were_on = logging.is_progress_bar_enabled()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        if were_on:
            logging.enable_progress_bar()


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
            self._model = self._source.load("CrossEncoder", self._progress, max_length=self._source.max_length)
        from torch.nn import Identity  # Before 5.4, sentence-transformers takes only a module as the activation.

        started = time.perf_counter()
        scores = self._model.predict(
            [(question, text) for text in texts],
            batch_size=self._batch_size,
            show_progress_bar=False,
            activation_fn=Identity(),  # A sigmoid would round the best scores into ties.
        )
        share = (time.perf_counter() - started) * 1000 / len(texts)
        return [(float(score), share) for score in scores]
