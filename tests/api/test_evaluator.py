"""Programs written for elasticsearch-ir-evaluator, on the local engine."""

import pytest
from elasticsearch import Elasticsearch
from support.commands import read_json
from support.live_indexes import live_index

from ranktrial import Document, ElasticsearchIrEvaluator, InputError, Passage, QandA, RanktrialWarning
from ranktrial.backends.elastic.indexing import bulk

DOCUMENTS = [
    Document(id="a", text="red apple", vector=[1, 0], passages=[Passage(text="core", vector=[0, 1])]),
    Document(id="b", text="red red car", vector=[0, 1], passages=[Passage(text="wheel", vector=[1, 0])]),
    Document(id="c", text="blue sky", title="Sky", vector=[1, 1]),
]
KNN = {"field": "vector", "query_vector": "{{vector}}", "k": 2, "num_candidates": 10}
MATCH = {"match": {"text": "{{question}}"}}


@pytest.fixture
def new(engine):
    return lambda: ElasticsearchIrEvaluator(Elasticsearch(engine.url))


def test_the_eight_measures(new):
    evaluator = new()
    evaluator.index(DOCUMENTS[:2])
    evaluator.index(DOCUMENTS[1:])
    questions = [QandA(question="red", answers=["a", "c"], negative_answers=["b"])]
    result = evaluator.calculate(questions)
    assert result.model_dump() == pytest.approx(
        {"Precision": 0.5, "Recall": 0.5, "MRR": 0.5, "MAP": 0.25, "CG": 1, "nDCG": 0.38685, "FPR": 1, "BPref": 0},
        abs=1e-5,
    )
    assert [getattr(evaluator, f"calculate_{name.lower()}")(questions) for name, _ in result] == [
        value for _, value in result
    ]
    plain = evaluator.calculate([QandA(question="sky", answers=["c"])], top_n=1)
    assert (plain.Recall, plain.FPR, plain.BPref) == (1, None, None)
    assert "| nDCG | 1.0000 |" in plain.to_markdown()
    assert read_json("elasticsearch-ir-evaluator-log.json")["processed_count"] == 3
    with pytest.raises(InputError, match="other content"):
        evaluator.index([Document(id="a", text="changed")])


@pytest.mark.parametrize(
    ("template", "rank_of_a"),
    [
        ({"knn": KNN}, 1),
        ({"knn": KNN | {"field": "passages.vector"}}, 2),
        ({"knn": KNN | {"boost": 0.001}, "query": MATCH}, 2),
        ({"knn": KNN | {"boost": 9}, "query": MATCH}, 1),
        ({"knn": KNN, "query": MATCH, "rank": {"rrf": {}}}, 1),
    ],
)
def test_knn_templates(new, template, rank_of_a):
    evaluator = new()
    evaluator.index([Document(id="plain", text="vectors come later")])
    evaluator.index(DOCUMENTS)
    evaluator.set_search_template(template)
    assert evaluator.calculate_mrr([QandA(question="red", answers=["a"], vector=[1, 0.1])]) == 1 / rank_of_a


def test_an_interrupted_program_resumes(new, engine, monkeypatch):
    documents = [Document(id=str(n), text="word") for n in range(50)]
    monkeypatch.setattr(bulk, "BULK_DOCUMENTS", 10)
    all_bulks = bulk.bulks

    def interrupted(units):
        yield from list(all_bulks(units))[:2]
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(bulk, "bulks", interrupted)
        new().index(documents)
    name = read_json("elasticsearch-ir-evaluator-log.json")["index_name"]
    resumed, other = new(), new()
    resumed.index(documents)
    assert (resumed.index_name, engine.totals(name)[0]) == (name, 50)
    other.index(DOCUMENTS)
    assert other.index_name != name


def test_documents_of_an_earlier_program_are_not_scored_unasked(new):
    first, more = [Document(id="a", text="red and more")], [Document(id="b", text="red")]
    pairs = [QandA(question="red", answers=["a"])]
    earlier, evaluator = new(), new()
    earlier.index(first)
    earlier.index(more)
    evaluator.index(first)
    with pytest.raises(InputError, match="holds documents that this program has not given it"):
        evaluator.calculate(pairs)
    evaluator.index(more)
    assert evaluator.calculate_mrr(pairs) == 0.5


def test_an_index_of_somebody_else_keeps_its_order_and_needs_the_fields(new, engine):
    evaluator, pairs = new(), [QandA(question="red", answers=["a"])]
    with live_index(engine, {doc: {"name": "red"} for doc in "abc"}) as name:
        evaluator.set_index_name(name)
        with pytest.raises(InputError, match="searches only 'text'"):
            evaluator.calculate(pairs)
        evaluator.set_search_template({"query": {"match": {"name": "{{question}}"}}})
        assert evaluator.calculate_mrr(pairs) == 1


def test_pipelines_and_an_index_of_the_other_package(new, engine):
    engine.request("POST", "/theirs/_doc?refresh", {"id": "Doc-1", "text": "red apple"})
    engine.request("PUT", "/_ingest/pipeline/paint", {"processors": [{"set": {"field": "text", "value": "red"}}]})
    evaluator = new()
    evaluator.set_index_name("theirs")
    evaluator.index([Document(id="Doc-1", text="red apple"), Document(id="Doc-2", text="green")], pipeline="paint")
    assert engine.request("GET", "/theirs/_count")["count"] == 2
    assert evaluator.calculate_recall([QandA(question="red", answers=["Doc-1", "Doc-2"])]) == 1


def test_settings_field_config_and_log_path_take_effect(new, engine, caplog):
    evaluator = new()
    evaluator.set_index_settings({"index": {"number_of_shards": 2}})
    evaluator.set_text_field_config({"analyzer": "english"})
    evaluator.set_log_file_path("own.json")
    evaluator.set_log_level("INFO")
    evaluator.index(DOCUMENTS)
    evaluator.set_log_level("NOTSET")
    name = read_json("own.json")["index_name"]
    assert engine.request("GET", f"/{name}/_settings")[name]["settings"]["index"]["number_of_shards"] == "2"
    assert evaluator.calculate_recall([QandA(question="apples", answers=["a"])]) == 1
    assert "holds 3 documents" in caplog.text
    evaluator.set_text_field_config({"analyzer": "standard"})
    with pytest.raises(InputError, match="other settings"):
        evaluator.index(DOCUMENTS)


def test_a_knn_template_that_ignores_the_question_is_warned_of(new):
    evaluator = new()
    evaluator.index(DOCUMENTS)
    evaluator.set_search_template({"knn": KNN | {"query_vector": [1, 0]}})
    with pytest.warns(RanktrialWarning, match="reads nothing of the query"):
        evaluator.calculate([QandA(question="red", answers=["a"])])
