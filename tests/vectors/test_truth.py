"""--truth: a run's top hits as the labels."""

from pathlib import Path

import pytest
from support.commands import dataset, job, ranktrial, read_json, refusal, write

import ranktrial as api

pytestmark = pytest.mark.filterwarnings("error::ranktrial.RanktrialWarning")
QIDS = [f"q{n}" for n in range(20)]


def hits(kept, depth=20):
    """A run that keeps some of the true first hits, and then has others."""
    docs = [*(f"t{n}" for n in range(kept)), *(f"x{n}" for n in range(depth))][:depth]
    return {qid: {doc: 100.5 - rank for rank, doc in enumerate(docs)} for qid in QIDS}


def run_file(name, run):
    rows = (f"{qid} Q0 {doc} 1 {score} r\n" for qid, scores in run.items() for doc, score in scores.items())
    return write(name, "".join(rows))


def test_recall_of_the_top_ten_is_the_primary_measure():
    files = "--run", run_file("pq.trec", hits(6)), "--truth", run_file("exact.trec", hits(20))
    assert "warning" not in ranktrial("evaluate", *files, "--output-dir", "out").err
    summary = read_json("out/metrics.json")
    assert summary["metrics"] == {"recall@10": pytest.approx(0.6)}
    assert "judged" not in summary and "exact.trec" in summary["inputs"]["qrels"]


@pytest.mark.parametrize(("depth", "metrics"), [(4, {"recall@4": 1, "recall@10": 1}), (12, {"recall@12": 0.5})])
def test_another_depth(depth, metrics):
    assert api.evaluate(hits(6), truth=hits(20), truth_depth=depth).metrics == metrics


def test_the_truths_order_is_that_of_its_scores():
    backwards = {qid: dict(reversed(scores.items())) for qid, scores in hits(20).items()}
    assert api.evaluate(hits(10), truth=backwards).metrics["recall@10"] == 1


def test_labels_made_from_one_run_are_no_cause_for_doubt():
    result = api.matrix({"exact": hits(20), "sq": hits(9), "pq": hits(6)}, truth=hits(20), max_drop=0.2)
    assert result.verdict == "worse" and result.selection["next_commands"] == []
    assert [gate["passed"] for gate in result.to_dict()["gates"]] == [True, False]


def test_labels_give_the_loss_beside_the_recall():
    qrels = {qid: {"t7": 1} for qid in QIDS}
    result = api.compare(hits(9), hits(6), qrels, truth=hits(20))
    assert result.selection["measure"] == "recall@10"
    true = api.evaluate(hits(20), qrels).metrics["ndcg@10"]
    runs = result.to_dict()["approximation"]["runs"].values()
    assert [(run["recall@10"], run["delta"]) for run in runs] == [(0.9, 0), (0.6, pytest.approx(-true))]


def test_a_jobs_own_measures_and_grades_do_not_apply():
    write("mine.py", "def search(question, depth, first):\n    return [f'd{n}' for n in range(first, first + depth)]")
    words = [
        *dataset({"d0": "a"}, {"q": "a"}, {"q": {"d0": 3, "d50": 0}}),
        "search=python",
        "search.function=mine.py:search",
    ]
    for first in (0, 3):
        job(*words, f"search.params.first={first}", "metrics.min_relevance=2", folder=f"from{first}")
    ranktrial("evaluate", "--run", "from3", "--truth", "from0", "--output-dir", "out", "--html")
    summary = read_json("out/metrics.json")
    assert summary["metrics"] == {"recall@10": 0.7}
    assert summary["approximation"]["runs"]["run"]["delta"] == -1
    assert "Against the truth" in Path("out/report.html").read_text()


def test_what_would_give_a_wrong_recall_is_refused():
    run, other = run_file("run.trec", hits(6)), run_file("other.trec", hits(0))
    assert "--truth-depth 5" in refusal("evaluate", "--run", run, "--truth", run_file("short.trec", hits(5, 5)))
    cut = run_file("cut.trec", hits(5, 5))
    write("two.trec", Path(cut).read_text() + "".join(f"other Q0 y{n} 0 {9 - n} t\n" for n in range(5)))
    assert "--truth-depth 5" in refusal("evaluate", "--run", "two.trec", "--truth", "two.trec")
    assert "'x0'" in refusal("evaluate", "--run", other, "--truth", run_file("exact.trec", hits(20)))
    assert "--truth" in refusal("evaluate", "--run", run, "--truth-depth", 5)
    assert "1 or more" in refusal("evaluate", "--run", run, "--truth", run, "--truth-depth", 0)


def test_its_charts_go_with_the_report_that_they_belong_to():
    runs, qrels = {"sq": hits(9), "pq": hits(6)}, {qid: {"t7": 1} for qid in QIDS}
    api.matrix(runs, qrels, truth=hits(20), output_dir="out", charts=["svg"])
    assert Path("out/charts/truth-labels.svg").exists()
    api.matrix(runs, truth=hits(20), output_dir="out")
    assert not list(Path("out").glob("charts/*"))
