"""Fitting a fusion to labels, with a verdict from the queries that the fit never saw."""

import json

import numpy as np
import pytest
from support.commands import job, ranktrial, refusal, write

from ranktrial import InputError, compare, evaluate, fuse
from ranktrial.comparison.statistics import FOLD_WIDENING, folds_of


def world(noises, seed=0, queries=100, docs=30):
    """Each run sees the documents' true worth through its own amount of noise."""
    generator = np.random.default_rng(seed)
    worths = generator.normal(size=(queries, docs))

    def by_id(rows):
        return {f"q{q}": {f"d{d}": value for d, value in enumerate(row)} for q, row in enumerate(rows.tolist())}

    runs = {f"run{n}": by_id(worths + generator.normal(0, noise, worths.shape)) for n, noise in enumerate(noises)}
    return runs, by_id((worths > 1).astype(int))


@pytest.mark.parametrize("method", ["rrf", "minmax", "zscore"])
def test_a_useless_run_gets_little_weight_and_the_others_add_up(method):
    runs, qrels = world([50, 1, 1])
    tuned = fuse(runs, method, tune=True, qrels=qrels)
    assert tuned.weights[0] < 0.1 < 0.3 < min(tuned.weights[1:])
    assert tuned.comparison.verdict == "better"
    scores = {name: evaluate(run, qrels).metrics["ndcg@10"] for name, run in runs.items()}
    gain = evaluate(tuned, qrels).metrics["ndcg@10"] - max(scores.values())
    assert tuned.comparison.deltas["ndcg@10"] == pytest.approx(gain)
    assert evaluate(fuse(runs, method), qrels).metrics["ndcg@10"] < max(scores.values()) + gain - 0.02


def test_a_querys_own_labels_play_no_part_in_its_ranking():
    runs, qrels = world([1, 1], queries=20)
    qrels = {qid: grades | {"d0": 1} for qid, grades in qrels.items()}
    fold_of = folds_of(qrels)
    own = [qid for qid in qrels if fold_of[qid] == 0]
    as_run1 = {qid: {max(runs["run1"][qid], key=runs["run1"][qid].get): 1} for qid in own}
    before, after = (fuse(runs, "minmax", tune=True, qrels=labels).to_dict() for labels in (qrels, qrels | as_run1))
    assert {qid for qid in qrels if before[qid] == after[qid]} == set(own)


def test_the_interval_allows_for_the_folds_depending_on_each_other():
    runs, qrels = world([1, 2])
    tuned = fuse(runs, tune=True, qrels=qrels)
    tests = [one.significance["ndcg@10"] for one in (tuned.comparison, compare(runs["run0"], tuned, qrels))]
    ours, plain = (test["ci_high"] - test["ci_low"] for test in tests)
    assert ours == pytest.approx(plain * FOLD_WIDENING)


@pytest.mark.slow
def test_runs_of_pure_noise_are_seldom_said_to_gain():
    worlds = (world([1e6] * 6, seed, queries=30, docs=15) for seed in range(60))
    verdicts = [fuse(runs, "zscore", tune=True, qrels=qrels).comparison.verdict for runs, qrels in worlds]
    assert verdicts.count("better") <= 2


def test_what_is_given_stays_and_unlabelled_queries_get_the_fit_to_all():
    runs, qrels = world([1, 3])
    del qrels["q7"]
    assert fuse(runs, tune=True, qrels=qrels, rrf_k=7).rrf_k == 7
    assert fuse(runs, weights=[1, 1], tune=True, qrels=qrels).weights == [1, 1]
    tuned = fuse(runs, tune=True, qrels=qrels, depth=12)
    assert tuned.to_dict()["q7"] == fuse(runs, weights=tuned.weights, rrf_k=tuned.rrf_k, depth=12).to_dict()["q7"]


def test_rrfs_constant_is_small_where_only_the_first_hits_are_good():
    generator, docs = np.random.default_rng(1), [f"d{n}" for n in range(40)]
    qrels = {f"q{n}": {"d0": 1, "d1": 1} for n in range(30)}
    runs = [
        {qid: [first, *map(str, generator.permutation([d for d in docs if d != first]))] for qid in qrels}
        for first in docs[:2]
    ]
    assert fuse(runs, weights=[1, 1], tune=True, qrels=qrels).rrf_k <= 5


def test_a_longer_list_is_no_gain():
    qrels = {f"q{n}": {"a0": 1, "b19": 1} for n in range(20)}
    runs = [{qid: [f"{letter}{n}" for n in range(20)] for qid in qrels} for letter in "ab"]
    tuned = fuse(runs, tune=True, qrels=qrels, measures="map")
    assert evaluate(tuned, qrels, "map").metrics["map"] > 0.5
    assert (tuned.comparison.verdict, tuned.comparison.deltas["map"]) == ("no_detectable_difference", 0)


def test_a_run_that_lacks_hard_queries_is_not_flattered():
    runs, qrels = world([1, 1.2])
    runs["run0"] = dict(list(runs["run0"].items())[:50])
    tuned = fuse(runs, tune=True, qrels=qrels)
    assert list(tuned.comparison.metrics) == ["run1", "fused"]
    assert all(len(hits) == 30 for hits in tuned.to_dict().values())


@pytest.mark.filterwarnings("ignore::ranktrial.RanktrialWarning")
def test_a_job_loses_nothing_on_queries_that_it_was_not_asked():
    asked = job("dataset.max_queries=20", folder="few")["coverage"]["n_evaluable_qids"]
    job("index=standard", folder="all")
    comparison = fuse(["few", "all"], tune=True, qrels="all/qrels.txt").comparison
    assert comparison.per_query.height == 2 * asked
    assert comparison.metrics["few"]["ndcg@10"] == pytest.approx(evaluate("few").metrics["ndcg@10"])


def test_the_command_keeps_its_words_out_of_the_run():
    runs, qrels = world([1, 1])
    files = ["--run", *(write(f"{name}.json", json.dumps(run)) for name, run in runs.items())]
    labels = ["--qrels", write("qrels.json", json.dumps(qrels))]
    outcome = ranktrial("fuse", *files, *labels, "--tune", "--measures", "map")
    assert "fused is better than run" in outcome.err
    assert "held-out queries, map (depth 30) goes from" in outcome.err
    assert len(outcome.out.splitlines()) == 100 * 30
    ranktrial("fuse", *files, *outcome.err.split("The fit to all of them is")[1].split(), "--output", "new.trec")
    assert "Give --tune too" in refusal("fuse", *files, *labels)
    assert "Give them as --qrels" in refusal("fuse", *files, "--tune")
    assert "nothing left to fit" in refusal("fuse", *files, *labels, "--tune", "--method", "minmax", "--weights", 1, 2)
    with pytest.raises(InputError, match="needs 10"):
        fuse(runs, tune=True, qrels=dict(list(qrels.items())[:9]))
