import pytest
from support.handbook import write_handbook


@pytest.fixture(autouse=True)
def handbook(in_an_empty_folder):
    write_handbook()


@pytest.fixture
def own_cache(tmp_path, monkeypatch):
    """So that no test finds another's replies."""
    monkeypatch.setenv("RANKTRIAL_HOME", str(tmp_path / "home"))
