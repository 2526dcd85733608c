"""The test behind a verdict, and the queries that it rests on."""

import pytest
from support.commands import ranktrial, read_json, write
from support.needs import need_module
from support.settling import selection_in
from support.shops import ranked_by, shop

import ranktrial as api

pytestmark = pytest.mark.filterwarnings("ignore::ranktrial.RanktrialWarning")
QUERIES = [f"q{number}" for number in range(40)]
QRELS = {qid: {"good": 1, "bad": 0, "poor": 0} for qid in QUERIES}


def run_with(ranks):
    """A run that has the relevant document at each query's rank."""
    return {qid: {"good": 3.5 - rank, "bad": 2, "poor": 1} for qid, rank in zip(QUERIES, ranks, strict=False)}


def test_few_changed_queries_get_an_exact_test():
    selection = api.compare(run_with([2] * 20), run_with([1] * 4 + [2] * 16), QRELS).selection
    assert (selection["verdict"], selection["p_value"]) == ("no_detectable_difference", 0.125)
    assert selection["ci_low"] < 0 < selection["ci_high"]
    selection = api.compare(run_with([2] * 20), run_with([1] * 6 + [2] * 14), QRELS).selection
    assert (selection["verdict"], selection["p_value"]) == ("better", 2 / 64)
    assert selection["ci_low"] > 0


def test_when_every_candidate_loses_the_figures_are_those_of_the_closest():
    runs = {"base": run_with([1] * 40), "near": run_with([2, 1] * 20), "far": run_with([3, 2] * 20)}
    result = api.matrix(runs, QRELS)
    selection, test = result.selection, result.significance["near"]["ndcg@10"]
    assert (selection["verdict"], selection["best"]) == ("worse", "base")
    assert [selection[key] for key in ("held_out_delta", "ci_low", "ci_high", "p_value")] == [
        test[key] for key in ("delta", "ci_low", "ci_high", "p_adjusted")
    ]


@pytest.fixture
def data():
    write("qrels.txt", "".join(f"{qid} 0 good 1\n{qid} 0 bad 0\n" for qid in QUERIES))
    low, high = (dict.fromkeys(QUERIES, docs) for docs in (["bad", "good"], ["good", "bad"]))
    return [*shop([{"id": qid, "text": qid} for qid in QUERIES], low=low, high=high), "dataset.qrels=qrels.txt"]


def test_a_grid_holds_queries_out_when_asked(data):
    ranktrial("-m", *data, ranked_by("low,high"), "holdout=0.25", "output_dir=sweep")
    selection = selection_in("sweep")
    assert (selection["method"], selection["n_held_out_qids"], selection["verdict"]) == ("holdout", 10, "better")
    ranktrial("-m", *data, ranked_by("low,high"), "output_dir=plain")
    assert selection_in("plain")["n_held_out_qids"] == 40


def test_a_tuners_trial_is_compared_on_the_held_out_queries_alone(data):
    need_module("hydra_plugins.hydra_optuna_sweeper", "tune")
    tuning = ["hydra/sweeper=optuna", "hydra.sweeper.n_trials=1", "hydra.sweeper.n_jobs=1"]
    write("conf/experiment/low.yaml", "# @package _global_\nsearch: {params: {rankings: low}}\n")
    ranktrial("-m", *data, "experiment=low", *tuning, ranked_by("choice(high,high)"), "output_dir=sweep")
    held_out = read_json("sweep/sweep.json")["jobs"][-1]["held_out"]
    ranktrial("compare", "--baseline-run", "sweep/untuned", "--candidate-run", "sweep/0", "--output-dir", "out")
    selection = selection_in("out")
    assert (selection["method"], selection["n_held_out_qids"]) == ("holdout", len(held_out)) == ("holdout", 12)
    assert "On 12 held-out queries" in selection["sentence"]


def test_each_row_of_a_table_stands_alone():
    good, fair, short = run_with([1] * 20 + [3] * 20), run_with([2] * 20 + [1] * 20), run_with([1] * 20)
    figures = [
        api.table(dataset={"d": (QRELS, runs)}, measures="mrr").by_dataset["d"].metrics
        for runs in ({"good": good, "fair": fair}, {"good": good, "fair": fair, "short": short}, {"short": short})
    ]
    assert figures[1] == figures[0] | figures[2]
    assert figures[2]["short"]["mrr"] == 0.5
