import pytest

from ranktrial.formats.text import tidy_blocks


@pytest.fixture(params=["line by line", "at speed"])
def both_parsers(request, monkeypatch):
    """Small files are otherwise never given to the fast one."""
    if request.param == "at speed":
        monkeypatch.setattr(tidy_blocks, "is_worth_polars", bool)
