"""The question that a user's function gets has the query's id and fields."""

import pickle

import pytest
from support.commands import dataset, job, ranking, read_json, write

import ranktrial as api

pytestmark = pytest.mark.filterwarnings("ignore::ranktrial.RanktrialWarning")
DOCS = {"acme": "refund", "bolt": "refund"}
FUNCTIONS = """
def search(question, depth):
    return [question.fields["tenant"]]

def both(question, depth):
    return ["acme", "bolt"]

def echo(question, depth):
    return [question]

def rewrite(question):
    return question.fields["tenant"]

def rerank(question, documents):
    return [document.id == question.fields["tenant"] for document in documents]

def judge(question, document):
    return 3 * (document.id == question.fields["tenant"])
"""


def tenants(first, second):
    """Two queries have one text, so that only their fields tell them apart."""
    write("mine.py", FUNCTIONS)
    queries = {"q1": {"text": "refund", "tenant": first}, "q2": {"text": "refund", "tenant": second}}
    return [*dataset(DOCS, queries, {"q1": {first: 1}, "q2": {second: 1}}), "search=python"]


@pytest.mark.parametrize(
    "stages",
    [
        ["search.function=mine.py:search", "search.cache=true"],
        ["search.function=mine.py:echo", "rewrite.function=mine.py:rewrite", "rewrite.cache=true"],
        ["search.function=mine.py:both", "rerank.function=mine.py:rerank", "rerank.cache=true"],
    ],
    ids=["search", "rewrite", "rerank"],
)
def test_each_stage_sees_the_fields_as_they_are_now(stages):
    for order in (["acme", "bolt"], ["bolt", "acme"]):
        job(*tenants(*order), *stages)
        assert [hits[0] for hits in ranking().values()] == order


@pytest.mark.parametrize("cache", ["false", "true"])
def test_a_judge_grades_each_tenant_apart(cache):
    data = [word for word in tenants("acme", "bolt") if "qrels" not in word]
    job(*data, "search.function=mine.py:both", "judge=python", "judge.function=mine.py:judge", f"judge.cache={cache}")
    assert read_json("job/metrics.json")["metrics"]["mrr@10"] == 0.75


def test_it_is_a_string_that_can_be_copied_and_changed_without_harm():
    seen = []

    def search(question, depth):
        seen.append(pickle.loads(pickle.dumps(question)))
        question.fields.clear()
        return ["acme"]

    result = api.run(tenants("acme", "bolt"), search=search)
    assert [(one, one.id, one.fields) for one in seen] == [
        ("refund", "q1", {"tenant": "acme"}),
        ("refund", "q2", {"tenant": "bolt"}),
    ]
    assert '"bolt"' in (result.folder / "queries.jsonl").read_text()
