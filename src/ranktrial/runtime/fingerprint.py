"""A hash that identifies a value in caches and indexes."""

import hashlib
from collections.abc import Mapping
from typing import Any

import msgspec


def fingerprint(*parts: Any) -> str:
    """Return a hash that is the same for equal JSON values, whatever the order of their keys."""
    return hashlib.sha256(msgspec.json.encode(parts, order="sorted", enc_hook=_as_dict)).hexdigest()


def _as_dict(value: Any) -> dict[Any, msgspec.Raw]:
    """Encode a mapping one value at a time, because a lazy mapping may build each value on demand."""
    if not isinstance(value, Mapping):
        raise TypeError(f"Cannot take the fingerprint of a {type(value).__name__}")
    return {key: msgspec.Raw(msgspec.json.encode(item, order="sorted")) for key, item in value.items()}
