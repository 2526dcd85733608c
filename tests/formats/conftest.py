import pytest

from ranktrial.formats import run_tables


@pytest.fixture(params=["line by line", "at speed"])
def both_parsers(request, monkeypatch):
    """Small files are otherwise never given to the fast one."""
    if request.param == "at speed":
        monkeypatch.setattr(run_tables, "is_worth_polars", bool)
