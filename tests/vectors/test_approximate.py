"""Approximate vector search on the local engine, and what a sweep says that it loses."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from elasticsearch import Elasticsearch
from support.commands import job, own_search, ranking, ranktrial, read_json, refusal, write
from support.opensearch_knn import need_knn_plugin
from support.vectors import hard_dataset, recall_of, vector_dataset

import ranktrial as api

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::ranktrial.RanktrialWarning")]
VECTOR = "+index.mappings.properties.vector="
SMALL = ["index=hnsw", "index.params.m=2"]


@pytest.fixture(autouse=True)
def plugin():
    need_knn_plugin()


def swept(*words):
    outcome = ranktrial("-m", *words, "output_dir=s")
    assert "warning" not in outcome.err
    return read_json("s/matrix.json")


@pytest.mark.parametrize("similarity", ["cosine", "dot_product", "l2_norm"])
def test_a_sweep_takes_its_exact_job_as_the_truth(similarity):
    data, nearest = hard_dataset(similarity)
    searches = "search.params={num_candidates:10},{num_candidates:30},{num_candidates:90},{exact:true}"
    matrix = swept(*data, *SMALL, f"embedding.similarity={similarity}", searches)
    assert ranking("s/3") == nearest
    runs = list(matrix["approximation"]["runs"].values())
    recalls = [run["recall@10"] for run in runs]
    assert recalls == pytest.approx([recall_of(f"s/{n}", nearest) for n in range(4)])
    assert recalls[0] < recalls[1] < recalls[2] < recalls[3] == 1
    by_labels = [run["metrics"]["ndcg@10"] for run in matrix["runs"].values()]
    assert [run["delta"] for run in runs] == pytest.approx([value - 1 for value in by_labels])
    page = Path("s/report.html").read_text()
    assert all(f"Recall against {cost}" in page for cost in ("index size", "the loss in ndcg@10"))
    for times, is_charted in (([1, 2, 3, 4], False), ([10, 20, 30, 40], True)):
        for number, milliseconds in enumerate(times):
            record = read_json(f"s/{number}/job_record.json")
            record["facts"]["latency"] |= {"mean_ms": milliseconds, "p50_ms": milliseconds}
            write(f"s/{number}/job_record.json", json.dumps(record))
        ranktrial("matrix", "s", "--output-dir", "timed")
        assert ("Recall against latency" in Path("timed/report.html").read_text()) == is_charted


def test_with_no_labels_the_truth_gives_the_verdict():
    data, nearest = hard_dataset(labelled=False)
    matrix = swept(*data, *SMALL, "search.params.exact=false,true")
    assert (matrix["baseline"], matrix["selection"]["verdict"]) == ("search.params.exact=True", "worse")
    assert matrix["runs"]["search.params.exact=False"]["metrics"] == {
        "recall@10": pytest.approx(recall_of("s/0", nearest))
    }
    assert "FAIL recall@10>=0.99" in ranktrial("matrix", "s", "--require", "recall@10>=0.99", status=1).out


def test_each_job_is_held_to_the_exact_search_of_its_own_vectors():
    data, _ = hard_dataset(labelled=False)
    matrix = swept(*data, "index=hnsw", "embedding.similarity=cosine,l2_norm", "search.params.exact=true,false")
    assert matrix["selection"]["verdict"] == "unlabelled"
    runs = matrix["approximation"]["runs"]
    assert [run["truth"] for run in runs.values()] == [name.replace("False", "True") for name in runs]
    assert min(run["recall@10"] for run in runs.values()) > 0.9


@pytest.mark.parametrize(
    "mapping",
    [
        "{type:dense_vector,similarity:cosine,index_options:{type:int8_hnsw,m:2}}",
        "{type:knn_vector,method:{name:hnsw,engine:lucene,parameters:{m:2,encoder:{name:sq}}}}",
        "{method:{parameters:{m:2,encoder:{name:sq}}}}",
    ],
)
def test_either_engines_spelling_builds_the_same_graph(mapping):
    data, nearest = hard_dataset()
    job(*data, *SMALL, "index.params.type=int8_hnsw", folder="preset")
    assert job(*data, VECTOR + mapping)["search"]["exact"] is False
    assert ranking() == ranking("preset")
    assert 0.2 < recall_of("job", nearest) < 0.95


@pytest.mark.parametrize("nested", [[], ["+index.mappings.properties.passages.type=nested"]], ids=["flat", "nested"])
def test_passages_get_the_graph_too(engine, nested):
    data, nearest = vector_dataset(passages=True)
    name = job(*data, *nested, "search=dense", "index=hnsw", "index.params.m=7")["index"]["name"]
    assert ranking() == nearest
    assert json.dumps(engine.request("GET", f"/{name}/_mapping")).count('"m": 7') == 1 + len(nested)
    job(*data, *nested, "search=dense", "index=hnsw", "search.params.exact=true")
    assert ranking() == nearest


def test_a_config_that_asks_for_no_graph_stays_exact_beside_the_plugin():
    data, nearest = hard_dataset()
    job(*data, *SMALL)
    assert job(*data)["search"]["dense"] == "exact scoring by script"
    assert ranking() == nearest


def test_a_template_with_its_own_knn_query_gets_the_plugin():
    data, nearest = hard_dataset()
    job(*data, own_search({"query": {"knn": {"vector": {"vector": "{{ vector }}", "k": 500}}}}))
    assert recall_of("job", nearest) > 0.95


@pytest.mark.parametrize(
    ("override", "cause"),
    [
        (VECTOR + "{index_options:{type:bbq_hnsw}}", "the type bbq_hnsw"),
        (VECTOR + "{index_options:{mm:2}}", "asks for mm"),
        (VECTOR + "{element_type:bit}", "asks for element_type"),
        (VECTOR + "{m:2}", "unknown parameter [m]"),
        (VECTOR + "{method:{engine:faiss}}", "the engine faiss"),
        (VECTOR + "{method:{parameters:{encoder:{name:pq}}}}", "refused the index"),
        (VECTOR + "{compression_level:32x}", "refused the index"),
        ("+index.mappings.properties.other={type:knn_vector,dimension:2}", "'other' the engine faiss"),
    ],
)
def test_what_the_engine_cannot_honour_is_refused(override, cause):
    assert cause in refusal(*hard_dataset(size=20)[0], "search.params.exact=false", override)


def test_an_indexs_own_number_of_candidates_is_used():
    data, _ = hard_dataset()
    job(*data, *SMALL, "search.params.num_candidates=20", "search.params.k=10", folder="asked")
    job(*data, *SMALL, "+index.settings.knn.algo_param.ef_search=20", "search.params.k=10")
    assert ranking() == ranking("asked")


def test_the_size_is_right_while_something_else_reads_the_engines_statistics(engine):
    data, _ = hard_dataset()
    built = threading.Event()

    def watch():
        while not built.wait(0.05):
            engine.request("GET", "/_stats/store")

    with ThreadPoolExecutor() as pool:
        pool.submit(watch)
        try:
            watched = job(*data, "index=hnsw", "index.params.m=9")["index"]["size_bytes"]
        finally:
            built.set()
    assert watched == pytest.approx(job(*data, "index=hnsw", "index.params.m=10")["index"]["size_bytes"], rel=0.05)


def test_a_fusion_is_held_to_the_exact_search_of_its_own_depth():
    data, _ = hard_dataset(labelled=False)
    searches = "search.params={exact:true},{num_candidates:5000}"
    words = [word for word in data if not word.startswith(("search=", "search.depth"))]
    ranktrial("-m", *words, "index=hnsw", "search=hybrid", searches, "search.depth=10,100", "output_dir=s")
    runs = read_json("s/matrix.json")["approximation"]["runs"]
    assert [run["truth"].split()[-1] for run in runs.values()] == [name.split()[-1] for name in runs]
    assert len(runs) == 4


def test_a_copy_of_a_faiss_index_is_searched_exactly_in_its_own_space():
    data, nearest = hard_dataset("l2_norm", size=100)
    field = {"type": "knn_vector", "dimension": 24, "method": {"name": "hnsw", "engine": "faiss"}}
    write("index.json", json.dumps({"settings": {"knn": True}, "mappings": {"properties": {"vector": field}}}))
    copy = [*data, "index=custom", "index.definition=index.json"]
    assert "the engine faiss" in refusal(*copy)
    job(*copy, "search.params.exact=true")
    assert ranking() == nearest


def test_the_evaluator_gets_the_graph_that_it_asks_for(engine):
    evaluator = api.ElasticsearchIrEvaluator(Elasticsearch(api.local_engine_url()))
    evaluator.set_index_name("small-graph")
    evaluator.set_dense_vector_field_config({"index_options": {"type": "hnsw", "m": 3}})
    evaluator.index([api.Document(id="a", text="a", vector=[1.0, 0.0])])
    field = engine.request("GET", "/small-graph/_mapping")["small-graph"]["mappings"]["properties"]["vector"]
    assert field["method"]["parameters"] == {"m": 3}
