"""Jobs that are compared, though their labels or the ids of their queries differ."""

import json

import pytest
from support.commands import job, ranktrial, refusal, write, write_lines

import ranktrial as api

TOPICS = [f"topic{number}" for number in range(12)]
OWN = """
def old(question, depth):
    return [{"id": f"{question.split()[0]}-{doc}", "text": doc} for doc in ("fair", "poor")]

def new(question, depth):
    return [{"id": f"{question.split()[0]}-{doc}", "text": doc} for doc in ("best", "fair")]

def strict(query, document):
    return 2

def lenient(query, document):
    return 3
"""


def run_job(folder, grades, *overrides, topics=TOPICS, texts=None, status=0):
    """Number the topics in their order, and give each the same grades."""
    write("own.py", OWN)
    write_lines(f"{folder}.jsonl", ({"id": str(n), "text": text} for n, text in enumerate(texts or topics)))
    qrels = {n: {f"{topic}-{doc}": grade for doc, grade in grades.items()} for n, topic in enumerate(topics)}
    labels = [f"dataset.qrels={write(f'{folder}.json', json.dumps(qrels))}"] if grades else []
    words = [
        "dataset=files",
        f"dataset.queries={folder}.jsonl",
        *labels,
        f"search.function=own.py:{folder}",
        *overrides,
    ]
    return refusal(*words, f"output_dir={folder}") if status else job(*words, folder=folder)


class TestTheNewerJobHasMoreLabels:
    @pytest.fixture(autouse=True)
    def jobs(self):
        run_job("old", {"fair": 2, "poor": 0})
        run_job("new", {"fair": 1, "best": 3})

    def test_both_sets_are_used_and_the_newer_wins(self):
        result = api.compare("old", "new", measures=["dcg@1", "judged@10"])
        assert (result.verdict, result.warnings) == ("better", [])
        assert result.metrics == {"baseline": {"dcg@1": 1, "judged@10": 1}, "candidate": {"dcg@1": 3, "judged@10": 1}}

    def test_the_order_of_the_runs_does_not_matter(self):
        for runs in (["old", "new"], ["new", "old"]):
            assert api.matrix(runs, measures="dcg@1").metrics == {"old": {"dcg@1": 1}, "new": {"dcg@1": 3}}

    def test_a_history_uses_both(self):
        assert [step["metrics"]["judged@10"] for step in api.history(["old", "new"]).jobs] == [1, 1]

    def test_nothing_is_left_to_rate(self):
        assert list(api.pool(["old", "new"])) == []
        assert "nothing to audit" in refusal("audit", "--baseline-run", "old", "--candidate-run", "new")


def test_an_earlier_judges_grades_are_not_mixed_with_anothers():
    run_job("old", {}, "judge.function=own.py:lenient")
    run_job("new", {}, "judge.function=own.py:strict")
    assert {row["docid"] for row in api.pool(["old", "new"])} == {f"{topic}-poor" for topic in TOPICS}


@pytest.mark.parametrize("grades", [{"fair": 1, "best": 2}, {}])
@pytest.mark.parametrize("topics", [TOPICS[::-1], [*TOPICS[:10], "inserted", *TOPICS[10:]]])
def test_jobs_that_number_their_queries_differently_are_refused(grades, topics):
    run_job("old", grades)
    assert "number their queries differently" in run_job("new", grades, "gates.baseline=old", topics=topics, status=2)
    run_job("new", grades, topics=topics)
    for command in (
        ["compare", "--baseline-run", "old", "--candidate-run", "new"],
        ["matrix", "--run", "new", "old"],
        ["pool", "--run", "old", "new"],
        ["history", "old", "new"],
    ):
        message = refusal(*command)
        assert "number their queries differently" in message
    fix = message.partition("again with ")[2].strip().removesuffix(".").split()
    run_job("new", grades, *fix, "gates.baseline=old", topics=topics)


def test_other_queries_under_the_same_ids_are_refused():
    run_job("old", {"fair": 1})
    run_job("new", {"fair": 1}, topics=[f"other{number}" for number in range(12)])
    assert "'other0' in place of 'topic0'" in refusal("compare", "--baseline-run", "old", "--candidate-run", "new")


def test_other_queries_under_the_same_ids_are_refused_where_a_judge_gave_the_labels():
    judged = "judge.function=own.py:lenient"
    run_job("old", {}, judged)
    run_job("new", {}, judged, topics=[f"sleeping-bag{number}" for number in range(12)])
    assert "number their queries differently" in refusal("compare", "--baseline-run", "old", "--candidate-run", "new")
    run_job("new", {}, judged, texts=[f"{topic} new" for topic in TOPICS])
    assert "another text" in ranktrial("compare", "--baseline-run", "old", "--candidate-run", "new").err


def test_queries_may_be_reworded():
    grades = {"fair": 1, "best": 2}
    run_job("old", grades)
    texts = ["topic1", *(f"{topic} reworded" for topic in TOPICS[1:])]
    assert run_job("new", grades, "gates.baseline=old", texts=texts)["warnings"] == []
    outcome = ranktrial("compare", "--baseline-run", "old", "--candidate-run", "new")
    assert "better" in outcome.out
    assert "another text" not in outcome.err


def test_the_same_queries_under_other_ids_are_refused_with_the_fix():
    run_job("old", {"fair": 1})
    write("ratings.csv", "query,docid,rating\n" + "".join(f"{topic},{topic}-fair,1\n" for topic in TOPICS))
    by_text = ["dataset=files", "dataset.qrels=ratings.csv", "search.function=own.py:new"]
    job(*by_text, folder="new")
    fix = "dataset.queries=old/queries.jsonl dataset.qrels=old/qrels.txt"
    assert fix in refusal("compare", "--baseline-run", "old", "--candidate-run", "new")
    assert fix in refusal(*by_text, "gates.baseline=old")
