"""How much disk the local engine's indexes and the caches may take."""

import math
import os
import re

from ranktrial.errors import InputError

INDEX_LIMIT, CACHE_LIMIT = "RANKTRIAL_INDEX_LIMIT", "RANKTRIAL_CACHE_LIMIT"
_DEFAULT_LIMITS = {INDEX_LIMIT: "20g", CACHE_LIMIT: "10g"}


def disk_limit(variable: str) -> float:
    """Return the limit that this environment variable sets, in bytes."""
    text = os.environ.get(variable, "").strip().lower() or _DEFAULT_LIMITS[variable]
    if text == "0":
        return 0
    if text == "inf":
        return math.inf
    if size := re.fullmatch(r"(\d+(?:\.\d+)?) ?([kmgt])b?", text):
        return float(size[1]) * 1000.0 ** (1 + "kmgt".index(size[2]))
    raise InputError(f"{variable} is '{os.environ[variable]}'. Give a size with its unit, such as 500m or 20g, or inf.")
