"""Verdicts, gates and means that must not claim more than the queries show."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest
from support.commands import COMMAND, dataset, job, own_search, ranktrial, read_json, write

from ranktrial import InputError, compare, evaluate, matrix

pytestmark = pytest.mark.filterwarnings("ignore::ranktrial.RanktrialWarning")
QIDS = [f"q{n}" for n in range(12)]
QRELS = {qid: {"good": 1, "bad": 0} for qid in QIDS}
GOOD = {qid: ["good", "bad"] for qid in QIDS}


def found_at(ranks):
    return {qid: [*map(str, range(rank - 1)), "good"] for qid, rank in zip(QIDS, ranks, strict=False)}


@pytest.mark.parametrize("test", ["t", "randomisation"])
@pytest.mark.parametrize(("queries", "p_value"), [(2, 0.5), (5, 0.0625), (6, 0.03125)])
def test_equal_gains_get_the_sign_test(test, queries, p_value):
    result = compare(found_at([2] * queries), found_at([1] * queries), QRELS, "mrr", test=test)
    assert result.selection["p_value"] == p_value
    assert result.verdict == ("better" if queries == 6 else "no_detectable_difference")
    assert (result.selection["ci_low"] is not None) == (queries == 6)


@pytest.mark.parametrize("ranks", [[20, 21], [20, 21, 22]])
def test_nearly_equal_gains_on_two_or_three_queries_give_no_verdict(ranks):
    worse, better = found_at(ranks), found_at([1] * len(ranks))
    for result in (
        compare(worse, better, QRELS, "mrr"),
        compare(better, worse, QRELS, "mrr"),
        matrix({"base": worse, "a": better, "b": worse}, QRELS, "mrr"),
    ):
        assert result.verdict == "no_detectable_difference"
        assert "it takes at least 6" in repr(result)


@pytest.mark.parametrize("measure", ["ndcg@10", "fpr"])
def test_runs_with_no_judged_hit_pass_no_gate(measure):
    unknown = {qid: ["other"] for qid in QIDS}
    assert not compare(unknown, unknown, QRELS, measure, max_drop=0).passed
    assert not evaluate(unknown, QRELS, require="fpr<=0.1").passed
    assert compare(GOOD, GOOD, QRELS, measure, max_drop=0).passed


def test_a_job_with_a_shortened_query_file_fails_its_gate():
    ranktrial("init", "--examples")
    job(folder="main")
    write("two.jsonl", "".join(Path("examples/shop/queries.jsonl").read_text().splitlines(True)[:2]))
    [gate] = job("dataset.queries=two.jsonl", "gates.baseline=main", status=1)["gates"]
    assert "lacks 56 of the baseline's 58" in gate["detail"]
    ranktrial("compare", "--baseline-run", "main", "--candidate-run", "job", "--max-drop", 1, status=1)
    job("dataset.queries=two.jsonl", "dataset.max_queries=1000", "gates.baseline=main", status=1)
    [gate] = job("dataset.max_queries=2", "gates.baseline=main")["gates"]
    assert "2 queries of the baseline's 58" in gate["detail"]


def test_so_does_one_whose_labels_were_cut_with_its_queries():
    data = [*dataset({"a": "apple", "b": "pie"}, {}, {})[:2], "dataset.qrels=quepid.csv"]
    write("quepid.csv", "query,docid,rating\napple,a,1\npie,b,1\n")
    job(*data, folder="main")
    write("quepid.csv", "query,docid,rating\napple,a,1\n")
    assert "lacks 1 of the baseline's 2" in job(*data, "gates.baseline=main", status=1)["gates"][0]["detail"]


@pytest.mark.slow
def test_a_sweep_whose_candidate_failed_passes_no_gate():
    search = own_search({"query": {"{{ params.kind }}": {"text": "{{ question }}"}}}, params={"kind": "match"})
    for kinds in ("match,nope", "match,match,nope"):
        ranktrial("-m", search, f"search.params.kind={kinds}", "output_dir=sweep", status=3)
        ranktrial("matrix", "sweep", "--max-drop", 0, "--output-dir", "out", status=3)
        ranktrial("matrix", "sweep", "--output-dir", "out")


@pytest.mark.slow
def test_a_rescored_sweep_does_not_repeat_its_old_gates():
    ranktrial("-m", "index=english,standard", "gates.require=[precision@10>=0.2]", "output_dir=sweep")
    ranktrial("matrix", "sweep", "--output-dir", "out")
    assert len(read_json("out/matrix.json")["gates"]) == 2
    ranktrial("matrix", "sweep", "--min-relevance", 3, "--output-dir", "out", status=1)
    matrix = read_json("out/matrix.json")
    strict = [run["metrics"]["precision@10"] for run in matrix["runs"].values()]
    assert [gate["value"] for gate in matrix["gates"]] == pytest.approx(strict)
    assert max(strict) < 0.2


@pytest.mark.parametrize(("floor", "status"), [(0.5, 0), (2, 1)])
def test_a_closed_pipe_does_not_change_the_status(floor, status):
    files = ["--run", write("run", json.dumps(GOOD)), "--qrels", write("qrels", json.dumps(QRELS))]
    reading, writing = os.pipe()
    os.close(reading)
    command = [*COMMAND, "evaluate", *files, "--require", f"mrr>={floor}", "--output-dir", "out"]
    done = subprocess.run(command, stdout=writing, stderr=writing)
    os.close(writing)
    assert done.returncode == status
    assert read_json("out/metrics.json")["gates"][0]["passed"] is (status == 0)


def with_weights(cells):
    rows = "".join(f"{qid},text {qid},{cell}\n" for qid, cell in zip(QIDS, cells, strict=True))
    return evaluate(GOOD, QRELS, "mrr", query_file=write("queries.csv", "id,text,weight\n" + rows))


def test_a_weighted_mean_counts_the_queries_that_have_a_weight():
    result = with_weights([5, 1, 2] + [""] * 9)
    assert "| all, weighted | 3 |" in result.to_markdown()
    assert result.to_dict()["weighted"]["n_queries"] == 3
    assert "leave out 9 of 12 queries" in result.warnings[0]


def test_a_point_that_may_part_thousands_is_refused():
    with pytest.raises(InputError, match=r"'1\.200' may be 1200"):
        with_weights(["1.200", *range(1, 12)])
    assert with_weights(["1.200", "0.750", *range(1, 11)]).warnings == []


def test_one_bad_weight_is_named():
    result = with_weights([*range(11), "n/a"])
    assert "weighted" not in result.to_dict()
    assert "Nothing is weighted by weight. Query 'q11' has the weight 'n/a'" in result.warnings[0]


def test_a_query_with_no_hits_has_no_unjudged_one():
    result = evaluate(GOOD | {"q0": []}, QRELS, "mrr,judged@10")
    assert result.metrics == {"mrr": pytest.approx(11 / 12), "judged@10": 1}
    assert evaluate(GOOD | {"q0": []}, QRELS).to_dict()["judged"] == {"judged@10": 1}


def test_swapped_dicts_are_warned_of():
    run = {qid: {"bad": 7.25, "good": 3.5, "other": 1.5} for qid in QIDS}
    assert "look swapped" in evaluate(QRELS, run).warnings[0]
    assert evaluate(run, QRELS).warnings == []
    assert "look swapped" in evaluate({"q": {"a": 6, "b": 1}}, {"q": {"a": 0.9, "c": 0.2}}).warnings[0]
    assert evaluate({"q": {"a": 3, "b": 2, "c": 1}}, {"q": {"a": 0.7, "b": 0.2}}).warnings == []
    assert evaluate({qid: {"good": 2, "bad": 1} for qid in QIDS}, QRELS).warnings == []


def test_a_measure_with_no_cutoff_is_shown_with_the_jobs_depth():
    measures = "metrics.measures=[map,ndcg,mrr@10]"
    shown = ranktrial(measures, "output_dir=job").out
    assert all(label in shown for label in ("map (depth 100)", "ndcg (depth 100)"))
    assert "mrr@10 (" not in shown
    assert all("map (depth 100)" in Path("job", name).read_text() for name in ("report.md", "report.html"))
    assert list(job(measures, "search.depth=20", folder="short")["metrics"]) == ["map", "ndcg", "mrr@10"]
    assert "map (depth 20, 100)" in repr(compare("job", "short"))


def test_and_keeps_its_direction_on_the_page():
    job("metrics.measures=[map,fpr]")
    tiles = re.findall(r"(map|fpr) \(depth 100\)<|(lower is better)", Path("job/report.html").read_text())
    assert ["".join(tile) for tile in tiles][:3] == ["map", "fpr", "lower is better"]
