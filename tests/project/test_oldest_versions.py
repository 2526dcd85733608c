"""The oldest versions that pyproject.toml allows do work, for the libraries whose older ones did not."""

import os
import subprocess
import sys
import tomllib

import pytest
from support.needs import PROJECT

DEPENDENCIES = tomllib.loads((PROJECT / "pyproject.toml").read_text())["project"]["dependencies"]
SPLITS_CODE = """
from ranktrial.datasets.chunks import Chunker
for suffix in (".py", ".js", ".ts", ".tsx", ".java", ".go", ".rs"):
    assert Chunker("structure", 50, 0).spans("a = 1;\\n" * 2000, f"code{suffix}")
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("prefix", "program"),
    [("pydantic", "import ranktrial.config.schema"), ("tree-sitter-", SPLITS_CODE)],
    ids=["pydantic", "grammars"],
)
def test_the_oldest_version_gives_no_error_or_warning(prefix, program):
    oldest = [line.replace(">=", "==") for line in DEPENDENCIES if line.startswith(prefix)]
    assert all("==" in line for line in oldest)
    subprocess.run([sys.executable, "-m", "pip", "install", "--quiet", "--target", "old", *oldest], check=True)
    done = subprocess.run(
        [sys.executable, "-c", program], env=os.environ | {"PYTHONPATH": "old"}, capture_output=True, text=True
    )
    assert (done.returncode, done.stderr) == (0, "")
