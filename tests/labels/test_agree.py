"""Whether two sets of labels rank runs alike."""

import json
import tarfile
from itertools import combinations
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import kendalltau
from support.commands import ranktrial, read_json, refusal, write, write_lines

from ranktrial import InputError, RanktrialWarning, agree, compare
from ranktrial.comparison.rank_agreement import kendall_tau
from ranktrial.core.scores import Conventions, Scores

QIDS = [f"q{n}" for n in range(20)]
RUNS = {
    "abc": {qid: list("abc") for qid in QIDS},
    "bac": {qid: list("bac") for qid in QIDS},
    "cba": {qid: list("cba") for qid in QIDS},
}


def graded(a, b, c, qids=QIDS):
    return {qid: {"a": a, "b": b, "c": c} for qid in qids}


@pytest.mark.slow
def test_gpt_4o_against_nist_on_dl21(shared):
    with tarfile.open(shared / "dl21/runs.tar.gz") as archive:
        archive.extractall(filter="data")
    files = [shared / "dl21/human.qrels", shared / "dl21/gpt-4o.qrels"]
    words = ["--qrels", files[0], "--against", files[1], "--min-relevance", 2, "--output-dir", "out", "--charts", "pdf"]
    ranktrial("agree", "--run", *sorted(Path("runs").iterdir()), *words)
    found = read_json("out/agreement.json")
    assert round(found["kendall_tau"]["ndcg@10"], 4) == 0.9405
    assert [round(found[key], 2) for key in ("kappa", "kappa_binary")] == [0.37, 0.50]
    for measure, tau in found["kendall_tau"].items():
        means = ([round(run[measure], 12) for run in found[side]["metrics"].values()] for side in ("qrels", "against"))
        assert tau == pytest.approx(kendalltau(*means).statistic)
    for change in (found["changed_verdicts"][0], found["changed_verdicts"][-1]):
        verdicts = [compare(f"runs/{change['a']}.trec", f"runs/{change['b']}.trec", file).verdict for file in files]
        assert verdicts == [change["qrels"]["verdict"], change["against"]["verdict"]]
    assert Path("out/charts/agreement-1.pdf").exists()


def test_opposite_labels_reverse_every_verdict():
    result = agree(RUNS, graded(2, 1, 0), graded(0, 1, 2), "nDCG@10")
    assert result.kendall_tau["nDCG@10"] == -1
    assert {(one["a"], one["b"]) for one in result.changed_verdicts} == set(combinations(RUNS, 2))
    assert {(one["kind"], one["qrels"]["verdict"]) for one in result.changed_verdicts} == {("reversed", "worse")}
    assert result.kappa == pytest.approx(0)  # A third get the same grade, as by chance.
    assert result.to_dict()["grades"] == [{"qrels": n, "against": 2 - n, "count": 20} for n in range(3)]
    assert "By nDCG@10 on 20 queries" in result.to_latex()


def test_a_verdict_that_only_one_set_gives():
    changes = agree(RUNS, graded(2, 1, 0), graded(2, 2, 0), "ndcg@10").changed_verdicts
    assert [(one["a"], one["b"], one["kind"]) for one in changes] == [("abc", "bac", "only_qrels")]
    assert agree(RUNS, graded(2, 2, 0), graded(2, 1, 0), "ndcg@10").changed_verdicts[0]["kind"] == "only_against"


def test_only_shared_queries_count_and_a_run_scores_0_where_it_has_no_line():
    runs = RUNS | {"half": {qid: list("abc") for qid in QIDS[:5]}}
    with pytest.warns(RanktrialWarning, match="No hits for 15 queries"):
        found = agree(runs, *(graded(1, 0, 0, [*qids, "unasked"]) for qids in (QIDS, QIDS[:10])), "mrr").to_dict()
    assert found["n_queries"] == 10
    assert [found["qrels"]["metrics"][name]["mrr"] for name in ("abc", "half")] == [1, 0.5]


def test_a_judges_file_with_the_same_grades_agrees_fully():
    people = graded(1, 3, 0)
    rows = [
        {"qid": qid, "doc_id": doc, "label": n, "source": "model:m", "top_grade": 3}
        for qid in QIDS
        for doc, n in people[qid].items()
    ]
    judge = write("judge.jsonl", "".join(json.dumps(row) + "\n" for row in rows))
    found = agree(RUNS, people, judge, "mrr").to_dict()
    assert (found["kendall_tau"], found["kappa"], found["kappa_binary"]) == ({"mrr": 1}, 1, 1)
    assert found["qrels"]["min_relevance"] == found["against"]["min_relevance"] == 2


def test_a_model_that_never_gives_the_top_grade_is_not_stretched_to_it():
    with pytest.warns(RanktrialWarning, match="reach 3 and those of --against 2"):
        found = agree(RUNS, graded(3, 2, 0), graded(2, 2, 0), "ndcg@10")
    assert found.kappa == pytest.approx((2 / 3 - 1 / 3) / (1 - 1 / 3))


@pytest.mark.parametrize("other", [graded(1, 1, 0), graded(90, 60, 0)], ids=["no and yes", "percent"])
def test_two_scales_that_nobody_states_give_no_kappa_on_the_grades(other):
    with pytest.warns(RanktrialWarning, match="no kappa on the grades"):
        found = agree(RUNS, graded(3, 2, 0), other, "ndcg@10", output_dir="out").to_dict()
    assert (found["kappa"], found["kappa_binary"]) == (None, 1)
    assert agree(RUNS, graded(3, 2, 0), graded(90, 60, 0), "ndcg@10", scale=[0, 90]).kappa == 1


def test_a_judges_grades_are_converted_in_the_table_too():
    rows = [
        {"qid": q, "doc_id": doc, "label": n, "source": "model:m", "top_grade": 3}
        for q in QIDS
        for doc, n in zip("abc", (3, 2, 1), strict=True)
    ]
    result = agree(RUNS, graded(1, 1, 0), write_lines("judge.jsonl", rows), "mrr")
    assert result.kappa == 1
    assert [(cell["qrels"], cell["against"]) for cell in result.to_dict()["grades"]] == [(0, 0), (1, 1)]
    assert "0 to 3, are rounded" in repr(result)
    assert "a label of 2 or more in --against" in repr(result)


@pytest.mark.parametrize(
    "other", [graded(3, 1, 0), {qid: {"a": 3, "b": 1} for qid in QIDS}], ids=["all", "relevant only"]
)
@pytest.mark.filterwarnings("ignore:--qrels label")
def test_a_scale_is_only_for_the_set_that_is_on_it(other):
    stars = write("stars.csv", "qid,doc_id,rating\n" + "".join(f"{q},a,4\n{q},b,2\n{q},c,1\n" for q in QIDS))
    assert agree(RUNS, stars, other, "mrr", scale=[1, 4]).kappa == 1


@pytest.mark.filterwarnings("ignore:The grades of --qrels reach")
def test_a_threshold_is_not_for_labels_of_no_and_yes():
    found = agree(RUNS, graded(3, 1, 0), graded(1, 0, 0), "mrr", min_relevance=2).to_dict()
    assert (found["kappa_binary"], found["kendall_tau"]["mrr"]) == (1, 1)


def test_labels_that_tie_all_runs_give_no_tau():
    with pytest.warns(RanktrialWarning, match="By --against, every document"):
        result = agree(RUNS, graded(1, 0, 0), graded(1, 1, 1), "ndcg@10", output_dir="out")
    assert result.kendall_tau == {"ndcg@10": None}
    assert result.to_dict()["kappa_binary"] is None
    assert "no order to compare" in Path("out/report.html").read_text()


def test_the_interval_holds_the_mean_tau_of_other_samples_of_queries():
    generator, taus = np.random.default_rng(3), []
    for _ in range(60):
        shared = np.linspace(0.4, 0.6, 12)[:, None] + generator.normal(0, 0.15, (12, 40))
        sides = [shared + generator.normal(0, 0.12, shared.shape) for _ in range(2)]
        runs = [{n: Scores((), {"map": row}, {}, None, Conventions()) for n, row in enumerate(side)} for side in sides]
        taus.append(kendall_tau(*runs, "map"))
    mean = np.mean([tau.value for tau in taus])
    assert np.mean([tau.interval[0] <= mean <= tau.interval[1] for tau in taus]) >= 0.9
    assert np.mean([tau.interval[1] - tau.interval[0] for tau in taus]) < 6 * np.std([tau.value for tau in taus])


def test_refusals():
    with pytest.raises(InputError, match=r"With the labels of --against: .*share no query id"):
        agree(RUNS, graded(1, 0, 0), graded(1, 0, 0, ["other"]))
    with pytest.raises(InputError, match="share no query of the runs"):
        agree(RUNS, graded(1, 0, 0, QIDS[:5]), graded(1, 0, 0, QIDS[5:]))
    qrels = write("qrels.json", json.dumps(graded(1, 0, 0)))
    run = write("run.json", json.dumps(RUNS["abc"]))
    assert "two runs or more" in refusal("agree", "--run", run, "--qrels", qrels, "--against", qrels)


def test_a_later_report_moves_this_one_aside():
    agree(RUNS, graded(2, 1, 0), graded(0, 1, 2), "ndcg@10", output_dir="out", charts=["svg"])
    compare(RUNS["abc"], RUNS["bac"], graded(2, 1, 0), output_dir="out")
    assert not [*Path("out").glob("agreement.json"), *Path("out").glob("charts/agreement*")]
    assert Path("out/.previous/agreement.json").exists()
