"""Seeded property tests against pytrec_eval and ir_measures."""

import ir_measures
import pytest
import pytrec_eval
from hypothesis import given, settings
from hypothesis import strategies as st
from support.commands import write

from ranktrial import evaluate
from ranktrial.formats import run_blocks, run_tables
from ranktrial.runtime import spill

pytestmark = pytest.mark.filterwarnings("ignore::ranktrial.RanktrialWarning")
DOCS = st.sampled_from(["a", "B", "b", "10", "9", "007", "é", "z", "a#1", "aa", "ab", "中"])
QIDS = st.sampled_from(["q1", "q2", "q3", "q4"])
# Quarters are exact as float32, which is how pytrec_eval compares.
RUNS = st.dictionaries(QIDS, st.dictionaries(DOCS, st.integers(-6, 6).map(lambda n: n / 4), min_size=1), min_size=1)
LABELS = st.dictionaries(DOCS, st.integers(-1, 3), min_size=1).filter(lambda labels: max(labels.values()) > 0)
QRELS = st.fixed_dictionaries({f"q{n}": LABELS for n in range(1, 5)})
SHARED = ["ndcg", "ndcg_cut_3", "map", "map_cut_3", "P_5", "set_P", "recall_3", "set_recall", "recip_rank", "bpref"]
SHARED += ["Rprec", "success_1", "set_F"]


@given(RUNS, QRELS, st.sampled_from([1, 2]), st.randoms(use_true_random=False), st.booleans(), st.booleans())
@settings(max_examples=150)
def test_files_score_as_in_pytrec_eval(run, qrels, level, random, interleaved, at_speed):
    lines = [f"{qid} Q0 {doc} 0 {score} tag\n" for qid, hits in run.items() for doc, score in hits.items()]
    if interleaved:
        random.shuffle(lines)
    expected = pytrec_eval.RelevanceEvaluator(qrels, SHARED, relevance_level=level).evaluate(run)
    with pytest.MonkeyPatch.context() as patch:  # Tiny blocks, so that queries and ties straddle them.
        patch.setattr(run_blocks, "BLOCK_BYTES", 64)
        patch.setattr(spill, "HELD_ROWS", 6)
        patch.setattr(spill, "PARTS", 3)
        patch.setattr(run_tables, "is_worth_polars", lambda block: at_speed and bool(block))
        result = evaluate(write("run", "".join(lines)), qrels, SHARED, min_relevance=level)
    found = {qid: values for qid, *values in result.per_query.iter_rows()}
    assert found == {qid: pytest.approx([values[name] for name in SHARED]) for qid, values in expected.items()}
    assert result.coverage["n_qrels_only"] == len(qrels) - len(run)


@given(st.lists(DOCS, unique=True, min_size=1), LABELS)
def test_cut_measures_score_as_in_ir_measures(ranked, labels):
    run = {"q": {doc: -float(rank) for rank, doc in enumerate(ranked)}}
    theirs = [ir_measures.Judged @ 5, ir_measures.RR @ 3, ir_measures.nDCG(gains={-1: 0, 0: 0, 1: 1, 2: 3, 3: 7}) @ 5]
    expected = ir_measures.calc_aggregate(theirs, {"q": labels}, run)
    found = evaluate(run, {"q": labels}, "Judged@5 RR@3 nDCG@5", gain="exponential").metrics
    assert list(found.values()) == pytest.approx([expected[measure] for measure in theirs])


@given(st.dictionaries(DOCS, st.integers(0, 12).map(lambda n: 20 + n * 4e-7), min_size=2), LABELS, st.booleans())
def test_float32_ties_the_scores_that_trec_eval_9_does(hits, labels, from_a_file):
    expected = pytrec_eval.RelevanceEvaluator({"q": labels}, SHARED).evaluate({"q": hits})["q"]
    run = (
        write("run", "".join(f"q Q0 {doc} 0 {score} tag\n" for doc, score in hits.items()))
        if from_a_file
        else {"q": hits}
    )
    found = evaluate(run, {"q": labels}, SHARED, order="float32").metrics
    assert list(found.values()) == pytest.approx([expected[name] for name in SHARED])


def test_by_default_scores_keep_all_their_digits():
    run, qrels = {"q": {"a": 20.0000004, "b": 20.0}}, {"q": {"a": 1}}
    assert [evaluate(run, qrels, "mrr", order=order).metrics["mrr"] for order in (None, "float32")] == [1, 0.5]
