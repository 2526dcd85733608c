"""sentence-transformers models, loaded only when something is not in the cache."""

import hashlib
import importlib.util
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ranktrial.errors import InputError, shorten
from ranktrial.runtime.progress import Progress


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

    def load(self, class_name: str, progress: Progress) -> Any:
        """Load the model as this class of sentence-transformers. With no device given, it uses a GPU if it can."""
        self.check_installed()
        with progress.task(f"Loading {self.model}"):
            import sentence_transformers

            try:
                with _without_progress_bars():
                    model = getattr(sentence_transformers, class_name)(
                        self.model, revision=self.revision, device=self.device, trust_remote_code=self.trust_remote_code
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
        if self.max_length:
            model.max_seq_length = self.max_length
        return model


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
