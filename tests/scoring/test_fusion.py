import pickle

import pytest
from support.commands import ranktrial, refusal, write

from ranktrial import evaluate, fuse

FIRST, SECOND = {"q": {"a": 3, "b": 2, "c": 1}}, {"q": {"c": 10, "d": 0}}


@pytest.mark.parametrize(
    ("method", "weights", "expected"),
    [
        ("rrf", None, {"a": 1 / 61, "b": 1 / 62, "c": 1 / 63 + 1 / 61, "d": 1 / 62}),
        ("minmax", [1, 3], {"a": 1, "b": 0.5, "c": 3, "d": 0}),
        ("z-score", None, {"a": 1.5**0.5, "b": 0, "c": 1 - 1.5**0.5, "d": -1}),
        ("minmax", [0, 1], {"c": 1, "d": 0}),
    ],
)
def test_methods(method, weights, expected):
    assert fuse([FIRST, SECOND], method, weights).to_dict() == {"q": pytest.approx(expected)}


def test_a_fused_file_reads_back_with_its_odd_ids():
    runs = ["--run", write("a.json", '{"#q 1": {"x y": 2, "z": 1}}'), "--run", write("b.json", '{"#q 1": {"x y": 5}}')]
    ranktrial("fuse", *runs, "--output", "fused")
    assert evaluate("fused", {"#q 1": {"x y": 1}}, "mrr").metrics == {"mrr": 1}
    assert "2 rankings but 1 weights" in refusal("fuse", *runs, "--weights", "1")
    assert "overwritten" in refusal("fuse", *runs, "--output", "a.json")


def test_a_scored_run_can_be_pickled_for_another_process(monkeypatch):
    monkeypatch.setattr("ranktrial.core.run.FEW", 0)
    fused, qrels = fuse([FIRST, SECOND]), {"q": {"c": 1}}
    before = evaluate(fused, qrels).metrics
    pickled = pickle.dumps(fused)
    monkeypatch.setattr("ranktrial.core.run.hash", lambda text: hash(f"salt {text}"), raising=False)
    assert evaluate(copy := pickle.loads(pickled), qrels).metrics == before
    assert copy.to_dict() == fused.to_dict()
