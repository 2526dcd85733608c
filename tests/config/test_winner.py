"""A sweep's recipe composes to its winner, and what is typed wins over it."""

import json

import pytest
from support.commands import dataset, job, ranktrial, read_json, write
from support.needs import PROJECT

pytestmark = pytest.mark.slow

WINNER = ["--config-dir", "sweep", "experiment=winner"]


def composed(*words):
    return ranktrial("--cfg", "job", *words).out


@pytest.fixture
def data():
    return dataset({"a": "apple", "b": "pear"}, {"q1": "apple", "q2": "pear"}, {"q1": {"a": 1}})


@pytest.mark.parametrize(
    "words",
    [
        "~index.settings.similarity ~index.params.k1 ~index.params.b",
        "~search.template.query.multi_match.tie_breaker ~search.params.tie_breaker ~gates",
        "--config-dir other search.params.boost=2 index=plain",
        "--config-dir other search=custom search.template=body.j2",
        "--config earlier/config.yaml search.params.title_boost=3",
    ],
)
def test_the_recipe_composes_to_the_winners_config(data, words):
    write(
        "other/search/bm25.yaml",
        "template: {query: {match: {text: {query: '{{question}}', boost: '{{params.boost}}'}}}}",
    )
    write("other/search/body.j2", '{"query": {"match": {"text": "${x} {{ question }}"}}}')
    write("other/index/plain.yaml", "settings: {number_of_replicas: 0}")
    if "earlier" in words:
        job(*data, "index=standard", folder="earlier")
        data = []
    assert "--config-dir sweep experiment=winner" in ranktrial("-m", *data, *words.split(), "output_dir=sweep").err
    assert composed(*WINNER) == composed(*data, *words.split())


def test_a_typed_dataset_replaces_the_one_that_was_tuned_on(data):
    write("conf/dataset/test.yaml", "{corpus: corpus.jsonl, queries: queries.jsonl, qrels: test.json}")
    write("test.json", json.dumps({"q2": {"a": 1, "b": 1}}))
    tuning = ["dataset=test", "dataset.qrels=qrels.json", "dataset.max_queries=1", "index.params.k1=2"]
    ranktrial("-m", *tuning, "output_dir=sweep")
    assert composed(*WINNER, "dataset=test") == composed("dataset=test", "index.params.k1=2")
    assert job(*WINNER, "dataset=test")["metrics"]["recall@100"] == 0.5
    ranktrial("-m", *WINNER, "dataset=test", "search.params.title_boost=1,2", "output_dir=again")
    assert read_json("again/1/metrics.json")["metrics"]["recall@100"] == 0.5
    assert "index=english replaces index.params.k1" in job(*WINNER, "index=english")["warnings"][0]


def test_what_is_typed_wins_over_a_released_recipe():
    released = ["--config-dir", PROJECT / "tests/released/format_1/sweep", "experiment=winner", "dataset=scifact"]
    assert composed(*released) == composed("dataset=scifact", "index.params.b=0.3", "metrics.test=randomisation")
    assert composed(*released, "index=standard", "index.params.k1=2", "metrics=default") == composed(
        "dataset=scifact", "index=standard", "index.params.k1=2"
    )


def test_an_experiment_keeps_its_settings_but_not_another_dataset_or_model():
    body = {"dataset": {"id": "beir/scifact/train", "max_queries": 5}, "chunking": {"size": 50}}
    write("conf/experiment/e.yaml", "# @package _global_\n" + json.dumps(body | {"embedding": {"model": "mine"}}))
    typed = ["dataset=scifact", "chunking=fixed", "embedding=e5"]
    assert composed("experiment=e", *typed) == composed(*typed, "dataset.max_queries=5", "chunking.size=50")
    assert "id: beir/scifact/train" in composed("experiment=e", "dataset=ir_datasets", "chunking=fixed")


def test_tuned_on_train_and_scored_on_test(shared):
    ranktrial("-m", "dataset=scifact", "dataset.id=beir/scifact/train", "index.params.k1=1.2", "output_dir=sweep")
    summary = job(*WINNER, "dataset=scifact")
    assert (summary["coverage"]["n_evaluable_qids"], round(summary["metrics"]["ndcg@10"], 4)) == (300, 0.6906)
