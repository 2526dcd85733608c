import sys

import pytest

from ranktrial.backends.local_node import LocalEngine
from ranktrial.runtime import retries


@pytest.fixture(autouse=True)
def no_engine_unless_asked_for(request, monkeypatch, tmp_path):
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(retries, "_LONGEST_PAUSE", 0.01)
    monkeypatch.setattr("ranktrial.runtime.cached_work.cache_folder", lambda: tmp_path / "cache")
    if "engine" not in request.fixturenames:
        monkeypatch.setattr(LocalEngine, "start", lambda *_: pytest.fail("the engine was reached"))
