"""A hash that names a value in caches and indexes."""

import hashlib
from typing import Any

import msgspec


def fingerprint(*parts: Any) -> str:
    """The same for equal JSON values, whatever the order of their keys."""
    return hashlib.sha256(msgspec.json.encode(parts, order="sorted")).hexdigest()
