"""Small inputs in the shapes that other tools write, each with its right result."""

import shlex
import shutil
import tomllib
from pathlib import Path

import pytest
from support.commands import ranktrial, read_json, refusal

CASES = Path(__file__).with_name("cases")
LISTED = tomllib.loads((CASES / "cases.toml").read_text("utf-8"))["case"]


@pytest.mark.parametrize("name", LISTED)
def test_case(name):
    case = LISTED[name]
    shutil.copytree(CASES, ".", dirs_exist_ok=True)
    words = shlex.split(case["args"])
    words += ["--output-dir", "out"] if words[0] == "evaluate" else ["output_dir=out"]
    if "refused" in case:
        assert case["refused"] in refusal(*words)
        return
    ranktrial(*words)
    result = read_json("out/metrics.json")
    assert result["metrics"]["mrr@10"] == pytest.approx(case["mrr"], abs=1e-4)
    assert result["coverage"]["n_evaluable_qids"] == case["queries"]
