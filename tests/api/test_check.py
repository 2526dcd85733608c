"""result.check(), for a test suite."""

import pytest
from support.commands import dataset

import ranktrial as api

pytestmark = pytest.mark.filterwarnings("ignore::ranktrial.RanktrialWarning")
QRELS = {"q": {"a": 1}, "r": {"b": 1}}
GOOD, BAD = {"q": {"a": 1.5}, "r": {"b": 1.5}}, {"q": {"x": 2.5, "a": 1.5}, "r": {"x": 1.5}}


def failures(result):
    with pytest.raises(AssertionError) as raised:
        result.check()
    return str(raised.value).splitlines()


def test_it_names_each_failed_gate_and_no_other():
    gates = ["mrr@10>=0.9", "recall@10>=0.5", "ndcg@10>=0.8"]
    api.evaluate(GOOD, QRELS, require=gates).check()
    mrr, ndcg = failures(api.evaluate(BAD, QRELS, require=gates))
    assert "mrr@10>=0.9" in mrr and "0.25" in mrr and "ndcg@10>=0.8" in ndcg


def test_a_comparison_names_the_run():
    [line] = failures(api.matrix({"old": GOOD, "same": GOOD, "new": BAD}, QRELS, max_drop=0.1))
    assert "worsens by at most 0.1" in line and "(new)" in line


def test_it_refuses_to_pass_with_no_gate():
    with pytest.raises(api.InputError, match="no gate"):
        api.evaluate(BAD, QRELS).check()


def test_a_sweep_names_the_job_that_failed_and_a_history_its_gate():
    def search(question, depth, place=0):
        return [*"xyz"[: 6 // (2 - place) // 6], question]

    data = dataset({"a": "a"}, {"q": "a"}, {"q": {"a": 1}})
    swept = api.sweep([*data, "search.params.place=0,1,2", "gates.require=['mrr@10>=1']"], search=search)
    crashed, gate = failures(swept)
    assert "place=2 did not finish" in crashed and "mrr@10>=1" in gate and "place=1" in gate
    [line] = failures(api.history(list(swept.jobs.values()), max_drop=0.1))
    assert "at most 0.1" in line
