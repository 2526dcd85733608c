"""What some tests need. They skip without it, except in CI, which has it all."""

import importlib.util
import os
from pathlib import Path

import pytest

PROJECT = Path(__file__).parents[2]
SHARED = PROJECT.parent / "shared" / "data"


def lacking(reason):
    if os.environ.get("RANKTRIAL_TEST_EVERYTHING"):
        pytest.fail(f"{reason}, and nothing may be skipped here")
    pytest.skip(reason)


def need_module(name, extra):
    if importlib.util.find_spec(name) is None:
        lacking(f"the extra '{extra}' is not installed")
