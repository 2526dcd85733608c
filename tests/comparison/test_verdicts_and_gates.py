import csv
import json
from pathlib import Path
from xml.etree import ElementTree

import pytest
from support.commands import ranktrial, read_json, read_lines, refusal, write, write_lines

from ranktrial import compare, evaluate, matrix

pytestmark = pytest.mark.filterwarnings("ignore::ranktrial.RanktrialWarning")
QIDS = [f"q{n}" for n in range(12)]
QRELS = {qid: {"good": 1, "bad": 0} for qid in QIDS}
GOOD, POOR = {qid: ["good", "bad"] for qid in QIDS}, {qid: ["bad", "good"] for qid in QIDS}


def saved(name, value):
    return write(name, json.dumps(value))


def test_verdicts():
    assert compare(POOR, GOOD, QRELS).verdict == "better"
    assert compare(GOOD, POOR, QRELS).verdict == "worse"
    assert matrix({"base": GOOD, "a": POOR, "b": POOR}, QRELS).verdict == "worse"
    itself = matrix({"base": GOOD, "a": POOR, "b": GOOD}, QRELS).selection
    assert (itself["best"], itself["verdict"]) == ("base", "no_detectable_difference")
    halves = [POOR | {qid: GOOD[qid] for qid in QIDS[first::2]} for first in (0, 1)]
    assert "minimum detectable effect is" in repr(compare(*halves, QRELS))


def test_a_lower_false_positive_rate_is_better_everywhere():
    result = matrix({"poor": POOR, "good": GOOD}, QRELS, "fpr@1", max_drop=0)
    assert (result.verdict, result.passed) == ("better", True)
    assert result.to_dict()["best_by_metric"]["fpr@1"] == {"run_name": "good", "value": 0}
    assert not compare(GOOD, POOR, QRELS, "fpr@1", max_drop=0.5).passed


def test_compare_uses_matched_queries_and_its_gates_count_missing_ones():
    partial = {"q0": ["x", "good"], "q1": ["x"], "other": ["x"]}
    files = [
        "--baseline-run",
        saved("a", GOOD),
        "--candidate-run",
        saved("b", partial),
        "--qrels",
        saved("qrels", QRELS),
    ]
    ranktrial("compare", *files, "--k-rank", 5, "--measures", "mrr", "--max-drop", 0.8, "--output-dir", "out", status=1)
    comparison = read_json("out/comparison.json")
    assert comparison["deltas"] == {"mrr": -0.75}
    assert comparison["gates"][0]["value"] == pytest.approx(-11.5 / 12)
    assert comparison["coverage"] == {
        "n_baseline_qids": 12, "n_candidate_qids": 3, "n_shared_qids": 2, "n_matched_evaluable_qids": 2,
        "n_baseline_only_qids": 10, "n_candidate_only_qids": 1, "n_shared_without_positive_qrels": 0,
    }  # fmt: skip
    assert read_lines("out/per_query.jsonl")[0] == {
        "qid": "q0", "bucket": "demoted", "n_relevant": 1, "before_first_relevant_rank": 1,
        "after_first_relevant_rank": 2, "rank_movement": -1, "before_rr@5": 1, "after_rr@5": 0.5, "rr_delta@5": -0.5,
        "before_recall@100": 1, "after_recall@100": 1, "recall_delta@100": 0,
    }  # fmt: skip


def test_a_floor_counts_missing_queries_and_an_old_verdict_does_not_linger():
    files = ["--run", saved("run", {"q0": ["good"]}), "--qrels", saved("qrels", QRELS), "--output-dir", "out"]
    ranktrial("evaluate", *files, "--require", "P@1>=0.5", "--require", "map>0", status=1)
    suite = ElementTree.parse("out/junit.xml").find("testsuite")
    assert (suite.get("tests"), suite.get("failures")) == ("2", "1")
    ranktrial("evaluate", *files)
    assert not Path("out/junit.xml").exists()
    assert "Write it like" in refusal("evaluate", *files, "--require", "ndcg@10")


def test_run_names_stay_text_in_every_report():
    name = "=1+1|<b>*x*\x01"
    runs = ["--run", f"base={saved('a', GOOD)}", "--run", f"{name}={saved('b', POOR)}"]
    ranktrial("matrix", *runs, "--qrels", saved("qrels", QRELS), "--max-drop", 1, "--output-dir", "out")
    assert list(csv.reader(Path("out/matrix.csv").read_text().splitlines()))[2][0] == " " + name
    assert r"=1+1\|&lt;b>\*x\*" in Path("out/report.md").read_text()
    assert ElementTree.parse("out/junit.xml").find(".//testcase").get("classname").startswith(name[:-1])


def test_unjudged_hits_that_could_reverse_the_verdict():
    unjudged_first = {qid: ["new", "good"] for qid in QIDS}
    assert compare(GOOD, unjudged_first, QRELS).verdict == "undecided"


def test_a_pool_puts_disagreements_first_and_reads_back_as_qrels():
    queries = write_lines("queries.jsonl", [{"id": "q0", "text": "=red, shoes"}])
    qrels = saved("qrels.json", {"q0": {"good": 1}})
    runs = [saved("a", {"q0": ["both", "good"]}), saved("b", {"q0": ["both", "only b"]})]
    ranktrial("pool", "--run", *runs, "--qrels", qrels, "--query-file", queries, "--output", "pool.csv")
    rows = '" =red, shoes",only b,,0..3(rel=2)\n" =red, shoes",both,,0..3(rel=2)\n'
    assert Path("pool.csv").read_text() == "query,docid,rating,rating_scale\n" + rows
    write("pool.csv", Path("pool.csv").read_text().replace("only b,", "only b,2"))
    assert evaluate(runs[1], [qrels, "pool.csv"], "recall,judged", query_file=queries).metrics == {
        "recall": 0.5,
        "judged": 0.5,
    }


def test_segments_and_traffic():
    queries = write(
        "queries.csv",
        "id,text,kind,traffic\n" + "".join(f"{q},t,{'ab'[q != 'q0']},{1 + 99 * (q == 'q0')}\n" for q in QIDS),
    )
    before, after = POOR | {"q0": GOOD["q0"]}, GOOD | {"q0": POOR["q0"]}
    result = compare(before, after, QRELS, "P@1", query_file=queries)
    candidate = result.to_dict()["candidate"]
    assert candidate["segments"]["kind"]["b"] == {"n_queries": 11, "metrics": {"precision@1": 1}}
    assert candidate["weighted"]["metrics"] == {"precision@1": pytest.approx(11 / 111)}
    assert [doubt["kind"] for doubt in result.selection["doubts"]] == ["traffic"]


def test_a_field_of_objects_is_no_segment():
    rows = [{"id": q, "text": "t", "kind": "ab"[q == "q0"], "evidence": [{"doc": 1}] * (q == "q0")} for q in QIDS]
    assert list(evaluate(GOOD, QRELS, query_file=write_lines("q.jsonl", rows)).to_dict()["segments"]) == ["kind"]


def test_missing_queries_never_help_a_gate():
    few = {qid: GOOD[qid] for qid in QIDS[:3]}
    assert not compare(few, POOR, QRELS, "mrr", max_drop=0.4).passed
    assert not evaluate({"q0": ["bad"]}, QRELS, require="fpr<=0.5").passed
    assert not matrix({"poor": POOR, "good": GOOD}, QRELS, require="mrr>=0.9").passed


def test_a_rated_pool_is_not_overwritten():
    write("pool.csv", "query,docid,rating\nq0,new,2\n")
    assert "holds ratings" in refusal("pool", "--run", saved("run", GOOD), "--output", "pool.csv")


def test_a_traffic_field_of_words_is_a_segment():
    queries = write(
        "queries.csv", "id,text,traffic\n" + "".join(f"{q},t,{'tail' if q[2:] else 'head'}\n" for q in QIDS)
    )
    assert list(evaluate(GOOD, QRELS, query_file=queries).to_dict()["segments"]["traffic"]) == ["head", "tail"]


def test_a_text_key_is_not_taken_for_another_querys_id():
    queries, qrels = (
        write("queries.tsv", "7\t501\n501\ttent\n"),
        write("quepid.csv", "query,docid,rating\n501,jeans,3\n"),
    )
    assert evaluate({"7": ["jeans"], "501": ["x"]}, qrels, "mrr", query_file=queries).metrics == {"mrr": 1}


def test_runs_of_different_depth_are_warned_of():
    shallow, deep = ({qid: ["good", *map(str, range(depth - 1))] for qid in QIDS} for depth in (10, 100))
    assert "tilts map." in compare(shallow, deep, QRELS, "map ndcg@10").warnings[0]
    assert compare(shallow, deep, QRELS, "ndcg@10 map").warnings == []


def test_a_matrix_corrects_its_p_values_for_the_number_of_candidates():
    def losing(queries):
        return GOOD | {qid: POOR[qid] for qid in QIDS[:queries]}

    assert compare(GOOD, losing(6), QRELS, "mrr").verdict == "worse"
    result = matrix({"base": GOOD, "a": losing(6), "b": losing(6), "c": losing(8)}, QRELS, "mrr")
    tests = [result.significance[name]["mrr"] for name in "abc"]
    assert [test["p_adjusted"] / test["p_value"] for test in tests] == pytest.approx([2, 2, 3])
    assert tests[0]["p_value"] < 0.05 < tests[0]["p_adjusted"]
    assert result.verdict == "no_detectable_difference"


@pytest.mark.parametrize(
    "sheet",
    [
        "query,docid,rating\nq0,new,2\nq0,other,2?\n",
        "query,docid,rating\nq0,new,?\n",
        "query,docid,rating,note\nq0,new,,ask the buyer\n",
        'query,docid,rating\nq0,new,2\nq0,"other,1\n',
        "q0 0 new 2\nq0 0 other 2?\n",
        "q0\tnew\t2\n",
        "query-id\tcorpus-id\tscore\nq0\tnew\t2\n",
        '{"q0": {"new": 0.5}}',
        '{"judgmentRatings":[{"query":"q0","ratings":[{"docId":"new","rating":"0.800"}]}]}',
        '{"judgmentRatings":[{"query":"q0","ratings":[{"docId":"new","rating":"2?"}]}]}',
    ],
)
@pytest.mark.parametrize("command", ["pool", "fuse"])
def test_nor_is_any_other_file_of_ratings_however_damaged(command, sheet):
    write("pool.csv", sheet)
    assert "would be lost" in refusal(command, "--run", saved("a", GOOD), saved("b", POOR), "--output", "pool.csv")
    assert Path("pool.csv").read_text() == sheet


@pytest.mark.parametrize("command", ["pool", "fuse"])
def test_what_holds_no_ratings_is_written_again(command):
    for first in (GOOD, {"q0": ["new"]}):
        ranktrial(command, "--run", saved("a", first), saved("b", POOR), "--output", "out")
    assert "new" in Path("out").read_text()
