"""What a result was made with."""

import importlib.metadata
import platform

_LIBRARIES = ("ranktrial", "elastic-transport", "hydra-core", "ir_datasets", "jinja2")


def versions() -> dict[str, str]:
    return {"python": platform.python_version(), **{name: importlib.metadata.version(name) for name in _LIBRARIES}}
