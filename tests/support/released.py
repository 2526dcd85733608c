"""What earlier releases stored, and how to compare today's figures with theirs."""

import shutil
from pathlib import Path

import pytest

from support.needs import PROJECT

# Where the files were, and how the warnings and the verdict's sentence are worded, are not figures.
INCIDENTAL = {"inputs", "input_sha256", "warnings", "sentence"}


def copy_released(name):
    """Copies a folder of fixtures into the working folder."""
    shutil.copytree(PROJECT / "tests/released" / name, ".", dirs_exist_ok=True)
    for config in Path().rglob("*.yaml"):
        config.write_text(config.read_text().replace("/project", str(Path.cwd())))


def assert_holds(now, released, place="", but=INCIDENTAL):
    """Every released key is still there, with its value. New keys may stand beside them."""
    if isinstance(released, dict):
        for key in released.keys() - but:
            assert key in now, f"{place}.{key} is gone"
            assert_holds(now[key], released[key], f"{place}.{key}", but)
    elif isinstance(released, list):
        assert len(now) == len(released), place
        for number, (item, expected) in enumerate(zip(now, released, strict=True)):
            assert_holds(item, expected, f"{place}[{number}]", but)
    else:
        assert now == (pytest.approx(released, abs=1e-12) if isinstance(released, float) else released), place
