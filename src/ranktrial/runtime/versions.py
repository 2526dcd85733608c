"""The versions of the software that produced a result."""

import importlib.metadata
import platform
from functools import cache

_LIBRARIES = ("ranktrial", "elastic-transport", "hydra-core", "ir_datasets", "jinja2")


_version_of = cache(importlib.metadata.version)


def versions() -> dict[str, str]:
    """Return the versions of Python and of the libraries that can affect a result."""
    return {"python": platform.python_version(), **{name: _version_of(name) for name in _LIBRARIES}}
