"""How many chunks to send."""

import json
from pathlib import Path

import pytest
from support.commands import job, ranktrial, read_json, write

import ranktrial as api
from ranktrial.models.tokenizer import tokenizer_named

pytestmark = pytest.mark.filterwarnings("ignore::ranktrial.RanktrialWarning")
CHUNK = "word " * 200


def source(number):
    start = number * len(CHUNK)
    return {"file_path": "a.md", "first_character_index": start, "last_character_index": start + len(CHUNK)}


def questions(ranks):
    """Each question's answer is the chunk at this rank."""
    write("files/a.md", CHUNK * 20)
    rows = [
        {"question_id": f"q{n}", "question": f"q{n}?", "sources": [source(rank - 1)]} for n, rank in enumerate(ranks)
    ]
    return {"rag_questions": rows}


def results(count, k):
    return {
        "search_results": [
            {"question_id": f"q{n}", "retrieved_sources": list(map(source, range(k)))} for n in range(count)
        ]
    }


def curve_of(ranks, **options):
    result = api.evaluate_spans(results(len(ranks), 12), questions(ranks), corpus="files", **options)
    return result.to_dict()["recall_by_k"]["run"]


@pytest.mark.parametrize(
    ("ranks", "smallest_k"),
    [([1] * 30 + [7] * 10, 7), ([1] * 30 + [3] * 8 + [9, 12], 3), ([1] * 40, 1), ([1, 1, 4], 4), ([20] * 9, 1)],
)
def test_the_smallest_k_within_noise_of_the_best(ranks, smallest_k):
    curve = curve_of(ranks)
    assert curve["recall"] == pytest.approx([sum(rank <= k for rank in ranks) / len(ranks) for k in range(1, 13)])
    assert curve["smallest_k"] == smallest_k
    assert curve["tokens"] == pytest.approx([200 * k for k in range(1, 13)])


@pytest.mark.slow
def test_a_named_tokenizer_counts_the_tokens():
    curve = curve_of([1, 2], tokenizer="openai-community/gpt2")
    assert not curve["tokens_are_estimated"]
    assert curve["tokens"][2] == pytest.approx(3 * tokenizer_named("", "openai-community/gpt2").count(CHUNK))


def test_the_curve_agrees_with_the_measures_of_a_job():
    measures = ",".join(f"char_recall@{k}" for k in (1, 2, 5, 17))
    summary = job("dataset=spans", "chunking.size=300", f"metrics.measures=[{measures}]")
    [curve] = summary["recall_by_k"].values()
    assert [curve["recall"][k - 1] for k in (1, 2, 5, 17)] == pytest.approx(list(summary["metrics"].values()))
    page = Path("job/report.html").read_text()
    assert "Recall against k" in page and "Recall against tokens" in page
    assert f"within noise of the best is {curve['smallest_k']}:" in page


@pytest.mark.parametrize("key", ["search.params.top_k", "search.depth"])
def test_a_sweep_of_k_sees_past_the_budget(key):
    dataset = questions([1] * 20 + [8] * 20)
    write("questions.json", json.dumps(dataset))
    write("mine.py", "def search(question, top_k):\n    return [f'a.md:{n}000-{n + 1}000' for n in range(top_k)]")
    words = ["dataset=spans", "dataset.root=files", "dataset.questions=questions.json", "search=python"]
    outcome = ranktrial("-m", *words, "search.function=mine.py:search", f"{key}=5,10,20", "output_dir=s")
    matrix = read_json("s/matrix.json")
    assert (matrix["selection"]["verdict"], matrix["selection"]["measure"]) == ("better", "char_recall@20")
    assert [curve["smallest_k"] for curve in matrix["recall_by_k"].values()] == [8]
    assert "within noise of the best is 8" in outcome.out and "warning" not in outcome.err


def test_sending_fewer_fails_a_drop_gate_unless_a_budget_was_chosen():
    runs = results(40, 10), results(40, 5), questions([1] * 20 + [8] * 20)
    assert not api.compare(*runs, corpus="files", max_drop=0.01).passed
    assert api.compare(*runs, "char_recall@4000chars", corpus="files", max_drop=0.01).passed


def test_fewer_hits_in_another_order_are_another_search():
    reranked = results(40, 9)
    for row in reranked["search_results"]:
        row["retrieved_sources"].reverse()
    result = api.compare(results(40, 10), reranked, questions([1] * 40), corpus="files", max_drop=0.05)
    assert (result.verdict, result.passed) == ("worse", False)
    assert result.to_dict()["recall_by_k"]["candidate"]["smallest_k"] == 9


def test_the_terminal_says_how_many_to_send_for_the_best_run():
    worse = results(40, 9)
    for row in worse["search_results"]:
        row["retrieved_sources"].reverse()
    runs = {"good": results(40, 9), "bad": worse}
    assert "With good: The smallest k within noise of the best is 1" in " ".join(
        api.matrix(runs, questions([1] * 40), corpus="files").to_text().split()
    )
