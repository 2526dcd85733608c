"""A tokenizer from the Hugging Face hub, a folder or a tokenizer.json."""

import hashlib
from functools import cache, cached_property
from pathlib import Path

from ranktrial.errors import InputError, shorten

DEFAULT_TOKENIZER = "openai-community/gpt2"
_FILE = "tokenizer.json"


class Tokenizer:
    """Counts and locates the tokens of a text, with no truncation and no special tokens."""

    def __init__(self, key: str, name: str) -> None:
        import tokenizers

        try:
            self._library = tokenizers.Tokenizer.from_file(_file_of(name))
        except Exception as error:  # The hub and the parser each raise their own errors.
            cause = shorten(" ".join(str(error).split()), 200)
            raise InputError(
                f"{key}: cannot load '{name}' ({cause}). Give a model's name on the Hugging Face hub, or a {_FILE}."
            ) from error
        self._library.no_truncation()
        self._library.no_padding()

    @cached_property
    def identity(self) -> str:
        return hashlib.sha256(self.as_json().encode()).hexdigest()

    def as_json(self) -> str:
        return str(self._library.to_str())

    def count(self, text: str) -> int:
        return len(self._library.encode(text, add_special_tokens=False))

    def starts(self, text: str) -> list[int]:
        """Return the offset of each token. The tokens of one character share an offset."""
        return [start for start, _ in self._library.encode(text, add_special_tokens=False).offsets]


@cache
def tokenizer_named(key: str, name: str) -> Tokenizer:
    """Load a tokenizer once for the process. `key` is the setting that chose it, for errors."""
    return Tokenizer(key, name)


def _file_of(name: str) -> str:
    """Return the path of a tokenizer's file, downloading it only if it is not on disk."""
    path = Path(name).expanduser()
    if path.exists() or path.suffix == ".json":
        return str(path / _FILE if path.is_dir() else path)
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    cached = try_to_load_from_cache(name, _FILE)
    return cached if isinstance(cached, str) else hf_hub_download(name, _FILE)
