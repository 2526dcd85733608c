import pytest
from support.rated_world import write_world


@pytest.fixture
def world(tmp_path, monkeypatch, in_an_empty_folder):
    """With a cache of its own, so that no test finds another's grades."""
    monkeypatch.setenv("RANKTRIAL_HOME", str(tmp_path / "home"))
    write_world()
