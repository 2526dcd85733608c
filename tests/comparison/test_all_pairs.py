"""Tests of every pair of runs, and the table that shows them."""

import re
from itertools import combinations, permutations, product

import numpy as np
import pytest
from scipy.stats import ttest_rel
from statsmodels.stats.multitest import multipletests
from support.commands import ranktrial, read_json, refusal

from ranktrial import InputError, evaluate, fuse, matrix
from ranktrial.comparison.pairs import all_pairs, tukey_p_values
from ranktrial.core.scores import Conventions, Scores

QRELS = {f"q{n}": {"hit": 1, **{f"miss{rank}": 0 for rank in range(9)}} for n in range(30)}


def with_the_hit_at(*ranks):
    """The queries take these ranks in turn."""
    return {qid: [*(f"miss{at}" for at in range(ranks[n % len(ranks)] - 1)), "hit"] for n, qid in enumerate(QRELS)}


RUNS = {"low": with_the_hit_at(5, 6, 8), "best": with_the_hit_at(1, 1, 2), "also_low": with_the_hit_at(8, 5, 6)}


def scores_of(measure, values):
    return Scores((), {measure: values}, {}, None, Conventions())


def test_p_values_are_scipys_with_statsmodels_correction(shared):
    names, qrels = ["bm25", "bm25_rm3", "bm25_rankgpt35", "tasb", "splade_pp_ed"], shared / "dl19/qrels.txt"
    runs = {name: shared / f"dl19/runs/{name}.trec" for name in names}
    result = matrix(runs, qrels, ["ndcg@10", "map"], against="all")
    for measure in ("ndcg@10", "map"):
        values = {name: result.per_query.filter(run=name)[measure].to_numpy() for name in names}
        pairs = [pair for pair in result.to_dict()["pairs"] if pair["measure"] == measure]
        assert [(pair["a"], pair["b"]) for pair in pairs] == list(combinations(names, 2))
        plain = [ttest_rel(values[pair["b"]], values[pair["a"]]).pvalue for pair in pairs]
        assert [pair["p_value"] for pair in pairs] == pytest.approx(plain, rel=1e-9)
        assert [pair["p_adjusted"] for pair in pairs] == pytest.approx(multipletests(plain, method="holm")[1], rel=1e-9)
        assert [pair["delta"] for pair in pairs] == pytest.approx(
            [(values[p["b"]] - values[p["a"]]).mean() for p in pairs]
        )


def test_tukeys_p_values_are_those_of_every_possible_shuffle():
    values = np.array([[0.1, 0.5, 0.9], [0.2, 0.3, 0.8], [0.0, 0.6, 0.5], [0.3, 0.2, 0.7], [0.1, 0.4, 1.0]])
    ranges = np.array([np.ptp(np.sum(rows, axis=0)) for rows in product(*map(permutations, values))])
    sums = values.sum(axis=0)
    exact = [(ranges >= abs(sums[a] - sums[b]) - 1e-9).mean() for a, b in combinations(range(3), 2)]
    assert tukey_p_values(values) == pytest.approx(exact, abs=0.015)
    assert exact[1] < 0.01 < 0.3 < exact[0]


@pytest.mark.slow
@pytest.mark.parametrize(("correction", "trials"), [("holm", 2000), ("tukey", 300)])
def test_ten_equal_runs_get_any_mark_in_about_one_trial_in_twenty(correction, trials):
    generator, marked, uncorrected = np.random.default_rng(7), 0, 0
    for _ in range(trials):
        values = np.clip(generator.beta(2, 2, 30) + generator.normal(0, 0.15, (10, 30)), 0, 1)
        runs = {f"run {n}": scores_of("ndcg@10", row) for n, row in enumerate(values)}
        pairs = all_pairs(runs, "t", correction)
        marked += bool(pairs.beaten("ndcg@10"))
        uncorrected += any(pair.test.p_value < 0.05 for pair in pairs.tests)
    assert 0.01 < marked / trials < 0.05 + 2 * (0.05 * 0.95 / trials) ** 0.5
    assert uncorrected / trials > 0.5


@pytest.mark.parametrize(("correction", "method"), [("holm", "Holm's correction over all"), ("tukey", "Tukey HSD")])
def test_a_figure_has_the_letters_of_the_runs_that_it_beats(correction, method):
    result = matrix(RUNS, QRELS, "RR@10", against="all", correction=correction, digits=2)
    markdown, latex = result.to_text("markdown"), result.to_latex()
    assert "| run | RR@10 |" in markdown
    assert "| (b) best | **0.83**<sup>ac</sup> |" in markdown
    assert "| (a) low | 0.16 |" in markdown
    assert re.search(r"\\textbf\{0\.83\}.*\\textsuperscript\{ac\}", latex)
    for text in (markdown, latex):
        assert "On 30 queries" in text
        assert method in text


def test_where_lower_is_better_the_lower_figure_has_the_letter():
    runs = {"a": scores_of("zero_results", np.zeros(30)), "b": scores_of("zero_results", np.ones(30))}
    pairs = all_pairs(runs, "t", "holm")
    assert pairs.beaten("zero_results") == {"a": ["b"]}


@pytest.mark.filterwarnings("ignore:No retrieved document is judged")
def test_a_lead_that_the_labels_may_explain_gets_no_letter():
    qrels = {f"q{n}": {f"seen{rank}": (rank + n) % 3 for rank in range(10)} for n in range(30)}
    runs = {
        "other": {qid: [f"new{rank}" for rank in range(10)] for qid in qrels},
        "pooled": {q: list(qrels[q]) for q in qrels},
    }
    result = matrix(runs, qrels, "ndcg@10", against="all")
    [pair] = result.to_dict()["pairs"]
    assert pair["p_adjusted"] < 0.001
    assert "labels favour pooled" in pair["doubt"]
    assert "<sup>" not in result.to_text("markdown")


@pytest.mark.filterwarnings("ignore::ranktrial.RanktrialWarning")
@pytest.mark.parametrize("order", [("low", "middle", "part"), ("middle", "low", "part")])
def test_a_file_that_lacks_queries_costs_only_its_own_doubtful_letters(order):
    runs = {"low": with_the_hit_at(9, 10), "middle": with_the_hit_at(2, 2, 3, 2), "part": with_the_hit_at(1, 1, 1, 2)}
    runs["part"] = dict(list(runs["part"].items())[:18])
    pairs = matrix({name: runs[name] for name in order}, QRELS, "mrr", against="all").to_dict()["pairs"]
    assert all(pair["p_adjusted"] < 0.05 for pair in pairs)
    assert [{pair["a"], pair["b"]} for pair in pairs if pair["doubt"]] == [{"middle", "part"}]


def test_table_takes_the_same_flags(shared):
    runs = [shared / f"dl19/runs/{name}.trec" for name in ("bm25", "bm25_rm3", "tasb")]
    words = ["--against", "all", "--digits", 3, "--measures", "nDCG@10", "--format", "markdown"]
    printed = ranktrial("table", "--dataset", "dl19", shared / "dl19/qrels.txt", *runs, *words).out
    assert "| (c) tasb | **0.721**<sup>ab</sup> |" in printed
    ranktrial("matrix", "--run", *runs, "--qrels", shared / "dl19/qrels.txt", *words, "--output-dir", "out")
    assert len(read_json("out/matrix.json")["pairs"]) == 3
    assert "--against all too" in refusal("matrix", "--run", *runs, "--correction", "tukey")


def test_a_correction_under_which_nothing_could_be_significant_is_refused():
    with pytest.raises(InputError, match="--correction tukey"):
        matrix({f"run {n}": RUNS["low"] for n in range(33)}, QRELS, "mrr", against="all", test="randomisation")


def test_a_default_measure_that_is_deeper_than_the_run_is_marked():
    result = evaluate(with_the_hit_at(10), QRELS)
    assert "recall@1000 (depth 10)" in result.to_text()
    assert "ndcg@10 (depth" not in result.to_text()
    assert "recall@1000" in result.to_dict()["metrics"]
    assert "(depth" not in evaluate(with_the_hit_at(4, 7, 10), QRELS).to_text()


def test_a_fused_run_has_its_own_depth_in_the_mark():
    one = {qid: ["hit", *(f"a{n}" for n in range(99))] for qid in QRELS}
    other = {qid: [*(f"a{n}" for n in range(at)), *(f"b{n}" for n in range(100 - at))] for at, qid in enumerate(QRELS)}
    assert "recall@1000 (depth 200)" in evaluate(fuse([one, other]), QRELS).to_text()
    assert "recall@1000 (depth 100, 200)" in matrix([one, fuse([one, other])], QRELS).to_latex()
