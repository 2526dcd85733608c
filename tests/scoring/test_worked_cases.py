"""Each case is a fault that users of other tools have met."""

import pytest
from support.commands import ranktrial, read_json, refusal, write

from ranktrial import InputError, evaluate
from ranktrial.scoring.measures import parse_measures

pytestmark = pytest.mark.filterwarnings("ignore::ranktrial.RanktrialWarning")
FIVE = {"r1": 1, "r2": 1, "r3": 1, "n1": 0, "n2": 0}


@pytest.mark.parametrize(
    ("labels", "ranked", "options", "expected"),
    [
        ({"a": 1, "b": 1, "c": 1}, "a", {}, {"ndcg@10": 0.4693, "precision@10": 0.1, "recall@10": 0.3333}),
        ({"a": 3, "b": 1}, "b x", {}, {"ndcg@2": 0.2754}),
        (dict.fromkeys("abcd", 1), "a b", {}, {"ndcg@2": 1, "ndcg": 0.6367, "map@2": 0.5}),
        ({"a": 3, "b": 1}, "b a", {}, {"ndcg": 0.7967}),
        ({"a": 3, "b": 1}, "b a", {"gain": "exponential"}, {"ndcg": 0.7098}),
        ({"a": 3, "b": 1}, "b a", {"gain": "binary"}, {"ndcg": 1, "cg": 2}),
        ({"a": 3, "b": 1}, "b a", {"min_relevance": 2}, {"mrr": 0.5, "ndcg": 0.7967}),
        ({"a": 0.9, "b": 0.3}, "b a", {}, {"ndcg": 0.7967}),
        ({"r": 1, "n": 0}, "r n", {}, {"bpref": 1}),
        ({"r": 1, "n": 0}, "n r", {}, {"bpref": 0}),
        (FIVE, "r1 u1 u2 r2 n1", {}, {"ndcg": 0.6714, "bpref": 0.6667, "fpr": 0.5, "cg": 2, "judged@10": 0.6}),
        ({"r": 1, "n": -1}, "n r", {}, {"bpref": 1, "fpr": 1, "judged": 1, "cg": 1, "precision": 0.5}),
        ({"r": 1}, "r", {}, {"fpr": None}),
        ({"a": 1}, "a", {"min_relevance": 2}, {"map": 0, "recall": 0, "ndcg": 1}),
        ({"a": 4, "b": 2}, "b a", {}, {"err": 3 / 16 + 13 / 16 * 15 / 16 / 2, "rbp": 0.1 * (0.5 + 0.9)}),
    ],
)
def test_measures(labels, ranked, options, expected):
    assert evaluate({"q": ranked.split()}, {"q": labels}, list(expected), **options).metrics == pytest.approx(
        expected, abs=5e-5
    )


def test_ties_go_by_id_descending_unless_ranks_are_asked_for():
    run = write("run", "q Q0 ant 1 2.0 t\nq Q0 bee 2 2.0 t\nq Q0 cat 3 2.0 t\n")
    assert evaluate(run, {"q": {"ant": 1}}, "mrr,map").metrics == pytest.approx({"mrr": 1 / 3, "map": 1 / 3})
    assert evaluate(run, {"q": {"ant": 1}}, "mrr,map", order="rank").metrics == {"mrr": 1, "map": 1}


def test_scores_are_doubles_and_ids_are_text():
    assert evaluate({"q": {"a": 1 + 1e-12, "b": 1.0}}, {"q": {"a": 1}}, "mrr").metrics == {"mrr": 1}
    assert evaluate({7: {7: 2.0, "007": 1.0}}, {"7": {"007": 1}}, "mrr").metrics == {"mrr": 0.5}


def test_ranks_that_contradict_scores_are_warned_of():
    result = evaluate(write("run", "q Q0 a 1 1.0 t\nq Q0 b 2 2.0 t\nq Q0 c 3 0.5 t\n"), {"q": {"a": 1}}, "mrr")
    assert result.metrics == {"mrr": 0.5}
    assert "contradicts" in result.warnings[0]


def test_unshared_query_ids_show_samples_of_both():
    message = refusal("evaluate", "--run", write("run", "7 Q0 a 1 1 t\n"), "--qrels", write("qrels", "7.1 0 a 1\n"))
    assert "'7'" in message
    assert "'7.1'" in message


def test_repeated_judgments_merge_and_conflicts_name_both_lines():
    assert evaluate({"q": ["a"]}, write("qrels", "q a 1\nq a 1\n"), "recall").metrics == {"recall": 1}
    with pytest.raises(InputError, match=r"line 4.*line 3"):
        evaluate({"q": ["a"]}, write("qrels", "q a 1\nq a 1\nq b 2\nq b 0\n"))


def test_coverage_counts_and_names_every_query_left_out():
    run = write("run", "".join(f"{qid} Q0 a 1 1 t\n" for qid in ("hit", "unjudged", "hopeless")))
    files = [
        "--run",
        run,
        "--qrels",
        write("qrels", "hit 0 a 1\nhopeless 0 a 0\nabsent 0 a 1\n"),
        "--output-dir",
        "out",
    ]
    outcome = ranktrial("evaluate", *files, "--measures", "mrr")
    summary = read_json("out/metrics.json")
    assert summary["metrics"] == {"mrr": 1}
    assert list(summary["coverage"].values()) == [3, 2, 1, 1, 1, 1, 0]
    assert list(summary["coverage_ids"].values()) == [["unjudged"], ["hopeless"], ["absent"], []]
    assert "With those at 0, mrr is 0.5000" in outcome.err
    ranktrial("evaluate", *files, "--measures", "mrr", "--queries", "all")
    assert read_json("out/metrics.json")["metrics"] == {"mrr": pytest.approx(1 / 3)}


def test_other_tools_spellings():
    spellings = "ndcg_cut.10 P_10 nDCG@5 RR@10 AP R@100 recip_rank P.5,20 Rprec f1 map_cut_5"
    expected = "ndcg@10 precision@10 ndcg@5 mrr@10 map recall@100 mrr precision@5 precision@20 rprec f1 map@5"
    assert " ".join(map(str, parse_measures(spellings))) == expected
    for wrong, hint in {
        "ndgc@10": "Did you mean 'ndcg'",
        "ndcg@0": "1 or more",
        "P(level=2)@5": "no parameter",
    }.items():
        with pytest.raises(InputError, match=hint):
            parse_measures(wrong)
