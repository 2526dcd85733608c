"""Gates on empty results, overlap, latency, segments, traffic and single queries."""

from pathlib import Path

import pytest
from support.commands import job, ranktrial, read_json, refusal, write, write_lines
from support.shops import ranked_by, shop, trec

import ranktrial as api

pytestmark = pytest.mark.filterwarnings("ignore::ranktrial.RanktrialWarning")
QUERIES = [
    {"id": "1", "text": "acme tent", "type": "brand", "must_win": "Yes", "traffic": 90},
    {"id": "2", "text": "stove", "type": "thing", "must_win": "no", "traffic": 4},
    {"id": "3", "text": "rope", "type": "thing", "must_win": "yes", "traffic": 4},
    {"id": "4", "text": "map", "type": "thing", "new": "yes", "traffic": 2},
]
QRELS = {qid: {"right": 1} for qid in "123"}
BEFORE = {"1": ["right"], "2": ["wrong"], "3": ["wrong", "right"], "4": ["x"]}
AFTER = {"1": ["wrong"], "2": ["right"], "3": ["right", "wrong"], "4": []}


def gates(before=BEFORE, after=AFTER, **options):
    return api.compare(before, after, QRELS, "mrr@10", queries=QUERIES, **options).to_dict()["gates"]


@pytest.mark.parametrize(
    ("gate", "weighted", "value", "passed"),
    [
        ("zero_results<=0.1", False, 0.25, False),
        ("zero_results<=0.1", True, 0.02, True),
        ("zero_results<=0 where type=brand", False, 0, True),
        ("each zero_results<=0", True, 1, False),
        ("jaccard@10>=0.25", False, 0.25, True),
        ("rbo@10>0.5", False, 0.225, False),
        ("changed@10<1", False, 1, False),
        ("mrr@10>=0.6", False, 2 / 3, True),
        ("mrr@10>=0.6", True, 8 / 98, False),
        ("MRR@10 >= 0.6 WHERE type = Thing", False, 1, True),
        ("each mrr@10>=1 where must_win=yes", False, 0, False),
        ("each mrr@10>=1 where must_win=no", False, 1, True),
        ("each mrr@10>=0 where new=yes", False, None, False),
        ("mrr@10>=0 where new=yes", False, None, False),
        ("p95_ms<=200", False, None, False),
    ],
)
def test_requirements(gate, weighted, value, passed):
    [result] = gates(require=gate, weighted=weighted)
    assert (result["value"], result["passed"]) == (value if value is None else pytest.approx(value), passed)


def test_one_query_cannot_fall_unseen_under_a_mean_that_holds():
    mean, each = gates(max_drop=0.9, max_query_drop=0.5)
    assert (mean["passed"], each["passed"], each["value"]) == (True, False, -1)
    assert "'acme tent'" in each["detail"]
    assert gates(max_query_drop=1)[0]["passed"]
    [weighted] = gates(max_drop=0, weighted=True)
    assert (weighted["passed"], weighted["value"]) == (False, pytest.approx((-90 + 4 + 2) / 98))


def test_a_query_that_a_run_file_lacks_fails_its_gates():
    after = {qid: hits for qid, hits in BEFORE.items() if qid != "1"}
    found = gates(after=after, max_query_drop=0.9, require="each mrr@10>0 where must_win=yes")
    assert [(gate["passed"], gate["value"]) for gate in found] == [(False, 0), (False, -1)]


def test_the_worst_queries_are_listed_by_their_text():
    runs = ["--baseline-run", trec("a", BEFORE), "--candidate-run", trec("b", AFTER)]
    labels = ["--qrels", write("qrels", "1 0 right 1\n2 0 right 1\n"), "--query-file", write_lines("q", QUERIES)]
    out = ranktrial("compare", *runs, *labels, "--max-query-drop", "0.5", "--output-dir", "out", status=1).out
    assert "acme tent" in out.partition("Got worse")[2].partition("Gates")[0]
    assert "| acme tent | 1.0000 | 0.0000 | -1.0000 | 90 |" in Path("out/report.md").read_text()


def test_a_lone_run_file_cannot_pass_a_gate_on_what_it_cannot_show():
    run = trec("run", AFTER)
    assert not api.evaluate(run, no_qrels=True, require="zero_results<=0.5").passed
    assert not api.evaluate(run, no_qrels=True, require="zero_results<=0.5", queries={"other": "ids"}).passed
    assert api.evaluate(run, no_qrels=True, require="zero_results<=0.25", queries=QUERIES).passed
    assert not api.evaluate(run, no_qrels=True, require="zero_results<0.25", queries=QUERIES).passed


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"require": "zero_results<=5"}, "from 0 to 1"),
        ({"require": "jaccard@5>=0.5"}, "Did you mean 'jaccard@10'"),
        ({"require": "jaccard@10>=0.5"}, "needs a baseline"),
        ({"require": "each p95_ms<=5"}, "Leave out 'each'"),
        ({"require": "mrr>=0.5 where typ=brand"}, "Did you mean 'type'"),
        ({"require": "mrr>=0.5 where type=brands"}, "Did you mean 'brand'"),
        ({"require": "mrr>=0.5 where type"}, "Cannot read the gate"),
        ({"require": "mrr>=0.5", "weighted": True, "queries": {"1": "tent"}}, "cannot be weighted"),
        ({"require": "mrr>=0.5", "no_qrels": True, "qrels": None}, "needs labels"),
    ],
)
def test_a_gate_that_cannot_be_worked_out_is_refused(options, cause):
    with pytest.raises(api.InputError, match=cause):
        api.evaluate(AFTER, **{"qrels": QRELS, "queries": QUERIES} | options)


def test_gates_in_a_job_with_no_labels():
    queries = [{"text": "slow", "type": "slow"}, *({"text": f"q{n}", "type": "quick"} for n in range(3))]
    data = shop(queries, before={"slow": ["a"], "q0": ["a"]}, after={"slow": ["a"]})
    job(*data, folder="main")
    require = "gates.require=[zero_results<=0.5,changed@10<=0.25,p95_ms<=40,p95_ms<=40 where type=quick]"
    summary = job(*data, ranked_by("after"), "gates.baseline=main", require, status=1)
    assert [gate["passed"] for gate in summary["gates"]] == [False, True, False, True]
    ranktrial("evaluate", "--run", "job", "--require", "mean_ms>=50 where type=slow", "--output-dir", "out")
    assert "needs labels" in refusal(*data, "gates.baseline=main", "gates.max_query_drop=0.1")
    assert "needs gates.baseline" in refusal(*data, "gates.require=[rbo@10>=0.5]")


def test_a_slow_query_weighs_as_much_as_its_traffic():
    queries = [{"text": "slow", "traffic": 90}, *({"text": f"q{n}", "traffic": 1} for n in range(4))]
    job(*shop(queries, before={}), "gates.require=[p50_ms<=50]")
    assert not api.evaluate("job", require="p50_ms<=50", weighted=True).passed


def test_a_job_cannot_pass_by_asking_fewer_queries():
    data = shop(["tent", "map"], before={"tent": ["a"]})
    job(*data, folder="main")
    gated = ["gates.baseline=main", "gates.require=[zero_results<=0,jaccard@10>=1]"]
    job(*data, *gated, "dataset.max_queries=1")
    job(*shop(["tent"]), *gated, status=1)
    assert all("lacks 1 of the baseline's 2" in gate["detail"] for gate in read_json("job/metrics.json")["gates"])


def test_queries_that_were_set_aside_keep_their_fields():
    queries = [{"text": text, "must_win": "yes", "traffic": 5} for text in ("tent", "map")]
    data = shop(queries, before={"tent": ["a"]})
    job(*data, folder="main")
    gated = ["gates.baseline=main", "gates.require=[each zero_results<=0 where must_win=yes]"]
    summary = job(*data, *gated, "dataset.max_queries=1", status=1)
    assert "'map' has no zero_results" in summary["gates"][0]["detail"]
    assert "have no traffic" not in str(summary["warnings"])


def test_a_sweeps_gates_that_need_no_labels_hold_whatever_the_labels():
    data = shop([{"text": "tent", "traffic": 5}], before={"tent": ["a"]}, after={})
    ranktrial("-m", *data, ranked_by("before,after"), "gates.require=[zero_results<=0]", "output_dir=sweep", status=1)
    for labels in ({"no_qrels": True}, {"add_qrels": write("qrels", "tent 0 a 1\n")}):
        result = api.matrix("sweep", **labels)
        assert not result.passed
        assert "left out" not in str(result.warnings)
    assert "as they ran" in refusal("matrix", "sweep", "--weighted")
