"""A tokenizer from the Hugging Face hub, a folder or a tokenizer.json, and an estimate that needs none."""

import hashlib
import re
from functools import cache, cached_property
from pathlib import Path

from ranktrial.errors import InputError, shorten

DEFAULT_TOKENIZER = "openai-community/gpt2"
_FILE = "tokenizer.json"
_USUAL_TOKEN = re.compile(r"[A-Za-z]{1,8}|[0-9]{1,3}|[^\W\d_\u0800-\U0010ffff]{1,3}|\n\s*|[!-/:-@\[-`{-~]{1,2}|\S")


class Tokenizer:
    """Counts and locates the tokens of a text, with no truncation and no special tokens."""

    def __init__(self, definition: str) -> None:
        """Load the content of a tokenizer.json."""
        import tokenizers

        self._library = tokenizers.Tokenizer.from_str(definition)
        self._library.no_truncation()
        self._library.no_padding()

    @cached_property
    def identity(self) -> str:
        return hashlib.sha256(self.as_json().encode()).hexdigest()

    def as_json(self) -> str:
        return str(self._library.to_str())

    def count(self, text: str) -> int:
        return len(self._library.encode(text, add_special_tokens=False))

    def counts(self, texts: list[str]) -> list[int]:
        return list(map(len, self._library.encode_batch(texts, add_special_tokens=False)))

    def starts(self, text: str) -> list[int]:
        """Return the offset of each token. The tokens of one character share an offset."""
        return [start for start, _ in self._library.encode(text, add_special_tokens=False).offsets]


@cache
def tokenizer_named(key: str, name: str) -> Tokenizer:
    """Load a tokenizer once for the process. `key` is the setting that chose it, for errors."""
    try:
        return tokenizer_from(Path(_file_of(name)).read_text(encoding="utf-8"))
    except Exception as error:  # The hub and the parser each raise their own errors.
        cause = shorten(" ".join(str(error).split()), 200)
        raise InputError(
            f"{key}: cannot load '{name}' ({cause}). Give a model's name on the Hugging Face hub, or a {_FILE}."
        ) from error


@cache
def tokenizer_from(definition: str) -> Tokenizer:
    return Tokenizer(definition)


def estimated_tokens(text: str) -> int:
    """Estimate a text's tokens with no tokenizer, by cutting it into pieces of the sizes that tokens usually have."""
    return len(_USUAL_TOKEN.findall(text))


def _file_of(name: str) -> str:
    """Return the path of a tokenizer's file, downloading it only if it is not on disk."""
    path = Path(name).expanduser()
    if path.exists() or path.suffix == ".json":
        return str(path / _FILE if path.is_dir() else path)
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    cached = try_to_load_from_cache(name, _FILE)
    return cached if isinstance(cached, str) else hf_hub_download(name, _FILE)
