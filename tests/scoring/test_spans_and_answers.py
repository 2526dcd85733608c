import json
from functools import cache

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.commands import ranktrial, read_json, refusal, write

from ranktrial.scoring.formulas import exact_match, rouge_l, token_f1


def sources(spans):
    return [{"file_path": p, "first_character_index": a, "last_character_index": b} for p, a, b in spans]


def questions(**truth):
    listed = [
        {"question_id": q, "question": f"{q}?", "answer": "the red fox", "sources": sources(s)}
        for q, s in truth.items()
    ]
    return write("questions.json", json.dumps({"rag_questions": listed}))


def results(name="results.json", k=10, answer=None, **found):
    listed = [{"question_id": q, "retrieved_sources": sources(s), "answer": answer} for q, s in found.items()]
    return write(name, json.dumps({"k": k, "search_results": listed}))


def test_recall_is_the_share_of_true_spans_and_an_unanswered_question_scores_zero():
    truth = questions(two=[("ü.md", 0, 100), ("b.md", 0, 100)], unanswered=[("a.md", 0, 9)], empty=[])
    found = results(two=[("x.md", 0, 100), ("ü.md", 50, 150)], stranger=[])
    outcome = ranktrial("evaluate-spans", found, truth, "--output-dir", "out", status=1)
    summary = read_json("out/metrics.json")
    assert summary["metrics"] == {
        "recall@1": 0, "recall@3": 0.25, "recall@5": 0.25, "recall@10": 0.25, "mrr@10": 0.25,
        "char_precision@5": 0.125, "char_recall@5": 0.125, "char_recall@4000chars": 0.125,
    }  # fmt: skip
    assert [miss["source"]["file_path"] for miss in summary["missed"]] == ["b.md", "a.md"]
    assert "'stranger'" in str(summary["notes"])
    assert outcome.out.splitlines()[-1] == "False"
    assert ranktrial("evaluate-spans", found, truth, "--threshold", 0.25).out.splitlines()[-1] == "True"


@pytest.mark.parametrize(("end", "status"), [(2000, 1), (1999, 0)])
def test_the_overlap_must_be_above_five_percent(end, status):
    outcome = ranktrial("evaluate-spans", results(q=[("a", 0, end)]), questions(q=[("a", 0, 100)]), status=status)
    assert outcome.out.splitlines()[-1] == str(not status)


def test_every_fault_is_listed():
    found = results(k=11, a=[("f", 5, 2), ("f", -1, 4), ("f", 0, 2001)], b=[("f", 0, 1)] * 11)
    found.write_text(found.read_text().replace('"b"', '"a"'))
    outcome = ranktrial("evaluate-spans", found, questions(a=[("f", 0, 1)]), "--criteria", "code", status=2)
    for fault in ("k is 11", "reversed", "negative", "2001 characters", "repeats", "11 sources"):
        assert fault in outcome.err
    assert outcome.out == "False\n"


@pytest.mark.parametrize("path", ["./docs/a.md", "docs\\a.md", "/home/me/docs/a.md"])
def test_paths_that_nearly_agree_are_warned_of(path):
    outcome = ranktrial("evaluate-spans", results(q=[(path, 0, 9)]), questions(q=[("docs/a.md", 0, 9)]), status=1)
    assert "differ only by" in outcome.err


def test_span_results_compare_and_gate_like_any_run():
    truth = questions(**{q: [("a", 0, 100)] for q in "pqr"})
    good = results("good.json", **{q: [("a", 0, 100)] for q in "pqr"})
    poor = results("poor.json", p=[("a", 0, 100)], q=[("b", 0, 100)])
    runs = ["--baseline-run", good, "--candidate-run", poor]
    ranktrial("compare", *runs, "--qrels", truth, "--max-drop", 0.1, "--output-dir", "out", status=1)
    comparison = read_json("out/comparison.json")
    assert comparison["deltas"]["recall@5"] == pytest.approx(-2 / 3)
    assert comparison["diagnostics"]["buckets"]["lost_hit"] == 2
    assert "cannot be scored from spans" in refusal("compare", *runs, "--qrels", truth, "--measures", "ndcg@10")


def test_answers_with_their_sources():
    found = results(answer="A red dog!", q=[("a", 0, 100), ("b", 0, 9)])
    outcome = ranktrial("evaluate_student_answers", found, questions(q=[("a", 0, 100)]), "--output-dir", "out")
    assert read_json("out/metrics.json")["metrics"] == pytest.approx(
        {"exact_match": 0, "token_f1": 0.5, "rouge_l": 1 / 3, "source_precision": 0.5, "source_recall": 1}
    )
    assert "cannot tell whether an answer is true" in outcome.out
    assert "give a DATASET" in ranktrial("evaluate-answers", found).out
    assert "no result has an 'answer'" in refusal("evaluate-answers", results(q=[]))


def test_answers_ignore_case_punctuation_and_articles():
    assert exact_match("The  Café!", "café") == 1
    assert token_f1("東京タワー", "東京") == pytest.approx(4 / 7)


@given(st.lists(st.sampled_from("wxyz"), min_size=1), st.lists(st.sampled_from("wxyz"), min_size=1))
def test_rouge_l_uses_the_longest_common_subsequence(first, second):
    @cache
    def longest(i, j):
        if i == len(first) or j == len(second):
            return 0
        return 1 + longest(i + 1, j + 1) if first[i] == second[j] else max(longest(i + 1, j), longest(i, j + 1))

    assert rouge_l(" ".join(first), " ".join(second)) == pytest.approx(2 * longest(0, 0) / (len(first) + len(second)))
