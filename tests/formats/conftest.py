import pytest

from ranktrial.formats.runs import run_lines


@pytest.fixture(params=["line by line", "at speed"])
def both_parsers(request, monkeypatch):
    """Small files are otherwise never given to the fast one."""
    if request.param == "at speed":
        monkeypatch.setattr(run_lines, "_is_worth_polars", bool)
