"""Small inputs in the shapes that other tools write, each with its right result."""

import json
import shlex
import shutil
import tomllib
from pathlib import Path

import pytest
from support.commands import ranktrial, read_json, refusal

CASES = Path(__file__).with_name("cases")
LISTED = tomllib.loads((CASES / "cases.toml").read_text("utf-8"))["case"]


def needs_the_engine(name):
    return LISTED[name]["args"].startswith(("dataset=", "experiment="))


@pytest.mark.parametrize("name", [pytest.param(n, marks=[pytest.mark.slow] * needs_the_engine(n)) for n in LISTED])
def test_case(name):
    case = LISTED[name]
    shutil.copytree(CASES, ".", dirs_exist_ok=True)
    words = shlex.split(case["args"])
    if "counts" in case:
        rows = map(json.loads, ranktrial(*words).out.splitlines())
        assert {row["text"]: row["count"] for row in rows} == case["counts"]
        return
    words += ["--output-dir", "out"] if words[0] == "evaluate" else ["output_dir=out"]
    if "refused" in case:
        assert case["refused"] in refusal(*words)
        return
    ranktrial(*words)
    result = read_json("out/metrics.json")
    assert result["metrics"]["mrr@10"] == pytest.approx(case["mrr"], abs=1e-4)
    assert result["coverage"]["n_evaluable_qids"] == case["queries"]


def test_an_answer_in_thai_that_lacks_one_short_word():
    ranktrial("evaluate-answers", CASES / "answers-th.jsonl", "--output-dir", "out")
    assert 0.5 < read_json("out/metrics.json")["metrics"]["token_f1"] < 1
