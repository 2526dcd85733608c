"""Measures that own their parameters, and trec_eval's sets."""

import random
import re

import ir_measures
import pytest
from support.commands import dataset, job, ranktrial, read_json, read_lines, refusal, write

from ranktrial import InputError, compare, evaluate

pytestmark = pytest.mark.filterwarnings("ignore::ranktrial.RanktrialWarning")
RUN, QRELS = {"q": ["x", "a", "b", "c"]}, {"q": {"a": 1, "b": 2, "c": 0}}
OFFICIAL = re.compile(r"(runid|num_(q|ret|rel|rel_ret)|map|gm_map|Rprec|bpref|recip_rank|iprec_at_recall_\S+|P_\d+)\s")


def test_they_equal_those_of_ir_measures():
    rng = random.Random(3)
    qrels = {f"q{q}": {f"d{d}": rng.choice([-1, 0, 1, 2, 3]) for d in rng.sample(range(40), 15)} for q in range(30)}
    run = {qid: {f"d{d}": rng.random() for d in rng.sample(range(40), 25)} for qid in qrels}
    spellings = ["P(rel=2)@10", "P(rel=3)@10", "P@10", "AP(rel=2)", "RR(rel=3)", "R(rel=2)@5", "Rprec(rel=2)"]
    spellings += ["nDCG(judged_only=True)@10", "AP(rel=2, judged_only=True)", "Success(rel=3)@2", "Bpref(rel=2)"]
    spellings += ["NumRet", "NumRet(rel=2)", "NumRel", "IPrec@1.0", "IPrec(rel=2)@0.0"]
    ours = evaluate(run, qrels, spellings).metrics
    for spelling in spellings:
        measure = ir_measures.parse_measure(spelling)
        assert ours[spelling] == pytest.approx(ir_measures.calc_aggregate([measure], qrels, run)[measure]), spelling


@pytest.mark.parametrize(
    ("spelling", "expected"),
    [
        ("RBP(p=0.8)", 0.2 * (0.5 * 0.8 + 0.64)),
        ("rbp.80", 0.2 * (0.5 * 0.8 + 0.64)),
        ("rbp.p=0.8", 0.2 * (0.5 * 0.8 + 0.64)),
        ("RBP(rel=2,p=0.5)", 0.5 * 0.25),
        ("mrr@10-l2", 1 / 3),
        ("dcg_burges@3", 1 / 1.584962500721156 + 3 / 2),
        ("DCG(dcg='exp-log2')@3", 1 / 1.584962500721156 + 3 / 2),
    ],
)
def test_worked_cases(spelling, expected):
    assert evaluate(RUN, QRELS, [spelling], min_relevance=1).metrics[spelling] == pytest.approx(expected)


def test_a_result_is_found_as_it_was_asked():
    metrics = evaluate(RUN, QRELS, "rbp.80 P nDCG@10").metrics
    assert list(metrics)[:3] == ["rbp.80", "precision", "precision@5"]
    assert len(metrics) == 12
    assert metrics["rbp.80"] == metrics["RBP(p=0.8)"] != evaluate(RUN, QRELS, "rbp").metrics["rbp"]
    assert metrics["nDCG@10"] == metrics.get("ndcg_cut_10") == metrics["ndcg@10"]
    assert "P_1000" in metrics
    assert "P@7" not in metrics
    assert compare(RUN, {"q": ["b"]}, QRELS, "RR").deltas["RR"] == 0.5
    files = ["--run", write("run", "q b 1\n"), "--qrels", write("qrels", "q 0 b 2\n"), "--output-dir", "out"]
    ranktrial("evaluate", *files, "--measures", "P(rel=2)@10,nDCG@10")
    assert read_json("out/metrics.json")["metrics"] == {"P(rel=2)@10": 0.1, "ndcg@10": 1}
    assert read_json("out/metrics.json")["as_asked"] == {"P(rel=2)@10": 0.1, "nDCG@10": 1}


@pytest.mark.parametrize(
    ("spelling", "hint"),
    [
        ("nDCG(rel=2)", "no parameter 'rel'"),
        ("P(rel=x)@5", "above 0"),
        ("RBP(p=80)", "below 1"),
        ("RBP(rel=1)", "persistence"),
        ("P(rel=2@5", "Cannot read"),
        ("IPrec@5", "recall from 0 to 1"),
        ("AP(judged_only=maybe)", "cannot be"),
    ],
)
def test_wrong_parameters(spelling, hint):
    with pytest.raises(InputError, match=hint):
        evaluate(RUN, QRELS, [spelling])


def test_gates_take_parameters_but_no_total():
    assert evaluate(RUN, QRELS, require="RR(rel=1)>=0.5").passed
    assert not evaluate(RUN, QRELS, require="RR(rel=2, judged_only=False)>=0.5").passed
    assert "no gate takes it" in refusal("evaluate", "--run", "x", "--require", "num_rel_ret>=5")


def test_a_job_keeps_them():
    words = dataset({"a": "tent", "b": "tent pole", "c": "x"}, {"q": "tent", "r": "x"}, {"q": {"b": 2}, "r": {"c": 0}})
    result = job(*words, "metrics.measures=[RR(rel=2),official]", "search.depth=10")
    assert (result["metrics"]["RR(rel=2)"], result["metrics"]["num_q"]) == (0.25, 2)
    assert read_lines("job/per_query.jsonl")[0]["num_ret"] == 2
    ranktrial("evaluate", "--run", "job", "--output-dir", "again")
    assert read_json("again/metrics.json")["metrics"] == result["metrics"]


@pytest.mark.parametrize(
    ("run", "qrels", "theirs", "flags"),
    [
        ("results.test", "qrels.test", "aq", []),
        ("results.trunc", "qrels.test", "aqc", ["--queries", "all"]),
        ("results.test", "qrels.rel_level", "aql", ["--min-relevance", "2"]),
    ],
)
def test_the_official_set_prints_trec_evals_lines(shared, run, qrels, theirs, flags):
    folder = shared / "trec_eval"
    files = ["--run", folder / run, "--qrels", folder / qrels]
    ours = ranktrial("evaluate", *files, "--measures", "official", "--format", "trec", "--per-query", *flags).out
    assert ours.splitlines() == list(filter(OFFICIAL.match, (folder / f"out.test.{theirs}").read_text().splitlines()))
