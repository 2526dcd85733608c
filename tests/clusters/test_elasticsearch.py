"""Elastic's own server, with TLS and logins."""

from pathlib import Path

import pytest
from elasticsearch import Elasticsearch
from support.commands import dataset, job, own_search, ranking, ranktrial, read_json, read_lines, refusal, write
from support.diagnoses import assert_planted_faults_are_found, diagnosed
from support.hardware import hardware
from support.live_indexes import bulk_lines, existing
from support.planted_faults import KINDS, STRICT, depot_titles, planted
from support.tied_corpus import tied_dataset
from support.vectors import hard_dataset, recall_of, vector_dataset

from ranktrial import Document, ElasticsearchIrEvaluator, Passage, QandA

pytestmark = pytest.mark.slow
ONLY_9 = pytest.mark.parametrize("es", ["9.1.4"], indirect=True)


@pytest.fixture
def cluster(es, monkeypatch):
    monkeypatch.setenv("ES_API_KEY", es.api_key)
    monkeypatch.setenv("ES_PASSWORD", es.password)
    return [
        "cluster=elasticsearch",
        f"cluster.url={es.url}",
        f"cluster.ca_certs={es.ca_certs}",
        "cluster.api_key_env=ES_API_KEY",
    ]


def test_the_sample_scores_as_on_opensearch_and_no_secret_is_saved(es, cluster):
    summary = job(*cluster)
    assert summary["provenance"]["engine"] == {"product": "elasticsearch", "version": es.version, "serverless": False}
    assert summary["metrics"] == pytest.approx(job(folder="local")["metrics"])
    by_password = [*cluster[:3], f"cluster.username={es.username}", "cluster.password_env=ES_PASSWORD"]
    outcome = ranktrial("-m", *by_password, "search.params.title_boost=1,2", "--debug")
    saved = outcome.out + outcome.err + "".join(path.read_text() for path in Path().rglob("*.*"))
    assert es.password not in saved
    assert es.api_key not in saved
    assert job(*by_password)["index"]["reused"]


def test_refused_logins_and_certificates(es, cluster, monkeypatch):
    assert "without a login" in refusal(*cluster[:3], status=3)
    assert "cluster.ca_certs" in refusal(*cluster[:2], cluster[3], status=3)
    assert "http against https" in refusal(cluster[0], f"cluster.url={es.url.replace('https', 'http')}", status=3)
    with pytest.warns(match="insecure|Unverified"):
        ranktrial("check", *cluster[:2], cluster[3], "cluster.verify_certs=false")
    monkeypatch.setenv("ES_API_KEY", "d3Jvbmc6a2V5")
    assert "refused the login" in refusal(*cluster, status=3)


def test_ties_and_shards(cluster):
    job(*cluster, *tied_dataset(2000, 30, seed=1), folder="one")
    job(*cluster, *tied_dataset(2000, 30, seed=1, shuffle=1), "index.settings.number_of_shards=3")
    assert Path("job/run.tsv").read_text() == Path("one/run.tsv").read_text()


def test_another_k1_is_a_clone_with_the_same_scores(cluster):
    data = [*tied_dataset(300, 10, seed=2), "index.settings.number_of_shards=2"]
    job(*cluster, *data, folder="source")
    assert "Cloned" in ranktrial(*cluster, *data, "index.params.k1=3", "index.params.b=0.1", "output_dir=job").err
    job(*cluster, *tied_dataset(300, 10, seed=2, shuffle=1), "index.params.k1=3", "index.params.b=0.1", folder="built")
    assert Path("job/run.tsv").read_text() == Path("built/run.tsv").read_text() != Path("source/run.tsv").read_text()


def test_a_rejected_document_and_a_failed_query_are_named(cluster):
    data = dataset({"a": "x", "bad": {"size": "large"}}, {"q": "x"}, {"q": {"a": 1}})
    assert "'bad'" in refusal(*cluster, *data, "+index.mappings.properties.size.type=long", status=3)
    assert "query 'q'" in refusal(*cluster, *data, own_search({"query": {"nope": {}}}), status=3)


def test_a_key_that_may_only_read_evaluates_a_live_index(es, cluster, monkeypatch):
    es.request("PUT", "/live/_doc/1?refresh", {"title": "red shoes", "text": "x"})
    log_in_with(es, monkeypatch, "live", ["read"])
    write("quepid.csv", "query,docid,rating\nshoes,1,3\n")
    summary = job(*cluster, "index=existing", "index.name=live", "dataset=files", "dataset.qrels=quepid.csv")
    assert (summary["metrics"]["ndcg@10"], summary["warnings"]) == (1, [])
    assert "Give the login that right" in refusal(*cluster, status=3)


def test_a_key_that_may_only_read_exports_and_explains(es, cluster, monkeypatch):
    docs = {f"d{n}": {"title": f"red shoes {n}", "maker": {"name": "Acme"}} for n in range(1200)}
    mappings = {"properties": {"title": {"type": "text", "analyzer": "english"}}}
    es.request("PUT", "/whole", {"settings": {"number_of_shards": 3}, "mappings": mappings})
    es.request("POST", "/whole/_bulk?refresh", bulk_lines(docs))
    write("quepid.csv", "query,docid,rating\nshoes 7,d7,3\n")
    labels = ["dataset=files", "dataset.qrels=quepid.csv"]
    for privileges in (["read"], ["read", "view_index_metadata"]):
        log_in_with(es, monkeypatch, "whole", privileges)
        told = ranktrial("export", *cluster, *existing("whole"), "output_dir=copy").err
        assert {row.pop("_id"): row for row in read_lines("copy/corpus.jsonl")} == docs
        assert ("view_index_metadata" in told) != ("english" in Path("copy/index.json").read_text())
        assert (
            job(*labels, "dataset.corpus=copy/corpus.jsonl", "index.definition=copy/index.json")["metrics"]["map"] == 1
        )
        job(*cluster, *labels, *existing("whole"))
        out = ranktrial("explain", "job", "shoes 7", "d7").out
        assert "the query is [shoe, 7]; the document has [red, shoe, 7]" in out
        assert "title: 7" in out


def test_a_missing_plugin_is_named(cluster):
    assert "the plugin analysis-nori" in refusal(*cluster, "+index.mappings.properties.name={type:text,analyzer:nori}")


@pytest.mark.parametrize("es", ["8.11.4", "9.1.4", "9.2.0"], indirect=True)
def test_an_export_has_the_vectors_and_its_copy_filters_alike(es, cluster, monkeypatch):
    docs = {
        f"d{n}": {
            "title": "red " + "x " * n,
            "vector": [1.0, n / 4],
            "parts": [{"picture": [n / 2, 1.0]}],
            "terms": {"red": n + 0.5},
            "labels": {"size": {"eu": 36 + 7 * n}, "tags": ["Sale", f"t{n % 3}"] if n % 2 else []},
        }
        for n in range(12)
    }
    vector = {"type": "dense_vector", "dims": 2, "similarity": "l2_norm"}
    fields = {"vector": vector, "parts": {"type": "nested", "properties": {"picture": vector}}}
    fields |= {"title": {"type": "text"}, "terms": {"type": "sparse_vector"}, "labels": {"type": "flattened"}}
    settings = {"mapping.exclude_source_vectors": True} if es.version == "9.2.0" else {}
    assert es.request("PUT", "/vectors", {"settings": settings, "mappings": {"properties": fields}})[0] == 200
    assert not es.request("POST", "/vectors/_bulk?refresh", bulk_lines(docs))[1]["errors"]
    for privileges in (["read"], ["read", "view_index_metadata"]):
        log_in_with(es, monkeypatch, "vectors", privileges)
        ranktrial("export", *cluster, *existing("vectors"), "output_dir=copy")
        assert {row.pop("_id"): row for row in read_lines("copy/corpus.jsonl")} == docs
    filters = [
        {"term": {"labels.size.eu": 43}},
        {"term": {"labels": "t1"}},
        {"match": {"labels.tags": "Sale"}},
        {"terms": {"labels.tags": ["t0", "sale"]}},
        {"prefix": {"labels.size.eu": "1"}},
        {"range": {"labels.size.eu": {"gte": "100", "lte": "50"}}},
        {"exists": {"field": "labels.tags"}},
    ]
    queries = {f"q{n}": {"text": "red", "only": only} for n, only in enumerate(filters)}
    data = dataset({}, queries, {qid: {"d1": 1} for qid in queries})
    data.remove("dataset.corpus=corpus.jsonl")
    clauses = {"must": {"match": {"title": "{{ question }}"}}, "filter": "{{ query.only }}"}
    data.append(own_search({"query": {"bool": clauses}}))
    job(*cluster, *data, *existing("vectors"), folder="live")
    job(*data, "dataset.corpus=copy/corpus.jsonl", "index.definition=copy/index.json")
    assert ranking() == ranking("live")
    assert len(set(map(tuple, ranking().values()))) >= 6


@pytest.mark.parametrize(
    "extra", [None, [], ["+index.mappings.properties.passages.type=nested"]], ids=["whole", "flat", "nested"]
)
def test_native_knn(cluster, extra):
    data, nearest = vector_dataset(passages=extra is not None)
    assert "dense_vector" in job(*cluster, *data, *(extra or []), "search=dense")["search"]["dense"]
    assert ranking() == nearest


def test_the_users_own_knn_and_retriever_reach_the_engine(es, cluster):
    data, nearest = vector_dataset()
    knn = {"field": "vector", "query_vector": "{{vector}}", "k": 10, "num_candidates": 80}
    for template in [{"knn": knn}, *([] if es.version == "8.11.4" else [{"retriever": {"knn": knn}}])]:
        job(*cluster, *data, own_search(template))
        assert ranking() == nearest


def test_the_evaluator_uses_the_clients_login(es):
    evaluator = ElasticsearchIrEvaluator(
        Elasticsearch(es.url, ca_certs=es.ca_certs, basic_auth=(es.username, es.password))
    )
    evaluator.set_dence_vector_field_config({"index": True, "similarity": "cosine"})
    evaluator.index(
        [
            Document(id=name, text=name, passages=[Passage(text=name, vector=v)])
            for name, v in {"a": [1, 0], "b": [0, 1]}.items()
        ]
    )
    evaluator.set_search_template(
        {"knn": {"field": "passages.vector", "query_vector": "{{vector}}", "k": 2, "num_candidates": 9}}
    )
    assert evaluator.calculate([QandA(question="?", answers=["a"], vector=[0.1, 1])]).MRR == 0.5


def log_in_with(es, monkeypatch, names, privileges):
    roles = {"role": {"indices": [{"names": [names], "privileges": privileges}]}}
    key = es.request("POST", "/_security/api_key", {"name": "k", "role_descriptors": roles})[1]["encoded"]
    monkeypatch.setenv("ES_API_KEY", key)


@pytest.mark.parametrize("nested", [False, True], ids=["whole", "nested"])
def test_the_documented_privileges_are_enough(es, cluster, monkeypatch, nested):
    data, nearest = vector_dataset(passages=nested, seed=3)
    shape = ["index.settings.max_result_window=12", *["+index.mappings.properties.passages.type=nested"] * nested]
    log_in_with(es, monkeypatch, "ranktrial-*", ["manage", "create_doc", "read"])
    name = job(*cluster, *data, *shape, "search=dense")["index"]["name"]
    assert job(*cluster, *data, *shape, "search=dense")["latency"]["cached"] == len(nearest)
    log_in_with(es, monkeypatch, name, ["read"])
    field = "passages.vector" if nested else "vector"
    job(*cluster, *data, "search=dense", "index=existing", f"index.name={name}", f"index.vector_field={field}")
    assert ranking() == nearest


def test_diagnose_finds_planted_faults_with_the_right_to_read(es, cluster, monkeypatch, shared):
    docs, queries, labels, faults = planted(depot_titles(shared), KINDS, 20, seed=3)
    words = dataset(docs, queries, labels)
    name = job(*cluster, *words, folder="built")["index"]["name"]
    log_in_with(es, monkeypatch, name, ["read"])
    job(*cluster, *words, *existing(name), own_search(STRICT))
    summary, rows = diagnosed()
    assert_planted_faults_are_found(rows, faults)
    assert summary["warnings"] == []
    assert all(summary["causes"][kind]["won_back"] > 0 for kind in KINDS if kind != "not_indexed")


def test_a_live_index_is_improved_with_the_right_to_read_and_shipped_files_load(es, cluster, monkeypatch):
    docs, queries, labels = hardware()
    words = [*dataset(docs, queries, labels), own_search(STRICT)]
    job(*words)
    ranktrial("ship", "job", "--output-dir", "release")
    assert es.request("PUT", "/shipped", read_json("release/index.json"))[0] == 200
    assert not es.request("POST", "/shipped/_bulk?refresh", bulk_lines(docs))[1]["errors"]
    log_in_with(es, monkeypatch, "shipped", ["read"])
    ranktrial("improve", *cluster, *words, *existing("shipped"), "output_dir=better")
    assert (
        read_json("better/0/metrics.json")["metrics"]["recall@100"]
        == read_json("job/metrics.json")["metrics"]["recall@100"]
    )
    assert read_json("better/matrix.json")["selection"]["verdict"] == "better"


@ONLY_9
def test_knn_with_no_k_takes_it_from_the_size_as_written(es, cluster):
    data, _ = vector_dataset()
    data = [*data[:-2], "metrics.measures=[mrr@10]"]
    knn = {"field": "vector", "query_vector": "{{vector}}", "num_candidates": 100}
    name = job(*cluster, *data, own_search({"knn": knn, "query": {"match": {"text": "{{question}}"}}}))["index"]["name"]
    for query in read_lines("queries.jsonl"):
        body = {"knn": knn | {"query_vector": query["vector"]}, "query": {"match": {"text": query["text"]}}}
        hits = es.request("POST", f"/{name}/_search", body)[1]["hits"]["hits"]
        assert set(ranking()[query["id"]][:10]) == {hit["_id"] for hit in hits}
        assert len(ranking()[query["id"]]) == 80


@ONLY_9
def test_a_compound_retriever_is_asked_for_no_more_than_its_window(es, cluster):
    match = {"match": {"text": "{{question}}"}}
    rescore = {"window_size": 15, "query": {"rescore_query": match}}
    template = {"retriever": {"rescorer": {"retriever": {"standard": {"query": match}}, "rescore": rescore}}}
    summary = job(*cluster, own_search(template))
    assert max(map(len, ranking().values())) == 15
    assert "ends at 15 hits" in "".join(summary["warnings"])


@pytest.mark.parametrize("similarity", ["cosine", "dot_product", "l2_norm"])
def test_exact_search_is_exact_whatever_the_graph(cluster, similarity):
    data, nearest = hard_dataset(similarity)
    words = [*cluster, *data, "index=hnsw", "index.params.m=2", f"embedding.similarity={similarity}"]
    ranktrial("-m", *words, "search.params.num_candidates=10", "search.params.exact=true,false", "output_dir=s")
    assert ranking("s/0") == nearest
    exact, approximate = read_json("s/matrix.json")["approximation"]["runs"].values()
    assert exact["recall@10"] == 1
    assert approximate["recall@10"] == pytest.approx(recall_of("s/1", nearest))
    assert approximate["recall@10"] < 0.9


@ONLY_9
def test_opensearchs_options_are_translated_or_refused(es, cluster):
    data, _ = hard_dataset(size=50)
    field = "+index.mappings.properties.vector={type:knn_vector,method:{name:hnsw,%s}}"
    name = job(*cluster, *data, field % "parameters:{m:4,encoder:{name:sq}}")["index"]["name"]
    options = es.request("GET", f"/{name}/_mapping")[1][name]["mappings"]["properties"]["vector"]["index_options"]
    assert (options["type"], options["m"]) == ("int8_hnsw", 4)
    assert "the engine faiss" in refusal(*cluster, *data, field % "engine:faiss")
